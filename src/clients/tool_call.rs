//! Parses the tool calls of all clients into one model.

use serde_json::Value;

use crate::util::paths;
use crate::util::words::split_name_words;

/// A client-independent description of a tool call.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolCall {
    Shell {
        command: String,
        cwd: Option<String>,
    },
    Write {
        path: String,
        content: Option<String>,
    },
    Edit {
        path: String,
        replacements: Vec<TextReplacement>,
    },
    Patch(String),
    Remove(String),
    Read(Vec<String>),
    /// An unknown tool. Every path in its arguments counts as written.
    Unknown(Vec<String>),
    /// An unknown tool that also receives a shell command.
    UnknownWithShell(Box<ToolCall>, Vec<String>),
}

/// One search-and-replace operation of an edit tool.
#[derive(Clone, Debug, PartialEq)]
pub struct TextReplacement {
    pub old: String,
    pub new: String,
    pub should_replace_all: bool,
}

const SHELL_TOOLS: &[&str] = &[
    "bash",
    "shell",
    "run_shell_command",
    "exec_command",
    "powershell",
    "run_terminal_cmd",
    "local_shell",
];
const WRITE_TOOLS: &[&str] = &[
    "write",
    "write_file",
    "create",
    "edit",
    "multiedit",
    "replace",
    "notebookedit",
    "str_replace",
    "apply_patch",
    "patch",
];
/// A tool is read-only if its name has one of these words and none of `MUTATING_TOOL_WORDS`.
const READ_TOOL_WORDS: &[&str] = &[
    "read",
    "view",
    "grep",
    "rg",
    "glob",
    "ls",
    "list",
    "search",
    "find",
    "get",
    "fetch",
    "webfetch",
    "websearch",
    "todowrite",
    "todoread",
    "ask",
    "toolsearch",
    "lsp",
    "info",
    "tree",
];
const MUTATING_TOOL_WORDS: &[&str] =
    &["write", "edit", "replace", "create", "delete", "move", "remove", "update", "save"];

/// Claude Code's tools that neither read nor write the files that they name.
const NON_WRITING_TOOLS: &[&str] = &["ReportFindings", "ProposeSkills"];
/// Claude Code's tools that read the files that they name, although their names do not say so.
const READING_TOOLS: &[&str] =
    &["Artifact", "EnterWorktree", "ExitPlanMode", "Projects", "SendUserFile", "Workflow"];
/// A tool whose name starts with one of these verbs reports on a file.
const REPORTING_VERBS: &[&str] =
    &["count", "describe", "display", "inspect", "preview", "report", "review", "show", "stat"];
/// A tool whose name has one of these verbs and one of `REMARK_NOUNS` comments on a file.
const POSTING_VERBS: &[&str] = &["add", "create", "post", "reply", "submit"];
const REMARK_NOUNS: &[&str] = &["comment", "comments", "finding", "findings", "review"];
/// An argument whose name has one of these words specifies output content or a destination.
const OUTPUT_WORDS: &[&str] =
    &["content", "contents", "dest", "destination", "out", "outfile", "output", "save"];

/// Returns whether a successful call of `tool` changes a file.
pub(super) fn is_file_edit_tool(tool: &str) -> bool {
    let name = tool.to_lowercase();
    WRITE_TOOLS.contains(&name.as_str()) || name == "delete"
}

fn is_read_only_tool(tool: &str) -> bool {
    let lowercase_name = tool.to_lowercase();
    let has_word =
        |table: &[&str]| split_name_words(tool).any(|word| table.contains(&word.text.as_str()));
    READ_TOOL_WORDS.contains(&lowercase_name.as_str())
        || lowercase_name == "taskoutput"
        || has_word(READ_TOOL_WORDS) && !has_word(MUTATING_TOOL_WORDS)
}

/// Returns whether `tool` only reports on the files in its `arguments`, or comments on them.
fn reports_on_files(tool: &str, arguments: &Value) -> bool {
    // An MCP tool's name is prefixed with its server's name.
    let unqualified_name = tool.rsplit("__").next().and_then(|name| name.rsplit(':').next());
    let name_words: Vec<String> =
        split_name_words(unqualified_name.unwrap_or(tool)).map(|word| word.text).collect();
    let has_word = |table: &[&str]| name_words.iter().any(|word| table.contains(&word.as_str()));

    let is_report = name_words.first().is_some_and(|word| REPORTING_VERBS.contains(&word.as_str()))
        && !has_word(MUTATING_TOOL_WORDS)
        && !has_word(&["and"]);
    let is_remark = has_word(POSTING_VERBS) && has_word(REMARK_NOUNS) && !has_word(&["file"]);
    let keys = arguments.as_object().into_iter().flat_map(|fields| fields.keys());
    let has_output = keys
        .flat_map(|key| split_name_words(key))
        .any(|word| OUTPUT_WORDS.contains(&word.text.as_str()));
    READING_TOOLS.contains(&tool) || (is_report || is_remark) && !has_output
}

