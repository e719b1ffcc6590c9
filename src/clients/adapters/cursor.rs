//! The client adapter for Cursor, based only on its documentation.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::claude::ClaudeAdapter;
use crate::clients::adapter::{
    ClientAdapter, DenyRules, MatchConfidence, SelfTestCall, build_tool_event,
};
use crate::clients::reply::{HookPhase, HookReply};
use crate::monitor::agent_state::status::AgentState;
use crate::util::paths::UserDirs;

const CLI_CONFIG_FILE: &str = ".cursor/cli-config.json";

/// The adapter for Cursor.
pub struct CursorAdapter;

impl ClientAdapter for CursorAdapter {
    fn name(&self) -> &'static str {
        "cursor"
    }

    fn program(&self) -> &'static str {
        "cursor-agent"
    }

    fn marker_paths(&self) -> &'static [&'static str] {
        &[".cursor"]
    }

    fn project_dir_variable(&self) -> Option<&'static str> {
        Some("CURSOR_PROJECT_DIR")
    }

    fn match_payload(&self, payload: &Value) -> MatchConfidence {
        let is_match =
            payload.get("cursor_version").is_some() || payload.get("conversation_id").is_some();
        if is_match { MatchConfidence::Certain } else { MatchConfidence::NoMatch }
    }

    fn build_self_test_event(&self, call: &SelfTestCall, cwd: &str) -> Value {
        let (tool, input) = call.to_tool_input("Shell", "Write", "file_path");
        build_tool_event("preToolUse", "cursor_version", cwd, tool, input)
    }

    /// Allows explicitly, because with `failClosed` Cursor treats empty output as a failure.
    fn build_allow_reply(&self, phase: HookPhase) -> HookReply {
        match phase {
            HookPhase::BeforeTool => HookReply::from_json(&json!({"permission": "allow"})),
            HookPhase::Other => HookReply::default(),
        }
    }

    fn build_deny_reply(&self, reason: &str) -> HookReply {
        let json = json!({"permission": "deny", "user_message": reason, "agent_message": reason});
        HookReply { stdout: json.to_string(), ..HookReply::new_denial(reason) }
    }

    fn can_deliver_context(&self, payload: &Value) -> bool {
        matches!(payload["hook_event_name"].as_str(), Some("sessionStart" | "postToolUse"))
    }

    fn imported_client(&self) -> Option<&'static dyn ClientAdapter> {
        Some(&ClaudeAdapter)
    }

    fn unreported_states(&self) -> &'static [AgentState] {
        &[AgentState::Waiting]
    }

    fn build_context_reply(&self, _event: &str, text: &str) -> HookReply {
        HookReply::from_json(&json!({"additional_context": text}))
    }

    fn build_block_stop_reply(&self, reason: &str) -> HookReply {
        HookReply::from_json(&json!({"followup_message": reason}))
    }

    fn user_hook_file(&self, dirs: &UserDirs) -> PathBuf {
        dirs.home.join(".cursor/hooks.json")
    }

    fn other_user_files(&self, dirs: &UserDirs) -> Vec<PathBuf> {
        vec![dirs.home.join(CLI_CONFIG_FILE)]
    }

    fn project_settings_files(&self) -> &'static [&'static str] {
        &[".cursor/hooks.json", ".cursor/cli.json"]
    }

    fn required_events(&self) -> &'static [&'static str] {
        &[
            "preToolUse",
            "sessionStart",
            "postToolUse",
            "stop",
            "beforeSubmitPrompt",
            "postToolUseFailure",
            "sessionEnd",
            "preCompact",
        ]
    }

    fn build_hook_entry(&self, command: &str, event: &str) -> Value {
        json!({"command": command, "timeout": 60, "failClosed": event == "preToolUse"})
    }

    fn needs_version_key(&self) -> bool {
        true
    }

    fn deny_rules(&self, dirs: &UserDirs, _root: &Path, _keys: &[PathBuf]) -> DenyRules {
        DenyRules::InClientFile(
            dirs.home.join(CLI_CONFIG_FILE),
            vec!["Write(**/.countersign/**)".to_owned()],
        )
    }

    fn post_install_hint(&self) -> Option<&'static str> {
        Some("Its support is built from Cursor's docs alone, and has never been run.")
    }

    fn self_test_caveat(&self) -> Option<&'static str> {
        Some("built from Cursor's docs alone; never run against it")
    }
}
