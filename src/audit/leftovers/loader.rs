//! Loads the possible leftover lines of the changed files.

use std::collections::HashMap;

use super::markers::scan_leftover_lines;
use crate::fs::decode::{decode_text, is_binary};
use crate::fs::{SizeLimit, is_binary_file};
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::history::LeftoverLine;
use crate::history::revision_loader::ContentReader;
use crate::project::snapshot::ProjectState;
use crate::util::paths;
use crate::util::read_error::ReadError;

/// Files that are large by nature, and that nobody edits by hand.
const DATA_EXTENSIONS: &[&str] = &[
    "csv", "tsv", "json", "jsonl", "ndjson", "geojson", "xml", "svg", "log", "snap", "map",
    "ipynb", "pdf",
];

type ScanCache = HashMap<(String, ObjectId), Vec<LeftoverLine>>;

/// Scans blobs for leftover lines and caches the results.
#[derive(Default)]
pub struct LeftoverScanner {
    cache: ScanCache,
}

impl LeftoverScanner {
    /// Returns the leftover lines that `changes` added, and the errors for unreadable files.
    pub fn find_added(
        &mut self,
        contents: &ContentReader,
        state: &ProjectState,
        changes: &[FileChange],
    ) -> (Vec<LeftoverLine>, Vec<ReadError>) {
        // A log within the log size limit must not prevent a clean exit.
        let limit = |path: &str| {
            if state.is_plan_or_log_file(path) { SizeLimit::LOG } else { SizeLimit::SOURCE }
        };
        let mut previous_cache = std::mem::take(&mut self.cache);
        let list_project_changes =
            || changes.iter().filter(|change| !paths::is_vendored_or_generated(&change.path));

        let mut new = Vec::new();
        let mut read_errors = Vec::new();
        for change in list_project_changes() {
            match self.scan_blob(
                contents,
                &mut previous_cache,
                &change.path,
                change.new.as_ref(),
                limit(&change.path),
            ) {
                Ok(lines) => new.extend(lines),
                Err(read_error) if may_contain_leftovers(contents, &change.path) => {
                    read_errors.push(read_error)
                }
                Err(_) => {}
            }
        }
        if new.is_empty() {
            return (new, read_errors);
        }

        // If an old version is unreadable, none of its lines count as preexisting.
        let old = list_project_changes().flat_map(|change| {
            self.scan_blob(
                contents,
                &mut previous_cache,
                &change.path,
                change.old.as_ref(),
                limit(&change.path),
            )
        });
        (remove_preexisting_lines(new, old.flatten()), read_errors)
    }

    fn scan_blob(
        &mut self,
        contents: &ContentReader,
        previous_cache: &mut ScanCache,
        path: &str,
        blob: Option<&Blob>,
        limit: SizeLimit,
    ) -> Result<Vec<LeftoverLine>, ReadError> {
        let Some(blob) = blob.filter(|blob| blob.mode != Blob::SUBMODULE) else {
            return Ok(Vec::new());
        };
        let key = (path.to_owned(), blob.id.clone());
        let found = match previous_cache.remove(&key) {
            Some(found) => found,
            None => match contents.read_bytes(path, blob, limit)? {
                bytes if is_binary(&bytes) && !paths::is_source_code(path) => Vec::new(),
                bytes => scan_leftover_lines(path, &decode_text(&bytes)),
            },
        };

        // A file on disk may have changed since it was hashed, so only git objects are cached.
        if !contents.is_uncommitted(path, blob) {
            self.cache.insert(key, found.clone());
        }
        Ok(found)
    }
}

fn may_contain_leftovers(contents: &ContentReader, path: &str) -> bool {
    let is_data = DATA_EXTENSIONS.contains(&paths::extension(path)) || paths::is_lockfile(path);
    paths::is_source_code(path) || !is_data && !is_binary_file(&contents.workspace.join_path(path))
}

/// Returns `new` without the lines in `old`, including those that moved between files.
fn remove_preexisting_lines(
    mut new: Vec<LeftoverLine>,
    old: impl Iterator<Item = LeftoverLine>,
) -> Vec<LeftoverLine> {
    let mut paths_by_text: HashMap<String, Vec<String>> = HashMap::new();
    for line in old {
        paths_by_text.entry(line.text).or_default().push(line.path);
    }

    // Match within the same file first, so that a new line is reported at its actual path.
    for same_file in [true, false] {
        new.retain(|line| {
            let Some(paths) = paths_by_text.get_mut(&line.text) else { return true };
            let Some(index) = paths.iter().position(|path| !same_file || *path == line.path) else {
                return true;
            };
            paths.swap_remove(index);
            false
        });
    }
    new
}
