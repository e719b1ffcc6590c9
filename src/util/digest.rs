//! Content hashes.

use base16ct::lower::encode_string;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// A SHA-256 hash in lower-case hex.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// Hashes `bytes`.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(encode_string(&Sha256::digest(bytes)))
    }

    /// Hashes `parts`, each prefixed with its length so that part boundaries affect the result.
    pub fn from_parts<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_be_bytes());
            hasher.update(part);
        }
        Self(encode_string(&hasher.finalize()))
    }

    /// Hashes the concatenation of `parts`.
    pub fn from_concatenated<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        Self(encode_string(&parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize()))
    }

    /// Returns the full hex string.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the first 12 hex digits.
    pub fn as_short_str(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }
}
