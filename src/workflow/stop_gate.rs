//! The stop gate: blocks a stop once and lists the fixes. It never blocks an agent that is waiting
//! for the reviewer.

use std::collections::HashSet;

use super::authorship::{SessionAuthorship, determine_authorship};
use super::conditions::condition::{Condition, ConditionId, ConditionState};
use super::conditions::progress::SessionProgress;
use crate::audit::detectors::approved_broken::KIND;
use crate::audit::finding::{Finding, FindingLevel};
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::monitor::activity::SessionSummary;
use crate::monitor::journal::{FileChangeTime, StopOutcome, ToolCallCategory};
use crate::plan::feature::FeatureState;
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::FeatureSet;
use crate::project::report::ProjectReport;
use crate::project::snapshot::ProjectSnapshot;

/// The circumstances of a session's attempt to stop.
pub struct StopContext<'a> {
    pub session_id: &'a str,
    /// Whether the session's client supports blocking a stop.
    pub can_block: bool,
    /// Whether the session is only waiting for background tasks, which may be the checks.
    pub has_background_tasks: bool,
    pub was_just_blocked: bool,
    /// The block keys for which this session was already blocked.
    pub already_blocked_for: &'a [String],
    /// When each file that differs from the session baseline last changed.
    pub change_times: &'a [FileChangeTime],
}

/// The stop gate's decision and its reasons.
pub struct StopVerdict<'a> {
    pub outcome: StopOutcome,
    /// The conditions that this session left unmet and can fix.
    pub unmet_conditions: Vec<&'a Condition>,
    /// The regressions of approved features, and the alerts that this session caused.
    pub alerts: Vec<&'a Finding>,
    /// Keys that each block a session once: one per feature claimed done, and one per alert.
    pub block_keys: Vec<String>,
}

/// Decides whether the session described by `context` may stop.
pub fn evaluate_stop_gate<'a>(
    snapshot: &ProjectSnapshot,
    report: &'a ProjectReport,
    context: &StopContext,
) -> StopVerdict<'a> {
    let state = &*snapshot.state;
    let changed_paths = collect_session_paths(snapshot);

    let unmet_conditions: Vec<&Condition> = report
        .exit_conditions
        .iter()
        .filter(|condition| is_fixable_by_agent(snapshot, report, condition, &changed_paths))
        .collect();
    let is_by_other_session = |categories: &[ToolCallCategory]| {
        is_from_other_session(&report.sessions, context.session_id, categories)
    };
    let mut block_keys = if is_by_other_session(&[ToolCallCategory::MayFinishFeature]) {
        Vec::new()
    } else {
        list_newly_done_hashes(snapshot)
    };

    let alerts = find_session_alerts(snapshot, report);
    block_keys
        .extend(alerts.iter().filter(|_| !changed_paths.is_empty()).map(|alert| alert.cause_key()));

    let mode = state.settings.config.rules.mode(WorkflowRule::CleanExit);
    let is_suspended = state.settings.parse_error.is_some() || state.list.list.is_none();
    let may_block = match mode {
        RuleMode::Always => !context.was_just_blocked,
        RuleMode::Enforce => {
            block_keys.iter().any(|key| !context.already_blocked_for.contains(key))
        }
        RuleMode::Warn | RuleMode::Off => false,
    };
    let may_be_author = match determine_authorship(state, context.session_id, context.change_times)
    {
        SessionAuthorship::Wrote => true,
        SessionAuthorship::ReadOnly => false,
        SessionAuthorship::Unobserved => {
            !is_by_other_session(&[ToolCallCategory::Edit, ToolCallCategory::MayWrite])
        }
    };
    // `always` also blocks a session that changed nothing, unless another session left it dirty.
    let other_sessions = report.sessions.iter().filter(|other| other.id != context.session_id);
    let mut stop_outcomes = other_sessions.filter_map(|other| Some(other.last_stop.as_ref()?.0));
    let last_evaluated =
        stop_outcomes.rfind(|outcome| matches!(outcome, StopOutcome::Clean | StopOutcome::Dirty));
    let is_inherited = last_evaluated == Some(StopOutcome::Dirty);
    let has_worked = (!changed_paths.is_empty()
        || !block_keys.is_empty()
        || mode == RuleMode::Always && !is_inherited)
        && may_be_author;
    // The session is not waiting on a request that predates it.
    let has_open_request =
        report.requests.iter().filter(|request| request.worktree.is_none()).any(|request| {
            state
                .current_worktree
                .session_start
                .as_ref()
                .is_none_or(|start| request.timestamp >= start.timestamp)
        });

    let outcome = if report.pause.is_some() || has_open_request {
        StopOutcome::Waiting
    } else if report.is_clean && alerts.is_empty() {
        StopOutcome::Clean
    } else if unmet_conditions.is_empty() && alerts.is_empty()
        || !has_worked
        || context.has_background_tasks
        || mode == RuleMode::Off
    {
        StopOutcome::NotEvaluated
    } else if may_block && context.can_block && !is_suspended {
        StopOutcome::Blocked
    } else {
        StopOutcome::Dirty
    };
    // Conditions left unmet by a stop with background tasks are reported once the session is idle.
    let is_report_suppressed =
        context.has_background_tasks && (!has_worked || mode == RuleMode::Off);
    let (unmet_conditions, alerts) =
        if is_report_suppressed { Default::default() } else { (unmet_conditions, alerts) };
    StopVerdict { outcome, unmet_conditions, alerts, block_keys }
}

