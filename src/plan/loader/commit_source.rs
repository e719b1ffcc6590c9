//! Reads a plan's files at a commit, or on either side of a set of changes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::reader::parse_shared_list;
use crate::config::settings::ListSchemaOverrides;
use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::git::objects::ObjectReader;
use crate::history::revision_loader::ContentReader;
use crate::plan::feature::FeatureList;
use crate::plan::file_source::{FileSource, SharedBytes, TaskParserFn};
use crate::plan::lookup::split_plan_id;
use crate::plan::task::PlanTask;
use crate::project::workspace::Workspace;
use crate::util::paths;
use crate::util::read_error::{ReadError, ReadErrorKind, ReadResult};

/// Parsed task files, keyed by path and blob id. Most are unchanged between commits.
pub type TaskCache = RefCell<HashMap<(String, ObjectId), PlanTask>>;

/// The side of a set of changes to read.
#[derive(Clone, Copy, PartialEq)]
pub enum ChangeSide {
    Before,
    After,
}

/// A [`FileSource`] for a commit, with optional changes overlaid.
pub struct CommitSource<'a> {
    objects: &'a ObjectReader,
    contents: Option<(&'a ContentReader<'a>, &'a TaskCache)>,
    commit: Option<&'a ObjectId>,
    /// The files that differ from the commit. `None` means that the file does not exist.
    overlay: BTreeMap<&'a str, Option<&'a Blob>>,
    listing_cache: RefCell<HashMap<String, Rc<BTreeMap<String, Blob>>>>,
    /// The first error from reading a git object.
    read_error: RefCell<Option<ReadError>>,
}

impl<'a> CommitSource<'a> {
    fn new(objects: &'a ObjectReader, commit: Option<&'a ObjectId>) -> Self {
        Self {
            objects,
            contents: None,
            commit,
            overlay: BTreeMap::new(),
            listing_cache: RefCell::default(),
            read_error: RefCell::default(),
        }
    }

    /// Reads one `side` of the `changes` that led to `commit`, or to the work tree if it is `None`.
    pub fn from_changes(
        contents: &'a ContentReader<'a>,
        task_cache: &'a TaskCache,
        (commit, changes): (Option<&'a ObjectId>, &'a [FileChange]),
        side: ChangeSide,
    ) -> Self {
        let mut source = Self::new(&contents.objects, commit.or(contents.tree.head.as_ref()));
        source.contents = Some((contents, task_cache));
        if commit.is_none() {
            source.overlay_changes(&contents.tree.uncommitted, ChangeSide::After);
        }
        source.overlay_changes(changes, side);
        source
    }

    fn overlay_changes(&mut self, changes: &'a [FileChange], side: ChangeSide) {
        let get_paths = |change: &'a FileChange| {
            (change.old_path.as_ref().unwrap_or(&change.path), &change.path)
        };
        let changed_paths = changes.iter().map(get_paths).flat_map(|(old, new)| [old, new]);
        self.overlay.extend(changed_paths.map(|path| (path.as_str(), None)));

        for (change, (old, new)) in changes.iter().map(|change| (change, get_paths(change))) {
            let (path, blob) =
                if side == ChangeSide::Before { (old, &change.old) } else { (new, &change.new) };
            self.overlay.extend(blob.as_ref().map(|blob| (path.as_str(), Some(blob))));
        }
    }

    /// Returns `value`, or the first read error if git failed to provide a file.
    pub fn require_complete<T>(&self, value: T) -> Result<T, ReadError> {
        self.read_error.take().map_or(Ok(value), Err)
    }

    fn record_read_error<T>(&self, result: Result<T, ReadError>) -> Result<T, ParseError> {
        result.map_err(|read_error| {
            ParseError::new(self.read_error.borrow_mut().get_or_insert(read_error).message())
        })
    }

    fn load_listing(&self, directory: &str) -> Result<Rc<BTreeMap<String, Blob>>, ParseError> {
        if let Some(cached) = self.listing_cache.borrow().get(directory) {
            return Ok(cached.clone());
        }

        let result =
            self.commit.map(|commit| self.objects.list_directory(commit, directory)).transpose();
        let listing = Rc::new(self.record_read_error(result)?.unwrap_or_default());
        self.listing_cache.borrow_mut().insert(directory.to_owned(), listing.clone());
        Ok(listing)
    }

    fn find_blob(&self, path: &str) -> Result<Option<Blob>, ParseError> {
        match self.overlay.get(path) {
            Some(changed) => Ok(changed.cloned()),
            None => {
                Ok(self.load_listing(paths::parent(path))?.get(paths::file_name(path)).cloned())
            }
        }
    }

    /// Parses the task at `path` through the cache. Returns `None` without a cache or a blob.
    fn load_cached_task(
        &self,
        path: &str,
        limit: SizeLimit,
        parse_task: TaskParserFn,
    ) -> Option<PlanTask> {
        let ((contents, task_cache), blob) = self.contents.zip(self.find_blob(path).ok()?)?;
        let key = (path.to_owned(), blob.id.clone());
        if let Some(task) = task_cache.borrow().get(&key) {
            return Some(task.clone());
        }

        // A file on disk may have changed since it was hashed, so only git objects are cached.
        let task = parse_task(path, self.read_file(path, limit));
        if task.error_message.is_none() && !contents.is_uncommitted(path, &blob) {
            task_cache.borrow_mut().insert(key, task.clone());
        }
        Some(task)
    }
}

impl FileSource for CommitSource<'_> {
    fn read_file(&self, path: &str, limit: SizeLimit) -> Result<Option<SharedBytes>, ParseError> {
        let Some(blob) = self.find_blob(path)? else { return Ok(None) };
        let bytes = match self.contents {
            Some((contents, _)) => contents.read_bytes(path, &blob, limit),
            None => self.objects.read_blob(path, &blob.id, limit),
        };
        Ok(Some(Arc::new(self.record_read_error(bytes)?)))
    }

    fn list_directory(&self, directory: &str) -> Result<Vec<String>, ParseError> {
        let exists =
            |name: &&String| self.overlay.get(&*paths::join(directory, name)) != Some(&None);
        let mut names: Vec<String> =
            self.load_listing(directory)?.keys().filter(exists).cloned().collect();

        let added = self.overlay.iter().filter(|(_, blob)| blob.is_some());
        names.extend(added.filter_map(|(path, _)| {
            Some(paths::first_component_below(path, directory)?.to_owned())
        }));
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn read_tasks(
        &self,
        paths: &[String],
        limit: SizeLimit,
        parse_task: TaskParserFn,
    ) -> Vec<PlanTask> {
        let load_task = |path: &String| {
            self.load_cached_task(path, limit, parse_task)
                .unwrap_or_else(|| parse_task(path, self.read_file(path, limit)))
        };
        paths.iter().map(load_task).collect()
    }
}

/// Loads the plan `plan_id` at `commit`. Returns `None` if it does not exist there.
pub fn load_list_at_commit(
    workspace: &Workspace,
    commit: &ObjectId,
    plan_id: &str,
    schema_overrides: &ListSchemaOverrides,
) -> ReadResult<Arc<FeatureList>> {
    let objects = ObjectReader::new(&workspace.git);
    let source = CommitSource::new(&objects, Some(commit));

    match source.require_complete(parse_shared_list(
        workspace,
        plan_id,
        schema_overrides,
        &source,
    ))? {
        Ok((list, _)) => Ok(Some(list)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => {
            Err(ReadError::for_path(split_plan_id(plan_id).0, ReadErrorKind::Corrupt(error)))
        }
    }
}
