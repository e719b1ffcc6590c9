//! Detects a file system that sends no events, from its type or from a change that had no event.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::fs::resolve_path;
use crate::util::paths::RepoLocation;

/// Polls a few files to detect changes that the watcher did not report.
pub struct MissedEventMonitor {
    root: PathBuf,
    git_index_path: Option<PathBuf>,
    polled_files: Vec<PolledFile>,
    failure_reason: Option<&'static str>,
}

struct PolledFile {
    path: PathBuf,
    /// The path with symlinks resolved, which an event may report instead of `path`.
    resolved_path: PathBuf,
    signature: Option<MtimeAndSize>,
    /// Whether an event has reported the file, or an ancestor directory, since the last poll.
    has_event: bool,
    has_unreported_change: bool,
}

impl MissedEventMonitor {
    /// Creates a monitor, which starts out failed if `location` is on a network file system.
    pub fn new(location: &RepoLocation) -> Self {
        Self {
            root: location.root.clone(),
            git_index_path: location.git_dirs.as_ref().map(|git| git.git_dir.join("index")),
            polled_files: Vec::new(),
            failure_reason: is_network_file_system(&location.root)
                .then_some("this is a shared file system, which others change unannounced"),
        }
    }

    /// Returns the reason why events are unreliable, if they are.
    pub fn failure_reason(&self) -> Option<&str> {
        self.failure_reason
    }

    /// Polls git's index, and those of `files` that are inside the project, from now on.
    pub fn follow_files(&mut self, files: &[PathBuf]) {
        let create_polled_file = |file: &PathBuf| PolledFile {
            path: file.clone(),
            resolved_path: resolve_path(file),
            signature: read_mtime_and_size(file),
            // Its directory may not be watched yet.
            has_event: true,
            has_unreported_change: false,
        };

        self.polled_files = files
            .iter()
            .filter(|file| file.starts_with(&self.root))
            .chain(&self.git_index_path)
            .map(create_polled_file)
            .collect();
    }

    /// Records that an event was received for `paths`.
    pub fn record_event(&mut self, paths: &[PathBuf]) {
        for file in &mut self.polled_files {
            file.has_event |= paths
                .iter()
                .any(|path| file.path.starts_with(path) || file.resolved_path.starts_with(path));
        }
    }

    /// Polls the files, and returns whether one has changed without an event.
    pub fn poll_unreported_changes(&mut self) -> bool {
        for file in &mut self.polled_files {
            let previous_signature =
                std::mem::replace(&mut file.signature, read_mtime_and_size(&file.path));
            file.has_unreported_change =
                !std::mem::take(&mut file.has_event) && previous_signature != file.signature;
        }
        self.polled_files.iter().any(|file| file.has_unreported_change)
    }

    /// Records a failure if a change still has no event, unless `is_explained` by another cause.
    pub fn confirm_missed_events(&mut self, is_explained: bool) {
        if !is_explained
            && self.polled_files.iter().any(|file| file.has_unreported_change && !file.has_event)
        {
            self.failure_reason = Some("a file changed, and this file system sent no event");
        }
    }
}

type MtimeAndSize = (SystemTime, u64);

/// Reads only the mtime and size: a new hard link changes other metadata, without an event.
fn read_mtime_and_size(file: &Path) -> Option<MtimeAndSize> {
    file.metadata().ok().and_then(|metadata| Some((metadata.modified().ok()?, metadata.len())))
}

#[cfg(target_os = "linux")]
fn is_network_file_system(directory: &Path) -> bool {
    const NFS: u32 = 0x6969;
    const SMB: u32 = 0xfe53_4d42;
    const CIFS: u32 = 0xff53_4d42;
    const FUSE: u32 = 0x6573_5546;
    const PLAN_9: u32 = 0x0102_1997;
    const VIRTUALBOX: u32 = 0x786f_4256;
    const CEPH: u32 = 0x00c3_6400;
    let network_types = [NFS, SMB, CIFS, FUSE, PLAN_9, VIRTUALBOX, CEPH];
    rustix::fs::statfs(directory).is_ok_and(|mount| network_types.contains(&(mount.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_network_file_system(_: &Path) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn symlinks_and_new_hard_links_are_not_reported_as_missed_events() {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path().canonicalize().unwrap();
        let link = root.join("progress.md");
        let target = root.join("log.txt");
        fs::write(&target, "a").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();

        let mut monitor = MissedEventMonitor::new(&RepoLocation {
            root: root.clone(),
            start_directory: String::new(),
            git_dirs: None,
        });
        monitor.follow_files(&[link]);
        assert!(!monitor.poll_unreported_changes());
        fs::hard_link(&target, root.join("copy")).unwrap();

        assert!(!monitor.poll_unreported_changes());
        fs::write(&target, "ab").unwrap();
        monitor.record_event(std::slice::from_ref(&target));
        assert!(!monitor.poll_unreported_changes());
        fs::write(&target, "abc").unwrap();
        assert!(monitor.poll_unreported_changes());
    }
}
