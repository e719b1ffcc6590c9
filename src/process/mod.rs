//! Runs a project's commands, probes a startup, and builds the sandbox.

pub mod job;
pub mod output;
pub mod process_group;
mod readiness_probe;
pub mod run_with_input;
pub mod supervisor;
mod watchdog;
