//! Extracts test results from a run. Each runner has a file in `runners/` and a table entry.

pub mod collector;
mod junit;
mod junit_attempts;
mod junit_files;
pub mod lines;
pub mod overrides;
mod plugin_reports;
pub mod runner;
mod runners;
mod sources;
mod task_cache;
pub mod test_identity;
pub mod test_result;
