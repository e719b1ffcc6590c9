//! Tests that `init`, `uninstall` and `sweep` preserve the user's files, and that a missing binary,
//! terminal or setting is handled.

use std::fs;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::{
    BINARY_PATH, CONFIG_FILE, CommandOutput, LEDGER_FILE, LIST_FILE, PASSING_CONFIG, TestProject,
    build_feature_json, is_process_running, wait_until,
};

const INIT_ALL: &str = "init --agent claude,codex,gemini,copilot,opencode,cursor --yes";
const CLAUDE_LOCAL: &str = ".claude/settings.local.json";
const CLAUDE_USER: &str = "../home/.claude/settings.json";
const CODEX: &str = "../home/.codex/hooks.json";
const GEMINI: &str = "../home/.gemini/settings.json";
const COPILOT: &str = "../home/.copilot/hooks/countersign.json";
const CURSOR: &str = "../home/.cursor/hooks.json";
const CURSOR_RULES: &str = "../home/.cursor/cli-config.json";
const POLICY: &str = "../home/.gemini/policies/countersign.toml";
const PLUGIN: &str = "../home/.config/opencode/plugins/countersign.js";
const REMOVE_RECORD: &str = "rm -r ~/.local/state/countersign/install";

/// Lists the type, mode, link target and content of everything that `init` may touch for a client.
fn snapshot_settings(project: &TestProject) -> String {
    project.run_shell(
        r"mkdir -p ~/.config ~/.local/state
        list() { find ~ .claude .git/info -name countersign -prune -o $@ 2>/dev/null | sort; }
        list -printf '%p,%y,%m,%l\n'; list -type f -print | xargs -d '\n' tail -n +1",
    )
}

