//! Persistent state: the reviewer's store (the root of trust) and the advisory local store.

pub mod document;
mod evidence;
pub mod journal;
pub mod local;
pub mod migration;
mod results;
pub mod reviewer;
pub mod stamped_content;
