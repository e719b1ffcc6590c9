//! Builds a feature's [`Proof`] from the stored results, and computes its verification state.

use std::collections::HashMap;
use std::sync::Arc;

use super::attribution::feature_commits::{Attachment, FeatureCommits, WorkRecord};
use super::evidence::{Proof, ProofResult, TestLinkKind, TestSelection};
use super::fail_to_pass::verdict::is_proof_result_current;
use super::regression::find_tests_by_id;
use super::test_links::{LinkedTests, link_tests_to_features};
use crate::checks::definition::{Check, CheckId, CheckOutcome, CheckResult};
use crate::checks::verdict::filter_selected_tests;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::feature::Feature;
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::project::snapshot::WorkflowState;
use crate::test_runners::test_result::{TestId, TestOutcome, TestResult, TestRun, TestSelector};
use crate::util::digest::Digest;
use crate::workflow::board::VerificationState;

/// A command that runs more tests than this is treated as the suite, not as a feature's tests.
const MAX_COMMAND_TESTS: usize = 500;

/// Check results by feature index and check key.
pub type FeatureResults<'a> = HashMap<(usize, Digest), &'a CheckResult>;

/// A check result and its test run.
type ResultWithTests<'a> = (&'a CheckResult, &'a TestRun);

/// The stored evidence of a list's features, by feature index.
pub struct ProofInputs<'a> {
    workflow: &'a WorkflowState,
    tree: Option<&'a WorkTreeSnapshot>,
    results: &'a FeatureResults<'a>,
    suite: Option<(Arc<CheckResult>, &'a TestRun)>,
    linked_tests: Vec<Option<LinkedTests<'a>>>,
    work_records: HashMap<usize, &'a WorkRecord>,
    test_selections: HashMap<usize, &'a TestSelection>,
    proof_results: HashMap<usize, &'a ProofResult>,
}

impl<'a> ProofInputs<'a> {
    /// Indexes the evidence in `workflow`, and links the latest suite run's tests to features.
    pub fn new(
        workflow: &'a WorkflowState,
        feature_index: &FeatureIndex,
        tree: Option<&'a WorkTreeSnapshot>,
        feature_commits: &[Option<Arc<FeatureCommits>>],
        results: &'a FeatureResults<'a>,
    ) -> Self {
        let evidence = &workflow.evidence;
        let suite = workflow.latest_suite_run();

        Self {
            workflow,
            tree,
            results,
            linked_tests: suite.map_or_else(Vec::new, |(_, run)| {
                link_tests_to_features(
                    feature_index.list,
                    run,
                    feature_commits,
                    &workflow.list.other_feature_ids(),
                )
            }),
            suite: suite.map(|(result, run)| (Arc::new(result.clone()), run)),
            work_records: index_by_feature(feature_index, &evidence.work_records, |record| {
                (&record.plan, &record.feature)
            }),
            test_selections: index_by_feature(
                feature_index,
                &evidence.test_selections,
                |selection| (&selection.plan, &selection.feature),
            ),
            proof_results: index_by_feature(feature_index, &evidence.proof_results, |result| {
                (&result.plan, &result.feature)
            }),
        }
    }

    /// Returns the attachments of the feature at `index`.
    pub fn attachments(&self, index: usize) -> Vec<Attachment> {
        self.work_records.get(&index).map_or_else(Vec::new, |record| record.attachments.clone())
    }

    /// Builds the proof of `feature`. `commits` is `None` until the history has been read.
    pub fn build_proof(
        &self,
        index: usize,
        feature: &Feature,
        command: Option<&Check>,
        commits: Option<&FeatureCommits>,
    ) -> Option<Proof> {
        let command_run = command.and_then(|check| self.find_result_with_tests(index, check));
        let proof_result = self
            .proof_results
            .get(&index)
            .filter(|result| result.feature.criteria == feature.digest);

        let mut proof = match (self.test_selections.get(&index), self.test_patterns(index)) {
            (Some(selection), _) => Some(self.build_from_selection(selection, command_run)),
            (None, Some(patterns)) => {
                Some(self.build_from_patterns(index, feature, patterns, command_run))
            }
            (None, None) => self
                .build_from_links(index)
                .or_else(|| build_proof_from_command(command_run?, command)),
        };
        // If the suite has run only in the scratch checkout, use the tests that `prove` stored.
        if let Some(ProofResult { link: link @ Some(_), tests, .. }) =
            proof_result.filter(|_| proof.is_none())
        {
            let check = self.workflow.settings.find_check(CheckId::Tests);
            proof = Some(Proof { link: *link, tests: tests.clone(), check, ..Proof::default() });
        }

        let is_current = |proof_result: &&&ProofResult| {
            let current_inputs = self.tree.zip(commits);
            current_inputs.is_some_and(|(tree, commits)| {
                is_proof_result_current(proof_result, tree, commits, command, proof.as_ref())
            })
        };
        let Some(proof_result) = proof_result.filter(is_current) else { return proof };
        Some(Proof {
            fail_to_pass: Some(proof_result.fail_to_pass),
            detail: Some(proof_result.detail.clone()),
            is_from_other_process: !proof_result.is_observed,
            ..proof.unwrap_or_default()
        })
    }

