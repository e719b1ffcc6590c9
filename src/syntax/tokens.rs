//! Flattens syntax nodes into tokens. The grammars represent `a == b` differently, and do not parse
//! Rust macro arguments at all, but their tokens are alike.

use tree_sitter::Node;

use super::outline::{LineRange, SourceLine};
use crate::secrets::detection::redact_secrets;
use crate::util::text;
use crate::util::words::is_in_word_list;

/// The source text that a syntax tree refers to.
pub struct SourceText<'a>(pub &'a str);

/// One token of source code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SyntaxToken<'a> {
    pub text: &'a str,
    pub kind: SyntaxTokenKind,
}

/// The lexical class of a token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SyntaxTokenKind {
    Identifier,
    Literal,
    /// A keyword, an operator or a bracket.
    Symbol,
}

impl<'a> SourceText<'a> {
    /// Returns the text of `node`.
    pub fn node_text(&self, node: Node) -> &'a str {
        self.0.get(node.byte_range()).unwrap_or_default()
    }

    /// Returns the text of the field `name` of `node`, or an empty string.
    pub fn field_text(&self, node: Node, name: &str) -> &'a str {
        node.child_by_field_name(name).map_or("", |child| self.node_text(child))
    }

    /// Returns the text of `node` on one line, redacted and truncated.
    pub fn source_line(&self, node: Node) -> SourceLine {
        let full_text = self.node_text(node);
        let start = redact_secrets(&full_text[..full_text.floor_char_boundary(2000)]);
        SourceLine {
            line: *get_line_range(node).start(),
            text: text::truncate_chars(&text::collapse_whitespace(&start), 140),
        }
    }

    /// Returns the tokens of `node`, without comments. An interpolated string is one identifier.
    pub fn tokenize(&self, node: Node) -> Vec<SyntaxToken<'a>> {
        let mut tokens = Vec::new();
        walk_syntax_tree(node, |node| {
            let text = self.node_text(node);
            let kind = match node.kind() {
                _ if is_comment_node(node) || text.is_empty() => return false,
                _ if is_string_node(node) && has_interpolation(node) => SyntaxTokenKind::Identifier,
                _ if is_string_node(node) => SyntaxTokenKind::Literal,
                _ if node.child_count() > 0 => return true,
                _ if is_literal(text) => SyntaxTokenKind::Literal,
                _ if node.is_named() && text.starts_with(is_identifier_start) => {
                    SyntaxTokenKind::Identifier
                }
                _ => SyntaxTokenKind::Symbol,
            };
            tokens.push(SyntaxToken { text, kind });
            false
        });
        tokens
    }
}

fn is_identifier_start(c: char) -> bool {
    c.is_alphabetic() || c == '_' || c == '$'
}

fn is_literal(text: &str) -> bool {
    text.starts_with(char::is_numeric)
        || is_in_word_list(text, "true false True False None null nil undefined")
}

/// Returns whether `node` is a comment.
pub fn is_comment_node(node: Node) -> bool {
    node.kind().ends_with("comment")
}

/// Returns whether `node` is a string, character or regex literal.
pub fn is_string_node(node: Node) -> bool {
    let kind = node.kind();
    node.is_named()
        && (kind.ends_with("string_literal")
            || matches!(kind, "string" | "template_string" | "regex" | "char_literal"))
}

fn has_interpolation(string: Node) -> bool {
    list_named_children(string)
        .any(|part| matches!(part.kind(), "interpolation" | "template_substitution"))
}

/// Returns the lines that `node` spans.
pub fn get_line_range(node: Node) -> LineRange {
    // Some grammars count a comment's line break as part of it.
    let start = node.start_position();
    let end = node.end_position();
    start.row + 1..=(end.row + usize::from(end.column > 0)).max(start.row + 1)
}

