//! Evaluates `find`: which protected paths its tests match, and what its actions do to them.

use std::cell::Cell;

use super::expand::matches_shell_pattern;
use super::{PredictedOutput, ShellInterpreter};
use crate::fs::resolve_path;
use crate::shell::side_effect::{SideEffect, UNKNOWN_VALUE};
use crate::util::paths;

impl ShellInterpreter<'_> {
    /// Records the effects of `find` with `words`, and returns the predicted output.
    pub(super) fn eval_find(&mut self, words: &[String]) -> PredictedOutput {
        let words = &words
            [words.iter().take_while(|word| ["-L", "-H", "-P"].contains(&word.as_str())).count()..];
        let (start_paths, expression) = words
            .split_at(words.iter().take_while(|word| !word.starts_with(['-', '(', '!'])).count());
        let start_paths: Vec<&str> = start_paths
            .iter()
            .map(String::as_str)
            .chain(start_paths.is_empty().then_some("."))
            .collect();

        let action = expression
            .iter()
            .position(|word| ["-delete", "-exec", "-execdir", "-ok"].contains(&word.as_str()));
        let tests = &expression[..action.unwrap_or(expression.len())];
        // No directory is traversed: the tests are evaluated on the protected paths only.
        let mut matches = Vec::new();

        for (start, directory) in start_paths.iter().flat_map(|start| {
            self.resolve_paths(start)
                .into_iter()
                .map(move |directory| (start, resolve_path(&directory)))
        }) {
            if self.protected_paths.find_violation(&SideEffect::Write(directory.clone())).is_some()
            {
                matches.push((*start).to_owned());
            }

            for path in self.protected_paths.list_existing_paths() {
                let Ok(relative_path) = path.strip_prefix(&directory) else { continue };
                let printed_path = paths::join(start, &relative_path.to_string_lossy());
                matches.extend(
                    matches_find_tests(
                        tests,
                        &printed_path,
                        relative_path.components().count(),
                        path.is_dir(),
                    )
                    .then_some(printed_path),
                );
            }
        }

        for pair in
            expression.windows(2).filter(|pair| pair[0].starts_with("-fprint") || pair[0] == "-fls")
        {
            self.record_effect(SideEffect::Write, &pair[1]);
        }

        // The action also runs for unprotected matches, which the unknown value represents.
        matches.push(UNKNOWN_VALUE.to_owned());
        for (index, word) in expression.iter().enumerate().skip(tests.len()) {
            for path in &matches {
                if word == "-delete" {
                    self.record_effect(SideEffect::Remove, path);
                } else if word.starts_with("-exec") || word == "-ok" {
                    let command = expression[index + 1..]
                        .iter()
                        .take_while(|word| *word != ";" && *word != "+");
                    self.eval_argv(
                        &command.map(|word| word.replace("{}", path)).collect::<Vec<_>>(),
                        &None,
                    );
                }
            }
        }

        Some(matches.join("\n"))
    }
}

/// Returns whether `path` matches `tests`. An unsupported test is assumed to match.
fn matches_find_tests(tests: &[String], path: &str, depth: usize, is_directory: bool) -> bool {
    let evaluate = |candidate: &FindCandidate| {
        candidate.eval_expression(&mut tests.iter().map(String::as_str).peekable(), 0, true)
    };
    let new_candidate = |path, depth, is_directory| FindCandidate {
        path,
        depth,
        is_directory,
        is_pruned: Cell::new(false),
    };

    // `find` does not descend into a directory for which `-prune` is evaluated.
    let ancestors = path.rmatch_indices('/').take(depth).zip(1..);
    for directory in ancestors
        .map(|((index, _), level_count)| new_candidate(&path[..index], depth - level_count, true))
    {
        evaluate(&directory);
        if directory.is_pruned.get() {
            return false;
        }
    }

    // In `A -prune -o B ACTION`, the action applies to matches of B. In `A -prune ACTION`, it
    // applies to the pruned paths.
    let target = new_candidate(path, depth, is_directory);
    let last_prune = tests.iter().rposition(|word| word == "-prune");
    let has_alternative = last_prune
        .is_some_and(|index| tests[index..].iter().any(|word| word == "-o" || word == "-or"));
    evaluate(&target) && !(has_alternative && target.is_pruned.get())
}

struct FindCandidate<'a> {
    path: &'a str,
    depth: usize,
    is_directory: bool,
    is_pruned: Cell<bool>,
}

impl FindCandidate<'_> {
    fn eval_expression<'w>(
        &self,
        words: &mut std::iter::Peekable<impl Iterator<Item = &'w str>>,
        level: usize,
        is_reached: bool,
    ) -> bool {
        let mut any_matched = false;
        let mut all_matched = true;
        let mut is_negated = false;
        while let Some(word) = words.next() {
            let mut next_value = || words.next().unwrap_or_default();
            let is_match = match word {
                ")" => break,
                "-o" | "-or" => {
                    (any_matched, all_matched) = (any_matched || all_matched, true);
                    continue;
                }
                "!" | "-not" => {
                    is_negated = !is_negated;
                    continue;
                }
                "(" if level < 16 => self.eval_expression(
                    words,
                    level + 1,
                    is_reached && all_matched && !any_matched,
                ),
                "-prune" => {
                    self.is_pruned
                        .set(self.is_pruned.get() || is_reached && all_matched && !any_matched);
                    true
                }
                "-name" | "-iname" => {
                    matches_shell_pattern(next_value(), paths::file_name(self.path))
                }
                "-path" | "-ipath" | "-wholename" => matches_shell_pattern(next_value(), self.path),
                "-type" => next_value().contains(if self.is_directory { 'd' } else { 'f' }),
                "-maxdepth" => {
                    next_value().parse().is_ok_and(|max_depth: usize| self.depth <= max_depth)
                }
                // Approximated by the regex's literal suffix, which covers typical usage.
                "-regex" | "-iregex" => self.path.ends_with(
                    next_value()
                        .trim_end_matches('$')
                        .rsplit(|c: char| !c.is_alphanumeric())
                        .next()
                        .unwrap_or_default(),
                ),
                "-empty" => false,
                _ => !is_negated,
            };
            all_matched &= is_match != std::mem::take(&mut is_negated);
        }

        any_matched || all_matched
    }
}
