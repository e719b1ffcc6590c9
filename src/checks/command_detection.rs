//! Detects the build, test and startup commands from a project's manifest and build files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::definition::{CheckId, CheckStep};
use super::scripts::body::extract_entry_body;
use super::workspaces::cargo::find_unselected_members;
use super::workspaces::go::list_member_commands;
use super::workspaces::node;
use super::workspaces::node::{detect_package_manager, format_test_command, has_script};
use crate::fs::{SizeLimit, is_executable, list_directory, read_text_or_none};
use crate::plan::synonyms::EXCLUDED_DIRECTORIES;
use crate::util::{paths, text};

/// Detects the commands of the `project` directory, or else those of its subdirectories.
pub fn detect_check_commands(root: &Path, project: &str) -> BTreeMap<CheckId, Vec<CheckStep>> {
    let mut found: BTreeMap<CheckId, Vec<CheckStep>> = BTreeMap::new();
    for directory in BTreeSet::from([project, ""]).into_iter().rev() {
        for (id, steps) in detect_in_directory(root, directory) {
            found.entry(id).or_insert(steps);
        }
    }

    let missing: Vec<CheckId> = [CheckId::Build, CheckId::Tests, CheckId::Startup]
        .into_iter()
        .filter(|id| !found.contains_key(id))
        .collect();
    // A directory without a build or test command probably contains several projects.
    let is_top_level = |step: &CheckStep| step.cwd == project || step.cwd.is_empty();
    let has_stack =
        found.iter().any(|(id, steps)| *id != CheckId::Startup && steps.iter().any(is_top_level));
    let is_go_workspace = root.join(project).join("go.work").is_file();
    let is_searched = |name: &&String| {
        !EXCLUDED_DIRECTORIES.contains(&name.as_str()) && root.join(project).join(name).is_dir()
    };

    for name in list_directory(&root.join(project)).iter().filter(is_searched).take(64) {
        let directory = paths::join(project, name);
        if missing.contains(&CheckId::Startup)
            && !found.contains_key(&CheckId::Startup)
            && root.join(&directory).join("init.sh").is_file()
        {
            let script = paths::join(&directory, "init.sh");
            found.insert(
                CheckId::Startup,
                vec![CheckStep::new(format_script_command(root, &script))],
            );
        }

        if !has_stack && !name.starts_with('.') {
            for (id, steps) in detect_in_directory(root, &directory) {
                // A workspace without a root command has its members' commands already.
                let is_known =
                    found.get(&id).into_iter().flatten().any(|known| known.cwd == directory);
                let is_go_member =
                    is_go_workspace && id == CheckId::Tests && steps[0].command.starts_with("go ");
                if id != CheckId::Startup && !is_known && !is_go_member {
                    found.entry(id).or_default().extend(steps);
                }
            }
        }
    }

    found
}

/// Returns the best command of each check in `directory`, and those of its workspace members.
fn detect_in_directory(root: &Path, directory: &str) -> BTreeMap<CheckId, Vec<CheckStep>> {
    let mut found = BTreeMap::new();
    for (id, command) in detect_stack_commands(&root.join(directory)) {
        let step = CheckStep { cwd: directory.to_owned(), ..CheckStep::new(command) };
        found.entry(id).or_insert_with(|| vec![step]);
    }

    let mut tests = found.remove(&CheckId::Tests).unwrap_or_default();
    let root_program =
        tests.first().and_then(|step| step.command.split(' ').next()).unwrap_or_default();
    match root_program {
        "cargo" if !find_unselected_members(root, directory).is_empty() => {
            tests[0].command.push_str(" --workspace");
        }
        "go" => tests.extend(list_member_commands(root, directory)),
        "npm" | "pnpm" | "yarn" | "bun" => {
            tests.extend(node::list_member_commands(root, directory));
        }
        "" => {
            tests.extend(node::list_member_commands(root, directory));
            tests.extend(list_member_commands(root, directory));
        }
        _ => {}
    }

    if !tests.is_empty() {
        found.insert(CheckId::Tests, tests);
    }
    found
}

