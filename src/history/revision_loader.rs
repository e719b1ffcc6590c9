//! Loads and caches revisions for the audit, and reads the content of changed files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use super::baseline::Baseline;
use super::commit_range::{ChangeSet, CommitRange};
use super::merge::MergeAnalyzer;
use super::revision::{ConflictVersions, ContentRequirement, FileVersions, Revision, find_added};
use super::stamped_changes::rebase_on_stamped_content;
use crate::audit::detectors::{extract_detector_data, get_content_requirement};
use crate::fs::decode::{decode_text, is_binary};
use crate::fs::{SizeLimit, read_bytes};
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::git::objects::ObjectReader;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::loader::versions::{PlanVersionLoader, affects_plan};
use crate::progress_log::parse_log;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::util::digest::Digest;
use crate::util::paths;
use crate::util::read_error::{ReadError, ReadErrorKind};

/// Loads revisions and caches them by commit id.
#[derive(Default)]
pub(super) struct RevisionLoader {
    /// All inputs of a revision other than its commit.
    cache_key: String,
    cache: HashMap<ObjectId, Arc<Revision>>,
    pub list_versions: PlanVersionLoader,
    /// The headings of the most recently read version of each log. Commits are read newest first,
    /// so one commit's old version is usually the next one's new version.
    heading_cache: HashMap<String, (ObjectId, Vec<String>)>,
}

/// The revisions of a commit range.
pub(super) struct LoadedRevisions {
    /// Oldest first, ending with the uncommitted changes.
    pub revisions: Vec<Arc<Revision>>,
    /// The path of the current feature list at the baseline.
    pub baseline_list_path: Option<String>,
}

impl RevisionLoader {
    /// Clears the caches if any input in `state` that revisions depend on has changed.
    pub fn invalidate_if_stale(&mut self, state: &ProjectState) {
        let logs: Vec<&str> = state
            .logs
            .progress_logs()
            .chain(state.logs.decisions.as_deref())
            .map(|log| log.path.as_str())
            .collect();
        let scripts: Vec<_> = state.scripts.values().flat_map(|scripts| scripts.keys()).collect();
        let cache_key = format!(
            "{:?}",
            (
                state.list.plan_id(),
                &state.list.state_files,
                &state.list.project_directory,
                &state.settings.config.schema_overrides,
                Vec::from_iter(
                    state.settings.config.guardrails.iter().map(|guardrail| guardrail.key())
                ),
                logs,
                scripts
            )
        );

        if cache_key != self.cache_key {
            *self = Self { cache_key, ..Self::default() };
        }
        self.list_versions.clear_cache_if_full();
        self.list_versions.last_list.clone_from(&state.list.list);
    }

    /// Loads a revision for each change set of `range`, reusing cached revisions.
    pub fn load_range(
        &mut self,
        contents: &ContentReader,
        state: &ProjectState,
        baseline: &Baseline,
        range: &CommitRange,
    ) -> Result<LoadedRevisions, ReadError> {
        let change_sets = range.change_sets(contents.tree);
        let mut rebased_changes = rebase_on_stamped_content(contents, baseline, &change_sets)?;
        let mut merge_analyzer = MergeAnalyzer::new(range.start.as_ref());
        let mut previous_cache = std::mem::take(&mut self.cache);

        // Iterate newest first, to follow the feature list back through renames.
        let mut revisions = Vec::new();
        let mut list_path = state.list.path.clone();

        for (index, change_set) in change_sets.iter().enumerate().rev() {
            let rebased_changes = rebased_changes.remove(&index);
            let cacheable_commit = change_set
                .commit
                .as_ref()
                .filter(|_| !change_set.is_rewrite_delta && rebased_changes.is_none());

            // A fetch can add objects that a shallow or partial clone lacked.
            let is_still_valid = |revision: &Arc<Revision>| {
                revision.read_errors.is_empty() && revision.changes == change_set.changes
            };
            let cached_revision = cacheable_commit
                .and_then(|commit| previous_cache.remove(&commit.id))
                .filter(is_still_valid);
            let revision = match cached_revision {
                Some(revision) => revision,
                None => Arc::new(self.load_revision(
                    contents,
                    state,
                    change_set,
                    rebased_changes,
                    &mut merge_analyzer,
                    list_path.clone(),
                )),
            };

            if let Some(commit) = cacheable_commit {
                self.cache.insert(commit.id.clone(), revision.clone());
            }
            PlanVersionLoader::rewind_plan_path(&change_set.changes, &mut list_path);
            revisions.push(revision);
        }

        revisions.reverse();
        Ok(LoadedRevisions { revisions, baseline_list_path: list_path })
    }

