//! Parses source code for findings and highlighting. Each language is a module in `languages/`.

mod assertions;
mod body;
pub mod highlight;
mod language;
mod languages;
pub mod line_scanner;
pub mod outline;
pub mod outline_builder;
mod parse;
mod predicates;
pub mod shadowed_tests;
mod tokens;
