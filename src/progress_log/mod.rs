//! Parses a progress log to its entries and sections, such as the next step.

mod dates;
mod entries;
mod keywords;
pub mod log;
mod sections;

use strum::VariantArray;

use self::entries::parse_log_entries;
use self::keywords::FIRST_ENTRY_KEYWORDS;
use self::log::{LogSection, ParsedLog};
use self::sections::extract_section;
use crate::error::ParseError;
use crate::fs::decode::decode_bytes;

/// Parses `bytes` as the log at `path`. Records any encoding error or merge conflict in the result.
pub fn parse_log(path: &str, bytes: &[u8]) -> ParsedLog {
    let decoded = decode_bytes(bytes);
    let text = if decoded.text.contains('\r') {
        decoded.text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        decoded.text
    };

    let conflict = text.find("\n<<<<<<< ").map(|offset| {
        ParseError::at_offset("conflict markers from an unfinished merge", &text, offset + 1)
    });
    let entries = parse_log_entries(&text);
    let mut log = ParsedLog {
        path: path.to_owned(),
        text,
        entries,
        sections: Vec::new(),
        parse_error: conflict.or(decoded.parse_error),
    };
    let entries_start =
        log.entries.iter().map(|entry| entry.body_span.start).min().unwrap_or(log.text.len());
    let entries_end =
        log.entries.iter().map(|entry| entry.body_span.end).max().unwrap_or(log.text.len());

    // The sections of older entries are stale, so only the newest entry and the text outside the
    // entries are searched.
    let regions = [
        log.newest_entry().map_or("", |entry| log.entry_body(entry)),
        extract_preamble_summary(&log.text[..entries_start], !log.entries.is_empty()),
        &log.text[entries_end..],
    ];

    let sections = LogSection::VARIANTS.iter().filter_map(|&kind| {
        Some((kind, regions.iter().find_map(|region| extract_section(region, kind))?))
    });
    log.sections = sections.collect();
    log
}

/// Returns whether `line` is the heading of an undated first entry, such as "## Initial setup".
fn is_first_entry_heading(line: &str) -> bool {
    let lowercase = line.to_lowercase();
    let is_persistent =
        ["next", "current", "latest", "last", "log"].iter().any(|word| lowercase.contains(word));
    lowercase.starts_with("##")
        && !is_persistent
        && FIRST_ENTRY_KEYWORDS.iter().any(|word| lowercase.contains(word))
}

/// Returns the part of `preamble` before any undated first entry.
fn extract_preamble_summary(preamble: &str, has_entries: bool) -> &str {
    let summary = preamble
        .split_inclusive('\n')
        .take_while(|line| !has_entries || !is_first_entry_heading(line));
    &preamble[..summary.map(str::len).sum()]
}
