//! The `evaluate` subcommand: sends subjects to the evaluator and prints its evaluations.

use serde_json::{Value, json};

use crate::checks::consent::record_consent;
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{eprint_line, print_json, print_line, print_lines};
use crate::error::{Error, Result};
use crate::evaluator::evaluation::{CriterionVerdict, Evaluation};
use crate::evaluator::results::compute_agreement;
use crate::evaluator::{
    build_evaluation_request, evaluate_subject, find_pending_evaluator_consent,
    format_disclosure_notice, require_evaluator,
};
use crate::monitor::messages::SubjectRef;
use crate::process::job::CancellationToken;
use crate::project::loader::load_report;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;

/// Evaluates the subjects in `arguments`, or prints their prompts if `should_only_show` is set.
/// Succeeds if every criterion is met.
pub fn run_evaluate_command(
    context: &CommandContext,
    arguments: &[String],
    should_only_show: bool,
) -> Result<ExitStatus> {
    let workspace = &context.workspace;
    let subjects = parse_evaluation_subjects(arguments)?;
    workspace.require_repository()?;

    // Build every prompt first, so that an unknown id fails before anything is sent.
    let (snapshot, report) = load_report(workspace);
    let build_request = |subject| build_evaluation_request(workspace, &snapshot, &report, subject);
    let prompts = subjects
        .iter()
        .map(|subject| Ok(build_request(subject)?.prompt))
        .collect::<Result<Vec<_>>>()?;
    if should_only_show {
        match context.is_json {
            true => print_json(&json!({"schema": 1, "prompts": prompts})),
            false => prompts.iter().for_each(print_lines),
        }
        return Ok(true);
    }

    announce_evaluator(workspace)?;
    let mut evaluations = Vec::new();
    let mut all_met = true;
    for subject in &subjects {
        eprint_line(format!("asking about {subject}"));
        let evaluation = evaluate_subject(workspace, subject, &CancellationToken::default())
            .map_err(|error| Error {
                partial_report: Some(json!({"schema": 1, "opinions": evaluations})),
                ..error
            })?;

        if !context.is_json {
            print_evaluation(&evaluation);
        }
        all_met &= evaluation.verdict() == CriterionVerdict::Met;
        evaluations.push(serialize_evaluation(&evaluation));
    }

    let agreement = compute_agreement(&ProjectStateLoader::new(workspace).load());
    match context.is_json {
        true => print_json(&json!({"schema": 1, "opinions": evaluations, "record": agreement})),
        false => print_line(format!("An opinion changes no fact. {agreement}")),
    }
    Ok(all_met)
}

/// Prints which data the evaluator receives and records consent, before its first run only.
pub fn announce_evaluator(workspace: &Workspace) -> Result<()> {
    let state = ProjectStateLoader::new(workspace).load();
    let evaluator = require_evaluator(&state)?;
    let consent_requests = find_pending_evaluator_consent(workspace, evaluator)?;
    if consent_requests.is_empty() {
        return Ok(());
    }

    format_disclosure_notice(evaluator).iter().for_each(eprint_line);
    record_consent(workspace, &consent_requests)
}

fn parse_evaluation_subjects(arguments: &[String]) -> Result<Vec<SubjectRef>> {
    match arguments.split_first().map(|(kind, ids)| (kind.as_str(), ids)) {
        Some((kind @ (SubjectRef::PLAN | SubjectRef::SESSION), [])) => {
            Ok(vec![SubjectRef::without_id(kind)])
        }
        Some((kind @ (SubjectRef::PLAN | SubjectRef::FEATURE), ids @ [_, ..])) => {
            Ok(ids.iter().map(|id| SubjectRef::with_id(kind, id)).collect())
        }
        _ => Err(Error::input(
            format!("`{}` is nothing to evaluate", arguments.join(" ")),
            "Name plan, plan ID…, feature ID… or session.",
        )),
    }
}

fn print_evaluation(evaluation: &Evaluation) {
    print_line(format!(
        "{}: {} ({})",
        evaluation.subject,
        evaluation.verdict(),
        evaluation.format_counts()
    ));

    for item in &evaluation.items {
        print_line(format!("  {:<6} {}", item.verdict, item.criterion));
        item.format_details().iter().for_each(|detail| print_line(format!("           {detail}")));
    }
    evaluation.format_footnotes().iter().for_each(|line| print_line(format!("  {line}")));
}

fn serialize_evaluation(evaluation: &Evaluation) -> Value {
    json!({
        "subject": evaluation.subject.kind,
        "id": evaluation.subject.id,
        "verdict": evaluation.verdict(),
        "items": evaluation.items,
        "scores": evaluation.scores,
        "not_seen": evaluation.omitted_inputs,
    })
}
