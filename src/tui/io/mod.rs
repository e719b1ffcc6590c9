//! The TUI's blocking operations: terminal I/O, loading and effect execution.

pub mod executor;
mod fetch;
pub mod hangup;
mod image;
mod jobs;
pub mod live_loader;
pub mod preferences;
mod publisher;
mod queue;
mod signing;
pub mod terminal;
