//! Tests of the workflow subcommands, the rules, the stop gate, notes and pauses.

use serde_json::{Value, json};

use crate::support::{
    CommandOutput, LEDGER_FILE, LIST_FILE, PASSING_CONFIG, TestProject, find_condition,
};

/// The hook verifies only the last stamp of a chain, so it must not select a forged one.
#[test]
fn forged_approval_does_not_override_rejection_in_hook() {
    let project = TestProject::new_guarded();
    let propose_start =
        || project.propose_list_edit(|list| list["features"][0]["status"] = "in_progress".into());
    project.run_as_reviewer("stamp feature F1 --verdict reject --yes").assert_exit_code(0);
    propose_start().assert_exit_code(2).assert_output_contains("rejected");

    project.run_shell("cp -a ~/.local/state ../state");
    project.run_as_reviewer("stamp feature F1 --verdict revoke --yes").assert_exit_code(0);
    propose_start().assert_exit_code(0);

    project.run_shell("rm -r ~/.local/state; mv ../state ~/.local/state");
    project.write(LEDGER_FILE, project.read(LEDGER_FILE).replace("revoke", "approve"));
    propose_start().assert_exit_code(2).assert_output_contains("rejected");
}

fn start_session(project: &TestProject, session: &str) -> CommandOutput {
    project
        .send_hook_event("SessionStart", json!({"session_id": session, "source": "startup"}))
        .assert_exit_code(0)
}

fn is_stop_blocked(project: &TestProject, session: &str) -> bool {
    project
        .send_hook_event("Stop", json!({"session_id": session}))
        .assert_exit_code(0)
        .stdout
        .contains("\"block\"")
}

/// Asks the hook whether the agent may write the list with `change` applied to its features.
fn propose_features_edit(project: &TestProject, change: impl FnOnce(&mut Value)) -> CommandOutput {
    let mut list: Value = serde_json::from_str(&project.read(LIST_FILE)).unwrap();
    change(&mut list["features"]);
    project.send_tool_call("Write", json!({"file_path": LIST_FILE, "content": list.to_string()}))
}

#[test]
fn wip_limit_is_enforced_and_done_requires_verify() {
    let project = TestProject::new_guarded();
    project.edit_list(|list| {
        (list[0]["depends_on"], list[1]["priority"]) = (json!(["F2"]), json!("P1"))
    });
    assert_eq!(project.run_cli("next --json").parse_json()["id"], "F2");
    project.run_cli("start f2").assert_exit_code(2).assert_output_contains("nearest is F2");

    project.run_cli("start F2").assert_exit_code(0);
    project.run_cli("start F3").assert_exit_code(1).assert_output_contains("countersign block");
    propose_features_edit(&project, |list| list[2]["status"] = "in_progress".into())
        .assert_exit_code(2)
        .assert_output_contains("`wip`");
    propose_features_edit(&project, |list| {
        (list[1]["status"], list[1]["verify"]) = ("done".into(), "".into())
    })
    .assert_exit_code(2)
    .assert_output_contains("countersign verify F2");

    let patch = format!(
        "*** Begin Patch\n*** Update File: {LIST_FILE}\n@@\n-      \"status\": \"in_progress\",\n+      \"status\": \"done\",\n*** End Patch\n"
    );
    project.send_tool_call("apply_patch", json!({"command": patch})).assert_exit_code(2);
    propose_features_edit(&project, |list| list[1]["notes"] = "half way".into())
        .assert_exit_code(0);

    let before = project.read(LIST_FILE);
    project.run_cli("verify F2").assert_exit_code(1);
    assert_eq!(project.read(LIST_FILE), before);
    project.run_cli("block F2 -m 'no server'").assert_exit_code(0);
    project.run_cli("verify F3").assert_exit_code(1).assert_output_contains("-m");
    project.run_cli("verify F3 -m 'saw it'").assert_exit_code(0);
    project
        .run_cli("next")
        .assert_exit_code(1)
        .assert_output_contains("F1 waits for F2")
        .assert_output_contains("no server");
}

#[test]
fn rules_can_warn_and_direct_violation_is_reported_once() {
    let project = TestProject::new().with_config(&format!(
        "{PASSING_CONFIG}[rules]\nwip = \"warn\"\nplan_first = \"enforce\"\n"
    ));
    project.run_cli("start F1").assert_exit_code(1).assert_output_contains("ask plan");
    project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
    start_session(&project, "one");
    project.run_cli("start F1").assert_exit_code(0);

    project.run_cli("start F3").assert_exit_code(0).assert_output_contains("warning");
    propose_features_edit(&project, |list| list[0]["steps"] = json!([]))
        .assert_exit_code(2)
        .assert_output_contains("criteria_locked");
    project.edit_list(|list| list[1]["status"] = "done".into());
    project.send_hook_event("PostToolUse", json!({})).assert_output_contains("done_needs_verify");
    assert_eq!(project.send_hook_event("PostToolUse", json!({})).stdout, "");
    project.run_cli("status").assert_output_contains("ALERT done_needs_verify");
}

