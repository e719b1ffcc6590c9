//! The Linux backends. This code runs only in helper processes.

pub mod landlock;
mod mount_table;
pub mod namespaces;
mod root_file_system;

use std::ffi::OsString;
use std::process::Command;

use rustix::thread;
use rustix::thread::CapabilitySet;

use super::error::{IsolationError, OperationContext};

/// The capabilities that root keeps. None of them can change a mount or leave a namespace.
const RETAINED_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// Limits this process and its descendants to [`RETAINED_CAPABILITIES`].
fn drop_privileges() -> Result<(), IsolationError> {
    // With `no_new_privs`, `exec` cannot grant root more than the current permitted set.
    thread::set_no_new_privs(true).context("set no_new_privs")?;
    let mut capabilities = thread::capabilities(None).context("read capabilities")?;
    capabilities.permitted &= RETAINED_CAPABILITIES;
    capabilities.effective &= RETAINED_CAPABILITIES;
    capabilities.inheritable = CapabilitySet::empty();
    thread::set_capabilities(None, capabilities).context("drop capabilities")
}

fn build_command(command_line: &[OsString]) -> Result<Command, IsolationError> {
    let Some((program, arguments)) = command_line.split_first() else {
        return Err(IsolationError::Helper("no command was given".to_owned()));
    };
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}
