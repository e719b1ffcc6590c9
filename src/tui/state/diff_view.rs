//! The state of an open diff. It is a snapshot, and does not change when the project does.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use crate::history::diff::{Diff, DiffLine, DiffLineKind, FileDiff, MAX_CONTEXT_LINES};
use crate::syntax::outline::LineHighlights;
use crate::tui::settings::action::Action;
use crate::tui::tabs::item::ItemTarget;
use crate::util::digest::Digest;

const CONTEXT_LINE_COUNTS: [usize; 4] = [3, 12, 40, MAX_CONTEXT_LINES];

/// A position in the diff. The derived ordering is the display order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DiffRow {
    pub file_index: usize,
    /// `None` for the file's header.
    pub line_index: Option<usize>,
    pub kind: DiffRowKind,
}

/// Whether a row is a hunk separator or content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiffRowKind {
    /// The separator before a line that is not adjacent to the previous visible line.
    HunkSeparator,
    #[default]
    Content,
}

/// Describes the diff to open and the initial cursor position.
#[derive(Clone)]
pub struct DiffRequest {
    pub title: String,
    pub target: ItemTarget,
    /// The path, and optionally the line number, at which the cursor starts.
    pub location: Option<(String, Option<usize>)>,
    /// For a feature, the digest of its criteria and changes when the diff was requested.
    pub feature_digest: Option<Digest>,
}

/// An open diff with its cursor, folds, search query and display options.
pub struct DiffView {
    pub request: DiffRequest,
    pub diff: Diff,
    pub seen_files: HashSet<Digest>,
    pub fold_states: Vec<bool>,
    /// The syntax highlights of each file's old and new side, by content digest, once loaded.
    pub highlights: HashMap<Digest, [Vec<LineHighlights>; 2]>,
    /// The rows of the unified layout and of the side-by-side layout.
    layouts: [Vec<DiffRow>; 2],
    pub is_split_requested: bool,
    /// Set during drawing: whether the side-by-side layout is requested and fits.
    pub is_split: Cell<bool>,
    context_level: usize,
    cursor_row: DiffRow,
    pub scroll_offset: Cell<usize>,
    pub column_offset: usize,
    pub should_wrap: bool,
    pub search_query: String,
}

impl DiffView {
    /// Creates a view with the cursor at `request.location`. Other files that were seen are folded.
    pub fn new(request: DiffRequest, diff: Diff, seen_files: Vec<Digest>) -> Self {
        let seen_files: HashSet<Digest> = seen_files.into_iter().collect();
        let (path, line_number) = request.location.clone().unwrap_or_default();
        let requested_index = diff.files.iter().position(|file| file.path == path);

        let is_folded = |(index, file): (usize, &FileDiff)| match Some(index) == requested_index {
            true => file.fold_reason.is_some() && line_number.is_none(),
            false => file.fold_reason.is_some() || seen_files.contains(&file.content_digest),
        };
        let fold_states = diff.files.iter().enumerate().map(is_folded).collect();

        let mut diff_view = Self {
            request,
            diff,
            seen_files,
            fold_states,
            highlights: HashMap::new(),
            layouts: Default::default(),
            is_split_requested: true,
            is_split: Cell::new(false),
            context_level: 0,
            cursor_row: DiffRow::default(),
            scroll_offset: Cell::new(0),
            column_offset: 0,
            should_wrap: true,
            search_query: String::new(),
        };
        diff_view.rebuild_layouts();

        let file_index = requested_index.unwrap_or(0);
        let line_index = line_number.and_then(|line_number| {
            find_nearest_change(diff_view.diff.files.get(requested_index?)?, line_number)
        });
        diff_view.jump_to_row(Some(DiffRow { file_index, line_index, kind: DiffRowKind::Content }));
        diff_view
    }

    fn rebuild_layouts(&mut self) {
        let mut rows = Vec::new();
        for (file_index, file) in self.diff.files.iter().enumerate() {
            rows.push(DiffRow { file_index, line_index: None, kind: DiffRowKind::Content });

            let unfolded_lines =
                file.lines.iter().enumerate().filter(|_| !self.fold_states[file_index]);
            let mut next_line_number = 1;
            for (index, line) in unfolded_lines.filter(|(_, line)| {
                line.distance_to_change <= CONTEXT_LINE_COUNTS[self.context_level]
            }) {
                let row =
                    DiffRow { file_index, line_index: Some(index), kind: DiffRowKind::Content };
                rows.extend(
                    (line.new_number > next_line_number)
                        .then_some(DiffRow { kind: DiffRowKind::HunkSeparator, ..row }),
                );
                rows.push(row);
                next_line_number =
                    line.new_number + usize::from(line.kind != DiffLineKind::Removed);
            }
        }

        let side_by_side =
            rows.iter().copied().filter(|row| self.map_to_split_row(*row) == *row).collect();
        self.layouts = [rows, side_by_side];
    }

