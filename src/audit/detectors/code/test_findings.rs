//! Groups the issues of individual tests into one finding per file and revision.

use std::collections::BTreeMap;

use crate::audit::analysis::test_diff::{TestDiff, TestRef};
use crate::audit::detector::{AuditContext, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::syntax::outline::{SourceLine, TestCase};

/// One test's part of a finding.
pub struct TestIssue<'a> {
    pub test: TestRef<'a>,
    pub line: Option<usize>,
    pub hunk: Vec<String>,
    pub is_fixed: bool,
    /// The kind of issue, if the finding kind has several.
    pub description: &'static str,
}

/// Builds findings of `kind`. `find_issues` receives a revision's diff and all later diffs.
pub fn build_test_findings<'a, 'r>(
    context: &'r AuditContext<'a>,
    kind: FindingKind,
    find_issues: impl Fn(&'r TestDiff<'a>, &'r [TestDiff<'a>]) -> Vec<TestIssue<'a>>,
    format_detail: impl Fn(&str, &[TestIssue]) -> String,
) -> Vec<FindingBuilder<'a>> {
    let mut findings = Vec::new();
    for (index, diff) in context.test_diffs.iter().enumerate() {
        let mut groups: BTreeMap<(&str, bool), Vec<TestIssue>> = BTreeMap::new();
        for issue in find_issues(diff, &context.test_diffs[index + 1..]) {
            groups.entry((&issue.test.file.path, issue.is_fixed)).or_default().push(issue);
        }

        for ((path, is_fixed), mut issues) in groups {
            issues.sort_by_key(|issue| issue.line);
            let items = issues.iter().map(|issue| issue.test.item_key()).collect();
            let mut hunk: Vec<String> =
                issues.iter().flat_map(|issue| issue.hunk.clone()).collect();
            hunk.dedup();

            let finding = FindingBuilder {
                items,
                ..FindingBuilder::for_file(kind, diff.revision, path, format_detail(path, &issues))
            };
            findings.push(
                finding
                    .with_hunk(issues[0].line, hunk)
                    .downgrade_if_fixed(is_fixed)
                    .with_active_features(),
            );
        }
    }
    findings
}

/// Returns the text of `lines`, each prefixed with `sign`.
pub fn format_diff_lines<'a>(
    sign: char,
    lines: impl IntoIterator<Item = &'a SourceLine>,
) -> Vec<String> {
    lines.into_iter().map(|line| format!("{sign}{}", line.text)).collect()
}

/// Returns whether `case` cannot fail. A test without assertions still shows that its calls do not
/// raise. One that asserts only constants is vacuous, unless it is declared as such a smoke test.
pub fn is_vacuous_test(case: &TestCase) -> bool {
    let is_disabled =
        case.is_disabled || !case.skip_markers.is_empty() && case.assertions.is_empty();
    let is_smoke_test =
        case.exercises_code && (case.assertions.is_empty() || case.expects_no_error);
    case.is_test()
        && !is_disabled
        && !is_smoke_test
        && case.assertions.iter().all(|assertion| assertion.is_constant)
}
