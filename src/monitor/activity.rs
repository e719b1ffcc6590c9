//! The activity feed (commits, log entries, list changes, and messages between the agent and the
//! reviewer), and the session summaries of the report.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::agent_state::timeline::build_timeline;
use super::journal::{JournalEvent, StopOutcome, ToolCallCategory};
use super::messages::SubjectRef;
use crate::clients::hook_config::status::ClientId;
use crate::git::object_id::ObjectId;
use crate::history::History;
use crate::history::revision::ListChange;
use crate::plan::feature::FeatureState;
use crate::plan::feature_matching::FeatureDiff;
use crate::plan::identity::is_same_plan;
use crate::project::snapshot::{ProjectSnapshot, ProjectState, WorktreeState};
use crate::stamps::record::StampVerdict;
use crate::util::digest::Digest;
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::workflow::conditions::condition::ConditionState;

const MAX_FEED_ENTRIES: usize = 200;
const MAX_FEED_EVENTS: usize = 4000;

/// Builds the project's activity feed, newest first.
pub fn build_activity_feed(snapshot: &ProjectSnapshot) -> Vec<ActivityEntry> {
    let state = &*snapshot.state;
    let mut feed = snapshot
        .history
        .as_ready()
        .map_or_else(Vec::new, |history| collect_history_activity(state, history));

    feed.extend(build_timeline(
        state.current_worktree.journal.iter_latest(MAX_FEED_EVENTS),
        &collect_commit_times(&feed),
    ));
    feed.extend(collect_message_activity(snapshot));

    let mut feed = sort_newest_first(feed);
    feed.truncate(MAX_FEED_ENTRIES);
    feed
}

/// Builds the feed of the session `id`, newest first. If `worktree` is the current one, the feed
/// includes the commits made during the session.
pub fn build_session_feed(
    snapshot: &ProjectSnapshot,
    worktree: &WorktreeState,
    id: &str,
) -> Vec<ActivityEntry> {
    let is_session_event = |event: &JournalEvent| event.session == id;
    let journal = &worktree.journal;
    let Some((first, last)) =
        journal.iter().position(is_session_event).zip(journal.rposition(is_session_event))
    else {
        return Vec::new();
    };
    let events = journal.iter_from(first).take(last - first + 1);
    let get_timestamp = |position| journal.iter_from(position).next().map(|event| event.timestamp);
    let started_at = get_timestamp(first);
    let ended_at = get_timestamp(last);

    let history = snapshot
        .history
        .as_ready()
        .filter(|_| worktree.root == snapshot.state.current_worktree.root);
    let mut feed =
        history.map_or_else(Vec::new, |history| collect_history_activity(&snapshot.state, history));
    feed.retain(|entry| {
        entry.commit.is_some()
            && Some(entry.timestamp.add_millis(999)) >= started_at
            && Some(entry.timestamp) <= ended_at
    });

    // Events from subcommands have no session id.
    let events = events.filter(|event| is_session_event(event) || event.session.is_empty());
    feed.extend(build_timeline(events, &collect_commit_times(&feed)));
    sort_newest_first(feed)
}

/// Returns the sort key of `entry`. Commit times are in seconds, so commits sort last in theirs.
fn get_sort_time(entry: &ActivityEntry) -> UnixMillis {
    if entry.commit.is_some() { entry.timestamp.add_millis(999) } else { entry.timestamp }
}

fn collect_commit_times(feed: &[ActivityEntry]) -> Vec<UnixMillis> {
    feed.iter().filter(|entry| entry.kind == "commit").map(get_sort_time).collect()
}

fn sort_newest_first(mut feed: Vec<ActivityEntry>) -> Vec<ActivityEntry> {
    feed.sort_by_key(get_sort_time);
    feed.reverse();
    feed
}

/// Returns the history's entries, oldest first. Each commit follows its list and log changes.
fn collect_history_activity(state: &ProjectState, history: &History) -> Vec<ActivityEntry> {
    let mut feed = Vec::new();
    for commit in history.recent_commits.iter().rev() {
        let text = format!("{} {}", commit.id.short(), commit.subject);
        feed.push(ActivityEntry {
            commit: Some(commit.id.clone()),
            ..ActivityEntry::new(commit.timestamp, "commit", None, text)
        });
    }

    // The extra revision is the uncommitted work.
    for revision in history.review.revisions.iter().rev().take(history.recent_commits.len() + 1) {
        let commit_time = revision.commit.as_ref().map(|commit| commit.timestamp);
        let build_entry = |kind, path: Option<&String>, text| {
            let timestamp =
                commit_time.or_else(|| history.review.modification_times.get(path?).copied());
            ActivityEntry {
                commit: revision.commit_id().cloned(),
                ..ActivityEntry::new(timestamp.unwrap_or(history.tree_read_at), kind, None, text)
            }
        };
        let log_path = state.logs.main.as_ref().map(|log| &log.path);
        let list_entry = revision
            .current_list_change()
            .and_then(describe_list_change)
            .map(|text| build_entry("list", state.list.path.as_ref(), text));
        let log_entries = revision
            .log_headings
            .iter()
            .rev()
            .take(3)
            .rev()
            .map(|heading| build_entry("log", log_path, heading.clone()));

        let commit_index = revision
            .commit_id()
            .and_then(|id| feed.iter().position(|entry| entry.commit.as_ref() == Some(id)));
        let insert_index = commit_index.unwrap_or(feed.len());
        feed.splice(insert_index..insert_index, list_entry.into_iter().chain(log_entries));
    }
    feed
}

