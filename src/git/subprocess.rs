//! Runs git as a subprocess, overriding repository settings that could falsify its output.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use super::object_id::ObjectId;
use crate::error::{Error, Result};
use crate::util::text;

const CONFIG_OVERRIDES: &[&str] = &[
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.quotePath=false",
    "core.safecrlf=false",
    "log.showSignature=false",
    "log.follow=false",
    "log.showRoot=true",
    "diff.relative=false",
    "color.ui=false",
];

/// Git sets these for its hooks, where they would select another repository or index.
const REMOVED_VARIABLES: &[&str] =
    &["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_EXTERNAL_DIFF"];

/// Runs git commands in one work tree.
#[derive(Clone, Debug)]
pub struct Git {
    pub(super) root: PathBuf,
}

impl Git {
    /// Creates a runner for the work tree at `root`.
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// Builds a git command for `args`, with the config overrides and piped standard streams.
    pub(super) fn build_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");

        // Use `-C`: with `current_dir`, a static binary would fork, stalling its other threads.
        command.arg("-C").arg(&self.root).args([
            "--no-optional-locks",
            "--no-replace-objects",
            "--literal-pathspecs",
            "--work-tree=.",
        ]);

        command.args(CONFIG_OVERRIDES.iter().flat_map(|setting| ["-c", setting])).args(args);
        command.env("LC_ALL", "C").env("GIT_NO_LAZY_FETCH", "1").env("GIT_TERMINAL_PROMPT", "0");
        for name in REMOVED_VARIABLES {
            command.env_remove(name);
        }

        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs git with `input` on stdin and returns its stdout.
    pub(super) fn run_for_bytes(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        Ok(self.wait_for_success(self.spawn(args)?, args, input)?.stdout)
    }

    /// Starts git with `args`.
    pub(super) fn spawn(&self, args: &[&str]) -> Result<Child> {
        self.build_command(args).spawn().map_err(build_spawn_error)
    }

    /// Writes `input` to `child` and waits for it. `args` is used only in the error message.
    pub(super) fn wait_for_success(
        &self,
        child: Child,
        args: &[&str],
        input: &[u8],
    ) -> Result<Output> {
        let output = wait_with_input(child, input)?;
        if output.status.success() { Ok(output) } else { Err(self.build_error(args, &output)) }
    }

    /// Runs git and returns its stdout without trailing newlines.
    pub(super) fn run_for_text(&self, args: &[&str]) -> Result<String> {
        Ok(decode_output(&self.run_for_bytes(args, &[])?))
    }

    /// Runs a query for which exit code 1 means "not found", and returns `None` in that case.
    pub(super) fn run_optional(&self, args: &[&str]) -> Result<Option<String>> {
        let output = wait_with_input(self.spawn(args)?, &[])?;
        match output.status.code() {
            Some(0) => Ok(Some(decode_output(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(self.build_error(args, &output)),
        }
    }

    /// Resolves the revision `name` to a commit id, or returns `None` if there is no such commit.
    pub fn resolve_commit(&self, name: &str) -> Result<Option<ObjectId>> {
        let commit = format!("{name}^{{commit}}");
        Ok(self
            .run_optional(&["rev-parse", "--verify", "-q", "--end-of-options", &commit])?
            .map(ObjectId))
    }

    fn build_error(&self, args: &[&str], output: &Output) -> Error {
        let stderr = String::from_utf8_lossy(&output.stderr);
        if stderr.contains("dubious ownership") || stderr.contains("safe.directory") {
            let root = text::quote_shell_word(&self.root.to_string_lossy());
            return Error::input(
                "git refuses this repository because another user owns it (safe.directory)",
                format!("If you trust it, run: git config --global --add safe.directory {root}"),
            );
        }

        let fatal = stderr.lines().find_map(|line| line.strip_prefix("fatal: "));
        let reason = fatal.or(stderr.lines().next()).unwrap_or("it failed");
        let fix = if stderr.contains("promisor") || stderr.contains("lazy fetching") {
            "This clone lacks part of its history. Use a full clone, or run `git fetch --refetch \
             --no-filter`."
        } else {
            "Run `git status` and `git fsck` to see what git needs."
        };
        Error::input(format!("git {}: {reason}", args.first().unwrap_or(&"")), fix)
    }
}

fn wait_with_input(mut child: Child, input: &[u8]) -> Result<Output> {
    let stdin = child.stdin.take().filter(|_| !input.is_empty());
    let output = std::thread::scope(|scope| {
        // Write on a separate thread, because large input and output could otherwise deadlock.
        if let Some(mut stdin) = stdin {
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output()
    });
    output.map_err(build_spawn_error)
}

fn decode_output(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

/// Converts an error from spawning or waiting for git.
pub(super) fn build_spawn_error(error: std::io::Error) -> Error {
    Error::input(format!("cannot run git: {error}"), "Install git and put it on PATH.")
}
