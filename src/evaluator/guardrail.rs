//! Generates a guardrail with the evaluator, and validates it against its generated examples.

use serde::Deserialize;
use serde_json::{Value, json};

use super::checkout::EvaluatorCheckout;
use super::evaluation::EvaluatorConfig;
use super::program::{build_object_schema, run_evaluator};
use super::prompt::{format_user_instructions, wrap_in_data_tag};
use super::require_evaluator;
use crate::error::{Error, Result};
use crate::guardrails::backtest::backtest_draft;
use crate::guardrails::loader::load_corpus;
use crate::guardrails::rule::{
    BacktestCorpus, BacktestResult, Guardrail, GuardrailDraft, GuardrailRule,
};
use crate::process::job::CancellationToken;
use crate::project::loader::load_state_and_tree;
use crate::project::workspace::Workspace;
use crate::secrets::redaction::Redactor;
use crate::util::text;

const MAX_ATTEMPTS: usize = 3;

/// A validated guardrail, with its backtest and examples.
pub struct GeneratedGuardrail {
    pub draft: GuardrailDraft,
    pub guardrail: Guardrail,
    pub backtest: BacktestResult,
    pub examples: GuardrailExamples,
    pub attempt_count: usize,
}

/// The lines that a guardrail must match (`bad`) and must not match (`good`).
#[derive(Deserialize, serde::Serialize)]
pub struct GuardrailExamples {
    pub bad: Vec<String>,
    pub good: Vec<String>,
}

/// Generates a guardrail from the user's `remark`, retrying up to `MAX_ATTEMPTS` times.
pub fn generate_guardrail(workspace: &Workspace, remark: &str) -> Result<GeneratedGuardrail> {
    let (state, tree) = load_state_and_tree(workspace);
    let evaluator = require_evaluator(&state)?;
    let redactor = workspace.load_redactor();
    let checkout =
        EvaluatorCheckout::new(workspace, &state, &tree?, &redactor, evaluator.can_run_commands)?;
    let corpus = load_corpus(workspace)?;

    let mut prompt = build_guardrail_prompt(evaluator, remark, &redactor);
    let mut last_error = String::new();
    for attempt in 1..=MAX_ATTEMPTS {
        let response = run_evaluator(
            evaluator,
            &checkout,
            (&prompt, &build_guardrail_schema()),
            &redactor,
            &CancellationToken::default(),
        )?;
        match validate_generated_guardrail(&response, &corpus, attempt) {
            Ok(generated) => return Ok(generated),
            Err(error) => last_error = error,
        }

        prompt +=
            &wrap_in_data_tag("your answer", &text::truncate_chars(&response.to_string(), 8000));
        prompt += &format!("\nThat did not hold: {last_error}. Mend it.\n");
    }

    Err(Error::refused(
        format!("no guardrail held its own examples in {MAX_ATTEMPTS} rounds: {last_error}"),
        "Say it more exactly, or write it yourself with F in the cockpit.",
    ))
}

fn build_guardrail_prompt(
    evaluator: &EvaluatorConfig,
    remark: &str,
    redactor: &Redactor,
) -> String {
    let remark = wrap_in_data_tag("remark", &redactor.redact(remark));
    format!(
        "{}{}{remark}",
        include_str!("prompts/guardrail.md"),
        format_user_instructions(evaluator, redactor)
    )
}

fn build_guardrail_schema() -> Value {
    let text = json!({"type": "string"});
    let texts = json!({"type": "array", "items": text});
    let kind = json!({"type": "string", "enum": ["forbid", "command"]});

    build_object_schema(json!({
        "name": text, "kind": kind, "value": text, "paths": texts,
        "why": text, "fix": text, "bad": texts, "good": texts,
    }))
}

fn validate_generated_guardrail(
    response: &Value,
    corpus: &BacktestCorpus,
    attempt_count: usize,
) -> Result<GeneratedGuardrail, String> {
    let draft = GuardrailDraft::deserialize(response).map_err(|error| error.to_string())?;
    let examples = GuardrailExamples::deserialize(response).map_err(|error| error.to_string())?;
    let (guardrail, backtest) = backtest_draft(&draft, corpus)?;

    // Accept only patterns, so that a model can never supply a command to be run.
    let (GuardrailRule::Forbid(pattern) | GuardrailRule::Command(pattern)) = &guardrail.rule else {
        return Err("`kind` must be `forbid` or `command`".into());
    };
    if draft.name.trim().is_empty() || examples.bad.is_empty() || examples.good.is_empty() {
        return Err("it needs a `name`, and lines in both `bad` and `good`".into());
    }

    let false_negatives =
        examples.bad.iter().filter(|line| pattern.find_matching_lines(line).is_empty());
    let false_positives =
        examples.good.iter().filter(|line| !pattern.find_matching_lines(line).is_empty());
    let errors: Vec<String> = (false_negatives
        .map(|line| format!("it misses `{}`", text::truncate_chars(line, 200))))
    .chain(
        false_positives
            .map(|line| format!("it wrongly matches `{}`", text::truncate_chars(line, 200))),
    )
    .collect();

    match errors.is_empty() {
        true => Ok(GeneratedGuardrail { draft, guardrail, backtest, examples, attempt_count }),
        false => Err(text::join_truncated(errors, 10)),
    }
}
