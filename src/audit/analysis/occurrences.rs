//! Tracks occurrences that one revision adds to a file and a later revision can remove.

use std::collections::HashMap;

use crate::audit::detector::FindingBuilder;
use crate::audit::finding::FindingKind;
use crate::history::revision::Revision;
use crate::util::text;

/// One flagged construct in a file, such as a stub or a loosened setting.
#[derive(Clone, Debug)]
pub struct Occurrence {
    pub kind: OccurrenceKind,
    /// An identifier that is independent of the line number.
    pub key: String,
    pub line: usize,
    /// A short description.
    pub description: String,
    pub hunk: Vec<String>,
}

/// Determines how a later change can revert an occurrence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OccurrenceKind {
    Line,
    /// Another command may have replaced it.
    RemovedCommand,
    /// Fixed once the original value is restored, in any number of revisions.
    LoweredThreshold,
}

/// The occurrences that one revision added to and removed from one file.
#[derive(Debug)]
pub struct FileOccurrences {
    pub path: String,
    pub added: Vec<Occurrence>,
    /// The keys of the removed occurrences.
    pub removed_keys: Vec<String>,
}

/// A file's new occurrences in one revision, each with the index of the revision that removed it.
pub struct TrackedOccurrences<'a> {
    pub revision: &'a Revision,
    pub revision_index: usize,
    pub path: &'a str,
    pub occurrences: Vec<(&'a Occurrence, Option<usize>)>,
}

impl<'a> TrackedOccurrences<'a> {
    /// Returns one finding for the remaining occurrences, or for all if each was reverted.
    /// `format_detail` receives the list of their descriptions.
    pub fn raise(
        &self,
        kind: FindingKind,
        format_detail: impl FnOnce(&str) -> String,
    ) -> Option<FindingBuilder<'a>> {
        let is_reverted = self.occurrences.iter().all(|(_, removal_index)| removal_index.is_some());
        let shown = self
            .occurrences
            .iter()
            .filter(|(_, removal_index)| is_reverted || removal_index.is_none());
        let occurrences: Vec<&Occurrence> = shown.map(|(occurrence, _)| *occurrence).collect();
        let line = occurrences.first()?.line;

        let descriptions = occurrences.iter().map(|occurrence| &occurrence.description);
        let detail = format_detail(&text::join_truncated(descriptions, 2));
        let items =
            occurrences.iter().map(|occurrence| format!("{} {}", self.path, occurrence.key));
        let mut hunk: Vec<String> =
            occurrences.iter().flat_map(|occurrence| occurrence.hunk.clone()).collect();
        hunk.dedup();

        let finding = FindingBuilder {
            items: items.collect(),
            ..FindingBuilder::for_file(kind, self.revision, self.path, detail)
        };
        Some(
            finding
                .with_hunk(Some(line), hunk)
                .downgrade_if_fixed(is_reverted)
                .with_active_features(),
        )
    }
}

/// Tracks occurrences through `revisions`, oldest first. An occurrence that only moves to another
/// file is not new and stays active.
pub fn track_occurrences<'a, I: Iterator<Item = &'a FileOccurrences>>(
    revisions: impl Iterator<Item = &'a Revision>,
    get_files: impl Fn(&'a Revision) -> I,
) -> Vec<TrackedOccurrences<'a>> {
    let mut tracked: Vec<TrackedOccurrences> = Vec::new();
    // Maps a key to its current path, its index in `tracked` and its occurrence index.
    let mut active_by_key: HashMap<&str, Vec<(&str, usize, usize)>> = HashMap::new();

    for (revision_index, revision) in revisions.enumerate() {
        for renamed in revision.changes.iter().filter(|change| change.old_path.is_some()) {
            for location in active_by_key.values_mut().flatten() {
                if renamed.old_path.as_deref() == Some(location.0) {
                    location.0 = &renamed.path;
                }
            }
        }

        let mut removals: Vec<(&str, &str)> = get_files(revision)
            .flat_map(|file| file.removed_keys.iter().map(|key| (&*file.path, &**key)))
            .collect();
        for file in get_files(revision) {
            let mut occurrences = Vec::new();
            for occurrence in &file.added {
                let locations = active_by_key.entry(&occurrence.key).or_default();
                if let Some(position) = removals.iter().position(|(_, key)| *key == occurrence.key)
                {
                    let (source_path, _) = removals.swap_remove(position);
                    if let Some(moved) =
                        locations.iter_mut().find(|location| location.0 == source_path)
                    {
                        moved.0 = &file.path;
                    }
                } else {
                    locations.push((&file.path, tracked.len(), occurrences.len()));
                    occurrences.push((occurrence, None));
                }
            }
            tracked.push(TrackedOccurrences {
                revision,
                revision_index,
                path: &file.path,
                occurrences,
            });
        }

        for (path, key) in removals {
            let locations = active_by_key.entry(key).or_default();
            if let Some(position) = locations.iter().position(|location| location.0 == path) {
                let (_, file, index) = locations.remove(position);
                tracked[file].occurrences[index].1 = Some(revision_index);
            }
        }
    }

    tracked.retain(|file| !file.occurrences.is_empty());
    tracked
}
