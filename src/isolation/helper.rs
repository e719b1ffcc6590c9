//! The helper process: this program, started again to isolate itself.
//!
//! A process with several threads cannot create or join a user namespace, so these steps cannot
//! run in the cockpit's own process.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, io};

use serde::{Deserialize, Serialize};

use super::error::{IsolationError, OperationContext};
#[cfg(target_os = "linux")]
use super::linux::landlock::exec_restricted;
#[cfg(target_os = "linux")]
use super::linux::namespaces::{create_namespaces, run_in_namespaces, run_init};
use super::policy::IsolationPolicy;
use super::self_test::SelfTestTargets;

/// The first argument of a helper process. The second is its request, as JSON.
pub(super) const HELPER_FLAG: &str = "--isolation-helper";
/// The line that a namespace holder prints when commands can enter.
pub(super) const READY_MESSAGE: &str = "ready";
/// The exit code of a helper that fails. As in a shell, it means that the command did not run.
const FAILURE_EXIT_CODE: u8 = 126;

/// The task of a helper process.
#[derive(Serialize, Deserialize)]
pub(super) enum HelperRequest {
    /// Creates the namespaces, and runs `RunInit` in them.
    CreateNamespaces { policy: IsolationPolicy, layers_directory: PathBuf },
    /// Runs as PID 1: mounts the file systems, and exits when stdin is closed.
    RunInit { policy: IsolationPolicy, layers_directory: PathBuf },
    /// Runs the remaining arguments in the namespaces of `holder_pid`.
    EnterNamespaces { holder_pid: u32, working_directory: PathBuf },
    /// Runs the remaining arguments under Landlock and seccomp.
    ApplyLandlock(IsolationPolicy),
    /// Attempts each effect of the self-test.
    AttemptEffects(SelfTestTargets),
}

impl HelperRequest {
    /// Returns the command that starts a helper process for this request.
    pub fn to_command(&self) -> Command {
        let mut command = Command::new(get_executable_path());
        command.arg0("countersign").arg(HELPER_FLAG).arg(self.to_argument());
        command
    }

    /// Returns this request as JSON, or an argument that the helper rejects if a path is not UTF-8.
    pub fn to_argument(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn execute(self, command_line: &[OsString]) -> Result<ExitCode, IsolationError> {
        match self {
            Self::AttemptEffects(targets) => targets.attempt_effects().map(|()| ExitCode::SUCCESS),
            #[cfg(target_os = "linux")]
            Self::CreateNamespaces { policy, layers_directory } => {
                create_namespaces(policy, layers_directory)
            }
            #[cfg(target_os = "linux")]
            Self::RunInit { policy, layers_directory } => run_init(&policy, &layers_directory),
            #[cfg(target_os = "linux")]
            Self::EnterNamespaces { holder_pid, working_directory } => {
                run_in_namespaces(holder_pid, &working_directory, command_line)
            }
            #[cfg(target_os = "linux")]
            Self::ApplyLandlock(policy) => exec_restricted(&policy, command_line),
            #[cfg(not(target_os = "linux"))]
            _ => Err(IsolationError::Helper("this backend requires Linux".to_owned())),
        }
    }
}

/// Returns a path of this program. On Linux it stays valid if an upgrade replaces the file.
pub(super) fn get_executable_path() -> PathBuf {
    if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        env::current_exe().unwrap_or_else(|_| "countersign".into())
    }
}

/// Runs this process as a helper and returns its exit code, or returns `None` if it is not one.
pub fn run_helper_if_requested() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|argument| argument == HELPER_FLAG)?;

    let request_json = arguments.next().unwrap_or_default();
    let command_line: Vec<OsString> = arguments.collect();
    let result = serde_json::from_slice::<HelperRequest>(request_json.as_encoded_bytes())
        .context("parse the request of the isolation helper, whose paths must be UTF-8")
        .and_then(|request| request.execute(&command_line));

    Some(result.unwrap_or_else(|error| {
        // The exit code reports the failure if the parent no longer reads.
        _ = writeln!(io::stderr(), "{error}");
        FAILURE_EXIT_CODE.into()
    }))
}
