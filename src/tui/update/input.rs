//! Handles key presses, mouse events and pasted text.

use crossterm::event::{
    Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseEvent, MouseEventKind,
};

use super::commands::{apply_filter, apply_picker_choice, dispatch_action};
use super::jobs::{dispatch_effect, start_job};
use super::review_flow::save_checked_steps;
use crate::stamps::record::StampVerdict;
use crate::tui::dialogs::guardrail::{
    refresh_guardrail_preview, submit_guardrail_form, suggest_guardrail,
};
use crate::tui::dialogs::overlay::{InputDialog, InputPurpose, Overlay, PageDialog, PickerDialog};
use crate::tui::dialogs::stamp::{StampField, StampForm};
use crate::tui::dialogs::test_chooser::TestChooser;
use crate::tui::settings::action::Action;
use crate::tui::state::effect::{AppEffect, JobKind, SignRequest};
use crate::tui::state::text_input::{handle_text_key, insert_pasted_text};
use crate::tui::state::{AppState, ClickTarget};
use crate::tui::style::theme::StyleRole;
use crate::util::text;

/// Applies the terminal event `input` to `state`.
pub fn on_input(state: &mut AppState, input: Input) -> Vec<AppEffect> {
    match input {
        Input::Key(key) if key.kind != KeyEventKind::Release => on_key(state, key),
        Input::Mouse(mouse) => on_mouse(state, mouse),
        Input::Paste(pasted) => on_paste(state, &pasted),
        _ => Vec::new(),
    }
}

fn on_paste(state: &mut AppState, pasted: &str) -> Vec<AppEffect> {
    match state.overlays.last_mut() {
        Some(Overlay::Picker(picker)) => {
            (picker.query, picker.selected_index) =
                (format!("{}{}", picker.query, pasted.trim()), 0)
        }
        Some(Overlay::Input(input)) if matches!(input.purpose, InputPurpose::Filter) => {
            input.text_area.insert_str(text::escape_control_chars(pasted));
            return on_key(state, KeyCode::End.into());
        }
        Some(Overlay::Input(input)) => insert_pasted_text(&mut input.text_area, pasted),
        Some(Overlay::Stamp(form)) => form.handle_paste(pasted),
        Some(Overlay::Guardrail(form)) => {
            form.handle_paste(pasted);
            return refresh_guardrail_preview(form);
        }
        Some(Overlay::TestChooser(chooser)) => {
            chooser.extend_query(&text::escape_control_chars(pasted.trim()))
        }
        _ => {}
    }

    Vec::new()
}

fn on_mouse(state: &mut AppState, mouse: MouseEvent) -> Vec<AppEffect> {
    let click_target = state
        .click_targets
        .borrow()
        .iter()
        .rev()
        .find(|(area, _)| area.contains((mouse.column, mouse.row).into()))
        .map(|(_, target)| *target);

    match (mouse.kind, click_target) {
        (MouseEventKind::ScrollDown | MouseEventKind::ScrollUp, _) => {
            if let Some(ClickTarget::Row(pane, _)) =
                click_target.filter(|_| state.overlays.is_empty())
            {
                state.focused_pane = pane;
            }
            state.scroll_by(if mouse.kind == MouseEventKind::ScrollDown { 3 } else { -3 });
        }
        (MouseEventKind::Down(_), Some(ClickTarget::Action(action)))
            if !matches!(
                state.overlays.last(),
                Some(
                    Overlay::Stamp(_)
                        | Overlay::Input(_)
                        | Overlay::TestChooser(_)
                        | Overlay::Guardrail(_)
                )
            ) =>
        {
            return dispatch_action(state, action);
        }
        (MouseEventKind::Down(_), Some(ClickTarget::Row(pane, index)))
            if state.overlays.is_empty() =>
        {
            if state.focused_pane == pane && state.focused_list().selected_index == index {
                return dispatch_action(state, Action::Open);
            }
            state.focused_pane = pane;
            state.focused_list_mut().select_index(index, true);
        }
        _ => {}
    }

    Vec::new()
}

