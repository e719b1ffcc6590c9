//! Types for git objects and for the change to a path between two trees.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::util::time::UnixMillis;

/// A git object id in hex, SHA-1 or SHA-256.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub String);

impl ObjectId {
    /// Returns the first seven characters of the id.
    pub fn short(&self) -> &str {
        self.0.get(..7).unwrap_or(&self.0)
    }

    /// Returns whether this is a full hex id. Stored ids are passed as git arguments, where any
    /// other text could be interpreted as an option.
    pub fn is_well_formed(&self) -> bool {
        matches!(self.0.len(), 40 | 64) && self.0.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

/// A tree entry's file mode and object id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub mode: u32,
    pub id: ObjectId,
}

impl Blob {
    /// The mode of a regular file.
    pub const FILE: u32 = 0o100644;
    /// The mode of an executable file.
    pub const EXECUTABLE: u32 = 0o100755;
    /// The mode of a symlink.
    pub const SYMLINK: u32 = 0o120000;
    /// The mode of a submodule.
    pub const SUBMODULE: u32 = 0o160000;
}

/// The metadata of a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub id: ObjectId,
    pub is_merge: bool,
    pub timestamp: UnixMillis,
    pub author: String,
    pub subject: String,
    pub body: String,
}

/// The change to one path. `old` is `None` for an addition, and `new` for a deletion.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub path: String,
    /// The old path of a renamed file.
    pub old_path: Option<String>,
    pub old: Option<Blob>,
    pub new: Option<Blob>,
}

impl FileChange {
    /// Returns git's status letter: `R`, `A`, `D` or `M`.
    pub fn status_letter(&self) -> char {
        match (&self.old_path, &self.old, &self.new) {
            (Some(_), ..) => 'R',
            (_, None, _) => 'A',
            (_, _, None) => 'D',
            _ => 'M',
        }
    }
}

/// Returns the net changes of applying `first` and then `second`, sorted by path.
pub fn compose_changes(first: &[FileChange], second: &[FileChange]) -> Vec<FileChange> {
    let mut changes_by_path: BTreeMap<&str, FileChange> = BTreeMap::new();
    for change in first.iter().chain(second) {
        changes_by_path
            .entry(&change.path)
            .or_insert_with(|| change.clone())
            .new
            .clone_from(&change.new);
    }
    changes_by_path.into_values().filter(|change| change.old != change.new).collect()
}
