//! Markdown plans: parses text to blocks and converts checkbox blocks to tasks.

pub mod blocks;
pub mod checkboxes;
pub mod front_matter;
pub mod line;
