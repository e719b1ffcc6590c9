//! Loads and caches the commits and changes from a baseline to the work tree.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::baseline::{Baseline, Successor};
use super::commit_log::{CachedCommit, CommitLog, MAX_COMMITS};
use crate::error::Result;
use crate::git::manifest::TreeManifest;
use crate::git::object_id::{Commit, FileChange, ObjectId, compose_changes};
use crate::git::subprocess::Git;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::util::read_error::{ReadError, ReadErrorKind, ReadTarget};

/// The commits and changes from a baseline to the work tree.
pub struct CommitRange {
    /// The changes from the baseline, or from the truncation point, to the work tree.
    pub changes: Vec<FileChange>,
    /// The exclusive start of the range.
    pub start: Option<ObjectId>,
    commits: CommitLog,
    /// The changes from a rewritten baseline to its successor.
    rewrite_delta: Option<ChangeSet>,
}

/// The changes of one commit or of the work tree.
#[derive(Clone)]
pub struct ChangeSet {
    /// `None` for the work tree.
    pub commit: Option<Arc<Commit>>,
    pub changes: Arc<[FileChange]>,
    /// Whether `changes` are relative to a rewritten baseline instead of the commit's parent.
    pub is_rewrite_delta: bool,
}

impl CommitRange {
    /// Returns the change sets, oldest first, ending with the uncommitted changes.
    pub fn change_sets(&self, tree: &WorkTreeSnapshot) -> Vec<ChangeSet> {
        let mut change_sets = Vec::from_iter(self.rewrite_delta.clone());
        if self.rewrite_delta.as_ref().is_some_and(|delta| delta.commit.is_none()) {
            return change_sets;
        }

        for CachedCommit { commit, changes, .. } in self.commits.entries.iter().rev().cloned() {
            change_sets.push(ChangeSet { commit: Some(commit), changes, is_rewrite_delta: false });
        }
        let changes = tree.uncommitted[..].into();
        change_sets.push(ChangeSet { commit: None, changes, is_rewrite_delta: false });
        change_sets
    }

    /// Returns the exclusive start of the range after truncation.
    pub fn effective_start(&self) -> Option<&ObjectId> {
        self.commits.truncated_at.as_ref().or(self.start.as_ref())
    }

    /// Returns the error for the unread commits if the range is truncated.
    pub fn truncation_error(&self) -> Option<ReadError> {
        self.commits.truncated_at.as_ref()?;
        Some(ReadError {
            target: ReadTarget::History,
            kind: ReadErrorKind::HistoryTruncated(self.commits.entries.len()),
        })
    }
}

/// Caches git results for one `HEAD`. Each map is keyed by the exclusive start of a range.
#[derive(Default)]
pub struct CommitRangeCache {
    ranges: HashMap<Option<ObjectId>, CommitLog>,
    /// The ranges of the previous `HEAD`, which new commits may only have extended.
    previous_ranges: HashMap<Option<ObjectId>, CommitLog>,
    committed_changes: HashMap<ObjectId, Vec<FileChange>>,
    /// Capped at `MAX_COMMITS`.
    commit_counts: HashMap<Option<ObjectId>, usize>,
}

impl CommitRangeCache {
    /// Returns a cache for a new `HEAD` that retains the current ranges for extension.
    pub fn into_next_head(self) -> Self {
        Self { previous_ranges: self.ranges, ..Self::default() }
    }

    /// Loads the commits and changes from `baseline` to `tree`.
    pub fn load_range(
        &mut self,
        git: &Git,
        baseline: &Baseline,
        tree: &WorkTreeSnapshot,
    ) -> Result<CommitRange> {
        let start = resolve_range_start(baseline, tree);
        let commits = self.load_commits(git, start.as_ref(), tree)?;
        let base = commits.truncated_at.as_ref().or(baseline.commit.as_ref());
        let changes = self.load_changes(git, base, tree)?;

        let rewrite_delta = load_rewrite_delta(git, baseline, &changes)?;
        Ok(CommitRange { commits, changes, start, rewrite_delta })
    }

