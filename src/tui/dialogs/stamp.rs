//! The stamp dialog: previews what will be signed, and collects the verdict, note and passphrase.

use std::collections::{BTreeMap, HashSet};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use tui_textarea::TextArea;
use zeroize::Zeroizing;

use super::overlay::Overlay;
use crate::config::settings::{Config, MAX_RUBRIC_SCORE};
use crate::error::{Error, Result};
use crate::monitor::messages::SubjectRef;
use crate::stamps::record::StampVerdict;
use crate::stamps::signing::{PreparedStamps, StampDecision, StampTarget};
use crate::stamps::subjects::subject::StampDraft;
use crate::tui::draw::canvas::{Canvas, row_area, split_left, split_top};
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, JobKind};
use crate::tui::state::text_input::{create_text_area, handle_text_key, insert_pasted_text};
use crate::tui::style::text::{StyledLine, styled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::update::jobs::start_job;
use crate::tui::update::review_flow::collect_checked_steps;
use crate::util::text;

/// A focusable field of the stamp dialog.
#[derive(Clone, Debug, PartialEq)]
pub enum StampField {
    Verdict,
    /// The index of a draft, and the index of one of its manual steps.
    Step(usize, usize),
    Score(String),
    Reopen,
    OverrideReason,
    Note,
    Passphrase,
}

/// The state of the stamp dialog.
pub struct StampForm {
    pub target: StampTarget,
    /// `None` until the stamps have been prepared.
    pub prepared: Option<PreparedStamps>,
    pub config: Config,
    pub is_hardware_key: bool,
    /// The dialog runs the subject's checks once, and again after a change.
    pub has_run_checks: bool,
    pub is_signing: bool,
    pub focused_field: StampField,
    pub verdict: StampVerdict,
    /// Keyed by subject and step text, so that a check mark does not carry over to a changed step.
    pub checked_steps: HashSet<(SubjectRef, String)>,
    pub scores: BTreeMap<String, u8>,
    pub should_reopen: bool,
    pub note: TextArea<'static>,
    pub override_reason: TextArea<'static>,
    pub passphrase: Zeroizing<String>,
    pub error_message: Option<String>,
    pub scroll_offset: std::cell::Cell<usize>,
}

const VERDICTS: [StampVerdict; 4] =
    [StampVerdict::Approve, StampVerdict::Revise, StampVerdict::Reject, StampVerdict::Revoke];

impl StampForm {
    /// Creates an empty form for `target`, with `verdict` preselected.
    pub fn new(target: StampTarget, verdict: StampVerdict, config: Config) -> Self {
        Self {
            target,
            prepared: None,
            config,
            is_hardware_key: false,
            has_run_checks: false,
            is_signing: false,
            focused_field: StampField::Note,
            verdict,
            checked_steps: HashSet::new(),
            scores: BTreeMap::new(),
            should_reopen: true,
            note: create_text_area("signed, and told to the agent"),
            override_reason: create_text_area("why approve all the same?"),
            passphrase: Zeroizing::new(String::with_capacity(1024)),
            error_message: None,
            scroll_offset: Default::default(),
        }
    }

    /// Returns the selectable verdicts. An existing record can only be revoked.
    pub fn available_verdicts(&self) -> &'static [StampVerdict] {
        if matches!(self.target, StampTarget::Record(_)) { &VERDICTS[3..] } else { &VERDICTS }
    }

    /// Returns the prepared drafts, or an empty slice while they are being prepared.
    pub fn drafts(&self) -> &[StampDraft] {
        self.prepared.as_ref().map_or(&[], |prepared| &prepared.drafts)
    }

    /// Returns whether the user has typed a note or passphrase, or is editing an override reason.
    pub fn has_user_input(&self) -> bool {
        let has_reason =
            self.focused_field == StampField::OverrideReason && !self.override_reason.is_empty();
        has_reason || !self.note.is_empty() || !self.passphrase.is_empty()
    }

    /// Returns the decision that the fields currently describe.
    pub fn to_decision(&self) -> StampDecision {
        let checked_steps = self.drafts().iter().map(|draft| {
            draft
                .manual_steps
                .iter()
                .filter(|step| {
                    self.checked_steps.contains(&(draft.subject.clone(), (*step).clone()))
                })
                .cloned()
                .collect()
        });

        let override_reason = Some(self.override_reason.lines().join("\n"))
            .filter(|override_reason| !override_reason.trim().is_empty());
        StampDecision {
            verdict: self.verdict,
            note: self.note.lines().join("\n"),
            override_reason,
            checked_steps: checked_steps.collect(),
            rubric: self.scores.clone(),
            should_reopen: self.should_reopen,
        }
    }

    /// Returns the approval conditions that the current decision does not meet.
    pub fn unmet_requirements(&self) -> Vec<String> {
        self.prepared
            .as_ref()
            .and_then(|prepared| {
                prepared.list_unmet_conditions(&self.config, &self.to_decision()).ok()
            })
            .unwrap_or_default()
    }

    /// Returns the fields that apply to the current verdict and drafts, in display order.
    pub fn visible_fields(&self) -> Vec<StampField> {
        let has_subject_kind =
            |kind: &str| self.drafts().iter().any(|draft| draft.subject.has_kind(kind));

        let mut fields = Vec::new();
        if self.verdict != StampVerdict::Revoke {
            for (index, draft) in self.drafts().iter().enumerate() {
                fields.extend(
                    (0..draft.manual_steps.len()).map(|step| StampField::Step(index, step)),
                );
            }
        }
        if has_subject_kind(SubjectRef::SESSION) {
            fields.extend(self.config.rubric.keys().cloned().map(StampField::Score));
        }

        fields.push(StampField::Verdict);
        if self.verdict == StampVerdict::Revise && has_subject_kind(SubjectRef::FEATURE) {
            fields.push(StampField::Reopen);
        }
        if !self.unmet_requirements().is_empty() {
            fields.push(StampField::OverrideReason);
        }
        fields.push(StampField::Note);
        fields
    }

    /// Inserts `text` into the passphrase or override reason if focused, or else into the note.
    pub fn handle_paste(&mut self, text: &str) {
        match self.focused_field {
            StampField::Passphrase => self.passphrase.push_str(text.trim_end_matches(['\r', '\n'])),
            StampField::OverrideReason => {
                _ = self.override_reason.insert_str(text::escape_control_chars(text))
            }
            _ => insert_pasted_text(&mut self.note, text),
        }
    }

    /// Handles `key`. The caller handles Enter and Esc.
    pub fn handle_key(&mut self, key: KeyEvent) {
        let horizontal_delta = match key.code {
            KeyCode::Left | KeyCode::Char('h') => -1,
            KeyCode::Right | KeyCode::Char('l' | ' ') => 1,
            _ => 0,
        };
        let is_text_input = !key.modifiers.contains(KeyModifiers::CONTROL);

        match (self.focused_field.clone(), key.code) {
            (_, KeyCode::Tab | KeyCode::Down) => self.move_focus(1),
            (_, KeyCode::BackTab | KeyCode::Up) => self.move_focus(-1),
            (_, KeyCode::PageDown) => self.scroll_offset.set(self.scroll_offset.get() + 2),
            (_, KeyCode::PageUp) => {
                self.scroll_offset.set(self.scroll_offset.get().saturating_sub(2))
            }
            (StampField::Note, _) => handle_text_key(&mut self.note, key),
            (StampField::OverrideReason, _) => handle_text_key(&mut self.override_reason, key),
            (StampField::Passphrase, KeyCode::Char(character)) if is_text_input => {
                self.passphrase.push(character)
            }
            (StampField::Passphrase, KeyCode::Backspace) => _ = self.passphrase.pop(),
            (StampField::Verdict, _) => {
                self.verdict =
                    cycle_choice(self.available_verdicts(), &self.verdict, horizontal_delta)
            }
            (StampField::Reopen, _) => self.should_reopen ^= horizontal_delta != 0,
            (StampField::Step(draft, step), KeyCode::Char(' ' | 'x')) => {
                self.toggle_step(draft, step)
            }
            (StampField::Score(name), KeyCode::Char(digit @ '0'..='9')) => {
                self.scores.insert(name, (digit as u8 - b'0').min(MAX_RUBRIC_SCORE));
            }
            (StampField::Score(name), KeyCode::Backspace) => _ = self.scores.remove(&name),
            _ => {}
        }
    }

    fn move_focus(&mut self, delta: isize) {
        self.focused_field = cycle_choice(&self.visible_fields(), &self.focused_field, delta);
    }

    /// Toggles a step. Checking it advances the focus, so that holding the key checks every step.
    fn toggle_step(&mut self, draft: usize, step: usize) {
        let Some(draft) = self.drafts().get(draft) else { return };
        let Some(step) = draft.manual_steps.get(step) else { return };

        let step_key = (draft.subject.clone(), step.clone());
        if !self.checked_steps.remove(&step_key) {
            self.checked_steps.insert(step_key);
            self.move_focus(1);
        }
    }
}

