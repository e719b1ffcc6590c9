//! The interface of a test runner: how to request a report, and how to parse its output.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::sources::SourceLocator;
use super::test_result::{ParsedTestResults, TestCounts};
use crate::checks::definition::CheckStep;
use crate::git::manifest::TreeManifest;
use crate::isolation::session::IsolationSession;
use crate::util::text;

/// The integration of one test runner.
pub struct TestRunner {
    /// The name in its plugin's reports. If such a report exists, parsed output is discarded.
    pub name: &'static str,
    /// The path and source of each plugin that writes a report from the runner's process.
    pub plugin_files: &'static [(&'static str, &'static str)],
    /// Returns additions to environment variables. Unlike arguments, these propagate through
    /// `npm test`, `make` and scripts.
    pub variables: fn(&RunContext) -> Vec<(&'static str, String)>,
    pub create_parser: fn() -> Box<dyn OutputParser>,
}

/// Returns no variables, for a runner that needs none.
pub fn build_no_variables(_: &RunContext) -> Vec<(&'static str, String)> {
    Vec::new()
}

/// The location, step and test filter of one command run.
pub struct RunContext<'a> {
    pub root: &'a Path,
    pub step: &'a CheckStep,
    pub manifest: &'a TreeManifest,
    pub test_filter: Option<&'a TestFilter>,
    /// The isolation session of the command, if `root` is a scratch checkout.
    pub isolation: Option<&'a IsolationSession>,
}

impl<'a> RunContext<'a> {
    /// Returns a directory for scratch files that the command can access, also in isolation.
    pub fn get_scratch_parent(&self) -> PathBuf {
        self.isolation
            .map_or_else(std::env::temp_dir, |session| session.writable_directory().into())
    }

    /// Returns the real tree if the command runs in a checkout at another path, and could load it.
    pub fn original_root(&self) -> Option<&'a Path> {
        self.isolation
            .map(IsolationSession::project_root)
            .filter(|&root| root != self.visible_root())
    }

    /// Returns the path at which the command sees `root`.
    pub fn visible_root(&self) -> &'a Path {
        self.isolation.map_or(self.root, IsolationSession::visible_root)
    }
}

/// The tests to run. It is only an optimization: results of additional tests are ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TestFilter {
    pub files: Vec<String>,
    /// Full test names. If empty, all tests in `files` are selected.
    pub names: Vec<String>,
}

/// An incremental parser for one runner's output.
pub trait OutputParser {
    /// Parses the next `line` of output, which has no escape sequences.
    fn parse_line(&mut self, line: &str);

    /// Returns whether the following lines must be passed to this parser only.
    fn is_exclusive(&self) -> bool {
        false
    }

    /// Returns the results, or `None` if the output shows no sign of this runner.
    fn finish(self: Box<Self>, sources: &SourceLocator) -> Option<ParsedTestResults>;
}

/// Creates a parser that only sums the counts that `parse_totals` extracts from each line.
pub fn create_summary_parser(
    parse_totals: fn(&str) -> Option<TestCounts>,
) -> Box<dyn OutputParser> {
    Box::new(SummaryParser { parse_totals, sum: None })
}

struct SummaryParser {
    parse_totals: fn(&str) -> Option<TestCounts>,
    sum: Option<TestCounts>,
}

impl OutputParser for SummaryParser {
    fn parse_line(&mut self, line: &str) {
        if let Some(counts) = (self.parse_totals)(line) {
            *self.sum.get_or_insert_default() += counts;
        }
    }

    fn finish(self: Box<Self>, _: &SourceLocator) -> Option<ParsedTestResults> {
        Some(ParsedTestResults { counts: self.sum?, ..ParsedTestResults::default() })
    }
}

/// Returns the sum of counts such as `3 passed` in `text`, or `None` if there are none.
pub fn parse_test_counts(text: &str) -> Option<TestCounts> {
    let words: Vec<&str> =
        text.split([' ', ',', ';', '|']).filter(|word| !word.is_empty()).collect();
    let mut sum = None;
    for pair in words.windows(2) {
        if let Some(counts) =
            pair[0].parse().ok().and_then(|number| parse_labeled_count(number, pair[1]))
        {
            *sum.get_or_insert_with(TestCounts::default) += counts;
        }
    }
    sum
}

/// Returns `count` tests with the outcome that `label` denotes, or `None` if it is unknown.
pub fn parse_labeled_count(count: usize, label: &str) -> Option<TestCounts> {
    let zero = TestCounts::default();
    match label {
        "pass" | "passed" | "passing" | "xpassed" | "flaky" => {
            Some(TestCounts { passed: count, ..zero })
        }
        "fail" | "failed" | "failing" | "failures" | "error" | "errors" | "cancelled" => {
            Some(TestCounts { failed: count, ..zero })
        }
        "skip" | "skipped" | "pending" | "todo" | "ignored" | "xfailed" => {
            Some(TestCounts { skipped: count, ..zero })
        }
        _ => None,
    }
}

/// Appends `line` to a failure `message`, up to a length limit.
pub fn append_message_line(message: &mut Option<String>, line: &str) {
    const MAX_MESSAGE_LENGTH: usize = 600;

    let length = message.as_ref().map_or(0, String::len);
    if line.trim().is_empty() || length >= MAX_MESSAGE_LENGTH {
        return;
    }
    let message = message.get_or_insert_default();
    message.extend((length > 0).then_some('\n'));
    message.push_str(&text::truncate_chars(line.trim(), MAX_MESSAGE_LENGTH - length));
}
