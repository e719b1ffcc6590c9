//! Tests of project discovery and of oversized or unreadable input.

mod discovery;
mod input_limits;
mod properties;
mod unreadable_input;
