//! The sidebar that summarises the feature or finding that a diff belongs to.

use super::builder::DetailBuilder;
use super::evaluation::{annotate_criterion, format_evaluation_headline};
use super::history::append_finding_group;
use super::proof::{append_proof_summary, append_proof_tests};
use crate::evaluator::evaluation::CriterionVerdict;
use crate::monitor::messages::SubjectRef;
use crate::tui::state::AppState;
use crate::tui::state::checked_steps::compute_step_digests;
use crate::tui::state::diff_view::DiffView;
use crate::tui::style::text::{StyledLine, styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::tui::tabs::review::get_rank_style;
use crate::util::text;

/// Builds the sidebar's lines, starting with its title. Returns none if the target has no summary.
pub fn build_diff_sidebar(state: &AppState, diff_view: &DiffView) -> Vec<StyledLine> {
    let mut builder = DetailBuilder::default();
    let append_result = state.view.as_deref().and_then(|view| match &diff_view.request.target {
        ItemTarget::Feature(id) => append_feature_sidebar(&mut builder, state, view, id),
        ItemTarget::Finding(id) => append_finding_group(&mut builder, view, id),
        _ => None,
    });
    append_result.map_or_else(Vec::new, |()| builder.0)
}

fn append_feature_sidebar(
    builder: &mut DetailBuilder,
    state: &AppState,
    view: &ProjectView,
    id: &str,
) -> Option<()> {
    let board = view.report.board.as_ref()?;
    let index = board.find_index(id)?;
    let (feature, status) = board.get(index)?;

    let marker =
        if state.marked_subjects.contains(&SubjectRef::for_feature(id)) { "◆ " } else { "" };
    builder.push_line(
        styled(StyleRole::Code, format!("{marker}{id} "))
            .with_span(StyleRole::Strong, feature.title()),
    );

    let risk = view.review_queue().features.iter().find(|risk| risk.index == index);
    builder
        .push_lines(risk.map(|risk| styled(get_rank_style(risk.rank), risk.reasons.join(" · "))));
    let alerts = view.report.alerts_for_feature(status).take(3);
    builder.push_lines(
        alerts.map(|alert| {
            with_prefix(StyleRole::Fail, "✗ ", text::truncate_chars(&alert.detail, 120))
        }),
    );

    builder.push_lines(
        feature.criteria.description.iter().map(|line| unstyled(text::truncate_chars(line, 300))),
    );
    let latest = status.evaluation.as_ref();
    let steps = Vec::from_iter(compute_step_digests(feature, status));
    for (step, step_digest) in &steps {
        let (role, checkbox) = if state.checked_items.contains(step_digest) {
            (StyleRole::Pass, "[x] ")
        } else {
            (StyleRole::Dim, "[ ] ")
        };
        builder.push_lines(annotate_criterion(with_prefix(role, checkbox, step), step, latest));
    }
    let items = latest.iter().flat_map(|latest| &latest.evaluation.items);
    for item in items.filter(|item| steps.iter().all(|(step, _)| **step != item.criterion)) {
        builder.push_lines(annotate_criterion(
            with_prefix(StyleRole::Dim, "  • ", &item.criterion),
            &item.criterion,
            latest,
        ));
    }
    // An unmet verdict is already listed among the risk reasons above.
    builder.push_lines(
        latest
            .filter(|latest| latest.verdict != CriterionVerdict::Unmet)
            .map(format_evaluation_headline),
    );

    append_proof_summary(builder, status);
    let evidence =
        feature.evidence.iter().map(|line| styled(StyleRole::Dim, text::truncate_chars(line, 200)));
    builder.push_section("The agent says", evidence);
    append_proof_tests(builder, status);
    Some(())
}
