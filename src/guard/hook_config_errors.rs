//! Inspects the clients' hook configs, and tracks when each error in them began.
//!
//! Hook configs are not tracked by git, so no commit distinguishes a persistent error from one that
//! was fixed and reintroduced. The reviewer's store records the last observation instead.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::clients::hook_config::inspect::inspect_hook_configs;
use crate::clients::hook_config::status::{ClientId, HookConfig, HookErrorOccurrence};
use crate::fs::{SizeLimit, compute_stat_signature, read_bytes};
use crate::project::workspace::Workspace;
use crate::store::reviewer::RepositorySettings;
use crate::util::digest::Digest;
use crate::util::paths::SHARED_DIR;
use crate::util::time::UnixMillis;

/// Returns each client's hook config, with `began_at` set on its errors.
pub fn load_hook_configs(
    workspace: &Workspace,
    repository: &RepositorySettings,
) -> Vec<HookConfig> {
    if !repository.is_guarded && !workspace.join_path(SHARED_DIR).is_dir() {
        return Vec::new();
    }

    let expected: Vec<ClientId> = repository.clients.iter().cloned().collect();
    let mut hook_configs = inspect_hook_configs(&workspace.dirs, workspace.root(), &expected);
    if repository.setup.is_some() {
        track_errors(workspace, &mut hook_configs);
    }
    hook_configs
}

fn track_errors(workspace: &Workspace, hook_configs: &mut [HookConfig]) {
    let document = workspace.reviewer_store.hook_config_errors();
    // If the record is corrupt, every error counts as new.
    let previous = document.read().unwrap_or_else(|_| Some(BTreeMap::new()));

    let mut current = BTreeMap::new();
    for HookConfig { client, file, errors, .. } in hook_configs {
        for error in errors {
            let key = format!("{client}: {}", error.cause);
            let source = error.source.as_deref().unwrap_or(Path::new(file));
            let mut occurrence = observe_source(source);
            occurrence.began_at = match previous.as_ref().map(|errors| errors.get(&key)) {
                // This is the first observation, so an acknowledgement may be of this occurrence.
                None => None,
                Some(Some(last)) if !is_reverted(last, &occurrence) => last.began_at,
                Some(_) => Some(get_change_time(source)),
            };
            error.began_at = occurrence.began_at;
            current.insert(key, occurrence);
        }
    }

    // In the sandbox the store is read-only, and the next process outside it records the same.
    if previous.as_ref() != Some(&current) {
        _ = document.write(&current);
    }
}

fn observe_source(source: &Path) -> HookErrorOccurrence {
    HookErrorOccurrence {
        began_at: None,
        source_digest: read_bytes(source, SizeLimit::CONFIG).ok().flatten().map(Digest::from_bytes),
        source_version: compute_stat_signature(source),
    }
}

/// Returns whether the source was written and has its old content, as after a fix that was undone
/// between two observations. An unrelated edit leaves different content.
fn is_reverted(last: &HookErrorOccurrence, current: &HookErrorOccurrence) -> bool {
    last.source_version != current.source_version && last.source_digest == current.source_digest
}

/// Returns when `source` last changed; for a missing file, when its nearest directory did.
fn get_change_time(source: &Path) -> UnixMillis {
    let metadata = source.ancestors().find_map(|path| path.metadata().ok());
    let changed_at = metadata
        .map(|metadata| UnixMillis::from_unix_parts(metadata.ctime(), metadata.ctime_nsec()));
    changed_at.map_or_else(UnixMillis::now, |time| time.min(UnixMillis::now()))
}
