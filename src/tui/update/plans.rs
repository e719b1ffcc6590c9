//! The picker that switches between the project's plans.

use crate::plan::format::PlanFormatInfo;
use crate::plan::lookup::SelectionReason;
use crate::tui::dialogs::overlay::PickerChoice;
use crate::tui::state::AppState;
use crate::tui::state::effect::AppEffect;
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::pane::ProjectView;
use crate::workflow::plan_status::PlanStatus;

/// Opens the plan picker: the current plan first, then unstamped plans, then unfinished ones.
pub fn open_plan_picker(state: &mut AppState, view: &ProjectView) {
    let selection_reason = view.snapshot.state.list.selection_reason;
    let mut plans: Vec<&PlanStatus> = view.report.plans.iter().collect();
    plans.sort_by_key(|plan| (!plan.is_current, plan.unstamped_count == 0, plan.is_finished()));

    let mut choices: Vec<_> =
        plans.into_iter().map(|plan| build_plan_choice(plan, selection_reason)).collect();
    if matches!(selection_reason, Some(SelectionReason::UserSelected | SelectionReason::Flag)) {
        let lines = vec![
            unstyled("Follow the work"),
            styled(StyleRole::Dim, "  go back to the plan that is found by itself"),
        ];
        choices.insert(
            1.min(choices.len()),
            (lines, PickerChoice::Effect(AppEffect::SelectPlan(None))),
        );
    }

    match choices.is_empty() {
        true => state.set_status_message(
            StyleRole::Warn,
            "No plan was found. Name one with --features FILE.",
        ),
        false => state.open_picker("Plans", choices, 0),
    }
}

fn build_plan_choice(
    plan: &PlanStatus,
    selection_reason: Option<SelectionReason>,
) -> (Vec<StyledLine>, PickerChoice) {
    let role = if plan.counts.is_some() { StyleRole::Dim } else { StyleRole::Fail };
    let mut summary = styled(role, format!("  {}", plan.format_progress()));
    if plan.unstamped_count > 0 {
        summary =
            summary.with_span(StyleRole::Warn, format!(" · {} to stamp", plan.unstamped_count));
    }
    if let Some(selection_reason) = selection_reason.filter(|_| plan.is_current) {
        summary = summary.with_span(StyleRole::Accent, format!(" · current: {selection_reason}"));
    }

    // A finished plan has no work for the agent, so it is only viewed, not selected.
    let effect =
        match plan.is_archived || plan.is_finished() && plan.format != PlanFormatInfo::JSON.name {
            true => AppEffect::ViewPlan(plan.plan_id.clone()),
            false => AppEffect::SelectPlan(Some(plan.plan_id.clone())),
        };
    let summary = summary.with_span(StyleRole::Dim, format!(" · {}", plan.format));
    (vec![unstyled(&plan.plan_id), summary], PickerChoice::Effect(effect))
}
