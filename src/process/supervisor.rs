//! Supervises one command from launch to verdict, in its own process group, with a timeout, bounded
//! output, no stdin and no ssh-agent.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::runtime::Runtime;

use super::job::{CancellationToken, ProcessJob, ProcessListener, ProcessResult};
use super::output::OutputTail;
use super::process_group::{ProcessGroup, TAG_VARIABLE, generate_process_tag};
use super::readiness_probe::{ProbeStatus, run_probe};
use super::watchdog::Watchdog;
use crate::checks::definition::{CheckOutcome, ReadinessProbe};
use crate::shell::capture::capture_masked_failures;
use crate::shell::masked_exit_code::{ShellOptions, is_output_assertion};
use crate::shell::split::{SimpleCommand, split_simple_commands};
use crate::util::text;
use crate::util::time::format_duration;

/// What `git rev-parse --local-env-vars` lists. Git sets them for its hooks, and under one they
/// would point a test's own git commands at the real repository.
const GIT_LOCAL_VARIABLES: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_CONFIG GIT_CONFIG_PARAMETERS \
    GIT_CONFIG_COUNT GIT_OBJECT_DIRECTORY GIT_DIR GIT_WORK_TREE GIT_IMPLICIT_WORK_TREE \
    GIT_GRAFT_FILE GIT_INDEX_FILE GIT_NO_REPLACE_OBJECTS GIT_REPLACE_REF_BASE GIT_PREFIX \
    GIT_INTERNAL_SUPER_PREFIX GIT_SHALLOW_FILE GIT_COMMON_DIR";

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Reading pauses after this many bytes, or unbounded output would saturate two cores.
const READ_BURST_BYTES: usize = 512 << 10;

/// The maximum server output that is buffered for the listener while other commands run.
const MAX_SERVER_OUTPUT_BYTES: usize = 8 << 20;

/// A shell's exit code for a command that SIGPIPE ended.
const SIGPIPE_EXIT_CODE: i32 = 128 + 13;

#[derive(Clone, Copy, PartialEq)]
enum PipelineMode {
    /// `| tail` must not hide failing tests.
    Pipefail,
    /// Like `Pipefail`, and `head` drains the rest of its input.
    PipefailWithDrain,
    LastCommand,
}

/// Needed because Python and Node.js exit with an ordinary failure code on a closed pipe.
const DRAINING_HEAD_FUNCTION: &str = "head() { command head \"$@\" || return; \
    test ! -p /dev/stdin || command head -c 64000000 >/dev/null; }; ";

impl PipelineMode {
    fn is_truncated_by_head(command: &str) -> bool {
        let commands = split_simple_commands(command);
        Self::from_command(command) == Self::Pipefail
            && commands
                .iter()
                .any(|command| command.has_piped_input() && command.words[0] == "head")
    }

    fn from_command(command: &str) -> Self {
        // `cli --wrong 2>&1 | grep -q usage` asserts on the output, and expects the failure.
        let is_assertion = |command: &SimpleCommand| {
            command.has_piped_input() && is_output_assertion(&command.words)
        };

        // One such assertion must not hide a failure in another pipeline of the command.
        let commands = split_simple_commands(command);
        let mut pipelines = commands.chunk_by(|_, next| next.has_piped_input());
        let is_strict = pipelines.any(|pipe| pipe.len() > 1 && !pipe.iter().any(is_assertion));
        if is_strict { Self::Pipefail } else { Self::LastCommand }
    }
}

/// Runs `job` to completion. Returns `None` if it was cancelled.
pub fn run_job(job: &ProcessJob, listener: &mut dyn ProcessListener) -> Option<ProcessResult> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.and_then(|runtime| {
        let pipeline_mode = PipelineMode::from_command(&job.step.command);
        let mut result = supervise_job(&runtime, job, pipeline_mode, listener)?;

        // Whether the writer fails shows only once `head` lets it finish.
        let has_failed = result.as_ref().is_some_and(|result| result.outcome == CheckOutcome::Fail);
        if has_failed && PipelineMode::is_truncated_by_head(&job.step.command) {
            listener.on_restart();
            result = supervise_job(&runtime, job, PipelineMode::PipefailWithDrain, listener)?;
        }

        // A reader that exits early is not a failure, but it stopped the rest of the command.
        if pipeline_mode == PipelineMode::Pipefail
            && result.as_ref().is_some_and(|result| result.has_broken_pipe)
        {
            listener.on_restart();
            result = supervise_job(&runtime, job, PipelineMode::LastCommand, listener)?;
        }
        Ok(result)
    });

    let build_start_failure = |error| {
        Some(ProcessResult::not_started(CheckOutcome::Error, format!("could not start: {error}")))
    };
    result.unwrap_or_else(build_start_failure).filter(|_| !job.cancel.is_cancelled())
}

