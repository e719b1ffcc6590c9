//! The state machine of one agent, either the main agent or a subagent.

use super::loops::LoopTracker;
use super::pending_calls::{CallKey, PendingCalls};
use super::status::AgentState;
use crate::monitor::agent_state::status::AgentState::{
    Ended, Failed, Idle, Looping, Waiting, Working,
};
use crate::monitor::journal::{JournalEvent, JournalEventKind, ShortHash, StopOutcome, ToolResult};
use crate::util::time::UnixMillis;

/// A period that an agent spends in one state.
#[derive(Clone, Debug, PartialEq)]
pub struct StateInterval {
    pub state: AgentState,
    pub since: UnixMillis,
    pub detail: String,
}

impl StateInterval {
    /// Creates an interval in `state` that starts at `since`.
    pub fn new(state: AgentState, since: UnixMillis, detail: impl Into<String>) -> Self {
        Self { state, since, detail: detail.into() }
    }
}

/// A dialog that awaits the user's answer.
#[derive(PartialEq)]
struct OpenDialog<'a> {
    description: &'a str,
    /// The program or path of the dialog's call.
    call_name: &'a str,
    /// The input hash of the dialog's call, if the client reports it.
    input_hash: Option<ShortHash>,
}

/// Derives one agent's state from its journal events.
pub struct AgentStateMachine<'a> {
    pub interval: StateInterval,
    /// Whether the turn has ended, so that further events from it are late.
    pub is_stopped: bool,
    /// Whether a dialog opened since the latest call.
    pub has_shown_dialog: bool,
    /// The program or path of the latest call.
    call_name: &'a str,
    loop_tracker: LoopTracker,
    pending_calls: PendingCalls,
    dialogs: Vec<OpenDialog<'a>>,
}

impl<'a> AgentStateMachine<'a> {
    /// Creates a state machine that is idle since `timestamp`.
    pub fn new(timestamp: UnixMillis) -> Self {
        Self {
            interval: StateInterval::new(Idle, timestamp, ""),
            is_stopped: false,
            has_shown_dialog: false,
            call_name: "",
            loop_tracker: LoopTracker::default(),
            pending_calls: PendingCalls::default(),
            dialogs: Vec::new(),
        }
    }

    /// Applies the transition for `event`.
    pub fn record_event(&mut self, event: &'a JournalEvent) {
        let timestamp = event.timestamp;
        let has_failed = self.interval.state == Failed;

        match &event.kind {
            JournalEventKind::SessionStarted { is_fresh, .. }
                if *is_fresh && self.is_stopped || self.interval.state == Ended =>
            {
                *self = Self::new(timestamp);
            }
            JournalEventKind::SessionStarted { .. } => self.loop_tracker.record_event(&event.kind),
            JournalEventKind::Prompt => {
                // No event reports a call that the user refused by entering a new prompt.
                if !self.dialogs.is_empty() {
                    self.pending_calls.clear_in_flight();
                }
                self.loop_tracker.record_event(&event.kind);
                self.begin_work(timestamp, "");
            }
            JournalEventKind::Subagent { has_started: true } | JournalEventKind::Denied { .. } => {
                self.begin_work(timestamp, "")
            }
            JournalEventKind::ToolCall { call_id, input_hash, summary, .. } => {
                let call_name = summary.as_ref().map_or("", |summary| &summary.name);
                self.record_call(
                    event,
                    CallKey { id: *call_id, input_hash: *input_hash },
                    call_name,
                );
            }
            JournalEventKind::ToolResult(result) => self.record_result(event, result),

            JournalEventKind::Waiting { is_reminder, .. }
                if self.is_stopped || *is_reminder && self.has_shown_dialog => {}
            // The dialog's call has already finished.
            JournalEventKind::Waiting { related_call: Some((_, input_hash)), .. }
                if self.pending_calls.is_finished(*input_hash) => {}
            JournalEventKind::Waiting { description, related_call, .. } => {
                self.call_name = related_call.as_ref().map_or(self.call_name, |(name, _)| name);
                let input_hash = related_call.as_ref().map(|(_, input_hash)| *input_hash);
                self.record_dialog(
                    timestamp,
                    OpenDialog { description, call_name: self.call_name, input_hash },
                );
            }

            JournalEventKind::Failed { reason } => self.end_turn(Failed, timestamp, reason),
            JournalEventKind::Ended if has_failed => {
                self.end_turn(Ended, timestamp, &format!("after {}", self.interval.detail))
            }
            JournalEventKind::Ended => self.end_turn(Ended, timestamp, ""),
            // Some clients end a failed turn like a normal one.
            JournalEventKind::Idle { .. } | JournalEventKind::Stop { .. } if has_failed => {}
            JournalEventKind::Idle { is_interrupted: false } if self.is_stopped => {}
            JournalEventKind::Idle { is_interrupted } => {
                self.end_turn(Idle, timestamp, if *is_interrupted { "interrupted" } else { "" })
            }
            JournalEventKind::Stop { outcome: StopOutcome::Blocked, .. } => {
                self.begin_work(timestamp, "mending its exit")
            }
            JournalEventKind::Stop { is_pending: true, .. } => {
                self.begin_work(timestamp, "background tasks")
            }
            JournalEventKind::Stop { outcome: StopOutcome::Dirty, .. } => {
                self.end_turn(Idle, timestamp, "dirty exit")
            }
            JournalEventKind::Stop { .. } => self.end_turn(Idle, timestamp, ""),
            _ => {}
        }
    }

