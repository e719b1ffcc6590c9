//! Runs the jobs that the user requests, once the user has accepted their commands.

use std::sync::mpsc::Sender;

use super::live_loader::ReloadRequest;
use super::publisher::SnapshotUpdate;
use crate::checks::consent::{ConsentRequest, find_unaccepted_checks, record_consent};
use crate::checks::definition::{Check, CheckOutcome};
use crate::checks::execution::ProgressEvent;
use crate::checks::runner::CheckRunner;
use crate::error::{Error, Result};
use crate::evaluator::{evaluate_subject, find_pending_evaluator_consent, require_evaluator};
use crate::monitor::messages::SubjectRef;
use crate::process::job::CancellationToken;
use crate::project::loader::load_report;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::proof::bisect::{bisect_feature, list_bisect_checks};
use crate::proof::evidence::FailToPass;
use crate::proof::fail_to_pass::{ProveOutcome, list_prove_checks, prove_features};
use crate::tui::state::effect::{AppEvent, JobKind};
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::watcher::event::ReloadScope;
use crate::workflow::verify::{VerifyRequest, list_verify_checks, verify_feature};

/// The channels on which a job reports progress. A send fails only while the TUI is exiting.
pub struct JobChannels {
    pub events: Sender<AppEvent>,
    pub updates: Sender<SnapshotUpdate>,
    pub reload: Sender<Option<ReloadRequest>>,
}

enum JobOutcome {
    /// The job finished, with this status message.
    Completed(String),
    NeedsConsent(Vec<ConsentRequest>),
}

/// Forwards a job's progress to the TUI, and collects its failed checks.
struct ProgressReporter<'a> {
    channels: &'a JobChannels,
    /// Whether the checks run in a copy of the work tree, as they do for proving and bisecting.
    runs_in_copy: bool,
    /// Names the feature being proved or the commit being tried.
    stage_label: String,
    failures: Vec<String>,
}

impl ProgressReporter<'_> {
    fn report_progress(&mut self, progress: ProgressEvent) {
        let channels = self.channels;
        match progress {
            ProgressEvent::Started(_, step) if self.runs_in_copy => {
                _ = channels.events.send(AppEvent::JobStepStarted(format!(
                    "{}{}",
                    self.stage_label,
                    step.to_display_string()
                )));
            }
            ProgressEvent::Started(check, step) => {
                _ = channels
                    .updates
                    .send(SnapshotUpdate::RunningCheck(Some((check.key(), UnixMillis::now()))));
                _ = channels.events.send(AppEvent::JobStepStarted(format!(
                    "{}: {}",
                    check.name(),
                    step.to_display_string()
                )));
            }
            ProgressEvent::Output(output) => _ = channels.events.send(AppEvent::JobOutput(output)),
            ProgressEvent::Finished(_, result) if result.outcome == CheckOutcome::Pass => {}
            ProgressEvent::Finished(check, result) => {
                self.failures.push(format!("{}: {}", check.name(), result.detail))
            }
            ProgressEvent::Proving { id, number, total } => {
                self.stage_label = format!("proving {number}/{total} {id}: ")
            }
            ProgressEvent::ResultStored => {
                _ = channels.reload.send(Some(ReloadRequest::Changed(ReloadScope::Stores)))
            }
            ProgressEvent::Evaluating(subject) => {
                _ = channels
                    .events
                    .send(AppEvent::JobStepStarted(format!("asking about {subject}")));
            }
            ProgressEvent::Bisecting(commit) => {
                self.stage_label = format!("trying {}: ", commit.id.short())
            }
        }
    }
}

/// Records consent for `accepted`, runs the job and returns the event that reports its outcome.
pub fn execute_job(
    workspace: &Workspace,
    accepted: &[ConsentRequest],
    job_kind: JobKind,
    cancel: CancellationToken,
    channels: &JobChannels,
) -> AppEvent {
    let mut reporter = ProgressReporter {
        channels,
        runs_in_copy: matches!(job_kind, JobKind::Prove(_) | JobKind::Bisect(_)),
        stage_label: String::new(),
        failures: Vec::new(),
    };
    let mut report_progress = |progress: ProgressEvent| reporter.report_progress(progress);

    let mut runner = CheckRunner {
        workspace,
        initiator: "the cockpit",
        cancel,
        on_progress: &mut report_progress,
    };
    let outcome = execute_with_consent(&mut runner, accepted, &job_kind);

    // A check may have changed files.
    _ = channels.updates.send(SnapshotUpdate::RunningCheck(None));
    _ = channels.reload.send(Some(ReloadRequest::Changed(ReloadScope::Everything)));

    match outcome {
        Ok(JobOutcome::NeedsConsent(consent_requests)) => {
            AppEvent::ConsentRequired(consent_requests, job_kind)
        }
        Ok(_) if !reporter.failures.is_empty() => AppEvent::JobFinished(Err(Error::refused(
            reporter.failures.join("; "),
            "Open the row for its output.",
        ))),
        Ok(JobOutcome::Completed(message)) => AppEvent::JobFinished(Ok(message)),
        Err(error) => AppEvent::JobFinished(Err(error)),
    }
}

