//! Loads the append-only journal incrementally, reading only its new lines.

use super::event_log::EventLog;
use crate::error::Result;
use crate::store::journal::JournalCursor;
use crate::store::local::LocalStore;

/// Caches the parsed journal between loads.
#[derive(Default)]
pub struct JournalLoader {
    /// The milestone events that predate the rotated and current journal files.
    milestones: EventLog,
    rotated: EventLog,
    current: EventLog,
    /// The read position at the end of `current`.
    cursor: Option<JournalCursor>,
}

impl JournalLoader {
    /// Reads the events added since the last call, and returns the complete journal.
    pub fn load(&mut self, local_store: &LocalStore) -> Result<EventLog> {
        match self.cursor.as_mut().and_then(|cursor| local_store.read_journal_since(cursor)) {
            Some(new_lines) => self.current.extend(LocalStore::parse_journal_events(&new_lines)),
            None => self.reload_all(local_store)?,
        }
        Ok(self.milestones.concat(&self.rotated).concat(&self.current))
    }

    fn reload_all(&mut self, local_store: &LocalStore) -> Result<()> {
        let mut previous = std::mem::take(self);
        let mut cursor = local_store.create_journal_cursor();

        // Snapshots still hold the loaded events, so parsing them again would double memory use.
        let rotated = match previous.cursor {
            Some(old_cursor) if old_cursor.has_same_rotated_file(&cursor) => previous.rotated,
            Some(old_cursor)
                if let Some(remainder) = local_store.read_rotated_remainder(old_cursor.clone()) =>
            {
                previous.current.extend(LocalStore::parse_journal_events(&remainder));
                previous.current
            }
            _ => parse_event_log(&local_store.read_rotated_journal()?),
        };
        let current = parse_event_log(&local_store.read_current_journal(&mut cursor)?);

        let first_timestamp =
            rotated.iter().chain(current.iter()).next().map(|event| event.timestamp);
        let milestones = parse_event_log(&local_store.read_milestones_before(first_timestamp)?);
        *self = Self { milestones, rotated, current, cursor: Some(cursor) };
        Ok(())
    }
}

fn parse_event_log(lines: &str) -> EventLog {
    let mut events = EventLog::default();
    events.extend(LocalStore::parse_journal_events(lines));
    events
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::journal::{JournalEvent, JournalEventKind};
    use crate::util::paths::{LOCAL_DIR, RepoLocation};

    #[test]
    fn rotation_neither_loses_nor_duplicates_events() {
        let root = tempfile::tempdir().unwrap();
        let location = RepoLocation {
            root: root.path().into(),
            start_directory: String::new(),
            git_dirs: None,
        };
        let local_store = LocalStore::new(&location);
        let directory = root.path().join(LOCAL_DIR);
        let append_event = |session: &str| {
            let event = JournalEvent::from_subcommand(JournalEventKind::Prompt);
            local_store.append_journal_event(&JournalEvent { session: session.into(), ..event });
        };
        let rotate = || {
            std::fs::rename(directory.join("journal.jsonl"), directory.join("journal.old.jsonl"))
                .unwrap()
        };
        let join_sessions =
            |events: &EventLog| String::from_iter(events.iter().map(|event| &*event.session));

        let mut loader = JournalLoader::default();
        (0..1000).for_each(|_| append_event("a"));
        let before = loader.load(&local_store).unwrap();
        append_event("b");
        rotate();
        loader.load(&local_store).unwrap();
        append_event("c");

        let after = loader.load(&local_store).unwrap();
        assert_eq!(join_sessions(&after), "a".repeat(1000) + "bc");
        assert!(std::ptr::eq(before.iter().next().unwrap(), after.iter().next().unwrap()));

        // Rotate twice between two loads.
        for session in ["d", "e"] {
            rotate();
            append_event(session);
        }
        assert_eq!(join_sessions(&loader.load(&local_store).unwrap()), "de");
    }
}
