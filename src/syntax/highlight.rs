//! Syntax highlighting.

use tree_sitter::Node;

use super::outline::{HighlightKind, LineHighlights};
use super::parse::parse_source;
use super::tokens::{is_comment_node, is_string_node, walk_syntax_tree};

/// Returns the highlights of each line of `source`, or none if it cannot be parsed.
pub fn highlight_source(path: &str, source: &str) -> Vec<LineHighlights> {
    let Ok((_, tree)) = parse_source(path, source) else { return Vec::new() };
    let lengths: Vec<usize> = source.lines().map(str::len).collect();
    let mut lines = vec![LineHighlights::new(); lengths.len()];

    walk_syntax_tree(tree.root_node(), |node| {
        let Some(kind) = classify_highlight(node, source) else { return true };
        let start = node.start_position();
        let end = node.end_position();

        for row in (start.row..=end.row).take_while(|row| *row < lengths.len()) {
            let start_column = if row == start.row { start.column } else { 0 };
            let end_column =
                if row == end.row { end.column.min(lengths[row]) } else { lengths[row] };
            lines[row]
                .extend((start_column < end_column).then_some((start_column..end_column, kind)));
        }
        false
    });
    lines
}

fn classify_highlight(node: Node, source: &str) -> Option<HighlightKind> {
    let text = source.get(node.byte_range())?;
    let is_called = || source[node.end_byte()..].starts_with(['(', '!']);

    Some(match node.kind() {
        _ if is_comment_node(node) => HighlightKind::Comment,
        _ if is_string_node(node) => HighlightKind::String,
        "primitive_type" | "predefined_type" | "type_identifier" => HighlightKind::Type,
        _ if node.child_count() > 0 => return None,
        "true" | "false" | "none" | "null" | "nil" | "undefined" | "null_literal" => {
            HighlightKind::Number
        }
        "jsx_text" => return None,
        _ if text.starts_with(|c: char| c.is_ascii_digit()) => HighlightKind::Number,
        kind if kind.ends_with("identifier") && is_called() => HighlightKind::Function,
        kind if kind.ends_with("identifier") => return None,
        _ if text.starts_with(char::is_alphabetic) => HighlightKind::Keyword,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn multiline_string_is_highlighted_and_unknown_language_is_not() {
        let actual = highlight_source("a.py", "def f(): # c\r\n  return '''é\r\nb''', 1\r\n");
        let expected = [
            vec![
                (0..3, HighlightKind::Keyword),
                (4..5, HighlightKind::Function),
                (9..12, HighlightKind::Comment),
            ],
            vec![(2..8, HighlightKind::Keyword), (9..14, HighlightKind::String)],
            vec![(0..4, HighlightKind::String), (6..7, HighlightKind::Number)],
        ];

        assert_eq!(actual, expected);
        assert!(highlight_source("a.cob", "DISPLAY 'a'").is_empty());
    }
}
