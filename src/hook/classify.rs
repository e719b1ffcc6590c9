//! Classifies tool calls, so that the journal stores neither their commands nor their content.

use std::path::{Component, Path};

use crate::clients::tool_call::ToolCall;
use crate::fs::resolve_path;
use crate::guard::subcommand::{Subcommand, parse_subcommand};
use crate::monitor::journal::{ToolCallCategory, ToolCallKind, ToolCallSummary};
use crate::shell::side_effect::SideEffect;
use crate::store::local::HookCache;
use crate::util::{paths, text};

const TEST_RUNNER_PROGRAMS: &[&str] =
    &["pytest", "jest", "vitest", "mocha", "rspec", "phpunit", "ctest", "tox"];

/// Returns the distinct categories of `effects`, in order of first occurrence.
pub fn categorize_tool_call(
    effects: &[SideEffect],
    cache: &HookCache,
    root: &Path,
) -> Vec<ToolCallCategory> {
    let has_same_name = |path: &Path, known_path: &String| {
        paths::file_name(known_path) == path.file_name().unwrap_or_default()
    };
    let mut categories = Vec::new();

    for effect in effects {
        let effect_categories: &[ToolCallCategory] = match effect {
            SideEffect::Read(path) | SideEffect::ReadRecursive(path)
                if cache.log_paths.iter().any(|log| has_same_name(path, log)) =>
            {
                &[ToolCallCategory::ReadLog]
            }
            SideEffect::Read(path) | SideEffect::ReadRecursive(path)
                if cache.list_path.iter().any(|list| has_same_name(path, list)) =>
            {
                &[ToolCallCategory::ReadList]
            }
            SideEffect::OpaqueScript(code)
                if cache.list_path.iter().any(|list| code.contains(paths::file_name(list))) =>
            {
                &[ToolCallCategory::ReadList]
            }
            SideEffect::Write(path)
                if cache.list_path.iter().any(|list| has_same_name(path, list))
                    && (path.starts_with(root) || resolve_path(path).starts_with(root)) =>
            {
                &[ToolCallCategory::Edit, ToolCallCategory::MayFinishFeature]
            }
            SideEffect::Write(path) | SideEffect::Remove(path) if path.starts_with(root) => {
                let may_leave_root =
                    path.components().any(|component| component == Component::ParentDir);
                if may_leave_root {
                    &[ToolCallCategory::Edit, ToolCallCategory::MayWrite]
                } else {
                    &[ToolCallCategory::Edit]
                }
            }
            // An unknown path, or one that contains a symlink, may still resolve into the project.
            SideEffect::Write(_) | SideEffect::Remove(_) | SideEffect::Unknown => {
                &[ToolCallCategory::MayWrite]
            }
            SideEffect::Background => &[ToolCallCategory::Background],
            SideEffect::Execute(argv) => categorize_command(argv, cache),
            _ => &[],
        };
        categories.extend(
            effect_categories
                .iter()
                .filter(|category| !categories.contains(*category))
                .copied()
                .collect::<Vec<_>>(),
        );
    }

    categories
}

