//! Reads the plans in the work tree, parsing only those that changed since the last read.

use std::collections::HashMap;
use std::sync::Arc;

use super::work_tree_source::WorkTreeSource;
use crate::config::settings::ListSchemaOverrides;
use crate::error::ParseError;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::plan::discovery::find_project_directory;
use crate::plan::feature::FeatureList;
use crate::plan::file_source::FileSource;
use crate::plan::format::PlanSource;
use crate::plan::formats::json::has_json_extension;
use crate::plan::formats::{get_format_info, is_selected_by_tool};
use crate::plan::lookup::{PlanLookup, SelectionReason, split_plan_id};
use crate::plan::read::{parse_all_plans, parse_plan};
use crate::project::workspace::Workspace;
use crate::util::parallel::map_in_parallel;
use crate::util::paths::LEDGER_FILE;

/// A shared list and the parse error that it was recovered from, if any.
pub type SharedRecoveredList = (Arc<FeatureList>, Option<ParseError>);

/// Returns whether `path` is parsed as a plain JSON list, which has no companion files.
pub fn is_json_list(path: &str, schema_overrides: &ListSchemaOverrides) -> bool {
    get_format_info(path).is_json() || schema_overrides.is_plain_json && has_json_extension(path)
}

/// Parses the plan `plan_id` from `file_source` into a shared list.
pub fn parse_shared_list(
    workspace: &Workspace,
    plan_id: &str,
    schema_overrides: &ListSchemaOverrides,
    file_source: &dyn FileSource,
) -> Result<SharedRecoveredList, ParseError> {
    let project_directory = find_project_directory(workspace.root(), split_plan_id(plan_id).0);
    let (list, recovered_error) =
        parse_plan(&PlanSource { plan_id, project_directory, schema_overrides, file_source })?;
    Ok((Arc::new(list), recovered_error))
}

/// Returns whether the ledger has a stamp made when `path` was parsed as a plain JSON list. That
/// gives different criteria than its tool's format, so it must still be parsed as plain JSON.
pub fn was_stamped_as_json(
    workspace: &Workspace,
    path: &str,
    schema_overrides: &ListSchemaOverrides,
) -> bool {
    if !has_json_extension(path) || is_json_list(path, schema_overrides) {
        return false;
    }

    let schema_overrides = ListSchemaOverrides { is_plain_json: true, ..schema_overrides.clone() };
    let ledger =
        read_text_or_none(&workspace.join_path(LEDGER_FILE), SizeLimit::LEDGER).unwrap_or_default();
    let legacy_records: Vec<&str> =
        ledger.lines().filter(|line| !line.contains("\"address\"")).collect();
    let is_stamped = |digest: &str| legacy_records.iter().any(|record| record.contains(digest));

    !legacy_records.is_empty()
        && parse_shared_list(
            workspace,
            path,
            &schema_overrides,
            &WorkTreeSource::new(workspace.root()),
        )
        .is_ok_and(|(list, _)| list.iter().any(|feature| is_stamped(feature.digest.as_str())))
}

struct CachedPlanFile {
    file_source: WorkTreeSource,
    schema_overrides: ListSchemaOverrides,
    project_directory: String,
    plans: Result<Vec<SharedRecoveredList>, ParseError>,
    /// The entry has been compared with its files since the last `begin_refresh`.
    is_fresh: bool,
}

/// Caches the parsed plans of the work tree by path.
#[derive(Default)]
pub struct CachingPlanReader(HashMap<String, CachedPlanFile>);

impl CachingPlanReader {
    /// Marks every entry as stale, and evicts those that were unused since the previous call.
    pub fn begin_refresh(&mut self) {
        self.0.retain(|_, cached| cached.is_fresh);
        for cached in self.0.values_mut() {
            cached.is_fresh = false;
        }
    }

    /// Reloads, in parallel, each of `paths` that is stale and has changed.
    pub(super) fn refresh_paths(
        &mut self,
        workspace: &Workspace,
        paths: &[String],
        schema_overrides: &ListSchemaOverrides,
    ) {
        let stale_paths =
            paths.iter().filter(|path| self.0.get(*path).is_none_or(|cached| !cached.is_fresh));
        let stale_paths: Vec<&String> = stale_paths.collect();

        let reload = |path: &&String| {
            reload_if_changed(workspace, path, schema_overrides, self.0.get(*path))
        };
        for (path, changed) in stale_paths.iter().zip(map_in_parallel(&stale_paths, 8, reload)) {
            if let Some(changed) = changed {
                self.0.insert((*path).clone(), changed);
            } else if let Some(unchanged) = self.0.get_mut(*path) {
                unchanged.is_fresh = true;
            }
        }
    }

