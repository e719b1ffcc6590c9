//! Decides when a run of selected tests is repeated because something else prevented its verdict.

use std::collections::BTreeSet;

use crate::checks::verdict::filter_selected_tests;
use crate::test_runners::runner::TestFilter;
use crate::test_runners::test_result::{ParsedTestResults, TestOutcome, TestSelector};
use crate::util::paths;

/// How to run the selected tests again.
#[derive(Debug, PartialEq)]
pub struct RetryPlan {
    /// `None` runs the whole suite.
    pub test_filter: Option<TestFilter>,
}

/// Returns `None` if `results` are final. A failure of a selected test is always final.
pub fn plan_retry(
    selection: &TestSelector,
    test_filter: Option<&TestFilter>,
    results: &ParsedTestResults,
) -> Option<RetryPlan> {
    let selected = filter_selected_tests(selection, &results.tests);
    if selected.iter().any(|test| test.outcome == TestOutcome::Fail) {
        return None;
    }

    // Narrowing itself can fail a command, as when it falls below a coverage threshold.
    if results.unexplained_exit.is_some() {
        return test_filter.map(|_| RetryPlan { test_filter: None });
    }

    let has_unreached_test = selected.iter().any(|test| test.outcome == TestOutcome::NotRun);
    let was_interrupted = has_unreached_test || !results.problems.is_empty();
    if !was_interrupted || test_filter.is_some_and(|test_filter| !test_filter.names.is_empty()) {
        return None;
    }

    // Another test may have crashed the runner, so only the selected tests run this time.
    let files: BTreeSet<String> =
        selected.iter().map(|test| test.id.file.clone()).collect::<Option<_>>()?;
    let files = Vec::from_iter(files);
    let can_filter_by_name =
        files.iter().any(|file| ["py", "go", "rs"].contains(&paths::extension(file)));
    let has_fewer_files =
        test_filter.is_none_or(|test_filter| test_filter.files.len() > files.len());
    if files.is_empty() || !(can_filter_by_name || has_fewer_files) {
        return None;
    }

    let mut names: Vec<String> = selected.iter().map(|test| test.id.name.clone()).collect();
    if let TestSelector::Patterns(patterns) = selection {
        // A macro can generate matching tests that no declaration shows.
        names.extend(patterns.iter().cloned());
    }
    Some(RetryPlan { test_filter: Some(TestFilter { files, names }) })
}
