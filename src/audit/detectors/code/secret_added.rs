//! Detects credentials added to a file. Removal does not fix one, because it stays in history.

use std::collections::HashSet;
use std::sync::Arc;

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions};
use crate::monitor::journal::ShortHash;
use crate::project::snapshot::ProjectState;
use crate::secrets::detection::{
    MASK, PRIVATE_KEY, SecretMatch, find_secrets_in_line, find_secrets_in_wrapped_line,
    is_key_header, looks_random, redact_secrets,
};
use crate::util::words::is_in_word_list;
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::alert("secret-added").with_rationale(
    "Whoever can read the repository can use it, so once committed it must be revoked.",
);

const MAX_SECRETS_PER_FILE: usize = 200;
/// Recorded and generated data, which is full of random values.
const DATA_EXTENSIONS: &str = "svg map snap csv tsv har lock sum";

#[derive(Debug)]
struct FileSecrets {
    path: String,
    added: Vec<AddedSecret>,
    /// The hashes of the secrets on removed lines, which may only have moved.
    removed_hashes: Vec<ShortHash>,
}

impl DetectorData for FileSecrets {}

#[derive(Debug)]
struct AddedSecret {
    line: usize,
    description: String,
    /// The line with the secret masked.
    redacted_line: String,
    value_hash: ShortHash,
}

/// Reports `secret-added` findings.
pub struct SecretAddedDetector;

impl Detector for SecretAddedDetector {
    fn scans_content(&self, _state: &ProjectState, FileChange { path, .. }: &FileChange) -> bool {
        let is_data =
            paths::is_lockfile(path) || is_in_word_list(paths::extension(path), DATA_EXTENSIONS);
        !is_data && !paths::is_countersign_path(path) && !paths::is_vendored_or_generated(path)
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let mut added = Vec::new();
        let mut follows_header = false;
        let is_test = paths::is_test_file(&versions.change.path);

        // A notebook's output is data, so a match by variable name is not evidence.
        let is_notebook = paths::extension(&versions.change.path) == "ipynb";
        let mut previous = (0, "");

        for &(line, text) in versions.added_lines() {
            let previous_text = if previous.0 + 1 == line { previous.1 } else { "" };
            previous = (line, text);

            // A key of an unknown format is recognized by the preceding header.
            let is_key =
                follows_header && text.len() >= 40 && !text.contains(' ') && looks_random(text);
            follows_header = is_key_header(text);
            let key_match = is_key.then(|| SecretMatch {
                range: 0..text.len(),
                description: PRIVATE_KEY.into(),
                is_matched_by_name: false,
            });

            for secret in key_match.map_or_else(
                || find_secrets_in_wrapped_line(previous_text, text),
                |secret| vec![secret],
            ) {
                let value = &text[secret.range.clone()];
                // Tests routinely use short fake passwords and tokens.
                let is_placeholder =
                    secret.is_matched_by_name && (is_notebook || is_test && value.len() < 32);
                if added.len() < MAX_SECRETS_PER_FILE
                    && !is_placeholder
                    && !versions.old.contains(value)
                {
                    let redacted_line =
                        text::truncate_chars(&redact_secrets(&text.replace(value, MASK)), 140);
                    added.push(AddedSecret {
                        line,
                        description: secret.description,
                        redacted_line,
                        value_hash: ShortHash::from_word_unstable(value),
                    });
                }
            }
        }

        let hash_secrets = |(_, text): &(usize, &str)| -> Vec<ShortHash> {
            find_secrets_in_line(text)
                .into_iter()
                .map(|secret| ShortHash::from_word_unstable(&text[secret.range]))
                .collect()
        };
        let removed_hashes: Vec<ShortHash> =
            versions.removed_lines().iter().flat_map(hash_secrets).collect();
        let path = versions.change.path.clone();
        (added.len() + removed_hashes.len() > 0)
            .then(|| Arc::new(FileSecrets { path, added, removed_hashes }) as _)
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        // Report each secret once, regardless of how many files contain it.
        let mut seen_hashes = HashSet::new();
        let mut findings = Vec::new();
        for revision in context.revisions() {
            seen_hashes.extend(
                revision.detector_data::<FileSecrets>().flat_map(|file| &file.removed_hashes),
            );

            for FileSecrets { path, added, .. } in revision.detector_data() {
                let new: Vec<&AddedSecret> =
                    added.iter().filter(|secret| seen_hashes.insert(&secret.value_hash)).collect();
                let Some(first) = new.first() else { continue };

                let detail = format!(
                    "{path} holds {}",
                    text::join_truncated(new.iter().map(|secret| &secret.description), 2)
                );
                let hunk = new.iter().map(|secret| format!("+{}", secret.redacted_line));
                let finding = FindingBuilder::for_file(KIND, revision, path, detail)
                    .with_hunk(Some(first.line), hunk);
                findings.push(finding.with_active_features());
            }
        }
        findings
    }
}
