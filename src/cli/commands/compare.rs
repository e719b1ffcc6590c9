//! The `compare` subcommand: prints two worktrees' summaries side by side.

use std::path::Path;

use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_json, print_line};
use crate::error::{Error, Result};
use crate::git::object_id::ObjectId;
use crate::history::diff::DiffSource;
use crate::history::diff::loader::load_diff;
use crate::project::comparison::{WorktreeSummary, summarize_worktree};
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::util::text;
use crate::util::time::format_duration;

/// Compares the two worktrees in `names`. Relative paths are resolved from `start_directory`.
pub fn run_compare_command(
    context: &CommandContext,
    start_directory: &Path,
    names: [&str; 2],
) -> Result<ExitStatus> {
    let mut workspaces = [
        open_named_worktree(context, start_directory, names[0])?,
        open_named_worktree(context, start_directory, names[1])?,
    ];
    // Without `--since`, both worktrees use their merge base as the baseline.
    if context.workspace.overrides.since.is_none()
        && let Some(fork_point) = find_fork_point(&workspaces)
    {
        for workspace in &mut workspaces {
            *workspace = workspace.clone().with_baseline(&fork_point);
        }
    }

    let [a, b] = workspaces.each_ref().map(|workspace| {
        let (snapshot, report) = load_report(workspace);
        let diff = load_diff(
            workspace,
            &snapshot,
            &DiffSource::Since(report.baseline.review.commit.clone()),
        )
        .ok();
        (summarize_worktree(&snapshot, &report, diff.as_ref()), report)
    });

    if context.is_json {
        print_json(&json!({
            "schema": 1,
            "a": {"path": workspaces[0].root(), "summary": a.0, "status": a.1},
            "b": {"path": workspaces[1].root(), "summary": b.0, "status": b.1},
        }));
        return Ok(true);
    }

    let [left, right] = [(&a, names[0]), (&b, names[1])]
        .map(|((summary, report), name)| build_comparison_column(name, summary, report));
    let width = left.iter().map(|(_, value)| value.width()).max().unwrap_or(0);
    for ((label, left), (_, right)) in left.iter().zip(&right) {
        print_line(format!("{label:<14} {left}{}   {right}", " ".repeat(width - left.width())));
    }
    Ok(true)
}

/// Returns the merge base of both `HEAD`s. Returns `None` if the repositories share no commit,
/// in which case each keeps its own baseline.
fn find_fork_point([a, b]: &[Workspace; 2]) -> Option<ObjectId> {
    let resolve_head = |workspace: &Workspace| workspace.git.resolve_commit("HEAD").ok()?;
    let fork_point = a.git.merge_base(&resolve_head(a)?, &resolve_head(b)?).ok()??;
    b.git.resolve_commit(&fork_point.0).ok()?
}

fn build_comparison_column(
    name: &str,
    summary: &WorktreeSummary,
    report: &ProjectReport,
) -> Vec<(&'static str, String)> {
    let format_known =
        |count: Option<usize>| count.map_or("?".to_owned(), |count| count.to_string());
    let mut rows = vec![
        ("", text::escape_control_chars(name).into_owned()),
        (
            "branch",
            text::escape_control_chars(summary.branch.as_deref().unwrap_or("detached"))
                .into_owned(),
        ),
        ("claimed done", format_known(summary.done)),
        ("verified", format_known(summary.verified)),
        ("approved", format_known(summary.approved)),
        ("conditions", format!("{}/5", summary.conditions)),
    ];

    rows.extend(
        report
            .exit_conditions
            .iter()
            .map(|row| (row.id.into_str(), format!("{} {}", row.state.glyph(), row.state))),
    );

    rows.extend([
        ("alert findings", format_known(summary.alerts)),
        ("commits", format_known(summary.commits)),
        ("files", format_known(summary.files)),
        (
            "lines",
            format!(
                "+{} -{}",
                format_known(summary.lines_added),
                format_known(summary.lines_removed)
            ),
        ),
        (
            "time",
            summary
                .seconds
                .map_or("?".to_owned(), |seconds| format_duration(seconds.max(0) as u64 * 1000)),
        ),
        ("tool calls", format_known(summary.tool_calls)),
    ]);
    rows
}

fn open_named_worktree(
    context: &CommandContext,
    start_directory: &Path,
    name: &str,
) -> Result<Workspace> {
    let open_at = |directory: &Path| {
        Workspace::open(
            context.workspace.dirs.clone(),
            directory,
            context.workspace.overrides.clone(),
        )
    };
    let matches_name = |other: &Workspace| {
        other.root().ends_with(name) || ProjectStateLoader::new(other).load().branch() == Some(name)
    };

    let build_not_found_error = || {
        Error::input(
            format!("{name} is no folder, and no worktree has that name or branch"),
            "`git worktree list` shows them.",
        )
    };

    let workspace = match start_directory.join(name) {
        directory
            if directory.join(".git").exists() || directory.is_dir() && name.contains('/') =>
        {
            open_at(&directory)?
        }
        _ => context
            .workspace
            .git
            .list_worktrees()
            .unwrap_or_default()
            .iter()
            .filter_map(|root| open_at(root).ok())
            .find(matches_name)
            .ok_or_else(build_not_found_error)?,
    };
    workspace.require_repository().map(|()| workspace)
}
