//! Finds the headings that start log entries and determines the entries' order.

use std::collections::BTreeMap;

use super::dates::{parse_date_key, parse_entry_number};
use super::keywords::{METADATA_LABELS, PLACEHOLDER_KEYWORDS};
use super::log::{LogEntry, LogSection};
use super::sections::classify_section_label;
use crate::util::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum HeadingStyle {
    Hashes(usize),
    HorizontalRule,
    Bracketed,
    Plain,
    /// `[Word] …` or a dated bullet. Starts an entry only if the log uses no other style.
    Tagged,
}

struct LogHeading<'a> {
    style: HeadingStyle,
    title: &'a str,
    start: usize,
    end: usize,
    date: Option<u64>,
    number: Option<u64>,
    is_entry: bool,
}

/// Returns the entries in `text`, oldest first.
pub fn parse_log_entries(text: &str) -> Vec<LogEntry> {
    let headings = parse_headings(text);
    let selected = select_entry_headings(&headings, text.len());
    let is_reversed =
        is_newest_first(&selected.iter().map(|(heading, _)| *heading).collect::<Vec<_>>(), text);

    let build_entry = |(heading, end): (&LogHeading, usize)| LogEntry {
        heading: text::truncate_chars(heading.title, 300),
        body_span: heading.end..end,
    };
    let mut entries: Vec<LogEntry> = selected.into_iter().map(build_entry).collect();
    if is_reversed {
        entries.reverse();
    }
    entries
}

/// Returns the headings that start an entry, each with the entry's end offset.
fn select_entry_headings<'a>(
    headings: &'a [LogHeading<'a>],
    text_length: usize,
) -> Vec<(&'a LogHeading<'a>, usize)> {
    let counts = count_heading_styles(headings);
    let Some(dominant_style) = find_dominant_style(&counts) else { return Vec::new() };
    let has_title = dominant_style > HeadingStyle::Hashes(1)
        && counts.get(&HeadingStyle::Hashes(1)) == Some(&1);

    let mut selected: Vec<(&LogHeading, usize)> = Vec::new();
    let mut open_style: Option<HeadingStyle> = None;
    for heading in headings {
        // A log may mix heading styles. A heading nested in an entry is part of that entry,
        // unless it has a different entry number.
        let is_inside = open_style.is_some_and(|open_style| heading.style > open_style);
        let last_number = selected.last().and_then(|(last, _)| last.number);
        let is_renumbered =
            heading.number.zip(last_number).is_some_and(|(number, last)| number != last);
        let is_alternate_style =
            heading.style < HeadingStyle::Bracketed && (!is_inside || is_renumbered);

        let is_title = has_title && selected.is_empty() && heading.style == HeadingStyle::Hashes(1);
        let starts_entry = heading.is_entry
            && !is_title
            && (heading.style == dominant_style || is_alternate_style);

        if (starts_entry || closes_entry(open_style, heading))
            && open_style.take().is_some()
            && let Some((_, end)) = selected.last_mut()
        {
            *end = heading.start;
        }
        if starts_entry {
            selected.push((heading, text_length));
            open_style = Some(heading.style);
        }
    }
    selected
}

fn count_heading_styles(headings: &[LogHeading]) -> BTreeMap<HeadingStyle, usize> {
    let mut counts = BTreeMap::new();
    for heading in headings.iter().filter(|heading| heading.is_entry) {
        *counts.entry(heading.style).or_default() += 1;
    }

    if counts.len() > 1 {
        counts.remove(&HeadingStyle::Tagged);
    }
    counts
}

/// Returns the outermost frequent style, ignoring a single dated title above many entries.
fn find_dominant_style(counts: &BTreeMap<HeadingStyle, usize>) -> Option<HeadingStyle> {
    let max_count = *counts.values().max()?;
    let is_frequent = |count: usize| count == max_count || count > 1 && count * 4 >= max_count;
    counts.iter().find(|(_, count)| is_frequent(**count)).map(|(style, _)| *style)
}

/// Returns whether `heading` ends the open entry: it has a higher level or is an entry template.
fn closes_entry(open_style: Option<HeadingStyle>, heading: &LogHeading) -> bool {
    let Some(HeadingStyle::Hashes(open_level)) = open_style else { return false };
    let HeadingStyle::Hashes(level) = heading.style else { return false };
    level < open_level
        || level == open_level
            && classify_section_label(heading.title).is_none()
            && is_placeholder(heading.title)
}

