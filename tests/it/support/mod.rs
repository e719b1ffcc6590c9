//! Test fixtures: a scratch project, and a pseudo-terminal to run the binary on.

pub mod feedback;

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// The path of the binary under test.
pub const BINARY_PATH: &str = env!("CARGO_BIN_EXE_countersign");
/// The ledger's path, relative to the project root.
pub const LEDGER_FILE: &str = ".countersign/approvals.jsonl";
/// The config's path, relative to the project root.
pub const CONFIG_FILE: &str = ".countersign/config.toml";
/// The default feature list's path, relative to the project root.
pub const LIST_FILE: &str = "feature_list.json";
/// The passphrase of the test reviewer's signing key.
pub const PASSPHRASE: &str = "open sesame";
/// A config whose checks pass unless a file named `broken` exists.
pub const PASSING_CONFIG: &str =
    "[checks]\nbuild = \"true\"\ntests = \"sh test.sh\"\nstartup = false\n";
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// A project and a home directory inside a temporary directory.
pub struct TestProject {
    _temp_dir: std::sync::Arc<tempfile::TempDir>,
    pub base_directory: PathBuf,
    pub root: PathBuf,
    pub home: PathBuf,
    pub binary: PathBuf,
    /// Directories to prepend to `PATH`, each followed by a colon.
    pub path_prefix: String,
    pub extra_env: Vec<(&'static str, String)>,
}

/// The exit code and output of a finished process. The code is -1 if a signal ended it.
#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Asserts that the exit code equals `code`.
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.exit_code, code, "{self:#?}");
        self
    }

    /// Asserts that stdout or stderr contains `text`.
    #[track_caller]
    pub fn assert_output_contains(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    /// Parses stdout as JSON.
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }
}

/// Returns a feature list entry with two steps and the command `verify`.
pub fn build_feature_json(id: &str, status: &str, verify: &str) -> Value {
    json!({
        "id": id,
        "title": format!("Feature {id}"),
        "status": status,
        "steps": ["open it", "see it"],
        "verify": verify,
        "evidence": "",
    })
}

/// Returns the condition `id` from the array `panel` of `status`.
pub fn find_condition<'a>(status: &'a Value, panel: &str, id: &str) -> &'a Value {
    status[panel].as_array().unwrap().iter().find(|row| row["id"] == id).unwrap()
}