/// Returns the choice `delta` positions from `current`, wrapping around. If `current` is not in
/// `choices`, it is treated as the last choice.
fn cycle_choice<T: Clone + PartialEq>(choices: &[T], current: &T, delta: isize) -> T {
    let index = choices.iter().position(|choice| choice == current).unwrap_or(choices.len() - 1);
    choices[(index + choices.len()).saturating_add_signed(delta) % choices.len()].clone()
}

/// Stores `prepared` in the form. For an approval, starts the pending checks if no job is running.
pub fn on_stamp_prepared(
    state: &mut AppState,
    prepared: PreparedStamps,
    is_hardware_key: bool,
) -> Vec<AppEffect> {
    let is_idle = state.job.is_none();
    let checked_steps = collect_checked_steps(state, &prepared.drafts);
    // The user may have closed the dialog and opened another in the meantime.
    let Some(form) = state.stamp_form_mut().filter(|form| form.target == prepared.target) else {
        return Vec::new();
    };

    let checks: Vec<_> =
        prepared.drafts.iter().flat_map(|draft| draft.pending_checks.clone()).collect();
    form.checked_steps.extend(checked_steps);
    if let Some(previous_answers) =
        prepared.previous_answers.as_ref().filter(|_| form.scores.is_empty())
    {
        form.scores.clone_from(&previous_answers.rubric);
    }
    let reason =
        prepared.previous_answers.as_ref().and_then(|answers| answers.override_reason.as_ref());
    if let Some(reason) = reason.filter(|_| form.override_reason.is_empty()) {
        form.override_reason.insert_str(reason);
    }
    form.prepared = Some(prepared);
    form.is_hardware_key = is_hardware_key;

    if !is_idle || form.has_run_checks || form.verdict != StampVerdict::Approve || checks.is_empty()
    {
        return Vec::new();
    }
    form.has_run_checks = true;
    start_job(state, JobKind::Checks(checks))
}

