//! Builds the project report from a snapshot.

use std::sync::Arc;

use super::health::collect_health_issues;
use super::report::{ConfigStatus, OpenRequest, ProgressLogSummary, ProjectReport};
use super::snapshot::{ProjectSnapshot, ProjectState};
use crate::audit::detectors::{compute_findings, list_unexamined_files};
use crate::audit::leftovers::find_leftovers;
use crate::guard::status::compute_guard_status;
use crate::monitor::activity::build_activity_feed;
use crate::monitor::agent_state::build_agent_statuses;
use crate::monitor::messages::{build_note_statuses, list_open_requests};
use crate::monitor::notifications::collect_notifications;
use crate::monitor::sessions::summarize_sessions;
use crate::plan::lookup::split_plan_id;
use crate::progress_log::log::LogSection;
use crate::stamps::precedence::derive_approval;
use crate::stamps::subjects::build_record_statuses;
use crate::stamps::subjects::plan::find_effective_plan_record;
use crate::stamps::subjects::session::find_effective_session_record;
use crate::workflow::board::{AttentionReason, Board, build_board_with_attribution};
use crate::workflow::conditions::checklist::evaluate_startup_checklist;
use crate::workflow::conditions::exit_conditions::evaluate_exit_conditions;
use crate::workflow::plan_status::{ListStatus, build_plan_statuses};

/// Computes the board, conditions, findings and health issues of `snapshot`.
pub fn build_report(snapshot: &ProjectSnapshot) -> ProjectReport {
    let state = &*snapshot.state;
    let tree = snapshot.tree.as_ready();
    let history = snapshot.history.as_ready();

    let requests = list_open_requests(state);
    let running_key = snapshot.running_check.as_ref().map(|(key, _)| key);
    let board =
        build_board_with_attribution(state, tree, snapshot.attribution.as_ready(), running_key)
            .map(|board| attach_costs(attach_requests(board, &requests), snapshot));
    // A stale board is for display only; no result is computed from it.
    let current_board = board.as_ref().filter(|board| !board.is_stale);
    let sessions = summarize_sessions(&state.current_worktree.journal);
    let guard = compute_guard_status(state, snapshot.clock.now);
    let leftovers = history
        .zip(tree)
        .map_or_else(Vec::new, |(history, tree)| find_leftovers(state, tree, &history.review));
    let exit_conditions = evaluate_exit_conditions(snapshot, &leftovers);
    let (records, stamps) = build_record_statuses(state, board.as_ref(), tree);
    let findings = compute_findings(snapshot, current_board, &sessions, stamps.missing);

    let report = ProjectReport {
        schema: 1,
        agents: build_agent_statuses(state, &requests, snapshot.clock.now),
        list: build_list_status(state, current_board),
        plans: build_plan_statuses(state, history.map(|history| &history.review)),
        counts: current_board.map(|board| board.counts),
        features: current_board.map(|board| board.features.clone()),
        wip: current_board.map(|board| board.wip),
        completion_counts: current_board.map(|board| board.completion),
        progress: summarize_progress_log(state),
        baseline: history
            .map(|history| &history.baselines)
            .or(snapshot.baselines.as_ref())
            .cloned()
            .unwrap_or_default(),
        checklist: evaluate_startup_checklist(snapshot, current_board, &guard),
        is_clean: exit_conditions.iter().all(|row| row.state.is_satisfied()),
        exit_conditions,
        stamps,
        guard,
        config: ConfigStatus {
            parse_error: state.settings.parse_error.clone(),
            pending: state.settings.has_pending_changes,
        },
        fingerprint: tree.map(|tree| tree.fingerprint.clone()),
        plan_approval: derive_approval(
            current_board.and_then(|board| find_effective_plan_record(&state.ledger, &board.list)),
            true,
        ),
        session_approval: derive_approval(
            tree.and_then(|tree| find_effective_session_record(&state.ledger, &tree.fingerprint)),
            true,
        ),
        uncommitted: tree
            .iter()
            .flat_map(|tree| &tree.uncommitted)
            .map(|change| change.path.clone())
            .collect(),
        health_issues: Vec::new(),
        requests,
        notes: build_note_statuses(&state.current_worktree),
        persistent_notes: state.current_worktree.inbox.persistent_notes.clone(),
        notifications: Vec::new(),
        pause: state.current_worktree.inbox.pause.clone(),
        leftovers,
        read_errors: findings.read_errors().to_vec(),
        not_examined: history
            .map_or_else(Vec::new, |history| list_unexamined_files(&history.review)),
        findings,
        board,
        records,
        sessions,
        activity: build_activity_feed(snapshot),
    };
    // Health issues and notifications are derived from the rest of the report.
    let report = ProjectReport { health_issues: collect_health_issues(state, &report), ..report };
    ProjectReport { notifications: collect_notifications(state, &report), ..report }
}

fn attach_requests(mut board: Board, requests: &[OpenRequest]) -> Board {
    for request in
        requests.iter().filter(|request| request.worktree.is_none() && request.plan_id.is_none())
    {
        if let Some(index) = request.subject.feature_id().and_then(|id| board.find_index(id)) {
            Arc::make_mut(&mut board.features)[index].attention_reason =
                Some(AttentionReason::OpenRequest(request.text.clone()));
        }
    }
    board
}

fn attach_costs(mut board: Board, snapshot: &ProjectSnapshot) -> Board {
    let usage_log = &snapshot.state.current_worktree.usage;
    if !usage_log.features.is_empty() && usage_log.plan.matches(&board.list) {
        for status in Arc::make_mut(&mut board.features) {
            status.usage =
                usage_log.features.get(&status.id).map(|usage| usage.totals_at(snapshot.clock.now));
        }
    }
    board
}

fn build_list_status(state: &ProjectState, board: Option<&Board>) -> ListStatus {
    ListStatus {
        path: state.list.path.clone(),
        format: state.list.path.as_ref().map(|_| state.list.format.name),
        tag: state.list.plan_id().and_then(|plan_id| split_plan_id(plan_id).1).map(str::to_owned),
        parse_error: state.list.parse_error.clone(),
        selection_reason: state.list.selection_reason.map_or("", |reason| reason.into_str()),
        alternative_paths: state.list.alternative_paths.clone(),
        warnings: board.map_or_else(Vec::new, |board| board.list.warnings.clone()),
    }
}

fn summarize_progress_log(state: &ProjectState) -> ProgressLogSummary {
    let get_section = |kind| state.logs.section(kind).map(str::to_owned);
    match (&state.logs.main, &state.logs.read_failure) {
        (Some(log), _) => ProgressLogSummary {
            path: Some(log.path.clone()),
            entries: Some(log.entries.len()),
            newest: log.newest_entry().map(|entry| entry.heading.clone()),
            next_step: get_section(LogSection::NextStep),
            blockers: get_section(LogSection::Blockers),
            verification: get_section(LogSection::Verification),
            files: get_section(LogSection::Files),
            parse_error: log.parse_error.clone(),
        },
        (None, Some((path, parse_error))) => ProgressLogSummary {
            path: Some(path.clone()),
            parse_error: Some(parse_error.clone()),
            ..ProgressLogSummary::default()
        },
        (None, None) => ProgressLogSummary::default(),
    }
}
