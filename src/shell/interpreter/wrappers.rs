//! Evaluates programs that run another command.

use super::{PredictedOutput, ShellInterpreter};
use crate::shell::arguments::{ParsedArguments, skip_wrapper_arguments};
use crate::shell::programs::{SHELL_PROGRAMS, WRAPPER_PROGRAMS, is_launcher_command};
use crate::shell::side_effect::{SideEffect, UNKNOWN_VALUE};

impl ShellInterpreter<'_> {
    /// Evaluates the wrapper `name`. Returns `None` if `name` is not a known wrapper.
    pub(super) fn eval_wrapper(
        &mut self,
        name: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> Option<PredictedOutput> {
        Some(match name {
            _ if SHELL_PROGRAMS.contains(&name) => self.eval_nested_shell(args, input),
            "source" | "." => self.eval_nested_shell(args, input),
            "flock" if args.iter().any(|word| word == "-c") => self.eval_nested_shell(args, input),

            "eval" => self.eval_script(&args.join(" "), input.clone()),
            "env" if args.first().is_some_and(|word| word == "-S") => {
                self.eval_script(&args[1..].join(" "), input.clone())
            }
            "watch" => self.eval_script(&skip_wrapper_arguments(args, &["-n"], 0).join(" "), None),
            // Deferred code is evaluated as if it ran immediately.
            "trap" => args.first().and_then(|code| self.eval_script(code, None)),
            "alias" => args.first().and_then(|word| {
                self.eval_script(word.split_once('=').map_or(word, |(_, code)| code), None)
            }),

            "xargs" | "parallel" => self.eval_xargs(name, args, input),
            _ if is_launcher_command(name, args) => {
                self.eval_argv(skip_wrapper_arguments(&args[1..], &["--with"], 0), input)
            }
            _ => return self.eval_prefix_wrapper(name, args, input),
        })
    }

    fn eval_nested_shell(&mut self, args: &[String], input: &PredictedOutput) -> PredictedOutput {
        let is_command_option = |word: &String| {
            word == "--command"
                || word.starts_with('-') && !word.starts_with("--") && word.contains('c')
        };
        let after_option =
            args.iter().position(is_command_option).map_or(&[][..], |index| &args[index + 1..]);
        let script_args = after_option.strip_prefix(&["--".to_owned()]).unwrap_or(after_option);
        let arguments = ParsedArguments::new(args, &["-o", "-O"]);
        let reads_stdin = arguments.operands.iter().all(|word| ["-", "/dev/stdin"].contains(word))
            || args.iter().any(|word| word == "-s");

        match (script_args.split_first(), input) {
            (Some((script, positional)), _) => self.run_in_subshell(|shell| {
                // The first word after the code is `$0`.
                shell.bind_positional(positional.get(1..).unwrap_or_default());
                shell.eval_script(script, input.clone())
            }),
            (None, Some(script)) if reads_stdin => {
                self.run_in_subshell(|shell| shell.eval_script(script, None))
            }
            _ => self.eval_unknown_program(args),
        }
    }

    fn eval_xargs(
        &mut self,
        name: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> PredictedOutput {
        const MAX_ITEMS: usize = 256;

        let command = skip_wrapper_arguments(args, &["-I", "-n", "-P", "-d", "-L", "-a", "-j"], 0);
        // Without a command, `xargs` prints its input. `parallel` runs it.
        if command.is_empty() && name == "xargs" {
            return input.clone();
        }
        let words = input.as_deref().unwrap_or(UNKNOWN_VALUE).split([' ', '\n', '\0']);
        let items: Vec<String> =
            words.filter(|item| !item.is_empty()).take(MAX_ITEMS).map(str::to_owned).collect();

        let options = ParsedArguments::new(&args[..args.len() - command.len()], &["-I"]);
        let default_placeholder = command.iter().any(|word| word.contains("{}")).then_some("{}");
        let Some(placeholder) = options.option_values(&["-I"]).pop().or(default_placeholder) else {
            return self.eval_argv(&[command, &items].concat(), &None);
        };

        let mut output = None;
        for item in &items {
            let argv: Vec<String> =
                command.iter().map(|word| word.replace(placeholder, item)).collect();
            output = self.eval_argv(&argv, &None).or(output);
        }
        output
    }

    /// Evaluates a wrapper that only runs its remaining arguments, such as `nice`.
    fn eval_prefix_wrapper(
        &mut self,
        name: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> Option<PredictedOutput> {
        let (_, valued_options, operand_count) =
            WRAPPER_PROGRAMS.iter().find(|(names, ..)| names.contains(&name))?;
        let command = skip_wrapper_arguments(args, valued_options, *operand_count);
        let options = ParsedArguments::new(&args[..args.len() - command.len()], valued_options);
        if name == "setsid" {
            self.effects.push(SideEffect::Background);
        }
        if ["time", "strace"].contains(&name) {
            self.record_effects(SideEffect::Write, &options.option_values(&["-o"]));
        }

        Some(match options.option_values(&["-C", "--chdir", "-D"]).pop() {
            Some(directory) => self.run_in_subshell(|shell| {
                shell.change_directory(directory);
                shell.eval_argv(command, input)
            }),
            None => self.eval_argv(command, input),
        })
    }
}
