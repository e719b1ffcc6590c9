//! Sets up and restores the terminal, reads its input and sends it escape sequences.

use std::io;
use std::io::{BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use crossterm::{cursor, event, execute, terminal};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use super::image::{encode_inline_image, open_external_viewer};
use crate::error::Error;
use crate::process::process_group::kill_all_groups;
use crate::tui::draw::draw_screen;
use crate::tui::environment::TerminalEnvironment;
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEvent, TerminalRequest};
use crate::util::text;

/// The terminal in raw mode on the alternate screen. Dropping it restores the terminal.
pub struct TerminalSession<'a> {
    /// Its destructor panics on a closed terminal, and [`restore_terminal`] does the same cleanup.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    environment: &'a TerminalEnvironment,
    is_mouse_enabled: bool,
    input_reader: Arc<InputReader>,
    events: Sender<AppEvent>,
}

#[derive(Default)]
struct InputReader {
    /// Held by the current reader of stdin: the input thread or a child process such as an editor.
    stdin_lock: Mutex<()>,
    /// Stops the input thread from reacquiring `stdin_lock`, since the mutex is not fair.
    is_paused: AtomicBool,
}

impl InputReader {
    fn forward_events(&self, events: &Sender<AppEvent>) {
        loop {
            if self.is_paused.load(Ordering::SeqCst) {
                std::thread::sleep(Duration::from_millis(50));
                continue;
            }

            let _stdin_guard = self.stdin_lock.lock();
            let is_ready = event::poll(Duration::from_millis(500));
            match is_ready.and_then(|is_ready| is_ready.then(event::read).transpose()) {
                Ok(Some(input)) => _ = events.send(AppEvent::Input(input)),
                Ok(None) => {}
                // The terminal has closed.
                Err(_) => return drop(events.send(AppEvent::Quit)),
            }
        }
    }
}

fn setup_terminal(is_mouse_enabled: bool) -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), terminal::EnterAlternateScreen, event::EnableBracketedPaste)?;
    // Save the title. Request only mouse presses and wheel events, since motion events would cause
    // needless wake-ups.
    write!(
        io::stdout(),
        "\x1b[22;0t{}",
        if is_mouse_enabled { "\x1b[?1000h\x1b[?1006h" } else { "" }
    )
}

/// Wraps `sequence` so that tmux forwards it to the outer terminal.
fn wrap_tmux_passthrough(sequence: &str) -> String {
    format!("\x1bPtmux;{}\x1b\\", sequence.replace('\x1b', "\x1b\x1b"))
}

/// Encodes `message` as either OSC 9 or OSC 777. Some terminals support both and would show two.
fn encode_notification(message: &str, should_use_osc_777: bool) -> String {
    // OSC 777 uses `;` as its field separator.
    let message = text::escape_control_chars(&text::truncate_chars(message, 160)).replace(';', ",");
    match should_use_osc_777 {
        false => format!("\x1b]9;countersign: {message}\x07"),
        true => format!("\x1b]777;notify;countersign;{message}\x07"),
    }
}

