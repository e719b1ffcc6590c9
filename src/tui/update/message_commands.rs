//! The actions that answer the agent's questions and manage persistent notes.

use crate::monitor::messages::SubjectRef;
use crate::tui::dialogs::overlay::{InputPurpose, PickerChoice};
use crate::tui::state::AppState;
use crate::tui::state::effect::AppEffect;
use crate::tui::style::text::{styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;

/// Prompts for an answer to the selected question, or else to the oldest one.
pub fn prompt_for_answer(state: &mut AppState, view: &ProjectView, target: &ItemTarget) {
    let iter_questions = || {
        view.report.requests.iter().filter(|request| request.subject.has_kind(SubjectRef::QUESTION))
    };
    let selected =
        iter_questions().find(|request| *target == ItemTarget::Question(request.subject.clone()));

    match selected.or(iter_questions().min_by_key(|question| question.timestamp)) {
        Some(question) => {
            let title = format!("The agent{} asks", question.format_origin_suffix());
            state.open_input(&title, InputPurpose::Answer(question.clone()), "your answer");
        }
        None => {
            state.set_status_message(StyleRole::Accent, "No question is open. n leaves a note.")
        }
    }
}

/// Opens a picker that adds a persistent note or removes an existing one.
pub fn open_persistent_note_picker(state: &mut AppState, view: &ProjectView) {
    let mut choices = vec![(vec![unstyled("add one")], PickerChoice::NewPersistentNote)];
    for note in &view.report.persistent_notes {
        let line = styled(StyleRole::Warn, "drop ").with_span(StyleRole::Text, &note.text);
        choices.push((
            vec![line],
            PickerChoice::Effect(AppEffect::RemovePersistentNote(note.id.clone())),
        ));
    }
    state.open_picker("Standing notes", choices, 0);
}
