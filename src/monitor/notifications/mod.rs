//! Collects the notifications for the user. Consumers deduplicate them by `dedup_key`.

pub mod delivery;

use super::agent_state::status::{
    AgentState, AgentStatus, AttentionEvent, Notification, NotificationKind,
};
use super::journal::{JournalEvent, JournalEventKind, StopOutcome, ToolCallCategory};
use super::messages::SubjectRef;
use super::sessions::hash_done_features;
use crate::audit::finding::FindingLevel;
use crate::config::settings::WorkflowRule;
use crate::plan::feature::FeatureState;
use crate::project::health::HealthIssueKind;
use crate::project::report::{OpenRequest, ProjectReport};
use crate::project::snapshot::{ProjectState, WorktreeState};
use crate::util::digest::Digest;
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::workflow::board::NextFeature;

/// The number of recent journal events examined. Older ones are not worth a notification.
const MAX_RECENT_EVENTS: usize = 2000;
const MAX_ATTENTION_EVENTS: usize = 10;

/// Collects the notifications of all worktrees.
pub fn collect_notifications(
    project_state: &ProjectState,
    report: &ProjectReport,
) -> Vec<Notification> {
    let current_root = &project_state.current_worktree.root;

    let mut notifications: Vec<Notification> =
        report.agents.iter().rev().flat_map(collect_agent_notifications).collect();
    notifications.extend(
        report.requests.iter().map(|request| build_request_notification(request, current_root)),
    );
    notifications.extend(collect_alert_notifications(report, current_root));
    for worktree in project_state.worktrees() {
        notifications.extend(collect_journal_notifications(
            worktree,
            Some(report).filter(|_| worktree.root == *current_root),
        ));
        notifications.extend(build_finished_notification(project_state, worktree, report));
    }
    notifications
}

/// Builds an active notification. `identity` distinguishes it from others of `kind` in `worktree`.
fn build_notification(
    kind: NotificationKind,
    worktree: &str,
    identity: &str,
    detail: String,
) -> Notification {
    let dedup_key =
        Digest::from_parts([&kind.to_string(), worktree, identity]).as_short_str().to_owned();
    Notification {
        kind,
        detail,
        worktree: worktree.to_owned(),
        dedup_key,
        is_active: true,
        needs_history: false,
    }
}

fn collect_agent_notifications(agent: &AgentStatus) -> Vec<Notification> {
    let skip_count = agent.attention_events.len().saturating_sub(MAX_ATTENTION_EVENTS);
    let events = agent.attention_events.iter().skip(skip_count);
    events.map(|event| build_attention_notification(agent, event)).collect()
}

fn build_attention_notification(agent: &AgentStatus, event: &AttentionEvent) -> Notification {
    let client = &agent.client;
    let AttentionEvent { state, timestamp, stable_timestamp, detail } = event;
    let (kind, detail) = match state {
        AgentState::Waiting => (NotificationKind::Waiting, format!("{client} waits for {detail}")),
        AgentState::Looping => {
            (NotificationKind::Looping, format!("{client} is looping: {detail}"))
        }
        _ => (NotificationKind::Failed, format!("{client} has failed: {detail}")),
    };

    let is_active = !agent.is_inactive && (agent.state, agent.since) == (*state, *timestamp);
    let identity = format!("{} {}", agent.session, stable_timestamp.0);
    Notification { is_active, ..build_notification(kind, &agent.worktree, &identity, detail) }
}

fn build_request_notification(request: &OpenRequest, current_root: &str) -> Notification {
    let OpenRequest { worktree, timestamp, subject, text, .. } = request;
    let (kind, detail) = match subject.has_kind(SubjectRef::QUESTION) {
        true => (NotificationKind::Question, text.clone()),
        false => (NotificationKind::Request, format!("{subject} asks: {text}")),
    };
    build_notification(
        kind,
        worktree.as_deref().unwrap_or(current_root),
        &format!("{subject} {}", timestamp.0),
        detail,
    )
}

fn collect_alert_notifications(report: &ProjectReport, current_root: &str) -> Vec<Notification> {
    let build_alert = |identity: String, detail| Notification {
        needs_history: true,
        ..build_notification(NotificationKind::Alert, current_root, &identity, detail)
    };

    // A finding's id and detail are not used: the id changes as the work continues and is
    // committed, and the detail can quote a command.
    let findings = report
        .findings
        .partial_value()
        .iter()
        .filter(|finding| finding.level == FindingLevel::Alert)
        .map(|finding| {
            let locations = text::join_truncated(finding.features.iter().chain(&finding.paths), 3);
            let identity = format!("{} {:?} {:?}", finding.kind, finding.features, finding.paths);
            build_alert(identity, format!("{} {locations}", finding.kind).trim_end().to_owned())
        });

    // Some editors leave the list briefly invalid on each save, and a dirty exit has a separate
    // notification kind.
    let is_suppressed = |kind| {
        matches!(kind, HealthIssueKind::List | HealthIssueKind::Rule(WorkflowRule::CleanExit))
    };
    let issues = report.health_issues.iter().filter(|issue| !is_suppressed(issue.kind));
    findings
        .chain(issues.map(|issue| build_alert(issue.detail.clone(), issue.detail.clone())))
        .collect()
}

