//! Runs one feature's tests on the work tree and on the trees before and after its work.

use std::collections::BTreeSet;

use super::overlay::{
    apply_overlay, collect_test_files, has_test_without_file, list_test_helpers, list_test_scripts,
    select_command_overlay, select_test_overlay,
};
use super::verdict::{
    ChangeScope, OlderTreeOutcomes, ProofVerdict, append_error_line, build_command_proof_verdict,
    build_control_failure_verdict, build_inline_tests_verdict, build_no_commits_verdict,
    build_other_work_verdict, build_tests_only_verdict, classify_change_scope,
    describe_test_failure, have_same_inputs,
};
use crate::checks::definition::{Check, CheckOutcome};
use crate::checks::execution::{ExecutionResult, ProgressEvent};
use crate::checks::verdict::{extract_reliable_tests, filter_selected_tests};
use crate::error::Result;
use crate::git::manifest::TreeManifest;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::feature::Feature;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::proof::attribution::feature_commits::FeatureCommits;
use crate::proof::evidence::{FailToPass, Proof, ProofResult, TestLinkKind};
use crate::proof::scratch_checkout::{ScratchCheckout, load_manifest};
use crate::test_runners::test_result::{TestId, TestOutcome, TestResult, TestSelector};
use crate::util::paths;
use crate::workflow::board::FeatureStatus;

/// The tests or the command to prove.
pub enum ProofTarget {
    Tests {
        link: TestLinkKind,
        /// The check that selects the tests.
        check: Check,
        /// The tests' results in the latest run.
        latest_results: Vec<TestResult>,
        /// Whether that run used the work tree's content in this checkout, and so is the control.
        has_run_in_checkout: bool,
    },
    Command(Check),
}

impl ProofTarget {
    /// Returns the target for explicitly named tests, or `None` if there is nothing to run.
    pub fn from_named_tests(
        feature: &Feature,
        status: &FeatureStatus,
        proof: &Proof,
    ) -> Option<Self> {
        let is_by_command =
            |check: &&Check| proof.result.as_ref().is_some_and(|result| result.key == check.key());
        let check = status.check.as_ref().filter(is_by_command).or(proof.check.as_ref())?;

        let select_by_id =
            || TestSelector::Ids(proof.tests.iter().map(|test| test.id.clone()).collect());
        let patterns = proof.check.as_ref().and_then(|check| check.selection.clone());
        (!proof.is_user_selected || !proof.tests.is_empty()).then(|| Self::Tests {
            link: TestLinkKind::Named,
            check: check.with_selection(feature, patterns.unwrap_or_else(select_by_id)),
            latest_results: proof.tests.clone(),
            has_run_in_checkout: false,
        })
    }
}

/// The context for proving one feature.
pub struct ProofRun<'a, 'c> {
    pub workspace: &'a Workspace,
    pub state: &'a ProjectState,
    pub tree: &'a WorkTreeSnapshot,
    pub feature: &'a Feature,
    pub commits: &'a FeatureCommits,
    pub checkout: &'a mut ScratchCheckout<'c>,
    pub on_progress: &'a mut dyn FnMut(ProgressEvent),
    /// An earlier result. If its older trees and test files match, only the control is rerun.
    pub cached_result: Option<&'a ProofResult>,
}

/// The trees before, after and during a feature's work.
struct ProofTrees {
    start: TreeManifest,
    /// `None` if the work ends at the work tree.
    end: Option<TreeManifest>,
    /// The trees at which work was suspended and resumed.
    interruptions: Vec<(TreeManifest, TreeManifest)>,
    change_scope: ChangeScope,
}

impl ProofRun<'_, '_> {
    /// Proves `target`, and records the inputs of the verdict in `result`.
    pub fn run(mut self, target: ProofTarget, result: &mut ProofResult) -> Result<ProofVerdict> {
        match &target {
            ProofTarget::Tests { link, latest_results, .. } => {
                (result.link, result.tests) = (Some(*link), latest_results.clone())
            }
            ProofTarget::Command(check) => result.command_key = Some(check.key()),
        }
        let Some(trees) = self.load_trees()? else {
            return Ok(build_no_commits_verdict(self.commits));
        };

        let verdict = match target {
            ProofTarget::Tests { check, has_run_in_checkout, .. } => {
                self.prove_tests(&check, has_run_in_checkout, &trees, result)?
            }
            ProofTarget::Command(check) => self.prove_command(&check, &trees, result)?,
        };
        Ok(match self.checkout.take_inconclusive_reason() {
            Some(reason) => {
                ProofVerdict::unknown(format!("the run on an older tree failed: {reason}"))
            }
            None => verdict,
        })
    }

