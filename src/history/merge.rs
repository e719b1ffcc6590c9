//! Finds the changes that a merge introduced: its difference from an automatic merge.
//! Git shows no diff for a merge that takes one side, although the other side's changes are lost.

use std::collections::{BTreeMap, HashMap};

use super::commit_log::MAX_COMMITS;
use super::revision::ConflictVersions;
use super::revision_loader::ContentReader;
use crate::fs::SizeLimit;
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::git::objects::merge_favoring_each_side;
use crate::syntax::line_scanner::may_contain_tests;
use crate::util::read_error::ReadError;

/// Analyzes the merges after the commit `since`. Git is queried on first use.
pub struct MergeAnalyzer<'a> {
    since: Option<&'a ObjectId>,
    /// For each merge, its blobs at the paths where it differs from any parent.
    differing_paths: Option<HashMap<ObjectId, BTreeMap<String, Option<Blob>>>>,
    /// By path, the test files that both parents of the last merge changed.
    conflicts: HashMap<String, ConflictVersions<String>>,
}

impl<'a> MergeAnalyzer<'a> {
    /// Creates an analyzer for the merges after `since`, or for all merges if it is `None`.
    pub fn new(since: Option<&'a ObjectId>) -> Self {
        Self { since, differing_paths: None, conflicts: HashMap::new() }
    }

    /// Removes and returns the versions of the test file `path`, if the latest call to
    /// [`Self::find_merge_changes`] found a conflict in it.
    pub fn take_conflict(&mut self, path: &str) -> Option<ConflictVersions<String>> {
        self.conflicts.remove(path)
    }

    /// Returns the changes that `merge` introduced and that satisfy `is_relevant`. For an octopus
    /// merge, returns `reported_changes`, the changes that git shows.
    pub fn find_merge_changes(
        &mut self,
        contents: &ContentReader,
        merge: &ObjectId,
        reported_changes: &[FileChange],
        is_relevant: impl Fn(&FileChange) -> bool,
    ) -> Result<Vec<FileChange>, ReadError> {
        let differing_paths =
            self.load_differing_paths(contents)?.remove(merge).into_iter().flatten();
        let mut changes: Vec<FileChange> = differing_paths
            .map(|(path, new)| FileChange { path, old_path: None, old: new.clone(), new })
            .collect();
        changes.retain(is_relevant);
        if changes.is_empty() {
            return Ok(changes);
        }

        let git = &contents.workspace.git;
        let [first_parent, second_parent] = &git.list_parents(merge)?[..] else {
            return Ok(reported_changes.to_vec());
        };
        let base = git.merge_base(first_parent, second_parent)?;
        let mut conflicts = HashMap::new();
        for change in &mut changes {
            let find_blob = |commit: &ObjectId| contents.objects.find_entry(commit, &change.path);
            let sides = [
                base.as_ref().map_or(Ok(None), find_blob)?,
                find_blob(first_parent)?,
                find_blob(second_parent)?,
            ];
            change.old = compute_expected_merge(contents, change, sides.clone())?;
            if change.old != change.new
                && let Some(conflict) = read_test_conflict(contents, &change.path, &sides)?
            {
                conflicts.insert(change.path.clone(), conflict);
            }
        }
        changes.retain(|change| change.old != change.new);
        self.conflicts = conflicts;
        Ok(changes)
    }

    fn load_differing_paths(
        &mut self,
        contents: &ContentReader,
    ) -> Result<&mut HashMap<ObjectId, BTreeMap<String, Option<Blob>>>, ReadError> {
        if let (None, Some(head)) = (&self.differing_paths, &contents.tree.head) {
            let mut differing_paths: HashMap<_, BTreeMap<_, _>> = HashMap::new();
            for (merge, changes) in
                contents.workspace.git.list_merges(self.since, head, MAX_COMMITS)?
            {
                differing_paths
                    .entry(merge.id)
                    .or_default()
                    .extend(changes.into_iter().map(|change| (change.path, change.new)));
            }
            self.differing_paths = Some(differing_paths);
        }

        Ok(self.differing_paths.get_or_insert_default())
    }
}

/// Returns the texts of the test file `path`, if both parents changed it.
fn read_test_conflict(
    contents: &ContentReader,
    path: &str,
    [base, first_blob, second_blob]: &[Option<Blob>; 3],
) -> Result<Option<ConflictVersions<String>>, ReadError> {
    if !may_contain_tests(path)
        || base == first_blob
        || base == second_blob
        || first_blob == second_blob
    {
        return Ok(None);
    }
    let read_side = |blob: &Option<Blob>| contents.read_text(path, blob.as_ref(), SizeLimit::LIST);
    Ok(Some(ConflictVersions {
        base: read_side(base)?,
        parents: [read_side(first_blob)?, read_side(second_blob)?],
    }))
}

fn compute_expected_merge(
    contents: &ContentReader,
    change: &FileChange,
    [base, first_blob, second_blob]: [Option<Blob>; 3],
) -> Result<Option<Blob>, ReadError> {
    if base == first_blob || first_blob == second_blob {
        return Ok(second_blob);
    }
    if base == second_blob {
        return Ok(first_blob);
    }
    // One parent deleted or moved the file, which is audited on that parent's branch. Tests that
    // the other parent added to the file are lost only in this merge.
    if first_blob.is_none() || second_blob.is_none() {
        let drops_tests = change.new.is_none() && may_contain_tests(&change.path);
        return Ok(if drops_tests { first_blob.or(second_blob) } else { change.new.clone() });
    }

    let read_content = |blob: &Option<Blob>| {
        blob.as_ref()
            .map_or(Ok(Vec::new()), |blob| contents.read_bytes(&change.path, blob, SizeLimit::LIST))
    };
    let merged = merge_favoring_each_side(
        &read_content(&base)?,
        &read_content(&first_blob)?,
        &read_content(&second_blob)?,
    );
    let [favoring_first, favoring_second] =
        merged.map_err(|error_kind| ReadError::for_path(&change.path, error_kind))?;

    // In a conflict, compare with the discarded side, whose changes may have been lost.
    let actual = read_content(&change.new)?;
    Ok(match (actual == favoring_first, actual == favoring_second) {
        (true, true) => change.new.clone(),
        (_, true) => Some(contents.add_in_memory_blob(favoring_first)),
        (_, false) => Some(contents.add_in_memory_blob(favoring_second)),
    })
}
