//! The usage of each feature: time, tokens and failed attempts.

pub mod loader;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::plan::identity::PlanRef;
use crate::util::time::UnixMillis;

/// Input and output token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenUsage {
    /// Includes the tokens read from a cache.
    pub input: u64,
    pub output: u64,
}

/// The counts come from an untrusted transcript, so all arithmetic saturates.
impl TokenUsage {
    /// Returns the sum of the input and output tokens.
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// Adds `other` field by field.
    pub fn saturating_add(self, other: Self) -> Self {
        self.zip_with(other, u64::saturating_add)
    }

    /// Applies `combine` to the input counts and to the output counts.
    pub fn zip_with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self { input: combine(self.input, other.input), output: combine(self.output, other.output) }
    }
}

/// Formats the total, as in `310k tokens`.
impl std::fmt::Display for TokenUsage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.total() {
            total @ ..1000 => write!(f, "{total} tokens"),
            total @ ..1_000_000 => write!(f, "{}k tokens", total / 1000),
            total => write!(f, "{:.1}M tokens", total as f64 / 1e6),
        }
    }
}

/// The read position in one transcript file, and the usage read so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TranscriptCursor {
    pub inode: u64,
    pub offset: u64,
    /// The tokens of the responses that no later line can revise.
    #[serde(rename = "settled")]
    pub finalized_tokens: TokenUsage,
    /// The tokens of recent responses, by id. A response spans several lines, and the last counts.
    #[serde(rename = "recent")]
    pub recent_responses: Vec<(String, TokenUsage)>,
    /// The latest session total that the client reported.
    #[serde(rename = "stated")]
    pub reported_total: TokenUsage,
    pub cost_usd: Option<f64>,
    /// The kind of error that ended the latest turn, and the time at which it was read.
    pub failure: Option<(String, UnixMillis)>,
}

/// The transcript files of a session's main agent and subagents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionTranscript {
    pub path: String,
    #[serde(rename = "own")]
    pub main: TranscriptCursor,
    pub subagents: BTreeMap<String, TranscriptCursor>,
}

impl SessionTranscript {
    /// Returns the total usage, or `None` if it is zero, which means that no usage was found.
    pub fn tokens(&self) -> Option<TokenUsage> {
        let cursors = std::iter::once(&self.main).chain(self.subagents.values());
        let parts = cursors.flat_map(|cursor| {
            cursor
                .recent_responses
                .iter()
                .map(|response| response.1)
                .chain([cursor.finalized_tokens])
        });
        let sum = parts.fold(TokenUsage::default(), TokenUsage::saturating_add);
        // Both totals are monotonic, so the larger is the newer.
        Some(sum.zip_with(self.main.reported_total, u64::max)).filter(|tokens| tokens.total() > 0)
    }
}

/// The usage recorded for one feature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureUsage {
    pub tokens: Option<TokenUsage>,
    /// The time spent active before `active_since`.
    pub millis: u64,
    pub active_since: Option<UnixMillis>,
    /// The number of failed runs of `verify`.
    pub attempts: u64,
    /// When its state last changed in this worktree, rather than by a checkout.
    #[serde(rename = "moved_at")]
    pub state_changed_at: Option<UnixMillis>,
    /// When a limit blocked it.
    #[serde(rename = "stopped_at")]
    pub blocked_at: Option<UnixMillis>,
    /// The totals at the last limit reset. Limits apply to the usage since then.
    #[serde(rename = "forgiven")]
    pub limit_baseline: UsageTotals,
}

/// A feature's usage at one point in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageTotals {
    pub attempts: u64,
    pub millis: u64,
    pub tokens: Option<TokenUsage>,
}

impl FeatureUsage {
    /// Returns the totals at `now`, including the running timer.
    pub fn totals_at(&self, now: UnixMillis) -> UsageTotals {
        let running_millis =
            self.active_since.map_or(0, |since| now.0.saturating_sub(since.0).max(0));
        let millis = self.millis.saturating_add(running_millis.unsigned_abs());
        UsageTotals { attempts: self.attempts, millis, tokens: self.tokens }
    }

    /// Starts or stops the feature's timer at `now`.
    pub fn set_active(&mut self, is_active: bool, now: UnixMillis) {
        if is_active != self.active_since.is_some() {
            self.millis = self.totals_at(now).millis;
            self.active_since = is_active.then_some(now);
        }
    }
}

/// The usage recorded in one worktree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageLog {
    pub plan: PlanRef,
    /// Keyed by feature id.
    pub features: BTreeMap<String, FeatureUsage>,
    pub transcripts: Vec<SessionTranscript>,
}

impl UsageLog {
    /// Returns the id of the most recently started active feature.
    pub fn active_feature_id(&self) -> Option<&String> {
        let active = self.features.iter().filter(|(_, usage)| usage.active_since.is_some());
        active.max_by_key(|(_, usage)| usage.active_since).map(|(id, _)| id)
    }
}

/// The maximum usage of one feature.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UsageLimits {
    pub max_attempts: Option<u64>,
    pub max_minutes: Option<f64>,
    pub max_tokens: Option<u64>,
}
