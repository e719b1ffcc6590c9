//! The identities, outcomes and counts of the tests that a run reports.

use std::collections::HashMap;
use std::fmt;
use std::ops::{AddAssign, SubAssign};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::util::paths;
use crate::util::time::UnixMillis;
use crate::util::words::split_name_words;

/// Identifies a test by file and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TestId {
    /// The path relative to the project root, if the report includes it.
    pub file: Option<String>,
    /// The name with its groups, as in `cart adds an item` or `TestCart::test_adds[2]`.
    pub name: String,
}

impl TestId {
    /// Returns whether `pattern` is a substring of the path or name, or matches as `path::name`.
    pub fn matches(&self, pattern: &str) -> bool {
        let file = self.file.as_deref().unwrap_or_default();
        let pattern = pattern.strip_prefix("./").unwrap_or(pattern);
        // Runners print `group > test`, whereas `name` joins the parts with a space.
        let is_in_name = |part: &str| self.name.contains(&part.replace(" > ", " "));
        let is_in_both = |(path, name)| file.ends_with::<&str>(path) && is_in_name(name);

        file.contains(pattern)
            || self.name.contains(pattern)
            || is_in_name(pattern)
            || pattern.split_once("::").is_some_and(is_in_both)
    }

    /// Returns whether a declaration named `title` produces this test or a group that contains it.
    pub fn is_declared_as(&self, title: &str) -> bool {
        // A template such as `adds %s items` is matched by its longest literal part.
        if title.contains(['%', '$']) && !self.name.ends_with(title) {
            let literal =
                split_template_literals(title).max_by_key(|part| part.len()).unwrap_or_default();
            return literal.trim().len() > 3 && self.name.contains(literal);
        }

        let ends_with_title = |name: &str| {
            let before = name.strip_suffix(title);
            before.is_some_and(|before| before.is_empty() || before.ends_with([' ', ':', '.', '/']))
        };
        // What follows a function's name is a parameter or a subtest.
        let function = self.name.split(['[', '/', '(']).next().unwrap_or_default();
        ends_with_title(&self.name) || !title.contains(' ') && ends_with_title(function)
    }
}

/// A test's declaration in its source file.
#[derive(Clone, Debug, PartialEq)]
pub struct TestDeclaration {
    pub title: String,
    pub line: usize,
}

/// Returns the literal parts of `template`, between `%s`, `$name` and `${name}`.
fn split_template_literals(template: &str) -> impl Iterator<Item = &str> {
    template.split(['%', '$']).enumerate().map(|(index, part)| match part.strip_prefix('{') {
        _ if index == 0 => part,
        Some(braced) => braced.split_once('}').map_or("", |(_, rest)| rest),
        None => part.trim_start_matches(|c: char| c.is_alphanumeric() || "_.#".contains(c)),
    })
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) if *file != self.name => {
                write!(f, "{}::{}", paths::file_name(file), self.name)
            }
            _ => f.write_str(&self.name),
        }
    }
}

/// The outcome of one test in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum TestOutcome {
    #[strum(serialize = "passes")]
    Pass,
    #[strum(serialize = "fails")]
    Fail,
    #[strum(serialize = "is skipped")]
    Skip,
    /// The run stopped before it, or did not end normally.
    #[strum(serialize = "did not run")]
    NotRun,
}

/// The result of one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    #[serde(flatten)]
    pub id: TestId,
    pub outcome: TestOutcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// Whether the test both passed and failed on the same tree.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "flaky")]
    pub is_flaky: bool,
    /// Whether this represents a file or directory that failed to build or import.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "unloaded")]
    pub is_load_failure: bool,
    /// For a load failure or an unreached test: the test and group titles in its source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "declares")]
    pub declared_titles: Vec<String>,
    /// When a run first omitted the test, although it ran earlier and is still declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "off_since")]
    pub disabled_since: Option<UnixMillis>,
    /// For a `NotRun` test: no earlier run executed it either, so it may be disabled by design.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_ran: bool,
}

impl TestResult {
    /// Creates a result without a message, line or flags.
    pub fn new(file: Option<String>, name: impl Into<String>, outcome: TestOutcome) -> Self {
        Self {
            id: TestId { file, name: name.into() },
            outcome,
            message: None,
            line: None,
            is_flaky: false,
            is_load_failure: false,
            declared_titles: Vec::new(),
            disabled_since: None,
            never_ran: false,
        }
    }

