//! The user's TUI settings: key bindings and preferences.

pub mod action;
pub mod keymap;
pub mod preferences;
