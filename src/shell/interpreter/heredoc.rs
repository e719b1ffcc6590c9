//! Extracts here-document bodies before parsing, and leaves a placeholder line for each.
//!
//! Inside `$(…)` the parser balances the parentheses, quotes and backticks of a body as if it were
//! code. The scan here is approximate, so its result is used only if the parser then finds every
//! placeholder as the body of a here-document.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

/// The extracted bodies of one command, by placeholder.
#[derive(Default)]
pub struct HeredocBodies {
    bodies: HashMap<String, ExtractedBody>,
}

struct ExtractedBody {
    text: String,
    is_resolved: bool,
}

/// A script with placeholder lines for its here-document bodies.
pub struct ExtractedScript {
    pub text: String,
    pub placeholders: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum LexerContext {
    DoubleQuotes,
    Substitution,
    Parentheses,
    Arithmetic,
    /// Inside `${…}`.
    Parameter,
}

/// A `<<` operator whose body starts on the next line.
struct PendingHeredoc {
    delimiter: String,
    should_strip_tabs: bool,
}

impl HeredocBodies {
    /// Extracts the bodies in `script`. Returns `None` if it can be parsed as it is.
    pub fn extract(&mut self, script: &str) -> Option<ExtractedScript> {
        if !script.contains("<<") {
            return None;
        }

        let mut output = ExtractedScript { text: String::new(), placeholders: Vec::new() };
        let mut contexts = Vec::new();
        let mut pending = Vec::new();
        let mut rest = script;
        while !rest.is_empty() {
            let is_word_start = output.text.is_empty() || output.text.ends_with(is_metacharacter);
            let length = scan_token(rest, is_word_start, &mut contexts, &mut pending);
            let token = &rest[..length];
            // The parser would take `<<` in a parameter expansion for an operator.
            if token == "<" && contexts.last() == Some(&LexerContext::Parameter) {
                output.text.push('\\');
            }
            output.text += token;
            rest = &rest[length..];

            if token == "\n" && contexts.last() != Some(&LexerContext::DoubleQuotes) {
                let is_in_substitution = contexts.contains(&LexerContext::Substitution);
                for heredoc in pending.drain(..) {
                    let body = take_body(&mut rest, &heredoc, is_in_substitution);
                    let placeholder = self.store_body(body);
                    output.text += &format!("{placeholder}{}\n", heredoc.delimiter);
                    output.placeholders.push(placeholder);
                }
            }
        }
        (output.text != script || !output.placeholders.is_empty()).then_some(output)
    }

    /// Returns the body that the parsed `document` stands for.
    pub fn resolve(&mut self, document: &str) -> String {
        let Some(body) = self.bodies.get_mut(document) else { return document.to_owned() };
        body.is_resolved = true;
        body.text.clone()
    }

    /// Returns whether every placeholder of `script` was parsed as a body.
    pub fn is_resolved(&self, script: &ExtractedScript) -> bool {
        let mut placeholders = script.placeholders.iter();
        placeholders.all(|key| self.bodies.get(key).is_some_and(|body| body.is_resolved))
    }

