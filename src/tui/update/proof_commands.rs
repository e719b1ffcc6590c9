//! The actions on a feature's proof: proving, bisecting, choosing tests and opening attachments.

use super::fetch::request_fetch;
use super::jobs::start_job;
use crate::proof::fail_to_pass::ProveRequest;
use crate::tui::dialogs::overlay::{Overlay, PickerChoice};
use crate::tui::dialogs::test_chooser::TestChooser;
use crate::tui::settings::action::Action;
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, FetchRequest, JobKind};
use crate::tui::style::text::unstyled;
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::workflow::board::FeatureStatus;

/// Applies the proof `action` to `target`, or to the marked features for `Prove`.
pub fn handle_proof_action(
    state: &mut AppState,
    view: &ProjectView,
    target: &ItemTarget,
    action: Action,
) -> Vec<AppEffect> {
    let marked_ids: Vec<String> = state
        .marked_subjects
        .iter()
        .filter_map(|subject| subject.feature_id())
        .map(str::to_owned)
        .collect();
    let create_prove_job =
        |feature_ids| JobKind::Prove(ProveRequest { feature_ids, should_rerun: true });

    match (action, view.feature_status(target)) {
        (Action::ProveAll, _) => return start_job(state, JobKind::Prove(ProveRequest::default())),
        (Action::Prove, _) if !marked_ids.is_empty() => {
            return start_job(state, create_prove_job(marked_ids));
        }
        (Action::GoToTest, _) => match view.find_primary_test(target) {
            Some(test) => return request_fetch(state, FetchRequest::TestLocation(test.clone())),
            None => state
                .set_status_message(StyleRole::Warn, "No test is known here. R runs the suite."),
        },
        (Action::Prove, Some(status)) => {
            return start_job(state, create_prove_job(vec![status.id.clone()]));
        }
        (Action::Bisect, Some(status)) => {
            return start_job(state, JobKind::Bisect(status.id.clone()));
        }
        (Action::ChooseTests, Some(status)) => open_test_chooser(state, view, status),
        (Action::Attachments, Some(status)) => return open_attachment_picker(state, status),
        _ => state.set_status_message(StyleRole::Warn, "Select a feature first."),
    }
    Vec::new()
}

fn open_test_chooser(state: &mut AppState, view: &ProjectView, status: &FeatureStatus) {
    let suite = view.snapshot.state.latest_suite_run().map_or(&[][..], |(_, run)| &run.tests);
    let chooser = TestChooser::new(status, suite);
    if chooser.rows().len() == 0 {
        return state.set_status_message(
            StyleRole::Warn,
            "No run has named any tests yet. R runs the suite.",
        );
    }
    state.overlays.push(Overlay::TestChooser(chooser));
}

fn open_attachment_picker(state: &mut AppState, status: &FeatureStatus) -> Vec<AppEffect> {
    match &status.attachments[..] {
        [] => state
            .set_status_message(StyleRole::Warn, format!("Nothing is attached to {}.", status.id)),
        [attachment] => return request_fetch(state, FetchRequest::Attachment(attachment.clone())),
        attachments => {
            let choices = attachments.iter().map(|file| {
                (
                    vec![unstyled(&file.name)],
                    PickerChoice::Fetch(FetchRequest::Attachment(file.clone())),
                )
            });
            state.open_picker("Attached by the agent", choices.collect(), 0);
        }
    }
    Vec::new()
}
