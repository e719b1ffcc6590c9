//! The client adapter for GitHub Copilot CLI.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::claude::ClaudeAdapter;
use crate::clients::adapter::{
    ClientAdapter, MatchConfidence, SELF_TEST_SESSION_ID, SelfTestCall, get_transcript_path,
};
use crate::clients::reply::HookReply;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::util::paths::UserDirs;

/// The adapter for GitHub Copilot CLI.
pub struct CopilotAdapter;

impl ClientAdapter for CopilotAdapter {
    fn name(&self) -> &'static str {
        "copilot"
    }

    fn marker_paths(&self) -> &'static [&'static str] {
        &[".copilot"]
    }

    fn project_dir_variable(&self) -> Option<&'static str> {
        Some("COPILOT_PROJECT_DIR")
    }

    fn match_payload(&self, payload: &Value) -> MatchConfidence {
        if payload.get("sessionId").is_some() || get_transcript_path(payload).contains("/.copilot/")
        {
            MatchConfidence::Certain
        } else if payload.get("timestamp").is_some() && payload.get("transcript_path").is_none() {
            MatchConfidence::Likely
        } else {
            MatchConfidence::NoMatch
        }
    }

    fn build_self_test_event(&self, call: &SelfTestCall, cwd: &str) -> Value {
        let (tool, input) = call.to_tool_input("bash", "create", "path");
        json!({"sessionId": SELF_TEST_SESSION_ID, "cwd": cwd, "toolName": tool, "toolArgs": input})
    }

    fn build_context_reply(&self, _event: &str, text: &str) -> HookReply {
        HookReply::from_json(&json!({"additionalContext": text}))
    }

    /// Copilot sends unnamed events to its native hook, and named ones to Claude Code's hooks.
    fn is_duplicate_event(&self, event: &str, dirs: &UserDirs) -> bool {
        !event.is_empty()
            && event != "Notification"
            && read_text_or_none(&self.user_hook_file(dirs), SizeLimit::CONFIG)
                .is_some_and(|text| text.contains(" hook\""))
    }

    fn user_hook_file(&self, dirs: &UserDirs) -> PathBuf {
        dirs.copilot_home.join("hooks/countersign.json")
    }

    fn other_user_files(&self, dirs: &UserDirs) -> Vec<PathBuf> {
        ["settings.json", "config.json"].map(|file| dirs.copilot_home.join(file)).into()
    }

    fn project_settings_files(&self) -> &'static [&'static str] {
        &[".github/copilot/settings.json", ".github/copilot/settings.local.json"]
    }

    fn required_events(&self) -> &'static [&'static str] {
        &[
            "preToolUse",
            "sessionStart",
            "postToolUse",
            "agentStop",
            "userPromptSubmitted",
            "notification",
            "postToolUseFailure",
            "errorOccurred",
            "sessionEnd",
            "preCompact",
        ]
    }

    fn timeout_seconds(&self, handler: &Value) -> Option<f64> {
        handler["timeoutSec"].as_f64().or(handler["timeout"].as_f64())
    }

    fn build_hook_entry(&self, command: &str, _event: &str) -> Value {
        json!({"type": "command", "bash": command, "timeoutSec": 60})
    }

    fn needs_version_key(&self) -> bool {
        true
    }

    /// Includes the project's Claude Code settings, which Copilot also loads.
    fn disabling_settings_files(&self, dirs: &UserDirs, root: &Path) -> Vec<PathBuf> {
        let project_files = ClaudeAdapter
            .project_settings_files()
            .iter()
            .chain(self.project_settings_files())
            .map(|file| root.join(file));
        project_files
            .chain(self.other_user_files(dirs))
            .chain([self.user_hook_file(dirs)])
            .collect()
    }
}
