//! The review queue: findings, features and unattributed changes in order of risk.

mod finding_groups;
mod risk;
mod summary;

use std::collections::HashSet;
use std::sync::Arc;

use self::finding_groups::group_findings;
use self::risk::RiskAssessor;
use self::summary::build_review_summary;
use super::finding::{Finding, FindingLevel};
use super::review::{RegressionIndex, find_features_to_stamp};
use crate::git::object_id::ObjectId;
use crate::history::baseline::BaselineSource;
use crate::history::revision::Revision;
use crate::plan::feature::FeatureState;
use crate::project::report::ProjectReport;
use crate::project::snapshot::{LoadState, ProjectSnapshot};
use crate::proof::attribution::feature_commits::AttributedCommit;
use crate::util::text;
use crate::workflow::board::{Board, FeatureStatus};

/// Builds the review queue for `report`.
pub fn build_review_queue(snapshot: &ProjectSnapshot, report: &ProjectReport) -> ReviewQueue {
    let history = snapshot.history.as_ready();
    let assessor = RiskAssessor::from_snapshot(snapshot);
    let at_level = |level| {
        group_findings(
            report.findings.partial_value().iter().filter(|finding| finding.level == level),
        )
    };
    let mut queue = ReviewQueue {
        alerts: at_level(FindingLevel::Alert),
        notices: at_level(FindingLevel::Info),
        ..ReviewQueue::default()
    };

    if let Some(board) = &report.board {
        let open;
        (open, queue.stamped_indexes) = find_features_to_stamp(history, board);

        let regressions = RegressionIndex::from_features(board.features.iter());
        let risk = |index| {
            assessor.assess_feature(index, &board.features[index], &queue.alerts, &regressions)
        };
        let mut features: Vec<_> = open.into_iter().map(risk).collect();
        features.sort_by_key(|feature| {
            (
                feature.rank,
                std::cmp::Reverse(feature.size.added_line_count + feature.size.removed_line_count),
            )
        });
        queue.features = features;
    }

    if !matches!(snapshot.attribution, LoadState::Loading) {
        queue.unattributed =
            find_unattributed_changes(snapshot, report.board.as_ref(), &queue, &assessor);
    }
    queue.summary = build_review_summary(snapshot, report, &queue, &assessor);
    queue
}

/// Returns the indexes of the done features that were not stamped on another branch. A session
/// stamp ends the review just before the pull request, whose description still lists them.
pub fn find_done_before_baseline(snapshot: &ProjectSnapshot, report: &ProjectReport) -> Vec<usize> {
    if !matches!(report.baseline.review.source, BaselineSource::Stamp(..)) {
        return Vec::new();
    }

    let is_of_this_branch = |status: &FeatureStatus| {
        let stamp = status.record.as_ref().map(|record| &record.stamp);
        let is_on_branch = match (stamp, snapshot.state.branch()) {
            (Some(stamp), Some(branch)) => stamp.branch.as_deref() == Some(branch),
            _ => true,
        };
        status.state == FeatureState::Done && !status.is_inherited && is_on_branch
    };
    let statuses = report.features.iter().flat_map(|features| features.iter()).enumerate();
    statuses.filter(|(_, status)| is_of_this_branch(status)).map(|(index, _)| index).collect()
}

