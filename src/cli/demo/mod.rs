//! The `demo` subcommand: runs a scripted agent through the real hook, in a scratch project with a
//! scratch home directory.

mod project;
mod script;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use self::project::{DEMO_CONFIG, create_demo_history, create_demo_project};
use self::script::{DEMO_PASSPHRASE, DemoAgent};
use super::context::ExitStatus;
use super::environment::detect_terminal_environment;
use super::output::print_line;
use crate::checks::consent::find_unaccepted_checks;
use crate::clients::adapters::DEFAULT_ADAPTER;
use crate::error::{Error, Result};
use crate::fs::{build_io_error, list_directory, resolve_path};
use crate::guard::doctor::run_self_tests;
use crate::guard::install::{
    accept_commands, apply_install_plan, build_install_plan, create_signing_key,
    resolve_config_checks,
};
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::{CliOverrides, Workspace};
use crate::tui::app::run_tui;
use crate::util::paths::UserDirs;

/// Runs the demo in `directory`, or in a temporary directory if it is `None`.
pub fn run_demo_command(
    directory: Option<PathBuf>,
    is_fast: bool,
    binary_path: &Path,
) -> Result<ExitStatus> {
    let scratch = tempfile::Builder::new()
        .prefix("countersign-demo-")
        .tempdir()
        .map_err(|error| build_io_error("make", &std::env::temp_dir(), &error))?;

    let is_persistent = directory.is_some();
    let root = resolve_path(&directory.unwrap_or_else(|| scratch.path().join("shop")));
    if !list_directory(&root).is_empty() || root.is_file() {
        return Err(Error::input(
            format!("{} is not an empty folder", root.display()),
            "Name a new or empty one, or none.",
        ));
    }

    // The demo's home is inside its git directory, so no user file is read or written.
    let dirs = UserDirs::from_home(&root.join(".git/demo-home"), binary_path.to_owned());
    let is_terminal = std::io::stdout().is_terminal();
    let (captions, caption_receiver) = mpsc::channel();
    let agent = DemoAgent {
        root: root.clone(),
        dirs: dirs.clone(),
        step_delay: Duration::from_millis(if is_fast || !is_terminal { 0 } else { 2600 }),
        is_interactive: is_terminal,
        captions,
    };
    create_demo_project(&agent)?;

    let workspace = Workspace::open(dirs, &root, CliOverrides::default())?;
    initialize_demo_workspace(&workspace)?;
    create_demo_history(&agent)?;
    let (stop_sender, stop_receiver) = mpsc::channel::<()>();
    let agent_thread = std::thread::spawn(move || agent.run_script(&stop_receiver));
    if is_terminal {
        run_tui(workspace, &detect_terminal_environment(), Some(caption_receiver))?;
    } else {
        caption_receiver.iter().for_each(print_line);
    }

    drop(stop_sender);
    agent_thread.join().unwrap_or(Ok(()))?;
    if is_persistent {
        print_line(format!(
            "The project stays in {}. Its reviewer's home is .git/demo-home there, with the \
             passphrase \"{DEMO_PASSPHRASE}\".",
            root.display()
        ));
    }
    Ok(true)
}

fn initialize_demo_workspace(workspace: &Workspace) -> Result<()> {
    let state = ProjectStateLoader::new(workspace).load();
    let key_path = workspace.reviewer_store.default_key_path();
    create_signing_key(&key_path, DEMO_PASSPHRASE)?;

    apply_install_plan(
        workspace,
        &state,
        &build_install_plan(
            workspace,
            &state,
            &key_path,
            vec![DEFAULT_ADAPTER.id()],
            DEMO_CONFIG.to_owned(),
            Vec::new(),
        )?,
    )?;

    let feature_checks = state
        .list
        .list
        .iter()
        .flat_map(|list| &list.features)
        .filter_map(|feature| state.settings.build_feature_check(feature));
    let checks: Vec<_> =
        resolve_config_checks(&state, DEMO_CONFIG).into_iter().chain(feature_checks).collect();
    accept_commands(workspace, &find_unaccepted_checks(workspace, &checks)?)?;
    run_self_tests(workspace).map(drop)
}
