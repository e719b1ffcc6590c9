//! Tests of compatibility with the behaviour of agent clients, git and OpenSSH.

use serde_json::json;

use crate::monitor::{create_project_in_session, simulate_shell_call};
use crate::support::{
    BINARY_PATH, CONFIG_FILE, PASSING_CONFIG, PASSPHRASE, TestProject, wait_until,
};

/// Installs `script` as the program `name`, ahead of the real one on `PATH`.
fn install_stub_program(project: &mut TestProject, name: &str, script: &str) {
    project.write(&format!("../tools/{name}"), format!("#!/bin/sh\n{script}\n"));
    project.run_shell(&format!("chmod +x ../tools/{name}"));
    project.path_prefix = format!("{}/tools:", project.base_directory.display());
}

#[test]
fn relocated_client_directory_is_configured_and_protected() {
    for (client, variable, file) in [
        ("copilot", "COPILOT_HOME", "hooks/countersign.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json"),
    ] {
        let mut project = TestProject::new_guarded();
        let write = format!("echo {{}} > ../moved/{file}");
        // A directory named `.gemini` is protected at any location.
        project.send_shell_call(&write).assert_exit_code(if client == "gemini" { 2 } else { 0 });

        project.extra_env.push((variable, format!("{}/moved", project.base_directory.display())));
        project.run_as_reviewer(&format!("init --agent {client} --yes")).assert_exit_code(0);
        project.send_shell_call(&write).assert_exit_code(2);
        assert!(client == "claude" || project.read(&format!("../moved/{file}")).contains("hook"));
    }
}

#[test]
fn doctor_queries_codex_for_hook_trust() {
    for (trust, code) in [("trusted", 0), ("modified", 1)] {
        let mut project = TestProject::new();
        project.run_as_reviewer("init --agent codex --yes").assert_exit_code(0);
        let key = format!("{}/.codex/hooks.json:pre_tool_use:0:0", project.home.display());
        let config = format!("[hooks.state.\"{key}\"]\ntrusted_hash = \"sha256:0\"\n");
        project.write("../home/.codex/config.toml", config);
        project.run_cli("doctor").assert_output_contains("is not known");

        let command = format!("{BINARY_PATH} hook");
        let hook = json!({"eventName": "stop", "command": command, "trustStatus": trust});
        let response = json!({"id": 2, "result": {"data": [{"hooks": [hook]}]}});
        install_stub_program(
            &mut project,
            "codex",
            &format!("echo '{response}'; exec cat > /dev/null"),
        );
        assert!(!project.run_cli("doctor").assert_exit_code(code).stdout.contains("is not known"));
    }
}

#[test]
fn doctor_reports_hooks_disabled_by_environment_or_system_settings() {
    let project = TestProject::new_guarded();
    project.run_cli("doctor").assert_exit_code(0);
    project
        .try_run_shell("CLAUDE_CODE_SAFE_MODE=1 countersign doctor")
        .assert_exit_code(1)
        .assert_output_contains("SAFE_MODE");

    project.run_as_reviewer("init --agent gemini --yes").assert_exit_code(0);
    project.write("../system.json", r#"{"hooksConfig": {"enabled": false}}"#);
    let moved = "GEMINI_CLI_SYSTEM_SETTINGS_PATH=../system.json countersign doctor";
    project.try_run_shell(moved).assert_exit_code(1).assert_output_contains("system.json");
}

#[test]
fn hook_uses_binary_symlink_and_protects_both_paths() {
    let mut project = TestProject::new();
    project.run_shell(&format!(
        "mkdir ../bin ../1.0; cp '{BINARY_PATH}' ../1.0; ln -s ../1.0/countersign ../bin"
    ));
    project.binary = project.base_directory.join("bin/countersign");
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);

    assert!(project.read(".claude/settings.local.json").contains("/bin/countersign hook"));
    project.send_shell_call("rm ../bin/countersign").assert_exit_code(2);
    project.send_shell_call("cp a ../1.0/countersign").assert_exit_code(2);
}

#[test]
fn deny_rule_escapes_brackets_in_directory_name() {
    let project = TestProject::new();
    project.run_shell("cp -r . '../a[1]'");
    let project = project.create_sibling("a[1]", "home").with_config(PASSING_CONFIG);

    assert!(project.read(".claude/settings.local.json").contains(r"a\\[1\\]/.countersign/**"));
}

