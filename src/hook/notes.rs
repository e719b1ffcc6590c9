//! Delivers the reviewer's notes to the main agent.

use std::collections::BTreeMap;

use super::context::HookContext;
use crate::monitor::agent_state::list_live_sessions;
use crate::monitor::journal::{JournalEvent, JournalEventKind};
use crate::monitor::messages::Note;
use crate::project::workspace::Workspace;
use crate::store::local::LocalStore;
use crate::util::text;
use crate::util::time::UnixMillis;

/// The notes' share of the 10,000 bytes that the strictest client passes on untruncated.
pub(super) const MAX_NOTES_BYTES: usize = 7000;

impl HookContext<'_> {
    /// Lists this worktree and the checkout that the session came from.
    pub(super) fn list_inbox_workspaces(&self) -> Vec<Workspace> {
        std::iter::once(self.workspace.clone()).chain(self.find_origin_checkout()).collect()
    }

    /// Returns the undelivered notes that fit in `budget` bytes and marks them as delivered. The
    /// others wait for the next call.
    pub(super) fn take_notes(&self, mut budget: usize) -> Vec<String> {
        if !self.event.can_reach_main_agent {
            return Vec::new();
        }

        let mut messages = take_undelivered_notes(&self.workspace, &mut budget, |note| {
            !self.is_for_other_session(note)
        });
        if let Some(origin) = self.find_origin_checkout() {
            // Persistent notes are in both inboxes.
            let persistent_notes = origin.load_inbox().unwrap_or_default().persistent_notes;
            messages.extend(take_undelivered_notes(&origin, &mut budget, |note| {
                !persistent_notes.contains(note)
            }));
        }
        messages
    }

    /// Returns whether `note` answers a question from another session that is still live.
    fn is_for_other_session(&self, note: &Note) -> bool {
        note.answered_request.as_ref().is_some_and(|question| {
            let events: Vec<_> = LocalStore::parse_journal_events(self.journal_tail()).collect();
            let is_tool_call =
                |event: &&JournalEvent| matches!(event.kind, JournalEventKind::ToolCall { .. });
            let asking_call = events
                .iter()
                .filter(is_tool_call)
                .rfind(|event| event.timestamp <= question.timestamp);

            asking_call.is_some_and(|asking_call| {
                asking_call.session != self.event.session_id
                    && list_live_sessions(&events, UnixMillis::now())
                        .contains(&&*asking_call.session)
            })
        })
    }

    /// Formats `persistent_notes` for the startup context, even if they were delivered before.
    pub(super) fn deliver_persistent_notes(&self, persistent_notes: &[Note]) -> Vec<String> {
        if self.event.can_reach_main_agent && !persistent_notes.is_empty() {
            // If the receipt cannot be written, they are delivered once more.
            _ = self
                .workspace
                .local_store
                .mark_notes_delivered(persistent_notes.iter().map(|note| &note.id));
        }
        persistent_notes
            .iter()
            .map(|note| format!("Standing note from the reviewer: {}", note.text))
            .collect()
    }
}

/// Returns the undelivered notes that satisfy `should_deliver`, and subtracts their size from
/// `budget`. The receipts are written under a lock before the notes are delivered.
fn take_undelivered_notes(
    workspace: &Workspace,
    budget: &mut usize,
    should_deliver: impl Fn(&Note) -> bool,
) -> Vec<String> {
    let inbox = workspace.load_inbox().unwrap_or_default();
    let notes = || inbox.notes.iter().chain(&inbox.persistent_notes);
    let receipts = workspace.local_store.delivered_notes();

    let are_all_delivered = |delivered: BTreeMap<String, UnixMillis>| {
        notes().all(|note| delivered.contains_key(&note.id))
    };
    if notes().next().is_none() || receipts.read_or_default().is_ok_and(are_all_delivered) {
        return Vec::new();
    }

    let select = |delivered: &mut BTreeMap<String, UnixMillis>| {
        delivered.retain(|id, _| notes().any(|note| note.id == *id));
        select_notes_within_budget(notes().filter(|note| should_deliver(note)), delivered, *budget)
    };

    // If no receipt can be written, prefer delivering a note twice to losing it.
    let messages = receipts
        .update(select)
        .unwrap_or_else(|_| select(&mut receipts.read_or_default().unwrap_or_default()));
    *budget -= messages.iter().map(|message| message.len() + 1).sum::<usize>();
    messages
}

/// Formats the `notes` missing from `delivered` until `budget` bytes are used, and adds them to it.
fn select_notes_within_budget<'a>(
    notes: impl Iterator<Item = &'a Note>,
    delivered: &mut BTreeMap<String, UnixMillis>,
    mut budget: usize,
) -> Vec<String> {
    let mut messages = Vec::new();
    for note in notes {
        if delivered.contains_key(&note.id) {
            continue;
        }

        // Preserve the order, because a later note may correct this one.
        let message = format_note_for_agent(note);
        let Some(remaining) = budget.checked_sub(message.len() + 1) else { break };
        budget = remaining;
        delivered.insert(note.id.clone(), UnixMillis::now());
        messages.push(message);
    }
    messages
}

/// Formats `note`, truncated to fit in [`MAX_NOTES_BYTES`].
pub(super) fn format_note_for_agent(note: &Note) -> String {
    const TRUNCATION_SUFFIX: &str = " Read the rest under `notes` in `countersign status --json`.";

    match note.format_for_agent() {
        message if message.len() < MAX_NOTES_BYTES => message,
        message => {
            text::truncate_bytes(&message, MAX_NOTES_BYTES - TRUNCATION_SUFFIX.len() - 1)
                + TRUNCATION_SUFFIX
        }
    }
}
