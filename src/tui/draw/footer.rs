//! Draws the footer: the running job and the key hints for the current context.

use ratatui::layout::Rect;

use super::canvas::{Canvas, split_left};
use crate::evaluator::evaluation::CriterionVerdict;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::FeatureState;
use crate::proof::evidence::Proof;
use crate::test_runners::test_result::TestOutcome;
use crate::tui::dialogs::overlay::{InputPurpose, Overlay, PageContent};
use crate::tui::settings::action::Action;
use crate::tui::state::effect::JobKind;
use crate::tui::state::{AppState, ClickTarget, RunningJob};
use crate::tui::style::text::{StyledLine, styled};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;

const HELP_HINT_WIDTH: usize = 8;

struct KeyHint<'a> {
    key: &'a str,
    label: String,
    /// The action that a click on the hint triggers.
    action: Option<Action>,
}

/// Draws the footer in `area`, or the filter input while it is being edited.
pub fn draw_footer(canvas: &mut Canvas, area: Rect) {
    let state = canvas.state;
    if let Some(Overlay::Input(input)) = state.overlays.last()
        && matches!(input.purpose, InputPurpose::Filter)
    {
        let filter_line = styled(StyleRole::Accent, " / ")
            .with_span(StyleRole::Text, input.text_area.lines().join(" "));
        return canvas.draw_text(area, &filter_line.with_span(StyleRole::Selection, " "));
    }

    let status = format_footer_status(state).truncate_end(usize::from(area.width) / 2);
    let (status_area, mut rest) = split_left(area, status.width());
    canvas.draw_text(status_area, &status);

    for KeyHint { key, label, action } in build_key_hints(state) {
        let text =
            styled(StyleRole::Code, format!(" {key} ")).with_span(StyleRole::Dim, label + " ");
        // Space is reserved for the help hint, so that it is the last to be dropped.
        let reserved_width = match action {
            None | Some(Action::Help | Action::Quit) => 0,
            Some(_) => HELP_HINT_WIDTH,
        };
        if text.width() + reserved_width > rest.width.into() {
            continue;
        }

        let (hint_area, remaining_area) = split_left(rest, text.width());
        canvas.draw_text(hint_area, &text);
        if let Some(action) = action {
            canvas.register_click(hint_area, ClickTarget::Action(action));
        }
        rest = remaining_area;
    }
}

fn format_footer_status(state: &AppState) -> StyledLine {
    let status = match &state.job {
        Some(RunningJob { kind: JobKind::Checks(checks), started_step_count, label, .. })
            if checks.len() > 1 =>
        {
            let step_count: usize = checks.iter().map(|check| check.steps.len()).sum();
            format!(" ◐ {}/{step_count} {label} ", started_step_count.max(&1))
        }
        Some(job) => format!(" ◐ {} ", job.label),
        None if state.marked_subjects.is_empty() => String::new(),
        None => format!(" ◆ {} to sign ", state.marked_subjects.len()),
    };
    styled(StyleRole::Accent, status)
}

fn build_key_hints(state: &AppState) -> Vec<KeyHint<'_>> {
    if let Some(keys) = state.overlays.last().and_then(get_dialog_keys) {
        return keys
            .iter()
            .map(|(key, label)| KeyHint { key, label: (*label).to_owned(), action: None })
            .collect();
    }

    let create_hint = |action: Action| KeyHint {
        key: state.preferences.keymap.primary_key(action),
        label: match (action, state.current_target()) {
            (Action::Approve, Some(ItemTarget::Finding(_))) => "acknowledge".to_owned(),
            _ => action.into_str().replace('_', " "),
        },
        action: Some(action),
    };
    list_footer_actions(state).into_iter().map(create_hint).collect()
}

/// Returns a dialog's fixed keys. It handles them before the keymap, so they cannot be rebound.
fn get_dialog_keys(overlay: &Overlay) -> Option<&'static [(&'static str, &'static str)]> {
    Some(match overlay {
        Overlay::Input(_) => &[("enter", "send"), ("esc", "cancel"), ("ctrl-j", "new line")],
        Overlay::Picker(_) => {
            &[("enter", "pick"), ("esc", "cancel"), ("↑↓", "move"), ("type", "to filter")]
        }
        Overlay::Stamp(_) => &[
            ("enter", "sign"),
            ("↑↓", "field"),
            ("esc", "cancel"),
            ("space", "tick or change"),
            ("ctrl-j", "new line"),
        ],
        Overlay::TestChooser(_) => &[
            ("enter", "confirm"),
            ("space", "tick"),
            ("esc", "cancel"),
            ("type", "to filter"),
            ("ctrl-a", "tick all shown"),
            ("ctrl-r", "forget my pick"),
        ],
        Overlay::Guardrail(_) => &[
            ("enter", "accept"),
            ("↑↓", "field"),
            ("esc", "cancel"),
            ("ctrl-t", "forbid, command or run"),
            ("ctrl-u", "clear"),
        ],
        Overlay::Page(page) if matches!(page.content, PageContent::Quality(_)) => {
            &[("esc", "close"), ("1-9", "add that task"), ("↑↓", "scroll")]
        }
        Overlay::Page(page) if page.on_accept.is_some() => {
            &[("y", "accept"), ("n", "decline"), ("↑↓", "scroll")]
        }
        Overlay::Page(_) | Overlay::Diff(_) => return None,
    })
}

