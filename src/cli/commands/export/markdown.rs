//! Escaping, redaction and formatting shared by the Markdown exports.

use crate::audit::review_queue::{FindingGroup, ReviewQueue, RiskRank, build_review_queue};
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_json, print_lines};
use crate::error::Result;
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::snapshot::ProjectSnapshot;
use crate::secrets::redaction::Redactor;
use crate::util::text;

/// Loads the report and prints the Markdown that `format_document` builds from it.
pub fn export_markdown(
    context: &CommandContext,
    format_document: fn(&ProjectSnapshot, &ProjectReport, &ReviewQueue) -> String,
) -> Result<ExitStatus> {
    let (snapshot, report) = load_report(&context.workspace);
    print_markdown(
        context,
        &format_document(&snapshot, &report, &build_review_queue(&snapshot, &report)),
    )
}

/// Redacts `markdown` and prints it, wrapped in a JSON object under `--json`.
pub fn print_markdown(context: &CommandContext, markdown: &str) -> Result<ExitStatus> {
    let markdown = redact_markdown(context, markdown);
    match context.is_json {
        true => print_json(&serde_json::json!({"schema": 1, "markdown": markdown})),
        false => print_lines(markdown),
    }
    Ok(true)
}

/// Redacts the values of the project's `.env` files from `markdown`, where they are escaped.
pub fn redact_markdown(context: &CommandContext, markdown: &str) -> String {
    let redactor = context.workspace.load_redactor();
    // Only the first character of a text is escaped as the start of a block.
    let escape_inline = |value: &str| escape_markdown(&format!("a{value}"))[1..].to_owned();
    redactor.with_encoding(escape_inline).redact(markdown).into_owned()
}

/// Redacts secrets from `raw` and escapes it, so that no renderer interprets it as markup, a link,
/// a mention or a new block.
pub fn sanitize_markdown(raw: &str) -> String {
    escape_markdown(&Redactor::default().redact(raw))
}

fn escape_markdown(raw: &str) -> String {
    let mut escaped = String::new();
    for character in text::escape_control_chars(&text::collapse_whitespace(raw)).chars() {
        match character {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '@' => escaped += "@&#8203;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => {
                escaped.extend(['\\', character])
            }
            '-' | '+' | '=' if escaped.is_empty() => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped.replace("://", ":&#8203;//").replace("www.", "www&#8203;.")
}

/// Sanitizes `raw` and truncates it to `max_chars`. Redaction comes first, because a truncated
/// secret would not be recognized.
pub fn sanitize_and_truncate(raw: &str, max_chars: usize) -> String {
    escape_markdown(&text::truncate_chars(&Redactor::default().redact(raw), max_chars))
}

/// Formats a second-level section; its body is "None." if `lines` is empty.
pub fn format_markdown_section(title: &str, lines: &[String]) -> String {
    let body = if lines.is_empty() { "None.".to_owned() } else { lines.join("\n") };
    format!("\n\n## {title}\n\n{body}")
}

/// Returns the suffix that flags a result from another process, which could be forged.
pub fn format_reported_suffix(is_reported: bool) -> &'static str {
    if is_reported { " (reported)" } else { "" }
}

/// Formats `group` as one list item, based on its first finding.
pub fn format_finding_group(group: &FindingGroup) -> String {
    let first = &group.first;
    let commit = first.commit.as_ref().map_or("uncommitted", |commit| commit.short());
    let line = first.line.map_or_else(String::new, |line| format!(", line {line}"));
    format!(
        "- {}: {} ({commit}{line}): {}{}",
        first.level,
        first.kind,
        sanitize_and_truncate(&first.detail, 200),
        group.format_more_suffix()
    )
}

/// Formats at most `max_lines` items, most severe first. On overflow, the last line gives the
/// number omitted.
pub fn format_attention_list(
    report: &ProjectReport,
    queue: &ReviewQueue,
    max_lines: usize,
) -> Vec<String> {
    let health_lines = report
        .health_issues
        .iter()
        .map(|issue| format!("- alert: {}", sanitize_and_truncate(&issue.detail, 200)));
    let read_error_lines = report.read_errors.iter().map(|read_error| {
        format!("- Not examined: {}", sanitize_and_truncate(&read_error.message(), 200))
    });
    let requests = report.requests.iter().map(|request| {
        format!(
            "- {} asks: {}",
            sanitize_markdown(&request.subject.to_string()),
            sanitize_and_truncate(&request.text, 160)
        )
    });

    let failing = queue
        .features
        .iter()
        .filter(|risk| matches!(risk.rank, RiskRank::Failing | RiskRank::CausedRegression))
        .filter_map(|risk| {
            let status = report.features.as_ref()?.get(risk.index)?;
            Some(format!(
                "- {} {}: {}",
                sanitize_markdown(&status.id),
                sanitize_and_truncate(&status.title, 60),
                sanitize_markdown(&risk.reasons.join("; "))
            ))
        });

    let unmet = report.exit_conditions.iter().filter(|row| !row.state.is_satisfied());
    let unmet = Some(text::join_truncated(unmet.map(|row| format!("{} {}", row.id, row.state)), 5))
        .filter(|rows| !rows.is_empty())
        .map(|rows| format!("- The exit is not clean: {rows}."));

    let unproved = queue.features.iter().filter(|risk| risk.rank == RiskRank::Unproved);
    let unproved = unproved.filter_map(|risk| report.features.as_ref()?.get(risk.index));
    let unproved =
        Some(text::join_truncated(unproved.map(|status| sanitize_and_truncate(&status.id, 30)), 6))
            .filter(|ids| !ids.is_empty())
            .map(|ids| format!("- Claimed done, and unproved: {ids}."));

    let alerts = queue.alerts.iter().map(format_finding_group);
    let mut lines: Vec<String> =
        health_lines.chain(alerts).chain(read_error_lines).chain(failing).chain(requests).collect();
    lines.extend(unmet.into_iter().chain(unproved));
    if lines.len() > max_lines {
        let omitted_count = lines.drain(max_lines - 1..).count();
        lines.push(format!("- and {omitted_count} more"));
    }
    lines
}
