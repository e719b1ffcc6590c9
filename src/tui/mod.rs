//! The terminal UI (the cockpit). `update` changes the `state` and returns effects, `io` executes
//! them on other threads, and `draw` renders the state. `tabs` defines the content of each tab.

pub mod app;
mod dialogs;
mod draw;
pub mod environment;
pub mod io;
pub mod settings;
pub mod state;
mod style;
pub mod tabs;
#[cfg(test)]
mod tests;
mod update;