    fn test_patterns(&self, index: usize) -> Option<&'a [String]> {
        Some(&self.work_records.get(&index)?.test_patterns[..])
            .filter(|patterns| !patterns.is_empty())
    }

    fn find_result_with_tests(&self, index: usize, check: &Check) -> Option<ResultWithTests<'a>> {
        let key = check.key();
        let result: &'a CheckResult = self.results.get(&(index, key))?;
        Some((result, self.workflow.evidence.get_test_run(result)?))
    }

    fn build_from_links(&self, index: usize) -> Option<Proof> {
        let LinkedTests { link, tests } = self.linked_tests.get(index)?.as_ref()?;
        Some(Proof {
            link: Some(*link),
            tests: tests.iter().copied().cloned().collect(),
            result: self.suite.as_ref().map(|(result, _)| result.clone()),
            check: self.workflow.settings.find_check(CheckId::Tests),
            ..Proof::default()
        })
    }

    fn build_from_selection(
        &self,
        selection: &TestSelection,
        command_run: Option<ResultWithTests>,
    ) -> Proof {
        let ids: Vec<&TestId> = selection.tests.iter().collect();
        let select_tests = |run: &TestRun| -> Vec<TestResult> {
            let matches = selection.tests.iter().zip(find_tests_by_id(run, &ids));
            matches
                .filter_map(|(id, test)| Some(TestResult { id: id.clone(), ..test?.clone() }))
                .collect()
        };
        let mut proof = build_proof_from_newest_run(
            [self.workflow.latest_suite_run(), command_run],
            select_tests,
        );

        // A missing test is reported as not run, so that the remaining tests cannot verify alone.
        let is_reported = |id: &TestId| proof.tests.iter().any(|test| test.id == *id);
        let missing: Vec<TestResult> = (selection.tests.iter().filter(|id| !is_reported(id)))
            .map(|id| TestResult::new(id.file.clone(), &id.name, TestOutcome::NotRun))
            .collect();
        proof.tests.extend(missing);
        Proof {
            is_user_selected: true,
            check: self.workflow.settings.find_check(CheckId::Tests),
            ..proof
        }
    }

    fn build_from_patterns(
        &self,
        index: usize,
        feature: &Feature,
        patterns: &[String],
        command_run: Option<ResultWithTests>,
    ) -> Proof {
        let check = self.workflow.settings.build_tests_check(feature, patterns);
        let filtered_run =
            check.as_ref().and_then(|check| self.find_result_with_tests(index, check));

        let selection = TestSelector::Patterns(patterns.to_vec());
        let select_tests = |run: &TestRun| -> Vec<TestResult> {
            filter_selected_tests(&selection, &run.tests).into_iter().cloned().collect()
        };
        let mut proof = build_proof_from_newest_run(
            [filtered_run, self.workflow.latest_suite_run(), command_run],
            select_tests,
        );

        // A later complete suite run without any matching test supersedes the filtered run.
        if let Some((suite, run)) = self.suite.as_ref().filter(|(_, run)| run.is_complete)
            && filtered_run
                .zip(proof.result.as_ref())
                .is_some_and(|((filtered, _), result)| filtered.timestamp == result.timestamp)
            && proof.result.as_ref().is_some_and(|result| result.timestamp < suite.timestamp)
            && select_tests(run).is_empty()
        {
            (proof.tests, proof.result) = (Vec::new(), Some(suite.clone()));
        }
        Proof { check, ..proof }
    }
}

fn index_by_feature<'a, T>(
    feature_index: &FeatureIndex,
    stored: &'a [T],
    get_owner: impl Fn(&T) -> (&PlanRef, &FeatureRef),
) -> HashMap<usize, &'a T> {
    let to_indexed_entry = |item: &'a T| {
        let (plan, feature) = get_owner(item);
        Some((feature_index.find(feature).filter(|_| plan.matches(feature_index.list))?, item))
    };
    stored.iter().filter_map(to_indexed_entry).collect()
}

