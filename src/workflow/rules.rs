//! Evaluates the workflow rules against the project's files. The board shows the existing
//! violations; the subcommands and the hook check for those that a change would introduce.

use std::collections::HashSet;
use std::sync::Arc;

use super::board::{ApprovalState, Board, FeatureStatus, build_board_for_rules, is_unverified};
use super::rule_violations::{
    CRITERIA_LOCKED_FIX, ViolationCollector, WIP_FIX, collect_feature_ids, join_feature_ids,
};
use crate::checks::definition::CheckOrigin;
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureDiff;
use crate::project::health::RuleViolation;
use crate::project::snapshot::WorkflowState;
use crate::stamps::criteria::find_criteria_deviations;
use crate::stamps::subjects::feature::FeaturePayload;
use crate::util::text;

/// Returns the existing violations on `board`. An invalid config suspends all but `Rejected`.
pub fn find_active_violations(workflow: &WorkflowState, board: &Board) -> Vec<RuleViolation> {
    let mut collector = ViolationCollector { workflow, violations: Vec::new() };
    let active = list_in_progress(board);
    let unverified: Vec<&FeatureStatus> =
        board.features.iter().filter(|status| is_unverified(status)).collect();

    if !board.wip.is_within_limit {
        collector.add(
            WorkflowRule::Wip,
            collect_feature_ids(&active),
            format!(
                "{} are active, and the limit is {}",
                join_feature_ids(&active),
                board.wip.limit
            ),
            WIP_FIX,
        );
    }
    if let Some(predecessor) =
        unverified.iter().find(|status| status.command_origin != Some(CheckOrigin::Default))
    {
        collector.add_unverified_predecessor(&active, predecessor);
    }
    collector.add_unverified(&unverified);

    let deviating_ids: Vec<String> = find_criteria_deviations(&workflow.ledger, board)
        .iter()
        .map(|deviation| deviation.stamped.id.clone())
        .collect();
    let detail = format!(
        "the criteria of {} are under the reviewer's plan stamp, and are changed or removed",
        text::join_truncated(&deviating_ids, 5)
    );
    collector.add(WorkflowRule::CriteriaLocked, deviating_ids, detail, CRITERIA_LOCKED_FIX);

    collector.check_plan_first(&active);
    collector.check_rejected(
        &board.features.iter().filter(|status| violates_rejection(status)).collect::<Vec<_>>(),
    );

    // Before `init`, the agent has not been instructed to follow the dependency order.
    if workflow.setup.is_some() {
        collector.check_open_dependencies(&active);
    }
    collector.violations
}

/// Returns the ids and titles of the features whose approval would resolve a violation.
pub fn list_excusable_features<'a>(workflow: &WorkflowState, board: &'a Board) -> Vec<&'a str> {
    let changed_indices = find_criteria_deviations(&workflow.ledger, board)
        .into_iter()
        .filter_map(|deviation| deviation.current_index);
    let unverified_indices =
        (0..board.features.len()).filter(|index| is_unverified(&board.features[*index]));

    let statuses = changed_indices.chain(unverified_indices).map(|index| &board.features[index]);
    statuses.flat_map(|status| [&*status.id, &status.title]).collect()
}

