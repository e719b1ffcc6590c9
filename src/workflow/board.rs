//! The feature board: each feature's claimed, verified and approval state, and their aggregates.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::feature_status::{build_command_statuses, build_feature_statuses};
use super::next_feature::{build_feature_queue, select_next_feature};
use crate::audit::finding::Finding;
use crate::checks::definition::{Check, CheckOrigin, CheckOutcome, CheckResult};
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::evaluator::evaluation::LatestEvaluation;
use crate::git::object_id::ObjectId;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::monitor::usage::UsageTotals;
use crate::plan::feature::{Feature, FeatureList, FeatureState, SubtaskProgress};
use crate::project::snapshot::{WorkflowState, WorktreeClaim};
use crate::proof::attribution::feature_commits::{Attachment, Attribution, FeatureCommits};
use crate::proof::evidence::{Proof, Regression};
use crate::stamps::record::LedgerRecord;
use crate::stamps::subjects::plan::find_plan_approval;
use crate::util::digest::Digest;
use crate::util::paths;

/// The number of features in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct StateCounts {
    pub todo: usize,
    pub active: usize,
    pub blocked: usize,
    pub done: usize,
    pub dropped: usize,
    pub unknown: usize,
}

impl StateCounts {
    /// Counts the features of `list` by state.
    pub fn from_list(list: &FeatureList) -> Self {
        let count_in_state = |state| list.filter_by_state(state).count();
        Self {
            todo: count_in_state(FeatureState::Todo),
            active: count_in_state(FeatureState::Active),
            blocked: count_in_state(FeatureState::Blocked),
            done: count_in_state(FeatureState::Done),
            dropped: count_in_state(FeatureState::Dropped),
            unknown: count_in_state(FeatureState::Unknown),
        }
    }
}

/// A feature list with the status of each feature and the values derived from them.
#[derive(Clone, Debug)]
pub struct Board {
    pub list: Arc<FeatureList>,
    /// The status of each feature, in list order.
    pub features: Arc<Vec<FeatureStatus>>,
    pub is_stale: bool,
    pub counts: StateCounts,
    pub wip: WipStatus,
    pub completion: CompletionCounts,
    pub next: NextFeature,
    /// The indices of the `Todo` features, in the order in which they should be started.
    pub queue: Vec<usize>,
    /// The likely active feature, if the list format has no active state.
    pub inferred_active_index: Option<usize>,
}

impl Board {
    /// Returns the feature at `index` and its status.
    pub fn get(&self, index: usize) -> Option<(&Feature, &FeatureStatus)> {
        self.list.features.get(index).map(AsRef::as_ref).zip(self.features.get(index))
    }

    /// Builds a map for repeated lookups by id. For a duplicate id, the first feature wins.
    pub fn statuses_by_id(&self) -> HashMap<&str, &FeatureStatus> {
        self.features.iter().rev().map(|status| (status.id.as_str(), status)).collect()
    }

    /// Returns the index of the first feature with `id`.
    pub fn find_index(&self, id: &str) -> Option<usize> {
        self.features.iter().position(|feature| feature.id == id)
    }
}

/// The index of the feature to work on next, or the reason that there is none.
#[derive(Clone, Debug, PartialEq)]
pub enum NextFeature {
    Active(usize),
    Ready(usize),
    AllDone,
    /// Holds the reason that no feature is ready.
    NoneReady(String),
}

/// A feature's state according to the commands that countersign ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum VerificationState {
    Pass,
    Fail,
    Stale,
    Error,
    None,
}

/// A feature's state according to the reviewer's stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ApprovalState {
    Approved,
    Revise,
    Rejected,
    Void,
    None,
}

/// A feature's claimed, verified and approval state, with the supporting evidence.
#[derive(Clone, Debug, Serialize)]
pub struct FeatureStatus {
    pub id: String,
    pub title: String,
    #[serde(rename = "claimed")]
    pub state: FeatureState,
    #[serde(rename = "verified")]
    pub verification: VerificationState,
    pub approval: ApprovalState,
    #[serde(rename = "inherited")]
    pub is_inherited: bool,
    /// The number of completed subtasks, if the feature has subtasks.
    #[serde(rename = "steps")]
    pub subtask_progress: Option<SubtaskProgress>,
    /// The reason that the feature needs the reviewer's attention.
    #[serde(rename = "needs_you")]
    pub attention_reason: Option<AttentionReason>,
    /// The origin of the feature's command.
    #[serde(rename = "command_from")]
    pub command_origin: Option<CheckOrigin>,
    /// The feature's tests, and whether they fail without its changes.
    pub proof: Option<Arc<Proof>>,
    /// The feature's exclusive commits, oldest first. `None` while the history is unknown.
    pub commits: Option<Vec<ObjectId>>,
    /// The ids of the features with which it shares commits.
    pub shared_with: Vec<String>,
    pub attachments: Vec<Attachment>,
    /// The evaluator's latest opinion. It is advisory: no other field depends on it.
    #[serde(rename = "opinion")]
    pub evaluation: Option<LatestEvaluation>,
    /// Whether another process reported the result, which could therefore be forged.
    #[serde(rename = "reported")]
    pub is_externally_reported: bool,
    #[serde(rename = "waits_for")]
    pub open_dependencies: Vec<String>,
    /// The claim of another worktree on the feature.
    #[serde(serialize_with = "serialize_claim_worktree")]
    #[serde(rename = "elsewhere")]
    pub worktree_claim: Option<WorktreeClaim>,
    /// The usage recorded for the feature in this worktree.
    #[serde(rename = "spent")]
    pub usage: Option<UsageTotals>,
    /// Whether a plan stamp covers its criteria, and they are unchanged.
    #[serde(rename = "planned")]
    pub is_plan_stamped: bool,
    #[serde(skip)]
    pub check: Option<Check>,
    #[serde(skip)]
    pub result: Option<Arc<CheckResult>>,
    #[serde(skip)]
    pub is_running: bool,
    #[serde(skip)]
    pub record: Option<Arc<LedgerRecord>>,
    #[serde(skip)]
    pub feature_commits: Option<Arc<FeatureCommits>>,
    #[serde(skip)]
    pub regression: Option<Regression>,
}