impl TestProject {
    /// Creates an empty project that is not a git repository.
    pub fn new_without_git() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let base_directory = temp_dir.path().canonicalize().unwrap();
        let root = base_directory.join("My Project");
        let home = base_directory.join("home");
        for directory in [&root, &home] {
            fs::create_dir(directory).unwrap();
        }
        Self {
            _temp_dir: temp_dir.into(),
            base_directory,
            root,
            home,
            binary: BINARY_PATH.into(),
            path_prefix: String::new(),
            extra_env: Vec::new(),
        }
    }

    /// Creates a git repository without commits.
    pub fn new_empty_repository() -> Self {
        let project = Self::new_without_git();
        project.run_shell("git init -q -b main");
        project
    }

    /// Creates a committed project in which F1 passes, F2 fails and F3 has no command.
    pub fn new() -> Self {
        let project = Self::new_empty_repository();
        project.write_list(&[
            build_feature_json("F1", "todo", "true"),
            build_feature_json("F2", "todo", "false"),
            build_feature_json("F3", "todo", "it looks right"),
        ]);

        project.write("progress.md", "# Progress\n\n## Session 1\n\nSet things up.\n\nNext: F1.\n");
        project.write("AGENTS.md", "Be careful.\n");
        project.write("src/a.rs", "fn a() {}\n// TODO: old debt\n");
        project.write("test.sh", "test ! -e broken\n");
        project.commit("Begin");
        project
    }

    /// Creates the default project and initializes it with [`PASSING_CONFIG`].
    pub fn new_guarded() -> Self {
        Self::new().with_config(PASSING_CONFIG)
    }

    /// Writes `config`, runs `init` as the reviewer and commits.
    pub fn with_config(self, config: &str) -> Self {
        self.write(CONFIG_FILE, config);
        self.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
        self.commit("Set up");
        self
    }

    /// Returns a handle with another `root` or `home` in the same temporary directory.
    pub fn create_sibling(&self, root: &str, home: &str) -> Self {
        fs::create_dir_all(self.base_directory.join(home)).unwrap();
        Self {
            _temp_dir: self._temp_dir.clone(),
            base_directory: self.base_directory.clone(),
            root: self.base_directory.join(root),
            home: self.base_directory.join(home),
            binary: self.binary.clone(),
            path_prefix: self.path_prefix.clone(),
            extra_env: self.extra_env.clone(),
        }
    }

    /// Writes `content` to `path`, relative to the root, creating parent directories.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Reads `path`, relative to the root.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// Appends `suffix` to the existing file `path`.
    pub fn append(&self, path: &str, suffix: &str) {
        self.write(path, self.read(path) + suffix);
    }

    /// Replaces the feature list with `features`.
    pub fn write_list(&self, features: &[Value]) {
        self.write(
            LIST_FILE,
            serde_json::to_string_pretty(&json!({"features": features})).unwrap(),
        );
    }

    /// Applies `change` to the features in the list file, bypassing the hook.
    pub fn edit_list(&self, change: impl FnOnce(&mut Vec<Value>)) {
        let mut list: Value = serde_json::from_str(&self.read(LIST_FILE)).unwrap();
        change(list["features"].as_array_mut().unwrap());
        self.write(LIST_FILE, serde_json::to_string_pretty(&list).unwrap());
    }

    /// Returns the complete environment of child processes.
    pub fn get_environment(&self) -> Vec<(&'static str, String)> {
        let path = format!(
            "{}:{}{}",
            self.binary.parent().unwrap().display(),
            self.path_prefix,
            std::env::var("PATH").unwrap()
        );

        let fixed_variables = [
            ("LANG", "C.UTF-8"),
            ("TERM", "xterm-256color"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_AUTHOR_NAME", "A"),
            ("GIT_COMMITTER_NAME", "A"),
            ("EMAIL", "a@example.org"),
        ];

        [("PATH", path), ("HOME", self.home.display().to_string())]
            .into_iter()
            .chain(fixed_variables.map(|(name, value)| (name, value.to_owned())))
            .chain(self.extra_env.clone())
            .collect()
    }

    /// Runs `program` with `arguments` in the root, with `input` on stdin.
    pub fn run_program(&self, program: &Path, arguments: &[String], input: &[u8]) -> CommandOutput {
        let mut command = Command::new(program);
        let mut child = command
            .args(arguments)
            .current_dir(&self.root)
            .env_clear()
            .envs(self.get_environment())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        _ = child.stdin.take().unwrap().write_all(input);

        let output = child.wait_with_output().unwrap();
        CommandOutput {
            exit_code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Runs `script` with `bash -e` and returns its output, whatever the exit code.
    pub fn try_run_shell(&self, script: &str) -> CommandOutput {
        self.run_program("bash".as_ref(), &["-ec".into(), script.into()], b"")
    }

    /// Runs `script`, asserts that it succeeds and returns its stdout.
    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        self.try_run_shell(script).assert_exit_code(0).stdout
    }

    /// Commits all changes with `message`, even if there are none.
    pub fn commit(&self, message: &str) {
        self.run_shell(&format!(
            "git add -A && git commit -q --allow-empty -m {}",
            shlex::try_quote(message).unwrap()
        ));
    }

    /// Runs countersign with the shell-quoted `arguments`, without a terminal.
    pub fn run_cli(&self, arguments: &str) -> CommandOutput {
        self.run_program(&self.binary, &shlex::split(arguments).unwrap(), b"")
    }

    /// Returns the output of `status --json`.
    #[track_caller]
    pub fn get_status(&self) -> Value {
        self.run_cli("status --json").assert_exit_code(0).parse_json()
    }

    /// Returns the sorted kinds of open findings at `level`, as in `check-changed test-removed`.
    #[track_caller]
    pub fn get_finding_kinds(&self, level: &str) -> String {
        let audit = self.run_cli("audit --json").parse_json();
        let at_level = audit["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["level"] == level);

        let mut kinds: Vec<&str> =
            at_level.map(|finding| finding["kind"].as_str().unwrap()).collect();
        kinds.sort();
        kinds.dedup();
        kinds.join(" ")
    }

    /// Stamps every open alert as the reviewer.
    pub fn acknowledge_alerts(&self) {
        let audit = self.run_cli("audit --json").assert_exit_code(1).parse_json();
        let alerts = audit["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["level"] == "alert");
        let ids: Vec<&str> = alerts.map(|finding| finding["id"].as_str().unwrap()).collect();

        self.run_as_reviewer(&format!("stamp finding {} --yes", ids.join(" "))).assert_exit_code(0);
    }

    /// Returns a feature's claimed, verified and approval states, as in `done pass approved`.
    pub fn get_feature_states(&self, index: usize) -> String {
        let status = self.get_status();
        ["claimed", "verified", "approval"]
            .map(|field| status["features"][index][field].as_str().unwrap().to_owned())
            .join(" ")
    }

    /// Asserts that the condition `id` in `panel` has `state` and that its text contains `detail`.
    #[track_caller]
    pub fn assert_condition(&self, panel: &str, id: &str, state: &str, detail: &str) {
        let status = self.get_status();
        let row = find_condition(&status, panel, id);
        assert!(
            row["state"] == state && row["detail"].as_str().unwrap().contains(detail),
            "{row:#}"
        );
    }

    /// Runs countersign with `arguments` on a terminal, answering each passphrase prompt.
    pub fn run_as_reviewer(&self, arguments: &str) -> CommandOutput {
        self.spawn_terminal(&format!("exec countersign {arguments}"), (200, 60)).wait_for_exit()
    }

    /// Sends `event` to the hook as the event `name`. The session id defaults to `one`.
    pub fn send_hook_event(&self, name: &str, mut event: Value) -> CommandOutput {
        (event["hook_event_name"], event["cwd"]) = (name.into(), json!(self.root));
        event["session_id"] = event["session_id"].as_str().unwrap_or("one").into();
        self.run_program(&self.binary, &["hook".into()], event.to_string().as_bytes())
    }

    /// Sends a `PreToolUse` event for the tool `name` with `input`.
    pub fn send_tool_call(&self, name: &str, input: Value) -> CommandOutput {
        self.send_hook_event("PreToolUse", json!({"tool_name": name, "tool_input": input}))
    }

    /// Asks the hook whether the agent may write the list as `change` would leave it.
    pub fn propose_list_edit(&self, change: impl FnOnce(&mut Value)) -> CommandOutput {
        let mut list: Value = serde_json::from_str(&self.read(LIST_FILE)).unwrap();
        change(&mut list);
        self.send_tool_call(
            "Write",
            json!({"file_path": self.root.join(LIST_FILE), "content": list.to_string()}),
        )
    }

    /// Sends a `PreToolUse` event for the shell command `command`, without running it.
    pub fn send_shell_call(&self, command: &str) -> CommandOutput {
        self.send_tool_call("Bash", json!({"command": command}))
    }

    /// Starts the TUI on a terminal of `size` (columns, rows) and waits for its first screen.
    pub fn start_tui(&self, size: (u16, u16)) -> TestTerminal {
        let mut terminal = self.spawn_terminal("exec countersign", size);
        terminal.wait_for_text("Clean exit");
        terminal
    }

    /// Runs `script` with bash on a new pseudo-terminal of `cols` by `rows`.
    pub fn spawn_terminal(&self, script: &str, (cols, rows): (u16, u16)) -> TestTerminal {
        let pair = portable_pty::native_pty_system()
            .openpty(portable_pty::PtySize { rows, cols, ..Default::default() })
            .unwrap();
        let mut command = portable_pty::CommandBuilder::new("bash");
        command.args(["-c", script]);
        command.cwd(&self.root);
        command.env_clear();
        for (name, value) in self.get_environment() {
            command.env(name, value);
        }

        let child = pair.slave.spawn_command(command).unwrap();
        let mut reader = pair.master.try_clone_reader().unwrap();
        let (sender, output) = mpsc::channel();

        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                _ = sender.send(buffer[..length].to_vec());
            }
        });

        TestTerminal {
            input_writer: pair.master.take_writer().unwrap(),
            _master: pair.master,
            child,
            output,
            raw_output: Vec::new(),
            parser: vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
        }
    }
}

