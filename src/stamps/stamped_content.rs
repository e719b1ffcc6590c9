//! Stores the files that were uncommitted at a stamp, and deletes them once they are committed or
//! no stamp needs them. Reads them back from the store, from git or from the work tree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use super::record::{Ledger, LedgerRecord, StampVerdict};
use crate::error::Result;
use crate::fs::{SizeLimit, read_bytes};
use crate::git::object_id::ObjectId;
use crate::git::objects::ObjectReader;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::diff::loader::read_uncommitted_files;
use crate::history::revision_loader::ContentReader;
use crate::project::snapshot::ProjectState;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::secrets::credential_files::is_credential_file;
use crate::store::document::JsonDocument;
use crate::store::stamped_content::{ContentReference, StampedFiles};
use crate::util::digest::Digest;

/// Stores the uncommitted files of `tree`, which "what changed since the stamp" will need.
///
/// A credential file is recorded by hash only. The caller holds the lock on the stamps.
pub(super) fn store_uncommitted(
    workspace: &Workspace,
    tree: &WorkTreeSnapshot,
    records: &[LedgerRecord],
) -> Result<()> {
    let covers_tree = |record: &LedgerRecord| {
        record.stamp.payload.fingerprint().is_some() && record.stamp.verdict != StampVerdict::Revoke
    };
    if !records.iter().any(covers_tree) || tree.uncommitted.is_empty() {
        return Ok(());
    }

    let mut stamped = StampedFiles::new();
    let mut references = BTreeMap::new();
    for (path, bytes) in read_uncommitted_files(workspace, tree) {
        let Some((bytes, blob)) = bytes.zip(tree.manifest.get(&path)) else {
            stamped.insert(path, None);
            continue;
        };
        let is_credential = is_credential_file(&path, &bytes);
        let digest = match is_credential {
            true => Digest::from_bytes(&bytes),
            false => workspace.reviewer_store.save_content(&bytes)?,
        };
        references.insert(digest.clone(), ContentReference { blob: blob.id, is_credential });
        stamped.insert(path, Some(digest));
    }
    workspace
        .reviewer_store
        .stamped_content()
        .references()
        .update(|stored_references| stored_references.extend(references))?;

    // Another stamp on this tree may cover a different list, so a stamp that moves the baseline
    // also stores the files under its record id.
    let baselines = records.iter().filter(|record| record.stamp.payload.moves_baseline());
    for key in baselines.map(|record| &record.id).chain([&tree.fingerprint]) {
        workspace.reviewer_store.stamped_work(tree.head.as_ref(), key).write(&stamped)?;
    }
    Ok(())
}

/// Deletes each copy that is now committed, or that no effective stamp needs.
///
/// This is best effort: in a sandbox the store is read-only, and a later call does the deletion.
pub fn prune_stamped_content(workspace: &Workspace, state: &ProjectState) {
    let has_garbage = |garbage: Garbage| !garbage.copies.is_empty();
    if !find_garbage(workspace, state).is_ok_and(has_garbage) {
        return;
    }

    // `state` may predate a stamp, so the decision is repeated under the lock.
    if let Some(_lock) = workspace.reviewer_store.try_lock_stamps() {
        let state = ProjectStateLoader::new(workspace).load();
        _ = find_garbage(workspace, &state).and_then(|garbage| garbage.remove(workspace));
    }
}

#[derive(Default)]
struct Garbage {
    trees: Vec<JsonDocument<StampedFiles>>,
    copies: Vec<Digest>,
    /// The digests that the remaining trees refer to.
    needed: HashSet<Digest>,
}

impl Garbage {
    fn remove(self, workspace: &Workspace) -> Result<()> {
        // Trees are removed first, so that an interruption leaves no reference to a missing copy.
        let store = workspace.reviewer_store.stamped_content();
        self.trees.iter().try_for_each(JsonDocument::remove)?;
        self.copies.iter().try_for_each(|digest| store.remove_copy(digest))?;
        store.references().update(|stored_references| {
            stored_references.retain(|digest, _| self.needed.contains(digest))
        })
    }
}

fn find_garbage(workspace: &Workspace, state: &ProjectState) -> Result<Garbage> {
    let store = workspace.reviewer_store.stamped_content();
    let copies: HashSet<Digest> = store.list_copies().into_iter().collect();
    let ledger = &state.ledger;
    // A stamp that could not be read or verified may still need its content.
    let is_ledger_complete = ledger.error_message.is_none()
        && ledger.invalid_store_lines.is_empty()
        && !ledger.records.is_empty()
        && state.store_errors.is_empty();
    if copies.is_empty() || !is_ledger_complete {
        return Ok(Garbage::default());
    }

    let mut garbage = Garbage { trees: store.list_trees(), ..Garbage::default() };
    let mut copies_by_commit: HashMap<Option<&ObjectId>, Vec<Digest>> = HashMap::new();
    for LedgerRecord { id, stamp, .. } in find_records_in_force(ledger) {
        for key in stamp.payload.fingerprint().into_iter().chain([id]) {
            let document = workspace.reviewer_store.stamped_work(stamp.commit.as_ref(), key);
            let Some(index) = garbage.trees.iter().position(|tree| tree.path() == document.path())
            else {
                continue;
            };
            for digest in
                garbage.trees.swap_remove(index).read_or_default()?.into_values().flatten()
            {
                if copies.contains(&digest) {
                    copies_by_commit.entry(stamp.commit.as_ref()).or_default().push(digest.clone());
                }
                garbage.needed.insert(digest);
            }
        }
    }

    let committed = find_committed_digests(workspace, state, copies_by_commit)?;
    let is_garbage =
        |digest: &Digest| !garbage.needed.contains(digest) || committed.contains(digest);
    garbage.copies = copies.into_iter().filter(is_garbage).collect();
    Ok(garbage)
}

