//! Installs and removes the files that `init` generates in full: a plugin, or a policy.

use std::path::{Path, PathBuf};

use super::change::{SettingsFileChange, list_missing_parents, read_editable_text};
use crate::clients::adapter::list_candidate_paths;
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, read_text_or_none, resolve_path};
use crate::guard::install_record::{InstallRecord, InstalledFile};

/// The marker in the first line of each generated file.
const HEADER: &str = "Written by `countersign init`";

/// A file that `init` generates.
pub struct GeneratedFile<'a> {
    /// The default path. If the user has a file there, an alternative name is used.
    pub path: PathBuf,
    pub what: &'static str,
    /// Returns whether a text matches the output of some release, and so has no user edits.
    pub is_unedited: &'a dyn Fn(&str) -> bool,
}

/// Returns the path of the installed generated file whose default path is `path`.
pub fn find_generated_file(path: &Path) -> Option<PathBuf> {
    list_candidate_paths(path).into_iter().find(|candidate| {
        read_text_or_none(candidate, SizeLimit::CONFIG).is_some_and(|text| text.contains(HEADER))
    })
}

impl GeneratedFile<'_> {
    /// Plans to write `content` to the file, or to remove the file for `None`.
    pub fn plan_change(
        &self,
        content: Option<String>,
        records: &InstallRecord,
    ) -> Result<Option<SettingsFileChange>> {
        let path = match find_generated_file(&self.path) {
            Some(path) => path,
            None if content.is_none() => return Ok(None),
            None => self.find_unused_path()?,
        };
        let old_text = read_editable_text(&path)?;
        if old_text == content {
            return Ok(None);
        }

        let mut record: InstalledFile =
            records.get(&resolve_path(&path)).cloned().unwrap_or_default();
        record.created_directories.extend(list_missing_parents(&path));
        let is_edited = old_text.is_some_and(|text| !(self.is_unedited)(&text));
        let backup_path = is_edited.then(|| find_backup_path(&path)).flatten();
        Ok(Some(SettingsFileChange { path, content, description: self.what, backup_path, record }))
    }

    /// Plans to install or remove `section`, preserving any sections that the user has added.
    pub fn plan_section_change(
        &self,
        section: &str,
        is_install: bool,
        records: &InstallRecord,
    ) -> Result<Option<SettingsFileChange>> {
        let installed_path = find_generated_file(&self.path);
        let old_text = installed_path.map(|path| read_editable_text(&path)).transpose()?.flatten();
        let Some(old_text) = old_text.filter(|text| text != section && text.contains(section))
        else {
            return self.plan_change(is_install.then(|| section.to_owned()), records);
        };

        let new_text = if is_install { old_text } else { old_text.replacen(section, "", 1) };
        let change = self.plan_change(Some(new_text), records)?;
        Ok(change.map(|change| SettingsFileChange { backup_path: None, ..change }))
    }

    fn find_unused_path(&self) -> Result<PathBuf> {
        let unused = list_candidate_paths(&self.path).into_iter().find(|path| !path.exists());
        unused.ok_or_else(|| {
            Error::input(
                format!("{} and its alternative name are both your own files", self.path.display()),
                "They were left untouched. Rename one, then run the command again.",
            )
        })
    }
}

/// Returns an unused name beside `path`, with an extension that no client loads.
fn find_backup_path(path: &Path) -> Option<PathBuf> {
    let mut candidates = (1..).map(|number| path.with_added_extension(format!("{number}.bak")));
    candidates.find(|candidate| candidate.symlink_metadata().is_err())
}
