//! Loads the files that a tool call wrote, without querying git about the rest of the work tree.

use crate::fs::{SizeLimit, read_bytes};
use crate::git::object_id::FileChange;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::revision::Revision;
use crate::history::revision_loader::{ContentReader, load_detector_data};
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;

/// Returns the diff of `paths` against `HEAD`. Omits unreadable files, which the audit reports.
pub fn load_edited_files_revision(
    workspace: &Workspace,
    state: &ProjectState,
    paths: &[String],
) -> Revision {
    let empty_snapshot = WorkTreeSnapshot::default();
    let contents = ContentReader::new(workspace, &empty_snapshot);
    let head = contents.objects.resolve_head();

    let read_change = |path: &String| {
        let old =
            head.as_ref().map_or(Ok(None), |head| contents.objects.find_entry(head, path)).ok()?;
        let bytes = read_bytes(&workspace.join_path(path), SizeLimit::SOURCE).ok()?;
        Some(FileChange {
            path: path.clone(),
            old_path: None,
            old,
            new: bytes.map(|bytes| contents.add_in_memory_blob(bytes)),
        })
    };

    let mut revision =
        Revision { changes: paths.iter().filter_map(read_change).collect(), ..Revision::default() };
    for change in revision.changes.clone().iter() {
        load_detector_data(&contents, state, change, &mut revision);
    }
    revision
}
