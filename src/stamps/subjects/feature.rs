//! Feature stamps, which sign the criteria, the tree, the results, the tests and the checked steps.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::feature_evidence::FeatureEvidence;
use super::redacted_names::align_signed_tests;
use super::subject::{
    DraftContext, StampDraft, StampSubject, ValidityContext, describe_supersession,
    format_observed_results,
};
use crate::error::Result;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::{Feature, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::project::snapshot::WorkflowState;
use crate::proof::attribution::feature_commits::Attachment;
use crate::proof::evidence::SignedTest;
use crate::proof::regression::select_tests_to_sign;
use crate::stamps::precedence::{
    RecordGroup, collect_head_ids, derive_approval, find_head_records,
};
use crate::stamps::record::{
    Ledger, LedgerRecord, ObservedResult, StampPayload, StampVerdict, SubjectPayload,
};
use crate::util::digest::Digest;
use crate::workflow::board::{ApprovalState, FeatureStatus};

/// The signed payload of a feature stamp.
#[derive(Clone, Serialize, Deserialize)]
pub struct FeaturePayload {
    pub plan: PlanRef,
    pub feature: FeatureRef,
    pub fingerprint: Digest,
    pub results: Vec<ObservedResult>,
    #[serde(rename = "walked")]
    pub checked_steps: Vec<String>,
    /// The claimed state at signing time. Older stamps omit it.
    #[serde(rename = "claimed")]
    pub state: Option<FeatureState>,
    /// The tests that passed. The feature regresses if a later run fails or lacks one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<SignedTest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl SubjectPayload for FeaturePayload {
    const SUBJECT: &str = SubjectRef::FEATURE;
}

/// Returns the tests signed by the feature's effective record.
pub fn get_signed_tests(status: &FeatureStatus) -> &[SignedTest] {
    let feature_payload = status.record.as_ref().and_then(|record| record.stamp.payload.downcast());
    feature_payload.map_or(&[], |feature_payload: &FeaturePayload| &feature_payload.tests)
}

/// Returns the signed tests under the names that the feature's latest runs give them.
pub fn resolve_signed_tests(workflow: &WorkflowState, status: &FeatureStatus) -> Vec<SignedTest> {
    let proof_result = status.proof.as_ref().and_then(|proof| proof.result.as_deref());
    let results = [status.result.as_deref(), proof_result].into_iter().flatten();
    let feature_runs = results.filter_map(|result| workflow.evidence.get_test_run(result));
    let runs: Vec<_> =
        workflow.latest_suite_run().map(|(_, run)| run).into_iter().chain(feature_runs).collect();
    align_signed_tests(get_signed_tests(status), &runs)
}

/// Returns the records of each feature, in list order.
pub fn group_records_by_feature<'a>(
    ledger: &'a Ledger,
    feature_index: &FeatureIndex,
) -> Vec<RecordGroup<'a>> {
    let list = feature_index.list;
    let parent_ids: HashSet<&Digest> =
        ledger.records.iter().flat_map(|record| &record.stamp.parent_ids).collect();

    let mut groups = vec![Vec::new(); list.features.len()];
    for record in &ledger.records {
        let Some(FeaturePayload { plan, feature: feature_ref, .. }) =
            record.stamp.payload.downcast()
        else {
            continue;
        };
        let matched_index = if plan.matches(list) {
            feature_index.find_with_position_fallback(feature_ref)
        } else {
            None
        };
        if let Some(index) = matched_index {
            groups[index].push(record);
        }

        // A rejection applies to the same work under any id and in any plan.
        if record.stamp.verdict != StampVerdict::Reject || parent_ids.contains(&record.id) {
            continue;
        }
        let is_title_matched =
            matched_index.is_some_and(|index| list.features[index].title() == feature_ref.title);
        for (index, feature) in list.iter().enumerate() {
            let is_same_work = if is_title_matched {
                feature.digest == feature_ref.criteria
            } else {
                feature.title() == feature_ref.title
            };
            if is_same_work && matched_index != Some(index) {
                groups[index].push(record);
            }
        }
    }

    groups
}

/// Returns whether `record` applies to `feature` with its current criteria.
fn is_applicable(record: &LedgerRecord, feature: &Feature, has_ids: bool) -> bool {
    let Some(FeaturePayload { feature: feature_ref, .. }) = record.stamp.payload.downcast() else {
        return false;
    };
    // Rewording a rejected feature does not lift the rejection.
    let is_still_rejected = record.stamp.verdict == StampVerdict::Reject
        && (has_ids || feature_ref.title == feature.title());
    is_still_rejected || feature_ref.criteria == feature.digest
}

/// Returns the effective record of `feature` in `group`, and the resulting approval state.
pub fn resolve_feature_approval<'a>(
    group: &[&'a Arc<LedgerRecord>],
    feature: &Feature,
    has_ids: bool,
) -> (Option<&'a Arc<LedgerRecord>>, ApprovalState) {
    let applies = |record: &LedgerRecord| is_applicable(record, feature, has_ids);

    // Without ids, a record that only shares the position may be another feature's.
    let rank = |record: &&'a Arc<LedgerRecord>| {
        (!has_ids && applies(record), record.stamp.verdict, applies(record), &record.id)
    };
    let record = find_head_records(group).into_iter().max_by_key(rank);
    (record, derive_approval(record, record.is_some_and(|record| applies(record))))
}