    fn describe_control_failure(&self, reason: &str) -> ProofVerdict {
        build_control_failure_verdict(&format!("{reason}{}", self.checkout.get_isolation_hint()))
    }

    /// Returns `None` if the feature has no changes of its own.
    fn load_trees(&self) -> Result<Option<ProofTrees>> {
        let Some(start) = self.commits.start_tree() else { return Ok(None) };
        let start = load_manifest(self.workspace, &start)?;
        let end =
            self.commits.end_tree().map(|end| load_manifest(self.workspace, &end)).transpose()?;

        let current = &self.tree.manifest;
        let changes = match self.commits.shared.is_empty() || self.commits.recorded_start.is_none()
        {
            true => self.commits.changes().cloned().collect(),
            false => start.diff_to(end.as_ref().unwrap_or(current)),
        };
        let change_scope = classify_change_scope(self.state, &changes);

        let differs = |end: &TreeManifest| {
            end.diff_to(current).iter().any(|change| self.state.is_project_content(&change.path))
        };
        let load_tree = |tree_ref| load_manifest(self.workspace, tree_ref);
        let interruptions = self
            .commits
            .interruptions
            .iter()
            .map(|(suspended, resumed)| Ok((load_tree(suspended)?, load_tree(resumed)?)));
        let interruptions = interruptions.collect::<Result<_>>()?;

        Ok((change_scope != ChangeScope::Empty).then(|| ProofTrees {
            start,
            end: end.filter(differs),
            interruptions,
            change_scope,
        }))
    }

    fn prove_tests(
        &mut self,
        check: &Check,
        has_run_in_checkout: bool,
        trees: &ProofTrees,
        result: &mut ProofResult,
    ) -> Result<ProofVerdict> {
        let is_inline =
            |id: &TestId| id.file.as_deref().is_some_and(|file| !paths::is_test_file(file));
        if !result.tests.is_empty() && result.tests.iter().all(|test| is_inline(&test.id)) {
            return Ok(build_inline_tests_verdict());
        }

        if let Some(reason) = self.run_control(check, has_run_in_checkout, &mut result.tests)? {
            return Ok(self.describe_control_failure(&reason));
        }
        let passing = result.tests.iter().filter(|test| test.outcome == TestOutcome::Pass);
        let mut ids: Vec<TestId> = passing.map(|test| test.id.clone()).collect();
        ids.retain(|id| !is_inline(id));
        if ids.is_empty() {
            return Ok(build_inline_tests_verdict());
        }

        self.record_input_files(collect_test_files(&ids), result);
        if let Some(verdict) = self.find_verdict_without_run(trees, result) {
            return Ok(verdict);
        }
        Ok(self.run_on_older_trees(check, &ids, trees)?.with_history_caveat(self.commits))
    }

    /// Runs the tests on the work tree's content, and returns the reason if they do not pass.
    fn run_control(
        &mut self,
        check: &Check,
        has_run: bool,
        tests: &mut Vec<TestResult>,
    ) -> Result<Option<String>> {
        let mut run_error = None;
        if let Some(selection) = check.selection.as_ref().filter(|_| !has_run) {
            let ExecutionResult { verdict, test_results, output, .. } =
                self.checkout.run_control(check, self.on_progress)?;
            let reliable_tests = extract_reliable_tests(test_results.unwrap_or_default());
            let selected = filter_selected_tests(selection, &reliable_tests);
            if !selected.is_empty() {
                *tests = selected.into_iter().cloned().collect();
            }
            run_error = (verdict.outcome == CheckOutcome::Error)
                .then(|| append_error_line(&verdict.detail, &output));
        }
        Ok(run_error.or_else(|| describe_test_failure(tests)))
    }

