//! Computes how each commit changed the plans.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::commit_source::{ChangeSide, CommitSource, TaskCache};
use super::reader::is_json_list;
use crate::fs::SizeLimit;
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::history::revision::{ListChange, ListVersion};
use crate::history::revision_loader::ContentReader;
use crate::plan::discovery::{find_discoverable_plan, find_project_directory, is_list_candidate};
use crate::plan::feature::FeatureList;
use crate::plan::file_source::{FileSource, OverlaySource};
use crate::plan::format::PlanSource;
use crate::plan::formats::json::rank_list_name;
use crate::plan::formats::{get_format_info, get_unarchived_path};
use crate::plan::identity::has_same_features;
use crate::plan::lookup::split_plan_id;
use crate::plan::read::parse_all_plans;
use crate::project::snapshot::WorkflowState;
use crate::util::paths;
use crate::util::read_error::{ReadError, ReadResult};

/// Loads historical versions of plans and caches them by blob.
#[derive(Default)]
pub struct PlanVersionLoader {
    /// Parsed JSON lists, keyed by path and blob id.
    json_cache: HashMap<(String, ObjectId), ListVersion>,
    task_cache: TaskCache,
    /// The most recently parsed version. The next one shares most of its features.
    pub last_list: Option<Arc<FeatureList>>,
}

/// A commit and the changes that led to it. `None` stands for the work tree.
type CommitChangeSet<'a> = (Option<&'a ObjectId>, &'a [FileChange]);

type PathAndBlob<'a> = (&'a str, &'a Blob);

/// The plans at one path, keyed by plan id. An invalid file is keyed by its path.
type VersionsByPlanId = BTreeMap<String, ListVersion>;

impl PlanVersionLoader {
    /// Returns the plan changes in `changes`. `current` is the current plan's path after them.
    pub fn load_plan_changes(
        &mut self,
        contents: &ContentReader,
        workflow: &WorkflowState,
        changes: CommitChangeSet,
        current: Option<&str>,
    ) -> Result<Vec<ListChange>, ReadError> {
        let schema_overrides = &workflow.settings.config.schema_overrides;
        let mut list_changes = Vec::new();
        for (old, new) in pair_changed_lists(
            changes.1,
            current.filter(|path| is_json_list(path, schema_overrides)),
        ) {
            let Some((path, _)) = new.or(old) else { continue };
            let before = self.load_json_version(contents, workflow, old)?;
            let after = self.load_json_version(contents, workflow, new)?;
            list_changes.push(ListChange::new(path, before, after));
        }

        let changed_paths =
            changes.1.iter().flat_map(|change| change.old_path.iter().chain([&change.path]));
        let affected_plans = changed_paths.filter_map(|path| find_affected_plan(path, current));
        for path in affected_plans
            .filter(|path| !is_json_list(path, schema_overrides))
            .collect::<BTreeSet<_>>()
        {
            let before = self.load_side(contents, workflow, changes, ChangeSide::Before, &path)?;
            let after = self.load_side(contents, workflow, changes, ChangeSide::After, &path)?;
            list_changes.extend(diff_by_plan_id(&path, &before, &after));
        }

        merge_renamed_plans(&mut list_changes);
        self.follow_into_archives(contents, workflow, changes, &mut list_changes)?;
        for list_change in &mut list_changes {
            let is_tagged = split_plan_id(&list_change.path).1.is_some();
            list_change.is_current = Some(&*list_change.path)
                == if is_tagged { workflow.list.plan_id() } else { current };
        }
        Ok(list_changes)
    }

    /// Clears both caches, for a caller that has finished with the loaded versions.
    pub fn clear_cache(&mut self) {
        self.json_cache.clear();
        self.task_cache.take();
    }

    /// Bounds the JSON cache. A few entries suffice, since adjacent commits share a version.
    pub fn clear_cache_if_full(&mut self) {
        if self.json_cache.len() > 32 {
            self.json_cache.clear();
        }
    }

    /// Updates `current` to the path that the plan had before `changes`.
    pub fn rewind_plan_path(changes: &[FileChange], current: &mut Option<String>) {
        let Some(current_path) = current.as_deref() else { return };
        let previous_path = match get_format_info(current_path).is_json() {
            true => pair_changed_lists(changes, Some(current_path)).into_iter().find_map(|pair| {
                match pair {
                    (Some((old, _)), Some((new, _))) if new == current_path => Some(old.to_owned()),
                    _ => None,
                }
            }),
            false => changes
                .iter()
                .find(|change| change.path == current_path)
                .and_then(|change| change.old_path.clone()),
        };
        *current = previous_path.or(current.take());
    }

