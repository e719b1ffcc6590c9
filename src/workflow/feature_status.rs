//! Computes each feature's claimed, verified and approval state, and whether it needs attention.

use std::collections::HashMap;
use std::sync::Arc;

use super::board::{ApprovalState, AttentionReason, FeatureStatus, VerificationState};
use crate::checks::definition::CheckResult;
use crate::evaluator::results::attach_evaluations;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::project::snapshot::{WorkflowState, WorktreeClaim};
use crate::proof::attribution::feature_commits::{Attribution, FeatureCommits};
use crate::proof::evidence::{FailToPass, Proof, Regression, RegressionKind};
use crate::proof::regression::classify_regression;
use crate::proof::verification::{
    FeatureResults, ProofInputs, compute_result_verification, compute_verification,
};
use crate::stamps::criteria::matches_stamped_criteria;
use crate::stamps::subjects::feature::{
    group_records_by_feature, resolve_feature_approval, resolve_signed_tests,
};
use crate::stamps::subjects::plan::get_stamped_features;
use crate::test_runners::test_result::TestOutcome;
use crate::util::digest::Digest;

/// Builds the statuses of `list` from command results only, without tests or commits.
pub fn build_command_statuses(workflow: &WorkflowState, list: &FeatureList) -> Vec<FeatureStatus> {
    let feature_index = FeatureIndex::new(list);
    build_base_statuses(workflow, &feature_index, &index_feature_results(workflow, &feature_index))
}

/// Builds the full status of each feature of `list`. `running_key` is the running check's key.
pub fn build_feature_statuses(
    workflow: &WorkflowState,
    list: &FeatureList,
    tree: Option<&WorkTreeSnapshot>,
    attribution: Option<&Attribution>,
    running_key: Option<&Digest>,
) -> Vec<FeatureStatus> {
    let feature_index = FeatureIndex::new(list);
    let results = index_feature_results(workflow, &feature_index);
    let commits_by_index =
        attribution.map_or_else(Vec::new, |attribution| attribution.to_indexed(&feature_index));
    let proof_inputs =
        ProofInputs::new(workflow, &feature_index, tree, &commits_by_index, &results);
    // If older commits were not read, a feature with no known commits may still have some.
    let default_commits = attribution
        .filter(|attribution| attribution.read_error.is_none())
        .map(|_| Arc::<FeatureCommits>::default());

    let mut statuses = build_base_statuses(workflow, &feature_index, &results);
    for (index, (feature, status)) in list.iter().zip(&mut statuses).enumerate() {
        status.feature_commits =
            commits_by_index.get(index).cloned().flatten().or(default_commits.clone());
        status.commits =
            status.feature_commits.as_deref().map(FeatureCommits::exclusive_commit_ids);
        status.shared_with =
            status.feature_commits.iter().flat_map(|commits| commits.shared_with.clone()).collect();
        status.attachments = proof_inputs.attachments(index);

        let command = status.check.as_ref();
        let commits = status.feature_commits.as_deref();
        status.proof = proof_inputs.build_proof(index, feature, command, commits).map(Arc::new);
        status.is_running = running_key
            .is_some_and(|key| status.list_checks().iter().any(|check| check.key() == *key));
        finalize_status(workflow, status, tree);
    }
    attach_evaluations(workflow, &feature_index, tree, &mut statuses);
    statuses
}

fn build_base_statuses(
    workflow: &WorkflowState,
    feature_index: &FeatureIndex,
    results: &FeatureResults,
) -> Vec<FeatureStatus> {
    let list = feature_index.list;
    let inherited_mask = workflow.inherited_features.membership_mask(feature_index);
    let records = group_records_by_feature(&workflow.ledger, feature_index);
    let plan_stamped_mask = compute_plan_stamped_mask(workflow, feature_index);
    let claims: HashMap<usize, &WorktreeClaim> = workflow
        .worktree_claims
        .iter()
        .filter_map(|claim| Some((feature_index.find(&claim.feature)?, claim)))
        .collect();
    let is_open_dependency = |id: &&String| {
        feature_index.find_by_id(id).is_some_and(|other| !list.features[other].state.is_closed())
    };

    list.iter()
        .enumerate()
        .map(|(index, feature)| {
            let check = workflow.settings.build_feature_check(feature);
            let result =
                check.as_ref().and_then(|check| results.get(&(index, check.key())).copied());
            let (record, approval) =
                resolve_feature_approval(&records[index], feature, list.has_ids);

            FeatureStatus {
                id: feature.id.clone(),
                title: feature.title().to_owned(),
                state: feature.state,
                verification: compute_verification(check.as_ref(), result, None, None),
                approval,
                is_inherited: inherited_mask[index] && feature.state == FeatureState::Done,
                subtask_progress: feature.subtask_progress(),
                attention_reason: None,
                command_origin: check.as_ref().map(|check| check.origin),
                proof: None,
                commits: None,
                shared_with: Vec::new(),
                attachments: Vec::new(),
                evaluation: None,
                is_externally_reported: false,
                open_dependencies: feature
                    .dependencies
                    .iter()
                    .filter(is_open_dependency)
                    .cloned()
                    .collect(),
                worktree_claim: claims.get(&index).copied().cloned(),
                usage: None,
                is_plan_stamped: plan_stamped_mask[index],
                is_running: false,
                check,
                result: result.map(|result| Arc::new(result.clone())),
                record: record.cloned(),
                feature_commits: None,
                regression: None,
            }
        })
        .collect()
}

