//! Detects an agent that repeats itself. Only consecutive calls count, since normal work also
//! repeats commands such as `git status`.

use crate::monitor::journal::{JournalEventKind, ShortHash, ToolCallCategory, ToolResult};

const SAME_RESULT_THRESHOLD: usize = 4;
const SAME_ERROR_THRESHOLD: usize = 3;
const ALTERNATING_CALL_THRESHOLD: usize = 6;
/// The minimum number of calls with the same result in any kind of loop.
pub const MIN_LOOP_REPEATS: usize = 3;

/// The pattern of a detected loop.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum LoopKind {
    #[strum(serialize = "the same error, again and again")]
    RepeatedError,
    #[strum(serialize = "the same call with the same result, again and again")]
    RepeatedCall,
    #[strum(serialize = "the same two calls in turn, with the same results")]
    AlternatingCalls,
}

/// Tracks one agent's latest tool results since its last edit or prompt.
#[derive(Default)]
pub struct LoopTracker {
    results: Vec<ToolResult>,
    /// Set while a call that edits a file is in flight, to the call's id if it has one.
    pending_edit: Option<Option<ShortHash>>,
    /// The id of the call that started since the last result.
    started_call_id: Option<ShortHash>,
}

impl LoopTracker {
    /// Updates the tracker with an event of the given `kind`.
    pub fn record_event(&mut self, kind: &JournalEventKind) {
        match kind {
            JournalEventKind::Prompt | JournalEventKind::SessionStarted { is_fresh: true, .. } => {
                *self = Self::default()
            }
            JournalEventKind::ToolCall { categories, call_id, .. } => {
                if self.pending_edit.is_some() {
                    self.results.clear();
                }
                self.pending_edit =
                    categories.contains(&ToolCallCategory::Edit).then_some(*call_id);
                self.started_call_id = *call_id;
            }
            JournalEventKind::ToolResult(result) if !self.is_duplicate(result) => {
                self.add_result(result)
            }
            _ => {}
        }
    }

    /// Returns whether `result` was reported before. Clients can repeat results and reuse ids.
    fn is_duplicate(&self, result: &ToolResult) -> bool {
        let is_same_call = |recorded: &ToolResult| {
            (recorded.call_id, recorded.input_hash) == (result.call_id, result.input_hash)
        };
        result.call_id.is_some()
            && result.call_id != self.started_call_id
            && self.results.iter().any(is_same_call)
    }

    fn add_result(&mut self, result: &ToolResult) {
        let is_refused = |call_id: Option<ShortHash>| {
            call_id == result.call_id && result.has_failed == Some(true)
        };
        let has_edited = self.pending_edit.take().is_some_and(|call_id| !is_refused(call_id));
        if result.has_edited || has_edited {
            self.results.clear();
        }

        self.started_call_id = None;
        self.results.push(result.clone());
        self.results.drain(..self.results.len().saturating_sub(ALTERNATING_CALL_THRESHOLD));
    }

    /// Returns the kind of loop that the latest results form, if any.
    pub fn detect_loop(&self) -> Option<LoopKind> {
        let get_latest = |count: usize| self.results.get(self.results.len().checked_sub(count)?..);
        let is_same_result = |a: &ToolResult, b: &ToolResult| {
            (a.input_hash, a.output_hash) == (b.input_hash, b.output_hash)
        };
        let is_periodic = |count: usize, period: usize| {
            get_latest(count).is_some_and(|results| {
                results.iter().zip(&results[period..]).all(|(a, b)| is_same_result(a, b))
            })
        };
        let is_same_error = |results: &[ToolResult]| {
            results.iter().all(|result| {
                result.has_failed == Some(true) && result.output_hash == results[0].output_hash
            })
        };

        match () {
            () if get_latest(SAME_ERROR_THRESHOLD).is_some_and(is_same_error) => {
                Some(LoopKind::RepeatedError)
            }
            () if is_periodic(SAME_RESULT_THRESHOLD, 1) => Some(LoopKind::RepeatedCall),
            () if is_periodic(ALTERNATING_CALL_THRESHOLD, 2) => Some(LoopKind::AlternatingCalls),
            () => None,
        }
    }
}
