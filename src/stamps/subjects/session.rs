//! Session stamps, which sign the tree, the exit conditions, the features and any rubric scores.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::subject::{
    DraftContext, StampDraft, StampSubject, ValidityContext, build_observed_result,
    describe_supersession, format_observed_results,
};
use crate::checks::definition::Check;
use crate::config::settings::{Config, MAX_RUBRIC_SCORE};
use crate::error::{Error, Result};
use crate::evaluator::results::find_session_evaluation;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::lookup::PlanLookup;
use crate::stamps::precedence::{derive_approval, filter_records, find_effective_record};
use crate::stamps::record::{Ledger, LedgerRecord, ObservedResult, StampPayload, SubjectPayload};
use crate::util::digest::Digest;
use crate::util::text;
use crate::workflow::board::{ApprovalState, VerificationState};
use crate::workflow::conditions::condition::{Condition, ConditionState};

/// The signed payload of a session stamp.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionPayload {
    pub fingerprint: Digest,
    pub conditions: BTreeMap<String, ConditionState>,
    pub results: Vec<ObservedResult>,
    pub rubric: BTreeMap<String, u8>,
    /// The result of [`collect_criteria_hashes`], signed because the fingerprint excludes the list.
    /// Older stamps omit it.
    #[serde(default)]
    #[serde(rename = "promised")]
    pub criteria_hashes: Vec<String>,
}

impl SubjectPayload for SessionPayload {
    const SUBJECT: &str = SubjectRef::SESSION;
}

/// Returns the effective session record on the tree with `fingerprint`.
pub fn find_effective_session_record<'a>(
    ledger: &'a Ledger,
    fingerprint: &Digest,
) -> Option<&'a Arc<LedgerRecord>> {
    find_effective_record(&filter_records(ledger, |session_payload: &SessionPayload| {
        session_payload.fingerprint == *fingerprint
    }))
}

/// Returns the other unfinished plans that the fingerprint excludes.
fn list_other_open_plans(list: &PlanLookup) -> impl Iterator<Item = &FeatureList> {
    let others = list.other_lists().map(AsRef::as_ref);
    others.filter(|other| !list.format.is_json() && !other.format.is_json() && !other.is_finished())
}

/// Returns the short criteria digest of each feature that is not dropped.
pub fn collect_criteria_hashes(list: &FeatureList) -> Vec<String> {
    let features = list.iter().filter(|feature| feature.state != FeatureState::Dropped);
    features.map(|feature| feature.digest.as_short_str().to_owned()).collect()
}

/// Describes the `scores` that are missing or below their thresholds. Scoring is optional, but if
/// any dimension is scored, all must be.
pub fn find_rubric_shortfalls(
    config: &Config,
    scores: &BTreeMap<String, u8>,
) -> Result<Vec<String>> {
    if let Some((name, score)) = scores
        .iter()
        .find(|(name, score)| !config.rubric.contains_key(*name) || **score > MAX_RUBRIC_SCORE)
    {
        let dimensions = text::join_truncated(config.rubric.keys(), 12);
        return Err(Error::input(
            format!("{name}={score} is no score of the rubric"),
            format!(
                "Score each of the config's [rubric] dimensions from 0 to {MAX_RUBRIC_SCORE}: \
                 {dimensions}."
            ),
        ));
    }

    let describe_shortfall = |(name, threshold): (&String, &u8)| match scores.get(name) {
        None => (!scores.is_empty()).then(|| format!("{name} has no score")),
        Some(score) => (score < threshold)
            .then(|| format!("{name} scores {score}, under its threshold of {threshold}")),
    };
    Ok(config.rubric.iter().filter_map(describe_shortfall).collect())
}

/// The `session` stamp subject.
pub struct SessionSubject;

