//! Live monitoring of agents: the event journal, agent state, usage, notifications and messages.

pub mod activity;
pub mod agent_state;
pub mod journal;
pub mod messages;
pub mod notifications;
pub mod sessions;
pub mod usage;
