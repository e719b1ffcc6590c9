//! Manages the watched directories and classifies their events. Files are never watched directly,
//! since a watch on a file stops reporting when the file is replaced.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::ModifyKind;
use notify::{ErrorKind, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::event::ReloadScope;
use crate::fs::{TEMP_FILE_PREFIX, resolve_path};
use crate::util::paths::{CLIENT_WORKTREES_DIR, LOCAL_DIR, RepoLocation};

type NotifyHandler = Arc<dyn Fn(notify::Result<Event>) + Send + Sync>;

/// The set of watched directories, and the watcher that they are registered with.
pub struct WatchedDirectories {
    location: RepoLocation,
    handler: NotifyHandler,
    watcher: Option<RecommendedWatcher>,
    failure_reason: Option<String>,
    store_directories: Vec<PathBuf>,
    ignore_file: PathBuf,
    followed_files: Vec<PathBuf>,
    included_directories: Vec<PathBuf>,
    watched: BTreeSet<PathBuf>,
    /// Changes since the last `register_pending_watches`: the created directories, whether one was
    /// removed, and whether git's ignore rules may have changed.
    created_directories: BTreeSet<PathBuf>,
    has_lost_watches: bool,
    has_new_ignore_rules: bool,
    /// On macOS each watch restarts a shared stream, and few are allowed. These roots are watched
    /// recursively instead, and events from directories that are not in `watched` are dropped.
    recursive_roots: Vec<PathBuf>,
}

impl WatchedDirectories {
    /// Creates an empty set. [`Self::reset_watches`] registers the watches.
    pub fn new(
        location: RepoLocation,
        store_directories: Vec<PathBuf>,
        ignore_file: PathBuf,
        handler: NotifyHandler,
    ) -> Self {
        Self {
            recursive_roots: if cfg!(target_os = "macos") {
                list_recursive_roots(&location)
            } else {
                Vec::new()
            },
            location,
            handler,
            watcher: None,
            failure_reason: None,
            store_directories,
            ignore_file: resolve_path(&ignore_file),
            followed_files: Vec::new(),
            included_directories: Vec::new(),
            watched: BTreeSet::new(),
            created_directories: BTreeSet::new(),
            has_lost_watches: false,
            has_new_ignore_rules: false,
        }
    }

    /// Returns the reason why a directory could not be watched, if any.
    pub fn failure_reason(&self) -> Option<&str> {
        self.failure_reason.as_deref()
    }

    /// Watches the parent directories of `files`, even if git ignores them.
    pub fn follow_files(&mut self, files: Vec<PathBuf>) {
        self.followed_files = files;
        self.watch_explicit_directories();
    }

    /// Watches `directories` even if git ignores them. Returns whether any watch was added.
    pub fn include_directories(&mut self, directories: Vec<PathBuf>) -> bool {
        let previous_count = self.watched.len();
        self.included_directories = directories;
        self.watch_explicit_directories();
        self.watched.len() > previous_count
    }

    /// Removes all watches and registers them again.
    pub fn reset_watches(&mut self) {
        self.failure_reason = None;
        if self.watcher.is_none() {
            let handler = self.handler.clone();
            let kinds = notify::EventKindMask::CORE;
            let config = notify::Config::default().with_event_kinds(kinds);
            match RecommendedWatcher::new(move |event| handler(event), config) {
                Ok(watcher) => self.watcher = Some(watcher),
                Err(error) => self.failure_reason = Some(describe_watch_error(&error)),
            }
        }

        for directory in std::mem::take(&mut self.watched) {
            if let Some(watcher) = &mut self.watcher {
                _ = watcher.unwatch(&directory);
            }
        }
        self.watch_explicit_directories();
        self.watch_trees(BTreeSet::from([self.location.root.clone()]));
    }

    /// Registers the watches that the events since the last call have made necessary.
    pub fn register_pending_watches(&mut self) {
        let created_directories = std::mem::take(&mut self.created_directories);
        let has_lost_watches = std::mem::take(&mut self.has_lost_watches);
        if std::mem::take(&mut self.has_new_ignore_rules) {
            self.reset_watches();
        } else if has_lost_watches || !created_directories.is_empty() {
            self.watch_explicit_directories();
            self.watch_trees(created_directories);
        }
    }

    /// Records which watches `event` affects, and returns the reload that it requires, if any.
    pub fn handle_event(&mut self, event: Event) -> Option<ReloadScope> {
        let is_content_change =
            matches!(event.kind, EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)));
        let mut reload_scope = None;

        for path in event.paths {
            let Some(path_scope) = self.classify_path(&path) else { continue };

            reload_scope = reload_scope.max(Some(path_scope));
            self.has_new_ignore_rules |= path_scope == ReloadScope::Everything
                && ([".gitignore", "info/exclude"].iter().any(|name| path.ends_with(name))
                    || self.ignore_file.starts_with(&path) && !self.watched.contains(&path));

            if !is_content_change {
                // A removed or renamed directory has lost its watch, even if another directory now
                // has its name.
                while let Some(lost_directory) =
                    find_first_descendant(&self.watched, &path).cloned()
                {
                    self.watched.remove(&lost_directory);
                    self.has_lost_watches = true;
                }
                self.created_directories.extend(path.is_dir().then_some(path));
            }
        }

        reload_scope
    }

    fn classify_path(&self, path: &Path) -> Option<ReloadScope> {
        let name = path.file_name()?.to_string_lossy();
        let is_in_git_directory = self
            .location
            .git_dirs
            .iter()
            .any(|git| path.starts_with(&git.common_dir) || path.starts_with(&git.git_dir));

        let is_excluded =
            self.recursive_roots.iter().any(|root| path.starts_with(root) && path != root)
                && !self.watched.contains(path.parent()?)
                || path.ancestors().nth(2) == Some(&self.location.root.join(CLIENT_WORKTREES_DIR));
        // Another worktree's store describes that worktree's agent, not this work tree.
        let is_other_worktree_store = |store: &Path| {
            store.ends_with(LOCAL_DIR) && store.parent() != Some(&self.location.root)
        };

        if path.ancestors().take(2).any(is_other_worktree_store) {
            self.followed_files
                .iter()
                .any(|file| file.starts_with(path))
                .then_some(ReloadScope::Stores)
        } else if is_excluded
            || name.starts_with(TEMP_FILE_PREFIX)
            || is_in_git_directory
                && (name.ends_with(".lock") || name.starts_with("gc.") || name == "FETCH_HEAD")
        {
            None
        } else if path.starts_with(self.location.root.join(LOCAL_DIR)) {
            Some(if name == "session.json" || name == "results.json" {
                ReloadScope::Everything
            } else {
                ReloadScope::Stores
            })
        } else if is_in_git_directory
            || path.starts_with(&self.location.root)
            || self.location.root.starts_with(path)
            || self.ignore_file.starts_with(path)
        {
            Some(ReloadScope::Everything)
        } else {
            // An ancestor that is watched in place of a missing directory, such as the home
            // directory, also reports unrelated paths.
            let mut store_paths = self.store_directories.iter().chain(&self.followed_files);
            store_paths
                .any(|store_path| store_path.starts_with(path) || path.parent() == Some(store_path))
                .then_some(ReloadScope::Stores)
        }
    }

    /// Watches the directories that are required regardless of git's ignore rules.
    fn watch_explicit_directories(&mut self) {
        let root = &self.location.root;
        let mut directories = vec![root.clone(), root.join(LOCAL_DIR)];

        if let Some(git) = &self.location.git_dirs {
            directories.extend([git.git_dir.clone(), git.git_dir.join("reftable")]);
            directories.extend([
                git.common_dir.clone(),
                git.common_dir.join("reftable"),
                git.common_dir.join("info"),
                git.common_dir.join("worktrees"),
            ]);
            let refs = ignore::WalkBuilder::new(git.common_dir.join("refs/heads"))
                .standard_filters(false)
                .build();
            directories
                .extend(refs.flatten().filter(is_directory).map(ignore::DirEntry::into_path));

            // A commit in a submodule replaces the index in the submodule's git directory.
            let mut modules = ignore::WalkBuilder::new(git.git_dir.join("modules"));
            modules.standard_filters(false).filter_entry(|entry| {
                is_directory(entry)
                    && (entry.file_name() == "modules"
                        || !entry.path().with_file_name("HEAD").is_file())
            });
            directories.extend(modules.build().flatten().map(ignore::DirEntry::into_path));
        }

        directories.extend(
            self.followed_files
                .iter()
                .chain([&self.ignore_file])
                .filter_map(|file| Some(file.parent()?.to_owned())),
        );

        directories.extend(
            self.store_directories
                .iter()
                .chain(&self.included_directories)
                .filter(|path| !self.watched.contains(*path))
                .cloned(),
        );

        for directory in directories {
            // For a directory that does not exist yet, its nearest ancestor is watched. A nearer
            // one can be created during registration, hence the loop.
            let find_existing_ancestor =
                || directory.ancestors().find(|ancestor| ancestor.is_dir());
            let mut last_attempt = None;
            while let Some(existing) =
                find_existing_ancestor().filter(|existing| last_attempt != Some(*existing))
            {
                self.watch_directory(existing.to_owned());
                last_attempt = Some(existing);
            }
        }
    }

    /// Watches the trees under `roots`. Ignored directories are never registered, since all of a
    /// user's programs share the watch limit.
    fn watch_trees(&mut self, roots: BTreeSet<PathBuf>) {
        if self.location.git_dirs.is_none() || roots.is_empty() {
            return;
        }

        // Walking from the repository root applies every .gitignore along the path.
        let mut walker = ignore::WalkBuilder::new(&self.location.root);
        walker.hidden(false).ignore(false).filter_entry(move |entry| {
            let path = entry.path();
            // Only the top level of a nested repository's git directory is watched.
            is_directory(entry)
                && path.parent().is_none_or(|parent| !parent.ends_with(".git"))
                && entry.file_name() != LOCAL_DIR
                && !path.ends_with(CLIENT_WORKTREES_DIR)
                && (path.ancestors().any(|ancestor| roots.contains(ancestor))
                    || find_first_descendant(&roots, path).is_some())
        });

        for entry in walker.build().flatten() {
            self.watch_directory(entry.into_path());
        }
    }

    fn watch_directory(&mut self, directory: PathBuf) {
        let recursive_root = self
            .recursive_roots
            .iter()
            .find(|recursive_root| directory.starts_with(recursive_root))
            .cloned();
        if let Some(recursive_root) =
            recursive_root.as_ref().filter(|recursive_root| **recursive_root != directory)
        {
            self.watch_directory(recursive_root.clone());
            self.watched.insert(directory);
            return;
        }

        let mode = if recursive_root.is_some() {
            RecursiveMode::Recursive
        } else {
            RecursiveMode::NonRecursive
        };
        let Some(watcher) = self.watcher.as_mut().filter(|_| !self.watched.contains(&directory))
        else {
            return;
        };
        let Err(error) = watcher.watch(&directory, mode) else {
            self.watched.insert(directory);
            return;
        };

        let is_relevant_error = match error.kind {
            ErrorKind::MaxFilesWatch => true,
            ErrorKind::PathNotFound => false,
            _ => {
                directory.starts_with(&self.location.root) && std::fs::read_dir(&directory).is_ok()
            }
        };
        if is_relevant_error {
            self.failure_reason = Some(describe_watch_error(&error));
        }
    }
}