/// Returns the paths that this session changed, or none without history, so the gate fails open.
fn collect_session_paths(snapshot: &ProjectSnapshot) -> HashSet<&str> {
    let Some(history) = snapshot.history.as_ready() else { return HashSet::new() };

    let state = &*snapshot.state;
    let baseline = &history.baselines.session;
    let session = SessionProgress { state, baseline, changes: &history.session };
    session.session_changes().map(|change| change.path.as_str()).collect()
}

/// Returns the alerts on this session's changes, and the regressions of approved features.
pub fn find_session_alerts<'a>(
    snapshot: &ProjectSnapshot,
    report: &'a ProjectReport,
) -> Vec<&'a Finding> {
    let changed_paths = collect_session_paths(snapshot);
    let mut commits = HashSet::new();
    if let Some(history) = snapshot.history.as_ready() {
        let baseline = &history.baselines.session;
        let commit_ids =
            history.review.revisions.iter().rev().filter_map(|revision| revision.commit_id());
        commits.extend(commit_ids.take_while(|id| Some(*id) != baseline.commit.as_ref()));
    }

    let is_session_alert = |finding: &&Finding| match &finding.commit {
        _ if finding.kind == KIND => true,
        _ if finding.level != FindingLevel::Alert || finding.paths.is_empty() => false,
        Some(commit) => commits.contains(commit),
        None => finding.paths.iter().any(|path| changed_paths.contains(path.as_str())),
    };
    report.findings.partial_value().iter().filter(is_session_alert).collect()
}

fn is_fixable_by_agent(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    condition: &Condition,
    changed_paths: &HashSet<&str>,
) -> bool {
    let has_session_leftover = || {
        report.leftovers.iter().any(|leftover| {
            !leftover.kind.is_warning_only() && changed_paths.contains(leftover.path.as_str())
        })
    };

    match (condition.id, condition.state) {
        (_, state) if state.is_satisfied() => false,
        (ConditionId::Artifacts, state) => state == ConditionState::Fail && has_session_leftover(),
        (ConditionId::Progress, state) => state == ConditionState::Fail,
        // Only the reviewer can resolve a missing command, unaccepted script or missing probe.
        (id, ConditionState::Unknown) => {
            let may_run = id != ConditionId::Startup || snapshot.state.is_startup_accepted;
            condition.check.is_some()
                && condition.result.is_none()
                && snapshot.tree.as_ready().is_some()
                && may_run
        }
        _ => condition.check.is_some(),
    }
}

/// Returns whether a concurrent session made a call in `categories` and session `id` made none.
fn is_from_other_session(
    sessions: &[SessionSummary],
    id: &str,
    categories: &[ToolCallCategory],
) -> bool {
    let Some(current) = sessions.iter().rfind(|session| session.id == id) else { return false };
    let has_matching_call = |session: &SessionSummary| {
        categories.iter().any(|category| session.call_categories.contains(category))
    };
    !has_matching_call(current)
        && sessions.iter().any(|other| {
            other.id != id && other.ended_at > current.started_at && has_matching_call(other)
        })
}

/// Returns the features that were done at the session baseline, according to the git history.
fn find_done_at_baseline(snapshot: &ProjectSnapshot) -> Option<FeatureSet> {
    snapshot
        .history
        .as_ready()?
        .session
        .list_at_start
        .as_deref()
        .map(FeatureSet::from_done_features)
}
fn list_newly_done_hashes(snapshot: &ProjectSnapshot) -> Vec<String> {
    let Some(list) = &snapshot.state.list.list else { return Vec::new() };
    let session_start = snapshot.state.current_worktree.session_start.as_ref();
    let done_at_start = session_start
        .and_then(|start| start.done_features.clone())
        .or_else(|| find_done_at_baseline(snapshot))
        .unwrap_or_default();

    let features = list.iter().zip(done_at_start.membership_mask(&FeatureIndex::new(list)));
    let newly_done =
        features.filter(|(feature, was_done)| feature.state == FeatureState::Done && !was_done);
    newly_done.map(|(feature, _)| feature.digest.as_short_str().to_owned()).collect()
}
