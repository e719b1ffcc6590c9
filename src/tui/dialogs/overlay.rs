//! The overlays drawn on top of the panes, including the page, input and picker dialogs.

use std::cell::Cell;

use ratatui::layout::Rect;
use tui_textarea::TextArea;

use super::guardrail::{GuardrailForm, draw_guardrail_form};
use super::stamp::{StampForm, draw_stamp_form};
use super::test_chooser::{TestChooser, draw_test_chooser};
use crate::project::report::OpenRequest;
use crate::quality::metrics::{CleanupTask, QualityReport};
use crate::tui::draw::canvas::{Canvas, row_area, split_left, split_top};
use crate::tui::draw::detail::build_detail;
use crate::tui::draw::diff::draw_diff_view;
use crate::tui::draw::quality::format_quality_page;
use crate::tui::settings::action::Action;
use crate::tui::state::diff_view::DiffView;
use crate::tui::state::effect::{AppEffect, FetchRequest};
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;

/// A dialog or view drawn on top of the panes.
pub enum Overlay {
    Page(PageDialog),
    Input(Box<InputDialog>),
    Picker(PickerDialog),
    Diff(Box<DiffView>),
    Stamp(Box<StampForm>),
    TestChooser(TestChooser),
    Guardrail(Box<GuardrailForm>),
}

impl Overlay {
    /// Returns whether this overlay treats character keys as text.
    pub fn accepts_text_input(&self) -> bool {
        !matches!(self, Self::Page(_) | Self::Diff(_))
    }
}

/// A scrollable page of text, which the user can accept if `on_accept` is set.
pub struct PageDialog {
    pub title: String,
    pub content: PageContent,
    pub scroll_offset: Cell<usize>,
    pub on_accept: Option<AppEffect>,
}

impl PageDialog {
    /// Creates a page scrolled to the top.
    pub fn new(
        title: impl Into<String>,
        content: PageContent,
        on_accept: Option<AppEffect>,
    ) -> Self {
        Self { title: title.into(), content, scroll_offset: Cell::new(0), on_accept }
    }

    /// Returns the cleanup task that the digit `key` selects on the quality page.
    pub fn cleanup_for_key(&self, key: crossterm::event::KeyEvent) -> Option<CleanupTask> {
        let PageContent::Quality(quality) = &self.content else { return None };
        let index = key.code.as_char()?.to_digit(10)?.checked_sub(1)?;
        quality.cleanups.get(index as usize).cloned()
    }
}

/// The content of a [`PageDialog`].
pub enum PageContent {
    /// The target's detail, rebuilt whenever the project changes.
    Live(ItemTarget),
    Static(Vec<StyledLine>),
    /// The quality report. A digit key adds the corresponding cleanup task to the feature list.
    Quality(Box<QualityReport>),
}

/// What the text of an [`InputDialog`] is used for.
pub enum InputPurpose {
    Note(Option<String>),
    Answer(OpenRequest),
    PersistentNote,
    Pause,
    Block(String),
    Evidence(String),
    /// A filter query, which is edited in the footer.
    Filter,
}

/// A dialog with one text field.
pub struct InputDialog {
    pub title: String,
    pub purpose: InputPurpose,
    pub text_area: TextArea<'static>,
}

/// The value of an entry in a [`PickerDialog`].
#[derive(Clone)]
pub enum PickerChoice {
    Action(Action),
    Theme(usize),
    NewPersistentNote,
    /// A file path and a line number.
    Location(String, usize),
    Fetch(FetchRequest),
    Effect(AppEffect),
}

/// A dialog that selects one entry from a filterable list.
pub struct PickerDialog {
    pub title: &'static str,
    /// Each choice with its label, which may span several lines.
    pub choices: Vec<(Vec<StyledLine>, PickerChoice)>,
    pub query: String,
    pub selected_index: usize,
}

impl PickerDialog {
    /// Returns the choices whose first line contains every word of the query, ignoring case.
    pub fn matching_choices(&self) -> Vec<&(Vec<StyledLine>, PickerChoice)> {
        let query = self.query.to_lowercase();
        self.choices
            .iter()
            .filter(|(lines, _)| {
                query.split(' ').all(|word| lines[0].to_string().to_lowercase().contains(word))
            })
            .collect()
    }

    /// Returns the choice under the cursor, if any choice matches the query.
    pub fn selected_choice(&self) -> Option<&PickerChoice> {
        self.matching_choices().get(self.selected_index).map(|(_, choice)| choice)
    }
}

const PAGE_WIDTH: u16 = 110;
const DIALOG_WIDTH: u16 = 76;
const ANSWER_INPUT_HEIGHT: usize = 3;

