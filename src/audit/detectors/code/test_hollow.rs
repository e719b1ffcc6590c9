//! Detects added or modified tests that cannot fail.

use super::test_findings::{TestIssue, build_test_findings, format_diff_lines, is_vacuous_test};
use super::test_weakened::is_test_weaker;
use crate::audit::analysis::test_diff::{TestDiff, TestRef, find_latest_test_version};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::syntax::outline::TestCase;
use crate::util::text;

const KIND: FindingKind = FindingKind::alert("test-hollow")
    .with_rationale("A test that cannot fail counts as a pass, and proves nothing.");

/// Reports `test-hollow` findings.
pub struct TestHollowDetector;

impl Detector for TestHollowDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        build_test_findings(context, KIND, find_vacuous_tests, |path, issues| {
            let names = issues.iter().map(|issue| text::truncate_chars(&issue.test.case.name, 60));
            let count = text::format_count(issues.len(), "test");
            format!("{count} in {path} cannot fail: {}", text::join_truncated(names, 3))
        })
    }
}

fn find_vacuous_tests<'a>(diff: &TestDiff<'a>, later: &[TestDiff<'a>]) -> Vec<TestIssue<'a>> {
    let emptied = diff.matched.iter().filter(|(old, _)| !is_vacuous_test(old.case));
    let emptied = emptied.map(|(old, new)| (Some(old.case), new));
    // A constant sum is not vacuous in a file that already checked the same sum.
    let matches_existing_sums = |test: &TestRef| {
        let mut predicates =
            test.case.assertions.iter().flat_map(|assertion| &assertion.alternatives).peekable();
        predicates.peek().is_some()
            && predicates.all(|predicate| test.file.known_constant_sums.contains(predicate))
    };
    let added =
        diff.added.iter().filter(|test| !matches_existing_sums(test)).map(|test| (None, test));
    emptied
        .chain(added)
        .filter(|(_, test)| is_vacuous_test(test.case))
        .map(|(old, test)| build_issue(diff, later, old, test))
        .collect()
}

/// Returns the issue for the vacuous `test`. `old` is its previous version, if any.
fn build_issue<'a>(
    diff: &TestDiff<'a>,
    later: &[TestDiff<'a>],
    old: Option<&'a TestCase>,
    test: &TestRef<'a>,
) -> TestIssue<'a> {
    let last_shown = test.case.first_lines.last().map_or(0, |source_line| source_line.line);
    let further = test
        .case
        .assertions
        .iter()
        .map(|assertion| &assertion.source_line)
        .filter(|source_line| source_line.line > last_shown);

    TestIssue {
        test: *test,
        line: test.case.line(),
        hunk: format_diff_lines('+', test.case.first_lines.iter().chain(further.take(1))),
        is_fixed: find_latest_test_version(later, *test).is_none_or(|latest| {
            let is_weaker = old.is_some_and(|old| is_test_weaker(diff, old, latest.case));
            !is_vacuous_test(latest.case)
                && !latest.case.is_skipped_more_than(test.case)
                && !is_weaker
        }),
        description: "",
    }
}
