//! Finds the scripts that a command references directly.

use std::path::Path;

use super::body::read_script_body;
use crate::checks::definition::{CheckStep, ScriptRef};
use crate::shell::arguments::{ParsedArguments, skip_wrapper_arguments};
use crate::shell::programs::{SHELL_PROGRAMS, is_interpreter, strip_command_wrappers};
use crate::shell::split::split_simple_commands;
use crate::util::paths;

const PACKAGE_MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun"];
const DIRECTORY_OPTIONS: &[&str] =
    &["-C", "--directory", "--prefix", "--dir", "--cwd", "--working-directory"];
const FILE_OPTIONS: &[&str] = &["-f", "--file", "--makefile", "--justfile"];

/// Returns the scripts that the command of `step` references. The files need not exist.
pub fn find_referenced_scripts(step: &CheckStep) -> Vec<ScriptRef> {
    let mut scripts = Vec::new();
    let mut cwd = step.cwd.clone();

    for command in split_simple_commands(&step.command) {
        let Some((program, arguments)) = strip_command_wrappers(&command.words).split_first()
        else {
            continue;
        };
        match arguments.first() {
            Some(directory) if program == "cd" || program == "pushd" => {
                cwd = resolve_script_path(&cwd, directory)
            }
            _ => scripts.extend(find_program_scripts(program, arguments, &cwd)),
        }
    }

    scripts
}

/// Returns the scripts that `program` runs when it is given `arguments` in `cwd`.
pub(super) fn find_program_scripts(
    program: &str,
    arguments: &[String],
    cwd: &str,
) -> Vec<ScriptRef> {
    let reference_file =
        |path: &str| vec![ScriptRef { path: resolve_script_path(cwd, path), entry: None }];
    let name = paths::file_name(program);

    if PACKAGE_MANAGERS.contains(&name) || ["make", "gmake", "$(MAKE)", "just"].contains(&name) {
        return find_task_runner_entries(name, arguments, cwd);
    }

    if SHELL_PROGRAMS.contains(&name) || is_interpreter(name) || name == "source" || name == "." {
        let operand = skip_wrapper_arguments(
            arguments,
            &["-o", "-eo", "-euo", "-W", "-r", "--require", "--import"],
            0,
        );
        let options = ParsedArguments::new(&arguments[..arguments.len() - operand.len()], &[]);
        return match operand.first() {
            Some(code)
                if options.has_option(&["-c"])
                    && SHELL_PROGRAMS.contains(&name)
                    && !code.contains("-c ") =>
            {
                find_referenced_scripts(&CheckStep { cwd: cwd.to_owned(), ..CheckStep::new(code) })
            }
            // With these options the operand is code, a module, or a file that is not executed.
            Some(script) if !options.has_option(&["-c", "-m", "-n", "--check", "--test"]) => {
                reference_file(script)
            }
            _ => Vec::new(),
        };
    }

    if program.contains('/') && !program.starts_with('/') {
        reference_file(program)
    } else {
        Vec::new()
    }
}

/// Returns the package script or the targets that the task runner `runner` is asked to run.
fn find_task_runner_entries(runner: &str, words: &[String], cwd: &str) -> Vec<ScriptRef> {
    let directory_options =
        [DIRECTORY_OPTIONS, if runner == "npm" { &["-w", "--workspace"] } else { &[] }].concat();
    let arguments = ParsedArguments::new(words, &[&directory_options, FILE_OPTIONS].concat());
    let directory =
        resolve_script_path(cwd, arguments.option_values(&directory_options).pop().unwrap_or("."));

    let mut names: Vec<Option<&str>> = arguments
        .operands
        .iter()
        .filter(|word| !word.contains('='))
        .map(|word| Some(*word))
        .collect();

    let default_files: &[&str] = if PACKAGE_MANAGERS.contains(&runner) {
        names.retain(|name| !matches!(name, Some("run" | "run-script")));
        names.truncate(1);
        &["package.json"]
    } else {
        if names.is_empty() {
            names.push(None);
        }
        if runner == "just" {
            &["justfile", "Justfile"]
        } else {
            &["Makefile", "makefile", "GNUmakefile"]
        }
    };

    let explicit_files = arguments.option_values(FILE_OPTIONS);
    let mut scripts = Vec::new();
    for file in if explicit_files.is_empty() { default_files } else { &explicit_files } {
        let path = resolve_script_path(&directory, file);
        scripts.extend(
            names
                .iter()
                .map(|name| ScriptRef { path: path.clone(), entry: name.map(str::to_owned) }),
        );
    }
    scripts
}

/// Returns the scripts that `body`, the body of `script`, references.
pub(super) fn find_called_scripts(script: &ScriptRef, body: &str) -> Vec<ScriptRef> {
    // A recipe's `@` only keeps make from echoing the line.
    let command = body.replace("\t@", "\t").replace("\t-", "\t");
    let script_directory = paths::parent(&script.path);
    if script.entry.is_some() {
        return find_referenced_scripts(&CheckStep {
            cwd: script_directory.to_owned(),
            ..CheckStep::new(command)
        });
    }

    // A script may run in the root or change to its own directory, so both are tried.
    let mut called = find_referenced_scripts(&CheckStep::new(command.as_str()));
    called.extend(find_referenced_scripts(&CheckStep {
        cwd: script_directory.to_owned(),
        ..CheckStep::new(command)
    }));
    called
}

/// Resolves the path `name` against `cwd`. Both `cwd` and the result are relative to the root.
pub fn resolve_script_path(cwd: &str, name: &str) -> String {
    name.split('/').fold(cwd.to_owned(), |path, part| match part {
        "" | "." => path,
        // `$(dirname "$0")`, `$ROOT` and the like usually refer to the current directory.
        _ if part.contains('$') => path,
        ".." if !path.is_empty() => paths::parent(&path).to_owned(),
        _ => paths::join(&path, part),
    })
}

/// Returns the existing scripts that `step` references, with their bodies. Follows the references
/// of package scripts and targets.
pub fn read_referenced_scripts(root: &Path, step: &CheckStep) -> Vec<(ScriptRef, String)> {
    let mut found: Vec<(ScriptRef, String)> = Vec::new();
    let mut queue = find_referenced_scripts(step);
    queue.reverse();

    while let Some(script) = queue.pop().filter(|_| found.len() < 16) {
        let is_new = found.iter().all(|(other, _)| *other != script);
        let Some(body) = read_script_body(root, &script).filter(|_| is_new) else { continue };
        if script.entry.is_some() {
            queue.extend(find_called_scripts(&script, &body));
        }
        found.push((script, body));
    }

    found
}
