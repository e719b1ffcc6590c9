//! `prove`: determines whether a feature's tests or command fail without its work.

mod overlay;
mod runs;
pub mod verdict;

use std::sync::Arc;

use self::runs::{ProofRun, ProofTarget};
use self::verdict::{ProofVerdict, append_error_line, build_no_commits_verdict};
use super::evidence::{FailToPass, Proof, ProofResult, TestLinkKind};
use super::scratch_checkout::ScratchCheckout;
use super::test_links::{LinkedTests, link_tests_to_features};
use crate::audit::review::find_features_to_stamp;
use crate::checks::definition::{Check, CheckId, CheckOutcome};
use crate::checks::execution::{ProgressCallback, ProgressEvent};
use crate::checks::runner::CheckRunner;
use crate::checks::verdict::extract_reliable_tests;
use crate::error::{Error, Result};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::feature::Feature;
use crate::plan::identity::FeatureRef;
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::snapshot::{ProjectSnapshot, ProjectState};
use crate::test_runners::test_result::{TestRun, TestSelector};
use crate::workflow::board::{Board, FeatureStatus};

/// The features to prove, and whether to ignore cached results.
#[derive(Clone, Default)]
pub struct ProveRequest {
    /// If empty, the features that await review are proved.
    pub feature_ids: Vec<String>,
    pub should_rerun: bool,
}

/// The result of proving one feature.
pub struct ProveOutcome {
    pub result: ProofResult,
    /// Whether the result comes from an earlier run on the same content.
    pub is_cached: bool,
}

fn select_features_to_prove(
    snapshot: &ProjectSnapshot,
    board: &Board,
    request: &ProveRequest,
) -> Result<Vec<usize>> {
    if !request.feature_ids.is_empty() {
        return request.feature_ids.iter().map(|id| board.list.require_index(id)).collect();
    }
    Ok(find_features_to_stamp(snapshot.history.as_ready(), board).0)
}

fn require_board<'a>(snapshot: &ProjectSnapshot, report: &'a ProjectReport) -> Result<&'a Board> {
    snapshot.state.list.require_list()?;
    let build_error = || Error::input("there is no board", "Mend the list.");
    report.board.as_ref().ok_or_else(build_error)
}

/// Returns every check that `prove` may run, for the user to accept.
pub fn list_prove_checks(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    request: &ProveRequest,
) -> Result<Vec<Check>> {
    let board = require_board(snapshot, report)?;
    let settings = &snapshot.state.settings;
    let indexes = select_features_to_prove(snapshot, board, request)?.into_iter();
    let feature_checks = indexes.filter_map(|index| board.features[index].check.clone());
    let project_checks =
        [CheckId::Tests, CheckId::Build].into_iter().filter_map(|id| settings.find_check(id));
    Ok(project_checks.chain(feature_checks).collect())
}

