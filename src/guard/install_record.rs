//! Records what `init` added to the clients' settings files, so that `uninstall` removes only that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::util::digest::Digest;

/// The record of each file that `init` changed, by its path with symlinks resolved.
pub type InstallRecord = BTreeMap<PathBuf, InstalledFile>;

/// The additions to one file. It holds none of the user's values, which may be secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InstalledFile {
    /// Whether `init` created the file.
    pub is_created: bool,
    /// The parent directories that `init` created for it.
    pub created_directories: BTreeSet<PathBuf>,
    /// JSON pointers to the keys that `init` added.
    pub added_keys: BTreeSet<String>,
    /// The entries that `init` added to `permissions.deny`.
    pub added_rules: BTreeSet<String>,
    /// Hashes of the user's own handlers whose command `init` could have written.
    pub user_handlers: BTreeSet<Digest>,
    /// The file's formatting before `init`.
    pub whitespace: Option<WhitespaceLayout>,
}

/// The whitespace of a text, without the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WhitespaceLayout {
    /// The hash of the text without whitespace.
    digest: Digest,
    /// Each run of whitespace, by the count of other characters before it.
    runs: BTreeMap<usize, String>,
}

impl WhitespaceLayout {
    /// Records the whitespace of `text`.
    pub fn from_text(text: &str) -> Self {
        let mut runs: BTreeMap<usize, String> = BTreeMap::new();
        let mut offset = 0;
        for character in text.chars() {
            match character.is_ascii_whitespace() {
                true => runs.entry(offset).or_default().push(character),
                false => offset += 1,
            }
        }
        Self { digest: Digest::from_bytes(strip_whitespace(text)), runs }
    }

    /// Returns the recorded text, if `text` differs from it only in whitespace.
    pub fn restore_text(&self, text: &str) -> Option<String> {
        let stripped = strip_whitespace(text);
        if Digest::from_bytes(&stripped) != self.digest {
            return None;
        }

        let mut restored = String::new();
        for (offset, character) in stripped.chars().map(Some).chain([None]).enumerate() {
            restored.extend(self.runs.get(&offset).map(String::as_str));
            restored.extend(character);
        }
        Some(restored)
    }
}

/// Returns `text` without ASCII whitespace.
pub fn strip_whitespace(text: &str) -> String {
    text.split_ascii_whitespace().collect()
}
