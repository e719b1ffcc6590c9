//! Identifies the manual steps that the user has checked. A check mark is invalidated when the
//! feature's criteria or code change.

use crate::plan::feature::Feature;
use crate::util::digest::Digest;
use crate::workflow::board::FeatureStatus;

/// Returns each step of `feature` with the digest under which its check mark is saved.
pub fn compute_step_digests<'a>(
    feature: &'a Feature,
    status: &FeatureStatus,
) -> Vec<(&'a String, Digest)> {
    let review_digest = status.compute_review_digest(feature);
    let steps = feature.criteria.steps.iter().chain(feature.manual_verification());
    steps.map(|step| (step, Digest::from_parts([review_digest.as_str(), step]))).collect()
}