    /// Creates the result of a test that the run stopped before.
    pub fn unreached(id: TestId) -> Self {
        Self { never_ran: true, ..Self::new(id.file, id.name, TestOutcome::NotRun) }
    }

    /// Fails a passing test because `cause`, a hook or a parent test around it, failed.
    pub fn fail_with_group(&mut self, cause: &Self) {
        if self.outcome == TestOutcome::Pass {
            self.outcome = TestOutcome::Fail;
            self.message.clone_from(&cause.message);
        }
    }

    /// Creates the result for a file or directory `path` whose tests failed to load.
    pub fn load_failure(path: &str, message: Option<String>) -> Self {
        let failed = Self::new(Some(path.to_owned()), path, TestOutcome::Fail);
        Self { message, is_load_failure: true, ..failed }
    }

    /// Formats the test's id and the first line of its message.
    pub fn format_summary(&self) -> String {
        let flaky = if self.is_flaky { " (flaky)" } else { "" };
        match self.message.as_deref().and_then(|message| message.lines().next()) {
            Some(first_line) => format!("{}{flaky}: {first_line}", self.id),
            None => format!("{}{flaky}", self.id),
        }
    }

    /// Returns the test's name and its declared titles.
    pub fn titles(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.id.name).chain(&self.declared_titles).map(String::as_str)
    }

    /// Returns the test's path, name and declared titles.
    pub fn searchable_names(&self) -> impl Iterator<Item = &str> {
        self.id.file.as_deref().into_iter().chain(self.titles())
    }

    /// Returns whether `pattern` matches this test or a test that it represents.
    pub fn matches(&self, pattern: &str) -> bool {
        let is_in_title =
            |part: &str| self.declared_titles.iter().any(|title| title.contains(part));
        let is_in_file = |(file, _)| self.is_load_failure && self.id.matches(file);
        self.id.matches(pattern)
            || pattern.split_once("::").is_some_and(is_in_file)
            || pattern.split(" > ").all(is_in_title)
    }

    /// Returns whether this is a load failure that prevented `other` from running.
    pub fn blocks_test(&self, other: &TestId) -> bool {
        other.file.as_deref().is_some_and(|file| self.blocks_file(file))
    }

    /// Returns whether this is a load failure that blocks the tests in the file `other`.
    pub fn blocks_file(&self, other: &str) -> bool {
        let Some(failed_path) = self.id.file.as_deref().filter(|_| self.is_load_failure) else {
            return false;
        };
        // These files are loaded for every test in their directory and below.
        let affects_directory = ["conftest.py", "main.rs"].contains(&paths::file_name(failed_path));
        let directory = if affects_directory { paths::parent(failed_path) } else { failed_path };

        failed_path == other || paths::is_within(other, directory)
    }
}

/// The number of tests with each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl TestCounts {
    /// Counts `tests` by outcome, ignoring those that did not run.
    pub fn from_tests<'a>(tests: impl IntoIterator<Item = &'a TestResult>) -> Self {
        let mut counts = Self::default();
        for test in tests {
            match test.outcome {
                TestOutcome::Pass => counts.passed += 1,
                TestOutcome::Fail => counts.failed += 1,
                TestOutcome::Skip => counts.skipped += 1,
                TestOutcome::NotRun => {}
            }
        }
        counts
    }
}

/// Saturates, because the counts are parsed from untrusted output.
impl AddAssign for TestCounts {
    fn add_assign(&mut self, other: Self) {
        self.passed = self.passed.saturating_add(other.passed);
        self.failed = self.failed.saturating_add(other.failed);
        self.skipped = self.skipped.saturating_add(other.skipped);
    }
}

impl SubAssign for TestCounts {
    fn sub_assign(&mut self, other: Self) {
        self.passed = self.passed.saturating_sub(other.passed);
        self.failed = self.failed.saturating_sub(other.failed);
        self.skipped = self.skipped.saturating_sub(other.skipped);
    }
}

