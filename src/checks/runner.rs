//! Runs a check, and stores its result with the fingerprint of the tested tree.

use std::path::Path;
use std::time::Instant;

use super::definition::{Check, CheckOutcome, CheckOwner, CheckResult};
use super::execution::{ExecutionEnvironment, ExecutionResult, ProgressEvent};
use super::run_comparison::{PreviousRun, merge_with_previous_run};
use super::test_filter::build_test_filter;
use super::verdict::{extract_reliable_tests, filter_selected_tests};
use crate::error::Result;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::monitor::journal::{JournalEvent, JournalEventKind};
use crate::process::job::CancellationToken;
use crate::project::loader::load_work_tree;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::syntax::line_scanner::scan_test_declarations;
use crate::test_runners::test_result::{
    ParsedTestResults, TestCounts, TestDeclaration, TestResult, TestRun,
};
use crate::util::time::UnixMillis;
use crate::util::{paths, text};

const MAX_CHANGED_PATHS: usize = 50;

/// Runs checks on behalf of `initiator`, and reports progress to `on_progress`.
pub struct CheckRunner<'a> {
    pub workspace: &'a Workspace,
    pub initiator: &'static str,
    pub cancel: CancellationToken,
    pub on_progress: &'a mut dyn FnMut(ProgressEvent),
}

impl CheckRunner<'_> {
    /// Runs each distinct one of `checks`.
    pub fn run_all(&mut self, state: &ProjectState, checks: &[Check]) -> Result<()> {
        Check::deduplicate(checks).try_for_each(|check| self.run(state, check).map(drop))
    }

    /// Runs `check` in the work tree, and stores and returns its result.
    pub fn run(&mut self, state: &ProjectState, check: &Check) -> Result<CheckResult> {
        let local_store = &self.workspace.local_store;
        let before = load_work_tree(self.workspace, state)?;
        let pending = self.create_pending_result(state, check, &before);

        // If the store is not writable, a failure could not be recorded, so nothing is run.
        let previous = local_store.begin_run(&pending)?;
        let started = Instant::now();
        let execution = self.execute(state, check, &before);
        let duration_millis = started.elapsed().as_millis() as u64;

        // A cancelled run has no result, so the previous one is restored.
        if let Some(previous) = previous.as_ref().filter(|_| self.cancel.is_cancelled()) {
            local_store.save_result(previous)?;
        }
        let ExecutionResult { command, verdict, output, test_results, warnings, masks_exit_code } =
            execution?;

        let mut result = CheckResult {
            command,
            outcome: verdict.outcome,
            detail: verdict.detail,
            output,
            warnings,
            masks_exit_code,
            duration_millis,
            timestamp: UnixMillis::now(),
            failed_scripts_digest: match verdict.outcome {
                CheckOutcome::Fail => pending.scripts_digest.clone(),
                _ => previous.as_ref().and_then(|previous| previous.failed_scripts_digest.clone()),
            },
            ..pending
        };
        let tests =
            self.build_stored_test_run(state, check, test_results, previous.as_ref(), &mut result);
        let tested_tree =
            resolve_tested_tree(check, before, load_work_tree(self.workspace, state)?, &mut result);

        local_store.save_completed_run(
            &mut result,
            &tested_tree.build_fingerprinted_manifest(),
            tests.as_ref(),
        )?;
        local_store.append_journal_event(&JournalEvent::from_subcommand(
            JournalEventKind::CheckFinished {
                name: check.name().to_owned(),
                is_feature_check: result.feature.is_some(),
                outcome: result.outcome,
                millis: result.duration_millis,
            },
        ));
        (self.on_progress)(ProgressEvent::Finished(check, &result));
        Ok(result)
    }

    fn execute(
        &mut self,
        state: &ProjectState,
        check: &Check,
        tree: &WorkTreeSnapshot,
    ) -> Result<ExecutionResult> {
        let root = self.workspace.root();
        let manifest = &tree.manifest;
        let known_tests = state.latest_suite_run().map_or(&[][..], |(_, run)| &run.tests);
        let selection = check.selection.as_ref();
        let test_filter = selection
            .and_then(|selection| build_test_filter(selection, root, manifest, known_tests));

        let environment = ExecutionEnvironment {
            root,
            manifest,
            isolation: None,
            variables: &[],
            port: self.workspace.allocate_base_port(),
            timeout_seconds: state.settings.config.timeout_seconds,
            cancel: &self.cancel,
        };
        environment.run(check, test_filter.as_ref(), self.on_progress)
    }

    /// Returns the test run to store with `result`, and sets the counts of `result`.
    fn build_stored_test_run(
        &self,
        state: &ProjectState,
        check: &Check,
        test_results: Option<ParsedTestResults>,
        previous: Option<&CheckResult>,
        result: &mut CheckResult,
    ) -> Option<TestRun> {
        let load_test_run = |old: &CheckResult| {
            let digest = old.test_run_digest.as_ref()?;
            let loaded = state.evidence.test_runs.get(digest).cloned();
            loaded.or_else(|| {
                self.workspace.local_store.load_test_run(digest).map(std::sync::Arc::new)
            })
        };
        let previous_run = previous.and_then(load_test_run);
        let previous_counts = previous.and_then(|previous| previous.counts);
        let had_tests = previous_counts.is_some_and(|counts| counts != TestCounts::default());
        if test_results.is_none() && had_tests && result.outcome == CheckOutcome::Pass {
            result.warnings.push("an earlier run counted tests, and this one shows none".into());
        }

        result.counts =
            test_results.as_ref().map(|test_results| count_selected_tests(check, test_results));
        let current_run =
            test_results.map(|test_results| build_test_run(check, test_results, result.outcome));
        let Some((previous, previous_run)) = previous.zip(previous_run) else { return current_run };

        let is_same_tree =
            previous.fingerprint == result.fingerprint && previous.changed_during_run.is_empty();
        let previous = PreviousRun { tests: &previous_run.tests, is_same_tree };
        let read_declarations = |path: &str| read_test_declarations(self.workspace.root(), path);
        let run = merge_with_previous_run(
            current_run.unwrap_or_default(),
            &previous,
            read_declarations,
            result.timestamp,
        );
        Some(run).filter(|run| !run.tests.is_empty())
    }

    fn create_pending_result(
        &self,
        state: &ProjectState,
        check: &Check,
        tree: &WorkTreeSnapshot,
    ) -> CheckResult {
        let get_plan_ref =
            || state.list.list.as_ref().map(|list| list.to_plan_ref()).unwrap_or_default();
        let feature = match &check.owner {
            CheckOwner::Feature(feature_ref) => Some((get_plan_ref(), feature_ref.clone())),
            CheckOwner::Project(_) => None,
        };

        CheckResult {
            key: check.key(),
            feature,
            command: String::new(),
            outcome: CheckOutcome::Unknown,
            detail: String::new(),
            fingerprint: tree.fingerprint.clone(),
            changed_during_run: Vec::new(),
            timestamp: UnixMillis::now(),
            duration_millis: 0,
            initiator: self.initiator.to_owned(),
            output: String::new(),
            stale_reason: None,
            scripts_digest: Some(self.workspace.compute_scripts_digest(check)),
            failed_scripts_digest: None,
            counts: None,
            test_run_digest: None,
            warnings: Vec::new(),
            masks_exit_code: false,
            is_observed: true,
        }
    }
}

