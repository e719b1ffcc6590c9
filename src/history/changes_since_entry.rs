//! Finds the paths that a session's commits changed after its newest log entry.
//!
//! A session can have up to 10,000 commits, so they are read in pages and only paths are retained.

use std::collections::BTreeSet;

use super::ChangeBatch;
use super::commit_log::is_linear_extension;
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::git::subprocess::Git;
use crate::util::read_error::ReadError;

const COMMITS_PER_PAGE: usize = 1000;

/// The inputs that determine the change batches; also the cache key.
#[derive(PartialEq)]
pub struct LogEntrySearch {
    pub start: Option<ObjectId>,
    pub head: ObjectId,
    /// The current blob of each log, because a reverted entry does not count.
    pub logs: Vec<(String, Option<Blob>)>,
}

/// Caches the latest search result, so that only new commits need to be read.
#[derive(Default)]
pub struct ChangeBatchCache(Option<(LogEntrySearch, Vec<ChangeBatch>)>);

impl ChangeBatchCache {
    /// Returns one batch for all commits after the newest log entry, followed by the batch of the
    /// entry's commit, if any. `adds_entry` tests whether a commit's changes add an entry.
    pub fn load_since_entry(
        &mut self,
        git: &Git,
        search: LogEntrySearch,
        adds_entry: impl Fn(&[FileChange]) -> Result<bool, ReadError>,
    ) -> Result<Vec<ChangeBatch>, ReadError> {
        if let Some((_, batches)) =
            self.0.as_ref().filter(|(cached_search, _)| *cached_search == search)
        {
            return Ok(batches.clone());
        }

        let extended =
            self.0.take().and_then(|previous| search.resume_from(previous, git, &adds_entry));
        let batches = extended.map_or_else(|| search.run(git, adds_entry), Ok)?;
        self.0 = Some((search, batches.clone()));
        Ok(batches)
    }
}

impl LogEntrySearch {
    /// Extends the previous result. Returns `None` unless only commits without entries were added.
    fn resume_from(
        &self,
        (previous, mut batches): (LogEntrySearch, Vec<ChangeBatch>),
        git: &Git,
        adds_entry: impl Fn(&[FileChange]) -> Result<bool, ReadError>,
    ) -> Option<Vec<ChangeBatch>> {
        if (&previous.start, &previous.logs) != (&self.start, &self.logs) {
            return None;
        }

        // Errors can be ignored here: the full search encounters and reports them again.
        let new_commits =
            git.list_commits(Some(&previous.head), &self.head, 0..COMMITS_PER_PAGE).ok()?.commits;
        let has_no_entry =
            || new_commits.iter().all(|entry| matches!(adds_entry(&entry.changes), Ok(false)));
        if !is_linear_extension(&new_commits, &previous.head) || !has_no_entry() {
            return None;
        }

        let later_paths = &mut batches.first_mut()?.paths;
        later_paths.extend(
            new_commits.into_iter().flat_map(|entry| entry.changes).map(|change| change.path),
        );
        later_paths.sort_unstable();
        later_paths.dedup();
        Some(batches)
    }

    fn run(
        &self,
        git: &Git,
        adds_entry: impl Fn(&[FileChange]) -> Result<bool, ReadError>,
    ) -> Result<Vec<ChangeBatch>, ReadError> {
        let mut later_paths = BTreeSet::new();
        let build_batch = |paths| ChangeBatch { paths: Vec::from_iter(paths), has_entry: false };

        for offset in (0..).step_by(COMMITS_PER_PAGE) {
            let page = git.list_commits(
                self.start.as_ref(),
                &self.head,
                offset..offset + COMMITS_PER_PAGE,
            )?;
            let is_last_page = page.commits.len() < COMMITS_PER_PAGE;

            for entry in page.commits {
                if adds_entry(&entry.changes)? {
                    return Ok(vec![
                        build_batch(later_paths),
                        ChangeBatch::from_changes(&entry.changes, true),
                    ]);
                }
                later_paths.extend(entry.changes.into_iter().map(|change| change.path));
            }
            if is_last_page {
                break;
            }
        }
        Ok(vec![build_batch(later_paths)])
    }
}
