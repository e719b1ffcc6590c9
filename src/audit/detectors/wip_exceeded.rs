//! Detects more active features than the WIP limit allows, and a list that raises its limit.

use crate::audit::analysis::plan_revision::PlanRevisionKind;
use crate::audit::detector::{AuditContext, Detector, FindingBuilder, GUARD_CHANGED};
use crate::audit::finding::FindingKind;
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::plan::feature::{Feature, FeatureState};
use crate::workflow::board::resolve_wip_limit;
use crate::workflow::rule_violations::find_raised_wip_limit;

const KIND: FindingKind = FindingKind::alert("wip-exceeded");

/// Reports `wip-exceeded` findings, and `guard-changed` for a raised limit.
pub struct WipExceededDetector;

impl Detector for WipExceededDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let state = context.state;
        let mut findings = Vec::new();
        if state.settings.config.rules.mode(WorkflowRule::Wip) == RuleMode::Off {
            return findings;
        }

        for revision in &context.plan_revisions {
            let is_first = revision.kind == PlanRevisionKind::Created;
            let active: Vec<&Feature> =
                revision.after.iter().filter(|feature| feature.is_in_progress()).collect();
            let limit = resolve_wip_limit(state, revision.before);

            if !is_first
                && active.len() > limit
                && revision
                    .feature_diff
                    .new_in_state(FeatureState::Active)
                    .any(Feature::is_in_progress)
            {
                findings.extend(FindingBuilder::for_plan_revision(
                    KIND,
                    revision,
                    &active,
                    &format!("active at once, with a limit of {limit}"),
                ));
            }

            // Before `init`, the first list defines the project's limit.
            let is_still_in_effect = |limit: &usize| {
                !revision.is_on_board
                    || context.board.is_some_and(|board| board.list.wip_limit >= Some(*limit))
            };

            if let Some(limit) = find_raised_wip_limit(state, revision.before, revision.after)
                .filter(is_still_in_effect)
                && (!is_first || state.setup.is_some())
            {
                findings.push(FindingBuilder {
                    paths: revision.path.map(str::to_owned).into_iter().collect(),
                    items: vec![format!("wip_limit {limit}")],
                    ..FindingBuilder::new(
                        GUARD_CHANGED,
                        Some(revision.revision),
                        format!("the list raised its own WIP limit to {limit}"),
                    )
                });
            }
        }

        findings
    }
}
