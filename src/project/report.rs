//! The project report, which every front end displays without adding results of its own. Its
//! serialized form is the output of `status --json`.

use std::sync::Arc;

use serde::Serialize;

use super::health::{HealthIssue, HealthIssueKind};
use crate::audit::finding::{Finding, FindingLevel, UnexaminedFile};
use crate::clients::hook_config::status::{GuardState, HookConfig, HookConfigError};
use crate::error::ParseError;
use crate::history::LeftoverKind;
use crate::history::baseline::Baselines;
use crate::monitor::activity::{ActivityEntry, SessionSummary};
use crate::monitor::agent_state::status::{AgentStatus, Notification};
use crate::monitor::messages::{Note, Pause, SubjectRef};
use crate::stamps::record::LedgerRecord;
use crate::util::digest::Digest;
use crate::util::read_error::{Partial, ReadError, ReadTarget};
use crate::util::time::UnixMillis;
use crate::util::{paths, text};
use crate::workflow::board::{
    ApprovalState, Board, CompletionCounts, FeatureStatus, StateCounts, WipStatus,
};
use crate::workflow::conditions::condition::Condition;
use crate::workflow::plan_status::{ListStatus, PlanStatus};

/// Everything that is computed from one snapshot.
#[derive(Clone, Debug, Serialize)]
pub struct ProjectReport {
    pub schema: u32,
    /// Newest first.
    pub agents: Vec<AgentStatus>,
    pub list: ListStatus,
    /// Every plan, with one entry for each tag of a file.
    #[serde(
        rename = "lists",
        serialize_with = "crate::workflow::plan_status::serialize_plans_by_path"
    )]
    pub plans: Vec<PlanStatus>,
    pub counts: Option<StateCounts>,
    pub features: Option<Arc<Vec<FeatureStatus>>>,
    pub wip: Option<WipStatus>,
    #[serde(rename = "vcr")]
    pub completion_counts: Option<CompletionCounts>,
    pub progress: ProgressLogSummary,
    pub baseline: Baselines,
    pub checklist: Vec<Condition>,
    #[serde(rename = "exit")]
    pub exit_conditions: Vec<Condition>,
    #[serde(rename = "clean")]
    pub is_clean: bool,
    pub stamps: StampCounts,
    pub guard: GuardStatus,
    pub config: ConfigStatus,
    pub fingerprint: Option<Digest>,
    #[serde(rename = "plan")]
    pub plan_approval: ApprovalState,
    #[serde(rename = "session")]
    pub session_approval: ApprovalState,
    pub uncommitted: Vec<String>,
    #[serde(rename = "alarms")]
    pub health_issues: Vec<HealthIssue>,
    pub requests: Vec<OpenRequest>,
    pub notes: Vec<NoteStatus>,
    #[serde(rename = "standing_notes")]
    pub persistent_notes: Vec<Note>,
    pub pause: Option<Pause>,
    #[serde(rename = "litter")]
    pub leftovers: Vec<Leftover>,
    /// The findings that are not yet acknowledged.
    pub findings: Partial<Vec<Finding>>,
    /// What the audit could not examine.
    #[serde(rename = "gaps")]
    pub read_errors: Vec<ReadError>,
    pub not_examined: Vec<UnexaminedFile>,
    /// The board. While the list does not parse, this is the last valid one.
    #[serde(skip)]
    pub board: Option<Board>,
    #[serde(skip)]
    pub records: Vec<RecordStatus>,
    #[serde(skip)]
    pub sessions: Vec<SessionSummary>,
    #[serde(skip)]
    pub activity: Vec<ActivityEntry>,
    #[serde(skip)]
    pub notifications: Vec<Notification>,
}

/// Whether the config is invalid or has changes that are not yet accepted.
#[derive(Clone, Debug, Serialize)]
pub struct ConfigStatus {
    #[serde(rename = "problem")]
    pub parse_error: Option<ParseError>,
    pub pending: bool,
}

/// The main progress log's path, entry count and latest sections.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ProgressLogSummary {
    pub path: Option<String>,
    pub entries: Option<usize>,
    pub newest: Option<String>,
    pub next_step: Option<String>,
    pub blockers: Option<String>,
    pub verification: Option<String>,
    pub files: Option<String>,
    #[serde(rename = "problem")]
    pub parse_error: Option<ParseError>,
}

/// The number of valid, invalid and missing stamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct StampCounts {
    pub valid: usize,
    pub invalid: usize,
    pub missing: usize,
}

/// A ledger record and its current validity.
#[derive(Clone, Debug)]
pub struct RecordStatus {
    pub record: Arc<LedgerRecord>,
    /// The reason why the record no longer applies.
    pub invalidation_reason: Option<String>,
    pub is_missing: bool,
}

