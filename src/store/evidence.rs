//! Stores test runs, work records and blobs in the local store. All of this data is advisory.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use serde_json::value::RawValue;

use super::document::JsonDocument;
use super::local::LocalStore;
use crate::checks::definition::CheckResult;
use crate::error::Result;
use crate::fs::{SizeLimit, build_io_error, list_directory, read_bytes, write_private};
use crate::proof::attribution::feature_commits::WorkRecord;
use crate::proof::evidence::{FirstBadCommit, ProofResult};
use crate::test_runners::test_result::TestRun;
use crate::util::digest::Digest;

const TEST_RUNS_DIRECTORY: &str = "runs";
const BLOBS_DIRECTORY: &str = "kept";
const MAX_PROOF_RESULTS: usize = 2000;

/// The hashes of the proof results that this process computed.
static OBSERVED_PROOF_RESULTS: LazyLock<Mutex<HashSet<Digest>>> = LazyLock::new(Mutex::default);

impl LocalStore {
    /// Returns the test run with `digest`, or `None` if it is missing or was modified, which leaves
    /// its features unverified.
    pub fn load_test_run(&self, digest: &Digest) -> Option<TestRun> {
        let document = self.test_run_document(digest);
        let verify_digest = |result: Result<Option<Box<RawValue>>>| {
            result.ok()?.filter(|run| Digest::from_bytes(run.get()) == *digest)
        };

        let run = verify_digest(document.read_primary())
            .or_else(|| verify_digest(document.read_backup()))?;
        serde_json::from_str(run.get()).ok()
    }

    /// Stores `run` under its digest, and returns the digest.
    pub(super) fn save_test_run(&self, run: &TestRun) -> Result<Digest> {
        let run = serde_json::value::to_raw_value(run)
            .map_err(|error| build_io_error("write in", &self.directory, &error.into()))?;
        let digest = Digest::from_bytes(run.get());

        self.test_run_document(&digest).write(&run)?;
        Ok(digest)
    }

    /// Deletes the test runs that none of `results` refers to.
    pub(super) fn prune_test_runs(&self, results: &[CheckResult]) {
        let used_digests = results.iter().filter_map(|result| result.test_run_digest.as_ref());
        self.remove_unused_files(
            TEST_RUNS_DIRECTORY,
            &used_digests.map(format_run_file_name).collect(),
        );
    }

    /// Returns the run's document as raw JSON, so that a large run is hashed without parsing.
    fn test_run_document(&self, digest: &Digest) -> JsonDocument<Box<RawValue>> {
        self.document_with_backup(&format!(
            "{TEST_RUNS_DIRECTORY}/{}",
            format_run_file_name(digest)
        ))
    }

    /// Returns the document of the work records.
    pub fn work_records(&self) -> JsonDocument<Vec<WorkRecord>> {
        self.document_with_backup("work.json")
    }

    /// Returns the stored proof results, marking those that this process computed as observed.
    pub fn load_proof_results(&self) -> Result<Vec<ProofResult>> {
        let mut results = self.proof_results_document().read_or_default()?;
        if let Some(observed_hashes) =
            OBSERVED_PROOF_RESULTS.lock().ok().filter(|observed_hashes| !observed_hashes.is_empty())
        {
            for result in &mut results {
                result.is_observed = observed_hashes.contains(&hash_serialized(result));
            }
        }
        Ok(results)
    }

    /// Stores `result`, replacing the previous result for its feature.
    pub fn save_proof_result(&self, result: &ProofResult) -> Result<()> {
        if let Some(mut observed_hashes) =
            OBSERVED_PROOF_RESULTS.lock().ok().filter(|_| result.is_observed)
        {
            observed_hashes.insert(hash_serialized(result));
        }

        self.proof_results_document().update(|results| {
            results.retain(|stored| stored.feature != result.feature);
            results.push(result.clone());
            results.drain(..results.len().saturating_sub(MAX_PROOF_RESULTS));
        })
    }

    fn proof_results_document(&self) -> JsonDocument<Vec<ProofResult>> {
        self.document_with_backup("earned.json")
    }

    /// Returns the document of the first bad commits.
    pub fn first_bad_commits(&self) -> JsonDocument<Vec<FirstBadCommit>> {
        self.document_with_backup("culprits.json")
    }

    /// Stores an attachment, or a file that git has no copy of. `name` is a hash of `bytes`.
    pub fn save_blob(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.create_directory()?;
        let mut copy_paths = self
            .primary_and_backup_paths(BLOBS_DIRECTORY)
            .map(|directory| directory.join(sanitize_hash(name)));
        copy_paths.next().map_or(Ok(()), |primary_path| write_private(&primary_path, bytes))?;

        // A client's sandbox may make the git directory read-only.
        copy_paths.for_each(|backup_path| _ = write_private(&backup_path, bytes));
        Ok(())
    }

    /// Returns the first copy of the blob `name` that exists and satisfies `is_valid`.
    pub fn load_blob(&self, name: &str, is_valid: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        let read_copy = |directory: PathBuf| {
            read_bytes(&directory.join(sanitize_hash(name)), SizeLimit::BLOB).ok()?
        };
        self.primary_and_backup_paths(BLOBS_DIRECTORY)
            .filter_map(read_copy)
            .find(|bytes| is_valid(bytes))
    }

    /// Deletes all blobs except those in `names`.
    pub fn prune_blobs(&self, names: &HashSet<String>) {
        self.remove_unused_files(BLOBS_DIRECTORY, names);
    }

    fn primary_and_backup_paths(&self, name: &'static str) -> impl Iterator<Item = PathBuf> {
        std::iter::once(&self.directory)
            .chain(&self.backup_directory)
            .map(move |store_directory| store_directory.join(name))
    }

    fn remove_unused_files(&self, subdirectory: &'static str, used_names: &HashSet<String>) {
        for directory in
            self.primary_and_backup_paths(subdirectory).filter(|directory| !directory.is_symlink())
        {
            let is_unused = |name: &&String| !used_names.contains(*name) && !name.starts_with('.');
            for name in list_directory(&directory).iter().filter(is_unused) {
                _ = std::fs::remove_file(directory.join(name));
            }
        }
    }
}

fn format_run_file_name(digest: &Digest) -> String {
    format!("{}.json", sanitize_hash(digest.as_str()))
}

/// Removes non-hex characters, because a hash read from a store could contain a path.
fn sanitize_hash(hash: &str) -> String {
    hash.chars().filter(char::is_ascii_hexdigit).collect()
}

fn hash_serialized(value: &impl serde::Serialize) -> Digest {
    // Serialization cannot fail, because these types have only string keys.
    Digest::from_bytes(serde_json::to_vec(value).unwrap_or_default())
}
