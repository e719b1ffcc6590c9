//! Tests of questions, answers and notes.

use serde_json::json;

use super::{
    create_project_in_session, get_agent_state, simulate_shell_call, simulate_shell_call_with,
};
use crate::support::{TestProject, wait_until};

#[test]
fn question_waits_for_answer_that_grants_no_approval() {
    let project = create_project_in_session();
    project
        .run_cli("answer -m Nothing")
        .assert_exit_code(1)
        .assert_output_contains("no question is open");
    project.run_cli("ask question -m 'Which port?' --wait 0").assert_exit_code(1);
    assert_eq!(get_agent_state(&project), "waiting");

    let mut asker =
        project.spawn_terminal("countersign ask question -m 'Tabs?' --wait 60", (80, 24));
    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("Tabs?");
    project.run_cli("answer -m Spaces").assert_exit_code(0);
    asker.wait_for_exit().assert_exit_code(0).assert_output_contains("Spaces");

    tui.wait_for_screen(|screen| screen.contains("Which port?")).send_keys("Q8080\r");
    wait_until(|| project.get_status()["requests"] == json!([]));
    let reply = simulate_shell_call(&project, "ls", "")
        .assert_output_contains("Which port?")
        .assert_output_contains("8080");
    assert!(!reply.stdout.contains("Spaces"), "that one was delivered by --wait");
    assert_eq!(project.get_status()["stamps"]["valid"], 0);
}

#[test]
fn agent_cannot_answer_questions() {
    let project = create_project_in_session();
    project.send_shell_call("countersign answer -m yes").assert_exit_code(2);
    project.send_shell_call("countersign note --drop").assert_exit_code(2);
    project.send_shell_call("countersign ask question -m why").assert_exit_code(0);
}

#[test]
fn persistent_note_is_in_every_briefing_until_dropped() {
    let project = TestProject::new_guarded();
    let get_briefing = |id: &str| {
        project
            .send_hook_event("SessionStart", json!({"source": "startup", "session_id": id}))
            .stdout
    };
    project.run_cli("note --standing -m 'Use tabs.'").assert_exit_code(0);
    project.run_cli("note -m 'Only once.'").assert_exit_code(0);

    let first = get_briefing("a");
    let second = get_briefing("b");
    assert!(first.contains("Use tabs.") && first.contains("Only once."));
    assert!(second.contains("Use tabs.") && !second.contains("Only once."));

    project.run_cli("note --drop nothing").assert_exit_code(2);
    project.run_cli("note --drop").assert_exit_code(0);
    assert!(!get_briefing("c").contains("Use tabs."));
}

#[test]
fn note_is_delivered_only_to_main_agent() {
    let project = create_project_in_session();
    let is_delivered = || project.get_status()["notes"][0]["delivered"] == true;
    project.run_cli("note -m 'Mind the gap.'").assert_exit_code(0);

    let subagent = simulate_shell_call_with(&project, json!({"agent_id": "helper"}), "ls", "");
    let gemini = "/home/user/.gemini/tmp/project/chats/session.json";
    let cleared = json!({"source": "clear", "transcript_path": gemini, "timestamp": "now"});
    project.send_hook_event("SessionStart", cleared);
    assert!(!subagent.stdout.contains("gap") && !is_delivered());

    simulate_shell_call(&project, "ls", "").assert_output_contains("Mind the gap.");
    assert!(is_delivered());
}

#[test]
fn note_wakes_idle_agent_and_is_delivered_on_resume() {
    let project = create_project_in_session();
    let stop = json!({"hook_event_name": "Stop", "session_id": "one", "cwd": project.root});
    project.write("../stop.json", stop.to_string());

    // A headless client would block on the hook, so the hook returns immediately.
    project.run_shell("CLAUDE_CODE_ENTRYPOINT=sdk-cli countersign hook --wake < ../stop.json");

    let wake_script = "CLAUDE_CODE_ENTRYPOINT=cli countersign hook --wake < ../stop.json; exit $?";
    let mut waiter = project.spawn_terminal(wake_script, (80, 24));
    project.send_hook_event("Stop", json!({})).assert_exit_code(0);
    project.run_cli("note -m 'Mind the gap.'").assert_exit_code(0);
    waiter.wait_for_exit().assert_exit_code(2).assert_output_contains("Mind the gap.");
    assert_eq!(project.get_status()["notes"][0]["delivered"], false);

    project.send_hook_event("Stop", json!({})).assert_exit_code(0);
    assert_eq!(project.get_status()["notes"][0]["delivered"], true);
}

#[test]
fn answer_is_reserved_for_asking_session_until_it_ends() {
    for has_ended in [false, true] {
        let project = create_project_in_session();
        project.send_shell_call("countersign ask question -m Drop").assert_exit_code(0);
        project.run_cli("ask question -m Drop").assert_exit_code(0);
        project.send_hook_event(if has_ended { "SessionEnd" } else { "Stop" }, json!({}));
        project.run_cli("answer -m 'Yes, do.'").assert_exit_code(0);

        let other_session =
            simulate_shell_call_with(&project, json!({"session_id": "two"}), "ls", "");
        let asker = project.send_hook_event("UserPromptSubmit", json!({"prompt": "go"}));
        let delivered = [other_session, asker].map(|output| output.stdout.contains("Yes, do."));
        assert_eq!(delivered, [has_ended, !has_ended]);
    }
}
