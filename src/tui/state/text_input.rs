//! Helpers for editable text fields.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_textarea::TextArea;

use crate::util::text;

/// Creates an empty, word-wrapping text field that shows `placeholder`.
pub fn create_text_area(placeholder: &str) -> TextArea<'static> {
    let mut text_area = TextArea::default();
    text_area.set_cursor_line_style(Default::default());
    text_area.set_wrap_mode(tui_textarea::WrapMode::WordOrGlyph);
    text_area.set_placeholder_text(placeholder);
    text_area
}

/// Inserts `pasted`, converting the carriage returns that terminals send into line feeds.
pub fn insert_pasted_text(text_area: &mut TextArea, pasted: &str) {
    let lines = pasted.replace("\r\n", "\n").replace('\r', "\n");
    text_area.insert_str(text::escape_multiline(&lines));
}

/// Applies `key` to `text_area`. Ctrl-J and Alt-Enter insert a line break, since Enter confirms.
pub fn handle_text_key(text_area: &mut TextArea, key: KeyEvent) {
    match key.code {
        KeyCode::Enter => text_area.insert_newline(),
        KeyCode::Char('j') if key.modifiers == KeyModifiers::CONTROL => text_area.insert_newline(),
        _ => _ = text_area.input(key),
    }
}
