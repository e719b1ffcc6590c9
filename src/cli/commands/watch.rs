//! The `watch` subcommand: prints a JSON line for each notification.

use std::io::Write;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::eprint_line;
use crate::error::Result;
use crate::evaluator::background_queue::EvaluationQueue;
use crate::monitor::notifications::delivery::{NotificationHistory, Notifier};
use crate::tui::io::hangup::exit_on_hangup;
use crate::tui::io::live_loader::watch_reports;
use crate::tui::settings::preferences::load_notify_command;

/// Runs until the process is terminated, its terminal hangs up, or stdout is closed.
pub fn run_watch_command(context: &CommandContext) -> Result<ExitStatus> {
    let workspace = &context.workspace;
    workspace.require_repository()?;
    exit_on_hangup();

    let print_error = |message: String| eprint_line(format!("countersign: {message}"));
    let command = load_notify_command(&workspace.dirs)?;
    let notifier = command.map(|command| Notifier::new(workspace, command, print_error));

    let mut history = NotificationHistory::default();
    let mut evaluation_queue = EvaluationQueue::new(workspace, |outcome| {
        eprint_line(format!("countersign: {}", outcome.unwrap_or_else(|error| error.to_string())))
    });
    watch_reports(workspace, |snapshot, report| {
        evaluation_queue.enqueue(EvaluationQueue::find_due(snapshot, report));
        let update = history.update(snapshot, report);
        let notifications = [update.preexisting, update.added].concat();
        if let Some(notifier) = &notifier {
            notifier.send(&notifications, update.resolved_keys);
        }
        notifications.iter().all(|notification| {
            writeln!(std::io::stdout(), "{}", notification.to_json_line()).is_ok()
        })
    });
    Ok(true)
}
