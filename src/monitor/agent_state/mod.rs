//! Derives each agent's state from its client's events and the open requests.

pub mod loops;
mod pending_calls;
mod state;
mod state_machine;
pub mod status;
#[cfg(test)]
mod tests;
pub mod timeline;

use std::collections::HashSet;

use self::state::{SessionTracker, replay_sessions};
use self::state_machine::StateInterval;
use self::status::{AgentState, AgentStatus};
use super::journal::JournalEvent;
use super::messages::SubjectRef;
use super::usage::SessionTranscript;
use crate::clients::hook_config::status::ClientId;
use crate::project::report::OpenRequest;
use crate::project::snapshot::{ProjectState, WorktreeState};
use crate::util::time::UnixMillis;

const SILENCE_TIMEOUT_MILLIS: i64 = 5 * MILLIS_PER_MINUTE;
/// A waiting session may have a dialog open in another pane, so a newer one expires it after this.
const SESSION_EXPIRY_MILLIS: i64 = 60 * MILLIS_PER_MINUTE;
const MILLIS_PER_MINUTE: i64 = 60_000;
const MAX_LISTED_AGENTS: usize = 20;

/// Builds the statuses of the agents in all worktrees, newest first.
pub fn build_agent_statuses(
    project_state: &ProjectState,
    requests: &[OpenRequest],
    now: UnixMillis,
) -> Vec<AgentStatus> {
    let mut agents: Vec<AgentStatus> = project_state
        .worktrees()
        .flat_map(|worktree| build_worktree_agents(project_state, worktree, requests, now))
        .collect();

    // Reversing before the stable sort puts the later session first on a timestamp tie.
    agents.reverse();
    agents.sort_by_key(|agent| std::cmp::Reverse(agent.last_event_at));

    // A session that moved to another worktree is listed only there.
    let mut seen_sessions = HashSet::new();
    agents.retain(|agent| seen_sessions.insert(agent.session.clone()));
    agents.truncate(MAX_LISTED_AGENTS);
    agents
}

/// Returns the ids of the sessions that have not ended and have a recent event.
pub fn list_live_sessions(journal: &[JournalEvent], now: UnixMillis) -> Vec<&str> {
    let is_live = |session: &SessionTracker| {
        session.current_interval().state != AgentState::Ended
            && now < session.last_event_at.add_millis(SESSION_EXPIRY_MILLIS)
    };
    replay_sessions(journal).into_iter().filter(is_live).map(|session| session.id).collect()
}

/// Returns the next time at which a displayed age or a state changes without a new event.
pub fn find_next_refresh_time(agents: &[&AgentStatus], now: UnixMillis) -> Option<UnixMillis> {
    let get_next_minute = |agent: &AgentStatus| {
        now.add_millis(MILLIS_PER_MINUTE - (now.0 - agent.since.0).rem_euclid(MILLIS_PER_MINUTE))
    };
    let get_silence_deadline = |agent: &AgentStatus| {
        Some(agent.last_event_at.add_millis(SILENCE_TIMEOUT_MILLIS))
            .filter(|deadline| *deadline > now)
    };
    agents
        .iter()
        .flat_map(|agent| get_silence_deadline(agent).into_iter().chain([get_next_minute(agent)]))
        .min()
}

fn build_worktree_agents(
    project_state: &ProjectState,
    worktree: &WorktreeState,
    requests: &[OpenRequest],
    now: UnixMillis,
) -> Vec<AgentStatus> {
    let mut sessions = replay_sessions(worktree.journal.iter());
    let newest_start = sessions.iter().map(|session| session.started_at).max().unwrap_or_default();
    sessions.sort_by_key(|session| session.last_event_at);
    sessions.drain(..sessions.len().saturating_sub(MAX_LISTED_AGENTS));

    let is_in_current_worktree = worktree.root == project_state.current_worktree.root;
    let is_worktree_request = |request: &&OpenRequest| {
        request.worktree.as_ref().map_or(is_in_current_worktree, |root| *root == worktree.root)
    };
    let request =
        requests.iter().filter(is_worktree_request).max_by_key(|request| request.timestamp);
    let requester_index = request.and_then(|request| {
        sessions.iter().rposition(|session| session.started_at <= request.timestamp)
    });

    let mut agents = Vec::new();
    for (index, session) in sessions.iter_mut().enumerate() {
        let transcript = find_transcript(worktree, session);
        if let Some((reason, timestamp)) =
            transcript.and_then(|transcript| transcript.main.failure.as_ref())
        {
            session.record_transcript_failure(reason, *timestamp);
        }

        let StateInterval { state, since, detail } = resolve_state_interval(
            session,
            request.filter(|_| requester_index == Some(index)),
            now,
        );
        let expiry_millis = if state.needs_attention() { SESSION_EXPIRY_MILLIS } else { 0 };
        let is_replaced = newest_start > session.last_event_at.add_millis(expiry_millis);

        agents.push(AgentStatus {
            client: session.client.clone(),
            session: session.id.to_owned(),
            worktree: worktree.root.clone(),
            tokens: transcript.and_then(SessionTranscript::tokens),
            cost_usd: transcript.and_then(|transcript| transcript.main.cost_usd),
            feature: worktree
                .usage
                .active_feature_id()
                .cloned()
                .filter(|_| state != AgentState::Ended),
            unreported_states: list_unreported_states(project_state, session.client),
            last_event_at: session.last_event_at,
            is_inactive: state == AgentState::Ended || is_replaced && state != AgentState::Working,
            attention_events: std::mem::take(&mut session.attention_events),
            is_in_current_worktree,
            state,
            since,
            detail,
        });
    }
    agents
}

fn find_transcript<'a>(
    worktree: &'a WorktreeState,
    session: &SessionTracker,
) -> Option<&'a SessionTranscript> {
    worktree
        .usage
        .transcripts
        .iter()
        .find(|transcript| Some(transcript.path.as_str()) == session.transcript_path)
}

/// Returns the state from the session's events, unless `request` or a silence timeout overrides it.
fn resolve_state_interval(
    session: &SessionTracker,
    request: Option<&OpenRequest>,
    now: UnixMillis,
) -> StateInterval {
    let reported = session.current_interval();
    let is_awaited = |request: &&OpenRequest| match reported.state {
        AgentState::Idle => true,
        AgentState::Working | AgentState::Looping => session.last_call_at <= request.timestamp,
        _ => false,
    };
    if let Some(OpenRequest { subject, timestamp, .. }) = request.filter(is_awaited) {
        let detail = match subject.has_kind(SubjectRef::QUESTION) {
            true => "an answer".to_owned(),
            false => format!("a verdict on {subject}"),
        };
        return StateInterval::new(AgentState::Waiting, *timestamp, detail);
    }

    let is_busy = matches!(reported.state, AgentState::Working | AgentState::Looping);
    if is_busy && now >= session.last_event_at.add_millis(SILENCE_TIMEOUT_MILLIS) {
        return StateInterval {
            state: AgentState::Silent,
            since: session.last_event_at,
            ..reported
        };
    }
    reported
}

fn list_unreported_states(project_state: &ProjectState, client: &ClientId) -> Vec<AgentState> {
    let mut states = project_state
        .guard
        .unreported_states
        .get(client)
        .map_or_else(Vec::new, |states| states.to_vec());
    states.sort();
    states.dedup();
    states
}