fn iter_recent_events(worktree: &WorktreeState) -> impl DoubleEndedIterator<Item = &JournalEvent> {
    worktree.journal.iter_latest(MAX_RECENT_EVENTS)
}

/// Collects the notifications from the journal of `worktree`. `report` is its report, if available.
fn collect_journal_notifications(
    worktree: &WorktreeState,
    report: Option<&ProjectReport>,
) -> Vec<Notification> {
    let is_stop = |event: &&JournalEvent| matches!(event.kind, JournalEventKind::Stop { .. });
    let last_stop_at = worktree.journal.iter().rfind(is_stop).map(|event| event.timestamp);
    iter_recent_events(worktree)
        .filter_map(|event| build_event_notification(worktree, report, event, last_stop_at))
        .collect()
}

/// Returns whether the session went idle or ended directly after `stop`, which makes a stop with
/// background tasks its final one.
fn is_followed_by_idle(worktree: &WorktreeState, stop: &JournalEvent) -> bool {
    iter_recent_events(worktree)
        .find(|event| event.session == stop.session && event.timestamp > stop.timestamp)
        .is_some_and(|event| {
            matches!(event.kind, JournalEventKind::Idle { .. } | JournalEventKind::Ended)
        })
}

fn build_event_notification(
    worktree: &WorktreeState,
    report: Option<&ProjectReport>,
    event: &JournalEvent,
    last_stop_at: Option<UnixMillis>,
) -> Option<Notification> {
    let (kind, detail, is_active) = match &event.kind {
        // Another worktree's audit is unavailable, but its hook journals the violations it reports.
        JournalEventKind::RuleViolation { description } if report.is_none() => {
            (NotificationKind::Alert, description.clone(), false)
        }
        JournalEventKind::Stop { outcome, unmet, is_pending }
            if *outcome == StopOutcome::Dirty
                || *is_pending
                    && *outcome == StopOutcome::NotEvaluated
                    && !unmet.is_empty()
                    && is_followed_by_idle(worktree, event) =>
        {
            (
                NotificationKind::DirtyExit,
                format!("a session stopped with {} unmet", unmet.join(", ")),
                last_stop_at == Some(event.timestamp)
                    && report.is_none_or(|report| !report.is_clean),
            )
        }
        JournalEventKind::LimitReached { feature, reason } => (
            NotificationKind::Limit,
            format!("{feature} is blocked: {reason}"),
            worktree.usage.features.get(feature).is_some_and(|usage| usage.blocked_at.is_some()),
        ),
        _ => return None,
    };
    Some(Notification {
        is_active,
        ..build_notification(kind, &worktree.root, &event.timestamp.0.to_string(), detail)
    })
}

/// Builds a notification if every feature is done, or the agent finished a feature and stopped.
fn build_finished_notification(
    project_state: &ProjectState,
    worktree: &WorktreeState,
    report: &ProjectReport,
) -> Option<Notification> {
    let build_finished = |identity: &str, detail| {
        build_notification(NotificationKind::Finished, &worktree.root, identity, detail)
    };
    let final_stop = find_final_stop(iter_recent_events(worktree))
        .map(|(stop, ids)| (stop, format!("{} done", text::join_truncated(ids, 4))));
    if worktree.root != project_state.current_worktree.root {
        return final_stop.map(|(stop, detail)| Notification {
            is_active: false,
            ..build_finished(&stop.timestamp.0.to_string(), detail)
        });
    }

    // Both cases share one identity, so that they notify once when they coincide.
    let board = report.board.as_ref().filter(|board| !board.is_stale)?;
    let identity = hash_done_features(Some(&board.list));
    if board.next == NextFeature::AllDone {
        let is_active = board.features.iter().any(|status| status.attention_reason.is_some());
        return Some(Notification {
            is_active,
            ..build_finished(identity.as_str(), "every feature is claimed done".into())
        });
    }
    final_stop.map(|(_, detail)| Notification {
        is_active: false,
        ..build_finished(identity.as_str(), detail)
    })
}

/// Returns the last stop, if no work follows it, and the features finished in its turn.
fn find_final_stop<'a>(
    events: impl Iterator<Item = &'a JournalEvent>,
) -> Option<(&'a JournalEvent, Vec<&'a String>)> {
    let mut done_ids = Vec::new();
    let mut final_stop = None;

    for event in events {
        match &event.kind {
            JournalEventKind::StateChanged { feature, to: FeatureState::Done }
            | JournalEventKind::StateChangeObserved { feature, to: FeatureState::Done } => {
                done_ids.retain(|id| *id != feature);
                done_ids.push(feature);
                final_stop = None;
            }
            JournalEventKind::Stop {
                outcome: StopOutcome::Clean | StopOutcome::NotEvaluated,
                is_pending: false,
                ..
            } if !done_ids.is_empty() => final_stop = Some((event, std::mem::take(&mut done_ids))),
            JournalEventKind::Stop {
                outcome: StopOutcome::Dirty | StopOutcome::Waiting, ..
            } => done_ids.clear(),
            JournalEventKind::ToolCall { categories, .. }
                if categories.contains(&ToolCallCategory::MayFinishFeature) =>
            {
                final_stop = None
            }
            _ => {}
        }
    }
    final_stop
}
