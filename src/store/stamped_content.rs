//! Lists and deletes the reviewer's copies of the files that were uncommitted at a stamp.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::document::JsonDocument;
use super::reviewer::ReviewerStore;
use crate::error::Result;
use crate::fs::{
    DirectoryLock, SizeLimit, build_io_error, list_directory, read_bytes, try_lock_directory,
};
use crate::git::object_id::ObjectId;
use crate::util::digest::Digest;

const REFERENCES_FILE: &str = "references.json";

/// The content digest of each path that was uncommitted at a stamp; `None` for a deletion.
pub type StampedFiles = BTreeMap<String, Option<Digest>>;

/// A reference to stamped content that the store has no copy of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContentReference {
    /// The blob id that the content has once it is committed.
    pub blob: ObjectId,
    /// Whether the content is from a credential file, which is never copied.
    pub is_credential: bool,
}

/// The `work` directory of one repository in the reviewer's store.
pub struct StampedContentStore {
    directory: PathBuf,
}

impl ReviewerStore {
    /// Returns this repository's stamped content.
    pub fn stamped_content(&self) -> StampedContentStore {
        let [_, repository, _] = self.watched_directories();
        StampedContentStore::in_repository(&repository)
    }

    /// Takes the lock of [`Self::lock_stamps`], unless a stamp is being written.
    pub fn try_lock_stamps(&self) -> Option<DirectoryLock> {
        let [.., stamps] = self.watched_directories();
        try_lock_directory(&stamps)
    }
}

impl StampedContentStore {
    /// Opens the stamped content below `repository`, a directory of the reviewer's store.
    pub fn in_repository(repository: &Path) -> Self {
        Self { directory: repository.join("work") }
    }

    /// Returns the references, by the digest of their content.
    pub fn references(&self) -> JsonDocument<BTreeMap<Digest, ContentReference>> {
        JsonDocument::new_durable(self.directory.join(REFERENCES_FILE))
    }

    /// Returns the document of each stamped tree.
    pub fn list_trees(&self) -> Vec<JsonDocument<StampedFiles>> {
        let names = list_directory(&self.directory).into_iter();
        let names = names.filter(|name| name.ends_with(".json") && name != REFERENCES_FILE);
        names.map(|name| JsonDocument::new_durable(self.directory.join(name))).collect()
    }

    /// Returns the digest of each copy.
    pub fn list_copies(&self) -> Vec<Digest> {
        let names = list_directory(&self.directory).into_iter().filter(|name| !name.contains('.'));
        names.filter_map(|name| serde_json::from_value(name.into()).ok()).collect()
    }

    /// Returns the copy with `digest`, if it exists and is readable.
    pub fn read_copy(&self, digest: &Digest) -> Option<Vec<u8>> {
        read_bytes(&self.directory.join(digest.as_str()), SizeLimit::SOURCE).ok()?
    }

    /// Deletes the copy with `digest`.
    pub fn remove_copy(&self, digest: &Digest) -> Result<()> {
        let path = self.directory.join(digest.as_str());
        fs::remove_file(&path).map_err(|error| build_io_error("remove", &path, &error))
    }
}
