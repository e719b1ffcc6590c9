//! Reacts to a new project view: notifies the user, updates the title and starts due jobs.

use std::sync::Arc;

use super::jobs::start_job;
use crate::checks::rerun::plan_rerun;
use crate::evaluator::background_queue::EvaluationQueue;
use crate::monitor::notifications::delivery::NotificationDiff;
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, JobKind, TerminalRequest};
use crate::tui::tabs::pane::ProjectView;
use crate::workflow::conditions::condition::format_satisfied_ratio;

/// Replaces the current view with `view` and returns the resulting effects.
pub fn on_view_loaded(state: &mut AppState, view: Arc<ProjectView>) -> Vec<AppEffect> {
    let previous_view = state.view.replace(view.clone());
    state.rebuild_lists();

    let mut effects = Vec::new();
    // Causes that existed at startup are already on screen, so they are not notified.
    let NotificationDiff { added, resolved_keys, .. } =
        state.notification_history.update(&view.snapshot, &view.report);
    if let Some(notification) = added.last() {
        if state.preferences.is_bell_enabled {
            effects.push(AppEffect::Terminal(TerminalRequest::Bell));
        }
        if state.preferences.should_notify {
            let count_suffix =
                if added.len() > 1 { format!(" (+{})", added.len() - 1) } else { String::new() };
            effects.push(AppEffect::Terminal(TerminalRequest::Notify(format!(
                "{}: {}{count_suffix}",
                notification.kind, notification.detail
            ))));
        }
    }
    if !(added.is_empty() && resolved_keys.is_empty()) && state.preferences.notify_command.is_some()
    {
        effects.push(AppEffect::SendNotifications(added, resolved_keys));
    }

    let title = format_terminal_title(&view);
    if state.preferences.should_set_title && title != state.terminal_title {
        state.terminal_title.clone_from(&title);
        effects.push(AppEffect::Terminal(TerminalRequest::SetTitle(title)));
    }

    effects.extend(start_pending_reruns(state, &view));
    let due_evaluations = EvaluationQueue::find_due(&view.snapshot, &view.report);
    effects
        .extend((!due_evaluations.is_empty()).then_some(AppEffect::AutoEvaluate(due_evaluations)));
    effects.extend(previous_view.map(AppEffect::DropView));
    effects
}

/// Formats the title with what needs attention first, since a terminal tab shows only its start.
fn format_terminal_title(view: &ProjectView) -> String {
    let report = &view.report;
    let name = &view.snapshot.state.name;
    let agents = report.present_agents();
    let agent = agents.first().map(|agent| format!("{} {}", agent.display_name(), agent.state));

    match (
        agents.first().is_some_and(|first_agent| first_agent.state.needs_attention()),
        report.format_attention_labels(),
    ) {
        (false, labels) if labels.is_empty() => {
            let agent = agent.map_or_else(String::new, |agent| format!("{agent} · "));
            format!(
                "countersign {name} · {agent}exit {}",
                format_satisfied_ratio(&report.exit_conditions)
            )
        }
        (needs_attention, labels) => {
            let causes: Vec<String> =
                agent.filter(|_| needs_attention).into_iter().chain(labels).collect();
            format!("! {} · countersign {name}", causes.join(", "))
        }
    }
}

/// Starts the re-runs that are due. A running job is never interrupted: they start after it.
fn start_pending_reruns(state: &mut AppState, view: &ProjectView) -> Vec<AppEffect> {
    let can_start =
        state.is_rerun_enabled() && state.job.is_none() && state.stamp_form_mut().is_none();
    let Some(rerun_plan) =
        can_start.then(|| plan_rerun(&view.report, state.last_rerun.as_ref())).flatten()
    else {
        return Vec::new();
    };
    let due_checks = state.last_rerun.insert(rerun_plan).due_checks.clone();
    if due_checks.is_empty() { Vec::new() } else { start_job(state, JobKind::Rerun(due_checks)) }
}
