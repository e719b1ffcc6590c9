//! `verify`: runs a feature's checks, and marks the feature done if they pass.

use std::path::PathBuf;

use super::limit_enforcement::count_failed_attempt;
use super::rules::find_transition_violations;
use super::transitions::{
    TransitionResult, apply_transition, ensure_id_not_shifted, ensure_no_enforced_violation,
    find_editable_feature,
};
use crate::audit::review::find_unaddressed_revise_note;
use crate::checks::definition::{Check, CheckOutcome, CheckResult};
use crate::checks::runner::CheckRunner;
use crate::error::{Error, Result};
use crate::monitor::usage::loader::reset_limit_baseline;
use crate::plan::feature::{Feature, FeatureState};
use crate::project::loader::load_work_tree;
use crate::project::snapshot::ProjectState;
use crate::project::state_loader::ProjectStateLoader;
use crate::proof::attachments::{PendingAttachment, read_attachments};
use crate::proof::attribution::work_log::{
    find_work_record, record_test_patterns, record_work_end,
};
use crate::secrets::redaction::Redactor;
use crate::test_runners::test_result::{TestOutcome, TestSelector};
use crate::util::text;
use crate::util::text::quote_shell_word;

/// The evidence, test patterns and attachments that the agent passes to `verify`.
#[derive(Clone, Default)]
pub struct VerifyRequest {
    pub evidence: Option<String>,
    pub test_patterns: Vec<String>,
    pub attachments: Vec<PathBuf>,
}

/// Returns the checks that `verify` would run for `feature` and `request`.
pub fn list_verify_checks(
    state: &ProjectState,
    feature: &Feature,
    request: &VerifyRequest,
) -> Vec<Check> {
    let test_check =
        state.settings.build_tests_check(feature, resolve_test_patterns(state, feature, request));
    let test_check =
        test_check.filter(|_| !resolve_test_patterns(state, feature, request).is_empty());
    state.settings.build_feature_check(feature).into_iter().chain(test_check).collect()
}

/// Returns the test patterns of `request`, or else those recorded earlier for `feature`. Evidence
/// alone, for a feature without a command, runs no tests.
fn resolve_test_patterns<'a>(
    state: &'a ProjectState,
    feature: &Feature,
    request: &'a VerifyRequest,
) -> &'a [String] {
    let is_evidence_only =
        request.evidence.is_some() && state.settings.build_feature_check(feature).is_none();
    match find_work_record(state, feature) {
        Some(record) if request.test_patterns.is_empty() && !is_evidence_only => {
            &record.test_patterns
        }
        _ => &request.test_patterns,
    }
}

/// Runs the checks of the feature `id` and marks it done, or fails if nothing verifies it.
pub fn verify_feature(
    runner: &mut CheckRunner,
    id: &str,
    request: &VerifyRequest,
) -> Result<TransitionResult> {
    let workspace = runner.workspace;
    let state = ProjectStateLoader::new(workspace).load();
    let (feature, index) = find_editable_feature(&state, id)?;
    ensure_id_not_shifted(&state, feature)?;
    ensure_no_enforced_violation(find_transition_violations(
        &state,
        state.list.require_list()?,
        index,
        FeatureState::Done,
    ))?;

    let redactor = workspace.load_redactor();
    let request = sanitize_request(request, &redactor)?;
    let attachments = read_attachments(workspace, &request.attachments, &redactor)?;
    let unaddressed_feedback = find_unaddressed_revise_note(&state, index, || {
        load_work_tree(workspace, &state).ok().map(|tree| tree.fingerprint)
    });

    let checks = list_verify_checks(&state, feature, &request);
    if checks.is_empty() && !request.test_patterns.is_empty() {
        return Err(Error::refused(
            format!("{id} is not verified: no command is known that runs this project's tests"),
            "Ask the reviewer to set `checks.tests`; until then, give your evidence with -m.",
        ));
    }

    let mut passes = run_verify_checks(runner, &state, feature, &checks)?;
    passes.retain(|(_, result)| !result.masks_exit_code);
    let evidence = format_evidence(&request, &attachments, &passes)
        .ok_or_else(|| build_unverifiable_error(id, checks.first()))?;
    // The evidence quotes the feature's command, which may contain a secret.
    let evidence = redactor.redact(&evidence);

    record_work_end(workspace, &state, feature, &request.test_patterns, &attachments)?;
    let transition =
        apply_transition(workspace, &state, feature, FeatureState::Done, Some(&evidence), true)?;
    reset_limit_baseline(workspace, &feature.id)?;
    let passed_checks = passes.into_iter().map(|(check, result)| (check.clone(), result)).collect();
    Ok(TransitionResult { passed_checks, unaddressed_feedback, ..transition })
}

fn sanitize_request(request: &VerifyRequest, redactor: &Redactor) -> Result<VerifyRequest> {
    if request.test_patterns.iter().any(|pattern| pattern.trim().is_empty()) {
        let fix = "Give a part of a test's path or name.";
        return Err(Error::input("an empty pattern would match every test", fix));
    }
    let evidence =
        request.evidence.as_deref().map(str::trim).filter(|evidence| !evidence.is_empty());
    let redact = |text: &str| redactor.redact(text).into_owned();
    Ok(VerifyRequest {
        evidence: evidence.map(redact),
        test_patterns: request.test_patterns.iter().map(|pattern| redact(pattern)).collect(),
        attachments: request.attachments.clone(),
    })
}

