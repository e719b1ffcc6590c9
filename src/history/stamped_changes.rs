//! Excludes changes that a session stamp covered while uncommitted from the later revisions.

use std::collections::BTreeMap;

use super::baseline::{Baseline, BaselineSource};
use super::commit_range::ChangeSet;
use super::revision_loader::ContentReader;
use crate::git::object_id::FileChange;
use crate::stamps::stamped_content::{StampedFile, read_stamped_files};
use crate::util::read_error::{ReadError, ReadErrorKind};

/// Returns, by index into `change_sets`, the changes of each set that is the first to modify a
/// stamped file, recomputed relative to the stamped content.
pub fn rebase_on_stamped_content(
    contents: &ContentReader,
    baseline: &Baseline,
    change_sets: &[ChangeSet],
) -> Result<BTreeMap<usize, Vec<FileChange>>, ReadError> {
    let mut rebased = BTreeMap::new();
    let BaselineSource::Stamp(_, record_id) = &baseline.source else { return Ok(rebased) };

    for StampedFile { path, content } in
        read_stamped_files(contents, baseline.commit.as_ref(), record_id)?
    {
        let stamped_blob = content
            .transpose()
            .map_err(|error| {
                ReadError::for_path(&path, ReadErrorKind::Unreadable(error.to_string()))
            })?
            .map(|bytes| contents.add_in_memory_blob(bytes));

        let affects_path =
            |change: &FileChange| *change.old_path.as_ref().unwrap_or(&change.path) == path;
        // If no change set modifies the file, it was reverted to its committed content, which
        // counts as an uncommitted change.
        let first_index = change_sets
            .iter()
            .position(|change_set| change_set.changes.iter().any(affects_path))
            .unwrap_or(change_sets.len() - 1);
        let changes: &mut Vec<FileChange> =
            rebased.entry(first_index).or_insert_with(|| change_sets[first_index].changes.to_vec());

        match changes.iter_mut().find(|change| affects_path(change)) {
            Some(change) => change.old = stamped_blob,
            None => changes.push(FileChange {
                new: contents.tree.manifest.get(&path),
                path,
                old_path: None,
                old: stamped_blob,
            }),
        }
        changes.retain(|change| change.old != change.new);
    }

    Ok(rebased)
}