/// Formats as `1 failed, 213 passed`.
impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labeled_counts =
            [(self.failed, "failed"), (self.passed, "passed"), (self.skipped, "skipped")];
        let nonzero_counts = labeled_counts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<String> =
            nonzero_counts.map(|(count, word)| format!("{count} {word}")).collect();

        f.write_str(&if parts.is_empty() { "no test ran".to_owned() } else { parts.join(", ") })
    }
}

/// Which tests a failure may have kept from running without the report showing it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReportCompleteness {
    /// The report lists every test that the runner was to run.
    Complete,
    /// The runner may have stopped early.
    #[default]
    MayOmitTests,
    /// Later commands, with runners for any language, may not have started.
    MayOmitRunners,
}

/// The results parsed from a command's output and reports.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedTestResults {
    /// The number of counted passes that `tests` lists as not run, because their file ran in part.
    pub withdrawn_pass_count: usize,
    /// The individually reported tests. `counts` may include more.
    pub tests: Vec<TestResult>,
    pub counts: TestCounts,
    /// Reasons why `counts` may be incomplete, such as a truncated report.
    pub problems: Vec<String>,
    /// Messages for the user that do not invalidate `counts`.
    pub warnings: Vec<String>,
    pub completeness: ReportCompleteness,
    /// The exit status of a command that failed although none of its tests did.
    pub unexplained_exit: Option<String>,
}

impl ParsedTestResults {
    /// Creates results whose counts are computed from `tests`.
    pub fn from_tests(tests: Vec<TestResult>) -> Self {
        Self { counts: TestCounts::from_tests(&tests), tests, ..Self::default() }
    }

    /// Creates results with no tests and one `problem`.
    pub fn from_problem(problem: String) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }

    /// Returns whether there are no problems and `tests` lists every counted pass.
    pub fn names_every_pass(&self) -> bool {
        let listed_count = TestCounts::from_tests(&self.tests).passed + self.withdrawn_pass_count;
        self.problems.is_empty() && listed_count >= self.counts.passed
    }

    /// Combines these results with `other`.
    pub fn merge(mut self, other: Self) -> Self {
        self.tests.extend(other.tests);
        self.counts += other.counts;
        self.withdrawn_pass_count += other.withdrawn_pass_count;
        self.problems.extend(other.problems);
        self.warnings.extend(other.warnings);
        self.completeness = self.completeness.max(other.completeness);
        self.unexplained_exit = self.unexplained_exit.or(other.unexplained_exit);
        self
    }
}

/// The tests of one check run, including those carried over from earlier runs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TestRun {
    pub tests: Vec<TestResult>,
    /// Whether the run finished and listed every pass, so that an absent test did not run.
    #[serde(rename = "is_whole")]
    pub is_complete: bool,
    #[serde(skip)]
    index: OnceLock<TestRunIndex>,
}

/// Indices into `tests`, which keep linking from taking O(features × tests) time.
#[derive(Debug, Default)]
struct TestRunIndex {
    by_word: HashMap<String, Vec<usize>>,
    by_file_name: HashMap<String, Vec<usize>>,
}

impl TestRun {
    /// Creates a run of `tests`. The index is built on first use.
    pub fn new(tests: Vec<TestResult>, is_complete: bool) -> Self {
        Self { tests, is_complete, index: OnceLock::new() }
    }