/// Draws `overlay` in `body`.
pub fn draw_overlay(canvas: &mut Canvas, overlay: &Overlay, body: Rect) {
    match overlay {
        Overlay::Page(page) => match &page.content {
            PageContent::Static(lines) => draw_page(canvas, page, lines, body),
            PageContent::Quality(quality) => {
                let width = canvas.dialog_width(body, PAGE_WIDTH);
                draw_page(canvas, page, &format_quality_page(canvas.state, quality, width), body)
            }
            PageContent::Live(target) => {
                draw_page(canvas, page, &build_detail(canvas.state, target), body)
            }
        },
        // The footer draws the filter, so that the list remains visible.
        Overlay::Input(input) if matches!(input.purpose, InputPurpose::Filter) => {}
        Overlay::Input(input) if let InputPurpose::Answer(question) = &input.purpose => {
            let lines: Vec<StyledLine> = question.text.lines().map(unstyled).collect();
            let width = canvas.dialog_width(body, DIALOG_WIDTH);
            let height = lines.iter().flat_map(|line| line.wrap_to_width(width)).count() + 1;

            let inner =
                canvas.draw_dialog(body, &input.title, DIALOG_WIDTH, height + ANSWER_INPUT_HEIGHT);
            let (question_area, answer_area) =
                split_top(inner, usize::from(inner.height).saturating_sub(ANSWER_INPUT_HEIGHT));
            canvas.draw_paragraph(question_area, &lines, 0);
            canvas.draw_text_area(answer_area, &input.text_area, true);
        }
        Overlay::Input(input) => {
            let inner = canvas.draw_dialog(body, &input.title, DIALOG_WIDTH, 5);
            canvas.draw_text_area(inner, &input.text_area, true);
        }
        Overlay::Picker(picker) => draw_picker(canvas, picker, body),
        Overlay::Diff(diff_view) => draw_diff_view(canvas, diff_view, body),
        Overlay::Stamp(form) => draw_stamp_form(canvas, form, body),
        Overlay::Guardrail(form) => draw_guardrail_form(canvas, form, body),
        Overlay::TestChooser(chooser) => draw_test_chooser(canvas, chooser, body),
    }
}

fn draw_page(canvas: &mut Canvas, page: &PageDialog, lines: &[StyledLine], body: Rect) {
    let width = canvas.dialog_width(body, PAGE_WIDTH);
    let height =
        lines.iter().flat_map(|line| line.wrap_to_width(width)).take(body.height.into()).count();
    let inner = canvas.draw_dialog(body, &page.title, PAGE_WIDTH, height);

    let (scroll, has_more) = canvas.draw_paragraph(inner, lines, page.scroll_offset.get());
    page.scroll_offset.set(scroll);
    canvas.state.page_height.set(inner.height.into());

    if has_more {
        let border = Rect { y: inner.y - 1, height: 1, ..inner };
        canvas.draw_left_right(
            border,
            &StyledLine::default(),
            &styled(StyleRole::Warn, " ↓ more "),
        );
    }
}

fn draw_picker(canvas: &mut Canvas, picker: &PickerDialog, body: Rect) {
    let choices = picker.matching_choices();
    let lines_per_choice = choices.first().map_or(1, |(lines, _)| lines.len());

    // Sized for all choices, so that filtering does not resize the dialog.
    let height = (picker.choices.len().max(1) * lines_per_choice + 1).min(18);
    let (query_area, list_area) =
        split_top(canvas.draw_dialog(body, picker.title, DIALOG_WIDTH, height), 1);
    let query_line = styled(StyleRole::Accent, "> ").with_span(StyleRole::Text, &picker.query);
    canvas.draw_text(
        query_area,
        &query_line
            .with_span(StyleRole::Dim, if choices.is_empty() { "  nothing found" } else { "" }),
    );

    let visible_count = (usize::from(list_area.height) / lines_per_choice).max(1);
    let first_index = (picker.selected_index + 1).saturating_sub(visible_count);
    let selected_row = (picker.selected_index - first_index) * lines_per_choice;
    let rows = choices.iter().skip(first_index).flat_map(|(lines, _)| lines);
    for (row, text) in rows.take(list_area.height.into()).enumerate() {
        if row == selected_row {
            canvas.apply_style(row_area(list_area, row), StyleRole::Selection);
            canvas.draw_text(row_area(list_area, row), &unstyled(format!("▸ {text}")));
        } else {
            canvas.draw_text(split_left(row_area(list_area, row), 2).1, text);
        }
    }
}