/// A child process on a pseudo-terminal, with its emulated screen.
pub struct TestTerminal {
    _master: Box<dyn portable_pty::MasterPty + Send>,
    pub child: Box<dyn portable_pty::Child + Send + Sync>,
    input_writer: Box<dyn Write + Send>,
    output: mpsc::Receiver<Vec<u8>>,
    pub raw_output: Vec<u8>,
    pub parser: vt100::Parser,
}

impl TestTerminal {
    /// Writes `keys` to the terminal's input.
    pub fn send_keys(&mut self, keys: &str) -> &mut Self {
        _ = self.input_writer.write_all(keys.as_bytes());
        self
    }

    fn read_next_chunk(&mut self) -> bool {
        let Ok(bytes) = self.output.recv_timeout(WAIT_TIMEOUT) else { return false };
        self.parser.process(&bytes);
        self.raw_output.extend(bytes);
        true
    }

    /// Waits until the screen's text satisfies `predicate`.
    #[track_caller]
    pub fn wait_for_screen(&mut self, predicate: impl Fn(&str) -> bool) -> &mut Self {
        self.wait_for_cells(|screen| predicate(&screen.contents()))
    }

    /// Waits until the screen's cells satisfy `predicate`. A frame may arrive in several chunks.
    #[track_caller]
    pub fn wait_for_cells(&mut self, predicate: impl Fn(&vt100::Screen) -> bool) -> &mut Self {
        let start_time = Instant::now();
        while !predicate(self.parser.screen()) {
            assert!(
                start_time.elapsed() < WAIT_TIMEOUT && self.read_next_chunk(),
                "the screen stayed:\n{}",
                self.parser.screen().contents()
            );
        }
        self
    }

