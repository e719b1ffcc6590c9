//! The supported agent clients. Each has a module here and an entry in [`CLIENT_ADAPTERS`].

pub mod claude;
mod codex;
mod codex_trust;
mod copilot;
mod cursor;
mod gemini;
mod opencode;

use std::path::PathBuf;

use serde_json::Value;

use self::claude::ClaudeAdapter;
use self::codex::CodexAdapter;
use self::copilot::CopilotAdapter;
use self::cursor::CursorAdapter;
use self::gemini::GeminiAdapter;
use self::opencode::OpenCodeAdapter;
use super::adapter::ClientAdapter;
use super::hook_config::status::ClientId;
use crate::util::paths::UserDirs;

/// All adapters. Clients copy each other's payloads, so the later adapter wins a tied match.
pub const CLIENT_ADAPTERS: &[&dyn ClientAdapter] = &[
    &ClaudeAdapter,
    &CodexAdapter,
    &GeminiAdapter,
    &CopilotAdapter,
    &OpenCodeAdapter,
    &CursorAdapter,
];

/// The adapter that is installed if no client is specified or detected.
pub const DEFAULT_ADAPTER: &dyn ClientAdapter = &ClaudeAdapter;

/// Returns the adapter for `client`, or `None` if only a newer version supports it.
pub fn find_adapter(client: &ClientId) -> Option<&'static dyn ClientAdapter> {
    CLIENT_ADAPTERS.iter().copied().find(|adapter| adapter.name() == client.0)
}

/// Detects the client from the shape of `payload`, since some clients run each other's hooks.
pub fn detect_payload_adapter(payload: &Value) -> &'static dyn ClientAdapter {
    CLIENT_ADAPTERS
        .iter()
        .copied()
        .max_by_key(|adapter| adapter.match_payload(payload))
        .unwrap_or(DEFAULT_ADAPTER)
}

/// Returns the project files of all clients that can configure or disable a hook.
pub fn list_project_settings_files() -> impl Iterator<Item = &'static str> {
    CLIENT_ADAPTERS.iter().flat_map(|adapter| adapter.project_settings_files()).copied()
}

/// Returns the user-level files of all clients that configure, trust or disable a hook.
pub fn list_user_settings_files(dirs: &UserDirs) -> Vec<PathBuf> {
    let list_files = |adapter: &&dyn ClientAdapter| {
        adapter.other_user_files(dirs).into_iter().chain([adapter.user_hook_file(dirs)])
    };
    CLIENT_ADAPTERS.iter().flat_map(list_files).collect()
}