/// Returns the entries for requests, notes and stamps, with their delivery status.
fn collect_message_activity(snapshot: &ProjectSnapshot) -> Vec<ActivityEntry> {
    let worktree = &snapshot.state.current_worktree;
    let ledger = &snapshot.state.ledger;
    let format_delivery = |id: &str| match worktree.delivery_times.get(id) {
        Some(delivered_at) => format!("(delivered {})", snapshot.clock.format_short(*delivered_at)),
        None => "(not yet delivered)".to_owned(),
    };

    let mut feed = Vec::new();
    for request in &worktree.requests {
        let text = match request.subject.has_kind(SubjectRef::QUESTION) {
            true => request.text.clone(),
            false => format!("{}: {}", request.subject, request.text),
        };
        feed.push(ActivityEntry::new(request.timestamp, "asks", Some(ConditionState::Warn), text));
    }
    let notes = worktree.inbox.notes.iter().chain(&worktree.inbox.persistent_notes);
    for note in notes.filter(|note| note.verdict.is_none()) {
        let kind = if note.answered_request.is_some() { "answer" } else { "note" };
        let text = format!("{} {}", format_delivery(&note.id), note.text);
        let entry = ActivityEntry::new(note.timestamp, kind, None, text);
        feed.push(ActivityEntry { note_id: Some(note.id.clone()), ..entry });
    }

    for record in ledger.records.iter().rev().take(MAX_FEED_ENTRIES) {
        let stamp = &record.stamp;
        let id = record.id.as_short_str();
        let mut text = format!("{} {}", stamp.verdict, stamp.payload.subject());
        if worktree.inbox.notes.iter().any(|note| note.id == id) {
            text = format!("{text} {}", format_delivery(id));
        }

        let state = (stamp.verdict == StampVerdict::Approve).then_some(ConditionState::Pass);
        feed.push(ActivityEntry::new(stamp.timestamp, "stamp", state, text));
    }
    feed
}

fn describe_list_change(change: &ListChange) -> Option<String> {
    let after = change.after.as_parsed()?;
    let Some(before) = change.before.as_parsed().filter(|before| is_same_plan(before, after))
    else {
        return Some(format!("new plan: {}", text::format_count(after.features.len(), "feature")));
    };

    let diff = FeatureDiff::new(before, after);
    let mut parts: Vec<(&str, Vec<&String>)> = FeatureState::VARIANTS
        .iter()
        .map(|state| {
            (state.into_str(), diff.transitions_to(*state).map(|(_, new)| &new.id).collect())
        })
        .collect();

    parts.push(("added", diff.added.iter().map(|feature| &feature.id).collect()));
    parts.push(("removed", diff.removed.iter().map(|feature| &feature.id).collect()));

    parts.push((
        "reworded",
        diff.matched
            .iter()
            .filter(|(old, new)| old.digest != new.digest)
            .map(|(_, new)| &new.id)
            .collect(),
    ));

    let descriptions: Vec<String> = parts
        .into_iter()
        .filter(|(_, ids)| !ids.is_empty())
        .map(|(label, ids)| {
            let names = text::join_truncated(ids.iter().map(|id| text::format_feature_id(id)), 4);
            format!("{} {label}: {names}", ids.len())
        })
        .collect();
    (!descriptions.is_empty()).then(|| descriptions.join("; "))
}

/// The summary of one session's journal events.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionSummary {
    pub id: String,
    pub client: Option<ClientId>,
    pub started_at: UnixMillis,
    pub ended_at: UnixMillis,
    pub start_commit: Option<ObjectId>,
    pub done_at_start: Digest,
    pub tool_call_count: usize,
    /// The categories of the session's tool calls.
    pub call_categories: BTreeSet<ToolCallCategory>,
    /// Whether `next` selected a feature for the session.
    pub had_task: bool,
    pub denial_count: usize,
    pub last_stop: Option<(StopOutcome, Vec<String>)>,
    pub stopped_at: Option<UnixMillis>,
}

/// One entry of an activity feed.
#[derive(Clone, Debug, PartialEq)]
pub struct ActivityEntry {
    pub timestamp: UnixMillis,
    pub kind: &'static str,
    pub state: Option<ConditionState>,
    pub text: String,
    pub commit: Option<ObjectId>,
    /// The id of the reviewer's note that the entry shows.
    pub note_id: Option<String>,
}

impl ActivityEntry {
    /// Creates an entry with no commit or note id.
    pub fn new(
        timestamp: UnixMillis,
        kind: &'static str,
        state: Option<ConditionState>,
        text: String,
    ) -> Self {
        Self { timestamp, kind, state, text, commit: None, note_id: None }
    }
}
