//! The trait for client-specific behavior. Its defaults are what most clients share.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::hook_config::status::{ClientId, HookConfig};
use super::hook_settings::{find_disabling_key, parse_strict_settings};
use super::reply::{HookPhase, HookReply};
use crate::monitor::agent_state::status::AgentState;
use crate::util::paths::UserDirs;

/// The session id of `doctor`'s self-test calls. They are checked only against the protected paths
/// and are not recorded.
pub const SELF_TEST_SESSION_ID: &str = "countersign-doctor";

/// The confidence that a payload came from a given client.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum MatchConfidence {
    NoMatch,
    /// The fallback if no other client matches.
    Possible,
    Likely,
    Certain,
}

/// A tool call that `doctor` simulates.
pub enum SelfTestCall {
    Write(String),
    Shell(String),
}

/// A client's native rules for denying writes, which apply even if the hook does not run.
pub enum DenyRules {
    None,
    /// Rules under `permissions.deny` in the file that configures the hook.
    InHookFile(Vec<String>),
    /// Rules under `permissions.deny` in a file that the client writes. It is only appended to.
    InClientFile(PathBuf, Vec<String>),
    /// The path and text of a file that countersign generates entirely.
    DedicatedFile(PathBuf, &'static str),
}

/// The detection, hook protocol and configuration of one agent client.
pub trait ClientAdapter: Sync {
    /// Returns the name used in `--agent`, the journal and the reviewer's store.
    fn name(&self) -> &'static str;

    /// Returns the name as a [`ClientId`].
    fn id(&self) -> ClientId {
        ClientId(self.name().to_owned())
    }

    // Detection.

    /// Returns the name of the client's executable.
    fn program(&self) -> &'static str {
        self.name()
    }

    /// Returns the paths, in the project or home directory, that show that the client is in use.
    fn marker_paths(&self) -> &'static [&'static str];

    /// Returns the environment variable that passes the project directory to a hook.
    fn project_dir_variable(&self) -> Option<&'static str> {
        None
    }

    // Hook protocol.

    /// Returns the confidence that this client sent `payload`.
    fn match_payload(&self, payload: &Value) -> MatchConfidence;

    /// Builds the tool event that the client would send for `call`.
    fn build_self_test_event(&self, call: &SelfTestCall, cwd: &str) -> Value;

    /// Builds the reply that allows an event.
    fn build_allow_reply(&self, _phase: HookPhase) -> HookReply {
        HookReply::default()
    }

    /// Builds the reply that denies a tool call for `reason`.
    fn build_deny_reply(&self, reason: &str) -> HookReply {
        HookReply::new_denial(reason)
    }

    /// Builds the reply that allows the event named `event` and adds `text` to the model's context.
    fn build_context_reply(&self, event: &str, text: &str) -> HookReply {
        HookReply::new_context(event, text)
    }

    /// Returns whether context in the reply to `payload` reaches the model.
    fn can_deliver_context(&self, _payload: &Value) -> bool {
        true
    }

    /// Returns whether the event duplicates one that the client also sends to its native hook.
    fn is_duplicate_event(&self, _event: &str, _dirs: &UserDirs) -> bool {
        false
    }

    /// Returns the client whose hooks this client also runs, with its own payloads.
    fn imported_client(&self) -> Option<&'static dyn ClientAdapter> {
        None
    }

    /// Returns the agent states for which the client sends no event.
    fn unreported_states(&self) -> &'static [AgentState] {
        &[]
    }

    /// Builds a command that sends a prompt to an idle session.
    fn build_wake_command(&self, _session: &str, _prompt: &str) -> Option<Vec<String>> {
        None
    }

    /// Returns whether the client that started this process runs the wake hook in the background.
    /// A client that waited for the hook would hang.
    fn supports_async_wake_hook(&self) -> bool {
        false
    }

    /// Returns the socket directory of the client's daemon and the flag that disables the daemon,
    /// if the client has one.
    fn daemon_info(&self, _dirs: &UserDirs) -> Option<(PathBuf, &'static str)> {
        None
    }

    /// Builds the reply that blocks a stop for `reason`.
    fn build_block_stop_reply(&self, reason: &str) -> HookReply {
        HookReply::from_json(&json!({"decision": "block", "reason": reason}))
    }

    /// Returns whether a hook can block a stop.
    fn can_block_stop(&self) -> bool {
        true
    }

    /// Returns whether the edit tool resolves a nonexistent relative path by suffix match.
    fn resolves_paths_by_suffix(&self) -> bool {
        false
    }

    // Installation.

    /// Returns the user-level settings file in which the hook is installed.
    fn user_hook_file(&self, dirs: &UserDirs) -> PathBuf;

    /// Returns the project-level alternative, if the client loads one without a trust step.
    fn project_hook_file(&self) -> Option<&'static str> {
        None
    }

    /// Returns the path of [`Self::project_hook_file`] that applies to the checkout at `root`.
    fn project_settings_path(&self, root: &Path) -> Option<PathBuf> {
        Some(self.settings_root(root).join(self.project_hook_file()?))
    }

    /// Returns other user-level files that trust or disable the hook. The guard protects them.
    fn other_user_files(&self, _dirs: &UserDirs) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Returns the project files that can configure or disable a hook. The guard protects them,
    /// and the fingerprint excludes them.
    fn project_settings_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns the events that the hook needs. The first one triggers the guard.
    fn required_events(&self) -> &'static [&'static str];

    /// Builds the settings entry that runs `command` for `event`.
    fn build_hook_entry(&self, command: &str, event: &str) -> Value {
        json!({"hooks": [build_default_handler(command, event)]})
    }

    /// Returns the checkout whose settings the client loads when it runs in `root`.
    fn settings_root<'a>(&self, root: &'a Path) -> &'a Path {
        root
    }

    /// Renders a plugin that runs `binary`, for a client that has no hook settings.
    fn render_plugin(&self, _binary: &Path) -> Option<String> {
        None
    }

    /// Returns whether `text` is a plugin that `init` wrote and that handles every event.
    fn is_generated_plugin(&self, _text: &str) -> bool {
        false
    }

    /// Returns the binary that the plugin source `text` runs.
    fn parse_plugin_binary(&self, _text: &str) -> Option<PathBuf> {
        None
    }

    /// Returns whether the hook file requires a `version` key.
    fn needs_version_key(&self) -> bool {
        false
    }

    /// Returns the client's native rules that protect countersign's files and signing keys.
    fn deny_rules(&self, _dirs: &UserDirs, _root: &Path, _keys: &[PathBuf]) -> DenyRules {
        DenyRules::None
    }

    // Inspection.

    /// Parses settings as the client does, returning an error if the client would ignore them.
    fn parse_settings(&self, text: &str) -> Result<Value, String> {
        parse_strict_settings(text)
    }

    /// Returns any other problems that make the client ignore the settings.
    fn validate_settings(&self, _settings: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Returns the files in which a setting can disable the hook.
    fn disabling_settings_files(&self, _dirs: &UserDirs, _root: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Returns the name of the setting in `text` that disables the hook, if any.
    fn find_disabling_setting(&self, text: &str) -> Option<&'static str> {
        find_disabling_key(&self.parse_settings(text).ok()?)
    }

    /// Records in `hook_config` what the client's trust step still requires.
    fn inspect_trust(&self, _dirs: &UserDirs, _settings: &Value, _hook_config: &mut HookConfig) {}

    /// Queries the client for the events whose hook it does not trust; `None` if that fails.
    fn query_untrusted_events(&self, _dirs: &UserDirs, _root: &Path) -> Option<Vec<String>> {
        None
    }

    /// Returns a hint to show to the user after `init`.
    fn post_install_hint(&self) -> Option<&'static str> {
        None
    }

    /// Returns the timeout that `handler` specifies, in seconds.
    fn timeout_seconds(&self, handler: &Value) -> Option<f64> {
        handler["timeout"].as_f64()
    }

    /// Returns the reason that `doctor`'s self-test is less conclusive for this client.
    fn self_test_caveat(&self) -> Option<&'static str> {
        None
    }
}

