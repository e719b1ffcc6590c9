//! Workspaces of npm, pnpm, Yarn and Bun. A root script runs no member's script by itself.

use std::path::Path;

use serde_json::Value;

use super::invocation::{Invocation, list_invocations};
use super::members::{Omission, expand_members, read_file};
use crate::checks::definition::CheckStep;
use crate::checks::scripts::body::extract_entry_body;
use crate::git::manifest::TreeManifest;
use crate::syntax::line_scanner::may_contain_tests;
use crate::test_runners::test_result::TestResult;
use crate::util::paths;

const LOCKFILES: &[(&str, &str)] = &[
    ("pnpm-lock.yaml", "pnpm"),
    ("pnpm-workspace.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
];

const PACKAGE_MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun"];
const ORCHESTRATORS: &[&str] = &["turbo", "nx", "lerna", "moon", "lage", "rush", "wireit", "wsrun"];

/// Arguments by which a package manager runs a script in every member, or in those of a filter.
const FAN_OUT_ARGUMENTS: &[&str] =
    &["--workspaces", "-ws", "--ws", "workspaces", "-r", "--recursive", "--filter", "-F"];

/// Returns the package manager of the project in `directory`.
pub fn detect_package_manager(directory: &Path) -> &'static str {
    let entry = LOCKFILES.iter().find(|(lockfile, _)| directory.join(lockfile).is_file());
    entry.map_or("npm", |(_, manager)| manager)
}

/// Returns the command that runs the `test` script with `manager`.
pub fn format_test_command(manager: &str) -> String {
    // `bun test` is bun's own runner, and not the script.
    format!("{manager} {}", if manager == "bun" { "run test" } else { "test" })
}

/// Returns whether the `package.json` text `package` has a usable script `name`.
pub fn has_script(package: &str, name: &str) -> bool {
    // `npm init` writes a test script that only fails.
    extract_entry_body("package.json", package, name)
        .is_some_and(|body| !body.contains("no test specified"))
}

/// Returns a test command for each member that the root script in `directory` does not reach.
pub fn list_member_commands(root: &Path, directory: &str) -> Vec<CheckStep> {
    let members = list_tested_members(root, directory);
    if members.is_empty() {
        return Vec::new();
    }

    let run = format_test_command(detect_package_manager(&root.join(directory)));
    let root_commands = list_root_commands(root, directory, &run);
    if root_commands.iter().any(searches_recursively) {
        return Vec::new();
    }

    let unreached = members.into_iter().filter(|member| !is_reached(root, member, &root_commands));
    unreached.map(|cwd| CheckStep { cwd, ..CheckStep::new(&run) }).collect()
}

/// Returns the members with tests that `invocation`, a root `test` script, did not run.
pub(super) fn find_omission(
    root: &Path,
    manifest: &TreeManifest,
    invocation: &Invocation,
    tests: &[TestResult],
) -> Option<Omission> {
    let arguments: Vec<&str> = invocation.arguments.iter().map(String::as_str).collect();
    if !PACKAGE_MANAGERS.contains(&invocation.program.as_str())
        || !matches!(arguments[..], ["test"] | ["run", "test"] | ["test", "--", ..])
    {
        return None;
    }

    // The reported files show what a runner found. Without them, its defaults are assumed.
    let test_files: Vec<&str> = tests.iter().filter_map(|test| test.id.file.as_deref()).collect();
    let root_commands = list_root_commands(root, &invocation.directory, "npm test");
    if test_files.is_empty() && root_commands.iter().any(searches_recursively) {
        return None;
    }

    let mut members = list_tested_members(root, &invocation.directory);
    members.retain(|member| {
        let is_member_test = |path: &str| paths::is_within(path, member) && may_contain_tests(path);
        !is_reached(root, member, &root_commands)
            && !test_files.iter().any(|file| paths::is_within(file, member))
            && manifest.paths().any(is_member_test)
    });
    Some(Omission {
        members,
        fix: "also run each member's script, as `npm test --workspaces` does",
    })
}

/// Returns the commands of the `test` script in `directory`, which `run` starts.
fn list_root_commands(root: &Path, directory: &str, run: &str) -> Vec<Invocation> {
    list_invocations(root, &CheckStep { cwd: directory.to_owned(), ..CheckStep::new(run) })
}

/// Returns whether one of `commands` runs every member, or names `member`.
fn is_reached(root: &Path, member: &str, commands: &[Invocation]) -> bool {
    let package = read_package(root, member);
    commands.iter().any(|command| {
        let is_manager = PACKAGE_MANAGERS.contains(&command.program.as_str());
        let is_named = |argument: &String| argument.rsplit('=').next() == package["name"].as_str();
        ORCHESTRATORS.contains(&command.program.as_str())
            || is_manager && command.has_argument(&[FAN_OUT_ARGUMENTS, ORCHESTRATORS].concat())
            || is_manager && command.arguments.iter().any(is_named)
            || command.targets(member)
    })
}

/// Returns whether `command` is a runner that searches all of its directory for tests.
fn searches_recursively(command: &Invocation) -> bool {
    let is_recursive_runner = ["jest", "vitest"].contains(&command.program.as_str())
        || command.program == "node" && command.has_argument(&["--test"])
        || command.program == "bun" && command.arguments == ["test"];
    let is_path_filter = |argument: &String| {
        !argument.starts_with('-') && !["run", "test"].contains(&argument.as_str())
            || command.program != "bun" && argument == "test"
    };
    is_recursive_runner && !command.arguments.iter().any(is_path_filter)
}

fn read_package(root: &Path, directory: &str) -> Value {
    let text = read_file(root, directory, "package.json").unwrap_or_default();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// Returns the members of the workspace in `directory` that have a `test` script.
fn list_tested_members(root: &Path, directory: &str) -> Vec<String> {
    let patterns = match read_file(root, directory, "pnpm-workspace.yaml") {
        Some(text) => parse_pnpm_patterns(&text),
        None => {
            let package = read_package(root, directory);
            let workspaces = &package["workspaces"];
            let values = workspaces.as_array().or(workspaces["packages"].as_array());
            values.into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
        }
    };

    let mut members = expand_members(root, directory, &patterns, "package.json");
    members.retain(|member| {
        read_file(root, member, "package.json").is_some_and(|package| has_script(&package, "test"))
    });
    members
}

/// Returns the sequence under the top-level key `packages` of the YAML `text`.
fn parse_pnpm_patterns(text: &str) -> Vec<String> {
    use saphyr_parser::{Event, Parser};

    let events = Parser::new_from_str(text).map_while(Result::ok).map(|(event, _)| event);
    let mut after_key = events
        .skip_while(|event| !matches!(event, Event::Scalar(key, ..) if key == "packages"))
        .skip(1);
    if !matches!(after_key.next(), Some(Event::SequenceStart(..))) {
        return Vec::new();
    }
    after_key
        .map_while(|event| match event {
            Event::Scalar(pattern, ..) => Some(pattern.into_owned()),
            _ => None,
        })
        .collect()
}
