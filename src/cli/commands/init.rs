//! The `init` and `uninstall` subcommands. Both print their plan, ask for confirmation, and only
//! then change files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::reviewer::report_success;
use crate::checks::consent::{ConsentRequest, find_unaccepted_checks, format_config_diff};
use crate::checks::definition::{CheckId, CheckStep, ReadinessProbe};
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{eprint_line, print_json, print_line};
use crate::cli::prompt::{UserPrompter, prompt_secret};
use crate::clients::adapters::find_adapter;
use crate::clients::hook_config::change::SettingsFileChange;
use crate::clients::hook_config::status::ClientId;
use crate::error::{Error, Result};
use crate::fs::resolve_path;
use crate::guard::doctor::{SelfTestResult, run_self_tests};
use crate::guard::install::{
    accept_commands, apply_install_plan, build_install_plan, create_signing_key,
    generate_config_text, migrate_renamed_workspace, plan_hook_changes, resolve_config_checks,
    select_default_clients,
};
use crate::guard::settings_files::FileSignatures;
use crate::guard::status::compute_guard_status;
use crate::guard::uninstall::{apply_uninstall_plan, build_uninstall_plan};
use crate::history::session::record_log_checkpoint;
use crate::plan::feature::FeatureState;
use crate::project::loader::load_state_and_tree;
use crate::project::report::GuardStatus;
use crate::project::scaffold::{has_setup_commands, plan_scaffold_files};
use crate::project::snapshot::ProjectState;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::stamps::signing::resolve_key_path;
use crate::util::paths::CONFIG_FILE;
use crate::util::text;
use crate::util::time::UnixMillis;

/// Sets up the signing key, config and hooks for `clients`. Succeeds if all self-tests pass.
pub fn run_init_command(
    context: &CommandContext,
    clients: Vec<ClientId>,
    key_path: Option<PathBuf>,
    should_assume_yes: bool,
) -> Result<ExitStatus> {
    context.workspace.require_repository()?;
    let workspace = &migrate_renamed_workspace(&context.workspace)?;
    let prompter = UserPrompter { should_assume_yes };
    let mut state = ProjectStateLoader::new(workspace).load();
    require_readable_state(&state)?;

    let clients = if clients.is_empty() { select_default_clients(workspace)? } else { clients };
    let key_path = key_path
        .map_or_else(|| resolve_key_path(workspace), |key_path| Ok(resolve_path(&key_path)))?;
    // Fail on client settings that cannot be edited before prompting the user.
    plan_hook_changes(workspace, &clients, &key_path)?;

    let mut signatures = FileSignatures::default();
    let scaffold_files =
        prompt_for_scaffold_files(workspace, &mut state, &mut signatures, prompter)?;
    let config = prompt_for_config(workspace, &state, prompter)?;
    let consent_requests =
        find_unaccepted_checks(workspace, &resolve_config_checks(&state, &config))?;
    if key_path == workspace.reviewer_store.default_key_path() && !key_path.exists() {
        prompt_and_generate_key(&key_path, prompter)?;
    }

    let plan = build_install_plan(workspace, &state, &key_path, clients, config, scaffold_files)?;
    signatures.add_paths(plan.files.iter().map(|(path, _)| workspace.join_path(path)));
    signatures.add_paths(plan.hook_changes.iter().map(|change| change.path.clone()));
    print_commands_to_accept(&consent_requests, !should_assume_yes);
    for (path, _) in &plan.files {
        eprint_line(format!("  write   {path}"));
    }
    print_file_changes(workspace, &plan.hook_changes);

    let has_changes =
        !plan.files.is_empty() || !plan.hook_changes.is_empty() || !consent_requests.is_empty();
    if has_changes {
        prompter.confirm_or_abort("Go ahead?")?;
    }
    signatures.require_unchanged()?;
    apply_install_plan(workspace, &state, &plan)?;
    accept_commands(workspace, &consent_requests)?;

    // A log that git ignores has no earlier version, so record its current content.
    if let (state, Ok(tree)) = load_state_and_tree(workspace) {
        record_log_checkpoint(workspace, &state, &tree);
    }

    // Marks the new stores as current, so that the next command has nothing to write.
    workspace.migrate_stores();

    let results = run_self_tests(workspace)?;
    let updated_state = ProjectStateLoader::new(workspace).load();
    let guard = compute_guard_status(&updated_state, UnixMillis::now());
    // Ignore guard errors here: one may be only a manual step, such as trusting the hook.
    let all_passed = results.iter().all(|result| result.ok);
    if context.is_json {
        print_json(&json!({"schema": 1, "key": key_path, "guard": guard}));
        return Ok(all_passed);
    }

    print_self_test_results(&guard, &results);
    let starts_review =
        updated_state.setup.as_ref().is_some_and(|setup| !setup.has_joined_existing);
    if state.setup.is_none() && starts_review {
        print_inherited_notice(&state);
    }
    print_line(if !all_passed || !guard.errors.is_empty() {
        "The guard is not sound yet. Mend what is named above, then run `countersign doctor`."
    } else if has_changes {
        "Ready. Commit .countersign/ and any other new file, restart the agent, and run `countersign`."
    } else {
        "Everything was in place, and the config is accepted."
    });
    Ok(all_passed)
}

