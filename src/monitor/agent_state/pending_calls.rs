//! Tracks an agent's in-flight calls, allowing for a start or result that is reported twice.

use std::collections::VecDeque;

use crate::monitor::journal::ShortHash;

/// The number of calls and turns that are retained to detect duplicates.
const MAX_RECENT_IDS: usize = 64;

/// Appends `item` to `queue`, dropping the oldest items beyond `MAX_RECENT_IDS`.
pub fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(MAX_RECENT_IDS));
}

/// Identifies a call by id and input, since some clients send no id and some models reuse one id
/// for many calls.
#[derive(Clone, Copy, PartialEq)]
pub struct CallKey {
    pub id: Option<ShortHash>,
    pub input_hash: Option<ShortHash>,
}

/// One agent's in-flight and recently seen calls.
#[derive(Default)]
pub struct PendingCalls {
    in_flight: VecDeque<CallKey>,
    /// The calls whose start or result was received, oldest first.
    seen: VecDeque<CallKey>,
}

impl PendingCalls {
    /// Returns whether no call is in flight.
    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Returns whether a call with `input_hash` is in flight.
    pub fn has_input(&self, input_hash: Option<ShortHash>) -> bool {
        self.in_flight.iter().any(|call| call.input_hash == input_hash)
    }

    /// Returns whether no call is in flight and a call with `input_hash` was seen.
    pub fn is_finished(&self, input_hash: ShortHash) -> bool {
        self.is_empty() && self.seen.iter().any(|call| call.input_hash == Some(input_hash))
    }

    /// Returns whether `call` was seen before. A call without an id is always new.
    pub fn has_seen(&self, call: CallKey) -> bool {
        call.id.is_some() && self.seen.contains(&call)
    }

    /// Marks `call` as in flight. Returns false if it already was.
    pub fn begin_call(&mut self, call: CallKey) -> bool {
        if call.id.is_some() && self.in_flight.contains(&call) {
            return false;
        }

        self.mark_seen(call);
        push_bounded(&mut self.in_flight, call);
        true
    }

    /// Ends the call that `result` matches and returns its key, or `None` if it already ended.
    pub fn finish_call(&mut self, result: CallKey) -> Option<CallKey> {
        let find_in_flight =
            |predicate: &dyn Fn(&CallKey) -> bool| self.in_flight.iter().position(predicate);
        let matched_index = match find_in_flight(&|call| *call == result) {
            None if self.has_seen(result) => return None,
            // A client may extend the input, as it does with the answers to a question.
            exact => exact.or_else(|| find_in_flight(&|call| call.id == result.id)),
        };
        let is_id_known = result.id.is_some() && self.seen.iter().any(|call| call.id == result.id);
        if matched_index.is_none() && is_id_known {
            return None;
        }

        // An unmatched result belongs to a call that was reported without its id.
        let matched_index = matched_index
            .or_else(|| find_in_flight(&|call| call.id.is_none() || result.id.is_none()));
        self.mark_seen(result);
        Some(matched_index.and_then(|index| self.in_flight.remove(index)).unwrap_or(result))
    }

    /// Discards all in-flight calls.
    pub fn clear_in_flight(&mut self) {
        self.in_flight.clear();
    }

    fn mark_seen(&mut self, call: CallKey) {
        self.seen.retain(|seen_call| *seen_call != call);
        push_bounded(&mut self.seen, call);
    }
}
