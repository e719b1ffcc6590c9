//! Finds the untracked files that predate the review baseline. Git reports each untracked file as
//! added, however old it is.

use std::collections::{BTreeSet, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::fs::get_modified_time;
use crate::git::object_id::{FileChange, ObjectId};
use crate::history::baseline::{Baseline, BaselineSource};
use crate::history::revision_loader::ContentReader;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::util::time::UnixMillis;

/// Returns the untracked paths that existed at `baseline`, or when `init` ran. `changes` lead from
/// the baseline to the work tree.
pub fn find_preexisting_files(
    contents: &ContentReader,
    state: &ProjectState,
    baseline: &Baseline,
    changes: &[FileChange],
) -> BTreeSet<String> {
    let workspace = contents.workspace;
    let tree = contents.tree;
    if tree.untracked.is_empty() {
        return BTreeSet::new();
    }

    // A file that is saved by rename has new times, so `init` also records names. The record is
    // advisory: without it, the times decide.
    let recorded =
        workspace.reviewer_store.preexisting_files().read_or_default().unwrap_or_default();
    let init_time = state.setup.as_ref().map(|setup| setup.timestamp);
    let cutoff = get_baseline_time(workspace, baseline).max(init_time);
    let replaced_blobs: HashSet<&ObjectId> =
        changes.iter().filter_map(|change| Some(&change.old.as_ref()?.id)).collect();

    let predates_cutoff = |path: &str| {
        // `sed -i.bak` and `patch` rename a tracked file to its backup, which keeps the old times.
        let is_backup =
            tree.manifest.get(path).is_some_and(|blob| replaced_blobs.contains(&blob.id));
        let metadata = workspace.join_path(path).symlink_metadata().ok();
        metadata.zip(cutoff).is_some_and(|(metadata, cutoff)| match is_backup {
            true => UnixMillis::from_unix_parts(metadata.ctime(), metadata.ctime_nsec()) <= cutoff,
            false => get_earliest_time(&metadata) <= cutoff,
        })
    };
    let untracked = tree.untracked.iter();
    untracked.filter(|path| recorded.contains(*path) || predates_cutoff(path)).cloned().collect()
}

/// Returns when the baseline was set; with no commits, when the repository was created.
fn get_baseline_time(workspace: &Workspace, baseline: &Baseline) -> Option<UnixMillis> {
    let git_directory = &workspace.location.git_dirs.as_ref()?.common_dir;
    let Some((commit, time)) = baseline.commit.as_ref().zip(baseline.timestamp) else {
        let creation_time = git_directory.metadata().ok().as_ref().map(get_earliest_time);
        return baseline.timestamp.or(creation_time);
    };
    if matches!(baseline.source, BaselineSource::Stamp(..)) || time.0 % 1000 != 0 {
        return Some(time);
    }

    // Commit times are truncated to seconds. A loose object's mtime has the exact time.
    let (prefix, rest) = commit.0.split_at_checked(2)?;
    let object_path = git_directory.join("objects").join(prefix).join(rest);
    Some(get_modified_time(&object_path).map_or(time.add_millis(1000), |written| written.max(time)))
}

/// Returns the earliest time at which the file is known to have existed.
fn get_earliest_time(metadata: &Metadata) -> UnixMillis {
    let modified = UnixMillis::from_unix_parts(metadata.mtime(), metadata.mtime_nsec());
    let to_time = |time: SystemTime| {
        let millis = time.duration_since(UNIX_EPOCH).ok()?.as_millis();
        // Some file systems report the epoch for a creation time that they do not store.
        i64::try_from(millis).ok().filter(|millis| *millis > 0).map(UnixMillis)
    };
    metadata.created().ok().and_then(to_time).map_or(modified, |created| created.min(modified))
}
