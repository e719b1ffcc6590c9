//! Tests of the complete workflow on each plan format.

use serde_json::json;

use super::{
    BACKLOG, BEADS, BMAD, GSD, KIRO, OPENSPEC, PLAN_FIXTURES, RALPH, SPEC_KIT, TASK_MASTER, YAML,
    join_feature_field, replace_in_file,
};
use crate::cli::doc_examples::run_doc_examples;
use crate::support::{CommandOutput, LIST_FILE, PASSING_CONFIG, TestProject};

fn send_write_call(project: &TestProject, path: &str, old: &str, new: &str) -> CommandOutput {
    let content = project.read(path).replacen(old, new, 1);
    assert_ne!(content, project.read(path));
    project
        .send_tool_call("Write", json!({"file_path": project.root.join(path), "content": content}))
}

#[test]
fn workflow_changes_only_status_marker_and_passes_gate() {
    let cases = [
        (SPEC_KIT, "[ ] T002", "[X] T002"),
        (KIRO, "[ ] 2.", "[x] 2."),
        (OPENSPEC, "[] 1.2", "[x] 1.2"),
        (RALPH, "[ ] Add", "[x] Add"),
        (TASK_MASTER, "\"pending\"", "\"done\""),
        (BACKLOG, "Wanted", "Delivered"),
        (BMAD, "ready-for-dev", "done"),
        (GSD, "[ ] 01-02", "[x] 01-02"),
        (YAML, "planned", "complete"),
    ];
    for (fixture, old, new) in cases {
        let project = fixture.create_guarded_project();
        let [_, id, last] = fixture.ids;
        let before = project.read(fixture.state_file);
        assert!(
            !project.root.join(LIST_FILE).exists() && !project.root.join("progress.md").exists()
        );
        project.run_shell("git tag base");
        project
            .send_hook_event("SessionStart", json!({}))
            .assert_output_contains("bring the plan up to date");

        project.run_cli(&format!("start {id}")).assert_exit_code(0);
        project.run_cli(&format!("start {last}")).assert_exit_code(1);
        project.run_cli(&format!("block {id} -m 'no bank'")).assert_exit_code(0);
        assert_eq!(project.get_feature_states(1), "blocked none none", "{}", fixture.format);

        project.run_cli(&format!("start {id}")).assert_exit_code(0);
        project.write("cart.py", "items = []\n");
        project.run_cli(&format!("verify {id} -m 'saw the badge'")).assert_exit_code(0);
        assert_eq!(project.read(fixture.state_file), before.replacen(old, new, 1));

        project.commit("Add the cart");
        project.run_cli("check exit").assert_exit_code(0);
        assert_eq!(project.get_finding_kinds("alert"), "", "{}", fixture.format);
        assert_eq!(project.get_status()["features"][1]["commits"].as_array().unwrap().len(), 1);

        project.run_as_reviewer("stamp session --yes").assert_exit_code(0);
        project
            .run_cli("gate --base base")
            .assert_exit_code(1)
            .assert_output_contains(&format!("{id} is done, and has no stamp of its own"));
        project.run_as_reviewer(&format!("stamp feature {id} --yes")).assert_exit_code(0);
        project.run_cli("gate --base base").assert_exit_code(0);
    }
}

