//! Removes secrets from a local store that an earlier release wrote, and makes it private.
//!
//! Documents are edited as JSON, so that all other fields are preserved. Each step is idempotent,
//! so the next migration completes an interrupted one.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::STORE_FORMAT_VERSION;
use super::local::LocalStore;
use crate::error::Result;
use crate::fs::private::{PRIVATE_FILE_MODE, restrict_permissions};
use crate::fs::{
    SizeLimit, build_io_error, list_directory, lock_directory, read_bytes, read_utf8,
    write_private, write_with_mode,
};
use crate::proof::attribution::feature_commits::WorkRecord;
use crate::secrets::credential_files::is_credential_file;
use crate::secrets::redaction::Redactor;
use crate::util::digest::Digest;

/// Marks a directory of a store as migrated.
const MARKER_FILE: &str = "private.json";

/// The documents that contain runner output, test names or text written by the agent.
const TEXT_DOCUMENTS: &[&str] = &[
    "results.json",
    "passes.json",
    "earned.json",
    "culprits.json",
    "requests.json",
    "claims.json",
    "work.json",
];
/// The fields that contain such text. Titles, commands and paths are identifiers, so are exempt.
const TEXT_FIELDS: &[&str] = &[
    "output", "detail", "warnings", "name", "message", "declares", "breakage", "text", "why",
    "patterns", "quote", "next",
];

/// Returns whether `directory` exists and has not been migrated.
pub fn needs_migration(directory: &Path) -> bool {
    !directory.join(MARKER_FILE).exists() && directory.is_dir()
}

/// Records that `directory` has been migrated.
pub fn mark_migrated(directory: &Path) -> Result<()> {
    write_private(&directory.join(MARKER_FILE), "{\"format\":1,\"data\":true}\n")
}

/// Rewrites stored documents without their secrets.
pub struct DocumentRedactor<'a> {
    redactor: &'a Redactor,
    /// The new content of each attachment and test run that changed, by its old digest.
    replacements: HashMap<String, Vec<u8>>,
}

impl<'a> DocumentRedactor<'a> {
    /// Creates a document redactor that uses `redactor`.
    pub fn new(redactor: &'a Redactor) -> Self {
        Self { redactor, replacements: HashMap::new() }
    }

    /// Redacts the document at `path`. The caller holds the lock on its directory.
    pub fn redact_file(&self, path: &Path) -> Result<()> {
        let Some(mut document) = read_json(path)? else { return Ok(()) };
        if !self.redact_value(&mut document) {
            return Ok(());
        }
        write_with_mode(path, document.to_string() + "\n", PRIVATE_FILE_MODE)
    }

    /// Redacts the text fields below `value`, and returns whether any changed.
    fn redact_value(&self, value: &mut Value) -> bool {
        let mut has_changed = false;
        match value {
            Value::Array(items) => {
                for item in items {
                    has_changed |= self.redact_value(item);
                }
            }
            Value::Object(fields) => {
                let digest = fields.get("sha256").and_then(Value::as_str);
                if let Some(content) = digest.and_then(|digest| self.replacements.get(digest)) {
                    fields.insert("bytes".into(), content.len().into());
                }
                for (name, field) in fields {
                    has_changed |= match TEXT_FIELDS.contains(&name.as_str()) {
                        true => self.redactor.redact_json(field),
                        false => self.redact_value(field),
                    };
                }
            }
            Value::String(digest) => {
                if let Some(content) = self.replacements.get(digest) {
                    *digest = Digest::from_bytes(content).as_str().to_owned();
                    has_changed = true;
                }
            }
            _ => {}
        }
        has_changed
    }
}

/// Returns `None` for a document that is absent, corrupt, a symlink or in another format.
fn read_json(path: &Path) -> Result<Option<Value>> {
    let text = if path.is_symlink() { None } else { read_utf8(path, SizeLimit::STORE)? };
    let document = text.and_then(|text| serde_json::from_str::<Value>(&text).ok());
    Ok(document.filter(|document| document["format"] == STORE_FORMAT_VERSION))
}

impl LocalStore {
    /// Returns the store's existing directories: the work tree's, and those in git's directory.
    pub fn list_directories(&self) -> Vec<&PathBuf> {
        let mut directories: Vec<_> = [&self.directory]
            .into_iter()
            .chain(&self.backup_directory)
            .chain(&self.shared_directory)
            .collect();
        directories.dedup();
        directories.retain(|directory| is_real_directory(directory));
        directories
    }

