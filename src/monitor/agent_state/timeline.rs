//! Converts journal events into activity entries, grouping consecutive tool calls.

use std::collections::HashSet;

use crate::checks::definition::CheckOutcome;
use crate::monitor::activity::ActivityEntry;
use crate::monitor::journal::{
    JournalEvent, JournalEventKind, ShortHash, StopOutcome, ToolCallKind, ToolCallSummary,
};
use crate::util::time::UnixMillis;
use crate::util::{paths, text};
use crate::workflow::conditions::condition::ConditionState;

/// A longer segment is split, so that its timestamp stays meaningful.
const MAX_SEGMENT_MILLIS: i64 = 10 * 60_000;

/// Builds the entries for `events`, oldest first. No group of calls spans one of `commit_times`.
pub fn build_timeline<'a>(
    events: impl Iterator<Item = &'a JournalEvent>,
    commit_times: &[UnixMillis],
) -> Vec<ActivityEntry> {
    let mut entries = Vec::new();
    let mut segment = TimelineSegment::default();
    let mut test_calls: HashSet<(&str, Option<ShortHash>)> = HashSet::new();

    for event in events {
        let milestone = describe_milestone(event);
        let test_outcome = match &event.kind {
            JournalEventKind::ToolResult(result) => {
                let is_test = test_calls.remove(&(&event.session, result.call_id));
                (is_test && !result.is_refused).then_some(result.has_failed)
            }
            _ => None,
        };

        let has_outcome_changed = test_outcome
            .zip(segment.test_runs.as_ref())
            .is_some_and(|(has_failed, runs)| has_failed != runs.has_failed);
        if milestone.is_some()
            || has_outcome_changed
            || segment.should_end(event.timestamp, commit_times)
        {
            entries.extend(std::mem::take(&mut segment).into_entries());
        }
        entries.extend(milestone);

        match (&event.kind, test_outcome) {
            (
                JournalEventKind::ToolCall {
                    summary: Some(ToolCallSummary { kind: ToolCallKind::Test, .. }),
                    call_id,
                    ..
                },
                _,
            ) => {
                test_calls.insert((&event.session, *call_id));
            }
            (JournalEventKind::ToolCall { summary: Some(summary), .. }, _) => {
                segment.add_call(event, summary)
            }
            (_, Some(has_failed)) => segment.add_test_run(event.timestamp, has_failed),
            _ => {}
        }
    }

    entries.extend(segment.into_entries());
    entries
}

/// The calls between two milestones.
#[derive(Default)]
struct TimelineSegment<'a> {
    started_at: Option<UnixMillis>,
    groups: Vec<ToolCallGroup<'a>>,
    test_runs: Option<TestRunGroup>,
}

struct ToolCallGroup<'a> {
    kind: ToolCallKind,
    is_subagent: bool,
    /// The distinct call names.
    names: Vec<&'a str>,
    last_call_at: UnixMillis,
}

struct TestRunGroup {
    /// `None` if the client does not report the outcome.
    has_failed: Option<bool>,
    run_count: usize,
    last_run_at: UnixMillis,
}

impl<'a> TimelineSegment<'a> {
    fn should_end(&self, timestamp: UnixMillis, commit_times: &[UnixMillis]) -> bool {
        let Some(started_at) = self.started_at else { return false };
        timestamp >= started_at.add_millis(MAX_SEGMENT_MILLIS)
            || commit_times.iter().any(|commit_time| (started_at..timestamp).contains(commit_time))
    }

    fn add_call(&mut self, event: &JournalEvent, summary: &'a ToolCallSummary) {
        let kind = summary.kind;
        let is_subagent = event.subagent_id.is_some();
        let last_call_at = event.timestamp;
        self.started_at.get_or_insert(last_call_at);

        match self
            .groups
            .iter_mut()
            .find(|group| (group.kind, group.is_subagent) == (kind, is_subagent))
        {
            Some(group) => {
                group.last_call_at = last_call_at;
                if !group.names.contains(&&*summary.name) {
                    group.names.push(&summary.name);
                }
            }
            None => self.groups.push(ToolCallGroup {
                kind,
                is_subagent,
                names: vec![&summary.name],
                last_call_at,
            }),
        }
    }

    fn add_test_run(&mut self, timestamp: UnixMillis, has_failed: Option<bool>) {
        self.started_at.get_or_insert(timestamp);
        let run_count = self.test_runs.as_ref().map_or(0, |runs| runs.run_count) + 1;
        self.test_runs = Some(TestRunGroup { has_failed, run_count, last_run_at: timestamp });
    }

