//! Finds masked exit codes in a check's command and in the scripts that it runs.

use std::path::Path;

use super::body::read_script_body;
use super::direct_references::{find_program_scripts, resolve_script_path};
use crate::checks::definition::{CheckStep, ScriptRef};
use crate::fs::{SizeLimit, read_text_or_none};
use crate::shell::arguments::{ParsedArguments, skip_wrapper_arguments};
use crate::shell::capture::capture_masked_failures;
use crate::shell::masked_exit_code::{DecidingCommand, ShellOptions, find_deciding_commands};
use crate::shell::programs::SHELL_PROGRAMS;
use crate::shell::roles::is_counted_runner;
use crate::util::{paths, text};

const MAX_SCRIPTS: usize = 32;

/// How far masked exit codes weaken an exit code of 0.
#[derive(Debug, Default, PartialEq)]
pub struct Masking {
    /// No test was counted, and the command exits 0 whatever happens.
    pub masks_exit_code: bool,
    pub warning: Option<String>,
    /// Why exit code 0 is no pass: a test's exit code is lost, and no test was counted.
    pub inconclusive_reason: Option<String>,
}

/// Assesses the exit codes that `step` masks and that its run does not capture.
/// `has_counted_tests` says whether the run reported test results, which show a failure anyway.
pub fn assess_masking(root: &Path, step: &CheckStep, has_counted_tests: bool) -> Masking {
    let leaves = find_leaves(root, step);
    let masked: Vec<&Leaf> = leaves.iter().filter(|leaf| leaf.command.is_masked).collect();
    let masked_test = masked.iter().find(|leaf| leaf.command.is_test);

    if has_counted_tests {
        // A single command is the runner that was counted.
        let is_uncounted = |leaf: &&&Leaf| {
            leaves.len() > 1 && leaf.command.is_test && !is_counted_runner(&leaf.command.words)
        };
        let warning = masked
            .iter()
            .find(is_uncounted)
            .map(|leaf| format!("{}, so only a counted test can fail it", leaf.describe()));
        return Masking { warning, ..Masking::default() };
    }

    if let Some(leaf) = masked_test {
        let fix = "Join the commands with `&&`, or use `set -e` and no `|| true`";
        let reason = format!("{}, and no test was counted. {fix}", leaf.describe());
        return Masking { inconclusive_reason: Some(reason), ..Masking::default() };
    }

    let masks_exit_code = !masked.is_empty() && masked.len() == leaves.len();
    let warning = format!("`{}` exits 0 whatever happens, so its pass says nothing", step.command);
    Masking {
        masks_exit_code,
        warning: masks_exit_code.then_some(warning),
        inconclusive_reason: None,
    }
}

/// Returns how many commands of `step` and its scripts can fail while the run exits 0.
pub fn count_masked_commands(root: &Path, step: &CheckStep) -> usize {
    find_leaves(root, step).iter().filter(|leaf| leaf.command.is_masked).count()
}

/// Returns the goals that `step` and its scripts pass to make without `--always-make`.
pub(super) fn find_make_goals(root: &Path, step: &CheckStep) -> Vec<ScriptRef> {
    resolve_step(root, step).make_goals
}

/// Returns whether `rule`, in the makefile of `goal`, runs tests that are always counted.
pub(super) fn reaches_counted_runner(root: &Path, goal: &ScriptRef, rule: &str) -> bool {
    let mut resolver = Resolver::new(root);
    resolver.resolve(analyze_entry(root, goal, rule), paths::parent(&goal.path), &goal.path);
    resolver.leaves.iter().any(|Leaf { command, .. }| {
        let only_compiles = command.words.iter().any(|word| word == "--no-run")
            || command.words[0] == "go" && command.words.iter().any(|word| word == "-c");
        command.is_test && is_counted_runner(&command.words) && !only_compiles
    })
}

/// Returns the words of each command that decides `step`, including those in its scripts.
pub(super) fn list_deciding_commands(root: &Path, step: &CheckStep) -> Vec<Vec<String>> {
    find_leaves(root, step).into_iter().map(|leaf| leaf.command.words).collect()
}

fn find_leaves(root: &Path, step: &CheckStep) -> Vec<Leaf> {
    resolve_step(root, step).leaves
}

fn resolve_step<'a>(root: &'a Path, step: &CheckStep) -> Resolver<'a> {
    let mut commands =
        find_deciding_commands(&step.command, ShellOptions::for_check(&step.command));
    if capture_masked_failures(&step.command).is_some() {
        for command in &mut commands {
            command.is_masked &= command.capture_site.is_none();
        }
    }

    let mut resolver = Resolver::new(root);
    resolver.resolve(commands, &step.cwd, "the command");
    resolver
}

/// A deciding command that runs no readable shell script.
struct Leaf {
    command: DecidingCommand,
    /// The script that contains it or, if it is masked, the outermost one that masks it.
    location: String,
}