    fn load_revision(
        &mut self,
        contents: &ContentReader,
        state: &ProjectState,
        change_set: &ChangeSet,
        rebased_changes: Option<Vec<FileChange>>,
        merge_analyzer: &mut MergeAnalyzer,
        list_path: Option<String>,
    ) -> Revision {
        let mut revision = Revision {
            commit: change_set.commit.clone(),
            changes: change_set.changes.clone(),
            ..Revision::default()
        };
        let get_requirement = |change: &FileChange| get_content_requirement(state, change);

        let audited_changes = match (rebased_changes, &change_set.commit) {
            (Some(changes), _) => Ok(changes),
            (None, Some(merge)) if merge.is_merge && !change_set.is_rewrite_delta => {
                let is_relevant = |change: &FileChange| {
                    let is_code = get_requirement(change) == ContentRequirement::Optional
                        && paths::is_source_code(&change.path);
                    is_code
                        || get_requirement(change) == ContentRequirement::Required
                        || affects_plan(&change.path, list_path.as_deref())
                };
                merge_analyzer.find_merge_changes(
                    contents,
                    &merge.id,
                    &change_set.changes,
                    is_relevant,
                )
            }
            (None, _) => Ok(change_set.changes.to_vec()),
        };
        let audited_changes = match audited_changes {
            Ok(changes) => changes,
            Err(read_error) => return Revision { read_errors: vec![read_error], ..revision },
        };

        for change in &audited_changes {
            let conflict = merge_analyzer.take_conflict(&change.path);
            load_detector_data_with_conflict(
                contents,
                state,
                change,
                conflict.as_ref(),
                &mut revision,
            );
        }

        match self.list_versions.load_plan_changes(
            contents,
            state,
            (revision.commit_id(), &audited_changes),
            list_path.as_deref(),
        ) {
            Ok(list_changes) => revision.list_changes = list_changes,
            Err(read_error) => revision.read_errors.push(read_error),
        }

        for (log, headings) in [
            (&state.logs.main, &mut revision.log_headings),
            (&state.logs.decisions, &mut revision.decision_headings),
        ] {
            let change = audited_changes
                .iter()
                .find(|change| log.as_ref().is_some_and(|log| log.path == change.path));
            match change.map(|change| self.find_added_headings(contents, change)) {
                Some(Ok(new_headings)) => *headings = new_headings,
                Some(Err(read_error)) => revision.read_errors.push(read_error),
                None => {}
            }
        }
        revision
    }

    fn find_added_headings(
        &mut self,
        contents: &ContentReader,
        change: &FileChange,
    ) -> Result<Vec<String>, ReadError> {
        let new_headings = self.read_headings(contents, &change.path, change.new.as_ref())?;
        Ok(find_added(
            &self.read_headings(contents, &change.path, change.old.as_ref())?,
            &new_headings,
        ))
    }

    fn read_headings(
        &mut self,
        contents: &ContentReader,
        path: &str,
        blob: Option<&Blob>,
    ) -> Result<Vec<String>, ReadError> {
        let Some(blob) = blob else { return Ok(Vec::new()) };
        if let Some((_, cached_headings)) =
            self.heading_cache.get(path).filter(|(id, _)| *id == blob.id)
        {
            return Ok(cached_headings.clone());
        }

        let entries = parse_log(path, &contents.read_bytes(path, blob, SizeLimit::LOG)?).entries;
        let headings: Vec<String> = entries.into_iter().map(|entry| entry.heading).collect();
        if !contents.is_uncommitted(path, blob) {
            self.heading_cache.insert(path.to_owned(), (blob.id.clone(), headings.clone()));
        }
        Ok(headings)
    }
}

/// Adds the detector data for `change`, or the read error, to `revision`.
pub fn load_detector_data(
    contents: &ContentReader,
    state: &ProjectState,
    change: &FileChange,
    revision: &mut Revision,
) {
    load_detector_data_with_conflict(contents, state, change, None, revision);
}

