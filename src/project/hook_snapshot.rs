//! Loads the workflow state quickly enough for the hook to check a tool call.

use std::sync::Arc;

use super::config_loader::load_settings;
use super::snapshot::WorkflowState;
use super::state_loader::{is_recorded_for_plan, load_run_results, load_worktree_claims};
use super::workspace::Workspace;
use crate::plan::formats::json::has_json_extension;
use crate::plan::identity::FeatureSet;
use crate::plan::loader::commit_source::load_list_at_commit;
use crate::plan::loader::current::PlanSelector;
use crate::plan::loader::reader::CachingPlanReader;
use crate::plan::lookup::PlanLookup;
use crate::stamps::ledger::loader::load_ledger_for_rules;
use crate::store::reviewer::RepositorySettings;

/// The size of a JSON list of about a thousand features.
const LONG_LIST_BYTES: u64 = 256 << 10;

/// Loads only what the workflow rules need, normally without running git. `known_path` skips the
/// search for the list. Unreadable data counts as absent, which never allows more, and the TUI
/// reports it as a health issue.
pub fn load_workflow_state(
    workspace: &Workspace,
    repository: &RepositorySettings,
    known_path: Option<&str>,
) -> WorkflowState {
    let settings = load_settings(workspace, repository);
    let config = &settings.config;
    let read_plan = |plan_id| {
        CachingPlanReader::default().load_lookup(workspace, plan_id, None, &config.schema_overrides)
    };
    let exists =
        |list: &PlanLookup| list.parse_error.as_ref().is_none_or(|error| !error.is_not_found());

    let known_list = known_path.map(read_plan).filter(exists);
    let mut list = known_list
        .unwrap_or_else(|| PlanSelector::default().select_plan(workspace, config, repository));
    list.list = list.list.map(|list| workspace.apply_claims(list));

    let copies =
        [workspace.reviewer_store.inherited_features(), workspace.local_store.inherited_mirror()]
            .map(|document| document.read());
    let is_corrupt = copies.iter().any(Result::is_err);
    let recorded = copies.into_iter().find_map(|copy| copy.ok()?);
    let load_at_init = || {
        let commit = repository.setup.as_ref()?.commit.as_ref()?;
        let list_at_init =
            load_list_at_commit(workspace, commit, list.plan_id()?, &config.schema_overrides)
                .ok()??;
        Some(FeatureSet::from_done_features(&list_at_init))
    };
    let inherited = match recorded {
        Some(recorded) if is_recorded_for_plan(&recorded, &list) => Some(recorded),
        None if !is_corrupt => list.list.as_deref().map(FeatureSet::from_done_features),
        _ => load_at_init(),
    };

    WorkflowState {
        inherited_features: inherited.unwrap_or_default(),
        results: load_run_results(workspace, list.list.as_deref()).unwrap_or_default(),
        ledger: load_ledger_for_rules(workspace, repository, &[]),
        last_valid_list: None,
        setup: repository.setup.clone(),
        evidence: Arc::default(),
        worktree_claims: list.list.as_deref().map_or_else(Vec::new, |current_list| {
            load_worktree_claims(workspace, current_list, &config.schema_overrides)
        }),
        settings,
        list,
    }
}

/// Returns whether `path` is a JSON list that is too large to audit after each edit.
pub fn is_long_list(workspace: &Workspace, path: &str) -> bool {
    has_json_extension(path)
        && workspace
            .join_path(path)
            .metadata()
            .is_ok_and(|metadata| metadata.len() > LONG_LIST_BYTES)
}
