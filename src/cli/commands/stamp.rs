//! The `stamp` subcommand: runs the subject's checks, shows the payload, prompts and signs.

use serde_json::json;

use crate::cli::args::StampArgs;
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{eprint_line, print_json, print_line};
use crate::cli::progress::run_with_progress;
use crate::cli::prompt::{UserPrompter, prompt_secret};
use crate::config::settings::{Config, MAX_RUBRIC_SCORE};
use crate::error::{Error, Result};
use crate::monitor::messages::SubjectRef;
use crate::project::loader::load_report;
use crate::stamps::record::{LedgerRecord, StampVerdict};
use crate::stamps::signing::{
    PreparedStamps, SigningOutcome, StampDecision, StampTarget, confirm_and_sign, load_signing_key,
    prepare_stamps,
};
use crate::stamps::subjects::parse_subjects;

/// Signs a verdict on the subjects in `args` and appends it to the ledger.
pub fn run_stamp_command(context: &CommandContext, args: StampArgs) -> Result<ExitStatus> {
    let workspace = &context.workspace;
    let prompter = UserPrompter { should_assume_yes: args.yes.yes };
    let subjects = parse_subjects(&args.subject)?;
    if !args.score.is_empty() && subjects != [SubjectRef::without_id(SubjectRef::SESSION)] {
        return Err(Error::input("only a session stamp carries scores", "Leave --score out."));
    }

    let target = StampTarget::Subjects(subjects);
    let (mut snapshot, mut report) = load_report(workspace);
    let mut prepared = prepare_stamps(&snapshot, &report, &target)?;
    let key = load_signing_key(workspace)?;
    let checks: Vec<_> = prepared
        .drafts
        .iter()
        .flat_map(|draft| draft.pending_checks.clone())
        .filter(|_| args.verdict == StampVerdict::Approve)
        .collect();

    // A stamp attests only to checks that this process ran, since a stored result could be forged.
    if !checks.is_empty() {
        run_with_progress(context, "stamp", |runner| runner.run_all(&snapshot.state, &checks))?;
        (snapshot, report) = load_report(workspace);
        prepared = prepare_stamps(&snapshot, &report, &target)?;
    }

    let prepared = prepared.with_pre_rebase_answers(workspace, &snapshot, &report);
    let config = &snapshot.state.settings.config;
    let mut decision = StampDecision {
        verdict: args.verdict,
        note: args.message.unwrap_or_default(),
        override_reason: args.override_reason,
        checked_steps: Vec::new(),
        rubric: args.score.into_iter().collect(),
        should_reopen: false,
    };

    if let Some(previous) = prepared.previous_answers.clone() {
        decision.override_reason = decision.override_reason.or(previous.override_reason);
        decision.rubric = previous.rubric.into_iter().chain(decision.rubric).collect();
    }

    for draft in &prepared.drafts {
        eprint_line(format!("To sign: {} {}", decision.verdict, draft.subject));
        for line in &draft.summary_lines {
            eprint_line(format!("  {line}"));
        }
    }

    prepared.require_override_reason(config, &decision)?;
    if !prompter.should_assume_yes
        && decision.verdict == StampVerdict::Approve
        && prepared.previous_answers.is_none()
    {
        prompt_for_steps_and_scores(&prepared, config, &mut decision, prompter)?;
        prepared.require_override_reason(config, &decision)?;
    }

    let can_reopen = decision.verdict == StampVerdict::Revise && !args.no_reopen;
    if can_reopen && !prepared.done_feature_ids(&report).is_empty() {
        decision.should_reopen = prompter.confirm("Reopen it in the list?", true)?;
    }

    prompter.confirm_or_abort("Sign this?")?;
    // A hardware token prompts for its touch or PIN itself.
    let passphrase = if key.is_hardware() {
        Default::default()
    } else {
        prompt_secret("Enter your key's passphrase: ")?
    };
    let outcome = confirm_and_sign(workspace, &prepared, &decision, &key.unlock(&passphrase)?)?;

    print_stamp_result(context, &outcome);
    Ok(true)
}

fn print_stamp_result(context: &CommandContext, outcome: &SigningOutcome) {
    for warning in &outcome.warnings {
        eprint_line(format!("warning: {warning}"));
    }

    if context.is_json {
        let serialize_record = |record: &LedgerRecord| {
            let subject = record.stamp.payload.subject();
            let verdict = record.stamp.verdict;
            json!({"id": record.id, "subject": subject, "verdict": verdict})
        };
        let records: Vec<_> = outcome.records.iter().map(serialize_record).collect();
        return print_json(&json!({"schema": 1, "records": records}));
    }

    for LedgerRecord { id, stamp, .. } in &outcome.records {
        print_line(format!(
            "Signed {}: {} {}",
            id.as_short_str(),
            stamp.verdict,
            stamp.payload.subject()
        ));
    }
}

/// Prompts for each manual step and for a session's rubric scores, and updates `decision`.
fn prompt_for_steps_and_scores(
    prepared: &PreparedStamps,
    config: &Config,
    decision: &mut StampDecision,
    prompter: UserPrompter,
) -> Result<()> {
    for draft in &prepared.drafts {
        let mut checked_steps = Vec::new();
        for step in &draft.manual_steps {
            if prompter.confirm(&format!("{}: did you walk \"{step}\"?", draft.subject), false)? {
                checked_steps.push(step.clone());
            }
        }

        decision.checked_steps.push(checked_steps);
        let needs_scores =
            draft.subject.has_kind(SubjectRef::SESSION) && decision.rubric.is_empty();

        for (name, min_score) in config.rubric.iter().filter(|_| needs_scores) {
            let answer = prompter.prompt_line(&format!(
                "Score for {name}, 0 to {MAX_RUBRIC_SCORE} (needs {min_score}; Enter to skip):"
            ))?;
            let build_score_error = |_| {
                Error::input(
                    format!("`{answer}` is not a score"),
                    format!("Give a whole number from 0 to {MAX_RUBRIC_SCORE}."),
                )
            };

            if !answer.is_empty() {
                decision.rubric.insert(name.clone(), answer.parse().map_err(build_score_error)?);
            }
        }
    }

    Ok(())
}
