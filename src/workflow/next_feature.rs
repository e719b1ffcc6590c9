//! Selects the next feature, and determines when an agent loop should stop although one exists.

use std::collections::HashSet;

use super::board::{ApprovalState, Board, FeatureStatus, NextFeature};
use super::rules::find_transition_violations;
use crate::config::settings::RuleMode;
use crate::monitor::journal::event_log::EventLog;
use crate::monitor::journal::{JournalEvent, JournalEventKind};
use crate::monitor::sessions::{list_session_attempts, summarize_sessions};
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::project::snapshot::ProjectState;
use crate::util::text;
use crate::util::time::UnixMillis;

/// Returns the indices of the `Todo` features: the ready ones by priority, then the waiting ones,
/// then the rejected ones.
pub fn build_feature_queue(
    list: &FeatureList,
    features: &[FeatureStatus],
    needs_plan: bool,
) -> Vec<usize> {
    let get_obstacles = |index: usize| compute_obstacle_key(&features[index], needs_plan);
    let get_priority = |index: usize| list.features[index].priority.unwrap_or(f64::MAX);

    let mut queue: Vec<usize> =
        (0..features.len()).filter(|&index| features[index].state == FeatureState::Todo).collect();
    queue.sort_by(|&a, &b| {
        get_obstacles(a).cmp(&get_obstacles(b)).then(get_priority(a).total_cmp(&get_priority(b)))
    });
    queue
}

/// Returns a sort key of the obstacles to starting a feature, most severe first.
fn compute_obstacle_key(status: &FeatureStatus, needs_plan: bool) -> (bool, bool, bool, bool) {
    (
        status.approval == ApprovalState::Rejected,
        status.worktree_claim.is_some(),
        !status.open_dependencies.is_empty(),
        needs_plan && !status.is_plan_stamped,
    )
}

/// Selects the feature in progress, or else the first ready feature of `queue`.
pub fn select_next_feature(
    list: &FeatureList,
    features: &[FeatureStatus],
    queue: &[usize],
) -> NextFeature {
    // A duplicate id cannot be passed to a subcommand.
    let duplicate_ids = list.duplicate_ids();
    let is_available = |index: usize| {
        features[index].approval != ApprovalState::Rejected
            && features[index].worktree_claim.is_none()
            && !duplicate_ids.contains(&features[index].id.as_str())
    };

    if let Some(index) = (0..features.len())
        .find(|&index| list.features[index].is_in_progress() && is_available(index))
    {
        return NextFeature::Active(index);
    }
    if let Some(&index) = queue
        .iter()
        .find(|&&index| is_available(index) && features[index].open_dependencies.is_empty())
    {
        return NextFeature::Ready(index);
    }
    if features.is_empty() {
        return NextFeature::NoneReady("the list has no features".into());
    }

    let open_features = list.iter().zip(features).filter(|(feature, _)| !feature.state.is_closed());
    match text::join_truncated(
        open_features.map(|(feature, status)| explain_not_ready(feature, status, &duplicate_ids)),
        3,
    ) {
        reasons if reasons.is_empty() => NextFeature::AllDone,
        reasons => NextFeature::NoneReady(reasons),
    }
}

fn explain_not_ready(feature: &Feature, status: &FeatureStatus, duplicate_ids: &[&str]) -> String {
    let id = &status.id;
    match (status.state, &feature.blocker) {
        _ if status.approval == ApprovalState::Rejected => format!("{id} was rejected"),
        _ if let Some(claim) = &status.worktree_claim => format!("{id} is {claim}"),
        (FeatureState::Blocked, Some(reason)) => {
            format!("{id} is blocked ({})", text::truncate_chars(reason, 80))
        }
        (FeatureState::Blocked, None) => format!("{id} is blocked"),
        (FeatureState::Unknown, _) => format!("{id} has no known state"),
        _ if feature.is_awaiting_review => format!("{id} waits for review"),
        _ if duplicate_ids.contains(&id.as_str()) => {
            format!("{id} is the id of more than one feature")
        }
        _ => format!("{id} waits for {}", text::join_truncated(&status.open_dependencies, 3)),
    }
}

/// Twice the threshold of the `stalled` alert, since a hard feature may take several sessions.
const MAX_STALLED_SESSIONS: usize = 6;