fn serialize_claim_worktree<S: serde::Serializer>(
    claim: &Option<WorktreeClaim>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    claim.as_ref().map(|claim| &claim.worktree).serialize(serializer)
}

impl FeatureStatus {
    /// Returns whether the feature's proof has at least one test.
    pub fn has_tests(&self) -> bool {
        self.proof.as_ref().is_some_and(|proof| !proof.tests.is_empty())
    }

    /// Returns the reviewer's note if the approval state is `Revise` and the note is not empty.
    pub fn requested_changes(&self) -> Option<&str> {
        let note = self.record.as_ref()?.stamp.note.as_str();
        (self.approval == ApprovalState::Revise && !note.is_empty()).then_some(note)
    }

    /// Returns whether `finding` names the feature, or concerns code in one of its commits.
    pub fn is_affected_by(&self, finding: &Finding) -> bool {
        let mut revisions = self
            .feature_commits
            .iter()
            .flat_map(|commits| commits.exclusive.iter().chain(&commits.shared));
        let is_code_finding = finding.line.is_some() || !finding.hunk.is_empty();
        finding.features.contains(&self.id)
            || is_code_finding
                && revisions.any(|revision| revision.commit_id() == finding.commit.as_ref())
    }

    /// Hashes the feature's criteria and source changes, to detect a change since it was reviewed.
    pub fn compute_review_digest(&self, feature: &Feature) -> Digest {
        let revisions = self
            .feature_commits
            .iter()
            .flat_map(|commits| commits.exclusive.iter().chain(&commits.shared));
        let changes = revisions
            .flat_map(|revision| revision.changes.iter())
            .filter(|change| paths::is_source_code(&change.path));
        let blobs: BTreeSet<&str> =
            changes.filter_map(|change| Some(&*change.new.as_ref()?.id.0)).collect();
        Digest::from_parts([&self.id, feature.digest.as_str()].into_iter().chain(blobs))
    }

    /// Returns the checks that verify the feature: its command and the check that runs its tests.
    pub fn list_checks(&self) -> Vec<Check> {
        let test_check = self
            .proof
            .as_ref()
            .filter(|proof| proof.link.is_some())
            .and_then(|proof| proof.check.clone());
        self.check.clone().into_iter().chain(test_check).collect()
    }
}

/// The reason that a feature needs the reviewer's attention.
#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum AttentionReason {
    #[strum(to_string = "asks: {0}")]
    OpenRequest(String),
    #[strum(to_string = "its criteria changed after your stamp")]
    CriteriaChanged,
    #[strum(to_string = "verified again since you asked for changes")]
    Revised,
    #[strum(to_string = "claimed done, and you asked for changes")]
    NotRevised,
    #[strum(to_string = "claimed done, but its command does not pass")]
    CommandFailing,
    #[strum(to_string = "approved, but its command no longer passes")]
    CommandRegressed,
    #[strum(to_string = "approved, but its tests no longer pass")]
    TestsRegressed,
    #[strum(to_string = "claimed done, but its tests do not pass")]
    TestsFailing,
    #[strum(to_string = "claimed done; its tests are a guess, for you to confirm")]
    TestsInferred,
    #[strum(to_string = "claimed done, but its proof is hollow")]
    VacuousProof,
    #[strum(to_string = "claimed done, with no proof yet")]
    NoCommand,
    #[strum(to_string = "claimed done; its command has not run")]
    NotRun,
    #[strum(to_string = "verified; waits for your stamp")]
    Verified,
}

impl Serialize for AttentionReason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The number of features in progress, compared with the work-in-progress (WIP) limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WipStatus {
    pub active: usize,
    pub limit: usize,
    #[serde(rename = "ok")]
    pub is_within_limit: bool,
}

/// The number of started and of finished features, excluding inherited ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CompletionCounts {
    pub finished: usize,
    pub started: usize,
}

