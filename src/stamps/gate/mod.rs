//! The CI gate: evaluates the ledger, the plans and the tree against the base revision.

pub mod loader;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::criteria::find_criteria_deviations;
use super::record::{Ledger, StampVerdict};
use super::subjects::finding::list_acknowledgements;
use super::subjects::plan::{find_plan_approval, get_stamped_features};
use super::subjects::session::{
    SessionPayload, collect_criteria_hashes, find_effective_session_record,
};
use crate::audit::detectors::guardrail_broken::KIND;
use crate::error::Result;
use crate::guardrails::rule::GuardrailViolation;
use crate::history::revision::{ListVersion, find_added, subtract_multiset};
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureDiff;
use crate::plan::identity::is_same_plan;
use crate::project::snapshot::{GateInputs, WorkflowState};
use crate::util::digest::Digest;
use crate::util::read_error::{Partial, ReadError, ReadErrorKind};
use crate::util::text;
use crate::workflow::board::{ApprovalState, Board, build_board_for_rules};
use crate::workflow::conditions::condition::{
    Condition, ConditionId, ConditionState, build_condition, build_unknown_condition,
};

/// Evaluates the gate's conditions. The result is partial if an input could not be read.
pub fn evaluate_gate_conditions(inputs: &GateInputs) -> Result<Partial<Vec<Condition>>> {
    let counted_state =
        WorkflowState { ledger: select_counted_records(inputs), ..inputs.workflow.clone() };
    let ledger = &inputs.workflow.ledger;
    let (plans, plan_errors) = compare_plans_to_base(inputs, &counted_state);

    let invalid = ledger
        .invalid_lines
        .iter()
        .map(|line| format!("line {}: {}", line.line_number, line.error));
    let misnamed = inputs.misnamed_records.iter().map(|record| {
        format!(
            "record {} is signed as {}, a name that the base's signers do not list for its key",
            record.id.as_short_str(),
            record.stamp.signer
        )
    });
    let file_records =
        ledger.records.iter().filter(|record| !ledger.store_only_ids.contains(&record.id));
    let pass_detail = match file_records.count() {
        1 => "1 record verifies".to_owned(),
        count => format!("{count} records verify"),
    };
    let records = build_gate_condition(
        ConditionId::Records,
        invalid.chain(misnamed).collect(),
        &pass_detail,
        "Run `countersign repair`. A new key or name must be merged into the base's signers on its \
         own first.",
    );

    let base = build_gate_condition(
        ConditionId::Base,
        check_missing_records(inputs),
        "the base's records are all here",
        "Merge the base branch, or run `countersign repair`, and commit the ledger.",
    );

    let criteria = build_gate_condition(
        ConditionId::Criteria,
        collect_plan_failures(&plans, |plan| {
            check_changed_criteria(inputs, &counted_state.ledger, &plan.board, &plan.base_list)
        }),
        "stamped criteria are intact",
        "Restore them, or have the reviewer run `countersign stamp plan`.",
    );
    let features = build_gate_condition(
        ConditionId::Features,
        collect_plan_failures(&plans, |plan| {
            if plan.is_base_known {
                check_feature_approvals(&plan.board, &plan.base_list)
            } else {
                Vec::new()
            }
        }),
        "each newly done feature is approved",
        "Have the reviewer run `countersign stamp feature ID`, with `--features PLAN` for a plan \
         that is not the current one, and commit the ledger.",
    );

    // A known failure is reported even if some plans could not be read.
    let [criteria, features] = [criteria, features].map(|condition| match plan_errors.first() {
        Some(read_error) if condition.state.is_satisfied() => {
            build_unknown_condition(condition.id, read_error)
        }
        _ => condition,
    });

    let session = build_gate_condition(
        ConditionId::Session,
        check_session_stamp(inputs, &counted_state.ledger).into_iter().collect(),
        "an approving session stamp matches this tree",
        "Have the reviewer run `countersign stamp session` on this very tree, and commit the \
         ledger. In CI, check out the branch's head, not a merge commit.",
    );

    let guardrail_errors = inputs.guardrail_violations.iter().flat_map(Partial::read_errors);
    let read_errors =
        plan_errors.iter().chain(&inputs.read_errors).chain(guardrail_errors).cloned();
    let mut conditions = vec![records, base, criteria, features, session];
    if !find_author_approvals(inputs).is_empty() {
        for condition in
            conditions[2..].iter_mut().filter(|condition| condition.state == ConditionState::Fail)
        {
            condition.detail +=
                "; under review.second_person, an author's own approval does not count";
        }
    }
    conditions.extend(inputs.guardrail_violations.as_ref().map(|violations| {
        evaluate_guardrails_condition(violations, &counted_state.ledger, &inputs.base_ledger)
    }));
    Ok(Partial::new(conditions, read_errors))
}

