//! Workspaces: their members, and which of them a test command does not run.

pub mod cargo;
pub mod go;
mod invocation;
mod members;
pub mod node;
#[cfg(test)]
mod tests;

use std::path::Path;

use self::cargo::find_omission;
use self::invocation::{Invocation, list_invocations};
use self::members::Omission;
use super::definition::CheckStep;
use crate::git::manifest::TreeManifest;
use crate::test_runners::test_result::TestResult;
use crate::util::text;

/// Returns a warning for each workspace whose members `steps` leave out without selecting any.
/// `tests` are the tests that the run reported.
pub fn describe_omitted_members(
    root: &Path,
    manifest: &TreeManifest,
    steps: &[CheckStep],
    tests: &[TestResult],
) -> Vec<String> {
    let invocations: Vec<Invocation> =
        steps.iter().flat_map(|step| list_invocations(root, step)).collect();

    let mut warnings = Vec::new();
    for invocation in &invocations {
        let omission = find_omission(root, manifest, invocation, &invocations)
            .or_else(|| go::find_omission(manifest, invocation))
            .or_else(|| node::find_omission(root, manifest, invocation, tests));
        let Some(Omission { mut members, fix }) = omission else { continue };

        members.retain(|member| !invocations.iter().any(|other| other.targets(member)));
        let warning =
            format!("the tests in {} did not run; {fix}", text::join_truncated(&members, 3));
        if !members.is_empty() && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}
