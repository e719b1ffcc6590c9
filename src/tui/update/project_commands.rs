//! The actions on the project: running checks, stamping, directing the agent and opening diffs.

use std::sync::Arc;

use super::evaluations::handle_evaluation_action;
use super::jobs::{dispatch_effect, start_job};
use super::message_commands::{open_persistent_note_picker, prompt_for_answer};
use super::open_diff::open_diff;
use super::plans::open_plan_picker;
use super::proof_commands::handle_proof_action;
use super::review_flow::{
    advance_review, open_stamp_form, stamp_marked_subjects, toggle_next_step,
};
use crate::audit::review::find_suspect_features;
use crate::checks::consent::format_config_diff;
use crate::checks::definition::{Check, CheckGroup, CheckId, CheckOwner};
use crate::config::settings::EffectiveConfig;
use crate::monitor::messages::SubjectRef;
use crate::stamps::record::StampVerdict;
use crate::stamps::signing::StampTarget;
use crate::tui::dialogs::guardrail::open_guardrail_form;
use crate::tui::dialogs::overlay::{InputPurpose, Overlay, PageContent};
use crate::tui::draw::detail::{build_detail, find_target_condition};
use crate::tui::settings::action::Action;
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, JobKind, TerminalRequest};
use crate::tui::style::text::styled;
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::workflow::board::FeatureStatus;
use crate::workflow::conditions::condition::{ConditionId, list_group_checks};

/// Applies `action` to the current target and returns the resulting effects.
pub fn handle_project_action(
    state: &mut AppState,
    view: &Arc<ProjectView>,
    action: Action,
) -> Vec<AppEffect> {
    let target = state.current_target().unwrap_or(ItemTarget::Placeholder);
    let feature = view.feature_status(&target);
    let is_in_diff = get_diff_cursor_location(state).is_some();

    // Pin the selection to this item, in case the action reorders the list.
    let index = state.focused_list().selected_index;
    state.focused_list_mut().select_index(index, true);

    match action {
        Action::Open | Action::Stamp if matches!(target, ItemTarget::Question(_)) => {
            prompt_for_answer(state, view, &target)
        }
        Action::Open if let ItemTarget::WorktreeRequest(root, _) = &target => {
            return dispatch_effect(state, AppEffect::SwitchWorktree(root.into()));
        }
        Action::Open if let ItemTarget::Plan(plan_id) = &target => {
            return dispatch_effect(state, AppEffect::ViewPlan(plan_id.clone()));
        }
        Action::Open if matches!(target, ItemTarget::File(_)) => {
            return open_diff(state, view, target, false);
        }
        Action::Open
            if state.overlays.is_empty()
                && state.focused_pane.pane().should_open_diffs()
                && has_diff(&target) =>
        {
            return open_diff(state, view, target, false);
        }
        Action::Approve | Action::Skip => {
            return advance_review(state, view, action == Action::Approve);
        }
        Action::TickStep | Action::UntickStep => {
            return toggle_next_step(state, view, &target, action == Action::TickStep);
        }
        Action::Open if state.overlays.is_empty() && target != ItemTarget::Placeholder => {
            state.open_page("Detail", PageContent::Live(target), None)
        }
        Action::Diff if !is_in_diff => return open_diff(state, view, target, false),
        Action::WholeDiff if !is_in_diff => return open_diff(state, view, target, true),

        Action::Run => {
            return start_job(
                state,
                JobKind::Checks(collect_selected_checks(state, view, &target)),
            );
        }
        Action::RunAll => {
            let checks = list_group_checks(&view.snapshot.state.settings, CheckGroup::Exit);
            return start_job(state, JobKind::Checks(checks));
        }

        Action::Stamp
        | Action::StampSession
        | Action::StampPlan
        | Action::StampSeen
        | Action::Revoke => return handle_stamp_action(state, view, &target, action),
        Action::Mark
            if matches!(
                target,
                ItemTarget::Feature(_) | ItemTarget::Finding(_) | ItemTarget::WellProved
            ) =>
        {
            toggle_mark(state, view.list_stamp_subjects(&target))
        }
        Action::MarkAll => mark_section(state, view),

        Action::Note => prompt_for_note(state, feature),
        Action::Answer => prompt_for_answer(state, view, &target),
        Action::Evaluate | Action::GoToQuote | Action::SendUnmet => {
            return handle_evaluation_action(state, view, &target, action);
        }
        Action::Forbid => return open_guardrail_form(state, view, &target),
        Action::StandingNotes => open_persistent_note_picker(state, view),
        Action::Pause if view.report.pause.is_some() => return vec![AppEffect::SetPause(None)],
        Action::Pause => {
            state.open_input("Pause the agent", InputPurpose::Pause, "why? It may be left empty")
        }
        Action::Start | Action::Block | Action::Verify => match feature {
            Some(status) => return request_feature_transition(state, status, action),
            None => state.set_status_message(StyleRole::Warn, "Select a feature first."),
        },

        Action::Prove
        | Action::ProveAll
        | Action::ChooseTests
        | Action::GoToTest
        | Action::Attachments
        | Action::Bisect => return handle_proof_action(state, view, &target, action),
        Action::Accept => prompt_for_config_consent(state, &view.snapshot.state.settings),
        Action::Lists => open_plan_picker(state, view),
        Action::Copy => return vec![copy_to_clipboard(state, &target)],
        Action::Edit => return Vec::from_iter(open_in_editor(state, view, target)),
        _ => {}
    }
    Vec::new()
}