    /// Loads the current plan from `path` at `commit`. Returns `None` if it is absent or invalid.
    pub fn load_at_commit(
        &mut self,
        contents: &ContentReader,
        workflow: &WorkflowState,
        commit: Option<&ObjectId>,
        path: Option<&str>,
    ) -> ReadResult<Arc<FeatureList>> {
        let Some((commit, path)) = commit.zip(path) else { return Ok(None) };
        if is_json_list(path, &workflow.settings.config.schema_overrides) {
            let blob = contents.objects.find_entry(commit, path)?;
            return Ok(self
                .load_json_version(contents, workflow, blob.as_ref().map(|blob| (path, blob)))?
                .as_parsed()
                .cloned());
        }

        let versions =
            self.load_side(contents, workflow, (Some(commit), &[]), ChangeSide::After, path)?;
        let version = versions.get(path).or_else(|| versions.get(workflow.list.plan_id()?));
        Ok(version.and_then(ListVersion::as_parsed).cloned())
    }

    fn load_json_version(
        &mut self,
        contents: &ContentReader,
        workflow: &WorkflowState,
        file: Option<PathAndBlob>,
    ) -> Result<ListVersion, ReadError> {
        let Some((path, blob)) = file else { return Ok(ListVersion::Absent) };
        let key = (path.to_owned(), blob.id.clone());
        if let Some(cached) = self.json_cache.get(&key) {
            return Ok(cached.clone());
        }

        let bytes = contents.read_bytes(path, blob, SizeLimit::LIST)?.into();
        let file_source = OverlaySource { base: None, path, bytes };
        let mut versions =
            parse_plan_versions(contents, workflow, path, &file_source, &mut self.last_list);
        let version = versions.pop_first().map_or(ListVersion::Absent, |(_, version)| version);

        // A file on disk may have changed since it was hashed, so only git objects are cached.
        if !contents.is_uncommitted(path, blob) {
            self.json_cache.insert(key, version.clone());
        }
        Ok(version)
    }

    fn load_side(
        &mut self,
        contents: &ContentReader,
        workflow: &WorkflowState,
        changes: CommitChangeSet,
        side: ChangeSide,
        path: &str,
    ) -> Result<VersionsByPlanId, ReadError> {
        let source = CommitSource::from_changes(contents, &self.task_cache, changes, side);
        let mut versions = source.require_complete(parse_plan_versions(
            contents,
            workflow,
            path,
            &source,
            &mut self.last_list,
        ))?;

        // A checklist without checkboxes is not a plan, so it counts as absent.
        versions.retain(
            |_, version| !matches!(version, ListVersion::Invalid(error) if error.is_wrong_format()),
        );
        Ok(versions)
    }

    /// Reads the final state of archived plans from the archive, since a plan is often finished
    /// and archived in one change.
    fn follow_into_archives(
        &mut self,
        contents: &ContentReader,
        workflow: &WorkflowState,
        changes: CommitChangeSet,
        list_changes: &mut Vec<ListChange>,
    ) -> Result<(), ReadError> {
        let is_removed =
            |list_change: &ListChange| matches!(list_change.after, ListVersion::Absent);
        for change in changes.1.iter().filter(|change| {
            change.new.is_some() && (change.old.is_none() || change.old_path.is_some())
        }) {
            let Some(unarchived_path) = get_unarchived_path(&change.path) else { continue };
            let is_same_path = |list_change: &ListChange| {
                list_change.path == unarchived_path
                    || Some(&list_change.path) == change.old_path.as_ref()
            };
            let removed_index = list_changes
                .iter()
                .position(|list_change| is_removed(list_change) && is_same_path(list_change));

            let is_plan = || {
                find_discoverable_plan(&unarchived_path)
                    .is_some_and(|plan_path| plan_path == unarchived_path)
                    && rank_list_name(&unarchived_path).is_none()
            };
            let is_new = change.old_path.is_none()
                && list_changes.iter().all(|list_change| list_change.path != unarchived_path);
            if removed_index.is_none() && !(is_new && is_plan()) {
                continue;
            }

            let mut versions =
                self.load_side(contents, workflow, changes, ChangeSide::After, &change.path)?;
            let Some((_, after @ ListVersion::Parsed(_))) = versions.pop_first() else { continue };
            let list_change = match removed_index {
                Some(index) => ListChange { after, ..list_changes.remove(index) },
                None => ListChange::new(&unarchived_path, ListVersion::Absent, after),
            };
            list_changes.push(ListChange { is_archived: true, ..list_change });
        }
        Ok(())
    }
}

