//! Types that describe the hook config found on disk.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::util::digest::Digest;
use crate::util::time::UnixMillis;

/// An agent client's name, as in `--agent`. Its behavior is defined in `clients/adapters/`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClientId(pub String);

impl std::fmt::Display for ClientId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

/// The inspected hook config of one client.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HookConfig {
    pub client: ClientId,
    pub file: String,
    /// The shell command that the client runs before a tool.
    #[serde(skip)]
    pub command: Option<String>,
    #[serde(rename = "faults")]
    pub errors: Vec<HookConfigError>,
    /// A step that only the user can perform, and that is not known to be complete.
    #[serde(rename = "trust_step")]
    pub pending_trust_step: Option<HookConfigError>,
    /// Whether the client is known to skip the hook until that step is complete.
    #[serde(skip)]
    pub is_untrusted: bool,
    #[serde(rename = "deny_rules")]
    pub has_deny_rules: bool,
    /// The events that have no hook.
    #[serde(rename = "lacks")]
    pub missing_events: Vec<&'static str>,
    /// The digest of the inputs to the client's trust. `doctor`'s result is valid until it changes.
    #[serde(skip)]
    pub trust_digest: Option<Digest>,
    /// The digest of the command and its program. A proof is valid until it changes.
    #[serde(skip)]
    pub command_digest: Digest,
}

/// A problem that keeps the hook from running, and its fix.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HookConfigError {
    pub cause: String,
    pub fix: String,
    /// The file that causes the error, if it is not the hook file.
    #[serde(skip)]
    pub source: Option<PathBuf>,
    /// When this occurrence began, if that is known. An earlier acknowledgement does not cover it.
    #[serde(skip)]
    pub began_at: Option<UnixMillis>,
}

/// The last observation of a [`HookConfigError`] that persists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookErrorOccurrence {
    /// As [`HookConfigError::began_at`].
    pub began_at: Option<UnixMillis>,
    /// The hash of the source file, if it can be read.
    pub source_digest: Option<Digest>,
    /// Changes whenever the source file is written.
    pub source_version: String,
}

impl HookConfigError {
    /// Creates an error with no source file or start time.
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), source: None, began_at: None }
    }

    /// Sets `source` as the file that causes the error.
    pub fn with_source(self, source: &Path) -> Self {
        Self { source: Some(source.to_owned()), ..self }
    }
}

/// The overall state of the hook's guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum GuardState {
    Off,
    Broken,
    Installed,
    Live,
}
