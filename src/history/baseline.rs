//! Selects the review and session baselines, the commits that work is measured from.
//! Neither defaults to `HEAD`, because committing must not hide changes.

use std::fmt;

use serde::{Serialize, Serializer};

use super::rewritten_commit::find_successor;
use crate::git::object_id::{Commit, FileChange, ObjectId};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::monitor::messages::SubjectRef;
use crate::project::snapshot::ProjectState;
use crate::stamps::precedence::index_effective_records;
use crate::stamps::record::{LedgerRecord, StampVerdict};
use crate::util::digest::Digest;
use crate::util::paths;
use crate::util::paths::PROJECT_ID_FILE;
use crate::util::read_error::{ReadError, ReadErrorKind, ReadResult, ReadTarget};
use crate::util::time::UnixMillis;
use crate::workflow::conditions::log_entry::extract_new_log_text;

/// The review baseline and the session baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Baselines {
    pub review: Baseline,
    pub session: Baseline,
}

/// The commit that changes are measured from, and how it was selected.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Baseline {
    /// `None` before the first commit, or when the baseline is lost.
    pub commit: Option<ObjectId>,
    pub source: BaselineSource,
    #[serde(rename = "at")]
    pub timestamp: Option<UnixMillis>,
    /// The reason that no baseline could be determined.
    #[serde(rename = "problem")]
    pub read_error: Option<ReadError>,
    /// Set if the commit was rewritten and is no longer an ancestor of `HEAD`.
    #[serde(skip)]
    pub successor: Option<Successor>,
}

/// The rule or record that selected a baseline.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum BaselineSource {
    #[default]
    NotLoaded,
    None,
    NoCommits,
    Explicit(String),
    /// A stamp, identified by its subject and its ledger record id.
    Stamp(SubjectRef, Digest),
    Init,
    MergeBase(String),
    ListAdded,
    BeforeList,
    FirstCommit,
    SessionStart,
    LastEntry,
    Lost(Box<Self>),
}

/// The replacement for a rewritten commit in the current history.
#[derive(Clone, Debug, PartialEq)]
pub enum Successor {
    Commit(ObjectId),
    /// The changes are uncommitted, for example after a soft reset.
    WorkTree,
}

/// The divergence between `HEAD` and a commit that is not its ancestor.
#[derive(Clone, Debug, Default)]
pub struct BranchDivergence {
    /// The latest common ancestor; `None` if the histories are unrelated.
    pub merge_base: Option<ObjectId>,
    pub subject: String,
    /// The changes from the merge base to the diverged commit.
    pub theirs: Vec<FileChange>,
    /// The first-parent commits from the merge base to `HEAD`, oldest first.
    pub ours: Vec<(Commit, Vec<FileChange>)>,
}

/// The commit queries that baseline selection needs. They run lazily, as some walk all history.
pub trait CommitGraph {
    /// Returns the number of commits that `HEAD` is ahead of `commit`, or `None` if `commit` is
    /// not an ancestor or not in this clone.
    fn distance_to_head(&self, commit: &ObjectId) -> ReadResult<usize>;
    /// Returns how `commit` diverges from `HEAD`, or `None` if it is not in this clone.
    fn find_divergence(&self, commit: &ObjectId) -> ReadResult<BranchDivergence>;
    /// Returns the default branch and the merge base with it, or `None` on the default branch.
    fn find_fork_point(&self) -> ReadResult<(String, Option<ObjectId>)>;
    /// Returns the oldest commit that added `path`, following renames.
    fn find_commit_adding(&self, path: &str) -> ReadResult<ObjectId>;
    /// Returns the first parent of `commit`, or `None` for a root commit.
    fn first_parent(&self, commit: &ObjectId) -> ReadResult<ObjectId>;
    /// Returns the latest commits that edit `paths`, newest first. `is_relevant` filters the edits
    /// by their removed and added lines.
    fn find_commits_editing(
        &self,
        paths: &[&str],
        is_relevant: fn(&str, &str) -> bool,
    ) -> Result<Vec<ObjectId>, ReadError>;
    /// Returns the root commit, or `None` if the history is too long to use it as a baseline.
    fn root_commit(&self) -> ReadResult<ObjectId>;
    /// Returns whether `commit` is a shallow boundary or, for `None`, whether any boundary exists.
    fn is_shallow_boundary(&self, commit: Option<&ObjectId>) -> bool;
    /// Returns the time of `commit`. It is for display only, because the author controls it.
    fn commit_time(&self, commit: &ObjectId) -> ReadResult<UnixMillis>;
}