fn on_key(state: &mut AppState, key: KeyEvent) -> Vec<AppEffect> {
    state.status_message = None;

    // The top overlay is popped. Its handler pushes it back if it stays open.
    match state.overlays.pop() {
        Some(Overlay::Input(input)) => handle_input_dialog_key(state, input, key),
        Some(Overlay::Picker(picker)) => handle_picker_key(state, picker, key),
        Some(Overlay::Stamp(form)) => handle_stamp_form_key(state, form, key),
        Some(Overlay::TestChooser(chooser)) => handle_test_chooser_key(state, chooser, key),
        Some(Overlay::Guardrail(_)) if is_escape(key) => Vec::new(),
        Some(Overlay::Guardrail(mut form)) => {
            form.handle_key(key);
            let effects = match is_enter(key) {
                true => submit_guardrail_form(&mut form),
                false => refresh_guardrail_preview(&mut form),
            };
            state.overlays.push(Overlay::Guardrail(form));
            effects
        }

        Some(Overlay::Page(page)) if let Some(task) = page.cleanup_for_key(key) => {
            state.overlays.push(Overlay::Page(page));
            vec![AppEffect::AddCleanup(task)]
        }
        // Only `y` accepts: an accidental Enter must not run a repository's script.
        Some(Overlay::Page(PageDialog { on_accept: Some(effect), .. }))
            if key.code == KeyCode::Char('y') =>
        {
            dispatch_effect(state, effect)
        }
        // Any other letter declines: it may be the start of a note for the dialog underneath.
        Some(Overlay::Page(PageDialog { on_accept: Some(_), .. }))
            if is_decline_key(state, key) =>
        {
            Vec::new()
        }

        other => {
            let is_in_diff = matches!(other, Some(Overlay::Diff(_)));
            state.overlays.extend(other);
            let action = state.preferences.keymap.find_action(key, is_in_diff);
            action.map_or_else(Vec::new, |action| dispatch_action(state, action))
        }
    }
}

fn is_decline_key(state: &AppState, key: KeyEvent) -> bool {
    let is_over_stamp_form = matches!(state.overlays.last(), Some(Overlay::Stamp(_)));
    match key.code {
        KeyCode::Char('n') => true,
        KeyCode::Char(letter) => {
            is_over_stamp_form
                && !"jk".contains(letter)
                && !key.modifiers.contains(KeyModifiers::CONTROL)
        }
        _ => false,
    }
}

fn is_enter(key: KeyEvent) -> bool {
    key.code == KeyCode::Enter && key.modifiers.is_empty()
}

fn is_escape(key: KeyEvent) -> bool {
    key.code == KeyCode::Esc || key == KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL)
}

fn handle_input_dialog_key(
    state: &mut AppState,
    mut input: Box<InputDialog>,
    key: KeyEvent,
) -> Vec<AppEffect> {
    let is_filter = matches!(input.purpose, InputPurpose::Filter);
    if is_escape(key) {
        return if is_filter { apply_filter(state, String::new(), false) } else { Vec::new() };
    }

    if !is_enter(key) {
        handle_text_key(&mut input.text_area, key);
        if is_filter {
            apply_filter(state, input.text_area.lines().join("\n"), false);
        }
        state.overlays.push(Overlay::Input(input));
        return Vec::new();
    }

    let input_text = input.text_area.lines().join("\n");
    match &input.purpose {
        InputPurpose::Filter => apply_filter(state, input_text, true),
        InputPurpose::Pause => vec![AppEffect::SetPause(Some(input_text))],
        _ if input_text.is_empty() => {
            state.set_status_message(StyleRole::Warn, "Type something first, or cancel with Esc.");
            state.overlays.push(Overlay::Input(input));
            Vec::new()
        }
        InputPurpose::Note(location) => {
            let suggestion = suggest_guardrail(state, &input_text);
            vec![AppEffect::SendNote {
                text: input_text,
                location: location.clone(),
                success_message: suggestion,
            }]
        }
        InputPurpose::Answer(question) => {
            vec![AppEffect::SendAnswer(question.subject.id.clone(), input_text)]
        }
        InputPurpose::PersistentNote => vec![AppEffect::AddPersistentNote(input_text)],
        InputPurpose::Block(id) => vec![AppEffect::BlockFeature(id.clone(), input_text)],
        InputPurpose::Evidence(id) => {
            start_job(state, JobKind::Verify(id.clone(), Some(input_text)))
        }
    }
}

