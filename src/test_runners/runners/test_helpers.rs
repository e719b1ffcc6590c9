//! Helpers for the tests of the output parsers.

use crate::fs::write_without_fsync;
use crate::git::manifest::TreeManifest;
use crate::git::object_id::{Blob, ObjectId};
use crate::test_runners::runner::TestRunner;
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{ParsedTestResults, TestResult};

/// Calls `callback` with a locator for a temporary project of `files`, each a path and content.
pub fn with_sources<T>(files: &[(&str, &str)], callback: impl FnOnce(&SourceLocator) -> T) -> T {
    let root = tempfile::tempdir().unwrap();
    let mut entries = Vec::new();
    for (path, text) in files {
        write_without_fsync(&root.path().join(path), text).unwrap();
        entries.push((path.to_string(), Blob { mode: Blob::FILE, id: ObjectId("0".into()) }));
    }
    callback(&SourceLocator::new(root.path(), "", &TreeManifest::from(entries)))
}

/// Parses `output` with the parser of `runner`, in a project of `files`.
pub fn parse_runner_output(
    runner: &TestRunner,
    files: &[(&str, &str)],
    output: &str,
) -> Option<ParsedTestResults> {
    let mut parser = (runner.create_parser)();
    output.lines().for_each(|line| parser.parse_line(line));
    with_sources(files, |sources| parser.finish(sources))
}

/// Returns the formatted counts, or `None` if `runner` does not recognize `output`.
pub fn format_parsed_counts(runner: &TestRunner, output: &str) -> Option<String> {
    parse_runner_output(runner, &[], output).map(|results| results.counts.to_string())
}

/// Formats each test as `file name outcome: message`.
pub fn describe_tests(results: &ParsedTestResults) -> Vec<String> {
    let describe = |TestResult { id, outcome, message, .. }: &TestResult| {
        let message = message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        format!("{} {} {outcome}{message}", id.file.as_deref().unwrap_or("?"), id.name)
    };
    results.tests.iter().map(describe).collect()
}
