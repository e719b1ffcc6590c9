//! Computes the verdict of one run from its exit code and its test results.

use super::definition::CheckOutcome;
use crate::test_runners::test_result::{
    ParsedTestResults, TestCounts, TestOutcome, TestResult, TestSelector,
};
use crate::util::text;

/// The outcome of a run and its explanation.
#[derive(Clone, Debug, PartialEq)]
pub struct RunVerdict {
    pub outcome: CheckOutcome,
    pub detail: String,
}

impl RunVerdict {
    /// Creates a verdict.
    pub fn new(outcome: CheckOutcome, detail: impl Into<String>) -> Self {
        Self { outcome, detail: detail.into() }
    }
}

/// Combines `exit` with `results`, which can override a zero exit code but never cause a pass.
pub fn compute_command_verdict(
    exit: RunVerdict,
    results: Option<&ParsedTestResults>,
) -> RunVerdict {
    let Some(ParsedTestResults { counts, problems, .. }) = results else { return exit };
    let append_exit_detail =
        |outcome, message: String| RunVerdict::new(outcome, format!("{message} ({})", exit.detail));

    match (exit.outcome, problems.first()) {
        (CheckOutcome::Pass, _) if counts.failed > 0 => {
            RunVerdict::new(CheckOutcome::Fail, format!("{counts}, though it exits 0"))
        }
        _ if counts.failed > 0 => RunVerdict::new(CheckOutcome::Fail, counts.to_string()),
        (CheckOutcome::Pass, Some(problem)) => RunVerdict::new(CheckOutcome::Error, problem),
        (outcome, Some(problem)) => append_exit_detail(outcome, problem.clone()),
        _ if counts.passed == 0 && counts.skipped > 0 => append_exit_detail(
            CheckOutcome::Error,
            format!("every test was skipped, {} in all", counts.skipped),
        ),
        _ if counts.passed == 0 => append_exit_detail(CheckOutcome::Error, counts.to_string()),
        (CheckOutcome::Pass, None) => exit,
        (outcome, None) => RunVerdict::new(outcome, format!("{}, after {counts}", exit.detail)),
    }
}

/// Computes the verdict from the selected tests only. Other features may fail the rest.
pub fn compute_selection_verdict(
    selection: &TestSelector,
    exit: RunVerdict,
    results: Option<&ParsedTestResults>,
) -> RunVerdict {
    let Some(results) = results else {
        let reason = match exit.outcome {
            CheckOutcome::Pass => "its output names no test".to_owned(),
            _ => format!("{}, before any test ran", exit.detail),
        };
        return RunVerdict::new(CheckOutcome::Error, reason);
    };

    let selected = filter_selected_tests(selection, &results.tests);
    let counts = TestCounts::from_tests(selected.iter().copied());
    if let Some(failed) = selected.iter().find(|test| test.outcome == TestOutcome::Fail) {
        return RunVerdict::new(CheckOutcome::Fail, format!("{counts}: {}", failed.id));
    }
    if let Some(problem) = results.problems.first() {
        return RunVerdict::new(CheckOutcome::Error, problem);
    }

    if let Some(unreached) = selected.iter().find(|test| test.outcome == TestOutcome::NotRun) {
        let detail = format!("{} has no result: the run stopped early or crashed", unreached.id);
        return RunVerdict::new(CheckOutcome::Error, detail);
    }

    match (find_unmatched_pattern(selection, &selected), &results.unexplained_exit) {
        (Some(pattern), _) => {
            RunVerdict::new(CheckOutcome::Error, describe_unmatched_pattern(pattern, results))
        }
        _ if counts.passed == 0 => {
            RunVerdict::new(CheckOutcome::Error, format!("none passed: {counts}"))
        }
        (None, Some(status)) => RunVerdict::new(
            CheckOutcome::Fail,
            format!("the command failed outside any test ({status})"),
        ),
        (None, None) => RunVerdict::new(CheckOutcome::Pass, "exit 0"),
    }
}

/// Returns the `tests` that match `selection`.
pub fn filter_selected_tests<'a>(
    selection: &TestSelector,
    tests: &'a [TestResult],
) -> Vec<&'a TestResult> {
    tests.iter().filter(|test| selection.matches(test)).collect()
}

/// Returns the tests. After a truncated or stale report or an unexplained exit, none passes.
pub fn extract_reliable_tests(results: ParsedTestResults) -> Vec<TestResult> {
    let ParsedTestResults { mut tests, problems, unexplained_exit, counts, .. } = results;
    let is_unreliable = !problems.is_empty() || unexplained_exit.is_some() && counts.passed > 0;
    for test in tests.iter_mut().filter(|test| is_unreliable && test.outcome != TestOutcome::Fail) {
        test.never_ran |= test.outcome == TestOutcome::Skip;
        test.outcome = TestOutcome::NotRun;
    }
    tests
}

/// Returns a pattern that matches no test, so that other matches cannot hide a misspelling.
fn find_unmatched_pattern<'a>(
    selection: &'a TestSelector,
    selected: &[&TestResult],
) -> Option<&'a String> {
    let TestSelector::Patterns(patterns) = selection else { return None };
    patterns.iter().find(|pattern| !selected.iter().any(|test| test.matches(pattern)))
}

