//! Derives the fail-to-pass verdict from the runs of `prove`.

use std::collections::HashSet;

use crate::checks::definition::{Check, CheckOutcome};
use crate::checks::verdict::{RunVerdict, is_error_line};
use crate::git::object_id::FileChange;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::project::snapshot::ProjectState;
use crate::proof::attribution::feature_commits::FeatureCommits;
use crate::proof::evidence::{FailToPass, Proof, ProofResult};
use crate::test_runners::test_identity::get_stable_name;
use crate::test_runners::test_result::{TestCounts, TestId, TestOutcome, TestResult};
use crate::util::{paths, text};

/// A fail-to-pass result and its explanation.
#[derive(Clone, Debug, PartialEq)]
pub struct ProofVerdict {
    pub fail_to_pass: FailToPass,
    pub detail: String,
}

impl ProofVerdict {
    /// Returns an inconclusive verdict.
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { fail_to_pass: FailToPass::Unknown, detail: reason.into() }
    }

    fn no(reason: impl Into<String>) -> Self {
        Self { fail_to_pass: FailToPass::No, detail: reason.into() }
    }

    /// Appends a caveat if the start tree was inferred from the history rather than recorded.
    pub fn with_history_caveat(mut self, commits: &FeatureCommits) -> Self {
        if self.fail_to_pass != FailToPass::Unknown && commits.recorded_start.is_none() {
            self.detail += "; this rests on the history";
        }
        self
    }
}

/// Returns whether `result` still applies to `commits` and to the feature's tests or command.
pub fn is_proof_result_current(
    result: &ProofResult,
    tree: &WorkTreeSnapshot,
    commits: &FeatureCommits,
    command: Option<&Check>,
    proof: Option<&Proof>,
) -> bool {
    let tests = proof.map_or(&[][..], |proof| &proof.tests);
    let is_same_target = match &result.command_key {
        Some(key) => command.is_some_and(|check| check.key() == *key),
        // Tests known only from a command's run are not linked, and were not the target.
        None if result.link.is_none() => proof.is_none_or(|proof| proof.link.is_none()),
        None => collect_test_ids(tests) == collect_test_ids(&result.tests),
    };
    if !is_same_target || result.start_tree != commits.start_tree() {
        return false;
    }

    let is_unchanged = |(path, blob): &(String, _)| tree.manifest.get(path) == *blob;
    match result.fail_to_pass {
        // Any change to the tree may have fixed the cause.
        FailToPass::Unknown => result.fingerprint == tree.fingerprint,
        FailToPass::Yes | FailToPass::No => {
            result.files.iter().all(is_unchanged)
                && tests.iter().all(|test| test.outcome != TestOutcome::Fail)
        }
    }
}

/// Returns whether two results have the same command, tests, files and start tree.
pub fn have_same_inputs(a: &ProofResult, b: &ProofResult) -> bool {
    (&a.command_key, &a.files, &a.start_tree) == (&b.command_key, &b.files, &b.start_tree)
        && collect_test_ids(&a.tests) == collect_test_ids(&b.tests)
}

fn collect_test_ids(tests: &[TestResult]) -> HashSet<TestId> {
    let ids = tests.iter().map(|test| &test.id);
    ids.map(|id| TestId { file: id.file.clone(), name: get_stable_name(&id.name) }).collect()
}

/// The kinds of files that a feature's work changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeScope {
    Empty,
    DocsOnly,
    TestsOnly,
    Code,
}

/// Classifies the project files in `changes`.
pub fn classify_change_scope(state: &ProjectState, changes: &[FileChange]) -> ChangeScope {
    let project_paths = || {
        changes
            .iter()
            .map(|change| change.path.as_str())
            .filter(|path| state.is_project_content(path))
    };
    let has_tests = project_paths().any(paths::is_test_or_runner_config);
    let mut others =
        project_paths().filter(|path| !paths::is_test_or_runner_config(path)).peekable();

    match (others.peek().is_some(), has_tests) {
        (false, false) => ChangeScope::Empty,
        (false, true) => ChangeScope::TestsOnly,
        (true, false) if others.all(paths::is_documentation) => ChangeScope::DocsOnly,
        (true, _) => ChangeScope::Code,
    }
}

