//! `export handoff`: a Markdown handoff built from the report, not from the agent's summary.

use super::markdown::{
    format_attention_list, format_finding_group, format_markdown_section, format_reported_suffix,
    sanitize_and_truncate, sanitize_markdown,
};
use crate::audit::review_queue::ReviewQueue;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::FeatureState;
use crate::project::report::ProjectReport;
use crate::project::snapshot::{ProjectSnapshot, ProjectState};
use crate::util::text;
use crate::workflow::board::FeatureStatus;
use crate::workflow::conditions::condition::ConditionId;

/// With the header and the summary, this many lines fill a 24-line screen.
const MAX_ATTENTION_LINES: usize = 10;

const FEATURE_STATE_GROUPS: [(&str, &[FeatureState]); 4] = [
    ("Done", &[FeatureState::Done]),
    ("In progress or blocked", &[FeatureState::Active, FeatureState::Blocked]),
    ("Not started", &[FeatureState::Todo]),
    ("Dropped or unknown", &[FeatureState::Dropped, FeatureState::Unknown]),
];

/// Formats the handoff document as Markdown.
pub fn format_handoff(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    queue: &ReviewQueue,
) -> String {
    let summary: String =
        queue.summary.iter().map(|(_, line)| format!("\n- {}", sanitize_markdown(line))).collect();
    let clean_label = if report.is_clean { "yes" } else { "no" };
    let sections = [
        format!("{}\n{summary}", format_handoff_header(snapshot, report)),
        format_markdown_section(
            "Needs attention",
            &format_attention_list(report, queue, MAX_ATTENTION_LINES),
        ),
        format_markdown_section("Next step", &format_next_step(report)),
        format_markdown_section("Blockers", &format_blockers(&snapshot.state, report)),
        format_markdown_section(
            &format!("Clean exit: {clean_label}"),
            &format_condition_table(report),
        ),
        format_feature_tables(report),
        format_markdown_section("Findings", &format_finding_list(report, queue)),
    ];
    sections.concat()
}

fn format_handoff_header(snapshot: &ProjectSnapshot, report: &ProjectReport) -> String {
    let state = &snapshot.state;
    let branch = sanitize_markdown(state.branch().unwrap_or("(detached)"));
    let head = state.head().map_or("no commit", |head| head.short());
    let now = snapshot.clock.format_full(snapshot.clock.now);
    let baseline = sanitize_markdown(&report.baseline.review.to_string());

    format!(
        "# Handoff: {}\n\nBranch {branch} at {head}, {now}. Review baseline: {baseline}. Session \
         stamp on this tree: {}.",
        sanitize_markdown(&state.name),
        report.session_approval
    )
}

fn format_feature_tables(report: &ProjectReport) -> String {
    const TABLE_HEADER: &str =
        "| Id | Feature | Claimed | Verified | Approval |\n|---|---|---|---|---|";

    let Some(features) = &report.features else {
        let reason = report.list.parse_error.as_ref().map(ToString::to_string).unwrap_or_default();
        return format_markdown_section(
            "Features",
            &[format!("Not known: {}.", sanitize_markdown(&reason))],
        );
    };

    let mut sections = String::new();
    for (title, states) in FEATURE_STATE_GROUPS {
        let group_features = features.iter().filter(|status| states.contains(&status.state));
        let mut rows: Vec<String> = group_features.map(format_feature_row).collect();
        let title = format!("{title} ({})", rows.len());

        // An empty group is informative and is shown, except for the dropped group.
        if !rows.is_empty() {
            rows.insert(0, TABLE_HEADER.to_owned());
        } else if states.contains(&FeatureState::Dropped) {
            continue;
        }
        sections += &format_markdown_section(&title, &rows);
    }
    sections
}

fn format_feature_row(status: &FeatureStatus) -> String {
    let id = sanitize_markdown(&status.id);
    let title = sanitize_and_truncate(&status.title, 140);
    let verified =
        format!("{}{}", status.verification, format_reported_suffix(status.is_externally_reported));

    format!("| {id} | {title} | {} | {verified} | {} |", status.state, status.approval)
}

fn format_condition_table(report: &ProjectReport) -> Vec<String> {
    let mut lines = vec!["| Condition | State | Detail |\n|---|---|---|".to_owned()];
    for row in &report.exit_conditions {
        let detail =
            sanitize_markdown(&row.detail) + format_reported_suffix(row.is_externally_reported);
        lines.push(format!("| {} | {} | {detail} |", row.id, row.state));
    }

    if !report.uncommitted.is_empty() {
        lines.push(format!(
            "\nUncommitted: {}.",
            sanitize_markdown(&text::join_truncated(&report.uncommitted, 10))
        ));
    }
    lines
}

/// Formats one line per group of findings; `audit` lists them individually.
fn format_finding_list(report: &ProjectReport, queue: &ReviewQueue) -> Vec<String> {
    let health_lines = report
        .health_issues
        .iter()
        .map(|issue| format!("- alert: {}", sanitize_markdown(&issue.detail)));
    let finding_lines = queue.alerts.iter().chain(&queue.notices).map(format_finding_group);
    let mut lines: Vec<String> = health_lines.chain(finding_lines).collect();

    if !report.not_examined.is_empty() {
        let paths = text::join_truncated(report.not_examined.iter().map(|file| &file.path), 5);
        lines.push(format!("- Not fully examined: {}", sanitize_markdown(&paths)));
    }
    for read_error in report.findings.read_errors() {
        lines.push(format!("- Not examined: {}", sanitize_markdown(&read_error.to_string())));
    }
    lines
}

fn format_blockers(state: &ProjectState, report: &ProjectReport) -> Vec<String> {
    let mut lines = Vec::new();
    for feature in
        state.list.list.iter().flat_map(|list| list.filter_by_state(FeatureState::Blocked))
    {
        let reason = feature.blocker.as_deref().unwrap_or("no reason given");
        lines.push(format!("- {}: {}", sanitize_markdown(&feature.id), sanitize_markdown(reason)));
    }
    for request in &report.requests {
        let awaited = match request.subject.has_kind(SubjectRef::QUESTION) {
            true => "an answer".to_owned(),
            false => format!("a verdict on {}", request.subject),
        };
        lines.push(format!(
            "- Waits{} for {}: {}",
            sanitize_markdown(&request.format_origin_suffix()),
            sanitize_markdown(&awaited),
            sanitize_markdown(&request.text)
        ));
    }

    lines.extend(format_log_excerpt(report.progress.blockers.as_deref()));
    lines
}

/// Formats the next step from both the feature list and the log, which may disagree.
fn format_next_step(report: &ProjectReport) -> Vec<String> {
    let next_rows = report.checklist.iter().filter(|row| row.id == ConditionId::Next);
    let list_lines =
        next_rows.map(|row| format!("- The list says: {}", sanitize_markdown(&row.detail)));
    list_lines.chain(format_log_excerpt(report.progress.next_step.as_deref())).collect()
}

fn format_log_excerpt(excerpt: Option<&str>) -> impl Iterator<Item = String> {
    excerpt
        .unwrap_or_default()
        .lines()
        .take(8)
        .map(|line| format!("- The log says: {}", sanitize_markdown(line)))
}