#[test]
fn stop_block_is_not_consumed_by_other_hook_or_background_task() {
    let project = create_project_in_session();
    let command = "countersign start F1; echo 'fn b() {}' >> src/a.rs; countersign verify F1";
    project.run_shell(command);
    simulate_shell_call(&project, command, "").assert_exit_code(0);
    let is_stop_blocked = |event| {
        let output = project.send_hook_event("Stop", event);
        (output.stdout + &output.stderr).contains("the exit is not clean")
    };

    assert!(!is_stop_blocked(json!({"background_tasks": [{"id": "a", "status": "running"}]})));
    assert_eq!(project.get_status()["agents"][0]["detail"], "background tasks");
    assert!(is_stop_blocked(json!({"stop_hook_active": true})));
    assert!(!is_stop_blocked(json!({"stop_hook_active": true})));
}

#[test]
fn reply_includes_hook_event_name() {
    let project = create_project_in_session();
    project.run_cli("note -m Look").assert_exit_code(0);

    let failed =
        json!({"tool_name": "Bash", "tool_input": {"command": "a"}, "error": "Exit code 1"});
    let reply = project.send_hook_event("PostToolUseFailure", failed).parse_json();
    assert_eq!(reply["hookSpecificOutput"]["hookEventName"], "PostToolUseFailure");
}

#[test]
fn forked_session_retains_baseline() {
    let project = create_project_in_session();
    let get_baseline = || project.get_status()["baseline"]["session"]["commit"].take();
    let first = get_baseline();
    project.commit("More");

    project.send_hook_event("SessionStart", json!({"source": "fork", "session_id": "two"}));
    assert_eq!(get_baseline(), first);
    project.send_hook_event("SessionStart", json!({"source": "startup", "session_id": "three"}));
    assert_ne!(get_baseline(), first);
}

#[test]
fn pause_allows_read_only_and_question_tools() {
    let project = create_project_in_session();
    project.run_cli("pause").assert_exit_code(0);

    for tool in ["TaskList", "TaskGet", "TaskOutput", "ReadMcpResourceTool", "ask_user"] {
        project.send_tool_call(tool, json!({})).assert_exit_code(0);
    }
    project.send_tool_call("TaskCreate", json!({})).assert_exit_code(2);
}

#[test]
fn every_path_and_command_of_tool_call_is_checked() {
    let project = create_project_in_session();
    let key = project.home.join(".config/countersign/key");

    project.send_tool_call("read_many_files", json!({"include": ["src/**"]})).assert_exit_code(0);
    project.send_tool_call("read_many_files", json!({"include": [key]})).assert_exit_code(2);
    project.send_tool_call("Bash", json!({"command": "touch x", "cwd": "src"})).assert_exit_code(0);
    project
        .send_tool_call("Bash", json!({"command": "touch x", "cwd": ".countersign"}))
        .assert_exit_code(2);
    project
        .send_tool_call("mcp__a__go", json!({"path": "src", "command": "ls"}))
        .assert_exit_code(0);
    project
        .send_tool_call("mcp__a__go", json!({"path": "src", "command": "rm -r .countersign"}))
        .assert_exit_code(2);
}