/// Computes the derived fields of `status`, whose `proof` must already be set.
fn finalize_status(
    workflow: &WorkflowState,
    status: &mut FeatureStatus,
    tree: Option<&WorkTreeSnapshot>,
) {
    let result = status.result.as_deref();
    let proof = status.proof.as_deref();
    status.verification = compute_verification(status.check.as_ref(), result, proof, tree);
    status.is_externally_reported =
        get_effective_result(status).is_some_and(|result| !result.is_observed);
    status.regression = detect_regression(workflow, status, tree);

    // A pass of the remaining tests must not hide signed tests that fail or are missing.
    if let Some(Regression { kind: RegressionKind::Tests(regressed_tests), .. }) =
        &status.regression
    {
        let has_failed =
            regressed_tests.iter().any(|(_, outcome)| *outcome == Some(TestOutcome::Fail));
        if status.verification != VerificationState::Fail {
            status.verification =
                if has_failed { VerificationState::Fail } else { VerificationState::Error };
        }
    }
    status.attention_reason = find_attention_reason(status);
}

fn get_effective_result(status: &FeatureStatus) -> Option<&CheckResult> {
    let get_test_result = || status.proof.as_ref()?.result.as_deref();
    status
        .result
        .as_deref()
        .or_else(get_test_result)
        .filter(|_| status.verification != VerificationState::None)
}

fn detect_regression(
    workflow: &WorkflowState,
    status: &FeatureStatus,
    tree: Option<&WorkTreeSnapshot>,
) -> Option<Regression> {
    let is_monitored =
        status.approval == ApprovalState::Approved && status.state != FeatureState::Dropped;
    let record = status.record.as_ref().filter(|_| is_monitored)?;
    let signed_tests = resolve_signed_tests(workflow, status);
    let kind = classify_regression(workflow, status, &signed_tests, record.stamp.timestamp, tree)?;

    let mut bisect_results =
        workflow.evidence.first_bad_commits.iter().filter(|entry| entry.record == record.id);
    let first_bad = bisect_results.rfind(|entry| entry.breakage == kind.to_string());
    Some(Regression { first_bad_commit: first_bad.map(|entry| entry.commit.clone()), kind })
}

/// Returns, for each feature, whether a plan stamp covers its current criteria.
fn compute_plan_stamped_mask(workflow: &WorkflowState, feature_index: &FeatureIndex) -> Vec<bool> {
    let stamped_features = get_stamped_features(&workflow.ledger, feature_index.list);
    let mut mask = vec![false; feature_index.list.features.len()];
    for (stamped_feature, index) in
        stamped_features.iter().zip(feature_index.match_features(stamped_features))
    {
        if let Some(index) = index {
            let feature = &feature_index.list.features[index];
            mask[index] = matches_stamped_criteria(feature_index.list, feature, |digest| {
                *digest == stamped_feature.criteria
            });
        }
    }
    mask
}

fn index_feature_results<'a>(
    workflow: &'a WorkflowState,
    feature_index: &FeatureIndex,
) -> FeatureResults<'a> {
    let mut results = HashMap::new();
    for result in &workflow.results {
        let Some((result_plan, feature_ref)) = &result.feature else { continue };
        // Agent loops reuse ids, so a result from another plan does not apply.
        if result_plan.matches(feature_index.list)
            && let Some(index) = feature_index.find(feature_ref)
        {
            results.insert((index, result.key.clone()), result);
        }
    }
    results
}

fn find_attention_reason(status: &FeatureStatus) -> Option<AttentionReason> {
    match status.regression.as_ref().map(|regression| &regression.kind) {
        _ if status.state != FeatureState::Done => return None,
        Some(RegressionKind::Tests(_)) => return Some(AttentionReason::TestsRegressed),
        Some(RegressionKind::Command(_)) => return Some(AttentionReason::CommandRegressed),
        None => {}
    }

    let stamp = status.record.as_ref().map(|record| &record.stamp);
    let ran_since_stamp = get_effective_result(status)
        .zip(stamp)
        .is_some_and(|(result, stamp)| result.timestamp > stamp.timestamp);
    let command_state = compute_result_verification(status.result.as_deref(), None);
    let fail_to_pass = status.proof.as_ref().and_then(|proof| proof.fail_to_pass);
    let is_inferred = status.proof.as_deref().is_some_and(Proof::is_guess);

    Some(match (status.verification, status.approval) {
        (_, ApprovalState::Void) => AttentionReason::CriteriaChanged,
        (VerificationState::Pass | VerificationState::Stale, ApprovalState::Revise)
            if ran_since_stamp =>
        {
            AttentionReason::Revised
        }
        (_, ApprovalState::Revise) => AttentionReason::NotRevised,
        (_, ApprovalState::Approved | ApprovalState::Rejected) => return None,
        _ if matches!(command_state, VerificationState::Fail | VerificationState::Error) => {
            AttentionReason::CommandFailing
        }
        (VerificationState::Fail | VerificationState::Error, _) => AttentionReason::TestsFailing,
        _ if status.is_inherited => return None,
        _ if fail_to_pass == Some(FailToPass::No) => AttentionReason::VacuousProof,
        (VerificationState::None, _) if status.check.is_some() && status.result.is_none() => {
            AttentionReason::NotRun
        }
        (VerificationState::None, _) if is_inferred => AttentionReason::TestsInferred,
        (VerificationState::None, _) => AttentionReason::NoCommand,
        (VerificationState::Pass | VerificationState::Stale, _) => AttentionReason::Verified,
    })
}
