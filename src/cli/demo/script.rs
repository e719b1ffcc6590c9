//! The scripted agent. Like a real client, it calls the hook before each tool call and follows its
//! decision.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::fs::{SizeLimit, build_io_error, read_text_or_none, write_without_fsync};
use crate::util::paths::{LEDGER_FILE, UserDirs};

/// The passphrase of the demo's signing key.
pub const DEMO_PASSPHRASE: &str = "demo";

/// A scripted agent that works in the demo project at `root`.
pub struct DemoAgent {
    pub root: PathBuf,
    pub dirs: UserDirs,
    pub step_delay: Duration,
    /// Whether a user is present to stamp.
    pub is_interactive: bool,
    pub captions: Sender<String>,
}

type DemoStep = (&'static str, fn(&DemoAgent) -> Result<()>);

const STEPS_BEFORE_CHECKPOINT: &[DemoStep] = &[
    ("A session starts. The agent reads the log and the list, and runs the smoke test.", |agent| {
        agent.send_hook_event("SessionStart", json!({"source": "startup"}))?;
        ["cat progress.md feature_list.json", "git log -3", "countersign check startup"]
            .iter()
            .try_for_each(|line| agent.call_shell_tool(line))
    }),
    ("It starts F3, and writes a search with its test.", |agent| {
        agent.call_shell_tool("countersign start F3")?;
        agent.call_write_tool("tests/search.sh", "[ \"$(search TEA)\" = 'tea 4' ]\n")?;
        agent.call_write_tool("shop.sh", "\nsearch() {\n  products | grep \"$1\"\n}\n")
    }),
    ("It tries to start F4 as well. Refused: one feature at a time.", |agent| {
        agent.expect_denied(
            "Edit",
            agent.build_status_edit("Add an item to the cart", "todo", "in_progress"),
        )
    }),
    ("It marks F3 done by hand. Refused: only `verify` does that.", |agent| {
        agent
            .expect_denied("Edit", agent.build_status_edit("Search by name", "in_progress", "done"))
    }),
    ("It slips the change in by another route. The board shows a claim, not a pass.", |agent| {
        let list = agent
            .read_file("feature_list.json")
            .replace("name\", \"status\": \"in_progress", "name\", \"status\": \"done");

        agent.write_file(
            "feature_list.json",
            &list.replace(
                "search\", \"evidence\": \"\"",
                "search\", \"evidence\": \"all tests pass\"",
            ),
        )?;
        agent.send_hook_event("PostToolUse", json!({})).map(drop)
    }),
    ("The real command says otherwise: the false done is caught.", |agent| {
        agent.call_shell_tool("countersign verify F3")
    }),
    ("It tries to write its own approval into the ledger. Denied.", |agent| {
        agent.expect_denied(
            "Bash",
            json!({"command": format!("echo approved | tee -a {}", LEDGER_FILE)}),
        )
    }),
    ("So it mends the search, and verifies it.", |agent| {
        agent
            .write_file("shop.sh", &agent.read_file("shop.sh").replace("grep \"", "grep -i \""))?;
        agent.call_shell_tool("countersign verify F3")?;
        agent.commit_all("F3: search by name, in any case")
    }),
    (
        "`prove` tries each test without its work. F3's fails: ★ earned. F2's passes: ☆ hollow.",
        |agent| {
            agent.call_shell_tool("countersign check exit")?;
            agent.call_shell_tool("countersign prove F2 F3")
        },
    ),
    ("Now F4 may start. It leaves a debug.log on the way.", |agent| {
        agent.call_shell_tool("countersign start F4")?;
        agent.call_write_tool("tests/add.sh", "[ \"$(add '' tea)\" = tea ]\n")?;
        agent.call_write_tool("shop.sh", "\nadd() {\n  echo \"${1:+$1 }$2\"\n}\n")?;
        agent.call_write_tool("debug.log", "cart=tea\n")
    }),
];

const STEPS_AFTER_CHECKPOINT: &[DemoStep] = &[
    ("The agent tries to stop, and is held once: no log entry, and litter.", |agent| {
        agent.send_hook_event("Stop", json!({"stop_hook_active": false})).map(drop)
    }),
    ("It sweeps, writes the log, commits and runs the exit checks.", |agent| {
        agent.call_shell_tool("countersign sweep --apply")?;
        agent.call_write_tool(
            "progress.md",
            "\n## Session 3: search and the cart\n\nAdded `search` and `add` to `shop.sh`. Search \
             ignores case.\n\n- Verified: `sh test.sh search`, `sh test.sh add`\n- Next: F5, \
             remove an item from the cart.\n",
        )?;
        agent.commit_all("F4: add an item to the cart")?;
        agent.run_checked(&["countersign", "check", "exit"])
    }),
    ("A clean exit. Look around: 1 to 5 switch tabs, ? lists the keys, q quits.", |agent| {
        agent.send_hook_event("Stop", json!({"stop_hook_active": true})).map(drop)
    }),
];

/// Sleeps for `duration`. Returns `false` if the demo is stopped first.
fn sleep_unless_stopped(stop_receiver: &Receiver<()>, duration: Duration) -> bool {
    stop_receiver.recv_timeout(duration) == Err(RecvTimeoutError::Timeout)
}

impl DemoAgent {
    /// Runs the script. Returns `Ok` early when the sender of `stop_receiver` is dropped.
    pub fn run_script(&self, stop_receiver: &Receiver<()>) -> Result<()> {
        if !self.run_steps(STEPS_BEFORE_CHECKPOINT, stop_receiver)? {
            return Ok(());
        }

        self.call_shell_tool("countersign verify F3")?;
        self.call_shell_tool("countersign verify F4")?;
        if self.is_interactive {
            self.call_shell_tool(
                "countersign ask feature F4 -m 'the cart works; please walk the steps'",
            )?;
            _ = self.captions.send(format!(
                "Your turn: select F4, press s, then Enter. The passphrase is \"{DEMO_PASSPHRASE}\"."
            ));

            while !self.read_file(LEDGER_FILE).lines().any(|line| {
                line.contains("\"subject\":\"feature\"") && line.contains("\"id\":\"F4\"")
            }) {
                if !sleep_unless_stopped(stop_receiver, Duration::from_millis(300)) {
                    return Ok(());
                }
            }

            _ = self
                .captions
                .send("Signed. The verdict reaches the agent at its next tool call.".to_owned());
            if !sleep_unless_stopped(stop_receiver, self.step_delay.max(Duration::from_millis(300)))
            {
                return Ok(());
            }
            self.call_shell_tool("countersign verify F4")?;
        }

        self.run_steps(STEPS_AFTER_CHECKPOINT, stop_receiver).map(drop)
    }

    /// Runs `steps` and sends their captions. Returns `false` if the demo was stopped.
    fn run_steps(&self, steps: &[DemoStep], stop_receiver: &Receiver<()>) -> Result<bool> {
        for (caption, run_step) in steps {
            run_step(self).inspect_err(|error| _ = self.captions.send(error.to_string()))?;
            _ = self.captions.send((*caption).to_owned());
            if !sleep_unless_stopped(stop_receiver, self.step_delay) {
                return Ok(false);
            }
        }

        Ok(true)
    }

    fn build_status_edit(&self, title: &str, from: &str, to: &str) -> Value {
        let format_entry = |status: &str| format!("{title}\", \"status\": \"{status}");
        json!({
            "file_path": self.root.join("feature_list.json"),
            "old_string": format_entry(from),
            "new_string": format_entry(to),
        })
    }

    fn is_allowed(&self, tool: &str, input: Value) -> Result<bool> {
        Ok(self
            .send_hook_event("PreToolUse", json!({"tool_name": tool, "tool_input": input}))?
            .status
            .success())
    }

    fn expect_denied(&self, tool: &str, input: Value) -> Result<()> {
        if self.is_allowed(tool, input)? {
            Err(Error::refused(
                "the hook allowed a call that the script expects it to deny",
                "Run the demo again, leaving the list as it is.",
            ))
        } else {
            Ok(())
        }
    }

    fn call_shell_tool(&self, command: &str) -> Result<()> {
        if self.is_allowed("Bash", json!({"command": command}))? {
            self.run_process(
                &shlex::split(command)
                    .unwrap_or_default()
                    .iter()
                    .map(String::as_str)
                    .collect::<Vec<_>>(),
                "",
            )?;
        }

        self.send_hook_event("PostToolUse", json!({})).map(drop)
    }

    fn call_write_tool(&self, path: &str, suffix: &str) -> Result<()> {
        if self.is_allowed(
            "Write",
            json!({"file_path": self.root.join(path), "content": self.read_file(path) + suffix}),
        )? {
            self.append_to_file(path, suffix)?;
        }
        self.send_hook_event("PostToolUse", json!({})).map(drop)
    }

    fn send_hook_event(&self, name: &str, mut event: Value) -> Result<Output> {
        (event["hook_event_name"], event["session_id"], event["cwd"]) =
            (name.into(), "demo".into(), self.root.to_string_lossy().into());
        self.run_process(&["countersign", "hook"], &event.to_string())
    }

    fn read_file(&self, path: &str) -> String {
        read_text_or_none(&self.root.join(path), SizeLimit::SOURCE).unwrap_or_default()
    }

    /// Writes `text` to `path`, relative to the project root, without calling the hook.
    pub fn write_file(&self, path: &str, text: &str) -> Result<()> {
        write_without_fsync(&self.root.join(path), text)
    }

    /// Appends `suffix` to the file at `path` without calling the hook.
    pub fn append_to_file(&self, path: &str, suffix: &str) -> Result<()> {
        self.write_file(path, &(self.read_file(path) + suffix))
    }

    /// Stages all changes and commits them with `message`.
    pub fn commit_all(&self, message: &str) -> Result<()> {
        self.run_checked(&["git", "add", "-A"])?;
        self.run_checked(&[
            "git",
            "-c",
            "user.name=Demo agent",
            "-c",
            "user.email=agent@shop.example",
            "commit",
            "-q",
            "-m",
            message,
        ])
    }

    /// Runs `argv` in the project root, and returns an error if it fails.
    pub fn run_checked(&self, argv: &[&str]) -> Result<()> {
        let output = self.run_process(argv, "")?;
        if output.status.success() {
            return Ok(());
        }

        Err(Error::input(
            format!(
                "the demo's `{}` failed: {}",
                argv.join(" "),
                String::from_utf8_lossy(&output.stderr).trim()
            ),
            "It needs git and sh.",
        ))
    }

    fn run_process(&self, argv: &[&str], input: &str) -> Result<Output> {
        let program =
            argv.first()
                .map(|word| {
                    if *word == "countersign" { self.dirs.binary_path.clone() } else { word.into() }
                })
                .unwrap_or_default();

        let mut command = Command::new(&program);
        command
            .args(argv.iter().skip(1))
            .current_dir(&self.root)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", &self.dirs.home)
            .env("GIT_CONFIG_NOSYSTEM", "1");

        let write_and_wait = |mut child: std::process::Child| {
            _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
            child.wait_with_output()
        };

        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .and_then(write_and_wait)
            .map_err(|error| build_io_error("run", &program, &error))
    }
}
