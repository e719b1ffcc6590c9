//! The command-line front end: parses arguments, dispatches subcommands and sets the exit code.

mod args;
mod commands;
mod context;
mod demo;
mod environment;
mod help;
mod output;
mod progress;
mod prompt;
#[cfg(test)]
mod reference;

use std::env;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use self::args::{CliArgs, CliCommand, ExportKind};
use self::commands::ask::run_ask_command;
use self::commands::audit::{run_audit_command, run_gate_command};
use self::commands::compare::run_compare_command;
use self::commands::doctor::run_doctor_command;
use self::commands::evaluate::run_evaluate_command;
use self::commands::export::handoff::format_handoff;
use self::commands::export::markdown::export_markdown;
use self::commands::export::pull_request::export_pr_summary;
use self::commands::export::quality::export_quality;
use self::commands::export::trace::export_trace;
use self::commands::guardrails::{run_guardrail_draft_command, run_guardrails_command};
use self::commands::init::{run_init_command, run_uninstall_command};
use self::commands::next::run_next_command;
use self::commands::prove::{run_bisect_command, run_prove_command};
use self::commands::reviewer::{
    report_success, run_note_command, run_repair_command, run_trust_command,
};
use self::commands::stamp::run_stamp_command;
use self::commands::status::{run_check_command, run_status_command};
use self::commands::sweep::run_sweep_command;
use self::commands::transitions::{report_transition, run_verify_command};
use self::commands::watch::run_watch_command;
use self::context::{CommandContext, ExitStatus};
use self::demo::run_demo_command;
use self::environment::{
    detect_terminal_environment, detect_user_directories, read_directory_variable,
};
use self::help::build_cli;
use self::output::{print_error, print_generated_output, print_hook_reply};
use self::prompt::restore_tty_modes;
use crate::clients::adapters::CLIENT_ADAPTERS;
use crate::clients::event::MAX_EVENT_MEGABYTES;
use crate::error::{Error, ErrorKind, Result};
use crate::guard::sandbox::{SANDBOX_ENV_VAR, exec_in_sandbox};
use crate::hook::context::HookEnvironment;
use crate::hook::dispatch::handle_hook_event;
use crate::monitor::messages::operations::{
    add_persistent_note, answer_question, pause_agents, remove_persistent_notes, resume_agents,
};
use crate::process::process_group::install_signal_handler;
use crate::project::workspace::{CliOverrides, Workspace};
use crate::proof::fail_to_pass::ProveRequest;
use crate::tui::app::run_tui;
use crate::workflow::transitions::{block_feature, start_feature};
use crate::workflow::verify::VerifyRequest;

/// Runs the program and returns its exit code.
pub fn main() -> ExitCode {
    // The hook runs before every tool call, so it skips the cost of building the parser.
    if env::args_os().skip(1).eq(["hook"]) {
        return run_hook(None, false);
    }

    let args =
        CliArgs::from_arg_matches(&build_cli().get_matches()).unwrap_or_else(|error| error.exit());
    if let Some(CliCommand::Hook { wake }) = args.command {
        return run_hook(args.directory, wake);
    }

    let is_json = args.json;
    match dispatch_command(args) {
        Ok(is_success) => u8::from(!is_success).into(),
        Err(error) => {
            print_error(&error, is_json);
            ExitCode::from(if error.kind == ErrorKind::Refused { 1 } else { 2 })
        }
    }
}

