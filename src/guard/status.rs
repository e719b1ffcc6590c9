//! Computes whether the guard is off, broken, installed or live.

use crate::clients::hook_config::status::{GuardState, HookConfigError};
use crate::monitor::agent_state::find_next_refresh_time;
use crate::monitor::journal::{JournalEvent, JournalEventKind};
use crate::project::report::{GuardStatus, ProjectReport, ProtectionLayers};
use crate::project::snapshot::ProjectState;
use crate::util::time::UnixMillis;

const LIVENESS_WINDOW_MILLIS: i64 = 15 * 60 * 1000;

/// Computes the guard's status at `now` from the hook configs, self-test results and journal.
pub fn compute_guard_status(state: &ProjectState, now: UnixMillis) -> GuardStatus {
    let mut clients = state.guard.hook_configs.clone();
    for hook_config in &mut clients {
        let is_trusted = hook_config
            .trust_digest
            .as_ref()
            .and_then(|digest| state.guard.self_test_results.get(digest));
        // A client that has invoked the hook evidently trusts it.
        let is_client_call = |event: &JournalEvent| {
            event.client.as_ref() == Some(&hook_config.client)
                && matches!(
                    event.kind,
                    JournalEventKind::ToolCall { .. } | JournalEventKind::Denied { .. }
                )
        };
        let mut recent_events = state
            .current_worktree
            .journal
            .iter()
            .rev()
            .take_while(|event| now < event.timestamp.add_millis(LIVENESS_WINDOW_MILLIS));

        if is_trusted == Some(&false) {
            let cause = format!(
                "{} skips hooks that you have not trusted as they now are",
                hook_config.client
            );
            let fix =
                "Trust the countersign hooks under `/hooks` there, then run `countersign doctor`.";
            (hook_config.pending_trust_step, hook_config.is_untrusted) =
                (Some(HookConfigError::new(cause, fix)), true);
        } else if is_trusted == Some(&true) || recent_events.any(is_client_call) {
            (hook_config.pending_trust_step, hook_config.is_untrusted) = (None, false);
        }
    }

    let mut errors: Vec<HookConfigError> = clients
        .iter()
        .flat_map(|hook_config| {
            hook_config
                .errors
                .iter()
                .chain(hook_config.pending_trust_step.iter().filter(|_| hook_config.is_untrusted))
        })
        .cloned()
        .collect();

    let failed_configs = clients.iter().filter(|hook_config| {
        state.guard.self_test_results.get(&hook_config.command_digest) == Some(&false)
    });
    errors.extend(failed_configs.map(|hook_config| {
        HookConfigError::new(
            format!("the {} hook failed its last trial", hook_config.client),
            "Run `countersign doctor` to see which.",
        )
    }));

    let last_event = state
        .current_worktree
        .journal
        .iter()
        .rev()
        .find(|event| event.client.is_some())
        .map(|event| event.timestamp);
    let guard_state = match () {
        () if clients.is_empty() => GuardState::Off,
        () if !errors.is_empty() => GuardState::Broken,
        () if last_event.is_some_and(|timestamp| {
            timestamp <= now.add_millis(60_000)
                && now < timestamp.add_millis(LIVENESS_WINDOW_MILLIS)
        }) =>
        {
            GuardState::Live
        }
        () => GuardState::Installed,
    };

    let was_sandboxed =
        state.current_worktree.journal.iter().rev().find_map(|event| match event.kind {
            JournalEventKind::SessionStarted { is_sandboxed, .. } => Some(is_sandboxed),
            _ => None,
        });

    let protection_layers = ProtectionLayers {
        hook: guard_state >= GuardState::Installed,
        signature: state.ledger.project_id.is_some() && !state.ledger.trusted_keys.is_empty(),
        sandbox: was_sandboxed == Some(true),
    };
    let has_passed_self_test = protection_layers.hook
        && clients.iter().all(|hook_config| {
            state.guard.self_test_results.get(&hook_config.command_digest) == Some(&true)
        });
    GuardStatus {
        state: guard_state,
        clients,
        errors,
        has_passed_self_test,
        last_event,
        protection_layers,
    }
}

/// Returns the next time after `now` at which `report` changes without any new input.
pub fn find_next_report_change(report: &ProjectReport, now: UnixMillis) -> Option<UnixMillis> {
    let guard = &report.guard;
    let expiry = guard
        .last_event
        .filter(|_| guard.state == GuardState::Live)
        .map(|timestamp| timestamp.add_millis(LIVENESS_WINDOW_MILLIS));
    expiry.into_iter().chain(find_next_refresh_time(&report.present_agents(), now)).min()
}
