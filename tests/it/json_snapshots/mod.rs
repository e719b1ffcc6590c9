//! Snapshots of every command's JSON output, and of the structure of the stored files.
//!
//! Each scenario is a shell script in `json_snapshots/` that runs in a scratch repository.
//! `INSTA_UPDATE=always` rewrites the snapshots. `SNAPSHOT_BINARY`, the absolute path of another
//! build named `countersign`, runs the scenarios against that build.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::support::TestProject;

/// Precedes each command in a transcript. See `record` in `common.sh`.
const RECORD_SEPARATOR: char = '\x1e';

/// An array or object longer than this is formatted with one member per line.
const MAX_INLINE_LENGTH: usize = 160;

/// A value longer than this is abbreviated when it repeats.
const MAX_REPEATED_LENGTH: usize = 80;

/// Keys whose numeric value depends on the clock.
const DURATION_KEYS: &[&str] = &["millis", "seconds"];

/// Keys of stored files whose string value is an enum variant, and so part of the format.
const ENUM_KEYS: &[&str] = &[
    "acts", "claimed", "doubt", "earned", "event", "kind", "link", "outcome", "subject", "to",
    "verdict",
];

/// Patterns for text that differs between runs, each with its replacement, in order of use.
static VOLATILE_PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let patterns = [
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "[timestamp]"),
        (r"\b\d{4}-\d\d-\d\d\b", "[date]"),
        // A time is printed as a month and day once midnight has passed.
        (r"\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) \d\d\b", "[time]"),
        (r"\b\d\d:\d\d(:\d\d)?\b", "[time]"),
        (r"\b(\d+m ?)?\d+(\.\d+)? ?(ms|s)\b", "[duration]"),
        (r"SHA256:[A-Za-z0-9+/]{43}", "[key fingerprint]"),
        (r"ssh-ed25519 [A-Za-z0-9+/]{68}", "[public key]"),
        (r"\b\d{19}\b", "[nanoseconds]"),
        (r"\b[0-9a-f]{64}\b", "[hex64]"),
        (r"\b[0-9a-f]{40}\b", "[hex40]"),
        (r"\b[0-9a-f]{32}\b", "[hex32]"),
        (r"\b[0-9a-f]{16}\b", "[hex16]"),
        (r"\b[0-9a-f]{6,12}\b", "[short hex]"),
    ];
    patterns.map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement)).into()
});

#[test]
fn agent_and_reviewer_session() {
    let project = assert_scenario("session");
    assert_snapshot("stored_files", &describe_stored_files(&project));
}

#[test]
fn proof_and_regression() {
    let project = assert_scenario("proof");
    assert_snapshot("stored_files_after_proof", &describe_stored_files(&project));
}

#[test]
fn administration_and_worktrees() {
    assert_scenario("administration");
}

#[test]
fn errors_and_unreadable_input() {
    assert_scenario("errors");
}

#[test]
fn every_command_with_json_output_has_a_scenario() {
    let commands_without_json = ["completions", "demo", "help", "hook", "man"];
    let scripts: String = list_files(&get_scenario_directory())
        .iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "sh"))
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();

    let reference_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    let reference = fs::read_to_string(reference_path).unwrap();
    let commands: Vec<&str> = reference
        .lines()
        .filter_map(|line| line.strip_prefix("## "))
        .filter(|heading| !heading.contains(' ') && !commands_without_json.contains(heading))
        .collect();
    assert!(commands.contains(&"status"), "no commands found in docs/commands.md");

    for command in commands {
        let invocation = Regex::new(&format!(r"(?m)^record[ _]{command}\b")).unwrap();
        assert!(invocation.is_match(&scripts), "no scenario records `{command}`");
    }
}

fn get_scenario_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/json_snapshots")
}

