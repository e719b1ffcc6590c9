//! Draws the application state. Drawing mutates only layout state: scrolling and click targets.

pub mod canvas;
mod chrome;
mod cockpit;
pub mod detail;
pub mod diff;
mod diff_lines;
mod footer;
mod panes;
pub mod quality;

use ratatui::buffer::Buffer;

use self::canvas::Canvas;
use self::chrome::draw_chrome;
use self::cockpit::draw_cockpit_tab;
use self::panes::draw_list_and_detail;
use super::dialogs::overlay::{Overlay, PickerChoice, draw_overlay};
use super::state::AppState;
use super::style::text::unstyled;
use super::tabs::cockpit::COCKPIT_TAB;

const MIN_TERMINAL_SIZE: (u16, u16) = (30, 10);

/// Below this width, panels stack and lose their side borders.
const MIN_WIDE_LAYOUT_WIDTH: u16 = 80;

const UNICODE_GLYPHS: &str = "✓✗◐●■·–←▸•…█░─│╭╮╰╯◆↑↓★☆→▁▂▃▄▅▆▇";

const ASCII_GLYPHS: &str = "+x%*#.-<>*~#.-|++++*^v*o-_.,-=+*";

/// Draws one frame of `state` into `buffer`.
pub fn draw_screen(state: &AppState, buffer: &mut Buffer) {
    // The theme under the picker's cursor is previewed immediately.
    let preview_theme_index = match state.overlays.last() {
        Some(Overlay::Picker(picker)) => picker.selected_choice().and_then(|choice| {
            if let PickerChoice::Theme(index) = choice { Some(*index) } else { None }
        }),
        _ => None,
    };

    let area = buffer.area;
    let mut canvas = Canvas {
        buffer,
        theme: &state.preferences.themes
            [preview_theme_index.unwrap_or(state.preferences.theme_index)],
        state,
        is_wide: area.width >= MIN_WIDE_LAYOUT_WIDTH,
    };

    state.click_targets.borrow_mut().clear();
    canvas.clear(area);

    match &state.view {
        _ if area.width < MIN_TERMINAL_SIZE.0 || area.height < MIN_TERMINAL_SIZE.1 => {
            _ = canvas.draw_paragraph(
                area,
                &[unstyled(format!(
                    "Too small: {}x{} is needed. q quits.",
                    MIN_TERMINAL_SIZE.0, MIN_TERMINAL_SIZE.1
                ))],
                0,
            )
        }
        None => canvas.draw_text(area, &unstyled(" Reading the project…")),
        Some(view) => {
            let body = draw_chrome(&mut canvas, view, area);
            if state.focused_pane.tab == COCKPIT_TAB && !state.is_zoomed {
                draw_cockpit_tab(&mut canvas, view, body);
            } else {
                draw_list_and_detail(&mut canvas, view, body);
            }
            for overlay in &state.overlays {
                draw_overlay(&mut canvas, overlay, body);
            }
        }
    }

    // Glyphs are replaced last, so that no view has to handle ASCII mode.
    if state.preferences.is_ascii_only {
        for cell in &mut buffer.content {
            if let Some(index) =
                UNICODE_GLYPHS.chars().position(|glyph| cell.symbol().starts_with(glyph))
            {
                cell.set_symbol(&ASCII_GLYPHS[index..=index]);
            }
        }
    }
}
