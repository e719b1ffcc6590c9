//! Draws the Cockpit tab's four panels, as a grid on a wide screen and as a stack on a narrow one.

use ratatui::layout::Rect;

use super::canvas::{Canvas, split_left, split_top};
use super::panes::{draw_detail_preview, draw_pane};
use crate::tui::tabs::cockpit::{
    ACTIVITY_PANE, BOARD_PANE, COCKPIT_PANE_IDS, EXIT_PANE, STARTUP_PANE,
};
use crate::tui::tabs::pane::{PaneId, ProjectView};

/// Draws the Cockpit tab in `area`.
pub fn draw_cockpit_tab(canvas: &mut Canvas, view: &ProjectView, area: Rect) {
    if canvas.is_wide {
        draw_grid_layout(canvas, view, area)
    } else {
        draw_stacked_layout(canvas, view, area)
    }
}

/// Draws the panels as a grid. The checklist stays expanded even when it is satisfied: its startup
/// row goes stale with each edit, so collapsing it would keep moving the clean-exit panel below.
fn draw_grid_layout(canvas: &mut Canvas, view: &ProjectView, area: Rect) {
    let height = usize::from(area.height);
    let (left, right) = split_left(area, (usize::from(area.width) * 42 / 100).clamp(36, 90));
    let (startup_area, rest) =
        split_top(left, 11.min(height.saturating_sub(7)).max(height / 2).min(11));
    let (exit_area, preview_area) =
        split_top(rest, if rest.height >= 13 { 8 } else { rest.height.into() });
    let (board_area, activity_area) = split_top(
        right,
        (count_pane_rows(canvas, BOARD_PANE) + 3)
            .min(height.saturating_sub(
                (count_pane_rows(canvas, ACTIVITY_PANE) + 2).clamp(5, (height / 3).max(5)),
            ))
            .max(startup_area.height.into()),
    );

    for (pane, area) in
        COCKPIT_PANE_IDS.into_iter().zip([startup_area, board_area, exit_area, activity_area])
    {
        draw_pane(canvas, view, pane, area);
    }
    draw_detail_preview(canvas, preview_area);
}

/// Draws the panels as a stack, in which each can collapse to its title. Rows are allocated first
/// to urgent items, then to the focused panel, then to the other panels in turn.
fn draw_stacked_layout(canvas: &mut Canvas, view: &ProjectView, mut area: Rect) {
    let focused_pane = canvas.state.focused_pane;
    let count_urgent_items = |pane: PaneId| {
        canvas.state.pane_list(pane).items.iter().filter(|item| item.is_urgent).count()
    };
    let mut heights = [0; 4];
    let mut remaining_rows = usize::from(area.height).saturating_sub(4);

    let height_requests = [
        (BOARD_PANE, count_urgent_items(BOARD_PANE).clamp(1, 2)),
        (focused_pane, count_pane_rows(canvas, focused_pane).min(3)),
        (EXIT_PANE, count_urgent_items(EXIT_PANE).min(3)),
        (STARTUP_PANE, count_urgent_items(STARTUP_PANE).min(2)),
        (EXIT_PANE, count_urgent_items(EXIT_PANE)),
        (focused_pane, count_pane_rows(canvas, focused_pane).min(9)),
        (STARTUP_PANE, count_urgent_items(STARTUP_PANE)),
        (ACTIVITY_PANE, 2),
        (EXIT_PANE, count_pane_rows(canvas, EXIT_PANE)),
        (BOARD_PANE, count_pane_rows(canvas, BOARD_PANE).min(14)),
        (ACTIVITY_PANE, 8),
        (BOARD_PANE, count_pane_rows(canvas, BOARD_PANE)),
        (ACTIVITY_PANE, usize::MAX),
    ];

    for (pane, requested_height) in height_requests {
        let extra_rows = requested_height.saturating_sub(heights[pane.index]).min(remaining_rows);
        (heights[pane.index], remaining_rows) =
            (heights[pane.index] + extra_rows, remaining_rows - extra_rows);
    }

    for pane in COCKPIT_PANE_IDS {
        let pane_area;
        (pane_area, area) = split_top(area, heights[pane.index] + 1);
        draw_pane(canvas, view, pane, pane_area);
    }
}

fn count_pane_rows(canvas: &Canvas, pane: PaneId) -> usize {
    canvas.state.pane_list(pane).items.len()
}
