//! Selects the evaluation that applies to each subject, and compares evaluations with stamps.

use std::collections::HashSet;
use std::sync::Arc;

use super::evaluation::{
    CriterionResult, CriterionVerdict, Evaluation, EvaluatorAgreement, LatestEvaluation,
};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::project::report::ProjectReport;
use crate::project::snapshot::WorkflowState;
use crate::stamps::record::StampVerdict;
use crate::stamps::subjects::feature::FeaturePayload;
use crate::util::digest::Digest;
use crate::util::text;
use crate::workflow::board::{ApprovalState, Board, FeatureStatus};

fn build_latest_evaluation(evaluation: &Arc<Evaluation>, is_current: bool) -> LatestEvaluation {
    LatestEvaluation {
        verdict: evaluation.verdict(),
        is_stale: !is_current,
        evaluation: evaluation.clone(),
    }
}

/// Sets each feature's latest evaluation in `statuses`. All are stale if `tree` is `None`.
pub fn attach_evaluations(
    workflow: &WorkflowState,
    feature_index: &FeatureIndex,
    tree: Option<&WorkTreeSnapshot>,
    statuses: &mut [FeatureStatus],
) {
    let feature_evaluations = workflow
        .evidence
        .evaluations
        .iter()
        .filter(|stored| stored.subject.has_kind(SubjectRef::FEATURE));

    for evaluation in feature_evaluations.filter(|stored| stored.plan.matches(feature_index.list)) {
        let Some((feature_ref, index)) = evaluation
            .feature
            .as_ref()
            .and_then(|feature_ref| Some((feature_ref, feature_index.find(feature_ref)?)))
        else {
            continue;
        };
        let is_current = feature_index.list.features[index].digest == feature_ref.criteria
            && tree.is_some_and(|tree| tree.fingerprint == evaluation.content_digest);

        // The tree may have reverted to the content of an earlier evaluation.
        if is_current || statuses[index].evaluation.as_ref().is_none_or(|latest| latest.is_stale) {
            statuses[index].evaluation = Some(build_latest_evaluation(evaluation, is_current));
        }
    }
}

/// Returns the feature `id` or, for `None`, the open features; all if the list is finished.
pub fn select_features_to_evaluate<'a>(
    list: &'a FeatureList,
    id: Option<&str>,
) -> Vec<&'a Feature> {
    let is_selected = |feature: &&Feature| match id {
        Some(id) => feature.id == id,
        None => !feature.state.is_closed() || list.is_finished(),
    };
    list.iter().filter(is_selected).collect()
}

/// Hashes the criteria of `list`, or of the feature `id`. Feature states do not affect it.
pub fn compute_plan_digest(list: &FeatureList, id: Option<&str>) -> Digest {
    let features = list.iter().filter(|feature| id.is_none_or(|id| feature.id == id));
    Digest::from_parts(features.map(|feature| feature.digest.as_str()))
}

/// Returns the latest evaluation of the whole plan, or of the criteria of the feature `id`.
pub fn find_plan_evaluation(
    workflow: &WorkflowState,
    list: &FeatureList,
    id: Option<&str>,
) -> Option<LatestEvaluation> {
    let subject = SubjectRef { kind: SubjectRef::PLAN.into(), id: id.map(str::to_owned) };
    let mut evaluations = workflow.evidence.evaluations.iter();
    let evaluation =
        evaluations.rfind(|stored| stored.subject == subject && stored.plan.matches(list))?;

    Some(build_latest_evaluation(
        evaluation,
        evaluation.content_digest == compute_plan_digest(list, id),
    ))
}

/// Returns the latest session evaluation, if it matches the fingerprint of `tree`.
pub fn find_session_evaluation(
    workflow: &WorkflowState,
    tree: &WorkTreeSnapshot,
) -> Option<LatestEvaluation> {
    let evaluation = workflow
        .evidence
        .evaluations
        .iter()
        .rfind(|stored| stored.subject.has_kind(SubjectRef::SESSION))?;
    (evaluation.content_digest == tree.fingerprint)
        .then(|| build_latest_evaluation(evaluation, true))
}

