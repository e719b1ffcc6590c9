//! A snapshot of the work tree's content.

use std::collections::{BTreeMap, BTreeSet};

use super::manifest::TreeManifest;
use super::object_id::{Blob, FileChange, ObjectId};
use crate::util::digest::Digest;
use crate::util::paths;
use crate::util::read_error::ReadError;
use crate::util::time::UnixMillis;

/// The state of the work tree at one point in time.
#[derive(Clone, Debug, Default)]
pub struct WorkTreeSnapshot {
    pub head: Option<ObjectId>,
    /// Every file that is not ignored.
    pub manifest: TreeManifest,
    pub fingerprint: Digest,
    /// The paths in `manifest` that are excluded from the fingerprint.
    pub excluded_paths: Vec<String>,
    /// The changes from `HEAD` to the work tree.
    pub uncommitted: Vec<FileChange>,
    pub untracked: Vec<String>,
    /// The paths changed since each earlier result, by the result's fingerprint.
    pub changed_since: BTreeMap<Digest, Vec<String>>,
    /// The errors for directories that git could not read.
    pub read_errors: Vec<ReadError>,
    pub read_at: UnixMillis,
}

impl WorkTreeSnapshot {
    /// Returns the current blob of each uncommitted path; `None` for a deletion.
    pub fn uncommitted_blobs(&self) -> BTreeMap<String, Option<Blob>> {
        self.uncommitted.iter().map(|change| (change.path.clone(), change.new.clone())).collect()
    }

    /// Returns whether `path` is not excluded from the fingerprint.
    pub fn is_fingerprinted(&self, path: &str) -> bool {
        self.excluded_paths.binary_search_by(|excluded| excluded.as_str().cmp(path)).is_err()
    }

    /// Returns every ancestor directory of the files in the manifest.
    pub fn list_directories(&self) -> Vec<String> {
        let mut directories = BTreeSet::new();
        let mut previous_directory = "";
        for mut directory in self.manifest.paths().map(paths::parent) {
            // The paths are sorted, so most share the previous path's directory.
            if directory == previous_directory {
                continue;
            }
            previous_directory = directory;

            // If a directory is already in the set, so are its ancestors.
            while directories.insert(directory) {
                directory = paths::parent(directory);
            }
        }
        directories.into_iter().map(str::to_owned).collect()
    }

    /// Returns the part of the manifest that the fingerprint covers.
    pub fn build_fingerprinted_manifest(&self) -> TreeManifest {
        self.manifest.filter_paths(|path| self.is_fingerprinted(path))
    }

    /// Returns the paths that differ from `old_manifest`, except new paths that are excluded.
    pub fn list_paths_changed_from(&self, old_manifest: &TreeManifest) -> Vec<String> {
        let changes = old_manifest.diff_to(&self.manifest).into_iter();
        changes
            .filter(|change| change.old.is_some() || self.is_fingerprinted(&change.path))
            .map(|change| change.path)
            .collect()
    }
}
