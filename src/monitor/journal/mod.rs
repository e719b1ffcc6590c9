//! The journal of events that the hook observed. It holds no file contents and no command text.

pub mod event_log;
pub mod loader;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::checks::definition::CheckOutcome;
use crate::clients::hook_config::status::ClientId;
use crate::git::object_id::{Blob, ObjectId};
use crate::plan::feature::FeatureState;
use crate::plan::identity::FeatureSet;
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalEvent {
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    /// Empty for events from subcommands, which do not know their session.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub session: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientId>,
    /// The subagent's id, or `None` for the main agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "agent")]
    pub subagent_id: Option<String>,
    /// Distinguishes the events of one prompt from those of the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<ShortHash>,
    /// The time of the event according to the client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "sent")]
    pub sent_at: Option<UnixMillis>,
    /// The transcript's path, set only if no recent event recorded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transcript: Option<String>,
    #[serde(flatten)]
    pub kind: JournalEventKind,
}

impl JournalEvent {
    /// Creates an event with the current time and no session.
    pub fn from_subcommand(kind: JournalEventKind) -> Self {
        Self {
            timestamp: UnixMillis::now(),
            session: String::new(),
            client: None,
            subagent_id: None,
            turn: None,
            sent_at: None,
            transcript: None,
            kind,
        }
    }
}

/// A 32-bit hash: long enough to compare values, and too short to reveal them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShortHash(pub u32);

impl ShortHash {
    /// Hashes `word` faster than `from_bytes`. Do not store the result: it varies by build.
    pub fn from_word_unstable(word: &str) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(word) as u32)
    }

    /// Returns the first four bytes of the SHA-256 of `bytes`.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        let hash = <sha2::Sha256 as sha2::Digest>::digest(bytes);
        Self(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]))
    }
}

/// The rule or guardrail under which the hook denied a call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DenialSource {
    Rule(String),
    Guardrail(String),
}

/// The kind and target of a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCallSummary {
    pub kind: ToolCallKind,
    /// A path, a program or a tool.
    pub name: String,
}

/// The purpose of a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolCallKind {
    Read,
    Edit,
    Test,
    Run,
}

/// The outcome of a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "call")]
    pub call_id: Option<ShortHash>,
    #[serde(rename = "input")]
    pub input_hash: ShortHash,
    #[serde(rename = "output")]
    pub output_hash: ShortHash,
    /// `None` if the client does not report it.
    #[serde(rename = "failed")]
    pub has_failed: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "edited")]
    pub has_edited: bool,
    /// Whether the hook or the client refused the call, so that it never ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "refused")]
    pub is_refused: bool,
}

/// The type and data of a journal event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum JournalEventKind {
    #[serde(rename = "start")]
    SessionStarted {
        #[serde(rename = "fresh")]
        is_fresh: bool,
        commit: Option<ObjectId>,
        /// The digest of the features that were done at the start.
        #[serde(rename = "done")]
        done_digest: Digest,
        #[serde(rename = "sandboxed")]
        is_sandboxed: bool,
    },
    #[serde(rename = "tool")]
    ToolCall {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[serde(rename = "acts")]
        categories: Vec<ToolCallCategory>,
        /// The hash of the client's id for the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(rename = "call")]
        call_id: Option<ShortHash>,
        /// Equal to the `input_hash` of the call's result.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(rename = "input")]
        input_hash: Option<ShortHash>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(rename = "doing")]
        summary: Option<ToolCallSummary>,
    },
    #[serde(rename = "result")]
    ToolResult(ToolResult),
    Prompt,
    /// The client is showing a dialog to the user.
    Waiting {
        #[serde(rename = "what")]
        description: String,
        /// Whether this may only repeat an earlier event, possibly after the user answered.
        is_reminder: bool,
        /// The program or path and the input hash of the dialog's call, if the client reports them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(rename = "about")]
        related_call: Option<(String, ShortHash)>,
    },
    /// The client could not continue.
    Failed {
        #[serde(rename = "why")]
        reason: String,
    },
    /// The turn ended without a stop to evaluate.
    Idle {
        #[serde(rename = "interrupted")]
        is_interrupted: bool,
    },
    Ended,
    Compacted,
    Subagent {
        #[serde(rename = "started")]
        has_started: bool,
    },
    /// The agent was warned that it is looping.
    Looping {
        #[serde(rename = "how")]
        description: String,
    },
    /// A limit blocked the feature.
    #[serde(rename = "limit")]
    LimitReached {
        feature: String,
        #[serde(rename = "why")]
        reason: String,
    },
    Denied {
        #[serde(rename = "what")]
        description: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(rename = "by")]
        source: Option<DenialSource>,
    },
    #[serde(rename = "breach")]
    RuleViolation {
        #[serde(rename = "what")]
        description: String,
    },
    Stop {
        outcome: StopOutcome,
        unmet: Vec<String>,
        /// Whether the client still has background tasks, and resumes when they end.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_pending: bool,
    },
    #[serde(rename = "moved")]
    StateChanged {
        feature: String,
        to: FeatureState,
    },
    /// `next` selected a feature, as it does in each iteration of an agent loop.
    #[serde(rename = "next")]
    FeatureSelected {
        feature: String,
        commit: Option<ObjectId>,
    },
    /// A state change that the hook detected in the list, regardless of how it was made.
    #[serde(rename = "seen")]
    StateChangeObserved {
        feature: String,
        to: FeatureState,
    },
    #[serde(rename = "check")]
    CheckFinished {
        name: String,
        #[serde(rename = "feature")]
        is_feature_check: bool,
        outcome: CheckOutcome,
        millis: u64,
    },
}

/// A classification of a tool call, used for the checklist's agent column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ToolCallCategory {
    ReadLog,
    ReadList,
    #[serde(rename = "history")]
    #[strum(serialize = "history")]
    ReadHistory,
    Startup,
    Smoke,
    Edit,
    /// The call may change any file.
    #[serde(rename = "change")]
    #[strum(serialize = "change")]
    MayWrite,
    /// The call may mark a feature done.
    #[serde(rename = "finish")]
    #[strum(serialize = "finish")]
    MayFinishFeature,
    /// The call starts a process that may outlive it.
    Background,
}

/// The interval in which a file last changed, according to its timestamp.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChangeTime {
    pub path: String,
    pub earliest: UnixMillis,
    pub latest: UnixMillis,
}

/// The stop gate's decision on an attempt to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum StopOutcome {
    Clean,
    #[serde(rename = "held")]
    #[strum(serialize = "held")]
    Blocked,
    Dirty,
    Waiting,
    /// The exit is not clean, but this session did not cause that.
    #[serde(rename = "unjudged")]
    #[strum(serialize = "unjudged")]
    NotEvaluated,
}

/// The state of the project at the start of a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionStart {
    pub session: String,
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    pub commit: Option<ObjectId>,
    pub branch: Option<String>,
    pub fingerprint: Digest,
    /// The changes that were already uncommitted; `None` is a deletion.
    pub uncommitted: BTreeMap<String, Option<Blob>>,
    pub log_digest: Digest,
    /// `None` if the list could not be read.
    #[serde(rename = "done")]
    pub done_features: Option<FeatureSet>,
    /// The paths that the previous session changed and did not log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "unlogged")]
    pub unlogged_paths: Vec<String>,
}
