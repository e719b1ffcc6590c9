//! Temporary directories. If the owner is killed, the next process that creates one removes them.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::util::parallel::map_in_parallel;

const TEMP_DIR_PREFIX: &str = "countersign-scratch-";

/// An owner-only temporary directory that is locked while in use and removed on drop.
pub struct LockedTempDir {
    path: PathBuf,
    _lock: File,
}

impl LockedTempDir {
    /// Creates the directory in the system's temporary directory.
    pub fn new() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    /// Creates the directory in `parent`.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let parent = parent.canonicalize()?;
        remove_abandoned_temp_dirs(&parent)?;

        // Rename to the prefix only after locking, so that no other process sees it as abandoned.
        let unlocked = tempfile::Builder::new()
            .prefix(".")
            .rand_bytes(10)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&parent)?;
        let lock = File::open(&unlocked)?;
        lock.lock()?;

        let random_name = unlocked.path().file_name().unwrap_or_default().to_string_lossy();
        let path = parent.join(format!("{TEMP_DIR_PREFIX}{}", random_name.trim_start_matches('.')));
        fs::rename(&unlocked, &path)?;
        Ok(Self { path, _lock: lock })
    }

    /// Returns the directory's canonical path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for LockedTempDir {
    fn drop(&mut self) {
        // A project copy has many files, so subtrees are removed in parallel.
        map_in_parallel(&partition_subtrees(&self.path), 4, |directory| {
            fs::remove_dir_all(directory).is_ok()
        });

        // The next run treats any remainder as abandoned and retries.
        _ = force_remove_directory(&self.path);
    }
}

/// Returns the first level of directories below `root` with enough entries. Follows no symlink.
fn partition_subtrees(root: &Path) -> Vec<PathBuf> {
    const MIN_SUBTREE_COUNT: usize = 16;

    let mut level = vec![root.to_owned()];
    while (1..MIN_SUBTREE_COUNT).contains(&level.len()) {
        let entries = level.iter().flat_map(fs::read_dir).flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        level = directories.map(|entry| entry.path()).collect();
    }
    level
}

fn remove_abandoned_temp_dirs(parent: &Path) -> io::Result<()> {
    let user_id = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent)?.flatten() {
        let is_owned_temp_dir = entry.file_name().to_string_lossy().starts_with(TEMP_DIR_PREFIX)
            && entry
                .metadata()
                .is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user_id);
        if is_owned_temp_dir
            && File::open(entry.path()).is_ok_and(|directory| directory.try_lock().is_ok())
        {
            _ = force_remove_directory(&entry.path());
        }
    }
    Ok(())
}

/// Removes `directory` recursively, even if a command made parts of it read-only.
pub fn force_remove_directory(directory: &Path) -> io::Result<()> {
    fs::remove_dir_all(directory).or_else(|_| {
        fs::set_permissions(directory, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(directory)?.flatten() {
            if entry.file_type()?.is_dir() {
                force_remove_directory(&entry.path())?;
            }
        }
        fs::remove_dir_all(directory)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abandoned_directory_is_removed_and_locked_directory_is_retained() {
        let parent = tempfile::tempdir().unwrap();
        let in_use = LockedTempDir::new_in(parent.path()).unwrap();
        let abandoned = parent.path().join(format!("{TEMP_DIR_PREFIX}killed"));
        fs::create_dir_all(abandoned.join("copy")).unwrap();

        drop(LockedTempDir::new_in(parent.path()).unwrap());

        let remaining: Vec<_> =
            fs::read_dir(&parent).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(remaining, [in_use.path()]);
    }

    #[test]
    fn parallel_removal_does_not_follow_symlinks() {
        let parent = tempfile::tempdir().unwrap();
        let outside = parent.path().join("outside");
        fs::create_dir_all(outside.join("kept")).unwrap();

        let scratch = LockedTempDir::new_in(parent.path()).unwrap();
        let path = scratch.path().to_owned();
        std::os::unix::fs::symlink(&outside, path.join("link")).unwrap();
        for number in 0..40 {
            fs::create_dir_all(path.join(format!("copy/{number}/inner"))).unwrap();
        }
        drop(scratch);

        assert!(!path.exists() && outside.join("kept").exists());
    }
}
