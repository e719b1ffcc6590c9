//! Selects one of a project's JSON feature lists. docs/reading.md specifies the order.

use super::reader::CachingPlanReader;
use crate::config::settings::ListSchemaOverrides;
use crate::plan::discovery::{find_nearby_lists, find_sibling_lists, is_list_candidate};
use crate::plan::feature::FeatureState;
use crate::plan::lookup::{PlanLookup, SelectionReason};
use crate::project::workspace::Workspace;

const MAX_CANDIDATE_COUNT: usize = 32;

/// Selects the best JSON list. Calls `search_project` only if no nearby list has a feature.
/// `previous` prevents a briefly missing list from being replaced by a lower-ranked one.
pub fn select_json_list(
    reader: &mut CachingPlanReader,
    workspace: &Workspace,
    schema_overrides: &ListSchemaOverrides,
    previous: Option<&PlanLookup>,
    search_project: impl FnOnce() -> Vec<String>,
) -> Option<PlanLookup> {
    let nearby = find_nearby_lists(workspace.root(), &workspace.location.start_directory);
    let mut candidates = filter_list_candidates(reader, workspace, nearby, schema_overrides);
    if candidates.iter().all(|(_, is_empty)| *is_empty) {
        let mut remote_paths = search_project();
        remote_paths.retain(|path| {
            is_list_candidate(path) && candidates.iter().all(|(candidate, _)| candidate != path)
        });
        candidates.extend(filter_list_candidates(
            reader,
            workspace,
            remote_paths,
            schema_overrides,
        ));
    }

    candidates.sort_by_key(|(_, is_empty)| *is_empty);
    let mut paths: Vec<String> = candidates.into_iter().map(|(path, _)| path).collect();

    // Keep the previous list while it is being saved, instead of switching to a known alternative.
    let previous = previous.filter(|old| old.format.is_json());
    if let Some((old, path)) = previous.and_then(|old| Some((old, old.path.as_ref()?)))
        && paths.first().is_none_or(|best| old.alternative_paths.contains(best))
    {
        paths.retain(|other| other != path);
        paths.insert(0, path.clone());
    }

    let (path, others) = paths.split_first()?;
    let reason = if others.is_empty() { SelectionReason::Only } else { SelectionReason::Nearest };
    let mut lookup = reader.load_lookup(workspace, path, Some(reason), schema_overrides);

    let load_list = |other: &String| {
        Some((other.clone(), reader.load_plan(workspace, other, schema_overrides).ok()?.0))
    };
    lookup.skipped_lists = others.iter().filter_map(load_list).collect();

    let siblings = filter_list_candidates(
        reader,
        workspace,
        find_sibling_lists(workspace.root(), path),
        schema_overrides,
    );
    lookup.alternative_paths = others
        .iter()
        .cloned()
        .chain(siblings.into_iter().map(|(sibling_path, _)| sibling_path))
        .collect();
    Some(lookup)
}

/// Returns the `paths` that are valid or corrupt lists, each with whether it has no known state.
fn filter_list_candidates(
    reader: &mut CachingPlanReader,
    workspace: &Workspace,
    paths: Vec<String>,
    schema_overrides: &ListSchemaOverrides,
) -> Vec<(String, bool)> {
    let classify_path = |path: String| match reader.load_plan(workspace, &path, schema_overrides) {
        Ok((list, _)) => {
            Some((path, list.iter().all(|feature| feature.state == FeatureState::Unknown)))
        }
        Err(error) if error.is_wrong_format() || error.is_not_found() => None,
        Err(_) => Some((path, false)),
    };
    paths.into_iter().take(MAX_CANDIDATE_COUNT).filter_map(classify_path).collect()
}
