//! Cargo workspaces. Without `--workspace`, cargo selects `default-members` or the root package.

use std::path::Path;

use toml::{Table, Value};

use super::invocation::Invocation;
use super::members::{Omission, expand_members, read_file};
use crate::checks::scripts::direct_references::resolve_script_path;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::git::manifest::TreeManifest;
use crate::syntax::line_scanner::scan_tests;
use crate::util::paths;

const SELECTION_OPTIONS: &[&str] = &["--workspace", "--all", "-p", "--package", "--manifest-path"];

/// Returns the members of the workspace in `directory` that a plain `cargo test` does not select.
pub fn find_unselected_members(root: &Path, directory: &str) -> Vec<String> {
    let Some(package) = read_manifest(root, directory) else { return Vec::new() };
    let Some(workspace) = package.get("workspace") else { return Vec::new() };
    if workspace.get("default-members").is_none() && !package.contains_key("package") {
        return Vec::new();
    }

    let expand = |key: &str| {
        let values = workspace.get(key).and_then(Value::as_array).into_iter().flatten();
        let patterns: Vec<String> = values.filter_map(Value::as_str).map(str::to_owned).collect();
        expand_members(root, directory, &patterns, "Cargo.toml")
    };

    // A path dependency inside the workspace is a member too.
    let mut members = expand("members");
    members.insert(0, directory.to_owned());
    let mut index = 0;
    while let Some(member) = members.get(index).cloned() {
        for dependency in list_path_dependencies(root, &member) {
            let is_inside = paths::is_within(&dependency, directory) && !dependency.contains("..");
            if is_inside && !members.contains(&dependency) {
                members.push(dependency);
            }
        }
        index += 1;
    }

    let omitted = [expand("default-members"), expand("exclude")].concat();
    members.retain(|member| member != directory && !omitted.contains(member));
    members
}

/// Returns the members with tests that `invocation` omits and no other of `invocations` selects.
pub(super) fn find_omission(
    root: &Path,
    manifest: &TreeManifest,
    invocation: &Invocation,
    invocations: &[Invocation],
) -> Option<Omission> {
    if !is_test_command(invocation) || invocation.has_argument(SELECTION_OPTIONS) {
        return None;
    }

    let mut members = find_unselected_members(root, &invocation.directory);
    members.retain(|member| {
        let package = read_manifest(root, member).unwrap_or_default();
        let name = package.get("package").and_then(|table| table.get("name")?.as_str());
        let is_selected = invocations.iter().filter(|other| is_test_command(other)).any(|other| {
            let is_named = |argument: &String| argument.rsplit('=').next() == name;
            other.has_argument(&["--workspace", "--all"]) || other.arguments.iter().any(is_named)
        });
        !is_selected && has_tests(root, manifest, member)
    });
    Some(Omission { members, fix: "add `--workspace` to the command" })
}

fn is_test_command(invocation: &Invocation) -> bool {
    let subcommand = invocation.arguments.iter().find(|word| !word.starts_with(['+', '-']));
    invocation.program == "cargo"
        && subcommand.is_some_and(|name| ["test", "t", "nextest"].contains(&name.as_str()))
}

fn read_manifest(root: &Path, directory: &str) -> Option<Table> {
    read_file(root, directory, "Cargo.toml")?.parse().ok()
}

fn list_path_dependencies(root: &Path, directory: &str) -> Vec<String> {
    let package = read_manifest(root, directory).unwrap_or_default();
    let shared = package.get("workspace").and_then(|workspace| workspace.get("dependencies"));
    let declared =
        ["dependencies", "dev-dependencies", "build-dependencies"].map(|key| package.get(key));

    let tables = declared.into_iter().chain([shared]).flatten().filter_map(Value::as_table);
    let dependency_paths =
        tables.flat_map(Table::values).filter_map(|entry| entry.get("path")?.as_str());
    dependency_paths.map(|path| resolve_script_path(directory, path)).collect()
}

fn has_tests(root: &Path, manifest: &TreeManifest, member: &str) -> bool {
    let mut sources =
        manifest.paths().filter(|path| path.ends_with(".rs") && paths::is_within(path, member));
    sources.any(|path| {
        let source = read_text_or_none(&root.join(path), SizeLimit::SOURCE).unwrap_or_default();
        let has_doctest = source.contains("/// ```") || source.contains("//! ```");
        has_doctest || !scan_tests(path, &source).names.is_empty()
    })
}
