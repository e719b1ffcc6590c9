//! Feature state transitions, and the subcommands that apply them without running a check.

use std::sync::Arc;

use super::board::build_board;
use super::limits::{LimitAction, find_limit_action};
use super::rules::find_transition_violations;
use crate::checks::definition::{Check, CheckResult};
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::error::{Error, Result};
use crate::fs::{DirectoryLock, lock_directory, write_staged};
use crate::monitor::journal::{JournalEvent, JournalEventKind};
use crate::monitor::messages::LocalFeatureState;
use crate::monitor::usage::loader::{record_state_changes, reset_limit_baseline};
use crate::plan::edit::apply_state_change;
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::format::{PlanSource, StateChangeRequest};
use crate::plan::identity::{FeatureRef, is_same_plan};
use crate::plan::loader::reader::parse_shared_list;
use crate::plan::loader::work_tree_source::WorkTreeSource;
use crate::project::health::RuleViolation;
use crate::project::snapshot::{ProjectState, WorkflowState};
use crate::project::state_loader::{ProjectStateLoader, load_worktree_claims};
use crate::project::workspace::Workspace;
use crate::proof::attribution::work_log::{record_work_end, record_work_start};
use crate::util::time::UnixMillis;

/// The result of a successful state transition.
#[derive(Debug)]
pub struct TransitionResult {
    pub feature: Feature,
    /// The violations of rules in warning mode.
    pub warnings: Vec<RuleViolation>,
    /// The checks that `verify` ran, with their results.
    pub passed_checks: Vec<(Check, CheckResult)>,
    /// The changes that the reviewer requested, if the tree has not changed since.
    pub unaddressed_feedback: Option<String>,
    /// The step that is still needed to update the plan's native tool.
    pub follow_up: Option<String>,
    /// The plan's id, if this transition finished it and another plan may become current.
    pub finished_plan_id: Option<String>,
    /// Whether the project has or requires a progress log.
    pub has_log: bool,
}

/// Makes the feature `id` active, unless a usage limit or an enforced rule forbids it.
pub fn start_feature(workspace: &Workspace, id: &str) -> Result<TransitionResult> {
    let state = ProjectStateLoader::new(workspace).load();
    let (feature, _) = find_editable_feature(&state, id)?;
    match find_limit_action(&state, feature, UnixMillis::now()) {
        Some(LimitAction::Block(reason)) => return Err(build_limit_error(id, &reason)),
        Some(LimitAction::Release) => reset_limit_baseline(workspace, &feature.id)?,
        None => {}
    }

    let transition =
        apply_transition(workspace, &state, feature, FeatureState::Active, None, true)?;
    record_work_start(workspace, &state, feature)?;
    Ok(transition)
}

fn build_limit_error(id: &str, reason: &str) -> Error {
    let fix = "`countersign next` names another. Any note, answer or stamp from the reviewer lets \
               this one go on.";
    Error::refused(format!("{id} is not started: {reason}"), fix)
}

/// Starts the feature `id` on the reviewer's behalf, resetting its usage limits first.
pub fn start_with_limits_reset(workspace: &Workspace, id: &str) -> Result<TransitionResult> {
    reset_limit_baseline(workspace, id)?;
    start_feature(workspace, id)
}

/// Blocks the feature `id`. `reason` must not be blank, and is redacted before it is stored.
pub fn block_feature(workspace: &Workspace, id: &str, reason: &str) -> Result<TransitionResult> {
    if reason.trim().is_empty() {
        return Err(Error::input(
            "a block needs its reason",
            "Say what stands in the way with -m.",
        ));
    }
    let state = ProjectStateLoader::new(workspace).load();
    let (feature, _) = find_editable_feature(&state, id)?;
    ensure_id_not_shifted(&state, feature)?;
    let reason = workspace.load_redactor().redact(reason);
    let transition =
        apply_transition(workspace, &state, feature, FeatureState::Blocked, Some(&reason), true)?;
    record_work_end(workspace, &state, feature, &[], &[])?;
    Ok(transition)
}

/// Reopens the feature `id` after a `revise` verdict: as `Active`, or as `Todo` if the WIP limit is
/// reached. The workflow rules do not apply to the reviewer.
pub fn reopen_feature(workspace: &Workspace, id: &str) -> Result<TransitionResult> {
    let state = ProjectStateLoader::new(workspace).load();
    let is_below_wip_limit =
        build_board(&state, None, None).is_some_and(|board| board.wip.active < board.wip.limit);
    let (feature, _) = find_editable_feature(&state, id)?;
    let target_state = if is_below_wip_limit { FeatureState::Active } else { FeatureState::Todo };

    let transition = apply_transition(workspace, &state, feature, target_state, None, false)?;
    if is_below_wip_limit {
        record_work_start(workspace, &state, feature)?;
    }
    Ok(transition)
}

