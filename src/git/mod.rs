//! Reads history, changes, the fingerprint and worktrees from git. Nothing here takes a lock, or
//! writes the repository's index or a ref.

pub mod ancestry;
mod branch;
mod checkout;
pub mod discovery;
pub mod history;
pub mod manifest;
pub mod object_id;
pub mod objects;
mod patches;
mod reachable;
pub mod subprocess;
pub mod tree_snapshot;
pub mod work_tree;
