//! General-purpose types and functions that perform no I/O.

pub mod code_fence;
pub mod digest;
pub mod parallel;
pub mod paths;
pub mod pattern;
pub mod read_error;
pub mod text;
pub mod time;
pub mod toml_file;
pub mod words;
