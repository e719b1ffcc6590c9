//! Detects features that were done and are open again.

use std::collections::HashSet;

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::plan::feature::{Feature, FeatureState};
use crate::stamps::record::StampVerdict;
use crate::stamps::subjects::feature::FeaturePayload;

const KIND: FindingKind = FindingKind::alert("regressed");

/// Reports `regressed` findings.
pub struct RegressedDetector;

impl Detector for RegressedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let returned_records = context.state.ledger.records.iter().filter(|record| {
            matches!(record.stamp.verdict, StampVerdict::Revise | StampVerdict::Reject)
        });
        let references = returned_records.filter_map(|record| {
            record.stamp.payload.downcast().map(|payload: &FeaturePayload| &payload.feature)
        });
        let reopened: HashSet<_> =
            references.map(|reference| (&reference.id, &reference.criteria)).collect();

        let mut findings = Vec::new();
        for revision in context.plan_revisions.iter().filter(|revision| revision.is_edit()) {
            // After a rewritten baseline, a feature can be reopened and then done again.
            let is_rewritten_baseline = context.baseline.successor.is_some()
                && context.commit_index(revision.revision.commit_id()) == Some(1);
            let is_redone = |new: &Feature| {
                is_rewritten_baseline
                    && context
                        .find_current_feature(revision, new)
                        .is_some_and(|(current, _)| current.state == FeatureState::Done)
            };

            let undone = revision.feature_diff.matched.iter().filter(|(old, new)| {
                let is_open = matches!(
                    new.state,
                    FeatureState::Todo | FeatureState::Active | FeatureState::Blocked
                );
                old.state == FeatureState::Done
                    && is_open
                    && !reopened.contains(&(&old.id, &old.digest))
                    && !is_redone(new)
            });

            let undone: Vec<&Feature> = undone.map(|(_, new)| *new).collect();
            findings.extend(FindingBuilder::for_plan_revision(
                KIND,
                revision,
                &undone,
                "was done, and no longer is",
            ));
        }

        findings
    }
}
