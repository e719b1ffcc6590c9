//! The actions that request an evaluation or act on its result.

use super::jobs::start_job;
use crate::evaluator::evaluation::{CriterionResult, CriterionVerdict};
use crate::evaluator::require_evaluator;
use crate::evaluator::results::format_unmet_criteria_note;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::FeatureState;
use crate::tui::dialogs::overlay::{Overlay, PageContent, PickerChoice};
use crate::tui::settings::action::Action;
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, JobKind, TerminalRequest};
use crate::tui::style::text::{styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;

/// Handles `action` for `target`: `Evaluate`, `GoToQuote` or `SendUnmet`.
pub fn handle_evaluation_action(
    state: &mut AppState,
    view: &ProjectView,
    target: &ItemTarget,
    action: Action,
) -> Vec<AppEffect> {
    if action == Action::Evaluate {
        return request_evaluation(state, view, target);
    }
    let Some(latest) = view.find_evaluation(target) else {
        state.set_status_message(
            StyleRole::Warn,
            "There is no second opinion on this. E asks for one.",
        );
        return Vec::new();
    };

    if action == Action::GoToQuote {
        return go_to_quote(state, view, &latest.evaluation.items);
    }
    match format_unmet_criteria_note(&latest.evaluation) {
        Some(text) => {
            let location = latest.evaluation.subject.id.as_ref().map(|id| format!("feature {id}"));
            return vec![AppEffect::SendNote { text, location, success_message: None }];
        }
        None => state.set_status_message(StyleRole::Accent, "It finds nothing unmet."),
    }
    Vec::new()
}

/// Returns the subject to evaluate for `subject`, or `None` if it cannot be evaluated. For a
/// feature that is still to do, only its criteria can be.
fn resolve_evaluation_subject(view: &ProjectView, subject: &SubjectRef) -> Option<SubjectRef> {
    match subject.feature_id() {
        Some(id) => {
            let is_todo =
                view.feature_status(&ItemTarget::Feature(id.into()))?.state == FeatureState::Todo;
            Some(if is_todo { SubjectRef::with_id(SubjectRef::PLAN, id) } else { subject.clone() })
        }
        None => (subject.has_kind(SubjectRef::PLAN) || subject.has_kind(SubjectRef::SESSION))
            .then(|| subject.clone()),
    }
}

/// Evaluates the marked subjects or `target`, or else offers the plan and the session in a picker.
fn request_evaluation(
    state: &mut AppState,
    view: &ProjectView,
    target: &ItemTarget,
) -> Vec<AppEffect> {
    if let Err(error) = require_evaluator(&view.snapshot.state) {
        state.set_status_message(StyleRole::Warn, error.to_string());
        return Vec::new();
    }

    let is_batch = !state.marked_subjects.is_empty() && state.overlays.is_empty();
    let selected = match target {
        ItemTarget::Evaluation(subject) => vec![subject.clone()],
        _ if is_batch => state.marked_subjects.clone(),
        _ => view.list_stamp_subjects(target),
    };

    let subjects: Vec<SubjectRef> =
        selected.iter().filter_map(|subject| resolve_evaluation_subject(view, subject)).collect();
    if !subjects.is_empty() {
        return start_job(state, JobKind::Evaluate(subjects));
    }

    let build_choice = |(kind, label): (&str, &str)| {
        let job_kind = JobKind::Evaluate(vec![SubjectRef::without_id(kind)]);
        (vec![unstyled(label)], PickerChoice::Effect(AppEffect::RunJob(Vec::new(), job_kind)))
    };
    let kinds = [
        (SubjectRef::PLAN, "the plan: can it be tested?"),
        (SubjectRef::SESSION, "the session: how was it done?"),
    ];
    state.open_picker("A second opinion on", kinds.map(build_choice).into(), 0);
    Vec::new()
}

/// Goes to the line that `items` quote, or opens a picker over several, worst verdict first.
fn go_to_quote(
    state: &mut AppState,
    view: &ProjectView,
    items: &[CriterionResult],
) -> Vec<AppEffect> {
    let is_file = |path: &&String| {
        view.snapshot.tree.as_ready().is_some_and(|tree| tree.manifest.get(path).is_some())
    };
    let mut quoted: Vec<(&CriterionResult, &String, usize)> = items
        .iter()
        .filter_map(|item| Some((item, item.path.as_ref().filter(is_file)?, item.line?)))
        .collect();
    quoted.sort_by_key(|(item, ..)| std::cmp::Reverse(item.verdict));
    let unmet_count =
        quoted.iter().filter(|(item, ..)| item.verdict == CriterionVerdict::Unmet).count();

    match &quoted[..] {
        [] => state.set_status_message(StyleRole::Warn, "It quotes no line of the project."),
        [(_, path, line), rest @ ..] if rest.is_empty() || unmet_count == 1 => {
            return go_to_location(state, (*path).clone(), *line);
        }
        _ => {
            let build_choice = |(item, path, line): &(&CriterionResult, &String, usize)| {
                let criterion_line =
                    with_prefix(item.verdict.into(), format!("{} ", item.verdict), &item.criterion);
                let location = styled(StyleRole::Dim, format!("  {path}:{line}"));
                (vec![criterion_line, location], PickerChoice::Location((*path).clone(), *line))
            };
            state.open_picker("Quoted lines", quoted.iter().map(build_choice).collect(), 0);
        }
    }
    Vec::new()
}

/// Goes to `line` of `path` in the open diff if that shows it, or else in the editor.
pub fn go_to_location(state: &mut AppState, path: String, line: usize) -> Vec<AppEffect> {
    if let Some(Overlay::Diff(diff_view)) = state.overlays.last_mut()
        && diff_view.go_to_line(&path, line)
    {
        return Vec::new();
    }
    vec![AppEffect::Terminal(TerminalRequest::OpenEditor(path, line))]
}

/// Opens a finished plan or session evaluation, unless an overlay is open. A feature's evaluation
/// is shown in that feature's detail instead.
pub fn show_finished_evaluation(state: &mut AppState, job_kind: &JobKind) {
    if let JobKind::Evaluate(subjects) = job_kind
        && let [subject] = &subjects[..]
        && subject.id.is_none()
        && state.overlays.is_empty()
    {
        state.open_page(
            "Second opinion",
            PageContent::Live(ItemTarget::Evaluation(subject.clone())),
            None,
        );
    }
}
