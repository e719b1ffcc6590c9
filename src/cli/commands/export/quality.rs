//! `export quality`: the quality report as Markdown or JSON.

use super::markdown::{format_markdown_section, redact_markdown, sanitize_markdown};
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_json, print_lines};
use crate::error::Result;
use crate::quality::loader::load_quality_report;
use crate::quality::metrics::{AreaReport, CleanupTask, QualityReport, RuleStatistics};

const AREA_TABLE_HEADER: &str = "Each figure is today's, with that of a month ago in brackets.\n\n\
                    | Area | Tests | Debt | Findings | Revisions | Coverage \
                    |\n|---|---|---|---|---|---|";

/// Prints the quality report with secrets redacted.
pub fn export_quality(context: &CommandContext) -> Result<ExitStatus> {
    let quality = load_quality_report(&context.workspace)?;
    match context.is_json {
        true => {
            let mut document = serde_json::json!(quality);
            context.workspace.load_redactor().redact_json(&mut document);
            print_json(&document);
        }
        false => print_lines(redact_markdown(context, &format_quality_markdown(&quality))),
    }
    Ok(true)
}

fn format_quality_markdown(quality: &QualityReport) -> String {
    let header = (!quality.areas.is_empty()).then(|| AREA_TABLE_HEADER.to_owned());
    let areas: Vec<String> =
        header.into_iter().chain(quality.areas.iter().map(format_area_table_row)).collect();
    let format_cleanup = |task: &CleanupTask| {
        format!(
            "- [ ] {} ({} cases). {}",
            sanitize_markdown(&task.title),
            task.count,
            sanitize_markdown(&task.description)
        )
    };

    [
        "# Quality".to_owned(),
        format_markdown_section("Areas", &areas),
        format_markdown_section(
            "Cleanup",
            &Vec::from_iter(quality.cleanups.iter().map(format_cleanup)),
        ),
        format_markdown_section("Rules", &format_statistics(&quality.rules)),
        format_markdown_section("Guardrails", &format_statistics(&quality.guardrails)),
        format_markdown_section("Second opinion", &[quality.evaluator.to_string()]),
        format_markdown_section(
            "Not counted",
            &Vec::from_iter(
                quality.caveats.iter().map(|caveat| format!("- {}", sanitize_markdown(caveat))),
            ),
        ),
    ]
    .concat()
}

fn format_statistics(statistics: &[RuleStatistics]) -> Vec<String> {
    let format_rule = |rule: &RuleStatistics| {
        format!("- {} ({}): {}", sanitize_markdown(&rule.name), rule.mode, rule.format_summary())
    };
    statistics.iter().map(format_rule).collect()
}

fn format_area_table_row(area: &AreaReport) -> String {
    let format_cell = |(index, current): (usize, usize)| match area.month_ago {
        Some(previous) => format!("{current} ({})", previous.counts()[index]),
        None => current.to_string(),
    };
    let cells: Vec<String> = area.now.counts().into_iter().enumerate().map(format_cell).collect();
    let coverage = area.coverage.map_or("not known".to_owned(), |rate| rate.to_string());

    format!("| {} | {} | {coverage} |", sanitize_markdown(&area.name), cells.join(" | "))
}
