//! Analyses of a revision that several detectors share.

pub mod change_stats;
mod merge_conflicts;
pub mod occurrences;
pub mod plan_revision;
pub mod script_diff;
pub mod script_variables;
pub mod test_diff;
