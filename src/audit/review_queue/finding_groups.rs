//! Groups findings that share a cause.

use std::collections::HashMap;

use super::FindingGroup;
use crate::audit::detectors::approved_broken::KIND;
use crate::audit::finding::{Finding, FindingLevel};

/// Kinds that indicate a false pass or a security risk precede process findings.
const KIND_PRIORITY: &[&str] = &[
    "ledger-damaged",
    "secret-added",
    "approved-broken",
    "guard-changed",
    "stub-shipped",
    "guardrail-broken",
    "check-loosened",
    "check-changed",
    "test-weakened",
    "test-hollow",
    "test-skipped",
    "test-shadowed",
    "test-removed",
];

#[derive(Clone, PartialEq, Eq, Hash)]
enum GroupKey<'a> {
    /// One finding kind at one path.
    Location(&'static str, Option<&'a String>),
    /// One commit and either a path or a finding kind.
    Change(Option<&'a str>, &'a str),
}

/// Groups `findings` by cause, in priority order.
pub fn group_findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<FindingGroup> {
    let mut findings: Vec<&Finding> = findings.collect();
    findings.sort_by_key(|finding| {
        KIND_PRIORITY
            .iter()
            .position(|kind| *kind == finding.kind.name)
            .unwrap_or(KIND_PRIORITY.len())
    });

    let mut groups: Vec<FindingGroup> = Vec::new();
    let mut index_by_key: HashMap<GroupKey, usize> = HashMap::new();
    for finding in findings {
        let keys = compute_group_keys(finding);
        let index = keys.iter().find_map(|key| index_by_key.get(key).copied());
        match index {
            Some(index) => groups[index].others.push(finding.clone()),
            None => groups.push(FindingGroup { first: finding.clone(), others: Vec::new() }),
        }

        // Only a group's first finding registers keys, or groups would merge transitively.
        if index.is_none() {
            index_by_key.extend(keys.into_iter().map(|key| (key, groups.len() - 1)));
        }
    }
    groups
}

fn compute_group_keys(finding: &Finding) -> Vec<GroupKey<'_>> {
    let kind = finding.kind.name;
    let commit = finding.commit.as_ref().map(|commit| commit.0.as_str());
    match (finding.level, finding.paths.first()) {
        (FindingLevel::Info, _) => vec![GroupKey::Location(kind, None)],
        // Each broken feature has a cause of its own.
        _ if finding.kind == KIND => Vec::new(),
        (FindingLevel::Alert, Some(path)) if kind.starts_with("check-") => {
            vec![GroupKey::Location(kind, Some(path)), GroupKey::Change(commit, path)]
        }
        (FindingLevel::Alert, path) => {
            vec![GroupKey::Location(kind, path), GroupKey::Change(commit, kind)]
        }
    }
}
