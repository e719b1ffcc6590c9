//! Detects additions to the decision log.

use std::sync::Arc;

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions};
use crate::project::snapshot::ProjectState;
use crate::util::text;
use crate::workflow::conditions::log_entry::extract_new_log_text;

const KIND: FindingKind = FindingKind::info("decision-recorded");

#[derive(Debug)]
struct ExtendedDecisionLog(String);

impl DetectorData for ExtendedDecisionLog {}

/// Reports `decision-recorded` findings.
pub struct DecisionRecordedDetector;

impl Detector for DecisionRecordedDetector {
    fn requires_content(&self, state: &ProjectState, change: &FileChange) -> bool {
        state.logs.decisions.as_ref().is_some_and(|log| log.path == change.path)
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let has_grown = !extract_new_log_text(versions.old, versions.new).is_empty();
        has_grown.then(|| Arc::new(ExtendedDecisionLog(versions.change.path.clone())) as _)
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();
        for revision in context.revisions() {
            for ExtendedDecisionLog(path) in revision
                .detector_data()
                .filter(|ExtendedDecisionLog(path)| !context.is_from_init(revision, path))
            {
                let detail = if revision.decision_headings.is_empty() {
                    "the decision log grew".to_owned()
                } else {
                    text::join_truncated(&revision.decision_headings, 3)
                };
                findings.push(FindingBuilder::for_file(KIND, revision, path, detail));
            }
        }

        findings
    }
}