#[test]
fn duplicate_copilot_event_is_guarded_twice_and_journaled_once() {
    let project = TestProject::new();
    project.run_as_reviewer("init --agent copilot,claude --yes").assert_exit_code(0);
    let send = |name: &str, change: &str| {
        let fixture =
            format!("{}/tests/fixtures/payloads/copilot/{name}", env!("CARGO_MANIFEST_DIR"));
        project.try_run_shell(&format!(
            "sed \"s,/project,$PWD,g; {change}\" '{fixture}' | countersign hook"
        ))
    };

    send("camel-preToolUse-create.json", "").assert_exit_code(0);
    send("pascal-PreToolUse-Write.json", "").assert_exit_code(0);
    let journal = project.read(".countersign-local/journal.jsonl");
    assert_eq!(journal.matches(r#""event":"tool""#).count(), 1, "{journal}");

    send("pascal-PreToolUse-Write.json", r#"/path/s,$PWD/,$PWD/.countersign/,"#)
        .assert_output_contains("denied");
}

#[test]
fn note_limit_counts_bytes_and_never_truncates() {
    let project = create_project_in_session();
    let notes = ['\u{4e00}', '\u{4e8c}'].map(|letter| letter.to_string().repeat(2000));
    notes
        .iter()
        .for_each(|note| drop(project.run_cli(&format!("note -m {note}")).assert_exit_code(0)));

    for note in &notes {
        assert!(
            simulate_shell_call(&project, "ls", note).assert_output_contains(note).stdout.len()
                < 10_000
        );
    }
}

#[test]
fn gemini_reply_explains_escaped_angle_brackets() {
    let project = TestProject::new_guarded();
    let client_fields =
        json!({"transcript_path": "/home/user/.gemini/tmp/a/chats/b.json", "timestamp": "a"});
    assert!(
        !project.send_hook_event("SessionStart", client_fields.clone()).stdout.contains("&lt;")
    );

    project.run_cli("note -m 'Run it with 2> log'").assert_exit_code(0);
    project
        .send_hook_event("BeforeAgent", client_fields)
        .assert_output_contains("stand for the angle brackets");
}

#[test]
fn commit_does_not_change_fingerprint() {
    for change in [
        r"printf 'a\r\n' > w.txt; git add -A; git commit -qm W; git config core.autocrlf true
          printf 'b\r\n' >> w.txt; printf 'c\r\n' > new.txt",
        "git config core.fileMode false; echo true > run.sh; chmod +x run.sh",
    ] {
        let project = TestProject::new();
        project.run_shell(change);
        let before = project.get_status()["fingerprint"].take();

        project.commit("Change");
        assert_eq!(project.get_status()["fingerprint"], before, "{change}");
    }
}

#[test]
fn check_does_not_inherit_git_hook_variables() {
    let project = TestProject::new().with_config("[checks]\ntests = 'env > ../seen'\n");
    project.try_run_shell("GIT_DIR=$PWD/.git GIT_PREFIX=a GIT_PAGER=cat countersign check exit");

    let environment = project.read("../seen");
    assert!(
        environment.contains("GIT_PAGER=")
            && !environment.contains("GIT_DIR=")
            && !environment.contains("GIT_PREFIX=")
    );
}

#[test]
fn doctor_reports_outdated_git() {
    let mut project = TestProject::new_guarded();
    let git_path = project.run_shell("command -v git");
    let script = format!(
        "case \"$*\" in *version) echo git version 2.34.1;; *) exec {} \"$@\";; esac",
        git_path.trim()
    );
    install_stub_program(&mut project, "git", &script);

    project.run_cli("doctor").assert_output_contains("2.34.1").assert_output_contains("2.36");
}

#[test]
fn p521_key_signs_and_public_key_is_rejected_with_reason() {
    let project = TestProject::new();
    project.write(CONFIG_FILE, PASSING_CONFIG);
    project.run_shell(&format!("ssh-keygen -q -t ecdsa -b 521 -N '{PASSPHRASE}' -f ~/id"));
    project
        .run_as_reviewer("init --agent claude --key ~/id.pub --yes")
        .assert_exit_code(2)
        .assert_output_contains("ssh-agent");

    project.run_as_reviewer("init --agent claude --key ~/id --yes").assert_exit_code(0);
    project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
    assert_eq!(project.get_status()["stamps"]["valid"], 1);
}

#[test]
fn copy_inside_tmux_uses_tmux_buffer() {
    let mut project = TestProject::new_guarded();
    project.write("../copied", "");
    install_stub_program(&mut project, "tmux", "{ echo \"$@\"; cat; } > ~/../copied");

    let mut tui = project.spawn_terminal("TMUX=a exec countersign", (140, 40));
    tui.wait_for_text("Feature F1").send_keys("2y");
    wait_until(|| project.read("../copied").starts_with("load-buffer -w -\nF1"));
}

#[test]
#[ignore = "needs bubblewrap and user namespaces"]
fn sandbox_blocks_terminal_injection_and_codex_daemon() {
    let mut project = TestProject::new_guarded();
    let inject_input =
        "python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b\"x\")'";

    // On a pipe the ioctl fails with another error, so the message identifies the sandbox.
    project.try_run_shell(inject_input).assert_output_contains("Inappropriate ioctl");
    project
        .try_run_shell(&format!("countersign sandbox -- {inject_input}"))
        .assert_output_contains("not permitted");

    project.write("../home/.codex/app-server-control/socket", "");
    install_stub_program(&mut project, "codex", "echo \"$@\" $(ls ~/.codex/app-server-control)");
    assert_eq!(project.run_shell("codex"), "socket\n");
    assert_eq!(project.run_shell("countersign sandbox -- codex"), "--no-daemon\n");
}
