//! The `status` and `check` subcommands.

use crate::checks::definition::CheckGroup;
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_conditions, print_json, print_line};
use crate::cli::progress::run_with_progress;
use crate::error::{Error, Result};
use crate::history::baseline::Baselines;
use crate::plan::feature::FeatureState;
use crate::project::loader::load_report;
use crate::project::report::{ProjectReport, StampCounts};
use crate::project::state_loader::ProjectStateLoader;
use crate::proof::evidence::Proof;
use crate::util::paths::CONFIG_FILE;
use crate::util::read_error::ReadErrorKind;
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::workflow::board::{Board, FeatureStatus};
use crate::workflow::conditions::condition::{
    Condition, format_satisfied_ratio, list_group_checks,
};

const PROOF_COLUMN_WIDTH: usize = 12;

/// Prints the project report in full, as one line, or as JSON. Runs no project command.
pub fn run_status_command(context: &CommandContext, is_single_line: bool) -> Result<ExitStatus> {
    let (snapshot, report) = load_report(&context.workspace);
    match (context.is_json, is_single_line) {
        (true, _) => print_json(&report),
        (_, true) => print_line(format_status_line(&report)),
        _ => {
            print_agents(&report, snapshot.clock.now);
            print_full_status(&report);
        }
    }
    Ok(true)
}

/// Runs the checks in `group` and prints its conditions. Succeeds if all are satisfied.
pub fn run_check_command(context: &CommandContext, group: CheckGroup) -> Result<ExitStatus> {
    context.workspace.require_repository()?;
    let state = ProjectStateLoader::new(&context.workspace).load();
    if let Some(config_error) = state.settings.fatal_error() {
        return Err(Error::input(
            format!("{}: {config_error}", CONFIG_FILE),
            "No command is known until it is mended.",
        ));
    }

    let mut checks = list_group_checks(&state.settings, group);
    // A startup script often installs things, so it runs only once the reviewer has accepted it.
    checks.retain(|check| !check.is_startup() || state.is_startup_accepted);
    run_with_progress(context, "check", |runner| runner.run_all(&state, &checks))?;
    // Free the previous run's test results, which can be large.
    drop(state);
    let (_, report) = load_report(&context.workspace);
    let (title, rows) = if group == CheckGroup::Startup {
        ("Startup", &report.checklist)
    } else {
        ("Clean exit", &report.exit_conditions)
    };

    if context.is_json {
        print_json(&report);
    } else {
        print_panel(title, rows);
        print_uncommitted(&report);
        print_regressions(&report);
    }
    Ok(rows.iter().all(|row| row.state.is_satisfied()))
}

fn print_panel(title: &str, rows: &[Condition]) {
    print_line(format!("{title} {}", format_satisfied_ratio(rows)));
    print_conditions(rows);
}

fn print_regressions(report: &ProjectReport) {
    for status in report.features.iter().flat_map(|features| features.iter()) {
        if let Some(regression) = &status.regression {
            print_line(format!(
                "ALERT approved-broken: {} was approved, and is {regression}",
                status.id
            ));
        }
    }
}

fn print_uncommitted(report: &ProjectReport) {
    if !report.uncommitted.is_empty() {
        print_line(format!(
            "  ! {:<7} {:<12} {}",
            "warn",
            "uncommitted",
            text::join_truncated(&report.uncommitted, 4)
        ));
    }
}

fn print_agents(report: &ProjectReport, now: UnixMillis) {
    let agents = report.present_agents();
    for agent in &agents {
        print_line(format!(
            "{} {}",
            agent.display_name(),
            [vec![agent.describe_state()], agent.format_details(now)].concat().join(" · ")
        ));
        if let Some(description) = agent.describe_unreported_states() {
            print_line(format!("  {description}"));
        }
    }
    if !agents.is_empty() {
        print_line("");
    }
}

fn print_full_status(report: &ProjectReport) {
    print_panel("Startup", &report.checklist);
    print_line("");
    match &report.board {
        Some(board) => print_board(board),
        None => print_line("Board: not known, because there is no readable list"),
    }
    print_plans(report);
    print_line("");
    print_panel("Clean exit", &report.exit_conditions);
    print_uncommitted(report);
    print_line("");

    let Baselines { review, session } = &report.baseline;
    let StampCounts { valid, invalid, missing } = report.stamps;
    let guard = report.guard.state;
    print_line(format!("Review baseline: {review}. Session baseline: {session}."));
    print_line(format!(
        "Stamps: {valid} valid, {invalid} invalid, {missing} missing. Guard: {guard}."
    ));

    print_messages(report);
    print_alerts(report);
}

