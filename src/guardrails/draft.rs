//! Drafts a guardrail from a review comment and the line that it refers to.

use std::collections::BTreeSet;

use super::rule::{GuardrailDraft, GuardrailRuleKind};
use crate::monitor::messages::Note;
use crate::secrets::detection::MASK;
use crate::util::words::{contains_any_word, split_name_words};
use crate::util::{paths, text};

/// A reviewer's comment on a line. Any field may be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReviewComment {
    pub text: String,
    pub path: String,
    pub line: String,
}

/// Prefixes of a clause that suggests a fix rather than states an objection.
const SUGGESTION_PREFIXES: &[&str] = &["use ", "prefer ", "call ", "pass ", "instead, "];
const STOP_WORDS: &str = "the and for not don't dont never please again use this that with here are \
                      you any all should must stop using instead add";

/// Infers a guardrail draft from `comment`.
pub fn draft_guardrail(comment: &ReviewComment) -> GuardrailDraft {
    let message = text::collapse_whitespace(&comment.text);
    let (objection, suggestion) = split_objection_and_fix(&message);

    // Prefer code named in the comment, then a call in the line that the comment mentions.
    let named =
        extract_code_span(objection).or_else(|| objection.split(' ').find_map(parse_code_word));
    let in_line = || extract_calls(&comment.line).find(|call| mentions_call(objection, call));
    let code =
        named.or_else(in_line).or_else(|| extract_target_code(&comment.line)).unwrap_or_default();

    let is_command = comment.line.is_empty() && contains_any_word(objection, "run running runs");
    let name = split_name_words(code).map(|word| word.text).take(4).collect::<Vec<_>>().join("-");
    let file_extension =
        Some(paths::extension(&comment.path)).filter(|extension| !extension.is_empty());

    GuardrailDraft {
        name: if name.is_empty() { String::new() } else { format!("no-{name}") },
        kind: if is_command { GuardrailRuleKind::Command } else { GuardrailRuleKind::Forbid },
        value: build_literal_pattern(code),
        paths: Vec::from_iter(file_extension.map(|extension| format!("*.{extension}"))),
        why: objection.to_owned(),
        fix: suggestion
            .get(..1)
            .map_or_else(String::new, |first| first.to_uppercase() + &suggestion[1..]),
    }
}

/// Splits `message` into the objection and the suggested fix.
fn split_objection_and_fix(message: &str) -> (&str, &str) {
    let is_suggestion = |clause: &str| {
        SUGGESTION_PREFIXES.iter().any(|prefix| {
            clause.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        })
    };
    for separator in [" instead of ", " rather than ", ", not "] {
        if let Some((suggestion, objection)) =
            message.split_once(separator).filter(|_| is_suggestion(message))
        {
            return (objection, suggestion);
        }
    }

    let breaks = message.match_indices(['.', ';', ',', ':']).map(|(offset, _)| offset);
    let mut clauses = breaks
        .filter_map(|offset| Some((&message[..offset], message[offset + 1..].strip_prefix(' ')?)));
    clauses.find(|(_, rest)| is_suggestion(rest)).unwrap_or((message, ""))
}

fn extract_code_span(message: &str) -> Option<&str> {
    message.split('`').nth(1).filter(|code| !code.trim().is_empty())
}

/// Returns `word` if it looks like code, such as `print()` or `console.log`.
fn parse_code_word(word: &str) -> Option<&str> {
    let word = word.trim_end_matches([',', '.', ';', ':', ')']);
    let is_dotted = word.split('.').filter(|part| part.len() > 1).count() > 1;
    let is_code = word.ends_with('(') || word.contains("::") || word.contains('_') || is_dotted;

    (is_code && !word.contains('/') && !paths::is_source_code(word)).then_some(word)
}

