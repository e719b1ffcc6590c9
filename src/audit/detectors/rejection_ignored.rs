//! Detects rejected features that are started or finished by a write that the hook could not deny.

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::plan::feature::Feature;
use crate::workflow::rules::violates_rejection;

const KIND: FindingKind = FindingKind::alert("rejection-ignored");

/// Reports `rejection-ignored` findings.
pub struct RejectionIgnoredDetector;

impl Detector for RejectionIgnoredDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let Some(board) = context.board else { return Vec::new() };
        let feature_statuses = board.list.iter().zip(board.features.iter());
        let violating: Vec<&Feature> = feature_statuses
            .filter(|(_, status)| violates_rejection(status))
            .map(|(feature, _)| feature)
            .collect();

        // If the list is unchanged since the baseline, the reviewer has already seen this state.
        let Some(revision) = context.last_list_revision() else { return Vec::new() };
        let list = context.state.list.path.as_deref();
        Vec::from_iter(FindingBuilder::for_features(
            KIND,
            Some(revision),
            list,
            &violating,
            "worked on after you rejected it",
        ))
    }
}