impl CompletionCounts {
    /// Formats the suffix of the board's title, which is empty until a feature is started.
    pub fn format_title_suffix(self) -> String {
        match self.started {
            0 => String::new(),
            started => format!(" · {}/{started} finished", self.finished),
        }
    }
}

/// Builds the board of the current list, or else of the last valid one. Without `tree`, no passing
/// result is known to be current.
pub fn build_board(
    workflow: &WorkflowState,
    tree: Option<&WorkTreeSnapshot>,
    running_key: Option<&Digest>,
) -> Option<Board> {
    build_board_with_attribution(workflow, tree, None, running_key)
}

/// Builds the board as `build_board` does. With `attribution`, each feature also has its commits
/// and the tests that they added.
pub fn build_board_with_attribution(
    workflow: &WorkflowState,
    tree: Option<&WorkTreeSnapshot>,
    attribution: Option<&Attribution>,
    running_key: Option<&Digest>,
) -> Option<Board> {
    let list = workflow.list.list.as_ref().or(workflow.last_valid_list.as_ref())?;
    let features = build_feature_statuses(workflow, list, tree, attribution, running_key);
    Some(Board {
        is_stale: workflow.list.list.is_none(),
        ..assemble_board(workflow, list, tree, features)
    })
}

/// Builds a board for the workflow rules, which consider commands but not tests.
pub fn build_board_for_rules(workflow: &WorkflowState, list: &Arc<FeatureList>) -> Board {
    assemble_board(workflow, list, None, build_command_statuses(workflow, list))
}

fn assemble_board(
    workflow: &WorkflowState,
    list: &Arc<FeatureList>,
    tree: Option<&WorkTreeSnapshot>,
    features: Vec<FeatureStatus>,
) -> Board {
    let needs_plan =
        workflow.settings.config.rules.mode(WorkflowRule::PlanFirst) >= RuleMode::Enforce;
    let queue = build_feature_queue(list, &features, needs_plan);
    let next = select_next_feature(list, &features, &queue);

    let active_count = list.iter().filter(|feature| feature.is_in_progress()).count();
    let limit = resolve_wip_limit(workflow, list);
    let iter_non_inherited = || features.iter().filter(|status| !status.is_inherited);
    let completion = CompletionCounts {
        started: iter_non_inherited()
            .filter(|status| matches!(status.state, FeatureState::Active | FeatureState::Done))
            .count(),
        finished: iter_non_inherited()
            .filter(|status| status.state == FeatureState::Done && is_verified_or_approved(status))
            .count(),
    };

    // A list with boolean states has no active state, but uncommitted changes suggest that the
    // next feature is active.
    let has_uncommitted_work = tree.is_some_and(|tree| {
        tree.uncommitted
            .iter()
            .any(|change| tree.is_fingerprinted(&change.path) && !change.path.starts_with('.'))
    });
    let inferred_active_index = match next {
        NextFeature::Ready(index) if list.has_boolean_states && has_uncommitted_work => Some(index),
        _ => None,
    };

    Board {
        list: list.clone(),
        features: Arc::new(features),
        is_stale: false,
        counts: StateCounts::from_list(list),
        wip: WipStatus { active: active_count, limit, is_within_limit: active_count <= limit },
        completion,
        next,
        queue,
        inferred_active_index,
    }
}

/// Returns the effective WIP limit. The agent can edit `list`, so the limit in it is capped at the
/// value that the reviewer accepted.
pub fn resolve_wip_limit(workflow: &WorkflowState, list: &FeatureList) -> usize {
    let list_limit = list
        .wip_limit
        .unwrap_or(1)
        .min(get_accepted_wip_limit(workflow, list).unwrap_or(usize::MAX));
    workflow.settings.config.rules.wip_limit.unwrap_or(list_limit)
}

/// Returns the highest WIP limit of `list` that `init` or the plan stamp recorded, or `None` if
/// `init` recorded none.
pub(super) fn get_accepted_wip_limit(
    workflow: &WorkflowState,
    list: &FeatureList,
) -> Option<usize> {
    let stamped_limit =
        find_plan_approval(&workflow.ledger, list).and_then(|(_, payload)| payload.wip_limit);
    workflow.setup.as_ref()?.wip_limit.map(|init_limit| init_limit.max(stamped_limit.unwrap_or(1)))
}

/// Returns whether the feature's command or tests have passed, or the reviewer approved it.
pub fn is_verified_or_approved(status: &FeatureStatus) -> bool {
    matches!(status.verification, VerificationState::Pass | VerificationState::Stale)
        || status.approval == ApprovalState::Approved
}

/// Returns whether the feature has a command and is claimed done without a pass or an approval.
pub fn is_unverified(status: &FeatureStatus) -> bool {
    let has_passed =
        status.result.as_ref().is_some_and(|result| result.outcome == CheckOutcome::Pass);
    status.state == FeatureState::Done
        && !status.is_inherited
        && status.check.is_some()
        && !has_passed
        && status.approval != ApprovalState::Approved
}
