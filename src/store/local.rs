//! The local store, `.countersign-local/`, which the agent's side writes. It grants no approvals.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::document::{JsonDocument, create_ignored_directory};
use crate::checks::definition::CheckResult;
use crate::error::Result;
use crate::fs::{get_modified_time, list_directory, remove_stale_temp_files};
use crate::git::manifest::TreeManifest;
use crate::history::LogEntryCheckpoint;
use crate::monitor::journal::{SessionStart, ShortHash};
use crate::monitor::messages::{AgentInbox, LocalFeatureState, ReviewRequest};
use crate::monitor::usage::UsageLog;
use crate::plan::identity::FeatureSet;
use crate::util::digest::Digest;
use crate::util::paths::{LOCAL_DIR, RepoLocation};
use crate::util::time::UnixMillis;

const MAX_SESSION_FILES: usize = 200;

/// Cached state that lets a tool event skip discovering and parsing the feature list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HookCache {
    #[serde(rename = "list")]
    pub list_path: Option<String>,
    /// The plan id, if the list has a tag.
    #[serde(default)]
    #[serde(rename = "address")]
    pub plan_id: Option<String>,
    /// Whether the plan is in a planning tool's format. Such a plan may span several files, and
    /// another plan may become current.
    #[serde(default)]
    #[serde(rename = "is_a_tools")]
    pub is_tool_format: bool,
    #[serde(rename = "version")]
    pub list_signature: String,
    /// Changes when the user may have configured or selected another list.
    #[serde(default)]
    #[serde(rename = "choice")]
    pub selection_hash: Option<ShortHash>,
    #[serde(rename = "logs")]
    pub log_paths: Vec<String>,
    #[serde(rename = "startup")]
    pub startup_commands: Vec<String>,
    #[serde(rename = "tests")]
    pub test_commands: Vec<String>,
    /// The features that were active at the last refresh.
    #[serde(rename = "active")]
    pub active_ids: Vec<String>,
    /// Changes when a log is written.
    #[serde(default)]
    #[serde(rename = "logs_version")]
    pub logs_signature: String,
    /// The violations that were reported to the agent.
    #[serde(rename = "told")]
    pub reported_violations: Vec<String>,
    /// Changes when a check has run.
    #[serde(default)]
    #[serde(rename = "results_version")]
    pub results_signature: String,
    /// The regressions of approved features that were reported to the agent.
    #[serde(default)]
    #[serde(rename = "broken")]
    pub reported_regressions: Vec<String>,
    /// The files that checks run.
    #[serde(default)]
    pub scripts: Vec<String>,
    /// The total and done feature counts at the last refresh.
    #[serde(default)]
    pub counts: Option<(usize, usize)>,
    /// The hashes of the alert prechecks that were already investigated.
    #[serde(default)]
    #[serde(rename = "suspicions")]
    pub precheck_hashes: Vec<ShortHash>,
    /// The alerts that were reported to the agent.
    #[serde(default)]
    #[serde(rename = "alerts")]
    pub reported_alerts: Vec<String>,
}

/// The hook's persistent state for one session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HookSessionState {
    pub start: Option<SessionStart>,
    /// The done features for which a stop was already blocked.
    #[serde(rename = "held_for")]
    pub stop_blocked_for: Vec<String>,
    #[serde(rename = "just_held")]
    pub was_stop_blocked: bool,
}

/// The state of the background hook that waits to wake a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WakeupWaiter {
    /// Each stop starts a waiter process, and only the latest one continues.
    #[serde(rename = "process")]
    pub process_id: u32,
    /// The notes that woke the session. Its next stop confirms their delivery.
    #[serde(rename = "woken_with")]
    pub wakeup_note_ids: Vec<String>,
}

/// The advisory store of one worktree.
#[derive(Clone, Debug)]
pub struct LocalStore {
    pub(super) directory: PathBuf,
    /// In this worktree's git directory; `None` outside a repository.
    pub(super) backup_directory: Option<PathBuf>,
    /// In the common git directory, shared by all worktrees.
    pub(super) shared_directory: Option<PathBuf>,
}

/// The subdirectory of the git directory for data that must survive `git clean`.
const BACKUP_DIR: &str = "countersign";

impl LocalStore {
    /// Creates the store for `location` without accessing the file system.
    pub fn new(location: &RepoLocation) -> Self {
        Self {
            directory: location.root.join(LOCAL_DIR),
            backup_directory: location
                .git_dirs
                .as_ref()
                .map(|git_dirs| git_dirs.git_dir.join(BACKUP_DIR)),
            shared_directory: location
                .git_dirs
                .as_ref()
                .map(|git_dirs| git_dirs.common_dir.join(BACKUP_DIR)),
        }
    }

