//! Reads when the files that differ from the session baseline last changed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::monitor::journal::FileChangeTime;
use crate::project::snapshot::ProjectSnapshot;
use crate::project::workspace::Workspace;
use crate::util::time::UnixMillis;

/// The kernel stamps files from a clock that lags by up to one scheduler tick.
const CLOCK_TICK_MILLIS: i64 = 4;
/// The resolution assumed of a file system that stores no fraction of a second.
const COARSE_RESOLUTION_MILLIS: i64 = 2000;

/// Returns the change time of each changed file, of the list, and of `HEAD` if it has moved.
pub fn read_change_times(workspace: &Workspace, snapshot: &ProjectSnapshot) -> Vec<FileChangeTime> {
    let state = &snapshot.state;
    let changes =
        snapshot.history.as_ready().into_iter().flat_map(|history| &history.session.changes);
    // Git may ignore the list.
    let paths = changes.map(|change| &change.path).chain(&state.list.path);
    let mut times: Vec<FileChangeTime> =
        paths.filter_map(|path| read_change_time(workspace.root(), path)).collect();

    let has_head_moved = state
        .current_worktree
        .session_start
        .as_ref()
        .is_some_and(|start| start.commit.as_ref() != state.head());
    if has_head_moved && let Some(directories) = &workspace.location.git_dirs {
        times.extend(read_change_time(&directories.git_dir, "logs/HEAD"));
    }
    times
}

/// Reads the inode change time, which `mv`, `cp -p` and `touch -d` cannot set back. A deleted file
/// gets that of its nearest existing directory.
fn read_change_time(root: &Path, path: &str) -> Option<FileChangeTime> {
    let metadata = root.join(path).ancestors().find_map(|path| path.symlink_metadata().ok())?;
    let earliest =
        UnixMillis::from_seconds(metadata.ctime()).add_millis(metadata.ctime_nsec() / 1_000_000);
    let resolution =
        if metadata.ctime_nsec() == 0 { COARSE_RESOLUTION_MILLIS } else { CLOCK_TICK_MILLIS };
    Some(FileChangeTime {
        path: path.to_owned(),
        earliest,
        latest: earliest.add_millis(resolution),
    })
}
