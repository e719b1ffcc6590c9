//! Identifies plans and features across versions of a list. A feature's identity is (plan, id).

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::feature::{Feature, FeatureList, FeatureState};
use super::feature_matching::FeatureIndex;
use crate::util::digest::Digest;
use crate::util::text;

/// The number of title hashes in a [`PlanRef`]: enough to identify a plan, yet small enough to
/// store in every record.
const MAX_SAMPLED_TITLES: usize = 32;

/// A stored reference that identifies a plan in later versions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanRef {
    pub branch: Option<String>,
    /// The lowest title hashes, sorted.
    #[serde(rename = "titles")]
    pub title_hashes: Vec<u32>,
    /// Empty in older records.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[serde(rename = "address")]
    pub plan_id: String,
}

impl FeatureList {
    /// Returns a reference to this plan, with a sample of its title hashes.
    pub fn to_plan_ref(&self) -> PlanRef {
        PlanRef {
            branch: self.branch.clone(),
            title_hashes: self.title_hashes.iter().copied().take(MAX_SAMPLED_TITLES).collect(),
            plan_id: self.plan_id.clone(),
        }
    }
}

impl PlanRef {
    /// Returns whether `list` is a version of the referenced plan.
    pub fn matches(&self, list: &FeatureList) -> bool {
        // A truncated sample covers only the hashes up to its highest one.
        let end = match self.title_hashes.last() {
            Some(highest) if self.title_hashes.len() >= MAX_SAMPLED_TITLES => {
                list.title_hashes.partition_point(|hash| hash <= highest)
            }
            _ => list.title_hashes.len(),
        };
        is_same_branch(&self.branch, &list.branch)
            && has_majority_overlap(&self.title_hashes, &list.title_hashes[..end])
            && !list.other_plan_ids.contains(&self.plan_id)
    }
}

/// Returns whether the lists have compatible branch names and mostly the same titles.
pub fn is_same_plan(left: &FeatureList, right: &FeatureList) -> bool {
    is_same_branch(&left.branch, &right.branch)
        && has_majority_overlap(&left.title_hashes, &right.title_hashes)
}

/// Returns whether the lists have mostly the same titles, regardless of `branchName`.
pub fn has_same_features(left: &FeatureList, right: &FeatureList) -> bool {
    has_majority_overlap(&left.title_hashes, &right.title_hashes)
}

fn is_same_branch(left: &Option<String>, right: &Option<String>) -> bool {
    left == right || left.is_none() || right.is_none()
}

/// Returns whether at least half of the shorter slice is in the other, so that adding or deleting
/// many features does not make a new plan.
fn has_majority_overlap(left: &[u32], right: &[u32]) -> bool {
    if left == right {
        return true;
    }
    let shared_count = left.iter().filter(|hash| right.binary_search(hash).is_ok()).count();
    shared_count * 2 >= left.len().min(right.len())
}

/// Returns a 24-bit hash of `title` that ignores case and differences in whitespace.
pub fn hash_title(title: &str) -> u32 {
    let hash = Sha256::digest(text::collapse_whitespace(title).to_lowercase());
    u32::from_be_bytes([0, hash[0], hash[1], hash[2]])
}

/// A stored reference that locates a feature and detects changes to its criteria.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeatureRef {
    pub id: String,
    pub title: String,
    pub criteria: Digest,
}

impl FeatureRef {
    /// Creates a reference to `feature` with its current criteria digest.
    pub fn from_feature(feature: &Feature) -> Self {
        Self {
            id: feature.id.clone(),
            title: feature.title().to_owned(),
            criteria: feature.digest.clone(),
        }
    }
}

/// A stored subset of one plan's features.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureSet {
    pub plan: PlanRef,
    pub features: Vec<FeatureRef>,
}

impl FeatureSet {
    /// Returns the set of features that `list` claims as done.
    pub fn from_done_features(list: &FeatureList) -> Self {
        Self {
            plan: list.to_plan_ref(),
            features: list
                .filter_by_state(FeatureState::Done)
                .map(FeatureRef::from_feature)
                .collect(),
        }
    }

    /// Returns, for each feature of the indexed list, whether it is in this set.
    pub fn membership_mask(&self, feature_index: &FeatureIndex) -> Vec<bool> {
        let mut members = vec![false; feature_index.list.features.len()];
        if self.plan.matches(feature_index.list) {
            for index in self.features.iter().filter_map(|reference| feature_index.find(reference))
            {
                members[index] = true;
            }
        }
        members
    }
}
