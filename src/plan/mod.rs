//! Parses plan files to a common feature model, and writes state changes back.
//!
//! Each module in `formats/` handles one tool's files. JSON and YAML are parsed by `document/`,
//! and Markdown by `markdown/`.

mod commands;
mod dependencies;
pub mod discovery;
mod document;
pub mod edit;
pub mod feature;
pub mod feature_matching;
pub mod file_source;
pub mod format;
pub mod formats;
pub mod identity;
pub mod loader;
pub mod lookup;
mod markdown;
pub mod read;
pub mod synonyms;
mod task;
#[cfg(test)]
mod tests;
