//! The `audit` and `gate` subcommands, which both report an `AuditOutcome`.

use serde_json::json;

use crate::audit::exit_status::{AuditOutcome, compute_audit_outcome, compute_gate_outcome};
use crate::audit::finding::{FindingLevel, UnexaminedFile};
use crate::audit::review::describe_skipped_list_versions;
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_conditions, print_json, print_line};
use crate::error::{Error, Result};
use crate::git::object_id::ObjectId;
use crate::history::History;
use crate::project::loader::load_report;
use crate::project::snapshot::{GateInputs, ProjectSnapshot};
use crate::project::workspace::Workspace;
use crate::stamps::gate::evaluate_gate_conditions;
use crate::stamps::gate::loader::load_gate_inputs;
use crate::util::read_error::Partial;
use crate::util::text;
use crate::workflow::conditions::condition::Condition;

const MAX_UNEXAMINED_PATHS: usize = 5;

/// Returns the history, or an error if the review baseline is unreadable. Without a baseline,
/// an empty result would be a false pass.
pub fn require_review_history(snapshot: &ProjectSnapshot) -> Result<&History> {
    let history = snapshot.history.require_ready()?;
    history
        .baselines
        .review
        .read_error
        .clone()
        .map_or(Ok(history), |read_error| Err(read_error.into()))
}

/// Prints the findings since the review baseline. Succeeds if there is no alert.
pub fn run_audit_command(context: &CommandContext) -> Result<ExitStatus> {
    let (snapshot, report) = load_report(&context.workspace);
    let outcome = compute_audit_outcome(&report.findings);
    let findings = report.findings.partial_value();
    let read_errors = report.findings.read_errors();

    if context.is_json {
        let skipped_versions =
            snapshot.history.as_ready().into_iter().flat_map(describe_skipped_list_versions);
        let skipped: Vec<String> =
            read_errors.iter().map(ToString::to_string).chain(skipped_versions).collect();
        return report_conclusion(
            context,
            &outcome,
            json!({
                "schema": 1,
                "baseline": report.baseline.review,
                "findings": findings,
                "skipped": skipped, "not_examined": report.not_examined,
            }),
        );
    }

    if let Ok(history) = require_review_history(&snapshot) {
        let commits = text::format_count(history.commit_count(), "commit");
        let alerts = text::format_count(report.alert_count(), "alert");
        print_line(format!("Since {}: {commits}, {alerts}.", report.baseline.review));
    }

    for finding in findings {
        let commit = finding.commit.as_ref().map_or("now", |commit| commit.short());
        print_line(format!(
            "{:<5} {} {:<17} {commit:<7} {}",
            finding.level, finding.id, finding.kind, finding.detail
        ));
        if let Some(location) =
            finding.format_location().filter(|_| finding.level == FindingLevel::Alert)
        {
            print_line(format!("      {location}: {}", finding.rationale.unwrap_or_default()));
            finding.hunk.iter().take(4).for_each(|line| print_line(format!("        {line}")));
        }
    }
    for note in snapshot.history.as_ready().into_iter().flat_map(describe_skipped_list_versions) {
        print_line(format!("Note: {note}"));
    }

    for UnexaminedFile { path, reason } in report.not_examined.iter().take(MAX_UNEXAMINED_PATHS) {
        print_line(format!("Not fully examined: {path}: {reason}"));
    }
    if let Some(omitted_count @ 1..) = report.not_examined.len().checked_sub(MAX_UNEXAMINED_PATHS) {
        print_line(format!("Not fully examined: {omitted_count} more, which --json lists"));
    }

    // Unless the audit failed, the first read error is returned as the command's error.
    for read_error in read_errors.iter().skip(usize::from(outcome != AuditOutcome::Fail)) {
        print_line(format!("Not examined: {read_error}"));
    }
    if outcome == AuditOutcome::Fail {
        print_line("Once you have looked at one, clear it with `countersign stamp finding ID`.");
    }
    report_conclusion(context, &outcome, json!({}))
}

/// Prints `report` under `--json`. An inconclusive `outcome` becomes an error that carries
/// `report` as its partial report.
fn report_conclusion(
    context: &CommandContext,
    outcome: &AuditOutcome,
    report: serde_json::Value,
) -> Result<ExitStatus> {
    if let AuditOutcome::Inconclusive(read_error) = outcome {
        return Err(Error { partial_report: Some(report), ..(*read_error).clone().into() });
    }
    if context.is_json {
        print_json(&report);
    }
    Ok(*outcome == AuditOutcome::Pass)
}

/// The gate's verdict against one base revision.
pub struct GateEvaluation {
    /// The base revision as the user wrote it.
    base_name: String,
    pub base_commit: ObjectId,
    pub inputs: GateInputs,
    pub conditions: Partial<Vec<Condition>>,
}

impl GateEvaluation {
    /// Formats the verdict as one line.
    pub fn format_headline(&self) -> String {
        let state = match compute_gate_outcome(&self.conditions) {
            AuditOutcome::Pass => "open",
            AuditOutcome::Fail => "closed",
            AuditOutcome::Inconclusive(_) => "not known",
        };
        format!("Gate against {} ({}): {state}", self.base_name, self.base_commit.short())
    }
}

/// Evaluates the gate against the revision `base_name`, for `gate` and `export pr --base`.
pub fn evaluate_gate(workspace: &Workspace, base_name: &str) -> Result<GateEvaluation> {
    workspace.require_repository()?;
    let base_commit = workspace.git.resolve_commit(base_name)?.ok_or_else(|| {
        Error::input(
            format!("the base {base_name} is not in this clone"),
            "Fetch it with its history: `git fetch --unshallow origin`, or `fetch-depth: 0` in \
             GitHub Actions.",
        )
    })?;
    let inputs = load_gate_inputs(workspace, &base_commit)?;
    let conditions = evaluate_gate_conditions(&inputs)?;
    Ok(GateEvaluation { base_name: base_name.to_owned(), base_commit, inputs, conditions })
}

/// Prints the gate's conditions against the revision `base_name`. Succeeds if the gate is open.
pub fn run_gate_command(context: &CommandContext, base_name: &str) -> Result<ExitStatus> {
    let evaluation = evaluate_gate(&context.workspace, base_name)?;
    let GateEvaluation { base_commit, inputs, conditions, .. } = &evaluation;
    let outcome = compute_gate_outcome(conditions);

    if !context.is_json {
        print_line(evaluation.format_headline());
        print_conditions(conditions.partial_value());
    }

    let is_open = outcome == AuditOutcome::Pass;
    report_conclusion(
        context,
        &outcome,
        json!({
            "schema": 1,
            "ok": is_open,
            "base": base_commit,
            "fingerprint": inputs.fingerprint,
            "conditions": conditions,
        }),
    )
}
