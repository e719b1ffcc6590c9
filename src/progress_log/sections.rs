//! Extracts the labelled sections of a log entry, such as its next step.

use super::keywords::{EMPTY_SECTION_WORDS, SECTION_LABELS};
use super::log::LogSection;
use crate::util::text;

/// Returns the section that `label` opens, if any.
pub fn classify_section_label(label: &str) -> Option<LogSection> {
    let label = text::truncate_chars(label.trim_start_matches(|c: char| !c.is_alphabetic()), 80)
        .to_lowercase();
    let matches_keyword = |word: &&str| {
        label.strip_prefix(*word).is_some_and(|rest| {
            !rest.starts_with('.')
                && rest.chars().count() < 28
                && (*word != "next" || !rest.starts_with(|c: char| c.is_alphanumeric() || c == '-'))
        })
    };
    SECTION_LABELS
        .iter()
        .find(|(_, words)| words.iter().any(matches_keyword))
        .map(|(section, _)| *section)
}

/// Returns the label of `line`, the text after the label, and its nesting level.
fn parse_label(line: &str) -> Option<(&str, &str, LabelLevel)> {
    let trimmed = line.trim();
    if trimmed.starts_with('#') {
        let title = trimmed.trim_start_matches('#');
        let (name, rest) = title.split_once([':', '：']).unwrap_or((title, ""));
        return Some((name, rest, LabelLevel::Heading));
    }

    let bullet = trimmed.strip_prefix("- ").or(trimmed.strip_prefix("* "));
    let level = if bullet.is_some() {
        LabelLevel::Bullet(line.len() - line.trim_start().len())
    } else {
        LabelLevel::Label
    };

    let content = bullet.unwrap_or(trimmed);
    let parse_bold_label = || content.strip_prefix("**")?.strip_suffix("**").map(|name| (name, ""));
    let (name, rest) = content.split_once([':', '：']).or_else(parse_bold_label)?;
    (name.chars().count() < 60)
        .then(|| (name.trim_matches('*'), rest.trim_start_matches('*'), level))
}

#[derive(Clone, Copy, PartialEq)]
enum LabelLevel {
    Heading,
    Label,
    Bullet(usize),
}

/// Returns the text of the last non-empty section of type `kind` in `text`.
pub fn extract_section(text: &str, kind: LogSection) -> Option<String> {
    let lines: Vec<&str> = text.lines().rev().take(20_000).collect();
    lines.iter().enumerate().find_map(|(index, line)| {
        let (_, rest, level) =
            parse_label(line).filter(|(name, ..)| classify_section_label(name) == Some(kind))?;
        let is_in_section = |line: &&&str| continues_section(line, level, rest);

        let body =
            std::iter::once(&rest).chain(lines[..index].iter().rev().take_while(is_in_section));
        let items = collect_section_items(body.copied());
        let is_empty_item = |item: &String| {
            !item.contains(char::is_alphabetic)
                || EMPTY_SECTION_WORDS.contains(&item.to_lowercase().trim_end_matches(['.', '。']))
        };
        (!items.iter().all(is_empty_item)).then(|| text::truncate_chars(&items.join("\n"), 1200))
    })
}

/// Returns whether `line` continues a section whose label has `level` and is followed on its own
/// line by `inline_text`.
fn continues_section(line: &str, level: LabelLevel, inline_text: &str) -> bool {
    let is_rule = line.starts_with("---") || line.starts_with("===") || line.trim() == "***";
    let is_label = parse_label(line).is_some_and(|(name, rest, line_level)| {
        line_level == LabelLevel::Label
            && (line.starts_with("**")
                || rest.trim().is_empty()
                || classify_section_label(name).is_some())
    });

    !line.starts_with('#')
        && !is_rule
        && match level {
            LabelLevel::Heading => true,
            LabelLevel::Label => {
                !is_label
                    && (inline_text.trim().is_empty()
                        || !line.trim().is_empty() && parse_label(line).is_none())
            }
            LabelLevel::Bullet(indent) => line.len() - line.trim_start().len() > indent,
        }
}

/// Returns the first items of a section, joining the lines of a wrapped sentence.
fn collect_section_items<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    const MAX_ITEM_COUNT: usize = 12;
    /// A shorter line is assumed to end with a deliberate line break.
    const MIN_WRAPPED_LINE_BYTES: usize = 50;

    let mut items: Vec<String> = Vec::new();
    let mut may_continue = false;
    for line in lines {
        let item = strip_list_markup(line);
        let is_continuation =
            may_continue && line.trim_start().starts_with(|c: char| c.is_lowercase() || c == '`');
        may_continue =
            item.len() >= MIN_WRAPPED_LINE_BYTES && !item.ends_with(['.', ':', '!', '?']);

        let is_full = items.len() == MAX_ITEM_COUNT;
        match items.last_mut() {
            _ if item.is_empty() => {}
            Some(last) if is_continuation => *last += &format!(" {item}"),
            _ if is_full => break,
            _ => items.push(item),
        }
    }
    items
}

/// Removes the bullet, number, checkbox and emphasis from `line`.
fn strip_list_markup(line: &str) -> String {
    let line = line.trim();
    let unnumbered =
        line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(". ").unwrap_or(line);
    let content = ["- [ ] ", "- ", "* ", "> "]
        .iter()
        .find_map(|prefix| unnumbered.strip_prefix(prefix))
        .unwrap_or(unnumbered);

    if content.starts_with("```") || content.starts_with("<!--") {
        String::new()
    } else {
        content.replace("**", "").trim().to_owned()
    }
}
