//! Implements the commit queries for baseline selection with git.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::history::format_revision_range;
use super::manifest::TreeManifest;
use super::object_id::ObjectId;
use super::objects::ObjectReader;
use super::subprocess::Git;
use crate::error::Result;
use crate::history::baseline::{BranchDivergence, CommitGraph};
use crate::util::read_error::{ReadError, ReadResult};
use crate::util::time::UnixMillis;

/// The maximum history length for which the root commit can serve as a baseline.
const MAX_SHORT_HISTORY_COMMITS: usize = 50;
/// The maximum number of commits searched for the successor of a rewritten commit.
const MAX_DIVERGENCE_COMMITS: usize = 10_000;
/// The maximum number of log edits examined in the search for an entry.
const MAX_LOG_EDITS: usize = 50;

/// The maximum depth to which git follows a path, since that takes seconds in a long history.
const MAX_FOLLOWED_COMMITS: usize = 2000;

/// The default branch candidates, in order of preference.
const DEFAULT_BRANCHES: [&str; 6] = [
    "refs/remotes/origin/HEAD",
    "refs/heads/main",
    "refs/heads/master",
    "refs/heads/trunk",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
];

/// The commit graph of one `HEAD`. Results are cached, since a commit's ancestry is immutable.
pub struct GitCommitGraph {
    git: Git,
    head: ObjectId,
    branch: Option<String>,
    shallow_boundaries: Vec<String>,
    horizon: OnceCell<Option<ObjectId>>,
    query_cache: RefCell<HashMap<Vec<String>, String>>,
    divergence_cache: RefCell<HashMap<ObjectId, BranchDivergence>>,
}

impl GitCommitGraph {
    /// Creates the graph for `head`, which is checked out on `branch`.
    pub fn new(git: &Git, head: ObjectId, branch: Option<String>) -> Result<Self> {
        Ok(Self {
            git: git.clone(),
            head,
            branch,
            shallow_boundaries: git.list_shallow_boundaries()?,
            horizon: OnceCell::new(),
            query_cache: RefCell::default(),
            divergence_cache: RefCell::default(),
        })
    }

    /// Returns whether the cached results are valid for `head` and `branch`.
    pub fn is_valid_for(&self, head: &ObjectId, branch: Option<&str>) -> bool {
        self.head == *head && self.branch.as_deref() == branch && self.has_same_depth()
    }

    /// Returns whether the shallow boundaries are unchanged.
    pub fn has_same_depth(&self) -> bool {
        self.git
            .list_shallow_boundaries()
            .is_ok_and(|boundaries| boundaries == self.shallow_boundaries)
    }

    fn run_cached(&self, args: &[&str]) -> Result<String> {
        let cache_key: Vec<String> = args.iter().map(|arg| (*arg).to_owned()).collect();
        if let Some(output) = self.query_cache.borrow().get(&cache_key) {
            return Ok(output.clone());
        }

        let output = self.git.run_for_text(args)?;
        self.query_cache.borrow_mut().insert(cache_key, output.clone());
        Ok(output)
    }

    fn query_ids(&self, args: &[&str]) -> Result<Vec<ObjectId>> {
        Ok(self.run_cached(args)?.lines().map(|id| ObjectId(id.to_owned())).collect())
    }

    fn has_commit(&self, commit: &ObjectId) -> Result<bool> {
        Ok(commit.is_well_formed() && self.git.resolve_commit(&commit.0)?.is_some())
    }

    /// Returns the horizon: the first-parent ancestor at depth [`MAX_FOLLOWED_COMMITS`].
    fn find_horizon(&self) -> Result<Option<ObjectId>> {
        if let Some(cached) = self.horizon.get() {
            return Ok(cached.clone());
        }
        let horizon = self.git.find_nth_ancestor(&self.head, MAX_FOLLOWED_COMMITS)?;
        Ok(self.horizon.get_or_init(|| horizon).clone())
    }

    /// Returns the oldest commit that changed `path`. Beyond the horizon this uses binary search,
    /// which may find either addition of a file that was deleted and added again.
    fn find_first_change(&self, path: &str) -> ReadResult<ObjectId> {
        let objects = ObjectReader::new(&self.git);
        let horizon = self.find_horizon()?;
        let cache_key = [self.head.0.clone(), "first change".into(), path.to_owned()].to_vec();
        if let Some(cached) = self.query_cache.borrow().get(&cache_key) {
            return Ok(Some(ObjectId(cached.clone())));
        }

        match horizon {
            Some(horizon) if objects.find_entry(&horizon, path)?.is_some() => {
                let first_commit = self.find_oldest_containing(path, horizon, &objects)?;
                self.query_cache.borrow_mut().insert(cache_key, first_commit.0.clone());
                Ok(Some(first_commit))
            }
            horizon => {
                let range = format_revision_range(horizon.as_ref(), &self.head);
                Ok(self.query_ids(&["rev-list", "--topo-order", &range, "--", path])?.pop())
            }
        }
    }

