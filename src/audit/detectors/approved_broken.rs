//! Detects approved features that regressed in a later check run.

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::proof::evidence::RegressionKind;
use crate::workflow::board::FeatureStatus;

/// The finding kind for a regression of an approved feature.
pub const KIND: FindingKind = FindingKind::alert("approved-broken");

/// Reports `approved-broken` findings.
pub struct ApprovedBrokenDetector;

impl Detector for ApprovedBrokenDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        context
            .board
            .iter()
            .flat_map(|board| board.features.iter())
            .filter_map(build_regression_finding)
            .collect()
    }
}

fn build_regression_finding<'a>(status: &FeatureStatus) -> Option<FindingBuilder<'a>> {
    let regression_kind = &status.regression.as_ref()?.kind;
    let stamp = status.record.as_ref()?.id.as_short_str();
    let (mut paths, items): (Vec<String>, _) = match regression_kind {
        RegressionKind::Tests(tests) => (
            tests.iter().filter_map(|(id, _)| id.file.clone()).collect(),
            tests.iter().map(|(id, _)| format!("{stamp} {id}")).collect(),
        ),
        RegressionKind::Command(command) => (Vec::new(), vec![format!("{stamp} {command}")]),
    };
    paths.sort();
    paths.dedup();

    // Include the stamp id, so that an acknowledgement does not cover a later stamp's regression.
    let detail = format!("approved in {stamp}, and now {regression_kind}");
    Some(FindingBuilder {
        features: vec![status.id.clone()],
        paths,
        items,
        ..FindingBuilder::new(KIND, None, detail)
    })
}
