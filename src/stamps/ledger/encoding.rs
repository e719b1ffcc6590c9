//! Encodes, signs and verifies ledger records: one per line, signed over canonical JSON.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use ssh_key::{PublicKey, SshSig};

use super::SIGNATURE_NAMESPACE;
use super::key::StampSigner;
use crate::error::{Error, Result};
use crate::stamps::record::{InvalidLine, LedgerRecord, RECORD_FORMAT_VERSION, RecordError, Stamp};
use crate::util::digest::Digest;
use crate::util::text;

/// Serializes `value` with sorted keys and no whitespace, as `jq -cjS` does.
fn to_canonical_json(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string().replace('\x7f', "\\u007f")
}

/// Signs `stamp` with `signer`, and verifies the resulting record before returning it.
pub fn sign_stamp(stamp: &Stamp, signer: &StampSigner) -> Result<LedgerRecord> {
    let build_error = |reason: String| {
        Error::refused(
            format!("the new record is not sound: {reason}"),
            "Nothing was written. Check the key with `ssh-keygen -y`.",
        )
    };
    let mut value = serde_json::to_value(stamp).map_err(|error| build_error(error.to_string()))?;
    value["signature"] = signer.sign(to_canonical_json(&value).as_bytes())?.into();
    verify_record_line(&to_canonical_json(&value)).map_err(|error| build_error(error.to_string()))
}

fn verify_record_line(line: &str) -> Result<LedgerRecord, RecordError> {
    if text::is_conflict_marker(line) {
        return Err(RecordError::ConflictMarker);
    }

    let to_record_error = |error: serde_json::Error| match error.to_string() {
        message if message.starts_with("recursion") => {
            RecordError::Malformed("nested deeper than the limit of 128 levels".into())
        }
        message => RecordError::Malformed(message.replace(" at line 1 ", " at ")),
    };
    let mut value: Value = serde_json::from_str(line).map_err(to_record_error)?;

    // Every released format version keeps a parser.
    let parse_stamp: fn(&Value) -> serde_json::Result<Stamp> =
        match value.get("format").and_then(Value::as_u64) {
            Some(1) => |value| Stamp::deserialize(value),
            Some(format) if format > RECORD_FORMAT_VERSION => {
                return Err(RecordError::NewerFormat(format));
            }
            _ => return Err(RecordError::Malformed("no format".into())),
        };

    let line = to_canonical_json(&value);
    let signature = value.as_object_mut().and_then(|fields| fields.remove("signature"));
    let stamp = parse_stamp(&value).map_err(to_record_error)?;
    let signed_json = to_canonical_json(&value);
    // An unparsable signature or key counts as a failed verification.
    let signature =
        signature.as_ref().and_then(Value::as_str).and_then(|pem| SshSig::from_pem(pem).ok());
    let key = PublicKey::from_openssh(&stamp.key).ok();

    match key
        .zip(signature)
        .map(|(key, signature)| key.verify(SIGNATURE_NAMESPACE, signed_json.as_bytes(), &signature))
    {
        Some(Ok(())) => Ok(LedgerRecord { id: Digest::from_bytes(signed_json), stamp, line }),
        _ => Err(RecordError::InvalidSignature),
    }
}

/// Parses ledgers, caching which lines have a valid signature. Key trust is never cached.
#[derive(Default)]
pub struct RecordVerifier {
    cache: HashMap<String, Arc<LedgerRecord>>,
}

impl RecordVerifier {
    fn verify_cached(&mut self, line: &str) -> Result<Arc<LedgerRecord>, RecordError> {
        if let Some(record) = self.cache.get(line) {
            return Ok(record.clone());
        }

        let record = Arc::new(verify_record_line(line)?);
        self.cache.insert(line.to_owned(), record.clone());
        Ok(record)
    }

    /// Parses `text` into the valid records for `project` that are signed by one of `trusted_keys`,
    /// and the invalid lines.
    pub fn parse_ledger(
        &mut self,
        text: &str,
        project: Option<&str>,
        trusted_keys: &[String],
    ) -> (Vec<Arc<LedgerRecord>>, Vec<InvalidLine>) {
        let mut records = Vec::new();
        let mut invalid_lines = Vec::new();
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate();

        for (index, line) in lines.filter(|(_, line)| !line.is_empty()) {
            let error = match self.verify_cached(line) {
                Ok(record) if Some(record.stamp.project.as_str()) != project => {
                    RecordError::OtherProject
                }
                Ok(record) if !trusted_keys.contains(&record.stamp.key) => {
                    RecordError::UntrustedKey {
                        signer: record.stamp.signer.clone(),
                        key: record.stamp.key.clone(),
                    }
                }
                Ok(record) => {
                    records.push(record);
                    continue;
                }
                Err(error) => error,
            };
            invalid_lines.push(InvalidLine {
                line_number: index + 1,
                text: line.to_owned(),
                error,
            });
        }

        (records, invalid_lines)
    }
}
