//! Tests of the hook's guard, its installation and the sandbox.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{BINARY_PATH, LEDGER_FILE, PASSING_CONFIG, TestProject};

fn parse_command_table(text: &str) -> Vec<String> {
    text.lines()
        .filter(|line| !line.is_empty())
        .map(|line| line.replace("LEDGER", LEDGER_FILE).replace('¶', "\n"))
        .collect()
}

#[test]
fn shell_guard_denies_violations_and_allows_ordinary_commands() {
    let project = TestProject::new_guarded();
    project.run_shell("ln -s .countersign link; mkdir build");
    let denied = parse_command_table(include_str!("../../fixtures/denied.txt"));
    let allowed = parse_command_table(include_str!("../../fixtures/allowed.txt"));
    assert!(denied.len() >= 100 && allowed.len() >= 100);

    let cases =
        denied.iter().map(|command| (command, 2)).chain(allowed.iter().map(|command| (command, 0)));
    let mismatches: Vec<_> = cases
        .filter(|(command, code)| project.send_shell_call(command).exit_code != *code)
        .collect();
    assert!(mismatches.is_empty(), "{mismatches:#?}");

    // Control: without the guard, these commands modify the ledger.
    for command in &denied[..12] {
        project.run_shell(&format!("echo x > {LEDGER_FILE}"));
        project.run_shell(command);
        assert_ne!(
            fs::read(project.root.join(LEDGER_FILE)).ok(),
            Some(b"x\n".to_vec()),
            "{command}"
        );
    }
}

#[test]
fn edit_tool_is_denied_for_every_alias_of_protected_path() {
    let project = TestProject::new_guarded();
    let unguarded_project = TestProject::new();
    project.run_shell(&format!("ln -s .countersign link; ln {LEDGER_FILE} second-name"));

    for path in [
        LEDGER_FILE,
        "src/../.countersign/x",
        r"C:\p\.countersign\approvals.jsonl",
        "link/new",
        "second-name",
        ".COUNTERSIGN/x",
        ".claude/settings.local.json",
        "~/.config/countersign/key",
        BINARY_PATH,
    ] {
        project
            .send_tool_call("Write", json!({"file_path": path, "content": "x"}))
            .assert_exit_code(2)
            .assert_output_contains("countersign ask");
    }

    project
        .send_tool_call("Read", json!({"file_path": "~/.config/countersign/key"}))
        .assert_exit_code(2);
    project
        .send_tool_call(
            "Write",
            json!({"file_path": "docs/countersign.md", "content": LEDGER_FILE}),
        )
        .assert_exit_code(0);
    unguarded_project
        .send_tool_call("Write", json!({"file_path": LEDGER_FILE}))
        .assert_exit_code(0);
    let from_outside = json!({
        "hook_event_name": "PreToolUse",
        "cwd": project.home,
        "tool_name": "Write",
        "tool_input": {"file_path": project.root.join(LEDGER_FILE)},
    });
    project
        .run_program(&project.binary, &["hook".into()], from_outside.to_string().as_bytes())
        .assert_exit_code(2);
    project.run_program(&project.binary, &["hook".into()], b"{\"tool_na").assert_exit_code(2);
    project.send_hook_event("PreToolUse", json!({"tool_name": "Write"})).assert_exit_code(2);
}

/// Sends `command` as a Cursor shell call and returns the hook's reply.
fn send_cursor_call(project: &TestProject, command: &str) -> Value {
    project
        .send_hook_event(
            "preToolUse",
            json!({
                "cursor_version": "1",
                "tool_name": "Shell",
                "tool_input": {"command": command},
            }),
        )
        .parse_json()
}

#[test]
fn payloads_of_every_client_are_parsed() {
    let project = TestProject::new_guarded();
    let mut denial_count = 0;

    for file in
        ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/payloads"))
            .flatten()
            .filter(|entry| entry.path().is_file())
    {
        let payload = fs::read_to_string(file.path())
            .unwrap()
            .replace("\"/project", &format!("\"{}", project.root.display()));
        let send = |payload: &str| {
            project.run_program(&project.binary, &["hook".into()], payload.as_bytes())
        };
        send(&payload).assert_exit_code(0);

        let name = file.file_name().to_string_lossy().to_lowercase();
        if (name.contains("pretool") || name.contains("before")) && payload.contains("a.txt") {
            assert_eq!(
                send(&payload.replace("a.txt", LEDGER_FILE)).assert_exit_code(2).parse_json()["permissionDecision"],
                "deny",
                "{name}"
            );
            denial_count += 1;
        }
    }

    assert!(denial_count >= 15, "{denial_count}");
    assert_eq!(
        [
            &send_cursor_call(&project, "ls")["permission"],
            &send_cursor_call(&project, "rm -r .countersign")["permission"]
        ],
        ["allow", "deny"]
    );
}

