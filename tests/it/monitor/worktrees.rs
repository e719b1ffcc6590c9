//! Tests of several agents that share one feature list across worktrees.

use serde_json::json;

use super::{
    add_worktree, create_project_in_session, simulate_shell_call, simulate_shell_call_with,
    start_prompted_session,
};
use crate::support::TestProject;

#[test]
fn feature_active_in_another_worktree_cannot_be_started() {
    let project = TestProject::new_guarded();
    let other = add_worktree(&project, "other");
    project.run_cli("start F1").assert_exit_code(0);

    assert_eq!(other.run_cli("next --json").assert_exit_code(0).parse_json()["id"], "F2");
    other.run_cli("start F1").assert_exit_code(1).assert_output_contains("My Project");
    other
        .propose_list_edit(|list| list["features"][0]["status"] = json!("in_progress"))
        .assert_exit_code(2);
    other.run_cli("start F2").assert_exit_code(0);
    assert_eq!(other.get_status()["wip"], json!({"active": 1, "limit": 1, "ok": true}));

    project.run_cli("verify F1").assert_exit_code(0);
    assert_eq!(project.run_cli("next --json").assert_exit_code(0).parse_json()["id"], "F3");
}

#[test]
fn only_one_of_two_concurrent_starts_succeeds() {
    let project = TestProject::new_guarded();
    add_worktree(&project, "other");

    let codes = project.run_shell(
        "for root in . ../other; do \
         (countersign -C $root start F1 >/dev/null 2>&1 && echo 0 || echo 1) & done | sort",
    );
    assert_eq!(codes, "0\n1\n");
}

#[test]
fn pause_and_messages_apply_to_all_worktrees() {
    let project = TestProject::new_guarded();
    let other = start_prompted_session(add_worktree(&project, "other"));

    project.run_cli("pause -m lunch").assert_exit_code(0);
    other.send_shell_call("touch a").assert_exit_code(2).assert_output_contains("lunch");
    project.run_cli("resume").assert_exit_code(0);
    other.send_shell_call("touch a").assert_exit_code(0);

    other.run_cli("ask question -m 'Which port?'").assert_exit_code(0);
    assert_eq!(project.get_status()["agents"][0]["worktree"], json!(other.root));
    project
        .start_tui((140, 40))
        .wait_for_text("claude in other is waiting")
        .wait_for_text("Which port?");

    project.run_cli("answer -m 8080").assert_exit_code(0);
    simulate_shell_call(&other, "ls", "").assert_output_contains("8080");
}

#[test]
fn session_moved_to_client_worktree_retains_pause_notes_and_guard() {
    let project = create_project_in_session();
    let before = project.get_status()["fingerprint"].take();
    let moved = add_worktree(&project, "My Project/.claude/worktrees/task");
    assert_eq!(project.get_status()["fingerprint"], before);

    project.run_cli("note -m 'Mind the gap.'").assert_exit_code(0);
    simulate_shell_call(&moved, "ls", "").assert_output_contains("Mind the gap.");
    assert_eq!(moved.get_status()["guard"]["state"], "live");
    assert_eq!(
        moved.get_status()["baseline"]["session"],
        project.get_status()["baseline"]["session"]
    );
    assert_eq!(project.get_status()["agents"].as_array().unwrap().len(), 1);

    project.run_cli("pause").assert_exit_code(0);
    moved.send_shell_call("touch a").assert_exit_code(2);
}

#[test]
fn each_worktree_has_separate_port_range() {
    let config = "[checks]\ntests = 'echo $COUNTERSIGN_PORT >> ../ports'\nbuild = false\n";
    let project = TestProject::new().with_config(config);
    let other = add_worktree(&project, "other");
    for checkout in [&project, &other, &project] {
        checkout.run_cli("check exit");
    }

    let ports: Vec<u16> =
        project.read("../ports").lines().map(|line| line.parse().unwrap()).collect();
    assert!(ports[0] == ports[2] && ports[0].abs_diff(ports[1]) >= 10, "{ports:?}");
    other
        .send_hook_event("SessionStart", json!({"source": "startup"}))
        .assert_output_contains(&ports[1].to_string());
}

#[test]
fn next_skips_feature_blocked_in_another_worktree() {
    let project = TestProject::new_guarded();
    add_worktree(&project, "other").run_cli("block F1 -m 'No key.'").assert_exit_code(0);

    assert_eq!(project.run_cli("next --json").assert_exit_code(0).parse_json()["id"], "F2");
}

#[test]
fn note_reaches_client_worktree_after_main_session_ends() {
    let project = create_project_in_session();
    let worktree = add_worktree(&project, "My Project/.claude/worktrees/task");
    let is_delivered = || {
        simulate_shell_call_with(&worktree, json!({"session_id": "two"}), "ls", "")
            .stdout
            .contains("the gap")
    };

    project.run_cli("note -m 'Mind the gap.'").assert_exit_code(0);
    assert!(!is_delivered());
    project.send_hook_event("SessionEnd", json!({}));
    assert!(is_delivered());
}

#[test]
fn alert_in_another_worktree_notifies_while_current_one_is_loading() {
    let project = TestProject::new_guarded();
    let other = start_prompted_session(add_worktree(&project, "other"));
    project.run_cli("ask question -m Ready").assert_exit_code(0);

    project.run_shell(
        "mkfifo gate; git config filter.slow.clean 'test ! -p gate || cat gate; cat'
        echo 'a.rs filter=slow' > .git/info/attributes; echo '// more' >> src/a.rs",
    );
    let mut watch = project.spawn_terminal("exec countersign watch", (250, 60));
    watch.wait_for_text("Ready");

    other.edit_list(|list| drop(list.pop()));
    simulate_shell_call(&other, "ls", "");
    watch.wait_for_text(r#""kind":"alert","detail":"feature-removed"#);
    project.run_shell("exec 3<> gate; rm gate");
}
