//! Loads a project's plans from the work tree and from history, and selects the current one.

pub mod commit_source;
pub mod current;
mod json_list;
pub mod reader;
pub mod versions;
pub mod work_tree_source;
