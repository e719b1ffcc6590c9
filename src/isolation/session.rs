//! An isolated environment in which several commands run, one after another or at once.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::error::{IsolationError, OperationContext};
use super::helper::{HelperRequest, READY_MESSAGE};
use super::network_counters::has_failed_connection;
use super::policy::IsolationPolicy;
use super::seatbelt::create_command;
use crate::fs::temp_dir::LockedTempDir;

/// The mechanism that enforces an [`IsolationPolicy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum IsolationBackend {
    /// Linux namespaces with a copy-on-write view of the host and a private loopback.
    #[strum(to_string = "namespaces")]
    Namespaces,
    /// Landlock and seccomp: the host is read-only, and there is no network.
    Landlock,
    /// macOS `sandbox-exec`, with the same rules as `Landlock`.
    #[strum(to_string = "sandbox-exec")]
    Seatbelt,
    /// No isolation.
    Disabled,
}

impl IsolationBackend {
    /// Returns whether commands see the checkout, with its shared paths, at the project's own path.
    pub fn mounts_checkout(self) -> bool {
        self == Self::Namespaces
    }
}

/// Creates isolated commands. They share their files and their loopback until it is dropped.
pub struct IsolationSession {
    backend: IsolationBackend,
    policy: IsolationPolicy,
    /// Present for [`IsolationBackend::Namespaces`].
    holder: Option<NamespaceHolder>,
}

impl IsolationSession {
    pub(super) fn start(
        backend: IsolationBackend,
        policy: IsolationPolicy,
        state_directory: &Path,
    ) -> Result<Self, IsolationError> {
        let holder =
            backend.mounts_checkout().then(|| NamespaceHolder::spawn(&policy, state_directory));
        Ok(Self { backend, policy, holder: holder.transpose()? })
    }

    /// Returns the directory in which writes reach the host.
    pub fn writable_directory(&self) -> &Path {
        &self.policy.writable_directory
    }

    /// Returns the real work tree.
    pub fn project_root(&self) -> &Path {
        &self.policy.project_root
    }

    /// Returns the path at which commands see the checkout.
    pub fn visible_root(&self) -> &Path {
        if self.holder.is_some() { &self.policy.project_root } else { &self.policy.checkout_root }
    }

    /// Returns whether a command tried to reach an address that the private network does not have.
    ///
    /// Only the namespace backend can observe this. The others return `false`.
    pub fn has_failed_connection(&self) -> bool {
        let Some(holder) = self.holder.as_ref().filter(|_| !self.policy.allows_network) else {
            return false;
        };
        has_failed_connection(holder.process.id())
    }

    /// Returns a command that runs `program` in isolation. The caller adds its arguments.
    ///
    /// `working_directory` is relative to [`Self::visible_root`].
    pub fn create_command(&self, program: &Path, working_directory: &Path) -> Command {
        // Collecting the components drops the trailing slash that an empty path adds.
        let working_directory: PathBuf =
            self.visible_root().join(working_directory).components().collect();
        if let Some(holder) = &self.holder {
            let holder_pid = holder.process.id();
            let request = HelperRequest::EnterNamespaces { holder_pid, working_directory };
            let mut command = request.to_command();
            command.arg(program);
            return command;
        }

        let wrapper = match self.backend {
            IsolationBackend::Disabled => None,
            IsolationBackend::Seatbelt => Some(create_command(&self.policy)),
            IsolationBackend::Landlock | IsolationBackend::Namespaces => {
                Some(HelperRequest::ApplyLandlock(self.policy.clone()).to_command())
            }
        };
        let mut command = match wrapper {
            Some(mut wrapper) => {
                wrapper.arg(program);
                wrapper
            }
            None => Command::new(program),
        };
        command.current_dir(working_directory);
        command
    }
}

/// The helper process that keeps a session's namespaces alive until its stdin is closed.
///
/// The kernel closes that pipe if this process is killed, so no isolated command outlives it.
struct NamespaceHolder {
    process: Child,
    /// Holds the upper layers of the overlays. It is removed after `process` has exited.
    _layers_directory: LockedTempDir,
}

impl NamespaceHolder {
    fn spawn(policy: &IsolationPolicy, state_directory: &Path) -> Result<Self, IsolationError> {
        let layers =
            LockedTempDir::new_in(state_directory).context("create the layers directory")?;
        let layers_directory = PathBuf::from(layers.path());
        let (output_reader, output_writer) = std::io::pipe().context("create a pipe")?;
        let process = HelperRequest::CreateNamespaces { policy: policy.clone(), layers_directory }
            .to_command()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(output_writer)
            .process_group(0)
            .spawn()
            .context("start the isolation helper")?;
        let holder = Self { process, _layers_directory: layers };

        let mut output = BufReader::new(output_reader);
        let mut message = String::new();
        output.read_line(&mut message).context("read from the isolation helper")?;
        if message.trim_end() == READY_MESSAGE {
            return Ok(holder);
        }

        drop(holder);
        output.read_to_string(&mut message).context("read from the isolation helper")?;
        Err(IsolationError::Helper(message.trim().to_owned()))
    }
}

impl Drop for NamespaceHolder {
    fn drop(&mut self) {
        // `wait` closes stdin first. It fails only if the process was already reaped.
        _ = self.process.wait();
    }
}
