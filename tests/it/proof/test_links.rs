//! Tests of how commits and tests are linked to a feature.

use serde_json::json;

use super::format_linked_tests;
use crate::support::{LEDGER_FILE, LIST_FILE, TestProject, find_condition};

#[test]
fn verify_runs_named_tests_and_ignores_unrelated_failures() {
    let project = TestProject::new_with_suite();
    project.write("tests/old.sh", "false\n");
    project.run_cli("start F1").assert_exit_code(0);
    project.write("tests/cart.sh", "grep -q works cart.txt\n");

    project.run_cli("verify F1 --test cart").assert_exit_code(1).assert_output_contains("1 failed");
    project
        .run_cli("verify F1 --test carts")
        .assert_exit_code(1)
        .assert_output_contains("the nearest is \"cart\"");
    project.run_cli("verify F1 --test ''").assert_exit_code(2);
    project.run_cli("verify F1 --test '$(touch ran)'").assert_exit_code(1);
    assert!(!project.root.join("ran").exists());

    project.add_code_and_test("cart");
    project
        .run_cli("verify F1 --test cart nothing")
        .assert_exit_code(1)
        .assert_output_contains("no test matches \"nothing\"");
    assert_eq!(project.get_feature_states(0), "active fail none");

    project.run_cli("verify F1 --test cart").assert_exit_code(0);
    assert_eq!(project.get_feature_states(0), "done pass none");
    assert_eq!(format_linked_tests(&project.get_feature_status(0)), "named cart:pass");

    project.write("cart.txt", "broken\n");
    assert_eq!(project.get_feature_states(0), "done stale none");
    let status = project.run_cli("check exit --json").assert_exit_code(1).parse_json();
    assert_eq!(
        find_condition(&status, "exit", "tests")["tests"],
        json!({"passed": 0, "failed": 2, "skipped": 0})
    );
    assert_eq!(format_linked_tests(&status["features"][0]), "named cart:fail");
    assert_eq!(status["features"][0]["verified"], "fail");
}

#[test]
fn verify_with_only_evidence_runs_no_tests() {
    let project = TestProject::new_with_suite();
    project.run_cli("verify F1").assert_exit_code(1).assert_output_contains("--test");
    project.run_cli("verify F1 -m 'saw it'").assert_exit_code(0);

    assert!(!project.root.join("out").exists());
    assert_eq!(project.get_feature_states(0), "done none none");
    assert_eq!(project.get_feature_status(0)["proof"], json!(null));
}

#[test]
fn tests_link_by_id_mention_or_inference_and_inference_never_passes() {
    let project = TestProject::new_with_suite();
    let mut commits = Vec::new();
    for (index, name) in ["f1_cart", "search", "pay"].into_iter().enumerate() {
        project.add_code_and_test(name);
        project.mark_done(index);
        project.edit_list(|list| list[1]["notes"] = "Covered by tests/search.sh.".into());
        project.commit("Go on");
        commits.push(project.get_head_commit());
        project.write("other.txt", name);
        project.commit("Tidy up");
    }
    project.run_cli("check exit");

    let expected = ["id f1_cart:pass", "mentioned search:pass", "added pay:pass"];
    for (index, (link, verified)) in expected.into_iter().zip(["pass", "pass", "none"]).enumerate()
    {
        let feature = project.get_feature_status(index);
        assert_eq!(
            (format_linked_tests(&feature).as_str(), &feature["verified"]),
            (link, &json!(verified))
        );
        assert_eq!(feature["commits"], json!([commits[index]]));
    }
}

#[test]
fn commit_that_finishes_two_features_is_shared_and_links_no_tests() {
    let project = TestProject::new_with_suite();
    project.add_code_and_test("cart");
    project.mark_done(0);
    project.mark_done(1);
    project.commit("Go on");
    project.run_cli("check exit");

    let feature = project.get_feature_status(0);
    assert_eq!((&feature["commits"], &feature["shared_with"]), (&json!([]), &json!(["F2"])));
    assert_eq!(feature["proof"], json!(null));
    project.assert_fail_to_pass("F1", "unknown", "shared with F2");
}

#[test]
fn start_and_verify_record_commits_regardless_of_message() {
    let project = TestProject::new_with_suite();
    project.run_cli("start F1").assert_exit_code(0);
    project.write("part.txt", "half\n");
    project.commit("Prepare for F2");
    let first = project.get_head_commit();

    project.add_code_and_test("cart");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);
    project.run_cli("start F2").assert_exit_code(0);
    project.commit("Go on");

    assert_eq!(project.get_feature_status(0)["commits"], json!([first, project.get_head_commit()]));
    assert_eq!(project.get_feature_status(1)["commits"], json!([]));
}

#[test]
fn stamp_signs_attachment_hash_and_key_cannot_be_attached() {
    let project = TestProject::new_with_suite();
    let before = project.read(LIST_FILE);
    project
        .run_cli("verify F1 -m seen --attach missing.png")
        .assert_exit_code(2)
        .assert_output_contains("no such file");
    let key = project.run_shell(
        "find ~/.config/countersign -type f -perm 600 -name '*key*' -o -name 'id_*' | head -n 1",
    );
    project
        .run_cli(&format!("verify F1 -m seen --attach {}", key.trim()))
        .assert_exit_code(1)
        .assert_output_contains("reviewer's");
    assert_eq!(project.read(LIST_FILE), before);

    project.run_shell("printf abc > ../reply.txt");
    project.run_cli("verify F1 -m seen --attach ../reply.txt").assert_exit_code(0);
    let hash = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let attached = json!([{"name": "reply.txt", "sha256": hash, "bytes": 3}]);
    assert_eq!(project.get_feature_status(0)["attachments"], attached);

    project
        .run_as_reviewer("stamp feature F1 --yes")
        .assert_exit_code(0)
        .assert_output_contains("Only claimed: what the agent attached");
    assert!(project.read(LEDGER_FILE).contains(hash));
}

#[test]
fn command_that_cannot_fail_does_not_verify() {
    let project = TestProject::new_with_suite();
    project.edit_list(|list| list[0]["verify"] = "sh none.sh || true".into());

    project.run_cli("verify F1").assert_exit_code(1).assert_output_contains("whatever happens");
    project.run_cli("verify F1 -m 'saw it'").assert_exit_code(0);
    assert_eq!(project.get_feature_states(0), "done none none");
}

#[test]
fn evidence_does_not_hide_failing_named_tests() {
    let project = TestProject::new_with_suite();
    project.write("tests/cart.sh", "false\n");
    project.run_cli("verify F1 --test cart").assert_exit_code(1);

    project.run_cli("verify F1 -m works").assert_exit_code(0);
    assert_eq!(project.get_feature_states(0), "done fail none");
}

#[test]
fn overly_broad_pattern_does_not_replace_tests_of_finished_feature() {
    let project = TestProject::new_with_suite();
    project.write("tests/cart.sh", "true\n");
    project.write("tests/other.sh", "false\n");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);

    project.run_cli("verify F1 --test tests/").assert_exit_code(1);
    assert_eq!(format_linked_tests(&project.get_feature_status(0)), "named cart:pass");
}
