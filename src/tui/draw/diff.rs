//! Draws the diff view with its summary sidebar and file list.

use ratatui::layout::Rect;

use super::canvas::{Canvas, row_area, split_left, split_top};
use super::detail::diff_sidebar::build_diff_sidebar;
use super::diff_lines::{GUTTER_WIDTH, format_file_label, format_line_counts, layout_diff_row};
use crate::tui::settings::action::Action;
use crate::tui::state::diff_view::DiffView;
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::util::text;

/// The minimum body width at which the sidebar is drawn beside the diff.
const MIN_WIDTH_FOR_SIDEBAR: u16 = 100;
/// The minimum width of the diff panel for the side-by-side layout.
const MIN_WIDTH_FOR_SPLIT: u16 = 116;

/// Draws `diff_view` over all of `body`.
pub fn draw_diff_view(canvas: &mut Canvas, diff_view: &DiffView, body: Rect) {
    canvas.clear(body);
    let sidebar_lines = build_diff_sidebar(canvas.state, diff_view);
    let width = usize::from(body.width);
    let height = usize::from(body.height);

    let diff_area = if body.width >= MIN_WIDTH_FOR_SIDEBAR {
        let (sidebar_area, diff_area) = split_left(
            body,
            if sidebar_lines.is_empty() { (width / 4).min(50) } else { (width / 3).min(56) },
        );
        let files_height = if sidebar_lines.is_empty() {
            height
        } else {
            (diff_view.diff.files.len() + 2).min(height / 3)
        };
        let (top, bottom) = split_top(sidebar_area, height - files_height);
        draw_diff_sidebar(canvas, &sidebar_lines, top);
        draw_file_list(canvas, diff_view, bottom);
        diff_area
    } else {
        let sidebar_height: usize =
            sidebar_lines.iter().map(|text| text.wrap_to_width(width).len()).sum();
        let (top, diff_area) = split_top(
            body,
            if sidebar_lines.is_empty() { 0 } else { (sidebar_height + 2).min(height / 2) },
        );
        draw_diff_sidebar(canvas, &sidebar_lines, top);
        diff_area
    };

    let title = styled(StyleRole::Accent, format!("Diff: {}", diff_view.request.title));
    let file_count = diff_view.diff.files.len();
    let position = styled(
        StyleRole::Dim,
        format!(" file {}/{file_count} ", file_count.min(diff_view.file_index() + 1)),
    );
    let inner = canvas.draw_frame(diff_area, title, &position, true);

    diff_view.is_split.set(diff_view.is_split_requested && inner.width >= MIN_WIDTH_FOR_SPLIT);
    match file_count {
        0 => _ = canvas.draw_paragraph(inner, &[unstyled(" No change is known.")], 0),
        _ => draw_diff_rows(canvas, diff_view, inner),
    }
}

/// Draws the sidebar, using the first of `sidebar_lines` as its title.
fn draw_diff_sidebar(canvas: &mut Canvas, sidebar_lines: &[StyledLine], area: Rect) {
    let Some((title, lines)) = sidebar_lines.split_first() else { return };
    let inner = canvas.draw_frame(area, title.clone(), &StyledLine::default(), false);

    let inner = canvas.apply_padding(inner);
    if canvas.draw_paragraph(inner, lines, 0).1 {
        let key = canvas.state.preferences.keymap.primary_key(Action::Zoom);
        let last_row = row_area(inner, usize::from(inner.height).saturating_sub(1));
        canvas.draw_left_right(
            last_row,
            &StyledLine::default(),
            &styled(StyleRole::Dim, format!(" … {key} for all")),
        );
    }
}

fn draw_file_list(canvas: &mut Canvas, diff_view: &DiffView, area: Rect) {
    let files = &diff_view.diff.files;
    let current_index = diff_view.file_index();
    let seen_count =
        files.iter().filter(|file| diff_view.seen_files.contains(&file.content_digest)).count();
    let title = styled(StyleRole::Strong, text::format_count(files.len(), "file"));
    let inner = canvas.draw_frame(
        area,
        title,
        &styled(StyleRole::Dim, format!(" {seen_count} seen ")),
        false,
    );

    // The list scrolls to keep the current file centred.
    let height = usize::from(inner.height);
    let first_index =
        current_index.saturating_sub(height / 2).min(files.len().saturating_sub(height));
    for (index, file) in files.iter().enumerate().skip(first_index).take(height) {
        let pointer = styled(StyleRole::Accent, if index == current_index { "▸" } else { " " });
        let counts = format_line_counts(file);
        let path_width = usize::from(inner.width).saturating_sub(counts.width());
        let path = pointer.concat(format_file_label(diff_view, file)).truncate_middle(path_width);
        canvas.draw_left_right(row_area(inner, index - first_index), &path, &counts);
    }
}

fn draw_diff_rows(canvas: &mut Canvas, diff_view: &DiffView, mut area: Rect) {
    let width = usize::from(area.width);
    let height = usize::from(area.height);
    let cursor = diff_view.cursor_index();
    canvas.state.page_height.set(height);

    for index in update_diff_scroll(diff_view, width, height)..diff_view.rows().len() {
        let cells = layout_diff_row(diff_view, diff_view.rows()[index], width);
        let diff_row_area;
        (diff_row_area, area) = split_top(area, cells.iter().map(Vec::len).max().unwrap_or(0));

        let (left, right) = split_left(diff_row_area, width / cells.len().max(1));
        for (cell, column) in cells.iter().zip([left, right]) {
            for (line_index, (background, text)) in cell.iter().enumerate() {
                background
                    .iter()
                    .for_each(|role| canvas.apply_style(row_area(column, line_index), *role));
                canvas.draw_text(row_area(column, line_index), text);
            }
        }

        if index == cursor {
            canvas.draw_text(
                split_left(row_area(diff_row_area, 0), 1).0,
                &styled(StyleRole::Accent, "▸"),
            );
            let highlight_width =
                if diff_view.rows()[index].line_index.is_some() { GUTTER_WIDTH - 2 } else { 2 };
            canvas.apply_style(
                split_left(row_area(diff_row_area, 0), highlight_width).0,
                StyleRole::Selection,
            );
        }
        if area.is_empty() {
            return;
        }
    }
}

/// Scrolls to keep the cursor visible, allowing for wrapped rows, and returns the first row index.
fn update_diff_scroll(diff_view: &DiffView, width: usize, height: usize) -> usize {
    let rows = diff_view.rows();
    let cursor = diff_view.cursor_index();
    let get_row_height = |index: usize| {
        layout_diff_row(diff_view, rows[index], width).iter().map(Vec::len).max().unwrap_or(0)
    };

    let mut offset = cursor;
    let mut used_height = get_row_height(cursor);
    while offset > diff_view.scroll_offset.get()
        && used_height + get_row_height(offset - 1) <= height
    {
        offset -= 1;
        used_height += get_row_height(offset);
    }
    diff_view.scroll_offset.set(offset);
    offset
}
