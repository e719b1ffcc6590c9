//! The output of the `start`, `verify` and `block` subcommands.

use serde_json::json;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{eprint_line, print_json, print_line};
use crate::cli::progress::run_with_progress;
use crate::error::Result;
use crate::plan::feature::FeatureState;
use crate::project::health::RuleViolation;
use crate::util::text;
use crate::util::text::quote_shell_word;
use crate::workflow::transitions::TransitionResult;
use crate::workflow::verify::{VerifyRequest, verify_feature};

/// Verifies the feature `id` and prints the resulting transition.
pub fn run_verify_command(
    context: &CommandContext,
    id: &str,
    request: &VerifyRequest,
) -> Result<ExitStatus> {
    report_transition(
        context,
        run_with_progress(context, "verify", |runner| verify_feature(runner, id, request))?,
    )
}

/// Prints the feature's new state, any warnings and the next step.
pub fn report_transition(
    context: &CommandContext,
    transition: TransitionResult,
) -> Result<ExitStatus> {
    let id = &transition.feature.id;
    let claimed = transition.feature.state;
    let warnings = collect_transition_warnings(&transition);

    // If the plan's external tool owns the state, the feature is not done until that tool marks it.
    let pending_step = transition.follow_up.as_ref().filter(|_| claimed == FeatureState::Done);
    if context.is_json {
        let claimed = if pending_step.is_some() { FeatureState::Active } else { claimed };
        print_json(&json!({
            "schema": 1, "id": id, "claimed": claimed, "warnings": warnings, "then": transition.follow_up,
        }));
        return Ok(true);
    }

    for warning in &warnings {
        eprint_line(format!("warning: {warning}"));
    }

    if let Some(follow_up) = pending_step {
        let prefix = if transition.passed_checks.is_empty() {
            "Your evidence is kept"
        } else {
            "Its pass is kept"
        };
        print_line(format!("{prefix}, and {id} is not yet done. {follow_up}"));
        return Ok(true);
    }

    print_line(format_transition_message(&transition));
    transition.follow_up.iter().for_each(print_line);
    if let Some(plan) = transition.finished_plan_id.as_deref().map(quote_shell_word) {
        print_line(format!(
            "That finishes this plan. From now on, name it with `--features {plan}`."
        ));
    }
    Ok(true)
}

fn collect_transition_warnings(transition: &TransitionResult) -> Vec<String> {
    let feature = &transition.feature;
    let format_violation = |violation: &RuleViolation| {
        format!("`{}`: {}. {}", violation.rule, violation.detail, violation.fix)
    };
    let mut warnings: Vec<String> = transition.warnings.iter().map(format_violation).collect();

    if let Some(note) = &transition.unaddressed_feedback {
        warnings
            .push(format!("the reviewer asked for changes, and nothing has changed since: {note}"));
    }

    let manual_steps =
        text::join_truncated(feature.manual_verification().map(|line| format!("\"{line}\"")), 5);
    let ran_command = transition.passed_checks.iter().any(|(check, _)| check.selection.is_none());
    if ran_command && !manual_steps.is_empty() {
        warnings.push(format!(
            "not run, since it does not read as a command: {manual_steps}. Check that yourself."
        ));
    }

    let open_subtasks =
        text::join_truncated(feature.open_subtasks().map(|step| text::truncate_chars(step, 60)), 3);
    if feature.state == FeatureState::Done && !open_subtasks.is_empty() {
        warnings.push(format!(
            "these subtasks are still open, which is an alert until they are finished and ticked: \
             {open_subtasks}"
        ));
    }
    warnings
}

/// Formats the feature's new state and the next step.
fn format_transition_message(transition: &TransitionResult) -> String {
    let id = &transition.feature.id;
    let claimed = transition.feature.state;
    let next_step =
        if transition.has_log { "Log it, and commit." } else { "Commit it with the plan." };

    match (claimed, transition.passed_checks.last()) {
        (FeatureState::Done, Some((check, result))) => {
            let check_description = match result.counts.filter(|_| check.selection.is_some()) {
                Some(counts) => format!("{} of its own", text::format_count(counts.passed, "test")),
                None => "its command".to_owned(),
            };
            format!("{id} is done, and {check_description} passed. {next_step}")
        }
        (FeatureState::Done, None) => {
            format!("{id} is done on your word, and waits for a person to check it. {next_step}")
        }
        (FeatureState::Active, _) => format!(
            "{id} is active. Finish it with `countersign verify {}`; --test names its tests.",
            quote_shell_word(id)
        ),
        _ => format!("{id} is {claimed}. `countersign next` names another."),
    }
}
