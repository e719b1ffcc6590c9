//! Selects the work tree's files that are overlaid on an older tree.

use std::collections::BTreeSet;

use crate::checks::definition::Check;
use crate::checks::runner::read_test_declarations;
use crate::git::manifest::TreeManifest;
use crate::project::workspace::Workspace;
use crate::syntax::line_scanner::is_scannable_language;
use crate::test_runners::test_result::TestId;
use crate::util::paths;

/// Returns the files of `tests` and the changed helpers and fixtures. Other test files are excluded
/// unless they are in `touched`, since they would fail the build of a package compiled as a unit.
pub fn select_test_overlay(
    workspace: &Workspace,
    current: &TreeManifest,
    older: &TreeManifest,
    tests: &[TestId],
    touched: &BTreeSet<String>,
) -> BTreeSet<String> {
    let is_needed = |path: &String| {
        has_test_without_file(tests) || touched.contains(path) || is_test_helper(workspace, path)
    };
    list_changed_test_files(current, older)
        .filter(is_needed)
        .chain(collect_test_files(tests))
        .collect()
}

/// Returns the helper files that any test may depend on. A change to one invalidates a result.
pub fn list_test_helpers(workspace: &Workspace, current: &TreeManifest) -> BTreeSet<String> {
    // In a language without a test scanner, every test file would count as a helper.
    let is_known = |path: &&str| is_scannable_language(path) || !paths::is_test_file(path);
    let test_paths = current.paths().filter(|path| paths::is_test_or_runner_config(path));
    let candidates =
        test_paths.filter(is_known).filter(|path| !paths::is_vendored_or_generated(path));
    candidates.filter(|path| is_test_helper(workspace, path)).map(str::to_owned).collect()
}

fn is_test_helper(workspace: &Workspace, path: &str) -> bool {
    read_test_declarations(workspace.root(), path).is_empty()
}

/// Returns whether a test has no reported file, in which case any test file may contain it.
pub fn has_test_without_file(tests: &[TestId]) -> bool {
    tests.iter().any(|id| id.file.is_none())
}

/// Returns the files that contain `tests`.
pub fn collect_test_files(tests: &[TestId]) -> BTreeSet<String> {
    tests.iter().filter_map(|id| id.file.clone()).collect()
}

/// Returns the changed test files, and the scripts of `command` that are checks.
pub fn select_command_overlay(
    workspace: &Workspace,
    current: &TreeManifest,
    older: &TreeManifest,
    command: &Check,
) -> BTreeSet<String> {
    list_changed_test_files(current, older).chain(list_test_scripts(workspace, command)).collect()
}

/// Returns the scripts that `command` runs whose paths indicate a test rather than the product.
pub fn list_test_scripts(workspace: &Workspace, command: &Check) -> Vec<String> {
    const WORDS: &[&str] =
        &["test", "check", "verif", "validat", "assert", "accept", "smoke", "e2e", "spec"];
    let (_, scripts) = workspace.compute_consent(command);
    let script_files = scripts.into_iter().filter(|(script, _)| script.entry.is_none());

    let mut paths: Vec<String> = script_files.map(|(script, _)| script.path).collect();
    paths.retain(|path| WORDS.iter().any(|word| path.to_lowercase().contains(word)));
    paths
}

fn list_changed_test_files(
    current: &TreeManifest,
    older: &TreeManifest,
) -> impl Iterator<Item = String> + use<> {
    let changed = older.diff_to(current).into_iter().filter(|change| change.new.is_some());
    changed.map(|change| change.path).filter(|path| paths::is_test_or_runner_config(path))
}

/// Returns `base` with `paths` taken from `top`.
pub fn apply_overlay(
    base: &TreeManifest,
    top: &TreeManifest,
    paths: &BTreeSet<String>,
) -> TreeManifest {
    let changes = paths.iter().filter_map(|path| Some((path.clone(), Some(top.get(path)?))));
    base.clone().with_changes(&changes.collect::<Vec<_>>())
}
