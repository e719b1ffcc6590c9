//! Computes the test files that must run for a selection. Running more only costs time.

use std::collections::BTreeSet;
use std::path::Path;

use crate::fs::{SizeLimit, read_text};
use crate::git::manifest::TreeManifest;
use crate::secrets::detection::MASK;
use crate::syntax::line_scanner::{may_contain_tests, scan_test_declarations};
use crate::test_runners::runner::TestFilter;
use crate::test_runners::test_result::{TestId, TestResult, TestSelector};

/// Returns `None` if the entire suite must run. `known_tests` come from an earlier run.
pub fn build_test_filter(
    selection: &TestSelector,
    root: &Path,
    manifest: &TreeManifest,
    known_tests: &[TestResult],
) -> Option<TestFilter> {
    let patterns = match selection {
        TestSelector::Ids(ids) => return build_exact_filter(ids),
        TestSelector::Patterns(patterns) => patterns,
    };

    let mut files = BTreeSet::new();
    for pattern in patterns {
        let matching_tests = known_tests.iter().filter(|test| test.id.matches(pattern));
        let mut matching_files: Vec<&str> =
            matching_tests.map(|test| test.id.file.as_deref()).collect::<Option<_>>()?;
        matching_files.retain(|path| manifest.get(path).is_some());
        matching_files
            .extend(manifest.paths().filter(|path| may_contain_matching_test(root, path, pattern)));

        // The pattern may span a group and a test, or be misspelled. Only a full run shows which.
        if matching_files.is_empty() {
            return None;
        }
        files.extend(matching_files);
    }
    Some(TestFilter { files: files.into_iter().map(str::to_owned).collect(), names: Vec::new() })
}

fn build_exact_filter(ids: &[TestId]) -> Option<TestFilter> {
    let files: BTreeSet<String> = ids.iter().map(|id| id.file.clone()).collect::<Option<_>>()?;
    let mut names: Vec<String> = ids.iter().map(|id| id.name.clone()).collect();
    // The runner knows a test only by its unredacted name, so the complete files run.
    if names.iter().any(|name| name.contains(MASK)) {
        names.clear();
    }
    Some(TestFilter { files: files.into_iter().collect(), names })
}

fn may_contain_matching_test(root: &Path, path: &str, pattern: &str) -> bool {
    if !may_contain_tests(path) {
        return false;
    }
    let source = match read_text(&root.join(path), SizeLimit::SOURCE) {
        Ok(Some(source)) => source,
        Ok(None) => return false,
        // Omitting the file could pass a feature on a subset of its tests.
        Err(_) => return true,
    };

    let path_part = pattern.trim_start_matches("./").split("::").next().unwrap_or(pattern);
    (path.contains(path_part) || source.contains(pattern))
        && !scan_test_declarations(path, &source).is_empty()
}
