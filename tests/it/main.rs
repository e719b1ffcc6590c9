//! The single integration-test binary. It runs countersign in scratch repositories, with a scratch
//! home directory.
#![allow(clippy::unwrap_used, reason = "a failed step of a test should stop it")]

mod architecture;
mod audit;
mod checks;
mod cli;
mod clients;
mod evaluator;
mod guard;
mod guardrails;
mod history;
mod json_snapshots;
mod monitor;
mod plan;
mod progress_log;
mod project;
mod proof;
mod quality;
mod secrets;
mod stamps;
mod store;
mod support;
mod test_runners;
mod tui;
mod watcher;
mod workflow;
