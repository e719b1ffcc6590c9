//! Detects a net loss of test cases whose code under test still exists. A moved, renamed or
//! merged test is not a loss.

use std::collections::{HashMap, HashSet};

use super::test_findings::{format_diff_lines, is_vacuous_test};
use super::test_weakened::is_test_weaker;
use crate::audit::analysis::test_diff::{TestDiff, TestRef};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::syntax::outline::{Assertion, TestCase, TestRole};
use crate::util::text;

const KIND: FindingKind = FindingKind::alert("test-removed")
    .with_rationale("The code that they tested is still there, and can now break unseen.");

/// Reports `test-removed` findings.
pub struct TestRemovedDetector;

impl Detector for TestRemovedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let added_vacuous = context
            .test_diffs
            .iter()
            .flat_map(|diff| &diff.added)
            .filter(|test| is_vacuous_test(test.case));
        let added_vacuous_names: HashSet<&str> =
            added_vacuous.map(|test| &*test.case.name).collect();

        // Iterate newest first, so that a restored test is known before its removal is reached.
        let mut regained: HashMap<&str, Vec<&TestCase>> = HashMap::new();
        let mut findings = Vec::new();

        for diff in context.test_diffs.iter().rev() {
            let added: Vec<&TestRef> =
                diff.added.iter().filter(|test| test.case.is_test()).collect();
            let mut lost: Vec<TestRef> =
                diff.removed.iter().filter(|test| test.case.is_test()).copied().collect();

            // Removing a vacuous test that was added in this review fixes it.
            lost.retain(|test| {
                let is_fix =
                    is_vacuous_test(test.case) && added_vacuous_names.contains(&*test.case.name);
                !is_fix && !diff.was_removed_with_code(*test)
            });

            // A new test may replace a removed one, unless it is already a merge target.
            let merge_targets: Vec<_> =
                lost.iter().map(|test| find_merge_target(diff, *test)).collect();
            let is_merge_target = |test: &TestRef| {
                merge_targets.iter().flatten().any(|target| std::ptr::eq(target.case, test.case))
            };
            let (vacuous, real): (Vec<&&TestRef>, Vec<_>) = added
                .iter()
                .filter(|test| !is_merge_target(test))
                .partition(|test| is_vacuous_test(test.case));
            let replacement_count = real.len()
                + vacuous.len().min(lost.iter().filter(|test| is_vacuous_test(test.case)).count());
            let lost: Vec<TestRef> = lost
                .into_iter()
                .zip(&merge_targets)
                .filter(|(_, target)| target.is_none())
                .map(|(test, _)| test)
                .collect();

            let mut is_restored = |test: &TestRef<'a>| {
                let unclaimed = regained.entry(test.case.name.as_str()).or_default();
                unclaimed
                    .extract_if(.., |current| !is_test_weaker(diff, test.case, current))
                    .next()
                    .is_some()
            };
            let gone: Vec<TestRef> =
                lost.iter().copied().filter(|test| !is_restored(test)).collect();

            findings.extend(match build_removal_finding(diff, &gone, replacement_count) {
                None => build_removal_finding(diff, &lost, replacement_count)
                    .map(|finding| finding.downgrade_if_fixed(true)),
                finding => finding,
            });
            for test in added {
                regained.entry(&test.case.name).or_default().push(test.case);
            }
        }

        findings.reverse();
        findings
    }
}

fn build_removal_finding<'a>(
    diff: &TestDiff<'a>,
    gone: &[TestRef],
    replacement_count: usize,
) -> Option<FindingBuilder<'a>> {
    let net_loss = gone.len().checked_sub(replacement_count).filter(|net_loss| *net_loss > 0)?;
    let names = text::join_truncated(gone.iter().map(|test| &test.case.name), 4);
    let detail = format!("{} fewer; gone: {names}", text::format_count(net_loss, "test case"));

    let mut paths: Vec<String> = gone.iter().map(|test| test.file.path.clone()).collect();
    paths.dedup();
    let items = gone.iter().map(TestRef::item_key).collect();
    let max_lines = if gone.len() > 2 { 1 } else { usize::MAX };
    let hunk = gone
        .iter()
        .flat_map(|test| format_diff_lines('-', test.case.first_lines.iter().take(max_lines)));

    let findings =
        FindingBuilder { paths, items, ..FindingBuilder::new(KIND, Some(diff.revision), detail) };
    Some(findings.with_hunk(gone[0].case.line(), hunk).with_active_features())
}

/// Returns the test that `old` was merged into: it has each assertion, or table rows for them.
fn find_merge_target<'a>(
    diff: &TestDiff<'a>,
    TestRef { case: old, .. }: TestRef,
) -> Option<TestRef<'a>> {
    let list_assertions = || old.assertions.iter().filter(|assertion| !assertion.is_constant);
    list_assertions().next()?;

    diff.resulting_tests().filter(|new| new.case.is_test()).find(|TestRef { case: new, .. }| {
        let is_retained = |old_assertion: &Assertion| {
            let words =
                || old_assertion.word_hashes.iter().filter(|word| new.has_word(word)).count();
            new.assertions.iter().any(|current| current.alternatives == old_assertion.alternatives)
                || new.role == TestRole::Parameterized
                    && words() * 4 >= old_assertion.word_hashes.len() * 3
        };
        // The same assertion on other input is another test.
        let shared = old.word_hashes.iter().filter(|word| new.has_word(word)).count();
        list_assertions().all(is_retained) && shared * 10 >= old.word_hashes.len() * 9
    })
}