/// Lists the paths that a generated file may have: `path`, or a second name if the user's own file
/// is there.
pub fn list_candidate_paths(path: &Path) -> [PathBuf; 2] {
    let extension = path.extension().unwrap_or_default();
    [path.to_owned(), path.with_file_name("countersign-guard").with_extension(extension)]
}

/// Builds a handler. Only the guard fails closed: a failing stop hook must not block the agent.
pub fn build_default_handler(command: &str, event: &str) -> Value {
    // Clients limit hooks to a short timeout during shutdown, and reject a longer one.
    let timeout = if ["SessionEnd", "Interrupt"].contains(&event) { 3 } else { 60 };
    let mut handler = json!({"type": "command", "command": command, "timeout": timeout});
    if event == "PreToolUse" {
        handler["onFailure"] = "block".into();
    }
    handler
}

/// Builds a tool event in the common format. `client_key` is a key that identifies the client.
pub fn build_tool_event(
    event: &str,
    client_key: &str,
    cwd: &str,
    tool: &str,
    input: Value,
) -> Value {
    json!({
            "hook_event_name": event,
            "session_id": SELF_TEST_SESSION_ID,
            "cwd": cwd,
            "tool_name": tool,
            "tool_input": input,
    client_key: "1",
        })
}

impl SelfTestCall {
    /// Returns the tool name and input, given the client's names for its shell tool, its write tool
    /// and the write tool's path argument.
    pub fn to_tool_input(
        &self,
        shell_tool: &'static str,
        write_tool: &'static str,
        path_key: &str,
    ) -> (&'static str, Value) {
        match self {
            Self::Shell(command) => (shell_tool, json!({"command": command})),
            Self::Write(path) => (write_tool, json!({path_key: path, "content": "x"})),
        }
    }
}

/// Returns the `transcript_path` of `payload`, or an empty string.
pub fn get_transcript_path(payload: &Value) -> &str {
    payload["transcript_path"].as_str().unwrap_or_default()
}