/// Returns the verdict for a feature without exclusive commits.
pub fn build_no_commits_verdict(commits: &FeatureCommits) -> ProofVerdict {
    ProofVerdict::unknown(match text::join_truncated(&commits.shared_with, 4) {
        others if others.is_empty() => "it has no work of its own".to_owned(),
        others => format!("it has no work of its own: its commits are shared with {others}"),
    })
}

/// Returns the verdict for tests that are in the same files as the code under test.
pub fn build_inline_tests_verdict() -> ProofVerdict {
    ProofVerdict::unknown(
        "its tests lie inside the source files, and cannot be had without its work",
    )
}

/// Returns the verdict for a control run that failed with `reason`.
pub fn build_control_failure_verdict(reason: &str) -> ProofVerdict {
    ProofVerdict::unknown(format!("the control fails, on a copy of today's tree: {reason}"))
}

/// Describes the first failure in `tests`, or that none passed. Returns `None` for a pass.
pub fn describe_test_failure(tests: &[TestResult]) -> Option<String> {
    let counts = TestCounts::from_tests(tests);
    match tests.iter().find(|test| test.outcome == TestOutcome::Fail) {
        Some(failed) => {
            Some(format!("{counts}; {}", text::truncate_chars(&failed.format_summary(), 200)))
        }
        None => (counts.passed == 0).then(|| format!("none passed ({counts})")),
    }
}

/// Returns `detail` with the first error line of `output`, or else its last line.
pub fn append_error_line(detail: &str, output: &str) -> String {
    let mut lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    match lines.clone().find(|line| is_error_line(line)).or(lines.next_back()) {
        Some(line) => format!("{detail} ({})", text::truncate_chars(line, 160)),
        None => detail.to_owned(),
    }
}

/// Returns the verdict for a command that reports no tests, from its `baseline` run on the start
/// tree. `lacks_program` is set if the work added a file that the command runs.
pub fn build_command_proof_verdict(
    baseline: &RunVerdict,
    output: &str,
    lacks_program: bool,
    scope: ChangeScope,
) -> ProofVerdict {
    // A missing package script or make target is not a test failure.
    const MISSING_CHECK_MARKERS: &[&str] =
        &["Missing script", "No rule to make target", "Script not found"];
    let is_inconclusive = MISSING_CHECK_MARKERS.iter().any(|marker| output.contains(marker))
        || is_syntax_error(output)
        || baseline.detail.starts_with("timed out");

    let build_yes_verdict =
        |detail: &str| ProofVerdict { fail_to_pass: FailToPass::Yes, detail: detail.to_owned() };
    match baseline.outcome {
        CheckOutcome::Pass => build_pass_to_pass_verdict("its command passes", scope),
        CheckOutcome::Fail | CheckOutcome::Error if lacks_program && !is_inconclusive => {
            build_yes_verdict("without its work, its command only fails to start")
        }
        CheckOutcome::Fail if !is_inconclusive => {
            build_yes_verdict("its command fails without its work")
        }
        _ => {
            let reason = append_error_line(&baseline.detail, output);
            ProofVerdict::unknown(format!("its command does not run on the older tree: {reason}"))
        }
    }
}

/// Returns the verdict for a check that began to pass during an interruption.
pub fn build_other_work_verdict() -> ProofVerdict {
    ProofVerdict::unknown(
        "what it is checked by began to pass while it was put aside, by other work",
    )
}

/// Returns the verdict for work that changed only tests.
pub fn build_tests_only_verdict() -> ProofVerdict {
    ProofVerdict::no("its work added tests alone")
}

/// Returns the verdict when nothing fails without the work. `clause` is like `its 3 tests pass`.
pub fn build_pass_to_pass_verdict(clause: &str, scope: ChangeScope) -> ProofVerdict {
    match scope {
        ChangeScope::DocsOnly => {
            ProofVerdict::unknown("it has no work of its own, but for notes and docs")
        }
        _ => ProofVerdict::no(format!("{clause} without its work too")),
    }
}

/// The outcomes of tests on an older tree.
#[derive(Debug, Default)]
pub struct OlderTreeOutcomes {
    pub passed: Vec<TestId>,
    pub failed: Vec<TestId>,
    /// The tests whose file failed to build or import.
    pub failed_to_load: Vec<TestId>,
    /// Why the remaining tests neither passed nor failed.
    pub inconclusive_reason: Option<String>,
}