/// Proves the requested features. Each result is stored at once, so cancelling loses at most one.
pub fn prove_features(
    runner: &mut CheckRunner,
    request: &ProveRequest,
) -> Result<Vec<ProveOutcome>> {
    let workspace = runner.workspace;
    let (snapshot, report) = load_report(workspace);
    let board = require_board(&snapshot, &report)?;
    let selected = select_features_to_prove(&snapshot, board, request)?;
    snapshot.attribution.require_ready()?;

    let state = &*snapshot.state;
    let tree = snapshot.tree.require_ready()?;
    let mut prover = FeatureProver {
        runner,
        state,
        tree,
        board,
        checkout: None,
        suite_run: None,
        suite_failure: None,
    };
    let mut outcomes = Vec::new();
    for (position, index) in selected.iter().enumerate() {
        let id = &board.features[*index].id;
        (prover.runner.on_progress)(ProgressEvent::Proving {
            id,
            number: position + 1,
            total: selected.len(),
        });

        let outcome = prover.prove_feature(*index, request.should_rerun)?;
        if !outcome.is_cached {
            workspace.local_store.save_proof_result(&outcome.result)?;
        }
        (prover.runner.on_progress)(ProgressEvent::ResultStored);
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

struct FeatureProver<'a, 'r> {
    runner: &'a mut CheckRunner<'r>,
    state: &'a ProjectState,
    tree: &'a WorkTreeSnapshot,
    board: &'a Board,
    /// Created on first use and shared by all features.
    checkout: Option<ScratchCheckout<'a>>,
    /// The suite's run in the checkout, if there was no current run on the work tree.
    suite_run: Option<Arc<TestRun>>,
    /// Why no test passed in that run.
    suite_failure: Option<String>,
}

impl<'a> FeatureProver<'a, '_> {
    fn prove_feature(&mut self, index: usize, should_rerun: bool) -> Result<ProveOutcome> {
        let feature = &*self.board.list.features[index];
        let status = &self.board.features[index];
        let cached_result = self.find_cached_result(feature, status).filter(|_| !should_rerun);
        if let Some(result) =
            cached_result.filter(|cached| cached.fingerprint == self.tree.fingerprint)
        {
            // An unknown result may have a cause outside the tree, such as a missing package.
            if result.fail_to_pass != FailToPass::Unknown {
                return Ok(ProveOutcome { result: result.clone(), is_cached: true });
            }
        }

        let mut result = self.create_pending_result(feature, status);
        let verdict = match (self.select_target(index, feature, status)?, &status.feature_commits) {
            (_, None) => ProofVerdict::unknown("its commits lie beyond the history that was read"),
            (Ok(target), Some(commits)) => {
                let state = self.state;
                let tree = self.tree;
                let workspace = self.runner.workspace;
                let (checkout, on_progress) = self.get_or_create_checkout()?;
                let proof_run = ProofRun {
                    workspace,
                    state,
                    tree,
                    feature,
                    commits,
                    checkout,
                    on_progress,
                    cached_result,
                };
                proof_run.run(target, &mut result)?
            }
            (Err(_), Some(commits)) if commits.start_tree().is_none() => {
                build_no_commits_verdict(commits)
            }
            (Err(reason), _) => ProofVerdict::unknown(reason),
        };
        let result =
            ProofResult { fail_to_pass: verdict.fail_to_pass, detail: verdict.detail, ..result };
        Ok(ProveOutcome { result, is_cached: false })
    }

    /// Returns the stored result if it still applies to the feature's commits and tests.
    fn find_cached_result(
        &self,
        feature: &Feature,
        status: &FeatureStatus,
    ) -> Option<&'a ProofResult> {
        status.proof.as_ref()?.fail_to_pass?;
        let feature_ref = FeatureRef::from_feature(feature);
        self.state.evidence.proof_results.iter().rfind(|result| result.feature == feature_ref)
    }

    fn create_pending_result(&self, feature: &Feature, status: &FeatureStatus) -> ProofResult {
        ProofResult {
            plan: self.board.list.to_plan_ref(),
            feature: FeatureRef::from_feature(feature),
            fail_to_pass: FailToPass::Unknown,
            detail: String::new(),
            link: None,
            tests: Vec::new(),
            command_key: None,
            files: Vec::new(),
            start_tree: status.feature_commits.as_ref().and_then(|commits| commits.start_tree()),
            fingerprint: self.tree.fingerprint.clone(),
            is_observed: true,
        }
    }

    /// Selects the linked tests, else the command, else guessed tests. The inner `Err` is a reason.
    fn select_target(
        &mut self,
        index: usize,
        feature: &Feature,
        status: &FeatureStatus,
    ) -> Result<Result<ProofTarget, String>> {
        let suite = self.state.settings.find_check(CheckId::Tests);
        let command = status.check.clone().map(ProofTarget::Command);

        let tests = match (status.proof.as_deref(), &suite) {
            (Some(proof), _) if proof.link == Some(TestLinkKind::Named) => {
                ProofTarget::from_named_tests(feature, status, proof)
            }
            // The command is sufficient, and the full suite is slow.
            (None, _) | (Some(Proof { link: None, .. }), _) if command.is_some() => None,
            (_, Some(suite)) => self.find_linked_tests(index, feature, suite)?,
            (_, None) => None,
        };

        let is_guess = matches!(tests, Some(ProofTarget::Tests { link: TestLinkKind::Added, .. }));
        let target = if is_guess { command.or(tests) } else { tests.or(command) };
        Ok(target.ok_or_else(|| match suite {
            Some(_) if let Some(reason) = &self.suite_failure => {
                format!("no test of the suite passes in a copy of today's tree: {reason}")
            }
            Some(_) => "no test of the suite is linked to it, and it has no command".to_owned(),
            None => "it has no command, and none is known that runs the tests".to_owned(),
        }))
    }

    fn find_linked_tests(
        &mut self,
        index: usize,
        feature: &Feature,
        suite: &Check,
    ) -> Result<Option<ProofTarget>> {
        let is_current = self
            .state
            .latest_suite_run()
            .is_some_and(|(result, _)| result.is_current(Some(self.tree)));
        let checkout_run = if is_current { None } else { Some(self.run_suite_in_checkout(suite)?) };
        let Some(run) =
            checkout_run.as_deref().or(self.state.latest_suite_run().map(|(_, run)| run))
        else {
            return Ok(None);
        };

        let feature_commits: Vec<_> =
            self.board.features.iter().map(|status| status.feature_commits.clone()).collect();
        let linked = link_tests_to_features(
            &self.board.list,
            run,
            &feature_commits,
            &self.state.list.other_feature_ids(),
        )
        .swap_remove(index);
        Ok(linked.map(|LinkedTests { link, tests }| {
            let ids = tests.iter().map(|test| test.id.clone()).collect();
            ProofTarget::Tests {
                link,
                check: suite.with_selection(feature, TestSelector::Ids(ids)),
                has_run_in_checkout: checkout_run.is_some(),
                latest_results: tests.into_iter().cloned().collect(),
            }
        }))
    }

    fn run_suite_in_checkout(&mut self, suite: &Check) -> Result<Arc<TestRun>> {
        if let Some(run) = &self.suite_run {
            return Ok(run.clone());
        }
        let (checkout, on_progress) = self.get_or_create_checkout()?;
        let execution = checkout.run_control(suite, on_progress)?;
        let isolation_hint = checkout.get_isolation_hint();
        if execution.verdict.outcome != CheckOutcome::Pass
            && execution.test_results.as_ref().is_none_or(|results| results.counts.passed == 0)
        {
            self.suite_failure = Some(
                append_error_line(&execution.verdict.detail, &execution.output) + isolation_hint,
            );
        }

        let test_results = execution.test_results.unwrap_or_default();
        let run = TestRun::new(extract_reliable_tests(test_results), false);
        Ok(self.suite_run.insert(Arc::new(run)).clone())
    }

    fn get_or_create_checkout(
        &mut self,
    ) -> Result<(&mut ScratchCheckout<'a>, ProgressCallback<'_>)> {
        let checkout = match self.checkout.take() {
            Some(checkout) => checkout,
            None => {
                let CheckRunner { workspace, cancel, .. } = &*self.runner;
                ScratchCheckout::new(workspace, self.state, self.tree, cancel.clone())?
            }
        };
        Ok((self.checkout.insert(checkout), &mut *self.runner.on_progress))
    }
}
