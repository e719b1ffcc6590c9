//! Inspects the feature list after a tool call, however it was modified: records state transitions
//! and reports new rule violations.

use std::collections::HashSet;

use super::context::{HookContext, load_relevant_approvals};
use crate::clients::tool_call::ToolCall;
use crate::monitor::journal::JournalEventKind;
use crate::monitor::usage::loader::record_state_changes;
use crate::plan::discovery::find_discoverable_plan;
use crate::plan::feature::FeatureState;
use crate::plan::formats::mentions_plan_tool;
use crate::project::config_loader::{compute_list_signature, hash_list_selection, load_logs};
use crate::project::health::RuleViolation;
use crate::project::hook_snapshot::load_workflow_state;
use crate::project::snapshot::WorkflowState;
use crate::store::local::HookCache;
use crate::workflow::board::build_board;
use crate::workflow::rules::find_active_violations;

impl HookContext<'_> {
    /// Records each feature that entered or left the active state, however the list was changed.
    fn record_transitions(&self, workflow: &WorkflowState, cache: &mut HookCache) {
        let Some(list) = &workflow.list.list else { return };
        let previous_active_ids: HashSet<String> =
            std::mem::replace(&mut cache.active_ids, list_active_feature_ids(workflow))
                .into_iter()
                .collect();

        let mut changed_ids = Vec::new();
        for feature in list.iter().filter(|feature| {
            previous_active_ids.contains(&feature.id) != (feature.state == FeatureState::Active)
        }) {
            self.record_event(JournalEventKind::StateChangeObserved {
                feature: feature.id.clone(),
                to: feature.state,
            });
            changed_ids.push(feature.id.as_str());
        }

        // A feature that was already active at checkout still belongs to the other worktree.
        changed_ids.retain(|id| {
            !previous_active_ids.is_empty()
                || workflow.worktree_claims.iter().all(|claim| claim.feature.id != *id)
        });
        if !changed_ids.is_empty() {
            _ = record_state_changes(&self.workspace, list, &changed_ids);
        }
    }

    /// Returns whether the call may have modified a plan. One `stat` cannot detect a change to one
    /// of a plan's many files, or to another plan.
    fn may_modify_plan(&self) -> bool {
        let command_mentions_tool = match self.event.parse_tool_call() {
            Some(ToolCall::Shell { command, .. }) => mentions_plan_tool(&command),
            _ => false,
        };
        command_mentions_tool
            || mentions_plan_tool(&self.event.tool_name)
            || self.list_written_files().iter().any(|path| find_discoverable_plan(path).is_some())
    }

    /// Reloads the list if it may have changed, and returns messages for unreported violations.
    pub(super) fn collect_new_violations(&self, cache: &mut HookCache) -> Vec<String> {
        let workspace = &self.workspace;
        let signature = compute_list_signature(workspace, cache.list_path.as_deref());
        let selection_hash = Some(hash_list_selection(workspace, &self.repository_settings));
        let is_same_selection =
            std::mem::replace(&mut cache.selection_hash, selection_hash) == selection_hash;
        let is_unchanged =
            signature == cache.list_signature && !(cache.is_tool_format && self.may_modify_plan());
        if is_same_selection && is_unchanged {
            return Vec::new();
        }

        let known_path =
            cache.list_path.as_deref().filter(|_| is_same_selection && !cache.is_tool_format);
        let mut workflow = load_workflow_state(workspace, &self.repository_settings, known_path);

        // Ids are specific to a plan, so reset the cached ones when the plan changes.
        let plan_id = workflow.list.plan_id().map(str::to_owned);
        if (cache.is_tool_format || !is_same_selection) && plan_id != cache.plan_id {
            (cache.active_ids, cache.reported_violations) =
                (list_active_feature_ids(&workflow), Vec::new());
        }
        (cache.plan_id, cache.is_tool_format) = (plan_id, !workflow.list.format.is_json());
        // The signature predates the read, so a concurrent write is detected on the next call.
        cache.list_signature =
            if workflow.list.path == cache.list_path { signature } else { String::new() };
        cache.list_path.clone_from(&workflow.list.path);
        if cache.log_paths.is_empty() {
            let logs = load_logs(workspace, &workflow.settings.config, cache.list_path.as_deref());
            cache.log_paths = logs.progress_logs().map(|log| log.path.clone()).collect();
        }

        self.record_transitions(&workflow, cache);
        cache.counts = count_total_and_done(&workflow).or(cache.counts);

        let mut violations = list_active_violations(&workflow);
        if let Some(list) = workflow.list.list.clone().filter(|_| !violations.is_empty())
            && load_relevant_approvals((workspace, &self.repository_settings), &mut workflow, &list)
        {
            violations = list_active_violations(&workflow);
        }
        let reported_keys: HashSet<String> =
            std::mem::replace(&mut cache.reported_violations, collect_violation_keys(&violations))
                .into_iter()
                .collect();
        let new_violations: Vec<&ActiveViolation> = violations
            .iter()
            .filter(|violation| violation.keys.iter().any(|key| !reported_keys.contains(key)))
            .collect();
        for violation in new_violations.iter() {
            self.record_event(JournalEventKind::RuleViolation {
                description: violation.description.clone(),
            });
        }
        new_violations.into_iter().map(ActiveViolation::format_message).collect()
    }
}

/// Returns the total and done feature counts, or `None` without a readable list.
pub(super) fn count_total_and_done(workflow: &WorkflowState) -> Option<(usize, usize)> {
    let list = workflow.list.list.as_ref()?;
    Some((list.features.len(), list.filter_by_state(FeatureState::Done).count()))
}

/// A rule violation or parse error that is currently present in the list.
pub(super) struct ActiveViolation {
    /// The keys that identify it in the cache of reported violations.
    keys: Vec<String>,
    description: String,
    fix: String,
}

impl ActiveViolation {
    /// Formats the description and the fix for the agent.
    pub fn format_message(&self) -> String {
        format!("{}. {}", self.description, self.fix)
    }
}

/// Returns the cache keys of all `violations`.
pub(super) fn collect_violation_keys(violations: &[ActiveViolation]) -> Vec<String> {
    violations.iter().flat_map(|violation| violation.keys.clone()).collect()
}

/// Lists the current rule violations, or the parse error if the list is unreadable.
pub(super) fn list_active_violations(workflow: &WorkflowState) -> Vec<ActiveViolation> {
    if let (Some(path), None, Some(parse_error)) =
        (&workflow.list.path, &workflow.list.list, &workflow.list.parse_error)
    {
        let description = format!("{path} does not read: {parse_error}");
        return vec![ActiveViolation {
            keys: vec!["broken".into()],
            description,
            fix: "Mend it before you go on.".into(),
        }];
    }

    let violations = build_board(workflow, None, None)
        .map(|board| find_active_violations(workflow, &board))
        .unwrap_or_default();
    let to_active_violation = |violation: RuleViolation| ActiveViolation {
        keys: violation.feature_ids.iter().map(|id| format!("{} {id}", violation.rule)).collect(),
        description: format!("the list breaks the `{}` rule: {}", violation.rule, violation.detail),
        fix: violation.fix,
    };
    violations.into_iter().map(to_active_violation).collect()
}

/// Lists the ids of the active features.
pub(super) fn list_active_feature_ids(workflow: &WorkflowState) -> Vec<String> {
    workflow
        .list
        .list
        .iter()
        .flat_map(|list| list.filter_by_state(FeatureState::Active))
        .map(|feature| feature.id.clone())
        .collect()
}