impl OlderTreeOutcomes {
    /// Classifies each of `expected_ids` by its entry in `results`.
    pub fn from_run(expected_ids: &[TestId], results: &[TestResult], verdict: &RunVerdict) -> Self {
        let mut outcomes = Self::default();
        for id in expected_ids {
            let matching = results.iter().filter(|test| test.id == *id);
            let result = matching.min_by_key(|test| test.outcome != TestOutcome::Fail);
            let load_failure = results.iter().find(|test| test.blocks_test(id));

            match (result.map(|test| test.outcome), load_failure) {
                (Some(TestOutcome::Pass), _) => outcomes.passed.push(id.clone()),
                (Some(TestOutcome::Fail), _) => outcomes.failed.push(id.clone()),
                (_, Some(file)) if file.message.as_deref().is_some_and(is_syntax_error) => {
                    outcomes.inconclusive_reason = Some(file.format_summary())
                }
                (_, Some(_)) => outcomes.failed_to_load.push(id.clone()),
                (Some(outcome), None) => {
                    outcomes.inconclusive_reason = Some(format!("{id} {outcome}"))
                }
                (None, None) if verdict.outcome == CheckOutcome::Pass => {
                    outcomes.inconclusive_reason = Some(format!("{id} did not run"));
                }
                (None, None) => outcomes.inconclusive_reason = Some(verdict.detail.clone()),
            }
        }
        outcomes
    }

    /// Returns the tests that failed or failed to load.
    pub fn failing_ids(&self) -> Vec<TestId> {
        [&self.failed[..], &self.failed_to_load].concat()
    }

    /// Retains only the failures in `passed_at_end`. No other test is evidence of the work.
    pub fn retain_failures_in(&mut self, passed_at_end: &[TestId]) {
        self.failed.retain(|id| passed_at_end.contains(id));
        self.failed_to_load.retain(|id| passed_at_end.contains(id));
    }

    /// Returns the verdict when the failing tests also fail on the end tree, in both versions.
    pub fn to_later_work_verdict(&self, scope: ChangeScope) -> ProofVerdict {
        match self.passed.len() {
            0 => ProofVerdict::unknown("its tests also fail on the tree where its work ended"),
            _ => build_pass_to_pass_verdict(
                "its tests, but for those that need later work, pass",
                scope,
            ),
        }
    }

    /// Returns the verdict for a run of `test_count` tests on the start tree.
    pub fn to_verdict(&self, test_count: usize, scope: ChangeScope) -> ProofVerdict {
        let failed = self.failed.len();
        let unloaded = self.failed_to_load.len();
        let format_clause = |count: usize, singular: &str, plural: &str| match count {
            1 if test_count == 1 => format!("its test {singular}"),
            1 => format!("1 of its {test_count} tests {singular}"),
            2 if test_count == 2 => format!("both its tests {plural}"),
            _ if count == test_count => format!("all {test_count} of its tests {plural}"),
            _ => format!("{count} of its {test_count} tests {plural}"),
        };

        let detail = match (failed, unloaded, &self.inconclusive_reason) {
            (0, 0, Some(reason)) => {
                return ProofVerdict::unknown(format!(
                    "its tests do not run on the older tree: {reason}"
                ));
            }
            (0, 0, None) => {
                return build_pass_to_pass_verdict(
                    &format_clause(test_count, "passes", "pass"),
                    scope,
                );
            }
            (0, ..) => {
                let clause = format_clause(unloaded, "only fails", "only fail");
                format!("without its work, {clause} to build or import")
            }
            (_, 0, _) => format!("{} without its work", format_clause(failed, "fails", "fail")),
            _ => format!(
                "{} without its work, {unloaded} of them only to build or import",
                format_clause(failed + unloaded, "fails", "fail")
            ),
        };
        ProofVerdict { fail_to_pass: FailToPass::Yes, detail }
    }
}

/// Returns whether `message` is a syntax error, which fails every test regardless of the work.
fn is_syntax_error(message: &str) -> bool {
    const SYNTAX_ERROR_MARKERS: &[&str] = &[
        "SyntaxError",
        "IndentationError",
        "syntax error",
        "Transform failed",
        "PARSE_ERROR",
        "unclosed delimiter",
        "error: expected",
    ];

    // Node also reports a missing export as a syntax error.
    SYNTAX_ERROR_MARKERS.iter().any(|marker| message.contains(marker))
        && !message.to_lowercase().contains("export")
}
