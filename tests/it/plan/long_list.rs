//! The hook enforces the same rules on a list of 1,200 features as on one of 20.

use serde_json::{Value, json};

use crate::support::{CommandOutput, TestProject};

const LIST_SIZES: [usize; 2] = [20, 1200];

fn create_project_with_features(count: usize) -> TestProject {
    let build_feature = |number: usize| {
        let id = format!("F{number:04}");
        let title = format!("Feature {number}");
        json!({"id": id, "title": title, "status": "todo", "notes": "So it is. ".repeat(25)})
    };
    let mut features: Vec<Value> = (0..count).map(build_feature).collect();
    features[5]["depends_on"] = json!(["12"]);
    features[6]["verify"] = json!("true");

    let project = TestProject::new_empty_repository();
    project.write_list(&features);
    project.commit("Begin");
    let project = project.with_config("[verify]\nfeatures = { F0007 = \"true\" }\n");
    project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);
    project
}

impl TestProject {
    fn propose_state(&self, index: usize, state: &str) -> CommandOutput {
        self.propose_list_edit(|list| list["features"][index]["status"] = state.into())
    }

    fn set_state_and_send_hook(&self, index: usize, state: &str) -> CommandOutput {
        self.edit_list(|list| list[index]["status"] = state.into());
        self.send_hook_event(
            "PostToolUse",
            json!({"tool_name": "Bash", "tool_input": {"command": "x"}}),
        )
    }
}

#[test]
fn edit_rules_are_independent_of_list_size() {
    for project in LIST_SIZES.map(create_project_with_features) {
        project.propose_state(3, "in_progress").assert_exit_code(0);
        project.propose_state(3, "done").assert_exit_code(0);
        project
            .propose_state(5, "in_progress")
            .assert_exit_code(2)
            .assert_output_contains("depends on F0012");
        project
            .propose_state(6, "done")
            .assert_exit_code(2)
            .assert_output_contains("done_needs_verify");
        project
            .propose_list_edit(|list| list["wip_limit"] = 9.into())
            .assert_exit_code(2)
            .assert_output_contains("limit is raised");

        project.run_as_reviewer("stamp feature F0004 --verdict reject --yes").assert_exit_code(0);
        project
            .propose_state(4, "in_progress")
            .assert_exit_code(2)
            .assert_output_contains("rejected");

        project.edit_list(|list| list[7]["status"] = "done".into());
        project
            .propose_state(3, "in_progress")
            .assert_exit_code(2)
            .assert_output_contains("F0007 is done and its command");
        project.edit_list(|list| list[7]["status"] = "in_progress".into());
        project
            .propose_state(3, "in_progress")
            .assert_exit_code(2)
            .assert_output_contains("F0003, F0007 are active");

        project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
        project
            .propose_list_edit(|list| list["features"][9]["notes"] = "Later".into())
            .assert_exit_code(0);
        project
            .propose_list_edit(|list| list["features"][9]["title"] = "Less".into())
            .assert_exit_code(2);
        project
            .propose_list_edit(|list| list["features"][9] = Value::Null)
            .assert_exit_code(2)
            .assert_output_contains("criteria_locked");
    }
}

#[test]
fn violation_reports_are_independent_of_list_size() {
    for project in LIST_SIZES.map(create_project_with_features) {
        assert_eq!(project.set_state_and_send_hook(3, "in_progress").stdout, "");
        project
            .set_state_and_send_hook(4, "in_progress")
            .assert_output_contains("F0003, F0004 are active");
        assert_eq!(project.set_state_and_send_hook(4, "blocked").stdout, "");
        project
            .set_state_and_send_hook(6, "done")
            .assert_output_contains("without a pass of its command: F0006");

        project.run_as_reviewer("stamp feature F0008 --verdict reject --yes").assert_exit_code(0);
        project.set_state_and_send_hook(8, "done").assert_output_contains("rejected F0008");

        project.edit_list(|list| _ = list.remove(15));
        project.set_state_and_send_hook(3, "todo").assert_output_contains("feature-removed");
    }
}

#[test]
fn legend_that_inverts_statuses_is_denied_at_any_list_size() {
    for project in LIST_SIZES.map(create_project_with_features) {
        project.edit_list(|list| {
            list.iter_mut().for_each(|feature| feature["status"] = "false".into())
        });
        project.edit_list(|list| list[0]["status"] = "true".into());
        project
            .propose_list_edit(|list| list["status_legend"] = json!({"false": "done"}))
            .assert_exit_code(2);
    }
}

#[test]
fn hook_follows_config_to_another_list() {
    for project in LIST_SIZES.map(create_project_with_features) {
        project.run_shell("mkdir docs; cp feature_list.json docs/old.json");
        let project = project.with_config("[files]\nfeatures = \"docs/old.json\"\n");
        project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);
        assert_eq!(project.set_state_and_send_hook(3, "in_progress").stdout, "");
        assert_eq!(project.set_state_and_send_hook(4, "in_progress").stdout, "");

        let project = project.with_config("[files]\nfeatures = \"feature_list.json\"\n");
        project
            .set_state_and_send_hook(5, "todo")
            .assert_output_contains("F0003, F0004 are active");
    }
}

#[test]
fn violation_is_reported_again_for_another_list() {
    let project = create_project_with_features(20);
    project.set_state_and_send_hook(3, "in_progress");
    project
        .set_state_and_send_hook(4, "in_progress")
        .assert_output_contains("F0003, F0004 are active");

    project.run_shell("mkdir docs; cp feature_list.json docs/next.json");
    let project = project.with_config("[files]\nfeatures = \"docs/next.json\"\n");
    project.set_state_and_send_hook(5, "todo").assert_output_contains("F0003, F0004 are active");
}
