//! Reads and writes the journal: one event per line, in two rotating files of bounded size.
//! Milestone events are retained for longer in the git directory.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::document::STORE_FORMAT_VERSION;
use super::local::LocalStore;
use crate::error::Result;
use crate::fs::private::create_private_directory;
use crate::fs::{
    SizeLimit, append_to_file, build_io_error, compute_stat_signature, decode_utf8_lossy,
    lock_directory, read_bytes, read_from_offset, read_utf8, write_private,
};
use crate::monitor::journal::{JournalEvent, JournalEventKind, ToolCallCategory};
use crate::util::time::UnixMillis;

const JOURNAL_FILE: &str = "journal.jsonl";
const ROTATED_JOURNAL_FILE: &str = "journal.old.jsonl";
const MAX_JOURNAL_BYTES: u64 = 4 << 20;

const MILESTONES_FILE: &str = "milestones.jsonl";
const MAX_MILESTONES_BYTES: u64 = 2 << 20;
/// Large enough for the last few tool calls of each active agent.
const JOURNAL_TAIL_BYTES: u64 = 12 << 10;

#[derive(Serialize, Deserialize)]
struct JournalLine<E> {
    format: u64,
    #[serde(flatten)]
    event: E,
}

/// A read position in the journal.
#[derive(Clone, Default)]
pub struct JournalCursor {
    /// The stat signature of the rotated file, and the inode of the current file.
    file_signatures: (String, u64),
    offset: u64,
    last_line: Vec<u8>,
}

impl JournalCursor {
    /// Returns whether both cursors were created with the same version of the rotated file.
    pub fn has_same_rotated_file(&self, other: &Self) -> bool {
        self.file_signatures.0 == other.file_signatures.0
    }

    /// Reads the lines after the cursor. Returns `None` if the last line read has moved or changed.
    fn read_new_lines(&mut self, file: &Path) -> Option<String> {
        if self.offset == 0 {
            return None;
        }

        let start = self.offset - self.last_line.len() as u64;
        let bytes = read_from_offset(file, |_| start).ok()?;
        let new_bytes = bytes.strip_prefix(&self.last_line[..])?;
        Some(self.consume_lines(new_bytes))
    }

    /// Advances the cursor past the complete lines of `bytes`, and returns them.
    fn consume_lines(&mut self, bytes: &[u8]) -> String {
        let complete_lines = &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1)];
        if let Some(last_line) = complete_lines.split_inclusive(|byte| *byte == b'\n').next_back() {
            self.last_line = last_line.to_vec();
        }
        self.offset += complete_lines.len() as u64;
        String::from_utf8_lossy(complete_lines).into_owned()
    }
}

impl LocalStore {
    /// Appends `event`. Errors are ignored: a full disk must not deny a call or fail a subcommand.
    pub fn append_journal_event(&self, event: &JournalEvent) {
        let line = encode_journal_line(event);
        let path = self.directory.join(JOURNAL_FILE);
        if self.create_directory().is_ok()
            && append_to_file(&path, line.as_bytes()).is_ok_and(|length| length > MAX_JOURNAL_BYTES)
        {
            // Check again under the lock, or two hooks could both rotate and lose the old file.
            let lock = lock_directory(&self.directory);
            if lock.is_ok()
                && path.metadata().is_ok_and(|metadata| metadata.len() > MAX_JOURNAL_BYTES)
            {
                _ = std::fs::rename(&path, self.directory.join(ROTATED_JOURNAL_FILE));
            }
        }

        if is_milestone(event) {
            _ = self.append_milestone(&line);
        }
    }

    /// Returns the text of the rotated file, or an empty string if there is none.
    pub fn read_rotated_journal(&self) -> Result<String> {
        Ok(read_utf8(&self.directory.join(ROTATED_JOURNAL_FILE), SizeLimit::STORE)?
            .unwrap_or_default())
    }

    /// Returns the complete lines of the current file, and advances a new `cursor` past them.
    pub fn read_current_journal(&self, cursor: &mut JournalCursor) -> Result<String> {
        let path = self.directory.join(JOURNAL_FILE);
        let bytes = read_bytes(&path, SizeLimit::STORE)
            .map_err(|error| build_io_error("read", &path, &error))?;
        Ok(cursor.consume_lines(&bytes.unwrap_or_default()))
    }

    /// Returns the milestones older than `journal_start`, the time of the journal's first event.
    pub fn read_milestones_before(&self, journal_start: Option<UnixMillis>) -> Result<String> {
        let read_file = |path: PathBuf| read_utf8(&path, SizeLimit::STORE);
        let milestones =
            self.milestones_path().map(read_file).transpose()?.flatten().unwrap_or_default();

        let is_older = |line: &&str| {
            Self::parse_journal_events(line).all(|event| {
                journal_start.is_none_or(|journal_start| event.timestamp < journal_start)
            })
        };
        let lines = milestones.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        Ok(lines.take_while(is_older).collect())
    }

