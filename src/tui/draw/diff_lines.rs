//! Lays out diff rows as styled text. Only the visible rows are laid out.

use std::ops::Range;

use crate::history::diff::{DiffLine, DiffLineKind, FileDiff};
use crate::tui::state::diff_view::{DiffRow, DiffRowKind, DiffView};
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;

/// The maximum number of screen rows that one wrapped line of code occupies.
const MAX_WRAPPED_ROWS: usize = 8;
const MAX_HIGHLIGHT_SPANS: usize = 200;
/// The width of the line number, the coverage marker and the `+` or `-` sign.
pub const GUTTER_WIDTH: usize = 7;

/// The screen lines of one side of a diff row, each with its background role.
pub type DiffCell = Vec<(Option<StyleRole>, StyledLine)>;

/// Lays out `row` as one cell of the full `width`, or as two cells side by side.
pub fn layout_diff_row(diff_view: &DiffView, row: DiffRow, width: usize) -> Vec<DiffCell> {
    let (file, line) = match diff_view.resolve_row(row) {
        None => return Vec::new(),
        Some((file, None)) => {
            return vec![vec![(None, format_file_header(diff_view, file, row, width))]];
        }
        Some((file, Some(line))) => (file, line),
    };
    if row.kind == DiffRowKind::HunkSeparator {
        return vec![vec![(
            None,
            styled(StyleRole::Dim, format!("    ·· line {}", line.new_number)),
        )]];
    }

    // An added or deleted file has only one side. A single column shows the new file's line
    // numbers, so a removed line has no number.
    if !diff_view.is_split.get() || "AD".contains(file.status_letter) {
        let number = (line.kind != DiffLineKind::Removed).then_some(line.new_number);
        return vec![layout_diff_cell(diff_view, file, line, number, width)];
    }

    let paired_line = line.paired_index.and_then(|index| file.lines.get(index));
    let (old_line, new_line) = match line.kind {
        DiffLineKind::Context => (Some(line), Some(line)),
        DiffLineKind::Removed => (Some(line), paired_line),
        DiffLineKind::Added => (None, Some(line)),
    };
    let layout_side = |line: Option<&DiffLine>, number: fn(&DiffLine) -> usize| {
        line.map_or_else(Vec::new, |line| {
            layout_diff_cell(diff_view, file, line, Some(number(line)), width / 2)
        })
    };
    vec![
        layout_side(old_line, |line| line.old_number),
        layout_side(new_line, |line| line.new_number),
    ]
}

fn layout_diff_cell(
    diff_view: &DiffView,
    file: &FileDiff,
    line: &DiffLine,
    mut number: Option<usize>,
    width: usize,
) -> DiffCell {
    let (background, sign) = match line.kind {
        DiffLineKind::Context => (None, unstyled(" ")),
        DiffLineKind::Added => (Some(StyleRole::Added), styled(StyleRole::Pass, "+")),
        DiffLineKind::Removed => (Some(StyleRole::Removed), styled(StyleRole::Fail, "-")),
    };
    let background = background.filter(|_| !line.is_moved);

    let code = highlight_diff_line(diff_view, file, line);
    let mut parts = match diff_view.should_wrap {
        true => code.wrap_to_width(width.saturating_sub(GUTTER_WIDTH)),
        false => vec![code.skip_graphemes(diff_view.column_offset)],
    };
    if parts.len() > MAX_WRAPPED_ROWS {
        parts.truncate(MAX_WRAPPED_ROWS - 1);
        parts.push(styled(StyleRole::Warn, "… cut: scroll right for the rest"));
    }

    let add_gutter = |part: StyledLine| {
        let number_text = number.take().map_or_else(String::new, |number| number.to_string());
        let gutter = styled(StyleRole::Dim, format!("{number_text:>5}"))
            .with_span(StyleRole::Warn, if line.is_uncovered { "!" } else { " " });
        (background, gutter.concat(sign.clone()).concat(part))
    };
    parts.into_iter().map(add_gutter).collect()
}