/// Shows `error`. A dialog that is already in use stays open, so that the user's input is not lost.
pub fn on_stamp_prepare_failed(state: &mut AppState, error: Error) {
    match state.stamp_form_mut().filter(|form| form.prepared.is_some() || !form.note.is_empty()) {
        Some(form) => {
            form.error_message = Some(error.to_string());
            form.prepared = None;
        }
        None => close_stamp_form(state, Err(error)),
    }
}

/// Shows `error` and prepares the stamps again, preserving the user's input.
pub fn on_signing_failed(state: &mut AppState, error: Error) -> Vec<AppEffect> {
    let is_locked = !state.is_key_unlocked;
    let Some(form) = state.stamp_form_mut() else { return Vec::new() };

    form.is_signing = false;
    form.has_run_checks = false;
    form.error_message = Some(error.message);
    form.focused_field =
        if is_locked && !form.is_hardware_key { StampField::Passphrase } else { StampField::Note };
    vec![AppEffect::PrepareStamp(form.target.clone())]
}

/// Closes the dialog, unmarks the signed subjects and shows `message`.
pub fn on_stamp_signed(state: &mut AppState, message: String) {
    // Marked subjects that this stamp does not cover stay marked.
    if let Some(StampTarget::Subjects(signed_subjects)) =
        state.stamp_form_mut().map(|form| form.target.clone())
    {
        state.marked_subjects.retain(|marked| !signed_subjects.contains(marked));
        state.reviewed_digests.retain(|subject, _| !signed_subjects.contains(subject));
    }
    close_stamp_form(state, Ok(message));
}

fn close_stamp_form(state: &mut AppState, outcome: Result<String>) {
    state.overlays.retain(|overlay| !matches!(overlay, Overlay::Stamp(_)));
    state.show_result(outcome);
}

