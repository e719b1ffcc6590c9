//! Reads a plan's files from the work tree.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::ParseError;
use crate::fs::{SizeLimit, read_bytes, try_list_directory};
use crate::plan::file_source::{FileSource, SharedBytes, TaskParserFn};
use crate::plan::task::PlanTask;
use crate::util::parallel::map_in_parallel;

type FileReadResult = Result<Option<SharedBytes>, ParseError>;

/// A [`FileSource`] that reads each file once, so that all callers see the same version.
pub struct WorkTreeSource {
    root: PathBuf,
    file_cache: Mutex<HashMap<String, (SizeLimit, FileReadResult)>>,
    directory_cache: Mutex<HashMap<String, Result<Vec<String>, ParseError>>>,
}

impl WorkTreeSource {
    /// Creates a source for the work tree at `root`, with empty caches.
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            file_cache: Mutex::default(),
            directory_cache: Mutex::default(),
        }
    }

    /// Returns whether any cached file or directory listing differs from the file system.
    pub fn has_changed(&self) -> bool {
        lock_ignoring_poison(&self.directory_cache)
            .iter()
            .any(|(directory, names)| self.list_uncached(directory) != *names)
            || lock_ignoring_poison(&self.file_cache)
                .iter()
                .any(|(path, (limit, cached))| self.read_uncached(path, *limit) != *cached)
    }

    fn read_uncached(&self, path: &str, limit: SizeLimit) -> FileReadResult {
        let bytes = read_bytes(&self.root.join(path), limit);
        Ok(bytes.map_err(|error| ParseError::new(error.to_string()))?.map(Arc::new))
    }

    fn list_uncached(&self, directory: &str) -> Result<Vec<String>, ParseError> {
        try_list_directory(&self.root.join(directory))
            .map_err(|error| ParseError::new(format!("{directory}: {error}")))
    }
}

impl FileSource for WorkTreeSource {
    fn read_file(&self, path: &str, limit: SizeLimit) -> FileReadResult {
        if let Some((_, cached)) = lock_ignoring_poison(&self.file_cache).get(path) {
            return cached.clone();
        }
        let content = self.read_uncached(path, limit);
        lock_ignoring_poison(&self.file_cache).insert(path.to_owned(), (limit, content.clone()));
        content
    }

    fn list_directory(&self, directory: &str) -> Result<Vec<String>, ParseError> {
        lock_ignoring_poison(&self.directory_cache)
            .entry(directory.to_owned())
            .or_insert_with(|| self.list_uncached(directory))
            .clone()
    }

    fn read_tasks(
        &self,
        paths: &[String],
        limit: SizeLimit,
        parse_task: TaskParserFn,
    ) -> Vec<PlanTask> {
        map_in_parallel(paths, 100, |path| parse_task(path, self.read_file(path, limit)))
    }
}

fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
