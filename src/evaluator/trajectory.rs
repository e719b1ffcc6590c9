//! Extracts a session's tool calls and results from its transcript, omitting the agent's messages.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::Value;

use crate::secrets::credential_files::is_credential_file;
use crate::secrets::redaction::Redactor;
use crate::util::text;

const MAX_LINE_BYTES: u64 = 16 << 20;
/// The maximum size of one call or result.
const MAX_TURN_BYTES: usize = 2000;
/// The size retained from each end of the session.
const MAX_HEAD_OR_TAIL_BYTES: usize = 120_000;

/// The redacted, size-limited text of a session's tool calls and results.
#[derive(Default)]
pub struct Trajectory {
    pub text: String,
    /// The number of calls and results that were truncated.
    pub truncated_count: usize,
    /// The number of calls and results omitted from the middle.
    pub omitted_count: usize,
}

/// Reads the trajectory from the transcript at `path`, withholding credential file accesses.
pub fn read_trajectory(path: &Path, redactor: &Redactor) -> io::Result<Trajectory> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is no file"));
    }

    let mut reader = BufReader::new(File::open(path)?);
    let mut trajectory = Trajectory::default();
    let mut line = Vec::new();
    let mut withheld_call_ids = std::collections::HashSet::new();
    let mut tail = VecDeque::new();
    let mut tail_bytes = 0;

    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        // The transcript formats are not stable, so unrecognized lines are skipped.
        let entry: Value = serde_json::from_slice(&line).unwrap_or_default();
        line.clear();

        for (call_id, mut full_text) in extract_turns(&entry) {
            // Withhold the whole result: a credential file's content may not look like a secret.
            if withheld_call_ids.contains(call_id) {
                full_text = "result: [withheld]".into();
            } else if full_text.starts_with("call") && mentions_credential_file(&full_text) {
                withheld_call_ids.insert(call_id.to_owned());
                full_text = text::truncate_chars(
                    &redactor.redact(full_text.lines().next().unwrap_or_default()),
                    60,
                ) + " [the rest is withheld]";
            }

            let turn = text::truncate_bytes(&redactor.redact(&full_text), MAX_TURN_BYTES) + "\n";
            trajectory.truncated_count += usize::from(full_text.len() > MAX_TURN_BYTES);
            if trajectory.text.len() < MAX_HEAD_OR_TAIL_BYTES {
                trajectory.text += &turn;
                continue;
            }

            tail_bytes += turn.len();
            tail.push_back(turn);
            while tail_bytes > MAX_HEAD_OR_TAIL_BYTES {
                tail_bytes -= tail.pop_front().map_or(tail_bytes, |turn| turn.len());
                trajectory.omitted_count += 1;
            }
        }
    }

    trajectory.text.extend((trajectory.omitted_count > 0).then_some("[The middle is left out.]\n"));
    trajectory.text.extend(tail);
    Ok(trajectory)
}

fn mentions_credential_file(call: &str) -> bool {
    let mut words = call
        .split(|character: char| character.is_whitespace() || "='\";<>|&()".contains(character));
    // Without a separator, `secret` and `credentials` are words rather than paths.
    let is_path = |word: &str| word.contains(['.', '/', '_']) && !word.ends_with("process.env");
    words.any(|word| is_path(word) && is_credential_file(word, &[]))
}

/// Returns the call id and text of each tool call and result in `entry`.
fn extract_turns(entry: &Value) -> Vec<(&str, String)> {
    let blocks = entry["message"]["content"].as_array().into_iter().flatten();
    let extract_turn = |block| Some((get_call_id(block), format_turn(block)?));
    blocks.chain([&entry["payload"]]).filter_map(extract_turn).collect()
}

/// Formats `block` if it is a tool call or a tool result.
fn format_turn(block: &Value) -> Option<String> {
    let name = block["name"].as_str().unwrap_or_default();
    let failure_suffix = if block["is_error"] == true { " (failed)" } else { "" };

    match block["type"].as_str()? {
        "tool_use" | "custom_tool_call" => {
            Some(format!("call {name}: {}", flatten_json(&block["input"])))
        }
        "function_call" => {
            let arguments = serde_json::from_str(block["arguments"].as_str()?).ok();
            Some(format!(
                "call {name}: {}",
                flatten_json(arguments.as_ref().unwrap_or(&block["arguments"]))
            ))
        }
        "tool_result" => {
            Some(format!("result{failure_suffix}: {}", flatten_json(&block["content"])))
        }
        "function_call_output" | "custom_tool_call_output" => {
            Some(format!("result: {}", flatten_json(&block["output"])))
        }
        _ => None,
    }
}

fn get_call_id(block: &Value) -> &str {
    ["call_id", "tool_use_id", "id"].iter().find_map(|key| block[key].as_str()).unwrap_or_default()
}

/// Converts `value` to plain text, so that quotes from it need no JSON escapes.
fn flatten_json(value: &Value) -> String {
    let join_lines = |parts: Vec<String>| parts.join("\n");
    match value {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => join_lines(
            blocks.iter().map(|block| flatten_json(block.get("text").unwrap_or(block))).collect(),
        ),
        Value::Object(fields) if fields.get("type").is_some_and(|kind| kind == "image") => {
            "[a picture]".into()
        }
        Value::Object(fields) => join_lines(
            fields.iter().map(|(key, field)| format!("{key}={}", flatten_json(field))).collect(),
        ),
        other => other.to_string(),
    }
}
