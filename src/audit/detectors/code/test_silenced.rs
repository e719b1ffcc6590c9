//! Detects tests that ran earlier and are still in the source but no longer run.

use std::collections::BTreeMap;

use super::test_skipped::{KIND, TestSkippedDetector};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingLevel;
use crate::history::baseline::BaselineSource;
use crate::test_runners::test_result::TestResult;
use crate::util::text;

/// Reports tests that stopped running without a skip marker.
pub struct TestSilencedDetector;

impl Detector for TestSilencedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let Some((_, run)) = context.state.latest_suite_run() else { return Vec::new() };

        // Tests disabled before the last stamp were reviewed; skip markers have separate findings.
        let stamp_time = context
            .baseline
            .timestamp
            .filter(|_| matches!(context.baseline.source, BaselineSource::Stamp(..)));
        let mut skip_findings = TestSkippedDetector.detect(context);
        skip_findings.retain(|finding| finding.level == FindingLevel::Alert);

        let mut by_file: BTreeMap<Option<&String>, Vec<&TestResult>> = BTreeMap::new();
        for test in run.tests.iter().filter(|test| test.disabled_since > stamp_time) {
            by_file.entry(test.id.file.as_ref()).or_default().push(test);
        }
        for (file, tests) in &mut by_file {
            let file_findings = skip_findings
                .iter()
                .filter(|finding| file.is_some_and(|file| finding.paths.contains(file)));
            remove_skipped_tests(tests, file_findings.flat_map(list_skipped_test_names).collect());
        }
        by_file.retain(|_, tests| !tests.is_empty());

        let tests: Vec<&TestResult> = by_file.values().flatten().copied().collect();
        if tests.is_empty() {
            return Vec::new();
        }
        let names = text::join_truncated(tests.iter().map(|test| test.id.to_string()), 3);
        let count = text::format_count(tests.len(), "test");
        vec![FindingBuilder {
            paths: by_file.into_keys().flatten().cloned().collect(),
            items: tests.iter().map(|test| format!("off {}", test.id)).collect(),
            ..FindingBuilder::new(
                KIND,
                None,
                format!("{count} that ran earlier did not run: {names}"),
            )
        }]
    }
}

fn list_skipped_test_names<'a>(findings: &'a FindingBuilder) -> impl Iterator<Item = &'a str> {
    let path = findings.paths.first().map_or("", String::as_str);
    findings.items.iter().map(move |item| item.trim_start_matches(path).trim_start())
}

/// Removes the tests that match `names`. Runners add groups and parameters to names, so if one of
/// `names` matches nothing, its marker may be on any test and all are removed.
fn remove_skipped_tests(tests: &mut Vec<&TestResult>, names: Vec<&str>) {
    let is_matched = |name: &&str| tests.iter().any(|test| test.id.name.contains(name));
    if names.iter().all(is_matched) {
        tests.retain(|test| !names.iter().any(|name| test.id.name.contains(name)));
    } else {
        tests.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::test_result::TestOutcome;

    #[test]
    fn skip_marker_removes_only_the_matching_test() {
        let build_result = |name: &str| TestResult::new(None, name, TestOutcome::Skip);
        let adds = build_result("Cart::test_adds[1]");
        let merges = build_result("Cart::test_merges");

        for (names, expected_count) in [(vec![], 2), (vec!["test_adds"], 1), (vec!["adds %s"], 0)] {
            let mut tests = vec![&adds, &merges];
            remove_skipped_tests(&mut tests, names);
            assert_eq!(tests.len(), expected_count);
        }
    }
}
