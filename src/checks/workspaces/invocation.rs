//! The commands that a check runs, each with its working directory.

use std::path::Path;

use crate::checks::definition::CheckStep;
use crate::checks::scripts::direct_references::{read_referenced_scripts, resolve_script_path};
use crate::shell::programs::strip_command_wrappers;
use crate::shell::split::split_simple_commands;
use crate::util::paths;

/// One command of a check or of a script that the check runs.
pub struct Invocation {
    /// The working directory, relative to the root.
    pub directory: String,
    /// The program's file name.
    pub program: String,
    pub arguments: Vec<String>,
}

impl Invocation {
    /// Returns whether an argument, without its `=value`, is one of `candidates`.
    pub fn has_argument(&self, candidates: &[&str]) -> bool {
        let names = self.arguments.iter().filter_map(|argument| argument.split('=').next());
        names.into_iter().any(|name| candidates.contains(&name))
    }

    /// Returns whether the command runs in the directory `member` or has a path inside it.
    pub fn targets(&self, member: &str) -> bool {
        let values = self.arguments.iter().filter_map(|argument| argument.rsplit('=').next());
        paths::is_within(&self.directory, member)
            || self.directory == member
            || values
                .map(|value| resolve_script_path(&self.directory, value))
                .any(|path| path == member || paths::is_within(&path, member))
    }
}

/// Returns the commands of `step` and of the scripts that it names.
pub fn list_invocations(root: &Path, step: &CheckStep) -> Vec<Invocation> {
    let mut invocations = parse_invocations(&step.command, &step.cwd);
    for (script, body) in read_referenced_scripts(root, step) {
        if script.entry.is_some() {
            // Each line of a recipe starts in the directory of its file.
            let lines = body.lines().map(|line| line.trim_start_matches(['\t', '@', '-']));
            let directory = paths::parent(&script.path);
            invocations.extend(lines.flat_map(|line| parse_invocations(line, directory)));
        } else if script.is_shell() {
            invocations.extend(parse_invocations(&body, &step.cwd));
        }
    }
    invocations
}

fn parse_invocations(text: &str, cwd: &str) -> Vec<Invocation> {
    let mut directory = cwd.to_owned();
    let mut invocations = Vec::new();
    for command in split_simple_commands(text) {
        let Some((program, arguments)) = strip_command_wrappers(&command.words).split_first()
        else {
            continue;
        };
        match arguments.first() {
            Some(target) if program == "cd" || program == "pushd" => {
                directory = resolve_script_path(&directory, target);
            }
            _ => {}
        }
        invocations.push(Invocation {
            directory: directory.clone(),
            program: paths::file_name(program).to_owned(),
            arguments: arguments.to_vec(),
        });
    }
    invocations
}
