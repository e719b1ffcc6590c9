//! Supports pytest. `--junitxml` is not used, since it would override the project's report path.

use crate::test_runners::runner::{OutputParser, TestRunner, parse_test_counts};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{ParsedTestResults, TestCounts, TestOutcome, TestResult};

/// The pytest integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "pytest",
    plugin_files: &[(
        "python/countersign_pytest.py",
        include_str!("../plugins/countersign_pytest.py"),
    )],
    // A script that overrides PYTHONPATH drops the plugin. As a fallback, this option lists each
    // test in the summary. The plugin removes it when it loads.
    variables: |_| vec![("PYTEST_ADDOPTS", "-rpsfE".to_owned())],
    create_parser: || Box::<PytestParser>::default(),
};

#[derive(Default)]
struct PytestParser {
    tests: Vec<TestResult>,
    counts: Option<TestCounts>,
    is_in_summary: bool,
}

impl OutputParser for PytestParser {
    fn parse_line(&mut self, line: &str) {
        if line.starts_with('=') && line.contains(" short test summary info ") {
            self.is_in_summary = true;
        } else if let Some(counts) = parse_totals(line) {
            *self.counts.get_or_insert_default() += counts;
            self.is_in_summary = false;
        } else if self.is_in_summary {
            self.tests.extend(parse_summary_line(line));
        }
    }

    fn finish(mut self: Box<Self>, sources: &SourceLocator) -> Option<ParsedTestResults> {
        for test in &mut self.tests {
            test.id.file = test.id.file.as_deref().map(|file| sources.locate(file));
        }

        // With `-qq` there are no totals.
        let listed_counts = (!self.tests.is_empty()).then(|| TestCounts::from_tests(&self.tests));
        Some(ParsedTestResults {
            counts: self.counts.or(listed_counts)?,
            ..ParsedTestResults::from_tests(self.tests)
        })
    }
}

/// Parses `== 1 failed, 2 passed in 0.12s ==`, with or without the `=` padding.
fn parse_totals(line: &str) -> Option<TestCounts> {
    let (counts, time) = line.trim_matches(['=', ' ']).rsplit_once(" in ")?;
    time.split(' ')
        .next()?
        .strip_suffix('s')
        .filter(|time| time.contains('.'))?
        .parse::<f64>()
        .ok()?;

    let is_count = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
    if !counts.split(", ").all(is_count) || line.starts_with(' ') {
        return (counts == "no tests ran").then(TestCounts::default);
    }
    parse_test_counts(counts).or_else(|| counts.contains(" deselected").then(TestCounts::default))
}

/// Parses a line such as `FAILED tests/test_cart.py::test_adds - assert 1 == 2`.
fn parse_summary_line(line: &str) -> Option<TestResult> {
    let (word, rest) = line.split_once(' ')?;
    let outcome = match word {
        "PASSED" => TestOutcome::Pass,
        "FAILED" | "ERROR" => TestOutcome::Fail,
        _ => return None,
    };

    // A parameter id can itself contain ` - `.
    let is_complete_id = |id: &str| id.ends_with(']') || !id.contains('[');
    let end = rest
        .match_indices(" - ")
        .map(|(index, _)| index)
        .find(|&index| is_complete_id(&rest[..index]));
    let (id, message) =
        end.map_or((rest, None), |index| (&rest[..index], Some(rest[index + 3..].into())));

    Some(match id.split_once("::") {
        Some((file, name)) => {
            TestResult { message, ..TestResult::new(Some(file.to_owned()), name, outcome) }
        }
        None => TestResult::load_failure(id, message),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{
        describe_tests, format_parsed_counts, parse_runner_output,
    };

    #[test]
    fn the_summary_names_the_tests() {
        let output = "=== short test summary info ===
PASSED tests/test_cart.py::test_adds[a - b]
SKIPPED [1] tests/test_cart.py:9: later
FAILED tests/test_cart.py::TestCart::test_merges - assert 1 == 2
ERROR tests/test_shop.py
=== 1 failed, 1 passed, 1 skipped, 2 warnings, 1 error in 61.02s (0:01:01) ===";
        let results =
            parse_runner_output(&RUNNER, &[("api/tests/test_cart.py", "")], output).unwrap();

        assert_eq!(results.counts.to_string(), "2 failed, 1 passed, 1 skipped");
        assert_eq!(
            describe_tests(&results),
            [
                "api/tests/test_cart.py test_adds[a - b] passes",
                "api/tests/test_cart.py TestCart::test_merges fails: assert 1 == 2",
                "tests/test_shop.py tests/test_shop.py fails",
            ]
        );
    }

    #[test]
    fn empty_run_is_parsed_and_unrelated_output_is_ignored() {
        assert_eq!(format_parsed_counts(&RUNNER, "no tests ran in 0.01s").unwrap(), "no test ran");
        assert_eq!(
            format_parsed_counts(&RUNNER, "== 3 deselected in 0.01s ==").unwrap(),
            "no test ran"
        );
        assert_eq!(
            format_parsed_counts(&RUNNER, "12 modules built in 1.2s\nFound 2 errors in 0.3s"),
            None
        );
    }
}