/// Returns the violations that a manual edit from `before` to `after` would introduce. Existing
/// violations never block an edit.
pub fn find_edit_violations(
    workflow: &WorkflowState,
    before: &Arc<FeatureList>,
    after: &Arc<FeatureList>,
) -> Vec<RuleViolation> {
    let old = build_board_for_rules(workflow, before);
    let new = build_board_for_rules(workflow, after);
    let diff = FeatureDiff::new(before, after);
    let by_id = new.statuses_by_id();
    let lookup_statuses = |features: Vec<&Feature>| -> Vec<&FeatureStatus> {
        features.iter().filter_map(|feature| by_id.get(feature.id.as_str()).copied()).collect()
    };

    let resumed = diff
        .matched
        .iter()
        .filter(|(old, new)| !old.is_in_progress() && new.is_in_progress())
        .map(|(_, new)| *new);
    let started = lookup_statuses(
        resumed
            .chain(diff.added.iter().copied().filter(|feature| feature.is_in_progress()))
            .collect(),
    );

    let finished = lookup_statuses(diff.new_in_state(FeatureState::Done).collect());
    let submitted = lookup_statuses(
        diff.new_in_state(FeatureState::Active)
            .filter(|feature| feature.is_awaiting_review)
            .collect(),
    );
    let finished_without_start = lookup_statuses(
        diff.transitions_to(FeatureState::Done)
            .filter(|(old, _)| old.state != FeatureState::Active)
            .map(|(_, new)| new)
            .collect(),
    );

    let mut collector = ViolationCollector { workflow, violations: Vec::new() };
    collector.check_rejected(&[&started[..], &finished, &submitted].concat());
    collector.check_open_dependencies(&[&started[..], &finished_without_start].concat());
    collector.check_claimed_elsewhere(&[&started[..], &finished_without_start].concat());
    collector.violations.extend(find_introduced_violations(workflow, &old, &new, &started));

    // Deleting the command in the same edit does not bypass the rule.
    let had_command = diff
        .transitions_to(FeatureState::Done)
        .filter(|(old, _)| workflow.settings.build_feature_check(old).is_some());
    let had_command: HashSet<&String> = had_command.map(|(_, new)| &new.id).collect();
    let with_command = finished
        .iter()
        .copied()
        .filter(|status| status.check.is_some() || had_command.contains(&status.id));
    collector.add_unverified(&with_command.collect::<Vec<_>>());
    collector.check_plan_first(&finished);

    let mut still_active = list_in_progress(&new);
    still_active
        .retain(|status| started.iter().all(|started_status| started_status.id != status.id));
    if still_active.len() >= new.wip.limit {
        let detail = format!(
            "{} is worked on while {} is active",
            join_feature_ids(&finished_without_start),
            join_feature_ids(&still_active)
        );
        collector.add(
            WorkflowRule::Wip,
            collect_feature_ids(&finished_without_start),
            detail,
            WIP_FIX,
        );
    }

    collector.check_abandoned_features(&old, after, &diff);
    collector.check_raised_wip_limit(before, after);
    collector.violations
}

/// Returns the violations that a subcommand would cause by moving feature `index` to state `to`.
pub fn find_transition_violations(
    workflow: &WorkflowState,
    list: &Arc<FeatureList>,
    index: usize,
    to: FeatureState,
) -> Vec<RuleViolation> {
    let mut after = (**list).clone();
    let feature = Arc::make_mut(&mut after.features[index]);
    (feature.state, feature.is_awaiting_review) = (to, false);
    let mut violations = find_edit_violations(workflow, list, &Arc::new(after));

    // `verify` is the permitted transition to `Done`. It verifies work that already exists, so
    // ordering violations are only warnings.
    violations.retain(|violation| violation.rule != WorkflowRule::DoneNeedsVerify);
    for violation in &mut violations {
        if to == FeatureState::Done
            && matches!(
                violation.rule,
                WorkflowRule::Wip | WorkflowRule::DependsOn | WorkflowRule::ClaimedElsewhere
            )
        {
            violation.mode = RuleMode::Warn;
        }
    }

    // A transition to the current state changes no file, but still counts as work on the feature.
    let mut collector = ViolationCollector { workflow, violations };
    let feature = &list.features[index];
    if feature.state == to && matches!(to, FeatureState::Active | FeatureState::Done) {
        collector.check_rejected(&[&build_board_for_rules(workflow, list).features[index]]);
    }
    if feature.state == to && to == FeatureState::Active {
        collector
            .check_claimed_elsewhere(&[&build_board_for_rules(workflow, list).features[index]]);
    }
    if to == FeatureState::Active {
        collector.check_unknown_dependencies(list, feature);
    }
    collector.violations
}