    fn record_call(&mut self, event: &JournalEvent, call: CallKey, call_name: &'a str) {
        // A known call may be late, or a repetition with a reused id. After a stop, only a new call
        // shows that another hook blocked the stop.
        let is_known = self.pending_calls.has_seen(call);
        let follows_its_dialog = call.input_hash.is_some()
            && !self.pending_calls.has_input(call.input_hash)
            && self.dialogs.iter().any(|dialog| dialog.input_hash == call.input_hash);
        if is_known && self.is_stopped || !self.pending_calls.begin_call(call) {
            return;
        }

        self.loop_tracker.record_event(&event.kind);
        // Any other call implies that the user answered, since no event reports a refusal.
        if self.dialogs.is_empty() || !is_known && !follows_its_dialog {
            self.begin_work(event.timestamp, call_name);
        }
    }

    fn record_result(&mut self, event: &JournalEvent, result: &ToolResult) {
        let result_key = CallKey { id: result.call_id, input_hash: Some(result.input_hash) };
        let finished_call = self.pending_calls.finish_call(result_key);
        if let Some(call_key) = finished_call {
            self.loop_tracker.record_event(&event.kind);

            // Another call may end while a dialog is still open.
            let closed_inputs = [None, call_key.input_hash, result_key.input_hash];
            self.dialogs.retain(|dialog| !closed_inputs.contains(&dialog.input_hash));
        }
        if self.pending_calls.is_empty() {
            self.dialogs.clear();
        }

        if !self.is_stopped {
            self.update_state(event.timestamp);
        }
    }

    fn record_dialog(&mut self, timestamp: UnixMillis, dialog: OpenDialog<'a>) {
        self.has_shown_dialog = true;
        self.dialogs.retain(|open| *open != dialog);
        self.dialogs.push(dialog);
        self.update_state(timestamp);
    }

    fn begin_work(&mut self, timestamp: UnixMillis, call_name: &'a str) {
        (self.call_name, self.is_stopped, self.has_shown_dialog) = (call_name, false, false);
        self.dialogs.clear();
        self.update_state(timestamp);
    }

    fn update_state(&mut self, timestamp: UnixMillis) {
        if let Some(OpenDialog { description, call_name, .. }) = self.dialogs.last() {
            let separator = if call_name.is_empty() { "" } else { " for " };
            return self.enter_state(
                Waiting,
                timestamp,
                &format!("{description}{separator}{call_name}"),
            );
        }

        match self.loop_tracker.detect_loop() {
            Some(kind) if self.call_name.is_empty() => {
                self.enter_state(Looping, timestamp, &kind.to_string())
            }
            Some(kind) => {
                self.enter_state(Looping, timestamp, &format!("{}: {kind}", self.call_name))
            }
            None => self.enter_state(Working, timestamp, self.call_name),
        }
    }

    /// Ends the turn, discarding its calls and dialogs, and enters `state`.
    pub fn end_turn(&mut self, state: AgentState, timestamp: UnixMillis, detail: &str) {
        (self.is_stopped, self.loop_tracker) = (true, LoopTracker::default());
        self.pending_calls.clear_in_flight();
        self.dialogs.clear();
        self.enter_state(state, timestamp, detail);
    }

    /// Enters `state` with `detail`. The interval restarts at `timestamp` only if `state` is new.
    pub fn enter_state(&mut self, state: AgentState, timestamp: UnixMillis, detail: &str) {
        if self.interval.state != state {
            (self.interval.state, self.interval.since) = (state, timestamp);
        }
        detail.clone_into(&mut self.interval.detail);
    }
}