    /// Returns the placeholder for `text`. It is random, so that a command cannot forge one.
    fn store_body(&mut self, text: String) -> String {
        // The text of a substitution is scanned again when the substitution is followed.
        if self.bodies.contains_key(&text) {
            return text;
        }
        let placeholder = format!("{:016x}\n", RandomState::new().hash_one(self.bodies.len()));
        self.bodies.insert(placeholder.clone(), ExtractedBody { text, is_resolved: false });
        placeholder
    }
}

fn is_metacharacter(character: char) -> bool {
    " \t\n;&|()<>".contains(character)
}

/// Returns the length of the token that `text` starts with, and updates `contexts` and `pending`.
fn scan_token(
    text: &str,
    is_word_start: bool,
    contexts: &mut Vec<LexerContext>,
    pending: &mut Vec<PendingHeredoc>,
) -> usize {
    let context = contexts.last().copied();
    let mut characters = text.chars();
    let Some(first) = characters.next() else { return 0 };

    match first {
        '\\' => return 1 + characters.next().map_or(0, char::len_utf8),
        '`' => return measure_quoted(text, true),
        '$' if text.starts_with("$((") => {
            contexts.extend([LexerContext::Arithmetic; 2]);
            return 3;
        }
        '$' if text.starts_with("$(") => {
            contexts.push(LexerContext::Substitution);
            return 2;
        }
        '$' if text.starts_with("${") => {
            contexts.push(LexerContext::Parameter);
            return 2;
        }
        '"' if context == Some(LexerContext::DoubleQuotes) => _ = contexts.pop(),
        _ if context == Some(LexerContext::DoubleQuotes) => {}

        '"' => contexts.push(LexerContext::DoubleQuotes),
        '\'' => return measure_quoted(text, false),
        '$' if text.starts_with("$'") => return 1 + measure_quoted(&text[1..], true),
        '}' if context == Some(LexerContext::Parameter) => _ = contexts.pop(),
        _ if context == Some(LexerContext::Parameter) => {}

        '(' if context == Some(LexerContext::Arithmetic) || text.starts_with("((") => {
            contexts.push(LexerContext::Arithmetic)
        }
        '(' => contexts.push(LexerContext::Parentheses),
        ')' => _ = contexts.pop(),
        _ if context == Some(LexerContext::Arithmetic) => {}

        '#' if is_word_start => return text.find('\n').unwrap_or(text.len()),
        '<' if text.starts_with("<<<") => return 3,
        '<' if text.starts_with("<<") => return scan_operator(text, pending),
        _ => {}
    }
    first.len_utf8()
}

/// Returns the length of the string that the first byte of `text` opens, with both its quotes.
fn measure_quoted(text: &str, has_escapes: bool) -> usize {
    let bytes = text.as_bytes();
    let mut index = 1;
    while let Some(&byte) = bytes.get(index) {
        if byte == bytes[0] {
            return index + 1;
        }
        index += if byte == b'\\' && has_escapes { 2 } else { 1 };
    }
    text.len()
}

/// Adds the here-document that `text` opens to `pending`, and returns the length of its operator
/// and delimiter.
fn scan_operator(text: &str, pending: &mut Vec<PendingHeredoc>) -> usize {
    let after_dash = text.strip_prefix("<<-");
    let word = after_dash.unwrap_or(&text[2..]).trim_start_matches([' ', '\t']);

    let mut length = 0;
    while let Some(character) = word[length..].chars().next().filter(|c| !is_metacharacter(*c)) {
        length += match character {
            '\'' | '"' => measure_quoted(&word[length..], character == '"'),
            _ => character.len_utf8(),
        };
    }

    // In `$[…]` and in a subscript, `<<` is a shift.
    let is_delimiter = |word: &String| !word.is_empty() && !word.contains(['$', ']', '\n']);
    let delimiter = shlex::split(&word[..length]).and_then(|mut words| words.pop());
    if let Some(delimiter) = delimiter.filter(is_delimiter) {
        pending.push(PendingHeredoc { delimiter, should_strip_tabs: after_dash.is_some() });
    }
    text.len() - word.len() + length
}

/// Consumes the body of `heredoc` and its delimiter from `rest`, and returns the body.
fn take_body(rest: &mut &str, heredoc: &PendingHeredoc, is_in_substitution: bool) -> String {
    let mut body = String::new();
    while !rest.is_empty() {
        if heredoc.should_strip_tabs {
            *rest = rest.trim_start_matches('\t');
        }
        let (line, after_line) = rest.split_once('\n').unwrap_or((rest, ""));
        match line.strip_prefix(&heredoc.delimiter) {
            Some("") => {
                *rest = after_line;
                break;
            }
            // Bash also ends the body at `EOF)`, and reads what follows the delimiter as code.
            Some(suffix) if is_in_substitution && suffix.contains(')') => {
                *rest = &rest[heredoc.delimiter.len()..];
                break;
            }
            _ => body.extend([line, "\n"]),
        }
        *rest = after_line;
    }
    body
}