/// Returns the proof actions that apply to the current target.
fn list_proof_actions(state: &AppState, is_in_diff: bool) -> Vec<Action> {
    let Some(view) = state.view.as_ref().filter(|_| !is_in_diff) else { return Vec::new() };
    let Some(target) = state.current_target() else { return Vec::new() };
    let has_failure =
        view.find_primary_test(&target).is_some_and(|test| test.outcome == TestOutcome::Fail);
    let Some(status) = view.feature_status(&target) else {
        return Vec::from_iter(has_failure.then_some(Action::GoToTest));
    };

    let proof = status.proof.as_deref();
    let is_unproved = proof.is_none_or(|proof| proof.fail_to_pass.is_none()) && !has_failure;
    let needs_test_selection =
        proof.is_none_or(Proof::is_guess) && view.snapshot.state.latest_suite_run().is_some();
    let candidates = [
        (Action::GoToTest, has_failure),
        (
            Action::Bisect,
            status
                .regression
                .as_ref()
                .is_some_and(|regression| regression.first_bad_commit.is_none()),
        ),
        (Action::ProveAll, is_unproved && status.attention_reason.is_some()),
        (Action::ChooseTests, needs_test_selection && status.state == FeatureState::Done),
        (Action::Attachments, !status.attachments.is_empty()),
    ];
    candidates
        .into_iter()
        .filter_map(|(action, is_applicable)| is_applicable.then_some(action))
        .collect()
}

/// Returns the actions on an up-to-date evaluation, or else the action that requests one.
fn list_evaluation_actions(state: &AppState) -> Vec<Action> {
    let Some(view) = &state.view else { return Vec::new() };
    let Some(target) = state.current_target() else { return Vec::new() };
    let has_evaluator = view.snapshot.state.settings.config.evaluator.is_some();

    match view.find_evaluation(&target) {
        Some(latest) if latest.verdict == CriterionVerdict::Unmet && !latest.is_stale => {
            vec![Action::GoToQuote, Action::SendUnmet]
        }
        Some(latest) if !latest.is_stale => vec![Action::GoToQuote],
        _ if has_evaluator && matches!(target, ItemTarget::Feature(_) | ItemTarget::Request(_)) => {
            vec![Action::Evaluate]
        }
        _ => Vec::new(),
    }
}

fn list_question_actions(state: &AppState) -> Vec<Action> {
    let Some(report) = state.view.as_ref().map(|view| &view.report) else { return Vec::new() };
    let has_question =
        report.requests.iter().any(|request| request.subject.has_kind(SubjectRef::QUESTION));
    Vec::from_iter(has_question.then_some(Action::Answer))
}

fn list_agent_actions(state: &AppState) -> Vec<Action> {
    let has_agents = state.view.as_ref().is_some_and(|view| !view.report.agents.is_empty());
    Vec::from_iter(has_agents.then_some(Action::Agents))
}

/// Returns the actions to show in the footer for the current target, most important first.
fn list_footer_actions(state: &AppState) -> Vec<Action> {
    use crate::tui::settings::action::Action::{
        Back, Cancel, Copy, Diff, Edit, Filter, Fold, Help, Mark, NextFile, Note, Open, Pause,
        Quit, Revoke, Run, RunAll, Stamp, StampSession, Wrap,
    };

    let target_actions: &[Action] = match (state.overlays.last(), state.current_target()) {
        (Some(Overlay::Diff(_)), Some(ItemTarget::Feature(_))) => &[
            Action::Approve,
            Action::Skip,
            Action::TickStep,
            Mark,
            NextFile,
            Note,
            Stamp,
            Action::Forbid,
            Action::MoreContext,
        ],
        (Some(Overlay::Diff(_)), Some(ItemTarget::Finding(_) | ItemTarget::Unattributed)) => &[
            Action::Approve,
            Action::Skip,
            Note,
            Action::Forbid,
            NextFile,
            Edit,
            Action::MoreContext,
        ],
        (Some(Overlay::Diff(_)), _) => {
            &[Mark, NextFile, Note, Action::Forbid, Stamp, Edit, Filter, Wrap, Fold]
        }
        (_, Some(target))
            if let Some(target_actions) = state.focused_pane.pane().footer_actions(&target) =>
        {
            target_actions
        }
        (_, Some(ItemTarget::Feature(_))) => &[Stamp, Run, Diff, RunAll],
        (_, Some(ItemTarget::Startup(_))) => &[Run, RunAll],
        (_, Some(ItemTarget::Exit(_))) => &[Run, RunAll, StampSession],
        (_, Some(ItemTarget::Finding(_) | ItemTarget::Request(_))) => {
            &[Diff, Stamp, Mark, Action::Forbid]
        }
        (_, Some(ItemTarget::Record(_))) => &[Revoke, Diff],
        (_, Some(ItemTarget::Commit(_) | ItemTarget::File(_))) => &[Diff],
        (_, Some(ItemTarget::Note(_))) => &[Action::Forbid],
        (_, Some(ItemTarget::LogEntry(..))) => &[Edit, Copy],
        _ => &[],
    };

    let is_in_diff = matches!(state.overlays.last(), Some(Overlay::Diff(_)));

    // The footer drops hints that do not fit, so these directly follow the primary action.
    let (primary, secondary) = target_actions.split_at(target_actions.len().min(1));
    let target_actions = &[
        primary,
        &list_proof_actions(state, is_in_diff),
        &list_evaluation_actions(state),
        secondary,
    ]
    .concat()[..];
    let cancel: &[Action] = if state.job.is_some() { &[Cancel] } else { &[] };
    if state.overlays.is_empty() {
        [
            cancel,
            &list_question_actions(state),
            &[Open],
            target_actions,
            &[Note, Pause],
            &list_agent_actions(state),
            &[Filter, Help, Quit],
        ]
        .concat()
    } else {
        // When space is short, Approve takes priority over Back, which is always Esc.
        let (primary, secondary) =
            target_actions.split_at(usize::from(target_actions.first() == Some(&Action::Approve)));
        [cancel, primary, &[Back], secondary, &[Help]].concat()
    }
}