/// Runs the script `name`, compares its transcript with the snapshot, and returns the project.
fn assert_scenario(name: &str) -> TestProject {
    let mut project = TestProject::new_empty_repository();
    if let Some(binary) = std::env::var_os("SNAPSHOT_BINARY") {
        project.binary = binary.into();
    }

    let transcript_path = project.base_directory.join("transcript");
    project.extra_env.extend([
        ("SCENARIOS", get_scenario_directory().display().to_string()),
        ("TRANSCRIPT", transcript_path.display().to_string()),
        ("TZ", "UTC".to_owned()),
    ]);
    let script = format!(r#". "$SCENARIOS/common.sh"; . "$SCENARIOS/{name}.sh""#);
    project.spawn_terminal(&script, (200, 60)).wait_for_exit().assert_exit_code(0);

    let transcript = fs::read_to_string(transcript_path).unwrap();
    assert_snapshot(name, &format_transcript(&project, &transcript));
    project
}

fn assert_snapshot(name: &str, actual: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(get_scenario_directory());
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, actual));
}

/// Formats each command of `transcript`, followed by the normalized JSON documents it printed.
fn format_transcript(project: &TestProject, transcript: &str) -> String {
    let mut previous_values = BTreeMap::new();
    let mut formatted = String::new();

    for record in transcript.split(RECORD_SEPARATOR).skip(1) {
        let (header, stdout) = record.split_once('\n').unwrap();
        formatted += &format!("$ {}\n", normalize_text(project, header));

        for document in serde_json::Deserializer::from_str(stdout).into_iter::<Value>() {
            let document = document.unwrap_or_else(|error| panic!("{error} in {record}"));
            let mut document = normalize_value(project, "", document);
            elide_repeated_values("", &mut document, &mut previous_values);
            formatted += &format_value(&document, 0);
            formatted.push('\n');
        }
        formatted.push('\n');
    }
    formatted
}

/// Abbreviates each long member of `value` that equals the last one printed under the same key.
/// `value` is stored under `key`. An array item is matched by its `id`.
fn elide_repeated_values(key: &str, value: &mut Value, previous: &mut BTreeMap<String, Value>) {
    let members: Vec<(String, &mut Value)> = match value {
        Value::Object(members) => {
            members.iter_mut().map(|(name, member)| (name.clone(), member)).collect()
        }
        Value::Array(items) => items
            .iter_mut()
            .filter_map(|item| Some((format!("{key} {}", item["id"].as_str()?), item)))
            .collect(),
        _ => return,
    };

    for (name, member) in members {
        let is_repeated = previous.insert(name.clone(), member.clone()).as_ref() == Some(member);
        if is_repeated && member.to_string().len() > MAX_REPEATED_LENGTH {
            *member = format!("[{name} as above]").into();
        } else {
            elide_repeated_values(&name, member, previous);
        }
    }
}

/// Replaces the paths, times, durations, keys and hashes in `text` with placeholders.
fn normalize_text(project: &TestProject, text: &str) -> String {
    let mut normalized = text
        .replace(project.binary.to_str().unwrap(), "[binary]")
        .replace(project.base_directory.to_str().unwrap(), "[scratch]");
    for (pattern, replacement) in VOLATILE_PATTERNS.iter() {
        normalized = pattern.replace_all(&normalized, *replacement).into_owned();
    }
    normalized
}

/// Normalizes `value`, which is stored under `key`, and sorts the members of its objects.
fn normalize_value(project: &TestProject, key: &str, value: Value) -> Value {
    match value {
        Value::String(text) if text == env!("CARGO_PKG_VERSION") => "[version]".into(),
        Value::String(text) => normalize_text(project, &text).into(),
        Value::Number(_) if DURATION_KEYS.contains(&key) => "[number]".into(),
        Value::Array(items) => {
            items.into_iter().map(|item| normalize_value(project, key, item)).collect()
        }
        Value::Object(mut members) => {
            members.sort_keys();
            members
                .into_iter()
                .map(|(name, member)| (name.clone(), normalize_value(project, &name, member)))
                .collect()
        }
        other => other,
    }
}