/// Returns each callee in `line` with its opening parenthesis, such as `console.log(`.
fn extract_calls(line: &str) -> impl Iterator<Item = &str> {
    line.match_indices('(').filter_map(|(offset, _)| {
        let before =
            line[..offset].trim_end_matches(|c: char| c.is_alphanumeric() || "_.:!".contains(c));
        let call = &line[before.len()..=offset];
        call.contains(char::is_alphabetic).then_some(call)
    })
}

fn mentions_call(message: &str, call: &str) -> bool {
    split_name_words(call).last().is_some_and(|name| message.to_lowercase().contains(&name.text))
}

/// Returns the first call in `line`, or else the start of the line.
fn extract_target_code(line: &str) -> Option<&str> {
    let line = line.split(MASK).next()?.trim();
    extract_calls(line).next().or(Some(&line[..line.floor_char_boundary(60)]))
}

fn build_literal_pattern(code: &str) -> String {
    let starts_a_word = code.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    let mut pattern = String::from(if starts_a_word { r"\b" } else { "" });

    for c in code.strip_suffix("()").map_or(code, |_| &code[..code.len() - 1]).chars() {
        pattern.extend(r"\.+*?()|[]{}^$".contains(c).then_some('\\'));
        pattern.push(c);
    }
    pattern
}

/// Returns an `earlier` note that shares two thirds of the shorter text's keywords with `message`.
pub fn find_similar_note<'a>(
    message: &str,
    earlier: impl Iterator<Item = &'a Note>,
) -> Option<&'a Note> {
    let extract_keywords = |message: &str| -> BTreeSet<String> {
        let words = split_name_words(message).map(|word| word.text);
        let significant = words.filter(|word| {
            word.len() > 2 && !STOP_WORDS.split(' ').any(|stop_word| stop_word == word)
        });
        significant.map(|word| word.trim_end_matches('s').to_owned()).collect()
    };

    let keywords = extract_keywords(message);
    let is_similar = |note: &&Note| {
        let other = extract_keywords(&note.text);
        let shared = keywords.intersection(&other).count();
        let min_count = keywords.len().min(other.len());
        shared * 3 >= min_count * 2 && (shared > 1 || shared == 1 && keywords == other)
    };
    earlier.filter(|note| note.answered_request.is_none()).find(is_similar)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draft_infers_pattern_and_fix_from_comment() {
        for (message, line, value, fix) in [
            ("No print() here; use the logger.", "", r"\bprint\(", "Use the logger."),
            ("Use `log.info` instead of `console.log`", "", r"\bconsole\.log", "Use `log.info`"),
            ("never unwrap", "let a = read(path).unwrap();", r"\.unwrap\(", ""),
            ("", "    db.execute(f\"{x}\")", r"\bdb\.execute\(", ""),
            ("", "import pickle", r"\bimport pickle", ""),
            ("be tidy in cart.py", "", "", ""),
        ] {
            let draft = draft_guardrail(&ReviewComment {
                text: message.into(),
                path: "a.py".into(),
                line: line.into(),
            });
            assert_eq!(
                (&*draft.value, &*draft.fix, draft.kind),
                (value, fix, GuardrailRuleKind::Forbid)
            );
        }

        let draft = draft_guardrail(&ReviewComment {
            text: "Do not run `npm publish`".into(),
            ..ReviewComment::default()
        });
        assert_eq!((&*draft.name, draft.kind), ("no-npm-publish", GuardrailRuleKind::Command));
    }

    #[test]
    fn similar_note_matches_only_repeated_comment() {
        let note = Note {
            id: String::new(),
            timestamp: Default::default(),
            text: "Don't use print statements, use the logger".into(),
            location: None,
            verdict: None,
            answered_request: None,
        };

        for (message, is_repeat) in [
            ("again: no print, use the logger", true),
            ("the logger drops the last line", false),
            ("ok", false),
        ] {
            assert_eq!(
                find_similar_note(message, [&note].into_iter()).is_some(),
                is_repeat,
                "{message}"
            );
        }
    }
}