/// Formats the unmet criteria as a note for the agent, or returns `None` if there are none.
pub fn format_unmet_criteria_note(evaluation: &Evaluation) -> Option<String> {
    let format_item = |item: &CriterionResult| {
        format!("\n- {} {}", item.criterion, item.format_details().join(" ")).trim_end().to_owned()
    };
    let unmet: String =
        evaluation.items_with_verdict(CriterionVerdict::Unmet).map(format_item).collect();
    let problem = match evaluation.subject.has_kind(SubjectRef::PLAN) {
        true => "cannot be tested, or are missing",
        false => "are not met",
    };

    (!unmet.is_empty()).then(|| {
        text::truncate_chars(
            &format!("A second opinion finds that these criteria {problem}:{unmet}"),
            3900,
        )
    })
}

/// Returns the subjects that `evaluator.auto` has yet to evaluate, each with a digest that changes
/// when the subject is due again.
pub fn find_due_evaluations(
    workflow: &WorkflowState,
    report: &ProjectReport,
    board: &Board,
) -> Vec<(SubjectRef, Digest)> {
    let mut due = Vec::new();

    for (feature, status) in board.list.iter().zip(board.features.iter()) {
        let is_finished = feature.state == FeatureState::Done || feature.is_awaiting_review;
        let awaits_stamp = !status.is_inherited && status.approval != ApprovalState::Approved;

        if is_finished && awaits_stamp && status.feature_commits.is_some() {
            let work_digest = status.compute_review_digest(feature);
            if status.evaluation.as_ref().is_none_or(|latest| {
                latest.is_stale && latest.evaluation.work_digest.as_ref() != Some(&work_digest)
            }) {
                due.push((SubjectRef::for_feature(&feature.id), work_digest));
            }
        } else if is_contract_review_requested(report, feature)
            && find_plan_evaluation(workflow, &board.list, Some(&feature.id))
                .is_none_or(|latest| latest.is_stale)
        {
            due.push((SubjectRef::with_id(SubjectRef::PLAN, &feature.id), feature.digest.clone()));
        }
    }
    due
}

/// Returns whether the agent has requested a review of a `feature` that it has not started.
pub fn is_contract_review_requested(report: &ProjectReport, feature: &Feature) -> bool {
    let mut local_requests = report
        .requests
        .iter()
        .filter(|request| request.worktree.is_none() && request.plan_id.is_none());
    feature.state == FeatureState::Todo
        && local_requests.any(|request| request.subject.feature_id() == Some(&feature.id))
}

/// Compares each feature stamp with an evaluation of the same criteria and tree: the latest one
/// before the stamp or, if there is none, the first one after it.
pub fn compute_agreement(workflow: &WorkflowState) -> EvaluatorAgreement {
    let mut stamps: Vec<_> = workflow.ledger.records.iter().map(|record| &record.stamp).collect();
    stamps.sort_by_key(|stamp| std::cmp::Reverse(stamp.timestamp));
    let mut agreement = EvaluatorAgreement::default();
    let mut counted = HashSet::new();

    for stamp in stamps {
        let Some(FeaturePayload { feature, fingerprint, .. }) = stamp.payload.downcast() else {
            continue;
        };
        if !counted.insert((&feature.id, &feature.criteria, fingerprint)) {
            continue;
        }

        let iter_matching = || {
            workflow.evidence.evaluations.iter().filter(|stored| {
                stored.content_digest == *fingerprint && stored.feature.as_ref() == Some(feature)
            })
        };
        let Some(evaluation) = iter_matching()
            .rfind(|stored| stored.timestamp <= stamp.timestamp)
            .or_else(|| iter_matching().next())
        else {
            continue;
        };

        let count = match (evaluation.verdict(), stamp.verdict) {
            (_, StampVerdict::Revoke) => continue,
            (CriterionVerdict::Unsure, _) => &mut agreement.unsure,
            (CriterionVerdict::Met, StampVerdict::Approve)
            | (CriterionVerdict::Unmet, StampVerdict::Revise | StampVerdict::Reject) => {
                &mut agreement.agreed
            }
            (evaluator_verdict, verdict) => {
                agreement.disagreements.push((evaluation.clone(), verdict, stamp.note.clone()));
                if evaluator_verdict == CriterionVerdict::Met {
                    &mut agreement.false_passes
                } else {
                    &mut agreement.false_failures
                }
            }
        };
        *count += 1;
    }
    agreement
}
