//! Plans starter files (list, logs and instructions) for a project that lacks them. It only adds
//! content.

use super::snapshot::ProjectState;
use super::workspace::Workspace;
use crate::checks::definition::{CheckId, CheckStep};
use crate::config::settings::CheckResolution;
use crate::fs::{SizeLimit, read_bytes, resolve_path};
use crate::util::{paths, text};

const WORKFLOW_INSTRUCTIONS: &str = "## Working with countersign

1. Read the progress log and `git log -5`, then run `countersign check startup`.
2. `countersign next` names one feature. Take it with `countersign start ID`, and no other.
3. Write tests that fail without the feature. Finish it with `countersign verify ID --test \
                    PATH_OR_NAME`, which names them; `--attach FILE` adds a screenshot or a log. \
                    Never mark a feature done by hand, and never weaken its criteria.
4. If it cannot be finished: `countersign block ID -m WHY`. For a person's review: `countersign \
                    ask feature ID -m TEXT`.
5. Add an entry to the progress log, run `countersign check exit`, and commit with the feature's \
                    id in the message.

Only the reviewer writes `.countersign/`.
";

/// Pairs of a file that identifies a toolchain and the command that installs its dependencies.
const INSTALL_COMMANDS: &[(&str, &str)] = &[
    ("Cargo.toml", "cargo fetch"),
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install"),
    ("bun.lock", "bun install"),
    ("package-lock.json", "npm ci"),
    ("package.json", "npm install"),
    ("uv.lock", "uv sync"),
    ("requirements.txt", "python3 -m pip install -r requirements.txt"),
    ("pyproject.toml", "python3 -m pip install -e ."),
    ("go.mod", "go mod download"),
];

const PROGRESS_LOG_TEMPLATE: &str = "\
# Progress

One entry for each session, newest last, under a heading with the date and what was done.
Each says what changed, how it was checked, and ends with the next step.
";

const DECISION_LOG_TEMPLATE: &str = "\
# Decisions

One entry for each choice that a later session might undo, under a heading with the date:
what was chosen, why, and what was rejected.
";

const FEATURE_LIST_TEMPLATE: &str = r#"{
  "features": [
    {
      "id": "F1",
      "title": "Replace this with the first thing that a user can do",
      "status": "todo",
      "priority": 1,
      "steps": ["Say what a person would do and see"],
      "verification": COMMANDS,
      "evidence": []
    }
  ]
}
"#;

const INIT_SCRIPT_HEADER: &str = r#"#!/bin/sh
# Brings a fresh checkout to where work can begin.
set -eu
cd "$(dirname "$0")"
"#;

/// Returns the relative path and full content of each file to write. A project that has a list gets
/// only the missing log and instructions.
pub fn plan_scaffold_files(workspace: &Workspace, state: &ProjectState) -> Vec<(String, String)> {
    let is_tool_format = !state.list.format.is_json();
    let is_new_project = state.list.path.is_none() && !is_tool_format;
    let mut planned_files = Vec::new();
    let mut add_if_absent = |path: &str, text: &str| {
        // Unlike `exists`, `symlink_metadata` also detects a dangling symlink.
        if workspace.join_path(path).symlink_metadata().is_err() {
            planned_files.push((path.to_owned(), text.to_owned()));
        }
    };

    if is_new_project {
        let tests = serde_json::json!(format_check_commands(state, CheckId::Tests));
        add_if_absent(
            "feature_list.json",
            &FEATURE_LIST_TEMPLATE.replace("COMMANDS", &tests.to_string()),
        );
    }
    if state.logs.main.is_none() && state.logs.read_failure.is_none() && !is_tool_format {
        let list_directory = state.list.path.as_deref().map_or("", paths::parent);
        add_if_absent(&paths::join(list_directory, "progress.md"), PROGRESS_LOG_TEMPLATE);
    }
    if is_new_project && state.logs.decisions.is_none() {
        add_if_absent("decisions.md", DECISION_LOG_TEMPLATE);
    }
    if is_new_project && state.settings.resolve_check(CheckId::Startup) == CheckResolution::Missing
    {
        add_if_absent("init.sh", &generate_init_script(workspace, state));
    }

    match &state.instructions {
        None => add_if_absent(
            "AGENTS.md",
            &format!("# Instructions for agents\n\n{}", format_workflow_instructions(state)),
        ),
        Some(file) if is_new_project => {
            planned_files.extend(append_workflow_instructions(workspace, &file.path))
        }
        Some(_) => {}
    }
    planned_files
}

fn format_workflow_instructions(state: &ProjectState) -> String {
    if !state.uses_plan_as_log() {
        return WORKFLOW_INSTRUCTIONS.to_owned();
    }
    let steps = WORKFLOW_INSTRUCTIONS.replace("the progress log and", "the plan and");
    let steps = steps.replace("Add an entry to the progress log", "Bring the plan up to date");
    format!(
        "{}\n",
        format!("{} {}", steps.trim_end(), state.list.format.agent_instructions).trim_end()
    )
}

/// Formats the commands of the check `id` as lines of a script that runs in the project root.
fn format_check_commands(state: &ProjectState, id: CheckId) -> Vec<String> {
    let format_line = |step: CheckStep| match step.cwd.as_str() {
        "" => step.command,
        cwd => format!("(cd {} && {})", text::quote_shell_word(cwd), step.command),
    };
    state
        .settings
        .find_check(id)
        .into_iter()
        .flat_map(|check| check.steps)
        .map(format_line)
        .collect()
}

/// Returns whether the generated `init.sh` would contain real commands instead of a placeholder.
pub fn has_setup_commands(workspace: &Workspace, state: &ProjectState) -> bool {
    !detect_setup_commands(workspace, state).is_empty()
}

fn detect_setup_commands(workspace: &Workspace, state: &ProjectState) -> Vec<String> {
    let installer = INSTALL_COMMANDS.iter().find(|(file, _)| workspace.join_path(file).exists());
    let mut lines = Vec::from_iter(installer.map(|(_, command)| (*command).to_owned()));
    lines.extend(format_check_commands(state, CheckId::Build));
    lines
}

fn generate_init_script(workspace: &Workspace, state: &ProjectState) -> String {
    let mut lines = detect_setup_commands(workspace, state);

    // The placeholder must fail, or it would count as a successful startup.
    if lines.is_empty() {
        lines.push("echo \"init.sh: add the commands that prepare this project\" >&2".to_owned());
        lines.push("exit 1".to_owned());
    }
    format!("{INIT_SCRIPT_HEADER}{}\n", lines.join("\n"))
}

/// Returns the path and content of the instruction file with the workflow section appended, or
/// `None` if it already mentions countersign or is not valid UTF-8. A symlink is followed only
/// within the project.
fn append_workflow_instructions(workspace: &Workspace, path: &str) -> Option<(String, String)> {
    let file = resolve_path(&workspace.join_path(path));
    let path = file.strip_prefix(resolve_path(workspace.root())).ok()?.to_str()?;
    let old_text = String::from_utf8(read_bytes(&file, SizeLimit::SOURCE).ok()??).ok()?;
    if path.starts_with(".git/") || old_text.contains("countersign") {
        return None;
    }

    let line_end = if old_text.ends_with('\n') { "" } else { "\n" };
    Some((path.to_owned(), format!("{old_text}{line_end}\n{WORKFLOW_INSTRUCTIONS}")))
}
