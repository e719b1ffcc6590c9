//! Detects a terminal that has closed. The kernel sends SIGHUP only for a controlling terminal, and
//! crossterm retries a failed read indefinitely.

use std::io::IsTerminal;
use std::time::Duration;
use std::{io, thread};

use rustix::process::{Signal, getpid, kill_process};

use crate::process::process_group::kill_all_groups;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The time allowed for a graceful exit, which is impossible while an editor is running.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Raises SIGHUP once the terminal on stdout has closed. Does nothing if stdout is not a terminal.
pub fn exit_on_hangup() {
    if is_terminal_closed() {
        return;
    }

    thread::spawn(|| {
        while !is_terminal_closed() {
            thread::sleep(POLL_INTERVAL);
        }

        _ = kill_process(getpid(), Signal::HUP);
        thread::sleep(EXIT_TIMEOUT);
        kill_all_groups();
        std::process::exit(128 + Signal::HUP.as_raw());
    });
}

/// Returns whether stdout is not a terminal, which is the case after a hangup.
pub fn is_terminal_closed() -> bool {
    !io::stdout().is_terminal()
}
