//! Finds `.only` in JavaScript tests. Runners omit the other tests, or report them as plain skips.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::declarations::is_javascript;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::test_runners::test_result::{ParsedTestResults, TestOutcome};

/// A test or a group at the start of a line, with the modifier `only`.
static FOCUS_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*(?:it|test|describe|context|suite)(?:\.\w+)*\.only[.(]").ok()
});

/// Withdraws each pass in a file that has a focused test, since that file ran only in part.
pub fn report_focused_tests(results: &mut ParsedTestResults, root: &Path) {
    let mut focused_files: BTreeSet<String> =
        results.tests.iter().filter_map(|test| test.id.file.clone()).collect();
    focused_files.retain(|file| is_javascript(file) && has_focused_test(&root.join(file)));

    for file in focused_files {
        let warning = format!("`.only` in {file} keeps other tests from running; remove it");
        for test in &mut results.tests {
            if test.outcome == TestOutcome::Pass && test.id.file.as_ref() == Some(&file) {
                test.outcome = TestOutcome::NotRun;
                test.message = Some(warning.clone());
                results.withdrawn_pass_count += 1;
            }
        }
        results.warnings.push(warning);
    }
}

fn has_focused_test(path: &Path) -> bool {
    let source = read_text_or_none(path, SizeLimit::SOURCE).unwrap_or_default();
    FOCUS_PATTERN.as_ref().is_some_and(|pattern| pattern.is_match(&source))
}