/// Builds a proof from the newest of `runs` in which `select_tests` finds any test.
fn build_proof_from_newest_run<const N: usize>(
    mut runs: [Option<ResultWithTests>; N],
    select_tests: impl Fn(&TestRun) -> Vec<TestResult>,
) -> Proof {
    runs.sort_by_key(|run| std::cmp::Reverse(run.map(|(result, _)| result.timestamp)));
    let candidates = runs.into_iter().flatten().map(|(result, run)| (result, select_tests(run)));
    let mut candidates = candidates.filter(|(_, tests)| !tests.is_empty());
    let mut selected = candidates.next();

    // A run that stopped before these tests does not replace their results on the same tree.
    if let Some((latest, _)) = selected.as_ref().filter(|(_, tests)| is_inconclusive(tests)) {
        let conclusive = candidates.find(|(result, tests)| {
            result.fingerprint == latest.fingerprint && !is_inconclusive(tests)
        });
        selected = conclusive.or(selected);
    }
    let (result, tests) = selected.unzip();

    Proof {
        link: Some(TestLinkKind::Named),
        tests: tests.unwrap_or_default(),
        result: result.map(|result| Arc::new(result.clone())),
        ..Proof::default()
    }
}

fn is_inconclusive(tests: &[TestResult]) -> bool {
    let has_outcome = |outcome| tests.iter().any(|test| test.outcome == outcome);
    has_outcome(TestOutcome::NotRun) && !has_outcome(TestOutcome::Fail)
}

fn build_proof_from_command(
    (result, run): ResultWithTests,
    command: Option<&Check>,
) -> Option<Proof> {
    (1..=MAX_COMMAND_TESTS).contains(&run.tests.len()).then(|| Proof {
        tests: run.tests.clone(),
        result: Some(Arc::new(result.clone())),
        check: command.cloned(),
        ..Proof::default()
    })
}

/// Computes a feature's verification state. The `command` decides if there is one, unless one of
/// the feature's tests has failed since it ran.
pub fn compute_verification(
    command: Option<&Check>,
    result: Option<&CheckResult>,
    proof: Option<&Proof>,
    tree: Option<&WorkTreeSnapshot>,
) -> VerificationState {
    let by_tests =
        proof.map_or(VerificationState::None, |proof| compute_tests_verification(proof, tree));
    if command.is_none() {
        return by_tests;
    }

    let is_later = |proof: &Proof| {
        let get_timestamp = |result: Option<&CheckResult>| result.map(|result| result.timestamp);
        !proof.is_guess() && get_timestamp(proof.result.as_deref()) > get_timestamp(result)
    };
    match result {
        _ if by_tests == VerificationState::Fail && proof.is_some_and(is_later) => {
            VerificationState::Fail
        }
        Some(result) if result.masks_exit_code && result.outcome == CheckOutcome::Pass => by_tests,
        result => compute_result_verification(result, tree),
    }
}

/// Computes the state of `result`. After an edit a pass is stale, and a failure remains one.
pub fn compute_result_verification(
    result: Option<&CheckResult>,
    tree: Option<&WorkTreeSnapshot>,
) -> VerificationState {
    let Some(result) = result else { return VerificationState::None };
    match result.outcome {
        CheckOutcome::Pass if result.is_current(tree) => VerificationState::Pass,
        CheckOutcome::Pass => VerificationState::Stale,
        CheckOutcome::Fail => VerificationState::Fail,
        CheckOutcome::Error | CheckOutcome::Unknown => VerificationState::Error,
    }
}

/// Computes the state of the tests in `proof`. Guessed tests can fail a feature but not pass it.
pub fn compute_tests_verification(
    proof: &Proof,
    tree: Option<&WorkTreeSnapshot>,
) -> VerificationState {
    let Some(result) = &proof.result else { return VerificationState::None };
    let counts = proof.counts();
    let has_all_run = proof.tests_with_outcome(TestOutcome::NotRun).next().is_none();

    match counts.passed {
        _ if counts.failed > 0 => VerificationState::Fail,
        _ if proof.is_guess() => VerificationState::None,
        0 if counts.skipped > 0 => VerificationState::Error,
        0 => VerificationState::None,
        _ if has_all_run && result.is_current(tree) => VerificationState::Pass,
        _ => VerificationState::Stale,
    }
}