impl fmt::Display for BaselineSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotLoaded => Ok(()),
            Self::None => f.write_str("none"),
            Self::NoCommits => f.write_str("no commits yet"),
            Self::Explicit(name) => write!(f, "--since {name}"),
            Self::Stamp(subject, _) => write!(f, "your {subject} stamp"),
            Self::Init => f.write_str("init"),
            Self::MergeBase(branch) => write!(f, "the merge-base with {branch}"),
            Self::ListAdded => f.write_str("the commit that added the list"),
            Self::BeforeList => f.write_str("the last commit before the list"),
            Self::FirstCommit => f.write_str("the first commit"),
            Self::SessionStart => f.write_str("the session's start"),
            Self::LastEntry => f.write_str("the last log entry"),
            Self::Lost(source) => write!(f, "{source} (lost)"),
        }
    }
}

impl Serialize for BaselineSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.commit, &self.source) {
            (Some(commit), source) => write!(f, "{} ({source})", commit.short()),
            (None, BaselineSource::NotLoaded) => f.write_str("not known"),
            (None, source) => source.fmt(f),
        }
    }
}

/// The maximum number of stamps from other branches to match against this branch's content.
const MAX_CROSS_BRANCH_STAMPS: usize = 8;
/// The maximum number of usable stamps to compare for the one closest to `HEAD`.
const MAX_COMPARED_STAMPS: usize = 4;

/// Selects both baselines. `since` is the `--since` argument and its commit; it overrides both.
pub fn select_baselines(
    state: &ProjectState,
    tree: &WorkTreeSnapshot,
    since: Option<(&str, ObjectId)>,
    commit_graph: Option<&dyn CommitGraph>,
) -> Baselines {
    let Some(commit_graph) = commit_graph else {
        let no_commits = Baseline { source: BaselineSource::NoCommits, ..Baseline::default() };
        return Baselines { review: no_commits.clone(), session: no_commits };
    };

    let selector = BaselineSelector { state, tree, commit_graph };
    if let Some((name, commit)) = since {
        let explicit = selector
            .build_at_commit(commit, BaselineSource::Explicit(name.to_owned()))
            .unwrap_or_else(build_unreadable_baseline);
        return Baselines { review: explicit.clone(), session: explicit };
    }

    let review = selector.select_review_baseline().unwrap_or_else(build_unreadable_baseline);
    let session = selector
        .select_session_baseline()
        .unwrap_or_else(|read_error| Some(build_unreadable_baseline(read_error)))
        .unwrap_or_else(|| review.clone());
    Baselines { review, session }
}

fn build_unreadable_baseline(read_error: ReadError) -> Baseline {
    Baseline { read_error: Some(read_error), ..Baseline::default() }
}

fn build_lost_baseline(source: BaselineSource, kind: ReadErrorKind) -> Baseline {
    let read_error = ReadError { target: ReadTarget::Baseline(source.to_string()), kind };
    Baseline {
        source: BaselineSource::Lost(Box::new(source)),
        ..build_unreadable_baseline(read_error)
    }
}

/// A recorded commit that may serve as a baseline.
struct BaselineCandidate<'a> {
    /// `None` if it was recorded before the first commit.
    commit: Option<&'a ObjectId>,
    branch: Option<&'a str>,
    timestamp: UnixMillis,
    source: BaselineSource,
}

struct BaselineSelector<'a> {
    state: &'a ProjectState,
    tree: &'a WorkTreeSnapshot,
    commit_graph: &'a dyn CommitGraph,
}

