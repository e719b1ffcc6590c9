//! Installs the hook in the clients' settings, and inspects whether it will run.

pub mod change;
mod generated;
pub mod inspect;
pub mod install;
mod merge;
mod ownership;
pub mod status;

use std::path::Path;

use self::status::ClientId;
use super::adapter::ClientAdapter;
use super::adapters::CLIENT_ADAPTERS;
use crate::util::paths::UserDirs;

/// Returns the clients that are on `PATH` or have a marker in the project or home directory.
pub fn detect_clients(dirs: &UserDirs, root: &Path) -> Vec<ClientId> {
    let is_present = |adapter: &&&dyn ClientAdapter| {
        adapter
            .marker_paths()
            .iter()
            .any(|marker| root.join(marker).exists() || dirs.home.join(marker).exists())
            || which::which(adapter.program()).is_ok()
    };
    CLIENT_ADAPTERS.iter().filter(is_present).map(|adapter| adapter.id()).collect()
}