/// Formats `value` at indentation level `depth`. Long text is split into its lines.
fn format_value(value: &Value, depth: usize) -> String {
    let inline = value.to_string();
    if inline.len() <= MAX_INLINE_LENGTH {
        return inline;
    }

    let format_member =
        |(key, member): (&String, &Value)| format!("{key:?}: {}", format_value(member, depth + 1));
    let (open, lines, close): (_, Vec<String>, _) = match value {
        Value::Array(items) => {
            ("[", items.iter().map(|item| format_value(item, depth + 1)).collect(), "]")
        }
        Value::Object(members) => {
            ("{", pack_lines(members.iter().map(format_member).collect()), "}")
        }
        Value::String(text) if text.contains('\n') => {
            ("\"\"\"", text.lines().map(|line| format!("|{line}")).collect(), "\"\"\"")
        }
        _ => return inline,
    };

    let indent = "  ".repeat(depth);
    format!("{open}\n{indent}  {}\n{indent}{close}", lines.join(&format!("\n{indent}  ")))
}

/// Joins adjacent single-line `members` while the result fits in [`MAX_INLINE_LENGTH`].
fn pack_lines(members: Vec<String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for member in members {
        match lines.last_mut() {
            Some(line) if line.len() + member.len() < MAX_INLINE_LENGTH => {
                *line += &format!(", {member}");
            }
            _ => lines.push(member),
        }
    }
    lines
}

/// For each JSON path of an object, the types or enum variants seen under each of its keys.
type FileSchema = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// Lists the files of both stores and the ledger, with the schema of each JSON file.
fn describe_stored_files(project: &TestProject) -> String {
    let directories = [
        project.home.join(".config/countersign"),
        project.home.join(".local/state/countersign"),
        project.root.join(".countersign"),
        project.root.join(".countersign-local"),
        project.root.join(".git/countersign"),
    ];

    let mut schemas: BTreeMap<String, FileSchema> = BTreeMap::new();
    for path in directories.iter().flat_map(|directory| list_files(directory)) {
        let name = normalize_text(project, path.to_str().unwrap());
        let is_json = name.ends_with(".json") || name.ends_with(".jsonl");
        let schema = schemas.entry(name).or_default();
        if !is_json {
            continue;
        }

        let content = fs::read_to_string(&path).unwrap();
        for document in serde_json::Deserializer::from_str(&content).into_iter::<Value>() {
            let document = document.unwrap();
            let tag = document["event"].as_str().or(document["subject"].as_str());
            collect_schema(project, schema, &format!("${}", tag.unwrap_or_default()), &document);
        }
    }

    let mut description = String::new();
    for (name, schema) in schemas {
        description += &format!("{name}\n");
        for (json_path, members) in schema {
            let members: Vec<String> = members
                .into_iter()
                .map(|(key, types)| format!("{key}: {}", Vec::from_iter(types).join("|")))
                .collect();
            description += &format!("  {json_path} {{{}}}\n", members.join(", "));
        }
    }
    description
}

/// Adds every object in `value`, which is at `json_path`, to `schema`.
fn collect_schema(project: &TestProject, schema: &mut FileSchema, json_path: &str, value: &Value) {
    for item in value.as_array().into_iter().flatten() {
        collect_schema(project, schema, &format!("{json_path}[]"), item);
    }

    for (key, member) in value.as_object().into_iter().flatten() {
        let key = normalize_text(project, key);
        collect_schema(project, schema, &format!("{json_path}.{key}"), member);

        let member_type = describe_type(&key, member);
        schema.entry(json_path.to_owned()).or_default().entry(key).or_default().insert(member_type);
    }
}

/// Returns the JSON type of `value`, or the value itself if `key` holds an enum variant.
fn describe_type(key: &str, value: &Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Bool(_) => "bool".to_owned(),
        Value::Number(_) => "number".to_owned(),
        Value::String(_) if ENUM_KEYS.contains(&key) => value.to_string(),
        Value::String(_) => "string".to_owned(),
        Value::Object(_) => "object".to_owned(),
        Value::Array(items) => {
            let types: BTreeSet<_> = items.iter().map(|item| describe_type(key, item)).collect();
            format!("[{}]", Vec::from_iter(types).join("|"))
        }
    }
}

/// Returns all files under `directory`, hidden and ignored ones included; none if it is absent.
fn list_files(directory: &Path) -> Vec<PathBuf> {
    if !directory.exists() {
        return Vec::new();
    }

    let entries = ignore::WalkBuilder::new(directory).standard_filters(false).build();
    entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect()
}