/// Returns the feature `id` and its index, or an error if the config or the list is invalid.
pub(super) fn find_editable_feature<'a>(
    state: &'a ProjectState,
    id: &str,
) -> Result<(&'a Feature, usize)> {
    if let Some(error) = state.settings.fatal_error() {
        return Err(Error::input(
            format!("the config is broken, so a feature's command is not known: {error}"),
            "The rules are suspended meanwhile: edit the list by hand, and tell the reviewer with \
             `countersign ask plan -m TEXT`.",
        ));
    }
    let list = state.list.require_list()?;
    list.require_index(id).map(|index| (&*list.features[index], index))
}

/// Fails if the id of `feature` referred to another task when that task was started. A task without
/// an explicit id is identified by its position, which can shift.
pub(super) fn ensure_id_not_shifted(state: &ProjectState, feature: &Feature) -> Result<()> {
    let list = state.list.require_list()?;
    let open_records = state
        .evidence
        .work_records
        .iter()
        .filter(|record| record.is_open() && record.plan.matches(list));
    let feature_index = FeatureIndex::new(list);
    let started: Vec<(&str, &Feature)> = open_records
        .filter_map(|record| {
            Some((&*record.feature.id, &*list.features[feature_index.find(&record.feature)?]))
        })
        .filter(|(_, current)| current.has_generated_id && !current.state.is_closed())
        .collect();

    match started.iter().find(|(started_id, _)| *started_id == feature.id) {
        Some((started_id, current))
            if started.iter().all(|(_, current)| current.id != feature.id) =>
        {
            Err(Error::refused(
                format!(
                    "\"{}\" was started as {started_id}, and has moved to {}",
                    current.title(),
                    current.id
                ),
                format!(
                    "Name it as {}. For \"{}\", run `countersign start {started_id}` first.",
                    current.id,
                    feature.title()
                ),
            ))
        }
        _ => Ok(()),
    }
}

/// Returns `violations` if all are warnings, or else an error for the first enforced one.
pub(super) fn ensure_no_enforced_violation(
    violations: Vec<RuleViolation>,
) -> Result<Vec<RuleViolation>> {
    match violations.iter().find(|violation| violation.mode >= RuleMode::Enforce) {
        Some(violation)
            if matches!(
                violation.rule,
                WorkflowRule::Rejected | WorkflowRule::DependsOn | WorkflowRule::ClaimedElsewhere
            ) =>
        {
            Err(Error::refused(&violation.detail, &violation.fix))
        }
        Some(violation) => Err(Error::refused(
            format!("refused by the `{}` rule; otherwise {}", violation.rule, violation.detail),
            &violation.fix,
        )),
        None => Ok(violations),
    }
}