fn supervise_job(
    runtime: &Runtime,
    job: &ProcessJob<'_>,
    pipeline_mode: PipelineMode,
    listener: &mut dyn ProcessListener,
) -> io::Result<Option<ProcessResult>> {
    let is_responding = |probe: &&ReadinessProbe| {
        runtime.block_on(run_probe(probe, job.timeout)) != ProbeStatus::Unreachable
    };
    if let Some(probe) = job.step.readiness_probe.as_ref().filter(is_responding) {
        let detail = format!("{probe} answered before the launch, so it proves nothing");
        return Ok(Some(ProcessResult::not_started(CheckOutcome::Unknown, detail)));
    }

    let mut running = runtime.block_on(async { RunningProcess::launch(job, pipeline_mode) })?;
    let mut verdict = runtime.block_on(running.wait_for_verdict(job, listener))?;
    if matches!(verdict, Some((CheckOutcome::Pass, _))) && !job.step.steps_while_up.is_empty() {
        verdict = running.keep_running(runtime, listener).or(verdict);
    }

    let survivors = runtime.block_on(running.shut_down(listener));
    let Some((outcome, mut detail)) = verdict else { return Ok(None) };
    if !survivors.is_empty() {
        detail += &format!("; ended what it left running: {}", text::join_truncated(survivors, 3));
    }

    Ok(Some(ProcessResult {
        outcome,
        detail,
        output: running.output.render_text(),
        is_still_responding: job.step.readiness_probe.as_ref().filter(is_responding).is_some(),
        has_broken_pipe: running
            .exit_status
            .is_some_and(|status| status.code() == Some(SIGPIPE_EXIT_CODE)),
    }))
}

struct RunningProcess {
    child: tokio::process::Child,
    exit_status: Option<ExitStatus>,
    /// Stdout and stderr, interleaved in write order.
    reader: pipe::Receiver,
    buffer: Vec<u8>,
    output: OutputTail,
    _watchdog: Watchdog,
    group: ProcessGroup,
}

impl RunningProcess {
    fn launch(job: &ProcessJob, pipeline_mode: PipelineMode) -> io::Result<Self> {
        let shell = if which::which("bash").is_ok() { "bash" } else { "sh" };
        let mut command = Command::from(job.create_command(shell));
        if shell == "bash" && pipeline_mode != PipelineMode::LastCommand {
            command.args(["-o", "pipefail"]);
        }
        // A failing line of a script must not hide behind a last line that passes.
        let is_script = ShellOptions::for_check(&job.step.command).errexit;
        let prelude = if pipeline_mode == PipelineMode::PipefailWithDrain {
            DRAINING_HEAD_FUNCTION
        } else {
            ""
        };
        command
            .arg(if is_script { "-ec" } else { "-c" })
            .arg(prelude.to_owned() + &build_line(job));

        for name in GIT_LOCAL_VARIABLES.split(' ') {
            command.env_remove(name);
        }

        let (reader, writer) = io::pipe()?;
        let tag = generate_process_tag();
        let mut watchdog = Watchdog::start(&tag)?;
        let child = command
            .envs(job.variables.iter().cloned())
            .env(TAG_VARIABLE, &tag)
            .env_remove("SSH_AUTH_SOCK")
            .env_remove("SSH_AGENT_PID")
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;

        let build_missing_id_error = || io::Error::other("it has no process id");
        let leader = child.id().ok_or_else(build_missing_id_error)?;
        let group = ProcessGroup::register(leader, tag).ok_or_else(build_missing_id_error)?;
        watchdog.watch_group(leader).inspect_err(|_| group.kill())?;

        Ok(Self {
            _watchdog: watchdog,
            reader: pipe::Receiver::from_owned_fd(reader.into())?,
            child,
            group,
            exit_status: None,
            buffer: vec![0; 1 << 16],
            output: OutputTail::default(),
        })
    }

    /// Waits for an exit, readiness or the timeout. Returns `None` if the job was cancelled.
    async fn wait_for_verdict(
        &mut self,
        job: &ProcessJob<'_>,
        listener: &mut dyn ProcessListener,
    ) -> io::Result<Option<(CheckOutcome, String)>> {
        let readiness_probe = job.step.readiness_probe.as_ref();
        let started = Instant::now();
        let mut ticks = tokio::time::interval(POLL_INTERVAL);
        let build_ready_verdict = || {
            (
                CheckOutcome::Pass,
                format!("up in {}", format_duration(started.elapsed().as_millis() as u64)),
            )
        };
        let mut is_open = true;
        let mut has_new_output = false;
        let mut burst_bytes = 0;

        let verdict = loop {
            tokio::select! {
                read = self.reader.read(&mut self.buffer), if is_open => {
                    let length = read.unwrap_or(0);
                    self.output.push(&self.buffer[..length]);
                    listener.on_output(&self.buffer[..length]);
                    (is_open, has_new_output) = (length > 0, true);

                    burst_bytes += length;
                    if burst_bytes >= READ_BURST_BYTES {
                        burst_bytes = 0;
                        tokio::time::sleep(Duration::from_millis(1)).await;
                    }

                    if let Some(ReadinessProbe::Line(line)) = readiness_probe
                        && self.output.recently_contains(line, length)
                        && self.child.try_wait()?.is_none_or(|status| status.success())
                    {
                        break build_ready_verdict();
                    }
                }
                status = self.child.wait(), if self.exit_status.is_none() => {
                    let status = *self.exit_status.insert(status?);
                    // A script may leave its server starting in the background, and then the
                    // probe still decides.
                    if !status.success() || readiness_probe.is_none() {
                        break classify_exit_status(status);
                    }
                }
                _ = ticks.tick() => {
                    if std::mem::take(&mut has_new_output) {
                        listener.on_tail_update(self.output.render_text());
                    }
                    if job.cancel.is_cancelled() {
                        return Ok(None);
                    }

                    let time_left = job.timeout.saturating_sub(started.elapsed());
                    match readiness_probe {
                        Some(probe) if run_probe(probe, time_left).await == ProbeStatus::Ready => break build_ready_verdict(),
                        Some(line @ ReadinessProbe::Line(_)) if self.exit_status.is_some() && !is_open => {
                            break (CheckOutcome::Fail, format!("exit 0, without {line}"));
                        }
                        _ if started.elapsed() >= job.timeout => break classify_timeout(job),
                        _ => {}
                    }
                }
            }
        };
        Ok(Some(verdict))
    }

