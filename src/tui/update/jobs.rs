//! Starts background jobs, one at a time.

use crate::checks::definition::Check;
use crate::tui::state::effect::{AppEffect, JobKind};
use crate::tui::state::{AppState, RunningJob, create_empty_lists};
use crate::tui::style::theme::StyleRole;

/// Starts a job of `job_kind`, without duplicate checks. Warns if there is no check to run.
pub fn start_job(state: &mut AppState, mut job_kind: JobKind) -> Vec<AppEffect> {
    if let JobKind::Checks(checks) = &mut job_kind {
        *checks = Check::deduplicate(checks).cloned().collect();
    }
    if matches!(&job_kind, JobKind::Checks(checks) if checks.is_empty()) {
        state.set_status_message(
            StyleRole::Warn,
            "There is no command to run here. Set one in .countersign/config.toml.",
        );
        return Vec::new();
    }
    dispatch_effect(state, AppEffect::RunJob(Vec::new(), job_kind))
}

/// Updates `state` for `effect` and returns it. Rejects a job while another is running.
pub fn dispatch_effect(state: &mut AppState, effect: AppEffect) -> Vec<AppEffect> {
    match &effect {
        AppEffect::RunJob(..) if state.job.is_some() => {
            state.set_status_message(StyleRole::Warn, "Another check is running; x cancels it.");
            return Vec::new();
        }
        AppEffect::RunJob(_, job_kind) => {
            state.job = Some(RunningJob {
                kind: job_kind.clone(),
                label: "starting".into(),
                started_step_count: 0,
                output: String::new(),
            });
        }
        AppEffect::ViewPlan(_) | AppEffect::SelectPlan(_) => reset_plan_state(state),
        AppEffect::SwitchWorktree(_) => {
            reset_plan_state(state);
            (state.notification_history, state.pending_consent) = (Default::default(), None);
        }
        _ => {}
    }

    vec![effect]
}

fn reset_plan_state(state: &mut AppState) {
    (state.lists, state.marked_subjects, state.pending_fetch) =
        (create_empty_lists(), Vec::new(), None);
}