fn execute_with_consent(
    runner: &mut CheckRunner,
    accepted: &[ConsentRequest],
    job_kind: &JobKind,
) -> Result<JobOutcome> {
    let workspace = runner.workspace;
    if !accepted.is_empty() {
        record_consent(workspace, accepted)?;
    }

    let consent_requests =
        find_unaccepted_checks(workspace, &collect_job_checks(workspace, job_kind)?)?;
    if !consent_requests.is_empty() {
        return Ok(JobOutcome::NeedsConsent(consent_requests));
    }

    match job_kind {
        JobKind::Checks(checks) | JobKind::Rerun(checks) => {
            run_checks_job(runner, checks, job_kind)
        }
        JobKind::Verify(id, evidence) => {
            verify_feature(runner, id, &build_evidence_claim(evidence))
                .map(|_| JobOutcome::Completed(String::new()))
        }
        JobKind::Evaluate(subjects) => run_evaluation_job(runner, subjects),
        JobKind::Prove(request) => {
            Ok(JobOutcome::Completed(summarize_proof_results(&prove_features(runner, request)?)))
        }
        JobKind::Bisect(id) => Ok(JobOutcome::Completed(match bisect_feature(runner, id)? {
            Some(commit) => {
                format!("{id} is broken since {} {}", commit.id.short(), commit.subject)
            }
            None => format!("{id} holds at HEAD: the uncommitted work breaks it."),
        })),
    }
}

fn run_evaluation_job(runner: &mut CheckRunner, subjects: &[SubjectRef]) -> Result<JobOutcome> {
    let state = ProjectStateLoader::new(runner.workspace).load();
    let consent_requests =
        find_pending_evaluator_consent(runner.workspace, require_evaluator(&state)?)?;
    if !consent_requests.is_empty() {
        return Ok(JobOutcome::NeedsConsent(consent_requests));
    }

    let mut summaries = Vec::new();
    for subject in subjects {
        (runner.on_progress)(ProgressEvent::Evaluating(subject));
        let evaluation = evaluate_subject(runner.workspace, subject, &runner.cancel)?;
        summaries.push(format!("{subject}: {}", evaluation.format_counts()));
        (runner.on_progress)(ProgressEvent::ResultStored);
    }
    Ok(JobOutcome::Completed(format!("Second opinion on {}.", summaries.join("; "))))
}

fn build_evidence_claim(evidence: &Option<String>) -> VerifyRequest {
    VerifyRequest { evidence: evidence.clone(), ..VerifyRequest::default() }
}

/// Returns every check that the job may run, so that the user is asked for consent only once.
fn collect_job_checks(workspace: &Workspace, job_kind: &JobKind) -> Result<Vec<Check>> {
    match job_kind {
        JobKind::Checks(checks) => Ok(checks.clone()),
        JobKind::Rerun(_) | JobKind::Evaluate(_) => Ok(Vec::new()),
        JobKind::Verify(id, evidence) => {
            let state = ProjectStateLoader::new(workspace).load();
            let list = state.list.require_list()?;
            Ok(list_verify_checks(
                &state,
                &list.features[list.require_index(id)?],
                &build_evidence_claim(evidence),
            ))
        }
        JobKind::Prove(request) => {
            let (snapshot, report) = load_report(workspace);
            list_prove_checks(&snapshot, &report, request)
        }
        JobKind::Bisect(id) => {
            let (snapshot, report) = load_report(workspace);
            list_bisect_checks(&snapshot, &report, id)
        }
    }
}

/// Runs `checks`, verifying consent just before each, since an earlier check can edit its script.
fn run_checks_job(
    runner: &mut CheckRunner,
    checks: &[Check],
    job_kind: &JobKind,
) -> Result<JobOutcome> {
    let state = ProjectStateLoader::new(runner.workspace).load();
    let mut skipped_name = None;
    for check in checks {
        let consent_requests =
            find_unaccepted_checks(runner.workspace, std::slice::from_ref(check))?;
        match job_kind {
            _ if consent_requests.is_empty() => _ = runner.run(&state, check)?,
            JobKind::Rerun(_) => skipped_name = Some(check.name()),
            _ => return Ok(JobOutcome::NeedsConsent(consent_requests)),
        }
    }

    match skipped_name {
        Some(name) => Err(Error::refused(
            format!("{name} was not run again: its command or script is not accepted"),
            "Press R to read it.",
        )),
        None => Ok(JobOutcome::Completed(String::new())),
    }
}

fn summarize_proof_results(outcomes: &[ProveOutcome]) -> String {
    let join_feature_ids = |fail_to_pass| {
        let matching =
            outcomes.iter().filter(move |outcome| outcome.result.fail_to_pass == fail_to_pass);
        text::join_truncated(
            matching.map(|outcome| text::format_feature_id(&outcome.result.feature.id)),
            5,
        )
    };
    let groups = [
        ("Earned", FailToPass::Yes),
        ("Hollow", FailToPass::No),
        ("Not proved", FailToPass::Unknown),
    ];
    let labelled_ids =
        groups.map(|(label, fail_to_pass)| (label, join_feature_ids(fail_to_pass))).into_iter();
    let sentences: Vec<String> = labelled_ids
        .filter(|(_, ids)| !ids.is_empty())
        .map(|(label, ids)| format!("{label}: {ids}."))
        .collect();
    if sentences.is_empty() { "No feature awaits review.".to_owned() } else { sentences.join(" ") }
}