    /// Migrates `directory`, one of [`Self::list_directories`].
    ///
    /// `redact_content` redacts an attachment's bytes.
    pub fn migrate_directory(
        &self,
        directory: &Path,
        redactor: &Redactor,
        redact_content: impl Fn(Vec<u8>) -> Vec<u8>,
    ) -> Result<()> {
        // A swept file gets its mode back when it is restored.
        let restrict_result = restrict_permissions(directory, Some(&self.trash_directory()));
        // Writers lock the work tree's directory for the backup too.
        let is_locked_separately =
            directory != self.directory && is_real_directory(&self.directory);
        let _primary_lock =
            is_locked_separately.then(|| lock_directory(&self.directory)).transpose()?;
        let _lock = lock_directory(directory)?;

        let mut documents = DocumentRedactor::new(redactor);
        let mut obsolete = redact_runs(&directory.join("runs"), &mut documents)?;
        let work_records = read_json(&directory.join("work.json"))?
            .and_then(|mut document| serde_json::from_value(document["data"].take()).ok());
        let work_records: Vec<WorkRecord> = work_records.unwrap_or_default();
        obsolete.extend(redact_copies(
            &directory.join("kept"),
            &work_records,
            &mut documents,
            redact_content,
        )?);

        for name in TEXT_DOCUMENTS {
            documents.redact_file(&directory.join(name))?;
        }
        for path in obsolete {
            fs::remove_file(&path).map_err(|error| build_io_error("remove", &path, &error))?;
        }
        restrict_result.map_err(|error| build_io_error("restrict access to", directory, &error))?;
        mark_migrated(directory)
    }
}

/// Rejects symlinks, which the agent could create to redirect the migration to other files.
fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

fn list_files(directory: &Path) -> Vec<String> {
    if is_real_directory(directory) { list_directory(directory) } else { Vec::new() }
}

/// Stores each test run in `directory` that holds a secret under its new digest. Returns the old
/// files.
fn redact_runs(directory: &Path, documents: &mut DocumentRedactor) -> Result<Vec<PathBuf>> {
    #[derive(serde::Deserialize)]
    struct StoredRun {
        data: Box<serde_json::value::RawValue>,
    }

    let mut obsolete = Vec::new();
    for name in list_files(directory) {
        let path = directory.join(&name);
        let Some(mut document) = read_json(&path)? else { continue };
        if !documents.redact_value(&mut document) {
            continue;
        }

        // A run that was tampered with must not become valid under a new digest.
        let text = read_utf8(&path, SizeLimit::STORE)?.unwrap_or_default();
        if let Ok(StoredRun { data }) = serde_json::from_str(&text) {
            let run = document["data"].to_string();
            let new_path = directory.join(format!("{}.json", Digest::from_bytes(&run).as_str()));
            write_private(&new_path, document.to_string() + "\n")?;
            documents
                .replacements
                .insert(Digest::from_bytes(data.get()).as_str().to_owned(), run.into());
        }
        obsolete.push(path);
    }
    Ok(obsolete)
}

/// Redacts the attachments in `directory`. Returns the files to delete: the unredacted attachments
/// and the copies of credential files.
fn redact_copies(
    directory: &Path,
    work_records: &[WorkRecord],
    documents: &mut DocumentRedactor,
    redact_content: impl Fn(Vec<u8>) -> Vec<u8>,
) -> Result<Vec<PathBuf>> {
    let mut paths_by_name: HashMap<&str, HashSet<&str>> = HashMap::new();
    let intervals = work_records.iter().flat_map(|record| &record.intervals);
    let endpoints = intervals.flat_map(|interval| [&interval.from].into_iter().chain(&interval.to));
    for (path, blob) in endpoints.flat_map(|endpoint| &endpoint.uncommitted) {
        if let Some(blob) = blob {
            paths_by_name.entry(&blob.id.0).or_default().insert(path);
        }
    }
    let attachments = work_records.iter().flat_map(|record| &record.attachments);
    let attachment_names: HashMap<&str, &str> =
        attachments.map(|attachment| (attachment.sha256.as_str(), &*attachment.name)).collect();

    let mut obsolete = Vec::new();
    for name in list_files(directory) {
        let file = directory.join(&name);
        let Ok(Some(content)) = read_bytes(&file, SizeLimit::BLOB) else { continue };
        let attachment_name = attachment_names.get(name.as_str());
        let tree_paths = paths_by_name.get(name.as_str()).into_iter().flatten();
        let paths: Vec<_> = tree_paths.chain(attachment_name).collect();
        let is_obsolete = match paths.is_empty() {
            // No work record has its path, so decide by content.
            true => redact_content(content.clone()) != content,
            // Retain the copy if any non-credential file has the same content.
            false => paths.iter().all(|path| is_credential_file(path, &content)),
        };
        if is_obsolete {
            obsolete.push(file);
        } else if attachment_name.is_some() && Digest::from_bytes(&content).as_str() == name {
            let redacted = redact_content(content);
            let digest = Digest::from_bytes(&redacted);
            if digest.as_str() != name {
                write_private(&directory.join(digest.as_str()), &redacted)?;
                documents.replacements.insert(name, redacted);
                obsolete.push(file);
            }
        }
    }
    Ok(obsolete)
}
