//! Loads a project into a snapshot, and builds the report that every front end shows.

pub mod comparison;
pub mod config_loader;
pub mod health;
pub mod hook_snapshot;
mod instructions;
pub mod loader;
pub mod report;
pub mod report_builder;
pub mod scaffold;
pub mod snapshot;
pub mod state_loader;
mod store_migration;
#[cfg(test)]
pub mod test_fixtures;
#[cfg(test)]
mod tests;
pub mod workspace;
mod worktrees;
