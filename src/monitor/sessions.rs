//! Summarizes the journal by session.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::activity::SessionSummary;
use super::journal::event_log::EventLog;
use super::journal::{JournalEvent, JournalEventKind, SessionStart, StopOutcome, ToolCallCategory};
use crate::git::object_id::ObjectId;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::project::snapshot::ProjectState;
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;
use crate::workflow::conditions::condition::ConditionId;

/// Some clients send each event twice, because they also run another client's hook settings.
const DUPLICATE_START_WINDOW_MILLIS: i64 = 5000;

/// Returns a summary of each session, oldest first. A resume continues its session.
pub fn summarize_sessions(journal: &EventLog) -> Vec<SessionSummary> {
    let mut sessions: Vec<SessionSummary> = Vec::new();
    let mut index_by_id: HashMap<&str, usize> = HashMap::new();
    let mut has_task = false;

    for event in journal.iter() {
        if event.session.is_empty() {
            has_task |= matches!(event.kind, JournalEventKind::FeatureSelected { .. });
            continue;
        }

        let continued_index = index_by_id
            .get(event.session.as_str())
            .copied()
            .filter(|&index| !starts_new_session(&sessions[index], event));
        let index = continued_index.unwrap_or_else(|| {
            sessions.push(create_session_summary(event, std::mem::take(&mut has_task)));
            sessions.len() - 1
        });
        index_by_id.insert(&event.session, index);

        let session = &mut sessions[index];
        session.ended_at = session.ended_at.max(event.timestamp);

        match &event.kind {
            JournalEventKind::ToolCall { categories, .. } => {
                session.tool_call_count += 1;
                session.call_categories.extend(categories);
            }
            JournalEventKind::Denied { .. } => {
                session.tool_call_count += 1;
                session.denial_count += 1;
            }
            JournalEventKind::Stop { outcome, unmet, .. } => {
                session.last_stop = Some((*outcome, unmet.clone()));
                session.stopped_at = Some(event.timestamp);
                // Any preceding `next` was run by this session, not by an agent loop.
                has_task = false;
            }
            _ => {}
        }
    }

    sessions
}

fn starts_new_session(session: &SessionSummary, event: &JournalEvent) -> bool {
    let JournalEventKind::SessionStarted { is_fresh: true, commit, .. } = &event.kind else {
        return false;
    };
    let is_duplicate_start = session.tool_call_count == 0
        && session.last_stop.is_none()
        && event.timestamp < session.started_at.add_millis(DUPLICATE_START_WINDOW_MILLIS)
        && *commit == session.start_commit;
    !is_duplicate_start
}

fn create_session_summary(event: &JournalEvent, had_task: bool) -> SessionSummary {
    let (start_commit, done_at_start) = match &event.kind {
        JournalEventKind::SessionStarted { commit: start_commit, done_digest, .. } => {
            (start_commit.clone(), done_digest.clone())
        }
        _ => (None, Digest::default()),
    };

    SessionSummary {
        id: event.session.clone(),
        client: event.client.clone(),
        started_at: event.timestamp,
        ended_at: event.timestamp,
        start_commit,
        done_at_start,
        tool_call_count: 0,
        call_categories: BTreeSet::new(),
        stopped_at: None,
        had_task,
        denial_count: 0,
        last_stop: None,
    }
}

/// A finished session that did some work.
pub struct SessionAttempt<'a> {
    pub session_id: &'a str,
    pub has_finished_feature: bool,
    /// The commit at `HEAD` when the session ended.
    pub end_commit: Option<&'a ObjectId>,
}