/// Does the same as [`load_detector_data`] for a change that may resolve a merge `conflict`.
fn load_detector_data_with_conflict(
    contents: &ContentReader,
    state: &ProjectState,
    change: &FileChange,
    conflict: Option<&ConflictVersions<String>>,
    revision: &mut Revision,
) {
    let requirement = get_content_requirement(state, change);
    if requirement == ContentRequirement::None {
        return;
    }

    let is_log = state.logs.decisions.as_ref().is_some_and(|log| log.path == change.path);
    let limit = if is_log { SizeLimit::LOG } else { SizeLimit::SOURCE };
    let read_side = |blob: &Option<Blob>| {
        blob.as_ref().map_or(Ok(Vec::new()), |blob| contents.read_bytes(&change.path, blob, limit))
    };

    match (read_side(&change.new).and_then(|new| Ok((read_side(&change.old)?, new))), requirement) {
        (Ok((_, new)), ContentRequirement::Optional)
            if is_binary(&new) && !paths::is_source_code(&change.path) => {}
        (Ok((old, new)), _) => {
            let old = decode_text(&old);
            let new = decode_text(&new);
            let versions = FileVersions::new(change, &old, &new).with_conflict(conflict);
            revision.detector_data.extend(extract_detector_data(state, &versions));
        }
        (Err(read_error), ContentRequirement::Required) => revision.read_errors.push(read_error),
        (Err(read_error), _) => revision.optional_read_errors.push(read_error),
    }
}

/// Reads blob content: uncommitted blobs from the work tree, and all others from git.
pub struct ContentReader<'a> {
    pub workspace: &'a Workspace,
    pub objects: ObjectReader,
    pub tree: &'a WorkTreeSnapshot,
    in_memory_blobs: RefCell<HashMap<ObjectId, Vec<u8>>>,
}

impl<'a> ContentReader<'a> {
    /// Creates a reader for the blobs of `workspace` and `tree`.
    pub fn new(workspace: &'a Workspace, tree: &'a WorkTreeSnapshot) -> Self {
        Self {
            workspace,
            objects: ObjectReader::new(&workspace.git),
            tree,
            in_memory_blobs: RefCell::default(),
        }
    }

    /// Registers a blob for `bytes` that git does not have, such as a stamp's uncommitted file.
    pub fn add_in_memory_blob(&self, bytes: Vec<u8>) -> Blob {
        let id = ObjectId(Digest::from_bytes(&bytes).as_str().to_owned());
        self.in_memory_blobs.borrow_mut().insert(id.clone(), bytes);
        Blob { mode: Blob::FILE, id }
    }

    /// Returns whether `blob` is the uncommitted content of `path`.
    pub fn is_uncommitted(&self, path: &str, blob: &Blob) -> bool {
        let changes = &self.tree.uncommitted;
        let search_result = changes.binary_search_by(|change| change.path.as_str().cmp(path));
        search_result.is_ok_and(|index| changes[index].new.as_ref() == Some(blob))
    }

    /// Returns the content of `blob` at `path`, or an error if it is unreadable or exceeds `limit`.
    pub fn read_bytes(
        &self,
        path: &str,
        blob: &Blob,
        limit: SizeLimit,
    ) -> Result<Vec<u8>, ReadError> {
        if blob.mode == Blob::SUBMODULE {
            return Ok(format!("submodule at {}\n", blob.id.0).into_bytes());
        }
        if let Some(bytes) = self.in_memory_blobs.borrow().get(&blob.id) {
            return Ok(bytes.clone());
        }
        if !self.is_uncommitted(path, blob) {
            return self.objects.read_blob(path, &blob.id, limit);
        }

        let absolute_path = self.workspace.join_path(path);
        let result = match blob.mode {
            Blob::SYMLINK => {
                absolute_path.read_link().map(|target| target.into_os_string().into_encoded_bytes())
            }
            _ => read_bytes(&absolute_path, limit)
                .and_then(|bytes| bytes.ok_or_else(|| io::Error::other("it has just gone"))),
        };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => ReadError::for_path(path, limit.to_read_error_kind()),
            _ => ReadError::for_path(path, ReadErrorKind::Unreadable(error.to_string())),
        })
    }

    /// Returns the decoded text of `blob`, or an empty string for `None`.
    pub fn read_text(
        &self,
        path: &str,
        blob: Option<&Blob>,
        limit: SizeLimit,
    ) -> Result<String, ReadError> {
        blob.map_or(Ok(String::new()), |blob| Ok(decode_text(&self.read_bytes(path, blob, limit)?)))
    }

    /// Returns the old and new text of `change`.
    pub fn read_versions(
        &self,
        change: &FileChange,
        limit: SizeLimit,
    ) -> Result<(String, String), ReadError> {
        let read_side = |blob: &Option<Blob>| self.read_text(&change.path, blob.as_ref(), limit);
        Ok((read_side(&change.old)?, read_side(&change.new)?))
    }
}