    /// Reads the lines after `cursor` and advances it. Returns `None` unless the journal only grew.
    pub fn read_journal_since(&self, cursor: &mut JournalCursor) -> Option<String> {
        let is_same_file = self.create_journal_cursor().file_signatures == cursor.file_signatures;
        is_same_file.then(|| cursor.read_new_lines(&self.directory.join(JOURNAL_FILE)))?
    }

    /// Returns the lines after `cursor` if its file has since become the rotated file.
    pub fn read_rotated_remainder(&self, mut cursor: JournalCursor) -> Option<String> {
        let path = self.directory.join(ROTATED_JOURNAL_FILE);
        (path.metadata().ok()?.ino() == cursor.file_signatures.1)
            .then(|| cursor.read_new_lines(&path))?
    }

    /// Creates a cursor. Call this before reading, so that the next read detects a rotation.
    pub fn create_journal_cursor(&self) -> JournalCursor {
        let inode =
            self.directory.join(JOURNAL_FILE).metadata().map_or(0, |metadata| metadata.ino());
        JournalCursor {
            file_signatures: (
                compute_stat_signature(&self.directory.join(ROTATED_JOURNAL_FILE)),
                inode,
            ),
            ..JournalCursor::default()
        }
    }

    /// Returns the last lines, of which the first may be partial; empty if the read fails.
    pub fn read_journal_tail(&self) -> String {
        let bytes = read_from_offset(&self.directory.join(JOURNAL_FILE), |length| {
            length.saturating_sub(JOURNAL_TAIL_BYTES)
        });
        decode_utf8_lossy(bytes.unwrap_or_default())
    }

    /// Parses `text`, skipping lines that were truncated by a kill or written by a newer version.
    pub fn parse_journal_events(text: &str) -> impl Iterator<Item = JournalEvent> {
        text.lines()
            .filter_map(|line| serde_json::from_str::<JournalLine<JournalEvent>>(line).ok())
            .map(|line| line.event)
    }

    fn milestones_path(&self) -> Option<PathBuf> {
        self.backup_directory.as_ref().map(|directory| directory.join(MILESTONES_FILE))
    }

    fn append_milestone(&self, line: &str) -> Result<()> {
        let Some(directory) = &self.backup_directory else { return Ok(()) };
        let path = directory.join(MILESTONES_FILE);
        let append = || append_to_file(&path, line.as_bytes());
        let length =
            append().or_else(|_| create_private_directory(directory).and_then(|()| append()));
        if length.map_err(|error| build_io_error("write", &path, &error))? <= MAX_MILESTONES_BYTES {
            return Ok(());
        }

        let _lock = lock_directory(directory)?;
        read_utf8(&path, SizeLimit::STORE)?
            .map_or(Ok(()), |text| write_private(&path, compact_milestones(&text)))
    }
}

fn encode_journal_line(event: &JournalEvent) -> String {
    // Serializing an event cannot fail.
    serde_json::to_string(&JournalLine { format: STORE_FORMAT_VERSION, event }).unwrap_or_default()
        + "\n"
}

/// Returns whether `event` shows that a session did work, or how it ended.
fn is_milestone(event: &JournalEvent) -> bool {
    match &event.kind {
        JournalEventKind::SessionStarted { .. }
        | JournalEventKind::Stop { .. }
        | JournalEventKind::FeatureSelected { .. } => true,
        JournalEventKind::Ended | JournalEventKind::LimitReached { .. } => true,
        JournalEventKind::ToolCall { categories, .. } => {
            categories.contains(&ToolCallCategory::Edit)
        }
        _ => false,
    }
}

/// Retains one edit event per session, and then the newest events that fit.
fn compact_milestones(text: &str) -> String {
    let mut sessions_with_edit = HashSet::new();
    let mut lines = Vec::new();

    for event in LocalStore::parse_journal_events(text) {
        let is_retained = match event.kind {
            JournalEventKind::ToolCall { .. } => sessions_with_edit.insert(event.session.clone()),
            JournalEventKind::SessionStarted { .. } => {
                sessions_with_edit.remove(&event.session);
                true
            }
            _ => true,
        };

        if is_retained {
            lines.push(encode_journal_line(&event));
        }
    }

    // Shrink to half of the limit, so that compaction is infrequent.
    let mut start_index = lines.len();
    let mut length = 0;
    for line in lines.iter().rev() {
        length += line.len() as u64;
        if length > MAX_MILESTONES_BYTES / 2 {
            break;
        }
        start_index -= 1;
    }
    lines[start_index..].concat()
}