    /// Maps `row` to the side-by-side layout, where an added line shares the replaced line's row.
    fn map_to_split_row(&self, row: DiffRow) -> DiffRow {
        let paired_index = self.resolve_row(row).and_then(|(_, line)| line?.paired_index);
        DiffRow {
            line_index: row.line_index.map(|index| index.min(paired_index.unwrap_or(index))),
            ..row
        }
    }

    /// Returns the rows of the current layout.
    pub fn rows(&self) -> &[DiffRow] {
        &self.layouts[usize::from(self.is_split.get())]
    }

    /// Returns the cursor's index in [`Self::rows`].
    pub fn cursor_index(&self) -> usize {
        let cursor_row = if self.is_split.get() {
            self.map_to_split_row(self.cursor_row)
        } else {
            self.cursor_row
        };
        self.rows().partition_point(|row| *row <= cursor_row).saturating_sub(1)
    }

    /// Moves the cursor by `delta` rows, stopping at either end.
    pub fn scroll_by(&mut self, delta: isize) {
        let index = self.cursor_index().saturating_add_signed(delta);
        self.cursor_row =
            self.rows().get(index).or(self.rows().last()).copied().unwrap_or_default();
    }

    fn jump_to_row(&mut self, row: Option<DiffRow>) {
        if let Some(row) = row {
            self.cursor_row = row;
            self.scroll_offset.set(
                self.cursor_index().saturating_sub(if row.line_index.is_some() { 2 } else { 0 }),
            );
        }
    }

    /// Returns the file of `row`, and its line unless `row` is a header.
    pub fn resolve_row(&self, row: DiffRow) -> Option<(&FileDiff, Option<&DiffLine>)> {
        let file = self.diff.files.get(row.file_index)?;
        Some((file, row.line_index.and_then(|line| file.lines.get(line))))
    }

    /// Returns the index of the file under the cursor.
    pub fn file_index(&self) -> usize {
        self.cursor_row.file_index
    }

    /// Returns the path and the new-side line number under the cursor.
    pub fn cursor_location(&self) -> Option<(String, usize)> {
        let (file, line) = self.resolve_row(self.cursor_row)?;
        let paired_line = line
            .and_then(|diff_line| file.lines.get(diff_line.paired_index?))
            .filter(|_| self.is_split.get());
        let find_first_change =
            || file.lines.iter().find(|diff_line| diff_line.distance_to_change == 0);

        let number = paired_line
            .into_iter()
            .chain(line.or_else(find_first_change))
            .map(|diff_line| diff_line.new_number)
            .max();
        Some((file.path.clone(), number.unwrap_or(1)))
    }

    /// Finds the row of new-side line `line_number` in `path`, if it is visible when unfolded.
    fn find_row(&self, path: &str, line_number: usize) -> Option<DiffRow> {
        let file_index = self.diff.files.iter().rposition(|file| file.path == path)?;
        let is_match = |line: &DiffLine| {
            line.new_number == line_number
                && line.kind != DiffLineKind::Removed
                && line.distance_to_change <= CONTEXT_LINE_COUNTS[self.context_level]
        };

        let line = self.diff.files[file_index].lines.iter().position(is_match)?;
        Some(DiffRow { file_index, line_index: Some(line), kind: DiffRowKind::Content })
    }

    /// Moves the cursor to `line_number` in `path`. Returns `false` if the diff does not show it.
    pub fn go_to_line(&mut self, path: &str, line_number: usize) -> bool {
        let Some(row) = self.find_row(path, line_number) else { return false };
        self.fold_states[row.file_index] = false;
        self.rebuild_layouts();
        self.jump_to_row(Some(row));
        true
    }

    /// Returns the path and text of the cursor's line, or of the first added line if on a header.
    pub fn cursor_line(&self) -> Option<(&str, &str)> {
        let (file, line) = self.resolve_row(self.cursor_row)?;
        let paired_line = line
            .and_then(|diff_line| file.lines.get(diff_line.paired_index?))
            .filter(|_| self.is_split.get());
        let is_added = |diff_line: &&DiffLine| diff_line.kind == DiffLineKind::Added;

        let line =
            paired_line.filter(is_added).or(line).or_else(|| file.lines.iter().find(is_added))?;
        Some((&file.path, &line.text))
    }

