//! The feature workflow: the board, its rules and transitions, limits and the stop gate.

mod authorship;
pub mod board;
pub mod change_times;
pub mod conditions;
mod feature_status;
pub mod limit_enforcement;
pub mod limits;
pub mod next_feature;
pub mod plan_status;
pub mod rule_violations;
pub mod rules;
pub mod stop_gate;
pub mod transitions;
pub mod verify;
