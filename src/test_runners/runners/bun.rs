//! Parses the output of `bun test`, which has no environment variable to request a report.

use std::env;

use crate::test_runners::runner::{
    OutputParser, RunContext, TestRunner, append_message_line, parse_test_counts,
};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{ParsedTestResults, TestCounts, TestOutcome, TestResult};
use crate::util::paths;

/// The `bun test` integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "bun",
    plugin_files: &[],
    variables: build_variables,
    create_parser: || Box::<BunParser>::default(),
};

/// Sets `AGENT=0` under a coding agent, where bun would otherwise omit passing tests.
fn build_variables(context: &RunContext) -> Vec<(&'static str, String)> {
    let may_be_bun =
        context.step.command.contains("bun") || context.manifest.get("package.json").is_some();
    let is_quiet =
        ["CLAUDECODE", "REPL_ID", "AGENT"].iter().any(|name| env::var_os(name).is_some());
    (may_be_bun && is_quiet).then(|| ("AGENT", "0".to_owned())).into_iter().collect()
}

#[derive(Default)]
struct BunParser {
    counts: Option<TestCounts>,
    tests: Vec<TestResult>,
    file: Option<String>,
    /// The pending failure message, which precedes the test's name.
    message: Option<String>,
    /// Whether bun is in its final recap, which repeats skipped and failed tests.
    is_in_recap: bool,
    /// Whether bun has started and not yet printed `Ran 3 tests`.
    is_running: bool,
    problems: Vec<String>,
}

impl OutputParser for BunParser {
    fn parse_line(&mut self, line: &str) {
        if line.starts_with("bun test v") {
            self.counts.get_or_insert_default();
            self.is_in_recap = false;
            self.end_run();
            self.is_running = true;
        }
        let Some(counts) = &mut self.counts else { return };

        let line = line.trim_start_matches("::group::");
        let words: Vec<&str> = line.split_whitespace().take(4).collect();
        match words[..] {
            [_, "pass" | "fail" | "skip" | "todo"] => {
                *counts += parse_test_counts(line).unwrap_or_default()
            }
            [_, "tests" | "test", "skipped:" | "failed:" | "todo:"] => self.is_in_recap = true,
            ["Ran", _, "test" | "tests", "across"] => self.is_running = false,
            _ if self.is_in_recap => {}
            _ => self.parse_result(line),
        }
    }

    fn finish(mut self: Box<Self>, sources: &SourceLocator) -> Option<ParsedTestResults> {
        for test in &mut self.tests {
            test.id.file = test.id.file.as_deref().map(|file| sources.locate(file));
        }
        self.end_run();

        // The totals are missing after `--bail`, and omit the tests that a hook failed.
        let mut counts = self.counts?;
        let listed_failure_count = TestCounts::from_tests(&self.tests).failed;
        if listed_failure_count > counts.failed {
            counts = TestCounts::from_tests(&self.tests);
        }
        Some(ParsedTestResults {
            counts,
            problems: self.problems,
            ..ParsedTestResults::from_tests(self.tests)
        })
    }
}

impl BunParser {
    fn end_run(&mut self) {
        if self.is_running && self.file.is_some() {
            self.problems.push("bun test ended before its summary".to_owned());
        }
    }

    fn parse_result(&mut self, line: &str) {
        if let Some(file) = line.strip_suffix(':').filter(|file| paths::is_source_code(file)) {
            (self.file, self.message) = (Some(file.to_owned()), None);
            return;
        }

        // A result can follow output that has no final newline.
        let markers = ["(pass) ", "(fail) ", "(skip) ", "(todo) "];
        let start = markers.iter().filter_map(|marker| line.find(marker)).min();
        let line =
            &line[start.filter(|_| !line.contains(" | ") || start == Some(0)).unwrap_or(0)..];

        let (marker, rest) = line.split_once(' ').unwrap_or((line, ""));
        let outcome = match marker {
            "(pass)" | "✓" => TestOutcome::Pass,
            "(fail)" | "✗" => TestOutcome::Fail,
            "(skip)" | "(todo)" | "»" | "✎" => TestOutcome::Skip,
            "#" if rest.starts_with("Unhandled error") => {
                return self
                    .tests
                    .extend(self.file.as_deref().map(|file| TestResult::load_failure(file, None)));
            }
            "error:" | "Expected:" | "Received:" => {
                return append_message_line(&mut self.message, line);
            }
            _ => return,
        };

        let name_and_duration = rest.rsplit_once(" [").filter(|(_, time)| time.ends_with("s]"));
        let name = name_and_duration.map_or(rest, |(name, _)| name).replace(" > ", " ");
        let message = self.message.take().filter(|_| outcome == TestOutcome::Fail);
        let name_and_attempt =
            name.rsplit_once(" (attempt ").filter(|(_, number)| number.ends_with(')'));
        let is_flaky = name_and_attempt.is_some() && outcome == TestOutcome::Pass;
        let name = name_and_attempt.map_or(name.as_str(), |(name, _)| name);
        let test =
            TestResult { message, is_flaky, ..TestResult::new(self.file.clone(), name, outcome) };

        // A failed hook is reported as a test without a name.
        if let Some(group) = name.strip_suffix("(unnamed)").filter(|_| outcome == TestOutcome::Fail)
        {
            let is_member = |member: &&mut TestResult| {
                member.id.file == test.id.file && member.id.name.starts_with(group)
            };
            for member in self.tests.iter_mut().filter(is_member) {
                member.fail_with_group(&test);
            }
        }
        self.tests.push(test);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{describe_tests, parse_runner_output};

    #[test]
    fn each_test_is_read_once_under_its_file() {
        let output = "bun test v1.3.0 (b0a6feca)

cart.test.ts:
(pass) cart > adds [0.12ms]
error: expect(received).toBe(expected)
(fail) cart > merges [1.00ms]
(skip) later

1 tests failed:
(fail) cart > merges [1.00ms]

 1 pass
 1 skip
 1 fail
Ran 3 tests across 1 file. [9.00ms]";
        let results = parse_runner_output(&RUNNER, &[("web/cart.test.ts", "")], output).unwrap();

        assert_eq!(results.counts.to_string(), "1 failed, 1 passed, 1 skipped");
        assert_eq!(
            describe_tests(&results),
            [
                "web/cart.test.ts cart adds passes",
                "web/cart.test.ts cart merges fails: error: expect(received).toBe(expected)",
                "web/cart.test.ts later is skipped",
            ]
        );
    }
}
