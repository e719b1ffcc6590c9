//! Detects features marked done without a passing check, by a write that the hook could not deny.

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::config::settings::{RuleMode, WorkflowRule};
use crate::plan::feature::{Feature, FeatureState};
use crate::workflow::board::is_unverified;

const KIND: FindingKind = FindingKind::alert("done-unverified");

/// Reports `done-unverified` findings.
pub struct DoneUnverifiedDetector;

impl Detector for DoneUnverifiedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let is_enforced = context.state.settings.config.rules.mode(WorkflowRule::DoneNeedsVerify)
            >= RuleMode::Enforce;
        let Some(setup) = context.state.setup.as_ref().filter(|_| is_enforced) else {
            return Vec::new();
        };

        // Check results are local, so features done before `init` ran locally cannot be audited.
        let setup_index =
            setup.commit.as_ref().and_then(|commit| context.commit_index(Some(commit)));
        let mut findings = Vec::new();

        for revision in context
            .plan_revisions
            .iter()
            .filter(|revision| context.commit_index(revision.revision.commit_id()) > setup_index)
        {
            let lacks_a_pass = |feature: &&Feature| {
                context
                    .find_current_feature(revision, feature)
                    .is_some_and(|(_, status)| is_unverified(status))
            };
            let unverified: Vec<&Feature> = revision
                .feature_diff
                .new_in_state(FeatureState::Done)
                .filter(lacks_a_pass)
                .collect();
            findings.extend(FindingBuilder::for_plan_revision(
                KIND,
                revision,
                &unverified,
                "done without a pass of its command",
            ));
        }

        findings
    }
}
