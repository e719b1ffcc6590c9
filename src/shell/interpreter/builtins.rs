//! Evaluates commands that change the shell's state or only print.

use std::path::PathBuf;

use super::expand::decode_ansi_c_escapes;
use super::tables::METADATA_ONLY_PROGRAMS;
use super::{PredictedOutput, ShellInterpreter};
use crate::fs::resolve_path;
use crate::shell::arguments::ParsedArguments;
use crate::shell::side_effect::{SideEffect, UNKNOWN_VALUE};
use crate::util::paths;

impl ShellInterpreter<'_> {
    /// Binds `values` to `$1`, `$2`, …, `$@` and `$*`.
    pub(super) fn bind_positional(&mut self, values: &[String]) {
        let numbered = values
            .iter()
            .enumerate()
            .map(|(index, value)| ((index + 1).to_string(), value.clone()));
        self.scope
            .variables
            .extend(numbered.chain(["@", "*"].map(|name| (name.to_owned(), values.join(" ")))));
    }

    /// Adds `directories` as candidate working directories. After a `cd` that may have failed,
    /// relative paths are resolved against every candidate.
    pub(super) fn add_possible_cwds(&mut self, directories: Vec<PathBuf>) {
        let new_directories: Vec<PathBuf> = directories
            .into_iter()
            .filter(|directory| !self.scope.possible_cwds.contains(directory))
            .take(4)
            .collect();
        self.scope.possible_cwds.extend(new_directories);
        self.scope.possible_cwds.truncate(8);
    }

    /// Evaluates `cd` with the operand `word`.
    pub(super) fn change_directory(&mut self, word: &str) {
        let targets =
            if word == "-" { self.scope.previous_cwds.clone() } else { self.resolve_paths(word) };
        // An earlier command on the same line may have created the directory.
        let directory_exists = |target: &PathBuf| {
            target.is_dir() || self.effects.contains(&SideEffect::Write(target.clone()))
        };
        let may_fail = !targets.iter().any(directory_exists) && !word.contains(UNKNOWN_VALUE);
        self.scope.previous_cwds = std::mem::replace(&mut self.scope.possible_cwds, targets);
        if may_fail {
            self.add_possible_cwds(self.scope.previous_cwds.clone());
        }
    }

    /// Evaluates the builtin `name`. Returns `None` if `name` is not a modelled builtin.
    pub(super) fn eval_builtin(
        &mut self,
        name: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> Option<PredictedOutput> {
        let arguments = ParsedArguments::new(args, &[]);
        let operands = &arguments.operands;
        let first_operand = arguments.operands.first().copied();
        Some(match name {
            "cd" | "pushd" | "popd" => {
                self.change_directory(first_operand.unwrap_or(if name == "cd" {
                    "~/"
                } else {
                    "-"
                }));
                None
            }
            "pwd" => self.get_variable("PWD"),
            "echo" => Some(
                args.iter()
                    .skip_while(|word| ["-n", "-e"].contains(&word.as_str()))
                    .map(|word| word.replace("\\n", "\n"))
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            "printf" => {
                operands.split_first().map(|(format, values)| emulate_printf(format, values))
            }
            "realpath" | "readlink" => first_operand
                .and_then(|path| self.resolve_paths(path).pop())
                .map(|path| resolve_path(&path).to_string_lossy().into_owned()),
            "dirname" => first_operand
                .map(|path| if path.contains('/') { paths::parent(path) } else { "." }.to_owned()),
            // `rm $(which countersign)` must resolve to the installed binary.
            "which" | "type" | "command"
                if name != "command" || arguments.has_option(&["-v", "-V"]) && args.len() == 2 =>
            {
                first_operand.map(|program| {
                    if program == "countersign" {
                        self.protected_paths.dirs.binary_path.to_string_lossy().into_owned()
                    } else {
                        format!("/usr/bin/{program}")
                    }
                })
            }
            "read" => {
                self.scope.variables.extend(operands.iter().map(|name| {
                    ((*name).to_owned(), input.clone().unwrap_or(UNKNOWN_VALUE.into()))
                }));
                None
            }
            // Shell options are stored as variables whose names are invalid in a script.
            "shopt" => {
                self.scope.variables.extend(
                    operands.iter().map(|option| (format!("shopt {option}"), String::new())),
                );
                None
            }
            "set" if arguments.separator_index.is_some() => {
                self.bind_positional(&args[args.len() - operands.len()..]);
                None
            }
            "ls" => self.list_directories(&ParsedArguments::new(args, &["-I", "--ignore"])),
            _ if METADATA_ONLY_PROGRAMS.contains(&name) && !arguments.has_option(&["-o"]) => None,
            _ => return None,
        })
    }
}

/// Returns the output of `printf`. Surplus `values` are included, since it reuses `format`.
fn emulate_printf(format: &str, values: &[&str]) -> String {
    let mut text = decode_ansi_c_escapes(format);
    for value in values {
        text = text.replacen("%s", value, 1);
    }

    if values.len() > format.matches("%s").count() {
        text = format!("{text}\n{}", values.join("\n"));
    }
    text
}
