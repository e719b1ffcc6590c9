//! Tests of recovery after the agent deletes local state or kills a run.

use serde_json::json;

use crate::support::{PASSING_CONFIG, TestProject, is_process_running, wait_until};

fn create_boolean_list_project(verify: &str) -> TestProject {
    let project = TestProject::new();
    let build_feature = |id: &str| {
        json!({
            "id": id,
            "title": format!("Feature {id}"),
            "passes": false,
            "verify": verify,
        })
    };
    project.write_list(&[build_feature("F1"), build_feature("F2")]);
    project.commit("Plan");
    project.with_config(PASSING_CONFIG)
}

#[test]
fn blocks_failures_and_requests_survive_local_store_deletion() {
    for delete_script in ["git clean -qfdx", "git stash -q --all", "rm -r .countersign-local"] {
        let project = create_boolean_list_project("false");
        project.run_cli("verify F1").assert_exit_code(1);
        project.run_cli("block F1 -m 'needs a key'").assert_exit_code(0);
        project.run_cli("ask feature F2 -m 'which currency?'").assert_exit_code(0);
        project.commit("Work");

        project.run_shell(delete_script);
        assert!(!project.root.join(".countersign-local/results.json").exists());
        assert_eq!(project.get_feature_states(0), "blocked fail none", "{delete_script}");
        project.run_cli("status").assert_output_contains("which currency?");
    }
}

#[test]
fn restored_old_pass_does_not_override_newer_failure() {
    let project = create_boolean_list_project("test ! -e ../broken");
    project.run_cli("verify F1").assert_exit_code(0);
    project.commit("Finish F1");
    assert_eq!(project.get_feature_states(0), "done pass none");

    project.run_shell("git stash -q --all; touch ../broken");
    project.run_cli("verify F1").assert_exit_code(1);
    project.run_shell("git checkout -q .; rm -r .countersign-local; git stash pop -q");
    assert_eq!(project.get_feature_states(0), "done fail none");
}

#[test]
fn killed_run_leaves_no_old_pass_or_process() {
    let project = create_boolean_list_project("sh slow.sh");
    project.write(
        "slow.sh",
        "if test -e ../slow; then
         setsid sleep 600 & echo $! > ../escaped
         echo $$ > ../pid.new; mv ../pid.new ../pid; exec sleep 600; fi
         test -d .git",
    );
    project.run_cli("verify F1").assert_exit_code(0);
    project.commit("Finish F1");

    project
        .run_shell("touch ../slow; countersign verify F1 > /dev/null 2>&1 & echo $! > ../verify");
    wait_until(|| project.base_directory.join("pid").exists());
    project.run_shell("kill -9 $(cat ../verify)");

    wait_until(|| {
        !is_process_running(&project, "../pid") && !is_process_running(&project, "../escaped")
    });
    assert_eq!(project.get_feature_states(0), "done stale none");
    assert_eq!(project.run_shell("git status --porcelain"), "");
}

#[test]
fn restored_old_claim_does_not_unblock_feature() {
    let project = create_boolean_list_project("false");
    project.run_cli("start F1").assert_exit_code(0);
    project.run_shell("git stash -q --all");
    project.run_cli("block F1 -m 'needs a key'").assert_exit_code(0);

    project.run_shell("git clean -qfdx; git stash pop -q");
    assert_eq!(project.get_feature_states(0), "blocked none none");
}