    /// Waits for an off-screen `predicate`, and prints the screen on timeout.
    #[track_caller]
    pub fn wait_for_condition(&mut self, predicate: impl Fn() -> bool) -> &mut Self {
        let start_time = Instant::now();
        while !predicate() {
            self.drain_output(start_time);
        }
        self
    }

    /// Sends `keys` until `predicate` is true, for programs that drop input as a dialog opens.
    #[track_caller]
    pub fn send_keys_until(&mut self, keys: &str, predicate: impl Fn() -> bool) -> &mut Self {
        let start_time = Instant::now();
        loop {
            self.send_keys(keys);
            if predicate() {
                return self;
            }
            self.drain_output(start_time);
        }
    }

    #[track_caller]
    fn drain_output(&mut self, start_time: Instant) {
        for bytes in self.output.try_iter() {
            self.parser.process(&bytes);
        }
        assert!(
            start_time.elapsed() < WAIT_TIMEOUT,
            "beside:\n{}",
            self.parser.screen().contents()
        );
    }

    /// Waits until the screen contains `text`.
    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) -> &mut Self {
        self.wait_for_screen(|screen| screen.contains(text))
    }

    /// Answers passphrase prompts until the process exits, and returns its output.
    pub fn wait_for_exit(&mut self) -> CommandOutput {
        let mut prompt_count = 0;
        while self.read_next_chunk() {
            if String::from_utf8_lossy(&self.raw_output).matches("passphrase: ").count()
                > prompt_count
            {
                prompt_count += 1;
                self.send_keys(&format!("{PASSPHRASE}\n"));
            }
        }

        let status = self.child.wait().unwrap();
        CommandOutput {
            exit_code: if status.signal().is_some() { -1 } else { status.exit_code() as i32 },
            stdout: String::from_utf8_lossy(&self.raw_output).into(),
            stderr: String::new(),
        }
    }
}

impl Drop for TestTerminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = self.child.kill();
        }
    }
}

/// Returns whether the process whose id is in `pid_file` is running.
pub fn is_process_running(project: &TestProject, pid_file: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", project.read(pid_file).trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

/// Polls until `predicate` is true, and panics after `WAIT_TIMEOUT`.
#[track_caller]
pub fn wait_until(predicate: impl Fn() -> bool) {
    let start_time = Instant::now();
    while !predicate() {
        assert!(start_time.elapsed() < WAIT_TIMEOUT, "it never came true");
        std::thread::yield_now();
    }
}
