//! Runs a check's commands in one directory and collects their test results, without storing them.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use super::completion::retry::plan_retry;
use super::completion::unreached::add_unreached_tests;
use super::completion::{apply_selected_ids, reconcile_test_results};
use super::definition::{Check, CheckOutcome, CheckResult, CheckStep, PORT_VARIABLE};
use super::omissions::find_omissions;
use super::scripts::make_goals::describe_skippable_goal;
use super::scripts::masked_exit_code::assess_masking;
use super::scripts::quiet_gradle::describe_quiet_gradle;
use super::verdict::{
    RunVerdict, compute_command_verdict, compute_selection_verdict, is_error_line,
};
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, read_text_or_none};
use crate::git::manifest::TreeManifest;
use crate::git::object_id::Commit;
use crate::isolation::session::IsolationSession;
use crate::monitor::messages::SubjectRef;
use crate::process::job::{CancellationToken, ProcessJob, ProcessListener, ProcessResult};
use crate::process::output::redact_tail;
use crate::process::supervisor::run_job;
use crate::secrets::dotenv::EnvFile;
use crate::secrets::loader::read_env_files;
use crate::secrets::redaction::Redactor;
use crate::syntax::line_scanner::{may_contain_tests, scan_test_titles};
use crate::test_runners::collector::TestCollector;
use crate::test_runners::lines::LineBuffer;
use crate::test_runners::overrides::RunnerOverrides;
use crate::test_runners::runner::{RunContext, TestFilter};
use crate::test_runners::test_result::{ParsedTestResults, ReportCompleteness, TestResult};
use crate::util::text;

const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
const STARTUP_TIMEOUT_SECONDS: u64 = 90;

/// An event that reports the progress of a check, `prove`, `bisect` or an evaluation.
pub enum ProgressEvent<'a> {
    Started(&'a Check, &'a CheckStep),
    /// The tail of the output so far.
    Output(String),
    Finished(&'a Check, &'a CheckResult),
    /// `prove` started on a feature.
    Proving {
        id: &'a str,
        number: usize,
        total: usize,
    },
    /// A proof result or an evaluation was stored.
    ResultStored,
    /// The evaluator is running.
    Evaluating(&'a SubjectRef),
    /// `bisect` is testing a commit.
    Bisecting(&'a Commit),
}

/// The receiver of progress events.
pub type ProgressCallback<'a> = &'a mut dyn FnMut(ProgressEvent);

/// Where commands run: the work tree or a scratch checkout.
pub struct ExecutionEnvironment<'a> {
    pub root: &'a Path,
    pub manifest: &'a TreeManifest,
    /// For a scratch checkout, the session in which its commands run.
    pub isolation: Option<&'a IsolationSession>,
    pub variables: &'a [(OsString, OsString)],
    /// The configured timeout for steps that do not set one.
    pub timeout_seconds: Option<u64>,
    /// The worktree's base port.
    pub port: u16,
    pub cancel: &'a CancellationToken,
}

/// The combined result of a check's commands.
pub struct ExecutionResult {
    /// The last command that ran.
    pub command: String,
    pub verdict: RunVerdict,
    pub output: String,
    /// `None` if no test results were parsed.
    pub test_results: Option<ParsedTestResults>,
    pub warnings: Vec<String>,
    /// Whether every command always exits 0 and no test was counted.
    pub masks_exit_code: bool,
}

impl ExecutionResult {
    /// Merges two results. The verdict is that of `next` if `self` passed.
    fn merge_with_next(self, next: Self) -> Self {
        // A command that fails without a report can be a runner that did not start.
        let has_unreported_failure = [&self, &next].iter().any(|result| {
            result.test_results.is_none() && result.verdict.outcome != CheckOutcome::Pass
        });
        let mut test_results =
            self.test_results.into_iter().chain(next.test_results).reduce(ParsedTestResults::merge);
        if let Some(test_results) = test_results.as_mut().filter(|_| has_unreported_failure) {
            test_results.completeness = ReportCompleteness::MayOmitRunners;
        }
        let warnings = [self.warnings, next.warnings].concat();
        let masks_exit_code = self.masks_exit_code && next.masks_exit_code;

        let (command, verdict, output) = match self.verdict.outcome {
            CheckOutcome::Pass => (next.command, next.verdict, next.output),
            _ => (self.command, self.verdict, self.output),
        };
        Self { command, verdict, output, test_results, warnings, masks_exit_code }
    }

