//! Splits a task's line into its id, its title and appended notes.

use crate::util::text;
use crate::util::words::is_in_word_list;

const DASH_SEPARATORS: [&str; 6] = [" - ", " — ", " – ", " -- ", " → ", " => "];

/// Words that start a progress note. [`PROGRESS_NOTE_LABELS`] do so only before a colon.
const PROGRESS_NOTE_WORDS: &str = "done completed fixed implemented verified finished deferred skipped \
    blocked already passed resolved shipped merged landed superseded obsolete moved covered";
const PROGRESS_NOTE_LABELS: &str = "note notes result results status evidence update commit outcome progress \
    complete implementation finding findings";

/// Removes emphasis, HTML comments and redundant whitespace from `markdown`.
pub fn strip_markdown(markdown: &str) -> String {
    let mut stripped = markdown.replace("**", "").replace("~~", "");
    if let Some((before, rest)) = stripped.split_once("<!--") {
        stripped = format!("{before}{}", rest.rsplit_once("-->").map_or("", |(_, after)| after));
    }
    text::collapse_whitespace(&stripped)
}

/// Returns whether the first line of `line` has an `(optional)` or `[optional]` tag.
pub fn has_optional_tag(line: &str) -> bool {
    let first_line = line.lines().next().unwrap_or_default();
    ["(optional)", "(Optional)", "[optional]", "[Optional]"]
        .iter()
        .any(|tag| first_line.contains(tag))
}

/// Returns whether `line` reports progress rather than stating a requirement.
pub fn is_progress_note(line: &str) -> bool {
    let line = line.trim_start_matches(['_', '*', '(', ' ']);
    let word = line.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let is_label = line[word.len()..].starts_with(':');
    let word = word.to_lowercase();

    let is_dated = line.starts_with("20") && line.get(4..5) == Some("-");
    is_dated
        || line.starts_with(['✅', '✓', '✔', '⚠'])
        || is_in_word_list(&word, PROGRESS_NOTE_WORDS)
        || is_label && is_in_word_list(&word, PROGRESS_NOTE_LABELS)
}

/// Finds the separators after which text may have been appended to `line`, ignoring inline code.
/// Yields the offsets of each separator and of the text after it.
fn find_separators(line: &str) -> impl Iterator<Item = (usize, usize)> {
    let mut in_code = false;
    line.char_indices().filter_map(move |(offset, c)| {
        in_code ^= c == '`';
        let rest = Some(&line[offset..]).filter(|_| c == ' ' && !in_code)?;
        let dash =
            DASH_SEPARATORS.iter().find(|dash| rest.starts_with(**dash)).map(|dash| dash.len());
        let starts_note = rest[1..].starts_with(['(', '✅', '✓', '✔'])
            || rest.starts_with(" _(")
            || rest.starts_with(" *(");
        Some((offset, offset + dash.or(starts_note.then_some(1))?))
    })
}

fn split_at_separator(line: &str, separator: Option<(usize, usize)>) -> (String, Option<String>) {
    match separator {
        Some((end, rest)) => (line[..end].to_owned(), Some(line[rest..].to_owned())),
        None => (line.to_owned(), None),
    }
}

/// Splits `line` before its first progress note.
pub fn split_off_note(line: &str) -> (String, Option<String>) {
    split_at_separator(
        line,
        find_separators(line).find(|&(_, rest)| is_progress_note(&line[rest..])),
    )
}

/// Splits `line` at the first separator after which text may have been appended, ignoring the
/// first `skip_count` separators. Used for tasks that are identified by title.
pub fn split_stable_title(line: &str, skip_count: usize) -> (String, Option<String>) {
    let (title, _) = split_off_note(line);
    let title = strip_trailing_note(&title).to_owned();
    let first_space = title.find(' ').unwrap_or(title.len());

    // A parenthesis in mid-sentence is part of the title.
    let ends_sentence = |rest: &str| {
        let after =
            rest.split_once(')').map_or("", |(_, after)| after.trim_start_matches(['_', '*', '.']));
        !rest.trim_start_matches(['_', '*']).starts_with('(')
            || after.is_empty()
            || find_separators(after).next().is_some_and(|(offset, _)| offset == 0)
    };
    let mut split_points = find_separators(&title)
        .take(50)
        .filter(|&(offset, rest)| offset > first_space && ends_sentence(&title[rest..]));

    let title_end = (title.len() < line.len()).then(|| (title.len(), title.len() + 1));
    let (head, rest) = split_at_separator(line, split_points.nth(skip_count).or(title_end));
    (head, rest.map(|rest| rest.trim_start_matches(['-', '—', '–', ' ']).to_owned()))
}

