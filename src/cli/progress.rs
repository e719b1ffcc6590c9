//! Runs a project's checks and prints their progress to stderr.

use super::context::CommandContext;
use super::output::eprint_line;
use crate::checks::definition::CheckOutcome;
use crate::checks::execution::ProgressEvent;
use crate::checks::runner::CheckRunner;
use crate::process::job::CancellationToken;
use crate::util::time::format_duration;

/// The number of trailing output lines printed for a failed command.
const MAX_FAILURE_OUTPUT_LINES: usize = 40;

/// Calls `operation` with a runner that prints each command, and the tail of the output of each
/// command that fails.
pub fn run_with_progress<T>(
    context: &CommandContext,
    initiator: &'static str,
    operation: impl FnOnce(&mut CheckRunner) -> T,
) -> T {
    operation(&mut CheckRunner {
        workspace: &context.workspace,
        initiator,
        cancel: CancellationToken::default(),
        on_progress: &mut print_progress,
    })
}

fn print_progress(event: ProgressEvent) {
    match event {
        ProgressEvent::Started(check, step) => {
            eprint_line(format!("{}: $ {}", check.name(), step.to_display_string()))
        }
        ProgressEvent::Output(_) | ProgressEvent::ResultStored | ProgressEvent::Evaluating(_) => {}
        ProgressEvent::Proving { id, number, total } => {
            eprint_line(format!("proving {id} ({number} of {total})"))
        }
        ProgressEvent::Bisecting(commit) => {
            eprint_line(format!("trying {} {}", commit.id.short(), commit.subject))
        }
        ProgressEvent::Finished(check, result) => {
            let lines: Vec<&str> =
                result.output.lines().filter(|_| result.outcome != CheckOutcome::Pass).collect();
            for line in &lines[lines.len().saturating_sub(MAX_FAILURE_OUTPUT_LINES)..] {
                eprint_line(format!("  | {line}"));
            }

            eprint_line(format!(
                "{}: {} in {} ({})",
                check.name(),
                result.outcome,
                format_duration(result.duration_millis),
                result.detail
            ));
        }
    }
}
