//! Finds and analyzes the scripts that a command runs.

pub mod body;
pub mod direct_references;
pub mod loader;
pub mod make_goals;
pub mod masked_exit_code;
pub mod quiet_gradle;
pub mod transitive_references;
