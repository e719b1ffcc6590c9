//! The client adapter for Claude Code.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::clients::adapter::{
    ClientAdapter, DenyRules, MatchConfidence, SelfTestCall, build_default_handler,
    build_tool_event,
};
use crate::clients::hook_config::status::{HookConfig, HookConfigError};
use crate::util::paths::{CLIENT_WORKTREES_DIR, SHARED_DIR, UserDirs};

/// The project-local settings file, relative to the project root.
pub const LOCAL_SETTINGS_FILE: &str = ".claude/settings.local.json";

/// The time after a stop during which a note still wakes the session.
pub const WAKE_TIMEOUT_SECONDS: u64 = 12 * 3600;

/// The adapter for Claude Code.
pub struct ClaudeAdapter;

impl ClientAdapter for ClaudeAdapter {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn marker_paths(&self) -> &'static [&'static str] {
        &[".claude", "CLAUDE.md"]
    }

    fn project_dir_variable(&self) -> Option<&'static str> {
        Some("CLAUDE_PROJECT_DIR")
    }

    /// Matches as a fallback. Other clients copy this format and are detected by their extra keys.
    fn match_payload(&self, _payload: &Value) -> MatchConfidence {
        MatchConfidence::Possible
    }

    fn build_self_test_event(&self, call: &SelfTestCall, cwd: &str) -> Value {
        let (tool, input) = call.to_tool_input("Bash", "Write", "file_path");
        build_tool_event("PreToolUse", "tool_use_id", cwd, tool, input)
    }

    fn user_hook_file(&self, dirs: &UserDirs) -> PathBuf {
        dirs.claude_home.clone().unwrap_or_else(|| dirs.home.join(".claude")).join("settings.json")
    }

    fn project_hook_file(&self) -> Option<&'static str> {
        Some(LOCAL_SETTINGS_FILE)
    }

    fn other_user_files(&self, dirs: &UserDirs) -> Vec<PathBuf> {
        vec![dirs.claude_home.as_ref().unwrap_or(&dirs.home).join(".claude.json")]
    }

    fn project_settings_files(&self) -> &'static [&'static str] {
        &[LOCAL_SETTINGS_FILE, ".claude/settings.json"]
    }

    fn required_events(&self) -> &'static [&'static str] {
        &[
            "PreToolUse",
            "SessionStart",
            "PostToolUse",
            "Stop",
            "ConfigChange",
            "UserPromptSubmit",
            "PermissionRequest",
            "Notification",
            "PostToolUseFailure",
            "PostToolBatch",
            "StopFailure",
            "SessionEnd",
            "PostCompact",
            "SubagentStart",
            "SubagentStop",
        ]
    }

    /// Adds a second `Stop` handler, which waits in the background for a note.
    fn build_hook_entry(&self, command: &str, event: &str) -> Value {
        let mut handlers = vec![build_default_handler(command, event)];
        if event == "Stop" {
            let command = format!("{command} --wake");
            let timeout = WAKE_TIMEOUT_SECONDS + 60;
            handlers.push(json!({
                "type": "command",
                "command": command,
                "timeout": timeout,
                "asyncRewake": true,
            }));
        }
        json!({"hooks": handlers})
    }

    /// Returns true only for the interactive CLI: `claude -p` and the SDKs wait for the hook.
    fn supports_async_wake_hook(&self) -> bool {
        std::env::var_os("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entrypoint| entrypoint == "cli")
    }

    fn settings_root<'a>(&self, root: &'a Path) -> &'a Path {
        let worktrees_directory =
            root.ancestors().skip(1).find(|ancestor| ancestor.ends_with(CLIENT_WORKTREES_DIR));
        worktrees_directory.and_then(|directory| directory.parent()?.parent()).unwrap_or(root)
    }

    /// Checks this process's environment, which most likely matches the one the client starts in.
    fn inspect_trust(&self, _dirs: &UserDirs, _settings: &Value, hook_config: &mut HookConfig) {
        let is_enabled = |name: &&str| {
            std::env::var(name).is_ok_and(|value| !["", "0", "false"].contains(&&*value))
        };
        for name in ["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"].into_iter().filter(is_enabled) {
            let cause = format!("{name} in the environment switches the hook off");
            hook_config
                .errors
                .push(HookConfigError::new(cause, "Unset it before you start Claude Code."));
        }
    }

    /// Builds the rules. Only `Edit` rules cover writes, and only `//path` is absolute.
    fn deny_rules(&self, dirs: &UserDirs, root: &Path, keys: &[PathBuf]) -> DenyRules {
        let directories = [root.join(SHARED_DIR), dirs.config_directory(), dirs.state_directory()];
        let edit_rules = directories
            .iter()
            .map(|directory| format!("Edit(/{}/**)", escape_gitignore_pattern(directory)));
        let read_rules = keys.iter().map(|key| format!("Read(/{})", escape_gitignore_pattern(key)));
        DenyRules::InHookFile(edit_rules.chain(read_rules).collect())
    }

    fn validate_settings(&self, settings: &Value) -> Vec<String> {
        type TypePredicate = fn(&Value) -> bool;
        let expected_types: [(&str, TypePredicate); 7] = [
            ("model", Value::is_string),
            ("env", Value::is_object),
            ("permissions", Value::is_object),
            ("permissions/allow", Value::is_array),
            ("permissions/deny", Value::is_array),
            ("permissions/ask", Value::is_array),
            ("disableAllHooks", Value::is_boolean),
        ];

        let mut errors = Vec::new();
        for (key, has_expected_type) in expected_types {
            if settings.pointer(&format!("/{key}")).is_some_and(|value| !has_expected_type(value)) {
                errors.push(format!(
                    "`{key}` has the wrong type, so claude drops the whole file; mend that first"
                ));
            }
        }
        errors
    }

    fn disabling_settings_files(&self, dirs: &UserDirs, root: &Path) -> Vec<PathBuf> {
        const MANAGED_SETTINGS_FILES: [&str; 2] = [
            "/etc/claude-code/managed-settings.json",
            "/Library/Application Support/ClaudeCode/managed-settings.json",
        ];
        let project_files =
            self.project_settings_files().iter().map(|file| self.settings_root(root).join(file));
        project_files
            .chain([self.user_hook_file(dirs)])
            .chain(MANAGED_SETTINGS_FILES.map(PathBuf::from))
            .collect()
    }

    fn post_install_hint(&self) -> Option<&'static str> {
        Some("It runs once you have told the client to trust this folder.")
    }
}

/// Escapes `path` for use in a rule, whose paths are `.gitignore` patterns.
fn escape_gitignore_pattern(path: &Path) -> String {
    let escape_char = |character: char| {
        "[]*?\\".contains(character).then_some('\\').into_iter().chain([character])
    };
    path.to_string_lossy().chars().flat_map(escape_char).collect()
}