    /// Redacts all text that came from the commands, apart from `output`, which already is.
    fn redact(&mut self, redactor: &Redactor) {
        let mut texts = vec![&mut self.verdict.detail];
        texts.extend(&mut self.warnings);
        if let Some(results) = &mut self.test_results {
            texts.extend(&mut results.unexplained_exit);
            texts.extend(results.problems.iter_mut().chain(&mut results.warnings));
            for test in &mut results.tests {
                texts.push(&mut test.id.name);
                texts.extend(test.message.iter_mut().chain(&mut test.declared_titles));
            }
        }
        for text in texts {
            redactor.redact_in_place(text);
        }
    }
}

impl ExecutionEnvironment<'_> {
    /// Runs `check`, stopping at the first failed command unless it has a test selection.
    /// Returns an error if the run is cancelled.
    pub fn run(
        &self,
        check: &Check,
        test_filter: Option<&TestFilter>,
        on_progress: &mut dyn FnMut(ProgressEvent),
    ) -> Result<ExecutionResult> {
        let env_files = self.read_env_files();
        let redactor = Redactor::from_env_files(&env_files);
        let test_filter = test_filter.cloned();
        let mut run = CheckExecution {
            environment: self,
            check,
            test_filter,
            on_progress,
            env_files,
            redactor,
        };
        let mut result = run.run_all_steps()?;

        if let Some(selection) = &check.selection {
            if let Some(retry) = result
                .test_results
                .as_ref()
                .and_then(|results| plan_retry(selection, run.test_filter.as_ref(), results))
            {
                run.test_filter = retry.test_filter;
                result = run.run_all_steps()?;
            }
            result.verdict =
                compute_selection_verdict(selection, result.verdict, result.test_results.as_ref());
            result.warnings.clear();
        }

        if result.verdict.outcome == CheckOutcome::Pass {
            let omissions =
                find_omissions(self.root, self.manifest, check, result.test_results.as_ref());
            result.warnings.extend(omissions.warnings);
            if let Some(error) = omissions.error {
                result.verdict = RunVerdict::new(CheckOutcome::Error, error);
            }
        }
        Ok(result)
    }

    fn read_env_files(&self) -> Vec<EnvFile> {
        read_env_files(self.isolation.map_or(self.root, IsolationSession::project_root))
    }

    /// Returns the paths and titles of the tests that `load_failure` prevented from running.
    fn list_blocked_titles(&self, load_failure: &TestResult) -> Vec<String> {
        let is_blocked = |path: &&str| load_failure.blocks_file(path) && may_contain_tests(path);
        let read_titles = |path: &str| {
            let source = read_text_or_none(&self.root.join(path), SizeLimit::SOURCE)?;
            Some([vec![path.to_owned()], scan_test_titles(path, &source)].concat())
        };
        self.manifest.paths().filter(is_blocked).filter_map(read_titles).flatten().collect()
    }

    fn build_variables(&self) -> Vec<(OsString, OsString)> {
        [self.variables, &[(PORT_VARIABLE.into(), self.port.to_string().into())]].concat()
    }

    fn get_variable(&self, name: &str) -> Option<OsString> {
        let variable = self.variables.iter().rfind(|(key, _)| key == name);
        variable.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
    }
}

struct CheckExecution<'a> {
    environment: &'a ExecutionEnvironment<'a>,
    check: &'a Check,
    test_filter: Option<TestFilter>,
    on_progress: &'a mut dyn FnMut(ProgressEvent),
    /// Every version of the project's `.env` files that was read during this run.
    env_files: Vec<EnvFile>,
    redactor: Redactor,
}

