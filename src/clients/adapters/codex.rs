//! The client adapter for Codex.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::codex_trust::query_untrusted_hooks;
use crate::clients::adapter::{
    ClientAdapter, MatchConfidence, SelfTestCall, build_tool_event, get_transcript_path,
};
use crate::clients::hook_config::status::{HookConfig, HookConfigError};
use crate::clients::hook_settings::{get_countersign_command, get_entry_handlers};
use crate::fs::{SizeLimit, read_text_or_none};
use crate::util::digest::Digest;
use crate::util::paths::UserDirs;

/// The adapter for Codex.
pub struct CodexAdapter;

impl ClientAdapter for CodexAdapter {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn marker_paths(&self) -> &'static [&'static str] {
        &[".codex"]
    }

    fn match_payload(&self, payload: &Value) -> MatchConfidence {
        let transcript = get_transcript_path(payload);
        let is_match = payload.get("turn_id").is_some()
            || transcript.contains("/.codex/")
            || transcript.contains("/rollout-");
        if is_match { MatchConfidence::Certain } else { MatchConfidence::NoMatch }
    }

    fn build_self_test_event(&self, call: &SelfTestCall, cwd: &str) -> Value {
        let (tool, command) = match call {
            SelfTestCall::Shell(command) => ("Bash", command.clone()),
            SelfTestCall::Write(path) => (
                "apply_patch",
                format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n"),
            ),
        };
        build_tool_event("PreToolUse", "turn_id", cwd, tool, json!({"command": command}))
    }

    fn user_hook_file(&self, dirs: &UserDirs) -> PathBuf {
        dirs.codex_home.join("hooks.json")
    }

    fn other_user_files(&self, dirs: &UserDirs) -> Vec<PathBuf> {
        vec![get_config_path(dirs)]
    }

    fn project_settings_files(&self) -> &'static [&'static str] {
        &[".codex/hooks.json", ".codex/config.toml"]
    }

    fn required_events(&self) -> &'static [&'static str] {
        &[
            "PreToolUse",
            "SessionStart",
            "PostToolUse",
            "Stop",
            "UserPromptSubmit",
            "PermissionRequest",
            "Interrupt",
            "SessionEnd",
            "PostCompact",
            "SubagentStart",
            "SubagentStop",
        ]
    }

    fn build_wake_command(&self, session: &str, prompt: &str) -> Option<Vec<String>> {
        let thread = format!("--thread={session}");
        Some(["codex", "queue", &thread, "--message", prompt].map(str::to_owned).into())
    }

    fn daemon_info(&self, dirs: &UserDirs) -> Option<(PathBuf, &'static str)> {
        Some((dirs.codex_home.join("app-server-control"), "--no-daemon"))
    }

    fn query_untrusted_events(&self, dirs: &UserDirs, root: &Path) -> Option<Vec<String>> {
        query_untrusted_hooks(dirs, root)
    }

    fn disabling_settings_files(&self, dirs: &UserDirs, root: &Path) -> Vec<PathBuf> {
        vec![root.join(".codex/config.toml"), get_config_path(dirs)]
    }

    fn find_disabling_setting(&self, text: &str) -> Option<&'static str> {
        let config: Value = toml::from_str(text).ok()?;
        (config["features"]["hooks"] == false).then_some("features.hooks = false")
    }

    /// Reads the trust state, because Codex silently skips a hook until the user trusts it.
    fn inspect_trust(&self, dirs: &UserDirs, settings: &Value, hook_config: &mut HookConfig) {
        let is_countersign_entry = |entry: &Value| {
            let mut commands = get_entry_handlers(entry)
                .iter()
                .filter_map(|handler| get_countersign_command(handler, &dirs.binary_path));
            commands.any(|command| Some(command) == hook_config.command.as_deref())
        };
        let entries = settings["hooks"]["PreToolUse"].as_array();
        let index =
            entries.and_then(|entries| entries.iter().position(is_countersign_entry)).unwrap_or(0);

        let text = read_text_or_none(&get_config_path(dirs), SizeLimit::CONFIG);
        let config: Value =
            text.as_ref().and_then(|text| toml::from_str(text).ok()).unwrap_or_default();
        let trust_inputs = [settings["hooks"].to_string(), config["hooks"].to_string()];
        hook_config.trust_digest = Some(Digest::from_parts(trust_inputs));
        let trust_state =
            &config["hooks"]["state"][format!("{}:pre_tool_use:{index}:0", hook_config.file)];

        if trust_state["enabled"] == false {
            let error = HookConfigError::new(
                "the hook is disabled in Codex",
                "Enable it under `/hooks` in Codex.",
            );
            hook_config.errors.push(error.with_source(&get_config_path(dirs)));
        } else if trust_state.get("trusted_hash").is_none() {
            hook_config.pending_trust_step = Some(HookConfigError::new(
                "Codex skips the hook until you trust it",
                "Start Codex, open `/hooks`, and trust the countersign hooks.",
            ));
            hook_config.is_untrusted = !config.is_null();
        } else {
            // The hash must match the current hook definition, which only Codex can verify.
            hook_config.pending_trust_step = Some(HookConfigError::new(
                "whether Codex trusts the hooks as they now are is not known",
                "Run `countersign doctor` with `codex` on PATH, or look under `/hooks` in Codex.",
            ));
        }
    }
}

fn get_config_path(dirs: &UserDirs) -> PathBuf {
    dirs.codex_home.join("config.toml")
}
