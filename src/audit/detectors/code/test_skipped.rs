//! Detects existing tests that become skipped or expected to fail. New tests are exempt.

use std::collections::HashSet;

use super::test_findings::{TestIssue, build_test_findings, format_diff_lines};
use crate::audit::analysis::test_diff::{TestDiff, TestRef, find_latest_test_version};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::util::text;

/// The finding kind for an added skip marker.
pub(super) const KIND: FindingKind = FindingKind::alert("test-skipped")
    .with_rationale("The suite stays green while this test shows nothing.");

/// Reports `test-skipped` findings.
pub struct TestSkippedDetector;

impl Detector for TestSkippedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        build_test_findings(context, KIND, find_skipped_tests, |path, issues| {
            // One marker can apply to many tests.
            let markers: HashSet<_> =
                issues.iter().map(|issue| (issue.line, issue.hunk.first())).collect();
            format!("{} added in {path}", text::format_count(markers.len(), "skip marker"))
        })
    }
}

fn find_skipped_tests<'a>(diff: &TestDiff<'a>, later: &[TestDiff<'a>]) -> Vec<TestIssue<'a>> {
    diff.matched.iter().filter_map(|(old, new)| build_issue(later, old, new)).collect()
}

/// Returns an issue if `new` is skipped more than `old`.
fn build_issue<'a>(
    later: &[TestDiff<'a>],
    old: &TestRef<'a>,
    new: &TestRef<'a>,
) -> Option<TestIssue<'a>> {
    let old_markers = &old.case.skip_markers;
    let new_markers = &new.case.skip_markers;
    let last = new_markers.last().filter(|_| new.case.is_skipped_more_than(old.case))?;
    let skip = new_markers
        .iter()
        .find(|skip| old_markers.iter().all(|source_line| source_line.text != skip.text))
        .unwrap_or(last);
    let title = new.case.first_lines.first().filter(|source_line| source_line.line != skip.line);

    // A skipped test that is later deleted is reported as a removal.
    let is_still_skipped = |last: TestRef| last.case.is_skipped_more_than(old.case);
    Some(TestIssue {
        test: *new,
        line: Some(skip.line).filter(|line| *line > 0),
        hunk: [format_diff_lines('+', [skip]), format_diff_lines(' ', title)].concat(),
        is_fixed: !find_latest_test_version(later, *new).is_some_and(is_still_skipped),
        description: "",
    })
}
