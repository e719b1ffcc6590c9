//! Finds the feature ids in a commit message.

use std::collections::{BTreeSet, HashMap};

use super::feature_commits::AttributedCommit;
use crate::plan::feature::FeatureList;
use crate::util::words::{find_known_ids, is_distinctive_id, normalize_id, split_name_words};

/// A body line attributes the commit only if it starts with one of these. Other lines may mention
/// future work or dependencies.
const TRAILER_KEYWORDS: &[&str] = &[
    "feature",
    "story",
    "task",
    "implements",
    "implement",
    "closes",
    "fixes",
    "refs",
    "completes",
];

/// A numeric id matches only after one of these, since bare numbers are common in messages.
const NUMBER_PREFIXES: &[&str] = &["feature", "story", "task"];

/// Additional prefixes for a dotted id such as `1.3`. "Phase 1" usually means a group of tasks.
const DOTTED_NUMBER_PREFIXES: &[&str] = &["phase", "step"];

/// Maps the ids in commit messages to feature indexes.
pub struct FeatureIdMatcher {
    by_key: HashMap<String, usize>,
}

impl FeatureIdMatcher {
    /// Indexes the explicit ids of `list`.
    pub fn new(list: &FeatureList) -> Self {
        let mut by_key = HashMap::new();
        for (index, feature) in
            list.iter().enumerate().filter(|(_, feature)| list.has_ids && !feature.has_generated_id)
        {
            let key = normalize_id(&feature.id);
            if is_distinctive_id(&key) {
                by_key.entry(key).or_insert(index);
            } else if !key.is_empty() {
                let prefixes = NUMBER_PREFIXES
                    .iter()
                    .chain(DOTTED_NUMBER_PREFIXES.iter().filter(|_| key.contains('.')));
                by_key.extend(prefixes.map(|prefix| (format!("{prefix}{key}"), index)));
            }
        }
        Self { by_key }
    }

    /// Returns the indexes of the features named in the subject, or else in the trailers.
    pub fn find_in_commit(&self, attributed: &AttributedCommit) -> BTreeSet<usize> {
        let Some(commit) = attributed.commit.as_ref().filter(|_| !attributed.is_for_other_plan)
        else {
            return BTreeSet::new();
        };
        let in_subject = self.find_in_text(&commit.subject);
        if !in_subject.is_empty() {
            return in_subject;
        }

        let is_trailer = |line: &&str| {
            split_name_words(line)
                .next()
                .is_some_and(|word| TRAILER_KEYWORDS.contains(&word.text.as_str()))
        };
        commit.body.lines().filter(is_trailer).flat_map(|line| self.find_in_text(line)).collect()
    }

    fn find_in_text(&self, text: &str) -> BTreeSet<usize> {
        let keys = find_known_ids(text, |key| self.by_key.contains_key(key));
        keys.iter().filter_map(|key| self.by_key.get(key).copied()).collect()
    }
}