/// Evaluates the `guardrails` condition. A stamp on a line's finding allows that line once, so the
/// stamps already in `base` do not count.
fn evaluate_guardrails_condition(
    violations: &Partial<Vec<GuardrailViolation>>,
    ledger: &Ledger,
    base: &Ledger,
) -> Condition {
    let mut acknowledgements = list_acknowledgements(ledger);
    acknowledgements
        .retain(|(record, _)| base.records.iter().all(|base_record| base_record.id != record.id));
    let guardrail_stamps = acknowledgements.iter().filter(|(_, payload)| payload.kind == KIND.name);
    let allowed_items = guardrail_stamps.flat_map(|(_, payload)| &payload.items).cloned();
    let open_violations: Vec<&GuardrailViolation> =
        subtract_multiset(violations.partial_value(), allowed_items, |violation| {
            format!("{} {}", violation.item_key, violation.matched_line.path)
        });
    let format_failure = |violation: &&GuardrailViolation| {
        format!(
            "{KIND}: `{}` forbids {}",
            violation.guardrail.name,
            violation.matched_line.format_location()
        )
    };

    let advice = open_violations
        .first()
        .map_or_else(String::new, |violation| violation.guardrail.format_advice());
    let fix =
        format!("{advice} The reviewer can allow a line with `countersign stamp finding ID`.");
    match violations.read_errors().first() {
        Some(read_error) if open_violations.is_empty() => {
            build_unknown_condition(ConditionId::Guardrails, read_error)
        }
        _ => {
            let failures = open_violations.iter().map(format_failure).collect();
            build_gate_condition(
                ConditionId::Guardrails,
                failures,
                "no forbidden line is added",
                fix.trim_start(),
            )
        }
    }
}

/// A plan in the work tree and its version at the base.
struct PlanComparison {
    /// `None` for the current plan.
    plan_id: Option<String>,
    base_list: Arc<FeatureList>,
    is_base_known: bool,
    board: Board,
}

/// Returns the current plan and every other changed plan, with the errors from reading them.
fn compare_plans_to_base(
    inputs: &GateInputs,
    counted_state: &WorkflowState,
) -> (Vec<PlanComparison>, Vec<ReadError>) {
    let changes = inputs.changed_plans.as_deref().unwrap_or_default();
    let mut plan_errors: Vec<ReadError> =
        inputs.base_list.as_ref().err().into_iter().cloned().collect();
    plan_errors
        .extend(inputs.changed_plans.as_ref().err().filter(|_| plan_errors.is_empty()).cloned());

    let find_renamed_list =
        || changes.iter().find(|change| change.is_current)?.before.as_parsed().cloned();
    let mut plans = Vec::from_iter(counted_state.list.list.clone().map(|list| PlanComparison {
        plan_id: None,
        base_list:
            inputs.base_list.clone().ok().flatten().or_else(find_renamed_list).unwrap_or_default(),
        is_base_known: inputs.base_list.is_ok(),
        board: build_board_for_rules(counted_state, &list.with_archived()),
    }));

    for change in changes.iter().filter(|change| !change.is_current) {
        let base_list = change.before.as_parsed().cloned().unwrap_or_default();
        let live_list = counted_state
            .list
            .other_lists()
            .find(|list| list.plan_id == change.path && list.format.is_json());
        let current_list = match &change.after {
            ListVersion::Parsed(list) => live_list.unwrap_or(list).clone(),
            // A different identity keeps it from matching as the same plan with no features.
            ListVersion::Absent => Arc::new(FeatureList {
                branch: Some(String::new()),
                title_hashes: vec![u32::MAX],
                ..FeatureList::default()
            }),
            ListVersion::Invalid(error) => {
                let read_error =
                    ReadError::for_path(&change.path, ReadErrorKind::Corrupt(error.clone()));
                plan_errors.extend((!base_list.features.is_empty()).then_some(read_error));
                continue;
            }
        };

        let plan_id = Some(change.path.clone());
        let board = build_board_for_rules(counted_state, &current_list);
        plans.push(PlanComparison { plan_id, base_list, is_base_known: true, board });
    }
    (plans, plan_errors)
}

