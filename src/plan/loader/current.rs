//! Discovers all plans and selects the current one. docs/plans.md specifies the selection order.

use std::sync::Arc;

use super::json_list::select_json_list;
use super::reader::CachingPlanReader;
use super::work_tree_source::WorkTreeSource;
use crate::config::settings::{Config, ListSchemaOverrides};
use crate::error::ParseError;
use crate::fs::get_modified_time;
use crate::git::discovery::read_checkout_state;
use crate::plan::discovery::{detect_plan_tool, find_all_plans, find_project_directory};
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::formats::json::rank_list_name;
use crate::plan::formats::{get_format_info, is_selected_by_tool};
use crate::plan::lookup::{DiscoveredPlan, PlanLookup, SelectionReason, split_plan_id};
use crate::project::snapshot::CheckoutState;
use crate::project::workspace::Workspace;
use crate::proof::attribution::feature_commits::WorkRecord;
use crate::store::reviewer::RepositorySettings;
use crate::util::paths;

/// An unselected `features.json` above this size is assumed to be data and is not parsed.
const MAX_CANDIDATE_LIST_BYTES: u64 = 4 << 20;

/// Selects the current plan, caching discovery and parsing between calls.
#[derive(Default)]
pub struct PlanSelector {
    reader: CachingPlanReader,
    /// The paths named like a plan, as of the last search.
    discovered_paths: Option<Vec<String>>,
    previous_lookup: Option<PlanLookup>,
    /// The last input and result of [`find_latest_plan`], with the checkout state it is valid for.
    latest_plan_cache: Option<(Vec<DiscoveredPlan>, CheckoutState, usize)>,
}

impl PlanSelector {
    /// Searches the project for plans and returns whether the result changed. If this is never
    /// called, [`Self::select_plan`] searches once when necessary and reuses the result.
    pub fn discover_plans(&mut self, workspace: &Workspace) -> bool {
        let found_paths = find_all_plans(workspace.root());
        let previous_plan_paths =
            self.previous_lookup.iter().flat_map(|old| &old.plans).map(DiscoveredPlan::path);
        let has_changed = match &self.discovered_paths {
            Some(previous_paths) => *previous_paths != found_paths,
            None => !found_paths.iter().eq(previous_plan_paths),
        };
        self.discovered_paths = Some(found_paths);
        has_changed
    }

    /// Reloads the plans that changed and returns the lookup of the current one.
    pub fn select_plan(
        &mut self,
        workspace: &Workspace,
        config: &Config,
        repository: &RepositorySettings,
    ) -> PlanLookup {
        self.reader.begin_refresh();
        let schema_overrides = &config.schema_overrides;

        let preferred = self.find_explicit_plan(workspace, config, repository).or_else(|| {
            let Self { reader, discovered_paths, previous_lookup, .. } = self;
            let search_project =
                || discovered_paths.get_or_insert_with(|| find_all_plans(workspace.root())).clone();
            select_json_list(
                reader,
                workspace,
                schema_overrides,
                previous_lookup.as_ref(),
                search_project,
            )
        });
        if preferred.as_ref().is_none_or(|list| !list.format.is_json())
            && self.discovered_paths.is_none()
        {
            self.discover_plans(workspace);
        }

        let plans = self.load_plans(workspace, preferred.as_ref(), schema_overrides);
        let lookup = preferred.or_else(|| {
            let (plan_id, reason) = self.select_among(workspace, &plans)?;
            Some(self.reader.load_lookup(workspace, &plan_id, Some(reason), schema_overrides))
        });

        let lookup = attach_plans(lookup.unwrap_or_else(|| build_empty_lookup(workspace)), plans);
        self.previous_lookup.insert(lookup).clone()
    }

    /// Returns the plan that the user specified, selected or stamped.
    fn find_explicit_plan(
        &mut self,
        workspace: &Workspace,
        config: &Config,
        repository: &RepositorySettings,
    ) -> Option<PlanLookup> {
        let mut load_lookup = |plan_id: &String, reason| {
            self.reader.load_lookup(workspace, plan_id, Some(reason), &config.schema_overrides)
        };
        let explicit_ids = [
            (&workspace.overrides.features, SelectionReason::Flag),
            (&config.features_path, SelectionReason::Config),
        ];
        if let Some((plan_id, reason)) =
            explicit_ids.into_iter().find_map(|(plan_id, reason)| Some((plan_id.as_ref()?, reason)))
        {
            return Some(load_lookup(plan_id, reason));
        }

        let exists = |lookup: &PlanLookup| {
            lookup.parse_error.as_ref().is_none_or(|error| !error.is_not_found())
        };
        let is_open =
            |lookup: &PlanLookup| lookup.list.as_ref().is_none_or(|list| !list.is_finished());
        let selected =
            repository.selected_plan.iter().map(|plan_id| (plan_id, SelectionReason::UserSelected));
        let stamped = repository
            .stamped_plans
            .iter()
            .rev()
            .map(|plan_id| (plan_id, SelectionReason::Stamped));

        // A JSON list is replaced in place, so it stays selected after it is finished.
        let mut candidates =
            selected.chain(stamped).map(|(plan_id, reason)| load_lookup(plan_id, reason));
        candidates.find(|lookup| exists(lookup) && (lookup.format.is_json() || is_open(lookup)))
    }

