//! The commits and changes since the review and session baselines.

pub mod baseline;
mod changes_since_entry;
pub mod commit_log;
pub mod commit_range;
pub mod diff;
pub mod loader;
mod merge;
pub mod rebase;
pub mod revision;
pub mod revision_loader;
mod rewritten_commit;
pub mod session;
mod stamped_changes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::baseline::Baselines;
use self::revision::Revision;
use crate::git::object_id::{Blob, Commit, FileChange, ObjectId};
use crate::plan::feature::FeatureList;
use crate::util::read_error::ReadError;
use crate::util::time::UnixMillis;

/// The baselines and the changes since each of them.
#[derive(Clone, Debug)]
pub struct History {
    pub baselines: Baselines,
    /// The time at which the work tree was read.
    pub tree_read_at: UnixMillis,
    /// The latest commits, newest first, independent of the baselines.
    pub recent_commits: Vec<Commit>,
    pub review: ReviewHistory,
    pub session: SessionHistory,
}

/// The changes since the review baseline. Empty if the baseline has a `read_error`.
#[derive(Clone, Debug, Default)]
pub struct ReviewHistory {
    /// Every commit, oldest first, followed by the uncommitted changes.
    pub revisions: Vec<Arc<Revision>>,
    /// The changes from the baseline to the work tree.
    pub changes: Vec<FileChange>,
    /// The modification times of the changed files, for display only.
    pub modification_times: BTreeMap<String, UnixMillis>,
    pub leftover_lines: Vec<LeftoverLine>,
    /// The errors for changed files that could not be scanned for leftovers.
    pub scan_errors: Vec<ReadError>,
    /// The paths in `changes` that match `files.keep`.
    pub keep_paths: BTreeSet<String>,
    /// The untracked paths that predate the baseline and therefore belong to the user.
    pub preexisting_paths: BTreeSet<String>,
    /// The changed paths that match `review.sensitive`.
    pub sensitive_paths: BTreeSet<String>,
    /// Existing files that git is configured to ignore.
    pub ignored_paths: Vec<String>,
    pub list_at_start: Option<Arc<FeatureList>>,
    /// The read errors, excluding those recorded in `revisions`.
    pub read_errors: Vec<ReadError>,
}

impl History {
    /// Returns the number of commits since the review baseline.
    pub fn commit_count(&self) -> usize {
        self.review.revisions.iter().filter(|revision| revision.commit.is_some()).count()
    }
}

/// A line added since the review baseline that may be a leftover.
#[derive(Clone, Debug, PartialEq)]
pub struct LeftoverLine {
    pub kind: LeftoverKind,
    pub path: String,
    pub line: usize,
    pub text: String,
}

/// The category of a leftover file or line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum LeftoverKind {
    #[serde(rename = "scratch file")]
    #[strum(serialize = "scratch file")]
    Scratch,
    #[serde(rename = "backup file")]
    #[strum(serialize = "backup file")]
    Backup,
    #[serde(rename = "log file")]
    #[strum(serialize = "log file")]
    LogFile,
    #[serde(rename = "patch reject")]
    #[strum(serialize = "patch reject")]
    Reject,
    #[serde(rename = "conflict marker")]
    #[strum(serialize = "conflict marker")]
    Conflict,
    #[serde(rename = "debugger call")]
    #[strum(serialize = "debugger call")]
    Debugger,
    #[serde(rename = "TODO marker")]
    #[strum(serialize = "TODO marker")]
    Todo,
    #[serde(rename = "commented-out code")]
    #[strum(serialize = "commented-out code")]
    CommentedCode,
    #[serde(rename = "one-off file")]
    #[strum(serialize = "one-off file")]
    OneOff,
}

impl LeftoverKind {
    /// Returns whether this kind of leftover causes only a warning.
    pub fn is_warning_only(self) -> bool {
        matches!(self, Self::Todo | Self::CommentedCode | Self::OneOff)
    }
}

/// The changes since the session baseline.
#[derive(Clone, Debug, Default)]
pub struct SessionHistory {
    pub changes: Vec<FileChange>,
    /// The paths in `changes` that are excluded from the fingerprint.
    pub excluded_paths: BTreeSet<String>,
    /// Changed files whose only change is a version number.
    pub version_bumps: Vec<String>,
    /// The text added to the logs.
    pub added_log_text: String,
    /// Whether a plan that also serves as the progress record has changed.
    pub is_plan_updated: bool,
    /// Whether git ignores the plan, so that updates cannot be detected.
    pub is_plan_untracked: bool,
    /// The batches from the newest entry to the uncommitted changes. Commits are omitted if there
    /// is no new entry, or if `paths_since_entry` is set.
    pub batches: Vec<ChangeBatch>,
    /// The paths changed since the checkpoint of the newest entry, if one exists.
    pub paths_since_entry: Option<Vec<String>>,
    /// The number of log entries at the baseline.
    pub initial_entry_count: usize,
    /// The number of those entries that no file contains any more.
    pub lost_entry_count: usize,
    pub list_at_start: Option<Arc<FeatureList>>,
    pub read_errors: Vec<ReadError>,
}

/// The paths changed by one commit, or by consecutive commits that add no log entry.
#[derive(Clone, Debug, Default)]
pub struct ChangeBatch {
    pub paths: Vec<String>,
    pub has_entry: bool,
}

impl ChangeBatch {
    /// Creates a batch from the paths of `changes`.
    pub fn from_changes(changes: &[FileChange], has_entry: bool) -> Self {
        Self { paths: changes.iter().map(|change| change.path.clone()).collect(), has_entry }
    }
}

/// The repository state at the time that the current log text was first observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogEntryCheckpoint {
    pub text: String,
    pub commit: Option<ObjectId>,
    /// The blob of each uncommitted path; `None` for a deletion.
    pub uncommitted: BTreeMap<String, Option<Blob>>,
}
