//! A planned change to one of a client's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::fs::{SizeLimit, build_io_error, read_bytes, resolve_path, write_atomic};
use crate::guard::install_record::InstalledFile;

/// A change to a settings file. A `content` of `None` removes the file.
#[derive(Debug, PartialEq)]
pub struct SettingsFileChange {
    pub path: PathBuf,
    pub content: Option<String>,
    pub description: &'static str,
    /// The path to which the existing file is copied first, if it contains the user's edits.
    pub backup_path: Option<PathBuf>,
    /// Everything that `init` has added to the file, including this change.
    pub record: InstalledFile,
}

impl SettingsFileChange {
    /// Writes or removes the file. For a symlink, this changes the target and preserves the link.
    pub fn apply(&self) -> Result<()> {
        let target = resolve_path(&self.path);
        if let Some(backup_path) = &self.backup_path {
            fs::copy(&target, backup_path)
                .map_err(|error| build_io_error("back up", &self.path, &error))?;
        }

        match &self.content {
            Some(text) => write_atomic(&self.path, text),
            None => fs::remove_file(&target)
                .map_err(|error| build_io_error("remove", &self.path, &error)),
        }
    }
}

/// Reads a file for editing. Invalid UTF-8 is an error, since rewriting would corrupt the file.
pub fn read_editable_text(path: &Path) -> Result<Option<String>> {
    let bytes = read_bytes(path, SizeLimit::CONFIG)
        .map_err(|error| build_io_error("read", path, &error))?;
    bytes.map(String::from_utf8).transpose().map_err(|error| create_parse_error(path, error))
}

/// Creates the error for a file that cannot be edited for `reason`.
pub fn create_parse_error(path: &Path, reason: impl std::fmt::Display) -> Error {
    Error::input(
        format!("{} does not parse: {reason}", path.display()),
        "It was left untouched. Mend it, then run the command again.",
    )
}

/// Lists the directories that a write to `path` would create.
pub fn list_missing_parents(path: &Path) -> BTreeSet<PathBuf> {
    let target = resolve_path(path);
    let missing = target.ancestors().skip(1).take_while(|directory| !directory.exists());
    missing.map(Path::to_owned).collect()
}
