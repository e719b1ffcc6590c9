//! The dialogs. Each file has one dialog's state, event handling and drawing.

pub mod consent;
pub mod guardrail;
pub mod overlay;
pub mod stamp;
pub mod test_chooser;
