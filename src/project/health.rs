//! Detects health issues: current problems that need the user's attention, as opposed to findings
//! in the agent's work.

use serde::Serialize;

use super::report::ProjectReport;
use super::snapshot::ProjectState;
use crate::audit::finding::FindingLevel;
use crate::checks::definition::{CheckOutcome, CheckResult};
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::history::baseline::BaselineSource;
use crate::monitor::journal::StopOutcome;
use crate::monitor::sessions::is_dirty_exit;
use crate::stamps::record::{Ledger, RecordError};
use crate::util::paths::{CONFIG_FILE, LEDGER_FILE};
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::workflow::conditions::condition::ConditionId;
use crate::workflow::rules::find_active_violations;

/// A current problem with the project's state, and its fix.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HealthIssue {
    pub kind: HealthIssueKind,
    pub detail: String,
    pub fix: String,
}

/// The component that a health issue concerns.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum HealthIssueKind {
    Ledger,
    Guard,
    Store,
    Config,
    List,
    Log,
    Baseline,
    #[strum(transparent)]
    Rule(WorkflowRule),
}

impl Serialize for HealthIssueKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A violation of one workflow rule by the features in `feature_ids`.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleViolation {
    pub rule: WorkflowRule,
    pub mode: RuleMode,
    pub feature_ids: Vec<String>,
    pub detail: String,
    pub fix: String,
}

/// Collects the issues of the ledger, guard, stores, config, list, rules, log and baseline.
pub fn collect_health_issues(state: &ProjectState, report: &ProjectReport) -> Vec<HealthIssue> {
    let mut issues = check_ledger_health(&state.ledger, report.stamps.missing);
    issues.extend(
        report
            .guard
            .errors
            .first()
            .map(|error| create_health_issue(HealthIssueKind::Guard, &error.cause, &error.fix)),
    );
    issues.extend(
        state
            .store_errors
            .iter()
            .map(|error| create_health_issue(HealthIssueKind::Store, &error.message, &error.fix)),
    );
    issues.extend(check_config_health(state));

    if let (Some(path), None, Some(parse_error)) =
        (&state.list.path, &state.list.list, &state.list.parse_error)
    {
        issues.push(create_health_issue(
            HealthIssueKind::List,
            format!("{path}: {parse_error}"),
            "The workflow rules are suspended until it reads again.",
        ));
    }

    for violation in report
        .board
        .iter()
        .filter(|board| !board.is_stale)
        .flat_map(|board| find_active_violations(state, board))
    {
        let detail =
            violation.detail + if violation.mode == RuleMode::Warn { " (warning)" } else { "" };
        issues.push(create_health_issue(
            HealthIssueKind::Rule(violation.rule),
            detail,
            violation.fix,
        ));
    }
    issues.extend(detect_dirty_exit(state, report).or_else(|| detect_unlogged_session(state)));

    // A project that never had a baseline has not lost it.
    let baseline = &report.baseline.review;
    if let Some(read_error) =
        baseline.read_error.as_ref().filter(|_| baseline.source != BaselineSource::None)
    {
        issues.push(create_health_issue(
            HealthIssueKind::Baseline,
            "the review baseline is lost",
            format!("Nothing can be audited: {read_error}"),
        ));
    }
    issues
}

fn create_health_issue(
    kind: HealthIssueKind,
    detail: impl Into<String>,
    fix: impl Into<String>,
) -> HealthIssue {
    HealthIssue { kind, detail: detail.into(), fix: fix.into() }
}

fn check_config_health(state: &ProjectState) -> Option<HealthIssue> {
    let (detail, fix) = match &state.settings.parse_error {
        Some(parse_error) => (
            format!("{}: {parse_error}", CONFIG_FILE),
            "The workflow rules are suspended until it is mended; paths stay protected.",
        ),
        None if state.settings.has_pending_changes => (
            "the config differs from the one that you accepted".to_owned(),
            "The accepted one still rules. Read the change and accept it: press a in the cockpit, \
             or run `countersign init`.",
        ),
        None => return None,
    };
    Some(create_health_issue(HealthIssueKind::Config, detail, fix))
}

