//! Matches features between two versions of a list.

use std::collections::HashMap;

use super::feature::{Feature, FeatureList, FeatureState};
use super::identity::{FeatureRef, has_same_features, is_same_plan};
use crate::util::digest::Digest;

/// An index that resolves a [`FeatureRef`] in one version of a list.
pub struct FeatureIndex<'a> {
    pub list: &'a FeatureList,
    indices_by_id: HashMap<&'a str, Vec<usize>>,
    indices_by_title: HashMap<&'a str, Vec<usize>>,
}

impl<'a> FeatureIndex<'a> {
    /// Indexes `list` by id, and by title for features without an explicit id.
    pub fn new(list: &'a FeatureList) -> Self {
        let mut feature_index = Self {
            list,
            indices_by_id: HashMap::with_capacity(list.features.len()),
            indices_by_title: HashMap::new(),
        };

        for (index, feature) in list.features.iter().enumerate() {
            feature_index.indices_by_id.entry(&feature.id).or_default().push(index);
            if !list.has_ids || feature.has_generated_id {
                feature_index.indices_by_title.entry(feature.title()).or_default().push(index);
            }
        }
        feature_index
    }

    /// Returns the index of the first feature with `id`.
    pub fn find_by_id(&self, id: &str) -> Option<usize> {
        self.indices_by_id.get(id)?.first().copied()
    }

    /// Returns the index of `reference`, matched by id if the list has ids, else by content.
    pub fn find(&self, reference: &FeatureRef) -> Option<usize> {
        self.find_best_match(&reference.id, &reference.title, &reference.criteria, |_| true)
    }

    /// Like [`Self::find`], but also finds a reworded feature by position in a list without ids.
    pub fn find_with_position_fallback(&self, reference: &FeatureRef) -> Option<usize> {
        // Checklist lines are often added and removed, so the title must also be similar.
        let is_plausible_match = |index: &usize| {
            let feature = &self.list.features[*index];
            !feature.has_generated_id
                || strsim::sorensen_dice(feature.title(), &reference.title) > 0.6
        };
        self.find(reference).or_else(|| self.find_by_id(&reference.id).filter(is_plausible_match))
    }

    fn find_best_match(
        &self,
        id: &str,
        title: &str,
        criteria: &Digest,
        is_available: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let by_id = self.indices_by_id.get(id).filter(|_| self.list.has_ids).into_iter().flatten();
        let explicit_matches = by_id.filter(|&&index| !self.list.features[index].has_generated_id);
        let candidates =
            explicit_matches.chain(self.indices_by_title.get(title).into_iter().flatten());

        candidates.copied().filter(|&index| is_available(index)).min_by_key(|&index| {
            let feature = &self.list.features[index];
            (feature.digest != *criteria, feature.title() != title, feature.id != id)
        })
    }

    /// Returns the current index of each of `references`. No index is returned twice.
    pub fn match_features(&self, references: &[FeatureRef]) -> Vec<Option<usize>> {
        let features = &self.list.features;
        let mut taken = vec![false; features.len()];
        let mut pairs = vec![None; references.len()];

        // Match unchanged features first, so that a duplicate cannot take their index.
        for require_same_digest in [true, false] {
            for (reference, pair) in
                references.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none())
            {
                let is_available = |index: usize| {
                    !taken[index]
                        && (!require_same_digest || features[index].digest == reference.criteria)
                };
                *pair = self.find_best_match(
                    &reference.id,
                    &reference.title,
                    &reference.criteria,
                    is_available,
                );
                if let Some(index) = *pair {
                    taken[index] = true;
                }
            }
        }

        if !self.list.has_ids {
            // An unmatched feature after the same predecessor is treated as a rewording.
            let mut next_index = 0;
            for (reference, pair) in references.iter().zip(&mut pairs) {
                let is_plausible_match = |feature: &Feature| {
                    !feature.has_generated_id
                        || strsim::sorensen_dice(feature.title(), &reference.title) > 0.4
                };
                if pair.is_none()
                    && taken.get(next_index) == Some(&false)
                    && is_plausible_match(&features[next_index])
                {
                    *pair = Some(next_index);
                    taken[next_index] = true;
                }
                next_index = pair.map_or(next_index, |index| index + 1);
            }
        }

        pairs
    }
}

/// The matched, removed and added features between two versions of a plan.
pub struct FeatureDiff<'a> {
    pub matched: Vec<(&'a Feature, &'a Feature)>,
    pub removed: Vec<&'a Feature>,
    pub added: Vec<&'a Feature>,
}

impl<'a> FeatureDiff<'a> {
    /// Compares `before` with `after`. No features match if they are different plans.
    pub fn new(before: &'a FeatureList, after: &'a FeatureList) -> Self {
        Self::compute(before, after, is_same_plan(before, after))
    }

    /// Like [`Self::new`], but ignores `branchName`, so that changing it cannot evade the audit.
    pub fn new_ignoring_branch(before: &'a FeatureList, after: &'a FeatureList) -> Self {
        Self::compute(before, after, has_same_features(before, after))
    }

    fn compute(before: &'a FeatureList, after: &'a FeatureList, is_comparable: bool) -> Self {
        let mut diff = Self { matched: Vec::new(), removed: Vec::new(), added: Vec::new() };
        let is_unchanged = |(old, new): (&Feature, &Feature)| {
            std::ptr::eq(old, new) || old.id == new.id && old.digest == new.digest
        };
        let pairs = if !is_comparable {
            vec![None; before.features.len()]
        } else if before.features.len() == after.features.len()
            && before.iter().zip(after.iter()).all(is_unchanged)
        {
            // Most edits change only a state.
            (0..after.features.len()).map(Some).collect()
        } else {
            let references: Vec<_> = before.iter().map(FeatureRef::from_feature).collect();
            // A list that gains or loses its ids can only be matched by content.
            let by_content = (before.has_ids != after.has_ids)
                .then(|| FeatureList { has_ids: false, ..after.clone() });
            FeatureIndex::new(by_content.as_ref().unwrap_or(after)).match_features(&references)
        };

        let mut matched = vec![false; after.features.len()];
        for (old, pair) in before.iter().zip(pairs) {
            match pair {
                Some(index) => {
                    matched[index] = true;
                    diff.matched.push((old, &after.features[index]));
                }
                None => diff.removed.push(old),
            }
        }

        diff.added =
            after.iter().zip(matched).filter(|(_, matched)| !matched).map(|(new, _)| new).collect();
        diff
    }

    /// Returns the `(old, new)` pairs of matched features that changed to `state`.
    pub fn transitions_to(
        &self,
        state: FeatureState,
    ) -> impl Iterator<Item = (&'a Feature, &'a Feature)> {
        self.matched
            .iter()
            .copied()
            .filter(move |(old, new)| old.state != state && new.state == state)
    }

    /// Returns the features that changed to `state` or were added in it.
    pub fn new_in_state(&self, state: FeatureState) -> impl Iterator<Item = &'a Feature> {
        let added = self.added.iter().copied().filter(move |feature| feature.state == state);
        self.transitions_to(state).map(|(_, new)| new).chain(added)
    }
}
