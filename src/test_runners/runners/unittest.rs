//! Supports Python's unittest, and runners built on it such as Django's.

use crate::test_runners::runner::{
    OutputParser, TestRunner, build_no_variables, parse_labeled_count,
};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{ParsedTestResults, TestCounts, TestOutcome, TestResult};

/// The unittest integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "unittest",
    plugin_files: &[(
        "python/countersign_unittest.py",
        include_str!("../plugins/countersign_unittest.py"),
    )],
    variables: build_no_variables,
    create_parser: || Box::<UnittestParser>::default(),
};

#[derive(Default)]
struct UnittestParser {
    /// Each test's dotted name and outcome. Passing tests are listed only under `-v`.
    tests: Vec<(String, TestOutcome)>,
    /// Under `-v`, the test whose docstring comes before its outcome.
    pending_test: Option<String>,
    /// The count in `Ran 3 tests`, pending until the `OK` or `FAILED` line.
    run_count: Option<usize>,
    counts: Option<TestCounts>,
}

impl OutputParser for UnittestParser {
    fn parse_line(&mut self, line: &str) {
        if let Some(run_count) = parse_run_count(line) {
            self.run_count = Some(run_count);
        } else if ["OK", "FAILED", "NO TESTS RAN"].iter().any(|word| line.starts_with(word))
            && let Some(run_count) = self.run_count.take()
        {
            *self.counts.get_or_insert_default() += parse_totals(run_count, line);
        } else if let Some(failed) = line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")) {
            self.tests.extend(parse_dotted_name(failed).map(|name| (name, TestOutcome::Fail)));
        } else {
            self.parse_verbose_line(line);
        }
    }

    fn finish(self: Box<Self>, sources: &SourceLocator) -> Option<ParsedTestResults> {
        let build_result = |(dotted_name, outcome): &(String, TestOutcome)| match sources
            .resolve_module(dotted_name)
        {
            Some((file, name)) => TestResult::new(Some(file.to_owned()), name, *outcome),
            None => TestResult::new(None, dotted_name, *outcome),
        };
        Some(ParsedTestResults {
            counts: self.counts?,
            ..ParsedTestResults::from_tests(self.tests.iter().map(build_result).collect())
        })
    }
}

impl UnittestParser {
    fn parse_verbose_line(&mut self, line: &str) {
        self.pending_test = parse_dotted_name(line).or(self.pending_test.take());
        let outcome = match line.rsplit_once(" ... ").map_or(line, |(_, outcome)| outcome) {
            "ok" => TestOutcome::Pass,
            other if other.starts_with("skipped") || other == "expected failure" => {
                TestOutcome::Skip
            }
            // Failures are named again at the end.
            "FAIL" | "ERROR" => return self.pending_test = None,
            _ => return,
        };
        self.tests.extend(self.pending_test.take().map(|name| (name, outcome)));
    }
}

fn parse_run_count(line: &str) -> Option<usize> {
    let (number, rest) = line.strip_prefix("Ran ")?.split_once(' ')?;
    number.parse().ok().filter(|_| rest.starts_with("test in ") || rest.starts_with("tests in "))
}

/// Parses a `status_line` such as `FAILED (failures=1, skipped=1)` for `run_count` tests.
fn parse_totals(run_count: usize, status_line: &str) -> TestCounts {
    let mut counts = TestCounts::default();
    for (word, number) in status_line.split(['(', ')', ',']).filter_map(|part| part.split_once('='))
    {
        let word = match word.trim() {
            "expected failures" => "skipped",
            "unexpected successes" => "failed",
            other => other,
        };
        counts += number
            .parse()
            .ok()
            .and_then(|number| parse_labeled_count(number, word))
            .unwrap_or_default();
    }
    TestCounts {
        passed: run_count.saturating_sub(counts.failed).saturating_sub(counts.skipped),
        ..counts
    }
}

/// Parses `test_adds (test_cart.Cart.test_adds)`. Before Python 3.11 the last part is absent.
fn parse_dotted_name(line: &str) -> Option<String> {
    let (method, rest) = line.split_once(" (").filter(|(method, _)| method.starts_with("test"))?;
    let class = rest.split_once(')')?.0;
    let class = class.strip_suffix(&format!(".{method}")).unwrap_or(class);
    (!method.contains(' ') && !class.contains(' ')).then(|| format!("{class}.{method}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{
        describe_tests, format_parsed_counts, parse_runner_output,
    };

    #[test]
    fn verbose_output_names_each_test_once() {
        let output = "test_adds (test_cart.Cart.test_adds)
Adds one. ... ok
test_later (test_cart.Cart) ... skipped 'later'
test_merges (test_cart.Cart.test_merges) ... FAIL
FAIL: test_merges (test_cart.Cart.test_merges)
Ran 3 tests in 0.001s

FAILED (failures=1, skipped=1)";
        let results = parse_runner_output(&RUNNER, &[("tests/test_cart.py", "")], output).unwrap();

        assert_eq!(results.counts.to_string(), "1 failed, 1 passed, 1 skipped");
        assert_eq!(
            describe_tests(&results),
            [
                "tests/test_cart.py Cart.test_adds passes",
                "tests/test_cart.py Cart.test_later is skipped",
                "tests/test_cart.py Cart.test_merges fails",
            ]
        );
    }

    #[test]
    fn ok_without_run_count_is_ignored() {
        assert_eq!(format_parsed_counts(&RUNNER, "OK"), None);
        assert_eq!(
            format_parsed_counts(&RUNNER, "Ran 0 tests in 0.000s\n\nOK").unwrap(),
            "no test ran"
        );
    }
}
