//! Finds and reads the JUnit XML files that match a check step's `report` pattern.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::junit::parse_junit_report;
use super::sources::SourceLocator;
use super::task_cache::GRADLE_FIX;
use super::test_result::ParsedTestResults;
use crate::checks::definition::CheckStep;
use crate::fs::decode::decode_text;
use crate::fs::{SizeLimit, compute_stat_signature, read_bytes};
use crate::util::text;

/// The report files of one check step, with their state before the run.
pub struct JunitFiles {
    directory: PathBuf,
    pattern: String,
    /// Each file's stat signature before the run. A file with an unchanged signature is stale.
    initial_signatures: BTreeMap<PathBuf, String>,
    /// Gradle keeps the report of a task that it skips, and prints nothing under `--quiet`.
    is_gradle: bool,
}

impl JunitFiles {
    /// Records the existing reports of `step`. Returns `None` if it has no report path.
    pub fn snapshot_before_run(root: &Path, step: &CheckStep) -> Option<Self> {
        let directory = root.join(&step.cwd);
        let pattern = step.report_path.clone()?;
        let is_gradle = step.command.contains("gradle") || pattern.contains("build/test-results");
        Some(Self {
            initial_signatures: collect_stat_signatures(&directory, &pattern),
            directory,
            pattern,
            is_gradle,
        })
    }

    /// Parses the reports that the run wrote, and flags stale or missing ones.
    pub fn read_after_run(self, sources: &SourceLocator) -> ParsedTestResults {
        let (stale, fresh): (Vec<_>, Vec<_>) =
            collect_stat_signatures(&self.directory, &self.pattern).into_iter().partition(
                |(file, signature)| self.initial_signatures.get(file) == Some(signature),
            );
        let stale_names =
            text::join_truncated(stale.iter().map(|(file, _)| self.display_path(file)), 3);
        let stale_message = format!("the report {stale_names} is older than the run");

        let fresh_results = fresh.iter().map(|(file, _)| self.read_report(file, sources));
        match fresh_results.reduce(ParsedTestResults::merge) {
            None if stale.is_empty() => {
                ParsedTestResults::from_problem(format!("it wrote no report {}", self.pattern))
            }
            None if self.is_gradle => {
                ParsedTestResults::from_problem(format!("{stale_message}; to rerun, {GRADLE_FIX}"))
            }
            None => ParsedTestResults::from_problem(stale_message),
            Some(results) if stale.is_empty() => results,
            Some(results) => ParsedTestResults {
                warnings: vec![format!("{stale_message}, and is not counted")],
                ..results
            },
        }
    }

    fn read_report(&self, file: &Path, sources: &SourceLocator) -> ParsedTestResults {
        let results = read_bytes(file, SizeLimit::REPORT)
            .map_err(|error| format!("cannot be read: {error}"))
            .and_then(|bytes| {
                parse_junit_report(&decode_text(&bytes.unwrap_or_default()), sources)
            });
        results.unwrap_or_else(|reason| {
            ParsedTestResults::from_problem(format!(
                "the report {} {reason}",
                self.display_path(file)
            ))
        })
    }

    fn display_path(&self, file: &Path) -> String {
        file.strip_prefix(&self.directory).unwrap_or(file).to_string_lossy().into_owned()
    }
}

fn collect_stat_signatures(directory: &Path, pattern: &str) -> BTreeMap<PathBuf, String> {
    let add_signature = |file: PathBuf| (file.clone(), compute_stat_signature(&file));
    expand_report_glob(directory, pattern).into_iter().map(add_signature).collect()
}

fn expand_report_glob(directory: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some(wildcard_index) = pattern.find(['*', '?', '[', '{']) else {
        return Some(directory.join(pattern)).filter(|file| file.exists()).into_iter().collect();
    };

    // Search only below the pattern's literal prefix.
    let (literal_prefix, rest) =
        pattern.split_at(pattern[..wildcard_index].rfind('/').map_or(0, |index| index + 1));
    let search_root = directory.join(literal_prefix);
    let depth = (!rest.contains("**")).then(|| rest.split('/').count());
    // Config validation rejects an invalid glob.
    let Ok(glob) = globset::GlobBuilder::new(rest).literal_separator(true).build() else {
        return Vec::new();
    };

    let glob = glob.compile_matcher();
    let walk = ignore::WalkBuilder::new(&search_root)
        .standard_filters(false)
        .max_depth(depth)
        .filter_entry(|entry| {
            ![".git", "node_modules"].iter().any(|name| entry.file_name() == *name)
        })
        .build();
    let files = walk.flatten().map(ignore::DirEntry::into_path).filter(|path| !path.is_dir());
    files
        .filter(|file| file.strip_prefix(&search_root).is_ok_and(|rest| glob.is_match(rest)))
        .collect()
}
