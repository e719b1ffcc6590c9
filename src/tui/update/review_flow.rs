//! Steps through a review one item at a time, and opens the stamp dialog for the batch at the end.

use std::collections::HashSet;
use std::sync::Arc;

use super::open_diff::open_diff;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::Feature;
use crate::stamps::record::StampVerdict;
use crate::stamps::signing::StampTarget;
use crate::stamps::subjects::subject::StampDraft;
use crate::tui::dialogs::overlay::Overlay;
use crate::tui::dialogs::stamp::StampForm;
use crate::tui::state::AppState;
use crate::tui::state::checked_steps::compute_step_digests;
use crate::tui::state::effect::AppEffect;
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::util::digest::Digest;
use crate::util::text;
use crate::workflow::board::FeatureStatus;

/// Returns the targets to review, in the order of the Review tab.
fn list_review_targets(view: &ProjectView) -> Vec<ItemTarget> {
    let queue = view.review_queue();
    let alerts = queue.alerts.iter().map(|group| ItemTarget::Finding(group.first.id.clone()));
    let board = view.report.board.as_ref();
    let features = queue
        .features
        .iter()
        .filter_map(|risk| Some(ItemTarget::Feature(board?.features[risk.index].id.clone())));

    alerts
        .chain(features)
        .chain((!queue.unattributed.revisions.is_empty()).then_some(ItemTarget::Unattributed))
        .collect()
}

/// Marks the open item if `is_approved`, or unmarks it, and opens the next unmarked item.
pub fn advance_review(
    state: &mut AppState,
    view: &Arc<ProjectView>,
    is_approved: bool,
) -> Vec<AppEffect> {
    let Some(Overlay::Diff(diff_view)) = state.overlays.last() else { return Vec::new() };
    let current_target = diff_view.request.target.clone();
    let reviewed_digest = diff_view.request.feature_digest.clone();
    if !matches!(
        current_target,
        ItemTarget::Feature(_) | ItemTarget::Finding(_) | ItemTarget::Unattributed
    ) {
        state.set_status_message(StyleRole::Warn, "Open an alert or a feature to approve it.");
        return Vec::new();
    }

    let subjects = view.list_stamp_subjects(&current_target);
    state.marked_subjects.retain(|marked| !subjects.contains(marked));
    if is_approved {
        state.reviewed_digests.extend(subjects.first().cloned().zip(reviewed_digest));
        state.marked_subjects.extend(subjects);
    }

    let targets = list_review_targets(view);
    let next_index =
        targets.iter().position(|target| *target == current_target).map_or(0, |index| index + 1);
    let is_unmarked = |target: &&ItemTarget| {
        target.subject().is_none_or(|subject| !state.marked_subjects.contains(&subject))
    };
    if let Some(next) = targets[next_index..].iter().find(is_unmarked) {
        return open_diff(state, view, next.clone(), false);
    }

    state.overlays.clear();
    if state.marked_subjects.is_empty() {
        state.set_status_message(StyleRole::Accent, "That was the last.");
        return Vec::new();
    }
    stamp_marked_subjects(state, view)
}

/// Opens the stamp dialog for the marked subjects, except features that changed since review.
pub fn stamp_marked_subjects(state: &mut AppState, view: &ProjectView) -> Vec<AppEffect> {
    let has_changed = |subject: &mut SubjectRef| {
        let current_digest = find_subject_feature(view, subject)
            .map(|(feature, status)| status.compute_review_digest(feature));
        state
            .reviewed_digests
            .get(subject)
            .is_some_and(|reviewed_digest| current_digest.as_ref() != Some(reviewed_digest))
    };
    let changed: Vec<SubjectRef> = state.marked_subjects.extract_if(.., has_changed).collect();

    if !changed.is_empty() {
        state.reviewed_digests.retain(|subject, _| !changed.contains(subject));
        let names = text::join_truncated(changed.iter().map(ToString::to_string), 3);
        state.set_status_message(
            StyleRole::Warn,
            format!("Changed since you read it, and left out: {names}."),
        );
    }
    if state.marked_subjects.is_empty() {
        return Vec::new();
    }
    open_stamp_form(
        state,
        view,
        StampTarget::Subjects(state.marked_subjects.clone()),
        StampVerdict::Approve,
    )
}

/// Opens the stamp dialog for `target` with `verdict` preselected, and requests its drafts.
pub fn open_stamp_form(
    state: &mut AppState,
    view: &ProjectView,
    target: StampTarget,
    verdict: StampVerdict,
) -> Vec<AppEffect> {
    let form = StampForm::new(target.clone(), verdict, view.snapshot.state.settings.config.clone());
    state.overlays.push(Overlay::Stamp(Box::new(form)));
    vec![AppEffect::PrepareStamp(target)]
}

fn find_subject_feature<'a>(
    view: &'a ProjectView,
    subject: &SubjectRef,
) -> Option<(&'a Feature, &'a FeatureStatus)> {
    let board = view.report.board.as_ref()?;
    board.get(board.find_index(subject.feature_id()?)?)
}

fn list_subject_steps<'a>(
    view: &'a ProjectView,
    subject: &SubjectRef,
) -> Vec<(&'a String, Digest)> {
    find_subject_feature(view, subject)
        .map_or_else(Vec::new, |(feature, status)| compute_step_digests(feature, status))
}

/// Checks the first unchecked step if `is_checked`, or else unchecks the last checked step.
pub fn toggle_next_step(
    state: &mut AppState,
    view: &ProjectView,
    target: &ItemTarget,
    is_checked: bool,
) -> Vec<AppEffect> {
    let steps =
        target.subject().map_or_else(Vec::new, |subject| list_subject_steps(view, &subject));
    let mut candidates = steps
        .into_iter()
        .map(|(_, digest)| digest)
        .filter(|digest| state.checked_items.contains(digest) != is_checked);

    let next_step = if is_checked { candidates.next() } else { candidates.next_back() };
    Vec::from_iter(next_step.map(|digest| set_step_checked(state, digest, is_checked)))
}

fn set_step_checked(state: &mut AppState, digest: Digest, is_checked: bool) -> AppEffect {
    if is_checked {
        state.checked_items.insert(digest.clone());
    } else {
        state.checked_items.remove(&digest);
    }
    AppEffect::SetChecked(digest, is_checked)
}

type CheckedSteps = HashSet<(SubjectRef, String)>;

/// Returns the steps of `drafts` that are saved as checked.
pub fn collect_checked_steps(state: &AppState, drafts: &[StampDraft]) -> CheckedSteps {
    let Some(view) = &state.view else { return CheckedSteps::new() };
    let list_checked_steps = |draft: &StampDraft| -> Vec<_> {
        let checked_steps = list_subject_steps(view, &draft.subject)
            .into_iter()
            .filter(|(_, digest)| state.checked_items.contains(digest));
        checked_steps.map(|(step, _)| (draft.subject.clone(), step.clone())).collect()
    };
    drafts.iter().flat_map(list_checked_steps).collect()
}

/// Saves the steps whose checked state differs between `before` and `after`.
pub fn save_checked_steps(
    state: &mut AppState,
    before: &CheckedSteps,
    after: &CheckedSteps,
) -> Vec<AppEffect> {
    let Some(view) = state.view.clone() else { return Vec::new() };
    let save_step = |step_key @ (subject, step): &(SubjectRef, String)| {
        let (_, digest) = list_subject_steps(&view, subject)
            .into_iter()
            .find(|(candidate, _)| *candidate == step)?;
        Some(set_step_checked(state, digest, after.contains(step_key)))
    };
    before.symmetric_difference(after).filter_map(save_step).collect()
}
