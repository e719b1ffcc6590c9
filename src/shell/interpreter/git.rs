//! Evaluates which paths a git command reads, writes or removes.

use std::path::PathBuf;

use super::expand::matches_shell_pattern;
use super::{PredictedOutput, ShellInterpreter};
use crate::shell::arguments::{ParsedArguments, skip_wrapper_arguments};
use crate::shell::side_effect::SideEffect;

/// The options before the subcommand that take a value.
const GLOBAL_VALUED_OPTIONS: &[&str] = &["-C", "-c", "--git-dir", "--work-tree"];

const READ_ONLY_SUBCOMMANDS: &[&str] = &[
    "status",
    "log",
    "diff",
    "show",
    "blame",
    "grep",
    "ls-files",
    "ls-tree",
    "cat-file",
    "rev-parse",
    "rev-list",
    "describe",
    "shortlog",
    "reflog",
    "merge-base",
    "check-ignore",
    "check-attr",
    "show-ref",
    "show-branch",
    "for-each-ref",
    "name-rev",
    "diff-tree",
    "diff-index",
    "diff-files",
    "range-diff",
    "cherry",
    "count-objects",
    "whatchanged",
    "help",
    "version",
];
impl ShellInterpreter<'_> {
    /// Records the effects of `git` with `words`, and returns the predicted output.
    pub(super) fn eval_git(
        &mut self,
        words: &[String],
        input: &PredictedOutput,
    ) -> PredictedOutput {
        let (subcommand, args) =
            skip_wrapper_arguments(words, GLOBAL_VALUED_OPTIONS, 0).split_first()?;
        let global_options =
            ParsedArguments::new(&words[..words.len() - args.len() - 1], GLOBAL_VALUED_OPTIONS);

        self.run_in_subshell(|shell| {
            for directory in global_options.option_values(&["-C"]) {
                shell.change_directory(directory);
            }
            for directory in global_options.option_values(&["--work-tree"]) {
                shell.record_effect(SideEffect::Write, directory);
            }

            for script in global_options
                .option_values(&["-c"])
                .iter()
                .filter_map(|setting| setting.split_once("=!"))
            {
                shell.eval_script(script.1, None);
            }
            shell.eval_git_subcommand(subcommand, args, input)
        })
    }

    fn eval_git_subcommand(
        &mut self,
        subcommand: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> PredictedOutput {
        let arguments = ParsedArguments::new(args, get_valued_options(subcommand));
        let operands = arguments.operands.as_slice();
        let paths = &operands[arguments.separator_index.unwrap_or(0)..];
        let is_dry_run = arguments.has_option(&["-n", "--dry-run"]);

        self.record_effects(
            SideEffect::Write,
            &arguments.option_values(&["-o", "--output", "--output-directory"]),
        );
        if !is_read_only_subcommand(subcommand, &arguments) {
            self.effects.push(SideEffect::Unknown);
        }

        match subcommand {
            "rev-parse" if arguments.has_option(&["--show-toplevel"]) => {
                return Some(self.protected_paths.root.to_string_lossy().into_owned());
            }
            "ls-files" => return self.list_git_files(&arguments, paths),
            // These accept files outside the project, such as the signing key.
            "diff" | "hash-object" | "add" => {
                for path in paths.iter().filter(|path| path.starts_with(['/', '~'])) {
                    self.record_effect(SideEffect::Read, path);
                }
            }

            // Allowed, because denial messages recommend it for resolving a merge conflict.
            "checkout" | "restore" if arguments.has_option(&["--ours", "--theirs"]) => {}
            "restore"
                if arguments.has_option(&["--staged", "-S"])
                    && !arguments.has_option(&["--worktree", "-W"]) => {}
            "checkout" | "restore" | "checkout-index" | "update-index" => {
                self.record_pathspecs(SideEffect::Write, paths)
            }

            "rm" | "mv" | "clean" if is_dry_run => {}
            // `--cached` only untracks files, for example to apply a new .gitignore.
            "rm" if arguments.has_option(&["--cached"]) => {
                self.record_pathspecs(SideEffect::Write, paths)
            }
            "rm" => self.record_pathspecs(SideEffect::Remove, paths),
            "mv" if let Some((target, sources)) = operands.split_last() => {
                self.record_effects(SideEffect::Remove, sources);
                self.record_effect(SideEffect::Write, target);
            }
            "clean" => self.eval_git_clean(&arguments, paths),
            "stash" => self.eval_git_stash(&arguments, paths),

            "apply" | "am" if !arguments.has_option(&["--abort", "--continue", "--skip"]) => {
                self.eval_patch(args, input)
            }
            "config"
                if operands.len() > 1 && !arguments.has_option(&["--get"])
                    || arguments.has_option(&["--unset"]) =>
            {
                self.record_effects(SideEffect::Write, &arguments.option_values(&["-f", "--file"]));
            }
            "merge-file" if !arguments.has_option(&["-p", "--stdout"]) => {
                self.record_effect(SideEffect::Write, operands.first()?)
            }
            "init" => self.record_effects(SideEffect::Write, operands),
            // The first operand is a source or a subcommand.
            "clone" | "worktree" | "bundle" | "submodule" => {
                self.record_effects(SideEffect::Write, operands.get(1..)?)
            }
            "filter-branch" | "filter-repo" => {
                self.effects.push(SideEffect::OpaqueScript(args.join(" ")))
            }
            _ => {}
        }
        None
    }

    fn eval_git_clean(&mut self, arguments: &ParsedArguments, paths: &[&str]) {
        self.record_pathspecs(SideEffect::Write, paths);
        if !arguments.has_option(&["-x", "-X"]) {
            return;
        }

        // With `-X`, an exclude pattern adds to the files that are removed.
        let is_hook_config_pattern = |pattern: &&str| pattern.trim_matches('/') == ".claude";
        let keeps_hook_config = !arguments.has_option(&["-X"])
            && arguments.option_values(&["-e", "--exclude"]).iter().any(is_hook_config_pattern);

        for word in if paths.is_empty() { &["."] } else { paths } {
            for directory in self.resolve_paths(word) {
                self.effects.push(SideEffect::RemoveIgnored { directory, keeps_hook_config });
            }
        }
    }

    fn eval_git_stash(&mut self, arguments: &ParsedArguments, paths: &[&str]) {
        match arguments.operands.first() {
            // The remaining operands are a message.
            Some(&"save") => {}
            None | Some(&"push") => self.record_pathspecs(
                SideEffect::Write,
                paths.strip_prefix(&["push"]).unwrap_or(paths),
            ),
            Some(_) if arguments.separator_index == Some(0) => {
                self.record_pathspecs(SideEffect::Write, paths)
            }
            Some(_) => return,
        }

        if arguments.has_option(&["-a", "--all"]) {
            let directory = self.protected_paths.root.clone();
            self.effects.push(SideEffect::RemoveIgnored { directory, keeps_hook_config: false });
        }
    }

    fn record_pathspecs(&mut self, effect: fn(PathBuf) -> SideEffect, pathspecs: &[&str]) {
        for pathspec in pathspecs {
            self.record_pathspec(effect, pathspec);
        }
    }

    /// Records `effect` on `pathspec`. Git expands globs itself, and its `*` also matches `/`.
    fn record_pathspec(&mut self, effect: fn(PathBuf) -> SideEffect, pathspec: &str) {
        if [":!", ":^", ":(exclude"].iter().any(|magic| pathspec.starts_with(magic)) {
            return;
        }

        let root = self.protected_paths.root.clone();
        match pathspec
            .strip_prefix(":/")
            .or_else(|| pathspec.strip_prefix(":(")?.split_once(')').map(|(_, path)| path))
        {
            Some(from_root) => self.effects.push(effect(root.join(from_root))),
            None if pathspec.contains(['*', '?']) => {
                let is_match = |path: &PathBuf| {
                    path.strip_prefix(&root).is_ok_and(|relative_path| {
                        matches_shell_pattern(pathspec, &relative_path.to_string_lossy())
                    })
                };
                self.effects.extend(
                    self.protected_paths
                        .list_existing_paths()
                        .into_iter()
                        .filter(is_match)
                        .map(effect),
                );
            }
            None => self.record_effect(effect, pathspec),
        }
    }
}

