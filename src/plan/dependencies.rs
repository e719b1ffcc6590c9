//! Resolves and validates the dependencies between features.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::feature::{Feature, FeatureList};
use super::synonyms::normalize_key;
use crate::util::text;

/// Rewrites dependencies such as `12`, `#12` or `f-12` to the id `F012` if exactly one id matches.
pub fn resolve_dependency_ids(features: &mut [Arc<Feature>]) {
    let ids: HashSet<&str> = features.iter().map(|feature| feature.id.as_str()).collect();
    if features.iter().flat_map(|feature| &feature.dependencies).all(|id| ids.contains(id.as_str()))
    {
        return;
    }

    let mut by_spelling: HashMap<String, HashSet<String>> = HashMap::new();
    for id in &ids {
        let (prefix, number) = split_id_prefix(id);
        for spelling in [format!("{prefix}{number}"), number] {
            by_spelling.entry(spelling).or_default().insert((*id).to_owned());
        }
    }

    let ids: HashSet<String> = ids.into_iter().map(str::to_owned).collect();
    for feature in features.iter_mut().filter(|feature| !feature.dependencies.is_empty()) {
        for dependency in Arc::make_mut(feature)
            .dependencies
            .iter_mut()
            .filter(|dependency| !ids.contains(*dependency))
        {
            let (prefix, number) = split_id_prefix(dependency);
            let matching_ids = by_spelling
                .get(&format!("{prefix}{number}"))
                .filter(|matching_ids| matching_ids.len() == 1);
            if let Some(id) = matching_ids.and_then(|matching_ids| matching_ids.iter().next()) {
                dependency.clone_from(id);
            }
        }
    }
}

/// Splits `id` into its normalized prefix and the remainder without leading zeros.
fn split_id_prefix(id: &str) -> (String, String) {
    let (prefix, number) = id.split_at(id.find(|c: char| c.is_ascii_digit()).unwrap_or(id.len()));
    (normalize_key(prefix), number.trim_start_matches('0').to_lowercase())
}

/// Returns warnings about duplicate ids, unknown dependencies and dependency cycles in `list`.
pub fn collect_list_warnings(list: &FeatureList) -> Vec<String> {
    let duplicates = text::join_truncated(list.duplicate_ids(), 5);
    let duplicates = (!duplicates.is_empty()).then(|| format!("duplicate ids: {duplicates}"));
    duplicates.into_iter().chain(collect_dependency_warnings(&list.features)).collect()
}

fn collect_dependency_warnings(features: &[Arc<Feature>]) -> Vec<String> {
    let index_by_id: HashMap<&str, usize> =
        features.iter().enumerate().map(|(index, feature)| (feature.id.as_str(), index)).collect();
    let mut unknown = Vec::new();
    let mut pending_counts = vec![0usize; features.len()];
    let mut dependents = vec![Vec::new(); features.len()];

    for (dependent, feature) in features.iter().enumerate() {
        for id in &feature.dependencies {
            match index_by_id.get(id.as_str()) {
                Some(&dependency_index) => {
                    pending_counts[dependent] += 1;
                    dependents[dependency_index].push(dependent);
                }
                None => unknown.push(format!("{} on {}", feature.id, text::truncate_chars(id, 30))),
            }
        }
    }

    let mut ready: Vec<usize> =
        (0..features.len()).filter(|&dependent| pending_counts[dependent] == 0).collect();
    while let Some(next) = ready.pop() {
        for &dependent in &dependents[next] {
            pending_counts[dependent] -= 1;
            if pending_counts[dependent] == 0 {
                ready.push(dependent);
            }
        }
    }

    let blocked_ids: Vec<&str> = features
        .iter()
        .zip(pending_counts)
        .filter(|(_, pending_count)| *pending_count > 0)
        .map(|(feature, _)| feature.id.as_str())
        .collect();

    let unknown = (!unknown.is_empty())
        .then(|| format!("unknown dependencies: {}", text::join_truncated(unknown, 5)));
    let cycle = (!blocked_ids.is_empty())
        .then(|| format!("a dependency cycle holds up {}", text::join_truncated(blocked_ids, 5)));
    unknown.into_iter().chain(cycle).collect()
}