/// Returns the path and line number under the cursor of the open diff.
fn get_diff_cursor_location(state: &AppState) -> Option<(String, usize)> {
    match state.overlays.last() {
        Some(Overlay::Diff(diff_view)) => diff_view.cursor_location(),
        _ => None,
    }
}

/// Returns the checks of the marked features, or else of the selected row, or else of its panel.
fn collect_selected_checks(
    state: &AppState,
    view: &ProjectView,
    target: &ItemTarget,
) -> Vec<Check> {
    // A feature without a command or known tests runs the suite, which may reveal its tests.
    let list_feature_checks = |status: &FeatureStatus| match status.list_checks() {
        checks if checks.is_empty() => {
            Vec::from_iter(view.snapshot.state.settings.find_check(CheckId::Tests))
        }
        checks => checks,
    };

    if !state.marked_subjects.is_empty() {
        let features = view.report.features.iter().flat_map(|features| features.iter());
        let marked = features
            .filter(|status| state.marked_subjects.contains(&SubjectRef::for_feature(&status.id)));
        return marked.flat_map(list_feature_checks).collect();
    }
    if let Some(status) = view.feature_status(target) {
        return list_feature_checks(status);
    }

    match find_target_condition(view, target).and_then(|condition| condition.check.clone()) {
        Some(check) => vec![check],
        None => list_group_checks(
            &view.snapshot.state.settings,
            state.focused_pane.pane().check_group(),
        ),
    }
}

fn has_diff(target: &ItemTarget) -> bool {
    matches!(
        target,
        ItemTarget::Feature(_)
            | ItemTarget::Finding(_)
            | ItemTarget::WellProved
            | ItemTarget::Unattributed
    )
}

fn toggle_mark(state: &mut AppState, subjects: Vec<SubjectRef>) {
    if state.marked_subjects.extract_if(.., |marked| subjects.contains(marked)).count() == 0 {
        state.reviewed_digests.retain(|subject, _| !subjects.contains(subject));
        state.marked_subjects.extend(subjects);
    }
    state.scroll_by(1);
}

fn prompt_for_note(state: &mut AppState, feature: Option<&FeatureStatus>) {
    // The note refers to a feature only if that is open, not merely selected.
    let location = match (get_diff_cursor_location(state), feature) {
        (Some((path, line)), _) => Some(format!("{path}:{line}")),
        (None, Some(status)) if !state.overlays.is_empty() => {
            Some(format!("feature {}", status.id))
        }
        _ => None,
    };

    let title = location
        .as_ref()
        .map_or("Note to the agent".to_owned(), |location| format!("Note on {location}"));
    state.open_input(
        &title,
        InputPurpose::Note(location),
        "it arrives at the next tool call, prompt or start",
    );
}

fn request_feature_transition(
    state: &mut AppState,
    status: &FeatureStatus,
    action: Action,
) -> Vec<AppEffect> {
    let id = status.id.clone();
    match action {
        Action::Start => return vec![AppEffect::StartFeature(id)],
        Action::Block => state.open_input(
            &format!("Block {id}"),
            InputPurpose::Block(id),
            "what stands in the way?",
        ),
        _ if status
            .list_checks()
            .iter()
            .any(|check| matches!(check.owner, CheckOwner::Feature(_))) =>
        {
            return start_job(state, JobKind::Verify(id, None));
        }
        _ => {
            let title = format!("{id} has no command");
            state.open_input(&title, InputPurpose::Evidence(id), "what did you do and see?");
        }
    }
    Vec::new()
}