    fn run_on_older_trees(
        &mut self,
        check: &Check,
        ids: &[TestId],
        trees: &ProofTrees,
    ) -> Result<ProofVerdict> {
        let current = &self.tree.manifest;
        let touched = self.changed_test_files().collect();
        let mut overlay = select_test_overlay(self.workspace, current, &trees.start, ids, &touched);
        if has_test_without_file(ids) {
            overlay.extend(list_test_scripts(self.workspace, check));
        }
        let mut baseline =
            self.run_tests(&apply_overlay(&trees.start, current, &overlay), check, ids)?;

        if !self.exclude_other_work(&mut baseline, check, trees, &overlay)? {
            return Ok(build_other_work_verdict());
        }
        let Some(end) = trees.end.as_ref().filter(|_| !baseline.failing_ids().is_empty()) else {
            return Ok(baseline.to_verdict(ids.len(), trees.change_scope));
        };
        let at_end =
            self.run_tests(&apply_overlay(end, current, &overlay), check, &baseline.failing_ids())?;
        let dependent_ids = baseline.failing_ids();
        baseline.retain_failures_in(&at_end.passed);
        if !baseline.failing_ids().is_empty() {
            return Ok(baseline.to_verdict(ids.len(), trees.change_scope));
        }

        // The current tests depend on later work, so their original versions are run instead.
        let original_ids = self.run_tests(end, check, &dependent_ids)?.passed;
        if original_ids.is_empty() {
            return Ok(baseline.to_later_work_verdict(trees.change_scope));
        }
        let original_baseline =
            self.run_tests(&apply_overlay(&trees.start, end, &overlay), check, &original_ids)?;
        let mut verdict = original_baseline.to_verdict(ids.len(), trees.change_scope);
        verdict.detail += ", as they were first written";
        Ok(verdict)
    }

    /// Removes from `baseline` the failures that were fixed during an interruption, by other work.
    /// Returns `false` if that removes all of them.
    fn exclude_other_work(
        &mut self,
        baseline: &mut OlderTreeOutcomes,
        check: &Check,
        trees: &ProofTrees,
        overlay: &BTreeSet<String>,
    ) -> Result<bool> {
        let current = &self.tree.manifest;
        let mut failing_ids = baseline.failing_ids();
        if failing_ids.is_empty() {
            return Ok(true);
        }

        for (suspended, resumed) in &trees.interruptions {
            let passed_after = self
                .run_tests(&apply_overlay(resumed, current, overlay), check, &failing_ids)?
                .passed;
            if !passed_after.is_empty() {
                let passed_before = self
                    .run_tests(&apply_overlay(suspended, current, overlay), check, &passed_after)?
                    .passed;
                failing_ids.retain(|id| passed_before.contains(id) || !passed_after.contains(id));
            }
            if failing_ids.is_empty() {
                return Ok(false);
            }
        }
        baseline.retain_failures_in(&failing_ids);
        Ok(true)
    }

    fn run_tests(
        &mut self,
        manifest: &TreeManifest,
        check: &Check,
        ids: &[TestId],
    ) -> Result<OlderTreeOutcomes> {
        let filtered_check = check.with_selection(self.feature, TestSelector::Ids(ids.to_vec()));
        let ExecutionResult { mut verdict, test_results, output, .. } =
            self.checkout.run_check(manifest, &filtered_check, self.on_progress)?;
        verdict.detail = append_error_line(&verdict.detail, &output);
        Ok(OlderTreeOutcomes::from_run(
            ids,
            &extract_reliable_tests(test_results.unwrap_or_default()),
            &verdict,
        ))
    }

