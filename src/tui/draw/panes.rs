//! Draws a pane's list, with the selected row's detail beside or below it.

use ratatui::layout::Rect;

use super::canvas::{Canvas, row_area, split_left, split_top};
use super::detail::build_detail;
use crate::tui::state::ClickTarget;
use crate::tui::state::list::PaneList;
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::{ItemTarget, PaneItem};
use crate::tui::tabs::pane::{LayoutConstraints, PaneId, ProjectView};

/// The minimum pane width at which the three icon columns have full labels.
const MIN_WIDTH_FOR_ICON_LABELS: u16 = 68;

/// Draws the focused pane, and its detail preview if `area` is large enough.
pub fn draw_list_and_detail(canvas: &mut Canvas, view: &ProjectView, area: Rect) {
    let pane = canvas.state.focused_pane;
    let width = usize::from(area.width);
    let (list_area, detail_area) = if canvas.state.is_zoomed {
        (area, Rect::ZERO)
    } else if width >= 100 {
        split_left(area, pane.pane().list_width(width))
    } else if area.height >= 18 {
        split_top(
            area,
            (canvas.state.focused_list().items.len() + 3)
                .clamp(5, usize::from(area.height) * 3 / 5),
        )
    } else {
        (area, Rect::ZERO)
    };

    draw_pane(canvas, view, pane, list_area);
    draw_detail_preview(canvas, detail_area);
}

/// Draws the detail of the selected row in `area`, without scrolling.
pub fn draw_detail_preview(canvas: &mut Canvas, area: Rect) {
    if area.height >= 3 {
        let inner = canvas.draw_frame(
            area,
            styled(StyleRole::Dim, "Detail"),
            &StyledLine::default(),
            false,
        );
        let selected = canvas.state.focused_list().selected_item();
        let lines = selected.map(|item| build_detail(canvas.state, &item.target));
        let lines = lines.filter(|lines| !lines.is_empty()).unwrap_or_else(|| {
            vec![styled(StyleRole::Dim, "The row that you select is shown here.")]
        });
        canvas.draw_paragraph(canvas.apply_padding(inner), &lines, 0);
    }
}

/// Draws the frame, the visible rows and the footer of the pane `id`.
pub fn draw_pane(canvas: &mut Canvas, view: &ProjectView, id: PaneId, area: Rect) {
    let pane = id.pane();
    let list = canvas.state.pane_list(id);
    let is_focused = canvas.state.focused_pane == id;
    let constraints = LayoutConstraints {
        is_wide: canvas.is_wide,
        can_fit_icon_labels: area.width >= MIN_WIDTH_FOR_ICON_LABELS,
    };
    let has_icon_labels = area.width >= MIN_WIDTH_FOR_ICON_LABELS + pane.extra_width();

    let title = pane.title(view, if is_focused { StyleRole::Accent } else { StyleRole::Strong });
    let title = if list.filter.is_empty() {
        title
    } else {
        title.with_span(StyleRole::Warn, format!(" /{}", list.filter))
    };
    let mut inner =
        canvas.draw_frame(area, title, &pane.right_title(view, constraints), is_focused);
    canvas.register_click(area, ClickTarget::Row(id, list.selected_index));

    if canvas.is_wide
        && inner.height >= 6
        && let Some((left, right)) = pane.footer(view, inner.width.into())
    {
        let footer_area;
        (inner, footer_area) = split_top(inner, usize::from(inner.height) - 1);
        canvas.draw_left_right(footer_area, &left, &right);
    }
    // The placeholder of an empty list is wrapped, whereas rows are truncated.
    if let [placeholder @ PaneItem { target: ItemTarget::Placeholder, .. }] = &*list.items {
        canvas.draw_paragraph(split_left(inner, 1).1, std::slice::from_ref(&placeholder.text), 0);
        return;
    }

    let height = usize::from(inner.height);
    let visible_rows = select_visible_rows(canvas, id, height);
    let offset = update_list_scroll(list, &visible_rows, height);
    if is_focused {
        canvas.state.page_height.set(height);
    }

    for (row, &index) in visible_rows.iter().skip(offset).take(height).enumerate() {
        draw_list_item(
            canvas,
            row_area(inner, row),
            &list.items[index],
            is_focused && index == list.selected_index,
            has_icon_labels,
        );
        canvas.register_click(row_area(inner, row), ClickTarget::Row(id, index));
    }

    if canvas.is_wide && visible_rows.len() > offset + height {
        let border = row_area(area, usize::from(area.height).saturating_sub(1));
        let overflow_label =
            styled(StyleRole::Dim, format!(" ↓ {} more ", visible_rows.len() - offset - height));
        canvas.draw_left_right(
            split_left(border, usize::from(area.width).saturating_sub(2)).0,
            &StyledLine::default(),
            &overflow_label,
        );
    }
}