/// Returns whether the condition or alert `unmet` has been resolved since `stopped_at`, so that
/// later edits do not raise its health issue again.
fn is_condition_fixed(
    state: &ProjectState,
    report: &ProjectReport,
    unmet: &str,
    stopped_at: UnixMillis,
) -> bool {
    let Some(row) = report.exit_conditions.iter().find(|row| row.id.to_string() == unmet) else {
        let mut alerts = report
            .findings
            .partial_value()
            .iter()
            .filter(|finding| finding.level == FindingLevel::Alert);
        return alerts.all(|alert| alert.kind.name != unmet);
    };

    let is_later_pass = |result: &CheckResult| {
        result.outcome == CheckOutcome::Pass
            && result.changed_during_run.is_empty()
            && result.timestamp > stopped_at
    };
    let later_start =
        state.current_worktree.session_start.as_ref().filter(|start| start.timestamp > stopped_at);
    let is_logged = later_start.is_some_and(|start| {
        start.unlogged_paths.is_empty() || start.log_digest != state.logs.digest()
    });

    row.state.is_satisfied()
        || row.result.as_ref().is_some_and(is_later_pass)
        || row.id == ConditionId::Progress && is_logged
}

fn detect_dirty_exit(state: &ProjectState, report: &ProjectReport) -> Option<HealthIssue> {
    // A session whose stop was blocked is still running, and an unevaluated stop has no outcome.
    let ended_sessions = report.sessions.iter().filter(|session| {
        matches!(session.last_stop, Some((StopOutcome::Clean | StopOutcome::Dirty, _)))
    });
    let last_session = ended_sessions.max_by_key(|session| session.ended_at)?;
    let (outcome, unmet) = last_session.last_stop.as_ref()?;

    let stopped_at = last_session.stopped_at?;
    let unmet = unmet.iter().map(String::as_str);
    let unmet: Vec<&str> =
        unmet.filter(|name| !is_condition_fixed(state, report, name, stopped_at)).collect();

    (is_dirty_exit(*outcome) && !report.is_clean && !unmet.is_empty()).then(|| {
        let detail = format!("dirty exit: a session stopped with {} unmet", unmet.join(", "));
        create_health_issue(
            HealthIssueKind::Rule(WorkflowRule::CleanExit),
            detail,
            "See the clean-exit rows, and leave the next session a note.",
        )
    })
}

/// Reports work that an earlier session left unlogged. A new session is not responsible for that
/// work, so nothing else would report it.
fn detect_unlogged_session(state: &ProjectState) -> Option<HealthIssue> {
    let start = state.current_worktree.session_start.as_ref().filter(|start| {
        !start.unlogged_paths.is_empty() && start.log_digest == state.logs.digest()
    })?;
    let detail = format!(
        "an earlier session left no entry for {}",
        text::join_truncated(&start.unlogged_paths, 3)
    );
    Some(create_health_issue(
        HealthIssueKind::Log,
        detail,
        "The next entry in the progress log should tell of it.",
    ))
}

/// Returns one issue per kind of ledger corruption. `missing_count` is the number of this branch's
/// stamps that exist only in the reviewer's store.
pub fn check_ledger_health(ledger: &Ledger, missing_count: usize) -> Vec<HealthIssue> {
    let mut issues = Vec::new();
    let mut add_issue = |detail: String, fix: &str| {
        issues.push(create_health_issue(HealthIssueKind::Ledger, detail, fix))
    };

    if let Some(message) = &ledger.error_message {
        add_issue(message.clone(), "Restore the file, or run `countersign repair`.");
    }

    if let Some(first) = ledger.invalid_lines.first() {
        let fix = match first.error {
            RecordError::NewerFormat(_) => "It grants nothing here. Upgrade countersign.",
            RecordError::UntrustedKey { .. } => {
                "It grants nothing. If that is a teammate's key, run `countersign trust`; if not, \
                 `countersign repair` sets it aside."
            }
            _ => "It grants nothing. `countersign repair` sets such lines aside.",
        };

        let more_suffix = if ledger.invalid_lines.len() > 1 {
            format!(", and {} more", ledger.invalid_lines.len() - 1)
        } else {
            String::new()
        };
        add_issue(
            format!("{} line {}: {}{more_suffix}", LEDGER_FILE, first.line_number, first.error),
            fix,
        );
    }

    if let Some(first) = ledger.invalid_store_lines.first() {
        add_issue(
            format!(
                "line {} of your own copy of the stamps is damaged: {}",
                first.line_number, first.error
            ),
            "It may have been a rejection, so no approval counts meanwhile. Run `countersign \
             repair`, then stamp again what it said.",
        );
    }

    if missing_count > 0 {
        add_issue(
            format!(
                "{} made on this branch missing from {}",
                text::format_count(missing_count, "stamp"),
                LEDGER_FILE
            ),
            "They still hold here, but not in CI. `countersign repair` brings them back.",
        );
    }

    issues
}