impl BaselineSelector<'_> {
    fn select_review_baseline(&self) -> Result<Baseline, ReadError> {
        match self.find_stamp_baseline()? {
            Some(stamped) => Ok(stamped),
            None => self.find_init_baseline()?.map_or_else(|| self.infer_from_history(), Ok),
        }
    }

    fn select_session_baseline(&self) -> ReadResult<Baseline> {
        self.find_session_start_baseline()?
            .map_or_else(|| self.find_log_entry_baseline(), |start| Ok(Some(start)))
    }

    fn build_at_commit(
        &self,
        commit: ObjectId,
        source: BaselineSource,
    ) -> Result<Baseline, ReadError> {
        Ok(Baseline {
            timestamp: self.commit_graph.commit_time(&commit)?,
            commit: Some(commit),
            source,
            ..Baseline::default()
        })
    }

    /// Returns the baseline for `candidate`, or `None` if it belongs to an unrelated branch.
    fn resolve_candidate(
        &self,
        candidate: BaselineCandidate,
        allow_other_branch: bool,
    ) -> ReadResult<Baseline> {
        let baseline = Baseline {
            commit: candidate.commit.cloned(),
            source: candidate.source.clone(),
            timestamp: Some(candidate.timestamp),
            ..Baseline::default()
        };
        let Some(commit) = candidate.commit else { return Ok(Some(baseline)) };
        if self.commit_graph.distance_to_head(commit)?.is_some() {
            return Ok(Some(baseline));
        }

        let is_current_branch =
            candidate.branch.is_some() && candidate.branch == self.state.branch();
        if !is_current_branch && !allow_other_branch {
            return Ok(None);
        }
        let is_shallow = self.commit_graph.is_shallow_boundary(None);
        let divergence = self
            .commit_graph
            .find_divergence(commit)?
            .filter(|divergence| divergence.merge_base.is_some() || !is_shallow);
        let Some(divergence) = divergence else {
            let error_kind =
                if is_shallow { ReadErrorKind::BeyondShallowClone } else { ReadErrorKind::Pruned };
            return Ok(is_current_branch.then(|| build_lost_baseline(candidate.source, error_kind)));
        };

        // A candidate from another branch applies if its changes were squashed into this branch,
        // or if the history was restarted from it.
        let successor_match = find_successor(&divergence, &self.tree.uncommitted);
        let is_applicable =
            is_current_branch || successor_match.is_exact || divergence.merge_base.is_none();
        Ok(is_applicable
            .then_some(Baseline { successor: Some(successor_match.successor), ..baseline }))
    }

    fn find_stamp_baseline(&self) -> ReadResult<Baseline> {
        let effective_records = index_effective_records(&self.state.ledger, |payload| {
            payload.group_key().filter(|_| payload.moves_baseline())
        });
        let mut records: Vec<&LedgerRecord> =
            effective_records.into_values().map(AsRef::as_ref).collect();
        records.retain(|record| record.stamp.verdict == StampVerdict::Approve);
        // Timestamps only order the git queries. Ancestry decides which stamp is closest to `HEAD`.
        records.sort_by_key(|record| (std::cmp::Reverse(record.stamp.timestamp), &record.id));

        let mut usable = Vec::new();
        for (index, LedgerRecord { id, stamp, .. }) in records.into_iter().enumerate() {
            let source = BaselineSource::Stamp(stamp.payload.subject(), id.clone());
            let candidate = BaselineCandidate {
                commit: stamp.commit.as_ref(),
                branch: stamp.branch.as_deref(),
                timestamp: stamp.timestamp,
                source,
            };

            match self.resolve_candidate(
                candidate,
                usable.is_empty() && index < MAX_CROSS_BRANCH_STAMPS,
            )? {
                // A clone never receives a commit that was amended before the push. Falling back
                // to an earlier baseline is safe, since it only widens the review.
                Some(Baseline {
                    read_error: Some(ReadError { kind: ReadErrorKind::Pruned, .. }),
                    ..
                }) if !self.was_initialized_here() => {}
                Some(newest) if usable.is_empty() && newest.read_error.is_some() => {
                    return Ok(Some(newest));
                }
                // An older stamp is preferred only if git shows that it is closer to `HEAD`.
                Some(older)
                    if !usable.is_empty()
                        && (older.read_error.is_some() || older.successor.is_some()) => {}
                Some(baseline) => usable.push((self.count_commits_after(&baseline)?, baseline)),
                None => {}
            }

            if usable.len() == MAX_COMPARED_STAMPS {
                break;
            }
        }

        Ok(usable.into_iter().min_by_key(|(distance, _)| *distance).map(|(_, baseline)| baseline))
    }

    /// Returns the number of commits after `baseline`, or `usize::MAX` if it is unknown.
    fn count_commits_after(&self, baseline: &Baseline) -> Result<usize, ReadError> {
        match (&baseline.successor, &baseline.commit) {
            (Some(Successor::WorkTree), _) => Ok(0),
            (Some(Successor::Commit(commit)), _) | (None, Some(commit)) => {
                Ok(self.commit_graph.distance_to_head(commit)?.unwrap_or(usize::MAX))
            }
            (None, None) => Ok(usize::MAX),
        }
    }

    fn find_init_baseline(&self) -> ReadResult<Baseline> {
        let local_baseline = match &self.state.setup {
            Some(setup) => {
                let candidate = BaselineCandidate {
                    commit: setup.commit.as_ref(),
                    branch: setup.branch.as_deref(),
                    timestamp: setup.timestamp,
                    source: BaselineSource::Init,
                };
                self.resolve_candidate(candidate, true)?
            }
            None => None,
        };

        // In a clone, the baseline is the commit of the project's first `init`, regardless of when
        // the local `init` ran.
        if local_baseline.is_some() && self.was_initialized_here()
            || self.state.ledger.project_id.is_none()
        {
            return Ok(local_baseline);
        }
        let Some(adding_commit) = self.commit_graph.find_commit_adding(PROJECT_ID_FILE)? else {
            return Ok(local_baseline);
        };

        // Other changes can be squashed into that commit, so the baseline is its parent.
        let had_history = self.state.setup.as_ref().is_some_and(|setup| setup.commit.is_some());
        match self.commit_graph.first_parent(&adding_commit)? {
            _ if self.commit_graph.is_shallow_boundary(Some(&adding_commit)) => Ok(Some(
                build_lost_baseline(BaselineSource::Init, ReadErrorKind::BeyondShallowClone),
            )),
            Some(parent) => self.build_at_commit(parent, BaselineSource::Init).map(Some),
            // The history was restarted, and the previous commits no longer exist.
            None if self.was_initialized_here() && had_history => {
                Ok(Some(build_lost_baseline(BaselineSource::Init, ReadErrorKind::Pruned)))
            }
            None => self.build_at_commit(adding_commit, BaselineSource::Init).map(Some),
        }
    }

    /// Returns whether the project's first `init` ran in this repository and not in its origin.
    fn was_initialized_here(&self) -> bool {
        self.state.setup.as_ref().is_some_and(|setup| !setup.has_joined_existing)
    }

    fn infer_from_history(&self) -> Result<Baseline, ReadError> {
        match self.commit_graph.find_fork_point()? {
            Some((branch, Some(base))) => {
                return self.build_at_commit(base, BaselineSource::MergeBase(branch));
            }
            Some((branch, None)) => {
                let error_kind = if self.commit_graph.is_shallow_boundary(None) {
                    ReadErrorKind::BeyondShallowClone
                } else {
                    ReadErrorKind::UnrelatedHistory(branch.clone())
                };
                return Ok(build_lost_baseline(BaselineSource::MergeBase(branch), error_kind));
            }
            None => {}
        }

        if let Some(path) = &self.state.list.path {
            if let Some(adding_commit) = self.commit_graph.find_commit_adding(path)? {
                return self.build_unless_shallow(adding_commit, BaselineSource::ListAdded);
            }
            if let Some(head) =
                self.tree.head.as_ref().filter(|_| self.tree.manifest.get(path).is_some())
            {
                return self.build_at_commit(head.clone(), BaselineSource::BeforeList);
            }
        }

        match self.commit_graph.root_commit()? {
            Some(root_commit) => {
                self.build_unless_shallow(root_commit, BaselineSource::FirstCommit)
            }
            None => Ok(Baseline {
                source: BaselineSource::None,
                ..build_unreadable_baseline(ReadError {
                    target: ReadTarget::History,
                    kind: ReadErrorKind::NoBaseline,
                })
            }),
        }
    }

    /// Builds a baseline at `commit`, or a lost one if `commit` is a shallow boundary, where every
    /// file appears newly added.
    fn build_unless_shallow(
        &self,
        commit: ObjectId,
        source: BaselineSource,
    ) -> Result<Baseline, ReadError> {
        if self.commit_graph.is_shallow_boundary(Some(&commit)) {
            Ok(build_lost_baseline(source, ReadErrorKind::BeyondShallowClone))
        } else {
            self.build_at_commit(commit, source)
        }
    }

    fn find_session_start_baseline(&self) -> ReadResult<Baseline> {
        let Some(start) = &self.state.current_worktree.session_start else { return Ok(None) };
        let candidate = BaselineCandidate {
            commit: start.commit.as_ref(),
            branch: start.branch.as_deref(),
            timestamp: start.timestamp,
            source: BaselineSource::SessionStart,
        };

        // The agent cannot restore a pruned commit, so fall back to the log, which yields a
        // baseline that it can satisfy.
        Ok(self
            .resolve_candidate(candidate, true)?
            .filter(|baseline| baseline.read_error.is_none()))
    }

    fn find_log_entry_baseline(&self) -> ReadResult<Baseline> {
        let is_work = |change: &FileChange| {
            !self.state.is_written_by_init(&change.path, change.new.as_ref())
                && !paths::is_countersign_path(&change.path)
        };
        let has_later_work = |commit: &ObjectId| {
            Some(commit) != self.tree.head.as_ref() || self.tree.uncommitted.iter().any(is_work)
        };

        let log_paths: Vec<&str> =
            self.state.logs.progress_logs().map(|log| log.path.as_str()).collect();
        let entry_commits = self.commit_graph.find_commits_editing(&log_paths, |old, new| {
            !extract_new_log_text(old, new).is_empty()
        })?;
        entry_commits
            .into_iter()
            .find(has_later_work)
            .map(|commit| self.build_at_commit(commit, BaselineSource::LastEntry))
            .transpose()
    }
}