fn describe_unmatched_pattern(pattern: &str, results: &ParsedTestResults) -> String {
    let message = format!("no test matches \"{pattern}\"");
    let ids = || results.tests.iter().map(|test| &test.id);
    let spellings = ids().flat_map(|id| {
        let last_part = id.name.rsplit([':', '.']).next();
        [Some(id.name.as_str()), last_part, id.file.as_deref()].into_iter().flatten()
    });

    let load_failure = results.tests.iter().find(|test| test.is_load_failure);
    match (text::find_closest_match(pattern, spellings), load_failure) {
        (_, Some(file)) => format!("{message}, and {} does not load", file.id.name),
        _ if !results.names_every_pass() => {
            format!("{message}: the output counts passes without names")
        }
        (Some(nearest), None) => format!("{message}; the nearest is \"{nearest}\""),
        (None, None) => format!("{message}: no test ran"),
    }
}

/// Returns whether `line`, from a running app's output, reports an error.
pub fn is_error_line(line: &str) -> bool {
    const PHRASES: &[&str] = &[
        "Traceback (most recent call last)",
        " panicked at ",
        "UnhandledPromiseRejection",
        "Exception in thread",
        "Segmentation fault",
        "level=error",
        "\"level\":\"error\"",
        "[error]",
    ];

    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '/');
    let is_level = |word: &str| ["ERROR", "FATAL", "CRITICAL"].contains(&word);
    // `TypeError: …`, `error: …` or `panic: …`.
    let prefix = line.trim_start().split_once(": ").map_or("", |(prefix, _)| prefix);
    let is_exception =
        !prefix.contains(' ') && (prefix.ends_with("Error") || prefix.ends_with("Exception"));

    is_exception
        || ["error", "panic", "fatal"].contains(&prefix)
        || PHRASES.iter().any(|phrase| line.contains(phrase))
        || words.by_ref().take(12).any(is_level)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::definition::CheckOutcome::{Error, Fail, Pass};
    use crate::test_runners::test_result::TestId;

    fn make_results(passed: usize, failed: usize, skipped: usize) -> Option<ParsedTestResults> {
        Some(ParsedTestResults {
            counts: TestCounts { passed, failed, skipped },
            ..ParsedTestResults::default()
        })
    }

    #[test]
    fn counts_override_a_zero_exit_code() {
        let truncated = make_results(3, 0, 0)
            .map(|results| results.merge(ParsedTestResults::from_problem("cut off".into())));
        let cases = [
            (Pass, None, Pass),
            (Fail, None, Fail),
            (Pass, make_results(3, 0, 1), Pass),
            (Pass, make_results(3, 1, 0), Fail),
            (Fail, make_results(3, 0, 0), Fail),
            (Pass, make_results(0, 0, 0), Error),
            (Fail, make_results(0, 0, 0), Error),
            (Pass, make_results(0, 0, 2), Error),
            (Pass, truncated.clone(), Error),
            (Fail, truncated, Fail),
        ];

        for (exit, results, outcome) in cases {
            let verdict = compute_command_verdict(RunVerdict::new(exit, "exit"), results.as_ref());
            assert_eq!(verdict.outcome, outcome, "{exit} with {results:?}");
        }
    }

    #[test]
    fn only_the_selected_tests_decide() {
        let make_test =
            |name: &str, outcome| TestResult::new(Some("tests/test_cart.py".into()), name, outcome);
        let results = ParsedTestResults::from_tests(vec![
            make_test("test_adds", TestOutcome::Pass),
            make_test("test_removes", TestOutcome::Fail),
            make_test("test_later", TestOutcome::Skip),
        ]);
        let compute_verdict = |patterns: &[&str]| {
            let selection =
                TestSelector::Patterns(patterns.iter().map(|pattern| (*pattern).into()).collect());
            compute_selection_verdict(&selection, RunVerdict::new(Fail, "exit 1"), Some(&results))
        };

        assert_eq!(compute_verdict(&["adds"]).outcome, Pass);
        assert_eq!(compute_verdict(&["test_cart"]).outcome, Fail);
        assert_eq!(compute_verdict(&["later"]).outcome, Error);
        assert_eq!(
            compute_verdict(&["adds", "test_removs"]),
            RunVerdict::new(
                Error,
                "no test matches \"test_removs\"; the nearest is \"test_removes\""
            )
        );
    }

    #[test]
    fn a_file_that_does_not_load_fails_its_tests() {
        let id = TestId { file: Some("tests/test_cart.py".into()), name: "test_adds".into() };
        let results = ParsedTestResults::from_tests(vec![TestResult::load_failure(
            "tests/conftest.py",
            None,
        )]);

        let verdict = compute_selection_verdict(
            &TestSelector::Ids(vec![id]),
            RunVerdict::new(Pass, ""),
            Some(&results),
        );

        assert_eq!(verdict.outcome, Fail);
    }

    #[test]
    fn error_lines_are_distinguished_from_mentions_of_errors() {
        let errors = [
            "Traceback (most recent call last):",
            "2026-01-01 10:00:00,123 ERROR app: no database",
            "TypeError: x is not a function",
            "thread 'main' panicked at src/main.rs:2:5:",
            "panic: runtime error",
        ];
        let non_errors =
            ["Found 0 errors.", "GET /ERROR 200", "compiled src/error.ts", "LOG_ERROR=1"];

        assert_eq!(errors.map(is_error_line), [true; 5]);
        assert_eq!(non_errors.map(is_error_line), [false; 4]);
    }
}
