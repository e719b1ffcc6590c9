//! Determines which features need review and what changed about them.

use std::collections::HashSet;

use crate::git::object_id::ObjectId;
use crate::history::History;
use crate::history::revision::{ListVersion, Revision};
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::{FeatureSet, is_same_plan};
use crate::project::report::ProjectReport;
use crate::project::snapshot::{ProjectState, WorkflowState};
use crate::proof::attribution::feature_commits::FeatureCommits;
use crate::proof::evidence::FailToPass;
use crate::stamps::record::LedgerRecord;
use crate::util::digest::Digest;
use crate::workflow::board::{ApprovalState, Board, FeatureStatus, VerificationState, build_board};

/// Returns the indexes of the features marked done since the review baseline.
fn find_done_since_review(history: &History, board: &Board) -> Vec<usize> {
    let before = history
        .review
        .list_at_start
        .as_deref()
        .map(FeatureSet::from_done_features)
        .unwrap_or_default();

    let was_done = before.membership_mask(&FeatureIndex::new(&board.list));
    (0..board.features.len())
        .filter(|&index| board.features[index].state == FeatureState::Done && !was_done[index])
        .collect()
}

/// Returns the indexes of the features awaiting a stamp, and of the recently done stamped ones.
pub fn find_features_to_stamp(
    history: Option<&History>,
    board: &Board,
) -> (Vec<usize>, Vec<usize>) {
    let recent = history.map_or_else(Vec::new, |history| find_done_since_review(history, board));
    let is_open = |index: &usize| {
        let status = &board.features[*index];
        status.attention_reason.is_some()
            || status.approval == ApprovalState::None && recent.binary_search(index).is_ok()
    };

    (
        (0..board.features.len()).filter(is_open).collect(),
        recent.iter().copied().filter(|index| !is_open(index)).collect(),
    )
}

/// Returns the reviewer's note if they requested changes and `tree` is unchanged since then.
pub fn find_unaddressed_revise_note(
    workflow: &WorkflowState,
    index: usize,
    tree: impl FnOnce() -> Option<Digest>,
) -> Option<String> {
    let board = build_board(workflow, None, None)?;
    let status =
        board.features.get(index).filter(|status| status.approval == ApprovalState::Revise)?;
    let stamp = &status.record.as_ref()?.stamp;
    (stamp.payload.fingerprint() == tree().as_ref()).then(|| stamp.note.clone())
}

/// The regressed approved features, as pairs of first bad commit and feature id.
pub struct RegressionIndex<'a>(Vec<(&'a ObjectId, &'a str)>);

impl<'a> RegressionIndex<'a> {
    /// Indexes the `features` whose first bad commit is known.
    pub fn from_features(features: impl Iterator<Item = &'a FeatureStatus>) -> Self {
        let get_entry = |status: &'a FeatureStatus| {
            Some((status.regression.as_ref()?.first_bad_commit.as_ref()?, &*status.id))
        };
        Self(features.filter_map(get_entry).collect())
    }

    /// Returns the ids of the other features that the commits of `status` broke.
    pub fn find_broken_by(&self, status: &FeatureStatus) -> Vec<&'a str> {
        let list_commits = || {
            status
                .feature_commits
                .iter()
                .flat_map(|commits| commits.exclusive.iter().chain(&commits.shared))
        };
        let is_caused_by_feature = |(commit, id): &&(&ObjectId, &str)| {
            *id != status.id
                && list_commits().any(|attributed| attributed.commit_id() == Some(commit))
        };
        self.0.iter().filter(is_caused_by_feature).map(|(_, id)| *id).collect()
    }
}

/// Returns the ids of the features excluded from bulk stamping: those that fail, have a vacuous
/// proof, broke another feature or have an open alert.
pub fn find_suspect_features(report: &ProjectReport) -> HashSet<&String> {
    let features = report.features.iter().flat_map(|features| features.iter());
    let regressions = RegressionIndex::from_features(features.clone());
    let suspects = features.filter(|status| {
        matches!(status.verification, VerificationState::Fail | VerificationState::Error)
            || status.proof.as_ref().is_some_and(|proof| proof.fail_to_pass == Some(FailToPass::No))
            || !regressions.find_broken_by(status).is_empty()
            || report.alerts_for_feature(status).next().is_some()
    });
    suspects.map(|status| &status.id).collect()
}