/// Returns the command that runs `script`, through `bash` if it is not executable.
fn format_script_command(directory: &Path, script: &str) -> String {
    let word = text::quote_shell_word(&format!("./{script}"));
    if is_executable(&directory.join(script)) { word } else { format!("bash {word}") }
}

/// Returns the commands detected in `directory`, in order of preference.
fn detect_stack_commands(directory: &Path) -> Vec<(CheckId, String)> {
    let stacks = [
        detect_node_commands(directory),
        detect_compiler_commands(directory),
        detect_task_runner_commands(directory),
        detect_python_commands(directory),
    ];
    let mut found = stacks.concat();
    if directory.join("init.sh").is_file() {
        found.push((CheckId::Startup, format_script_command(directory, "init.sh")));
    }
    found
}

fn read_project_file(directory: &Path, name: &str) -> Option<String> {
    read_text_or_none(&directory.join(name), SizeLimit::CONFIG)
}

fn detect_node_commands(directory: &Path) -> Vec<(CheckId, String)> {
    let Some(package) = read_project_file(directory, "package.json") else { return Vec::new() };
    let manager = detect_package_manager(directory);

    let mut found = Vec::new();
    if has_script(&package, "build") {
        found.push((CheckId::Build, format!("{manager} run build")));
    }
    if has_script(&package, "test") {
        found.push((CheckId::Tests, format_test_command(manager)));
    }
    found
}

fn detect_compiler_commands(directory: &Path) -> Vec<(CheckId, String)> {
    let has_file = |name: &str| directory.join(name).is_file();
    let maven = if has_file("mvnw") { "./mvnw" } else { "mvn" };
    let gradle = if has_file("gradlew") { "./gradlew" } else { "gradle" };

    let mut found = Vec::new();
    for (file, program, build, tests) in [
        ("Cargo.toml", "cargo", "build", "test"),
        ("go.mod", "go", "build ./...", "test ./..."),
        ("pom.xml", maven, "-B compile", "-B test"),
        ("build.gradle", gradle, "assemble", "test --rerun-tasks"),
        ("build.gradle.kts", gradle, "assemble", "test --rerun-tasks"),
    ] {
        if has_file(file) {
            found.push((CheckId::Build, format!("{program} {build}")));
            found.push((CheckId::Tests, format!("{program} {tests}")));
        }
    }
    found
}

fn detect_task_runner_commands(directory: &Path) -> Vec<(CheckId, String)> {
    let mut found = Vec::new();
    for (file, program) in [("justfile", "just"), ("Justfile", "just"), ("Makefile", "make")] {
        let Some(text) = read_project_file(directory, file) else { continue };

        for (id, names) in [(CheckId::Build, ["build", "all"]), (CheckId::Tests, ["test", "check"])]
        {
            let target = names.iter().find(|name| extract_entry_body(file, &text, name).is_some());
            found.extend(target.map(|name| (id, format!("{program} {name}"))));
        }
    }
    found
}

fn detect_python_commands(directory: &Path) -> Vec<(CheckId, String)> {
    let has_file = |name: &str| directory.join(name).is_file();
    let names_pytest =
        |name: &str| read_project_file(directory, name).is_some_and(|text| text.contains("pytest"));

    let is_python = ["pyproject.toml", "setup.py", "requirements.txt"].into_iter().any(has_file);
    let uses_pytest = has_file("pytest.ini")
        || has_file("conftest.py")
        || is_python && directory.join("tests").is_dir()
        || ["pyproject.toml", "requirements.txt"].into_iter().any(names_pytest);
    if !uses_pytest {
        return Vec::new();
    }

    let command = if has_file("uv.lock") { "uv run pytest" } else { "pytest" };
    vec![(CheckId::Tests, command.to_owned())]
}