/// Highlights `line`. Search matches override changed words, which override syntax colours.
fn highlight_diff_line(diff_view: &DiffView, file: &FileDiff, line: &DiffLine) -> StyledLine {
    let mut highlights: Vec<(Range<usize>, StyleRole)> = Vec::new();
    if line.is_moved {
        highlights.push((0..line.text.len(), StyleRole::Dim));
    } else {
        let is_old = line.kind == DiffLineKind::Removed;
        let (side, number) = if is_old { (0, line.old_number) } else { (1, line.new_number) };
        let syntax_spans = diff_view
            .highlights
            .get(&file.content_digest)
            .and_then(|sides| sides[side].get(number - 1));
        highlights.extend(
            syntax_spans
                .into_iter()
                .flatten()
                .take(MAX_HIGHLIGHT_SPANS)
                .map(|(range, token_kind)| (range.clone(), (*token_kind).into())),
        );

        let word_role = if is_old { StyleRole::RemovedWord } else { StyleRole::AddedWord };
        highlights.extend(
            line.changed_ranges
                .iter()
                .take(MAX_HIGHLIGHT_SPANS)
                .map(|range| (range.clone(), word_role)),
        );
    }

    let lowercase_text = line.text.to_ascii_lowercase();
    let query = diff_view.search_query.to_ascii_lowercase();
    let search_matches = lowercase_text
        .match_indices(&query)
        .take_while(|_| !query.is_empty())
        .take(MAX_HIGHLIGHT_SPANS);
    highlights.extend(
        search_matches.map(|(start, matched)| (start..start + matched.len(), StyleRole::Alarm)),
    );

    let mut boundaries: Vec<usize> =
        highlights.iter().flat_map(|(range, _)| [range.start, range.end]).collect();
    boundaries.extend([0, line.text.len()]);
    boundaries.retain(|offset| line.text.is_char_boundary(*offset));
    boundaries.sort_unstable();
    boundaries.dedup();

    boundaries.windows(2).fold(StyledLine::default(), |text, bounds| {
        let top_highlight = highlights.iter().rfind(|(range, _)| range.contains(&bounds[0]));
        text.with_span(
            top_highlight.map_or(StyleRole::Text, |(_, role)| *role),
            &line.text[bounds[0]..bounds[1]],
        )
    })
}

/// Formats the path of `file`, prefixed with a check mark if seen, or else its status letter.
pub fn format_file_label(diff_view: &DiffView, file: &FileDiff) -> StyledLine {
    let marker = match diff_view.seen_files.contains(&file.content_digest) {
        true => styled(StyleRole::Pass, "✓ "),
        false => styled(StyleRole::Code, format!("{} ", file.status_letter)),
    };
    marker.with_span(StyleRole::Strong, &file.path)
}

/// Formats the numbers of added and removed lines in `file`.
pub fn format_line_counts(file: &FileDiff) -> StyledLine {
    styled(StyleRole::Pass, format!(" +{}", file.added_line_count))
        .with_span(StyleRole::Fail, format!(" -{} ", file.removed_line_count))
}

fn format_file_header(
    diff_view: &DiffView,
    file: &FileDiff,
    row: DiffRow,
    width: usize,
) -> StyledLine {
    let label_width = width.saturating_sub(format_line_counts(file).width());
    let mut header =
        unstyled(" ").concat(format_file_label(diff_view, file)).truncate_middle(label_width);
    if let Some(old_path) = &file.old_path {
        header = header.with_span(StyleRole::Dim, format!(" (was {old_path})"));
    }
    header = header.concat(format_line_counts(file));

    let count_lines =
        |predicate: fn(&&DiffLine) -> bool| file.lines.iter().filter(predicate).count();
    if let uncovered_count @ 1.. = count_lines(|line| line.is_uncovered) {
        header =
            header.with_span(StyleRole::Warn, format!("! {uncovered_count} not run by any test "));
    }
    if let moved_count @ 1.. = count_lines(|line| line.is_moved) {
        header = header.with_span(StyleRole::Dim, format!("{moved_count} moved "));
    }
    if diff_view.fold_states[row.file_index] {
        let reason = file.fold_reason.as_deref().unwrap_or("enter opens it");
        header = header.with_span(StyleRole::Dim, format!("folded: {reason} "));
    }

    let rule = "─".repeat(width.saturating_sub(header.width()));
    header.with_span(StyleRole::Border, rule)
}
