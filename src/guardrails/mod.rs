//! Guardrails: the user's rules for lines and commands that the agent must not add or run.

pub mod backtest;
pub mod config;
pub mod draft;
pub mod loader;
pub mod rule;
pub mod statistics;
