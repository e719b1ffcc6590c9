//! Blocks the features that have reached a usage limit.

use super::limits::{LimitAction, list_limit_actions};
use super::transitions::apply_transition;
use crate::error::{Error, Result};
use crate::monitor::journal::{JournalEvent, JournalEventKind};
use crate::monitor::usage::UsageLimits;
use crate::monitor::usage::loader::{
    record_failed_attempt, reset_limit_baseline, update_feature_usage,
};
use crate::plan::feature::{Feature, FeatureState};
use crate::project::snapshot::ProjectState;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::proof::attribution::work_log::record_work_end;
use crate::util::text;
use crate::util::time::UnixMillis;

/// Blocks each feature that reached a limit, and returns a message to the agent for each.
pub fn enforce_limits(workspace: &Workspace) -> Result<Vec<String>> {
    enforce_limits_with_state(workspace, &ProjectStateLoader::new(workspace).load())
}

/// Does the same as `enforce_limits`, with an already loaded `state`.
pub fn enforce_limits_with_state(
    workspace: &Workspace,
    state: &ProjectState,
) -> Result<Vec<String>> {
    let mut messages = Vec::new();
    for (feature, action) in list_limit_actions(state, UnixMillis::now()) {
        match action {
            LimitAction::Release => reset_limit_baseline(workspace, &feature.id)?,
            LimitAction::Block(reason) => {
                messages.push(block_at_limit(workspace, state, feature, reason)?)
            }
        }
    }
    Ok(messages)
}

fn block_at_limit(
    workspace: &Workspace,
    state: &ProjectState,
    feature: &Feature,
    reason: String,
) -> Result<String> {
    let id = &feature.id;
    apply_transition(workspace, state, feature, FeatureState::Blocked, Some(&reason), false)?;
    record_work_end(workspace, state, feature, &[], &[])?;
    update_feature_usage(workspace, id, |usage| usage.blocked_at = Some(UnixMillis::now()))?;

    let message = format!(
        "{id} is now blocked: {reason}. Leave it, write down what you tried, and run \
         `countersign next`."
    );
    workspace.local_store.append_journal_event(&JournalEvent::from_subcommand(
        JournalEventKind::LimitReached { feature: id.clone(), reason },
    ));
    Ok(message)
}

/// Records a failed `verify` of the feature `id` and returns `failure`, whose fix is replaced if a
/// limit is now reached.
pub(super) fn count_failed_attempt(
    workspace: &Workspace,
    state: &ProjectState,
    id: &str,
    failure: Error,
) -> Error {
    let record_and_enforce = || {
        record_failed_attempt(workspace, state.list.require_list()?, id)?;
        if state.settings.config.limits == UsageLimits::default() {
            Ok(Vec::new())
        } else {
            enforce_limits(workspace)
        }
    };

    match record_and_enforce() {
        Ok(messages) if messages.is_empty() => failure,
        Ok(messages) => Error { fix: messages.join(" "), ..failure },
        Err(error) => {
            let fix = format!(
                "{} This attempt was not counted: {}",
                failure.fix,
                text::truncate_chars(&error.message, 200)
            );
            Error { fix, ..failure }
        }
    }
}
