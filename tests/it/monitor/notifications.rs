//! Tests of `watch`, `notify_command` and terminal notifications.

use serde_json::{Value, json};

use super::{
    create_project_in_session, send_permission_request, simulate_shell_call, start_prompted_session,
};
use crate::support::{
    CONFIG_FILE, PASSING_CONFIG, TestProject, TestTerminal, build_feature_json, wait_until,
};

fn set_notify_command(project: &TestProject, command: &str) {
    let setting = format!("notify_command = '{command}'\n");
    project.write("../home/.config/countersign/cockpit.toml", setting);
}

/// Starts `watch` and waits until it reports a question, which shows that it has loaded.
fn start_watch(project: &TestProject) -> TestTerminal {
    project.run_cli("ask question -m 'Which port?'").assert_exit_code(0);
    let mut watch = project.spawn_terminal("exec countersign watch", (250, 60));
    watch.wait_for_text(r#""kind":"question","detail":"Which port?""#);
    watch
}

#[test]
fn watch_reports_each_event_once() {
    let project = start_prompted_session(
        TestProject::new().with_config(&format!("{PASSING_CONFIG}[limits]\nattempts = 1\n")),
    );
    let mut watch = start_watch(&project);
    let format_kind = |kind: &str| format!(r#""kind":"{kind}""#);
    project.run_cli("answer -m 8080").assert_exit_code(0);

    send_permission_request(&project);
    project.send_hook_event("Notification", json!({"notification_type": "permission_prompt"}));
    watch.wait_for_text(&format_kind("waiting"));

    (0..6).for_each(|_| drop(simulate_shell_call(&project, "ls", "a")));
    watch.wait_for_text(&format_kind("looping"));

    project.send_hook_event("StopFailure", json!({"error": "rate_limit"}));
    watch.wait_for_text(&format_kind("failed"));

    project.send_hook_event("UserPromptSubmit", json!({"prompt": "go"}));
    project.run_cli("start F2").assert_exit_code(0);
    project.run_cli("verify F2").assert_exit_code(1);
    watch.wait_for_text(&format_kind("limit"));

    project.run_shell("countersign start F1; echo 'fn b() {}' >> src/a.rs; countersign verify F1");
    simulate_shell_call(&project, "echo 'fn b() {}' >> src/a.rs", "");
    (0..2).for_each(|_| drop(project.send_hook_event("Stop", json!({}))));
    watch.wait_for_text(&format_kind("dirty-exit"));

    project.edit_list(|list| drop(list.remove(2)));
    watch.wait_for_text(&format_kind("alert"));

    project.run_cli("ask session -m Look").assert_exit_code(0);
    watch.wait_for_text(&format_kind("request"));

    let output = String::from_utf8_lossy(&watch.raw_output).into_owned();
    for kind in ["question", "waiting", "looping", "failed", "limit", "dirty-exit", "request"] {
        assert_eq!(output.matches(&format_kind(kind)).count(), 1, "{kind} in {output}");
    }
    assert_eq!(output.matches("feature-removed").count(), 1, "{output}");
}

#[test]
fn watch_reports_finished_list() {
    let project = TestProject::new();
    project.write_list(&[build_feature_json("F1", "todo", "true")]);
    let project = start_prompted_session(project.with_config(PASSING_CONFIG));
    let mut watch = start_watch(&project);

    project.run_cli("verify F1").assert_exit_code(0);
    watch.wait_for_text(r#""kind":"finished""#);
}

#[test]
fn notify_command_runs_once_per_event_with_tui_and_watch() {
    let project = create_project_in_session();
    set_notify_command(&project, "cat >> ~/../calls");
    project.write("../calls", "");
    let mut watch = start_watch(&project);
    let mut tui = project.start_tui((140, 40));

    project.run_cli("answer -m 8080").assert_exit_code(0);
    project.run_cli("ask session -m Look").assert_exit_code(0);
    watch.wait_for_text("Look");
    tui.wait_for_text("Look");
    project.send_hook_event("StopFailure", json!({"error": "rate_limit"}));
    wait_until(|| ["Look", "failed"].iter().all(|text| project.read("../calls").contains(text)));

    let calls = project.read("../calls");
    let lines = calls.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let request: Vec<Value> = lines.filter(|line| line["kind"] == "request").collect();
    let expected =
        json!({"kind": "request", "detail": "session asks: Look", "worktree": project.root});
    assert_eq!(request, [expected]);
}

#[test]
fn failing_or_hanging_notify_command_does_not_block_watch() {
    let project = create_project_in_session();
    set_notify_command(
        &project,
        "if grep -q question; then mkfifo ~/never; cat ~/never; else exit 3; fi",
    );
    let mut watch = start_watch(&project);

    project.run_cli("ask session -m Look").assert_exit_code(0);
    watch.wait_for_text("Look").wait_for_text("notify_command").wait_for_text("3");
}

#[test]
fn repository_config_cannot_set_notify_command() {
    let project = TestProject::new();
    project.write(CONFIG_FILE, "notify_command = 'touch planted'\n");
    project.run_cli("status").assert_output_contains("notify_command");

    drop(start_watch(&project));
    assert!(!project.root.join("planted").exists());
}

#[test]
fn terminal_receives_one_notification_and_title() {
    for (term, expected_sequence, unexpected_sequence) in
        [("xterm-kitty", "]9;", "]777;"), ("foot", "]777;", "]9;")]
    {
        let project = create_project_in_session();
        let mut tui = project.spawn_terminal(&format!("TERM={term} exec countersign"), (140, 40));
        tui.wait_for_text("claude is working");

        send_permission_request(&project);
        tui.wait_for_text("is waiting").send_keys("?").wait_for_text("Acting");

        let raw = String::from_utf8_lossy(&tui.raw_output);
        assert_eq!(
            (raw.matches(expected_sequence).count(), raw.matches(unexpected_sequence).count()),
            (1, 0),
            "{term}"
        );
        let title = raw.rsplit("\x1b]2;").next().unwrap().split('\x07').next().unwrap();
        assert!(title.contains("waiting"), "{title}");
    }
}

#[test]
fn each_failed_turn_in_transcript_notifies() {
    let project = TestProject::new_guarded();
    let client_fields = json!({"transcript_path": project.base_directory.join("rollout-1.jsonl")});
    let failure = include_str!("../../fixtures/transcripts/codex-failed.jsonl");
    project.write("../rollout-1.jsonl", "");
    let mut watch = start_watch(&project);
    project.run_cli("answer -m 8080").assert_exit_code(0);

    for turn in 1..=2 {
        project.send_hook_event("UserPromptSubmit", client_fields.clone());
        project.append("../rollout-1.jsonl", failure);
        watch.wait_for_screen(|screen| screen.matches(r#""kind":"failed""#).count() == turn);
    }
}

#[test]
fn unclean_session_end_with_background_task_notifies() {
    let project = create_project_in_session();
    let mut watch = start_watch(&project);
    project.run_cli("answer -m 8080").assert_exit_code(0);

    project.append("src/a.rs", "fn b() {}\n");
    simulate_shell_call(&project, "echo 'fn b() {}' >> src/a.rs", "").assert_exit_code(0);
    project.send_hook_event("Stop", json!({"background_tasks": [{"status": "running"}]}));
    project.send_hook_event("SessionEnd", json!({}));
    watch.wait_for_text(r#""kind":"dirty-exit""#);
}