/// Returns the revisions of no queued feature, including work on unfinished features.
fn find_unattributed_changes(
    snapshot: &ProjectSnapshot,
    board: Option<&Board>,
    queue: &ReviewQueue,
    assessor: &RiskAssessor,
) -> UnattributedChanges {
    let listed =
        queue.features.iter().map(|risk| risk.index).chain(queue.stamped_indexes.iter().copied());
    let feature_commits =
        listed.filter_map(|index| board?.features[index].feature_commits.as_ref());
    let attributed_ids: HashSet<_> = feature_commits
        .flat_map(|commits| commits.exclusive.iter().chain(&commits.shared))
        .map(|commit| commit.commit_id())
        .collect();

    let all_revisions =
        snapshot.history.as_ready().into_iter().flat_map(|history| &history.review.revisions);
    let is_work = |revision: &&Revision| {
        revision.changes.iter().any(|change| snapshot.state.is_content_change(change))
    };
    let revisions: Vec<&Revision> = all_revisions
        .map(AsRef::as_ref)
        .filter(|revision| !attributed_ids.contains(&revision.commit_id()))
        .filter(is_work)
        .collect();

    let changes = || {
        revisions.iter().flat_map(|revision| {
            revision.changes.iter().map(|change| (revision.commit_id(), change))
        })
    };
    let unattributed_ids: HashSet<_> =
        revisions.iter().map(|revision| revision.commit_id()).collect();
    let is_unattributed =
        |commit: &Arc<AttributedCommit>| unattributed_ids.contains(&commit.commit_id());
    let unfinished = board.iter().flat_map(|board| board.features.iter()).filter(|status| {
        status.state != FeatureState::Done
            && status
                .feature_commits
                .iter()
                .any(|commits| commits.exclusive.iter().any(is_unattributed))
    });

    UnattributedChanges {
        unfinished_features: unfinished.map(|status| status.id.clone()).collect(),
        revisions: revisions.iter().map(|revision| revision.commit_id().cloned()).collect(),
        size: assessor.compute_size(changes()),
        sensitive_paths: assessor.find_sensitive_paths(changes().map(|(_, change)| change)),
    }
}

/// Everything that awaits review.
#[derive(Clone, Debug, Default)]
pub struct ReviewQueue {
    /// Five lines, each with whether it reports a problem.
    pub summary: Vec<(bool, String)>,
    pub alerts: Vec<FindingGroup>,
    pub notices: Vec<FindingGroup>,
    /// The features awaiting a stamp, highest risk first.
    pub features: Vec<FeatureRisk>,
    /// The indexes of the stamped features that were done since the baseline.
    pub stamped_indexes: Vec<usize>,
    pub unattributed: UnattributedChanges,
}

/// The findings of one cause. There is at least one.
#[derive(Clone, Debug)]
pub struct FindingGroup {
    pub first: Finding,
    pub others: Vec<Finding>,
}

impl FindingGroup {
    /// Returns all findings in the group.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        std::iter::once(&self.first).chain(&self.others)
    }

    /// Returns a suffix such as ` (+2 more)`, or an empty string for a single finding.
    pub fn format_more_suffix(&self) -> String {
        if self.others.is_empty() {
            String::new()
        } else {
            format!(" (+{} more)", self.others.len())
        }
    }
}

/// The risk assessment of one feature.
#[derive(Clone, Debug)]
pub struct FeatureRisk {
    /// The index in the feature list.
    pub index: usize,
    pub rank: RiskRank,
    pub reasons: Vec<String>,
    pub size: ChangeSize,
}

/// A feature's risk category, highest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RiskRank {
    HasAlerts,
    /// Its proof fails or is vacuous.
    Failing,
    /// Its commit broke another feature.
    CausedRegression,
    /// It has an open request or a requested revision, or an evaluation found it unmet.
    NeedsDecision,
    Unproved,
    Sensitive,
    Large,
    /// It passes, and has not been shown to fail without its work.
    Passing,
    WellProved,
}

/// The changes that belong to no feature.
#[derive(Clone, Debug, Default)]
pub struct UnattributedChanges {
    /// `None` is the uncommitted work.
    pub revisions: Vec<Option<ObjectId>>,
    /// The unfinished features that some of these changes belong to.
    pub unfinished_features: Vec<String>,
    pub size: ChangeSize,
    pub sensitive_paths: Vec<String>,
}

/// The file and line counts of a set of changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ChangeSize {
    pub file_count: usize,
    pub added_line_count: usize,
    pub removed_line_count: usize,
}

impl std::fmt::Display for ChangeSize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}, +{} -{}",
            text::format_count(self.file_count, "file"),
            self.added_line_count,
            self.removed_line_count
        )
    }
}