#[test]
fn verify_fails_when_criteria_change_during_run() {
    let project = TestProject::new()
        .with_config("[verify]\nfeatures = { F1 = \"sed -i s/open/skip/ feature_list.json\" }\n");
    project.run_cli("verify F1").assert_exit_code(1).assert_output_contains("criteria");
    assert!(
        project.get_feature_states(0).starts_with("todo")
            && project.read(LIST_FILE).contains("skip it")
    );
}

#[test]
fn unclean_stop_is_blocked_once_per_session_unless_awaiting_review() {
    let project = TestProject::new_guarded();
    for session in ["a", "b", "c"] {
        _ = start_session(&project, session);
    }

    project.write("broken", "");
    assert!(!is_stop_blocked(&project, "a"));
    project.run_cli("verify F1").assert_exit_code(0);
    project.run_cli("check exit").assert_exit_code(1);
    assert_eq!(
        ["a", "a", "b", "b", "a"].map(|session| is_stop_blocked(&project, session)),
        [true, false, true, false, false]
    );

    project.run_cli("ask feature F1 -m ready").assert_exit_code(0);
    assert!(!is_stop_blocked(&project, "c"));
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);
    project.run_cli("ask plan -m unanswered").assert_exit_code(0);
    start_session(&project, "c");
    project.run_cli("verify F3 -m looked").assert_exit_code(0);
    assert_eq!(["c", "c"].map(|session| is_stop_blocked(&project, session)), [true, false]);
    project.run_cli("status").assert_output_contains("dirty exit");
}

#[test]
fn notes_and_pauses_reach_agent_in_container() {
    let project = TestProject::new_guarded();
    let container = project.create_sibling("My Project", "container-home");
    project.run_cli("note -m 'use the new API'").assert_exit_code(0);
    assert_eq!(project.get_status()["notes"][0]["delivered"], false);
    start_session(&container, "one")
        .assert_output_contains("use the new API")
        .assert_output_contains("Next: F1")
        .assert_output_contains("Session 1");
    assert!(
        !start_session(&project, "two").stdout.contains("new API")
            && project.get_status()["notes"][0]["delivered"] == true
    );

    project.run_cli("pause -m lunch").assert_exit_code(0);
    container.send_shell_call("touch x").assert_exit_code(2).assert_output_contains("lunch");
    project.send_shell_call("git log | head; cat src/a.rs").assert_exit_code(0);
    project.run_cli("resume").assert_exit_code(0);
    container.send_shell_call("touch x").assert_exit_code(0);
}

#[test]
fn waiting_agent_receives_verdict() {
    let project = TestProject::new_guarded();
    project
        .run_cli("ask plan -m ready --wait 0")
        .assert_exit_code(1)
        .assert_output_contains("No verdict yet");
    let mut tui = project.start_tui((120, 30));
    let mut agent = project
        .spawn_terminal("exec countersign ask feature F1 -m 'is it right' --wait 60", (200, 24));
    tui.wait_for_text("2 requests");
    project
        .run_as_reviewer("stamp feature F1 --verdict revise -m 'too slow' --yes")
        .assert_exit_code(0);
    agent
        .wait_for_exit()
        .assert_exit_code(1)
        .assert_output_contains("revise")
        .assert_output_contains("too slow");
    assert_eq!(project.send_hook_event("PostToolUse", json!({})).stdout, "");
}

#[test]
fn agent_checklist_is_derived_from_journal_without_secrets() {
    let project = TestProject::new_guarded();
    start_session(&project, "one");
    project.send_shell_call("TOKEN=hunter2 git log; cat progress.md").assert_exit_code(0);
    project
        .send_tool_call("Write", json!({"file_path": "src/a.rs", "content": "hunter2"}))
        .assert_exit_code(0);
    project.send_shell_call("sh test.sh").assert_exit_code(0);

    let status = project.get_status();
    assert_eq!(
        ["progress", "history", "features", "smoke"].map(|id| find_condition(
            &status,
            "checklist",
            id
        )["agent"]
            .as_bool()
            .unwrap()),
        [true, true, false, false]
    );
    assert_eq!(project.try_run_shell("grep -r hunter2 .countersign-local").exit_code, 1);
}

