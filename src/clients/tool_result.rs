//! Reduces a tool call's result to hashes, because the journal stores no commands or output.

use serde_json::Value;

use super::tool_call::is_file_edit_tool;
use crate::monitor::journal::{ShortHash, ToolResult};

const TOOL_NAME_POINTERS: &[&str] = &["/tool_name", "/toolName", "/input/tool"];
const ARGUMENT_POINTERS: &[&str] = &["/tool_input", "/toolArgs", "/input/args", "/output/args"];

/// The locations of a tool's output, in order of precedence.
const OUTPUT_POINTERS: &[&str] = &[
    "/error",
    "/error_message",
    "/tool_response/llmContent",
    "/tool_response",
    "/toolResult/textResultForLlm",
    "/tool_result/text_result_for_llm",
    "/tool_output",
    "/output/output",
];

/// The prefixes of lines that vary between otherwise identical runs.
const VOLATILE_LINE_PREFIXES: &[&str] =
    &["Wall time", "Process Group PGID", "Chunk ID", "Original token count"];

fn find_first_value<'a>(json: &'a Value, pointers: &[&str]) -> Option<&'a Value> {
    pointers.iter().find_map(|pointer| json.pointer(pointer).filter(|value| !value.is_null()))
}

/// Returns the tool name in the payload `json`, if it is not empty.
pub fn get_tool_name(json: &Value) -> Option<&str> {
    find_first_value(json, TOOL_NAME_POINTERS)?.as_str().filter(|name| !name.is_empty())
}

/// Returns the tool arguments in the payload `json`, or null.
pub fn get_tool_arguments(json: &Value) -> &Value {
    find_first_value(json, ARGUMENT_POINTERS).unwrap_or(&Value::Null)
}

/// Returns the hash of the call id in the payload `json`.
pub fn hash_call_id(json: &Value) -> Option<ShortHash> {
    find_first_value(json, &["/tool_use_id", "/input/callID"])?.as_str().map(ShortHash::from_bytes)
}

/// Hashes the tool name and arguments, ignoring the agent's `description`.
pub fn hash_tool_input(json: &Value) -> Option<ShortHash> {
    let mut arguments = get_tool_arguments(json).clone();
    if let Some(fields) = arguments.as_object_mut() {
        fields.remove("description");
    }
    arguments.sort_all_objects();
    Some(ShortHash::from_bytes(format!("{} {arguments}", get_tool_name(json)?)))
}

/// Parses the tool result in `json`, or returns `None` if it is not that of a separate call.
/// `is_failure` is true if the event type itself reports a failure.
pub fn parse_tool_result(json: &Value, is_failure: bool) -> Option<ToolResult> {
    // A patch applied through the shell is reported twice.
    if json["parent_tool_use_id"].is_string() && json["tool_name"] == "apply_patch" {
        return None;
    }

    let tool = get_tool_name(json)?;
    let output = find_first_value(json, OUTPUT_POINTERS)?;
    let mut normalized = String::new();
    append_normalized_output(output, &mut normalized);
    let has_failed = if is_failure { Some(true) } else { has_failed(json, output) };

    let input_hash = hash_tool_input(json)?;

    // A bare `Exit code 1` from different calls, such as empty searches, is not the same error.
    if normalized.len() < 40
        && normalized.to_lowercase().contains("exit code")
        && normalized.trim().lines().count() < 2
    {
        normalized += &input_hash.0.to_string();
    }
    let has_edited = has_failed != Some(true) && is_file_edit_tool(tool);
    Some(ToolResult {
        call_id: hash_call_id(json),
        input_hash,
        output_hash: ShortHash::from_bytes(normalized),
        has_failed,
        has_edited,
        is_refused: false,
    })
}

/// Returns the results of a batch's calls that failed before running. No other event has them.
pub fn collect_refused_results(json: &Value) -> Vec<ToolResult> {
    let is_refused = |call: &&Value| {
        call["tool_response"]
            .as_str()
            .is_some_and(|response| response.starts_with("<tool_use_error>"))
    };
    let calls = json["tool_calls"].as_array().into_iter().flatten();
    let results = calls.filter(is_refused).filter_map(|call| parse_tool_result(call, true));
    results.map(|result| ToolResult { is_refused: true, ..result }).collect()
}

fn has_failed(json: &Value, output: &Value) -> Option<bool> {
    if let Some(code) = json.pointer("/output/metadata/exit").and_then(Value::as_i64) {
        return Some(code != 0);
    }
    if find_first_value(json, &["/tool_response/error"]).is_some() {
        return Some(true);
    }

    let parse_exit_failure = |line: &str| {
        let (_, code) = line.rsplit_once("with exit code ").or(line.rsplit_once("Exit Code: "))?;
        Some(code.trim_end_matches('>') != "0")
    };
    let last_lines = output.as_str().into_iter().flat_map(|text| text.lines().rev().take(4));
    // A plain-text result does not show whether the command failed.
    let is_plain_text = json["tool_response"].is_string();
    last_lines
        .filter(|_| !is_plain_text)
        .find_map(parse_exit_failure)
        .or((!is_plain_text).then_some(false))
}