impl CheckExecution<'_> {
    /// Redacts the final `output` of a command, which may itself have written a `.env` file.
    fn redact_output(&mut self, output: &str) -> String {
        // A command in a copy cannot change the real tree's files.
        if self.environment.isolation.is_none() {
            self.env_files.extend(self.environment.read_env_files());
            self.redactor = Redactor::from_env_files(&self.env_files);
        }
        redact_tail(&self.redactor, output)
    }

    /// Runs the check's commands once, and lists the tests that they did not reach.
    fn run_all_steps(&mut self) -> Result<ExecutionResult> {
        let mut result = self.run_steps(&self.check.steps, self.check.is_startup())?;
        if let Some(results) = &mut result.test_results {
            let ExecutionEnvironment { root, manifest, .. } = *self.environment;
            add_unreached_tests(results, root, manifest, self.test_filter.as_ref());
        }

        result.redact(&self.redactor);
        if let Some((results, selection)) =
            result.test_results.as_mut().zip(self.check.selection.as_ref())
        {
            apply_selected_ids(results, selection);
        }
        Ok(result)
    }

    fn run_steps(&mut self, steps: &[CheckStep], is_startup: bool) -> Result<ExecutionResult> {
        let mut merged: Option<ExecutionResult> = None;
        for step in steps {
            let has_failed =
                merged.as_ref().is_some_and(|result| result.verdict.outcome != CheckOutcome::Pass);
            if has_failed && self.check.selection.is_none() {
                if let Some(results) =
                    merged.as_mut().and_then(|result| result.test_results.as_mut())
                {
                    results.completeness = ReportCompleteness::MayOmitRunners;
                }
                break;
            }

            (self.on_progress)(ProgressEvent::Started(self.check, step));
            let next =
                if is_startup { self.run_startup_step(step)? } else { self.run_test_step(step)? };
            merged = Some(match merged {
                Some(earlier) => earlier.merge_with_next(next),
                None => next,
            });
        }

        let build_error =
            || Error::input(format!("{} has no command", self.check.name()), "Give it one.");
        merged.ok_or_else(build_error)
    }

    fn run_test_step(&mut self, step: &CheckStep) -> Result<ExecutionResult> {
        let ExecutionEnvironment { root, manifest, isolation, .. } = *self.environment;
        let context =
            RunContext { root, step, manifest, test_filter: self.test_filter.as_ref(), isolation };
        let collector = TestCollector::new(&context)?;
        let mut variables = self.environment.build_variables();
        variables.extend(collector.build_variables(|name| self.environment.get_variable(name)));
        let run_to_end = self.check.selection.is_some();
        let overrides =
            RunnerOverrides::new(&context, run_to_end, self.environment.get_variable("PATH"))?;
        variables.extend_from_slice(&overrides.variables);

        let job = build_job(self.environment, step, &variables, false);
        let mut listener = TestOutputListener {
            collector,
            on_progress: self.on_progress,
            redactor: &self.redactor,
        };
        let process_result =
            run_job(&job, &mut listener).ok_or_else(|| build_cancelled_error(self.check))?;
        let mut test_results = listener.collector.finish();
        if process_result.outcome == CheckOutcome::Pass
            && test_results.as_ref().is_none_or(|results| results.problems.is_empty())
            && let Some(problem) = describe_skippable_goal(root, step, test_results.is_some())
                .or_else(|| describe_quiet_gradle(root, step).filter(|_| test_results.is_none()))
        {
            test_results.get_or_insert_default().problems.push(problem);
        }
        let exit = RunVerdict::new(process_result.outcome, process_result.detail);
        if let Some(test_results) = &mut test_results {
            reconcile_test_results(test_results, &context, &exit);
        }
        for test in test_results
            .iter_mut()
            .flat_map(|results| &mut results.tests)
            .filter(|test| test.is_load_failure)
        {
            test.declared_titles = self.environment.list_blocked_titles(test);
        }

        let masking = assess_masking(root, step, test_results.is_some());
        let exit = match masking.inconclusive_reason {
            Some(reason) if process_result.outcome == CheckOutcome::Pass => {
                RunVerdict::new(CheckOutcome::Unknown, reason)
            }
            _ => exit,
        };
        let masks_exit_code = masking.masks_exit_code;
        let mut warnings = Vec::from_iter(masking.warning);
        warnings.extend(test_results.iter().flat_map(|test_results| test_results.warnings.clone()));

        Ok(ExecutionResult {
            command: step.to_display_string(),
            verdict: compute_command_verdict(exit, test_results.as_ref()),
            output: self.redact_output(&process_result.output),
            test_results,
            warnings,
            masks_exit_code,
        })
    }

    fn run_startup_step(&mut self, step: &CheckStep) -> Result<ExecutionResult> {
        let environment = self.environment;
        let check = self.check;
        let readiness_probe =
            step.readiness_probe.as_ref().map(|probe| probe.with_port(environment.port));
        let step = &CheckStep { readiness_probe, ..step.clone() };
        let variables = environment.build_variables();
        let mut listener = StartupListener {
            execution: self,
            step,
            line_buffer: LineBuffer::default(),
            error_lines: ErrorLineCounter::default(),
            while_up_result: None,
        };
        let process_result =
            run_job(&build_job(environment, step, &variables, true), &mut listener);
        let process_result = process_result.ok_or_else(|| build_cancelled_error(check))?;
        listener.on_output(b"\n");

        let startup_result = ExecutionResult {
            command: step.to_display_string(),
            warnings: listener
                .error_lines
                .format_warning()
                .into_iter()
                .chain(describe_surviving_server(step, &process_result))
                .collect(),
            verdict: RunVerdict::new(process_result.outcome, process_result.detail),
            output: listener.execution.redact_output(&process_result.output),
            test_results: None,
            masks_exit_code: false,
        };
        let Some(while_up_result) = listener.while_up_result.transpose()? else {
            return Ok(startup_result);
        };

        // The app's output is included, since it explains why a command against it failed.
        let output = format!(
            "{}\n\n$ {}\n{}",
            startup_result.output, while_up_result.command, while_up_result.output
        );
        let passing_verdict = (while_up_result.verdict.outcome == CheckOutcome::Pass)
            .then(|| startup_result.verdict.clone());
        let merged = startup_result.merge_with_next(while_up_result);
        Ok(ExecutionResult { verdict: passing_verdict.unwrap_or(merged.verdict), output, ..merged })
    }
}

