//! Finds the commits between the trees recorded by `start` and by `verify` or `block`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::feature_commits::{AttributedCommit, FeatureCommits, TreeRef, WorkInterval};
use crate::git::object_id::{FileChange, ObjectId};
use crate::plan::feature::FeatureState;
use crate::plan::feature_matching::FeatureIndex;
use crate::project::snapshot::ProjectState;

/// The recorded work intervals, resolved to indexes into the plan's commits.
pub struct RecordedWork<'a> {
    state: &'a ProjectState,
    commits: &'a [Arc<AttributedCommit>],
    commit_indexes: HashMap<Option<&'a ObjectId>, usize>,
    /// For each commit, the features that have recorded work in it.
    owners: Vec<BTreeSet<usize>>,
    /// By feature index: the intervals that have work in this history, with their commit indexes.
    intervals: HashMap<usize, Vec<(&'a WorkInterval, BTreeSet<usize>)>>,
}

impl<'a> RecordedWork<'a> {
    /// Resolves the work records in `state` against `commits`, which are oldest first.
    pub fn new(
        state: &'a ProjectState,
        feature_index: &FeatureIndex,
        commits: &'a [Arc<AttributedCommit>],
    ) -> Self {
        let mut recorded = Self {
            state,
            commits,
            commit_indexes: commits
                .iter()
                .enumerate()
                .map(|(index, commit)| (commit.commit_id(), index))
                .collect(),
            owners: vec![BTreeSet::new(); commits.len()],
            intervals: HashMap::new(),
        };

        for record in state
            .evidence
            .work_records
            .iter()
            .filter(|record| record.plan.matches(feature_index.list))
        {
            let Some(feature) = feature_index.find(&record.feature) else { continue };
            for interval in &record.intervals {
                let Some(indexes) =
                    recorded.find_interval_commits(interval, feature, feature_index)
                else {
                    continue;
                };
                indexes.iter().for_each(|index| _ = recorded.owners[*index].insert(feature));
                recorded.intervals.entry(feature).or_default().push((interval, indexes));
            }
        }
        recorded
    }

    /// Returns the features that have recorded work in the commit at `commit_index`.
    pub fn owners(&self, commit_index: usize) -> &BTreeSet<usize> {
        &self.owners[commit_index]
    }

    /// Returns whether `feature` has a recorded interval in this history.
    pub fn has_feature(&self, feature: usize) -> bool {
        self.intervals.contains_key(&feature)
    }

    /// Sets the recorded start and end trees of `feature_commits`, where they enclose its commits.
    pub fn apply_recorded_trees(&self, feature: usize, feature_commits: &mut FeatureCommits) {
        let Some(intervals) = self.intervals.get(&feature) else { return };
        let Some(((first, first_commits), (last, last_commits))) =
            intervals.first().zip(intervals.last())
        else {
            return;
        };
        let get_exclusive_indexes = || {
            feature_commits
                .exclusive
                .iter()
                .filter_map(|commit| self.commit_indexes.get(&commit.commit_id()))
        };

        if get_exclusive_indexes().next().is_none_or(|oldest| Some(oldest) >= first_commits.first())
        {
            feature_commits.recorded_start = Some(first.from.clone());
        }
        let ends_in_exclusive_commit = get_exclusive_indexes()
            .next_back()
            .is_some_and(|newest| Some(newest) >= last_commits.last());
        feature_commits.recorded_end = last.to.clone().filter(|_| !ends_in_exclusive_commit);

        let get_interruption =
            |pair: &[(&WorkInterval, _)]| Some((pair[0].0.to.clone()?, pair[1].0.from.clone()));
        feature_commits.interruptions = intervals.windows(2).filter_map(get_interruption).collect();
    }

    /// Returns `None` if `interval` has no work, or if a history rewrite removed its start.
    fn find_interval_commits(
        &self,
        interval: &WorkInterval,
        feature: usize,
        feature_index: &FeatureIndex,
    ) -> Option<BTreeSet<usize>> {
        let indexes =
            match interval.to.as_ref().and_then(|to| Some((to, self.find_next_commit(to)?))) {
                Some((to, next)) => {
                    let mut indexes =
                        self.find_commits_between(&interval.from, to.commit.as_ref())?;
                    indexes.extend(self.find_deferred_commits(&interval.from, to, next));
                    indexes
                }
                None => {
                    let end = self.infer_end_from_state(feature, feature_index)?;
                    let mut indexes = self
                        .find_commits_between(&interval.from, self.commits[end].parent.as_ref())?;
                    indexes.extend(Some(end).filter(|end| self.is_new_work(&interval.from, *end)));
                    indexes
                }
            };
        Some(indexes).filter(|indexes| !indexes.is_empty())
    }

    /// Returns the index of the first commit after the commit of `tree`.
    fn find_next_commit(&self, tree: &TreeRef) -> Option<usize> {
        self.commits.iter().position(|commit| commit.parent == tree.commit)
    }

    /// Infers the end of an open interval: the feature is still active or was marked done manually.
    fn infer_end_from_state(&self, feature: usize, feature_index: &FeatureIndex) -> Option<usize> {
        if feature_index.list.features[feature].state == FeatureState::Active {
            return self.commits.len().checked_sub(1);
        }
        let finishes_feature = |commit: &Arc<AttributedCommit>| {
            commit
                .finished_features
                .iter()
                .any(|feature_ref| feature_index.find(feature_ref) == Some(feature))
        };
        self.commits.iter().rposition(finishes_feature)
    }

    /// Returns the first-parent commits from `from` to `last`. Merged commits are excluded.
    fn find_commits_between(
        &self,
        from: &TreeRef,
        mut last: Option<&'a ObjectId>,
    ) -> Option<BTreeSet<usize>> {
        let mut indexes = BTreeSet::new();
        while last != from.commit.as_ref() {
            let position = *self.commit_indexes.get(&Some(last?))?;
            indexes.extend(Some(position).filter(|index| self.is_new_work(from, *index)));
            last = self.commits[position].parent.as_ref();
        }
        Some(indexes)
    }

    /// Returns the next commit that changes each file that was uncommitted at `to`.
    fn find_deferred_commits(&self, from: &TreeRef, to: &TreeRef, next: usize) -> BTreeSet<usize> {
        let uncommitted_changes = to.uncommitted.iter().filter(|(path, blob)| {
            self.state.is_project_content(path) && from.uncommitted.get(*path) != Some(blob)
        });
        let find_next_change = |path: &String| {
            let touches_path = |commit: &Arc<AttributedCommit>| {
                commit.changes.iter().any(|change| change.path == *path)
            };
            Some(next + self.commits[next..].iter().position(touches_path)?)
        };
        uncommitted_changes.filter_map(|(path, _)| find_next_change(path)).collect()
    }

    /// Returns `false` for a commit that contains only changes that already existed at `from`.
    fn is_new_work(&self, from: &TreeRef, commit_index: usize) -> bool {
        let is_new = |change: &FileChange| {
            self.state.is_project_content(&change.path)
                && from.uncommitted.get(&change.path) != Some(&change.new)
        };
        self.commits[commit_index].changes.iter().any(is_new)
    }
}