/// Returns the indices of the rows to show. A pane that is too short omits its headings, and if
/// unfocused shows only its urgent items.
fn select_visible_rows(canvas: &Canvas, id: PaneId, height: usize) -> Vec<usize> {
    let items = &canvas.state.pane_list(id).items;
    let is_overflowing = items.len() > height;
    let is_collapsed = is_overflowing
        && !canvas.is_wide
        && canvas.state.focused_pane != id
        && height < 9
        && items.iter().any(|item| item.is_urgent);

    let is_shown = |item: &PaneItem| {
        if is_collapsed {
            item.is_urgent
        } else {
            !is_overflowing || height > 5 || item.is_selectable()
        }
    };
    (0..items.len()).filter(|&index| is_shown(&items[index])).collect()
}

/// Scrolls minimally to keep the cursor and its adjacent rows visible, and returns the offset.
fn update_list_scroll(list: &PaneList, visible_rows: &[usize], height: usize) -> usize {
    let cursor = visible_rows.binary_search(&list.selected_index).unwrap_or(0);
    let margin = usize::from(height > 3);

    let offset = list
        .scroll_offset
        .get()
        .min(cursor.saturating_sub(margin))
        .max((cursor + 1 + margin).saturating_sub(height));
    // The rows above the first selectable row would otherwise be unreachable.
    let is_first = !list.items[..list.selected_index.min(list.items.len())]
        .iter()
        .any(PaneItem::is_selectable);
    let offset = if is_first && cursor < height { 0 } else { offset };

    list.scroll_offset.set(offset.min(visible_rows.len().saturating_sub(height)));
    list.scroll_offset.get()
}

/// Formats the icons of `item`, aligned under their labels if any. The middle one may show a count.
fn format_item_icons(item: &PaneItem, has_icon_labels: bool, is_wide: bool) -> StyledLine {
    let paddings: [usize; 3] = match item.icons.len() {
        3 if has_icon_labels => [6, 9, 5],
        3 if is_wide => [1, 5, 1],
        _ if is_wide => [1, 1, 1],
        _ => [1, 1, 2],
    };

    let mut text = unstyled(" ");
    for ((role, glyph), padding) in item.icons.iter().zip(&paddings[3 - item.icons.len()..]) {
        let is_middle = text.spans.len() == 2;
        let count = if is_middle && item.test_count_label.len() + 2 <= *padding {
            &item.test_count_label
        } else {
            ""
        };
        text = text.with_span(*role, format!("{glyph}{:padding$}", format!(" {count}")));
    }
    text
}

fn draw_list_item(
    canvas: &mut Canvas,
    area: Rect,
    item: &PaneItem,
    is_selected: bool,
    has_icon_labels: bool,
) {
    let is_marked = !canvas.state.marked_subjects.is_empty()
        && item
            .target
            .subject()
            .is_some_and(|subject| canvas.state.marked_subjects.contains(&subject));
    let prefix = styled(
        StyleRole::Accent,
        if is_marked {
            "◆"
        } else if is_selected {
            "▸"
        } else {
            " "
        },
    );

    let icons = format_item_icons(item, has_icon_labels, canvas.is_wide);
    let mut text = prefix
        .with_span(StyleRole::Text, if item.is_selectable() && canvas.is_wide { " " } else { "" })
        .concat(item.text.clone());

    if matches!(item.target, ItemTarget::File(_)) {
        text = text.truncate_middle(usize::from(area.width).saturating_sub(icons.width()));
    }

    if is_selected {
        // Reverse video needs one style for a uniform bar. The icons keep their styles.
        let bar = split_left(area, usize::from(area.width).saturating_sub(icons.width())).0;
        let is_reversed = canvas.theme.style(StyleRole::Selection).bg.is_none();
        canvas.apply_style(if is_reversed { bar } else { area }, StyleRole::Selection);
        text = if is_reversed { unstyled(text.to_string()) } else { text };
    }

    canvas.draw_left_right(area, &text, &icons);
}