fn list_recursive_roots(location: &RepoLocation) -> Vec<PathBuf> {
    std::iter::once(location.root.clone())
        .chain(location.git_dirs.iter().map(|git| git.common_dir.clone()))
        .collect()
}

/// Returns the first of `paths` that is `ancestor` or is inside it.
fn find_first_descendant<'a>(paths: &'a BTreeSet<PathBuf>, ancestor: &Path) -> Option<&'a PathBuf> {
    paths.range(ancestor.to_owned()..).next().filter(|path| path.starts_with(ancestor))
}

fn is_directory(entry: &ignore::DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn describe_watch_error(error: &notify::Error) -> String {
    match error.kind {
        ErrorKind::MaxFilesWatch => {
            "the system's watch limit is used up; raise fs.inotify.max_user_watches".into()
        }
        _ => format!("files cannot be watched: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::fs::write_without_fsync;
    use crate::git::discovery::discover_repository;
    use crate::git::objects::init_repository;

    #[test]
    fn recursive_watch_reports_nested_directories_and_drops_ignored_ones() {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path().canonicalize().unwrap();
        init_repository(&root).unwrap();
        for (path, text) in [(".gitignore", "out\n"), ("out/log", ""), ("src/deep/a.rs", "")] {
            write_without_fsync(&root.join(path), text).unwrap();
        }

        let (sender, events) = mpsc::channel();
        let location = discover_repository(&root);
        let handler = Arc::new(move |event| _ = sender.send(event));
        let mut directories =
            WatchedDirectories::new(location.clone(), Vec::new(), root.join("ignore"), handler);
        directories.recursive_roots = list_recursive_roots(&location);
        directories.reset_watches();

        for (path, expected_scope) in
            [("out/log", None), ("src/deep/a.rs", Some(ReloadScope::Everything))]
        {
            std::fs::write(root.join(path), "more").unwrap();
            let mut received_events =
                std::iter::from_fn(|| events.recv_timeout(std::time::Duration::from_secs(60)).ok());
            let event = received_events
                .find_map(|event| event.ok().filter(|event| event.paths == [root.join(path)]));
            assert_eq!(directories.handle_event(event.unwrap()), expected_scope, "{path}");
        }
    }
}
