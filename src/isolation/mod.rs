//! Kernel isolation for commands that run old or mutated code.
//!
//! [`Isolation::select`] picks the first backend that passes a self-test. Each
//! [`IsolationSession`] then starts from the host's current state, and discards all writes outside
//! [`IsolationPolicy::writable_directory`] when it is dropped.

pub mod error;
pub mod helper;
#[cfg(target_os = "linux")]
mod linux;
mod network_counters;
pub mod policy;
mod seatbelt;
mod self_test;
pub mod session;

use std::path::{Path, PathBuf};

use self::error::IsolationError;
use self::policy::IsolationPolicy;
use self::self_test::run_self_test;
use self::session::{IsolationBackend, IsolationSession};

/// The backends to try on this platform, best first.
const PLATFORM_BACKENDS: &[IsolationBackend] = if cfg!(target_os = "linux") {
    &[IsolationBackend::Namespaces, IsolationBackend::Landlock]
} else {
    &[IsolationBackend::Seatbelt]
};

/// A backend that passed its self-test, or the user's explicit choice of none.
pub struct Isolation {
    backend: IsolationBackend,
    /// A private directory for the backend's own files. Isolated commands cannot write to it.
    state_directory: PathBuf,
}

impl Isolation {
    /// Returns the first backend that enforces `policy` on this machine.
    ///
    /// `state_directory` must exist outside `policy.writable_directory`. Returns
    /// [`IsolationError::Unavailable`], with each backend's reason, if none passes the self-test.
    pub fn select(
        policy: &IsolationPolicy,
        state_directory: &Path,
    ) -> Result<Self, IsolationError> {
        let mut failures = Vec::new();
        for &backend in PLATFORM_BACKENDS {
            match run_self_test(backend, policy, state_directory) {
                Ok(()) => return Ok(Self { backend, state_directory: state_directory.to_owned() }),
                Err(error) => failures.push(format!("{backend}: {error}")),
            }
        }
        Err(IsolationError::Unavailable { failures })
    }

    /// Returns an `Isolation` whose commands run unrestricted, for `proof.isolation = "off"`.
    pub fn disabled() -> Self {
        Self { backend: IsolationBackend::Disabled, state_directory: PathBuf::new() }
    }

    /// Returns the backend that sessions use.
    pub fn backend(&self) -> IsolationBackend {
        self.backend
    }

    /// Starts a session that enforces `policy`.
    pub fn start_session(
        &self,
        policy: IsolationPolicy,
    ) -> Result<IsolationSession, IsolationError> {
        IsolationSession::start(self.backend, policy, &self.state_directory)
    }
}
