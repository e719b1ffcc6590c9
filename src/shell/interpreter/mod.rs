//! An abstract interpreter that predicts a shell command's side effects without running it.

mod builtins;
mod conditions;
mod expand;
mod files;
mod find;
mod git;
mod grep;
mod heredoc;
mod listing;
mod programs;
mod statements;
mod tables;
mod wrappers;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use self::heredoc::HeredocBodies;
use super::side_effect::{SideEffect, UNKNOWN_VALUE, resolve_tool_path};
use crate::guard::protected_paths::ProtectedPaths;

const MAX_COMMAND_KILOBYTES: usize = 256;
const MAX_NESTING_DEPTH: usize = 40;
const MAX_STEPS: usize = 50_000;
const MAX_FAST_PATH_STEPS: usize = 32;
const MAX_FAST_PATH_EFFECTS: usize = 200;
/// Constructs that turn output into arguments. Listings are computed only if one is present.
const OUTPUT_CONSUMERS: &[&str] = &["xargs", "parallel", "$(", "`", "read "];

/// Returns the side effects of running `command` in `cwd`, or an error if it exceeds a limit.
/// The parser recurses and backtracks, so the caller must provide a large stack and a timeout.
pub fn analyze_shell_command(
    command: &str,
    cwd: &Path,
    protected_paths: &ProtectedPaths,
) -> Result<Vec<SideEffect>, String> {
    if command.len() > MAX_COMMAND_KILOBYTES << 10 {
        return Err(format!(
            "longer than the limit of {MAX_COMMAND_KILOBYTES} KB for a shell command"
        ));
    }
    interpret_command(command, cwd, protected_paths, false)
}

/// Returns the side effects of `command` if it qualifies for the fast path: it is short, has no
/// expansions or compound commands, and takes at most `MAX_FAST_PATH_STEPS` steps.
pub fn try_analyze_simple_command(
    command: &str,
    cwd: &Path,
    protected_paths: &ProtectedPaths,
) -> Option<Vec<SideEffect>> {
    const NESTING_KEYWORDS: [&str; 8] =
        ["if", "for", "while", "until", "select", "case", "function", "coproc"];
    let is_simple = command.len() < 600
        && !command.contains(['(', ')', '{', '[', '$', '`', '*', '?'])
        && !command
            .split(|c: char| !c.is_ascii_alphabetic())
            .any(|word| NESTING_KEYWORDS.contains(&word));
    let effects =
        is_simple.then(|| interpret_command(command, cwd, protected_paths, true).ok())??;
    (effects.len() <= MAX_FAST_PATH_EFFECTS).then_some(effects)
}

fn interpret_command(
    command: &str,
    cwd: &Path,
    protected_paths: &ProtectedPaths,
    is_fast_path: bool,
) -> Result<Vec<SideEffect>, String> {
    let scope = ShellScope {
        possible_cwds: vec![cwd.to_owned()],
        previous_cwds: Vec::new(),
        variables: HashMap::new(),
    };
    let mut shell = ShellInterpreter {
        protected_paths,
        scope,
        functions: HashMap::new(),
        heredocs: HeredocBodies::default(),
        can_consume_output: OUTPUT_CONSUMERS.iter().any(|marker| command.contains(marker)),
        effects: Vec::new(),
        depth: 0,
        step_count: 0,
        is_fast_path,
        limit_error: None,
    };

    shell.eval_script(command, None);
    shell.limit_error.map_or(Ok(shell.effects), Err)
}

/// The state that a subshell copies from its parent.
#[derive(Clone)]
struct ShellScope {
    /// The candidate working directories. There are several after a `cd` that may fail.
    possible_cwds: Vec<PathBuf>,
    previous_cwds: Vec<PathBuf>,
    variables: HashMap<String, String>,
}

/// A command's standard output, or `None` if it cannot be predicted.
type PredictedOutput = Option<String>;

struct ShellInterpreter<'a> {
    protected_paths: &'a ProtectedPaths,
    scope: ShellScope,
    functions: HashMap<String, brush_parser::ast::CompoundCommand>,
    heredocs: HeredocBodies,
    /// Whether the command can turn a program's output into arguments.
    can_consume_output: bool,
    effects: Vec<SideEffect>,
    depth: usize,
    step_count: usize,
    /// Whether to abort after `MAX_FAST_PATH_STEPS` steps or at a nested script.
    is_fast_path: bool,
    limit_error: Option<String>,
}

impl ShellInterpreter<'_> {
    /// Calls `evaluate` one level deeper, unless the depth or step limit is exceeded.
    fn run_nested(
        &mut self,
        evaluate: impl FnOnce(&mut Self) -> PredictedOutput,
    ) -> PredictedOutput {
        self.step_count += 1;
        if self.depth >= 2 * MAX_NESTING_DEPTH {
            self.set_depth_error();
        } else if self.step_count > if self.is_fast_path { MAX_FAST_PATH_STEPS } else { MAX_STEPS }
        {
            self.limit_error =
                Some(format!("past the limit of {MAX_STEPS} steps for a shell command"));
        }

        if self.limit_error.is_some() {
            return None;
        }
        self.depth += 1;
        let output = evaluate(self);
        self.depth -= 1;
        output
    }

    fn set_depth_error(&mut self) {
        self.limit_error = Some(format!(
            "nested deeper than the limit of {MAX_NESTING_DEPTH} levels for a shell command"
        ));
    }

    fn run_in_subshell(
        &mut self,
        evaluate: impl FnOnce(&mut Self) -> PredictedOutput,
    ) -> PredictedOutput {
        let outer_scope = self.scope.clone();
        let output = evaluate(self);
        self.scope = outer_scope;
        output
    }

    fn resolve_paths(&self, word: &str) -> Vec<PathBuf> {
        // A path with an unknown prefix could be anywhere, so only its known components count.
        let word =
            if word.starts_with(UNKNOWN_VALUE) { format!("/{word}") } else { word.to_owned() };
        self.scope
            .possible_cwds
            .iter()
            .map(|directory| resolve_tool_path(&word, directory, &self.protected_paths.dirs.home))
            .collect()
    }

    fn record_effects(&mut self, effect: fn(PathBuf) -> SideEffect, words: &[&str]) {
        for word in words {
            self.record_effect(effect, word);
        }
    }

    fn record_effect(&mut self, effect: fn(PathBuf) -> SideEffect, word: &str) {
        if !word.is_empty()
            && word != "-"
            && !["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty"].contains(&word)
        {
            self.effects.extend(self.resolve_paths(word).into_iter().map(effect));
        }
    }
}
