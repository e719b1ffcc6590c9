//! The reviewer's store, in the XDG config and state directories. Only the reviewer's commands
//! write to it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::document::JsonDocument;
use crate::clients::hook_config::status::{ClientId, HookErrorOccurrence};
use crate::error::Result;
use crate::evaluator::evaluation::Evaluation;
use crate::fs::{
    DirectoryLock, SizeLimit, build_io_error, list_directory, lock_directory, read_bytes,
    read_utf8, write_with_mode,
};
use crate::git::object_id::ObjectId;
use crate::guard::install_record::InstallRecord;
use crate::guardrails::rule::{GrandfatheredByGuardrail, Guardrail};
use crate::monitor::messages::AgentInbox;
use crate::plan::identity::FeatureSet;
use crate::project::snapshot::InitRecord;
use crate::proof::evidence::TestSelection;
use crate::stamps::record::LedgerRecord;
use crate::util::digest::Digest;
use crate::util::paths::{RepoLocation, UserDirs};

const REPOSITORY_FILE: &str = "repository.json";

/// The reviewer's signing keys, shared by all projects.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReviewerIdentity {
    pub key_path: Option<PathBuf>,
    /// All current and retired keys with their paths. Stamps by a retired key remain valid.
    pub keys: BTreeMap<String, PathBuf>,
}

/// The reviewer's settings for one local repository.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RepositorySettings {
    pub common_dir: PathBuf,
    /// Pinned, so that another project's ledger cannot be substituted along with its id.
    #[serde(rename = "project")]
    pub project_id: Option<String>,
    pub setup: Option<InitRecord>,
    #[serde(rename = "guarded")]
    pub is_guarded: bool,
    pub clients: BTreeSet<ClientId>,
    pub key_path: Option<PathBuf>,
    /// Teammates' keys, with their names.
    #[serde(rename = "trusted")]
    pub trusted_keys: BTreeMap<String, String>,
    pub consent: BTreeSet<Digest>,
    #[serde(rename = "config")]
    pub accepted_config: Option<String>,
    /// The plan that the reviewer selected.
    #[serde(rename = "list")]
    pub selected_plan: Option<String>,
    /// The ids of the plans that the reviewer stamped, oldest first, excluding JSON lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stamped_plans: Vec<String>,
    /// The guardrails of `accepted_config`, stored so that the hook need not parse the config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guardrails: Vec<Guardrail>,
}

/// The reviewer's store, scoped to one repository and worktree.
#[derive(Clone, Debug)]
pub struct ReviewerStore {
    config_directory: PathBuf,
    state_directory: PathBuf,
    repository_directory: PathBuf,
    worktree_hash: Digest,
}

impl ReviewerStore {
    /// Creates the store for `location` without accessing the file system.
    pub fn new(dirs: &UserDirs, location: &RepoLocation) -> Self {
        let common_directory =
            location.git_dirs.as_ref().map_or(&location.root, |git_dirs| &git_dirs.common_dir);
        let state_directory = dirs.state_directory();
        let repository_directory = state_directory
            .join("repositories")
            .join(Digest::from_bytes(common_directory.as_os_str().as_bytes()).as_short_str());
        Self {
            config_directory: dirs.config_directory(),
            state_directory,
            repository_directory,
            worktree_hash: Digest::from_bytes(location.root.as_os_str().as_bytes()),
        }
    }

    /// Returns this store if it has settings. Otherwise handles a renamed project directory, by
    /// finding the settings that have the same project id and whose directory no longer exists.
    pub fn or_orphaned_store(self, read_project_id: impl FnOnce() -> Option<String>) -> Self {
        if self.repository_directory.join(REPOSITORY_FILE).exists() {
            return self;
        }
        let Some(project_id) = read_project_id() else { return self };

        let is_orphan = |settings: &RepositorySettings| {
            settings.project_id.as_ref() == Some(&project_id) && !settings.common_dir.exists()
        };
        match self.scan_other_repositories().into_iter().find(|(_, settings)| is_orphan(settings)) {
            Some((repository_directory, settings)) => {
                let root = settings.common_dir.parent().unwrap_or(&settings.common_dir);
                Self {
                    repository_directory,
                    worktree_hash: Digest::from_bytes(root.as_os_str().as_bytes()),
                    ..self
                }
            }
            None => self,
        }
    }

