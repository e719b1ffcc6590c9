//! Agent clients: their hook events, replies, transcripts and hook configuration.

pub mod adapter;
pub mod adapters;
pub mod duplicates;
pub mod event;
mod hook_command;
pub mod hook_config;
mod hook_settings;
pub mod patch;
pub mod reply;
pub mod tool_call;
mod tool_result;
pub mod transcript;