/// Returns whether `heading` is dated and is the only latest one of `headings`.
fn is_latest_heading(heading: &LogHeading, headings: &[&LogHeading]) -> bool {
    let is_not_older = |other: &&&LogHeading| {
        (other.date, other.number) >= (heading.date, heading.number)
            || other.number > heading.number
    };
    heading.date.is_some() && headings.iter().filter(is_not_older).count() == 1
}

/// Returns whether the log is ordered newest first. Individual dates and numbers are often wrong,
/// so the majority of adjacent pairs decides.
fn is_newest_first(headings: &[&LogHeading], text: &str) -> bool {
    // A newest-first log may still have its latest entry appended, and vice versa.
    let is_latest = |heading: Option<&&LogHeading>| {
        heading.is_some_and(|heading| is_latest_heading(heading, headings))
    };

    match (is_latest(headings.first()), is_latest(headings.last())) {
        (true, false) if headings.len() > 1 && headings[0].number.is_some() => return true,
        (false, true) if headings[0].number.is_some() => return false,
        _ => {}
    }

    let count_votes = |key: fn(&LogHeading) -> Option<u64>| {
        let keys: Vec<u64> = headings.iter().filter_map(|heading| key(heading)).collect();
        keys.windows(2).map(|pair| pair[0].cmp(&pair[1]) as i64).sum::<i64>()
    };

    match count_votes(|heading| heading.date) + count_votes(|heading| heading.number) {
        0 => {
            let preamble =
                text[..headings.first().map_or(0, |heading| heading.start)].to_lowercase();
            [
                "newest first",
                "latest first",
                "most recent first",
                "newest at the top",
                "reverse chronological",
            ]
            .iter()
            .any(|hint| preamble.contains(hint))
        }
        sum => sum > 0,
    }
}

fn parse_headings(text: &str) -> Vec<LogHeading<'_>> {
    let mut headings = Vec::new();
    let mut offset = 0;
    let mut after_rule = false;

    // An unclosed code fence must not hide the rest of the log.
    let mut remaining_fences =
        text.lines().filter(|line| line.trim_start().starts_with("```")).count();
    let mut in_fence = false;
    let mut in_comment = false;

    for line in text.split_inclusive('\n') {
        let start = offset;
        let trimmed = line.trim();
        offset += line.len();
        if trimmed.starts_with("```") {
            remaining_fences -= 1;
            in_fence = !in_fence && remaining_fences > 0;
        }

        in_comment = (in_comment || trimmed.starts_with("<!--")) && !trimmed.contains("-->");
        let is_rule =
            trimmed.len() >= 3 && trimmed.bytes().all(|byte| byte == b'=' || byte == b'-');
        let parsed =
            parse_heading_line(line.trim_end(), std::mem::replace(&mut after_rule, is_rule));

        if let Some((style, title)) = parsed.filter(|_| !in_fence && !in_comment) {
            let lowercase = text::truncate_chars(title, 200).to_lowercase();
            let parse_date_below =
                || parse_date_line(&text[offset..]).filter(|_| style == HeadingStyle::Hashes(2));
            let date = parse_date_key(&lowercase).or_else(parse_date_below);
            let number = parse_entry_number(&lowercase);
            let has_entry_marker = style == HeadingStyle::Tagged
                || date.is_some()
                || number.is_some()
                || style == HeadingStyle::Hashes(2) && starts_with_id(title);
            // A section label such as "Blockers" is part of an entry, unless it is a dated
            // level 2 heading.
            let is_section = classify_section_label(title).is_some_and(|section| {
                section == LogSection::NextStep
                    || date.is_none()
                    || style != HeadingStyle::Hashes(2)
            });
            let is_entry = has_entry_marker
                && !is_section
                && !is_placeholder(title)
                && !is_metadata_heading(style, &lowercase, number.is_some());

            if is_entry || matches!(style, HeadingStyle::Hashes(_)) {
                headings.push(LogHeading {
                    style,
                    title,
                    start,
                    end: offset,
                    date,
                    number,
                    is_entry,
                });
            }
        }
    }

    headings
}

/// Parses the date from a first line of `body` such as `**Date:** 2026-03-04`.
fn parse_date_line(body: &str) -> Option<u64> {
    let first_line = body.lines().take(3).find(|line| !line.trim().is_empty())?;
    let lowercase =
        text::truncate_chars(first_line.trim_start_matches(['*', '-', ' ']), 80).to_lowercase();
    parse_date_key(lowercase.strip_prefix("date")?.strip_prefix([':', '*'])?)
}

