//! Formats an evaluator's verdicts next to the criteria that they apply to.

use super::builder::DetailBuilder;
use crate::evaluator::evaluation::{CriterionResult, CriterionVerdict, LatestEvaluation};
use crate::evaluator::results::compute_agreement;
use crate::monitor::messages::SubjectRef;
use crate::tui::style::text::{StyledLine, styled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;

/// Appends the latest evaluation of `target`, worst verdict first. Returns `None` if there is none.
pub fn append_evaluation_detail(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    target: &ItemTarget,
) -> Option<()> {
    let latest = view.find_evaluation(target)?;
    let mut items: Vec<&CriterionResult> = latest.evaluation.items.iter().collect();
    items.sort_by_key(|item| std::cmp::Reverse(item.verdict));

    builder.push_line(format_evaluation_headline(&latest));
    if latest.evaluation.subject.has_kind(SubjectRef::PLAN) {
        builder.push_line(styled(
            StyleRole::Dim,
            "Unmet here means that it cannot be tested, or is missing.",
        ));
    }
    for item in items {
        builder.push_line(with_prefix(
            item.verdict.into(),
            format!("{:<6} ", item.verdict),
            &item.criterion,
        ));
        builder.push_lines(format_criterion_remarks(item, "       "));
    }

    let time = view.snapshot.clock.format_short(latest.evaluation.timestamp);
    let agreement = compute_agreement(&view.snapshot.state);
    let origin = format!(
        "By `{}`, {time}. It changes no fact. {agreement}",
        latest.evaluation.evaluator_name
    );
    builder.push_lines(
        latest
            .evaluation
            .format_footnotes()
            .iter()
            .chain([&origin])
            .map(|line| styled(StyleRole::Dim, line)),
    );
    Some(())
}

/// Formats the one-line summary of `latest`, as a warning if a criterion is unmet.
pub fn format_evaluation_headline(latest: &LatestEvaluation) -> StyledLine {
    styled(
        if latest.verdict == CriterionVerdict::Unmet { StyleRole::Warn } else { StyleRole::Dim },
        latest.to_string(),
    )
}

/// Appends the verdict on `criterion` to `line`, followed by the remarks unless it is met.
pub fn annotate_criterion(
    line: StyledLine,
    criterion: &str,
    latest: Option<&LatestEvaluation>,
) -> Vec<StyledLine> {
    let mut items = latest.iter().flat_map(|latest| &latest.evaluation.items);
    let Some(item) = items.find(|item| item.criterion == criterion) else { return vec![line] };

    let annotated_line =
        line.with_span(item.verdict.into(), format!("  {} {}", item.verdict.glyph(), item.verdict));
    let remarks =
        format_criterion_remarks(item, "    ").filter(|_| item.verdict != CriterionVerdict::Met);
    std::iter::once(annotated_line).chain(remarks).collect()
}

/// Formats the evaluator's remarks on `item`, each prefixed with `indent`.
pub fn format_criterion_remarks(
    item: &CriterionResult,
    indent: &str,
) -> impl Iterator<Item = StyledLine> {
    item.format_details().into_iter().map(move |remark| {
        with_prefix(StyleRole::Dim, indent, "").with_span(StyleRole::Dim, remark)
    })
}