    fn into_entries(self) -> Vec<ActivityEntry> {
        let mut entries: Vec<ActivityEntry> =
            self.groups.iter().map(ToolCallGroup::to_entry).collect();
        entries.extend(self.test_runs.map(|runs| runs.to_entry()));
        entries.sort_by_key(|entry| entry.timestamp);
        entries
    }
}

impl ToolCallGroup<'_> {
    fn to_entry(&self) -> ActivityEntry {
        let format_files = || match self.names.len() {
            ..=2 => text::join_truncated(self.names.iter().map(|path| paths::file_name(path)), 2),
            count => text::format_count(count, "file"),
        };
        let action = match self.kind {
            ToolCallKind::Read => format!("read {}", format_files()),
            ToolCallKind::Edit => format!("edited {}", format_files()),
            ToolCallKind::Run | ToolCallKind::Test => {
                format!("ran {}", text::join_truncated(&self.names, 4))
            }
        };

        let actor = if self.is_subagent { "a subagent " } else { "" };
        ActivityEntry::new(self.last_call_at, "agent", None, format!("{actor}{action}"))
    }
}

impl TestRunGroup {
    /// Builds the entry. It is never marked `Pass`, since countersign did not observe the run.
    fn to_entry(&self) -> ActivityEntry {
        let (state, outcome) = match self.has_failed {
            Some(true) => (Some(ConditionState::Warn), "failed"),
            Some(false) => (None, "exited 0"),
            None => (None, "ran"),
        };
        let count_suffix =
            if self.run_count > 1 { format!(" {} times", self.run_count) } else { String::new() };
        ActivityEntry::new(
            self.last_run_at,
            "agent",
            state,
            format!("tests {outcome}{count_suffix}"),
        )
    }
}

/// Returns the entry for `event`, or `None` for events that are too frequent to list.
fn describe_milestone(event: &JournalEvent) -> Option<ActivityEntry> {
    use crate::workflow::conditions::condition::ConditionState::{Fail, Pass, Warn};

    let get_client_name = || event.client.as_ref().map_or("agent", |client| &client.0).to_owned();
    let (kind, state, text) = match &event.kind {
        JournalEventKind::SessionStarted { is_fresh: true, .. } => {
            ("start", None, get_client_name())
        }
        JournalEventKind::Prompt => {
            ("prompt", None, format!("{} was given a prompt", get_client_name()))
        }
        JournalEventKind::Waiting { description, is_reminder: false, .. } => {
            ("waits", Some(Warn), format!("for {description}"))
        }
        JournalEventKind::Failed { reason } => ("failed", Some(Fail), reason.clone()),
        JournalEventKind::Idle { is_interrupted: true } => ("stop", None, "interrupted".to_owned()),
        JournalEventKind::Ended => ("end", None, get_client_name()),
        JournalEventKind::Compacted => ("agent", None, "its context was compacted".to_owned()),
        JournalEventKind::Subagent { has_started: true } => {
            ("agent", None, "started a subagent".to_owned())
        }
        JournalEventKind::Looping { description } => ("loops", Some(Warn), description.clone()),
        JournalEventKind::LimitReached { feature, reason } => {
            ("limit", Some(Warn), format!("{feature}: {reason}"))
        }

        JournalEventKind::Denied { description, .. } => ("denied", Some(Fail), description.clone()),
        JournalEventKind::RuleViolation { description } => {
            ("breach", Some(Fail), description.clone())
        }
        JournalEventKind::Stop { is_pending: true, .. } => {
            ("stop", None, "waits for its background tasks".to_owned())
        }
        JournalEventKind::Stop { outcome, unmet, .. } => match outcome {
            StopOutcome::Dirty => ("stop", Some(Fail), format!("dirty exit: {}", unmet.join(", "))),
            StopOutcome::Blocked => {
                ("held", Some(Warn), format!("stop refused: {}", unmet.join(", ")))
            }
            StopOutcome::Clean => ("stop", Some(Pass), "clean exit".to_owned()),
            StopOutcome::Waiting => ("stop", None, "waits for you".to_owned()),
            StopOutcome::NotEvaluated => ("stop", None, "stopped".to_owned()),
        },

        JournalEventKind::StateChanged { feature, to } => {
            ("moves", None, format!("{feature} to {to}"))
        }
        JournalEventKind::CheckFinished { name, outcome, .. } => {
            let state = if *outcome == CheckOutcome::Pass { Pass } else { Fail };
            ("check", Some(state), format!("{name}: {outcome}"))
        }
        _ => return None,
    };
    Some(ActivityEntry::new(event.timestamp, kind, state, text))
}
