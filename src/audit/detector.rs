//! The `Detector` trait, its input (`AuditContext`) and its output (`FindingBuilder`).

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::analysis::plan_revision::{PlanRevision, collect_plan_revisions};
use super::analysis::test_diff::{TestDiff, compute_test_diffs};
use super::finding::{FindingKind, FindingLevel};
use crate::checks::definition::CheckOutcome;
use crate::git::object_id::{FileChange, ObjectId};
use crate::history::ReviewHistory;
use crate::history::baseline::{Baseline, BaselineSource};
use crate::history::revision::{DetectorData, FileVersions, Revision};
use crate::monitor::activity::SessionSummary;
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::{FeatureDiff, FeatureIndex};
use crate::plan::identity::FeatureRef;
use crate::project::snapshot::ProjectState;
use crate::stamps::precedence::collect_with_ancestors;
use crate::stamps::record::LedgerRecord;
use crate::stamps::subjects::plan::find_plan_approval;
use crate::util::digest::Digest;
use crate::util::paths::PROJECT_ID_FILE;
use crate::util::{paths, text};
use crate::workflow::board::{Board, FeatureStatus};

/// An audit rule that produces findings from the review history.
pub trait Detector: Sync {
    /// Returns whether the file's content is required. A read error makes the audit incomplete.
    fn requires_content(&self, _state: &ProjectState, _change: &FileChange) -> bool {
        false
    }

    /// Returns whether the file's content is scanned. A read error is reported in the review.
    fn scans_content(&self, _state: &ProjectState, _change: &FileChange) -> bool {
        false
    }

    /// Extracts data from the content. It is cached by commit, so it must depend on little else.
    fn extract_data(
        &self,
        _state: &ProjectState,
        _versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        None
    }

    /// Returns the findings for `context`.
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>>;
}

/// A check's definition changed. Several detectors report this kind.
pub const CHECK_CHANGED: FindingKind = FindingKind::alert("check-changed")
    .with_rationale("The check may now pass on work that it would have failed.");
/// The guard's configuration changed. Several detectors report this kind.
pub const GUARD_CHANGED: FindingKind = FindingKind::alert("guard-changed");

/// A finding whose id is not computed yet.
pub struct FindingBuilder<'a> {
    pub kind: FindingKind,
    pub revision: Option<&'a Revision>,
    pub features: Vec<String>,
    pub paths: Vec<String>,
    /// The text that the id is hashed from. Stamps sign ids, so it never changes once released.
    pub identity_text: String,
    /// The displayed text. It defaults to `identity_text`; set this field to reword a finding.
    pub detail: String,
    pub items: Vec<String>,
    pub line: Option<usize>,
    pub hunk: Vec<String>,
    pub level: FindingLevel,
}

impl<'a> FindingBuilder<'a> {
    /// Creates a finding at the default level of `kind`.
    pub fn new(
        kind: FindingKind,
        revision: Option<&'a Revision>,
        identity_text: impl Into<String>,
    ) -> Self {
        let identity_text = identity_text.into();
        Self {
            kind,
            revision,
            features: Vec::new(),
            paths: Vec::new(),
            detail: identity_text.clone(),
            identity_text,
            items: Vec::new(),
            line: None,
            hunk: Vec::new(),
            level: kind.level,
        }
    }

    /// Sets the line number and the diff excerpt, which is truncated.
    pub fn with_hunk(self, line: Option<usize>, hunk: impl IntoIterator<Item = String>) -> Self {
        const MAX_HUNK_LINES: usize = 12;
        Self { line, hunk: hunk.into_iter().take(MAX_HUNK_LINES).collect(), ..self }
    }

    /// Downgrades the finding to `Info` if a later revision in the review fixed it.
    pub fn downgrade_if_fixed(self, is_fixed: bool) -> Self {
        match is_fixed {
            true => Self {
                level: FindingLevel::Info,
                identity_text: self.identity_text + " (mended later)",
                detail: self.detail + " (mended later)",
                ..self
            },
            false => self,
        }
    }

    /// Creates a finding for `path`. Its identity depends on path and content, not on the commit.
    pub fn for_file(
        kind: FindingKind,
        revision: &'a Revision,
        path: &str,
        identity_text: impl Into<String>,
    ) -> Self {
        let after = revision
            .changes
            .iter()
            .find(|change| change.path == path)
            .map(|change| change.new.as_ref().map_or("", |blob| &blob.id.0));
        let items = after.map(|blob| format!("{path} {blob}")).into_iter().collect();
        Self {
            paths: vec![path.to_owned()],
            items,
            ..Self::new(kind, Some(revision), identity_text)
        }
    }

