//! Agent states and statuses, and the notifications that ask for the user's attention.

use serde::Serialize;

use crate::clients::hook_config::status::ClientId;
use crate::monitor::usage::TokenUsage;
use crate::util::time::{UnixMillis, format_age};
use crate::util::{paths, text};

/// An agent's state, in descending order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AgentState {
    Waiting,
    Failed,
    Looping,
    Silent,
    Working,
    Idle,
    Ended,
}

impl AgentState {
    /// Returns whether the state is `Waiting`, `Failed` or `Looping`.
    pub fn needs_attention(self) -> bool {
        self <= Self::Looping
    }
}

/// The status of one session, including its subagents.
#[derive(Clone, Debug, Serialize)]
pub struct AgentStatus {
    pub client: ClientId,
    pub session: String,
    /// The root directory of the session's worktree.
    pub worktree: String,
    pub state: AgentState,
    pub since: UnixMillis,
    /// A program, a path or a cause; never the text of a command.
    pub detail: String,
    pub tokens: Option<TokenUsage>,
    /// `None` unless the client reports a cost.
    pub cost_usd: Option<f64>,
    /// The feature that is active in its worktree.
    pub feature: Option<String>,
    /// The states that the client cannot report with its installed hooks.
    #[serde(rename = "cannot_tell")]
    pub unreported_states: Vec<AgentState>,
    #[serde(skip)]
    pub last_event_at: UnixMillis,
    #[serde(skip)]
    pub is_in_current_worktree: bool,
    /// Whether the session ended, or has had no event since another started in its worktree.
    #[serde(skip)]
    pub is_inactive: bool,
    #[serde(skip)]
    pub attention_events: Vec<AttentionEvent>,
}

/// An agent's transition into a state that needs the user's attention.
#[derive(Clone, Debug)]
pub struct AttentionEvent {
    pub state: AgentState,
    pub timestamp: UnixMillis,
    /// A time that is equal in all processes, unlike `timestamp` for a transcript failure.
    pub stable_timestamp: UnixMillis,
    pub detail: String,
}

impl AgentStatus {
    /// Returns a name such as `claude`, or `codex in NAME` for an agent in another worktree.
    pub fn display_name(&self) -> String {
        match self.is_in_current_worktree {
            true => self.client.to_string(),
            false => format!("{} in {}", self.client, paths::file_name(&self.worktree)),
        }
    }

    /// Formats the state's age, its detail, the token count and the cost, omitting unknown values.
    pub fn format_details(&self, now: UnixMillis) -> Vec<String> {
        let details = [
            Some(format_age(self.since, now)),
            Some(self.detail.clone()).filter(|detail| !detail.is_empty()),
            self.tokens.map(|tokens| tokens.to_string()),
            self.cost_usd.map(|cost| format!("${cost:.2}")),
        ];
        details.into_iter().flatten().collect()
    }

    /// Describes the states that the client cannot report, if there are any.
    pub fn describe_unreported_states(&self) -> Option<String> {
        let states: Vec<String> = self.unreported_states.iter().map(ToString::to_string).collect();
        (!states.is_empty()).then(|| format!("{} cannot tell: {}", self.client, states.join(", ")))
    }

    /// Describes the state as a predicate, such as `is working on F5` or `is idle`.
    pub fn describe_state(&self) -> String {
        let feature_suffix =
            self.feature.as_ref().map_or_else(String::new, |id| format!(" on {id}"));
        match self.state {
            AgentState::Working => format!("is working{feature_suffix}"),
            AgentState::Waiting => format!("is waiting{feature_suffix}"),
            AgentState::Looping => format!("is looping{feature_suffix}"),
            AgentState::Failed => format!("has failed{feature_suffix}"),
            AgentState::Silent => format!("is silent{feature_suffix}"),
            AgentState::Idle => "is idle".to_owned(),
            AgentState::Ended => "has ended".to_owned(),
        }
    }
}

/// The cause of a notification.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NotificationKind {
    Waiting,
    Looping,
    Failed,
    Question,
    Request,
    Alert,
    DirtyExit,
    Limit,
    Finished,
}

/// A notification for the user. Its JSON form is one output line of `watch`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notification {
    pub kind: NotificationKind,
    pub detail: String,
    pub worktree: String,
    /// Stable for as long as the cause persists.
    #[serde(skip)]
    pub dedup_key: String,
    /// Whether the cause still needs the user's attention, as opposed to being a past event.
    #[serde(skip)]
    pub is_active: bool,
    /// Whether the cause is known only after the git history is loaded.
    #[serde(skip)]
    pub needs_history: bool,
}

impl Notification {
    /// Serializes the notification as one line of JSON, with control characters escaped.
    pub fn to_json_line(&self) -> String {
        text::escape_json_control_chars(&serde_json::to_string(self).unwrap_or_default())
    }
}
