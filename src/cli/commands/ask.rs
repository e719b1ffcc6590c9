//! The `ask` subcommand: submits a question or a checkpoint request to the reviewer.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_json, print_line, print_lines};
use crate::error::{Error, Result};
use crate::monitor::messages::SubjectRef;
use crate::monitor::messages::operations::{submit_request, wait_for_response};
use crate::stamps::record::StampVerdict;
use crate::stamps::subjects::parse_subjects;

fn run_ask_question(
    context: &CommandContext,
    message: &str,
    timeout_seconds: Option<u64>,
) -> Result<ExitStatus> {
    let request =
        submit_request(&context.workspace, SubjectRef::without_id(SubjectRef::QUESTION), message)?;
    let answer = match timeout_seconds {
        Some(seconds) => {
            wait_for_response(&context.workspace, &request, Duration::from_secs(seconds))?
        }
        None => None,
    };

    let answer = answer.map(|note| note.text);
    match &answer {
        _ if context.is_json => {
            print_json(&json!({"schema": 1, "subject": request.subject, "answer": answer}))
        }
        Some(text) => print_lines(text),
        None => print_line(format!(
            "{}: the question is under NEEDS YOU. You may go on or stop; the answer reaches you at \
             a later tool call or start.",
            if timeout_seconds.is_some() { "No answer yet" } else { "Asked" }
        )),
    }
    Ok(answer.is_some() || timeout_seconds.is_none())
}

/// Submits a request about `subject`, and waits up to `timeout_seconds` for the response.
pub fn run_ask_command(
    context: &CommandContext,
    subject: &[String],
    message: &str,
    timeout_seconds: Option<u64>,
) -> Result<ExitStatus> {
    if subject == [SubjectRef::QUESTION] {
        return run_ask_question(context, message, timeout_seconds);
    }

    let subjects = parse_subjects(subject)?;
    if subjects.iter().any(|subject| subject.has_kind(SubjectRef::FINDING)) {
        return Err(Error::input(
            "a finding is not asked about",
            "Ask a question, or about plan, session or feature ID.",
        ));
    }

    let requests = subjects
        .into_iter()
        .map(|subject| submit_request(&context.workspace, subject, message))
        .collect::<Result<Vec<_>>>()?;

    // All requests share one timeout.
    let start_time = Instant::now();
    let mut all_approved = true;
    for request in &requests {
        let remaining = timeout_seconds
            .map(|seconds| Duration::from_secs(seconds).saturating_sub(start_time.elapsed()));
        let answer = match remaining {
            Some(remaining) => wait_for_response(&context.workspace, request, remaining)?,
            None => None,
        };
        let verdict =
            answer.as_ref().and_then(|note| note.verdict.as_ref()).map(|(_, verdict)| *verdict);
        all_approved &= timeout_seconds.is_none() || verdict == Some(StampVerdict::Approve);

        let subject = &request.subject;
        if context.is_json {
            let note = answer.map(|note| note.text);
            print_json(&json!({"schema": 1, "subject": subject, "verdict": verdict, "note": note}));
        } else if let Some(note) = answer {
            print_lines(note.format_for_agent());
        } else {
            let prefix = if timeout_seconds.is_some() { "No verdict yet" } else { "Asked" };
            print_line(format!(
                "{prefix}: {subject} is under NEEDS YOU. You may go on or stop; the verdict reaches \
                 you at a later tool call or start."
            ));
        }
    }
    Ok(all_approved)
}