/// Returns the attempts that started at or after `since`, oldest first. A session that did no work
/// is not an attempt.
pub fn list_session_attempts<'a>(
    state: &'a ProjectState,
    sessions: &'a [SessionSummary],
    since: UnixMillis,
) -> Vec<SessionAttempt<'a>> {
    let recent_sessions: Vec<_> = sessions
        .iter()
        .filter(|session| session.started_at >= since && session.done_at_start != Digest::default())
        .collect();
    let current_done_digest = hash_done_features(state.list.list.as_deref());

    let mut attempts = Vec::new();
    let mut seen_digests = HashSet::new();
    for (index, session) in recent_sessions.iter().enumerate() {
        let (done_digest, end_commit) = match recent_sessions.get(index + 1) {
            Some(next) => (&next.done_at_start, next.start_commit.as_ref()),
            None if session.last_stop.is_some() => (&current_done_digest, state.head()),
            None => continue,
        };

        // Reverting a feature and finishing it again does not count.
        seen_digests.insert(&session.done_at_start);
        let has_finished_feature = !seen_digests.contains(done_digest);
        let has_worked = session.had_task
            || session.call_categories.contains(&ToolCallCategory::Edit)
            || end_commit != session.start_commit.as_ref();
        if has_finished_feature || has_worked {
            attempts.push(SessionAttempt {
                session_id: &session.id,
                has_finished_feature,
                end_commit,
            });
        }
    }

    attempts
}

/// Returns whether the session ended with unmet conditions. A blocked stop does not end it.
pub fn is_dirty_exit(outcome: StopOutcome) -> bool {
    outcome == StopOutcome::Dirty
}

/// Builds a lookup of whether the latest session made a call of a category before its first edit.
/// The lookup returns `None` while the session still can, or if no hook observed it.
pub fn build_pre_edit_lookup(
    journal: &EventLog,
) -> impl Fn(ToolCallCategory) -> Option<bool> + use<> {
    let start = journal.rposition(|event| {
        matches!(event.kind, JournalEventKind::SessionStarted { is_fresh: true, .. })
    });
    let since_start = journal.iter_from(start.unwrap_or(journal.len()));
    let session = since_start.clone().next().map(|start| &start.session);
    let events = since_start.filter(|event| Some(&event.session) == session);
    let mut pre_edit_categories = Vec::new();
    let mut has_edited = false;

    for event in events {
        if let JournalEventKind::ToolCall { categories, .. } = &event.kind {
            pre_edit_categories.extend(
                categories
                    .iter()
                    .copied()
                    .take_while(|category| *category != ToolCallCategory::Edit),
            );
            if categories.contains(&ToolCallCategory::Edit) {
                has_edited = true;
                break;
            }
        }
    }

    move |category| {
        if pre_edit_categories.contains(&category) {
            Some(true)
        } else {
            has_edited.then_some(false)
        }
    }
}

/// Hashes the set of done features in `list`, together with its branch.
pub fn hash_done_features(list: Option<&FeatureList>) -> Digest {
    let mut titles: Vec<&str> = list
        .iter()
        .flat_map(|list| list.filter_by_state(FeatureState::Done))
        .map(
            |feature| {
                if list.is_some_and(|list| list.has_ids) { &feature.id } else { feature.title() }
            },
        )
        .collect();

    titles.sort_unstable();
    Digest::from_parts(titles.into_iter().chain(list.and_then(|list| list.branch.as_deref())))
}

/// Returns the unlogged paths to carry over from `previous_start` to a new session. Changes made
/// after a stop that satisfied the `progress` condition are the user's, and are not carried over.
pub fn carry_over_unlogged_paths(
    state: &ProjectState,
    previous_start: &SessionStart,
    mut unlogged: Vec<String>,
) -> Vec<String> {
    let mut session_events = state
        .current_worktree
        .journal
        .iter()
        .filter(|event| event.session == previous_start.session);
    let last_event = session_events.rfind(|event| {
        matches!(event.kind, JournalEventKind::ToolCall { .. } | JournalEventKind::Stop { .. })
    });
    let progress_id = ConditionId::Progress.to_string();
    if last_event.is_some_and(
        |event| matches!(&event.kind, JournalEventKind::Stop { unmet, .. } if !unmet.contains(&progress_id)),
    ) {
        unlogged.clear();
    }

    // A restart does not make the earlier paths logged.
    if unlogged.is_empty() && previous_start.log_digest == state.logs.digest() {
        previous_start.unlogged_paths.clone()
    } else {
        unlogged
    }
}
