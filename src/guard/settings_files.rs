//! Applies the changes that `init` and `uninstall` make to the user's files, and records them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::clients::hook_config::change::SettingsFileChange;
use crate::error::{Error, Result};
use crate::fs::{
    SizeLimit, build_io_error, compute_stat_signature, read_bytes, resolve_path, write_atomic,
};
use crate::project::workspace::Workspace;

/// The stat signatures of the files from which a change was planned. A client or an editor may
/// write one of them during a prompt.
#[derive(Default)]
pub struct FileSignatures(BTreeMap<PathBuf, String>);

impl FileSignatures {
    /// Records the current signature of each of `paths` that has none yet.
    pub fn add_paths(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            self.0.entry(path).or_insert_with_key(|path| compute_stat_signature(path));
        }
    }

    /// Returns an error if any of the files has changed.
    pub fn require_unchanged(&self) -> Result<()> {
        match self.0.iter().find(|(path, signature)| compute_stat_signature(path) != **signature) {
            None => Ok(()),
            Some((path, _)) => Err(Error::refused(
                format!("{} was edited meanwhile, so nothing was changed", path.display()),
                "Run the command again.",
            )),
        }
    }
}

/// Applies the `changes` of `init`. The record is written first, so every addition is recorded.
pub(super) fn apply_install(workspace: &Workspace, changes: &[SettingsFileChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }

    let records = changes.iter().map(|change| (resolve_path(&change.path), change.record.clone()));
    workspace.reviewer_store.install_record().update(|stored| stored.extend(records))?;
    changes.iter().try_for_each(SettingsFileChange::apply)
}

/// Applies the `changes` of `uninstall`, and removes the empty directories that `init` created.
pub(super) fn apply_uninstall(workspace: &Workspace, changes: &[SettingsFileChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }

    changes.iter().try_for_each(SettingsFileChange::apply)?;
    let directories: BTreeSet<&PathBuf> =
        changes.iter().flat_map(|change| &change.record.created_directories).collect();
    for directory in directories.into_iter().rev() {
        // This fails for a directory that is not empty.
        _ = fs::remove_dir(directory);
    }

    workspace.reviewer_store.install_record().update(|stored| {
        for change in changes {
            stored.remove(&resolve_path(&change.path));
        }
    })
}

/// Moves the records of a project whose git directory was renamed from `old_git` to `new_git`.
pub(super) fn move_records(workspace: &Workspace, old_git: &Path, new_git: &Path) -> Result<()> {
    let Some((old_root, new_root)) = old_git.parent().zip(new_git.parent()) else { return Ok(()) };
    let move_path = |path: PathBuf| match path.strip_prefix(old_root) {
        Ok(relative) if !path.exists() => new_root.join(relative),
        _ => path,
    };

    workspace.reviewer_store.install_record().update(|stored| {
        for (path, mut record) in std::mem::take(stored) {
            record.created_directories =
                record.created_directories.into_iter().map(move_path).collect();
            stored.insert(move_path(path), record);
        }
    })
}

/// Adds the project's settings `file` to `.git/info/exclude`, or removes that entry. If it were
/// committed, it would block a teammate who lacks the program.
pub(super) fn set_git_excluded(workspace: &Workspace, file: &str, is_excluded: bool) -> Result<()> {
    let Some(git) = &workspace.location.git_dirs else { return Ok(()) };
    let path = git.common_dir.join("info/exclude");
    let bytes = read_bytes(&path, SizeLimit::CONFIG)
        .map_err(|error| build_io_error("read", &path, &error))?;
    let mut bytes = bytes.unwrap_or_default();

    // The comment marks the entry as written by countersign.
    let entry = format!("# countersign\n{file}\n");
    let is_listed = String::from_utf8_lossy(&bytes).lines().any(|line| line == file);
    match memmem::find(&bytes, entry.as_bytes()) {
        Some(start) if !is_excluded => drop(bytes.drain(start..start + entry.len())),
        None if is_excluded && !is_listed => {
            if bytes.last().is_some_and(|byte| *byte != b'\n') {
                bytes.push(b'\n');
            }
            bytes.extend(entry.bytes());
        }
        _ => return Ok(()),
    }
    write_atomic(&path, bytes)
}
