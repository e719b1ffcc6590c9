//! Drawing primitives and layout helpers over the terminal buffer.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use tui_textarea::TextArea;

use crate::tui::dialogs::overlay::Overlay;
use crate::tui::state::{AppState, ClickTarget};
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::{StyleRole, Theme};

/// The buffer being drawn, with the theme and state that drawing reads.
pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub state: &'a AppState,
    pub is_wide: bool,
}

/// Returns row `index` of `area`, or an empty rectangle if `index` is out of range.
pub fn row_area(area: Rect, index: usize) -> Rect {
    if index < area.height.into() {
        Rect { y: area.y + index as u16, height: 1, ..area }
    } else {
        Rect::ZERO
    }
}

/// Splits `area` into its first `height` rows and the rest.
pub fn split_top(area: Rect, height: usize) -> (Rect, Rect) {
    let height = height.min(area.height.into()) as u16;
    (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
}

/// Splits `area` into its first `width` columns and the rest.
pub fn split_left(area: Rect, width: usize) -> (Rect, Rect) {
    let width = width.min(area.width.into()) as u16;
    (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
}

impl Canvas<'_> {
    /// Erases `area` and resets it to the text style.
    pub fn clear(&mut self, area: Rect) {
        Clear.render(area, self.buffer);
        self.apply_style(area, StyleRole::Text);
    }

    /// Applies the style of `role` to `area`.
    pub fn apply_style(&mut self, area: Rect, role: StyleRole) {
        self.buffer.set_style(area, self.theme.style(role));
    }

    /// Draws `text` on the first row of `area`, truncated to fit.
    pub fn draw_text(&mut self, area: Rect, text: &StyledLine) {
        let mut x = area.x;
        for (role, span) in
            text.truncate_end(area.width.into()).spans.iter().filter(|_| !area.is_empty())
        {
            let style =
                if *role == StyleRole::Text { Default::default() } else { self.theme.style(*role) };
            x = self
                .buffer
                .set_stringn(x, area.y, span, area.right().saturating_sub(x).into(), style)
                .0;
        }
    }

    /// Draws `left` and the right-aligned `right` on one row. `left` is truncated first.
    pub fn draw_left_right(&mut self, area: Rect, left: &StyledLine, right: &StyledLine) {
        let (left_area, right_area) =
            split_left(area, usize::from(area.width).saturating_sub(right.width()));
        self.draw_text(left_area, left);
        self.draw_text(right_area, right);
    }

    /// Makes a mouse click in `area` activate `target`.
    pub fn register_click(&self, area: Rect, target: ClickTarget) {
        self.state.click_targets.borrow_mut().push((area, target));
    }

    /// Draws a panel's frame and returns the inner area. `annotation` is drawn only if it fits.
    pub fn draw_frame(
        &mut self,
        area: Rect,
        title: StyledLine,
        annotation: &StyledLine,
        is_focused: bool,
    ) -> Rect {
        let border_style =
            self.theme.style(if is_focused { StyleRole::Code } else { StyleRole::Border });
        let block = if self.is_wide {
            Block::bordered()
        } else {
            Block::new().borders(ratatui::widgets::Borders::TOP)
        };
        let block = block.border_type(BorderType::Rounded).border_style(border_style);
        let inner = block.inner(area);
        block.render(area, self.buffer);

        let title = unstyled(" ").concat(title).with_span(StyleRole::Text, " ");
        let top = split_left(row_area(area, 0), 1).1;
        let available_width = usize::from(top.width).saturating_sub(1);
        let left = split_left(top, title.width().min(available_width)).0;
        let right = split_left(
            split_left(top, available_width).0,
            available_width.saturating_sub(annotation.width()),
        )
        .1;

        for (text_area, text) in [(left, &title), (right, annotation)]
            .into_iter()
            .take(if title.width() + annotation.width() <= available_width { 2 } else { 1 })
        {
            self.clear(text_area);
            self.draw_text(text_area, text);
        }
        inner
    }

    /// Draws `lines` wrapped, starting at row `scroll`. Returns the clamped scroll offset and
    /// whether more rows follow.
    pub fn draw_paragraph(
        &mut self,
        area: Rect,
        lines: &[StyledLine],
        scroll: usize,
    ) -> (usize, bool) {
        let height = usize::from(area.height);
        let rows: Vec<StyledLine> = lines
            .iter()
            .flat_map(|line| line.wrap_to_width(area.width.into()))
            .take(scroll.saturating_add(height + 1))
            .collect();

        let scroll = scroll.min(rows.len().saturating_sub(height));
        for (index, row) in rows[scroll..].iter().enumerate() {
            self.draw_text(row_area(area, index), row);
        }
        (scroll, rows.len() > scroll + height)
    }

    /// Returns `area` without the horizontal padding that the wide layout has inside a frame.
    pub fn apply_padding(&self, area: Rect) -> Rect {
        area.inner(ratatui::layout::Margin::new(self.is_wide.into(), 0))
    }

    /// Returns the text width of a dialog that is at most `max_width` columns wide.
    pub fn dialog_width(&self, body: Rect, max_width: u16) -> usize {
        if self.is_wide { body.width.saturating_sub(4).min(max_width) - 4 } else { body.width }
            .into()
    }

    /// Draws a dialog frame for `line_count` rows and returns its text area. The dialog is centred
    /// in the wide layout, and fills `body` otherwise.
    pub fn draw_dialog(
        &mut self,
        body: Rect,
        title: &str,
        max_width: u16,
        line_count: usize,
    ) -> Rect {
        let width = self.dialog_width(body, max_width) as u16 + 4;
        let height = (line_count + 2).min(body.height.into()) as u16;
        let area = if self.is_wide {
            Rect {
                x: body.x + (body.width - width) / 2,
                y: body.y + (body.height - height) / 3,
                width,
                height,
            }
        } else {
            body
        };

        // The background of a picker is not dimmed, so that a theme preview is accurate.
        if !matches!(self.state.overlays.last(), Some(Overlay::Picker(_))) {
            self.apply_style(body, StyleRole::Dim);
        }
        self.clear(area);
        let inner =
            self.draw_frame(area, styled(StyleRole::Accent, title), &StyledLine::default(), true);
        self.apply_padding(inner)
    }

    /// Draws `text_area` in `area`, with a cursor only if `is_focused`.
    pub fn draw_text_area(&mut self, area: Rect, text_area: &TextArea, is_focused: bool) {
        let mut widget = text_area.clone();
        widget.set_placeholder_style(self.theme.style(StyleRole::Dim));
        if !is_focused {
            widget.set_cursor_style(Style::new());
        }
        widget.render(area, self.buffer);
    }
}