/// The `feature` stamp subject.
pub struct FeatureSubject;

impl StampSubject for FeatureSubject {
    fn name(&self) -> &'static str {
        FeaturePayload::SUBJECT
    }

    fn can_parse(&self, payload: &StampPayload) -> bool {
        payload.downcast::<FeaturePayload>().is_some()
    }

    fn group_key(&self, payload: &StampPayload) -> String {
        format!(
            "{:?}",
            payload.downcast().map(|feature_payload: &FeaturePayload| (
                &feature_payload.feature.id,
                &feature_payload.plan
            ))
        )
    }

    fn requires_id(&self) -> bool {
        true
    }

    fn id(&self, payload: &StampPayload) -> Option<String> {
        payload
            .downcast()
            .map(|feature_payload: &FeaturePayload| feature_payload.feature.id.clone())
    }

    fn fingerprint<'a>(&self, payload: &'a StampPayload) -> Option<&'a Digest> {
        payload.downcast().map(|feature_payload: &FeaturePayload| &feature_payload.fingerprint)
    }

    fn build_draft(&self, context: &DraftContext, subject: &SubjectRef) -> Result<StampDraft> {
        let board = context.require_board()?;
        let id = subject.id.as_deref().unwrap_or_default();
        let index = board.list.require_index(id)?;
        let feature = &board.list.features[index];
        let status = &board.features[index];

        let evidence = FeatureEvidence::collect(context, status);

        let feature_payload = FeaturePayload {
            plan: board.list.to_plan_ref(),
            feature: FeatureRef::from_feature(feature),
            fingerprint: context.tree.fingerprint.clone(),
            state: Some(feature.state),
            results: evidence.results,
            checked_steps: Vec::new(),
            tests: select_tests_to_sign(context.state, status, context.tree),
            attachments: status.attachments.clone(),
        };
        let title = format!("{id} {} (claimed {})", feature.title(), feature.state);
        let evaluation_lines =
            status.evaluation.iter().flat_map(|evaluation| evaluation.format_lines()).collect();
        let lines = [
            vec![title],
            evidence.summary_lines,
            evaluation_lines,
            vec![context.format_tree_line()],
        ]
        .concat();

        Ok(StampDraft {
            parent_ids: collect_head_ids(
                &group_records_by_feature(&context.state.ledger, &FeatureIndex::new(&board.list))
                    [index],
            ),
            unmet_conditions: evidence.unmet_conditions,
            pending_checks: evidence.pending_checks,
            manual_steps: feature
                .criteria
                .steps
                .iter()
                .chain(feature.manual_verification())
                .cloned()
                .collect(),
            ..StampDraft::new(subject, StampPayload::from_subject(&feature_payload), lines)
        })
    }

    fn describe(&self, payload: &StampPayload) -> Vec<String> {
        let Some(FeaturePayload { feature, results, checked_steps, tests, attachments, .. }) =
            payload.downcast()
        else {
            return Vec::new();
        };
        let mut lines = vec![format!("the criteria of \"{}\"", feature.title)];
        lines.extend(
            format_observed_results(results)
                .chain(checked_steps.iter().map(|step| format!("walked: {step}"))),
        );
        lines.extend(tests.iter().map(|test| format!("watches {}", test.id)));
        lines.extend(attachments.iter().map(|attachment| {
            format!("attached: {} ({})", attachment.name, attachment.sha256.as_short_str())
        }));
        lines
    }

    fn find_invalidation_reason(
        &self,
        record: &LedgerRecord,
        _effective_record: Option<&Arc<LedgerRecord>>,
        context: &ValidityContext,
    ) -> Option<String> {
        let feature_payload: &FeaturePayload = record.stamp.payload.downcast()?;
        let is_effective_for = |status: &FeatureStatus| {
            status.record.as_ref().is_some_and(|effective| effective.id == record.id)
        };
        if record.stamp.verdict == StampVerdict::Reject
            && let Some((board, _)) = &context.board
            && board.features.iter().any(|status| {
                status.approval == ApprovalState::Rejected && is_effective_for(status)
            })
        {
            return None;
        }

        let (board, feature_index) = match context.find_board_for_plan(&feature_payload.plan) {
            Ok(found) => found,
            Err(reason) => return Some(reason),
        };
        let Some(index) = feature_index.find_with_position_fallback(&feature_payload.feature)
        else {
            return Some("the feature is no longer in the list".into());
        };

        let status = &board.features[index];
        let void_reason =
            (status.approval == ApprovalState::Void).then(|| "void: its criteria changed".into());
        describe_supersession(record, status.record.as_ref()).or(void_reason)
    }

    fn apply_answers(
        &self,
        payload: &StampPayload,
        checked_steps: &[String],
        _rubric: &BTreeMap<String, u8>,
    ) -> Option<StampPayload> {
        Some(StampPayload::from_subject(&FeaturePayload {
            checked_steps: checked_steps.to_vec(),
            ..payload.downcast::<FeaturePayload>()?.clone()
        }))
    }

    fn describe_difference(&self, shown: &StampPayload, current: &StampPayload) -> Option<String> {
        let shown: &FeaturePayload = shown.downcast()?;
        let current: &FeaturePayload = current.downcast()?;
        (shown.feature != current.feature)
            .then(|| format!("the criteria of {}", current.feature.id))
    }
}
