//! Applies each event to the state.

use super::evaluations::show_finished_evaluation;
use super::fetch::{on_fetched, on_highlights_loaded, open_pending_fetch};
use super::input::on_input;
use super::snapshot_changed::on_view_loaded;
use crate::tui::dialogs::consent::{request_consent, show_pending_consent};
use crate::tui::dialogs::guardrail::{
    on_corpus_loaded, on_guardrail_added, on_guardrail_previewed,
};
use crate::tui::dialogs::stamp::{
    on_signing_failed, on_stamp_prepare_failed, on_stamp_prepared, on_stamp_signed,
};
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, AppEvent};
use crate::tui::style::theme::StyleRole;
use crate::watcher::event::WatcherHealth;

/// Applies `event` to `state` and returns the effects to execute.
pub fn update_state(state: &mut AppState, event: AppEvent) -> Vec<AppEffect> {
    let mut effects = dispatch_app_event(state, event);
    effects.extend(open_pending_fetch(state));
    show_pending_consent(state);
    effects
}

fn dispatch_app_event(state: &mut AppState, event: AppEvent) -> Vec<AppEffect> {
    match event {
        AppEvent::Input(input) => return on_input(state, input),
        AppEvent::ViewLoaded(view) => return on_view_loaded(state, view),
        AppEvent::Caption(caption) => state.caption = Some(caption),
        AppEvent::WatcherHealth(health) => on_watcher_health(state, health),
        AppEvent::TaskFinished(outcome) => state.show_result(outcome),
        AppEvent::Quit => return vec![AppEffect::Quit],

        AppEvent::ConsentRequired(requests, job_kind) => {
            return request_consent(state, requests, job_kind);
        }
        AppEvent::JobStepStarted(label) => {
            if let Some(job) = &mut state.job {
                job.label = label;
                job.started_step_count += 1;
                job.output.clear();
            }
        }
        AppEvent::JobOutput(output) => {
            if let Some(job) = &mut state.job {
                job.output = output;
            }
        }
        AppEvent::JobFinished(outcome) => {
            if let Some(job) = state.job.take().filter(|_| outcome.is_ok()) {
                show_finished_evaluation(state, &job.kind);
            }
            state.show_result(outcome);
            // The job may have changed the result that an open stamp dialog would sign.
            return Vec::from_iter(
                state.stamp_form_mut().map(|form| AppEffect::PrepareStamp(form.target.clone())),
            );
        }

        AppEvent::StampPrepared(Ok((prepared, is_hardware_key))) => {
            return on_stamp_prepared(state, prepared, is_hardware_key);
        }
        AppEvent::StampPrepared(Err(error)) => on_stamp_prepare_failed(state, error),
        AppEvent::StampSigned(Ok(message)) => on_stamp_signed(state, message),
        AppEvent::StampSigned(Err(error)) => return on_signing_failed(state, error),
        AppEvent::KeyUnlocked(is_unlocked) => state.is_key_unlocked = is_unlocked,

        AppEvent::Fetched(request_id, response) => on_fetched(state, request_id, response),
        AppEvent::HighlightsLoaded(content_digest, highlights) => {
            on_highlights_loaded(state, content_digest, highlights)
        }
        AppEvent::CorpusLoaded(corpus) => return on_corpus_loaded(state, corpus),
        AppEvent::GuardrailPreviewed(preview) => return on_guardrail_previewed(state, *preview),
        AppEvent::GuardrailAdded(outcome) => on_guardrail_added(state, outcome),
        AppEvent::CheckedItemsLoaded(digests) => {
            state.checked_items = digests.into_iter().collect()
        }
    }
    Vec::new()
}

fn on_watcher_health(state: &mut AppState, health: WatcherHealth) {
    match &health {
        WatcherHealth::Watching => {}
        WatcherHealth::Recovered(cause) => {
            state.set_status_message(StyleRole::Accent, format!("Watching again, after {cause}."))
        }
        WatcherHealth::Polling(reason) => state
            .set_status_message(StyleRole::Warn, format!("Polling every two seconds: {reason}.")),
    }
    state.watcher_health = health;
}
