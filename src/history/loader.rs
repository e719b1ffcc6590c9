//! Loads the history since the baselines, which is the slow part of a project snapshot.

use super::baseline::{Baseline, Baselines, CommitGraph, select_baselines};
use super::changes_since_entry::ChangeBatchCache;
use super::commit_range::CommitRangeCache;
use super::revision_loader::{ContentReader, RevisionLoader};
use super::session::build_session_history;
use super::{History, ReviewHistory, SessionHistory};
use crate::audit::ignored_files::find_ignored_files;
use crate::audit::leftovers::loader::LeftoverScanner;
use crate::audit::leftovers::preexisting::find_preexisting_files;
use crate::config::build_path_matcher;
use crate::error::Result;
use crate::fs::get_modified_time;
use crate::git::ancestry::GitCommitGraph;
use crate::git::object_id::Commit;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::util::read_error::ReadError;

const RECENT_COMMIT_COUNT: usize = 30;
const MAX_MTIME_LOOKUPS: usize = 2000;

/// Loads a [`History`] and caches git results between loads.
pub struct HistoryLoader {
    workspace: Workspace,
    ancestry: Option<GitCommitGraph>,
    recent_commits: Vec<Commit>,
    range_cache: CommitRangeCache,
    batch_cache: ChangeBatchCache,
    revision_loader: RevisionLoader,
    leftover_scanner: LeftoverScanner,
}