fn collect_plan_failures(
    plans: &[PlanComparison],
    check_plan: impl Fn(&PlanComparison) -> Vec<String>,
) -> Vec<String> {
    let list_failures = |plan: &PlanComparison| {
        let location_suffix =
            plan.plan_id.as_ref().map_or_else(String::new, |plan_id| format!(" in {plan_id}"));
        check_plan(plan).into_iter().map(move |failure| failure + &location_suffix)
    };
    plans.iter().flat_map(list_failures).collect()
}

/// Returns the ledger without the approvals that the gate disregards. Objections always count.
pub fn select_counted_records(inputs: &GateInputs) -> Ledger {
    let mut excluded_ids = find_author_approvals(inputs);
    excluded_ids.extend(inputs.misnamed_records.iter().map(|record| &record.id));

    let mut ledger = inputs.workflow.ledger.clone();
    ledger.records.retain(|record| {
        record.stamp.verdict != StampVerdict::Approve || !excluded_ids.contains(&record.id)
    });
    ledger
}

/// Returns the ids of the approvals by an author of the work that the base has not merged.
fn find_author_approvals(inputs: &GateInputs) -> HashSet<&Digest> {
    let merged_ids: HashSet<&Digest> =
        inputs.base_ledger.records.iter().map(|record| &record.id).collect();
    let records = inputs.workflow.ledger.records.iter();
    records
        .filter(|record| record.stamp.verdict == StampVerdict::Approve)
        .filter(|record| inputs.author_keys.contains(&record.stamp.key))
        .map(|record| &record.id)
        .filter(|id| !merged_ids.contains(id))
        .collect()
}

fn build_gate_condition(
    id: ConditionId,
    failures: Vec<String>,
    pass_detail: &str,
    fix: &str,
) -> Condition {
    if failures.is_empty() {
        build_condition(id, ConditionState::Pass, pass_detail)
    } else {
        build_condition(id, ConditionState::Fail, text::join_truncated(&failures, 5))
            .with_fix(fix)
            .with_details(failures)
    }
}

fn check_missing_records(inputs: &GateInputs) -> Vec<String> {
    let ledger = &inputs.workflow.ledger;
    let iter_file_records =
        || ledger.records.iter().filter(|record| !ledger.store_only_ids.contains(&record.id));
    let present_ids: HashSet<&Digest> = iter_file_records().map(|record| &record.id).collect();

    // A link to an absent record means that the record was removed.
    let parent_ids = iter_file_records().flat_map(|record| &record.stamp.parent_ids);
    let expected_ids: BTreeSet<&Digest> =
        inputs.base_ledger.records.iter().map(|record| &record.id).chain(parent_ids).collect();
    expected_ids
        .into_iter()
        .filter(|id| !present_ids.contains(id))
        .map(|id| format!("record {} is missing", id.as_short_str()))
        .collect()
}

