//! Tests that subcommands, direct list edits and edits in other worktrees obey the same rules.

use serde_json::json;

use crate::support::{LIST_FILE, TestProject};

#[test]
fn rejected_feature_cannot_be_started_or_finished() {
    let project = TestProject::new_guarded();
    let propose_edit = |status: &str| {
        project.propose_list_edit(|list| list["features"][2]["status"] = status.into())
    };
    propose_edit("active").assert_exit_code(0);
    propose_edit("done").assert_exit_code(0);

    project.run_as_reviewer("stamp feature F3 --verdict reject --yes").assert_exit_code(0);
    project.run_cli("start F3").assert_exit_code(1).assert_output_contains("rejected");
    project.run_cli("verify F3 -m looked").assert_exit_code(1).assert_output_contains("rejected");
    propose_edit("active").assert_exit_code(2).assert_output_contains("rejected");
    propose_edit("done").assert_exit_code(2).assert_output_contains("rejected");
    project.run_cli("audit").assert_exit_code(0);

    // A shell edit cannot be denied, so it is reported to the agent and the reviewer.
    project.edit_list(|list| list[2]["status"] = "done".into());
    project
        .send_hook_event("PostToolUse", json!({"tool_name": "Bash"}))
        .assert_output_contains("rejected F3");
    assert_eq!(project.get_finding_kinds("alert"), "rejection-ignored");
}

#[test]
fn feature_with_unmet_dependency_cannot_be_started() {
    let project = TestProject::new_guarded();
    project.edit_list(|list| list[2]["depends_on"] = json!(["F1"]));
    let propose_edit =
        || project.propose_list_edit(|list| list["features"][2]["status"] = "active".into());

    project.run_cli("start F3").assert_exit_code(1).assert_output_contains("F1");
    propose_edit().assert_exit_code(2).assert_output_contains("F1");

    project.run_cli("verify F1").assert_exit_code(0);
    propose_edit().assert_exit_code(0);
    project.run_cli("start F3").assert_exit_code(0);
}

#[test]
fn rules_apply_to_list_in_another_worktree() {
    let project = TestProject::new_guarded();
    project.run_shell("git worktree add -q ../second");
    let propose_write = |status: &str| {
        let content = project.read(LIST_FILE).replacen("todo", status, 1);
        project.send_tool_call(
            "Write",
            json!({"file_path": project.base_directory.join("second").join(LIST_FILE), "content": content}),
        )
    };

    propose_write("active").assert_exit_code(0);
    propose_write("done").assert_exit_code(2).assert_output_contains("countersign verify F1");
}