const FORM_WIDTH: u16 = 96;
/// The column at which a field's value starts.
const LABEL_WIDTH: usize = 10;

/// Draws the stamp dialog in `body`: the preview of what will be signed, with the fields below it.
pub fn draw_stamp_form(canvas: &mut Canvas, form: &StampForm, body: Rect) {
    let fields = form.visible_fields();
    let width = canvas.dialog_width(body, FORM_WIDTH);
    let preview = StampPreview::from_form(form, &fields, width);

    let mut option_lines = format_stamp_status(canvas, form, width);
    option_lines.push(format_verdict_field(form, canvas.is_wide));
    if fields.contains(&StampField::Reopen) {
        option_lines.push(
            format_field_label(form, &StampField::Reopen, format_checkbox(form.should_reopen))
                .with_span(StyleRole::Text, "reopen it in the list"),
        );
    }

    let mut text_fields =
        vec![(StampField::Note, "note     ", &form.note, if body.height > 16 { 3 } else { 2 })];
    if fields.contains(&StampField::OverrideReason) {
        text_fields.insert(0, (StampField::OverrideReason, "override ", &form.override_reason, 1));
    }
    let passphrase = format_passphrase_field(form);

    // The fields have a fixed height, and the preview scrolls in the remaining space.
    let text_fields_height: usize = text_fields.iter().map(|(.., height)| height).sum();
    let fixed_height = option_lines.len() + text_fields_height + usize::from(passphrase.is_some());
    let preview_height = preview.lines.len() + 1;
    let subjects =
        text::join_truncated(form.drafts().iter().map(|draft| draft.subject.to_string()), 2);
    let inner = canvas.draw_dialog(
        body,
        format!("Stamp {subjects}").trim(),
        FORM_WIDTH,
        preview_height + fixed_height,
    );
    let (preview_area, rest) = split_top(
        inner,
        usize::from(inner.height).saturating_sub(fixed_height).min(preview_height),
    );
    preview.draw(canvas, form, preview_area);

    let (options_area, mut rest) = split_top(rest, option_lines.len());
    for (index, text) in option_lines.iter().enumerate() {
        canvas.draw_text(row_area(options_area, index), text);
    }

    for (field, name, text_area, height) in text_fields {
        let (field_area, below) = split_top(rest, height);
        canvas.draw_text(field_area, &format_field_label(form, &field, name));
        canvas.draw_text_area(
            split_left(field_area, LABEL_WIDTH).1,
            text_area,
            form.focused_field == field,
        );
        rest = below;
    }
    canvas.draw_text(rest, &passphrase.unwrap_or_default());
}

/// The wrapped text of what will be signed, including the step and score fields.
struct StampPreview {
    lines: Vec<StyledLine>,
    width: usize,
    /// The line index of the focused field, if that field is part of the preview.
    focused_line: Option<usize>,
}

impl StampPreview {
    fn from_form(form: &StampForm, fields: &[StampField], width: usize) -> Self {
        let mut preview = Self { lines: Vec::new(), width, focused_line: None };
        // With more than three drafts, only each subject's name and result are shown.
        let max_lines_per_draft = if form.drafts().len() > 3 { 2 } else { usize::MAX };

        for (index, draft) in form.drafts().iter().enumerate() {
            for (line_index, text) in
                draft.summary_lines.iter().enumerate().take(max_lines_per_draft)
            {
                let is_title = line_index == 0 && !draft.subject.has_kind(SubjectRef::SESSION);
                let role = if is_title { StyleRole::Strong } else { StyleRole::Text };
                preview
                    .push_line(with_prefix(StyleRole::Dim, " ", "").with_span(role, text), false);
            }

            for (step_index, step) in draft.manual_steps.iter().enumerate() {
                let field = StampField::Step(index, step_index);
                if fields.contains(&field) {
                    let is_checked =
                        form.checked_steps.contains(&(draft.subject.clone(), step.clone()));
                    let text = format_field_label(form, &field, format_checkbox(is_checked))
                        .with_span(StyleRole::Text, step);
                    preview.push_line(
                        StyledLine { hanging_indent: 5, ..text },
                        form.focused_field == field,
                    );
                }
            }
        }

        for (name, min_score) in &form.config.rubric {
            let field = StampField::Score(name.clone());
            if fields.contains(&field) {
                let score = form.scores.get(name).map_or("-".to_owned(), u8::to_string);
                let text = format_field_label(form, &field, name)
                    .with_span(StyleRole::Text, format!(" {score}/{MAX_RUBRIC_SCORE}"))
                    .with_span(StyleRole::Dim, format!(", needs {min_score}; type a digit"));
                preview.push_line(text, form.focused_field == field);
            }
        }
        preview
    }

