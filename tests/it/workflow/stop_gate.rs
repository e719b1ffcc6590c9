//! The stop gate refuses only a session that wrote.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::support::{PASSING_CONFIG, TestProject, wait_until};

/// Finishes F1 without a log entry, which leaves the exit unclean.
const UNCLEAN_WORK_SCRIPT: &str = "echo 'fn b() {}' >> src/a.rs; countersign verify F1";

fn start_session(project: &TestProject, session: &str) {
    project
        .send_hook_event("SessionStart", json!({"session_id": session, "source": "startup"}))
        .assert_exit_code(0);
    project
        .send_hook_event("UserPromptSubmit", json!({"session_id": session, "prompt": "go"}))
        .assert_exit_code(0);
}

/// Sends the events of one tool call, and runs `script` between them.
fn call_tool(project: &TestProject, session: &str, tool: &str, input: Value, script: &str) {
    let event = json!({"session_id": session, "tool_name": tool, "tool_input": input});
    project.send_hook_event("PreToolUse", event.clone()).assert_exit_code(0);
    project.run_shell(script);
    project.send_hook_event("PostToolUse", event).assert_exit_code(0);
}

fn run_command(project: &TestProject, session: &str, command: &str) {
    call_tool(project, session, "Bash", json!({"command": command}), command);
}

/// Runs `script` as the user, at a time that file timestamps can tell from any tool call.
fn run_as_user(project: &TestProject, script: &str) {
    let wait_for_later_timestamp = || {
        let now = SystemTime::now() + std::time::Duration::from_millis(5);
        wait_until(|| {
            project.write("../clock", "tick");
            project.base_directory.join("clock").metadata().unwrap().modified().unwrap() > now
        });
    };
    wait_for_later_timestamp();
    project.run_shell(script);
    wait_for_later_timestamp();
}

fn is_stop_blocked(project: &TestProject, session: &str) -> bool {
    project
        .send_hook_event("Stop", json!({"session_id": session}))
        .assert_exit_code(0)
        .stdout
        .contains("\"block\"")
}

fn read_project(project: &TestProject) {
    // No event follows a call that the user declines.
    let declined_call =
        json!({"session_id": "reader", "tool_name": "Bash", "tool_input": {"command": "make"}});
    call_tool(project, "reader", "Read", json!({"file_path": "src/a.rs"}), "true");
    call_tool(project, "reader", "mcp__docs__query", json!({"query": "cart"}), "true");
    project.send_hook_event("PreToolUse", declined_call).assert_exit_code(0);
    for command in [
        "cp feature_list.json ~",
        "git log > ../log",
        "git log | head -3",
        "sh test.sh || true",
        "awk 'NR>1 {print}' src/a.rs",
    ] {
        run_command(project, "reader", command);
    }
}

#[test]
fn a_reader_is_not_refused_for_the_work_of_the_user_or_another_session() {
    for mode in ["enforce", "always"] {
        let config = format!("{PASSING_CONFIG}[rules]\nclean_exit = \"{mode}\"\n");
        let project = TestProject::new().with_config(&config);
        run_as_user(&project, "touch broken debug.log");
        for session in ["reader", "talker", "worker"] {
            start_session(&project, session);
        }

        read_project(&project);
        run_as_user(
            &project,
            &format!("{UNCLEAN_WORK_SCRIPT}; rm AGENTS.md; git commit -qam Work"),
        );
        read_project(&project);
        assert!(
            !is_stop_blocked(&project, "reader") && !is_stop_blocked(&project, "talker"),
            "{mode}"
        );

        run_command(&project, "worker", "touch src/b.rs; countersign verify F3 -m looked");
        run_as_user(&project, "true");
        read_project(&project);
        assert!(!is_stop_blocked(&project, "reader"), "{mode}");
        assert!(!project.run_cli("status").stdout.contains("dirty exit"), "{mode}");
        assert!(is_stop_blocked(&project, "worker"), "{mode}");
    }
}

#[test]
fn a_reader_is_not_refused_for_what_changed_during_its_own_long_call() {
    let project = TestProject::new_guarded();
    start_session(&project, "reader");
    start_session(&project, "worker");

    let event =
        json!({"session_id": "reader", "tool_name": "Bash", "tool_input": {"command": "make"}});
    project.send_hook_event("PreToolUse", event.clone()).assert_exit_code(0);
    run_command(&project, "worker", UNCLEAN_WORK_SCRIPT);
    project.send_hook_event("PostToolUse", event).assert_exit_code(0);
    call_tool(&project, "reader", "Agent", json!({"prompt": "Explore"}), "touch src/user.rs");

    assert!(!is_stop_blocked(&project, "reader"));
    assert!(is_stop_blocked(&project, "worker"));
}

#[test]
fn a_session_that_writes_through_an_opaque_command_is_refused() {
    for script in ["echo 'fn c() {}' > src/c.rs", "rm src/a.rs", "git commit -qam Work"] {
        let project = TestProject::new_guarded();
        project.write("../script.sh", script);
        start_session(&project, "writer");
        run_as_user(&project, UNCLEAN_WORK_SCRIPT);

        run_command(&project, "writer", "sh ../script.sh");
        assert!(is_stop_blocked(&project, "writer"), "{script}");
    }
}

#[test]
fn a_session_whose_background_command_writes_later_is_refused() {
    for input in
        [json!({"command": "make &"}), json!({"command": "make", "run_in_background": true})]
    {
        let project = TestProject::new_guarded();
        start_session(&project, "writer");
        call_tool(&project, "writer", "Bash", input.clone(), "true");

        run_as_user(&project, UNCLEAN_WORK_SCRIPT);
        assert!(is_stop_blocked(&project, "writer"), "{input}");
    }
}

#[test]
fn a_session_that_writes_through_an_unknown_path_or_a_symlink_is_refused() {
    for command in ["grep -rl fn src | xargs sed -i s/a/c/", "echo 'fn c() {}' > ~/link/src/c.rs"] {
        let project = TestProject::new_guarded();
        project.run_shell("ln -s \"$PWD\" ~/link");
        start_session(&project, "writer");
        run_as_user(&project, UNCLEAN_WORK_SCRIPT);

        run_command(&project, "writer", command);
        assert!(is_stop_blocked(&project, "writer"), "{command}");
    }
}
