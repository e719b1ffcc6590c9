//! The hook's decisions, and their encoding as output and an exit code.

use serde_json::{Value, json};

/// Whether a reply answers a pre-tool event or any other event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HookPhase {
    BeforeTool,
    Other,
}

/// The hook's client-independent response to an event.
#[derive(Debug, PartialEq)]
pub enum HookDecision {
    Allow,
    Deny(String),
    /// Allows the event and adds this text to the model's context.
    AddContext(String),
    /// Blocks a stop for this reason.
    BlockStop(String),
    /// Wakes an idle agent from a background hook.
    Wake(String),
}

/// The output and exit code of the hook process.
#[derive(Debug, Default, PartialEq)]
pub struct HookReply {
    pub stdout: String,
    pub stderr: String,
    pub exit_code: u8,
}

impl HookReply {
    /// Creates a reply that prints `json` and exits with 0.
    pub fn from_json(json: &Value) -> Self {
        Self { stdout: json.to_string(), ..Self::default() }
    }

    /// Creates a denial that every client accepts: exit code 2, `reason` on stderr, and both JSON
    /// formats on stdout.
    pub fn new_denial(reason: &str) -> Self {
        let json = json!({
            "decision": "block",
            "reason": reason,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        });
        Self { stdout: json.to_string(), stderr: reason.to_owned(), exit_code: 2 }
    }

    /// Creates a reply to the event named `event` that adds `text` to the model's context.
    pub fn new_context(event: &str, text: &str) -> Self {
        Self::from_json(
            &json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}),
        )
    }
}
