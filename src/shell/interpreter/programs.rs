//! Evaluates one expanded command: what it writes, executes and prints.

use std::path::PathBuf;

use super::grep::{VALUED_OPTIONS, filter_with_grep};
use super::tables::{
    COMMON_OUTPUT_OPTIONS, COMPRESSOR_PROGRAMS, EXCLUDE_OPTIONS, IN_PLACE_ARGUMENTS,
    OUTPUT_OPTIONS, READER_PROGRAMS, REMOVER_PROGRAMS, WRITER_PROGRAMS,
};
use super::{PredictedOutput, ShellInterpreter};
use crate::fs::resolve_path;
use crate::guard::subcommand::{Subcommand, parse_subcommand};
use crate::shell::arguments::ParsedArguments;
use crate::shell::programs::is_interpreter;
use crate::shell::side_effect::SideEffect;
use crate::util::paths;

impl ShellInterpreter<'_> {
    /// Records the effects of the command `words`, and returns its predicted output.
    pub(super) fn eval_argv(
        &mut self,
        words: &[String],
        input: &PredictedOutput,
    ) -> PredictedOutput {
        let (program, args) = words.split_first()?;
        let name = paths::file_name(program).trim_end_matches(".exe").to_lowercase();
        self.run_nested(|shell| {
            // Removed during evaluation, so that a recursive function is evaluated only once.
            if let Some(body) = shell.functions.remove(program) {
                shell.bind_positional(args);
                let output = shell.eval_compound(&body, input);
                shell.functions.insert(program.clone(), body);
                return output;
            }

            shell.effects.push(SideEffect::Execute(words.to_vec()));
            if shell.protected_paths.is_countersign_binary(program) {
                let is_read_only = matches!(
                    parse_subcommand(args),
                    Subcommand::Help
                        | Subcommand::Named(
                            "status" | "next" | "ask" | "audit" | "export" | "help"
                        )
                );
                shell.effects.extend((!is_read_only).then_some(SideEffect::Unknown));
                return None;
            }

            shell
                .eval_builtin(&name, args, input)
                .or_else(|| shell.eval_wrapper(&name, args, input))
                .unwrap_or_else(|| shell.eval_program(&name, args, input))
        })
    }

    fn eval_program(
        &mut self,
        name: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> PredictedOutput {
        let table_entries = OUTPUT_OPTIONS.iter().filter(|(names, _)| names.contains(&name));
        let output_options: Vec<&str> =
            table_entries.flat_map(|(_, options)| *options).copied().collect();
        let arguments = ParsedArguments::new(args, &output_options);
        let operands = arguments.operands.as_slice();
        self.record_effects(SideEffect::Write, &arguments.option_values(&output_options));

        let has_word = |words: &[&str]| args.iter().any(|word| words.contains(&word.as_str()));
        let clears_all_permissions =
            || args.iter().any(|mode| mode.trim_start_matches('0').is_empty());
        match name {
            "git" => return self.eval_git(args, input),
            "find" => return self.eval_find(args),
            "cp" | "mv" | "install" | "ln" | "link" | "rsync" | "scp" | "ditto" => {
                self.eval_copy(name, args)
            }
            "sed" | "gsed" | "awk" | "gawk" | "mawk" | "yq" => {
                return self.eval_stream_editor(name, args, input);
            }
            "tar" | "bsdtar" | "zip" | "7z" => self.eval_archiver(name, args),
            "apply_patch" | "applypatch" | "patch" => self.eval_patch(args, input),
            "fd" if arguments.has_option(&["-x", "-X", "--exec", "--exec-batch"]) => {
                return self.eval_unknown_program(args);
            }
            "dd" => self.eval_dd(args),
            "ssh-keygen"
                if !has_word(&["verify", "check-novalidate", "find-principals", "-l", "-lf"]) =>
            {
                self.record_effects(
                    SideEffect::Write,
                    &ParsedArguments::new(args, &["-f"]).option_values(&["-f"]),
                );
            }
            "chmod" | "chown"
                if arguments.has_option(&["-R", "--recursive"]) || clears_all_permissions() =>
            {
                self.eval_permission_change(operands)
            }

            _ if REMOVER_PROGRAMS.contains(&name) => {
                self.record_effects(SideEffect::Remove, operands)
            }
            _ if WRITER_PROGRAMS.contains(&name) => return self.eval_writer(name, args, input),
            _ if COMPRESSOR_PROGRAMS.contains(&name)
                && !arguments.has_option(&["-c", "--stdout", "-l", "-t"]) =>
            {
                self.record_effects(SideEffect::Write, operands)
            }
            _ if is_interpreter(name) => self.eval_interpreter(name, args, input),
            _ if READER_PROGRAMS.contains(&name) => {
                return self.eval_reader(name, args, &arguments, input);
            }
            _ => return self.eval_unknown_program(args),
        }
        None
    }

    fn eval_dd(&mut self, args: &[String]) {
        for word in args {
            match word.split_once('=') {
                Some(("of", file)) => self.record_effect(SideEffect::Write, file),
                Some(("if", file)) => self.record_effect(SideEffect::Read, file),
                _ => {}
            }
        }
    }

    /// Records a recursive or mode-0 permission change. On the project root it is routine. On a
    /// directory that contains the store or the hook configuration, it is equivalent to removal.
    fn eval_permission_change(&mut self, operands: &[&str]) {
        for word in operands {
            let is_root = |path: &PathBuf| resolve_path(path) == self.protected_paths.root;
            let is_project = self.resolve_paths(word).iter().all(is_root);
            self.record_effect(
                if is_project { SideEffect::Write } else { SideEffect::Remove },
                word,
            );
        }
    }

    fn eval_writer(
        &mut self,
        name: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> PredictedOutput {
        self.record_effects(
            SideEffect::Write,
            &ParsedArguments::new(args, &["-r", "--reference"]).operands,
        );

        // These programs accept commands that can reference other files.
        if ["ed", "ex", "vi", "vim", "nvim", "sqlite3"].contains(&name) {
            let commands = format!("{} {}", args.join(" "), input.as_deref().unwrap_or_default());
            self.effects.push(SideEffect::OpaqueScript(commands));
        }
        input.clone().filter(|_| name == "tee")
    }

    /// Records the reads of `name`, and predicts its output for consumers such as `xargs rm`.
    fn eval_reader(
        &mut self,
        name: &str,
        args: &[String],
        arguments: &ParsedArguments,
        input: &PredictedOutput,
    ) -> PredictedOutput {
        let is_search = ["rg", "ag"].contains(&name) || name.ends_with("grep");
        let search_arguments = is_search.then(|| ParsedArguments::new(args, VALUED_OPTIONS));
        let arguments = search_arguments.as_ref().unwrap_or(arguments);
        let files = match &arguments.operands[..] {
            [_pattern, files @ ..]
                if is_search && !arguments.has_option(&["-e", "--regexp", "-f"]) =>
            {
                files
            }
            files => files,
        };
        self.record_effects(
            if is_search { SideEffect::ReadRecursive } else { SideEffect::Read },
            files,
        );
        if let ("uniq" | "xxd", [_, output]) = (name, files) {
            self.record_effect(SideEffect::Write, output);
        }

        match input {
            _ if ["wc", "base64"].contains(&name) || name.ends_with("sum") => None,
            Some(lines) if is_search && files.is_empty() => {
                filter_with_grep(name, args, lines).or_else(|| input.clone())
            }
            // Any other filter is assumed to pass its input through.
            Some(_) => input.clone(),
            None if name == "cat" => self.read_patch_file(files.first()?),
            None => None,
        }
    }

    /// Assumes that the program reads its operands, and writes only as common options indicate.
    pub(super) fn eval_unknown_program(&mut self, args: &[String]) -> PredictedOutput {
        self.effects.push(SideEffect::Unknown);
        let arguments =
            ParsedArguments::new(args, &[COMMON_OUTPUT_OPTIONS, EXCLUDE_OPTIONS].concat());
        let in_place = args.iter().any(|word| IN_PLACE_ARGUMENTS.contains(&word.as_str()))
            && !arguments.has_option(&["--check"]);
        let is_path = |word: &&&str| !word.contains(char::is_whitespace) || word.starts_with('/');

        for word in arguments.operands.iter().filter(is_path) {
            let path = word.rsplit('@').next().unwrap_or(word);
            self.record_effect(
                if in_place && word.contains(['/', '.']) {
                    SideEffect::Write
                } else {
                    SideEffect::Read
                },
                path,
            );
        }

        let short_option_values =
            args.windows(2).filter(|pair| pair[0] == "-o").map(|pair| pair[1].as_str());
        for file in short_option_values.chain(arguments.option_values(COMMON_OUTPUT_OPTIONS)) {
            self.record_effect(SideEffect::Write, file);
        }
        None
    }

    fn eval_interpreter(&mut self, name: &str, args: &[String], input: &PredictedOutput) {
        let is_operand = |word: &String| !word.starts_with('-') && word != "eval" || word == "-m";
        let (options, operands) =
            args.split_at(args.iter().position(is_operand).unwrap_or(args.len()));
        let is_inline = options.iter().any(|option| is_inline_code_option(name, option));
        // After a script or module name, `-` is an argument of that script.
        let has_script = options.iter().all(|option| ["-u", "-B"].contains(&option.as_str()))
            && operands.first().is_some_and(|word| word == "-m" || word.contains('.'));
        let reads_stdin = !has_script && args.iter().any(|word| word == "-")
            || operands.first().is_none_or(|script| script == "/dev/stdin");
        if !is_inline && !reads_stdin {
            // A script in a file is as opaque as any other program.
            self.eval_unknown_program(args);
            return;
        }

        // As in `perl -pi -e CODE FILE…`.
        let flags = ParsedArguments::new(options, &[]);
        let is_filter = ["perl", "ruby"].contains(&name) && flags.has_option(&["-n", "-p"]);
        let (code, files) =
            args.split_at(if is_filter { args.len().min(options.len() + 1) } else { args.len() });
        for file in files {
            self.record_effect(
                if flags.has_option(&["-i"]) { SideEffect::Write } else { SideEffect::Read },
                file,
            );
        }

        let mut text = code.to_vec();
        text.extend(input.clone().filter(|_| !is_inline));

        // The code can also reach a path through a variable or the working directory.
        for (variable, value) in &self.scope.variables {
            if code.iter().chain(input).any(|code| code.contains(variable)) {
                text.push(value.clone());
            }
        }
        for directory in self.scope.possible_cwds.iter().map(|directory| resolve_path(directory)) {
            let relative_path =
                directory.strip_prefix(&self.protected_paths.root).unwrap_or(&directory);
            text.push(relative_path.to_string_lossy().into_owned());
        }
        self.effects.extend([SideEffect::OpaqueScript(text.join("\n")), SideEffect::Unknown]);
    }
}

/// Returns whether `option` makes `interpreter` run code from the command line.
fn is_inline_code_option(interpreter: &str, option: &str) -> bool {
    let is_long =
        ["--eval", "--print", "eval", "-Command"].iter().any(|long| option.starts_with(long));

    let code_letters = if interpreter.starts_with("py") { "c" } else { "eEprc" };
    let letters = option.strip_prefix('-').unwrap_or_default().chars();
    is_long
        || letters.take_while(char::is_ascii_alphanumeric).take(5).any(|c| code_letters.contains(c))
}
