//! Abstracts the origin of a plan's files: the work tree, a commit or a pending edit.

use std::sync::Arc;

use super::task::PlanTask;
use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::fs::decode::decode_text;
use crate::util::paths;

/// Reference-counted file content.
pub type SharedBytes = Arc<Vec<u8>>;

/// Read-only access to one version of a project's files.
pub trait FileSource {
    /// Returns the content of `path`, or `None` if it does not exist. Fails if it exceeds `limit`.
    fn read_file(&self, path: &str, limit: SizeLimit) -> Result<Option<SharedBytes>, ParseError>;

    /// Returns the sorted entry names of `directory`. A missing directory has no entries.
    fn list_directory(&self, directory: &str) -> Result<Vec<String>, ParseError>;

    /// Applies `parse_task` to each of `paths`. There may be thousands, so an implementation may
    /// cache or parallelize the work.
    fn read_tasks(
        &self,
        paths: &[String],
        limit: SizeLimit,
        parse_task: TaskParserFn,
    ) -> Vec<PlanTask> {
        paths.iter().map(|path| parse_task(path, self.read_file(path, limit))).collect()
    }
}

/// Builds a task from a path and the result of reading that file.
pub type TaskParserFn = fn(&str, Result<Option<SharedBytes>, ParseError>) -> PlanTask;

impl dyn FileSource + '_ {
    /// Reads a file that accompanies the plan. An error message is prefixed with `path`.
    pub(super) fn read_companion_file(&self, path: &str) -> Result<Option<String>, ParseError> {
        let add_path = |error| ParseError::new(format!("{path}: {error}"));
        Ok(self
            .read_file(path, SizeLimit::SOURCE)
            .map_err(add_path)?
            .map(|bytes| decode_text(&bytes)))
    }
}

/// A file source that overrides the file `path` in `base`, or in an empty source.
pub struct OverlaySource<'a> {
    pub base: Option<&'a dyn FileSource>,
    pub path: &'a str,
    pub bytes: SharedBytes,
}

impl FileSource for OverlaySource<'_> {
    fn read_file(&self, path: &str, limit: SizeLimit) -> Result<Option<SharedBytes>, ParseError> {
        match self.base {
            _ if path == self.path => Ok(Some(self.bytes.clone())),
            Some(base) => base.read_file(path, limit),
            None => Ok(None),
        }
    }

    fn list_directory(&self, directory: &str) -> Result<Vec<String>, ParseError> {
        let mut names = self.base.map_or(Ok(Vec::new()), |base| base.list_directory(directory))?;
        let overlay_name = paths::first_component_below(self.path, directory).map(str::to_owned);
        if let Some((name, Err(index))) =
            overlay_name.map(|name| (name.clone(), names.binary_search(&name)))
        {
            names.insert(index, name);
        }
        Ok(names)
    }
}
