//! Parses the status lines of cargo-nextest, whose JUnit XML would require a config file.

use std::collections::HashMap;

use super::cargo::{find_package_directory, locate_rust_test_file};
use crate::test_runners::runner::{
    OutputParser, RunContext, TestRunner, append_message_line, parse_test_counts,
};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{
    ParsedTestResults, ReportCompleteness, TestCounts, TestOutcome, TestResult,
};
use crate::util::paths;

/// The cargo-nextest integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "nextest",
    plugin_files: &[],
    variables: build_variables,
    create_parser: || Box::<NextestParser>::default(),
};

fn build_variables(_: &RunContext) -> Vec<(&'static str, String)> {
    const STATUS_LEVEL_VARIABLE: &str = "NEXTEST_STATUS_LEVEL";

    // The variable holds a single value, so the user's value cannot be extended.
    let is_unset = std::env::var_os(STATUS_LEVEL_VARIABLE).is_none();
    is_unset.then(|| (STATUS_LEVEL_VARIABLE, "all".to_owned())).into_iter().collect()
}

#[derive(Default)]
struct NextestParser {
    counts: Option<TestCounts>,
    /// Until `finish`, each test's file is the id of its binary.
    tests: Vec<TestResult>,
    is_running: bool,
    has_panicked: bool,
    /// Whether the summary has a partial count, such as `1/3 tests run`.
    has_stopped_early: bool,
}

impl OutputParser for NextestParser {
    fn parse_line(&mut self, line: &str) {
        let line = line.trim_start();
        if line.starts_with("Starting ") && line.contains(" across ") && line.contains(" binar") {
            self.is_running = true;
        } else if let Some((run_count, totals)) =
            line.strip_prefix("Summary [").and_then(|rest| rest.split_once(" run: "))
        {
            self.has_stopped_early |= run_count.contains('/');
            // `(1 slow, 1 flaky)` qualifies tests that are counted already.
            let totals: String = totals.split(['(', ')']).step_by(2).collect();
            let totals = totals.replace("timed out", "failed").replace("exec failed", "failed");
            *self.counts.get_or_insert_default() += parse_test_counts(&totals).unwrap_or_default();
            self.is_running = false;
        } else if self.is_running {
            self.record_status(line);
        } else if let Some(failed) =
            parse_status_line(line).filter(|test| test.outcome == TestOutcome::Fail)
        {
            // Failures are listed again after the summary, also a pass that failed for being flaky.
            for test in self.tests.iter_mut().filter(|test| test.id == failed.id) {
                test.outcome = TestOutcome::Fail;
                test.is_flaky = false;
            }
        }
    }

    /// Claims all lines during a run, since a failed test's output includes libtest's lines.
    fn is_exclusive(&self) -> bool {
        self.is_running
    }

    fn finish(mut self: Box<Self>, sources: &SourceLocator) -> Option<ParsedTestResults> {
        let mut package_directories = HashMap::new();
        for test in &mut self.tests {
            let binary = test.id.file.take().unwrap_or_default();
            let target = match binary.split_once("::") {
                Some((_, name)) if !name.contains('/') => format!("tests/{name}.rs"),
                Some(_) => String::new(),
                None => "src/lib.rs".to_owned(),
            };
            let package = binary.split("::").next().unwrap_or_default();
            let directory = package_directories
                .entry(package.to_owned())
                .or_insert_with(|| find_package_directory(package, sources));
            let target = match directory {
                Some(directory) if !target.is_empty() => paths::join(directory, &target),
                _ => target,
            };
            test.id.file = locate_rust_test_file(&target, &test.id.name, sources);
        }

        let completeness = match self.has_stopped_early {
            true => ReportCompleteness::MayOmitTests,
            false => ReportCompleteness::Complete,
        };
        match self.is_running {
            true => {
                Some(ParsedTestResults::from_problem("nextest ended before its summary".to_owned()))
            }
            false => Some(ParsedTestResults {
                counts: self.counts?,
                completeness,
                ..ParsedTestResults::from_tests(self.tests)
            }),
        }
    }
}