    /// Returns the oldest commit with `path`, walking back from `start_commit` one page at a time.
    fn find_oldest_containing(
        &self,
        path: &str,
        mut start_commit: ObjectId,
        objects: &ObjectReader,
    ) -> Result<ObjectId> {
        const PAGE_SIZE: usize = 10_000;
        let max_count_option = format!("--max-count={PAGE_SIZE}");
        // An unreadable commit counts as containing the path, which only widens the review.
        let contains_path =
            |id: &&str| !matches!(objects.find_entry(&ObjectId((*id).into()), path), Ok(None));

        loop {
            let output = self.git.run_for_text(&[
                "rev-list",
                "--first-parent",
                &max_count_option,
                &start_commit.0,
                "--",
            ])?;
            let commit_ids: Vec<&str> = output.lines().collect();
            let containing_count = match commit_ids.last() {
                Some(oldest) if contains_path(oldest) => commit_ids.len(),
                _ => commit_ids.partition_point(contains_path),
            };

            start_commit = commit_ids[..containing_count]
                .last()
                .map_or(start_commit, |id| ObjectId((*id).to_owned()));
            if containing_count < PAGE_SIZE {
                return Ok(start_commit);
            }
        }
    }

    fn are_unchanged_since(&self, commit: &ObjectId, paths: &[&str]) -> bool {
        let objects = ObjectReader::new(&self.git);
        paths.iter().all(|path| {
            match (objects.find_entry(commit, path), objects.find_entry(&self.head, path)) {
                (Ok(old_blob), Ok(new_blob)) => old_blob == new_blob,
                _ => false,
            }
        })
    }

    fn find_default_branch(&self) -> Result<Option<String>> {
        let listing = self.git.run_for_text(
            &[&["for-each-ref", "--format=%(refname) %(symref)"], &DEFAULT_BRANCHES[..]].concat(),
        )?;
        let find_line =
            |name: &&str| listing.lines().find(|line| line.split(' ').next() == Some(name));
        let best = DEFAULT_BRANCHES.iter().find_map(find_line);
        Ok(best.and_then(|line| line.split_whitespace().next_back()).map(str::to_owned))
    }

    /// Returns the lines that `commit` removed from and added to `paths`; `None` if one is binary.
    fn read_changed_lines(
        &self,
        commit: &ObjectId,
        paths: &[&str],
    ) -> Result<Option<(String, String)>> {
        let options = [
            "show",
            "--format=",
            "-U0",
            "--no-ext-diff",
            "--no-textconv",
            "--first-parent",
            &commit.0,
            "--",
        ];
        let patch = self.run_cached(&[&options, paths].concat())?;
        if patch.lines().any(|line| line.starts_with("Binary")) {
            return Ok(None);
        }

        let collect_side = |sign: char, header: &str| {
            let lines = patch.lines().filter(|line| !line.starts_with(header));
            lines.filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>().join("\n")
        };
        Ok(Some((collect_side('-', "--- "), collect_side('+', "+++ "))))
    }
}