/// Returns the options of `subcommand` that take a value, which is therefore not a pathspec.
fn get_valued_options(subcommand: &str) -> &'static [&'static str] {
    match subcommand {
        "checkout" | "switch" | "worktree" | "clone" => &["-b", "-B"],
        "restore" => &["-s", "--source"],
        "clean" => &["-e", "--exclude"],
        "stash" | "commit" => &["-m", "--message"],
        "config" => &["-f", "--file"],
        "archive" | "format-patch" => &["-o", "--output", "--output-directory"],
        _ => &["--output"],
    }
}

fn is_read_only_subcommand(subcommand: &str, arguments: &ParsedArguments) -> bool {
    let action = arguments.operands.first().copied();
    match subcommand {
        "branch" | "tag" => {
            let list_options =
                ["-l", "--list", "--contains", "--merged", "--no-merged", "--points-at"];
            action.is_none()
                || arguments.has_option(&list_options)
                    && !arguments.has_option(&["-d", "-D", "--delete"])
        }
        "remote" => matches!(action, None | Some("get-url" | "show")),
        "config" => arguments.has_option(&["--get", "--get-all", "--get-regexp", "-l", "--list"]),
        "stash" | "worktree" | "notes" => matches!(action, Some("list" | "show")),
        "submodule" => action == Some("status"),
        _ => READ_ONLY_SUBCOMMANDS.contains(&subcommand),
    }
}
