//! Tests of feature transitions, the workflow rules and the stop gate.

mod liveness;
mod rule_enforcement;
mod stop_gate;
mod transitions;
