//! Implements `evaluator.auto`: evaluates finished features in the background, one at a time.

use std::collections::HashSet;
use std::sync::mpsc;
use std::sync::mpsc::Sender;
use std::thread;

use super::results::find_due_evaluations;
use super::{evaluate_subject, find_pending_evaluator_consent, require_evaluator};
use crate::error::{Error, Result};
use crate::monitor::messages::SubjectRef;
use crate::process::job::CancellationToken;
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::snapshot::ProjectSnapshot;
use crate::project::workspace::Workspace;
use crate::util::digest::Digest;

/// A queue of subjects that a background thread evaluates. Dropping it cancels the thread.
pub struct EvaluationQueue {
    sender: Sender<SubjectRef>,
    /// A failed attempt is not retried until the work changes, since each attempt may cost money.
    attempted: HashSet<(SubjectRef, Digest)>,
    cancel: CancellationToken,
}

impl EvaluationQueue {
    /// Starts the worker thread, which passes the outcome of each evaluation to `on_result`.
    pub fn new(workspace: &Workspace, on_result: impl Fn(Result<String>) + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        let workspace = workspace.clone();
        let cancel = CancellationToken::default();
        let worker_cancel = cancel.clone();

        thread::spawn(move || {
            for subject in receiver.iter().take_while(|_| !worker_cancel.is_cancelled()) {
                if let Some(outcome) =
                    evaluate_if_due(&workspace, &subject, &worker_cancel).transpose()
                {
                    on_result(outcome);
                }
            }
        });
        Self { sender, attempted: HashSet::new(), cancel }
    }

    /// Returns the subjects due for automatic evaluation; none unless the user accepted the config.
    pub fn find_due(
        snapshot: &ProjectSnapshot,
        report: &ProjectReport,
    ) -> Vec<(SubjectRef, Digest)> {
        let settings = &snapshot.state.settings;
        let is_enabled = settings.accepted_text.is_some()
            && settings.config.evaluator.as_ref().is_some_and(|evaluator| evaluator.is_automatic);
        let is_loaded =
            snapshot.tree.as_ready().is_some() && snapshot.attribution.as_ready().is_some();

        let board =
            report.board.as_ref().filter(|board| is_enabled && is_loaded && !board.is_stale);
        board.map_or_else(Vec::new, |board| find_due_evaluations(&snapshot.state, report, board))
    }

    /// Queues each of `due` that has not been attempted with the same digest.
    pub fn enqueue(&mut self, due: Vec<(SubjectRef, Digest)>) {
        for (subject, work_digest) in due {
            if self.attempted.insert((subject.clone(), work_digest)) {
                // The send cannot fail, because the thread lives as long as the queue.
                _ = self.sender.send(subject);
            }
        }
    }
}

impl Drop for EvaluationQueue {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// Evaluates `subject`, unless it was stamped or evaluated manually while it was queued.
fn evaluate_if_due(
    workspace: &Workspace,
    subject: &SubjectRef,
    cancel: &CancellationToken,
) -> Result<Option<String>> {
    let (snapshot, report) = load_report(workspace);
    if EvaluationQueue::find_due(&snapshot, &report)
        .iter()
        .all(|(due_subject, _)| due_subject != subject)
    {
        return Ok(None);
    }

    if !find_pending_evaluator_consent(workspace, require_evaluator(&snapshot.state)?)?.is_empty() {
        return Err(Error::refused(
            format!(
                "the evaluator was not asked about {subject}: it is new, or its script has changed"
            ),
            "Ask once yourself, with E or `countersign evaluate`.",
        ));
    }

    let evaluation = evaluate_subject(workspace, subject, cancel)?;
    Ok(Some(format!("Second opinion on {subject}: {}.", evaluation.format_counts())))
}