/// Returns the tests declared in the file `path`, or none if it cannot be read.
pub fn read_test_declarations(root: &Path, path: &str) -> Vec<TestDeclaration> {
    let source = read_text_or_none(&root.join(path), SizeLimit::SOURCE);
    source.map_or_else(Vec::new, |source| scan_test_declarations(path, &source))
}

/// Returns the file and line of `test`. The line is 1 if it cannot be determined.
pub fn locate_test(root: &Path, test: &TestResult) -> Option<(String, usize)> {
    let file = test.id.file.clone().filter(|file| root.join(file).is_file())?;
    let find_declared_line = || {
        let mut declarations = read_test_declarations(root, &file).into_iter();
        declarations
            .find(|declaration| test.id.is_declared_as(&declaration.title))
            .map(|declaration| declaration.line)
    };
    let line = test.line.or_else(find_declared_line).unwrap_or(1);
    Some((file, line))
}

fn count_selected_tests(check: &Check, test_results: &ParsedTestResults) -> TestCounts {
    match &check.selection {
        Some(selection) => {
            TestCounts::from_tests(filter_selected_tests(selection, &test_results.tests))
        }
        None => test_results.counts,
    }
}

fn build_test_run(
    check: &Check,
    test_results: ParsedTestResults,
    outcome: CheckOutcome,
) -> TestRun {
    let is_complete = outcome == CheckOutcome::Pass && test_results.names_every_pass();
    let mut tests = extract_reliable_tests(test_results);
    if let Some(selection) = &check.selection {
        tests = filter_selected_tests(selection, &tests).into_iter().cloned().collect();
    }
    TestRun::new(tests, is_complete)
}

/// Returns the tested tree, and records in `result` the files that changed during the run. New
/// non-source files from a startup, such as a log or a database, do not invalidate the result.
fn resolve_tested_tree(
    check: &Check,
    before: WorkTreeSnapshot,
    after: WorkTreeSnapshot,
    result: &mut CheckResult,
) -> WorkTreeSnapshot {
    let mut changed_paths = after.list_paths_changed_from(&before.build_fingerprinted_manifest());
    let is_leftover =
        |path: &String| before.manifest.get(path).is_none() && !paths::is_source_code(path);

    if check.is_startup() && !changed_paths.is_empty() && changed_paths.iter().all(is_leftover) {
        result.warnings.push(format!("it left {} behind", text::join_truncated(&changed_paths, 3)));
        result.fingerprint = after.fingerprint.clone();
        return after;
    }

    changed_paths.truncate(MAX_CHANGED_PATHS);
    result.changed_during_run = changed_paths;
    before
}
