//! Supports mocha. It accepts only one reporter, so the plugin subscribes to events instead.

use crate::test_runners::runner::{
    TestRunner, build_no_variables, create_summary_parser, parse_test_counts,
};
use crate::test_runners::test_result::TestCounts;

/// The mocha integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "mocha",
    plugin_files: &[("node/mocha.cjs", include_str!("../plugins/mocha.cjs"))],
    variables: build_no_variables,
    create_parser: || create_summary_parser(parse_totals),
};

/// Parses `  3 passing (8ms)`, `  1 failing` or `  2 pending`.
fn parse_totals(line: &str) -> Option<TestCounts> {
    let line = line.strip_prefix("  ")?;
    let word = line.split_once(' ')?.1;
    let is_total = word.starts_with("passing (") || ["failing", "pending"].contains(&word);
    parse_test_counts(line).filter(|_| is_total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::format_parsed_counts;

    #[test]
    fn passing_pending_and_failing_totals_are_summed() {
        let output = "    ✔ lists 2 pending orders\n\n  3 passing (8ms)\n  2 pending\n  1 failing";
        assert_eq!(format_parsed_counts(&RUNNER, output).unwrap(), "1 failed, 3 passed, 2 skipped");
        assert_eq!(format_parsed_counts(&RUNNER, "  0 passing (0ms)").unwrap(), "no test ran");
    }
}