#[test]
fn unattended_loop_without_commands_completes_and_plans_are_isolated() {
    let project = TestProject::new_empty_repository();
    let format_plan = |branch: &str| {
        json!({"branchName": branch, "userStories": (1..=3).map(|n| json!({"id": format!("US-{n}"), "title": format!("Story {n}"), "acceptanceCriteria": ["make test passes"], "passes": false})).collect::<Vec<_>>()}).to_string()
    };
    project.write("prd.json", format_plan("one"));
    project.commit("Begin");
    let project = project.with_config(PASSING_CONFIG);
    project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
    project
        .send_tool_call("Write", json!({"file_path": "prd.json", "content": format_plan("two")}))
        .assert_exit_code(2);

    for index in 0..3 {
        let id = project.run_cli("next --json").assert_exit_code(0).parse_json()["id"]
            .as_str()
            .unwrap()
            .to_owned();
        project.run_cli(&format!("start {id}")).assert_exit_code(0);
        assert_eq!(project.get_feature_states(index), "active none none");
        project.run_cli(&format!("verify {id} -m looked")).assert_exit_code(0);
        assert!(project.get_status()["features"][index]["needs_you"].is_string());
    }

    project.run_as_reviewer("stamp feature US-1 US-2 --yes").assert_exit_code(0);
    project
        .send_tool_call("Write", json!({"file_path": "prd.json", "content": format_plan("two")}))
        .assert_exit_code(0);
    project.write("prd.json", format_plan("two"));
    assert_eq!(
        (project.get_feature_states(0), &project.get_status()["plan"]),
        ("todo none none".into(), &json!("none"))
    );
    project.run_cli("start US-1").assert_exit_code(0);
}

#[test]
fn sweep_moves_only_untracked_artifacts_and_restores_them() {
    let project = TestProject::new_guarded();
    project.write("kept.bak", "tracked");
    project.commit("Litter");
    project.write("src/debug.log", "x");
    assert_eq!(
        [0, 1].map(|_| project.run_cli("sweep --apply --json").parse_json()["moved"].clone()),
        [json!(["src/debug.log"]), json!([])]
    );

    assert_eq!(project.run_shell("git status --short"), "");
    project.run_cli("sweep --restore").assert_exit_code(0);
    assert_eq!(project.read("src/debug.log"), "x");
}

#[test]
fn init_scaffolds_files_for_detected_stack_without_overwriting() {
    let project = TestProject::new_empty_repository();
    project.write("Makefile", "build:\n\ttrue\ntest:\n\ttrue\n");
    project.write("AGENTS.md", "Mine.\n");
    project.commit("Begin");
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    assert!(
        project.read("AGENTS.md").starts_with("Mine.\n")
            && project.read("init.sh").contains("make build")
            && project.read("decisions.md").starts_with('#')
    );

    project.run_cli("next").assert_exit_code(0).assert_output_contains("make test");
    project.assert_condition("exit", "progress", "pass", "no code changed");
    project.run_cli("audit").assert_exit_code(0);
}

#[test]
fn resolved_unclean_exit_does_not_reappear_after_edit() {
    let project = TestProject::new_guarded();
    start_session(&project, "a");
    project.run_cli("verify F1").assert_exit_code(0);
    assert_eq!(["a", "a"].map(|session| is_stop_blocked(&project, session)), [true, false]);
    project.run_cli("status").assert_output_contains("a session stopped with");

    project.run_cli("check exit").assert_exit_code(0);
    let edit = json!({"session_id": "a", "tool_name": "Bash", "tool_input": {"command": "x"}});
    project.send_hook_event("PreToolUse", edit).assert_exit_code(0);
    project.write("more.py", "a = 1\n");
    let status = project.run_cli("status").assert_output_contains("stale");
    assert!(!status.stdout.contains("a session stopped with"), "{}", status.stdout);
}

#[test]
fn next_prints_requested_changes() {
    let project = TestProject::new_guarded();
    project.run_cli("start F1").assert_exit_code(0);
    project
        .run_as_reviewer("stamp feature F1 --verdict revise -m 'Round the total' --yes")
        .assert_exit_code(0);
    project
        .run_cli("next")
        .assert_exit_code(0)
        .assert_output_contains("asked for changes: Round the total");
}

#[test]
fn root_test_file_next_to_its_module_is_not_artifact() {
    let project = TestProject::new_guarded();
    project.write("test_cart.py", "import cart\n");
    project.assert_condition("exit", "artifacts", "warn", "test_cart.py");

    project.write("cart.py", "a = 1\n");
    project.assert_condition("exit", "artifacts", "pass", "");
}
