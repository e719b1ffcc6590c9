//! What an isolated command may access.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The access rules of a session. All paths are absolute and contain no symlink.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IsolationPolicy {
    /// The only directory in which writes reach the host.
    pub writable_directory: PathBuf,
    /// The copy of the project, inside `writable_directory`.
    pub checkout_root: PathBuf,
    /// The real work tree. A backend mounts `checkout_root` over it, or denies reads of its files.
    pub project_root: PathBuf,
    /// The paths below `project_root` that stay readable, such as installed dependencies.
    pub shared_paths: Vec<SharedPath>,
    /// Whether the host's network and sockets stay reachable.
    pub allows_network: bool,
}

/// A file or directory of the real work tree that commands can read and cannot change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedPath {
    /// The path relative to the project root.
    pub path: String,
    /// Names in this directory that commands do not see, such as build caches.
    pub hidden_entries: Vec<String>,
}
