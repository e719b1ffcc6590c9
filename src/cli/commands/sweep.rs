//! The `sweep` subcommand: lists leftovers, moves them to the trash, or restores them.

use serde_json::json;

use super::audit::require_review_history;
use crate::audit::leftovers::sweep::{restore_swept_files, sweep_leftovers};
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_json, print_line};
use crate::error::Result;
use crate::project::loader::load_report;
use crate::util::text;

fn run_sweep_restore(context: &CommandContext) -> Result<ExitStatus> {
    let (restored, conflicting_paths) = restore_swept_files(&context.workspace)?;
    if context.is_json {
        print_json(&json!({"schema": 1, "restored": restored, "kept": conflicting_paths}));
        return Ok(conflicting_paths.is_empty());
    }

    for path in &restored {
        print_line(format!("restored {path}"));
    }
    for path in &conflicting_paths {
        print_line(format!("left in the trash, because its place is taken: {path}"));
    }
    print_line(format!("{} restored.", text::format_count(restored.len(), "file")));
    Ok(conflicting_paths.is_empty())
}

/// Lists the leftovers. `should_apply` moves the untracked ones to the trash, and `should_restore`
/// moves them back.
pub fn run_sweep_command(
    context: &CommandContext,
    should_apply: bool,
    should_restore: bool,
) -> Result<ExitStatus> {
    if should_restore {
        return run_sweep_restore(context);
    }

    let (snapshot, report) = load_report(&context.workspace);
    require_review_history(&snapshot)?;
    let moved = if should_apply {
        sweep_leftovers(&context.workspace, &report.leftovers)?
    } else {
        Vec::new()
    };
    if let Some(read_error) = snapshot.first_scan_error().filter(|_| report.leftovers.is_empty()) {
        return Err(read_error.clone().into());
    }
    if context.is_json {
        print_json(&json!({"schema": 1, "litter": report.leftovers, "moved": moved}));
        return Ok(true);
    }

    for leftover in &report.leftovers {
        let label = if !leftover.sweepable {
            "by hand"
        } else if should_apply {
            "moved"
        } else {
            "movable"
        };

        print_line(
            format!(
                "{label:<8} {:<18} {} {}",
                leftover.kind,
                leftover.format_location(),
                leftover.text.as_deref().unwrap_or_default()
            )
            .trim_end(),
        );
    }

    print_line(match () {
        () if report.leftovers.is_empty() => "No litter since the review baseline.",
        () if !moved.is_empty() => "`countersign sweep --restore` brings back what was moved.",
        () if report.leftovers.iter().any(|leftover| leftover.sweepable) => {
            "`countersign sweep --apply` moves what is movable to a trash."
        }
        () => "Nothing here can be moved: tracked files are never touched.",
    });
    Ok(true)
}