/// Moves `feature` to `target_state` in the list on disk, which may be newer than that in `state`.
pub(super) fn apply_transition(
    workspace: &Workspace,
    state: &ProjectState,
    feature: &Feature,
    target_state: FeatureState,
    reason: Option<&str>,
    should_check_rules: bool,
) -> Result<TransitionResult> {
    const MAX_ATTEMPTS: usize = 5;

    let loaded_list = state.list.require_list()?;
    let schema_overrides = &state.settings.config.schema_overrides;
    let path = loaded_list.plan_id.as_str();
    let build_parse_error = |error| {
        Error::input(format!("{path}: {error}"), "It was not edited. Mend it, then try again.")
    };
    let _lock = lock_plans(workspace)?;
    for _ in 0..MAX_ATTEMPTS {
        let file_source = &WorkTreeSource::new(workspace.root());
        let (mut list, _) = parse_shared_list(workspace, path, schema_overrides, file_source)
            .map_err(build_parse_error)?;
        Arc::make_mut(&mut list).other_plan_ids.clone_from(&loaded_list.other_plan_ids);
        let list = workspace.apply_claims(list);
        let index = find_unchanged_feature(feature, loaded_list, &list)?;

        let mut warnings = Vec::new();
        if should_check_rules {
            let worktree_claims = load_worktree_claims(workspace, &list, schema_overrides);
            let workflow = WorkflowState { worktree_claims, ..state.workflow.clone() };
            warnings = ensure_no_enforced_violation(find_transition_violations(
                &workflow,
                &list,
                index,
                target_state,
            ))?;
        }

        let current_feature = &list.features[index];
        let is_reason_current =
            target_state != FeatureState::Blocked || current_feature.blocker.as_deref() == reason;
        let mut follow_up = None;
        if current_feature.state != target_state
            || current_feature.is_awaiting_review
            || !is_reason_current
        {
            let source = PlanSource {
                plan_id: path,
                project_directory: &state.list.project_directory,
                schema_overrides,
                file_source,
            };
            let edit =
                apply_state_change(&source, &StateChangeRequest { index, target_state, reason })
                    .map_err(build_parse_error)?;

            // Editors take no lock, so check for changes again immediately before the rename.
            if file_source.has_changed() {
                continue;
            }
            if let Some((file, bytes)) = &edit.updated_file {
                write_staged(
                    &workspace.join_path(file),
                    bytes,
                    workspace.local_store.prepare_staging_directory()?,
                )?;
            }
            save_local_state(
                workspace,
                &list,
                feature,
                (target_state, edit.needs_local_state),
                reason,
            )?;
            follow_up = edit.follow_up;
        }

        let feature = Feature { state: target_state, ..Feature::clone(current_feature) };
        let mut updated_list = FeatureList::clone(&list);
        updated_list.features[index] =
            Feature { is_awaiting_review: false, ..feature.clone() }.into();
        record_state_changes(workspace, &updated_list, &[&feature.id])?;
        let has_sibling_plans = !list.format.is_json() && state.list.plans.len() > 1;
        let finished_plan_id =
            (has_sibling_plans && follow_up.is_none() && updated_list.is_finished())
                .then(|| path.to_owned());
        return Ok(TransitionResult {
            feature,
            warnings,
            passed_checks: Vec::new(),
            unaddressed_feedback: None,
            follow_up,
            finished_plan_id,
            has_log: !state.uses_plan_as_log(),
        });
    }

    Err(Error::refused(
        format!("{path} keeps changing, so it was not edited"),
        "Try again when whatever writes it has finished.",
    ))
}

/// Takes the plan lock. All worktrees share it, so that two agents cannot claim one feature.
pub fn lock_plans(workspace: &Workspace) -> Result<DirectoryLock> {
    lock_directory(
        workspace.location.git_dirs.as_ref().map_or(workspace.root(), |git| &git.common_dir),
    )
}

/// Returns the index of `feature` in `current_list`, or an error if its criteria or plan changed.
/// A command may run for minutes, and its pass does not cover criteria that changed meanwhile.
fn find_unchanged_feature(
    feature: &Feature,
    previous_list: &FeatureList,
    current_list: &FeatureList,
) -> Result<usize> {
    match FeatureIndex::new(current_list).find(&FeatureRef::from_feature(feature)) {
        Some(index)
            if is_same_plan(previous_list, current_list)
                && current_list.features[index].digest == feature.digest =>
        {
            Ok(index)
        }
        _ => Err(Error::refused(
            format!(
                "the criteria of {} changed meanwhile, so the list is left as it is",
                feature.id
            ),
            "Read them again, then repeat the command.",
        )),
    }
}

/// Saves in the local store what the list format may be unable to represent (a non-boolean state or
/// a reason), and journals the transition.
fn save_local_state(
    workspace: &Workspace,
    list: &FeatureList,
    feature: &Feature,
    (to, is_local_only): (FeatureState, bool),
    reason: Option<&str>,
) -> Result<()> {
    const MAX_CLAIMS: usize = 2000;

    let is_outdated = |claim: &LocalFeatureState| {
        (claim.feature.id == feature.id && !feature.has_generated_id
            || claim.feature.title == feature.title())
            && claim.plan.matches(list)
    };
    workspace.local_store.claims().update(|claims| {
        claims.retain(|claim| !is_outdated(claim));
        if to != FeatureState::Todo
            && (list.has_boolean_states || is_local_only || reason.is_some())
        {
            claims.push(LocalFeatureState {
                is_local_only,
                plan: list.to_plan_ref(),
                feature: FeatureRef::from_feature(feature),
                state: to,
                reason: reason.unwrap_or_default().to_owned(),
            });
        }
        claims.drain(..claims.len().saturating_sub(MAX_CLAIMS));
    })?;

    let event = JournalEventKind::StateChanged { feature: feature.id.clone(), to };
    workspace.local_store.append_journal_event(&JournalEvent::from_subcommand(event));
    Ok(())
}
