//! Lists the lines that each of the latest commits added and removed.

use std::collections::HashMap;

use super::object_id::{Commit, ObjectId};
use super::subprocess::Git;
use crate::error::Result;
use crate::guardrails::rule::ChangedLines;

/// Custom line prefixes, because file content can look like any of git's headers.
const COMMIT_MARKER: char = '\u{1}';
const ADDED_MARKER: char = '\u{2}';
const REMOVED_MARKER: char = '\u{3}';

impl Git {
    /// Returns the latest `max_count` commits with their changed lines, newest first. Merges and
    /// files over 1 MB have no lines.
    pub fn list_commit_patches(
        &self,
        head: &ObjectId,
        max_count: usize,
    ) -> Result<Vec<(Commit, Vec<ChangedLines>)>> {
        let options = format!(
            "-c core.bigFileThreshold=1m log --max-count={max_count} -U0 --inter-hunk-context=0 \
             --format={COMMIT_MARKER}%H --no-prefix --no-ext-diff --no-textconv --no-diff-merges \
             --find-renames=100% --output-indicator-new={ADDED_MARKER} --output-indicator-old={REMOVED_MARKER} \
             {} --",
            head.0
        );
        let patches = self.run_for_bytes(&options.split(' ').collect::<Vec<_>>(), &[])?;
        let mut lines_by_commit = parse_commit_patches(&String::from_utf8_lossy(&patches));

        let attach_lines = |commit: Commit| {
            let lines = lines_by_commit.remove(&commit.id.0).unwrap_or_default();
            (commit, lines)
        };
        Ok(self.list_recent_commits(head, max_count)?.into_iter().map(attach_lines).collect())
    }
}

fn parse_commit_patches(patches: &str) -> HashMap<String, Vec<ChangedLines>> {
    let mut commits: Vec<(String, Vec<ChangedLines>)> = Vec::new();
    let parse_path = |header: &str| header.trim_end_matches('\t').trim_matches('"').to_owned();

    for line in patches.split_inclusive('\n') {
        if let Some(id) = line.strip_prefix(COMMIT_MARKER) {
            commits.push((id.trim().to_owned(), Vec::new()));
        }
        let Some((_, files)) = commits.last_mut() else { continue };
        if let Some(old_header) = line.trim_end_matches('\n').strip_prefix("--- ") {
            files.push(ChangedLines { path: parse_path(old_header), ..ChangedLines::default() });
        }
        let Some(file) = files.last_mut() else { continue };

        if let Some(added) = line.strip_prefix(ADDED_MARKER) {
            file.added += added;
        } else if let Some(removed) = line.strip_prefix(REMOVED_MARKER) {
            file.removed += removed;
        } else if let Some(new_header) = line.trim_end_matches('\n').strip_prefix("+++ ")
            && new_header != "/dev/null"
        {
            file.path = parse_path(new_header);
        }
    }
    commits.into_iter().collect()
}