    /// Moves an orphaned repository directory to the location of `destination`.
    pub fn move_to(&self, destination: &Self) -> Result<()> {
        if self.repository_directory == destination.repository_directory {
            return Ok(());
        }

        if let Some(inbox) = self.inbox().read()? {
            Self { worktree_hash: destination.worktree_hash.clone(), ..self.clone() }
                .inbox()
                .write(&inbox)?;
        }
        std::fs::rename(&self.repository_directory, &destination.repository_directory)
            .map_err(|error| build_io_error("move", &self.repository_directory, &error))
    }

    /// Returns the default path of the signing key.
    pub fn default_key_path(&self) -> PathBuf {
        self.config_directory.join("key")
    }

    /// Returns the directories whose changes affect this project.
    pub fn watched_directories(&self) -> [PathBuf; 3] {
        [
            self.config_directory.clone(),
            self.repository_directory.clone(),
            self.state_directory.join("stamps"),
        ]
    }

    /// Returns the document of the reviewer's identity.
    pub fn identity(&self) -> JsonDocument<ReviewerIdentity> {
        JsonDocument::new_durable(self.config_directory.join("identity.json"))
    }

    /// Returns the document of this repository's settings.
    pub fn repository_settings(&self) -> JsonDocument<RepositorySettings> {
        JsonDocument::new_durable(self.repository_directory.join(REPOSITORY_FILE))
    }

    /// Returns what `init` added to the clients' settings, for every project of this user.
    pub fn install_record(&self) -> JsonDocument<InstallRecord> {
        JsonDocument::new_durable(self.state_directory.join("install/files.json"))
    }

    /// Returns the errors last observed in this worktree's hook config, by client and cause.
    pub fn hook_config_errors(&self) -> JsonDocument<BTreeMap<String, HookErrorOccurrence>> {
        JsonDocument::new_durable(
            self.repository_directory
                .join(format!("faults-{}.json", self.worktree_hash.as_short_str())),
        )
    }

    /// Returns the paths that were untracked at the first `init` and are named like leftovers.
    pub fn preexisting_files(&self) -> JsonDocument<BTreeSet<String>> {
        JsonDocument::new_durable(self.repository_directory.join("preexisting.json"))
    }

    /// Returns the document of the tests that the reviewer selected for features.
    pub fn test_selections(&self) -> JsonDocument<Vec<TestSelection>> {
        JsonDocument::new_durable(self.repository_directory.join("picks.json"))
    }

    /// Returns the document of the evaluations, oldest first.
    pub fn evaluations(&self) -> JsonDocument<Vec<std::sync::Arc<Evaluation>>> {
        JsonDocument::new_durable(self.repository_directory.join("opinions.json"))
    }

    /// Returns the document of the grandfathered matches, by guardrail.
    pub fn grandfathered_matches(&self) -> JsonDocument<GrandfatheredByGuardrail> {
        JsonDocument::new_durable(self.repository_directory.join("debts.json"))
    }

    /// Returns the settings of the reviewer's other repositories.
    pub fn load_other_repositories(&self) -> Vec<RepositorySettings> {
        self.scan_other_repositories().into_iter().map(|(_, repository)| repository).collect()
    }

    /// Reads the other repositories' settings. Corrupt ones are reported only in their own project.
    fn scan_other_repositories(&self) -> Vec<(PathBuf, RepositorySettings)> {
        let parent_directory = self.state_directory.join("repositories");
        let directories = list_directory(&parent_directory)
            .into_iter()
            .map(|name| parent_directory.join(name))
            .filter(|directory| *directory != self.repository_directory);
        let read_settings = |directory: PathBuf| {
            Some((
                directory.clone(),
                JsonDocument::new_durable(directory.join(REPOSITORY_FILE)).read().ok()??,
            ))
        };
        directories.filter_map(read_settings).collect()
    }

    /// Returns the document of the features that were already done when `init` ran.
    pub fn inherited_features(&self) -> JsonDocument<FeatureSet> {
        JsonDocument::new_durable(self.repository_directory.join("inherited.json"))
    }

    /// Returns the inbox for the pause and the persistent notes, which apply to all worktrees.
    pub fn shared_inbox(&self) -> JsonDocument<AgentInbox> {
        JsonDocument::new_durable(self.repository_directory.join("steering.json"))
    }

    /// Returns the document of the causes passed to the user's `notify_command`, oldest first.
    pub fn sent_notifications(&self) -> JsonDocument<Vec<String>> {
        JsonDocument::new_durable(self.repository_directory.join("notified/causes.json"))
    }

