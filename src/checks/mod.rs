//! Checks: the project's build, test and startup commands, their execution and their results.

pub mod command_detection;
mod completion;
pub mod consent;
pub mod coverage;
pub mod definition;
pub mod execution;
mod omissions;
pub mod rerun;
mod run_comparison;
pub mod runner;
pub mod script_names;
pub mod scripts;
pub mod test_filter;
pub mod verdict;
mod workspaces;
