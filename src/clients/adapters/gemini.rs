//! The client adapter for Gemini CLI.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use serde_json::{Value, json};

use crate::clients::adapter::{
    ClientAdapter, DenyRules, MatchConfidence, SelfTestCall, build_tool_event, get_transcript_path,
    list_candidate_paths,
};
use crate::clients::hook_settings::{parse_strict_settings, validate_settings_shape};
use crate::clients::reply::HookReply;
use crate::monitor::agent_state::status::AgentState;
use crate::util::paths::UserDirs;

const POLICY_FILE: &str = ".gemini/policies/countersign.toml";
const POLICY_TEXT: &str = r#"# Written by `countersign init`, and removed by `countersign uninstall`.
[[rule]]
toolName = ["write_file", "replace"]
argsPattern = '"file_path":"([^"]*/)?\.countersign/'
decision = "deny"
priority = 900
denyMessage = "countersign: only the reviewer writes .countersign/. Ask with `countersign ask`."
"#;

/// The adapter for Gemini CLI.
pub struct GeminiAdapter;

impl ClientAdapter for GeminiAdapter {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn marker_paths(&self) -> &'static [&'static str] {
        &[".gemini", "GEMINI.md"]
    }

    fn project_dir_variable(&self) -> Option<&'static str> {
        Some("GEMINI_PROJECT_DIR")
    }

    fn match_payload(&self, payload: &Value) -> MatchConfidence {
        let event = payload["hook_event_name"].as_str().unwrap_or_default();
        if event.starts_with("Before")
            || event.starts_with("After")
            || get_transcript_path(payload).contains("/.gemini/")
        {
            MatchConfidence::Certain
        } else if payload.get("timestamp").is_some() && payload.get("transcript_path").is_some() {
            MatchConfidence::Likely
        } else {
            MatchConfidence::NoMatch
        }
    }

    fn build_self_test_event(&self, call: &SelfTestCall, cwd: &str) -> Value {
        let (tool, input) = call.to_tool_input("run_shell_command", "write_file", "file_path");
        build_tool_event("BeforeTool", "timestamp", cwd, tool, input)
    }

    /// Appends an explanation if needed: Gemini escapes angle brackets, corrupting quoted commands.
    fn build_context_reply(&self, event: &str, text: &str) -> HookReply {
        const ESCAPE_NOTICE: &str = "\n(Above, &lt; and &gt; stand for the angle brackets.)";
        HookReply::new_context(
            event,
            &format!("{text}{}", if text.contains(['<', '>']) { ESCAPE_NOTICE } else { "" }),
        )
    }

    fn can_deliver_context(&self, payload: &Value) -> bool {
        payload["source"] != "clear"
    }

    fn unreported_states(&self) -> &'static [AgentState] {
        &[AgentState::Failed]
    }

    fn resolves_paths_by_suffix(&self) -> bool {
        true
    }

    fn user_hook_file(&self, dirs: &UserDirs) -> PathBuf {
        dirs.gemini_home.join(".gemini/settings.json")
    }

    fn other_user_files(&self, dirs: &UserDirs) -> Vec<PathBuf> {
        let policies = list_candidate_paths(&dirs.gemini_home.join(POLICY_FILE));
        policies.into_iter().chain([dirs.gemini_home.join(".gemini/trustedFolders.json")]).collect()
    }

    fn project_settings_files(&self) -> &'static [&'static str] {
        &[".gemini/settings.json"]
    }

    fn required_events(&self) -> &'static [&'static str] {
        &[
            "BeforeTool",
            "SessionStart",
            "AfterTool",
            "AfterAgent",
            "BeforeAgent",
            "Notification",
            "SessionEnd",
        ]
    }

    fn timeout_seconds(&self, handler: &Value) -> Option<f64> {
        handler["timeout"].as_f64().map(|milliseconds| milliseconds / 1000.0)
    }

    fn build_hook_entry(&self, command: &str, _event: &str) -> Value {
        json!({
            "hooks": [{
                "type": "command",
                "name": "countersign",
                "command": command,
                "timeout": 60_000,
            }],
        })
    }

    fn deny_rules(&self, dirs: &UserDirs, _root: &Path, _keys: &[PathBuf]) -> DenyRules {
        DenyRules::DedicatedFile(dirs.gemini_home.join(POLICY_FILE), POLICY_TEXT)
    }

    /// Accepts comments, but no other extension of JSON.
    fn parse_settings(&self, text: &str) -> Result<Value, String> {
        let options = ParseOptions {
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_loose_object_property_names: false,
            allow_single_quoted_strings: false,
            ..Default::default()
        };

        parse_strict_settings(text).or_else(|parse_error| {
            let value =
                CstRootNode::parse(text, &options).ok().and_then(|root| root.to_serde_value());
            validate_settings_shape(value.ok_or(parse_error)?)
        })
    }

    fn disabling_settings_files(&self, dirs: &UserDirs, root: &Path) -> Vec<PathBuf> {
        const SYSTEM_SETTINGS_FILES: [&str; 2] = [
            "/etc/gemini-cli/settings.json",
            "/Library/Application Support/GeminiCli/settings.json",
        ];
        let system_override =
            std::env::var_os("GEMINI_CLI_SYSTEM_SETTINGS_PATH").map(PathBuf::from);
        let settings_files = [root.join(".gemini/settings.json"), self.user_hook_file(dirs)];
        settings_files
            .into_iter()
            .chain(SYSTEM_SETTINGS_FILES.map(PathBuf::from))
            .chain(system_override)
            .collect()
    }

    fn post_install_hint(&self) -> Option<&'static str> {
        Some("It runs once you have told the client to trust this folder.")
    }
}