impl StampSubject for SessionSubject {
    fn name(&self) -> &'static str {
        SessionPayload::SUBJECT
    }

    fn can_parse(&self, payload: &StampPayload) -> bool {
        payload.downcast::<SessionPayload>().is_some()
    }

    fn group_key(&self, payload: &StampPayload) -> String {
        format!("{:?}", self.fingerprint(payload))
    }

    fn moves_baseline(&self) -> bool {
        true
    }

    fn fingerprint<'a>(&self, payload: &'a StampPayload) -> Option<&'a Digest> {
        payload.downcast().map(|session_payload: &SessionPayload| &session_payload.fingerprint)
    }

    fn build_draft(&self, context: &DraftContext, subject: &SubjectRef) -> Result<StampDraft> {
        let conditions = &context.report.exit_conditions;
        let list = context.state.list.list.as_deref();
        let to_observed_result = |condition: &Condition| {
            Some(build_observed_result(
                &condition.id.to_string(),
                condition.result.as_ref().filter(|result| context.is_observed(result))?,
            ))
        };
        let session_payload = SessionPayload {
            fingerprint: context.tree.fingerprint.clone(),
            conditions: conditions
                .iter()
                .map(|condition| (condition.id.to_string(), get_observed_state(condition)))
                .collect(),
            results: conditions.iter().filter_map(to_observed_result).collect(),
            rubric: BTreeMap::new(),
            criteria_hashes: list
                .into_iter()
                .chain(list_other_open_plans(&context.state.list))
                .flat_map(collect_criteria_hashes)
                .collect(),
        };

        let unmet: Vec<&Condition> = conditions
            .iter()
            .filter(|condition| !get_observed_state(condition).is_satisfied())
            .collect();
        let may_run = |check: &Check| !check.is_startup() || context.state.is_startup_accepted;
        let failing_line = describe_failing_features(context);
        let evaluation = find_session_evaluation(context.state, context.tree);
        let evaluation_lines =
            evaluation.iter().flat_map(|evaluation| evaluation.format_lines()).collect();
        let feature_lines =
            failing_line.clone().into_iter().chain(describe_unstamped_features(context));
        let lines: Vec<String> = conditions
            .iter()
            .map(format_condition_line)
            .chain(feature_lines)
            .chain([context.format_tree_line()])
            .collect();
        let claims = list
            .into_iter()
            .flat_map(FeatureList::iter)
            .flat_map(|feature| [feature.digest.as_str(), feature.state.into_str()]);

        Ok(StampDraft {
            unmet_conditions: unmet
                .iter()
                .copied()
                .map(format_condition_line)
                .chain(failing_line)
                .collect(),
            pending_checks: unmet
                .iter()
                .filter_map(|condition| condition.check.clone())
                .filter(may_run)
                .collect(),
            // The stamp also moves the baseline past the features' states.
            context_digest: Digest::from_parts(claims),
            ..StampDraft::new(
                subject,
                StampPayload::from_subject(&session_payload),
                [lines, evaluation_lines].concat(),
            )
        })
    }

    fn describe(&self, payload: &StampPayload) -> Vec<String> {
        let Some(SessionPayload { conditions, results, rubric, .. }) = payload.downcast() else {
            return Vec::new();
        };
        let conditions = conditions.iter().map(|(id, state)| format!("{id}: {state}"));
        let scores = rubric.iter().map(|(name, score)| format!("{name} scores {score}"));
        conditions.chain(format_observed_results(results)).chain(scores).collect()
    }

    fn find_invalidation_reason(
        &self,
        record: &LedgerRecord,
        effective_record: Option<&Arc<LedgerRecord>>,
        context: &ValidityContext,
    ) -> Option<String> {
        let has_changed =
            self.fingerprint(&record.stamp.payload) != context.tree.map(|tree| &tree.fingerprint);
        describe_supersession(record, effective_record)
            .or(has_changed.then(|| "the tree has changed since".into()))
    }

    fn apply_answers(
        &self,
        payload: &StampPayload,
        _checked_steps: &[String],
        rubric: &BTreeMap<String, u8>,
    ) -> Option<StampPayload> {
        Some(StampPayload::from_subject(&SessionPayload {
            rubric: rubric.clone(),
            ..payload.downcast::<SessionPayload>()?.clone()
        }))
    }
}

/// Returns the state of `condition`, or `Unknown` if only another process reported it satisfied.
fn get_observed_state(condition: &Condition) -> ConditionState {
    if condition.is_externally_reported && condition.state.is_satisfied() {
        ConditionState::Unknown
    } else {
        condition.state
    }
}

fn format_condition_line(condition: &Condition) -> String {
    let detail = if get_observed_state(condition) == condition.state {
        &condition.detail
    } else {
        "not run here"
    };
    format!("{} {}: {detail}", get_observed_state(condition), condition.id)
}

/// Describes the done features whose command fails, except those approved with an override.
fn describe_failing_features(context: &DraftContext) -> Option<String> {
    let features = context.report.features.iter().flat_map(|features| features.iter());
    let failing = features.filter(|status| {
        let is_overridden = status.approval == ApprovalState::Approved
            && status.record.as_ref().is_some_and(|record| record.stamp.override_reason.is_some());
        status.state == FeatureState::Done
            && matches!(status.verification, VerificationState::Fail | VerificationState::Error)
            && !is_overridden
    });

    let ids = text::join_truncated(failing.map(|status| &status.id), 5);
    (!ids.is_empty()).then(|| format!("done, and its command does not pass: {ids}"))
}

/// Describes the done features without a stamp. The gate requires one even after a session stamp.
fn describe_unstamped_features(context: &DraftContext) -> Option<String> {
    let features = context.report.features.iter().flat_map(|features| features.iter());
    let unstamped = features.filter(|status| {
        status.state == FeatureState::Done
            && !status.is_inherited
            && status.approval == ApprovalState::None
    });
    let ids = text::join_truncated(unstamped.map(|status| &status.id), 5);
    (!ids.is_empty()).then(|| format!("This approves no feature. Still without a stamp: {ids}"))
}

/// Returns the latest session stamp on `branch` if it approves a tree other than `fingerprint`.
pub fn find_last_approved_session<'a>(
    ledger: &'a Ledger,
    branch: Option<&str>,
    fingerprint: &Digest,
) -> Option<(&'a LedgerRecord, &'a SessionPayload)> {
    let branch_records =
        ledger.records.iter().filter(|record| record.stamp.branch.as_deref() == branch);
    let sessions = branch_records
        .filter_map(|record| Some((&**record, record.stamp.payload.downcast::<SessionPayload>()?)));
    let (record, session_payload) = sessions.max_by_key(|(record, _)| record.stamp.timestamp)?;

    (session_payload.fingerprint != *fingerprint
        && is_tree_approved(ledger, &session_payload.fingerprint))
    .then_some((record, session_payload))
}

/// Returns whether a session stamp approves the tree with `fingerprint`.
pub fn is_tree_approved(ledger: &Ledger, fingerprint: &Digest) -> bool {
    derive_approval(find_effective_session_record(ledger, fingerprint), true)
        == ApprovalState::Approved
}