/// Returns the digests in `copies_by_commit` whose content the history of `HEAD` has.
fn find_committed_digests(
    workspace: &Workspace,
    state: &ProjectState,
    copies_by_commit: HashMap<Option<&ObjectId>, Vec<Digest>>,
) -> Result<HashSet<Digest>> {
    let mut committed = HashSet::new();
    let Some(head) = state.head() else { return Ok(committed) };
    let references = workspace.reviewer_store.stamped_content().references().read_or_default()?;
    let objects = ObjectReader::new(&workspace.git);
    let mut head_blobs: Option<HashSet<ObjectId>> = None;

    for (commit, mut digests) in copies_by_commit {
        // Usually git has none of the blobs, which it can determine without walking the history.
        let get_blob = |digest: &Digest| references.get(digest).map(|reference| &reference.blob);
        let is_in_git = |id| objects.read_blob("", id, SizeLimit::SOURCE).is_ok();
        digests.retain(|digest| {
            !committed.contains(digest) && get_blob(digest).is_some_and(is_in_git)
        });
        if digests.is_empty() {
            continue;
        }

        if head_blobs.is_none() {
            let manifest = workspace.git.read_manifest(head)?;
            let blobs = manifest.paths().filter_map(|path| manifest.get(path));
            head_blobs = Some(blobs.map(|blob| blob.id).collect());
        }
        let new_objects = workspace.git.list_objects_since(commit, head)?;
        let is_committed =
            |id| new_objects.contains(id) || head_blobs.iter().any(|ids| ids.contains(id));
        committed.extend(
            digests.into_iter().filter(|digest| get_blob(digest).is_some_and(is_committed)),
        );
    }
    Ok(committed)
}

/// Returns the records whose tree a diff or a review can still start from.
///
/// Those are the records that no other replaces. Sessions never replace each other, so of those
/// only the latest of each branch and verdict counts.
fn find_records_in_force(ledger: &Ledger) -> Vec<&LedgerRecord> {
    let replaced: HashSet<(&str, &Digest)> = (ledger.records.iter().map(|record| &record.stamp))
        .flat_map(|stamp| stamp.parent_ids.iter().map(|id| (stamp.payload.kind(), id)))
        .collect();
    let mut records: Vec<&LedgerRecord> = ledger.records.iter().map(AsRef::as_ref).collect();
    records.retain(|LedgerRecord { id, stamp, .. }| {
        stamp.payload.fingerprint().is_some()
            && stamp.verdict != StampVerdict::Revoke
            && !replaced.contains(&(stamp.payload.kind(), id))
    });

    records.sort_by_key(|record| std::cmp::Reverse(record.stamp.timestamp));
    let mut sessions = HashSet::new();
    records.retain(|LedgerRecord { stamp, .. }| {
        !stamp.payload.moves_baseline()
            || sessions.insert((&stamp.key, &stamp.branch, stamp.verdict))
    });
    records
}

/// One path that was uncommitted at a stamp.
pub struct StampedFile {
    pub path: String,
    /// `None` if the file was deleted then.
    pub content: Option<io::Result<Vec<u8>>>,
}

/// Reads the content with `digest` from the blob of `reference`, or else from the file at `path`.
fn read_from_git_or_work_tree(
    contents: &ContentReader,
    path: &str,
    digest: &Digest,
    reference: Option<&ContentReference>,
) -> Option<Vec<u8>> {
    let from_git = reference.and_then(|reference| {
        contents.objects.read_blob(path, &reference.blob, SizeLimit::SOURCE).ok()
    });
    from_git.or_else(|| {
        let current = read_bytes(&contents.workspace.join_path(path), SizeLimit::SOURCE).ok()?;
        current.filter(|bytes| Digest::from_bytes(bytes) == *digest)
    })
}
/// Reads the files of the tree that is stored under `commit` and `key`.
///
/// A credential file has no copy. If it has changed since, it is omitted and counts as unreviewed.
pub fn read_stamped_files(
    contents: &ContentReader,
    commit: Option<&ObjectId>,
    key: &Digest,
) -> Result<Vec<StampedFile>> {
    let store = &contents.workspace.reviewer_store;
    let stamped = store.stamped_work(commit, key).read_or_default()?;
    if stamped.is_empty() {
        return Ok(Vec::new());
    }

    let references = store.stamped_content().references().read_or_default()?;

    let mut files = Vec::new();
    for (path, digest) in stamped {
        let content = digest.as_ref().map(|digest| {
            store.read_content(digest).or_else(|error| {
                read_from_git_or_work_tree(contents, &path, digest, references.get(digest))
                    .ok_or(error)
            })
        });
        let reference = digest.and_then(|digest| references.get(&digest));
        let is_credential = reference.is_some_and(|reference| reference.is_credential);
        if !is_credential || content.as_ref().is_some_and(io::Result::is_ok) {
            files.push(StampedFile { path, content });
        }
    }
    Ok(files)
}
