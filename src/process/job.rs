//! A job to run, the listener for its events, and its result.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::process_group::IS_EXITING;
use crate::checks::definition::{CheckOutcome, CheckStep};
use crate::isolation::session::IsolationSession;

/// A shared flag that requests cancellation.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken(Arc<AtomicBool>);

impl CancellationToken {
    /// Requests cancellation.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Returns whether cancellation was requested or the program is exiting.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::SeqCst) || IS_EXITING.load(Ordering::SeqCst)
    }
}

/// One step to run, with its environment and timeout.
pub struct ProcessJob<'a> {
    pub root: &'a Path,
    pub step: &'a CheckStep,
    pub timeout: Duration,
    /// Whether this is a startup, which may be expected to keep running.
    pub is_startup: bool,
    /// Variables to set in addition to the inherited environment.
    pub variables: &'a [(OsString, OsString)],
    /// The session to run in, or `None` to run in `root` unrestricted.
    pub isolation: Option<&'a IsolationSession>,
    pub cancel: &'a CancellationToken,
}

impl ProcessJob<'_> {
    /// Returns a command that runs `program` in the job's working directory and isolation.
    pub(super) fn create_command(&self, program: &str) -> Command {
        if let Some(session) = self.isolation {
            return session.create_command(program.as_ref(), self.step.cwd.as_ref());
        }
        let mut command = Command::new(program);
        command.current_dir(self.root.join(&self.step.cwd));
        command
    }
}

/// Receives the output and lifecycle events of a running job.
pub trait ProcessListener {
    /// Receives the next chunk of output, except what a server prints while being terminated.
    fn on_output(&mut self, bytes: &[u8]);

    /// Receives the tail of the output, as a terminal would show it.
    fn on_tail_update(&mut self, tail: String);

    /// Called when the command restarts. All earlier output must be discarded.
    fn on_restart(&mut self);

    /// Called when a startup is ready. The server keeps running until this returns.
    fn on_ready(&mut self);
}

/// The outcome and output of a job.
pub struct ProcessResult {
    pub outcome: CheckOutcome,
    pub detail: String,
    pub output: String,
    /// Whether the readiness probe still responds after all processes were terminated.
    pub is_still_responding: bool,
    pub(super) has_broken_pipe: bool,
}

impl ProcessResult {
    /// Returns the result of a job that was never launched.
    pub(super) fn not_started(outcome: CheckOutcome, detail: String) -> Self {
        Self {
            outcome,
            detail,
            output: String::new(),
            is_still_responding: false,
            has_broken_pipe: false,
        }
    }
}