impl Leaf {
    fn describe(&self) -> String {
        let command = text::truncate_chars(&self.command.words.join(" "), 60);
        format!("{} discards the exit code of `{command}`", self.location)
    }
}

/// Replaces each command that runs a script with the deciding commands of that script.
struct Resolver<'a> {
    root: &'a Path,
    script_count: usize,
    leaves: Vec<Leaf>,
    make_goals: Vec<ScriptRef>,
}

impl<'a> Resolver<'a> {
    fn new(root: &'a Path) -> Self {
        Self { root, script_count: 0, leaves: Vec::new(), make_goals: Vec::new() }
    }

    fn resolve(&mut self, commands: Vec<DecidingCommand>, cwd: &str, location: &str) {
        for command in commands.into_iter().filter(|command| !command.is_intermediate) {
            let directory = command
                .directories
                .iter()
                .fold(cwd.to_owned(), |path, name| resolve_script_path(&path, name));
            let first_index = self.leaves.len();
            self.resolve_scripts(&command, &directory);

            if self.leaves.len() == first_index {
                self.leaves.push(Leaf { command, location: location.to_owned() });
            } else if command.is_masked {
                for leaf in &mut self.leaves[first_index..] {
                    leaf.command.is_masked = true;
                    leaf.command.is_test |= command.is_test;
                    location.clone_into(&mut leaf.location);
                }
            } else if command.is_test
                && let [only_leaf] = &mut self.leaves[first_index..]
            {
                // The one command of a test script is the test, whatever its name.
                only_leaf.command.is_test = true;
            }
        }
    }

    fn resolve_scripts(&mut self, command: &DecidingCommand, directory: &str) {
        let Some((program, arguments)) = command.words.split_first() else { return };
        let is_shell = SHELL_PROGRAMS.contains(&paths::file_name(program));
        let operands = skip_wrapper_arguments(arguments, &["-o", "-eo", "-euo"], 0);
        let shell_arguments = &arguments[..arguments.len() - operands.len()];
        let mut options = ShellOptions::default();
        options.apply(shell_arguments);

        if is_shell && ParsedArguments::new(shell_arguments, &[]).has_option(&["-c"]) {
            let code = operands.first().map_or("", String::as_str);
            return self.resolve(find_deciding_commands(code, options), directory, program);
        }

        let is_make = ["make", "gmake", "$(MAKE)"].contains(&paths::file_name(program));
        let goal_count = self.make_goals.len();
        for script in find_program_scripts(program, arguments, directory) {
            let is_readable = script.is_shell() && self.script_count < MAX_SCRIPTS;
            let Some(body) = is_readable.then(|| read_script_body(self.root, &script)).flatten()
            else {
                continue;
            };
            self.script_count += 1;
            self.make_goals.extend(is_make.then(|| script.clone()));

            if let Some(entry) = &script.entry {
                let commands = analyze_entry(self.root, &script, &body);
                let location = format!("`{entry}` in {}", script.path);
                self.resolve(commands, paths::parent(&script.path), &location);
            } else if let Some(options) =
                is_shell.then_some(options).or_else(|| read_shebang(&body))
            {
                let commands = find_deciding_commands(&body, options);
                self.resolve(commands, directory, &script.path);
            }
        }

        // A recursive make inherits the option.
        if is_make
            && ParsedArguments::new(arguments, &["-C", "-f"]).has_option(&["-B", "--always-make"])
        {
            self.make_goals.truncate(goal_count);
        }
    }
}

/// Returns the options in the `#!` line of `body`, or `None` if that line names no shell.
fn read_shebang(body: &str) -> Option<ShellOptions> {
    let mut options = ShellOptions::default();
    let Some(line) = body.lines().next()?.strip_prefix("#!") else { return Some(options) };

    let words: Vec<&str> = line.split_whitespace().collect();
    let shell_index =
        words.iter().position(|word| SHELL_PROGRAMS.contains(&paths::file_name(word)))?;
    options.apply(&words[shell_index + 1..]);
    Some(options)
}

/// Returns the deciding commands of a package script or a target. Each of its lines has its own
/// shell, and a failed line stops the rest.
fn analyze_entry(root: &Path, script: &ScriptRef, body: &str) -> Vec<DecidingCommand> {
    let mut options = ShellOptions::default();
    let lines = if paths::file_name(&script.path) == "package.json" {
        body.lines().map(str::to_owned).collect()
    } else {
        let file =
            read_text_or_none(&root.join(&script.path), SizeLimit::SOURCE).unwrap_or_default();
        let shell_settings = file.lines().filter(|line| {
            ["SHELL", ".SHELLFLAGS", "set shell"].iter().any(|name| line.starts_with(name))
        });
        for setting in shell_settings {
            options.apply(&Vec::from_iter(setting.split([' ', '=', '"', '\'', ','])));
        }
        split_recipes(body, file.lines().any(|line| line.starts_with(".ONESHELL")))
    };

    let mut commands: Vec<DecidingCommand> =
        lines.iter().flat_map(|line| find_deciding_commands(line, options)).collect();
    if commands.iter().any(|command| command.is_test) {
        commands.retain(|command| command.is_test);
    }
    commands
}

