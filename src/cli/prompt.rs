//! Interactive prompts. They use `/dev/tty`, never stdin, so a pipe cannot answer them.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::sync::OnceLock;

use rustix::termios;
use rustix::termios::{LocalModes, OptionalActions, Termios};
use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::util::text;

/// The terminal modes before the first passphrase prompt.
static SAVED_TERMIOS: OnceLock<Termios> = OnceLock::new();

fn open_tty() -> std::io::Result<File> {
    OpenOptions::new().read(true).write(true).open("/dev/tty")
}

/// Restores the terminal modes that a passphrase prompt saved, if any.
pub fn restore_tty_modes() {
    if let Some((modes, terminal)) =
        SAVED_TERMIOS.get().and_then(|modes| Some((modes, open_tty().ok()?)))
    {
        _ = termios::tcsetattr(terminal, OptionalActions::Now, modes);
    }
}

fn read_tty_line(terminal: &mut File, prompt: &str) -> std::io::Result<Zeroizing<String>> {
    write!(terminal, "{}", text::escape_control_chars(prompt))?;
    let mut line = Zeroizing::new(Vec::with_capacity(1024));
    let mut byte = [0];
    loop {
        terminal.read_exact(&mut byte)?;
        if byte == *b"\n" || byte == *b"\r" {
            return Ok(Zeroizing::new(String::from_utf8_lossy(&line).into_owned()));
        }
        line.push(byte[0]);
    }
}

fn read_tty_line_without_echo(prompt: &str) -> std::io::Result<Zeroizing<String>> {
    let mut terminal = open_tty()?;
    let mut modes = termios::tcgetattr(&terminal)?;
    SAVED_TERMIOS.get_or_init(|| modes.clone());
    modes.local_modes.remove(LocalModes::ECHO);
    modes.local_modes.insert(LocalModes::ECHONL);
    termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
    let line = read_tty_line(&mut terminal, prompt);
    restore_tty_modes();
    line
}

/// Shows `prompt` and reads a secret from the terminal with echo disabled.
pub fn prompt_secret(prompt: &str) -> Result<Zeroizing<String>> {
    read_tty_line_without_echo(prompt).map_err(|_| {
        Error::refused(
            "no passphrase could be read from a terminal",
            "Run this yourself, in a terminal: it is never taken from an argument, a variable or \
             a pipe.",
        )
    })
}

/// Prompts the user on the terminal. With `--yes`, it answers every prompt without asking.
#[derive(Clone, Copy)]
pub struct UserPrompter {
    pub should_assume_yes: bool,
}

impl UserPrompter {
    /// Returns the trimmed answer to `question`, or an empty string with `--yes`.
    pub fn prompt_line(self, question: &str) -> Result<String> {
        if self.should_assume_yes {
            return Ok(String::new());
        }

        let answer = open_tty()
            .and_then(|mut terminal| read_tty_line(&mut terminal, &format!("{question} ")));
        answer.map(|line| line.trim().to_owned()).map_err(|_| {
            Error::refused(
                "no answer could be read from a terminal",
                "Run this in a terminal, or pass --yes.",
            )
        })
    }

    /// Asks a yes-or-no `question`. An empty answer selects `default_answer`; `--yes` selects yes.
    pub fn confirm(self, question: &str, default_answer: bool) -> Result<bool> {
        let answer = self
            .prompt_line(&format!("{question} [{}]", if default_answer { "Y/n" } else { "y/N" }))?
            .to_lowercase();
        Ok(self.should_assume_yes || answer.starts_with('y') || default_answer && answer.is_empty())
    }

    /// Asks `question` with a default of yes, and returns an error if the user declines.
    pub fn confirm_or_abort(self, question: &str) -> Result<()> {
        self.confirm(question, true)?.then_some(()).ok_or_else(|| {
            Error::refused("nothing was changed", "Run the command again when you are ready.")
        })
    }
}