impl HistoryLoader {
    /// Creates a loader for `workspace` with empty caches.
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            workspace: workspace.clone(),
            ancestry: None,
            recent_commits: Vec::new(),
            range_cache: CommitRangeCache::default(),
            batch_cache: ChangeBatchCache::default(),
            revision_loader: RevisionLoader::default(),
            leftover_scanner: LeftoverScanner::default(),
        }
    }

    /// Loads the baselines, the review history and the session history.
    pub fn load(&mut self, state: &ProjectState, tree: &WorkTreeSnapshot) -> Result<History> {
        let workspace = self.workspace.clone();
        let contents = ContentReader::new(&workspace, tree);
        let baselines = self.load_baselines(state, tree)?;

        Ok(History {
            review: self.load_review_history(&contents, state, &baselines.review)?,
            session: self.load_session_history(&contents, state, &baselines.session)?,
            tree_read_at: tree.read_at,
            recent_commits: self.recent_commits.clone(),
            baselines,
        })
    }

    /// Loads only the session baseline and history, so that `progress` need not wait for the audit.
    pub fn load_session(
        &mut self,
        state: &ProjectState,
        tree: &WorkTreeSnapshot,
    ) -> Result<(Baseline, SessionHistory)> {
        let workspace = self.workspace.clone();
        let baseline = self.load_baselines(state, tree)?.session;
        let session =
            self.load_session_history(&ContentReader::new(&workspace, tree), state, &baseline)?;
        Ok((baseline, session))
    }

    /// Runs the baseline queries while the work tree is still being read. Both are slow in a large
    /// repository, and the query results are cached.
    pub fn prefetch_baselines(&mut self, state: &ProjectState) {
        let committed_tree =
            WorkTreeSnapshot { head: state.head().cloned(), ..WorkTreeSnapshot::default() };
        // Errors can be ignored here: the actual load encounters and reports them again.
        _ = self.load_baselines(state, &committed_tree);
    }

    /// Selects the baselines, first invalidating the caches if `HEAD` or the branch changed.
    pub fn load_baselines(
        &mut self,
        state: &ProjectState,
        tree: &WorkTreeSnapshot,
    ) -> Result<Baselines> {
        let cached_graph = self.ancestry.as_ref().zip(tree.head.as_ref());
        if !cached_graph
            .is_some_and(|(commit_graph, head)| commit_graph.is_valid_for(head, state.branch()))
        {
            // A commit at a shallow boundary appears to add every file, so the depth must match.
            let has_same_depth =
                self.ancestry.take().is_some_and(|previous| previous.has_same_depth());
            if has_same_depth {
                self.range_cache = std::mem::take(&mut self.range_cache).into_next_head();
            } else {
                (self.range_cache, self.batch_cache) = Default::default();
            }

            self.recent_commits.clear();
            if let Some(head) = &tree.head {
                let git = &self.workspace.git;
                self.recent_commits = git.list_recent_commits(head, RECENT_COMMIT_COUNT)?;
                self.ancestry = Some(GitCommitGraph::new(
                    git,
                    head.clone(),
                    state.branch().map(str::to_owned),
                )?);
            }
        }
        self.revision_loader.invalidate_if_stale(state);

        let since =
            self.workspace.overrides.since.as_deref().zip(self.workspace.since_commit.clone());
        Ok(select_baselines(
            state,
            tree,
            since,
            self.ancestry.as_ref().map(|commit_graph| commit_graph as &dyn CommitGraph),
        ))
    }

    fn load_review_history(
        &mut self,
        contents: &ContentReader,
        state: &ProjectState,
        baseline: &Baseline,
    ) -> Result<ReviewHistory> {
        if baseline.read_error.is_some() {
            return Ok(ReviewHistory::default());
        }
        let workspace = contents.workspace;
        let tree = contents.tree;
        let range = self.range_cache.load_range(&workspace.git, baseline, tree)?;
        let loaded = self.revision_loader.load_range(contents, state, baseline, &range)?;

        // A failure below affects only part of the result, so record it and continue.
        let mut read_errors = tree.read_errors.clone();
        read_errors.extend(range.truncation_error());

        let baseline_list = self.revision_loader.list_versions.load_at_commit(
            contents,
            state,
            baseline.commit.as_ref(),
            loaded.baseline_list_path.as_deref(),
        );

        let list_at_start = ok_or_record_error(baseline_list, &mut read_errors).flatten();
        let ignored_paths =
            ok_or_record_error(find_ignored_files(contents, &range.changes), &mut read_errors)
                .into_iter()
                .flatten()
                .collect();

        let (leftover_lines, mut scan_errors) =
            self.leftover_scanner.find_added(contents, state, &range.changes);
        scan_errors.extend(range.truncation_error());
        let iter_paths = || range.changes.iter().map(|change| &change.path);
        let matches_keep_pattern = build_path_matcher(&state.settings.config.keep_patterns);
        let keep_paths = iter_paths().filter(|path| matches_keep_pattern(path)).cloned().collect();
        let is_sensitive = build_path_matcher(&state.settings.config.sensitive_patterns);
        let sensitive_paths = iter_paths().filter(|path| is_sensitive(path)).cloned().collect();

        let changes = tree.uncommitted.iter().chain(&range.changes).take(MAX_MTIME_LOOKUPS);
        let modification_times = changes
            .filter_map(|change| {
                Some((change.path.clone(), get_modified_time(&workspace.join_path(&change.path))?))
            })
            .collect();

        Ok(ReviewHistory {
            preexisting_paths: find_preexisting_files(contents, state, baseline, &range.changes),
            revisions: loaded.revisions,
            changes: range.changes,
            modification_times,
            leftover_lines,
            scan_errors,
            keep_paths,
            sensitive_paths,
            ignored_paths,
            list_at_start,
            read_errors,
        })
    }

    fn load_session_history(
        &mut self,
        contents: &ContentReader,
        state: &ProjectState,
        baseline: &Baseline,
    ) -> Result<SessionHistory> {
        if baseline.read_error.is_some() {
            return Ok(SessionHistory::default());
        }

        let range = self.range_cache.load_range_without_commits(
            &contents.workspace.git,
            baseline,
            contents.tree,
        )?;
        let caches = (&mut self.range_cache, &mut self.batch_cache);
        let mut session = build_session_history(contents, state, &range, caches);
        let baseline_list = self.revision_loader.list_versions.load_at_commit(
            contents,
            state,
            baseline.commit.as_ref(),
            state.list.path.as_deref(),
        );
        session.list_at_start =
            ok_or_record_error(baseline_list, &mut session.read_errors).flatten();
        Ok(session)
    }
}

/// Returns the value of `result`, or appends its error to `read_errors`.
fn ok_or_record_error<T>(
    result: Result<T, ReadError>,
    read_errors: &mut Vec<ReadError>,
) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(read_error) => {
            read_errors.push(read_error);
            None
        }
    }
}