fn check_changed_criteria(
    inputs: &GateInputs,
    ledger: &Ledger,
    board: &Board,
    base_list: &FeatureList,
) -> Vec<String> {
    let deviations = find_criteria_deviations(ledger, board);
    let mut failures: Vec<String> = deviations
        .iter()
        .map(|deviation| format!("{} is changed or removed", deviation.stamped.id))
        .collect();

    let voided = board
        .features
        .iter()
        .filter(|status| status.approval == ApprovalState::Void && !status.is_plan_stamped);
    failures.extend(voided.map(|status| format!("{} changed after its stamp", status.id)));

    let stamp = find_plan_approval(ledger, &board.list);
    let stamped_digests: HashSet<&Digest> = get_stamped_features(ledger, base_list)
        .iter()
        .map(|feature_ref| &feature_ref.criteria)
        .collect();
    if !is_same_plan(base_list, &board.list) && stamp.is_none() {
        let unfinished = base_list.iter().filter(|feature| {
            !feature.state.is_closed() && stamped_digests.contains(&feature.digest)
        });
        failures
            .extend(unfinished.map(|feature| {
                format!("{} was unfinished when its plan was replaced", feature.id)
            }));
    }

    let is_accepted = |id: &String| {
        stamp.is_some_and(|(record, payload)| match &payload.dropped {
            Some(dropped) => dropped.contains(id),
            // An older stamp has no `dropped` list, so it accepts the drops on its own branch.
            None => inputs.base_ledger.records.iter().all(|old| old.id != record.id),
        })
    };
    for (old, _) in FeatureDiff::new(base_list, &board.list).transitions_to(FeatureState::Dropped) {
        if stamped_digests.contains(&old.digest) && !is_accepted(&old.id) {
            failures.push(format!("{} was dropped from the stamped plan", old.id));
        }
    }
    failures
}

fn check_feature_approvals(board: &Board, base_list: &FeatureList) -> Vec<String> {
    // Features are compared by pointer, since two may share an id.
    let newly_done: HashSet<*const Feature> = FeatureDiff::new(base_list, &board.list)
        .new_in_state(FeatureState::Done)
        .map(std::ptr::from_ref)
        .collect();

    let pairs = board.list.iter().zip(board.features.iter());
    let unapproved = pairs.filter(|(feature, status)| {
        newly_done.contains(&std::ptr::from_ref(*feature))
            && status.approval != ApprovalState::Approved
    });
    unapproved
        .map(|(_, status)| match status.approval {
            ApprovalState::None => format!("{} is done, and has no stamp of its own", status.id),
            approval => format!("{} is done, and its approval is {approval}", status.id),
        })
        .collect()
}

fn check_session_stamp(inputs: &GateInputs, ledger: &Ledger) -> Option<String> {
    let Some(record) = find_effective_session_record(ledger, &inputs.fingerprint) else {
        return Some(format!(
            "no session stamp matches tree {}",
            inputs.fingerprint.as_short_str()
        ));
    };
    if record.stamp.verdict != StampVerdict::Approve {
        return Some(format!("the session stamp on this tree says {}", record.stamp.verdict));
    }

    // The effective record always has a parsable payload, so this `?` never skips the check.
    let payload: &SessionPayload = record.stamp.payload.downcast()?;
    let list = &inputs.workflow.list;
    let other_lists =
        list.other_lists().filter(|other| !other.format.is_json() && !list.format.is_json());
    let archived = inputs
        .changed_plans
        .iter()
        .flatten()
        .filter(|change| change.is_archived)
        .filter_map(|change| change.after.as_parsed());
    let current_hashes: Vec<String> = list
        .list
        .iter()
        .chain(other_lists)
        .chain(archived)
        .flat_map(|list| collect_criteria_hashes(list))
        .collect();

    let missing_count = find_added(&current_hashes, &payload.criteria_hashes).len();
    (missing_count > 0).then(|| {
        format!(
            "{} removed, changed or dropped since the session stamp",
            text::format_count(missing_count, "feature")
        )
    })
}