fn prompt_for_config_consent(state: &mut AppState, settings: &EffectiveConfig) {
    if !settings.has_pending_changes {
        return state
            .set_status_message(StyleRole::Accent, "No changed config waits to be accepted.");
    }

    let format_diff_line = |line: &String| match line.chars().next() {
        Some('+') => styled(StyleRole::Added, line),
        Some('-') => styled(StyleRole::Removed, line),
        _ => styled(StyleRole::Dim, line),
    };
    let lines = format_config_diff(settings).iter().map(format_diff_line).collect();

    // The displayed text is what is accepted, even if the file changes in the meantime.
    let on_accept = settings.file_text.clone().map(AppEffect::AcceptConfig);
    state.open_page("Accept this config?", PageContent::Static(lines), on_accept);
}

fn copy_to_clipboard(state: &mut AppState, target: &ItemTarget) -> AppEffect {
    let content = match get_diff_cursor_location(state) {
        Some((path, line)) => format!("{path}:{line}"),
        None => build_detail(state, target).iter().map(|line| format!("{line}\n")).collect(),
    };
    state.set_status_message(StyleRole::Accent, "Sent to the terminal's clipboard.");
    AppEffect::Terminal(TerminalRequest::Copy(content))
}

fn open_in_editor(state: &AppState, view: &ProjectView, target: ItemTarget) -> Option<AppEffect> {
    if let Some((path, line)) = get_diff_cursor_location(state) {
        return Some(AppEffect::Terminal(TerminalRequest::OpenEditor(path, line)));
    }

    let list = &view.report.list;
    let path = match target {
        ItemTarget::File(path) => path?,
        ItemTarget::LogEntry(path, _) => path,
        ItemTarget::Startup(ConditionId::Progress) | ItemTarget::Exit(ConditionId::Progress) => {
            view.report.progress.path.clone()?
        }
        _ => list.path.clone()?,
    };

    // A list that fails to parse opens at the line of the error.
    let parse_error = list.parse_error.as_ref().filter(|_| list.path.as_ref() == Some(&path));
    let line = parse_error.and_then(|error| error.line).unwrap_or(1);
    Some(AppEffect::Terminal(TerminalRequest::OpenEditor(path, line)))
}

fn handle_stamp_action(
    state: &mut AppState,
    view: &ProjectView,
    selected: &ItemTarget,
    action: Action,
) -> Vec<AppEffect> {
    let create_target = |kind: &str| StampTarget::Subjects(vec![SubjectRef::without_id(kind)]);
    let target = match (action, selected) {
        (Action::StampSession, _) => create_target(SubjectRef::SESSION),
        (Action::StampPlan, _) => create_target(SubjectRef::PLAN),
        (Action::StampSeen, _) => create_target(SubjectRef::SEEN),
        // In a diff, the stamp applies to the open item, so one feature can get its own verdict.
        (Action::Stamp, _) if !state.marked_subjects.is_empty() && state.overlays.is_empty() => {
            return stamp_marked_subjects(state, view);
        }
        (Action::Revoke, ItemTarget::Record(id)) => StampTarget::Record(id.clone()),
        _ if !view.list_stamp_subjects(selected).is_empty() => {
            StampTarget::Subjects(view.list_stamp_subjects(selected))
        }
        _ => {
            let hint =
                "Select a feature, finding or request first. S stamps the session, P the plan.";
            state.set_status_message(StyleRole::Warn, hint);
            return Vec::new();
        }
    };

    let verdict =
        if action == Action::Revoke { StampVerdict::Revoke } else { StampVerdict::Approve };
    open_stamp_form(state, view, target, verdict)
}

/// Marks the rows of the current section, except the failing or suspect features.
fn mark_section(state: &mut AppState, view: &ProjectView) {
    let list = state.focused_list();
    let heading = list.items[..list.selected_index].iter().rposition(|item| !item.is_selectable());
    let section_items = &list.items[heading.map_or(0, |heading| heading + 1)..];
    let suspects = find_suspect_features(&view.report);

    let mut marked = Vec::new();
    let mut skipped_count = 0;
    for item in section_items.iter().take_while(|item| item.is_selectable()) {
        match &item.target {
            ItemTarget::Feature(id) if suspects.contains(id) => skipped_count += 1,
            ItemTarget::Feature(_) | ItemTarget::Finding(_) | ItemTarget::WellProved => {
                marked.extend(view.list_stamp_subjects(&item.target))
            }
            _ => {}
        }
    }

    let counts =
        format!("{} marked, {skipped_count} left out as failing or suspect.", marked.len());
    state.set_status_message(StyleRole::Accent, format!("{counts} s stamps them, r runs them."));
    state.marked_subjects = marked;
}
