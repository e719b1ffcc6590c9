//! Finds the added lines that no test executed, from the lcov file of the latest run.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use similar::TextDiff;

use super::definition::CheckId;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::history::diff::{DiffLineKind, FileDiff};
use crate::project::snapshot::ProjectSnapshot;
use crate::project::workspace::Workspace;
use crate::quality::metrics::Ratio;
use crate::secrets::detection::redact_secrets;
use crate::util::paths;

/// By path and line number: whether each executable line was executed.
type LineCoverage = HashMap<String, HashMap<usize, bool>>;

/// Marks the uncovered added lines in `files`, if coverage exists for the work tree.
pub fn mark_uncovered_lines(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
    files: &mut [FileDiff],
) {
    let coverage = load_coverage(workspace, snapshot).unwrap_or_default();
    for file in files {
        let Some(lines) = coverage.get(&file.path) else { continue };
        let Some(current_text) =
            read_text_or_none(&workspace.join_path(&file.path), SizeLimit::SOURCE)
        else {
            continue;
        };

        // The diff may end at an earlier version, whose lines have moved since.
        let current_text = redact_secrets(&current_text);
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(100))
            .diff_lines(&*file.sides[1], &*current_text);
        let unchanged_lines =
            diff.iter_all_changes().filter_map(|change| change.old_index().zip(change.new_index()));
        let uncovered: HashSet<usize> = unchanged_lines
            .filter(|(_, current_index)| lines.get(&(current_index + 1)) == Some(&false))
            .map(|(diff_index, _)| diff_index + 1)
            .collect();

        for line in file.lines.iter_mut().filter(|line| line.kind == DiffLineKind::Added) {
            line.is_uncovered = uncovered.contains(&line.new_number);
        }
    }
}

/// Returns the ratio of executed lines by path.
pub fn load_coverage_ratios(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
) -> std::collections::BTreeMap<String, Ratio> {
    let files = load_coverage(workspace, snapshot).into_iter().flatten();
    files.map(|(path, lines)| (path, Ratio::from_outcomes(lines.into_values()))).collect()
}

fn load_coverage(workspace: &Workspace, snapshot: &ProjectSnapshot) -> Option<LineCoverage> {
    let state = &snapshot.state;
    let tree = snapshot.tree.as_ready()?;
    let check = state.settings.find_check(CheckId::Tests)?;
    state
        .results
        .iter()
        .find(|result| result.key == check.key() && result.fingerprint == tree.fingerprint)?;

    let mut coverage = LineCoverage::new();
    let root = format!("{}/", workspace.root().display());
    for step in &check.steps {
        let Some(report) = step.coverage_path.as_ref().map(|path| paths::join(&step.cwd, path))
        else {
            continue;
        };
        let to_root_relative = |path: &str| {
            path.strip_prefix(&root).map_or_else(
                || paths::join(&step.cwd, path.trim_start_matches("./")),
                str::to_owned,
            )
        };
        merge_lcov_report(
            &mut coverage,
            &read_text_or_none(&workspace.join_path(&report), SizeLimit::REPORT)?,
            to_root_relative,
        );
    }
    Some(coverage)
}

fn merge_lcov_report(
    coverage: &mut LineCoverage,
    report: &str,
    to_root_relative: impl Fn(&str) -> String,
) {
    for record in report.split("SF:").skip(1) {
        let mut lines = record.lines();
        let file_coverage =
            coverage.entry(to_root_relative(lines.next().unwrap_or_default())).or_default();

        for entry in lines.filter_map(|line| line.strip_prefix("DA:")) {
            let mut fields = entry.trim().split(',');
            if let (Some(Ok(line)), Some(hits)) = (fields.next().map(str::parse), fields.next()) {
                *file_coverage.entry(line).or_default() |= hits != "0";
            }
        }
    }
}