/// Returns the violations on `new` that the edit from `old` introduced.
fn find_introduced_violations(
    workflow: &WorkflowState,
    old: &Board,
    new: &Board,
    started: &[&FeatureStatus],
) -> Vec<RuleViolation> {
    let deviating_ids: HashSet<&String> = find_criteria_deviations(&workflow.ledger, old)
        .iter()
        .map(|deviation| &deviation.stamped.id)
        .collect();
    let started: HashSet<&String> = started.iter().map(|status| &status.id).collect();

    let mut violations = find_active_violations(workflow, new);
    violations.retain(|violation| match violation.rule {
        WorkflowRule::Wip | WorkflowRule::PlanFirst => {
            violation.feature_ids.iter().any(|id| started.contains(id))
        }
        WorkflowRule::CriteriaLocked => {
            violation.feature_ids.iter().any(|id| !deviating_ids.contains(id))
        }
        _ => false,
    });
    violations
}

/// Returns whether the feature was started or finished after the reviewer rejected it. An unchanged
/// state is no violation, since the agent may not have been notified yet.
pub fn violates_rejection(status: &FeatureStatus) -> bool {
    let record = status.record.as_ref().filter(|_| status.approval == ApprovalState::Rejected);
    let stamped_state =
        record.and_then(|record| record.stamp.payload.downcast::<FeaturePayload>()?.state);
    matches!(status.state, FeatureState::Active | FeatureState::Done)
        && stamped_state.is_some_and(|state| state != status.state && state != FeatureState::Done)
}

fn list_in_progress(board: &Board) -> Vec<&FeatureStatus> {
    let pairs = board.list.iter().zip(board.features.iter());
    pairs.filter(|(feature, _)| feature.is_in_progress()).map(|(_, status)| status).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::test_fixtures::{
        add_feature_stamp, add_plan_stamp, build_test_list, build_test_state,
    };
    use crate::stamps::record::StampVerdict;

    fn find_enforced_rule(violations: Vec<RuleViolation>) -> Option<WorkflowRule> {
        violations
            .iter()
            .find(|violation| violation.mode >= RuleMode::Enforce)
            .map(|violation| violation.rule)
    }

    #[test]
    fn transition_and_manual_edit_report_the_same_violation() {
        for (before, is_rejected, expected) in [
            ("A:todo B:todo", false, None),
            ("A:blocked B:todo", false, None),
            ("A:done B:todo:A", false, None),
            ("A:active B:todo", false, Some(WorkflowRule::Wip)),
            ("A:todo B:todo:A", false, Some(WorkflowRule::DependsOn)),
            ("A:todo B:todo", true, Some(WorkflowRule::Rejected)),
        ] {
            let mut state = build_test_state(before);
            let list = build_test_list(before);
            if is_rejected {
                add_feature_stamp(&mut state, 1, StampVerdict::Reject);
            }
            let after = build_test_list(&before.replace("B:todo", "B:active"));

            assert_eq!(
                find_enforced_rule(find_transition_violations(
                    &state,
                    &list,
                    1,
                    FeatureState::Active
                )),
                expected,
                "{before}"
            );
            assert_eq!(
                find_enforced_rule(find_edit_violations(&state, &list, &after)),
                expected,
                "{before}"
            );
        }
    }

    #[test]
    fn edit_under_plan_stamp_reports_only_new_violations() {
        for (before, after, expected) in [
            ("A:todo B:todo", "A:todo B:todo C:todo", None),
            ("A:todo B*:todo", "A:active B*:todo", None),
            ("A:todo B*:todo", "A:todo B:todo", None),
            ("A:active B:active", "A:active B:blocked", None),
            ("A:done B:done", "X:todo Y:todo", None),
            ("A:todo B:todo", "A:todo B*:todo", Some(WorkflowRule::CriteriaLocked)),
            ("A:todo B:todo", "A:todo B:skipped", Some(WorkflowRule::CriteriaLocked)),
            ("A:done B:todo", "X:todo Y:todo", Some(WorkflowRule::CriteriaLocked)),
        ] {
            let mut state = build_test_state(before);
            add_plan_stamp(&mut state, "A:todo B:todo");

            let violations =
                find_edit_violations(&state, &build_test_list(before), &build_test_list(after));
            assert_eq!(find_enforced_rule(violations), expected, "{before} to {after}");
        }
    }
}