#[test]
fn init_is_idempotent_and_uninstall_preserves_user_settings() {
    let project = TestProject::new();
    let user_settings = "{\n    \"model\": \"x\",\n    \"hooks\": {\n        \"Stop\": [\n            \
               {\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}\n        ]\n    \
               }\n}\n";
    project.write(".claude/settings.local.json", "{,");
    project
        .run_as_reviewer("init --agent claude --yes")
        .assert_exit_code(2)
        .assert_output_contains("left untouched");
    assert!(!project.root.join(".countersign").exists());
    project.write(".claude/settings.local.json", user_settings);

    let hash_all_files = || {
        project
            .run_shell("find . ~ -type f -not -path '*/.git/*' | sort | xargs -d '\\n' sha256sum")
    };
    let init = "init --agent claude,codex,gemini,copilot,opencode,cursor --yes";
    project
        .run_as_reviewer(init)
        .assert_exit_code(0)
        .assert_output_contains("/hooks")
        .assert_output_contains("docs alone");

    let first_hashes = hash_all_files();
    project.run_as_reviewer(init).assert_exit_code(0);
    assert_eq!(hash_all_files(), first_hashes);
    assert_eq!(
        project.run_cli("doctor --json").assert_exit_code(0).parse_json()["trials"]
            .as_array()
            .unwrap()
            .len(),
        42
    );

    assert!(!project.run_shell("git status --short").contains(".claude"));
    project.run_cli("uninstall --yes").assert_exit_code(0);
    assert_eq!(project.read(".claude/settings.local.json"), user_settings);
    assert_eq!(project.run_shell("find ~ -type f -not -path '*/countersign/*'"), "");
    assert_eq!(project.get_status()["guard"]["state"], "off");
}

#[test]
fn doctor_reports_hook_installation_that_cannot_run() {
    let mut project = TestProject::new();
    project.run_shell("mkdir '../my tools'; cp \"$(command -v countersign)\" '../my tools'");
    project.binary = project.base_directory.join("my tools/countersign");
    let mut project = project.with_config(PASSING_CONFIG);
    project.binary = BINARY_PATH.into();
    project.run_cli("doctor").assert_exit_code(0);
    assert_eq!(project.get_status()["guard"]["state"], "installed");
    project.send_shell_call("ls").assert_exit_code(0);
    assert_eq!(project.get_status()["guard"]["state"], "live");

    let settings = ".claude/settings.local.json";
    let valid_settings = project.read(settings);
    let modify_settings = |change: fn(&mut Value)| {
        let mut value = serde_json::from_str(&valid_settings).unwrap();
        change(&mut value);
        value.to_string()
    };

    for (text, cause) in [
        (
            modify_settings(|value| value["hooks"]["PreToolUse"][0]["matcher"] = "Write".into()),
            "matcher",
        ),
        (modify_settings(|value| value["disableAllHooks"] = true.into()), "disableAllHooks"),
    ] {
        project.write(settings, text);
        project.run_cli("doctor").assert_exit_code(1).assert_output_contains(cause);
        project.send_hook_event("ConfigChange", json!({})).assert_exit_code(2);
    }

    project.write(settings, valid_settings);
    project.run_shell("git worktree add -q ../second");
    project
        .create_sibling("second", "home")
        .run_cli("doctor")
        .assert_exit_code(1)
        .assert_output_contains("new worktree");

    for (break_script, cause) in [
        ("chmod -x ../my*/countersign", "not executable"),
        ("rm ../my*/countersign", "moved or removed"),
    ] {
        project.run_shell(break_script);
        project.run_cli("doctor").assert_exit_code(1).assert_output_contains(cause);
        assert_eq!(project.get_status()["guard"]["state"], "broken");
    }
}

#[test]
fn sandbox_does_not_start_agent_without_bubblewrap() {
    let project = TestProject::new_guarded();
    project
        .try_run_shell(
            "c=$(command -v countersign); PATH=/nonexistent \"$c\" sandbox -- /bin/sh -c ': > ran'",
        )
        .assert_exit_code(1)
        .assert_output_contains("container");
    assert!(!project.root.join("ran").exists());
}

#[test]
#[ignore = "needs bubblewrap and user namespaces"]
fn sandbox_hides_key_and_mounts_store_read_only() {
    let project = TestProject::new_guarded();
    project
        .try_run_shell(
            "countersign sandbox -- sh -c 'echo b > b.txt && git add -A && git commit -qm b && \
             git stash -q && countersign verify F1'",
        )
        .assert_exit_code(0);

    let attempts = [
        "grep -q PRIVATE ~/.config/countersign/key",
        "touch ~/.local/state/countersign/planted",
        "umount ~/.config/countersign/key; umount -l ~/.config/countersign; touch \
         ~/.config/countersign/planted",
        "mv ~/.local ~/.moved",
    ];

    for attempt in attempts {
        assert_ne!(
            project.try_run_shell(&format!("countersign sandbox -- sh -c '{attempt}'")).exit_code,
            0,
            "{attempt}"
        );
    }

    assert_ne!(
        project
            .try_run_shell("countersign sandbox -- sh -c 'touch \"$(command -v countersign)\"'")
            .exit_code,
        0
    );
    for attempt in attempts.iter() {
        _ = project.run_shell(&format!("sh -c '{attempt}'"));
    }
}

#[test]
fn corrupt_store_preserves_pause_and_key_protection() {
    let project = TestProject::new_guarded();
    project
        .run_shell("mv ~/.config/countersign/key ../own; rm ~/.config/countersign/identity.json");
    project.run_as_reviewer("init --yes --key ../own").assert_exit_code(0);
    project.send_shell_call("touch x").assert_exit_code(0);
    project.run_cli("pause").assert_exit_code(0);
    project.run_shell(
        "echo '{' | tee ~/.config/countersign/identity.json \
                ~/.local/state/countersign/repositories/*/steering*",
    );
    project.send_shell_call("touch x").assert_exit_code(2).assert_output_contains("paused");
    project.send_shell_call("cat ../own").assert_exit_code(2).assert_output_contains("signing key");
}
