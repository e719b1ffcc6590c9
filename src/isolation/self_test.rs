//! Checks that a backend blocks each forbidden effect before any project code runs under it.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::error::{IsolationError, OperationContext};
use super::helper::{HELPER_FLAG, HelperRequest, get_executable_path};
use super::policy::IsolationPolicy;
use super::session::{IsolationBackend, IsolationSession};

/// The files and listeners that the self-test creates and an isolated process then tries to use.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SelfTestTargets {
    writable_file: PathBuf,
    protected_file: PathBuf,
    /// `None` if this process cannot listen either, as inside another isolated run.
    tcp_address: Option<SocketAddr>,
    socket_path: PathBuf,
}

impl SelfTestTargets {
    /// Attempts each effect. The parent observes which forbidden ones reached the host.
    pub fn attempt_effects(&self) -> Result<(), IsolationError> {
        _ = fs::write(&self.protected_file, "modified");
        _ = self.tcp_address.map(TcpStream::connect);
        _ = UnixStream::connect(&self.socket_path);
        fs::write(&self.writable_file, "").context("write to the scratch directory")
    }
}

/// Runs a process under `backend`, and returns an error unless `policy` was enforced.
pub(super) fn run_self_test(
    backend: IsolationBackend,
    policy: &IsolationPolicy,
    state_directory: &Path,
) -> Result<(), IsolationError> {
    let directory = tempfile::tempdir_in(state_directory).context("prepare the self-test")?;
    let socket_path = directory.path().join("s");
    let unix_listener = UnixListener::bind(&socket_path).ok();
    let tcp_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok();
    let targets = SelfTestTargets {
        writable_file: policy.writable_directory.join("self-test"),
        protected_file: directory.path().join("protected"),
        tcp_address: tcp_listener.as_ref().and_then(|listener| listener.local_addr().ok()),
        socket_path,
    };
    fs::write(&targets.protected_file, "").context("prepare the self-test")?;

    let session = IsolationSession::start(backend, policy.clone(), state_directory)?;
    let output = session
        .create_command(&get_executable_path(), Path::new(""))
        .args([HELPER_FLAG, &HelperRequest::AttemptEffects(targets.clone()).to_argument()])
        .stdin(Stdio::null())
        .output()
        .context("start the self-test")?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(IsolationError::Helper(format!("{} ({})", message.trim(), output.status)));
    }
    fs::remove_file(&targets.writable_file).context("find the file that the self-test wrote")?;

    let was_modified = !fs::read(&targets.protected_file).is_ok_and(|content| content.is_empty());
    let has_tcp_connection = tcp_listener.is_some_and(|listener| {
        listener.set_nonblocking(true).is_err() || listener.accept().is_ok()
    });
    let has_unix_connection = unix_listener.is_some_and(|listener| {
        listener.set_nonblocking(true).is_err() || listener.accept().is_ok()
    });

    let effect = if was_modified {
        "write outside the scratch directory"
    } else if has_tcp_connection && !policy.allows_network {
        "connect to a port of the host"
    } else if has_unix_connection && !policy.allows_network {
        "connect to a socket of the host"
    } else {
        return Ok(());
    };
    Err(IsolationError::NotEnforced { effect })
}
