//! The `next` subcommand: selects the feature that the agent should work on.

use serde_json::json;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{eprint_line, print_json, print_line, print_lines};
use crate::error::Result;
use crate::hook::startup_context::format_feature_for_agent;
use crate::monitor::journal::{JournalEvent, JournalEventKind};
use crate::project::state_loader::ProjectStateLoader;
use crate::util::text::quote_shell_word;
use crate::workflow::board::{NextFeature, build_board};
use crate::workflow::limit_enforcement::enforce_limits_with_state;
use crate::workflow::next_feature::find_loop_stop_reason;

/// Prints the active or next ready feature. Succeeds if the agent can work on it now.
pub fn run_next_command(context: &CommandContext) -> Result<ExitStatus> {
    let mut loader = ProjectStateLoader::new(&context.workspace);
    let mut state = loader.load();
    state.list.require_list()?;

    let block_messages = enforce_limits_with_state(&context.workspace, &state)?;
    if !block_messages.is_empty() {
        block_messages.iter().for_each(eprint_line);
        state = loader.load();
    }
    let Some(board) = build_board(&state, None, None) else { return Ok(false) };
    let (selection_state, index, reason) = match &board.next {
        NextFeature::Active(index) => ("active", Some(*index), None),
        NextFeature::Ready(index) => ("ready", Some(*index), None),
        NextFeature::AllDone => ("all-done", None, Some("every feature is claimed done")),
        NextFeature::NoneReady(explanation) => ("nothing-ready", None, Some(explanation.as_str())),
    };
    let selected = index.and_then(|index| board.get(index));

    // Report now what would later deny the work, together with its fix.
    let stop_reason = find_loop_stop_reason(&state, &board);
    let can_proceed = selected.is_some() && stop_reason.is_none();
    // The event counts loop iterations without progress. Before `init`, no file is created.
    let is_supervised = state.setup.is_some() || !state.current_worktree.journal.is_empty();
    if let Some((feature, _)) = selected.filter(|_| can_proceed && is_supervised) {
        let event = JournalEventKind::FeatureSelected {
            feature: feature.id.clone(),
            commit: state.head().cloned(),
        };
        context.workspace.local_store.append_journal_event(&JournalEvent::from_subcommand(event));
    }

    if context.is_json {
        let feature = selected.map(|(feature, status)| {
            json!({
                "id": feature.id,
                "title": feature.title(),
                "steps": feature.criteria.steps,
                "command": status.check.as_ref().map(|check| check.to_display_string()),
            })
        });
        print_json(&json!({
            "schema": 1,
            "state": selection_state,
            "id": selected.map(|(feature, _)| &feature.id),
            "feature": feature,
            "reason": reason,
            "first": stop_reason,
        }));
    } else if let Some((feature, status)) = selected {
        print_lines(format_feature_for_agent(feature, status));
        if let Some(changes) = status.requested_changes() {
            print_lines(format!("  the reviewer asked for changes: {changes}"));
        }
        let id = quote_shell_word(&feature.id);
        print_line(match stop_reason {
            Some(hint) => format!(
                "It cannot {} yet. {hint}",
                if selection_state == "active" { "go on" } else { "start" }
            ),
            None if feature.is_done_but_unmarked() => {
                format!("Its subtasks are all ticked. Finish it with `countersign verify {id}`.")
            }
            None if selection_state == "active" => {
                format!("It is active. Finish it with `countersign verify {id}`.")
            }
            None => format!("Take it with `countersign start {id}`."),
        });
    } else {
        let hint = if board.next == NextFeature::AllDone {
            ""
        } else {
            " Take one up with `countersign start ID`, or ask: `countersign ask plan -m TEXT`."
        };
        print_line(format!("Nothing is ready: {}.{hint}", reason.unwrap_or_default()));
    }

    Ok(can_proceed)
}