    fn load_plans(
        &mut self,
        workspace: &Workspace,
        preferred: Option<&PlanLookup>,
        schema_overrides: &ListSchemaOverrides,
    ) -> Vec<DiscoveredPlan> {
        let required_paths: Vec<&String> = preferred
            .iter()
            .flat_map(|lookup| lookup.path.iter().chain(&lookup.alternative_paths))
            .collect();
        let should_parse = |path: &&String| {
            rank_list_name(path).is_none()
                || workspace
                    .join_path(path)
                    .metadata()
                    .is_ok_and(|metadata| metadata.len() <= MAX_CANDIDATE_LIST_BYTES)
        };
        let found_paths =
            self.discovered_paths.iter().flatten().filter(|path| !required_paths.contains(path));
        let mut paths: Vec<String> =
            found_paths.filter(should_parse).chain(required_paths.clone()).cloned().collect();
        paths.sort();
        self.reader.refresh_paths(workspace, &paths, schema_overrides);

        let mut plans = Vec::new();
        for path in paths {
            let is_required = required_paths.contains(&&path);
            let format = get_format_info(&path);
            match self.reader.load_all_plans(workspace, &path, schema_overrides) {
                Ok(recovered_lists) => {
                    let has_states = |list: &FeatureList| {
                        list.iter().any(|feature| feature.state != FeatureState::Unknown)
                    };
                    let lists = recovered_lists.into_iter().map(|(list, _)| list);
                    let lists = lists
                        .filter(|list| is_required || !list.format.is_json() || has_states(list));
                    plans.extend(lists.map(|list| DiscoveredPlan {
                        plan_id: list.plan_id.clone(),
                        format: list.format,
                        list: Ok(list),
                    }));
                }
                Err(error) if error.is_not_found() => {}
                Err(error) if !is_required && (error.is_wrong_format() || format.is_json()) => {}
                Err(error) => {
                    plans.push(DiscoveredPlan { plan_id: path, format, list: Err(error) })
                }
            }
        }
        plans
    }

    fn select_among(
        &mut self,
        workspace: &Workspace,
        plans: &[DiscoveredPlan],
    ) -> Option<(String, SelectionReason)> {
        let nearest = find_nearest_plans(workspace, plans);
        if let [plan] = &nearest[..] {
            return Some((
                plan.plan_id.clone(),
                if plans.len() == 1 { SelectionReason::Only } else { SelectionReason::Nearest },
            ));
        }

        // Without git, selection relies on the tools' own selections and on name order.
        let checkout = workspace
            .location
            .git_dirs
            .as_ref()
            .and_then(|dirs| read_checkout_state(&workspace.git, dirs).ok());
        let checkout = checkout.unwrap_or_default();
        let file_source = WorkTreeSource::new(workspace.root());

        let (mut open, invalid): (Vec<DiscoveredPlan>, Vec<DiscoveredPlan>) = nearest
            .iter()
            .filter(|plan| !plan.is_finished())
            .cloned()
            .partition(|plan| plan.list.is_ok());
        let branch = checkout.branch.as_deref().unwrap_or_default();
        let by_tool = open
            .iter()
            .chain(&invalid)
            .find(|plan| is_selected_by_tool(&plan.plan_id, &file_source));
        let find_by_branch =
            || open.iter().chain(&invalid).find(|plan| branch_matches_plan(branch, &plan.plan_id));
        if let Some((plan, reason)) = by_tool
            .map(|plan| (plan, SelectionReason::Tool))
            .or_else(|| Some((find_by_branch()?, SelectionReason::Branch)))
        {
            return Some((plan.plan_id.clone(), reason));
        }

        // Ids repeat across plans, so the plan that `start` was run on must stay selected.
        let work_records =
            workspace.local_store.work_records().read_or_default().unwrap_or_default();
        let mut started = work_records.iter().rev().filter(|record| record.is_open());
        let contains_started_feature = |record: &WorkRecord, plan: &DiscoveredPlan| {
            let is_started_feature = |feature: &Feature| {
                feature.title() == record.feature.title && !feature.state.is_closed()
            };
            plan.plan_id == record.plan.plan_id
                && plan.list.iter().any(|list| list.iter().any(is_started_feature))
        };
        if let Some(plan) = started
            .find_map(|record| open.iter().find(|plan| contains_started_feature(record, plan)))
            && open.len() > 1
        {
            return Some((plan.plan_id.clone(), SelectionReason::Started));
        }

        // A plan that fails to parse is a candidate only if it changed most recently.
        if !invalid.is_empty() {
            open.extend(
                find_latest_plan(workspace, &nearest, false)
                    .map(|index| nearest[index].clone())
                    .filter(|plan| plan.list.is_err()),
            );
        }
        let (plans, reason) = match open.len() {
            0 => (nearest, SelectionReason::Newest),
            1 => return Some((open[0].plan_id.clone(), SelectionReason::OnlyOpen)),
            _ => (open, SelectionReason::ChangedLast),
        };

        let cached =
            self.latest_plan_cache.as_ref().filter(|(cached_plans, cached_checkout, _)| {
                *cached_plans == plans && *cached_checkout == checkout
            });
        let index = cached
            .map(|(.., index)| *index)
            .or_else(|| find_latest_plan(workspace, &plans, reason == SelectionReason::Newest))?;
        let plan_id = plans[index].plan_id.clone();
        self.latest_plan_cache = Some((plans, checkout, index));
        Some((plan_id, reason))
    }
}