fn handle_picker_key(
    state: &mut AppState,
    mut picker: PickerDialog,
    key: KeyEvent,
) -> Vec<AppEffect> {
    let last_index = picker.matching_choices().len().saturating_sub(1);
    match key.code {
        _ if is_escape(key) => return Vec::new(),
        _ if is_enter(key) => {
            let choice = picker.selected_choice().cloned();
            return choice.map_or_else(Vec::new, |choice| apply_picker_choice(state, choice));
        }
        KeyCode::Down | KeyCode::Tab => {
            picker.selected_index = (picker.selected_index + 1).min(last_index)
        }
        KeyCode::Up | KeyCode::BackTab => {
            picker.selected_index = picker.selected_index.saturating_sub(1)
        }
        KeyCode::Backspace => {
            picker.query.pop();
            picker.selected_index = 0;
        }
        KeyCode::Char(character) => {
            picker.query.push(character);
            picker.selected_index = 0;
        }
        _ => {}
    }

    state.overlays.push(Overlay::Picker(picker));
    Vec::new()
}

fn handle_test_chooser_key(
    state: &mut AppState,
    mut chooser: TestChooser,
    key: KeyEvent,
) -> Vec<AppEffect> {
    if is_enter(key) {
        return vec![AppEffect::SelectTests(
            chooser.feature_id.clone(),
            Some(chooser.into_checked_tests()),
        )];
    }
    if key == KeyEvent::new(KeyCode::Char('r'), KeyModifiers::CONTROL) {
        return vec![AppEffect::SelectTests(chooser.feature_id, None)];
    }

    if !is_escape(key) {
        chooser.handle_key(key);
        state.overlays.push(Overlay::TestChooser(chooser));
    }
    Vec::new()
}

fn handle_stamp_form_key(
    state: &mut AppState,
    mut form: Box<StampForm>,
    key: KeyEvent,
) -> Vec<AppEffect> {
    // Closing the dialog cancels the checks that it started. Signing cannot be cancelled.
    if is_escape(key) && !form.is_signing {
        return state.job.iter().map(|_| AppEffect::CancelJob).collect();
    }

    let effects = if is_enter(key) {
        submit_stamp_form(state, &mut form)
    } else {
        let previous_steps = form.checked_steps.clone();
        form.handle_key(key);
        save_checked_steps(state, &previous_steps, &form.checked_steps)
    };
    state.overlays.push(Overlay::Stamp(form));
    effects
}

/// Focuses the override reason or passphrase if it is still required, and signs otherwise.
fn submit_stamp_form(state: &AppState, form: &mut StampForm) -> Vec<AppEffect> {
    let decision = form.to_decision();
    let Some(prepared) = form.prepared.clone().filter(|_| {
        !form.is_signing && (state.job.is_none() || form.verdict != StampVerdict::Approve)
    }) else {
        return Vec::new();
    };

    if !form.unmet_requirements().is_empty() && decision.override_reason.is_none() {
        form.focused_field = StampField::OverrideReason;
    } else if !state.is_key_unlocked
        && !form.is_hardware_key
        && (form.focused_field != StampField::Passphrase || form.passphrase.is_empty())
    {
        form.focused_field = StampField::Passphrase;
    } else {
        (form.is_signing, form.error_message) = (true, None);
        return vec![AppEffect::SignStamp(Box::new(SignRequest {
            prepared,
            decision,
            passphrase: std::mem::take(&mut form.passphrase),
            is_hardware_key: form.is_hardware_key,
            unlock_minutes: state.preferences.unlock_minutes,
        }))];
    }

    Vec::new()
}
