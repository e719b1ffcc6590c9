//! Applies events to the state and returns effects. This module performs no I/O.

mod commands;
mod evaluations;
pub mod events;
mod fetch;
mod input;
pub mod jobs;
mod message_commands;
mod open_diff;
mod plans;
mod project_commands;
mod proof_commands;
pub mod review_flow;
mod snapshot_changed;