    /// Toggles whether the file is seen, and advances if it is. Returns its digest and new state.
    pub fn toggle_seen(&mut self) -> Option<(Digest, bool)> {
        let content_digest =
            self.diff.files.get(self.cursor_row.file_index)?.content_digest.clone();
        let is_seen = !self.seen_files.remove(&content_digest);
        if is_seen {
            self.seen_files.insert(content_digest.clone());
        }

        self.set_folded(is_seen);
        let file_index =
            (self.cursor_row.file_index + usize::from(is_seen)).min(self.fold_states.len() - 1);
        self.jump_to_row(Some(DiffRow { file_index, ..DiffRow::default() }));
        Some((content_digest, is_seen))
    }

    fn set_folded(&mut self, is_folded: bool) {
        if let Some(fold_state) = self.fold_states.get_mut(self.cursor_row.file_index) {
            *fold_state = is_folded;
            self.rebuild_layouts();
            self.cursor_row =
                DiffRow { file_index: self.cursor_row.file_index, ..DiffRow::default() };
        }
    }

    /// Moves to the next search match, wrapping around and unfolding. Returns whether one exists.
    pub fn go_to_match(&mut self, is_forward: bool) -> bool {
        let query = self.search_query.to_lowercase();
        let is_match = |line: &DiffLine| {
            line.distance_to_change <= CONTEXT_LINE_COUNTS[self.context_level]
                && !query.is_empty()
                && line.text.to_lowercase().contains(&query)
        };

        let mut matching_rows = Vec::new();
        for (file_index, file) in self.diff.files.iter().enumerate() {
            let lines = file.lines.iter().enumerate().filter(|(_, line)| is_match(line));
            matching_rows.extend(lines.map(|(line, _)| DiffRow {
                file_index,
                line_index: Some(line),
                kind: DiffRowKind::Content,
            }));
        }

        let next_match = match is_forward {
            true => {
                matching_rows.iter().find(|row| **row > self.cursor_row).or(matching_rows.first())
            }
            false => {
                matching_rows.iter().rfind(|row| **row < self.cursor_row).or(matching_rows.last())
            }
        };
        if let Some(&row) = next_match {
            self.fold_states[row.file_index] = false;
            self.rebuild_layouts();
            self.jump_to_row(Some(row));
        }
        next_match.is_some()
    }

    /// Applies `action` and returns `true` if it is one that the diff view handles.
    pub fn handle_action(&mut self, action: Action) -> bool {
        let rows = self.rows();
        let cursor = self.cursor_index();
        let is_start = |index: &usize| match action {
            Action::NextFile | Action::PreviousFile => rows[*index].line_index.is_none(),
            _ => {
                rows[*index].kind == DiffRowKind::HunkSeparator
                    || rows[*index].line_index.is_some() && rows[index - 1].line_index.is_none()
            }
        };

        match action {
            Action::NextFile | Action::NextHunk => {
                self.jump_to_row((cursor + 1..rows.len()).find(is_start).map(|index| rows[index]));
            }
            Action::PreviousFile | Action::PreviousHunk => {
                self.jump_to_row((0..cursor).rfind(is_start).map(|index| rows[index]));
            }
            Action::NextMatch | Action::PreviousMatch => {
                _ = self.go_to_match(action == Action::NextMatch)
            }
            Action::MoreContext => {
                self.set_context_level((self.context_level + 1).min(CONTEXT_LINE_COUNTS.len() - 1))
            }
            Action::LessContext => self.set_context_level(self.context_level.saturating_sub(1)),
            Action::SideBySide => self.is_split_requested ^= true,
            Action::Wrap => (self.should_wrap, self.column_offset) = (!self.should_wrap, 0),
            Action::Right => {
                (self.should_wrap, self.column_offset) = (false, self.column_offset + 16)
            }
            Action::Left => self.column_offset = self.column_offset.saturating_sub(16),
            Action::Fold => {
                self.set_folded(self.fold_states.get(self.cursor_row.file_index) == Some(&false))
            }
            _ => return false,
        }
        true
    }

    /// Sets the amount of context, keeping the cursor on the same screen row.
    fn set_context_level(&mut self, context_level: usize) {
        let rows_above_cursor = self.cursor_index().saturating_sub(self.scroll_offset.get());
        self.context_level = context_level;
        self.rebuild_layouts();
        self.scroll_offset.set(self.cursor_index().saturating_sub(rows_above_cursor));
    }
}

/// Returns the index of the changed line nearest to `line_number`. Removed lines are compared by
/// their old number, since a finding about a removal refers to the old file.
fn find_nearest_change(file: &FileDiff, line_number: usize) -> Option<usize> {
    let compute_distance = |line: &DiffLine| match line.kind {
        DiffLineKind::Removed => line.old_number.abs_diff(line_number) * 2 + 1,
        _ => line.new_number.abs_diff(line_number) * 2,
    };
    let changed_lines =
        file.lines.iter().enumerate().filter(|(_, line)| line.distance_to_change == 0);
    changed_lines.min_by_key(|(_, line)| compute_distance(line)).map(|(index, _)| index)
}