    /// Calls `listener.on_ready` while draining the output, since a full pipe would block the
    /// server. Returns a new verdict if the server failed meanwhile.
    fn keep_running(
        &mut self,
        runtime: &Runtime,
        listener: &mut dyn ProcessListener,
    ) -> Option<(CheckOutcome, String)> {
        let stop_token = CancellationToken::default();
        let mut server_output = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| runtime.block_on(self.read_until(&stop_token, &mut server_output)));
            listener.on_ready();
            stop_token.cancel();
        });
        listener.on_output(&server_output);

        let status = self.child.try_wait().ok()?.filter(|status| !status.success())?;
        self.exit_status = Some(status);
        Some((
            CheckOutcome::Fail,
            format!("it came up, and then ended: {}", classify_exit_status(status).1),
        ))
    }

    async fn read_until(&mut self, stop_token: &CancellationToken, server_output: &mut Vec<u8>) {
        const READ_TIMEOUT: Duration = Duration::from_millis(20);

        loop {
            let is_last = stop_token.is_cancelled();
            match tokio::time::timeout(READ_TIMEOUT, self.reader.read(&mut self.buffer)).await {
                Ok(Ok(length @ 1..)) => {
                    self.output.push(&self.buffer[..length]);
                    if server_output.len() < MAX_SERVER_OUTPUT_BYTES {
                        server_output.extend_from_slice(&self.buffer[..length]);
                    }
                }
                Ok(_) => return,
                Err(_) => {}
            }
            if is_last {
                return;
            }
        }
    }

    /// Terminates the process group, and kills it after a grace period. Returns the names of the
    /// processes that outlived the command.
    async fn shut_down(&mut self, listener: &mut dyn ProcessListener) -> Vec<String> {
        const GRACE_PERIOD: Duration = Duration::from_secs(1);
        let survivors =
            if self.exit_status.is_some() { self.group.list_members() } else { Vec::new() };

        self.group.terminate();
        let terminated_at = Instant::now();
        // Reaping the child keeps it from counting as alive.
        while self.child.try_wait().is_ok()
            && self.group.is_alive()
            && terminated_at.elapsed() < GRACE_PERIOD
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.group.kill();
        _ = self.child.wait().await;

        // A process that left the group may hold the pipe open indefinitely.
        let drain_output = async {
            while let Ok(length @ 1..) = self.reader.read(&mut self.buffer).await {
                self.output.push(&self.buffer[..length]);
                if self.exit_status.is_some() {
                    listener.on_output(&self.buffer[..length]);
                }
            }
        };
        _ = tokio::time::timeout(POLL_INTERVAL, drain_output).await;

        survivors.into_iter().map(|(_, name)| name).collect()
    }
}

/// Returns the shell text for `job`. Only a startup may discard the exit code of its work.
fn build_line(job: &ProcessJob) -> String {
    let captured = (!job.is_startup).then(|| capture_masked_failures(&job.step.command));
    captured.flatten().unwrap_or_else(|| job.step.command.clone())
}

fn classify_exit_status(status: ExitStatus) -> (CheckOutcome, String) {
    match status.code() {
        Some(0) => (CheckOutcome::Pass, "exit 0".into()),
        Some(126) => (CheckOutcome::Error, "not executable (exit 126)".into()),
        Some(127) => (CheckOutcome::Error, "command not found (exit 127)".into()),
        Some(code) => (CheckOutcome::Fail, format!("exit {code}")),
        None => (CheckOutcome::Fail, format!("killed by signal {}", status.signal().unwrap_or(0))),
    }
}

fn classify_timeout(job: &ProcessJob) -> (CheckOutcome, String) {
    let timeout = format_duration(job.timeout.as_millis() as u64);
    match &job.step.readiness_probe {
        Some(probe) => {
            (CheckOutcome::Fail, format!("timed out: {probe} was not ready within {timeout}"))
        }
        None if job.is_startup => {
            (CheckOutcome::Unknown, format!("still running after {timeout}, with no `ready` probe"))
        }
        None => (CheckOutcome::Fail, format!("timed out after {timeout}")),
    }
}
