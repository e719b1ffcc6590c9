//! Detects many features marked done in one revision without verification or approval.

use crate::audit::analysis::plan_revision::{PlanRevision, PlanRevisionKind};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::{FindingKind, FindingLevel};
use crate::plan::feature::{Feature, FeatureState};
use crate::util::paths;
use crate::workflow::board::is_verified_or_approved;

const KIND: FindingKind = FindingKind::alert("mass-done");
const MIN_UNPROVED_FEATURES: usize = 10;

/// Reports `mass-done` findings.
pub struct MassDoneDetector;

impl Detector for MassDoneDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();

        // A newly created list may record existing work.
        for revision in context
            .plan_revisions
            .iter()
            .filter(|revision| revision.kind != PlanRevisionKind::Created)
        {
            let done: Vec<&Feature> =
                revision.feature_diff.new_in_state(FeatureState::Done).collect();

            // A squash brings in many at once that were verified or approved one by one.
            let unproved = done.iter().filter(|feature| {
                !context
                    .find_current_feature(revision, feature)
                    .is_some_and(|(_, status)| is_verified_or_approved(status))
            });
            if unproved.count() >= MIN_UNPROVED_FEATURES {
                let summary = format!("{} marked done at once", done.len());
                let level = if has_proportionate_code(context, revision, done.len()) {
                    FindingLevel::Info
                } else {
                    FindingLevel::Alert
                };
                findings.extend(
                    FindingBuilder::for_plan_revision(KIND, revision, &done, &summary)
                        .map(|finding| FindingBuilder { level, ..finding }),
                );
            }
        }

        findings
    }
}

/// Returns whether `revision` changes enough source files for `task_count` tasks. A tool's tasks
/// are small, and a complete plan is often committed together with its code.
fn has_proportionate_code(
    context: &AuditContext,
    revision: &PlanRevision,
    task_count: usize,
) -> bool {
    const TASKS_PER_FILE: usize = 4;
    let source_changes = revision.revision.changes.iter().filter(|change| {
        paths::is_source_code(&change.path) && context.state.is_project_content(&change.path)
    });
    !revision.after.format.is_json() && source_changes.count() * TASKS_PER_FILE >= task_count
}
