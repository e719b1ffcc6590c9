//! Messages between the reviewer and the agents, and the requests that are still open.

pub mod operations;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::project::report::{NoteStatus, OpenRequest};
use crate::project::snapshot::{ProjectState, WorktreeState};
use crate::stamps::record::StampVerdict;
use crate::util::text;
use crate::util::time::UnixMillis;

/// The subject of a stamp or a request. Each stampable kind has a module in `stamps/subjects/`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SubjectRef {
    pub kind: String,
    /// The subject's id, for a kind that has several instances.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

/// The kinds for which the CLI has subcommands and the cockpit has key bindings.
impl SubjectRef {
    /// The plan's criteria and the config.
    pub const PLAN: &str = "plan";
    /// One feature.
    pub const FEATURE: &str = "feature";
    /// The work tree at the end of a session.
    pub const SESSION: &str = "session";
    /// The history up to a commit.
    pub const SEEN: &str = "seen";
    /// One audit finding.
    pub const FINDING: &str = "finding";
    /// A question, which is answered and never stamped.
    pub const QUESTION: &str = "question";

    /// Creates a reference to the only subject of `kind`.
    pub fn without_id(kind: &str) -> Self {
        Self { kind: kind.to_owned(), id: None }
    }

    /// Creates a reference to the subject of `kind` with `id`.
    pub fn with_id(kind: &str, id: &str) -> Self {
        Self { kind: kind.to_owned(), id: Some(id.to_owned()) }
    }

    /// Creates a reference to the feature `id`.
    pub fn for_feature(id: &str) -> Self {
        Self::with_id(Self::FEATURE, id)
    }

    /// Returns whether the subject is of `kind`.
    pub fn has_kind(&self, kind: &str) -> bool {
        self.kind == kind
    }

    /// Returns the id if the subject is a feature.
    pub fn feature_id(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| self.has_kind(Self::FEATURE))
    }
}

impl std::fmt::Display for SubjectRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{} {id}", self.kind),
            None => f.write_str(&self.kind),
        }
    }
}

/// The messages from the reviewer to the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentInbox {
    pub pause: Option<Pause>,
    pub notes: Vec<Note>,
    /// The notes that are included in every briefing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "standing")]
    pub persistent_notes: Vec<Note>,
}

/// The reviewer's instruction to suspend work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    #[serde(rename = "why")]
    pub reason: String,
}

/// A note, verdict or answer from the reviewer to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub id: String,
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    pub text: String,
    /// `path` or `path:line`.
    #[serde(rename = "place")]
    pub location: Option<String>,
    pub verdict: Option<(SubjectRef, StampVerdict)>,
    /// The question that the note answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "answers")]
    pub answered_request: Option<ReviewRequest>,
}

impl Note {
    /// Returns whether the note is the verdict or answer that `request` is waiting for.
    pub fn resolves(&self, request: &ReviewRequest) -> bool {
        let verdict_subject = self.verdict.as_ref().map(|(subject, _)| subject);
        let subject =
            verdict_subject.or(self.answered_request.as_ref().map(|question| &question.subject));
        self.timestamp >= request.timestamp && subject == Some(&request.subject)
    }

    /// Formats the note for delivery to the agent.
    pub fn format_for_agent(&self) -> String {
        let prefix = match (&self.verdict, &self.location) {
            (Some((subject, verdict)), _) => {
                format!(
                    "The reviewer's verdict on {subject}: {verdict} ({})",
                    verdict.description()
                )
            }
            _ if let Some(question) = &self.answered_request => {
                format!(
                    "The reviewer's answer to \"{}\"",
                    text::truncate_chars(&question.text, 100)
                )
            }
            (None, Some(location)) => format!("Note from the reviewer on {location}"),
            (None, None) => "Note from the reviewer".to_owned(),
        };
        if self.text.is_empty() { format!("{prefix}.") } else { format!("{prefix}: {}", self.text) }
    }
}

/// A request or question from the agent to the reviewer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewRequest {
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    pub subject: SubjectRef,
    pub text: String,
    pub plan: PlanRef,
}

/// A feature's state and reason, stored locally because the list has no field for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LocalFeatureState {
    /// Whether the plan's format cannot represent this state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "is_unmarked")]
    pub is_local_only: bool,
    pub plan: PlanRef,
    pub feature: FeatureRef,
    #[serde(rename = "claimed")]
    pub state: FeatureState,
    /// The blocker, or the evidence.
    #[serde(rename = "why")]
    pub reason: String,
}

/// Returns the open requests of all worktrees. A request is open until a verdict or an answer
/// follows it, or its plan is replaced.
pub fn list_open_requests(state: &ProjectState) -> Vec<OpenRequest> {
    state.worktrees().flat_map(|worktree| list_worktree_requests(state, worktree)).collect()
}

fn list_worktree_requests(state: &ProjectState, worktree: &WorktreeState) -> Vec<OpenRequest> {
    let is_current_worktree = worktree.root == state.current_worktree.root;

    let is_for_other_plan = |request: &ReviewRequest| {
        is_current_worktree
            && !request.subject.has_kind(SubjectRef::QUESTION)
            && state.list.list.as_ref().is_some_and(|list| !request.plan.matches(list))
    };
    let find_other_plan = |request: &ReviewRequest| {
        let is_request_plan = |list: &&Arc<FeatureList>| {
            list.plan_id == request.plan.plan_id && request.plan.matches(list)
        };
        state.list.other_lists().find(is_request_plan).filter(|_| is_for_other_plan(request))
    };

    let is_open = |request: &&ReviewRequest| {
        let is_outdated = is_for_other_plan(request) && find_other_plan(request).is_none();
        !is_answered(state, worktree, request) && !is_outdated
    };

    let to_open_request = |request: &ReviewRequest| OpenRequest {
        worktree: (!is_current_worktree).then(|| worktree.root.clone()),
        plan_id: find_other_plan(request).map(|list| list.plan_id.clone()),
        timestamp: request.timestamp,
        subject: request.subject.clone(),
        text: request.text.clone(),
    };
    worktree.requests.iter().filter(is_open).map(to_open_request).collect()
}

/// Returns whether a note in the inbox of `worktree`, or a later stamp, resolves `request`.
fn is_answered(state: &ProjectState, worktree: &WorktreeState, request: &ReviewRequest) -> bool {
    let mut later_records =
        state.ledger.records.iter().filter(|record| record.stamp.timestamp >= request.timestamp);
    worktree.inbox.notes.iter().any(|note| note.resolves(request))
        || later_records.any(|record| record.stamp.payload.subject() == request.subject)
}

/// Builds the delivery status of each note in the inbox of `worktree`.
pub fn build_note_statuses(worktree: &WorktreeState) -> Vec<NoteStatus> {
    worktree
        .inbox
        .notes
        .iter()
        .map(|note| NoteStatus {
            id: note.id.clone(),
            timestamp: note.timestamp,
            text: note.text.clone(),
            location: note.location.clone(),
            subject: note.verdict.as_ref().map(|(subject, _)| subject.clone()),
            delivered: worktree.delivery_times.contains_key(&note.id),
            delivered_at: worktree.delivery_times.get(&note.id).copied(),
        })
        .collect()
}

/// Returns whether `note` should wake an idle agent. An unrequested approval does not.
pub fn should_wake_agent(note: &Note, requests: &[ReviewRequest]) -> bool {
    let requires_work =
        note.verdict.as_ref().is_none_or(|(_, verdict)| *verdict == StampVerdict::Revise);
    requires_work || requests.iter().any(|request| note.resolves(request))
}
