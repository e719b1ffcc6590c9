//! Runs the evaluator program and extracts the JSON response from its output.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::checkout::EvaluatorCheckout;
use super::evaluation::{EvaluatorClient, EvaluatorConfig, EvaluatorProgram};
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, read_text_or_none, write_without_fsync};
use crate::process::job::CancellationToken;
use crate::process::run_with_input::{ProcessOutput, run_with_input};
use crate::secrets::redaction::Redactor;
use crate::util::text;

const CLAUDE_ARGUMENTS: &str = "-p --output-format json --restricted --safe-mode --strict-mcp-config \
                      --no-session-persistence --permission-mode dontAsk";
const CODEX_ARGUMENTS: &str = "exec --ephemeral --skip-git-repo-check --ignore-rules --disable hooks \
                     -c project_doc_max_bytes=0 -c skills.include_instructions=false";
/// Variables that would point git or a client at the real project.
const REMOVED_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "CLAUDE_PROJECT_DIR", "OLDPWD"];
const MAX_JSON_CANDIDATES: usize = 200;
const RESPONSE_FILE: &str = "answer.json";

/// Runs `evaluator` in `checkout` and returns its JSON response. Clients enforce `schema`; a custom
/// command receives only the prompt's description of it.
pub fn run_evaluator(
    evaluator: &EvaluatorConfig,
    checkout: &EvaluatorCheckout,
    (prompt, schema): (&str, &Value),
    redactor: &Redactor,
    cancel: &CancellationToken,
) -> Result<Value> {
    let mut command = build_evaluator_command(evaluator, checkout, schema)?;
    command.current_dir(&checkout.root).envs(checkout.variables.iter().cloned());
    for name in REMOVED_VARIABLES {
        command.env_remove(name);
    }

    let timeout = Duration::from_secs(evaluator.timeout_seconds);
    let output = run_with_input(command, prompt, checkout.io_directory(), (timeout, cancel));
    output
        .and_then(|output| parse_evaluator_response(evaluator, checkout, &output, redactor))
        .map_err(|reason| build_evaluator_error(evaluator, &reason))
}

/// Builds the error for an evaluator failure. `reason` completes a sentence about the evaluator.
pub fn build_evaluator_error(evaluator: &EvaluatorConfig, reason: &str) -> Error {
    let fix = match &evaluator.program {
        EvaluatorProgram::Client(client) => {
            format!("Run `{client}` yourself to see that it is installed and logged in.")
        }
        EvaluatorProgram::Command(_) => {
            "It must read a prompt on stdin, and print the JSON that this asks for.".into()
        }
    };
    let message = format!(
        "no opinion: the evaluator `{}` {reason}",
        text::truncate_chars(&evaluator.name(), 60)
    );
    Error::input(message, fix + " `evaluator.timeout` sets its time limit.")
}

fn build_evaluator_command(
    evaluator: &EvaluatorConfig,
    checkout: &EvaluatorCheckout,
    schema: &Value,
) -> Result<Command> {
    let client = match &evaluator.program {
        EvaluatorProgram::Client(client) => client,
        EvaluatorProgram::Command(command_line) => {
            let mut shell = Command::new("sh");
            shell.args(["-c", command_line]);
            return Ok(shell);
        }
    };

    let mut command = Command::new(client.to_string());
    match client {
        EvaluatorClient::Claude => {
            let tools =
                if evaluator.can_run_commands { "Read,Grep,Glob,Bash" } else { "Read,Grep,Glob" };
            command.args(CLAUDE_ARGUMENTS.split(' ')).args(["--json-schema", &schema.to_string()]);
            command
                .args(["--tools", tools])
                .args(evaluator.can_run_commands.then_some("--allowedTools=Bash"));
        }
        EvaluatorClient::Codex => {
            let [schema_file, response_file] =
                ["schema.json", RESPONSE_FILE].map(|name| checkout.io_directory().join(name));
            write_without_fsync(&schema_file, schema.to_string())?;
            write_without_fsync(&response_file, "")?;

            let sandbox = if evaluator.can_run_commands { "workspace-write" } else { "read-only" };
            command.args(CODEX_ARGUMENTS.split(' ')).args(["-s", sandbox]);
            command.arg("--output-schema").arg(schema_file).arg("-o").arg(response_file).arg("-");
        }
    }
    Ok(command)
}

fn parse_evaluator_response(
    evaluator: &EvaluatorConfig,
    checkout: &EvaluatorCheckout,
    output: &ProcessOutput,
    redactor: &Redactor,
) -> Result<Value, String> {
    let stdout_json = find_last_json_object(&output.stdout);
    let format_detail = || format_error_detail(stdout_json.as_ref(), output, redactor);
    if !output.status.success() {
        return Err(format!("failed ({}){}", output.status, format_detail()));
    }

    let response = match evaluator.program {
        EvaluatorProgram::Command(_) => stdout_json.clone(),
        EvaluatorProgram::Client(EvaluatorClient::Claude) => stdout_json
            .as_ref()
            .map(|object| object["structured_output"].clone())
            .filter(Value::is_object),
        EvaluatorProgram::Client(EvaluatorClient::Codex) => {
            read_text_or_none(&checkout.io_directory().join(RESPONSE_FILE), SizeLimit::SOURCE)
                .and_then(|text| find_last_json_object(&text))
        }
    };
    response.ok_or_else(|| format!("did not answer with JSON{}", format_detail()))
}

/// Formats the client's error message, or else the last line of `output`, as an error suffix.
fn format_error_detail(
    stdout_json: Option<&Value>,
    output: &ProcessOutput,
    redactor: &Redactor,
) -> String {
    let find_last_line =
        |text: &str| text.lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned);
    let client_message =
        stdout_json.and_then(|object| object["result"].as_str()).map(str::to_owned);
    let message = client_message
        .or_else(|| find_last_line(&output.stderr))
        .or_else(|| find_last_line(&output.stdout));
    message.map_or_else(String::new, |message| {
        format!(": {}", text::truncate_chars(&redactor.redact(&message), 200))
    })
}

/// Returns the last JSON object in `text`. A model may surround its response with prose or a code
/// fence, and may emit other objects while reasoning.
fn find_last_json_object(text: &str) -> Option<Value> {
    let mut rest = text;
    let mut last_object = None;

    for _ in 0..MAX_JSON_CANDIDATES {
        let Some(start) = rest.find('{') else { return last_object };
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let length = match values.next() {
            Some(Ok(value)) => {
                last_object = Some(value);
                values.byte_offset()
            }
            Some(Err(error)) if error.is_eof() => return None,
            _ => 1,
        };
        rest = &rest[start + length..];
    }
    None
}

/// Builds an object schema with all `properties` required and no others allowed, as Codex needs.
pub fn build_object_schema(properties: Value) -> Value {
    let required: Vec<&String> =
        properties.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
    serde_json::json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}
