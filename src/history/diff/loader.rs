//! Loads the diff between two states of the project, including uncommitted changes.

use std::collections::{BTreeMap, HashSet};

use super::file_diff::{FilePair, compute_file_diff, detect_renames, mark_moved_blocks};
use super::{Diff, DiffSource};
use crate::checks::coverage::mark_uncovered_lines;
use crate::error::{Error, Result};
use crate::fs::SizeLimit;
use crate::git::manifest::TreeManifest;
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::revision_loader::ContentReader;
use crate::project::snapshot::ProjectSnapshot;
use crate::project::workspace::Workspace;
use crate::stamps::stamped_content::{StampedFile, read_stamped_files};
use crate::util::paths;
use crate::util::paths::LEDGER_FILE;

/// Loads the diff that `source` describes.
pub fn load_diff(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
    source: &DiffSource,
) -> Result<Diff> {
    let tree = snapshot.tree.require_ready()?;
    let contents = ContentReader::new(workspace, tree);
    let read_pair = |change: FileChange| read_file_pair(&contents, change);

    let mut pairs: Vec<FilePair> = match source {
        DiffSource::Since(commit) => {
            list_changes_since(&contents, commit.as_ref())?.into_iter().map(read_pair).collect()
        }
        DiffSource::Revisions(commits) => combine_commit_changes(workspace, snapshot, commits)?
            .into_iter()
            .map(read_pair)
            .collect(),
        DiffSource::Stamp { commit, fingerprint } => {
            // Files that were uncommitted at the stamp are compared with their stored copies, and
            // all others with the stamp's commit.
            let stamped_files = read_stamped_files(&contents, commit.as_ref(), fingerprint)?;
            let stamped_paths: HashSet<&String> =
                stamped_files.iter().map(|file| &file.path).collect();
            let mut pairs: Vec<FilePair> = list_changes_since(&contents, commit.as_ref())?
                .into_iter()
                .filter(|change| !stamped_paths.contains(&change.path))
                .map(read_pair)
                .collect();

            pairs.extend(stamped_files.into_iter().map(|StampedFile { path, content }| FilePair {
                old: content.map(|bytes| {
                    bytes.map_err(|error| format!("the stamped version cannot be read: {error}"))
                }),
                ..read_pair(FileChange {
                    new: tree.manifest.get(&path),
                    path,
                    old_path: None,
                    old: None,
                })
            }));

            pairs.retain(|pair| pair.old != pair.new);
            pairs
        }
    };

    // The ledger changes with every stamp and is displayed in a separate tab.
    pairs.retain(|pair| pair.path != LEDGER_FILE);
    detect_renames(&mut pairs);

    // Sort code first, since the feature list and the log are displayed in other views.
    pairs.sort_by_cached_key(|pair| {
        (
            snapshot.state.is_plan_or_log_file(&pair.path)
                || paths::is_countersign_path(&pair.path),
            pair.path.clone(),
        )
    });
    let mut files: Vec<_> = pairs.into_iter().map(compute_file_diff).collect();
    mark_moved_blocks(&mut files);
    mark_uncovered_lines(workspace, snapshot, &mut files);
    Ok(Diff { files })
}

/// Reads both sides of `change`.
fn read_file_pair(contents: &ContentReader, change: FileChange) -> FilePair {
    let read_side = |blob: &Option<Blob>| {
        blob.as_ref().map(|blob| {
            contents
                .read_bytes(&change.path, blob, SizeLimit::SOURCE)
                .map_err(|read_error| read_error.message())
        })
    };
    FilePair {
        old: read_side(&change.old),
        new: read_side(&change.new),
        path: change.path,
        old_path: change.old_path,
    }
}

/// Returns the changes from `commit` (the empty tree for `None`) to the work tree.
fn list_changes_since(
    contents: &ContentReader,
    commit: Option<&ObjectId>,
) -> Result<Vec<FileChange>> {
    let old_manifest = match commit {
        Some(commit) => contents.workspace.git.read_manifest(commit).map_err(|_| {
            Error::input(
                "that commit is no longer in this repository",
                "Fetch it, or read the whole diff from the Review tab.",
            )
        })?,
        None => TreeManifest::default(),
    };
    Ok(old_manifest.diff_to(&contents.tree.manifest))
}

/// Returns each uncommitted file with its content, to be stored with a stamp. An unreadable file
/// is omitted, so it counts as not reviewed.
pub fn read_uncommitted_files<'a>(
    workspace: &'a Workspace,
    tree: &'a WorkTreeSnapshot,
) -> impl Iterator<Item = (String, Option<Vec<u8>>)> {
    let contents = ContentReader::new(workspace, tree);
    tree.uncommitted.iter().filter_map(move |change| match &change.new {
        Some(blob) => Some((
            change.path.clone(),
            Some(contents.read_bytes(&change.path, blob, SizeLimit::SOURCE).ok()?),
        )),
        None => Some((change.path.clone(), None)),
    })
}

/// Combines the changes of `commits` per file. A file has several changes if a commit outside
/// `commits` modified it in between.
fn combine_commit_changes(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
    commits: &[Option<ObjectId>],
) -> Result<Vec<FileChange>> {
    let revisions = &snapshot.history.require_ready()?.review.revisions;
    let mut changes_by_path: BTreeMap<String, Vec<FileChange>> = BTreeMap::new();

    for commit in commits {
        let loaded_revision =
            revisions.iter().find(|revision| revision.commit_id() == commit.as_ref());
        let changes = match (loaded_revision, commit) {
            (Some(revision), _) => revision.changes.to_vec(),
            (None, Some(commit)) => workspace.git.list_commit_changes(commit)?,
            (None, None) => snapshot.tree.require_ready()?.uncommitted.clone(),
        };

        for change in changes {
            let path_changes = changes_by_path.entry(change.path.clone()).or_default();
            match path_changes.last_mut().filter(|last| last.new == change.old) {
                Some(last) => last.new = change.new,
                None => path_changes.push(change),
            }
        }
    }

    Ok(changes_by_path
        .into_values()
        .flatten()
        .filter(|change| change.old != change.new || change.old_path.is_some())
        .collect())
}
