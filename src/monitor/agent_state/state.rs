//! Replays each session's events, which can arrive late, twice or out of order.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::pending_calls::push_bounded;
use super::state_machine::{AgentStateMachine, StateInterval};
use super::status::AttentionEvent;
use crate::clients::hook_config::status::ClientId;
use crate::monitor::agent_state::status::AgentState::{Ended, Failed, Working};
use crate::monitor::journal::{JournalEvent, JournalEventKind, ShortHash};
use crate::util::time::UnixMillis;

/// The state of one session's main agent and subagents.
pub struct SessionTracker<'a> {
    pub id: &'a str,
    pub client: &'a ClientId,
    pub transcript_path: Option<&'a str>,
    pub started_at: UnixMillis,
    pub last_event_at: UnixMillis,
    pub last_call_at: UnixMillis,
    /// Each transition into a state that needs the user's attention.
    pub attention_events: Vec<AttentionEvent>,
    main_agent: AgentStateMachine<'a>,
    subagents: BTreeMap<&'a str, AgentStateMachine<'a>>,
    /// The recent turn ids. The last is the current turn.
    turns: VecDeque<ShortHash>,
    last_prompt_at: UnixMillis,
    last_sent_at: Option<UnixMillis>,
}

/// Replays `journal` and returns a tracker for each session, in start order.
pub fn replay_sessions<'a>(
    journal: impl IntoIterator<Item = &'a JournalEvent>,
) -> Vec<SessionTracker<'a>> {
    let mut sessions: Vec<SessionTracker> = Vec::new();
    let mut positions: HashMap<&str, usize> = HashMap::new();

    for event in journal {
        let Some(client) = &event.client else { continue };
        let position = *positions.entry(&event.session).or_insert_with(|| {
            sessions.push(SessionTracker::new(event, client));
            sessions.len() - 1
        });
        sessions[position].record_event(event);
    }
    sessions
}

impl<'a> SessionTracker<'a> {
    fn new(first_event: &'a JournalEvent, client: &'a ClientId) -> Self {
        Self {
            id: &first_event.session,
            client,
            transcript_path: None,
            started_at: first_event.timestamp,
            last_event_at: first_event.timestamp,
            last_call_at: UnixMillis::default(),
            attention_events: Vec::new(),
            main_agent: AgentStateMachine::new(first_event.timestamp),
            subagents: BTreeMap::new(),
            turns: VecDeque::new(),
            last_prompt_at: first_event.timestamp,
            last_sent_at: None,
        }
    }

    /// Returns the main agent's interval, unless a subagent's is more urgent.
    pub fn current_interval(&self) -> StateInterval {
        let most_urgent = self
            .subagents
            .values()
            .map(|subagent| &subagent.interval)
            .min_by_key(|interval| interval.state);
        let is_shown = |interval: &&StateInterval| {
            interval.state < self.main_agent.interval.state
                || interval.state == Working && interval.state == self.main_agent.interval.state
        };

        match most_urgent.filter(is_shown) {
            Some(interval) => {
                let since = if interval.state == self.main_agent.interval.state {
                    self.main_agent.interval.since
                } else {
                    interval.since
                };
                let detail = format!("subagent: {}", interval.detail);
                StateInterval::new(interval.state, since, detail.trim_end_matches([':', ' ']))
            }
            None => self.main_agent.interval.clone(),
        }
    }

    /// Records a failure that the client reports only in its transcript, read at `timestamp`.
    pub fn record_transcript_failure(&mut self, reason: &str, timestamp: UnixMillis) {
        if timestamp < self.last_prompt_at.max(self.last_call_at)
            || self.main_agent.interval.state == Failed
        {
            return;
        }

        let stable_timestamp = self.last_prompt_at.max(self.last_call_at);
        self.attention_events.push(AttentionEvent {
            state: Failed,
            timestamp,
            stable_timestamp,
            detail: reason.to_owned(),
        });
        self.subagents.clear();
        match self.main_agent.interval.state {
            Ended => self.main_agent.interval.detail = format!("after {reason}"),
            _ => self.main_agent.enter_state(Failed, timestamp, reason),
        }
    }

    fn record_event(&mut self, event: &'a JournalEvent) {
        self.transcript_path = event.transcript.as_deref().or(self.transcript_path);
        if self.is_late(event) {
            return;
        }

        self.last_event_at = self.last_event_at.max(event.timestamp);
        match &event.kind {
            JournalEventKind::ToolCall { .. } => self.last_call_at = event.timestamp,
            JournalEventKind::Prompt => self.last_prompt_at = event.timestamp,
            _ => {}
        }

        // A reminder does not identify the agent whose dialog is open.
        let is_reminder = matches!(event.kind, JournalEventKind::Waiting { is_reminder: true, .. });
        if is_reminder
            && self
                .subagents
                .values()
                .any(|subagent| subagent.has_shown_dialog && !subagent.is_stopped)
        {
            return;
        }

        let agent = match (event.subagent_id.as_deref(), &event.kind) {
            (Some(id), JournalEventKind::Subagent { has_started: false }) => {
                return self
                    .subagents
                    .entry(id)
                    .or_insert(AgentStateMachine::new(event.timestamp))
                    .end_turn(Ended, event.timestamp, "");
            }
            (Some(id), _) => {
                self.subagents.entry(id).or_insert(AgentStateMachine::new(event.timestamp))
            }
            (None, _) => &mut self.main_agent,
        };

        let previous_state = agent.interval.state;
        agent.record_event(event);
        let StateInterval { state, since, detail } = &agent.interval;
        if state.needs_attention() && *state != previous_state {
            self.attention_events.push(AttentionEvent {
                state: *state,
                timestamp: *since,
                stable_timestamp: *since,
                detail: detail.clone(),
            });
        }

        // Subagents end with a turn that leaves no background task.
        if event.subagent_id.is_none() && self.main_agent.is_stopped {
            self.subagents
                .values_mut()
                .for_each(|agent| agent.end_turn(Ended, event.timestamp, ""));
        }
    }

    /// Returns whether `event` precedes an event that was already recorded.
    fn is_late(&mut self, event: &JournalEvent) -> bool {
        let is_reopening = matches!(
            event.kind,
            JournalEventKind::SessionStarted { .. } | JournalEventKind::Prompt
        );
        if self.main_agent.interval.state == Ended && !is_reopening
            || event.sent_at.is_some() && event.sent_at < self.last_sent_at
        {
            return true;
        }
        self.last_sent_at = event.sent_at.or(self.last_sent_at);

        // A subagent may run on through later turns, and `Ended` applies in any turn.
        let has_turn = event.subagent_id.is_none() && event.kind != JournalEventKind::Ended;
        let Some(turn) = event.turn.filter(|_| has_turn) else { return false };
        if !self.turns.contains(&turn) {
            push_bounded(&mut self.turns, turn);
            return false;
        }
        self.turns.back() != Some(&turn)
            || event.kind == JournalEventKind::Prompt && self.main_agent.is_stopped
    }
}
