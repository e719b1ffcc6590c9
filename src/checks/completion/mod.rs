//! Determines whether a test run was complete, from its exit status, its command and the sources.

mod attempts;
mod declarations;
mod expected_failures;
mod focused_tests;
pub mod retry;
pub mod unreached;

use std::path::Path;

use self::attempts::{accept_recovered_retries, remove_duplicate_reports};
use self::expected_failures::skip_expected_failures;
use super::definition::{CheckOutcome, CheckStep};
use super::scripts::direct_references::read_referenced_scripts;
use super::scripts::masked_exit_code::count_masked_commands;
use super::scripts::transitive_references::ScriptGraph;
use super::verdict::RunVerdict;
use crate::test_runners::runner::RunContext;
use crate::test_runners::test_identity::match_test_ids;
use crate::test_runners::test_result::{
    ParsedTestResults, ReportCompleteness, TestCounts, TestId, TestSelector,
};
use crate::util::words::{is_in_word_list, split_identifiers};

/// Corrects the `results` of one command with what its runner's report cannot show.
pub fn reconcile_test_results(
    results: &mut ParsedTestResults,
    context: &RunContext,
    exit: &RunVerdict,
) {
    remove_duplicate_reports(results);
    skip_expected_failures(results, context.root);
    focused_tests::report_focused_tests(results, context.root);
    if exit.outcome == CheckOutcome::Pass
        && context.step.report_path.is_some()
        && count_masked_commands(context.root, context.step) == 0
    {
        accept_recovered_retries(results);
    }

    if is_abnormal_exit(exit)
        && results.problems.is_empty()
        && results.counts != TestCounts::default()
    {
        results.problems.push("the runner did not end normally".to_owned());
    }
    if results.counts.failed > TestCounts::from_tests(&results.tests).failed {
        results.problems.push("the run has a failure that belongs to no named test".to_owned());
    }

    if results.counts.failed == 0 && results.problems.is_empty() {
        results.completeness = ReportCompleteness::Complete;
        results.unexplained_exit =
            (exit.outcome != CheckOutcome::Pass).then(|| exit.detail.clone());
    } else if !results.problems.is_empty() || !is_single_runner(context.root, context.step) {
        results.completeness = ReportCompleteness::MayOmitRunners;
    }
}

/// Gives each test that `selection` names by a volatile id the id that it was selected by.
pub fn apply_selected_ids(results: &mut ParsedTestResults, selection: &TestSelector) {
    let TestSelector::Ids(ids) = selection else { return };
    let ids: Vec<&TestId> = ids.iter().collect();
    for (id, index) in ids.iter().zip(match_test_ids(&ids, &results.tests)) {
        if let Some(index) = index {
            results.tests[index].id.clone_from(id);
        }
    }
}

/// Returns whether the command timed out or was ended by a signal, directly or behind a shell.
fn is_abnormal_exit(exit: &RunVerdict) -> bool {
    // timeout(1), then 128 plus SIGINT, SIGABRT, SIGBUS, SIGKILL, SIGSEGV and SIGTERM.
    const EXIT_CODES: &str = "124 130 134 135 137 139 143";

    let status = exit.detail.split(';').next().unwrap_or_default();
    status.starts_with("timed out")
        || status.starts_with("killed by signal")
        || status.strip_prefix("exit ").is_some_and(|code| is_in_word_list(code, EXIT_CODES))
}

/// Returns whether `step` starts one known runner, so that its failure can skip no other command.
fn is_single_runner(root: &Path, step: &CheckStep) -> bool {
    const RUNNERS: &str = "pytest unittest vitest jest mocha playwright node bun go cargo";

    let scripts = read_referenced_scripts(root, step);
    let mut commands = vec![step.command.trim()];
    for (script, body) in scripts.iter().filter(|(script, _)| script.is_shell()) {
        // A make target's body starts with its rule line.
        let is_make_target = script.entry.is_some() && !script.path.ends_with(".json");
        let recipe = body.split_once('\n').filter(|_| is_make_target).map(|(_, recipe)| recipe);
        commands.push(recipe.unwrap_or(body).trim());
    }

    let is_sequence = |command: &&str| {
        let after_cd = command.split_once("&&").filter(|_| command.starts_with("cd "));
        let command = after_cd.map_or(*command, |(_, rest)| rest);
        command.contains("&&") || command.contains([';', '\n'])
    };
    let names_runner =
        |command: &&str| split_identifiers(command).any(|word| is_in_word_list(word, RUNNERS));

    !commands.iter().any(is_sequence)
        && commands.last().is_some_and(names_runner)
        && ScriptGraph::default().find_indirect_scripts(root, step).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::write_without_fsync;

    #[test]
    fn single_runner_is_recognized_through_scripts() {
        let directory = tempfile::tempdir().unwrap();
        let package = r#"{"scripts": {"test": "vitest run", "all": "jest && playwright test"}}"#;
        let makefile = "unit:\n\tpytest\nboth:\n\tpytest a\n\tpytest b\n";
        write_without_fsync(&directory.path().join("package.json"), package).unwrap();
        write_without_fsync(&directory.path().join("Makefile"), makefile).unwrap();

        for (command, expected) in [
            ("python3 -m pytest -q", true),
            ("cd api && pytest", true),
            ("npm test", true),
            ("make unit", true),
            ("pytest a && pytest b", false),
            ("npm run all", false),
            ("make both", false),
            ("tox", false),
        ] {
            assert_eq!(
                is_single_runner(directory.path(), &CheckStep::new(command)),
                expected,
                "{command}"
            );
        }
    }
}