fn build_job<'a>(
    environment: &'a ExecutionEnvironment,
    step: &'a CheckStep,
    variables: &'a [(OsString, OsString)],
    is_startup: bool,
) -> ProcessJob<'a> {
    let default_seconds =
        if is_startup { STARTUP_TIMEOUT_SECONDS } else { DEFAULT_TIMEOUT_SECONDS };
    let timeout = Duration::from_secs(
        step.timeout_seconds.or(environment.timeout_seconds).unwrap_or(default_seconds),
    );
    ProcessJob {
        root: environment.root,
        step,
        timeout,
        is_startup,
        variables,
        isolation: environment.isolation,
        cancel: environment.cancel,
    }
}

fn build_cancelled_error(check: &Check) -> Error {
    Error::refused(format!("{} was cancelled", check.name()), "No result was kept.")
}

fn describe_surviving_server(step: &CheckStep, process_result: &ProcessResult) -> Option<String> {
    let probe = step.readiness_probe.as_ref().filter(|_| process_result.is_still_responding)?;
    Some(format!("{probe} still answers after the app was ended"))
}

struct TestOutputListener<'a, 'b> {
    collector: TestCollector<'a>,
    on_progress: &'a mut (dyn FnMut(ProgressEvent) + 'b),
    redactor: &'a Redactor,
}

impl ProcessListener for TestOutputListener<'_, '_> {
    fn on_output(&mut self, bytes: &[u8]) {
        self.collector.on_output(bytes);
    }

    fn on_tail_update(&mut self, tail: String) {
        (self.on_progress)(ProgressEvent::Output(redact_tail(self.redactor, &tail)));
    }

    fn on_restart(&mut self) {
        self.collector.reset();
    }

    fn on_ready(&mut self) {}
}

struct StartupListener<'a, 'b> {
    execution: &'a mut CheckExecution<'b>,
    step: &'a CheckStep,
    line_buffer: LineBuffer,
    error_lines: ErrorLineCounter,
    while_up_result: Option<Result<ExecutionResult>>,
}

impl ProcessListener for StartupListener<'_, '_> {
    fn on_output(&mut self, bytes: &[u8]) {
        self.line_buffer
            .push(bytes, |line| self.error_lines.scan_line(line, &self.execution.redactor));
    }

    fn on_tail_update(&mut self, tail: String) {
        (self.execution.on_progress)(ProgressEvent::Output(redact_tail(
            &self.execution.redactor,
            &tail,
        )));
    }

    fn on_restart(&mut self) {
        (self.line_buffer, self.error_lines) = Default::default();
    }

    fn on_ready(&mut self) {
        self.while_up_result = Some(self.execution.run_steps(&self.step.steps_while_up, false));
    }
}

/// Counts the error lines in an app's output.
#[derive(Default)]
struct ErrorLineCounter {
    count: usize,
    first_line: Option<String>,
}

impl ErrorLineCounter {
    fn scan_line(&mut self, line: &str, redactor: &Redactor) {
        if is_error_line(line) {
            self.count += 1;
            self.first_line
                .get_or_insert_with(|| text::truncate_chars(&redactor.redact(line.trim()), 120));
        }
    }

    fn format_warning(&self) -> Option<String> {
        let count = text::format_count(self.count, "error line");
        Some(format!("its output has {count}: {}", self.first_line.as_ref()?))
    }
}
