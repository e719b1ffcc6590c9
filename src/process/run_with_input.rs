//! Runs a program or a user-configured shell command with text on stdin and a timeout.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::job::CancellationToken;
use super::process_group::{ProcessGroup, TAG_VARIABLE, generate_process_tag};
use super::watchdog::Watchdog;
use crate::fs::decode::decode_text;
use crate::fs::temp_dir::LockedTempDir;
use crate::fs::{SizeLimit, read_bytes, read_text_or_none};
use crate::util::text;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The exit status and captured output of a program.
pub struct ProcessOutput {
    pub status: std::process::ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `command` with `input` on stdin. The streams are files in `output_directory`, since a
/// background process would keep a pipe open. `Err` completes a sentence about the program.
pub fn run_with_input(
    mut command: Command,
    input: &str,
    output_directory: &Path,
    (timeout, cancel): (Duration, &CancellationToken),
) -> Result<ProcessOutput, String> {
    let describe_error = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => "is not installed, or not on PATH".to_owned(),
        _ => format!("could not run: {error}"),
    };
    let [stdin_path, stdout_path, stderr_path] =
        ["prompt", "output", "errors"].map(|name| output_directory.join(name));
    std::fs::write(&stdin_path, input).map_err(describe_error)?;

    let tag = generate_process_tag();
    command
        .env(TAG_VARIABLE, &tag)
        .process_group(0)
        .stdin(File::open(&stdin_path).map_err(describe_error)?);
    command
        .stdout(File::create(&stdout_path).map_err(describe_error)?)
        .stderr(File::create(&stderr_path).map_err(describe_error)?);
    let mut watchdog = Watchdog::start(&tag).map_err(describe_error)?;
    let mut child = command.spawn().map_err(describe_error)?;
    let group = ProcessGroup::register(child.id(), tag);
    watchdog
        .watch_group(child.id())
        .inspect_err(|_| group.iter().for_each(ProcessGroup::kill))
        .map_err(describe_error)?;

    let started = Instant::now();
    let size_limit = SizeLimit::SOURCE;
    let exceeds_size_limit = || {
        [&stdout_path, &stderr_path]
            .iter()
            .any(|path| path.metadata().is_ok_and(|metadata| metadata.len() > size_limit.bytes()))
    };
    let wait_result = loop {
        match child.try_wait() {
            _ if cancel.is_cancelled() => break Err("was cancelled".to_owned()),
            _ if exceeds_size_limit() => {
                break Err(format!("printed more than the limit of {} MB", size_limit.megabytes));
            }
            Ok(Some(status)) => break Ok(status),
            Err(error) => break Err(describe_error(error)),
            Ok(None) if started.elapsed() > timeout => {
                break Err(format!("timed out after {} seconds", timeout.as_secs()));
            }
            Ok(None) => std::thread::sleep(POLL_INTERVAL),
        }
    };
    group.iter().for_each(ProcessGroup::kill);
    _ = child.wait();

    let read_output = |file: &Path| {
        read_bytes(file, size_limit).map(|bytes| decode_text(&bytes.unwrap_or_default()))
    };
    Ok(ProcessOutput {
        status: wait_result?,
        stdout: read_output(&stdout_path).map_err(describe_error)?,
        stderr: read_output(&stderr_path).map_err(describe_error)?,
    })
}

/// Runs the shell `command` with `input` on stdin. `Err` completes a sentence about the command.
pub fn pipe_to_shell_command(
    command: &str,
    working_directory: &Path,
    input: &str,
    timeout: Duration,
) -> Result<(), String> {
    let describe_error = |error: std::io::Error| format!("could not run: {error}");

    // Stderr is a file, since a background process would keep a pipe open.
    let scratch = LockedTempDir::new().map_err(describe_error)?;
    let stderr_path = scratch.path().join("errors");
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).current_dir(working_directory).process_group(0);
    shell
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(std::fs::File::create(&stderr_path).map_err(describe_error)?);

    let mut child = shell.spawn().map_err(describe_error)?;
    let group = Pid::from_child(&child);
    let input = input.to_owned();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        // The command is not required to read its input.
        _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        sender.send(child.wait())
    });

    let Ok(status) = receiver.recv_timeout(timeout) else {
        _ = kill_process_group(group, Signal::KILL);
        return Err(format!("was ended after {} seconds", timeout.as_secs()));
    };
    let status = status.map_err(describe_error)?;
    if status.success() {
        return Ok(());
    }

    let stderr = read_text_or_none(&stderr_path, SizeLimit::CONFIG).unwrap_or_default();
    let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
    Err(format!(
        "failed ({status}){}",
        last_line.map_or_else(String::new, |line| format!(": {}", text::truncate_chars(line, 160)))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failure_and_timeout_are_reported() {
        let run_command = |command, millis| {
            pipe_to_shell_command(command, Path::new("/"), "line\n", Duration::from_millis(millis))
        };

        assert_eq!(run_command("grep -q line", 60_000), Ok(()));
        assert_eq!(
            run_command("cat >&2; exit 3", 60_000),
            Err("failed (exit status: 3): line".into())
        );
        assert!(run_command("sleep 600", 1).unwrap_err().contains("was ended"));
    }
}