fn parse_plan_versions(
    contents: &ContentReader,
    workflow: &WorkflowState,
    path: &str,
    file_source: &dyn FileSource,
    last_list: &mut Option<Arc<FeatureList>>,
) -> VersionsByPlanId {
    let project_directory = find_project_directory(contents.workspace.root(), path);
    let source = PlanSource {
        plan_id: path,
        project_directory,
        schema_overrides: &workflow.settings.config.schema_overrides,
        file_source,
    };

    let to_parsed_version = |(mut list, _): (FeatureList, _)| {
        last_list.iter().for_each(|previous| list.share_features_with(previous));
        let list = last_list.insert(Arc::new(list).with_archived());
        (list.plan_id.clone(), ListVersion::Parsed(list.clone()))
    };
    match parse_all_plans(&source) {
        Ok(versions) => versions.into_iter().map(to_parsed_version).collect(),
        Err(error) if error.is_not_found() => VersionsByPlanId::new(),
        Err(error) => VersionsByPlanId::from([(path.to_owned(), ListVersion::Invalid(error))]),
    }
}

/// Returns a change for each plan at `path` that differs between `before` and `after`.
fn diff_by_plan_id(
    path: &str,
    before: &VersionsByPlanId,
    after: &VersionsByPlanId,
) -> Vec<ListChange> {
    let mut plan_ids: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    if plan_ids.len() > 1 {
        plan_ids.retain(|plan_id| *plan_id != path);
    }

    // An invalid file is invalid for each of its tags.
    let get_version = |versions: &VersionsByPlanId, plan_id: &String| {
        versions.get(plan_id).or(versions.get(path)).cloned().unwrap_or(ListVersion::Absent)
    };
    let list_changes = plan_ids.into_iter().map(|plan_id| {
        ListChange::new(plan_id, get_version(before, plan_id), get_version(after, plan_id))
    });
    list_changes
        .filter(|list_change| {
            list_change.before.as_parsed().is_none()
                || list_change.before.as_parsed() != list_change.after.as_parsed()
        })
        .collect()
}

/// Merges a removed plan and an added plan with the same features into one rename.
fn merge_renamed_plans(list_changes: &mut Vec<ListChange>) {
    let is_absent = |version: &ListVersion| matches!(version, ListVersion::Absent);
    for index in (0..list_changes.len()).rev() {
        let Some(old) = list_changes[index]
            .before
            .as_parsed()
            .filter(|_| is_absent(&list_changes[index].after))
        else {
            continue;
        };
        let is_successor = |list_change: &ListChange| {
            let is_similar =
                |new: &Arc<FeatureList>| !new.features.is_empty() && has_same_features(old, new);
            is_absent(&list_change.before) && list_change.after.as_parsed().is_some_and(is_similar)
        };

        if let Some(successor) = list_changes.iter().position(is_successor) {
            list_changes[successor].before = list_changes[index].before.clone();
            list_changes.remove(index);
        }
    }
}

fn find_affected_plan(path: &str, current: Option<&str>) -> Option<String> {
    let current_plan =
        current.filter(|current| path == *current || paths::parent(path) == *current);
    current_plan.map(str::to_owned).or_else(|| find_discoverable_plan(path))
}

/// Returns whether changing the file `path` can change a plan.
pub fn affects_plan(path: &str, current: Option<&str>) -> bool {
    find_affected_plan(path, current).is_some()
}

/// Returns the old and new file of each changed JSON list. A deletion and an addition are paired
/// as a rename regardless of their content.
fn pair_changed_lists<'a>(
    changes: &'a [FileChange],
    current: Option<&str>,
) -> Vec<(Option<PathAndBlob<'a>>, Option<PathAndBlob<'a>>)> {
    let as_list_file = |path: &'a str, blob: &'a Option<Blob>| {
        let is_list = Some(path) == current || is_list_candidate(path);
        Some((path, blob.as_ref().filter(|_| is_list)?))
    };

    let mut pairs = Vec::new();
    let mut removed = Vec::new();
    let mut added = Vec::new();
    for change in changes {
        let old = as_list_file(change.old_path.as_ref().unwrap_or(&change.path), &change.old);
        match (old, as_list_file(&change.path, &change.new)) {
            (Some(old), Some(new)) => pairs.push((Some(old), Some(new))),
            (old, new) => {
                removed.extend(old);
                added.extend(new);
            }
        }
    }

    let count = removed.len().max(added.len());
    pairs.extend((0..count).map(|index| (removed.get(index).copied(), added.get(index).copied())));
    pairs
}
