//! Extracts the text that a script, a package script or a make target executes.

use std::path::Path;

use crate::checks::definition::ScriptRef;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::util::paths;

/// Reads the body of `script`. Returns `None` if it is unreadable, and so cannot run either.
pub fn read_script_body(root: &Path, script: &ScriptRef) -> Option<String> {
    extract_script_body(script, &read_text_or_none(&root.join(&script.path), SizeLimit::SOURCE)?)
}

/// Returns the part of the file content `text` that `script` executes.
pub fn extract_script_body(script: &ScriptRef, text: &str) -> Option<String> {
    script.entry.as_ref().map_or_else(
        || Some(text.to_owned()),
        |name| extract_entry_body(paths::file_name(&script.path), text, name),
    )
}

/// Returns the package script `name` with its `pre` and `post` scripts, or the recipe of the target
/// `name` with those of its prerequisites.
pub fn extract_entry_body(file: &str, text: &str, name: &str) -> Option<String> {
    if file == "package.json" {
        extract_package_script(text, name)
    } else {
        extract_target_recipes(text, name)
    }
}

fn extract_package_script(text: &str, name: &str) -> Option<String> {
    let package: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    let get_script =
        |prefix: &str| package.get("scripts")?.get(format!("{prefix}{name}"))?.as_str();

    let in_order = [get_script("pre"), Some(get_script("")?), get_script("post")];
    Some(in_order.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}

fn extract_target_recipes(text: &str, name: &str) -> Option<String> {
    const MAX_TARGETS: usize = 32;

    let mut targets = vec![name];
    let mut index = 0;
    let mut recipes = Vec::new();
    while let Some(&target) = targets.get(index).filter(|_| index < MAX_TARGETS) {
        index += 1;
        let mut lines = text.lines().skip_while(|line| !declares_target(line, target));
        let Some(rule_line) = lines.next() else { continue };

        for prerequisite in
            rule_line.split([':', ';', '#']).nth(1).unwrap_or_default().split_whitespace()
        {
            if !targets.contains(&prerequisite) {
                targets.push(prerequisite);
            }
        }

        let recipe = lines.take_while(|line| line.starts_with([' ', '\t']) || line.is_empty());
        recipes.push(rule_line.to_owned());
        recipes.extend(
            recipe.filter(|line| !line.is_empty()).map(|line| expand_program_variable(line, text)),
        );
    }
    (!recipes.is_empty()).then(|| recipes.join("\n"))
}

fn declares_target(line: &str, target: &str) -> bool {
    let Some((names, rest)) = line.split_once(':') else { return false };
    let is_rule = !line.starts_with([' ', '\t']) && !rest.starts_with('=');
    is_rule && names.split_whitespace().any(|name| name == target)
}

/// Expands a variable in the program position of `line`. Other variables hold flags and file names,
/// which change during normal work.
fn expand_program_variable(line: &str, makefile: &str) -> String {
    let command = line.trim_start_matches(['\t', ' ', '@', '-']);
    let Some((variable, _)) = command.strip_prefix("$(").and_then(|rest| rest.split_once(')'))
    else {
        return line.to_owned();
    };

    let value = makefile.lines().rev().find_map(|definition| {
        let (name, value) = definition.split_once('=')?;
        (name.trim_end_matches([' ', ':', '?']) == variable).then(|| value.trim())
    });
    value
        .map_or_else(|| line.to_owned(), |value| line.replacen(&format!("$({variable})"), value, 1))
}