/// Returns whether a heading is metadata, like "Last updated: 2026-03-04" or "Notes for session 5".
fn is_metadata_heading(style: HeadingStyle, lowercase: &str, is_numbered: bool) -> bool {
    const STATUS_WORDS: [&str; 6] = ["updated", "current", "status", "as of", "更新", "当前"];

    // "Updated the cart" describes work and is not metadata.
    let prefix = lowercase.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let is_status = STATUS_WORDS.iter().any(|word| {
        let is_within = prefix.contains(word)
            && (!is_numbered || *word == "status")
            && !prefix.starts_with("updated ");
        is_within || prefix.trim_matches([' ', ':']) == *word
    });

    let label = lowercase.split_once(':').map(|(label, _)| label.trim());
    let is_footer = style == HeadingStyle::HorizontalRule
        && label.is_some_and(|label| METADATA_LABELS.contains(&label));
    is_status || is_footer || lowercase.contains("for session")
}

fn parse_heading_line(line: &str, after_rule: bool) -> Option<(HeadingStyle, &str)> {
    let level = line.bytes().take_while(|byte| *byte == b'#').count();
    let starts_with_date = |text: &str| {
        text.get(..10).is_some_and(|prefix| {
            prefix.starts_with(|c: char| c.is_ascii_digit()) && parse_date_key(prefix).is_some()
        })
    };

    let get_lowercase_prefix = || text::truncate_chars(line, 12).to_lowercase();
    match line.as_bytes() {
        [b'#', ..] if level <= 4 => Some((HeadingStyle::Hashes(level), line[level..].trim())),
        [b'-', b'-', b'-', ..] | [b'=', b'=', b'=', ..] => {
            Some((HeadingStyle::HorizontalRule, line.trim_matches(['-', '=', ' '])))
                .filter(|(_, title)| !title.is_empty())
        }
        [b'[', ..]
            if starts_with_date(&line[1..]) || get_lowercase_prefix().starts_with("[session") =>
        {
            Some((HeadingStyle::Bracketed, line))
        }
        [b'[', b'A'..=b'Z', ..]
            if line[1..].split_once("] ").is_some_and(|(tag, _)| {
                (3..24).contains(&tag.len()) && tag.bytes().all(|byte| byte.is_ascii_alphabetic())
            }) =>
        {
            Some((HeadingStyle::Tagged, line))
        }
        [b'-', b' ', ..] if starts_with_date(line[2..].trim_start_matches('[')) => {
            Some((HeadingStyle::Tagged, &line[2..]))
        }
        [b'*', b'*', .., b'*', b'*'] if line.len() < 120 => {
            Some((HeadingStyle::Plain, line.trim_matches('*')))
                .filter(|(_, title)| starts_with_date(title) || title.starts_with("Session "))
        }
        _ if starts_with_date(line) => Some((HeadingStyle::Plain, line)),
        [b'A'..=b'Z' | 128.., ..] if after_rule && line.len() < 120 => {
            Some((HeadingStyle::HorizontalRule, line))
        }
        [b'S', ..]
            if line.len() < 120
                && get_lowercase_prefix()
                    .strip_prefix("session ")
                    .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) =>
        {
            Some((HeadingStyle::Plain, line))
        }
        _ => None,
    }
}

fn is_placeholder(title: &str) -> bool {
    let lowercase = text::truncate_chars(title, 200).to_lowercase();
    let prefix = lowercase.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let has_real_date = parse_date_key(&lowercase).is_some()
        && !prefix.contains("yyyy")
        && !prefix.starts_with("template");
    !has_real_date
        && (PLACEHOLDER_KEYWORDS.iter().any(|word| prefix.contains(word))
            || lowercase.ends_with(" n")
            || lowercase.contains("yyyy") && parse_entry_number(&lowercase) <= Some(1))
}

/// Returns whether `title` starts with an id such as `US-003`, `F12` or `[feat-7]`.
fn starts_with_id(title: &str) -> bool {
    let word = title.trim_start_matches('[').split([' ', ':', ']']).next().unwrap_or_default();
    let digits = word.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    digits.len() < word.len()
        && !word.starts_with(['v', 'V'])
        && digits.trim_start_matches('-').parse::<u32>().is_ok()
}