impl CommitGraph for GitCommitGraph {
    fn distance_to_head(&self, commit: &ObjectId) -> ReadResult<usize> {
        if !commit.is_well_formed() {
            return Ok(None);
        }

        let range = format!("{}...{}", commit.0, self.head.0);
        match self.run_cached(&["rev-list", "--left-right", "--count", &range, "--"]) {
            // An ancestor has no commit that `HEAD` lacks.
            Ok(counts) => Ok(counts.strip_prefix("0\t").and_then(|ahead| ahead.parse().ok())),
            Err(_) if !self.has_commit(commit)? => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn find_divergence(&self, commit: &ObjectId) -> ReadResult<BranchDivergence> {
        if !self.has_commit(commit)? {
            return Ok(None);
        }
        if let Some(cached) = self.divergence_cache.borrow().get(commit) {
            return Ok(Some(cached.clone()));
        }

        let merge_base = self.git.merge_base(commit, &self.head)?;
        let commit_changes = match &merge_base {
            Some(merge_base) => self.git.diff_commits(merge_base, commit)?,
            None => TreeManifest::default().diff_to(&self.git.read_manifest(commit)?),
        };
        let mut head_commits = self.git.list_first_parent_changes(
            merge_base.as_ref(),
            &self.head,
            MAX_DIVERGENCE_COMMITS,
        )?;
        head_commits.reverse();
        let subject = self.run_cached(&["log", "--max-count=1", "--format=%s", &commit.0, "--"])?;

        let divergence =
            BranchDivergence { merge_base, subject, theirs: commit_changes, ours: head_commits };
        self.divergence_cache.borrow_mut().insert(commit.clone(), divergence.clone());
        Ok(Some(divergence))
    }

    fn find_fork_point(&self) -> ReadResult<(String, Option<ObjectId>)> {
        let Some(default_ref) = self.find_default_branch()? else { return Ok(None) };
        let name = default_ref
            .trim_start_matches("refs/heads/")
            .trim_start_matches("refs/remotes/origin/");
        if self.branch.as_deref() == Some(name) {
            return Ok(None);
        }

        let base =
            self.git.run_optional(&["merge-base", &default_ref, &self.head.0])?.map(ObjectId);
        // A detached `HEAD` that is an ancestor of the default branch counts as being on it.
        let is_on_default_branch = self.branch.is_none() && base.as_ref() == Some(&self.head);
        Ok((!is_on_default_branch).then(|| (name.to_owned(), base)))
    }

    fn find_commit_adding(&self, path: &str) -> ReadResult<ObjectId> {
        // Use the oldest, so that deleting and re-adding the file does not move the baseline.
        let Some(adding_commit) = self.find_first_change(path)? else {
            return Ok(None);
        };

        // Follow renames for the same reason. Skip a root commit: it has none and may be huge.
        if self.git.list_parents(&adding_commit)?.is_empty() {
            return Ok(Some(adding_commit));
        }
        let mut changes = self.git.list_commit_changes(&adding_commit)?.into_iter();
        if let Some(old_path) =
            changes.find(|change| change.path == path).and_then(|change| change.old_path)
            && let Some(parent) = self.git.list_parents(&adding_commit)?.into_iter().next()
            && let Some(original_commit) =
                Self::new(&self.git, parent, None)?.find_commit_adding(&old_path)?
        {
            return Ok(Some(original_commit));
        }
        Ok(Some(adding_commit))
    }

    fn find_commits_editing(
        &self,
        paths: &[&str],
        is_relevant: fn(&str, &str) -> bool,
    ) -> Result<Vec<ObjectId>, ReadError> {
        let mut commits = Vec::new();
        let horizon = self.find_horizon()?;
        if paths.is_empty()
            || horizon.as_ref().is_some_and(|commit| self.are_unchanged_since(commit, paths))
        {
            return Ok(commits);
        }

        // Query one commit at a time, because each query can walk a long history.
        let mut start_revision = self.head.0.clone();
        let exclusion = horizon.map(|horizon| format!("^{}", horizon.0));
        let exclusion = Vec::from_iter(exclusion.as_deref());

        for _ in 0..MAX_LOG_EDITS {
            let Some(commit) = self
                .query_ids(
                    &[
                        &["rev-list", "--max-count=1", &start_revision],
                        &exclusion[..],
                        &["--"],
                        paths,
                    ]
                    .concat(),
                )?
                .pop()
            else {
                break;
            };
            start_revision = format!("{}^@", commit.0);

            if self
                .read_changed_lines(&commit, paths)?
                .is_none_or(|(removed, added)| is_relevant(&removed, &added))
            {
                commits.push(commit);
            }
            if commits.iter().any(|commit| *commit != self.head) {
                break;
            }
        }

        Ok(commits)
    }

    fn first_parent(&self, commit: &ObjectId) -> ReadResult<ObjectId> {
        Ok(self.git.list_parents(commit)?.into_iter().next())
    }

    fn root_commit(&self) -> ReadResult<ObjectId> {
        let max_count_option = format!("--max-count={}", MAX_SHORT_HISTORY_COMMITS + 1);
        if self.find_horizon()?.is_some() {
            return Ok(None);
        }

        let mut ids =
            self.query_ids(&["rev-list", "--topo-order", &max_count_option, &self.head.0, "--"])?;
        Ok(if ids.len() > MAX_SHORT_HISTORY_COMMITS { None } else { ids.pop() })
    }

    fn is_shallow_boundary(&self, commit: Option<&ObjectId>) -> bool {
        self.shallow_boundaries
            .iter()
            .any(|boundary| commit.is_none_or(|commit| commit.0 == *boundary))
    }

    fn commit_time(&self, commit: &ObjectId) -> ReadResult<UnixMillis> {
        let seconds = self.run_cached(&[
            "log",
            "--max-count=1",
            "--format=%ct",
            "--end-of-options",
            &commit.0,
            "--",
        ])?;
        Ok(seconds.parse().ok().map(UnixMillis::from_seconds))
    }
}