fn read_json(project: &TestProject, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

fn edit_json(project: &TestProject, path: &str, edit: impl FnOnce(&mut Value)) {
    let mut settings = read_json(project, path);
    edit(&mut settings);
    project.write(path, settings.to_string());
}

#[test]
fn uninstall_restores_each_clients_files_byte_for_byte() {
    let project = TestProject::new();
    let handlers = [
        "./audit.sh && countersign hook".to_owned(),
        "countersign hook".to_owned(),
        "/opt/countersign-audit hook".to_owned(),
        format!("{BINARY_PATH} hook | tee -a hook.log"),
        format!("{BINARY_PATH} hook"),
    ]
    .map(|command| json!({"type": "command", "command": command}));
    let entries = json!([{"matcher": "Bash", "hooks": handlers}]);
    let key_rule = format!("Read(/{}/.config/countersign/key)", project.home.display());

    let claude =
        json!({"hooks": {"PreToolUse": entries, "Stop": []}, "permissions": {"deny": [key_rule]}});
    project.write(CLAUDE_LOCAL, claude.to_string());
    project.write("../home/dotfiles/codex.json", "{}");
    project.write(GEMINI, "{\r\n\t// mine\r\n\t\"hooks\": {}\r\n}");
    project.write(COPILOT, "\n");
    project.write(CURSOR_RULES, r#"{"permissions": {"deny": ["Write(**/.countersign/**)"]}}"#);
    project.write(POLICY, "# My own policy for countersign.\n");
    project.write(PLUGIN, "// My own countersign hook.\n");
    project.run_shell(
        "mkdir ~/.codex; ln -s ../dotfiles/codex.json ~/.codex/hooks.json
        ln -s ../dotfiles/missing.json ~/.cursor/hooks.json
        chmod 600 ~/dotfiles/codex.json .claude/*; printf '# caf\\351\\n' >> .git/info/exclude",
    );
    let before = snapshot_settings(&project);

    for _ in 0..2 {
        project.run_as_reviewer(INIT_ALL).assert_exit_code(0);
    }
    assert_eq!(project.get_status()["guard"]["faults"], json!([]));
    assert_eq!(read_json(&project, CLAUDE_LOCAL)["hooks"]["PreToolUse"][0], entries[0]);
    assert!(project.read("../home/dotfiles/missing.json").contains("preToolUse"));
    let plugin = PLUGIN.replace("countersign.js", "countersign-guard.js");
    project
        .send_tool_call("Write", json!({"file_path": plugin, "content": ""}))
        .assert_exit_code(2);

    project.run_cli("uninstall --yes").assert_exit_code(0);
    assert_eq!(snapshot_settings(&project), before);
    project.run_shell("grep -q $'caf\\351' .git/info/exclude");
}

#[test]
fn uninstall_keeps_what_the_user_added_after_init() {
    let project = TestProject::new();
    project.run_as_reviewer(INIT_ALL).assert_exit_code(0);
    let handler = json!({"type": "command", "command": "say done"});
    edit_json(&project, CLAUDE_LOCAL, |settings| {
        settings["hooks"]["Stop"][0]["hooks"].as_array_mut().unwrap().push(handler.clone());
        settings["permissions"]["deny"].as_array_mut().unwrap().push("Bash(curl:*)".into());
    });
    edit_json(&project, CURSOR, |settings| settings["hooks"]["afterFileEdit"] = json!([handler]));
    project.append(POLICY, "[[rule]]\ntoolName = \"glob\"\n");
    project.append(PLUGIN, "// my edit\n");

    project.run_shell("mv \"$PWD\" ../renamed");
    let project = project.create_sibling("renamed", "home");
    project
        .run_cli("uninstall --yes")
        .assert_exit_code(0)
        .assert_output_contains("countersign.js.1.bak");

    assert_eq!(
        read_json(&project, CLAUDE_LOCAL),
        json!({"hooks": {"Stop": [{"hooks": [handler]}]}, "permissions": {"deny": ["Bash(curl:*)"]}})
    );
    assert!(!project.run_shell("git status --short").contains(".claude"));
    assert_eq!(
        read_json(&project, CURSOR),
        json!({"version": 1, "hooks": {"afterFileEdit": [handler]}})
    );
    assert_eq!(project.read(POLICY), "[[rule]]\ntoolName = \"glob\"\n");
    assert!(project.read(&format!("{PLUGIN}.1.bak")).ends_with("// my edit\n"));
    assert!(!project.root.join(PLUGIN).exists());
}

#[test]
fn uninstall_without_a_record_keeps_what_may_be_the_users() {
    let project = TestProject::new();
    let key_rule = format!("Read(/{}/.config/countersign/key)", project.home.display());
    let claude = json!({"permissions": {"deny": [key_rule]}});
    let cursor_rules = json!({"permissions": {"deny": ["Write(**/.countersign/**)"]}});
    project.write(CLAUDE_LOCAL, claude.to_string());
    project.write(CURSOR_RULES, cursor_rules.to_string());
    project.run_as_reviewer(INIT_ALL).assert_exit_code(0);
    project.run_shell(REMOVE_RECORD);
    project.write(CLAUDE_USER, "not JSON, and not ours");

    project.run_cli("uninstall --yes").assert_exit_code(0);
    assert_eq!(read_json(&project, CLAUDE_LOCAL), claude);
    assert_eq!(read_json(&project, CURSOR_RULES), cursor_rules);
    for path in [CODEX, GEMINI, COPILOT, CURSOR, POLICY, PLUGIN] {
        assert!(!project.root.join(path).exists(), "{path}");
    }
}

#[test]
fn a_shared_file_stays_wired_until_the_last_project_is_uninstalled() {
    let first = TestProject::new();
    first.write(CLAUDE_LOCAL, "{}");
    first.commit("Track the settings");
    first.run_shell("git clone -q . ../second");
    let second = first.create_sibling("second", "home");
    let before = snapshot_settings(&first);
    for project in [&first, &second] {
        project.run_as_reviewer("init --agent claude,gemini --yes").assert_exit_code(0);
    }

    first
        .run_cli("uninstall --yes")
        .assert_exit_code(0)
        .assert_output_contains("another project uses it");
    second.run_cli("doctor").assert_exit_code(0);
    second.run_cli("uninstall --yes").assert_exit_code(0);
    assert_eq!(snapshot_settings(&first), before);
}

#[test]
fn init_never_overwrites_concurrent_edit_or_non_utf8_file() {
    let project = TestProject::new_guarded();
    project.write(CODEX, b"{\"name\": \"caf\xe9\"}");
    project
        .run_as_reviewer("init --agent codex --yes")
        .assert_exit_code(2)
        .assert_output_contains("left untouched");

    project.write(CODEX, "{}");
    let mut terminal = project.spawn_terminal("exec countersign init --agent codex", (200, 60));
    terminal.wait_for_text("Go ahead?");
    project.write(CODEX, r#"{"name": "new"}"#);
    terminal
        .send_keys("y\n")
        .wait_for_exit()
        .assert_exit_code(1)
        .assert_output_contains("edited meanwhile");
    assert_eq!(project.read(CODEX), r#"{"name": "new"}"#);
}

#[test]
fn init_extends_the_instructions_through_a_symlink() {
    let project = TestProject::new_empty_repository();
    project.write("docs/agents.md", "Mine.\n");
    project.run_shell("ln -s docs/agents.md AGENTS.md");
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);

    assert!(project.root.join("AGENTS.md").is_symlink());
    assert!(project.read("docs/agents.md").starts_with("Mine.\n\n## Working with countersign"));
}

/// Returns a project whose clients are all wired at user level, to a binary that is gone.
fn create_project_without_binary() -> TestProject {
    let mut project = TestProject::new();
    project.write(CLAUDE_LOCAL, "{}");
    project.commit("Track the settings");
    project
        .run_shell(&format!("mkdir \"../it's here\" ../unguarded; cp '{BINARY_PATH}' ../it*here"));
    project.binary = project.base_directory.join("it's here/countersign");
    project.run_as_reviewer(INIT_ALL).assert_exit_code(0);
    fs::remove_file(&project.binary).unwrap();
    project
}

#[test]
fn a_missing_binary_denies_only_tool_calls_in_a_guarded_project() {
    let project = create_project_without_binary();
    let run_hook = |command: &str, directory: &str| {
        let arguments = ["-c".to_owned(), command.to_owned()];
        project.create_sibling(directory, "home").run_program("sh".as_ref(), &arguments, b"{}")
    };

    for path in [CLAUDE_USER, CODEX, GEMINI, COPILOT, CURSOR] {
        for (event, entries) in read_json(&project, path)["hooks"].as_object().unwrap() {
            let handler = entries[0].pointer("/hooks/0").unwrap_or(&entries[0]);
            let command = handler["command"].as_str().or(handler["bash"].as_str()).unwrap();
            let is_guard = ["pretooluse", "beforetool"].contains(&event.to_lowercase().as_str());

            let outside = run_hook(command, "unguarded").assert_exit_code(0);
            let allow = if is_guard && path == CURSOR { r#"{"permission":"allow"}"# } else { "" };
            assert_eq!([outside.stdout.trim(), &outside.stderr], [allow, ""], "{path} {event}");

            let inside =
                run_hook(command, "My Project/src").assert_exit_code(if is_guard { 2 } else { 0 });
            assert_eq!(inside.stderr.contains("is missing"), is_guard);
            if is_guard && path == CURSOR {
                let root = project.root.display();
                run_hook(&format!("CURSOR_PROJECT_DIR='{root}' {command}"), "home")
                    .assert_exit_code(2);
            }
        }
    }
}

#[test]
#[ignore = "needs Node.js"]
fn without_the_binary_the_plugin_denies_only_in_a_guarded_project() {
    let project = create_project_without_binary();
    project.write("../plugin.mjs", project.read(PLUGIN));
    project.write(
        "../call.mjs",
        "import { Countersign } from './plugin.mjs';
        const hooks = await Countersign({ directory: process.argv[2] });
        await hooks['tool.execute.before']({ tool: 'read', sessionID: 's' }, { args: {} });",
    );

    project.run_shell("node ../call.mjs ../unguarded");
    project
        .try_run_shell("node ../call.mjs src")
        .assert_exit_code(1)
        .assert_output_contains("could not check");
}

fn run_sweep(project: &TestProject) -> Value {
    project.run_cli("sweep --apply --json").assert_exit_code(0).parse_json()["moved"].take()
}

/// Writes `path` with a time later than that of everything before it.
fn write_later(project: &TestProject, path: &str) {
    let start = std::time::SystemTime::now() + std::time::Duration::from_millis(1);
    wait_until(|| {
        project.run_shell(&format!("rm -f {path}; echo {path} > {path}"));
        fs::metadata(project.root.join(path)).unwrap().modified().unwrap() > start
    });
}

#[test]
fn sweep_moves_nothing_that_predates_init() {
    let project = TestProject::new();
    project.write(".gitignore", "*.old\n");
    project.commit("Ignore");
    for path in ["customers.backup", "tmp/notes.txt", "keys.old"] {
        project.write(path, path);
    }
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);

    write_later(&project, "debug.log");
    project.run_shell(
        "rm .gitignore; sed -i s/^/edited/ customers.backup; sed -i.bak s/a/b/ src/a.rs",
    );
    assert_eq!(run_sweep(&project), json!(["debug.log", "src/a.rs.bak"]));
    assert_eq!(project.run_cli("sweep --json").parse_json()["litter"], json!([]));
}

#[test]
fn without_init_sweep_moves_nothing_that_predates_the_baseline_commit() {
    let project = TestProject::new_empty_repository();
    project.write("customers.backup", "rows\n");
    project.write_list(&[build_feature_json("F1", "todo", "true")]);
    project.run_shell(&format!(
        "git add {LIST_FILE}; git commit -qm Plan; echo more >> customers.backup"
    ));
    project.run_shell("touch -d '1 day ago' customers.backup");

    write_later(&project, "debug.log");
    assert_eq!(run_sweep(&project), json!(["debug.log"]));
}

#[test]
fn sweep_overwrites_nothing() {
    let project = TestProject::new_guarded();
    for content in ["first", "second"] {
        project.write("debug.log", content);
        assert_eq!(run_sweep(&project), json!(["debug.log"]));
    }

    project.run_cli("sweep --restore").assert_exit_code(1);
    assert_eq!(project.read("debug.log"), "second");
    project.run_shell("rm debug.log; countersign sweep --restore");
    assert_eq!(project.read("debug.log"), "first");
}

#[test]
fn reintroduced_installation_fault_raises_new_alert() {
    let project = TestProject::new_guarded();
    let valid = project.read(CLAUDE_LOCAL);
    let disable_hooks =
        || edit_json(&project, CLAUDE_LOCAL, |settings| settings["disableAllHooks"] = true.into());
    let assert_new_alert = || {
        assert_eq!(project.get_finding_kinds("alert"), "guard-changed");
        project.acknowledge_alerts();
        assert_eq!(project.get_finding_kinds("alert"), "");
    };

    disable_hooks();
    assert_new_alert();
    for is_fix_observed in [false, true] {
        project.write(CLAUDE_LOCAL, &valid);
        assert!(!is_fix_observed || project.get_finding_kinds("alert").is_empty());
        disable_hooks();
        assert_new_alert();
    }

    // The acknowledgement survives an unrelated edit, and applies if it predates fault tracking.
    edit_json(&project, CLAUDE_LOCAL, |settings| settings["model"] = "other".into());
    assert_eq!(project.get_finding_kinds("alert"), "");
    project.run_shell("rm ~/.local/state/countersign/repositories/*/faults-*");
    assert_eq!(project.get_finding_kinds("alert"), "");

    // It does not cover an additional fault.
    project.write(CLAUDE_USER, r#"{"allowManagedHooksOnly": true}"#);
    assert_new_alert();

    fs::remove_file(project.root.join(CLAUDE_USER)).unwrap();
    for _ in 0..2 {
        fs::remove_file(project.root.join(CLAUDE_LOCAL)).unwrap();
        assert_new_alert();
        project.run_as_reviewer("init --yes").assert_exit_code(0);
    }
}

/// Sends the Cursor `event` for `command` `copy_count` times and returns each reply.
fn send_cursor_event(
    project: &TestProject,
    copy_count: usize,
    event: &str,
    command: &str,
) -> Vec<CommandOutput> {
    let mut payload = json!({
        "cursor_version": "1",
        "tool_name": "Shell",
        "tool_input": {"command": command},
    });
    if event == "postToolUse" {
        payload["tool_output"] = "a.rs".into();
    }
    (0..copy_count).map(|_| project.send_hook_event(event, payload.clone())).collect()
}

#[test]
fn an_event_that_cursor_sends_to_two_handlers_counts_once() {
    for (clients, copy_count) in [("cursor,claude", 2), ("cursor", 1)] {
        let project = TestProject::new();
        project.run_as_reviewer(&format!("init --agent {clients} --yes")).assert_exit_code(0);
        for call_count in 1..=4 {
            send_cursor_event(&project, copy_count, "preToolUse", "ls src");
            let replies = send_cursor_event(&project, copy_count, "postToolUse", "ls src");
            let warning_count =
                replies.iter().filter(|reply| reply.stdout.contains("looping")).count();
            assert_eq!(warning_count, usize::from(call_count == 4), "{clients} {call_count}");
        }
        let journal = project.read(".countersign-local/journal.jsonl");
        assert_eq!(journal.matches(r#""event":"tool""#).count(), 4);
        assert!(
            send_cursor_event(&project, copy_count, "preToolUse", "rm -r .countersign")
                .iter()
                .all(|reply| reply.exit_code == 2)
        );
    }
}

#[test]
fn a_tool_that_only_names_a_file_does_not_write_it() {
    let project = TestProject::new_guarded();
    let key = "~/.config/countersign/key";
    let cases = [
        ("ReportFindings", json!({"findings": [{"file": CLAUDE_LOCAL}, {"file": key}]}), 0),
        ("Artifact", json!({"file_path": CONFIG_FILE}), 0),
        (
            "mcp__github__add_comment_to_pending_review",
            json!({"path": CONFIG_FILE, "body": "Why?"}),
            0,
        ),
        ("mcp__ide__show_diff", json!({"path": LEDGER_FILE}), 0),
        ("Artifact", json!({"file_path": key}), 2),
        ("mcp__review__create_file", json!({"path": LEDGER_FILE}), 2),
        ("mcp__lint__report_coverage", json!({"output_path": LEDGER_FILE}), 2),
        ("mcp__lint__review_and_fix", json!({"path": LEDGER_FILE}), 2),
        ("mcp__lint__remove_comments", json!({"path": CONFIG_FILE}), 2),
    ];
    for (tool, input, expected_code) in cases {
        assert_eq!(project.send_tool_call(tool, input).exit_code, expected_code, "{tool}");
    }
}

/// A process on a pseudo-terminal, whose master the test can close.
struct PtyProcess {
    master: Option<Box<dyn portable_pty::MasterPty + Send>>,
    child: Child,
}

impl PtyProcess {
    /// Starts countersign with `arguments`. Only a controlling terminal sends SIGHUP on close.
    fn spawn(project: &TestProject, arguments: &str, is_controlling: bool) -> Self {
        let size = portable_pty::PtySize { rows: 40, cols: 140, ..Default::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let slave = File::options()
            .read(true)
            .write(true)
            .custom_flags(rustix::fs::OFlags::NOCTTY.bits() as i32)
            .open(pair.master.tty_name().unwrap())
            .unwrap();

        let child = Command::new("setsid")
            .args(is_controlling.then_some("--ctty"))
            .arg(BINARY_PATH)
            .args(arguments.split_whitespace())
            .current_dir(&project.root)
            .env_clear()
            .envs(project.get_environment())
            .env("TMPDIR", &project.base_directory)
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave)
            .spawn()
            .unwrap();
        Self { master: Some(pair.master), child }
    }

    fn wait_for_text(&self, text: &str) {
        let mut reader = self.master.as_ref().unwrap().try_clone_reader().unwrap();
        let mut parser = vt100::Parser::new(40.try_into().unwrap(), 140.try_into().unwrap(), 0);
        let mut buffer = [0; 8192];
        while !parser.screen().contents().contains(text) {
            let length = reader.read(&mut buffer).unwrap();
            assert!(length > 0, "no {text:?} in {}", parser.screen().contents());
            parser.process(&buffer[..length]);
        }
    }

    /// Closes the terminal, and returns the exit code.
    fn close_terminal(mut self) -> Option<i32> {
        self.master = None;
        let child = std::cell::RefCell::new(&mut self.child);
        wait_until(|| child.borrow_mut().try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for PtyProcess {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_closed_terminal_ends_the_program_and_its_checks() {
    let project = TestProject::new();
    project.write("test.sh", "echo $$ > ../pid; exec tail -f /dev/null\n");
    let project = project.with_config(&format!("{PASSING_CONFIG}rerun = true\n"));
    project.run_cli("ask session -m 'Please look'").assert_exit_code(0);

    for is_controlling in [false, true] {
        let cockpit = PtyProcess::spawn(&project, "", is_controlling);
        cockpit.wait_for_text("Clean exit");
        let mut reader = cockpit.master.as_ref().unwrap().try_clone_reader().unwrap();
        let pid_path = project.base_directory.join("pid");
        while fs::read(&pid_path).unwrap_or_default().is_empty() {
            assert!(reader.read(&mut [0; 8192]).unwrap() > 0);
        }
        drop(reader);
        assert_eq!(cockpit.close_terminal(), Some(0));
        assert!(!is_process_running(&project, "../pid"));
        fs::remove_file(pid_path).unwrap();

        for (arguments, text) in [("watch", "Please look"), ("demo", "Clean exit")] {
            let process = PtyProcess::spawn(&project, arguments, is_controlling);
            process.wait_for_text(text);
            assert!(matches!(process.close_terminal(), Some(0 | 129)), "{arguments}");
        }
        assert_eq!(project.run_shell("find .. -maxdepth 1 -name 'countersign-demo-*'"), "");
    }

    let stamp = PtyProcess::spawn(&project, "stamp seen --yes", true);
    stamp.wait_for_text("passphrase");
    assert!(matches!(stamp.close_terminal(), Some(1 | 129)));
    assert_eq!(project.read(LEDGER_FILE), "");
}
