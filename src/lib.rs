//! A terminal cockpit for the person who supervises a long-running coding agent.
//!
//! The interface is the `countersign` program. This library has one public item, its entry point.

mod audit;
mod checks;
mod cli;
mod clients;
mod config;
mod error;
mod evaluator;
mod fs;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod git;
mod guard;
mod guardrails;
mod history;
mod hook;
mod isolation;
mod monitor;
mod plan;
mod process;
mod progress_log;
mod project;
mod proof;
mod quality;
mod secrets;
mod shell;
mod stamps;
mod store;
mod syntax;
mod test_runners;
mod tui;
mod util;
mod watcher;
mod workflow;

use crate::isolation::helper::run_helper_if_requested;

/// Runs the program with this process's arguments and environment.
pub fn main() -> std::process::ExitCode {
    run_helper_if_requested().unwrap_or_else(cli::main)
}