impl NextestParser {
    fn record_status(&mut self, line: &str) {
        if line == "- test configured to fail if flaky" {
            if let Some(test) = self.tests.last_mut() {
                test.outcome = TestOutcome::Fail;
                test.is_flaky = false;
                append_message_line(&mut test.message, "it passed only on a retry");
            }
        } else if let Some(mut test) = parse_status_line(line) {
            // A retry replaces the previous attempt.
            if line.starts_with("TRY ") {
                let attempt_count =
                    self.tests.extract_if(.., |earlier| earlier.id == test.id).count();
                test.is_flaky = attempt_count > 0 && test.outcome == TestOutcome::Pass;
            }
            self.tests.push(test);
            self.has_panicked = false;
        } else if let Some(test) =
            self.tests.last_mut().filter(|test| test.outcome == TestOutcome::Fail)
        {
            self.has_panicked = (self.has_panicked || line.contains(" panicked at "))
                && !line.starts_with("note: ");
            if self.has_panicked {
                append_message_line(&mut test.message, line);
            }
        }
    }
}

/// Parses a line such as `PASS [   0.004s] (1/3) shop::cart adds`.
fn parse_status_line(line: &str) -> Option<TestResult> {
    let (words, rest) = line.split_once(" [")?;
    let words: Vec<&str> = words.split(' ').collect();
    let outcome = match words[..] {
        [.., "PASS" | "LEAK" | "TIMEOUT-PASS" | "TMPASS"] => TestOutcome::Pass,
        ["SKIP"] => TestOutcome::Skip,
        [.., "START" | "SLOW" | "TRMNTG" | "TERMINATING"] => return None,
        // A retry's line has a short word for each kind of failure, such as `ABRT` or `SIG 11`.
        ["TRY", ..] | ["FLKY-FL", ..] | ["ABORT", ..] => TestOutcome::Fail,
        [.., "FAIL" | "TIMEOUT" | "TMT" | "LEAK-FAIL" | "XFAIL"] => TestOutcome::Fail,
        [signal] if signal.starts_with("SIG") => TestOutcome::Fail,
        _ => return None,
    };

    let mut trailing_words = rest.split_once(']')?.1.split_whitespace().rev();
    let name = trailing_words.next()?;
    let binary = trailing_words.next()?;
    Some(TestResult::new(Some(binary.to_owned()), name, outcome))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{describe_tests, parse_runner_output};

    #[test]
    fn failures_that_are_repeated_after_the_summary_count_once() {
        let files =
            [("src/lib.rs", "fn adds() {} fn later() {}"), ("tests/shop.rs", "fn buys() {}")];
        let output = "    Starting 2 tests across 2 binaries (1 test skipped)
        SKIP [         ] shop tests::later
        PASS [   0.004s] (1/2) shop tests::adds
        FAIL [   0.005s] (2/2) shop::shop buys
    test result: FAILED. 0 passed; 1 failed; 0 ignored
    thread 'buys' panicked at tests/shop.rs:2:5:
    note: run with `RUST_BACKTRACE=1`
     Summary [   0.006s] 2 tests run: 1 passed, 1 failed, 1 skipped
        FAIL [   0.005s] (2/2) shop::shop buys";
        let results = parse_runner_output(&RUNNER, &files, output).unwrap();

        assert_eq!(results.counts.to_string(), "1 failed, 1 passed, 1 skipped");
        assert_eq!(
            describe_tests(&results),
            [
                "src/lib.rs tests::later is skipped",
                "src/lib.rs tests::adds passes",
                "tests/shop.rs buys fails: thread 'buys' panicked at tests/shop.rs:2:5:",
            ]
        );
    }

    #[test]
    fn retries_give_one_result_for_each_test() {
        let output = "    Starting 3 tests across 1 binary
  TRY 1 ABRT [   0.006s] (───) shop aborts
  TRY 2 ABRT [   0.006s] (1/3) shop aborts
  TRY 1 FAIL [   0.092s] (───) shop recovers
 TRY 2 START [         ] (───) shop recovers
  TRY 2 PASS [   0.005s] (2/3) shop recovers
  TRY 1 FAIL [   0.092s] (───) shop strict
  TRY 2 PASS [   0.005s] (3/3) shop strict
     Summary [   0.100s] 3 tests run: 1 passed (1 slow, 1 flaky, 1 leaky), 2 failed, 0 skipped
 FLKY-FL 2/2 [   0.005s] (3/3) shop strict";
        let results = parse_runner_output(&RUNNER, &[], output).unwrap();

        assert_eq!(results.counts.to_string(), "2 failed, 1 passed");
        assert_eq!(
            describe_tests(&results),
            ["? aborts fails", "? recovers passes", "? strict fails"]
        );
        assert!(results.tests[1].is_flaky);
    }
}
