//! Supports vitest.

use crate::test_runners::runner::{
    TestRunner, build_no_variables, create_summary_parser, parse_test_counts,
};
use crate::test_runners::test_result::TestCounts;

/// The vitest integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "vitest",
    plugin_files: &[("node/vitest.cjs", include_str!("../plugins/vitest.cjs"))],
    variables: build_no_variables,
    create_parser: || create_summary_parser(parse_totals),
};

fn parse_totals(line: &str) -> Option<TestCounts> {
    let line = line.trim_start();
    if line.starts_with("No test files found") || line == "Tests  no tests" {
        return Some(TestCounts::default());
    }
    // The test totals omit a file that fails to load.
    if line.starts_with('⎯') && line.contains(" Failed Suites ") {
        let failed = line.split(' ').find_map(|word| word.parse().ok())?;
        return Some(TestCounts { failed, ..TestCounts::default() });
    }
    parse_test_counts(line.strip_prefix("Tests  ")?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::format_parsed_counts;

    #[test]
    fn a_file_that_does_not_load_is_a_failure() {
        let output = "⎯⎯⎯ Failed Suites 1 ⎯⎯⎯
 Test Files  1 failed | 1 passed (2)
      Tests  2 passed | 1 skipped | 1 todo (4)";
        assert_eq!(format_parsed_counts(&RUNNER, output).unwrap(), "1 failed, 2 passed, 2 skipped");
    }
}
