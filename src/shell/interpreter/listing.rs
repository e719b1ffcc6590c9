//! Predicts which protected paths `ls` and `git ls-files` print.
//!
//! Each listing ends with an unknown line, which stands for all other files.

use std::path::{Path, PathBuf};

use super::expand::matches_shell_pattern;
use super::{PredictedOutput, ShellInterpreter};
use crate::clients::adapters::claude::LOCAL_SETTINGS_FILE;
use crate::fs::{list_directory, resolve_path};
use crate::shell::arguments::ParsedArguments;
use crate::shell::side_effect::UNKNOWN_VALUE;
use crate::util::paths;
use crate::util::paths::LOCAL_DIR;

impl ShellInterpreter<'_> {
    /// Returns the output of `ls` with `arguments`.
    pub(super) fn list_directories(&self, arguments: &ParsedArguments) -> PredictedOutput {
        let mut lines: Vec<String> = arguments.operands.iter().map(|&word| word.into()).collect();
        if self.can_consume_output && !arguments.has_option(&["-d", "--directory"]) {
            let shows_hidden = arguments.has_option(&["-a", "-A", "--all", "--almost-all"]);
            let ignored_patterns = arguments.option_values(&["-I", "--ignore"]);
            let is_listed = |name: &String| {
                (shows_hidden || !name.starts_with('.'))
                    && !ignored_patterns.iter().any(|pattern| matches_shell_pattern(pattern, name))
            };

            let protected_paths =
                [self.protected_paths.list_existing_paths(), self.find_local_files()].concat();
            let operands = arguments.operands.iter().chain(lines.is_empty().then_some(&"."));
            for directory in operands.flat_map(|word| self.resolve_paths(word)) {
                let relative_paths = make_relative(&protected_paths, &directory);
                let names = relative_paths.iter().filter_map(|path| path.split('/').next());
                lines.extend(names.map(str::to_owned).filter(is_listed));
            }
            lines.dedup();
            lines.push(UNKNOWN_VALUE.to_owned());
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// Returns the output of `git ls-files`. Git is not asked: the local store and the local
    /// settings are assumed to be ignored, and the other protected files to be tracked.
    pub(super) fn list_git_files(
        &self,
        arguments: &ParsedArguments,
        pathspecs: &[&str],
    ) -> PredictedOutput {
        let mut lines: Vec<String> = pathspecs.iter().map(|&word| word.into()).collect();
        if self.can_consume_output {
            let candidates = self.find_git_candidates(arguments);
            for directory in self.resolve_paths(".") {
                let relative_paths = make_relative(&candidates, &directory).into_iter();
                lines.extend(relative_paths.filter(|path| matches_pathspecs(pathspecs, path)));
            }
            lines.push(UNKNOWN_VALUE.to_owned());
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn find_git_candidates(&self, arguments: &ParsedArguments) -> Vec<PathBuf> {
        let root = &self.protected_paths.root;
        let (mut ignored, tracked): (Vec<_>, Vec<_>) =
            (self.protected_paths.list_existing_paths().into_iter())
                .filter(|path| path.starts_with(root) && path.is_file())
                .partition(|path| path.ends_with(LOCAL_SETTINGS_FILE));
        ignored.extend(self.find_local_files());

        let lists_others = arguments.has_option(&["-o", "--others"]);
        let lists_only_ignored = arguments.has_option(&["-i", "--ignored"]);
        let lists_changes =
            arguments.has_option(&["-m", "--modified", "-d", "--deleted", "-u", "--unmerged"]);
        let lists_tracked =
            arguments.has_option(&["-c", "--cached"]) || !lists_others && !lists_changes;

        let mut candidates = Vec::new();
        if lists_tracked && !lists_only_ignored {
            candidates.extend(tracked);
        }
        if lists_others && lists_only_ignored == arguments.has_option(&["--exclude-standard"]) {
            candidates.extend(ignored);
        }
        candidates
    }

    fn find_local_files(&self) -> Vec<PathBuf> {
        let directory = self.protected_paths.root.join(LOCAL_DIR);
        let entries = list_directory(&directory).into_iter().map(|name| directory.join(name));
        entries.filter(|path| path.is_file()).collect()
    }
}

/// Returns those of `paths` that lie below `directory`, relative to it.
fn make_relative(paths: &[PathBuf], directory: &Path) -> Vec<String> {
    let directory = resolve_path(directory);
    let relative_paths = paths.iter().filter_map(|path| path.strip_prefix(&directory).ok());
    relative_paths
        .map(|path| path.to_string_lossy().into_owned())
        .filter(|path| !path.is_empty())
        .collect()
}

fn matches_pathspecs(pathspecs: &[&str], path: &str) -> bool {
    let is_match = |pathspec: &str| {
        let pathspec = pathspec.trim_start_matches("./").trim_end_matches('/');
        pathspec == "." || paths::is_within(path, pathspec) || matches_shell_pattern(pathspec, path)
    };

    let mut inclusions = Vec::new();
    for pathspec in pathspecs {
        match [":!", ":^", ":(exclude)"].iter().find_map(|magic| pathspec.strip_prefix(magic)) {
            Some(exclusion) if is_match(exclusion) => return false,
            Some(_) => {}
            None => inclusions.push(*pathspec),
        }
    }
    inclusions.is_empty() || inclusions.into_iter().any(is_match)
}
