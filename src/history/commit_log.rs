//! Caches the commits between a baseline and `HEAD`, so that only new commits need to be read.

use std::sync::Arc;

use crate::error::Result;
use crate::git::history::{CommitEntry, CommitPage};
use crate::git::object_id::{Commit, FileChange, ObjectId};
use crate::git::subprocess::Git;

/// The number of commits at which a range is truncated.
pub const MAX_COMMITS: usize = 10_000;
/// The commits read from a truncated range: few, because the review is incomplete anyway.
const MAX_TRUNCATED_COMMITS: usize = 500;

/// A cached commit. Values derived from it share its data.
#[derive(Clone, Debug, PartialEq)]
pub struct CachedCommit {
    pub commit: Arc<Commit>,
    pub parent: Option<ObjectId>,
    pub changes: Arc<[FileChange]>,
}

impl From<CommitEntry> for CachedCommit {
    fn from(CommitEntry { commit, parent, changes }: CommitEntry) -> Self {
        Self { commit: commit.into(), parent, changes: changes.into() }
    }
}

/// Returns whether `new_commits` (newest first) extend `tip` linearly. After a merge, reset or
/// rebase, only git can order the commits, so the range must be reloaded.
pub fn is_linear_extension(new_commits: &[CommitEntry], tip: &ObjectId) -> bool {
    let starts_at_tip =
        new_commits.last().is_some_and(|oldest| oldest.parent.as_ref() == Some(tip));
    starts_at_tip && new_commits.iter().all(|entry| !entry.commit.is_merge)
}

/// Prepends `new_commits` to `cached_commits`. Returns `None` unless they are a linear extension.
pub fn prepend_new_commits(
    new_commits: Vec<CommitEntry>,
    cached_commits: &[CachedCommit],
) -> Option<Vec<CachedCommit>> {
    let is_linear = is_linear_extension(&new_commits, &cached_commits.first()?.commit.id);

    let all_commits =
        new_commits.into_iter().map(CachedCommit::from).chain(cached_commits.iter().cloned());
    is_linear.then(|| all_commits.collect())
}

/// The commits of a range, with their changes.
#[derive(Clone, Default)]
pub struct CommitLog {
    /// Newest first.
    pub entries: Arc<[CachedCommit]>,
    /// If the range is truncated, the commit preceding the oldest entry.
    pub truncated_at: Option<ObjectId>,
    may_lack_renames: bool,
}

impl CommitLog {
    /// Loads the commits after `base` up to `head`, truncating a range of [`MAX_COMMITS`] or more.
    pub fn load(git: &Git, base: Option<&ObjectId>, head: &ObjectId) -> Result<Self> {
        let mut page = git.list_commits(base, head, 0..MAX_TRUNCATED_COMMITS + 1)?;
        let has_more = page.commits.len() > MAX_TRUNCATED_COMMITS;
        let is_truncated = has_more && git.count_commits(base, head, MAX_COMMITS)? >= MAX_COMMITS;
        if has_more && !is_truncated {
            page = git.list_commits(base, head, 0..MAX_COMMITS)?;
        }

        let CommitPage { mut commits, may_lack_renames } = page;
        let truncated_at = commits.pop_if(|_| is_truncated).map(|entry| entry.commit.id);
        let entries = commits.into_iter().map(CachedCommit::from).collect();
        Ok(Self { entries, truncated_at, may_lack_renames })
    }

    /// Returns this log extended to `head`, or `None` if it must be reloaded. That includes the
    /// case where a fetch may have added objects that a partial clone lacked.
    pub fn extend_to(&self, git: &Git, head: &ObjectId) -> Option<Self> {
        let is_complete = self.truncated_at.is_none() && !self.may_lack_renames;
        let tip = &self.entries.first().filter(|_| is_complete)?.commit.id;

        // If `tip` no longer exists or git fails, the reload reports the error.
        let page = git.list_commits(Some(tip), head, 0..MAX_TRUNCATED_COMMITS).ok()?;
        let entries =
            prepend_new_commits(page.commits, &self.entries).filter(|_| !page.may_lack_renames)?;
        (entries.len() < MAX_COMMITS).then(|| Self { entries: entries.into(), ..Self::default() })
    }
}
