//! Tests of the loop warning, the limits and `push_needs_stamp`.

use serde_json::json;

use super::{
    build_transcript_line, create_project_in_session, get_agent_state, simulate_shell_call,
    simulate_shell_call_with, start_prompted_session,
};
use crate::support::{PASSING_CONFIG, TestProject, wait_until};

fn create_project_with_limit(limit: &str) -> TestProject {
    TestProject::new().with_config(&format!("{PASSING_CONFIG}[limits]\n{limit}\n"))
}

#[test]
fn loop_is_reported_once_and_reset_by_edit() {
    let project = create_project_in_session();
    let is_warned = |_| {
        simulate_shell_call(&project, "curl localhost", "refused")
            .stdout
            .contains("You are looping")
    };

    assert_eq!([0; 6].map(is_warned), [false, false, false, true, false, false]);
    assert_eq!(get_agent_state(&project), "looping");

    simulate_shell_call(&project, "echo x > src/b.rs", "");
    assert_eq!([0; 3].map(is_warned), [false; 3]);
    assert_eq!(get_agent_state(&project), "working");
}

#[test]
fn three_identical_denied_calls_count_as_loop() {
    let project = create_project_in_session();
    let is_warned = |_| {
        project
            .send_shell_call("touch .countersign/a")
            .assert_exit_code(2)
            .stderr
            .contains("looping")
    };

    assert_eq!([0; 4].map(is_warned), [false, false, true, false]);
    assert_eq!(get_agent_state(&project), "looping");
}

#[test]
fn attempt_limit_blocks_feature_until_reviewer_sends_note() {
    let project = create_project_with_limit("attempts = 2");
    project.run_cli("start F2").assert_exit_code(0);
    project.run_cli("verify F2").assert_exit_code(1);
    assert_eq!(project.get_feature_states(1), "active fail none");

    project
        .run_cli("verify F2")
        .assert_exit_code(1)
        .assert_output_contains("limit of 2 failed attempts");
    assert_eq!(project.get_feature_states(1), "blocked fail none");
    project.run_cli("next").assert_exit_code(0).assert_output_contains("F1");
    project.run_cli("start F2").assert_exit_code(1).assert_output_contains("limit");

    project.run_cli("note -m 'Try the other parser.'").assert_exit_code(0);
    project.run_cli("start F2").assert_exit_code(0);
    project.run_cli("verify F2").assert_exit_code(1);
    assert_eq!(project.get_feature_states(1), "active fail none");
}

#[test]
fn without_limits_nothing_is_blocked() {
    let project = TestProject::new_guarded();
    project.run_cli("start F2").assert_exit_code(0);
    (0..7).for_each(|_| drop(project.run_cli("verify F2").assert_exit_code(1)));
    assert_eq!(project.get_feature_states(1), "active fail none");
}

#[test]
fn token_limit_counts_only_active_feature() {
    let project = create_project_with_limit("tokens = 1000");
    let client_fields =
        json!({"source": "startup", "transcript_path": project.base_directory.join("s.jsonl")});
    project.write("../s.jsonl", build_transcript_line("before", 5000, 0));
    project.send_hook_event("SessionStart", client_fields.clone());
    project.run_cli("start F1").assert_exit_code(0);

    project.append("../s.jsonl", &build_transcript_line("a", 900, 10));
    assert!(
        !simulate_shell_call_with(&project, client_fields.clone(), "ls", "a")
            .stdout
            .contains("blocked")
    );

    project.append("../s.jsonl", &build_transcript_line("b", 90, 10));
    simulate_shell_call_with(&project, client_fields, "ls", "b")
        .assert_output_contains("F1 is now blocked")
        .assert_output_contains("1000 tokens");
    assert_eq!(project.get_feature_states(0), "blocked none none");
}

#[test]
fn time_limit_blocks_active_feature() {
    let project = start_prompted_session(create_project_with_limit("minutes = 0.001"));
    project.run_cli("start F1").assert_exit_code(0);

    wait_until(|| {
        simulate_shell_call(&project, "date +%N", "").stdout.contains("F1 is now blocked")
    });
    project.run_cli("next").assert_exit_code(0).assert_output_contains("F2");
}

#[test]
fn push_needs_stamp_requires_stamp_on_current_tree() {
    create_project_in_session().send_shell_call("git push").assert_exit_code(0);

    let rule = format!("{PASSING_CONFIG}[rules]\npush_needs_stamp = \"enforce\"\n");
    let project = start_prompted_session(TestProject::new().with_config(&rule));
    project
        .send_shell_call("git push origin main")
        .assert_exit_code(2)
        .assert_output_contains("push_needs_stamp");
    project.send_shell_call("git push --dry-run; git stash push").assert_exit_code(0);

    project.run_as_reviewer("stamp session --yes").assert_exit_code(0);
    project
        .send_shell_call("git add -A && git commit -m Stamp && git push origin main")
        .assert_exit_code(0);
    for command in
        ["git push origin other", "git push --all", "git pull && git push", "make; git push"]
    {
        project.send_shell_call(command).assert_exit_code(2);
    }

    project.append("src/a.rs", "fn b() {}\n");
    project.send_shell_call("cd src && git -C .. push").assert_exit_code(2);
}
