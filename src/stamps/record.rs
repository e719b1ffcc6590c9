//! Stamps and ledger records. These types are the ledger's stored format, which docs/security.md
//! describes. Only a subject's module in `stamps/subjects/` knows the shape of its payload.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::checks::definition::CheckOutcome;
use crate::git::object_id::ObjectId;
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;

/// The format version of new records. Every earlier version remains readable.
pub const RECORD_FORMAT_VERSION: u64 = 1;

/// The reviewer's verdict, in ascending order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum StampVerdict {
    Approve,
    Revoke,
    Revise,
    Reject,
}

impl StampVerdict {
    /// Returns a short explanation of the verdict.
    pub fn description(self) -> &'static str {
        match self {
            Self::Approve => "accepted",
            Self::Revoke => "the earlier stamp is withdrawn",
            Self::Revise => "keep working on it",
            Self::Reject => "stop working on it",
        }
    }
}

/// The signed content of a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub format: u64,
    pub project: String,
    /// The ids of the latest records on the same subject when this one was created.
    #[serde(rename = "after")]
    pub parent_ids: Vec<Digest>,
    #[serde(flatten)]
    pub payload: StampPayload,
    pub verdict: StampVerdict,
    pub note: String,
    #[serde(rename = "override")]
    pub override_reason: Option<String>,
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    pub commit: Option<ObjectId>,
    pub branch: Option<String>,
    pub signer: String,
    /// The signer's public key, as in `ssh-ed25519 AAAA…`.
    pub key: String,
}

/// A check that the stamping process ran itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObservedResult {
    pub check: String,
    pub command: String,
    pub outcome: CheckOutcome,
}

/// A stamp whose signature verifies.
#[derive(Clone, Debug, PartialEq)]
pub struct LedgerRecord {
    /// The digest of the signed bytes.
    pub id: Digest,
    pub stamp: Stamp,
    /// The record's canonical ledger line.
    pub line: String,
}

/// A ledger line that is not a valid, trusted record.
#[derive(Clone, Debug, PartialEq)]
pub struct InvalidLine {
    pub line_number: usize,
    pub text: String,
    pub error: RecordError,
}

/// The reason that a ledger line is invalid.
#[derive(Clone, Debug, PartialEq)]
pub enum RecordError {
    Malformed(String),
    ConflictMarker,
    InvalidSignature,
    OtherProject,
    UntrustedKey { signer: String, key: String },
    NewerFormat(u64),
}

impl std::fmt::Display for RecordError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Malformed(reason) => write!(f, "not a record ({reason})"),
            Self::ConflictMarker => f.write_str("a conflict marker"),
            Self::InvalidSignature => f.write_str("its signature does not verify"),
            Self::OtherProject => f.write_str("signed for another project"),
            Self::UntrustedKey { signer, .. } => {
                write!(f, "signed by an untrusted key, as {signer}")
            }
            Self::NewerFormat(format) => {
                write!(f, "written in format {format}: upgrade countersign to read it")
            }
        }
    }
}

/// The combined records of the ledger file and the reviewer store.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub project_id: Option<String>,
    /// The valid, trusted records, without duplicates.
    pub records: Vec<std::sync::Arc<LedgerRecord>>,
    /// The ids of the records that are only in the reviewer store.
    pub store_only_ids: std::collections::HashSet<Digest>,
    pub invalid_lines: Vec<InvalidLine>,
    /// The corrupt lines in the reviewer store. Any of them may have been a rejection.
    pub invalid_store_lines: Vec<InvalidLine>,
    /// Set if a ledger exists but cannot be read, or if the project id changed.
    pub error_message: Option<String>,
    pub trusted_keys: Vec<String>,
}

/// The typed payload of one subject, stored in a record's `covers` field.
pub trait SubjectPayload: Serialize + DeserializeOwned + Any + Send + Sync {
    const SUBJECT: &str;
}

/// A stamp's subject name and JSON payload, which is parsed on first use.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "RawStampPayload", into = "RawStampPayload")]
pub struct StampPayload {
    kind: String,
    /// Stored as text, which takes a tenth of the memory of a parsed value.
    json: Arc<str>,
    parsed: OnceLock<Option<Arc<dyn Any + Send + Sync>>>,
}

#[derive(Serialize, Deserialize)]
struct RawStampPayload {
    subject: String,
    #[serde(default)]
    #[serde(rename = "covers")]
    payload: Value,
}

impl StampPayload {
    /// Serializes the typed `payload`.
    pub fn from_subject<T: SubjectPayload>(payload: &T) -> Self {
        RawStampPayload { subject: T::SUBJECT.to_owned(), payload: serde_json::json!(payload) }
            .into()
    }

    /// Returns the subject's name.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Returns the payload as `T`, or `None` for another subject or a newer version's shape.
    pub fn downcast<T: SubjectPayload>(&self) -> Option<&T> {
        if self.kind != T::SUBJECT {
            return None;
        }
        let parse = || Some(Arc::new(serde_json::from_str::<T>(&self.json).ok()?) as _);
        self.parsed.get_or_init(parse).as_ref()?.downcast_ref()
    }
}

impl PartialEq for StampPayload {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.json == other.json
    }
}

impl From<RawStampPayload> for StampPayload {
    fn from(RawStampPayload { subject, mut payload }: RawStampPayload) -> Self {
        payload.sort_all_objects();
        Self { kind: subject, json: payload.to_string().into(), parsed: OnceLock::new() }
    }
}

impl From<StampPayload> for RawStampPayload {
    fn from(payload: StampPayload) -> Self {
        // `json` was serialized from a value, so parsing cannot fail.
        Self {
            subject: payload.kind,
            payload: serde_json::from_str(&payload.json).unwrap_or_default(),
        }
    }
}
