//! Finds the scripts that a command may run indirectly. Nothing is executed, so the search
//! over-approximates and then filters by existence.

use std::collections::HashMap;
use std::path::Path;

use super::body::read_script_body;
use super::direct_references::{find_called_scripts, find_referenced_scripts, resolve_script_path};
use crate::checks::definition::{CheckStep, ScriptRef};
use crate::fs::{SizeLimit, list_directory, read_text_or_none};
use crate::shell::split::split_simple_commands;
use crate::util::paths;

/// The maximum number of scripts that are followed from one command.
const MAX_FOLLOWED_SCRIPTS: usize = 64;
const WORKSPACE_KEYWORDS: &[&str] =
    &["--workspaces", "-ws", "-r", "--recursive", "workspaces", "turbo", "lerna"];

/// The call graph of scripts. Each script is read once.
#[derive(Default)]
pub struct ScriptGraph(HashMap<ScriptRef, Option<Vec<ScriptRef>>>);

impl ScriptGraph {
    /// Returns the existing scripts reachable from `step`, excluding its direct references.
    pub fn find_indirect_scripts(&mut self, root: &Path, step: &CheckStep) -> Vec<ScriptRef> {
        let mut reached = find_referenced_scripts(step);
        let direct_count = reached.len();

        let mut candidates = guess_referenced_scripts(root, &step.cwd, &step.command);
        for script in &reached {
            candidates.extend(find_included_targets(root, script));
        }

        for next in 0..MAX_FOLLOWED_SCRIPTS {
            for script in candidates {
                if !reached.contains(&script) && self.get_callees(root, &script).is_some() {
                    reached.push(script);
                }
            }
            let Some(script) = reached.get(next) else { break };
            candidates = self.get_callees(root, script).cloned().unwrap_or_default();
        }
        reached.split_off(direct_count)
    }

    /// Returns the scripts that `script` may call, or `None` if it does not exist.
    fn get_callees(&mut self, root: &Path, script: &ScriptRef) -> Option<&Vec<ScriptRef>> {
        self.0.entry(script.clone()).or_insert_with(|| find_callees(root, script)).as_ref()
    }
}

fn find_callees(root: &Path, script: &ScriptRef) -> Option<Vec<ScriptRef>> {
    let body = read_script_body(root, script)?;
    let mut callees = guess_referenced_scripts(root, paths::parent(&script.path), &body);
    if script.is_shell() {
        // Each line is also scanned alone, since a `cd` may apply to one subshell or recipe line.
        let parts = std::iter::once(body.as_str()).chain(body.lines());
        callees.extend(parts.flat_map(|part| find_called_scripts(script, part)));
    }

    let included: Vec<ScriptRef> =
        callees.iter().flat_map(|callee| find_included_targets(root, callee)).collect();
    Some([callees, included].concat())
}

/// Returns the scripts that `text` may run through a variable, loop, function or other language.
fn guess_referenced_scripts(root: &Path, directory: &str, text: &str) -> Vec<ScriptRef> {
    let is_path_part = |c: char| c.is_alphanumeric() || "/._-*${}".contains(c);
    let words: Vec<&str> =
        text.split(|c| !is_path_part(c)).filter(|word| !word.is_empty()).collect();

    let mut paths = Vec::new();
    for (index, word) in words.iter().enumerate() {
        if ["sh", "bash"].contains(&paths::extension(word)) {
            let word = expand_leading_variable(word, text);
            paths.extend(
                ["", directory]
                    .iter()
                    .flat_map(|base| expand_wildcard(root, &resolve_script_path(base, &word))),
            );
        } else if index > 1 && words[index - 1] == "-m" && words[index - 2].contains("python") {
            paths.push(resolve_script_path(directory, &format!("{}.py", word.replace('.', "/"))));
        }
    }
    let mut scripts: Vec<ScriptRef> =
        paths.into_iter().map(|path| ScriptRef { path, entry: None }).collect();

    if words.iter().any(|word| WORKSPACE_KEYWORDS.contains(word)) {
        scripts.extend(find_workspace_scripts(root, directory, text));
    }
    scripts
}

/// Expands a leading variable in `word` with its assignment in the script `text`.
fn expand_leading_variable(word: &str, text: &str) -> String {
    let expand = || {
        let (variable, rest) = word.strip_prefix('$')?.split_once('/')?;
        let assignment = format!("{}=", variable.trim_matches(['{', '}']));
        let value = text.lines().find_map(|line| line.trim().strip_prefix(&assignment))?;
        Some(format!("{}/{rest}", value.trim_matches(['"', '\''])))
    };
    expand().unwrap_or_else(|| word.to_owned())
}

/// Returns the matches of one `*` in the last component of `path`, or `path` if it has none.
fn expand_wildcard(root: &Path, path: &str) -> Vec<String> {
    let Some((prefix, suffix)) = paths::file_name(path).split_once('*') else {
        return vec![path.to_owned()];
    };
    let directory = paths::parent(path);

    let mut names = list_directory(&root.join(directory));
    names.retain(|name| name.starts_with(prefix) && name.ends_with(suffix));
    names.iter().map(|name| paths::join(directory, name)).collect()
}

/// Returns the target of `script` in each file that its makefile includes.
pub(super) fn find_included_targets(root: &Path, script: &ScriptRef) -> Vec<ScriptRef> {
    if script.entry.is_none() || script.path.ends_with(".json") {
        return Vec::new();
    }

    let text = read_text_or_none(&root.join(&script.path), SizeLimit::SOURCE).unwrap_or_default();
    let lists =
        text.lines().filter_map(|line| line.trim_start_matches('-').strip_prefix("include "));
    let files = lists.flat_map(str::split_whitespace).flat_map(|name| {
        expand_wildcard(root, &resolve_script_path(paths::parent(&script.path), name))
    });
    files.map(|path| ScriptRef { path, entry: script.entry.clone() }).collect()
}

/// Returns, for each workspace member, the package scripts named by a word of `command`.
fn find_workspace_scripts(root: &Path, directory: &str, command: &str) -> Vec<ScriptRef> {
    let package = read_text_or_none(&root.join(directory).join("package.json"), SizeLimit::CONFIG);
    let package: serde_json::Value =
        package.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let patterns: Vec<&str> = match package["workspaces"].as_array() {
        Some(listed) => listed.iter().filter_map(|pattern| pattern.as_str()).collect(),
        // pnpm lists its members in a separate file, usually with these patterns.
        None => vec!["packages/*", "apps/*"],
    };
    let names: Vec<String> =
        split_simple_commands(command).into_iter().flat_map(|command| command.words).collect();

    let mut scripts = Vec::new();
    for workspace in patterns
        .iter()
        .flat_map(|pattern| expand_wildcard(root, &resolve_script_path(directory, pattern)))
    {
        let path = paths::join(&workspace, "package.json");
        if root.join(&path).is_file() {
            scripts.extend(
                names
                    .iter()
                    .map(|name| ScriptRef { path: path.clone(), entry: Some(name.clone()) }),
            );
        }
    }
    scripts
}
