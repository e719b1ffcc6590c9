//! Go modules. The pattern `./...` stops at every nested `go.mod`, also under a `go.work`.

use std::path::Path;

use super::invocation::Invocation;
use super::members::{Omission, list_descendants, read_file};
use crate::checks::definition::CheckStep;
use crate::checks::scripts::direct_references::resolve_script_path;
use crate::fs::list_directory;
use crate::git::manifest::TreeManifest;
use crate::util::paths;

/// Returns a test command for each module below `directory` that has tests.
pub fn list_member_commands(root: &Path, directory: &str) -> Vec<CheckStep> {
    let work_file = read_file(root, directory, "go.work");
    if work_file.is_none() && !root.join(directory).join("go.mod").is_file() {
        return Vec::new();
    }

    let used_modules = work_file.as_deref().map(|text| parse_use_directives(text, directory));
    let mut modules = list_descendants(root, directory);
    modules.extend(used_modules.iter().flatten().filter(|path| !path.contains("..")).cloned());
    modules.sort();
    modules.dedup();
    modules.retain(|module| {
        module != directory
            && !is_ignored(module)
            && root.join(module).join("go.mod").is_file()
            && has_test_file(root, module)
    });

    let create_step = |module: String| {
        // Go refuses to run in a module that the enclosing `go.work` does not list.
        let is_unlisted = used_modules.as_ref().is_some_and(|used| !used.contains(&module));
        let command = if is_unlisted { "GOWORK=off go test ./..." } else { "go test ./..." };
        CheckStep { cwd: module, ..CheckStep::new(command) }
    };
    modules.into_iter().map(create_step).collect()
}

/// Returns the nested modules with tests, if `invocation` is `go test ./...`.
pub(super) fn find_omission(manifest: &TreeManifest, invocation: &Invocation) -> Option<Omission> {
    let is_test = invocation.program == "go" && invocation.has_argument(&["test"])
        || invocation.program == "gotestsum";
    if !is_test || !invocation.has_argument(&["./..."]) || invocation.has_argument(&["-C", "work"])
    {
        return None;
    }

    let module_files = manifest.paths().filter(|path| paths::file_name(path) == "go.mod");
    let mut members: Vec<String> = module_files.map(|path| paths::parent(path).into()).collect();
    members.retain(|module| {
        let is_module_test =
            |path: &str| path.ends_with("_test.go") && paths::is_within(path, module);
        *module != invocation.directory
            && paths::is_within(module, &invocation.directory)
            && !is_ignored(module)
            && manifest.paths().any(is_module_test)
    });
    Some(Omission { members, fix: "add a command that runs `go test ./...` in each module" })
}

fn parse_use_directives(text: &str, directory: &str) -> Vec<String> {
    let mut modules = Vec::new();
    let mut is_in_use_block = false;
    for line in text.lines().filter_map(|line| line.split("//").next()).map(str::trim) {
        let operand = line.strip_prefix("use").filter(|_| !is_in_use_block).map(str::trim);
        match operand.or(is_in_use_block.then_some(line)) {
            Some("(") => is_in_use_block = true,
            Some(")") => is_in_use_block = false,
            Some("") | None => {}
            Some(path) => modules.push(resolve_script_path(directory, path.trim_matches('"'))),
        }
    }
    modules
}

/// Returns whether the go tool's own patterns skip `module`, or it is another project's.
fn is_ignored(module: &str) -> bool {
    module.split('/').any(|part| part == "testdata" || part.starts_with(['_', '.']))
        || paths::is_vendored_or_generated(&format!("{module}/go.mod"))
}

fn has_test_file(root: &Path, module: &str) -> bool {
    list_descendants(root, module).iter().any(|directory| {
        list_directory(&root.join(directory)).iter().any(|name| name.ends_with("_test.go"))
    })
}