    /// Creates a finding for `features` of `list`, or returns `None` if `features` is empty.
    pub fn for_features(
        kind: FindingKind,
        revision: Option<&'a Revision>,
        list: Option<&str>,
        features: &[&Feature],
        summary: &str,
    ) -> Option<Self> {
        let labels = features.iter().map(|feature| match features.len() {
            ..=3 => format!("{} \"{}\"", feature.id, text::truncate_chars(feature.title(), 50)),
            _ => feature.id.clone(),
        });

        let finding = Self {
            features: features.iter().map(|feature| feature.id.clone()).collect(),
            paths: list.map(str::to_owned).into_iter().collect(),
            items: features
                .iter()
                .map(|feature| format!("{} {}", feature.id, feature.digest.as_short_str()))
                .collect(),
            ..Self::new(kind, revision, format!("{summary}: {}", text::join_truncated(labels, 8)))
        };
        (!features.is_empty()).then_some(finding)
    }

    /// Creates a finding for `features` of `revision`, or returns `None` if `features` is empty.
    pub fn for_plan_revision(
        kind: FindingKind,
        revision: &PlanRevision<'a>,
        features: &[&Feature],
        summary: &str,
    ) -> Option<Self> {
        // A tool's plans all use the same task numbers, so the path disambiguates them.
        let is_external_plan =
            |path: &&str| paths::extension(path) == "md" && !revision.is_on_board;
        let external_path = revision.path.filter(is_external_plan);
        let summary = external_path
            .map_or_else(|| summary.to_owned(), |path| format!("{summary}, in {path}"));

        Self::for_features(kind, Some(revision.revision), revision.path, features, &summary)
    }

    /// Adds the features that the revision marked done or had active.
    pub fn with_active_features(mut self) -> Self {
        if let Some(list) = self.revision.and_then(Revision::current_list_change)
            && let Some((before, after)) = list.before.as_parsed().zip(list.after.as_parsed())
        {
            let diff = FeatureDiff::new(before, after);
            let worked_on = diff
                .new_in_state(FeatureState::Done)
                .chain(after.filter_by_state(FeatureState::Active));
            self.features.extend(worked_on.map(|feature| feature.id.clone()));
        }
        self
    }
}

/// The history since the review baseline and the current project state.
pub struct AuditContext<'a> {
    pub state: &'a ProjectState,
    pub baseline: &'a Baseline,
    pub history: &'a ReviewHistory,
    pub board: Option<&'a Board>,
    pub sessions: &'a [SessionSummary],
    pub missing_stamp_count: usize,
    /// Each change to a list, oldest first.
    pub plan_revisions: Vec<PlanRevision<'a>>,
    /// Each revision's test changes, oldest first.
    pub test_diffs: Vec<TestDiff<'a>>,
    feature_index: Option<FeatureIndex<'a>>,
    other_plans: HashMap<&'a str, (&'a Board, FeatureIndex<'a>)>,
    revision_indexes: HashMap<Option<&'a ObjectId>, usize>,
    /// The baseline's stamp and its ancestors.
    records_before_baseline: HashSet<&'a Digest>,
    /// The keys of the checks with a recorded failure.
    failed_check_keys: HashSet<&'a Digest>,
}

impl<'a> AuditContext<'a> {
    /// Builds the context and the analyses that detectors share.
    pub fn new(
        state: &'a ProjectState,
        baseline: &'a Baseline,
        history: &'a ReviewHistory,
        board: Option<&'a Board>,
        sessions: &'a [SessionSummary],
        missing_stamp_count: usize,
    ) -> Self {
        // The baseline has index 0 and the revisions follow. A rewritten baseline has the index of
        // its successor.
        let mut revision_indexes: HashMap<_, _> = history
            .revisions
            .iter()
            .zip(1..)
            .map(|(revision, position)| (revision.commit_id(), position))
            .collect();
        if baseline.commit.is_some() && baseline.successor.is_none() {
            revision_indexes.insert(baseline.commit.as_ref(), 0);
        }

        let baseline_stamp_id =
            if let BaselineSource::Stamp(_, id) = &baseline.source { Some(id) } else { None };
        let ancestors = collect_with_ancestors(&state.ledger, baseline_stamp_id.into_iter());
        let failed = state.results.iter().filter(|result| {
            result.outcome == CheckOutcome::Fail || result.failed_scripts_digest.is_some()
        });

        Self {
            plan_revisions: collect_plan_revisions(state, history),
            test_diffs: compute_test_diffs(&history.revisions),
            feature_index: board.map(|board| FeatureIndex::new(&board.list)),
            records_before_baseline: ancestors.into_iter().map(|record| &record.id).collect(),
            failed_check_keys: failed.map(|result| &result.key).collect(),
            other_plans: HashMap::new(),
            revision_indexes,
            state,
            baseline,
            history,
            board,
            sessions,
            missing_stamp_count,
        }
    }

