//! Tests of agent state tracking and token usage.

use serde_json::{Value, json};

use super::{
    build_transcript_line, create_project_in_session, get_agent_state, send_permission_request,
    simulate_shell_call,
};
use crate::support::TestProject;

#[test]
fn agent_state_follows_events_in_status_and_tui() {
    let project = create_project_in_session();
    project.run_cli("start F1").assert_exit_code(0);
    let mut tui = project.start_tui((140, 40));

    project.send_shell_call("pytest -k secret_name").assert_exit_code(0);
    tui.wait_for_text("claude is working on F1").wait_for_text("pytest");
    assert_eq!(project.get_status()["agents"][0]["detail"], "pytest");

    send_permission_request(&project);
    tui.wait_for_text("claude is waiting on F1").wait_for_text("a permission for npm");

    project.send_hook_event("StopFailure", json!({"error": "rate_limit"}));
    tui.wait_for_text("claude has failed").wait_for_text("rate");
    assert_eq!(get_agent_state(&project), "failed");

    project.send_hook_event("UserPromptSubmit", json!({"prompt": "again"}));
    project.send_hook_event("Stop", json!({}));
    tui.wait_for_text("claude is idle");

    project.send_hook_event("SessionEnd", json!({"reason": "other"}));
    assert_eq!(get_agent_state(&project), "ended");
}

#[test]
fn agent_without_events_for_five_minutes_is_silent() {
    let project = create_project_in_session();
    assert_eq!(get_agent_state(&project), "working");

    project
        .run_shell(r#"sed -i -E 's/"at":"[0-9]{4}/"at":"2020/' .countersign-local/journal.jsonl"#);
    assert_eq!(get_agent_state(&project), "silent");
}

#[test]
fn token_usage_is_read_from_transcript_or_is_null() {
    let project = TestProject::new_guarded();
    let path = project.base_directory.join("session.jsonl");
    let get_tokens = || project.get_status()["agents"][0]["tokens"].take();

    project.send_hook_event("SessionStart", json!({"source": "startup", "transcript_path": path}));
    assert_eq!(get_tokens(), json!(null), "it is missing");

    project.write("../session.jsonl", "{\"type\":\"of a later version\"}\n");
    assert_eq!(get_tokens(), json!(null));

    let second_line = build_transcript_line("b", 200, 20);
    project.append("../session.jsonl", &(build_transcript_line("a", 100, 10) + &second_line[..30]));
    assert_eq!(get_tokens(), json!({"input": 100, "output": 10}));

    project.append("../session.jsonl", &second_line[30..]);
    assert_eq!(get_tokens(), json!({"input": 300, "output": 30}));
}

#[test]
fn timeline_groups_calls_and_feature_shows_token_usage() {
    let project = TestProject::new_guarded();
    project.write("../session.jsonl", "");
    let path = project.base_directory.join("session.jsonl");
    project.send_hook_event("SessionStart", json!({"source": "startup", "transcript_path": path}));
    project.run_cli("start F1").assert_exit_code(0);

    for name in ["a", "b", "c"] {
        project.send_tool_call("Read", json!({"file_path": project.root.join(name)}));
    }
    project.send_shell_call("touch .countersign/x").assert_exit_code(2);
    project.send_hook_event("PostCompact", json!({}));
    project.append("../session.jsonl", &build_transcript_line("a", 40_000, 2_000));
    project.run_cli("verify F1").assert_exit_code(0);

    let mut tui = project.start_tui((140, 40));
    tui.send_keys("@")
        .wait_for_text("read 3 files")
        .wait_for_text("denied")
        .wait_for_text("compact");
    tui.send_keys("q2").wait_for_text("42k tokens");
}

#[test]
fn no_command_prompt_or_output_is_stored() {
    let project = create_project_in_session();
    project.send_hook_event("UserPromptSubmit", json!({"prompt": "use hunter2"}));
    for _ in 0..4 {
        simulate_shell_call(
            &project,
            "TOKEN=hunter2 curl -u me:hunter2 localhost",
            "hunter2 is wrong",
        );
    }
    project.send_hook_event(
        "PermissionRequest",
        json!({"tool_name": "Bash", "tool_input": {"command": "su hunter2"}}),
    );
    project.send_hook_event("StopFailure", json!({"error": "the key hunter2 was refused"}));
    project.send_hook_event("Stop", json!({"last_assistant_message": "It was hunter2."}));

    project.run_shell("countersign status --json > ../said; countersign export trace >> ../said");
    assert!(project.read(".countersign-local/journal.jsonl").contains("curl"));
    assert_eq!(project.try_run_shell("grep -rl hunter2 ..").assert_exit_code(1).stdout, "");
}

#[test]
fn legacy_installation_still_guards_and_init_adds_missing_hooks() {
    const SETTINGS: &str = ".claude/settings.local.json";
    let project = create_project_in_session();
    let mut settings: Value = serde_json::from_str(&project.read(SETTINGS)).unwrap();
    let legacy_events = ["PreToolUse", "SessionStart", "PostToolUse", "Stop", "ConfigChange"];
    settings["hooks"]
        .as_object_mut()
        .unwrap()
        .retain(|event, _| legacy_events.contains(&event.as_str()));
    project.write(SETTINGS, settings.to_string());

    project.send_shell_call("rm .countersign/approvals.jsonl").assert_exit_code(2);
    project
        .run_cli("doctor")
        .assert_exit_code(1)
        .assert_output_contains("the PermissionRequest hook is missing");
    let guard = &project.get_status()["guard"];
    assert_eq!(guard["state"], "broken");
    assert!(guard["clients"][0]["lacks"].to_string().contains("PermissionRequest"));

    project.run_as_reviewer("init --yes").assert_exit_code(0);
    assert!(!project.run_cli("doctor").assert_exit_code(0).stdout.contains("PermissionRequest"));
    assert_eq!(project.get_status()["agents"][0]["cannot_tell"], json!([]));
}