/// Returns `feature` as of the review baseline or its addition, if its criteria differ now.
pub fn find_earlier_criteria<'a>(
    history: &'a History,
    board: &Board,
    feature: &Feature,
) -> Option<&'a Feature> {
    let is_same_feature = |other: &&Feature| {
        if board.list.has_ids { other.id == feature.id } else { other.title() == feature.title() }
    };

    let revisions = filter_revisions_of_plan(history, &board.list);
    let later_lists =
        revisions.into_iter().filter_map(|revision| Some(get_list_versions(revision)?.1));
    let lists = history.review.list_at_start.as_deref().into_iter().chain(later_lists);
    let mut of_this_plan = lists.filter(|list| is_same_plan(list, &board.list));
    let first = of_this_plan.find_map(|list| list.iter().find(is_same_feature));
    first.filter(|first| first.digest != feature.digest)
}

/// Returns the list before and after `revision`, if that changed it.
fn get_list_versions(revision: &Revision) -> Option<(Option<&FeatureList>, &FeatureList)> {
    let list = revision.current_list_change()?;
    Some((list.before.as_parsed().map(AsRef::as_ref), list.after.as_parsed()?))
}

/// Returns the revisions since `list` replaced another plan, because plans reuse ids.
fn filter_revisions_of_plan<'a>(history: &'a History, list: &FeatureList) -> Vec<&'a Revision> {
    let revisions = &history.review.revisions;
    let replaces = |revision: &Revision| matches!(get_list_versions(revision), Some((Some(before), _)) if !is_same_plan(before, list));

    let first = revisions.iter().rposition(|revision| replaces(revision)).unwrap_or(0);
    revisions[first..]
        .iter()
        .map(AsRef::as_ref)
        .filter(|revision| !revision.changes.is_empty())
        .collect()
}

/// Returns the paths in `commits` that were changed after the stamp `record`.
pub fn list_paths_changed_since_stamp(
    history: &History,
    state: &ProjectState,
    commits: &FeatureCommits,
    record: &LedgerRecord,
) -> Vec<String> {
    let stamp_index = history.review.revisions.iter().position(|revision| {
        revision.commit.is_some()
            && revision.commit.as_ref().map(|commit| &commit.id) == record.stamp.commit.as_ref()
    });

    let feature_paths: std::collections::BTreeSet<&String> = commits
        .changes()
        .map(|change| &change.path)
        .filter(|path| state.is_project_content(path))
        .collect();

    let later = || {
        history.review.revisions[stamp_index.map_or(0, |index| index + 1)..]
            .iter()
            .flat_map(|revision| revision.changes.iter())
    };

    // Work that was uncommitted at the stamp shows in a later commit without having changed.
    let is_changed = |path: &&String| {
        later().any(|change| change.path == **path)
            && history
                .review
                .modification_times
                .get(*path)
                .is_none_or(|modified_at| *modified_at > record.stamp.timestamp)
    };
    feature_paths.into_iter().filter(is_changed).cloned().collect()
}

/// Describes each unparsable list version. It hides nothing, as its neighbours are compared.
pub fn describe_skipped_list_versions(history: &History) -> Vec<String> {
    let note = |revision: &Revision| match &revision.current_list_change()?.after {
        ListVersion::Invalid(parse_error) => Some(format!(
            "the list in {} was skipped: {parse_error}",
            revision.commit_id()?.short()
        )),
        ListVersion::Absent | ListVersion::Parsed(_) => None,
    };
    history.review.revisions.iter().filter_map(|revision| note(revision)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::test_fixtures::{add_feature_stamp, build_test_board, build_test_state};
    use crate::stamps::record::StampVerdict;

    #[test]
    fn done_feature_is_pending_until_approved_or_rejected() {
        for (features, verdict, expected) in [
            ("A:active", None, false),
            ("A:done", None, true),
            ("A:done", Some(StampVerdict::Revise), true),
            ("A:done", Some(StampVerdict::Revoke), true),
            ("A:done", Some(StampVerdict::Approve), false),
            ("A:done", Some(StampVerdict::Reject), false),
        ] {
            let mut state = build_test_state(features);
            if let Some(verdict) = verdict {
                add_feature_stamp(&mut state, 0, verdict);
            }

            let (waiting, _) = find_features_to_stamp(None, &build_test_board(&state));
            assert_eq!(waiting == [0], expected, "{features} {verdict:?}");
        }
    }
}