/// Returns the reason that an agent loop should stop, with advice on how to continue.
pub fn find_loop_stop_reason(state: &ProjectState, board: &Board) -> Option<String> {
    if let Some(pause) = &state.current_worktree.inbox.pause {
        return Some(
            format!("The reviewer has paused the work: wait for them to resume. {}", pause.reason)
                .trim_end()
                .to_owned(),
        );
    }

    let violations = match board.next {
        NextFeature::Ready(index) => {
            find_transition_violations(state, &board.list, index, FeatureState::Active)
        }
        // Check whether the active feature may be finished.
        NextFeature::Active(index) => {
            find_transition_violations(state, &board.list, index, FeatureState::Done)
        }
        NextFeature::AllDone | NextFeature::NoneReady(_) => return None,
    };
    if let Some(violation) =
        violations.into_iter().find(|violation| violation.mode >= RuleMode::Enforce)
    {
        return Some(violation.fix);
    }

    let stalled_count = count_stalled_sessions(state, board);
    (stalled_count >= MAX_STALLED_SESSIONS).then(|| {
        format!(
            "{stalled_count} sessions in a row finished nothing. Finish it now, or set it aside with \
             `countersign block ID -m WHY`; any note or stamp from the reviewer lets the loop go \
             on."
        )
    })
}

/// Counts the latest consecutive sessions that finished no feature, since the reviewer's last
/// activity or the last block that is still in effect.
fn count_stalled_sessions(state: &ProjectState, board: &Board) -> usize {
    let journal = &state.current_worktree.journal;
    let is_active_block = |event: &&JournalEvent| match &event.kind {
        JournalEventKind::StateChanged { feature, to: FeatureState::Blocked } => board
            .find_index(feature)
            .is_none_or(|index| board.features[index].state == FeatureState::Blocked),
        _ => false,
    };
    let block_times = journal.iter().filter(is_active_block).map(|event| event.timestamp);
    let since: UnixMillis =
        block_times.chain(state.last_reviewer_activity()).max().unwrap_or_default();

    let summaries = summarize_sessions(journal);
    if summaries.iter().all(|session| session.ended_at < since) {
        return count_stalled_iterations(journal, board, since);
    }
    list_session_attempts(state, &summaries, since)
        .iter()
        .rev()
        .take_while(|attempt| !attempt.has_finished_feature)
        .count()
}

/// Counts loop iterations when no hook reports sessions. An iteration is a commit between two calls
/// of `next` that select the same feature.
fn count_stalled_iterations(journal: &EventLog, board: &Board, since: UnixMillis) -> usize {
    let (NextFeature::Active(index) | NextFeature::Ready(index)) = board.next else { return 0 };

    let mut commits = HashSet::new();
    for event in journal.iter().rev().take_while(|event| event.timestamp >= since) {
        match &event.kind {
            JournalEventKind::FeatureSelected { feature, .. }
                if *feature != board.features[index].id =>
            {
                break;
            }
            JournalEventKind::FeatureSelected { commit, .. } => _ = commits.insert(commit),
            _ => {}
        }
    }
    commits.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::test_fixtures::{add_feature_stamp, build_test_board, build_test_state};
    use crate::stamps::record::StampVerdict;

    #[test]
    fn next_feature_skips_rejected_blocked_and_waiting_features() {
        let build_none_ready = |reason: &str| NextFeature::NoneReady(reason.into());
        for (features, rejected_index, expected) in [
            ("A:todo B:active", None, NextFeature::Active(1)),
            ("A:todo:B B:todo", None, NextFeature::Ready(1)),
            ("A:done B:todo:A", None, NextFeature::Ready(1)),
            ("A:active B:todo", Some(0), NextFeature::Ready(1)),
            ("A:done B:dropped", None, NextFeature::AllDone),
            ("A:todo", Some(0), build_none_ready("A was rejected")),
            ("A:blocked B:todo:A", None, build_none_ready("A is blocked, B waits for A")),
            ("", None, build_none_ready("the list has no features")),
        ] {
            let mut state = build_test_state(features);
            if let Some(index) = rejected_index {
                add_feature_stamp(&mut state, index, StampVerdict::Reject);
            }
            assert_eq!(build_test_board(&state).next, expected, "{features}");
        }
    }
}
