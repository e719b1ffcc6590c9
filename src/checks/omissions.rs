//! Finds the tests that a passing run left out: workspace members and shadowed tests.

use std::collections::BTreeSet;
use std::path::Path;

use super::definition::{Check, CheckId, CheckOrigin, CheckOwner};
use super::workspaces::describe_omitted_members;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::git::manifest::TreeManifest;
use crate::syntax::shadowed_tests::{find_shadowed_tests, may_shadow_tests};
use crate::test_runners::test_result::{ParsedTestResults, TestResult};
use crate::util::words::split_identifiers;

/// What a run of a check left out.
#[derive(Default)]
pub struct Omissions {
    pub warnings: Vec<String>,
    /// Why the run verifies nothing: one of the feature's own tests is shadowed.
    pub error: Option<String>,
}

/// Returns what the run of `check` in `root` left out. `results` has the tests that it reported.
pub fn find_omissions(
    root: &Path,
    manifest: &TreeManifest,
    check: &Check,
    results: Option<&ParsedTestResults>,
) -> Omissions {
    let tests = results.map_or(&[][..], |results| &results.tests);
    match &check.owner {
        CheckOwner::Project(CheckId::Tests) => {
            let mut warnings = describe_omitted_members(root, manifest, &check.steps, tests);
            warnings.extend(describe_shadowed_test(root, tests.iter()));
            Omissions { warnings, error: None }
        }
        CheckOwner::Feature(_)
            if check.selection.is_some() || check.origin == CheckOrigin::List =>
        {
            let is_selected = |test: &&TestResult| {
                check.selection.as_ref().is_none_or(|selection| selection.matches(test))
            };
            let error = describe_shadowed_test(root, tests.iter().filter(is_selected));
            Omissions { warnings: Vec::new(), error }
        }
        _ => Omissions::default(),
    }
}

/// Describes the first definition that one of `tests` replaces.
fn describe_shadowed_test<'a>(
    root: &Path,
    tests: impl Iterator<Item = &'a TestResult> + Clone,
) -> Option<String> {
    let files: BTreeSet<&str> = tests.clone().filter_map(|test| test.id.file.as_deref()).collect();
    files.into_iter().filter(|file| may_shadow_tests(file)).find_map(|file| {
        let source = read_text_or_none(&root.join(file), SizeLimit::SOURCE)?;
        let shadowed = find_shadowed_tests(file, &source);

        let has_run = |name: &str| {
            let mut file_tests = tests.clone().filter(|test| test.id.file.as_deref() == Some(file));
            file_tests.any(|test| split_identifiers(&test.id.name).any(|word| word == name))
        };
        let test = shadowed.iter().find(|test| has_run(&test.name))?;
        Some(format!(
            "{} at {file}:{} never runs, since line {} defines it again; rename one of them",
            test.qualified_name(),
            test.line,
            test.redefinition_line
        ))
    })
}