    /// Loads the same changes as [`Self::load_range`], but skips the commits of a range within the
    /// limit. Its change sets are then only the rewrite delta and the uncommitted changes.
    pub fn load_range_without_commits(
        &mut self,
        git: &Git,
        baseline: &Baseline,
        tree: &WorkTreeSnapshot,
    ) -> Result<CommitRange> {
        let start = resolve_range_start(baseline, tree);
        if self.exceeds_commit_limit(git, start.as_ref(), tree)? {
            return self.load_range(git, baseline, tree);
        }

        let changes = self.load_changes(git, baseline.commit.as_ref(), tree)?;
        let rewrite_delta = load_rewrite_delta(git, baseline, &changes)?;
        Ok(CommitRange { commits: CommitLog::default(), changes, start, rewrite_delta })
    }

    fn exceeds_commit_limit(
        &mut self,
        git: &Git,
        base: Option<&ObjectId>,
        tree: &WorkTreeSnapshot,
    ) -> Result<bool> {
        let Some(head) = tree.head.as_ref().filter(|head| Some(*head) != base) else {
            return Ok(false);
        };

        let count = match self.commit_counts.entry(base.cloned()) {
            Entry::Occupied(occupied) => *occupied.get(),
            Entry::Vacant(vacant) => *vacant.insert(git.count_commits(base, head, MAX_COMMITS)?),
        };
        Ok(count >= MAX_COMMITS)
    }

    /// Returns the changes from `base` (the empty tree for `None`) to the work tree.
    pub fn load_changes(
        &mut self,
        git: &Git,
        base: Option<&ObjectId>,
        tree: &WorkTreeSnapshot,
    ) -> Result<Vec<FileChange>> {
        if base == tree.head.as_ref() {
            return Ok(tree.uncommitted.clone());
        }
        let Some((base, head)) = base.zip(tree.head.as_ref()) else {
            return Ok(TreeManifest::default().diff_to(&tree.manifest));
        };

        if !self.committed_changes.contains_key(base) {
            self.committed_changes.insert(base.clone(), git.diff_commits(base, head)?);
        }
        Ok(compose_changes(&self.committed_changes[base], &tree.uncommitted))
    }

    fn load_commits(
        &mut self,
        git: &Git,
        base: Option<&ObjectId>,
        tree: &WorkTreeSnapshot,
    ) -> Result<CommitLog> {
        let Some(head) = tree.head.as_ref().filter(|head| Some(*head) != base) else {
            return Ok(CommitLog::default());
        };
        let key = base.cloned();
        if let Some(commits) = self.ranges.get(&key) {
            return Ok(commits.clone());
        }

        let extended =
            self.previous_ranges.remove(&key).and_then(|previous| previous.extend_to(git, head));
        let commits = extended.map_or_else(|| CommitLog::load(git, base, head), Ok)?;
        self.ranges.insert(key, commits.clone());
        Ok(commits)
    }
}

fn resolve_range_start(baseline: &Baseline, tree: &WorkTreeSnapshot) -> Option<ObjectId> {
    match (&baseline.successor, &baseline.commit) {
        (Some(Successor::WorkTree), _) => tree.head.clone(),
        (Some(Successor::Commit(successor)), Some(_)) => Some(successor.clone()),
        (_, commit) => commit.clone(),
    }
}

/// Returns the changes from a rewritten `baseline` to its successor, or `None` if it was not
/// rewritten. `total_changes` are the changes from `baseline` to the work tree.
fn load_rewrite_delta(
    git: &Git,
    baseline: &Baseline,
    total_changes: &[FileChange],
) -> Result<Option<ChangeSet>> {
    let (commit, changes) = match (&baseline.successor, &baseline.commit) {
        (Some(Successor::WorkTree), _) => (None, total_changes.into()),
        (Some(Successor::Commit(successor)), Some(original)) => (
            git.list_recent_commits(successor, 1)?.pop().map(Arc::new),
            git.diff_commits(original, successor)?.into(),
        ),
        _ => return Ok(None),
    };
    Ok(Some(ChangeSet { commit, changes, is_rewrite_delta: true }))
}