/// Returns the plans of the innermost project containing the start directory, or else all plans.
fn find_nearest_plans(workspace: &Workspace, plans: &[DiscoveredPlan]) -> Vec<DiscoveredPlan> {
    let start = &workspace.location.start_directory;
    let get_project_depth = |plan: &DiscoveredPlan| {
        let project = find_project_directory(workspace.root(), plan.path());
        (project == start || paths::is_within(start, project)).then_some(project.len())
    };

    let max_depth = plans.iter().filter_map(get_project_depth).max();
    plans.iter().filter(|plan| get_project_depth(plan) == max_depth).cloned().collect()
}

/// Returns whether `branch` equals the plan's directory or tag, or has the same numeric prefix.
fn branch_matches_plan(branch: &str, plan_id: &str) -> bool {
    let (path, tag) = split_plan_id(plan_id);
    let plan_name = tag.unwrap_or(paths::file_name(paths::parent(path)));
    let branch = paths::file_name(branch);

    let parse_number = |name: &'_ str| {
        name.split_once('-').filter(|(prefix, _)| prefix.len() == 3)?.0.parse::<u16>().ok()
    };
    !plan_name.is_empty() && plan_name == branch
        || parse_number(plan_name).is_some() && parse_number(plan_name) == parse_number(branch)
}

/// Returns the index of the plan changed last, or added last if `only_new` is set. Uses git
/// history, since a checkout gives all files the same modification time; those times only order
/// uncommitted changes. Ties go to the last plan by name.
fn find_latest_plan(
    workspace: &Workspace,
    plans: &[DiscoveredPlan],
    only_new: bool,
) -> Option<usize> {
    let git = &workspace.git;
    let plan_paths: Vec<&str> = plans.iter().map(DiscoveredPlan::path).collect();
    let find_plan_index = |file: &String| {
        plan_paths.iter().rposition(|path| path == file || paths::is_within(file, path))
    };

    let find_latest_modified = |files: Vec<String>| {
        let timestamps = files.iter().filter_map(|file| {
            Some((get_modified_time(&workspace.join_path(file))?, find_plan_index(file)?))
        });
        timestamps.max().map(|(_, index)| index)
    };
    let find_latest_committed = || {
        git.list_last_committed_paths(&plan_paths, only_new)
            .ok()?
            .iter()
            .filter_map(find_plan_index)
            .max()
    };

    let uncommitted =
        git.list_uncommitted_paths(&plan_paths, only_new).ok().and_then(find_latest_modified);
    uncommitted.or_else(find_latest_committed).or(plans.len().checked_sub(1))
}

fn build_empty_lookup(workspace: &Workspace) -> PlanLookup {
    let tool = detect_plan_tool(workspace.root());
    let message = match tool {
        Some(format) => {
            format!("no feature list found: {} has no plan with tasks", format.tool_name)
        }
        None => "no feature list found".to_owned(),
    };
    PlanLookup {
        format: tool.unwrap_or_default(),
        parse_error: Some(ParseError::new(message)),
        ..PlanLookup::default()
    }
}

fn attach_plans(mut lookup: PlanLookup, mut plans: Vec<DiscoveredPlan>) -> PlanLookup {
    let json_plan_ids: Vec<String> = plans
        .iter()
        .filter(|plan| plan.format.is_json())
        .map(|plan| plan.plan_id.clone())
        .collect();
    let lists = plans.iter_mut().filter_map(|plan| plan.list.as_mut().ok()).chain(&mut lookup.list);
    for feature_list in
        lists.filter(|feature_list| feature_list.format.is_json() && json_plan_ids.len() > 1)
    {
        let other_ids =
            json_plan_ids.iter().filter(|other| **other != feature_list.plan_id).cloned().collect();
        Arc::make_mut(feature_list).other_plan_ids = other_ids;
    }

    // The fingerprint must exclude the same files whichever of these plans is current.
    for plan in plans.iter().filter(|plan| !plan.format.is_json() && !lookup.format.is_json()) {
        lookup.state_files.insert(plan.path().to_owned());
        lookup
            .state_files
            .extend(plan.list.iter().flat_map(|feature_list| feature_list.state_files.clone()));
    }
    PlanLookup { plans, ..lookup }
}