/// Summarizes `call` as a path, a program or the tool's name. For a shell command, only the
/// program name is recorded.
pub fn summarize_tool_call(
    tool: &str,
    call: &ToolCall,
    effects: &[SideEffect],
    categories: &[ToolCallCategory],
    root: &Path,
) -> ToolCallSummary {
    let first_path = effects.iter().find_map(|effect| match effect {
        SideEffect::Read(path) | SideEffect::Write(path) | SideEffect::Remove(path) => Some(path),
        _ => None,
    });
    let display_path = first_path.and_then(|path| {
        let relative_path =
            path.strip_prefix(root).ok().filter(|relative| relative.file_name().is_some());
        Some(text::truncate_chars(
            &relative_path.or(path.file_name().map(Path::new))?.to_string_lossy(),
            120,
        ))
    });

    let (kind, name) = match (call, display_path) {
        (ToolCall::Shell { .. }, _) => {
            let kind = if categories.contains(&ToolCallCategory::Smoke)
                && !categories.contains(&ToolCallCategory::Startup)
            {
                ToolCallKind::Test
            } else {
                ToolCallKind::Run
            };
            (kind, find_main_program(effects).unwrap_or("a command").to_owned())
        }
        (ToolCall::Read(_), Some(path)) => (ToolCallKind::Read, path),
        (
            ToolCall::Write { .. }
            | ToolCall::Edit { .. }
            | ToolCall::Patch(_)
            | ToolCall::Remove(_),
            Some(path),
        ) => (ToolCallKind::Edit, path),
        _ => (ToolCallKind::Run, tool.to_owned()),
    };
    ToolCallSummary { kind, name }
}

fn find_main_program(effects: &[SideEffect]) -> Option<&str> {
    const PREAMBLE_PROGRAMS: &[&str] =
        &["cd", "export", "set", "source", ".", "echo", "printf", "mkdir", "sleep"];

    let programs = effects.iter().filter_map(|effect| match effect {
        SideEffect::Execute(argv) => Some(paths::file_name(argv.first()?)),
        _ => None,
    });
    programs
        .filter(|word| is_program_name(word))
        .min_by_key(|name| PREAMBLE_PROGRAMS.contains(name))
}

/// Returns whether `word` looks like a program name. Any other word may be a pasted secret.
fn is_program_name(word: &str) -> bool {
    const MAX_PROGRAM_NAME_BYTES: usize = 24;

    let is_plain = |character: char| {
        character.is_ascii_lowercase() || character.is_ascii_digit() || "._-+".contains(character)
    };
    (1..=MAX_PROGRAM_NAME_BYTES).contains(&word.len())
        && word.chars().all(is_plain)
        && word.matches(char::is_numeric).count() <= 4
}

/// Returns whether the command `line` runs one of `commands`.
fn matches_any_command(line: &str, commands: &[String]) -> bool {
    commands.iter().any(|command| {
        line.starts_with(command.as_str())
            || line.trim_start_matches("bash ").trim_start_matches("sh ").trim_start_matches("./")
                == command.trim_start_matches("bash ").trim_start_matches("./")
    })
}

fn categorize_command(argv: &[String], cache: &HookCache) -> &'static [ToolCallCategory] {
    let Some((program, arguments)) = argv.split_first() else { return &[] };

    let has_any_argument =
        |candidates: &[&str]| arguments.iter().any(|word| candidates.contains(&word.as_str()));
    let line = argv.join(" ");

    match (paths::file_name(program), parse_subcommand(arguments)) {
        ("countersign", Subcommand::Named("status" | "next")) => &[ToolCallCategory::ReadList],
        ("countersign", Subcommand::Named("check")) => {
            &[ToolCallCategory::Startup, ToolCallCategory::Smoke]
        }
        ("countersign", Subcommand::Named("verify")) => &[ToolCallCategory::MayFinishFeature],
        ("git", _) if has_any_argument(&["log", "show", "reflog", "shortlog"]) => {
            &[ToolCallCategory::ReadHistory]
        }
        _ if matches_any_command(&line, &cache.startup_commands) => &[ToolCallCategory::Startup],
        _ if matches_any_command(&line, &cache.test_commands) => &[ToolCallCategory::Smoke],
        (name, _) if TEST_RUNNER_PROGRAMS.contains(&name) => &[ToolCallCategory::Smoke],
        (
            "cargo" | "go" | "npm" | "pnpm" | "yarn" | "bun" | "make" | "just" | "mvn" | "gradle"
            | "python" | "python3",
            _,
        ) if has_any_argument(&["test", "nextest", "pytest", "unittest"]) => {
            &[ToolCallCategory::Smoke]
        }
        _ => &[],
    }
}
