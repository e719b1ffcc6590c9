//! Selects the tests that a stamp signs, and detects their regression in later runs.

use std::collections::HashSet;

use super::evidence::{RegressionKind, SignedTest};
use crate::checks::definition::{CheckId, CheckOutcome, CheckResult};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::project::snapshot::WorkflowState;
use crate::test_runners::test_identity::match_test_ids;
use crate::test_runners::test_result::{TestId, TestOutcome, TestResult, TestRun};
use crate::util::time::UnixMillis;
use crate::workflow::board::FeatureStatus;

/// Bounds the ledger size. A larger set is unlikely to belong to a single feature.
const MAX_SIGNED_TESTS: usize = 500;

/// Returns the feature's tests that pass on `tree`.
pub fn select_tests_to_sign(
    workflow: &WorkflowState,
    status: &FeatureStatus,
    tree: &WorkTreeSnapshot,
) -> Vec<SignedTest> {
    let is_current = |result: &CheckResult| result.is_current(Some(tree));
    let Some(proof) =
        status.proof.as_ref().filter(|proof| proof.result.as_deref().is_some_and(is_current))
    else {
        return Vec::new();
    };

    let is_by_command = proof.result.as_ref().map(|result| &result.key)
        == status.result.as_ref().map(|result| &result.key);
    let has_suite = workflow.settings.find_check(CheckId::Tests).is_some();
    let suite = workflow.latest_suite_run().map(|(_, run)| run);
    let in_suite =
        |id: &TestId| has_suite && !is_by_command || suite.is_some_and(|run| run.get(id).is_some());

    let mut seen = HashSet::new();
    let passing = proof.tests_with_outcome(TestOutcome::Pass).filter(|test| seen.insert(&test.id));
    let signed =
        passing.map(|test| SignedTest { id: test.id.clone(), in_suite: in_suite(&test.id) });
    signed.take(MAX_SIGNED_TESTS).collect()
}

/// Returns the regression that the runs after `stamped_at` show, if any.
pub fn classify_regression(
    workflow: &WorkflowState,
    status: &FeatureStatus,
    signed: &[SignedTest],
    stamped_at: UnixMillis,
    tree: Option<&WorkTreeSnapshot>,
) -> Option<RegressionKind> {
    let is_later = |result: &&CheckResult| result.timestamp > stamped_at;
    let get_later_run =
        |result| Some(result).filter(is_later).zip(workflow.evidence.get_test_run(result));

    let suite = workflow.latest_suite_run().and_then(|(result, _)| get_later_run(result));
    let command = status.result.as_deref().and_then(get_later_run);
    let proof_run = status.proof.as_ref().and_then(|proof| get_later_run(proof.result.as_deref()?));

    let ids: Vec<&TestId> = signed.iter().map(|test| &test.id).collect();
    let [suite, command, proof_run] = [suite, command, proof_run]
        .map(|run| run.map(|(result, run)| MatchedRun::new(result, run, &ids)));

    let find_regressed_test = |(index, test): (usize, &SignedTest)| {
        let runs = [&suite, &command, &proof_run].into_iter().flatten();
        let expected_run = if test.in_suite { &suite } else { &command };
        let missing_from = expected_run.as_ref().filter(|run| run.omits(index, &test.id, tree));
        let latest = find_latest_outcome(runs, index, missing_from)?;
        (latest != Some(TestOutcome::Pass)).then(|| (test.id.clone(), latest))
    };
    let mut tests: Vec<_> = signed.iter().enumerate().filter_map(find_regressed_test).collect();

    // If the stamp signed no tests, the feature's current tests are checked instead.
    let uses_current_tests = signed.is_empty() && proof_run.is_some();
    if let Some(proof) =
        status.proof.as_ref().filter(|proof| uses_current_tests && !proof.is_guess())
    {
        let failing = proof.tests_with_outcome(TestOutcome::Fail);
        tests.extend(failing.map(|test| (test.id.clone(), Some(test.outcome))));
    }
    if !tests.is_empty() {
        tests.sort_by_key(|(_, outcome)| *outcome != Some(TestOutcome::Fail));
        return Some(RegressionKind::Tests(tests));
    }

    let result = status.result.as_deref().filter(is_later)?;
    (result.outcome != CheckOutcome::Pass).then(|| RegressionKind::Command(result.command.clone()))
}

/// Returns the latest outcome in `runs` of the signed test at `index`, if any run executed it.
/// The inner value is `None` if the latest run is `missing_from`, which should have had the test.
fn find_latest_outcome<'a>(
    runs: impl Iterator<Item = &'a MatchedRun<'a>>,
    index: usize,
    missing_from: Option<&MatchedRun>,
) -> Option<Option<TestOutcome>> {
    let reported = runs.filter_map(|run| Some((run.timestamp, Some(run.outcomes[index]?))));
    let executed = reported.filter(|(_, outcome)| *outcome != Some(TestOutcome::NotRun));
    let missing = missing_from.map(|run| (run.timestamp, None));
    executed.chain(missing).max_by_key(|(timestamp, _)| *timestamp).map(|(_, outcome)| outcome)
}

/// A run and its outcome for each signed test.
struct MatchedRun<'a> {
    timestamp: UnixMillis,
    run: &'a TestRun,
    outcomes: Vec<Option<TestOutcome>>,
}

impl<'a> MatchedRun<'a> {
    fn new(result: &CheckResult, run: &'a TestRun, ids: &[&TestId]) -> Self {
        let tests = find_tests_by_id(run, ids);
        let outcomes = tests.into_iter().map(|test| Some(test?.outcome)).collect();
        Self { timestamp: result.timestamp, run, outcomes }
    }

    /// Returns whether the run lacks the signed test `id` at `index` although it reached it.
    fn omits(&self, index: usize, id: &TestId, tree: Option<&WorkTreeSnapshot>) -> bool {
        self.outcomes[index].is_none() && was_reached(id, self.run, tree)
    }
}

/// Returns the test of `run` that each of `ids` refers to, also where its name is volatile.
pub(super) fn find_tests_by_id<'a>(
    run: &'a TestRun,
    ids: &[&TestId],
) -> Vec<Option<&'a TestResult>> {
    // The run's index answers the usual case without a pass over every test.
    let exact: Vec<Option<&TestResult>> = ids.iter().map(|id| run.get(id)).collect();
    if exact.iter().all(Option::is_some) {
        return exact;
    }
    match_test_ids(ids, &run.tests).into_iter().map(|index| run.tests.get(index?)).collect()
}

/// Returns whether `run` would have reported `id`. One that stopped early may not have reached it.
fn was_reached(id: &TestId, run: &TestRun, tree: Option<&WorkTreeSnapshot>) -> bool {
    let is_file_gone = |file: &str| tree.is_some_and(|tree| tree.manifest.get(file).is_none());
    let has_finished = |file: &str| {
        let mut tests = run.find_in_file(file).peekable();
        tests.peek().is_some() && tests.all(|test| test.outcome != TestOutcome::NotRun)
    };
    run.is_complete
        || id.file.as_deref().is_some_and(|file| has_finished(file) || is_file_gone(file))
}