/// Returns an error if any part of `state` is unreadable, so that it is not overwritten.
fn require_readable_state(state: &ProjectState) -> Result<()> {
    if let Some(Err(error)) = &state.repo {
        return Err(error.clone());
    }
    if let Some(error) = state.store_errors.first() {
        return Err(error.clone());
    }

    match &state.settings.parse_error {
        Some(parse_error) => Err(Error::input(
            format!("{}: {parse_error}", CONFIG_FILE),
            "Nothing was changed. Mend it, then run `countersign init` again.",
        )),
        None => Ok(()),
    }
}

fn prompt_for_scaffold_files(
    workspace: &Workspace,
    state: &mut ProjectState,
    signatures: &mut FileSignatures,
    prompter: UserPrompter,
) -> Result<Vec<(String, String)>> {
    let scaffold_files = plan_scaffold_files(workspace, state);
    signatures.add_paths(scaffold_files.iter().map(|(path, _)| workspace.join_path(path)));
    let names = text::join_truncated(scaffold_files.iter().map(|(path, _)| path), 6);
    if scaffold_files.is_empty()
        || !prompter.confirm(&format!("Write a starter for {names}?"), true)?
    {
        return Ok(Vec::new());
    }

    // `init.sh` does not exist yet, so detection missed it. A template without setup commands is
    // not registered as a check.
    if scaffold_files.iter().any(|(path, _)| path == "init.sh")
        && has_setup_commands(workspace, state)
    {
        state
            .workflow
            .settings
            .detected_checks
            .insert(CheckId::Startup, vec![CheckStep::new("./init.sh")]);
    }
    Ok(scaffold_files)
}

fn prompt_and_generate_key(path: &Path, prompter: UserPrompter) -> Result<()> {
    eprint_line(format!("Making your signing key: {}", path.display()));
    let mut passphrase = prompt_secret("Choose a passphrase: ")?;
    if passphrase.is_empty() && !prompter.should_assume_yes {
        passphrase =
            prompt_secret("An empty one would let any program sign as you. Choose a passphrase: ")?;
    }

    if !passphrase.is_empty() && passphrase != prompt_secret("Repeat the passphrase: ")? {
        return Err(Error::refused(
            "the two entries differ, so nothing was changed",
            "Run `countersign init` again.",
        ));
    }
    create_signing_key(path, &passphrase)
}

fn print_commands_to_accept(requests: &[ConsentRequest], should_print_scripts: bool) {
    for request in requests {
        eprint_line(format!(
            "  accept  {}: {}",
            request.check.name(),
            request.check.to_display_string()
        ));
        for (script, body) in request.scripts.iter().filter(|_| should_print_scripts) {
            for line in body.lines() {
                eprint_line(format!("          {} | {line}", script.path));
            }
        }
    }
}

fn print_self_test_results(guard: &GuardStatus, results: &[SelfTestResult]) {
    for installation in &guard.clients {
        let client = &installation.client;
        let iter_client_results = || results.iter().filter(|result| result.client == *client);
        let passed_count = iter_client_results().filter(|result| result.ok).count();
        let total_count = iter_client_results().count();

        print_line(format!(
            "{client}: the hook passed {passed_count} of {total_count} trials.{}",
            format_client_advice(client)
        ));
        for error in installation.errors.iter().chain(&installation.pending_trust_step) {
            print_line(format!("  ! {}. {}", error.cause, error.fix));
        }
    }
}

