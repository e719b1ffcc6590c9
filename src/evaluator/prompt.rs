//! Builds the evaluator's prompt and the schema of its response.

use serde_json::{Value, json};

use super::evaluation::{CriterionVerdict, Evaluation, EvaluatorConfig};
use super::program::build_object_schema;
use super::prompt_context::PromptContext;
use super::results::compute_agreement;
use crate::project::snapshot::ProjectState;
use crate::secrets::redaction::Redactor;
use crate::stamps::record::StampVerdict;
use crate::util::digest::Digest;
use crate::util::text;

const MAX_DISAGREEMENT_EXAMPLES: usize = 5;

/// Builds the prompt from the task, the user's instructions, past disagreements and `context`.
pub fn build_prompt(
    evaluator: &EvaluatorConfig,
    state: &ProjectState,
    context: &PromptContext,
) -> String {
    let mut prompt = format!("{}\n{}", include_str!("prompts/common.md"), context.task);
    prompt += &format_user_instructions(evaluator, &context.redactor);

    let rubric = &state.settings.config.rubric;
    if !rubric.is_empty() {
        prompt += &format!("\nThe rubric: {}.\n", text::join_truncated(rubric.keys(), usize::MAX));
    }
    if !context.omitted_inputs.is_empty() {
        prompt += &format!(
            "\nFor its size, this was left out: {}.\n",
            text::join_truncated(&context.omitted_inputs, 20)
        );
    }

    let disagreements = compute_agreement(state).disagreements;
    let examples: String = disagreements
        .iter()
        .take(MAX_DISAGREEMENT_EXAMPLES)
        .map(|disagreement| format_disagreement(disagreement, &context.redactor))
        .collect();
    if !examples.is_empty() {
        prompt += "\nThe person disagreed with the earlier opinions below. Learn their standard \
            from them.\n";
        prompt += &wrap_in_data_tag("disagreements", &examples);
    }

    context
        .sections
        .iter()
        .fold(prompt, |prompt, (title, data)| prompt + &wrap_in_data_tag(title, data))
}

/// Formats the user's redacted instructions, or returns an empty string if there are none.
pub fn format_user_instructions(evaluator: &EvaluatorConfig, redactor: &Redactor) -> String {
    match redactor.redact(&evaluator.instructions) {
        empty if empty.is_empty() => String::new(),
        instructions => format!("\nThe person adds: {instructions}\n"),
    }
}

/// Wraps `data` in a tag derived from its hash, so that `data` cannot contain the closing tag.
pub fn wrap_in_data_tag(title: &str, data: &str) -> String {
    let tag = format!("data-{}", Digest::from_bytes(data).as_short_str());
    format!("\n<{tag} name={title:?}>\n{}\n</{tag}>\n", data.trim_end())
}

fn format_disagreement(
    (evaluation, verdict, note): &(std::sync::Arc<Evaluation>, StampVerdict, String),
    redactor: &Redactor,
) -> String {
    let title = evaluation.feature.as_ref().map_or("", |feature| &feature.title);
    let unmet_criteria = text::join_truncated(
        evaluation.items_with_verdict(CriterionVerdict::Unmet).map(|item| &item.criterion),
        3,
    );
    let line = format!(
        "- \"{title}\": the opinion was {} {unmet_criteria}. The person's verdict was \
         {verdict}. {note}",
        evaluation.verdict()
    );
    text::truncate_chars(&text::collapse_whitespace(&redactor.redact(&line)), 1000) + "\n"
}

/// Builds the JSON schema of an evaluation response, including the rubric's scores.
pub fn build_response_schema(state: &ProjectState) -> Value {
    let text = json!({"type": "string"});
    let item = build_object_schema(json!({
        "criterion": text,
        "verdict": {"type": "string", "enum": ["met", "unmet", "unsure"]},
        "path": text,
        "quote": text,
        "next": text,
    }));
    let rubric = state.settings.config.rubric.keys();
    let scores = build_object_schema(
        rubric.map(|name| (name.clone(), json!({"type": "integer"}))).collect(),
    );

    build_object_schema(json!({"items": {"type": "array", "items": item}, "scores": scores}))
}
