//! Tests that countersign and each third-party planner agree on a plan that both modify.
//! `scripts/tools.sh` installs the planners and runs these tests.

use serde_json::Value;

use super::{TASK_MASTER, join_feature_field};
use crate::support::{PASSING_CONFIG, TestProject};

/// Runs `script` without network access, with only the scratch directory writable.
fn run_tool_script(project: &TestProject, script: &str) -> String {
    let installed = std::env::var("COUNTERSIGN_TOOLS")
        .unwrap_or_else(|_| panic!("run this through scripts/tools.sh"));
    project.run_shell(&format!(
        "PATH='{installed}/node_modules/.bin':$PATH bwrap --unshare-net --die-with-parent --ro-bind / / \
         --dev /dev --bind '{base}' '{base}' --setenv TMPDIR '{base}' bash -ec {} </dev/null",
        shlex::try_quote(script).unwrap(),
        base = project.base_directory.display(),
    ))
}

fn commit_and_init(project: TestProject) -> TestProject {
    project.write("test.sh", "true\n");
    project.commit("Plan");
    project.with_config(PASSING_CONFIG)
}

fn parse_json_output(output: &str) -> Value {
    serde_json::from_str(&output[output.find('{').unwrap()..]).unwrap()
}

#[test]
#[ignore = "needs OpenSpec from npm, and bubblewrap"]
fn openspec_agrees_on_task_states() {
    let project = TestProject::new_empty_repository();
    run_tool_script(&project, "openspec init --tools none .; openspec new change add-cart");
    project.write(
        "openspec/changes/add-cart/tasks.md",
        "## 1. Cart\n\n- [ ] 1.1 Add an item\n- [ ] 1.2 Pay\n",
    );
    let project = commit_and_init(project);

    for (id, done) in [("1.1", 1), ("1.2", 2)] {
        project.run_cli(&format!("start {id}")).assert_exit_code(0);
        project.run_cli(&format!("verify {id} -m seen")).assert_exit_code(0);
        assert_eq!(
            parse_json_output(&run_tool_script(&project, "openspec list --json"))["changes"][0]["completedTasks"],
            done
        );
    }

    run_tool_script(&project, "openspec archive add-cart --yes --skip-specs");
    project.run_cli("audit").assert_exit_code(0);
    project.run_cli("status").assert_output_contains("2 to stamp");
}

#[test]
#[ignore = "needs Task Master from npm, and bubblewrap"]
fn task_master_agrees_on_task_states() {
    let project = TestProject::new_empty_repository();
    run_tool_script(&project, "task-master init --yes --skip-install --no-aliases --no-git");
    // Task Master needs a model to create this file, so the test writes it.
    project.write(TASK_MASTER.path, r#"{"master": {"tasks": [{"id": 1, "title": "Begin", "description": "Folders", "status": "done", "priority": "low", "dependencies": []}]}}"#);
    run_tool_script(
        &project,
        "task-master add-task --priority medium --title 'Add an item' --description 'It counts'
         task-master add-task --priority medium --title Pay --description 'By card' --dependencies 2",
    );
    let project = commit_and_init(project);

    let get_states = || {
        let listing = parse_json_output(&run_tool_script(&project, "task-master list --json"));
        [1, 2].map(|index| listing["tasks"][index]["status"].as_str().unwrap().to_owned())
    };
    project.run_cli("start 3").assert_exit_code(1).assert_output_contains("depends on 2");
    project.run_cli("start 2").assert_exit_code(0);
    assert_eq!(get_states(), ["in-progress", "pending"]);
    project.run_cli("verify 2 -m seen").assert_exit_code(0);
    project.run_cli("block 3 -m 'no bank'").assert_exit_code(0);
    assert_eq!(get_states(), ["done", "blocked"]);

    run_tool_script(&project, "task-master set-status --id 3 --status in-progress");
    assert_eq!(join_feature_field(&project.get_status(), "claimed"), "done done active");
    project.run_cli("audit").assert_exit_code(0);
}

#[test]
#[ignore = "needs Backlog.md from npm, and bubblewrap"]
fn backlog_agrees_on_task_states() {
    let project = TestProject::new_empty_repository();
    run_tool_script(
        &project,
        "backlog init Shop --defaults --integration-mode none
         backlog task create 'Add an item' --ac 'It counts'; backlog task create Pay --dep 1",
    );
    let project = commit_and_init(project);

    let has_state = |state: &str| {
        run_tool_script(&project, &format!("backlog task list -s '{state}' --plain"))
            .contains("Add an item")
    };
    project.run_cli("start TASK-2").assert_exit_code(1).assert_output_contains("depends on TASK-1");
    project.run_cli("start TASK-1").assert_exit_code(0);
    assert!(has_state("In Progress") && !has_state("Done"));

    run_tool_script(&project, "backlog task edit 1 --check-ac 1 --append-notes 'Kept in a list.'");
    project.run_cli("verify TASK-1 -m seen").assert_exit_code(0);
    assert!(has_state("Done"));
    assert_eq!(project.get_status()["features"][0]["steps"]["done"], 1);
    project.run_cli("audit").assert_exit_code(0);
}
