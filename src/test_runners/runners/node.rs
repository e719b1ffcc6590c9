//! Supports `node --test`. Up to version 22 it prints TAP to a pipe, which [`super::tap`] parses.

use crate::test_runners::runner::{
    TestRunner, build_no_variables, create_summary_parser, parse_labeled_count,
};
use crate::test_runners::test_result::TestCounts;

/// The runner name in the reports of the `node --test` plugin.
pub const NODE_RUNNER_NAME: &str = "node --test";

/// The `node --test` integration.
pub const RUNNER: TestRunner = TestRunner {
    name: NODE_RUNNER_NAME,
    plugin_files: &[("node/node.cjs", include_str!("../plugins/node.cjs"))],
    variables: build_no_variables,
    create_parser: || create_summary_parser(parse_totals),
};

/// Parses a line such as `ℹ pass 386`.
fn parse_totals(line: &str) -> Option<TestCounts> {
    let (word, number) = line.strip_prefix("ℹ ")?.split_once(' ')?;
    parse_labeled_count(number.parse().ok()?, word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::format_parsed_counts;

    #[test]
    fn a_cancelled_test_is_a_failure() {
        let output =
            "ℹ tests 6\nℹ suites 1\nℹ pass 3\nℹ fail 0\nℹ cancelled 1\nℹ skipped 1\nℹ todo 1";
        assert_eq!(format_parsed_counts(&RUNNER, output).unwrap(), "1 failed, 3 passed, 2 skipped");
    }
}
