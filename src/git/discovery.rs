//! Locates repositories and worktrees, and queries their state. Discovery does not spawn git,
//! because the hook runs it before every tool call.

use std::path::{Path, PathBuf};

use super::object_id::ObjectId;
use super::subprocess::Git;
use crate::error::Result;
use crate::fs::{SizeLimit, list_directory, read_text_or_none, resolve_path};
use crate::project::snapshot::CheckoutState;
use crate::util::paths::{GitDirs, RepoLocation};

/// Returns the innermost repository that contains `start`, or `start` itself if there is none.
pub fn discover_repository(start: &Path) -> RepoLocation {
    let start = resolve_path(start);
    iter_ancestor_locations(&start).find(|location| location.git_dirs.is_some()).unwrap_or(
        RepoLocation { root: start.clone(), start_directory: String::new(), git_dirs: None },
    )
}

/// Returns `start` and each of its ancestor directories as a candidate project root.
pub fn iter_ancestor_locations(start: &Path) -> impl Iterator<Item = RepoLocation> {
    start.ancestors().map(move |root| RepoLocation {
        root: root.to_owned(),
        start_directory: start
            .strip_prefix(root)
            .map(|relative_path| relative_path.to_string_lossy().into_owned())
            .unwrap_or_default(),
        git_dirs: find_git_dirs(root),
    })
}

fn find_git_dirs(root: &Path) -> Option<GitDirs> {
    let dot_git = root.join(".git");
    let read_pointer_file = |file: &Path| read_text_or_none(file, SizeLimit::CONFIG);
    if dot_git.metadata().ok()?.is_dir() {
        return dot_git
            .join("HEAD")
            .exists()
            .then(|| GitDirs { git_dir: dot_git.clone(), common_dir: dot_git });
    }

    let git_dir =
        resolve_path(&root.join(read_pointer_file(&dot_git)?.strip_prefix("gitdir:")?.trim()));
    let common_dir = read_pointer_file(&git_dir.join("commondir")).map_or_else(
        || git_dir.clone(),
        |common_dir| resolve_path(&git_dir.join(common_dir.trim())),
    );
    Some(GitDirs { git_dir, common_dir })
}

/// Returns the existing worktrees of the repository, the main worktree first.
pub fn list_worktree_locations(dirs: &GitDirs) -> Vec<RepoLocation> {
    const MAX_WORKTREES: usize = 64;

    let main_root =
        dirs.common_dir.parent().filter(|_| dirs.common_dir.ends_with(".git")).map(Path::to_owned);
    let linked_roots =
        list_directory(&dirs.common_dir.join("worktrees")).into_iter().filter_map(|name| {
            let worktree_git_dir = dirs.common_dir.join("worktrees").join(name);
            let dot_git = worktree_git_dir.join(
                read_text_or_none(&worktree_git_dir.join("gitdir"), SizeLimit::CONFIG)?.trim(),
            );
            Some(resolve_path(dot_git.parent()?))
        });

    let build_location = |root: PathBuf| {
        let git_dirs =
            find_git_dirs(&root).filter(|git_dirs| git_dirs.common_dir == dirs.common_dir)?;
        Some(RepoLocation { root, start_directory: String::new(), git_dirs: Some(git_dirs) })
    };
    main_root
        .into_iter()
        .chain(linked_roots)
        .filter_map(build_location)
        .take(MAX_WORKTREES)
        .collect()
}

/// Reads `HEAD`, the current branch and any operation in progress, such as a rebase.
pub fn read_checkout_state(git: &Git, dirs: &GitDirs) -> Result<CheckoutState> {
    const OPERATIONS: [(&str, &str); 5] = [
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];

    let pending_operation = OPERATIONS
        .iter()
        .find(|(file, _)| dirs.git_dir.join(file).exists())
        .map(|(_, pending_operation)| *pending_operation);

    let parse_branch = |name: &str| name.trim().strip_prefix("refs/heads/").map(str::to_owned);
    match git.run_for_text(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]) {
        Ok(output) => {
            let mut lines = output.lines();
            Ok(CheckoutState {
                head: lines.next().map(|id| ObjectId(id.to_owned())),
                branch: lines.next().and_then(parse_branch),
                pending_operation,
            })
        }
        // Either there are no commits yet, or `symbolic-ref` also fails and reports the cause.
        Err(_) => Ok(CheckoutState {
            head: None,
            branch: parse_branch(&git.run_for_text(&["symbolic-ref", "HEAD"])?),
            pending_operation,
        }),
    }
}

impl Git {
    /// Returns the paths of the existing worktrees, as git lists them.
    pub fn list_worktrees(&self) -> Result<Vec<PathBuf>> {
        let listing = self.run_for_text(&["worktree", "list", "--porcelain", "-z"])?;
        let paths = listing
            .split('\0')
            .filter_map(|line| line.strip_prefix("worktree "))
            .map(PathBuf::from);
        Ok(paths.filter(|path| path.join(".git").exists()).collect())
    }

    /// Returns the output of `git version` if git is older than the minimum supported version.
    pub fn find_unsupported_version(&self) -> Result<Option<String>> {
        const MIN_VERSION: [u32; 2] = [2, 36];
        let version = self.run_for_text(&["version"])?;
        let numbers = version.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
        Ok(numbers.take(2).lt(MIN_VERSION).then_some(version))
    }

    /// Returns `user.email`. Errors are ignored, because the signer name has a fallback.
    pub fn user_email(&self) -> Option<String> {
        self.run_for_text(&["config", "user.email"]).ok().filter(|email| !email.is_empty())
    }

    /// Returns `core.excludesFile` for the watcher. Errors are left for `git status` to report.
    pub fn excludes_file(&self) -> Option<String> {
        self.run_for_text(&["config", "--path", "core.excludesFile"]).ok()
    }

    /// Returns the empty blob's id in the repository's object format, even without commits.
    pub fn empty_blob_id(&self) -> Result<ObjectId> {
        self.run_for_text(&["hash-object", "--stdin"]).map(ObjectId)
    }

    /// Returns whether git tracks `path`.
    pub fn is_tracked(&self, path: &str) -> Result<bool> {
        Ok(!self.run_for_text(&["ls-files", "--", path])?.is_empty())
    }
}
