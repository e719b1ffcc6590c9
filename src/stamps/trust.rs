//! Manages which teammates' keys the reviewer trusts in this repository.

use super::ledger::key::compute_key_fingerprint;
use super::ledger::loader::load_trusted_keys;
use super::ledger::signers::parse_signers;
use crate::error::Result;
use crate::fs::{SizeLimit, read_text};
use crate::project::workspace::Workspace;
use crate::util::paths::SIGNERS_FILE;

/// A teammate's public key, with its name and fingerprint.
#[derive(Clone, Debug)]
pub struct TeammateKey {
    pub name: String,
    pub key: String,
    pub fingerprint: String,
}

/// Returns the keys in the signers file that the reviewer does not trust.
pub fn list_untrusted_keys(workspace: &Workspace) -> Result<Vec<TeammateKey>> {
    let trusted_keys = load_trusted_keys(
        workspace,
        &workspace.reviewer_store.repository_settings().read_or_default()?,
    );
    let signers = parse_signers(
        &read_text(&workspace.join_path(SIGNERS_FILE), SizeLimit::CONFIG)?.unwrap_or_default(),
    );
    Ok(signers
        .into_iter()
        .filter(|(_, key)| !trusted_keys.contains(key))
        .map(|(name, key)| build_teammate_key(name, key))
        .collect())
}

/// Returns the teammates' keys that the reviewer trusts in this repository.
pub fn list_trusted_teammates(workspace: &Workspace) -> Result<Vec<TeammateKey>> {
    Ok(workspace
        .reviewer_store
        .repository_settings()
        .read_or_default()?
        .trusted_keys
        .into_iter()
        .map(|(key, name)| build_teammate_key(name, key))
        .collect())
}

fn build_teammate_key(name: String, key: String) -> TeammateKey {
    TeammateKey { fingerprint: compute_key_fingerprint(&key).unwrap_or_default(), name, key }
}

/// Adds the key of `teammate` to the repository's trusted keys, or removes it.
pub fn set_key_trust(
    workspace: &Workspace,
    teammate: &TeammateKey,
    is_trusted: bool,
) -> Result<()> {
    workspace.reviewer_store.repository_settings().update(|repository| {
        if is_trusted {
            repository.trusted_keys.insert(teammate.key.clone(), teammate.name.clone());
        } else {
            repository.trusted_keys.remove(&teammate.key);
        }
    })
}