/// Returns the shell texts of the recipes in `body`, one for each shell that is started.
fn split_recipes(body: &str, is_one_shell: bool) -> Vec<String> {
    let joined = body.replace("\\\n", " ").replace("$$", "$");
    let lines: Vec<&str> = joined.lines().collect();

    let mut texts = Vec::new();
    for rule in lines.chunk_by(|_, next| next.starts_with([' ', '\t'])) {
        let inline_recipe = rule[0].split_once(';').map(|(_, recipe)| recipe);
        let recipe: Vec<&str> =
            inline_recipe.into_iter().chain(rule[1..].iter().copied()).collect();
        let commands = recipe.iter().map(|line| translate_recipe_line(line));

        // A recipe of `just` that starts with `#!` is one script.
        let has_shebang = recipe.first().is_some_and(|line| line.trim_start().starts_with("#!"));
        if has_shebang {
            let options = read_shebang(recipe[0].trim_start());
            let prelude = |options: ShellOptions| if options.errexit { "set -e\n" } else { "" };
            texts.extend(options.map(|options| prelude(options).to_owned() + &recipe.join("\n")));
        } else if is_one_shell {
            texts.push(commands.collect::<Vec<_>>().join("\n"));
        } else {
            texts.extend(commands);
        }
    }
    texts
}

/// Removes the prefix characters of a recipe line. `-` ignores the line's failure.
fn translate_recipe_line(line: &str) -> String {
    let command = line.trim_start_matches([' ', '\t', '@', '-', '+']);
    let ignores_errors = line[..line.len() - command.len()].contains('-');
    if ignores_errors { format!("( {command}\n) || true") } else { command.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::write_within_root;

    const FILES: &[(&str, &str)] = &[
        (
            "Makefile",
            "loose:\n\t@echo go\n\t-@./run\nstrict:\n\t-rm out\n\t./check \\\n\t  -v\n\
             printing:\n\t./build\n\tsh unit.sh; cat log\nnested:\n\t$(MAKE) printing\n\
             saving:\n\tpytest; code=$$?; cat log; exit $$code\n",
        ),
        ("one/Makefile", ".ONESHELL:\ntest:\n\tpytest\n\techo done\n"),
        ("strict/Makefile", ".SHELLFLAGS := -ec\ntest:\n\tpytest; echo done\n"),
        (
            "package.json",
            r#"{"scripts": {"test": "jest && ./e2e || true", "both": "jest && ./e2e",
                "printing": "jest; cat log", "deep": "./build && sh printing.sh"}}"#,
        ),
        ("printing.sh", "rm -f log\npytest > log\ncat log\n"),
        ("shebang.sh", "#!/bin/sh -e\npytest\necho done\n"),
        ("honest.sh", "./cleanup\npytest\n"),
        ("test.sh", "test ! -e broken\ncat log\n"),
    ];

    fn describe_masking(line: &str, has_counted_tests: bool) -> &'static str {
        let directory = tempfile::tempdir().unwrap();
        for (path, content) in FILES {
            write_within_root(directory.path(), path, content).unwrap();
        }
        match assess_masking(directory.path(), &CheckStep::new(line), has_counted_tests) {
            Masking { inconclusive_reason: Some(_), .. } => "inconclusive",
            Masking { masks_exit_code: true, .. } => "blind",
            Masking { warning: Some(_), .. } => "warning",
            _ => "none",
        }
    }

    #[test]
    fn masking_is_found_in_scripts_and_targets() {
        for (line, expected) in [
            ("pytest", "none"),
            ("pytest; echo done", "none"),
            ("./run || true", "blind"),
            ("make loose", "blind"),
            ("make strict", "none"),
            ("make saving", "none"),
            ("make printing", "inconclusive"),
            ("make nested", "inconclusive"),
            ("cd one && make test", "inconclusive"),
            ("make -C strict test", "none"),
            ("npm test", "inconclusive"),
            ("npm run both", "none"),
            ("npm run deep", "inconclusive"),
            ("sh printing.sh", "inconclusive"),
            ("sh -e printing.sh", "none"),
            ("./shebang.sh", "none"),
            ("sh shebang.sh", "inconclusive"),
            ("sh honest.sh", "none"),
            ("sh test.sh", "inconclusive"),
            ("bash -c 'pytest; cat log'", "inconclusive"),
            ("./generate; ./run || true", "blind"),
        ] {
            assert_eq!(describe_masking(line, false), expected, "{line}");
        }
    }

    #[test]
    fn counted_tests_excuse_only_the_runner() {
        assert_eq!(describe_masking("npm run printing", true), "none");
        assert_eq!(describe_masking("npm test", true), "warning");
    }
}
