//! Waits in the background after a stop, and wakes the agent when the reviewer sends a note.

use std::os::unix::process::parent_id;
use std::thread;
use std::time::Duration;

use super::context::HookContext;
use super::notes::{MAX_NOTES_BYTES, format_note_for_agent};
use crate::clients::adapters::claude::WAKE_TIMEOUT_SECONDS;
use crate::clients::reply::HookDecision;
use crate::monitor::journal::{JournalEventKind, StopOutcome};
use crate::monitor::messages::{Note, should_wake_agent};
use crate::store::local::LocalStore;
use crate::util::time::UnixMillis;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The stop hook for the same event may write its journal line this long before this hook starts.
const STOP_EVENT_GRACE_MILLIS: i64 = 2000;

#[derive(PartialEq)]
enum IdlePhase {
    /// The stop gate has not decided yet.
    Pending,
    Idle,
    Ended,
}

impl HookContext<'_> {
    /// Polls until a note should wake the idle agent. Allows the event once the agent resumes, the
    /// client exits, another waiter takes over or the timeout expires.
    pub(super) fn wait_for_note(&self) -> HookDecision {
        let waiter = self.workspace.local_store.waiter(&self.event.session_id);
        let process_id = std::process::id();
        let parent_process_id = parent_id();
        let start_time = UnixMillis::now();
        if waiter.update(|waiter| waiter.process_id = process_id).is_err() {
            return HookDecision::Allow;
        }

        let mut phase = IdlePhase::Pending;
        let mut previous_tail = String::new();
        let deadline = start_time.add_millis(WAKE_TIMEOUT_SECONDS as i64 * 1000);
        while parent_id() == parent_process_id && UnixMillis::now() < deadline {
            // Sleep before the first poll too, so that an earlier stop is not mistaken for this.
            thread::sleep(POLL_INTERVAL);
            let tail = self.workspace.local_store.read_journal_tail();
            if tail != previous_tail {
                phase = self.detect_idle_phase(&tail, start_time).unwrap_or(phase);
                previous_tail = tail;
            }

            let Some(latest) = waiter
                .read_or_default()
                .ok()
                .filter(|record| record.process_id == process_id && phase != IdlePhase::Ended)
            else {
                break;
            };
            let notes = if phase == IdlePhase::Idle {
                self.collect_wake_notes(&latest.wakeup_note_ids)
            } else {
                Vec::new()
            };
            if notes.is_empty() {
                continue;
            }

            // Record the ids, or every later stop would wake the agent with the same notes.
            let ids = notes.iter().map(|note| note.id.clone());
            if waiter.update(|waiter| waiter.wakeup_note_ids.extend(ids)).is_err() {
                break;
            }
            let messages: Vec<String> = notes.iter().map(format_note_for_agent).collect();
            return HookDecision::Wake(format!("countersign: {}", messages.join(" ")));
        }
        HookDecision::Allow
    }

    /// Returns the session's idle phase, or `None` if the journal `tail` has no relevant event.
    fn detect_idle_phase(&self, tail: &str, start_time: UnixMillis) -> Option<IdlePhase> {
        let session_events = LocalStore::parse_journal_events(tail)
            .filter(|event| event.session == self.event.session_id && event.subagent_id.is_none());
        let phases = session_events.filter_map(|event| match event.kind {
            JournalEventKind::Stop { outcome: StopOutcome::Blocked, .. }
                if event.timestamp >= start_time =>
            {
                Some(IdlePhase::Ended)
            }
            JournalEventKind::Stop { outcome: StopOutcome::Blocked, .. } => {
                Some(IdlePhase::Pending)
            }
            JournalEventKind::Stop { .. }
                if event.timestamp.add_millis(STOP_EVENT_GRACE_MILLIS) >= start_time =>
            {
                Some(IdlePhase::Idle)
            }
            JournalEventKind::Prompt | JournalEventKind::ToolCall { .. }
                if event.timestamp < start_time =>
            {
                Some(IdlePhase::Pending)
            }
            JournalEventKind::Prompt
            | JournalEventKind::ToolCall { .. }
            | JournalEventKind::Ended => Some(IdlePhase::Ended),
            _ => None,
        });
        phases.last()
    }

    fn collect_wake_notes(&self, sent_ids: &[String]) -> Vec<Note> {
        let mut due_notes = Vec::new();
        for workspace in self.list_inbox_workspaces() {
            let inbox = workspace.load_inbox().unwrap_or_default();
            if inbox.pause.is_some() || inbox.notes.is_empty() {
                continue;
            }

            let delivered =
                workspace.local_store.delivered_notes().read_or_default().unwrap_or_default();
            let mut new_notes = inbox.notes;
            new_notes
                .retain(|note| !delivered.contains_key(&note.id) && !sent_ids.contains(&note.id));
            let load_requests =
                || workspace.local_store.requests().read_or_default().unwrap_or_default();
            if new_notes.iter().any(|note| should_wake_agent(note, &load_requests())) {
                due_notes.extend(new_notes);
            }
        }

        let mut total_bytes = 0;
        due_notes.retain(|note| {
            total_bytes += format_note_for_agent(note).len();
            total_bytes <= MAX_NOTES_BYTES
        });
        due_notes
    }

    /// Marks the notes of a wake-up as delivered. A wake-up has no receipt, so the agent's next
    /// stop is the evidence of delivery.
    pub(super) fn acknowledge_wake_notes(&self) {
        let waiter = self.workspace.local_store.waiter(&self.event.session_id);
        let record = waiter.read_or_default().ok();
        let Some(ids) = record.map(|record| record.wakeup_note_ids).filter(|ids| !ids.is_empty())
        else {
            return;
        };

        if self
            .list_inbox_workspaces()
            .iter()
            .all(|workspace| workspace.local_store.mark_notes_delivered(ids.iter()).is_ok())
        {
            _ = waiter.update(|waiter| waiter.wakeup_note_ids.retain(|id| !ids.contains(id)));
        }
    }
}