    fn push_line(&mut self, text: StyledLine, has_focus: bool) {
        if has_focus {
            self.focused_line = Some(self.lines.len());
        }
        self.lines.extend(text.wrap_to_width(self.width));
    }

    fn draw(mut self, canvas: &mut Canvas, form: &StampForm, area: Rect) {
        let height = usize::from(area.height);
        let requested_scroll = self
            .focused_line
            .map_or(form.scroll_offset.get(), |row| (row + 3).saturating_sub(height));
        let scroll = requested_scroll.min(self.lines.len().saturating_sub(height));
        form.scroll_offset.set(scroll);

        // The user must know before signing that some lines are hidden.
        let hidden_count = self.lines.len().saturating_sub(scroll + height);
        if hidden_count > 0 && height > 1 {
            self.lines[scroll + height - 1] =
                styled(StyleRole::Dim, format!(" … {} more lines (pagedown)", hidden_count + 1));
        }
        canvas.draw_paragraph(area, &self.lines, scroll);
    }
}

/// Formats the current activity or error, followed by the unmet approval conditions.
fn format_stamp_status(canvas: &Canvas, form: &StampForm, width: usize) -> Vec<StyledLine> {
    let job = &canvas.state.job;
    let status = match (job, &form.error_message) {
        _ if form.is_signing => Some(styled(StyleRole::Accent, " ◐ signing")),
        (_, Some(error_message)) => Some(with_prefix(StyleRole::Fail, " ✗ ", error_message)),
        (Some(job), _) => {
            let last_output_line = job.output.lines().last().unwrap_or_default();
            Some(
                styled(StyleRole::Accent, format!(" ◐ {} ", job.label))
                    .with_span(StyleRole::Dim, last_output_line)
                    .truncate_end(width),
            )
        }
        _ if form.prepared.is_none() => Some(styled(StyleRole::Accent, " ◐ reading the project")),
        _ => None,
    };

    // Hidden while a job runs, since a running check may still satisfy the conditions.
    let unmet = form.unmet_requirements();
    let unmet_warning = (!unmet.is_empty() && job.is_none())
        .then(|| with_prefix(StyleRole::Warn, " ! ", text::join_truncated(&unmet, 3)));

    let max_lines = if canvas.is_wide { 3 } else { 2 };
    let messages = status.iter().chain(&unmet_warning);
    messages.flat_map(|text| text.wrap_to_width(width).into_iter().take(max_lines)).collect()
}

fn format_verdict_field(form: &StampForm, should_show_all: bool) -> StyledLine {
    let mut text = format_field_label(form, &StampField::Verdict, "verdict  ");
    for verdict in form.available_verdicts() {
        if *verdict == form.verdict {
            text = text.with_span(StyleRole::Accent, format!("[{verdict}]"));
        } else if should_show_all {
            text = text.with_span(StyleRole::Dim, format!(" {verdict} "));
        }
    }

    let hint = if should_show_all { "" } else { " space: others" };
    text.with_span(StyleRole::Dim, hint)
}

fn format_passphrase_field(form: &StampForm) -> Option<StyledLine> {
    if form.focused_field != StampField::Passphrase || form.is_signing {
        return None;
    }

    let dots = "•".repeat(form.passphrase.chars().count());
    Some(
        format_field_label(form, &StampField::Passphrase, "passphrase ")
            .with_span(StyleRole::Text, dots)
            .with_span(StyleRole::Selection, " "),
    )
}

fn format_field_label(form: &StampForm, field: &StampField, name: &str) -> StyledLine {
    if form.focused_field == *field {
        styled(StyleRole::Accent, format!("▸{name}"))
    } else {
        styled(StyleRole::Dim, format!(" {name}"))
    }
}

fn format_checkbox(is_checked: bool) -> &'static str {
    if is_checked { "[x] " } else { "[ ] " }
}