/// Copies with `load-buffer`, since by default tmux drops a program's OSC 52, wrapped or not.
fn copy_to_tmux_buffer(content: &str) -> io::Result<()> {
    let mut tmux = std::process::Command::new("tmux");
    tmux.args(["load-buffer", "-w", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());

    let mut child = tmux.spawn()?;
    let write_result = child.stdin.take().map(|mut stdin| stdin.write_all(content.as_bytes()));
    if !child.wait()?.success() {
        return Err(io::Error::other("`tmux load-buffer` failed"));
    }
    write_result.transpose().map(drop)
}

fn restore_terminal() {
    _ = write!(io::stdout(), "\x1b[?1006l\x1b[?1000l\x1b[23;0t");
    _ = execute!(
        io::stdout(),
        event::DisableBracketedPaste,
        terminal::LeaveAlternateScreen,
        cursor::Show
    );
    _ = terminal::disable_raw_mode();
}

impl<'a> TerminalSession<'a> {
    /// Sets up the terminal, installs a panic hook that restores it, and starts the input thread.
    pub fn enter(
        environment: &'a TerminalEnvironment,
        is_mouse_enabled: bool,
        events: Sender<AppEvent>,
    ) -> io::Result<Self> {
        // A panic on any thread exits the process. Otherwise the TUI could keep showing stale
        // passing results.
        let previous_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore_terminal();
            previous_hook(panic);
            kill_all_groups();
            std::process::exit(101);
        }));

        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let session = Self {
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            environment,
            is_mouse_enabled,
            input_reader: Arc::default(),
            events: events.clone(),
        };

        setup_terminal(is_mouse_enabled)?;
        let input_reader = session.input_reader.clone();
        std::thread::spawn(move || input_reader.forward_events(&events));
        Ok(session)
    }

    /// Draws one frame of `state`.
    pub fn draw(&mut self, state: &AppState) -> io::Result<()> {
        self.terminal.draw(|frame| draw_screen(state, frame.buffer_mut())).map(drop)
    }

    /// Restores the terminal, runs `task` with exclusive access to it, and sets it up again.
    pub fn run_suspended(&mut self, task: impl FnOnce()) {
        self.input_reader.is_paused.store(true, Ordering::SeqCst);
        let stdin_guard = self.input_reader.stdin_lock.lock();
        restore_terminal();
        task();
        _ = setup_terminal(self.is_mouse_enabled);
        drop(stdin_guard);
        self.input_reader.is_paused.store(false, Ordering::SeqCst);
        self.redraw();
    }

    fn redraw(&mut self) {
        _ = self.terminal.size().and_then(|size| self.terminal.resize(size.into()));
    }

    /// Executes `request`. The path of a file to edit is relative to `root`.
    pub fn execute_request(&mut self, request: TerminalRequest, root: &Path) {
        use rustix::process::{Signal, getpid, kill_process};

        let sequence = match request {
            TerminalRequest::Bell => "\x07".to_owned(),
            TerminalRequest::SetTitle(title) => {
                format!("\x1b]2;{}\x07", text::escape_control_chars(&title))
            }
            TerminalRequest::Notify(message) => {
                let sequence = encode_notification(&message, self.environment.should_use_osc_777);
                if self.environment.is_in_tmux {
                    wrap_tmux_passthrough(&sequence)
                } else {
                    sequence
                }
            }
            TerminalRequest::Copy(content) if self.environment.is_in_tmux => {
                if let Err(error) = copy_to_tmux_buffer(&content) {
                    let error_message = format!("nothing was copied: {error}");
                    _ = self.events.send(AppEvent::TaskFinished(Err(Error::refused(
                        error_message,
                        "It needs tmux 3.2 or later.",
                    ))));
                }
                return;
            }
            TerminalRequest::Copy(content) => {
                format!(
                    "\x1b]52;c;{}\x07",
                    base64::engine::general_purpose::STANDARD.encode(content)
                )
            }
            TerminalRequest::OpenEditor(path, line) => return self.open_editor(root, &path, line),
            TerminalRequest::ShowImage(file) => return self.show_image(&file),
            TerminalRequest::Suspend => {
                return self.run_suspended(|| _ = kill_process(getpid(), Signal::TSTP));
            }
            TerminalRequest::Redraw => return self.redraw(),
        };
        _ = io::stdout().write_all(sequence.as_bytes());
    }

    fn show_image(&mut self, file: &Path) {
        let Some(sequence) = encode_inline_image(self.environment.image_protocol, file) else {
            let message = match open_external_viewer(file) {
                Ok(()) => format!("Sent to your viewer: {}", file.display()),
                Err(_) => format!("No viewer is installed. The picture is {}", file.display()),
            };
            return drop(self.events.send(AppEvent::TaskFinished(Ok(message))));
        };

        self.run_suspended(|| {
            _ = writeln!(io::stdout(), "{sequence}\nThe agent's claim. Press Enter to go back.");
            _ = io::stdin().read_line(&mut String::new());
        });
    }

    fn open_editor(&mut self, root: &Path, path: &str, line: usize) {
        // If the editor fails, pause so that the user can read its error message.
        const PAUSE: &str = "printf 'The editor failed; set $EDITOR. Press Enter. '; read -r _;";
        let script = format!("{} \"$@\" || {{ {PAUSE} }}", self.environment.editor);

        let mut editor = std::process::Command::new("sh");
        editor.args(["-c", &script, "sh", &format!("+{line}")]).arg(root.join(path));
        self.run_suspended(|| _ = editor.current_dir(root).status());
    }
}

impl Drop for TerminalSession<'_> {
    fn drop(&mut self) {
        restore_terminal();
    }
}
