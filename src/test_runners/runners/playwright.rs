//! Supports Playwright. A test that passes on a retry is flaky.

use crate::test_runners::runner::{
    OutputParser, TestRunner, build_no_variables, parse_test_counts,
};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{ParsedTestResults, TestCounts};

/// The Playwright integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "playwright",
    plugin_files: &[("node/playwright.cjs", include_str!("../plugins/playwright.cjs"))],
    variables: build_no_variables,
    create_parser: || Box::<PlaywrightParser>::default(),
};

/// Counts totals only after Playwright's opening line, since their format is not distinctive.
#[derive(Default)]
struct PlaywrightParser(Option<TestCounts>);

impl OutputParser for PlaywrightParser {
    fn parse_line(&mut self, line: &str) {
        if line.starts_with("Running ") && line.contains(" using ") && line.contains(" worker") {
            self.0.get_or_insert_default();
        } else if let Some((sum, total)) = self.0.as_mut().zip(line.strip_prefix("  ")) {
            let total = total.split(" (").next().filter(|total| total.split(' ').count() == 2);
            *sum += total.and_then(parse_test_counts).unwrap_or_default();
        }
    }

    fn finish(self: Box<Self>, _: &SourceLocator) -> Option<ParsedTestResults> {
        Some(ParsedTestResults { counts: self.0?, ..ParsedTestResults::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::format_parsed_counts;

    #[test]
    fn totals_count_only_after_its_opening_line() {
        let totals =
            "  1 failed\n    a.spec.ts:3:1 › 2 passed\n  1 flaky\n  1 skipped\n  3 passed (2s)";
        let output = format!("Running 6 tests using 2 workers\n{totals}");

        assert_eq!(
            format_parsed_counts(&RUNNER, &output).unwrap(),
            "1 failed, 4 passed, 1 skipped"
        );
        assert_eq!(format_parsed_counts(&RUNNER, totals), None);
    }
}
