//! The TUI event loop: draws, waits for events, updates the state and executes the effects.

use std::io::IsTerminal;
use std::sync::mpsc;
use std::sync::mpsc::Receiver;

use super::dialogs::overlay::PageContent;
use super::environment::TerminalEnvironment;
use super::io::executor::EffectExecutor;
use super::io::hangup::{exit_on_hangup, is_terminal_closed};
use super::io::preferences::{read_preferences_file, read_user_themes};
use super::io::terminal::TerminalSession;
use super::settings::preferences::Preferences;
use super::state::AppState;
use super::state::effect::{AppEffect, AppEvent};
use super::style::text::unstyled;
use super::update::events::update_state;
use crate::error::{Error, Result};
use crate::process::process_group::{install_signal_handler, kill_all_groups};
use crate::project::workspace::Workspace;
use crate::util::paths::UserDirs;

/// Runs the TUI until the user quits. Each line of `narration` is shown above the footer in turn.
pub fn run_tui(
    workspace: Workspace,
    environment: &TerminalEnvironment,
    narration: Option<Receiver<String>>,
) -> Result<()> {
    if !std::io::stdout().is_terminal() || !std::io::stdin().is_terminal() {
        return Err(Error::input(
            "the cockpit needs a terminal",
            "Run it in one, or use `countersign status` (with --json for scripts).",
        ));
    }

    let (sender, events) = mpsc::channel();
    let mut state = create_initial_state(&workspace.dirs, environment);
    let mut executor =
        EffectExecutor::new(workspace, sender.clone(), state.preferences.notify_command.clone());

    let signal_sender = sender.clone();
    install_signal_handler(move |_| _ = signal_sender.send(AppEvent::Quit));
    exit_on_hangup();
    if let Some(narration) = narration {
        let caption_sender = sender.clone();
        std::thread::spawn(move || {
            narration.iter().try_for_each(|caption| caption_sender.send(AppEvent::Caption(caption)))
        });
    }

    let to_terminal_error = |error: std::io::Error| {
        Error::input(format!("the terminal failed: {error}"), "Use `countersign status` instead.")
    };
    let mut terminal =
        TerminalSession::enter(environment, state.preferences.is_mouse_enabled, sender)
            .map_err(to_terminal_error)?;
    let outcome = 'running: loop {
        if let Err(error) = terminal.draw(&state) {
            break if is_terminal_closed() { Ok(()) } else { Err(to_terminal_error(error)) };
        }

        // There is no timer: block until an event arrives, then process the queued events too.
        let Ok(first_event) = events.recv() else { break Ok(()) };

        for event in std::iter::once(first_event).chain(events.try_iter().take(64)) {
            for effect in update_state(&mut state, event) {
                match effect {
                    AppEffect::Quit => break 'running Ok(()),
                    AppEffect::Terminal(request) => {
                        terminal.execute_request(request, executor.workspace.root())
                    }
                    // ssh-keygen prompts for the touch or PIN directly on the terminal.
                    AppEffect::SignStamp(request) if request.is_hardware_key => {
                        terminal.run_suspended(|| executor.create_sign_task(*request)())
                    }
                    other => executor.execute_effect(other),
                }
            }
        }
    };

    executor.execute_effect(AppEffect::CancelJob);
    kill_all_groups();
    outcome
}

/// Creates the initial state. Invalid preferences are listed on a page instead of causing an error.
fn create_initial_state(dirs: &UserDirs, environment: &TerminalEnvironment) -> AppState {
    let source = read_preferences_file(dirs);
    let themes = read_user_themes(dirs);
    let text = source.as_deref().unwrap_or_default();

    let (mut preferences, mut problems) =
        Preferences::parse(text, &themes, environment.color_support);
    problems.extend(source.err().map(|error| error.message));
    preferences.is_ascii_only |= environment.is_ascii_only;

    let mut state = AppState::new(preferences);
    if !problems.is_empty() {
        let lines = problems.iter().map(unstyled).collect();
        state.open_page("The defaults stand in for", PageContent::Static(lines), None);
    }
    state
}
