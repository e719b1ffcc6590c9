//! Derives a tool call's side effects within a timeout, and finds the first guard violation.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::Duration;

use super::protected_paths::{GuardViolation, ProtectedPaths};
use crate::clients::tool_call::ToolCall;
use crate::shell::interpreter::{analyze_shell_command, try_analyze_simple_command};
use crate::shell::side_effect::{SideEffect, collect_patch_effects, resolve_tool_path};

/// Well below every client's hook timeout, after which the client would allow the call.
const ANALYSIS_TIMEOUT: Duration = Duration::from_millis(1500);
const ANALYSIS_STACK_BYTES: usize = 128 << 20;

/// A tool call's side effects and the first violation among them.
pub struct ToolCallAnalysis {
    pub effects: Vec<SideEffect>,
    pub violation: Option<GuardViolation>,
}

/// Analyzes `call` as if run in `cwd`. The error names the limit that the call exceeds; without
/// limits, even a short command could take hours to analyze.
pub fn analyze_tool_call(
    call: &ToolCall,
    cwd: &Path,
    protected: &ProtectedPaths,
) -> Result<ToolCallAnalysis, String> {
    let build_analysis = |effects: Vec<SideEffect>, protected: &ProtectedPaths| ToolCallAnalysis {
        violation: effects.iter().find_map(|effect| protected.find_violation(effect)),
        effects,
    };
    let analyze = move |call: &ToolCall, cwd: &Path, protected: &ProtectedPaths| {
        Ok(build_analysis(derive_side_effects(call, cwd, protected)?, protected))
    };

    // Most calls are simple enough to analyze without the thread that enforces the timeout.
    match call {
        ToolCall::Write { .. } | ToolCall::Edit { .. } | ToolCall::Remove(_) => {
            return analyze(call, cwd, protected);
        }
        ToolCall::Read(paths) | ToolCall::Unknown(paths) if paths.len() <= 1 => {
            return analyze(call, cwd, protected);
        }
        ToolCall::Shell { command, cwd: shell_cwd } => {
            if let Some(effects) = try_analyze_simple_command(
                command,
                &resolve_shell_cwd(shell_cwd, cwd, protected),
                protected,
            ) {
                return Ok(build_analysis(effects, protected));
            }
        }
        _ => {}
    }

    let (sender, receiver) = mpsc::sync_channel(1);
    let call = call.clone();
    let cwd = cwd.to_owned();
    let protected = protected.clone();
    let worker = thread::Builder::new()
        .stack_size(ANALYSIS_STACK_BYTES)
        .spawn(move || sender.send(analyze(&call, &cwd, &protected)));
    worker.map_err(|error| format!("not examined: {error}"))?;

    receiver.recv_timeout(ANALYSIS_TIMEOUT).map_err(|error| match error {
        RecvTimeoutError::Timeout => "too intricate to examine within the limit of 1.5 seconds",
        RecvTimeoutError::Disconnected => {
            "beyond the shell parser, as a very large number in `N>` or `{1..N}` is"
        }
    })?
}

fn derive_side_effects(
    call: &ToolCall,
    cwd: &Path,
    protected: &ProtectedPaths,
) -> Result<Vec<SideEffect>, String> {
    let resolve = |path: &str| resolve_tool_path(path, cwd, &protected.dirs.home);
    Ok(match call {
        ToolCall::Shell { command, cwd: shell_cwd } => analyze_shell_command(
            command,
            &resolve_shell_cwd(shell_cwd, cwd, protected),
            protected,
        )?,
        ToolCall::Write { path, .. } | ToolCall::Edit { path, .. } => {
            vec![SideEffect::Write(resolve(path))]
        }
        ToolCall::Patch(text) => collect_patch_effects(text, &resolve),
        ToolCall::Remove(path) => vec![SideEffect::Remove(resolve(path))],
        ToolCall::Read(paths) => paths
            .iter()
            .flat_map(|path| {
                [SideEffect::Read(resolve(path)), SideEffect::ReadRecursive(resolve(path))]
            })
            .collect(),
        ToolCall::UnknownWithShell(shell, paths) => [
            derive_side_effects(shell, cwd, protected)?,
            derive_side_effects(&ToolCall::Unknown(paths.clone()), cwd, protected)?,
        ]
        .concat(),
        ToolCall::Unknown(paths) => paths
            .iter()
            .map(|path| SideEffect::Write(resolve(path)))
            .chain([SideEffect::Unknown])
            .collect(),
    })
}

/// Returns the directory in which a shell command starts: `shell_cwd` if given, else `cwd`.
fn resolve_shell_cwd(
    shell_cwd: &Option<String>,
    cwd: &Path,
    protected: &ProtectedPaths,
) -> PathBuf {
    shell_cwd.as_deref().map_or_else(
        || cwd.to_owned(),
        |shell_cwd| resolve_tool_path(shell_cwd, cwd, &protected.dirs.home),
    )
}
