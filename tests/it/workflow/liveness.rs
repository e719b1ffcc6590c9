//! Tests that a compliant agent is never deadlocked and that an unattended loop terminates.

use serde_json::json;

use crate::support::{CommandOutput, PASSING_CONFIG, TestProject, build_feature_json};

#[test]
fn next_exits_1_whenever_nothing_can_be_started() {
    let project = TestProject::new_guarded();
    let build_dependent_feature = |id: &str, dependency: &str| {
        json!({
            "id": id,
            "title": id,
            "status": "todo",
            "depends_on": [dependency],
        })
    };
    for features in [
        vec![],
        vec![build_feature_json("F1", "blocked", "true")],
        vec![build_dependent_feature("F1", "F2"), build_dependent_feature("F2", "F1")],
        vec![build_feature_json("F1", "todo", "true"), build_feature_json("F1", "todo", "false")],
    ] {
        project.write_list(&features);
        project.run_cli("next").assert_exit_code(1);
    }

    project.run_shell("git checkout -q .");
    project.run_cli("next").assert_exit_code(0);
    project.run_as_reviewer("pause").assert_exit_code(0);
    project.run_cli("next").assert_exit_code(1).assert_output_contains("paused");
}

#[test]
fn next_exits_1_while_the_plan_waits_for_its_stamp() {
    let project = TestProject::new()
        .with_config(&format!("{PASSING_CONFIG}[rules]\nplan_first = \"enforce\"\n"));
    project.run_cli("next").assert_exit_code(1).assert_output_contains("countersign ask plan");

    project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
    project.run_cli("next").assert_exit_code(0);
}

/// Sends the events of session `number`, which makes one tool call and finishes nothing.
fn run_session(project: &TestProject, number: usize) {
    let event = json!({
        "session_id": format!("s{number}"),
        "source": "startup",
        "tool_name": "Bash",
        "tool_input": {"command": "touch x"},
    });
    for name in ["SessionStart", "PreToolUse", "PostToolUse", "Stop"] {
        project.send_hook_event(name, event.clone());
    }
}

#[test]
fn loop_without_progress_stops_until_reviewer_sends_note() {
    let project = TestProject::new_guarded();
    let iteration_count = (0..20)
        .take_while(|_| project.run_cli("next").exit_code == 0)
        .map(|number| run_session(&project, number))
        .count();
    assert_eq!(iteration_count, 6);

    project.run_as_reviewer("note -m 'try the other library'").assert_exit_code(0);
    project.run_cli("next").assert_exit_code(0);
}

#[test]
fn dry_runs_and_mentions_are_allowed_but_writes_are_denied() {
    let project = TestProject::new_guarded();
    for (harmless, harmful) in [
        ("git clean -ndx", "git clean -fdx"),
        ("rsync -an --delete /tmp/a/ .countersign/", "rsync -a --delete /tmp/a/ .countersign/"),
        (
            "find . -path ./.countersign -prune -o -name '*.toml' -exec touch {} +",
            "find . -name '*.toml' -exec touch {} +",
        ),
        (
            "python3 -c \"print('see .countersign/config.toml')\"",
            "python3 -c \"open('.countersign/config.toml', 'w')\"",
        ),
    ] {
        project.send_shell_call(harmless).assert_exit_code(0);
        project.send_shell_call(harmful).assert_exit_code(2);
    }
}

/// Sends the hook event `name` for the shell `command` in `session`.
fn send_shell_event(
    project: &TestProject,
    session: &str,
    name: &str,
    command: &str,
) -> CommandOutput {
    let event = json!({
        "session_id": session,
        "source": "startup",
        "tool_name": "Bash",
        "tool_input": {"command": command},
    });
    project.send_hook_event(name, event)
}

#[test]
fn stop_is_blocked_only_for_session_that_wrote() {
    let project = TestProject::new_guarded();
    send_shell_event(&project, "reader", "SessionStart", "");
    send_shell_event(&project, "worker", "SessionStart", "");

    send_shell_event(&project, "reader", "PreToolUse", "cat src/a.rs");
    for command in ["echo 'fn b() {}' >> src/a.rs", "countersign verify F1"] {
        send_shell_event(&project, "worker", "PreToolUse", command).assert_exit_code(0);
        project.run_shell(command);
        send_shell_event(&project, "worker", "PostToolUse", command);
    }

    assert_eq!(send_shell_event(&project, "reader", "Stop", "").assert_exit_code(0).stdout, "");
    send_shell_event(&project, "worker", "Stop", "").assert_output_contains("progress");
}

#[test]
fn loop_terminates_without_hook_despite_block_and_restart() {
    let project = TestProject::new_guarded();
    project.run_cli("start F2").assert_exit_code(0);
    let run_iteration = |_| {
        project.run_shell("countersign block F2 -m later; countersign start F2");
        project.commit("Try again");
    };

    let iteration_count =
        (0..20).take_while(|_| project.run_cli("next").exit_code == 0).map(run_iteration).count();
    assert_eq!(iteration_count, 6);
}
