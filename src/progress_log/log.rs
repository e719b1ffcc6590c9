//! The parsed form of progress logs and decision logs.

use std::ops::Range;

use crate::error::ParseError;
use crate::util::digest::Digest;

/// One log file with its entries and sections.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedLog {
    pub path: String,
    pub text: String,
    /// The entries, oldest first. A status snapshot or a template has none.
    pub entries: Vec<LogEntry>,
    /// The text of each section, from the newest entry or else from outside the entries.
    pub sections: Vec<(LogSection, String)>,
    pub parse_error: Option<ParseError>,
}

/// One entry of a log. `body_span` is a byte range in [`ParsedLog::text`].
#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    pub heading: String,
    pub body_span: Range<usize>,
}

/// A kind of labelled section in a log entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum LogSection {
    #[strum(serialize = "next step")]
    NextStep,
    Blockers,
    Verification,
    Files,
}

impl ParsedLog {
    /// Returns the newest entry, if there is any.
    pub fn newest_entry(&self) -> Option<&LogEntry> {
        self.entries.last()
    }

    /// Returns the text of `entry` without its heading.
    pub fn entry_body(&self, entry: &LogEntry) -> &str {
        self.text.get(entry.body_span.clone()).unwrap_or_default()
    }

    /// Returns the text of the section `kind`, if present.
    pub fn section(&self, kind: LogSection) -> Option<&str> {
        self.sections.iter().find(|(section, _)| *section == kind).map(|(_, text)| text.as_str())
    }
}

/// A project's main progress log, its handoff and split files, and its decision log.
#[derive(Clone, Debug, Default)]
pub struct ProjectLogs {
    pub main: Option<std::sync::Arc<ParsedLog>>,
    pub companions: Vec<std::sync::Arc<ParsedLog>>,
    pub decisions: Option<std::sync::Arc<ParsedLog>>,
    /// The path and error of a configured or existing log that could not be read.
    pub read_failure: Option<(String, ParseError)>,
}

impl ProjectLogs {
    /// Iterates over the main log and then its companions.
    pub fn progress_logs(&self) -> impl Iterator<Item = &ParsedLog> {
        self.main.iter().chain(&self.companions).map(AsRef::as_ref)
    }

    /// Returns the section `kind` from the first progress log that has it.
    pub fn section(&self, kind: LogSection) -> Option<&str> {
        self.progress_logs().find_map(|log| log.section(kind))
    }

    /// Returns the start and end of each progress log, enough to detect an entry added at either.
    pub fn head_and_tail_text(&self) -> String {
        const MAX_EXCERPT_BYTES: usize = 128 << 10;

        let mut excerpts = String::new();
        for ParsedLog { text, .. } in self.progress_logs() {
            let head = text.floor_char_boundary(MAX_EXCERPT_BYTES);
            let tail =
                text.floor_char_boundary(text.len().saturating_sub(MAX_EXCERPT_BYTES)).max(head);
            excerpts.extend([&text[..head], &text[tail..], "\n"]);
        }
        excerpts
    }

    /// Returns a digest of only the alphanumeric characters in the progress logs.
    pub fn digest(&self) -> Digest {
        Digest::from_parts(
            self.progress_logs()
                .map(|log| log.text.chars().filter(|c| c.is_alphanumeric()).collect::<String>()),
        )
    }
}