    /// Returns the tests whose name or path contains the lowercase `word`.
    pub fn find_by_word(&self, word: &str) -> impl ExactSizeIterator<Item = &TestResult> + use<'_> {
        self.get_by_indexes(self.index().by_word.get(word))
    }

    /// Returns the tests of each file whose path equals or ends with `path`.
    pub fn find_in_file<'a>(&'a self, path: &str) -> impl Iterator<Item = &'a TestResult> {
        let is_in_file = move |test: &&TestResult| {
            test.id.file.as_deref().is_some_and(|file| paths::ends_with(file, path))
        };
        self.get_by_indexes(self.index().by_file_name.get(paths::file_name(path)))
            .filter(is_in_file)
    }

    /// Returns the tests with the rarest word of `text`, a superset of its whole-word matches.
    pub fn find_candidates(&self, text: &str) -> Vec<&TestResult> {
        let matches_per_word = split_name_words(text).map(|word| self.find_by_word(&word.text));
        matches_per_word.min_by_key(ExactSizeIterator::len).into_iter().flatten().collect()
    }

    /// Returns the test `id`. Among duplicates, a failing one is preferred.
    pub fn get(&self, id: &TestId) -> Option<&TestResult> {
        let query = format!("{} {}", id.file.as_deref().unwrap_or_default(), id.name);
        let duplicates = self.find_candidates(&query).into_iter().filter(|test| test.id == *id);
        duplicates.min_by_key(|test| test.outcome != TestOutcome::Fail)
    }

    fn get_by_indexes<'a>(
        &'a self,
        positions: Option<&'a Vec<usize>>,
    ) -> impl ExactSizeIterator<Item = &'a TestResult> + use<'a> {
        positions.map_or(&[][..], Vec::as_slice).iter().map(|&position| &self.tests[position])
    }

    fn index(&self) -> &TestRunIndex {
        self.index.get_or_init(|| {
            let mut index = TestRunIndex::default();
            for (position, test) in self.tests.iter().enumerate() {
                let file = test.id.file.as_deref().unwrap_or_default();
                let file_name = paths::file_name(file).to_owned();
                index.by_file_name.entry(file_name).or_default().push(position);

                for word in test.searchable_names().flat_map(split_name_words) {
                    let positions = index.by_word.entry(word.text).or_default();
                    if positions.last() != Some(&position) {
                        positions.push(position);
                    }
                }
            }
            index
        })
    }
}

/// A selection of the suite's tests.
#[derive(Clone, Debug, PartialEq)]
pub enum TestSelector {
    Patterns(Vec<String>),
    Ids(Vec<TestId>),
}

impl TestSelector {
    /// Returns whether `test` is selected, or is a load failure that blocks a selected test.
    pub fn matches(&self, test: &TestResult) -> bool {
        match self {
            Self::Patterns(patterns) => patterns.iter().any(|pattern| test.matches(pattern)),
            Self::Ids(ids) => ids.iter().any(|id| test.id == *id || test.blocks_test(id)),
        }
    }

    /// Returns the strings that identify this selection in a cache key.
    pub fn key_parts(&self) -> Vec<String> {
        match self {
            Self::Patterns(patterns) => patterns.clone(),
            Self::Ids(ids) => ids.iter().map(|id| format!("{:?} {}", id.file, id.name)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_id(name: &str) -> TestId {
        TestId { file: Some("tests/test_cart.py".into()), name: name.into() }
    }

    #[test]
    fn pattern_is_a_literal_substring_of_path_or_name() {
        for (pattern, matches) in [
            ("test_cart", true),
            ("./tests/test_cart.py", true),
            ("adds (1+1)", true),
            ("cart > adds", true),
            ("test_cart.py::cart adds", true),
            ("test_shop.py::cart adds", false),
            ("a.ds", false),
            (".*", false),
        ] {
            assert_eq!(build_id("cart adds (1+1)").matches(pattern), matches, "{pattern}");
        }
    }

    #[test]
    fn declaration_matches_parameters_and_subtests_but_not_longer_names() {
        for (name, title, is_declared) in [
            ("TestCart::test_adds[2-a/b]", "test_adds", true),
            ("TestAdds/twice", "TestAdds", true),
            ("cart::tests::adds", "adds", true),
            ("cart adds an item", "adds an item", true),
            ("cart adds 3 items at once", "adds %i items at once", true),
            ("cart adds tea to the list", "adds ${item.name} to the list", true),
            ("test_adds_twice", "test_adds", false),
            ("cart readds an item", "adds an item", false),
            ("cart adds", "%s", false),
        ] {
            assert_eq!(build_id(name).is_declared_as(title), is_declared, "{name} as {title}");
        }
    }

    #[test]
    fn load_failure_blocks_its_file_or_directory() {
        let is_blocked_by =
            |path| TestResult::load_failure(path, None).blocks_test(&build_id("test_adds"));

        assert!(
            is_blocked_by("tests/test_cart.py")
                && is_blocked_by("tests")
                && is_blocked_by("conftest.py")
        );
        assert!(!is_blocked_by("tests/test_shop.py") && !is_blocked_by("test"));
        assert!(!is_blocked_by("other/conftest.py"));
    }
}
