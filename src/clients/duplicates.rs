//! Detects the copies of an event that a client sends when several handlers run the hook.
//!
//! Cursor also runs Claude Code's handlers, project and user settings can both have one, and the
//! user may call the hook from a command of their own. Each handler receives the same payload.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::adapter::ClientAdapter;
use super::event::HookEvent;
use super::hook_settings::{get_countersign_command, get_entry_handlers};
use crate::fs::{SizeLimit, lock_directory, read_text_or_none, read_utf8, write_without_fsync};
use crate::util::digest::Digest;
use crate::util::paths::{LOCAL_DIR, UserDirs};
use crate::util::time::UnixMillis;

/// The maximum time between two copies of one event.
const WINDOW_MILLIS: i64 = 30_000;

#[derive(Serialize, Deserialize)]
struct RecentEvent {
    received_at: UnixMillis,
    copy_count: usize,
}

/// Counts the handlers that run the hook for `event` in the project at `root`.
pub fn count_handlers(event: &HookEvent, dirs: &UserDirs, root: &Path) -> usize {
    let name = normalize_event_name(&event.name);
    let adapters = std::iter::once(event.adapter).chain(event.adapter.imported_client());
    adapters.map(|adapter| count_commands(adapter, &name, dirs, root)).sum()
}

/// Counts distinct commands, since a client runs identical ones once.
fn count_commands(
    adapter: &dyn ClientAdapter,
    event_name: &str,
    dirs: &UserDirs,
    root: &Path,
) -> usize {
    let settings_root = adapter.settings_root(root);
    let project_files =
        adapter.project_settings_files().iter().map(|file| settings_root.join(file));
    let texts: Vec<String> = project_files
        .chain([adapter.user_hook_file(dirs)])
        .filter_map(|file| read_utf8(&file, SizeLimit::CONFIG).ok()?)
        .filter(|text| text.contains(" hook"))
        .collect();

    let mut commands = BTreeSet::new();
    for settings in texts.iter().filter_map(|text| adapter.parse_settings(text).ok()) {
        let events = settings["hooks"].as_object().into_iter().flatten();
        let entries = events
            .filter(|(name, _)| normalize_event_name(name) == event_name)
            .flat_map(|(_, entries)| entries.as_array().into_iter().flatten());
        let hook_commands = entries
            .flat_map(get_entry_handlers)
            .filter_map(|handler| get_countersign_command(handler, &dirs.binary_path))
            .filter(|command| !command.ends_with(" --wake"));
        commands.extend(hook_commands.map(str::to_owned));
    }
    commands.len()
}

/// Maps Cursor's and Claude Code's names for one event to the same string.
fn normalize_event_name(name: &str) -> String {
    name.to_lowercase().replace("beforesubmitprompt", "userpromptsubmit")
}

/// Records `payload`, and returns whether it duplicates one that `handler_count` handlers receive.
/// Returns false if the record cannot be written.
pub fn register_delivery(root: &Path, payload: &[u8], handler_count: usize) -> bool {
    let directory = root.join(LOCAL_DIR).join("deliveries");
    let Ok(_lock) = lock_directory(&directory) else { return false };
    let path = directory.join("recent.json");
    let mut recent: BTreeMap<Digest, RecentEvent> = read_text_or_none(&path, SizeLimit::CONFIG)
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();

    let now = UnixMillis::now();
    recent.retain(|_, event| (now.add_millis(-WINDOW_MILLIS)..=now).contains(&event.received_at));

    // After its last copy, an equal payload is a new event.
    let digest = hash_payload(payload);
    let copy_count = recent.remove(&digest).map_or(0, |event| event.copy_count).saturating_add(1);
    if copy_count < handler_count {
        recent.insert(digest, RecentEvent { received_at: now, copy_count });
    }

    let is_stored =
        serde_json::to_vec(&recent).is_ok_and(|json| write_without_fsync(&path, json).is_ok());
    is_stored && copy_count > 1
}

fn hash_payload(payload: &[u8]) -> Digest {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(payload) else {
        return Digest::from_bytes(payload);
    };
    if let Some(Value::String(name)) = fields.get_mut("hook_event_name") {
        *name = normalize_event_name(name);
    }
    Digest::from_bytes(Value::Object(fields).to_string())
}
