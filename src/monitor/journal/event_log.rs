//! The in-memory journal. Every snapshot holds one, so events are stored in chunks, and a longer
//! log shares all but its last chunk with its predecessor.

use std::sync::Arc;

use super::JournalEvent;

/// The chunk size, which bounds the number of events copied by one append.
const MAX_CHUNK_EVENTS: usize = 256;

/// A sequence of journal events, oldest first, that is cheap to clone.
#[derive(Clone, Default)]
pub struct EventLog {
    /// No chunk is empty.
    chunks: Vec<Arc<Vec<JournalEvent>>>,
}

impl EventLog {
    /// Iterates over all events.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &JournalEvent> + Clone {
        self.iter_from(0)
    }

    /// Iterates over the events from `position` onwards.
    pub fn iter_from(
        &self,
        position: usize,
    ) -> impl DoubleEndedIterator<Item = &JournalEvent> + Clone {
        let mut remaining = &self.chunks[..];
        let mut offset = position;
        while let Some((first, rest)) = remaining.split_first()
            && first.len() <= offset
        {
            (remaining, offset) = (rest, offset - first.len());
        }

        let chunks = remaining.iter().enumerate();
        chunks.flat_map(move |(index, chunk)| &chunk[if index == 0 { offset } else { 0 }..])
    }

    /// Returns this log followed by `later`, without copying any event.
    pub fn concat(&self, later: &Self) -> Self {
        Self { chunks: [&self.chunks[..], &later.chunks].concat() }
    }

    /// Iterates over the last `max_count` events.
    pub fn iter_latest(
        &self,
        max_count: usize,
    ) -> impl DoubleEndedIterator<Item = &JournalEvent> + Clone {
        self.iter_from(self.len().saturating_sub(max_count))
    }

    /// Returns the position of the last event that satisfies `predicate`.
    pub fn rposition(&self, predicate: impl Fn(&JournalEvent) -> bool) -> Option<usize> {
        self.iter().rev().position(predicate).map(|reverse_index| self.len() - 1 - reverse_index)
    }

    /// Returns the number of events.
    pub fn len(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.len()).sum()
    }

    /// Returns whether the log has no events.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }
}

impl Extend<JournalEvent> for EventLog {
    fn extend<I: IntoIterator<Item = JournalEvent>>(&mut self, events: I) {
        for event in events {
            match self.chunks.last_mut().filter(|last| last.len() < MAX_CHUNK_EVENTS) {
                Some(last) => Arc::make_mut(last).push(event),
                None => self.chunks.push(Arc::new(vec![event])),
            }
        }
    }
}

impl std::fmt::Debug for EventLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::journal::JournalEventKind;
    use crate::util::time::UnixMillis;

    fn create_events(numbers: std::ops::Range<usize>) -> impl Iterator<Item = JournalEvent> {
        numbers.map(|number| JournalEvent {
            timestamp: UnixMillis(number as i64),
            ..JournalEvent::from_subcommand(JournalEventKind::Prompt)
        })
    }

    #[test]
    fn iteration_spans_chunk_boundaries() {
        for count in [
            0,
            1,
            MAX_CHUNK_EVENTS - 1,
            MAX_CHUNK_EVENTS,
            MAX_CHUNK_EVENTS + 1,
            3 * MAX_CHUNK_EVENTS + 7,
        ] {
            let mut first = EventLog::default();
            let mut second = EventLog::default();
            first.extend(create_events(0..count / 3));
            second.extend(create_events(count / 3..count));
            let events = first.concat(&second);
            assert_eq!(events.len(), count);

            for start in [0, 1, MAX_CHUNK_EVENTS, MAX_CHUNK_EVENTS + 3, 9 * MAX_CHUNK_EVENTS] {
                assert!(events.iter_from(start).cloned().eq(create_events(start..count)));
                assert_eq!(events.iter_latest(start).count(), start.min(count));
                let position =
                    events.rposition(|event| event.timestamp == UnixMillis(start as i64));
                assert_eq!(position, (start < count).then_some(start));
            }
        }
    }

    #[test]
    fn appending_copies_only_the_last_chunk() {
        let mut earlier = EventLog::default();
        earlier.extend(create_events(0..MAX_CHUNK_EVENTS + 1));
        let mut later = earlier.clone();
        later.extend(create_events(0..1));

        assert!(Arc::ptr_eq(&earlier.chunks[0], &later.chunks[0]));
        assert_eq!((earlier.len(), later.len()), (MAX_CHUNK_EVENTS + 1, MAX_CHUNK_EVENTS + 2));
    }
}
