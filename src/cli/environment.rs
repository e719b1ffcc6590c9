//! Detects the user's directories and the terminal's capabilities from environment variables.

use std::env;
use std::path::PathBuf;

use crate::fs::resolve_path;
use crate::tui::environment::{ColorSupport, ImageProtocol, TerminalEnvironment};
use crate::util::paths::UserDirs;

/// Returns the value of the environment `variable` if it is an absolute path.
pub fn read_directory_variable(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Returns the user's directories, applying the XDG and client overrides.
pub fn detect_user_directories() -> UserDirs {
    let home = env::home_dir().unwrap_or_else(|| "/nonexistent".into());
    let binary = env::current_exe().unwrap_or_else(|_| "countersign".into());
    let defaults = UserDirs::from_home(
        &home,
        if cfg!(target_os = "linux") { binary } else { resolve_path(&binary) },
    );
    UserDirs {
        xdg_config: read_directory_variable("XDG_CONFIG_HOME").unwrap_or(defaults.xdg_config),
        xdg_state: read_directory_variable("XDG_STATE_HOME").unwrap_or(defaults.xdg_state),
        codex_home: read_directory_variable("CODEX_HOME").unwrap_or(defaults.codex_home),
        claude_home: read_directory_variable("CLAUDE_CONFIG_DIR"),
        copilot_home: read_directory_variable("COPILOT_HOME").unwrap_or(defaults.copilot_home),
        gemini_home: read_directory_variable("GEMINI_CLI_HOME").unwrap_or(defaults.gemini_home),
        ..defaults
    }
}

/// Returns the terminal's capabilities and the user's editor.
pub fn detect_terminal_environment() -> TerminalEnvironment {
    let read_variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let term = read_variable("TERM").unwrap_or_default();
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(read_variable)
        .unwrap_or_default()
        .to_lowercase();

    TerminalEnvironment {
        // tmux does not pass image sequences through by default.
        image_protocol: match read_variable("TERM_PROGRAM").as_deref() {
            _ if read_variable("TMUX").is_some() => ImageProtocol::None,
            Some("iTerm.app" | "WezTerm") => ImageProtocol::Iterm,
            _ if term.contains("kitty") || term.contains("ghostty") => ImageProtocol::Kitty,
            _ => ImageProtocol::None,
        },
        color_support: match () {
            () if read_variable("NO_COLOR").is_some()
                || term.starts_with("vt")
                || term == "dumb" =>
            {
                ColorSupport::None
            }
            () if matches!(read_variable("COLORTERM").as_deref(), Some("truecolor" | "24bit"))
                || term.ends_with("direct") =>
            {
                ColorSupport::TrueColor
            }
            () if ["256", "kitty", "ghostty", "alacritty"]
                .iter()
                .any(|name| term.contains(name)) =>
            {
                ColorSupport::Ansi256
            }
            () => ColorSupport::Ansi16,
        },
        is_ascii_only: read_variable("COUNTERSIGN_ASCII").is_some()
            || term == "linux"
            || term.starts_with("vt")
            || locale.contains('.') && !locale.contains("utf"),
        is_in_tmux: read_variable("TMUX").is_some(),
        should_use_osc_777: ["foot", "rxvt", "contour"].iter().any(|name| term.contains(name))
            || read_variable("VTE_VERSION").or(read_variable("KONSOLE_VERSION")).is_some(),
        editor: read_variable("VISUAL")
            .or_else(|| read_variable("EDITOR"))
            .unwrap_or_else(|| "vi".into()),
    }
}