fn print_board(board: &Board) {
    let max_id_length = board.features.iter().map(|status| status.id.chars().count()).max();
    let width = max_id_length.unwrap_or(0).clamp(2, 24);
    let Board { wip, completion, .. } = board;
    print_line(format!(
        "Board · WIP {}/{}{}",
        wip.active,
        wip.limit,
        completion.format_title_suffix()
    ));
    print_line(
        format!("  {:width$}  claimed  verified  approval  {:PROOF_COLUMN_WIDTH$}", "id", "tests")
            .trim_end(),
    );

    for status in board.features.iter() {
        let FeatureStatus { id, state, verification, approval, .. } = status;
        let mut title = text::truncate_chars(&status.title, 70);
        if let Some(steps) = status.subtask_progress {
            title += &format!("  {}/{}", steps.done, steps.total);
        }
        if let Some(claim) = &status.worktree_claim {
            title += &format!("  [{claim}]");
        }
        if let Some(reason) = &status.attention_reason {
            title += &format!("  [NEEDS YOU: {reason}]");
        }
        let proof = status.proof.as_deref().map(Proof::format_short).unwrap_or_default();
        print_line(format!(
            "  {id:width$}  {state:<7}  {verification:<8}  {approval:<8}  {proof:PROOF_COLUMN_WIDTH$}  \
             {title}"
        ));
    }
}

fn print_plans(report: &ProjectReport) {
    const MAX_PRINTED_PLANS: usize = 12;
    if report.plans.iter().all(|plan| plan.is_current) {
        return;
    }

    let mut plans: Vec<_> = report.plans.iter().collect();
    plans.sort_by_key(|plan| (!plan.is_current, plan.unstamped_count == 0, plan.is_finished()));
    print_line("");
    print_line(format!("Plans · {} · name another with --features", plans.len()));
    for plan in plans.iter().take(MAX_PRINTED_PLANS) {
        let note = match plan.unstamped_count {
            _ if plan.is_current => format!("  [current: {}]", report.list.selection_reason),
            0 => String::new(),
            count => format!("  [NEEDS YOU: {count} to stamp]"),
        };
        print_line(format!("  {}  {}{note}", plan.plan_id, plan.format_progress()));
    }
}

fn print_messages(report: &ProjectReport) {
    if let Some(pause) = &report.pause {
        print_line(format!("PAUSED {}", pause.reason));
    }
    for request in &report.requests {
        print_line(format!(
            "NEEDS YOU {}{}: {}",
            request.subject,
            request.format_origin_suffix(),
            request.text
        ));
    }
    for note in &report.persistent_notes {
        print_line(format!("Standing note {}: {}", note.id, note.text));
    }

    // A note with a subject is a verdict, which the board shows.
    for note in report.notes.iter().filter(|note| note.subject.is_none()).rev().take(5) {
        let state = if note.delivered { "delivered" } else { "waiting for the agent" };
        print_line(format!("Note, {state}: {}", note.text));
    }
}

fn print_alerts(report: &ProjectReport) {
    for issue in &report.health_issues {
        print_line(format!("ALERT {}: {}. {}", issue.kind, issue.detail, issue.fix));
    }
    // A missing baseline is normal in a project where no work has started.
    for read_error in
        report.read_errors.iter().filter(|read_error| read_error.kind != ReadErrorKind::NoBaseline)
    {
        print_line(format!("NOT EXAMINED {read_error}"));
    }
    if report.alert_count() > 0 {
        let alerts = text::format_count(report.alert_count(), "alert");
        print_line(format!("{alerts} in the work: run `countersign audit`."));
    }
}

fn format_status_line(report: &ProjectReport) -> String {
    // tmux and some shell prompts expand these characters in a status line.
    let sanitize =
        |id: &str| text::truncate_chars(&id.replace(['#', '%', '$', '`', '\\', '!'], ""), 20);
    let board = report.board.as_ref().map_or("no list".to_owned(), |board| {
        let active = text::join_truncated(
            board.list.filter_by_state(FeatureState::Active).map(|feature| sanitize(&feature.id)),
            2,
        );

        format!(
            "{} · {}/{} claimed",
            if active.is_empty() { "none active" } else { &active },
            board.counts.done,
            board.features.len()
        )
    });
    let segments = [
        board,
        format!(
            "exit {} {}",
            if report.is_clean { "✓" } else { "✗" },
            format_satisfied_ratio(&report.exit_conditions)
        ),
        format!("guard {}", report.guard.state),
    ];
    let agent = report
        .present_agents()
        .first()
        .map(|agent| format!("{} {}", sanitize(&agent.client.0), agent.state));
    agent
        .into_iter()
        .chain(segments)
        .chain(report.format_attention_labels())
        .collect::<Vec<_>>()
        .join(" · ")
}