/// Appends the text of `value` to `normalized`, omitting ids and times.
fn append_normalized_output(value: &Value, normalized: &mut String) {
    match value {
        Value::String(text) => {
            let is_stable =
                |line: &&str| !VOLATILE_LINE_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
            for line in split_head_and_tail(text).flat_map(str::lines).filter(is_stable) {
                normalized.extend(line.split_inclusive(' ').scan("", |previous_word, word| {
                    let is_id = std::mem::replace(previous_word, word) == "<shellId: ";
                    Some(if is_id || is_time_value(word) { " " } else { word })
                }));
                normalized.push('\n');
            }
        }
        Value::Array(items) => {
            items.iter().for_each(|item| append_normalized_output(item, normalized))
        }
        Value::Object(fields) => {
            let is_stable = |key: &str| !key.to_lowercase().contains("duration");
            let stable_fields = fields.iter().filter(|(key, _)| is_stable(key));
            stable_fields.for_each(|(_, field)| append_normalized_output(field, normalized));
        }
        other => normalized.push_str(&other.to_string()),
    }
}

/// Returns the first and last lines of `text`, where runs usually differ. A result can be megabytes
/// long, and the hook's time budget is about a millisecond.
fn split_head_and_tail(text: &str) -> impl Iterator<Item = &str> {
    const EDGE_LINES: usize = 40;
    let head_end = text.match_indices('\n').nth(EDGE_LINES).map_or(text.len(), |(index, _)| index);
    let (head, rest) = text.split_at(head_end);
    let tail_start = rest.rmatch_indices('\n').nth(EDGE_LINES).map_or(0, |(index, _)| index);
    [head, &rest[tail_start..]].into_iter()
}

/// Returns whether `word` is a time or duration, such as `0.12s`, `(45ms)` or `14:02:11`.
fn is_time_value(word: &str) -> bool {
    let word = word.trim_matches(|character: char| !character.is_alphanumeric());
    let number = word.trim_end_matches(['m', 's', 'µ', 'Z']);
    let is_number = number.starts_with(|character: char| character.is_ascii_digit())
        && number.chars().all(|character| character.is_ascii_digit() || ".:-T".contains(character));
    let decimals = number.rsplit_once('.').map_or(0, |(_, decimals)| decimals.len());
    is_number && (word.ends_with('s') || number.matches(':').count() == 2 || decimals > 2)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse_bash_result(command: &str, response: Value) -> ToolResult {
        let input = json!({"command": command, "description": response.to_string()});
        parse_tool_result(
            &json!({"tool_name": "Bash", "tool_input": input, "tool_response": response}),
            false,
        )
        .unwrap()
    }

    #[test]
    fn ids_and_times_do_not_affect_the_output_hash() {
        let equivalent_outputs = [
            ("1 failed in 0.12s", "1 failed in 0.31s"),
            ("Start at 14:02:11 (45ms)", "Start at 14:02:19 (61ms)"),
            ("ok\nProcess Group PGID: 103", "ok\nProcess Group PGID: 117"),
            ("<shellId: 0 completed with exit code 1>", "<shellId: 4 completed with exit code 1>"),
        ];
        for (first, second) in equivalent_outputs {
            assert_eq!(
                parse_bash_result("make", json!(first)),
                parse_bash_result("make", json!(second))
            );
        }
        for (first, second) in [("2 failed", "1 failed"), ("got 1.5", "got 2.5")] {
            assert_ne!(
                parse_bash_result("make", json!(first)).output_hash,
                parse_bash_result("make", json!(second)).output_hash
            );
        }
    }

    #[test]
    fn bare_exit_code_hashes_differently_for_different_calls() {
        let hash_failure = |command| parse_bash_result(command, json!("Exit code 1")).output_hash;
        assert_ne!(hash_failure("grep a x"), hash_failure("grep b x"));
    }

    #[test]
    fn failure_is_detected_if_the_client_reports_it() {
        for (response, expected) in [
            (json!({"stdout": "ok"}), Some(false)),
            (json!({"llmContent": "Output: no\nExit Code: 1\nProcess Group PGID: 9"}), Some(true)),
            (json!({"llmContent": "no", "error": {"message": "no"}}), Some(true)),
            (json!("test_add failed\n"), None),
        ] {
            assert_eq!(
                parse_bash_result("make", response.clone()).has_failed,
                expected,
                "{response}"
            );
        }
    }
}
