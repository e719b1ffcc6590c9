//! `export pr`: a pull request summary of at most 40 lines.

use std::collections::HashSet;

use super::markdown::{
    export_markdown, format_attention_list, format_markdown_section, format_reported_suffix,
    print_markdown, sanitize_and_truncate, sanitize_markdown,
};
use crate::audit::review_queue::{ReviewQueue, build_review_queue, find_done_before_baseline};
use crate::cli::commands::audit::{GateEvaluation, evaluate_gate};
use crate::cli::context::{CommandContext, ExitStatus};
use crate::error::Result;
use crate::project::loader::{complete_snapshot, load_state_and_tree};
use crate::project::report::ProjectReport;
use crate::project::report_builder::build_report;
use crate::project::snapshot::ProjectSnapshot;
use crate::proof::evidence::FailToPass;
use crate::stamps::gate::select_counted_records;
use crate::util::text;
use crate::workflow::board::{ApprovalState, FeatureStatus};
use crate::workflow::conditions::condition::{Condition, ConditionState};

const MAX_SUMMARY_LINES: usize = 40;
const MAX_ATTENTION_LINES: usize = 8;

/// Prints the summary. With `base`, it includes the gate's verdict and shows only the stamps that
/// the gate counts.
pub fn export_pr_summary(context: &CommandContext, base: Option<&str>) -> Result<ExitStatus> {
    let Some(base) = base else {
        return export_markdown(context, |snapshot, report, queue| {
            format_pr_summary(snapshot, report, queue, None)
        });
    };
    let gate = evaluate_gate(&context.workspace, base)?;

    let mut workspace = context.workspace.clone();
    if workspace.since_commit.is_none()
        && let Some(head) = workspace.git.resolve_commit("HEAD")?
        && let Some(merge_base) = workspace.git.merge_base(&gate.base_commit, &head)?
    {
        workspace = workspace.with_baseline(&merge_base);
    }

    let (mut state, tree) = load_state_and_tree(&workspace);
    state.workflow.ledger = select_counted_records(&gate.inputs);
    let snapshot = complete_snapshot(&workspace, state, tree);
    let report = build_report(&snapshot);
    let queue = build_review_queue(&snapshot, &report);
    print_markdown(context, &format_pr_summary(&snapshot, &report, &queue, Some(&gate)))
}

/// Formats the gate's verdict and the conditions that do not hold, followed by a blank line.
fn format_gate(gate: &GateEvaluation) -> String {
    let unmet_rows = gate.conditions.partial_value().iter().filter(|row| !row.state.is_satisfied());
    let lines: String = unmet_rows
        .map(|row| {
            format!(
                "\n- {} {}: {}",
                row.state.glyph(),
                row.id,
                sanitize_and_truncate(&row.detail, 300)
            )
        })
        .collect();
    format!("{}.{lines}\n\n", sanitize_markdown(&gate.format_headline()))
}

fn format_pr_summary(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    queue: &ReviewQueue,
    gate: Option<&GateEvaluation>,
) -> String {
    let format_summary_line = |index: usize| {
        queue.summary.get(index).map_or_else(String::new, |entry| sanitize_markdown(&entry.1))
    };
    let unexamined = match report.not_examined.len() {
        0 => String::new(),
        file_count => format!(" Not fully examined: {}.", text::format_count(file_count, "file")),
    };
    let opening = format!(
        "{}{} {}{unexamined} Session stamp on this tree: {}.",
        gate.map(format_gate).unwrap_or_default(),
        format_summary_line(0),
        format_summary_line(1),
        report.session_approval
    );

    let conditions: Vec<String> =
        report.exit_conditions.iter().map(format_condition_item).collect();

    let header = opening
        + &format_markdown_section(
            "Needs attention",
            &format_attention_list(report, queue, MAX_ATTENTION_LINES),
        );
    let footer = format_markdown_section(
        &format!("Clean exit: {}", if report.is_clean { "yes" } else { "no" }),
        &conditions,
    );

    // The table gets the remaining lines, minus its heading.
    let max_rows = MAX_SUMMARY_LINES - header.lines().count() - footer.lines().count() - 4;
    [
        header,
        format_markdown_section(
            "Features",
            &format_pr_feature_table(snapshot, report, queue, max_rows),
        ),
        footer,
    ]
    .concat()
}

fn format_condition_item(row: &Condition) -> String {
    // The detail of a waived row already includes its state.
    let detail = match row.state {
        ConditionState::Waived => sanitize_and_truncate(&row.detail, 100),
        state => format!("{state}, {}", sanitize_and_truncate(&row.detail, 100)),
    };
    format!(
        "- {} {}: {detail}{}",
        row.state.glyph(),
        row.id,
        format_reported_suffix(row.is_externally_reported)
    )
}

fn format_pr_feature_table(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    queue: &ReviewQueue,
    max_rows: usize,
) -> Vec<String> {
    let Some(all_features) = &report.features else {
        return vec!["Not known: the list does not read.".to_owned()];
    };
    let pending_indexes = queue.features.iter().map(|risk| risk.index);
    let stamped_indexes =
        queue.stamped_indexes.iter().copied().chain(find_done_before_baseline(snapshot, report));
    let mut seen_indexes = HashSet::new();
    let indexes =
        pending_indexes.chain(stamped_indexes).filter(|index| seen_indexes.insert(*index));
    let mut features: Vec<&FeatureStatus> =
        indexes.filter_map(|index| all_features.get(index)).collect();
    if features.is_empty() {
        return Vec::new();
    }

    let omitted =
        features.split_off(if features.len() > max_rows { max_rows - 1 } else { features.len() });

    let mut lines = vec!["| Feature | Proof | Stamp |\n|---|---|---|".to_owned()];
    lines.extend(features.into_iter().map(format_feature_row));
    if !omitted.is_empty() {
        let approved =
            omitted.iter().filter(|status| status.approval == ApprovalState::Approved).count();
        lines.push(format!("| and {} more | | {approved} approved |", omitted.len()));
    }
    lines
}

fn format_feature_row(status: &FeatureStatus) -> String {
    format!(
        "| {} {} | {} | {} |",
        sanitize_and_truncate(&status.id, 30),
        sanitize_and_truncate(&status.title, 70),
        format_proof_cell(status),
        status.approval
    )
}

fn format_proof_cell(status: &FeatureStatus) -> String {
    let proof = status.proof.as_deref();
    let tests = proof.filter(|proof| !proof.tests.is_empty()).map(|proof| {
        format!(
            ", {}{}",
            text::format_count(proof.tests.len(), "test"),
            if proof.is_guess() { " by a guess" } else { "" }
        )
    });
    let fail_to_pass_suffix = match proof.and_then(|proof| proof.fail_to_pass) {
        Some(FailToPass::Yes) => ", fails without the work",
        Some(FailToPass::No) => ", passes without the work",
        _ => "",
    };
    format!(
        "{}{}{fail_to_pass_suffix}{}",
        status.verification,
        tests.unwrap_or_default(),
        format_reported_suffix(status.is_externally_reported)
    )
}
