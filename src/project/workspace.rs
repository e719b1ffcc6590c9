//! The workspace: a project's location, stores and git handle, and the user's directories.

use std::path::{Path, PathBuf};

use crate::clients::adapters::CLIENT_ADAPTERS;
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, read_text_or_none, resolve_path};
use crate::git::discovery::{discover_repository, iter_ancestor_locations};
use crate::git::object_id::ObjectId;
use crate::git::subprocess::Git;
use crate::monitor::messages::AgentInbox;
use crate::store::local::LocalStore;
use crate::store::reviewer::{RepositorySettings, ReviewerStore};
use crate::util::paths::{PROJECT_ID_FILE, RepoLocation, SHARED_DIR, UserDirs};

/// The command-line options that override the config.
#[derive(Clone, Debug, Default)]
pub struct CliOverrides {
    pub features: Option<String>,
    pub progress: Option<String>,
    pub since: Option<String>,
}

/// A project as opened by one user.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub dirs: UserDirs,
    pub location: RepoLocation,
    pub overrides: CliOverrides,
    /// The commit of `--since`, resolved once so that `HEAD~1` does not move as the agent commits.
    pub since_commit: Option<ObjectId>,
    pub reviewer_store: ReviewerStore,
    pub local_store: LocalStore,
    pub git: Git,
}

impl Workspace {
    /// Opens the project that contains `start`. Paths in `overrides` are relative to `start`.
    ///
    /// Stores that an earlier release wrote are migrated first.
    pub fn open(dirs: UserDirs, start: &Path, mut overrides: CliOverrides) -> Result<Self> {
        if !start.is_dir() {
            return Err(Error::input(
                format!("{} is not a folder", start.display()),
                "Name a project's folder.",
            ));
        }

        let location = discover_repository(start);
        for path in [&mut overrides.features, &mut overrides.progress].into_iter().flatten() {
            let from_start = start.join(&*path);
            let full_path = if from_start.exists() || !location.root.join(&*path).exists() {
                from_start
            } else {
                location.root.join(&*path)
            };
            let full_path = resolve_path(full_path.parent().unwrap_or(&full_path))
                .join(full_path.file_name().unwrap_or_default());
            *path = full_path
                .strip_prefix(&location.root)
                .unwrap_or(&full_path)
                .to_string_lossy()
                .into_owned();
        }

        let workspace = Self { overrides, ..Self::from_location(dirs, location) };
        workspace.migrate_stores();
        let Some(name) = &workspace.overrides.since else { return Ok(workspace) };
        match workspace.git.resolve_commit(name)? {
            Some(commit) => Ok(Self { since_commit: Some(commit), ..workspace }),
            None => Err(Error::input(
                format!("--since {name} names no commit"),
                "Give a commit, branch or tag; in a shallow clone, run `git fetch --unshallow` \
                 first.",
            )),
        }
    }

    /// Creates a workspace for `location` without overrides or store migration.
    pub(super) fn from_location(dirs: UserDirs, location: RepoLocation) -> Self {
        Self {
            reviewer_store: ReviewerStore::new(&dirs, &location)
                .or_orphaned_store(|| read_project_id_file(&location.root)),
            local_store: LocalStore::new(&location),
            git: Git::new(&location.root),
            since_commit: None,
            overrides: CliOverrides::default(),
            dirs,
            location,
        }
    }

    /// Finds the guarded project that contains `start`, and its repository settings if they are
    /// readable. Spawns no process.
    pub fn find_guarded(
        dirs: &UserDirs,
        start: &Path,
    ) -> Option<(Self, Option<RepositorySettings>)> {
        iter_ancestor_locations(&resolve_path(start)).find_map(|location| {
            let has_shared_directory = location.root.join(SHARED_DIR).is_dir();
            let workspace = (has_shared_directory || location.git_dirs.is_some())
                .then(|| Self::from_location(dirs.clone(), location))?;
            // Unreadable settings still show that the project is registered.
            let repository = workspace.reviewer_store.repository_settings().read();
            let is_listed = repository.as_ref().map_or(true, |repository| {
                repository.as_ref().is_some_and(|repository| repository.is_guarded)
            });
            // A corrupt store must not disable the guard. It is reported as a health issue.
            (has_shared_directory || is_listed).then(|| (workspace, repository.ok().flatten()))
        })
    }