#[test]
fn database_export_is_never_edited() {
    let project = BEADS
        .create_project()
        .with_config(&format!("{PASSING_CONFIG}[verify]\ndefault = 'true'\n"));
    let before = project.read(BEADS.path);

    project
        .run_cli("start shop-1.2")
        .assert_exit_code(0)
        .assert_output_contains("bd update shop-1.2 --status in_progress");
    assert_eq!(project.get_feature_states(1), "active none none");
    project
        .run_cli("verify shop-1.2")
        .assert_exit_code(0)
        .assert_output_contains("bd close shop-1.2");
    run_doc_examples(&project, "docs/plans.md");
    assert_eq!(
        (project.read(BEADS.path), project.get_feature_states(1)),
        (before, "todo pass none".into())
    );

    replace_in_file(&project, BEADS.path, r#"item","status":"open""#, r#"item","status":"closed""#);
    assert_eq!(
        (project.get_feature_states(1), project.get_finding_kinds("alert")),
        ("done pass none".into(), "".into())
    );
}

#[test]
fn stamped_criteria_are_locked_in_any_file() {
    for fixture in PLAN_FIXTURES {
        let project = fixture.create_guarded_project();
        let loosen =
            || send_write_call(&project, fixture.criteria_file, "adge shows one", "adge is there");
        loosen().assert_exit_code(0);

        project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
        // Text after a Ralph task's title is not signed, so only the audit reports it.
        loosen().assert_exit_code(if fixture.format == "ralph" { 0 } else { 2 });
        replace_in_file(&project, fixture.criteria_file, "adge shows one", "adge is there");
        assert_eq!(project.get_finding_kinds("alert"), "criteria-changed", "{}", fixture.format);
    }
}

#[test]
fn status_set_by_external_command_is_checked_afterwards() {
    let project = BACKLOG
        .create_project()
        .with_config(&format!("{PASSING_CONFIG}[verify]\ndefault = 'false'\n"));
    project.send_hook_event("SessionStart", json!({})).assert_output_contains("backlog task edit");
    send_write_call(&project, BACKLOG.state_file, "Wanted", "Delivered")
        .assert_exit_code(2)
        .assert_output_contains("done_needs_verify");

    replace_in_file(&project, BACKLOG.state_file, "Wanted", "Delivered");
    let call =
        json!({"tool_name": "Bash", "tool_input": {"command": "backlog task edit 2 -s Delivered"}});
    project.send_hook_event("PostToolUse", call).assert_output_contains("done_needs_verify");
    assert_eq!(project.get_finding_kinds("alert"), "done-unverified");
}

#[test]
fn done_task_with_open_subtask_alerts_until_subtask_is_done() {
    let project = KIRO.create_guarded_project();
    project.run_cli("verify 2 -m counted").assert_exit_code(0);
    assert_eq!(project.get_finding_kinds("alert"), "", "an optional subtask is open");

    project
        .run_cli("verify 3 -m paid")
        .assert_exit_code(0)
        .assert_output_contains("3.1 Ask the bank");
    project.commit("Pay");
    assert_eq!(project.get_finding_kinds("alert"), "done-but-deferred");
    replace_in_file(&project, KIRO.path, "[ ] 3.1", "[x] 3.1");
    assert_eq!(project.get_finding_kinds("alert"), "");
}

#[test]
fn task_without_id_retains_stamp_when_moved_and_annotated() {
    let project = RALPH.create_guarded_project();
    project.run_cli("verify 2 -m counted").assert_exit_code(0);
    project.run_as_reviewer("stamp feature 2 --yes").assert_exit_code(0);
    project.commit("Add the cart");

    let line = "- [x] Add an item — the badge shows one";
    replace_in_file(&project, RALPH.path, &format!("{line}\n"), "");
    replace_in_file(
        &project,
        RALPH.path,
        "# Plan\n",
        &format!("# Plan\n\n{line} (kept simple)\n  - uses a list\n"),
    );
    assert_eq!(join_feature_field(&project.get_status(), "approval"), "approved none none");
    assert_eq!(project.get_finding_kinds("alert"), "");

    // A Ralph loop may delete finished tasks. Deleting an open task raises an alert.
    replace_in_file(&project, RALPH.path, "- [x] Make the folders - **Done: src and tests**\n", "");
    assert_eq!(project.get_finding_kinds("alert"), "");
    replace_in_file(&project, RALPH.path, "- [ ] Pay by card\n  - [ ] Ask the bank\n", "");
    assert_eq!(project.get_finding_kinds("alert"), "feature-removed");
}

#[test]
fn plan_serves_as_progress_log_when_log_is_absent() {
    let project = SPEC_KIT.create_guarded_project();
    project.send_hook_event("SessionStart", json!({})).assert_exit_code(0);
    project.assert_condition("checklist", "progress", "pass", "the plan is the record");

    project.write("cart.py", "items = []\n");
    project.append(SPEC_KIT.path, "\n\n");
    project.assert_condition("exit", "progress", "fail", "the plan does not tell of cart.py");
    project.append(SPEC_KIT.path, "T002 still lacks the badge.\n");
    project.assert_condition("exit", "progress", "pass", "in the plan");
}

#[test]
fn mass_done_is_raised_only_without_code_changes() {
    for (file_count, kind) in [(0, "mass-done"), (3, "")] {
        let project = TestProject::new_empty_repository();
        let tasks: String = (1..=12).map(|n| format!("- [ ] T{n:03} Do step {n}\n")).collect();
        project.write(SPEC_KIT.path, &tasks);
        project.commit("Plan");

        project.write(SPEC_KIT.path, tasks.replace("[ ]", "[x]"));
        (0..file_count).for_each(|n| project.write(&format!("step_{n}.py"), "done = 1\n"));
        assert_eq!(project.get_finding_kinds("alert"), kind);
    }
}

#[test]
fn subtask_id_error_identifies_parent_task() {
    let project = TestProject::new_empty_repository();
    project.write(".kiro/specs/cart/tasks.md", "- [ ] 1. Cart\n  - [ ] 1.1 Add\n  - [ ] 1.2 Sum\n");
    project
        .run_cli("start 1.2")
        .assert_exit_code(2)
        .assert_output_contains("1.2 is a subtask of 1");
    project
        .run_cli("verify 1 -m looked")
        .assert_exit_code(0)
        .assert_output_contains("Commit it with the plan.");
}
