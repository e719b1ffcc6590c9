//! The startup checklist and the five clean-exit conditions.

pub mod checklist;
pub mod condition;
pub mod exit_conditions;
pub mod log_entry;
pub mod progress;
