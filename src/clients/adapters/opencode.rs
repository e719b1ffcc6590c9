//! The client adapter for OpenCode, which has no hook settings, so a plugin calls the hook.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::clients::adapter::{
    ClientAdapter, MatchConfidence, SELF_TEST_SESSION_ID, SelfTestCall, list_candidate_paths,
};
use crate::clients::reply::HookReply;
use crate::monitor::agent_state::status::AgentState;
use crate::util::digest::Digest;
use crate::util::paths::UserDirs;

const PLUGIN_TEMPLATE: &str = include_str!("opencode.js");

const BINARY_PLACEHOLDER: &str = "\"countersign-binary\"";

/// The SHA-256 of a plugin that denies calls in every directory if the binary is missing.
const PREVIOUS_PLUGIN_DIGEST: &str =
    "f46c2548be689cc00246fb74c9189834c7d83640b807bdc9c6d976b9e26c6bbf";

/// The adapter for OpenCode.
pub struct OpenCodeAdapter;

impl ClientAdapter for OpenCodeAdapter {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn marker_paths(&self) -> &'static [&'static str] {
        &[".opencode", "opencode.json", ".config/opencode"]
    }

    fn match_payload(&self, payload: &Value) -> MatchConfidence {
        let is_match = payload.get("input").is_some() || payload.get("properties").is_some();
        if is_match { MatchConfidence::Certain } else { MatchConfidence::NoMatch }
    }

    fn build_self_test_event(&self, call: &SelfTestCall, cwd: &str) -> Value {
        let (tool, input) = call.to_tool_input("bash", "write", "filePath");
        json!({
            "cwd": cwd,
            "input": {"tool": tool, "sessionID": SELF_TEST_SESSION_ID},
            "output": {"args": input},
        })
    }

    /// The plugin can append context to a tool's output only if that output is a string.
    fn can_deliver_context(&self, payload: &Value) -> bool {
        payload["type"] == "session.created"
            || payload.pointer("/output/output").is_none_or(Value::is_string)
                && payload.get("input").is_some()
    }

    fn unreported_states(&self) -> &'static [AgentState] {
        &[AgentState::Ended]
    }

    fn build_context_reply(&self, _event: &str, text: &str) -> HookReply {
        HookReply::from_json(&json!({"additionalContext": text}))
    }

    fn can_block_stop(&self) -> bool {
        false
    }

    fn user_hook_file(&self, dirs: &UserDirs) -> PathBuf {
        dirs.xdg_config.join("opencode/plugins/countersign.js")
    }

    fn other_user_files(&self, dirs: &UserDirs) -> Vec<PathBuf> {
        let [_, alternative] = list_candidate_paths(&self.user_hook_file(dirs));
        vec![alternative]
    }

    fn required_events(&self) -> &'static [&'static str] {
        &[]
    }

    fn render_plugin(&self, binary: &Path) -> Option<String> {
        Some(PLUGIN_TEMPLATE.replace(BINARY_PLACEHOLDER, &quote_path_as_json(binary)))
    }

    fn is_generated_plugin(&self, text: &str) -> bool {
        let Some(binary) = self.parse_plugin_binary(text) else { return false };
        let template = text.replace(&quote_path_as_json(&binary), BINARY_PLACEHOLDER);
        template == PLUGIN_TEMPLATE
            || Digest::from_bytes(&template).as_str() == PREVIOUS_PLUGIN_DIGEST
    }

    fn parse_plugin_binary(&self, text: &str) -> Option<PathBuf> {
        let quoted = text.lines().find_map(|line| line.strip_prefix("const BINARY = "))?;
        serde_json::from_str(quoted.trim_end_matches(';')).ok()
    }
}

fn quote_path_as_json(binary: &Path) -> String {
    Value::from(binary.to_string_lossy()).to_string()
}