fn run_verify_checks<'a>(
    runner: &mut CheckRunner,
    state: &ProjectState,
    feature: &Feature,
    checks: &'a [Check],
) -> Result<Vec<(&'a Check, CheckResult)>> {
    let id = &feature.id;
    let mut passes: Vec<(&Check, CheckResult)> = Vec::new();
    for check in checks {
        if passes.first().is_some_and(|(_, command_result)| {
            has_passed_named_tests(runner, command_result, check)
        }) {
            break;
        }
        let result = runner.run(state, check)?;
        // Failing tests stay linked to the feature, so that a later `-m` cannot hide them. A done
        // feature keeps the tests that verified it.
        if let Some(TestSelector::Patterns(patterns)) = &check.selection
            && result.counts.is_some_and(|counts| counts.failed > 0)
            && feature.state != FeatureState::Done
        {
            record_test_patterns(runner.workspace, state, feature, patterns)?;
        }
        require_pass(id, check, &result)
            .map_err(|failure| count_failed_attempt(runner.workspace, state, id, failure))?;
        passes.push((check, result));
    }
    Ok(passes)
}

/// Returns whether the feature's command just passed the tests that `test_check` selects, which the
/// suite may not include.
fn has_passed_named_tests(
    runner: &CheckRunner,
    command_result: &CheckResult,
    test_check: &Check,
) -> bool {
    let run = command_result
        .test_run_digest
        .as_ref()
        .and_then(|digest| runner.workspace.local_store.load_test_run(digest));
    let Some(run) = run else { return false };
    let Some(TestSelector::Patterns(patterns)) = &test_check.selection else { return false };
    let iter_passing_tests = || run.tests.iter().filter(|test| test.outcome == TestOutcome::Pass);
    patterns.iter().all(|pattern| iter_passing_tests().any(|test| test.id.matches(pattern)))
}

/// Describes a passed check by its test count and selection, or else by its command.
fn describe_passed_check((check, result): &(&Check, CheckResult)) -> String {
    match (&check.selection, result.counts) {
        (Some(selection), Some(counts)) => {
            format!(
                "{} of {}",
                text::format_count(counts.passed, "test"),
                selection.key_parts().join(", ")
            )
        }
        _ => format!("`{}`", check.to_display_string()),
    }
}

/// Formats the evidence to write to the list, or returns `None` if there is none.
fn format_evidence(
    request: &VerifyRequest,
    attachments: &[PendingAttachment],
    passes: &[(&Check, CheckResult)],
) -> Option<String> {
    let run_summary = passes.last().map(|(_, last_result)| {
        let descriptions =
            passes.iter().map(describe_passed_check).collect::<Vec<_>>().join(" and ");
        format!(
            "countersign verify: {descriptions} passed on tree {}",
            last_result.fingerprint.as_short_str()
        )
    });

    let names = text::join_truncated(attachments.iter().map(|file| &file.attachment.name), 5);
    let statement =
        request.evidence.clone().or((!names.is_empty()).then(|| format!("attached {names}")));
    match (statement, run_summary) {
        (Some(statement), Some(run_summary)) => Some(format!("{statement} ({run_summary})")),
        (statement, run_summary) => statement.or(run_summary),
    }
}

fn build_unverifiable_error(id: &str, command: Option<&Check>) -> Error {
    let quoted_id = quote_shell_word(id);
    let message = match command {
        Some(check) => {
            format!(
                "`{}` exits 0 whatever happens, so it cannot verify {id}",
                check.to_display_string()
            )
        }
        None => format!("{id} has no command to run"),
    };
    let fix = format!(
        "Name its tests: `countersign verify {quoted_id} --test PATTERN`. If no test can show it, walk \
         its steps yourself, then run `countersign verify {quoted_id} -m \"what you did and saw\"`. A \
         person will check it."
    );
    Error::refused(message, fix)
}

fn require_pass(id: &str, check: &Check, result: &CheckResult) -> Result<()> {
    let quoted_id = quote_shell_word(id);
    let options = check.selection.iter().flat_map(TestSelector::key_parts);
    let options: String =
        options.map(|pattern| format!(" --test {}", quote_shell_word(&pattern))).collect();
    let retry_advice = format!("run `countersign verify {quoted_id}{options}` again.");
    let block_advice = format!("If it cannot pass, run `countersign block {quoted_id} -m WHY`.");

    let CheckResult { command, detail, .. } = result;
    let (reason, fix) = match (result.outcome, &check.selection) {
        (CheckOutcome::Pass, _) if result.changed_during_run.is_empty() => return Ok(()),
        (CheckOutcome::Pass, _) => (
            format!(
                "{} changed while its command ran, so the pass is stale",
                text::join_truncated(&result.changed_during_run, 5)
            ),
            format!(
                "If the command writes that, add it to .gitignore (or ask for it in \
                 `files.exclude`); then {retry_advice}"
            ),
        ),
        (CheckOutcome::Error, Some(_)) => (
            detail.clone(),
            format!(
                "A pattern is a part of the path or name of a test that `{command}` runs. {block_advice}"
            ),
        ),
        (_, Some(_)) => (
            format!("{detail}. The list is unchanged"),
            format!("Mend what the output names, then {retry_advice} {block_advice}"),
        ),
        (_, None) => (
            format!(
                "`{command}` gave {detail}. Work that its own command does not confirm is not \
                 done, so the list is unchanged"
            ),
            format!("Mend what the output names, then {retry_advice} {block_advice}"),
        ),
    };
    Err(Error::refused(format!("{id} is not verified: {reason}"), fix))
}
