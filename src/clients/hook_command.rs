//! Builds and parses the shell command that a client runs as the hook.
//!
//! A project's settings run the binary directly. User-level settings apply in every directory, and
//! clients deny a call whose hook cannot start, so those run it through a `sh` launcher. If the
//! binary is missing, the launcher denies tool calls below a `.countersign` directory only.

use std::path::{Path, PathBuf};

use super::adapter::ClientAdapter;
use super::hook_settings::format_hook_command;
use super::reply::HookPhase;
use crate::util::paths::SHARED_DIR;
use crate::util::text::quote_shell_word;

/// Where a settings file applies.
#[derive(Clone, Copy, PartialEq)]
pub enum SettingsScope {
    Project,
    User,
}

/// Builds the command that runs `binary` for the client's `event`.
pub fn build_command(
    adapter: &dyn ClientAdapter,
    event: &str,
    binary: &Path,
    scope: SettingsScope,
) -> String {
    match scope {
        SettingsScope::Project => format_hook_command(binary),
        SettingsScope::User => {
            let script = quote_shell_word(&build_launcher_script(adapter, event));
            format!("/bin/sh -c {script} {}", format_hook_command(binary))
        }
    }
}

/// A command that [`build_command`] can return.
pub struct HookCommand {
    pub binary: PathBuf,
    pub scope: SettingsScope,
}

/// Parses `command`, or returns `None` if it does anything besides running the hook for `event`.
pub fn parse_command(
    adapter: &dyn ClientAdapter,
    event: &str,
    command: &str,
) -> Option<HookCommand> {
    let command = command.strip_suffix(" --wake").unwrap_or(command);
    let binary = PathBuf::from(shlex::split(command)?.iter().nth_back(1)?);
    let scope = [SettingsScope::Project, SettingsScope::User]
        .into_iter()
        .find(|scope| build_command(adapter, event, &binary, *scope) == command)?;
    Some(HookCommand { binary, scope })
}

/// Builds the launcher, in which `$0` is the binary. It names no other variable, because Gemini CLI
/// substitutes those as text. It reads all of stdin, because a broken pipe counts as a failure.
fn build_launcher_script(adapter: &dyn ClientAdapter, event: &str) -> String {
    let mut script = String::from(r#"test -x "$0" && exec "$0" "$@"; cat >/dev/null"#);
    if adapter.required_events().first() != Some(&event) {
        return script;
    }

    // Cursor runs user-level hooks in its own config directory.
    if let Some(variable) = adapter.project_dir_variable() {
        script += &format!(r#"; cd -P "$(printenv {variable} || echo .)""#);
    }
    let allow_command = match adapter.build_allow_reply(HookPhase::BeforeTool).stdout.as_str() {
        "" => "exit 0".to_owned(),
        reply => format!("{{ echo {}; exit 0; }}", serde_json::Value::from(reply)),
    };
    script
        + &format!(
            "; until test -d {SHARED_DIR}; do ! test . -ef / && cd -P .. || {allow_command}; done; \
             echo \"countersign denied this: $0 is missing. Ask the user to reinstall it and run \
             countersign init.\" >&2; exit 2"
        )
}
