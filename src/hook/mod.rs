//! The agent hook: reads one event and writes one reply. A tool call that cannot be checked is
//! denied. Only the few calls listed in docs/architecture.md wait for git.

mod alerts;
mod classify;
pub mod context;
pub mod dispatch;
mod guardrails;
mod limits;
mod notes;
mod post_tool_use;
mod pre_tool_use;
mod rule_violations;
mod session;
pub mod startup_context;
mod wake;