/// The state of the guard and of each client's hook config.
#[derive(Clone, Debug, Serialize)]
pub struct GuardStatus {
    pub state: GuardState,
    pub clients: Vec<HookConfig>,
    #[serde(rename = "faults")]
    pub errors: Vec<HookConfigError>,
    #[serde(rename = "proved")]
    pub has_passed_self_test: bool,
    pub last_event: Option<UnixMillis>,
    #[serde(rename = "walls")]
    pub protection_layers: ProtectionLayers,
}

/// Which of the guard's three protections are active.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ProtectionLayers {
    pub hook: bool,
    pub signature: bool,
    /// Whether the latest session's hook reported that it runs in the sandbox.
    pub sandbox: bool,
}

/// A question or checkpoint request that the reviewer has not answered.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OpenRequest {
    /// The id of its plan, if that is not the current plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "plan")]
    pub plan_id: Option<String>,
    /// The root of the worktree that it came from, if that is another one.
    pub worktree: Option<String>,
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    pub subject: SubjectRef,
    pub text: String,
}

impl OpenRequest {
    /// Returns ` in NAME` for a request from another worktree or plan, or else an empty string.
    pub fn format_origin_suffix(&self) -> String {
        let name = self.worktree.as_deref().map(paths::file_name).or(self.plan_id.as_deref());
        name.map_or_else(String::new, |name| format!(" in {name}"))
    }
}

/// A reviewer's note and its delivery state.
#[derive(Clone, Debug, Serialize)]
pub struct NoteStatus {
    pub id: String,
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    pub text: String,
    #[serde(rename = "place")]
    pub location: Option<String>,
    pub subject: Option<SubjectRef>,
    pub delivered: bool,
    pub delivered_at: Option<UnixMillis>,
}

/// A stray file or line that was added since the review baseline.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Leftover {
    pub kind: LeftoverKind,
    pub path: String,
    pub line: Option<usize>,
    pub text: Option<String>,
    /// Whether it is an entire untracked file, which `sweep --apply` can move.
    pub sweepable: bool,
}

impl Leftover {
    /// Formats the location as `path` or `path:line`.
    pub fn format_location(&self) -> String {
        self.line.map_or_else(|| self.path.clone(), |line| format!("{}:{line}", self.path))
    }
}

impl ProjectReport {
    /// Returns the active agents, most urgent first, or else the most recent agent.
    pub fn present_agents(&self) -> Vec<&AgentStatus> {
        let is_present = |agent: &&AgentStatus| !agent.is_inactive;
        let mut agents: Vec<_> = self.agents.iter().filter(is_present).collect();
        agents.sort_by_key(|agent| agent.state);
        agents.extend(self.agents.first().filter(|_| agents.is_empty()));
        agents
    }

    /// Returns the number of unacknowledged findings at alert level.
    pub fn alert_count(&self) -> usize {
        self.findings
            .partial_value()
            .iter()
            .filter(|finding| finding.level == FindingLevel::Alert)
            .count()
    }

    /// Returns the health issues that no finding duplicates. Ledger corruption is both a health
    /// issue and a finding until it is acknowledged.
    pub fn distinct_health_issues(&self) -> impl Iterator<Item = &HealthIssue> {
        let is_repeated = |issue: &HealthIssue| {
            let has_same_detail = |finding: &Finding| finding.detail.starts_with(&issue.detail);
            issue.kind == HealthIssueKind::Ledger
                && self.findings.partial_value().iter().any(has_same_detail)
        };
        self.health_issues.iter().filter(move |issue| !is_repeated(issue))
    }

    /// Returns the number of alerts and distinct health issues, which the user sees as one count.
    pub fn total_alert_count(&self) -> usize {
        self.alert_count() + self.distinct_health_issues().count()
    }

    /// Returns the alerts that affect `feature`.
    pub fn alerts_for_feature<'a>(
        &'a self,
        feature: &'a FeatureStatus,
    ) -> impl Iterator<Item = &'a Finding> {
        let alerts = self
            .findings
            .partial_value()
            .iter()
            .filter(|finding| finding.level == FindingLevel::Alert);
        alerts.filter(|finding| feature.is_affected_by(finding))
    }

    /// Returns a short label for each kind of item that needs the user's attention.
    pub fn format_attention_labels(&self) -> Vec<String> {
        // Count only paths: a missing baseline is either a health issue already or expected.
        let unread_count = self
            .read_errors
            .iter()
            .filter(|read_error| matches!(read_error.target, ReadTarget::Path(_)))
            .count();
        let question_count = self
            .requests
            .iter()
            .filter(|request| request.subject.has_kind(SubjectRef::QUESTION))
            .count();
        let counts = [
            (question_count, "question"),
            (self.requests.len() - question_count, "request"),
            (self.total_alert_count(), "alert"),
            (unread_count, "unread file"),
        ];

        let labels = counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| text::format_count(count, noun));
        self.pause.iter().map(|_| "paused".to_owned()).chain(labels).collect()
    }
}
