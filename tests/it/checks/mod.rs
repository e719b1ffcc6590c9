//! Tests of check execution and the clean-exit conditions.

mod execution;
mod fresh_runs;
