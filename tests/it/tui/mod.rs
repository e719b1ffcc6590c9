//! Tests that drive the TUI on a pseudo-terminal.

mod proof;
mod review;
mod terminal;