/// Explains that features completed before the new review baseline no longer await review.
fn print_inherited_notice(state: &ProjectState) {
    let done_count =
        state.list.list.iter().flat_map(|list| list.filter_by_state(FeatureState::Done)).count();
    if done_count > 0 {
        print_line(format!(
            "The review begins at this commit. To review work from before it ({} done), open \
             `countersign --since REV`, or stamp from the Board.",
            text::format_count(done_count, "feature")
        ));
    }
}

fn format_client_advice(client: &ClientId) -> String {
    let advice = find_adapter(client).and_then(|adapter| adapter.post_install_hint());
    advice.map_or_else(String::new, |advice| format!(" {advice}"))
}

/// Returns the existing config text, or generates one with a command or a waiver for each check.
fn prompt_for_config(
    workspace: &Workspace,
    state: &ProjectState,
    prompter: UserPrompter,
) -> Result<String> {
    let settings = &state.settings;
    if settings.has_pending_changes {
        eprint_line(format!("{} differs from the config that you accepted:", CONFIG_FILE));
        format_config_diff(settings)
            .iter()
            .filter(|line| !line.starts_with(' '))
            .for_each(eprint_line);
        prompter.confirm_or_abort("Accept the change?")?;
    }

    // If the file is missing, restore the accepted config.
    if let Some(text) = settings.file_text.as_ref().or(settings.accepted_text.as_ref()) {
        return Ok(text.clone());
    }

    let mut checks = BTreeMap::new();
    for id in [CheckId::Build, CheckId::Tests, CheckId::Startup] {
        let detected = settings.find_check(id);
        let hint = detected.as_ref().map_or("Enter waives it".to_owned(), |check| {
            format!("Enter for `{}`, - to waive", check.to_display_string())
        });
        let mut steps = match prompter.prompt_line(&format!("The {id} command ({hint}):"))?.as_str()
        {
            "" => detected.map(|check| check.steps).unwrap_or_default(),
            "-" => Vec::new(),
            command => vec![CheckStep::new(command)],
        };

        if let Some(step) = steps.last_mut().filter(|_| id == CheckId::Startup) {
            let probe_text = prompter.prompt_line(
                "If it stays up, the port, URL or output line that shows it is ready (Enter if it \
                 exits):",
            )?;
            step.readiness_probe =
                (!probe_text.is_empty()).then(|| ReadinessProbe::parse(&probe_text));
        }

        if steps.is_empty() {
            eprint_line(format!(
                "  waive   {id}: it has no command yet; you can add one to {}",
                CONFIG_FILE
            ));
        }
        checks.insert(id, steps);
    }

    Ok(generate_config_text(state, &workspace.overrides, &checks))
}

fn print_file_changes(workspace: &Workspace, changes: &[SettingsFileChange]) {
    for change in changes {
        let action = if change.content.is_none() {
            "remove"
        } else if change.path.exists() {
            "edit"
        } else {
            "write"
        };

        eprint_line(format!(
            "  {action:<7} {} ({})",
            change.path.strip_prefix(workspace.root()).unwrap_or(&change.path).display(),
            change.description
        ));
        if let Some(backup_path) = &change.backup_path {
            eprint_line(format!("  save    {} (your edits to it)", backup_path.display()));
        }
    }
}

/// Removes the hooks. The ledger, the config and the signing key are preserved.
pub fn run_uninstall_command(
    context: &CommandContext,
    should_assume_yes: bool,
) -> Result<ExitStatus> {
    let workspace = &migrate_renamed_workspace(&context.workspace)?;
    let plan = build_uninstall_plan(workspace)?;
    let mut signatures = FileSignatures::default();
    signatures.add_paths(plan.changes.iter().map(|change| change.path.clone()));
    print_file_changes(workspace, &plan.changes);
    for client in &plan.shared_clients {
        eprint_line(format!(
            "  keep    the {client} hook in your user settings: another project uses it"
        ))
    }

    if !plan.changes.is_empty() {
        UserPrompter { should_assume_yes }.confirm_or_abort("Go ahead?")?;
    }
    signatures.require_unchanged()?;
    let message = if plan.changes.is_empty() {
        "No hook to take out."
    } else {
        "The hooks are out. The ledger, the config and your key stay."
    };
    report_success(context, apply_uninstall_plan(workspace, &plan), message)
}
