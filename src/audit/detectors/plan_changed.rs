//! Detects added features and replaced plans.

use crate::audit::analysis::plan_revision::PlanRevisionKind;
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::util::text;

const PLAN_REPLACED: FindingKind = FindingKind::info("plan-replaced");
const FEATURE_ADDED: FindingKind = FindingKind::info("feature-added");

/// Reports `feature-added` and `plan-replaced` findings.
pub struct PlanChangedDetector;

impl Detector for PlanChangedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();
        for revision in &context.plan_revisions {
            match revision.kind {
                PlanRevisionKind::Renamed | PlanRevisionKind::Replaced => {
                    let new = text::format_count(revision.after.features.len(), "feature");
                    let detail = format!(
                        "a plan of {new} replaced one of {}",
                        revision.before.features.len()
                    );

                    let paths = revision.path.map(str::to_owned).into_iter().collect();
                    findings.push(FindingBuilder {
                        paths,
                        ..FindingBuilder::new(PLAN_REPLACED, Some(revision.revision), detail)
                    });
                }
                PlanRevisionKind::Edited if !revision.revision.is_merge() => {
                    findings.extend(FindingBuilder::for_plan_revision(
                        FEATURE_ADDED,
                        revision,
                        &revision.feature_diff.added,
                        "added",
                    ));
                }
                PlanRevisionKind::Edited
                | PlanRevisionKind::Created
                | PlanRevisionKind::Deleted
                | PlanRevisionKind::Archived => {}
            }
        }

        findings
    }
}