    fn prove_command(
        &mut self,
        check: &Check,
        trees: &ProofTrees,
        result: &mut ProofResult,
    ) -> Result<ProofVerdict> {
        let control = self.checkout.run_control(check, self.on_progress)?;
        if control.verdict.outcome != CheckOutcome::Pass {
            return Ok(self.describe_control_failure(&append_error_line(
                &control.verdict.detail,
                &control.output,
            )));
        }

        let tests = control.test_results.map(extract_reliable_tests).unwrap_or_default();
        let passing = tests.into_iter().filter(|test| test.outcome == TestOutcome::Pass);
        let (standalone_ids, inline_ids): (Vec<TestId>, Vec<TestId>) = passing
            .map(|test| test.id)
            .partition(|id| id.file.as_deref().is_none_or(paths::is_test_file));

        let mut files = collect_test_files(&standalone_ids);
        files.extend(list_test_scripts(self.workspace, check));
        self.record_input_files(files, result);
        if let Some(verdict) = self.find_verdict_without_run(trees, result) {
            return Ok(verdict);
        }

        // Individual test results are more informative than the exit code.
        let verdict = match (standalone_ids.is_empty(), inline_ids.is_empty()) {
            (true, true) => self.prove_by_exit_code(check, trees)?,
            (true, false) => build_inline_tests_verdict(),
            (false, _) => self.run_on_older_trees(check, &standalone_ids, trees)?,
        };
        Ok(verdict.with_history_caveat(self.commits))
    }

    fn prove_by_exit_code(&mut self, check: &Check, trees: &ProofTrees) -> Result<ProofVerdict> {
        let current = &self.tree.manifest;
        let overlay = select_command_overlay(self.workspace, current, &trees.start, check);

        // Use the current test files if they pass on the end tree, and otherwise that tree's.
        let mut overlay_source = current;
        if let Some(end) = &trees.end
            && !self.does_check_pass(&apply_overlay(end, current, &overlay), check)?
        {
            if !self.does_check_pass(end, check)? {
                return Ok(ProofVerdict::unknown(
                    "its command also fails on the tree where its work ended",
                ));
            }
            overlay_source = end;
        }

        for (suspended, resumed) in &trees.interruptions {
            if self.does_check_pass(&apply_overlay(resumed, overlay_source, &overlay), check)?
                && !self
                    .does_check_pass(&apply_overlay(suspended, overlay_source, &overlay), check)?
            {
                return Ok(build_other_work_verdict());
            }
        }

        let baseline = self.checkout.run_check(
            &apply_overlay(&trees.start, overlay_source, &overlay),
            check,
            self.on_progress,
        )?;
        let lacks_program = self.commits.changes().any(|change| {
            change.old.is_none()
                && !overlay.contains(&change.path)
                && check
                    .all_steps()
                    .any(|step| step.command.contains(paths::file_name(&change.path)))
        });
        Ok(build_command_proof_verdict(
            &baseline.verdict,
            &baseline.output,
            lacks_program,
            trees.change_scope,
        ))
    }

    fn does_check_pass(&mut self, manifest: &TreeManifest, check: &Check) -> Result<bool> {
        Ok(self.checkout.run_check(manifest, check, self.on_progress)?.verdict.outcome
            == CheckOutcome::Pass)
    }

    fn changed_test_files(&self) -> impl Iterator<Item = String> {
        let commits = self.commits.exclusive.iter().chain(&self.commits.shared);
        let paths =
            commits.flat_map(|commit| commit.changes.iter()).map(|change| change.path.clone());
        // A plan under `specs/` matches the test file patterns, and changes with every task.
        paths.filter(|path| {
            paths::is_test_or_runner_config(path) && self.state.is_project_content(path)
        })
    }

    /// Records the test files and helpers whose modification invalidates `result`.
    fn record_input_files(&self, mut paths: BTreeSet<String>, result: &mut ProofResult) {
        paths.extend(self.changed_test_files());
        paths.extend(list_test_helpers(self.workspace, &self.tree.manifest));
        let with_blob = |path: String| (path.clone(), self.tree.manifest.get(&path));
        result.files = paths.into_iter().map(with_blob).collect();
    }

    /// Returns the verdict if, after a passing control, it needs no run on an older tree.
    fn find_verdict_without_run(
        &self,
        trees: &ProofTrees,
        result: &mut ProofResult,
    ) -> Option<ProofVerdict> {
        if trees.change_scope == ChangeScope::TestsOnly {
            return Some(build_tests_only_verdict());
        }

        let cached = self.cached_result.filter(|cached| {
            cached.fail_to_pass != FailToPass::Unknown && have_same_inputs(cached, result)
        })?;
        result.is_observed = cached.is_observed;
        Some(ProofVerdict { fail_to_pass: cached.fail_to_pass, detail: cached.detail.clone() })
    }
}
