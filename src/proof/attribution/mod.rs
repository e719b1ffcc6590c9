//! Attributes commits to features. The intervals recorded by `start` and `verify` take precedence,
//! then ids in messages and state transitions. A commit with several owners is shared.

mod commit_message;
pub mod feature_commits;
pub mod loader;
mod recorded;
#[cfg(test)]
mod tests;
pub mod work_log;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::commit_message::FeatureIdMatcher;
use self::feature_commits::{AttributedCommit, AttributedFeatures, FeatureCommits};
use self::recorded::RecordedWork;
use crate::plan::feature::FeatureState;
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::FeatureRef;
use crate::project::snapshot::ProjectState;
use crate::util::paths;

/// Indexes into the feature list.
type FeatureIndexSet = BTreeSet<usize>;

/// The features that one commit is attributed to.
#[derive(Clone, Default)]
struct CommitOwnership {
    owners: FeatureIndexSet,
    /// Features that the commit marks done although its message names another feature.
    also_finished: FeatureIndexSet,
}

/// Attributes `commits`, which are oldest first and end with the uncommitted changes.
pub fn attribute_commits(
    state: &ProjectState,
    commits: &[Arc<AttributedCommit>],
) -> AttributedFeatures {
    let Some(list) = &state.list.list else { return Vec::new() };
    let feature_index = FeatureIndex::new(list);
    let recorded = RecordedWork::new(state, &feature_index, commits);
    let ownerships = compute_ownership(state, &feature_index, commits, &recorded);

    let mut commits_by_feature = vec![FeatureCommits::default(); list.features.len()];
    let mut other_owners = vec![FeatureIndexSet::new(); list.features.len()];
    for (commit, CommitOwnership { owners, also_finished }) in commits.iter().zip(&ownerships) {
        for &feature in owners.union(also_finished) {
            if owners.len() == 1 && owners.contains(&feature) {
                commits_by_feature[feature].exclusive.push(commit.clone());
            } else {
                commits_by_feature[feature].shared.push(commit.clone());
                // The limit avoids quadratic cost for a commit that finishes the entire list.
                other_owners[feature]
                    .extend(owners.iter().filter(|other| **other != feature).take(20));
            }
        }
    }

    let mut attributed = Vec::new();
    for (index, (mut feature_commits, other_owners)) in
        commits_by_feature.into_iter().zip(other_owners).enumerate()
    {
        feature_commits.shared_with =
            other_owners.iter().map(|other| list.features[*other].id.clone()).collect();
        recorded.apply_recorded_trees(index, &mut feature_commits);
        if !feature_commits.exclusive.is_empty() || !feature_commits.shared.is_empty() {
            attributed
                .push((FeatureRef::from_feature(&list.features[index]), Arc::new(feature_commits)));
        }
    }
    attributed
}

fn compute_ownership(
    state: &ProjectState,
    feature_index: &FeatureIndex,
    commits: &[Arc<AttributedCommit>],
    recorded: &RecordedWork,
) -> Vec<CommitOwnership> {
    let matcher = FeatureIdMatcher::new(feature_index.list);
    let find_indexes = |feature_refs: &[FeatureRef]| {
        feature_refs.iter().filter_map(|feature_ref| feature_index.find(feature_ref)).collect()
    };
    // Successive plans reuse ids, so messages from before this plan are ignored.
    let plan_start = commits.iter().rposition(|commit| commit.is_plan_start).unwrap_or(0);

    let mut ownerships = vec![CommitOwnership::default(); commits.len()];
    let mut worked_on = FeatureIndexSet::new();
    let mut tracker = ActiveFeatureTracker::default();
    for (index, commit) in commits.iter().enumerate() {
        let finished: FeatureIndexSet = if index < plan_start {
            FeatureIndexSet::new()
        } else {
            find_indexes(&commit.finished_features)
        };
        let has_work = has_code_changes(state, commit);

        let mut ownership = CommitOwnership {
            owners: recorded.owners(index).clone(),
            ..CommitOwnership::default()
        };
        if !ownership.owners.is_empty() {
            ownership
                .owners
                .extend(finished.iter().filter(|feature| !recorded.has_feature(**feature)));
        } else if index >= plan_start && (has_work || !finished.is_empty()) {
            ownership = infer_ownership(matcher.find_in_commit(commit), &finished, &worked_on);
        }

        if index >= plan_start {
            let is_unassigned = ownership.owners.is_empty() && has_work;
            let activity = ActivityChanges {
                started: find_indexes(&commit.started_features),
                stopped: find_indexes(&commit.stopped_features),
            };
            for (feature, commit_index) in
                tracker.advance(index, is_unassigned, activity, &finished)
            {
                ownerships[commit_index].owners.insert(feature);
            }
        }
        worked_on.extend(ownership.owners.iter().filter(|_| has_work));
        ownerships[index] = ownership;
    }

    let is_active =
        |feature: &usize| feature_index.list.features[*feature].state == FeatureState::Active;
    for (feature, commit_index) in
        tracker.unassigned_commits.into_iter().filter(|(feature, _)| is_active(feature))
    {
        ownerships[commit_index].owners.insert(feature);
    }
    ownerships
}

/// Returns whether `commit` changes project files other than the plan and documentation.
fn has_code_changes(state: &ProjectState, commit: &AttributedCommit) -> bool {
    commit.changes.iter().any(|change| {
        state.is_project_content(&change.path) && !paths::is_documentation(&change.path)
    })
}

fn infer_ownership(
    named: FeatureIndexSet,
    finished: &FeatureIndexSet,
    worked_on: &FeatureIndexSet,
) -> CommitOwnership {
    let named_and_finished = &named & finished;
    if !named_and_finished.is_empty() {
        return CommitOwnership {
            also_finished: finished - &named_and_finished,
            owners: named_and_finished,
        };
    }
    if named.is_empty() {
        return CommitOwnership { owners: finished.clone(), also_finished: FeatureIndexSet::new() };
    }
    // A state is often updated one commit late. A feature with no earlier work shares this commit.
    CommitOwnership {
        owners: &named | &(finished - worked_on),
        also_finished: FeatureIndexSet::new(),
    }
}

struct ActivityChanges {
    started: FeatureIndexSet,
    stopped: FeatureIndexSet,
}

/// Tracks commits that name no feature and were made while exactly one feature was active.
#[derive(Default)]
struct ActiveFeatureTracker {
    active: FeatureIndexSet,
    /// Pairs of feature index and commit index, assigned once the feature is finished.
    unassigned_commits: Vec<(usize, usize)>,
}

impl ActiveFeatureTracker {
    /// Processes one commit, and returns the unassigned commits of the `finished` features.
    fn advance(
        &mut self,
        index: usize,
        is_unassigned: bool,
        ActivityChanges { started, stopped }: ActivityChanges,
        finished: &FeatureIndexSet,
    ) -> Vec<(usize, usize)> {
        self.active.extend(started);
        if is_unassigned && self.active.len() == 1 {
            self.unassigned_commits.extend(self.active.first().map(|feature| (*feature, index)));
        }
        self.active.retain(|feature| !stopped.contains(feature));
        self.unassigned_commits.extract_if(.., |(feature, _)| finished.contains(feature)).collect()
    }
}
