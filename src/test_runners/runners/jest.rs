//! Supports jest, including under `react-scripts`.

use crate::test_runners::runner::{
    TestRunner, build_no_variables, create_summary_parser, parse_test_counts,
};
use crate::test_runners::test_result::TestCounts;

/// The jest integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "jest",
    plugin_files: &[("node/jest.cjs", include_str!("../plugins/jest.cjs"))],
    variables: build_no_variables,
    create_parser: || create_summary_parser(parse_totals),
};

fn parse_totals(line: &str) -> Option<TestCounts> {
    if line.starts_with("No tests found, exiting with code") {
        return Some(TestCounts::default());
    }
    // The test totals omit a file that fails to load.
    if line.trim() == "● Test suite failed to run" {
        return Some(TestCounts { failed: 1, ..TestCounts::default() });
    }
    let counts = line.strip_prefix("Tests:").filter(|counts| counts.ends_with(" total"))?;
    Some(parse_test_counts(counts).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::format_parsed_counts;

    #[test]
    fn a_file_that_does_not_load_is_a_failure() {
        let output = "  ● Test suite failed to run
Test Suites: 1 failed, 1 passed, 2 total
Tests:       1 skipped, 2 passed, 3 total";
        assert_eq!(format_parsed_counts(&RUNNER, output).unwrap(), "1 failed, 2 passed, 1 skipped");
        assert_eq!(format_parsed_counts(&RUNNER, "Tests:       0 total").unwrap(), "no test ran");
    }
}
