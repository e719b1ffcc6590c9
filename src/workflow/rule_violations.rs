//! The violations of each workflow rule, with their messages and fixes.

use super::board::{ApprovalState, Board, FeatureStatus, get_accepted_wip_limit};
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureDiff;
use crate::plan::identity::is_same_plan;
use crate::project::health::RuleViolation;
use crate::project::snapshot::WorkflowState;
use crate::stamps::subjects::plan::find_plan_approval;
use crate::util::text;
use crate::util::text::quote_shell_word;

/// The fix for a `CriteriaLocked` violation.
pub const CRITERIA_LOCKED_FIX: &str = "Keep them as stamped. To change them, run `countersign ask plan -m \
                          WHY`; if one cannot be met, `countersign block ID -m WHY`.";
/// The fix for exceeding the WIP limit.
pub const WIP_FIX: &str = "Finish the active one with `countersign verify ID`, or set it aside with \
                       `countersign block ID -m WHY`.";

/// Collects rule violations, applying the configured mode of each rule.
pub struct ViolationCollector<'a> {
    pub workflow: &'a WorkflowState,
    pub violations: Vec<RuleViolation>,
}

impl ViolationCollector<'_> {
    /// Adds a violation of `rule`, unless `feature_ids` is empty or the rule is off or suspended.
    pub fn add(&mut self, rule: WorkflowRule, feature_ids: Vec<String>, detail: String, fix: &str) {
        let settings = &self.workflow.settings;
        let mode = settings.config.rules.mode(rule);
        // A rejection is the reviewer's explicit decision, so an invalid config cannot suspend it.
        let is_suspended = settings.parse_error.is_some() && rule != WorkflowRule::Rejected;

        if !feature_ids.is_empty() && mode != RuleMode::Off && !is_suspended {
            self.violations.push(RuleViolation {
                rule,
                mode,
                feature_ids,
                detail,
                fix: fix.to_owned(),
            });
        }
    }

    /// Adds a `Wip` violation for starting `active` while `predecessor` is done but unverified.
    pub fn add_unverified_predecessor(
        &mut self,
        active: &[&FeatureStatus],
        predecessor: &FeatureStatus,
    ) {
        let state = if predecessor.result.is_none() { "has never run" } else { "does not pass" };
        let id = quote_shell_word(&predecessor.id);
        let fix = format!(
            "Run `countersign verify {id}` and mend what fails, or set it aside with `countersign \
             block {id} -m WHY`."
        );

        self.add(
            WorkflowRule::Wip,
            collect_feature_ids(active),
            format!(
                "{} is started while {} is done and its command {state}",
                join_feature_ids(active),
                predecessor.id
            ),
            &fix,
        );
    }

    /// Adds a `DoneNeedsVerify` violation for `features`.
    pub fn add_unverified(&mut self, features: &[&FeatureStatus]) {
        let Some(id) = features.first().map(|status| quote_shell_word(&status.id)) else { return };

        let fix = format!(
            "Run `countersign verify {id}`: it runs the command and marks the feature done when \
             it passes. If it cannot pass, run `countersign block {id} -m WHY`."
        );
        self.add(
            WorkflowRule::DoneNeedsVerify,
            collect_feature_ids(features),
            format!("marked done without a pass of its command: {}", join_feature_ids(features)),
            &fix,
        );
    }

    /// Adds a `PlanFirst` violation for those of `features` that no plan stamp covers.
    pub fn check_plan_first(&mut self, features: &[&FeatureStatus]) {
        let features: Vec<&FeatureStatus> =
            features.iter().copied().filter(|status| !status.is_plan_stamped).collect();
        let fix = "Run `countersign ask plan -m TEXT`, and wait for the reviewer's stamp.";
        self.add(
            WorkflowRule::PlanFirst,
            collect_feature_ids(&features),
            format!("{} is started before its criteria are stamped", join_feature_ids(&features)),
            fix,
        );
    }

    /// Adds a `Rejected` violation for the first rejected feature in `features`.
    pub fn check_rejected(&mut self, features: &[&FeatureStatus]) {
        let Some(status) =
            features.iter().find(|status| status.approval == ApprovalState::Rejected)
        else {
            return;
        };

        let id = quote_shell_word(&status.id);
        let fix = format!(
            "Set it aside with `countersign block {id} -m rejected` and run `countersign next`, \
             or ask: `countersign ask feature {id} -m WHY`."
        );

        self.add(
            WorkflowRule::Rejected,
            vec![status.id.clone()],
            format!("the reviewer rejected {}", status.id),
            &fix,
        );
    }

    /// Adds a `ClaimedElsewhere` violation for each of `features` that another worktree claimed.
    pub fn check_claimed_elsewhere(&mut self, features: &[&FeatureStatus]) {
        for status in features {
            if let Some(claim) = &status.worktree_claim {
                let fix = "Leave it to the agent there. `countersign next` names one that is free.";
                self.add(
                    WorkflowRule::ClaimedElsewhere,
                    vec![status.id.clone()],
                    format!("{} is {claim}", status.id),
                    fix,
                );
            }
        }
    }

    /// Adds a `DependsOn` violation for the first of `features` that has an open dependency.
    pub fn check_open_dependencies(&mut self, features: &[&FeatureStatus]) {
        let Some((status, first_dependency)) =
            features.iter().find_map(|status| Some((status, status.open_dependencies.first()?)))
        else {
            return;
        };

        let detail = format!(
            "{} depends on {}, which is not done",
            status.id,
            text::join_truncated(&status.open_dependencies, 3)
        );
        let fix = format!(
            "Finish {first_dependency} first, or correct the list's dependencies. `countersign next` names \
             what is ready."
        );
        self.add(WorkflowRule::DependsOn, vec![status.id.clone()], detail, &fix);
    }

    /// Adds a warning for dependencies of `feature` that are not in `list`. They block nothing.
    pub fn check_unknown_dependencies(&mut self, list: &FeatureList, feature: &Feature) {
        let unknown_ids = text::join_truncated(
            feature.dependencies.iter().filter(|id| list.iter().all(|other| other.id != **id)),
            3,
        );

        if !unknown_ids.is_empty() {
            self.violations.push(RuleViolation {
                rule: WorkflowRule::DependsOn,
                mode: RuleMode::Warn,
                feature_ids: vec![feature.id.clone()],
                detail: format!(
                    "{} depends on {unknown_ids}, which is no id in the list",
                    feature.id
                ),
                fix: "See for yourself whether that is done.".to_owned(),
            });
        }
    }

    /// Adds a `CriteriaLocked` violation for stamped features that are dropped, given an unknown
    /// state, or left unfinished when their plan is replaced.
    pub fn check_abandoned_features(
        &mut self,
        old: &Board,
        after: &FeatureList,
        diff: &FeatureDiff,
    ) {
        let by_id = old.statuses_by_id();
        let was_plan_stamped =
            |id: &String| by_id.get(id.as_str()).is_some_and(|status| status.is_plan_stamped);
        let dropped_ids: Vec<String> = diff
            .transitions_to(FeatureState::Dropped)
            .map(|(old, _)| old.id.clone())
            .filter(was_plan_stamped)
            .collect();
        let detail =
            format!("dropped from the stamped plan: {}", text::join_truncated(&dropped_ids, 5));
        self.add(WorkflowRule::CriteriaLocked, dropped_ids, detail, CRITERIA_LOCKED_FIX);

        // Like a dropped feature, one in an unknown state is never selected again.
        let unknown_state_ids: Vec<String> = diff
            .transitions_to(FeatureState::Unknown)
            .map(|(old, _)| old.id.clone())
            .filter(was_plan_stamped)
            .collect();
        let detail = format!(
            "stamped, and given a state that is not known: {}",
            text::join_truncated(&unknown_state_ids, 5)
        );
        let fix = "Use a state word that the list already has, or `countersign block ID -m WHY`.";
        self.add(WorkflowRule::CriteriaLocked, unknown_state_ids, detail, fix);

        if !is_same_plan(&old.list, after) {
            let is_unfinished = |status: &&FeatureStatus| {
                status.is_plan_stamped
                    && !status.state.is_closed()
                    && status.state != FeatureState::Blocked
            };
            let unfinished: Vec<&FeatureStatus> =
                old.features.iter().filter(is_unfinished).collect();
            let detail = format!(
                "the stamped plan is replaced while {} is unfinished",
                join_feature_ids(&unfinished)
            );
            self.add(
                WorkflowRule::CriteriaLocked,
                collect_feature_ids(&unfinished),
                detail,
                CRITERIA_LOCKED_FIX,
            );
        }
    }

    /// Adds a `Wip` violation if the edit from `before` to `after` raises the list's WIP limit.
    pub fn check_raised_wip_limit(&mut self, before: &FeatureList, after: &FeatureList) {
        if let Some(limit) = find_raised_wip_limit(self.workflow, before, after) {
            let detail = format!("the list's own WIP limit is raised to {limit}");
            self.add(
                WorkflowRule::Wip,
                vec!["the limit".to_owned()],
                detail,
                "Only the reviewer sets it. Run `countersign ask plan -m WHY`.",
            );
        }
    }
}

/// Returns the WIP limit of `after` if it exceeds both that of `before` and the limit that the
/// reviewer accepted, and the config sets no limit.
pub fn find_raised_wip_limit(
    workflow: &WorkflowState,
    before: &FeatureList,
    after: &FeatureList,
) -> Option<usize> {
    let accepted_limit = get_accepted_wip_limit(workflow, after).max(
        find_plan_approval(&workflow.ledger, after).and_then(|(_, payload)| payload.wip_limit),
    );
    let allowed_limit = before.wip_limit.max(accepted_limit).unwrap_or(1);
    after.wip_limit.filter(|limit| {
        *limit > allowed_limit && workflow.settings.config.rules.wip_limit.is_none()
    })
}

/// Returns the ids of `features`.
pub fn collect_feature_ids(features: &[&FeatureStatus]) -> Vec<String> {
    features.iter().map(|status| status.id.clone()).collect()
}

/// Joins the ids of `features` for a message, truncating after six.
pub fn join_feature_ids(features: &[&FeatureStatus]) -> String {
    text::join_truncated(features.iter().map(|status| &status.id), 6)
}