/// Returns the named children of `node`, without comments.
pub fn list_named_children(node: Node<'_>) -> std::vec::IntoIter<Node<'_>> {
    let children: Vec<Node> =
        node.named_children(&mut node.walk()).filter(|child| !is_comment_node(*child)).collect();
    children.into_iter()
}

/// Visits `root` and its descendants in pre-order. `visit` returns whether to descend.
pub fn walk_syntax_tree<'a>(root: Node<'a>, mut visit: impl FnMut(Node<'a>) -> bool) {
    let mut cursor = root.walk();
    loop {
        if visit(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}

/// Returns the indexes of the outermost brackets and of the tokens outside all brackets.
pub fn find_top_level_indexes<'a>(tokens: &'a [SyntaxToken]) -> impl Iterator<Item = usize> + 'a {
    let mut depth = 0usize;
    (0..tokens.len()).filter(move |&index| match (tokens[index].kind, tokens[index].text) {
        (SyntaxTokenKind::Symbol, "(" | "[" | "{") => {
            depth += 1;
            depth == 1
        }
        (SyntaxTokenKind::Symbol, ")" | "]" | "}") => {
            depth = depth.saturating_sub(1);
            depth == 0
        }
        _ => depth == 0,
    })
}

/// Splits `tokens` at each of `separators` that is outside all brackets.
pub fn split_top_level<'a, 'b>(
    tokens: &'a [SyntaxToken<'b>],
    separators: &[&str],
) -> Vec<&'a [SyntaxToken<'b>]> {
    let separator_indexes =
        find_top_level_indexes(tokens).filter(|&index| separators.contains(&tokens[index].text));
    let mut start = 0;
    let parts = separator_indexes
        .chain([tokens.len()])
        .map(|end| &tokens[std::mem::replace(&mut start, end + 1)..end]);
    parts.filter(|part| !part.is_empty()).collect()
}

/// Returns the content if `tokens` is a single bracketed group.
pub fn strip_brackets<'a, 'b>(tokens: &'a [SyntaxToken<'b>]) -> Option<&'a [SyntaxToken<'b>]> {
    let [first, content @ .., _] = tokens else { return None };
    (["(", "[", "{"].contains(&first.text) && find_top_level_indexes(tokens).count() == 2)
        .then_some(content)
}

/// Returns the text of `tokens`, independent of layout and quote style.
pub fn normalize_tokens(tokens: &[SyntaxToken]) -> String {
    let significant = tokens.iter().filter(|token| !["await", ",", "&"].contains(&token.text));
    significant.map(|token| strip_quotes(token.text)).collect::<Vec<_>>().join(" ")
}

fn strip_quotes(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    ['"', '\'', '`'].into_iter().find_map(inside).unwrap_or(text)
}

/// One name of `a.b(c).d`, with its arguments if it is called.
pub struct CallSegment<'a, 'b> {
    pub name: &'b str,
    /// The tokens of the receiver expression, before the `.` operator.
    pub receiver: &'a [SyntaxToken<'b>],
    pub arguments: Option<Vec<&'a [SyntaxToken<'b>]>>,
}

/// Parses a chain such as `a.b(c).d` into its segments.
pub fn parse_call_chain<'a, 'b>(tokens: &'a [SyntaxToken<'b>]) -> Vec<CallSegment<'a, 'b>> {
    let mut segments: Vec<CallSegment> = Vec::new();
    let mut open_index = 0;
    for index in find_top_level_indexes(tokens) {
        match (tokens[index], segments.last_mut()) {
            (SyntaxToken { text: "(", .. }, _) => open_index = index,
            (SyntaxToken { text: ")", .. }, Some(segment)) if open_index < index => {
                segment.arguments = Some(split_top_level(&tokens[open_index + 1..index], &[","]));
            }
            (SyntaxToken { text: name, kind: SyntaxTokenKind::Identifier }, _) => {
                segments.push(CallSegment {
                    name,
                    receiver: &tokens[..index.saturating_sub(1)],
                    arguments: None,
                });
            }
            _ => {}
        }
    }
    segments
}