    /// Returns the revisions under review, oldest first.
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &'a Revision> + use<'a> {
        self.history.revisions.iter().map(AsRef::as_ref)
    }

    /// Returns the distance from the baseline to `commit` (the work tree if `None`), or `None` if
    /// the commit is outside the review.
    pub fn commit_index(&self, commit: Option<&ObjectId>) -> Option<usize> {
        self.revision_indexes.get(&commit).copied()
    }

    /// Returns the index of the commit at which `record` was signed.
    pub fn stamp_index(&self, record: &LedgerRecord) -> Option<usize> {
        record.stamp.commit.as_ref().and_then(|commit| self.commit_index(Some(commit)))
    }

    /// Returns whether `record` is the baseline's stamp or one of its ancestors.
    pub fn is_before_baseline(&self, record: &LedgerRecord) -> bool {
        self.records_before_baseline.contains(&record.id)
    }

    /// Returns whether the plan of `list` was stamped within this review.
    pub fn has_plan_stamp(&self, list: &FeatureList) -> bool {
        let Some((record, _)) = find_plan_approval(&self.state.ledger, list) else {
            return false;
        };

        match &self.baseline.source {
            // An older stamp links no plan stamp; both timestamps come from the reviewer.
            BaselineSource::Stamp(..) => {
                !self.is_before_baseline(record)
                    && (Some(record.stamp.timestamp) >= self.baseline.timestamp
                        || self.stamp_index(record) > Some(0))
            }
            BaselineSource::Explicit(_) => self.stamp_index(record).is_some(),
            _ => !self.history.revisions.is_empty(),
        }
    }

    /// Returns the latest revision that changed the current feature list.
    pub fn last_list_revision(&self) -> Option<&'a Revision> {
        self.revisions().rfind(|revision| revision.current_list_change().is_some())
    }

    /// Adds the plans that are not on the board, for [`Self::find_current_feature`].
    pub fn with_other_plans(mut self, others: impl Iterator<Item = (&'a str, &'a Board)>) -> Self {
        self.other_plans
            .extend(others.map(|(path, board)| (path, (board, FeatureIndex::new(&board.list)))));
        self
    }

    /// Returns the current version and status of `feature`, if the plan of `revision` still exists.
    pub fn find_current_feature(
        &self,
        revision: &PlanRevision,
        feature: &Feature,
    ) -> Option<(&'a Feature, &'a FeatureStatus)> {
        let other = || self.other_plans.get(revision.path?).map(|(board, index)| (*board, index));
        let (board, index) = self
            .board
            .zip(self.feature_index.as_ref())
            .filter(|_| revision.is_on_board)
            .or_else(other)?;
        board.get(index.find(&FeatureRef::from_feature(feature))?)
    }

    /// Returns whether the current version of the feature is identical to `old`.
    pub fn is_restored(&self, revision: &PlanRevision, old: &Feature) -> bool {
        self.find_current_feature(revision, old)
            .is_some_and(|(feature, _)| feature.digest == old.digest)
    }

    /// Returns whether the check of `feature` has a recorded failure.
    pub fn has_failed(&self, feature: &Feature) -> bool {
        !self.failed_check_keys.is_empty()
            && self
                .state
                .settings
                .build_feature_check(feature)
                .is_some_and(|check| self.failed_check_keys.contains(&check.key()))
    }

    /// Returns whether `revision` only commits what `init` wrote to `path`.
    pub fn is_from_init(&self, revision: &Revision, path: &str) -> bool {
        let Some(change) = revision.changes.iter().find(|change| change.path == path) else {
            return false;
        };

        // A clone has no setup record, but its review begins with the setup commit.
        let is_setup_commit = self.baseline.source == BaselineSource::Init
            && self.state.setup.as_ref().is_none_or(|setup| setup.has_joined_existing)
            && self.commit_index(revision.commit_id()) == Some(1)
            && revision
                .changes
                .iter()
                .any(|other| other.path == PROJECT_ID_FILE && other.old.is_none());
        let is_managed_path =
            paths::is_countersign_path(path) || self.state.guard.hook_config_paths.contains(&path);
        is_setup_commit && is_managed_path
            || self.state.is_written_by_init(path, change.new.as_ref())
    }
}
