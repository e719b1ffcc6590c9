//! The guardrail dialog: turns a note, a diff line or a finding into a guardrail, and previews what
//! that guardrail would have matched.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use tui_textarea::TextArea;

use super::overlay::Overlay;
use crate::error::Result;
use crate::guardrails::draft::{ReviewComment, draft_guardrail, find_similar_note};
use crate::guardrails::rule::{
    BacktestCorpus, BacktestResult, Guardrail, GuardrailDraft, GuardrailRuleKind,
};
use crate::monitor::messages::Note;
use crate::tui::draw::canvas::{Canvas, row_area, split_left, split_top};
use crate::tui::settings::action::Action;
use crate::tui::state::AppState;
use crate::tui::state::effect::AppEffect;
use crate::tui::state::text_input::create_text_area;
use crate::tui::style::text::{StyledLine, styled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::util::text;

/// Each field's label and placeholder, in display order. The rule kind labels the first field.
pub const GUARDRAIL_FIELDS: [(&str, &str); 5] = [
    ("", "a regex"),
    ("paths", "all files; or such as src/** *.py"),
    ("why", "what the agent is told is wrong"),
    ("fix", "what it should do instead"),
    ("name", "such as no-raw-sql"),
];

/// The state of the guardrail dialog.
pub struct GuardrailForm {
    pub kind: GuardrailRuleKind,
    pub text_areas: [TextArea<'static>; GUARDRAIL_FIELDS.len()],
    pub focused_index: usize,
    /// `None` while the corpus is loading.
    pub corpus: Option<Arc<BacktestCorpus>>,
    /// The most recently previewed draft and its result.
    pub last_preview: Option<(GuardrailDraft, PreviewResult)>,
    /// Only one preview runs at a time, so that typing does not build up a queue of them.
    pub is_preview_running: bool,
    pub error_message: Option<String>,
}

/// The compiled guardrail with its backtest result, or an error message.
pub type PreviewResult = Result<(Guardrail, BacktestResult), String>;

impl GuardrailForm {
    /// Creates a form prefilled from `draft`.
    pub fn new(draft: GuardrailDraft) -> Self {
        let initial_values = [draft.value, draft.paths.join(" "), draft.why, draft.fix, draft.name];
        let text_areas = std::array::from_fn(|index| {
            let mut text_area = create_text_area(GUARDRAIL_FIELDS[index].1);
            text_area.set_wrap_mode(tui_textarea::WrapMode::None);
            text_area.insert_str(text::escape_control_chars(&initial_values[index]));
            text_area
        });

        let kind = draft.kind;
        Self {
            kind,
            text_areas,
            focused_index: 0,
            corpus: None,
            last_preview: None,
            is_preview_running: false,
            error_message: None,
        }
    }

    /// Returns the draft that the fields currently describe.
    pub fn to_draft(&self) -> GuardrailDraft {
        let [value, paths, reason, fix, name] =
            self.text_areas.each_ref().map(|text_area| text_area.lines().join(" "));
        let paths = paths.split([' ', ',']).filter(|path| !path.is_empty()).map(str::to_owned);

        GuardrailDraft { name, kind: self.kind, value, paths: paths.collect(), why: reason, fix }
    }

    /// Moves the focus, cycles the rule kind or edits the focused field, depending on `key`.
    pub fn handle_key(&mut self, key: KeyEvent) {
        self.error_message = None;
        let is_control = key.modifiers == KeyModifiers::CONTROL;

        match key.code {
            KeyCode::Down | KeyCode::Tab => {
                self.focused_index = (self.focused_index + 1) % GUARDRAIL_FIELDS.len()
            }
            KeyCode::Up | KeyCode::BackTab => {
                self.focused_index =
                    (self.focused_index + GUARDRAIL_FIELDS.len() - 1) % GUARDRAIL_FIELDS.len()
            }
            KeyCode::Char('t') if is_control => {
                self.kind = match self.kind {
                    GuardrailRuleKind::Forbid => GuardrailRuleKind::Command,
                    GuardrailRuleKind::Command => GuardrailRuleKind::Run,
                    GuardrailRuleKind::Run => GuardrailRuleKind::Forbid,
                }
            }
            KeyCode::Char('u') if is_control => {
                _ = self.text_areas[self.focused_index].delete_line_by_head()
            }
            // The fields are single-line, so line breaks are ignored.
            KeyCode::Enter => {}
            KeyCode::Char('m') if is_control => {}
            _ => _ = self.text_areas[self.focused_index].input(key),
        }
    }

    /// Inserts `pasted` into the focused field, trimmed and with control characters escaped.
    pub fn handle_paste(&mut self, pasted: &str) {
        self.text_areas[self.focused_index].insert_str(text::escape_control_chars(pasted.trim()));
    }
}

/// Opens the dialog with a draft derived from `target`, and starts loading the corpus.
pub fn open_guardrail_form(
    state: &mut AppState,
    view: &ProjectView,
    target: &ItemTarget,
) -> Vec<AppEffect> {
    let form = GuardrailForm::new(draft_guardrail(&build_guardrail_seed(state, view, target)));
    state.overlays.push(Overlay::Guardrail(Box::new(form)));
    vec![AppEffect::LoadCorpus]
}

fn iter_user_notes(view: &ProjectView) -> impl Iterator<Item = &Note> {
    let inbox = &view.snapshot.state.current_worktree.inbox;
    inbox.notes.iter().chain(&inbox.persistent_notes).filter(|note| !note.text.is_empty())
}

/// Builds the draft's source comment from the diff cursor or `target`, or else the latest note.
fn build_guardrail_seed(
    state: &AppState,
    view: &ProjectView,
    target: &ItemTarget,
) -> ReviewComment {
    if let Some(Overlay::Diff(diff_view)) = state.overlays.last()
        && let Some((path, line)) = diff_view.cursor_line()
    {
        let location = diff_view.cursor_location().map(|(path, line)| format!("{path}:{line}"));
        let note = iter_user_notes(view).filter(|note| note.location == location).last();
        let comment_text =
            note.map(|note| note.text.clone()).or_else(|| find_finding_rationale(view, target));
        return ReviewComment {
            text: comment_text.unwrap_or_default(),
            path: path.into(),
            line: line.into(),
        };
    }

    if let ItemTarget::Finding(id) = target
        && let Some(finding) = view.find_finding_group(id).map(|group| &group.first)
    {
        let added_line = finding.hunk.iter().find_map(|line| line.strip_prefix('+'));
        return ReviewComment {
            text: find_finding_rationale(view, target).unwrap_or_default(),
            path: finding.paths.first().cloned().unwrap_or_default(),
            line: added_line.unwrap_or_default().to_owned(),
        };
    }

    let selected_note =
        iter_user_notes(view).find(|note| *target == ItemTarget::Note(note.id.clone()));
    let unprompted_notes = iter_user_notes(view).filter(|note| note.answered_request.is_none());
    let note = selected_note.or_else(|| unprompted_notes.max_by_key(|note| note.timestamp));
    note.map_or_else(ReviewComment::default, |note| {
        let path = note.location.as_deref().and_then(|location| location.split(':').next());
        ReviewComment {
            text: note.text.clone(),
            path: path.unwrap_or_default().into(),
            line: String::new(),
        }
    })
}

fn find_finding_rationale(view: &ProjectView, target: &ItemTarget) -> Option<String> {
    let ItemTarget::Finding(id) = target else { return None };
    view.find_finding_group(id)?.first.rationale.map(str::to_owned)
}

/// Returns a hint to create a guardrail if the user has sent a note similar to `note_text` before.
pub fn suggest_guardrail(state: &AppState, note_text: &str) -> Option<String> {
    find_similar_note(note_text, iter_user_notes(state.view.as_deref()?))?;
    let key = state.preferences.keymap.primary_key(Action::Forbid);
    Some(format!("Said before: {key} makes it a guardrail. The note is sent."))
}

fn find_guardrail_form(state: &mut AppState) -> Option<&mut GuardrailForm> {
    match state.overlays.last_mut() {
        Some(Overlay::Guardrail(form)) => Some(form),
        _ => None,
    }
}

/// Starts a preview of the current draft, unless it has been previewed or a preview is running.
pub fn refresh_guardrail_preview(form: &mut GuardrailForm) -> Vec<AppEffect> {
    let draft = form.to_draft();
    let needs_preview = !form.is_preview_running
        && form.last_preview.as_ref().is_none_or(|(previewed_draft, _)| *previewed_draft != draft);
    let Some(corpus) = form.corpus.clone().filter(|_| needs_preview) else { return Vec::new() };

    form.is_preview_running = true;
    vec![AppEffect::PreviewGuardrail(draft, corpus)]
}

/// Submits the draft, or focuses the first required field that is empty.
pub fn submit_guardrail_form(form: &mut GuardrailForm) -> Vec<AppEffect> {
    // Indices into `GUARDRAIL_FIELDS`.
    const VALUE: usize = 0;
    const FIX: usize = 3;
    const NAME: usize = 4;

    let draft = form.to_draft();
    let required_fields = [(VALUE, &draft.value), (FIX, &draft.fix), (NAME, &draft.name)];

    // A denial needs a message for the agent: either a reason or a fix.
    let needs_fix = draft.why.is_empty() && draft.kind != GuardrailRuleKind::Run;
    let is_required = |field: usize| field != FIX || needs_fix;
    match required_fields
        .iter()
        .find(|(field, value)| value.trim().is_empty() && is_required(*field))
    {
        Some((field, _)) => {
            (form.focused_index, form.error_message) = (*field, Some("Fill this in first.".into()));
            Vec::new()
        }
        None => vec![AppEffect::AddGuardrail(draft)],
    }
}

/// Stores the loaded `corpus` in the form and starts a preview, or shows the load error.
pub fn on_corpus_loaded(
    state: &mut AppState,
    corpus: Result<Arc<BacktestCorpus>>,
) -> Vec<AppEffect> {
    let Some(form) = find_guardrail_form(state) else { return Vec::new() };
    match corpus {
        Ok(corpus) => form.corpus = Some(corpus),
        Err(error) => form.error_message = Some(error.to_string()),
    }
    refresh_guardrail_preview(form)
}

/// Stores the finished `preview`, and starts another if the draft has changed since.
pub fn on_guardrail_previewed(
    state: &mut AppState,
    preview: (GuardrailDraft, PreviewResult),
) -> Vec<AppEffect> {
    let Some(form) = find_guardrail_form(state) else { return Vec::new() };
    (form.last_preview, form.is_preview_running) = (Some(preview), false);
    refresh_guardrail_preview(form)
}

/// Closes the dialog on success. On error it stays open, so that the user's input is not lost.
pub fn on_guardrail_added(state: &mut AppState, outcome: Result<String>) {
    match (outcome, find_guardrail_form(state)) {
        (Ok(message), _) => {
            state.overlays.retain(|overlay| !matches!(overlay, Overlay::Guardrail(_)));
            state.set_status_message(StyleRole::Accent, message);
        }
        (Err(error), Some(form)) => form.error_message = Some(error.to_string()),
        (Err(error), None) => state.set_status_message(StyleRole::Fail, error.to_string()),
    }
}

const FORM_WIDTH: u16 = 110;
const FORM_HEIGHT: usize = 24;
const LABEL_WIDTH: usize = 9;

/// Draws the guardrail dialog in `body`: the fields, with the preview below them.
pub fn draw_guardrail_form(canvas: &mut Canvas, form: &GuardrailForm, body: Rect) {
    let inner = canvas.draw_dialog(body, "New guardrail", FORM_WIDTH, FORM_HEIGHT);
    let (fields_area, preview_area) =
        split_top(inner, GUARDRAIL_FIELDS.len() + usize::from(canvas.is_wide));

    for (index, text_area) in form.text_areas.iter().enumerate() {
        let name = if index == 0 { form.kind.into_str() } else { GUARDRAIL_FIELDS[index].0 };
        let label = match index == form.focused_index {
            true => styled(StyleRole::Accent, format!("▸{name}")),
            false => styled(StyleRole::Dim, format!(" {name}")),
        };

        canvas.draw_text(row_area(fields_area, index), &label);
        canvas.draw_text_area(
            split_left(row_area(fields_area, index), LABEL_WIDTH).1,
            text_area,
            index == form.focused_index,
        );
    }

    let lines =
        format_guardrail_preview(form, preview_area.width.into(), preview_area.height.into());
    canvas.draw_paragraph(preview_area, &lines, 0);
}

fn format_guardrail_preview(form: &GuardrailForm, width: usize, height: usize) -> Vec<StyledLine> {
    if let Some(error_message) = &form.error_message {
        return vec![with_prefix(StyleRole::Fail, "✗ ", error_message)];
    }

    let (guardrail, backtest) = match &form.last_preview {
        None => return vec![styled(StyleRole::Accent, "◐ reading the files and the commits")],
        Some((draft, _)) if draft.value.is_empty() => {
            return vec![styled(
                StyleRole::Dim,
                "Type what to forbid, and its matches appear here.",
            )];
        }
        Some((_, Err(reason))) => return vec![with_prefix(StyleRole::Warn, "! ", reason)],
        Some((_, Ok(preview))) => preview,
    };

    let mut lines =
        styled(StyleRole::Strong, backtest.format_summary(guardrail)).wrap_to_width(width);
    if let Some(unread_paths) =
        form.corpus.as_ref().map(|corpus| &corpus.unread_paths).filter(|paths| !paths.is_empty())
    {
        let warning = format!("not searched: {}", text::join_truncated(unread_paths, 3));
        lines.push(styled(StyleRole::Warn, warning).truncate_end(width));
    }

    // Commits get a third of the height, plus whatever the examples do not use.
    let available_height = height.saturating_sub(lines.len());
    let examples = backtest
        .examples
        .iter()
        .take(available_height - backtest.commits.len().min(available_height / 3));
    let example_lines = examples
        .map(|hit| with_prefix(StyleRole::Code, format!("{} ", hit.format_location()), &hit.text));
    let commit_lines = backtest.commits.iter().map(|commit| {
        with_prefix(StyleRole::Dim, format!("{} ", commit.id.short()), &commit.subject)
    });

    lines.extend(
        example_lines
            .chain(commit_lines)
            .take(available_height)
            .map(|line| line.truncate_end(width)),
    );
    lines
}
