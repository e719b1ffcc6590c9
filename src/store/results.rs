//! Stores check results. Starting a run invalidates the previous pass, even if the run never ends.

use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, Mutex};

use super::document::JsonDocument;
use super::local::{LocalStore, prune_oldest_files};
use crate::checks::definition::{CheckOutcome, CheckResult, StaleReason};
use crate::error::Result;
use crate::fs::compute_stat_signature;
use crate::git::manifest::TreeManifest;
use crate::test_runners::test_result::TestRun;
use crate::util::digest::Digest;

const MAX_STORED_TREES: usize = 12;
/// There is one result per distinct command. Dropping one only makes its feature unverified.
const MAX_STORED_RESULTS: usize = 20_000;
/// Older results retain their outcome but not their output, which dominates the file size.
const MAX_STORED_OUTPUTS: usize = 100;

/// The hashes of the results that this process produced.
static OBSERVED_RESULTS: LazyLock<Mutex<HashSet<Digest>>> = LazyLock::new(Mutex::default);

impl LocalStore {
    /// Returns the stored results, marking those that this process produced as observed.
    pub fn load_results(&self) -> Result<Vec<CheckResult>> {
        let mut results = self.read_merged_results()?;
        if results.is_empty()
            && let Some(corruption_error) = self.results_document().detect_corruption()
        {
            return Err(corruption_error);
        }

        if let Ok(observed_hashes) = OBSERVED_RESULTS.lock()
            && !observed_hashes.is_empty()
        {
            for result in &mut results {
                result.is_observed = observed_hashes.contains(&hash_run_result(result));
            }
        }
        Ok(results)
    }

    /// Returns a signature that changes with each run, and is empty before the first run.
    pub fn results_signature(&self) -> String {
        compute_stat_signature(&self.directory.join("results.json"))
    }

    /// Returns each feature's latest pass in any worktree. These show only that `verify` was used,
    /// and say nothing about this work tree.
    pub fn load_shared_passes(&self) -> Result<Vec<CheckResult>> {
        self.shared_passes_document().map_or(Ok(Vec::new()), |passes| passes.read_or_default())
    }

    /// Marks the previous pass of the check as superseded, in case the result of `run` is never
    /// written. Returns the previous result.
    pub fn begin_run(&self, run: &CheckResult) -> Result<Option<CheckResult>> {
        let previous =
            self.read_merged_results()?.into_iter().find(|stored| is_same_check(stored, run));
        let has_pass = |stored: &&CheckResult| {
            stored.outcome == CheckOutcome::Pass || stored.test_run_digest.is_some()
        };
        if let Some(pass) = previous.as_ref().filter(has_pass) {
            self.save_result(&CheckResult {
                stale_reason: Some(StaleReason::Superseded),
                ..pass.clone()
            })?;
        }
        Ok(previous)
    }

    /// Stores `result` with its `tests` and the `manifest` of the checked tree, from which files
    /// that change later can be listed.
    pub fn save_completed_run(
        &self,
        result: &mut CheckResult,
        manifest: &TreeManifest,
        tests: Option<&TestRun>,
    ) -> Result<()> {
        let lock = self.results_document().lock()?;
        result.test_run_digest = tests.map(|run| self.save_test_run(run)).transpose()?;
        if let Ok(mut observed_hashes) = OBSERVED_RESULTS.lock() {
            observed_hashes.insert(hash_run_result(result));
        }
        self.prune_test_runs(&self.replace_result(result)?);
        drop(lock);

        self.tree_manifest(&result.fingerprint).write(manifest)?;
        prune_oldest_files(&self.directory.join("trees"), MAX_STORED_TREES);

        // If the git directory is read-only, a new worktree only has to verify again.
        if let Some(shared) = self.shared_passes_document().filter(|_| result.feature.is_some()) {
            _ = shared.update(|passes| {
                passes.retain(|stored| !is_same_check(stored, result));
                if result.outcome == CheckOutcome::Pass {
                    passes.push(CheckResult {
                        stale_reason: Some(StaleReason::OtherWorktree),
                        test_run_digest: None,
                        output: String::new(),
                        ..result.clone()
                    });
                }
                passes.drain(..passes.len().saturating_sub(MAX_STORED_RESULTS));
            });
        }
        Ok(())
    }

    /// Stores `result`, replacing the previous result of the same check.
    pub fn save_result(&self, result: &CheckResult) -> Result<()> {
        let _lock = self.results_document().lock()?;
        self.replace_result(result).map(drop)
    }

    /// Replaces the previous result of the same check, and returns all stored results.
    fn replace_result(&self, result: &CheckResult) -> Result<Vec<CheckResult>> {
        let mut results = self.read_merged_results()?;
        results.retain(|stored| !is_same_check(stored, result));
        results.push(result.clone());
        results.drain(..results.len().saturating_sub(MAX_STORED_RESULTS));
        for stored in results.iter_mut().rev().skip(MAX_STORED_OUTPUTS) {
            stored.output.clear();
        }
        self.results_document().write(&results)?;
        Ok(results)
    }

    /// Merges the primary and backup results. The backup may be outdated, so results restored from
    /// it are marked stale: their failures count, but their passes do not.
    fn read_merged_results(&self) -> Result<Vec<CheckResult>> {
        let document = self.results_document();
        let mut results = document.read_primary()?.unwrap_or_default();

        // A stash or a restored backup can also reinstate an older primary file.
        let primary_timestamps: HashMap<_, _> =
            results.iter().map(|result| (get_check_key(result), result.timestamp)).collect();
        let mut newer_results = document.read_backup()?.unwrap_or_default();
        newer_results.retain(|backup| {
            primary_timestamps
                .get(&get_check_key(backup))
                .is_none_or(|timestamp| backup.timestamp > *timestamp)
        });

        let replaced_keys: HashSet<_> = newer_results.iter().map(get_check_key).collect();
        results.retain(|result| !replaced_keys.contains(&get_check_key(result)));
        results.extend(
            newer_results
                .into_iter()
                .map(|result| CheckResult { stale_reason: Some(StaleReason::Restored), ..result }),
        );
        Ok(results)
    }

    /// Writes the merged results to the backup copy.
    pub(super) fn sync_results_backup(&self) -> Result<()> {
        let document = self.results_document();
        let _lock = document.lock()?;
        document.write_backup(&self.read_merged_results()?)
    }

    fn shared_passes_document(&self) -> Option<JsonDocument<Vec<CheckResult>>> {
        self.shared_directory
            .as_ref()
            .map(|directory| JsonDocument::new_in_git_directory(directory.join("passes.json")))
    }
}

fn get_check_key(result: &CheckResult) -> (&Digest, Option<&String>) {
    (&result.key, result.feature.as_ref().map(|(_, feature_ref)| &feature_ref.id))
}

fn is_same_check(left: &CheckResult, right: &CheckResult) -> bool {
    get_check_key(left) == get_check_key(right)
}

fn hash_run_result(result: &CheckResult) -> Digest {
    Digest::from_bytes(
        serde_json::json!(CheckResult { output: String::new(), ..result.clone() }).to_string(),
    )
}
