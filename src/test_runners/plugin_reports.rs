//! Reads the JSON Lines reports that runner plugins write, one file per process.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;

use super::runner::append_message_line;
use super::sources::SourceLocator;
use super::test_result::{ParsedTestResults, ReportCompleteness, TestId, TestOutcome, TestResult};
use crate::fs::{SizeLimit, list_directory, read_bytes};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum PluginReportEntry {
    /// The first line.
    Runner(String),
    /// A test that the runner is about to run. Its result follows, unless the run stops early.
    Collected(TestId),
    Test(TestResult),
    /// Every test that the runner was to run is listed, as collected or with a result.
    Complete(()),
    Problem(String),
    /// The last line. Without it the process was killed.
    End(()),
}

/// Returns the runner name and the results of each report in `directory`.
pub fn read_plugin_reports(
    directory: &Path,
    sources: &SourceLocator,
) -> Vec<(String, ParsedTestResults)> {
    let read_report = |name: &String| match read_bytes(&directory.join(name), SizeLimit::REPORT) {
        Ok(bytes) => parse_plugin_report(&bytes.unwrap_or_default(), sources),
        Err(error) => (
            String::new(),
            ParsedTestResults::from_problem(format!("a runner's report is {error}")),
        ),
    };
    list_directory(directory).iter().map(read_report).collect()
}

/// Deletes all reports in `directory`.
pub fn remove_plugin_reports(directory: &Path) {
    for name in list_directory(directory) {
        // A report that remains is counted twice, which cannot hide a failure.
        _ = std::fs::remove_file(directory.join(name));
    }
}

fn parse_plugin_report(bytes: &[u8], sources: &SourceLocator) -> (String, ParsedTestResults) {
    let mut runner = "a runner".to_owned();
    let mut tests = Vec::new();
    let mut problems = Vec::new();
    let mut has_ended = false;
    let mut collected = Vec::new();
    let mut completeness = ReportCompleteness::MayOmitTests;
    for entry in serde_json::Deserializer::from_slice(bytes).into_iter().map_while(Result::ok) {
        match entry {
            PluginReportEntry::Runner(name) => runner = name,
            PluginReportEntry::Test(test) => tests.push(normalize_test(test, sources)),
            PluginReportEntry::Collected(id) => {
                collected.push(normalize_test(TestResult::unreached(id), sources))
            }
            PluginReportEntry::Complete(()) => completeness = ReportCompleteness::Complete,
            PluginReportEntry::Problem(problem) => problems.push(problem),
            PluginReportEntry::End(()) => has_ended = true,
        }
    }

    if !has_ended {
        problems.push(format!("the report of {runner} is cut off: it ended before its last test"));
    }

    let reported: HashSet<&TestId> = tests.iter().map(|test| &test.id).collect();
    collected.retain(|test| !reported.contains(&test.id));
    let has_failure = tests.iter().any(|test| test.outcome == TestOutcome::Fail);
    if !collected.is_empty() && !tests.is_empty() && !has_failure && problems.is_empty() {
        problems.push(format!("{runner} stopped before its last test"));
    }
    tests.extend(collected);
    (runner, ParsedTestResults { problems, completeness, ..ParsedTestResults::from_tests(tests) })
}

fn normalize_test(mut test: TestResult, sources: &SourceLocator) -> TestResult {
    test.id.file = test.id.file.map(|file| sources.locate(&file));
    if let Some(file) = test.id.file.as_ref().filter(|_| test.is_load_failure) {
        test.id.name.clone_from(file);
    }

    let raw_message = test.message.take().unwrap_or_default();
    for line in anstream::adapter::strip_str(&raw_message).to_string().lines() {
        append_message_line(&mut test.message, line);
    }
    test
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::manifest::TreeManifest;

    #[test]
    fn report_without_end_entry_is_reported_as_truncated() {
        let manifest = TreeManifest::default();
        let sources = SourceLocator::new(Path::new("/shop"), "", &manifest);
        let report_start = r#"{"runner": "pytest"}
            {"test": {"file": "/shop/test_a.py", "name": "test_a", "outcome": "pass"}}"#;

        let (runner, complete) =
            parse_plugin_report(format!("{report_start}{{\"end\": null}}").as_bytes(), &sources);
        assert_eq!(
            (runner.as_str(), complete.counts.passed, complete.problems.len()),
            ("pytest", 1, 0)
        );
        assert_eq!(complete.tests[0].id.file.as_deref(), Some("test_a.py"));

        let (_, truncated) =
            parse_plugin_report(format!("{report_start}{{\"test\": {{\"fi").as_bytes(), &sources);
        assert!(truncated.problems[0].contains("the report of pytest is cut off"));
    }
}
