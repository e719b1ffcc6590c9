//! The `guardrails` subcommand: backtests the configured guardrails, or drafts a new one.

use std::io::IsTerminal;

use serde_json::{Value, json};

use super::evaluate::announce_evaluator;
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{eprint_line, print_json, print_line, print_lines};
use crate::cli::prompt::UserPrompter;
use crate::error::{Error, Result};
use crate::evaluator::guardrail::{GeneratedGuardrail, generate_guardrail};
use crate::guardrails::backtest::{GuardrailReport, add_guardrail, backtest_all_guardrails};
use crate::guardrails::config::format_guardrail_toml;
use crate::guardrails::rule::{BacktestResult, Guardrail};
use crate::util::paths::CONFIG_FILE;
use crate::util::text;

const MAX_PRINTED_EXAMPLES: usize = 3;

/// Backtests every guardrail and prints the results.
pub fn run_guardrails_command(context: &CommandContext) -> Result<ExitStatus> {
    let (reports, skipped_paths) = backtest_all_guardrails(&context.workspace)?;

    if context.is_json {
        let entries: Vec<Value> = reports.iter().map(serialize_backtest).collect();
        print_json(&json!({"schema": 1, "guardrails": entries, "not_examined": skipped_paths}));
        return Ok(true);
    }

    if reports.is_empty() {
        print_line(format!(
            "{} has no guardrail. Press F in the cockpit to draft one.",
            CONFIG_FILE
        ));
    }
    for GuardrailReport { guardrail, backtest, trigger_count, is_accepted } in &reports {
        let (kind, value) = guardrail.rule.as_config_entry();
        let acceptance_suffix = if *is_accepted { "" } else { "  (not accepted, so not enforced)" };

        print_line(format!("{}  {kind} {value}{acceptance_suffix}", guardrail.name));
        print_backtest(guardrail, backtest);
        if guardrail.check_step().is_none() {
            print_line(format!("  {} by the hook", text::format_count(*trigger_count, "denial")));
        }
    }
    if !skipped_paths.is_empty() {
        print_line(format!("Not searched: {}", text::join_truncated(&skipped_paths, 5)));
    }
    Ok(true)
}

/// Drafts a guardrail from `remark`. A model generates the draft, so adding it requires
/// interactive confirmation; no flag can skip the prompt.
pub fn run_guardrail_draft_command(context: &CommandContext, remark: &str) -> Result<ExitStatus> {
    if remark.trim().is_empty() {
        return Err(Error::input("a draft needs a remark", "Say what should never happen again."));
    }
    context.workspace.require_repository()?;
    announce_evaluator(&context.workspace)?;

    let GeneratedGuardrail { draft, guardrail, backtest, examples, attempt_count } =
        generate_guardrail(&context.workspace, remark)?;
    let table = format_guardrail_toml(&draft);
    if context.is_json {
        let match_count = backtest.match_count;
        let commit_count = backtest.commits.len();
        print_json(&json!({
            "schema": 1, "toml": table, "examples": examples, "rounds": attempt_count,
            "existing": match_count, "commits": commit_count,
        }));
        return Ok(true);
    }

    print_lines(&table);
    let bad_count = examples.bad.len();
    let good_count = examples.good.len();
    eprint_line(format!(
        "In round {attempt_count} it matched its {bad_count} bad lines, and none of its {good_count} good ones."
    ));
    eprint_line(backtest.format_summary(&guardrail));

    if std::io::stdin().is_terminal()
        && (UserPrompter { should_assume_yes: false }).confirm("Add it, and accept it?", false)?
    {
        add_guardrail(&context.workspace, &draft)?;
        eprint_line("It is in force. Commit the config.");
    }
    Ok(true)
}

fn print_backtest(guardrail: &Guardrail, backtest: &BacktestResult) {
    print_line(format!("  {}", backtest.format_summary(guardrail)));
    for violation in backtest.examples.iter().take(MAX_PRINTED_EXAMPLES) {
        print_line(format!("    {}  {}", violation.format_location(), violation.text));
    }
}

fn serialize_backtest(
    GuardrailReport { guardrail, backtest, trigger_count, is_accepted }: &GuardrailReport,
) -> Value {
    json!({
        "name": guardrail.name,
        "kind": guardrail.rule.as_config_entry().0,
        "accepted": is_accepted,
        "existing": backtest.match_count,
        "commits": backtest.commits.len(),
        "fired": trigger_count,
        "examples": backtest.examples,
    })
}