    /// Returns the workspace as if `--since` had specified `commit`.
    pub fn with_baseline(mut self, commit: &ObjectId) -> Self {
        (self.overrides.since, self.since_commit) = (Some(commit.0.clone()), Some(commit.clone()));
        self
    }

    /// Returns the project's root directory.
    pub fn root(&self) -> &Path {
        &self.location.root
    }

    /// Joins `relative_path` to the project root.
    pub fn join_path(&self, relative_path: &str) -> PathBuf {
        self.location.root.join(relative_path)
    }

    /// Reads the project id, or returns `None` if it is missing, empty or unreadable.
    pub fn read_project_id(&self) -> Option<String> {
        read_project_id_file(self.root())
    }

    /// Returns an error unless the project is in a git repository.
    pub fn require_repository(&self) -> Result<()> {
        match self.location.git_dirs {
            Some(_) => Ok(()),
            None => Err(Error::input(
                format!("{} is not in a git repository", self.root().display()),
                "Run `git init` there, or name a project with -C.",
            )),
        }
    }

    /// Loads the reviewer's pause and notes, from the local mirror if their store is not visible.
    pub fn load_inbox(&self) -> Result<AgentInbox> {
        match (self.reviewer_store.inbox().read()?, self.reviewer_store.shared_inbox().read()?) {
            (None, None) => self.local_store.inbox_mirror().read_or_default(),
            (worktree_inbox, shared_inbox) => {
                let worktree_inbox = worktree_inbox.unwrap_or_default();
                let shared_inbox = shared_inbox.unwrap_or_default();
                Ok(AgentInbox {
                    pause: shared_inbox.pause.or(worktree_inbox.pause),
                    notes: worktree_inbox.notes,
                    persistent_notes: shared_inbox.persistent_notes,
                })
            }
        }
    }

    /// Lists every file that holds, or held, one of the reviewer's keys.
    pub fn list_key_files(&self) -> Vec<PathBuf> {
        // A corrupt identity is reported as a health issue. The guard also adds the current key
        // from the repository settings.
        let recorded = self
            .reviewer_store
            .identity()
            .read_or_default()
            .into_iter()
            .flat_map(|identity| identity.keys.into_values());

        let mut files: Vec<PathBuf> =
            recorded.chain([self.reviewer_store.default_key_path()]).collect();
        files.sort();
        files.dedup();
        files
    }

    /// Returns the path of git's global ignore file.
    pub fn global_ignore_file(&self) -> PathBuf {
        self.git
            .excludes_file()
            .map_or_else(|| self.dirs.xdg_config.join("git/ignore"), |file| self.join_path(&file))
    }

    /// Lists the files outside the repository whose changes the TUI must show.
    pub fn list_hook_config_files(&self) -> Vec<PathBuf> {
        let mut files = vec![self.dirs.binary_path.clone()];
        for adapter in CLIENT_ADAPTERS {
            files.push(adapter.user_hook_file(&self.dirs));
            files.extend(adapter.disabling_settings_files(&self.dirs, self.root()));
            files.extend(adapter.other_user_files(&self.dirs));
        }

        // The home directory changes too often to watch, and the user cannot change system
        // directories.
        files.retain(|file| {
            file.parent() != Some(&self.dirs.home)
                && !file.starts_with("/etc")
                && !file.starts_with("/Library")
        });
        files
    }
}

/// Reads the project id. No record verifies without it, so an unreadable id grants nothing.
fn read_project_id_file(root: &Path) -> Option<String> {
    let text = read_text_or_none(&root.join(PROJECT_ID_FILE), SizeLimit::CONFIG)?;
    Some(text.trim().to_owned()).filter(|id| !id.is_empty())
}