/// Removes a progress note that follows punctuation, as in `Add login: done in login.ts`.
fn strip_trailing_note(title: &str) -> &str {
    let is_note = |rest: &str| is_progress_note(rest) || rest.starts_with("see ");
    let mut split_points = title
        .match_indices(' ')
        .skip(1)
        .map(|(offset, _)| (&title[..offset], &title[offset + 1..]));
    let ends_title = |(head, rest): &(&str, &str)| {
        let is_dated = rest.starts_with("20") && is_progress_note(rest);
        let is_tag = rest.starts_with('[') && rest.find(']') == Some(rest.len() - 1);
        head.matches('`').count() % 2 == 0
            && (head.ends_with([':', '.', ',', ';']) && is_note(rest) || is_dated || is_tag)
    };

    split_points
        .find(ends_title)
        .map_or(title, |(head, _)| head.trim_end_matches([':', '.', ',', ';']))
}

/// A candidate id at the start of a line.
pub struct LeadingId<'a> {
    pub id: &'a str,
    /// The part before the first digit. May be empty.
    pub prefix: &'a str,
    /// True for `T001` or `1.`. `S3` or `10` is an id only if other ids share its prefix.
    pub is_unambiguous: bool,
    pub rest: &'a str,
}

/// Parses a candidate id such as `T001`, `2.1` or `Task 3:` from the start of `line`.
pub fn parse_leading_id(line: &str) -> Option<LeadingId<'_>> {
    let after_task_label = line.strip_prefix("Task ");
    let line = after_task_label.unwrap_or(line);
    let (word, rest) = line.split_once([' ', '：']).unwrap_or((line, ""));
    let id = word.trim_start_matches(['[', '`', '#']).trim_end_matches(['.', ':', ')', ']', '`']);

    let (prefix, number) = id.split_at(id.find(|c: char| c.is_ascii_digit())?);
    let is_valid_prefix = prefix.len() <= 8
        && prefix.chars().all(|c| c.is_ascii_uppercase() || "-_".contains(c))
        && !prefix.starts_with(['-', '_']);
    let digits = number.strip_suffix(|c: char| c.is_ascii_alphabetic()).unwrap_or(number);
    let is_date = prefix.is_empty() && digits.contains('-') && digits.len() > 7;
    if !is_valid_prefix
        || is_date
        || !digits.chars().all(|c| c.is_ascii_digit() || ".-".contains(c))
    {
        return None;
    }

    let is_unambiguous = after_task_label.is_some()
        || word.ends_with(['.', ':', ')', ']'])
        || !prefix.is_empty() && number.starts_with('0');
    let rest = rest.trim_start_matches(['-', '—', '–', ':', ' ']);
    Some(LeadingId { id, prefix, is_unambiguous, rest })
}

/// Removes leading tags such as `[P]` and `[US1]` from `line`.
pub fn strip_leading_tags(mut line: &str) -> &str {
    let is_tag = |tag: &str| tag.chars().all(|c| c.is_alphanumeric() || c == '_');
    while let Some((tag, rest)) = line.strip_prefix('[').and_then(|tail| tail.split_once(']'))
        && is_tag(tag)
        && !rest.starts_with('(')
        && !rest.is_empty()
    {
        line = rest.trim_start();
    }
    line
}

/// Returns the text after a leading `label:` for any of `labels`, ignoring case and emphasis.
pub fn get_labelled_value<'a>(line: &'a str, labels: &[&str]) -> Option<&'a str> {
    let (label, value) = line.trim_matches('_').split_once([':', '：'])?;
    let label = label.trim_matches(['_', '*', ' ']);
    labels.iter().any(|known| label.eq_ignore_ascii_case(known)).then(|| value.trim())
}

/// Returns the rest of the sentence after "depends on", without parenthesized text.
pub fn extract_dependency_clause(line: &str) -> Option<String> {
    const PHRASE: &str = "depends on";
    let start = line.to_ascii_lowercase().find(PHRASE)? + PHRASE.len();
    let sentence = line[start..].split(". ").next()?.split(';').next()?;

    let mut clause = String::new();
    let mut depth = 0;
    for c in sentence.chars() {
        match c {
            '(' => depth += 1,
            ')' if depth == 0 => break,
            ')' => depth -= 1,
            _ if depth == 0 => clause.push(c),
            _ => {}
        }
    }
    Some(clause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stable_title_ignores_appended_text() {
        for suffix in ["", " - done in cart.py", " (kept simple)", " ✅", " — a (b)", " (a) - b"]
        {
            assert_eq!(split_stable_title(&format!("Add the cart{suffix}"), 0).0, "Add the cart");
        }
        for title in ["Parse (nested) lists", "API - add a route", "Run `a - b` twice"] {
            assert_eq!(split_stable_title(title, 0), (title.to_owned(), None));
        }
    }

    #[test]
    fn leading_id_is_distinguished_from_a_word() {
        let parse_id = |line| {
            parse_leading_id(line).map(|leading_id| (leading_id.id, leading_id.is_unambiguous))
        };
        assert_eq!(parse_id("T-001 Begin"), Some(("T-001", true)));
        assert_eq!(parse_id("Task 2.1: Begin"), Some(("2.1", true)));
        assert_eq!(parse_id("S3 uploads"), Some(("S3", false)));
        assert_eq!(
            [parse_id("OAuth2 login"), parse_id("2026-01-05 Begin"), parse_id("2FA by mail")],
            [None; 3]
        );
    }
}