/// Parses a call of `tool` with `arguments`, or returns the reason that it is malformed.
pub(super) fn parse_tool_call(tool: &str, arguments: &Value) -> Result<ToolCall, String> {
    let name = tool.to_lowercase();
    // Some clients send the arguments as a JSON-encoded string, or as plain text.
    if let Some(text) = arguments.as_str() {
        return match serde_json::from_str::<Value>(text) {
            Ok(decoded) if decoded.is_object() => parse_tool_call(tool, &decoded),
            _ if SHELL_TOOLS.contains(&name.as_str()) => {
                Ok(ToolCall::Shell { command: text.to_owned(), cwd: None })
            }
            _ if WRITE_TOOLS.contains(&name.as_str()) && !text.contains("*** ") => {
                Err(format!("the arguments of {tool} are neither an object nor a patch"))
            }
            _ => Ok(ToolCall::Patch(text.to_owned())),
        };
    }

    let get_string = |keys: &[&str]| get_string_field(arguments, keys);
    let command = get_string(&["command", "cmd"]).or_else(|| {
        let words: Option<Vec<&str>> =
            arguments["command"].as_array()?.iter().map(Value::as_str).collect();
        shlex::try_join(words?).ok()
    });

    let build_shell_call = |command| ToolCall::Shell {
        command,
        cwd: get_string(&["workdir", "working_directory", "dir_path", "directory", "cwd"]),
    };
    if SHELL_TOOLS.contains(&name.as_str()) {
        return command.map(build_shell_call).ok_or_else(|| format!("{tool} has no command"));
    }

    if name.contains("patch")
        && let Some(patch) = get_string(&["command", "patchText", "patch", "input"])
    {
        return Ok(ToolCall::Patch(patch));
    }

    if NON_WRITING_TOOLS.contains(&tool) {
        return Ok(ToolCall::Read(Vec::new()));
    }

    let mut paths = Vec::new();
    collect_paths(arguments, false, &mut paths);

    let is_read_only = is_read_only_tool(tool) || reports_on_files(tool, arguments);
    if is_read_only && command.is_none() || command.as_deref() == Some("view") {
        // A glob pattern counts as a read of its base directory.
        let mut included = Vec::new();
        collect_paths(&arguments["include"], true, &mut included);
        paths.extend(
            included
                .iter()
                .map(|pattern| get_glob_base_directory(pattern))
                .filter(|directory| !directory.is_empty()),
        );
        return Ok(ToolCall::Read(paths));
    }

    // A git MCP server's tools may stage or show the ledger, but do not write it.
    if ["git_add", "git_commit", "git_diff", "git_log", "git_status", "git_show"]
        .iter()
        .any(|git_tool| name.contains(git_tool))
    {
        return Ok(ToolCall::Unknown(Vec::new()));
    }

    // An unknown tool that receives a command is treated as a shell.
    if !is_file_edit_tool(tool) {
        return Ok(match command.map(build_shell_call) {
            Some(shell) if paths.is_empty() || is_read_only_tool(tool) => shell,
            Some(shell) => ToolCall::UnknownWithShell(Box::new(shell), paths),
            None => ToolCall::Unknown(paths),
        });
    }
    if paths.len() > 1 {
        return Ok(ToolCall::Unknown(paths));
    }

    let path = paths.pop().ok_or_else(|| format!("{tool} names no file"))?;
    let edits =
        arguments["edits"].as_array().map_or(std::slice::from_ref(arguments), Vec::as_slice);
    let replacements: Vec<TextReplacement> = edits.iter().filter_map(parse_replacement).collect();
    Ok(match () {
        () if name == "delete" => ToolCall::Remove(path),
        () if replacements.is_empty() => {
            ToolCall::Write { path, content: get_string(&["content", "contents", "file_text"]) }
        }
        () => ToolCall::Edit { path, replacements },
    })
}

fn get_glob_base_directory(pattern: &str) -> String {
    match pattern.find(['*', '?', '[', '{']) {
        Some(wildcard) => paths::parent(&pattern[..wildcard]).to_owned(),
        None => pattern.to_owned(),
    }
}

fn get_string_field(object: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| object.get(key)?.as_str()).map(str::to_owned)
}

fn parse_replacement(edit: &Value) -> Option<TextReplacement> {
    Some(TextReplacement {
        old: get_string_field(edit, &["old_string", "old_str", "oldString"])?,
        new: get_string_field(edit, &["new_string", "new_str", "newString"]).unwrap_or_default(),
        should_replace_all: ["replace_all", "replaceAll", "allow_multiple"]
            .iter()
            .any(|key| edit[key] == true)
            || edit["expected_replacements"].as_u64() > Some(1),
    })
}

fn collect_paths(value: &Value, is_path: bool, paths: &mut Vec<String>) {
    match value {
        Value::String(path) if is_path && !path.is_empty() => paths.push(path.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect_paths(item, is_path, paths)),
        Value::Object(fields) => {
            for (key, value) in fields {
                let key = key.to_lowercase();
                let is_path_key = [
                    "path",
                    "paths",
                    "file",
                    "files",
                    "filename",
                    "directory",
                    "destination",
                    "target",
                ]
                .iter()
                .any(|suffix| key.ends_with(suffix));
                collect_paths(value, is_path_key || key == "source", paths);
            }
        }
        _ => {}
    }
}
