//! Moves untracked leftovers to a trash and back. It never deletes or touches tracked files.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::is_leftover_name;
use crate::error::Result;
use crate::fs::{build_io_error, list_directory, lock_directory, resolve_path};
use crate::project::report::Leftover;
use crate::project::workspace::Workspace;
use crate::util::paths::SHARED_DIR;

/// Moves the sweepable `leftovers` to the trash and returns their paths. Each sweep uses a new
/// numbered directory, so nothing in the trash is overwritten.
pub fn sweep_leftovers(workspace: &Workspace, leftovers: &[Leftover]) -> Result<Vec<String>> {
    let paths: Vec<String> = leftovers
        .iter()
        .filter(|leftover| leftover.sweepable)
        .map(|leftover| leftover.path.clone())
        .collect();

    if !paths.is_empty() {
        workspace.local_store.create_directory()?;
        let trash = workspace.local_store.trash_directory();
        let _lock = lock_directory(&trash)?;

        let latest =
            list_directory(&trash).iter().filter_map(|name| name.parse::<u32>().ok()).max();
        let batch = trash.join(format!("{:06}", latest.unwrap_or(0).saturating_add(1)));
        for path in &paths {
            move_file(&workspace.join_path(path), &batch.join(path), 0o700)?;
        }
    }

    Ok(paths)
}

/// Restores the trash. Returns the restored paths and the skipped ones, such as existing targets.
pub fn restore_swept_files(workspace: &Workspace) -> Result<(Vec<String>, Vec<String>)> {
    let mut restored = Vec::new();
    let mut skipped = Vec::new();
    let trash = workspace.local_store.trash_directory();
    let root = resolve_path(workspace.root());
    let is_real = !trash.is_symlink();

    for batch in list_directory(&trash)
        .iter()
        .rev()
        .map(|name| trash.join(name))
        .filter(|batch| is_real && !batch.is_symlink())
    {
        let files = ignore::WalkBuilder::new(&batch)
            .standard_filters(false)
            .build()
            .flatten()
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));

        for file in files.map(ignore::DirEntry::into_path).collect::<Vec<PathBuf>>() {
            let path = file.strip_prefix(&batch).unwrap_or(&file).to_string_lossy().into_owned();
            // The agent can write to the trash, so restore only what a sweep could have moved.
            let target = workspace.join_path(&path);
            let target_exists = target.symlink_metadata().is_ok();
            let is_through_a_link = resolve_path(&target) != root.join(&path);
            let is_protected = path.split('/').any(|part| [".git", SHARED_DIR].contains(&part));
            if target_exists || is_through_a_link || is_protected || !is_leftover_name(&path) {
                skipped.push(path);
                continue;
            }

            move_file(&file, &target, 0o777)?;
            for directory in file.ancestors().skip(1).take_while(|directory| *directory != trash) {
                _ = fs::remove_dir(directory);
            }
            restored.push(path);
        }
    }

    Ok((restored, skipped))
}

/// Moves `from` to `to`, and creates missing directories with `directory_mode` less the umask.
fn move_file(from: &Path, to: &Path, directory_mode: u32) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(directory_mode);
    to.parent()
        .map_or(Ok(()), |directory| builder.create(directory))
        .and_then(|()| rename_without_replacing(from, to))
        .map_err(|error| build_io_error("move", from, &error))
}

fn rename_without_replacing(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if to.symlink_metadata().is_err() => {
            fs::rename(from, to)
        }
        result => Ok(result?),
    }
}