    /// Returns every plan in the file or directory `path`.
    pub(super) fn load_all_plans(
        &mut self,
        workspace: &Workspace,
        path: &str,
        schema_overrides: &ListSchemaOverrides,
    ) -> Result<Vec<SharedRecoveredList>, ParseError> {
        self.refresh_paths(workspace, &[path.to_owned()], schema_overrides);
        self.0.get(path).map_or_else(|| Err(ParseError::not_found()), |cached| cached.plans.clone())
    }

    /// Returns the plan `plan_id`. Without a tag, returns the plan that its tool has selected.
    pub(super) fn load_plan(
        &mut self,
        workspace: &Workspace,
        plan_id: &str,
        schema_overrides: &ListSchemaOverrides,
    ) -> Result<SharedRecoveredList, ParseError> {
        let (path, tag) = split_plan_id(plan_id);
        let mut plans = self.load_all_plans(workspace, path, schema_overrides)?;
        let file_source = WorkTreeSource::new(workspace.root());

        let index = plans.iter().position(|(list, _)| match tag {
            Some(_) => list.plan_id == plan_id,
            None => plans.len() == 1 || is_selected_by_tool(&list.plan_id, &file_source),
        });
        match (index, tag) {
            (None, Some(tag)) => Err(ParseError::missing_tag(tag)),
            (index, _) => Ok(plans.swap_remove(index.unwrap_or(0))),
        }
    }

    /// Loads `plan_id` into a [`PlanLookup`], which holds the parse error on failure.
    pub fn load_lookup(
        &mut self,
        workspace: &Workspace,
        plan_id: &str,
        selection_reason: Option<SelectionReason>,
        schema_overrides: &ListSchemaOverrides,
    ) -> PlanLookup {
        let path = split_plan_id(plan_id).0;
        let (list, parse_error) = match self.load_plan(workspace, plan_id, schema_overrides) {
            Ok((list, recovered_error)) => (Some(list), recovered_error),
            Err(parse_error) => (None, Some(parse_error)),
        };

        PlanLookup {
            path: Some(path.to_owned()),
            format: list.as_ref().map_or_else(|| get_format_info(path), |list| list.format),
            project_directory: find_project_directory(workspace.root(), path).to_owned(),
            selection_reason,
            list,
            parse_error,
            ..PlanLookup::default()
        }
    }
}

/// Parses the plans at `path`. Returns `None` if `cached` is still valid.
fn reload_if_changed(
    workspace: &Workspace,
    path: &str,
    schema_overrides: &ListSchemaOverrides,
    cached: Option<&CachedPlanFile>,
) -> Option<CachedPlanFile> {
    let project_directory = find_project_directory(workspace.root(), path);
    let has_same_settings = |entry: &CachedPlanFile| {
        entry.schema_overrides == *schema_overrides && entry.project_directory == project_directory
    };
    if cached.is_some_and(|cached| has_same_settings(cached) && !cached.file_source.has_changed()) {
        return None;
    }

    // Share unchanged features with the previous version to save memory.
    let previous_lists = cached.iter().flat_map(|cached| cached.plans.iter().flatten());
    let share_features = |(mut list, recovered_error): (FeatureList, _)| {
        previous_lists.clone().for_each(|(old, _)| list.share_features_with(old));
        (Arc::new(list), recovered_error)
    };

    let file_source = WorkTreeSource::new(workspace.root());
    let parsed = parse_all_plans(&PlanSource {
        plan_id: path,
        project_directory,
        schema_overrides,
        file_source: &file_source,
    });
    let plans = parsed.map(|lists| lists.into_iter().map(share_features).collect());
    Some(CachedPlanFile {
        file_source,
        schema_overrides: schema_overrides.clone(),
        project_directory: project_directory.to_owned(),
        plans,
        is_fresh: true,
    })
}
