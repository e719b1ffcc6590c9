//! Formats the quality page: cleanup tasks, area trends, rule statistics and evaluator agreement.

use crate::quality::metrics::{
    AreaMetrics, AreaReport, CleanupTask, QualityReport, RuleStatistics,
};
use crate::tui::state::AppState;
use crate::tui::style::text::{StyledLine, pad_to_width, styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::util::text;

const NAME_WIDTH: usize = 20;
const CELL_WIDTH: usize = 17;
const SPARKLINE_BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Formats `quality` for `width` columns, with the areas as a table if it fits.
pub fn format_quality_page(
    state: &AppState,
    quality: &QualityReport,
    width: usize,
) -> Vec<StyledLine> {
    let format_heading = |title: &str| [StyledLine::default(), styled(StyleRole::Accent, title)];
    let mut lines = vec![styled(StyleRole::Accent, "Cleanup")];
    lines.extend(format_cleanup_tasks(state, quality));

    lines.extend(format_heading("Areas, from a month ago to today"));
    if width >= NAME_WIDTH + 4 * CELL_WIDTH {
        let names: String = AreaMetrics::NAMES.map(|name| pad_to_width(name, CELL_WIDTH)).concat();
        lines.push(styled(StyleRole::Dim, format!("{:NAME_WIDTH$}{names}coverage", "")));
        lines.extend(quality.areas.iter().map(format_area_row));
    } else {
        lines.extend(quality.areas.iter().flat_map(format_area_block));
    }

    let format_rule = |rule: &RuleStatistics| {
        with_prefix(StyleRole::Code, format!("{} ", rule.name), "")
            .with_span(StyleRole::Dim, format!("{} ", rule.mode))
            .with_span(StyleRole::Text, rule.format_summary())
    };
    lines.extend(format_heading("Guardrails and rules"));
    lines.extend(
        quality
            .guardrails
            .iter()
            .chain(&quality.rules)
            .map(|rule| StyledLine { hanging_indent: 2, ..format_rule(rule) }),
    );

    lines.extend(format_heading("Second opinion"));
    lines.push(unstyled(quality.evaluator.to_string()));
    lines.push(StyledLine::default());
    lines.extend(quality.caveats.iter().map(|caveat| styled(StyleRole::Dim, caveat)));
    lines
}

fn format_cleanup_tasks(state: &AppState, quality: &QualityReport) -> Vec<StyledLine> {
    if quality.cleanups.is_empty() {
        return vec![styled(
            StyleRole::Dim,
            "Trouble that occurs three times would be a task here.",
        )];
    }

    (1..)
        .zip(&quality.cleanups)
        .map(|(number, task)| format_cleanup_task(state, number, task))
        .collect()
}

fn format_cleanup_task(state: &AppState, number: usize, task: &CleanupTask) -> StyledLine {
    let mut features = state
        .view
        .iter()
        .flat_map(|view| view.report.features.iter().flat_map(|features| features.iter()));
    let open_feature =
        features.find(|status| status.title == task.title && !status.state.is_closed());
    let annotation = open_feature.map_or_else(
        || text::format_count(task.count, "case"),
        |status| format!("added as {}", status.id),
    );
    with_prefix(StyleRole::Code, format!("{number} "), &task.title)
        .with_span(StyleRole::Dim, format!("  {annotation}"))
}

fn format_area_row(area: &AreaReport) -> StyledLine {
    let name =
        unstyled(pad_to_width(&text::truncate_chars(&area.name, NAME_WIDTH - 2), NAME_WIDTH));
    let cells = (0..AreaMetrics::NAMES.len()).map(|index| format_trend_cell(area, index));
    let coverage = area.coverage.map_or("–".to_owned(), |rate| rate.to_string());

    let append_cell = |line: StyledLine, cell: StyledLine| {
        let padding = " ".repeat(CELL_WIDTH.saturating_sub(cell.width()).max(1));
        line.concat(cell).with_span(StyleRole::Text, padding)
    };
    cells.fold(name, append_cell).with_span(StyleRole::Text, coverage)
}

/// Formats `area` for a narrow screen. Metrics that were always zero are omitted, except tests.
fn format_area_block(area: &AreaReport) -> Vec<StyledLine> {
    let is_shown = |&(index, name): &(usize, &str)| {
        name == "tests" || area.trend.iter().any(|metrics| metrics.counts()[index] > 0)
    };
    let format_metric = |(index, name): (usize, &str)| {
        styled(StyleRole::Dim, format!("  {name:<10}")).concat(format_trend_cell(area, index))
    };
    let counts = AreaMetrics::NAMES.into_iter().enumerate().filter(is_shown).map(format_metric);
    let coverage =
        area.coverage.map(|rate| with_prefix(StyleRole::Dim, "  coverage  ", rate.to_string()));

    std::iter::once(styled(StyleRole::Strong, &area.name)).chain(counts).chain(coverage).collect()
}

/// Formats metric `index` as a sparkline. Bars are scaled from zero, so a small change looks small.
fn format_trend_cell(area: &AreaReport, index: usize) -> StyledLine {
    let counts: Vec<usize> = area.trend.iter().map(|metrics| metrics.counts()[index]).collect();
    let current_count = area.now.counts()[index];
    let max_count = counts.iter().copied().max().unwrap_or(0);
    if max_count == 0 || counts.len() == 1 {
        return styled(
            if max_count == 0 { StyleRole::Dim } else { StyleRole::Text },
            current_count.to_string(),
        );
    }

    let bars: String = counts
        .iter()
        .map(|count| SPARKLINE_BARS[(count * (SPARKLINE_BARS.len() - 1)).div_ceil(max_count)])
        .collect();
    let previous_count =
        area.month_ago.map_or_else(String::new, |metrics| format!("{}→", metrics.counts()[index]));
    styled(StyleRole::Accent, bars)
        .with_span(StyleRole::Dim, format!(" {previous_count}"))
        .with_span(StyleRole::Text, current_count.to_string())
}