fn dispatch_command(args: CliArgs) -> Result<ExitStatus> {
    let start_directory = args.directory.unwrap_or_else(|| ".".into());
    let overrides =
        CliOverrides { features: args.features, progress: args.progress, since: args.since };
    let context = &CommandContext {
        workspace: Workspace::open(detect_user_directories(), &start_directory, overrides)?,
        is_json: args.json,
    };

    let workspace = &context.workspace;
    let Some(command) = args.command else {
        return run_tui(workspace.clone(), &detect_terminal_environment(), None).map(|()| true);
    };

    // The demo starts the TUI, which installs its own signal handlers.
    if !matches!(command, CliCommand::Demo { .. }) {
        install_signal_handler(|signal| {
            restore_tty_modes();
            std::process::exit(128 + signal)
        });
    }

    match command {
        CliCommand::Demo { dir, fast } => run_demo_command(
            dir.map(|dir| start_directory.join(dir)),
            fast,
            &workspace.dirs.binary_path,
        ),
        CliCommand::Status { line } => run_status_command(context, line),
        CliCommand::Check { panel } => run_check_command(context, panel.into()),
        CliCommand::Audit => run_audit_command(context),
        CliCommand::Prove { ids: feature_ids, again: should_rerun } => {
            run_prove_command(context, &ProveRequest { feature_ids, should_rerun })
        }
        CliCommand::Bisect { id } => run_bisect_command(context, &id),
        CliCommand::Guardrails { draft: None } => run_guardrails_command(context),
        CliCommand::Guardrails { draft: Some(remark) } => {
            run_guardrail_draft_command(context, &remark)
        }
        CliCommand::Evaluate { subject, show, .. } => run_evaluate_command(context, &subject, show),
        CliCommand::Doctor => run_doctor_command(context),
        CliCommand::Sweep { apply, restore } => run_sweep_command(context, apply, restore),
        CliCommand::Gate { base } => run_gate_command(context, &base),
        CliCommand::Export { what: kind, base } => match kind {
            ExportKind::Pr => export_pr_summary(context, base.as_deref()),
            _ if base.is_some() => {
                Err(Error::input("--base applies only to `export pr`", "Use --since instead."))
            }
            ExportKind::Handoff => export_markdown(context, format_handoff),
            ExportKind::Quality => export_quality(context),
            ExportKind::Trace => export_trace(context),
        },
        CliCommand::Compare { a, b } => run_compare_command(context, &start_directory, [&a, &b]),
        CliCommand::Next => run_next_command(context),
        CliCommand::Start { id } => report_transition(context, start_feature(workspace, &id)?),
        CliCommand::Verify { id, message, test, attach } => {
            let attachments = attach.iter().map(|file| start_directory.join(file)).collect();
            run_verify_command(
                context,
                &id,
                &VerifyRequest { evidence: message, test_patterns: test, attachments },
            )
        }
        CliCommand::Block { id, message } => {
            report_transition(context, block_feature(workspace, &id, &message)?)
        }
        CliCommand::Ask { subject, message, wait } => {
            run_ask_command(context, &subject, &message, wait)
        }
        CliCommand::Init { agent, key, yes } => {
            run_init_command(context, agent, key.map(|key| start_directory.join(key)), yes.yes)
        }
        CliCommand::Uninstall { yes } => run_uninstall_command(context, yes.yes),
        CliCommand::Stamp(args) => run_stamp_command(context, args),
        CliCommand::Note { drop: Some(id), .. } => report_success(
            context,
            remove_persistent_notes(workspace, id.as_deref()),
            "Dropped from the briefing.",
        ),
        CliCommand::Note { message, standing: true, .. } => report_success(
            context,
            add_persistent_note(workspace, &message.unwrap_or_default()),
            "The note is in every briefing until `countersign note --drop`.",
        ),
        CliCommand::Note { message, at, .. } => {
            run_note_command(context, &message.unwrap_or_default(), at)
        }
        CliCommand::Answer { id, message, .. } => {
            let question = answer_question(workspace, id.as_deref(), &message)?;
            report_success(context, Ok(()), &format!("Answered: {question}"))
        }
        CliCommand::Watch { .. } => run_watch_command(context),
        CliCommand::Pause { message, .. } => report_success(
            context,
            pause_agents(workspace, &message.unwrap_or_default()),
            "Paused: the agent may only read until `countersign resume`.",
        ),
        CliCommand::Resume { .. } => report_success(context, resume_agents(workspace), "Resumed."),
        CliCommand::Trust { who, remove, yes } => {
            run_trust_command(context, who.as_deref(), remove, yes.yes)
        }
        CliCommand::Repair { yes } => run_repair_command(context, yes.yes),
        CliCommand::Sandbox { agent, .. } => Err(exec_in_sandbox(workspace, &agent)),
        CliCommand::Completions { shell } => print_generated_output(|buffer| {
            clap_complete::generate(shell, &mut CliArgs::command(), "countersign", buffer);
            Ok(())
        }),
        CliCommand::Man => print_generated_output(|buffer| {
            clap_mangen::Man::new(CliArgs::command()).render(buffer)
        }),
        CliCommand::Hook { .. } => Err(Error::input(
            "the hook takes its event on stdin",
            "Run `countersign doctor` to try it.",
        )),
    }
}

fn run_hook(directory: Option<PathBuf>, is_wake_mode: bool) -> ExitCode {
    let mut input = Vec::with_capacity(4096);
    _ = std::io::stdin().take((MAX_EVENT_MEGABYTES << 20) + 1).read_to_end(&mut input);

    let project_directory = CLIENT_ADAPTERS
        .iter()
        .find_map(|adapter| read_directory_variable(adapter.project_dir_variable()?));
    let environment = HookEnvironment {
        dirs: detect_user_directories(),
        cwd: env::current_dir().unwrap_or_default().join(directory.unwrap_or_default()),
        is_wake_mode,
        project_directory,
        is_sandboxed: env::var_os(SANDBOX_ENV_VAR).is_some(),
    };

    // Silence panic messages, because clients read stderr as the reason for a denial.
    std::panic::set_hook(Box::new(|_| {}));
    let reply = handle_hook_event(&environment, &input);
    print_hook_reply(&reply.stdout, &reply.stderr);
    reply.exit_code.into()
}
