//! The dialog in which the user confirms or selects the tests of a feature.

use std::collections::HashSet;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use crate::test_runners::test_result::{TestId, TestResult};
use crate::tui::draw::canvas::{Canvas, row_area, split_top};
use crate::tui::style::text::{styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::get_test_icon;
use crate::util::{paths, text};
use crate::workflow::board::FeatureStatus;

const PAGE_ROW_COUNT: usize = 10;

/// The state of the test chooser dialog.
pub struct TestChooser {
    pub feature_id: String,
    /// Describes how the initially checked tests were linked to the feature.
    pub origin: Option<String>,
    /// The feature's tests, then the tests in files that its commits changed, then all others.
    tests: Vec<TestResult>,
    checked_tests: HashSet<TestId>,
    pub query: String,
    /// The indices of the `tests` that match `query`.
    matching_indices: Vec<usize>,
    pub selected_index: usize,
}

impl TestChooser {
    /// Creates a chooser over `suite`, with the tests already linked to the feature checked.
    pub fn new(status: &FeatureStatus, suite: &[TestResult]) -> Self {
        let linked_tests = status.proof.as_ref().map_or(&[][..], |proof| &proof.tests);
        let checked_tests: HashSet<TestId> =
            linked_tests.iter().map(|test| test.id.clone()).collect();

        let commits = status.feature_commits.iter().flat_map(|feature_commits| {
            feature_commits.exclusive.iter().chain(&feature_commits.shared)
        });
        let changed_paths: HashSet<&String> =
            commits.flat_map(|commit| commit.changes.iter()).map(|change| &change.path).collect();
        let mut other_tests: Vec<&TestResult> =
            suite.iter().filter(|test| !checked_tests.contains(&test.id)).collect();
        other_tests.sort_by_key(|test| {
            !test.id.file.as_ref().is_some_and(|file| changed_paths.contains(file))
        });

        let tests: Vec<TestResult> = linked_tests.iter().chain(other_tests).cloned().collect();
        Self {
            feature_id: status.id.clone(),
            origin: status
                .proof
                .as_ref()
                .filter(|_| !linked_tests.is_empty())
                .map(|proof| proof.describe_origin()),
            matching_indices: (0..tests.len()).collect(),
            query: String::new(),
            selected_index: 0,
            tests,
            checked_tests,
        }
    }

    /// Returns the tests that match the query, each with whether it is checked.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&TestResult, bool)> {
        let tests = self.matching_indices.iter().map(|index| &self.tests[*index]);
        tests.map(|test| (test, self.checked_tests.contains(&test.id)))
    }

    /// Returns the number of checked tests, including those hidden by the query.
    pub fn checked_count(&self) -> usize {
        self.checked_tests.len()
    }

    /// Returns the ids of the checked tests, in list order.
    pub fn into_checked_tests(mut self) -> Vec<TestId> {
        self.tests
            .into_iter()
            .map(|test| test.id)
            .filter(|id| self.checked_tests.remove(id))
            .collect()
    }

    /// Moves the cursor, toggles tests or edits the query, depending on `key`.
    pub fn handle_key(&mut self, key: KeyEvent) {
        let last_index = self.matching_indices.len().saturating_sub(1);
        match key.code {
            KeyCode::Down | KeyCode::Tab => {
                self.selected_index = (self.selected_index + 1).min(last_index)
            }
            KeyCode::Up | KeyCode::BackTab => {
                self.selected_index = self.selected_index.saturating_sub(1)
            }
            KeyCode::PageDown => {
                self.selected_index = (self.selected_index + PAGE_ROW_COUNT).min(last_index)
            }
            KeyCode::PageUp => {
                self.selected_index = self.selected_index.saturating_sub(PAGE_ROW_COUNT)
            }
            KeyCode::Char('a') if key.modifiers == KeyModifiers::CONTROL => {
                self.toggle_rows(0..last_index + 1)
            }
            KeyCode::Char(' ') => {
                self.toggle_rows(self.selected_index..self.selected_index + 1);
                self.selected_index = (self.selected_index + 1).min(last_index);
            }
            KeyCode::Backspace => {
                self.query.pop();
                self.extend_query("");
            }
            KeyCode::Char(character) => self.extend_query(&character.to_string()),
            _ => {}
        }
    }

    /// Checks the tests in `rows`, or unchecks them if all are already checked.
    fn toggle_rows(&mut self, rows: std::ops::Range<usize>) {
        let indices = self.matching_indices.get(rows).unwrap_or_default();
        let iter_ids = || indices.iter().map(|index| &self.tests[*index].id);
        if iter_ids().all(|id| self.checked_tests.contains(id)) {
            iter_ids().for_each(|id| _ = self.checked_tests.remove(id));
        } else {
            self.checked_tests.extend(iter_ids().cloned());
        }
    }

    /// Appends `suffix` to the query, filters the tests again and resets the cursor.
    pub fn extend_query(&mut self, suffix: &str) {
        self.query += suffix;
        let query = self.query.to_lowercase();
        let matches_query = |id: &TestId| {
            id.file.iter().chain([&id.name]).any(|text| text.to_lowercase().contains(&query))
        };
        self.matching_indices =
            (0..self.tests.len()).filter(|index| matches_query(&self.tests[*index].id)).collect();
        self.selected_index = 0;
    }
}

const CHOOSER_WIDTH: u16 = 120;

/// Draws the test chooser in `body`.
pub fn draw_test_chooser(canvas: &mut Canvas, chooser: &TestChooser, body: Rect) {
    let title = format!("The tests of {} · {} ticked", chooser.feature_id, chooser.checked_count());
    let (header_area, list_area) =
        split_top(canvas.draw_dialog(body, &title, CHOOSER_WIDTH, 24), 2);

    let origin_text = chooser
        .origin
        .as_ref()
        .map_or("None is linked yet.".to_owned(), |origin| format!("At first: {origin}."));
    canvas.draw_text(row_area(header_area, 0), &styled(StyleRole::Dim, origin_text));
    let query_line = styled(StyleRole::Accent, "> ").with_span(StyleRole::Text, &chooser.query);
    canvas.draw_left_right(
        row_area(header_area, 1),
        &query_line,
        &styled(StyleRole::Dim, text::format_count(chooser.rows().len(), "test")),
    );

    let height = usize::from(list_area.height);
    let first_index = (chooser.selected_index + 1).saturating_sub(height);
    for (row, (test, is_checked)) in chooser.rows().skip(first_index).take(height).enumerate() {
        let is_selected = first_index + row == chooser.selected_index;
        let (role, glyph) = get_test_icon(test.outcome);
        let file = test.id.file.as_deref().filter(|_| canvas.is_wide).map(paths::file_name);
        let file = styled(
            StyleRole::Dim,
            format!(" {}", text::truncate_chars(file.unwrap_or_default(), 36)),
        );
        let prefix = styled(StyleRole::Accent, if is_selected { "▸" } else { " " })
            .with_span(StyleRole::Text, if is_checked { "[x] " } else { "[ ] " })
            .with_span(role, format!("{glyph} "));

        // Test names start with their groups, so the end is the distinguishing part.
        let name_width = usize::from(list_area.width).saturating_sub(prefix.width() + file.width());
        let text = prefix.concat(unstyled(&test.id.name).truncate_start(name_width));

        if is_selected {
            canvas.apply_style(row_area(list_area, row), StyleRole::Selection);
            canvas.draw_left_right(
                row_area(list_area, row),
                &unstyled(text.to_string()),
                &unstyled(file.to_string()),
            );
        } else {
            canvas.draw_left_right(row_area(list_area, row), &text, &file);
        }
    }
}
