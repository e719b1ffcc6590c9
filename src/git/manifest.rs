//! A compact map from paths to blobs. Entries share one string, as a repository can have many.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::object_id::{Blob, FileChange, ObjectId};
use crate::util::digest::Digest;

/// The paths of a tree with their blobs, sorted by path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(String, Blob)>", into = "Vec<(String, Blob)>")]
pub struct TreeManifest {
    /// `MODE ID PATH\0` for each entry; the input of the fingerprint.
    text: String,
    entries: Vec<ManifestEntry>,
}

#[derive(Clone, Debug)]
struct ManifestEntry {
    start: usize,
    path_range: Range<usize>,
}

/// Builds a manifest from entries in any order. For a duplicate path, the first entry wins.
pub struct ManifestBuilder(TreeManifest);

impl ManifestBuilder {
    /// Creates a builder. `capacity` estimates the total length of the paths and ids in bytes.
    pub fn new(capacity: usize) -> Self {
        Self(TreeManifest { text: String::with_capacity(capacity), entries: Vec::new() })
    }

    /// Adds an entry. An unknown `mode` is recorded as a submodule.
    pub fn add(&mut self, path: &str, mode: u32, id: &str) {
        let text = &mut self.0.text;
        let start = text.len();
        let mode = FILE_MODES
            .iter()
            .find(|(known_mode, _)| *known_mode == mode)
            .unwrap_or(&FILE_MODES[3])
            .1;
        text.extend([mode, " ", id, " ", path, "\0"]);
        self.0
            .entries
            .push(ManifestEntry { start, path_range: text.len() - 1 - path.len()..text.len() - 1 });
    }

    /// Sorts and deduplicates the entries and returns the manifest.
    pub fn finish(self) -> TreeManifest {
        let TreeManifest { text, mut entries } = self.0;
        let get_path = |entry: &ManifestEntry| &text[entry.path_range.clone()];
        if !entries.is_sorted_by(|left, right| get_path(left) < get_path(right)) {
            entries.sort_by(|left, right| get_path(left).cmp(get_path(right)));
            entries.dedup_by(|left, right| get_path(left) == get_path(right));
        }
        TreeManifest { text, entries }
    }
}

const FILE_MODES: [(u32, &str); 4] = [
    (Blob::FILE, "100644"),
    (Blob::EXECUTABLE, "100755"),
    (Blob::SYMLINK, "120000"),
    (Blob::SUBMODULE, "160000"),
];

impl TreeManifest {
    fn path(&self, entry: &ManifestEntry) -> &str {
        &self.text[entry.path_range.clone()]
    }

    fn entry_text(&self, entry: &ManifestEntry) -> &str {
        &self.text[entry.start..=entry.path_range.end]
    }

    fn blob(&self, entry: &ManifestEntry) -> Blob {
        let (mode, id) =
            self.text[entry.start..entry.path_range.start - 1].split_once(' ').unwrap_or_default();
        Blob { mode: u32::from_str_radix(mode, 8).unwrap_or_default(), id: ObjectId(id.to_owned()) }
    }

    fn find_index(&self, path: &str) -> Option<usize> {
        self.entries.binary_search_by(|entry| self.path(entry).cmp(path)).ok()
    }

    /// Returns the blob at `path`.
    pub fn get(&self, path: &str) -> Option<Blob> {
        self.find_index(path).map(|index| self.blob(&self.entries[index]))
    }

    /// Returns the paths in sorted order.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| self.path(entry))
    }

    /// Returns each path with its blob, in order.
    pub fn entries(&self) -> impl Iterator<Item = (&str, Blob)> {
        self.entries.iter().map(|entry| (self.path(entry), self.blob(entry)))
    }

    /// Returns whether `path` is an entry, or a directory that contains one.
    pub fn contains_path_or_descendant(&self, path: &str) -> bool {
        let prefix = format!("{path}/");
        let index = self.entries.partition_point(|entry| self.path(entry) < prefix.as_str());
        let has_descendant =
            self.entries.get(index).is_some_and(|entry| self.path(entry).starts_with(&prefix));
        has_descendant || self.find_index(path).is_some()
    }

    /// Returns the manifest with `changes` applied. A `None` blob removes its path.
    pub fn with_changes(mut self, changes: &[(String, Option<Blob>)]) -> Self {
        let mut is_retained = vec![true; self.entries.len()];
        for index in changes.iter().filter_map(|(path, _)| self.find_index(path)) {
            is_retained[index] = false;
        }

        let mut is_retained = is_retained.into_iter();
        self.entries.retain(|_| is_retained.next() == Some(true));
        let mut builder = ManifestBuilder(self);
        for (path, blob) in changes {
            if let Some(blob) = blob {
                builder.add(path, blob.mode, &blob.id.0);
            }
        }
        builder.finish()
    }

    /// Returns a manifest of the entries whose path satisfies `predicate`.
    pub fn filter_paths(&self, predicate: impl Fn(&str) -> bool) -> Self {
        let entries = self.entries.iter().filter(|entry| predicate(self.path(entry)));
        Self { text: self.text.clone(), entries: entries.cloned().collect() }
    }

    /// Hashes the entries whose path satisfies `predicate`.
    pub fn compute_fingerprint(&self, predicate: impl Fn(&str) -> bool) -> Digest {
        Digest::from_concatenated(
            self.entries
                .iter()
                .filter(|entry| predicate(self.path(entry)))
                .map(|entry| self.entry_text(entry)),
        )
    }

    /// Returns the changes from this manifest to `after`, sorted by path.
    pub fn diff_to(&self, after: &Self) -> Vec<FileChange> {
        let mut old_entries = self.entries.iter().peekable();
        let mut new_entries = after.entries.iter().peekable();
        let mut changes = Vec::new();

        loop {
            let (order, path) = match (
                old_entries.peek().map(|entry| self.path(entry)),
                new_entries.peek().map(|entry| after.path(entry)),
            ) {
                (Some(old_path), Some(new_path)) => {
                    (old_path.cmp(new_path), old_path.min(new_path))
                }
                (Some(old_path), None) => (Ordering::Less, old_path),
                (None, Some(new_path)) => (Ordering::Greater, new_path),
                (None, None) => return changes,
            };

            let old_entry = old_entries.next_if(|_| order.is_le());
            let new_entry = new_entries.next_if(|_| order.is_ge());
            if old_entry.map(|entry| self.entry_text(entry))
                != new_entry.map(|entry| after.entry_text(entry))
            {
                let old = old_entry.map(|entry| self.blob(entry));
                let new = new_entry.map(|entry| after.blob(entry));
                changes.push(FileChange { path: path.to_owned(), old_path: None, old, new });
            }
        }
    }
}

impl From<Vec<(String, Blob)>> for TreeManifest {
    fn from(entries: Vec<(String, Blob)>) -> Self {
        let mut builder = ManifestBuilder::new(0);
        for (path, blob) in entries.iter() {
            builder.add(path, blob.mode, &blob.id.0);
        }
        builder.finish()
    }
}

impl From<TreeManifest> for Vec<(String, Blob)> {
    fn from(manifest: TreeManifest) -> Self {
        manifest
            .entries
            .iter()
            .map(|entry| (manifest.path(entry).to_owned(), manifest.blob(entry)))
            .collect()
    }
}
