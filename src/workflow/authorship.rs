//! Decides from the journal and file timestamps whether a session wrote to the project.
//!
//! The hook cannot tell what an opaque call, such as a script, does. Such a call counts as a write
//! only if a file changed while it ran.

use crate::audit::leftovers::classify_leftover_name;
use crate::monitor::journal::{
    FileChangeTime, JournalEvent, JournalEventKind, ShortHash, ToolCallCategory, ToolCallKind,
    ToolResult,
};
use crate::project::snapshot::ProjectState;
use crate::util::time::UnixMillis;

/// Tools that delegate to a subagent, whose calls are journaled too, or that only wait or plan.
const NON_WRITING_TOOLS: &[&str] = &[
    "Agent",
    "Task",
    "Skill",
    "BashOutput",
    "EnterPlanMode",
    "ExitPlanMode",
    "TaskCreate",
    "TaskUpdate",
    "SendMessage",
];

/// What the journal shows of a session's writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SessionAuthorship {
    Wrote,
    ReadOnly,
    /// The hook received no prompt and no tool call, so it may have missed writes.
    Unobserved,
}

/// A tool call that may have written, with the interval in which it ran.
struct CallInterval<'a> {
    session: &'a str,
    start: UnixMillis,
    /// `None` while the call, or what it started in the background, may still run.
    end: Option<UnixMillis>,
    has_result: bool,
    /// Whether the call is known to write, whatever the timestamps say.
    is_known_write: bool,
    is_test_run: bool,
}

impl CallInterval<'_> {
    fn contains(&self, change: &FileChangeTime) -> bool {
        self.start <= change.latest && self.end.is_none_or(|end| change.earliest <= end)
    }

    /// Returns whether `self` is a likelier cause than `other` of a change that both contain.
    fn outranks(&self, other: &Self) -> bool {
        self.is_known_write && self.has_result || !other.has_result && self.start > other.start
    }
}

/// Classifies `session`, given when each file that differs from its baseline last changed.
pub fn determine_authorship(
    state: &ProjectState,
    session: &str,
    changes: &[FileChangeTime],
) -> SessionAuthorship {
    let journal = &state.current_worktree.journal;
    let start = journal.rposition(|event| {
        event.session == session
            && matches!(event.kind, JournalEventKind::SessionStarted { is_fresh: true, .. })
    });
    let events: Vec<&JournalEvent> = journal.iter_from(start.unwrap_or(0)).collect();

    let is_observed = events.iter().any(|event| {
        event.session == session
            && matches!(
                event.kind,
                JournalEventKind::Prompt
                    | JournalEventKind::ToolCall { .. }
                    | JournalEventKind::Denied { .. }
            )
    });
    if !is_observed {
        return SessionAuthorship::Unobserved;
    }

    let (calls, other_calls): (Vec<_>, Vec<_>) = (0..events.len())
        .filter_map(|index| find_interval(events[index], &events[index + 1..]))
        .partition(|call| call.session == session);
    let is_cause = |call: &CallInterval, change: &FileChangeTime| {
        let is_test_artifact =
            || call.is_test_run && classify_leftover_name(&change.path).is_some();
        call.contains(change)
            && !is_test_artifact()
            && !other_calls.iter().any(|other| other.contains(change) && other.outranks(call))
    };

    let has_written = calls.iter().any(|call| call.is_known_write)
        || calls.iter().any(|call| changes.iter().any(|change| is_cause(call, change)));
    if has_written { SessionAuthorship::Wrote } else { SessionAuthorship::ReadOnly }
}

/// Returns the interval of the call that `event` begins, or `None` if it cannot have written.
fn find_interval<'a>(
    event: &'a JournalEvent,
    later_events: &[&JournalEvent],
) -> Option<CallInterval<'a>> {
    let JournalEventKind::ToolCall { categories, call_id, input_hash, summary } = &event.kind
    else {
        return None;
    };
    let kind = summary.as_ref().map(|summary| summary.kind);
    let is_opaque = categories.contains(&ToolCallCategory::MayWrite);
    // The operands of an unknown program are only guessed to be written.
    let is_known_write = categories.contains(&ToolCallCategory::MayFinishFeature)
        || categories.contains(&ToolCallCategory::Edit)
            && (!is_opaque || kind == Some(ToolCallKind::Edit));
    let is_non_writing =
        summary.as_ref().is_some_and(|summary| NON_WRITING_TOOLS.contains(&summary.name.as_str()));
    if !is_known_write && (!is_opaque || is_non_writing) {
        return None;
    }

    let session_events = later_events.iter().filter(|later| later.session == event.session);
    let mut end = None;
    let mut result = None;
    for later in session_events {
        match &later.kind {
            JournalEventKind::ToolResult(candidate)
                if is_result_of(candidate, *call_id, *input_hash) =>
            {
                end = Some(later.timestamp);
                result = Some(candidate);
                break;
            }
            // Unless a result follows, the call was over when its agent made the next one.
            JournalEventKind::ToolCall { .. } if later.subagent_id == event.subagent_id => {
                end = end.or(Some(later.timestamp))
            }
            JournalEventKind::Stop { is_pending: false, .. }
            | JournalEventKind::Idle { .. }
            | JournalEventKind::Ended => {
                end = end.or(Some(later.timestamp));
                break;
            }
            _ => {}
        }
    }
    if result.is_some_and(|result| result.is_refused) {
        return None;
    }

    Some(CallInterval {
        session: &event.session,
        start: event.timestamp,
        end: end.filter(|_| !categories.contains(&ToolCallCategory::Background)),
        has_result: result.is_some(),
        is_known_write,
        is_test_run: kind == Some(ToolCallKind::Test),
    })
}

/// Returns whether `result` ends the call that has `call_id` and `input_hash`.
fn is_result_of(
    result: &ToolResult,
    call_id: Option<ShortHash>,
    input_hash: Option<ShortHash>,
) -> bool {
    // For an event without output, the hook journals one unique token as both input and output.
    let is_anonymous =
        result.call_id.is_none() && result.input_hash == result.output_hash && !result.is_refused;
    call_id.is_some() && result.call_id == call_id
        || input_hash == Some(result.input_hash)
        || is_anonymous
}