    /// Returns the document `name`, which has no backup.
    pub(super) fn document<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        name: &str,
    ) -> JsonDocument<T> {
        JsonDocument::new_advisory(self.directory.clone(), name)
    }

    /// Returns the document `name`, with a backup in the git directory.
    pub(super) fn document_with_backup<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        name: &str,
    ) -> JsonDocument<T> {
        self.document(name)
            .with_backup_path(self.backup_directory.as_ref().map(|directory| directory.join(name)))
    }

    /// Updates all backups, so that removing the store's directory loses no data.
    pub fn sync_backups(&self) -> Result<()> {
        self.requests().sync_backup()?;
        self.claims().sync_backup()?;
        self.session_start().sync_backup()?;
        self.delivered_notes().sync_backup()?;
        self.work_records().sync_backup()?;
        self.usage_log().sync_backup()?;
        self.sync_results_backup()
    }

    /// Returns the document of the log checkpoint. It is stored only in the git directory, because
    /// viewing a project must not write to its work tree.
    pub fn last_log_entry(&self) -> Option<JsonDocument<LogEntryCheckpoint>> {
        self.backup_directory
            .as_ref()
            .map(|directory| JsonDocument::new_in_git_directory(directory.join("entry.json")))
    }

    /// Returns the inbox copy for an agent in a container, which cannot read the reviewer's store.
    pub fn inbox_mirror(&self) -> JsonDocument<AgentInbox> {
        self.document("steering.json")
    }

    /// Returns the local copy of the set of features that were done before `init`.
    pub fn inherited_mirror(&self) -> JsonDocument<FeatureSet> {
        self.document("inherited.json")
    }

    /// Returns the document of the delivery times, by note id.
    pub fn delivered_notes(&self) -> JsonDocument<BTreeMap<String, UnixMillis>> {
        self.document_with_backup("delivered.json")
    }

    /// Records that the notes `ids` were delivered to the agent.
    pub fn mark_notes_delivered<'a>(&self, ids: impl Iterator<Item = &'a String>) -> Result<()> {
        self.delivered_notes().update(|delivered| {
            for id in ids {
                delivered.entry(id.clone()).or_insert_with(UnixMillis::now);
            }
        })
    }

    /// Returns the document of the agent's review requests.
    pub fn requests(&self) -> JsonDocument<Vec<ReviewRequest>> {
        self.document_with_backup("requests.json")
    }

    /// Returns the document of the locally recorded feature states.
    pub fn claims(&self) -> JsonDocument<Vec<LocalFeatureState>> {
        self.document_with_backup("claims.json")
    }

    /// Returns the document of the usage log.
    pub fn usage_log(&self) -> JsonDocument<UsageLog> {
        self.document_with_backup("effort.json")
    }

    /// Returns the document of the port blocks, by each worktree's git directory.
    pub fn port_blocks(&self) -> Option<JsonDocument<BTreeMap<String, u16>>> {
        self.shared_directory
            .as_ref()
            .map(|directory| JsonDocument::new_in_git_directory(directory.join("ports.json")))
    }

    /// Returns the files that another worktree's TUI watches to detect activity in this one.
    pub fn activity_paths(&self) -> [PathBuf; 2] {
        ["journal.jsonl", "requests.json"].map(|name| self.directory.join(name))
    }

    /// Returns the document of the cached proof outcomes, by digest.
    pub fn self_test_results(&self) -> JsonDocument<BTreeMap<Digest, bool>> {
        self.document("proofs.json")
    }

    /// Returns the document of the hook's cache.
    pub fn hook_cache(&self) -> JsonDocument<HookCache> {
        self.document("watch.json")
    }

    /// Returns the document of the latest start of a new session.
    pub fn session_start(&self) -> JsonDocument<SessionStart> {
        self.document_with_backup("session.json")
    }

    /// Returns the document of the hook's state for `session_id`.
    pub fn hook_state(&self, session_id: &str) -> JsonDocument<HookSessionState> {
        self.document(&format!("sessions/{}.json", Digest::from_bytes(session_id).as_short_str()))
    }

    /// Returns the document of the wakeup waiter for `session_id`.
    pub fn waiter(&self, session_id: &str) -> JsonDocument<WakeupWaiter> {
        self.document(&format!(
            "sessions/{}-waiter.json",
            Digest::from_bytes(session_id).as_short_str()
        ))
    }

    /// Deletes all but the newest `MAX_SESSION_FILES` session files.
    pub fn prune_sessions(&self) {
        prune_oldest_files(&self.directory.join("sessions"), MAX_SESSION_FILES);
    }

    /// Returns the document of the check results.
    pub(super) fn results_document(&self) -> JsonDocument<Vec<CheckResult>> {
        self.document_with_backup("results.json")
    }

    /// Returns the document of the manifest with `fingerprint`.
    pub fn tree_manifest(&self, fingerprint: &Digest) -> JsonDocument<TreeManifest> {
        self.document(&format!(
            "trees/{}.json",
            Digest::from_bytes(fingerprint.as_str()).as_short_str()
        ))
    }

    /// Returns the directory to which `sweep` moves leftovers, preserving their relative paths.
    pub fn trash_directory(&self) -> PathBuf {
        self.directory.join("trash")
    }

    /// Creates the store's directory with its `.gitignore`.
    pub fn create_directory(&self) -> Result<()> {
        create_ignored_directory(&self.directory)
    }

    /// Prepares and returns the directory for temporary files that are renamed into the work tree.
    pub fn prepare_staging_directory(&self) -> Result<&Path> {
        self.create_directory()?;
        remove_stale_temp_files(&self.directory);
        Ok(&self.directory)
    }
}

/// Deletes all but the `max_count` most recently modified files in `directory`.
pub(super) fn prune_oldest_files(directory: &Path, max_count: usize) {
    let mut files: Vec<PathBuf> =
        list_directory(directory).iter().map(|name| directory.join(name)).collect();
    if files.len() > max_count && !directory.is_symlink() {
        files.sort_by_cached_key(|file| std::cmp::Reverse(get_modified_time(file)));
        for file in &files[max_count..] {
            _ = std::fs::remove_file(file);
        }
    }
}
