//! The reviewer's `note`, `pause`, `resume`, `trust` and `repair` subcommands.

use serde_json::json;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{eprint_line, print_json, print_line};
use crate::cli::prompt::UserPrompter;
use crate::error::{Error, Result};
use crate::guardrails::draft::find_similar_note;
use crate::monitor::messages::operations::{NOTE_SENT_MESSAGE, send_note};
use crate::stamps::ledger::repair::repair_ledger;
use crate::stamps::trust::{list_trusted_teammates, list_untrusted_keys, set_key_trust};
use crate::util::paths::{QUARANTINE_FILE, SIGNERS_FILE};
use crate::util::text;

/// Returns the error in `outcome`, or else prints `message` (an `ok` object under `--json`).
pub fn report_success(
    context: &CommandContext,
    outcome: Result<()>,
    message: &str,
) -> Result<ExitStatus> {
    outcome?;
    if context.is_json {
        print_json(&json!({"schema": 1, "ok": true}))
    } else {
        print_line(message)
    }
    Ok(true)
}

/// Sends `message` to the agent, and suggests a guardrail if a similar note already exists.
pub fn run_note_command(
    context: &CommandContext,
    message: &str,
    location: Option<String>,
) -> Result<ExitStatus> {
    let inbox = context.workspace.load_inbox()?;
    let exit_status = report_success(
        context,
        send_note(&context.workspace, message, location),
        NOTE_SENT_MESSAGE,
    )?;

    if find_similar_note(message, inbox.notes.iter().chain(&inbox.persistent_notes)).is_some() {
        eprint_line("You have said this before. F in the cockpit makes a guardrail of it.");
    }
    Ok(exit_status)
}

/// Trusts or untrusts each key whose name or fingerprint is `key_name`, or every candidate key if
/// it is `None`. Succeeds if the user confirms all of them.
pub fn run_trust_command(
    context: &CommandContext,
    key_name: Option<&str>,
    should_remove: bool,
    should_assume_yes: bool,
) -> Result<ExitStatus> {
    let workspace = &context.workspace;
    let mut keys = if should_remove {
        list_trusted_teammates(workspace)?
    } else {
        list_untrusted_keys(workspace)?
    };
    keys.retain(|key| {
        key_name.is_none_or(|key_name| key.name == key_name || key.fingerprint == key_name)
    });
    if let Some(key_name) = key_name.filter(|_| keys.is_empty()) {
        return Err(Error::input(
            format!(
                "no {} key is named {key_name}",
                if should_remove { "trusted" } else { "untrusted" }
            ),
            format!("`countersign trust` goes through the keys in {}.", SIGNERS_FILE),
        ));
    }

    let mut changed_count = 0;
    for key in &keys {
        eprint_line(format!("{} {}", key.name, key.fingerprint));
        let question = if should_remove {
            "Stop trusting this key?"
        } else {
            "Anyone who can commit can list a key. Has its owner confirmed this fingerprint?"
        };

        if (UserPrompter { should_assume_yes }).confirm(question, false)? {
            set_key_trust(workspace, key, !should_remove)?;
            changed_count += 1;
        }
    }

    let message = format!(
        "{} {} in this repository.",
        text::format_count(changed_count, "key"),
        if should_remove { "no longer trusted" } else { "newly trusted" }
    );
    report_success(context, Ok(()), &message).map(|_| changed_count == keys.len())
}

/// Repairs the ledger after confirmation. Succeeds unless it has records in a newer format.
pub fn run_repair_command(context: &CommandContext, should_assume_yes: bool) -> Result<ExitStatus> {
    // Do a dry run first, so that the user confirms the exact changes.
    let plan = repair_ledger(&context.workspace, false)?;
    let steps = [
        (
            plan.restored_count,
            format!("bring back {}", text::format_count(plan.restored_count, "stamp")),
        ),
        (
            plan.conflict_marker_count,
            format!(
                "remove {}, keeping both sides",
                text::format_count(plan.conflict_marker_count, "conflict marker")
            ),
        ),
        (
            plan.quarantined_count,
            format!(
                "move {} to {}; a teammate's come back after `countersign trust` and another \
                 repair",
                text::format_count(plan.quarantined_count, "bad line"),
                QUARANTINE_FILE
            ),
        ),
        (plan.files.len(), format!("write {}", plan.files.join(", "))),
    ];
    let steps: Vec<String> =
        steps.into_iter().filter(|(count, _)| *count > 0).map(|(_, step)| step).collect();

    if !steps.is_empty() {
        for step in steps.iter() {
            eprint_line(format!("  {step}"));
        }
        UserPrompter { should_assume_yes }.confirm_or_abort("Repair the ledger?")?;
        repair_ledger(&context.workspace, true)?;
    }

    if plan.newer_format_count > 0 {
        eprint_line(format!(
            "{} in a newer format stayed: upgrade countersign.",
            text::format_count(plan.newer_format_count, "record")
        ));
    }

    if context.is_json {
        print_json(&json!({"schema": 1, "repair": plan}))
    } else {
        print_line(if steps.is_empty() {
            "Nothing to repair."
        } else {
            "Repaired. Commit .countersign/."
        })
    }
    Ok(plan.newer_format_count == 0)
}