    /// Returns the inbox for this worktree's agent: its notes and any worktree-specific pause.
    pub fn inbox(&self) -> JsonDocument<AgentInbox> {
        JsonDocument::new_durable(
            self.repository_directory
                .join(format!("steering-{}.json", self.worktree_hash.as_short_str())),
        )
    }

    /// Returns the document of the file diffs that the reviewer marked as seen.
    pub fn seen_files(&self) -> JsonDocument<Vec<Digest>> {
        JsonDocument::new_durable(self.repository_directory.join("seen.json"))
    }

    /// Returns the document of the paths in which a stamped tree differed from `commit`, each with
    /// its content digest; `None` for a deletion.
    ///
    /// `key` is the tree's fingerprint, or the record id of the stamp that covered this content.
    pub fn stamped_work(
        &self,
        commit: Option<&ObjectId>,
        key: &Digest,
    ) -> JsonDocument<BTreeMap<String, Option<Digest>>> {
        let name = Digest::from_parts([commit.map_or("", |commit| &commit.0), key.as_str()]);
        JsonDocument::new_durable(
            self.repository_directory.join(format!("work/{}.json", name.as_short_str())),
        )
    }

    /// Stores `bytes` under their digest, and returns the digest.
    pub fn save_content(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::from_bytes(bytes);
        let path = self.content_path(&digest);
        if !path.exists() {
            write_with_mode(&path, bytes, 0o600)?;
        }
        Ok(digest)
    }

    /// Returns the stored content with `digest`.
    pub fn read_content(&self, digest: &Digest) -> std::io::Result<Vec<u8>> {
        read_bytes(&self.content_path(digest), SizeLimit::SOURCE)?
            .ok_or_else(|| std::io::ErrorKind::NotFound.into())
    }

    fn content_path(&self, digest: &Digest) -> PathBuf {
        self.repository_directory.join("work").join(digest.as_str())
    }

    /// Returns all of the reviewer's stamps for `project_id`, from any clone, in ledger format.
    pub fn read_stamps(&self, project_id: &str) -> Result<String> {
        Ok(read_utf8(&self.stamps_path(project_id), SizeLimit::LEDGER)?.unwrap_or_default())
    }

    /// Locks the stamps. Hold it from reading the records until the store and ledger are written.
    pub fn lock_stamps(&self) -> Result<DirectoryLock> {
        lock_directory(&self.state_directory.join("stamps"))
    }

    /// Appends those of `records` that are not yet stored for `project_id`.
    pub fn add_stamps<'a>(
        &self,
        _lock: &DirectoryLock,
        project_id: &str,
        records: impl Iterator<Item = &'a LedgerRecord>,
    ) -> Result<()> {
        let old_text = self.read_stamps(project_id)?;
        let stored_lines: std::collections::HashSet<&str> = old_text.lines().collect();
        let new_lines =
            records.map(|record| record.line.as_str()).filter(|line| !stored_lines.contains(line));
        let text: String =
            old_text.lines().chain(new_lines).flat_map(|line| [line, "\n"]).collect();
        write_with_mode(&self.stamps_path(project_id), text, 0o600)
    }

    /// Moves `corrupt_lines` from the stamps to an adjacent `.damaged` file.
    pub fn quarantine_stamps(
        &self,
        _lock: &DirectoryLock,
        project_id: &str,
        corrupt_lines: &[&str],
    ) -> Result<()> {
        let path = self.stamps_path(project_id);
        let text = self.read_stamps(project_id)?;
        let (quarantined_lines, valid_lines): (Vec<&str>, Vec<&str>) =
            text.split_inclusive('\n').partition(|line| corrupt_lines.contains(&line.trim()));

        let quarantine_path = path.with_extension("damaged");
        let previous_text = read_utf8(&quarantine_path, SizeLimit::LEDGER)?;
        let quarantine_text: String =
            previous_text.iter().map(String::as_str).chain(quarantined_lines).collect();
        write_with_mode(&quarantine_path, quarantine_text, 0o600)?;
        write_with_mode(&path, valid_lines.concat(), 0o600)
    }

    /// Returns the stamps file. `project_id` is hashed because it is untrusted repository content.
    fn stamps_path(&self, project_id: &str) -> PathBuf {
        self.state_directory
            .join(format!("stamps/{}.jsonl", Digest::from_bytes(project_id).as_short_str()))
    }
}
