//! Tests of the fail-to-pass check, `prove`.

use super::{SUITE_CONFIG, format_linked_tests};
use crate::cli::doc_examples::run_doc_examples;
use crate::support::TestProject;

/// Prints all repository state that a run could modify.
pub(super) const REPOSITORY_STATE_SCRIPT: &str = "git status --porcelain --ignored | grep -v countersign-local || true; \
                     git for-each-ref; git stash list; git worktree list; cksum .git/index; \
                     git count-objects";

#[test]
fn only_test_that_depends_on_feature_is_fail_to_pass() {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    project.run_cli("start F2").assert_exit_code(0);
    project.write("search.txt", "works\n");
    project.write("tests/search.sh", "true\n");
    project.run_cli("verify F2 --test search").assert_exit_code(0);

    project.run_shell("rm -r out; git status");
    let before = project.run_shell(REPOSITORY_STATE_SCRIPT);
    let output = project.run_cli("prove").assert_exit_code(1);
    assert_eq!(
        output.stdout,
        "F1  yes      its test fails without its work.\n\
         F2  no       its test passes without its work too.\n"
    );
    assert_eq!(project.run_shell(REPOSITORY_STATE_SCRIPT), before);

    assert_eq!(project.get_feature_status(0)["proof"]["earned"], "yes");
    assert_eq!(project.get_feature_status(1)["proof"]["earned"], "no");
    project.run_cli("audit").assert_exit_code(0);
}

#[test]
fn result_is_cached_until_tests_change() {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    let count_runs = |line: &str| project.run_cli(line).stderr.matches("$ sh suite.sh").count();

    assert_eq!(count_runs("prove F1"), 2);
    assert_eq!(count_runs("prove F1"), 0);
    assert_eq!(count_runs("prove F1 --again"), 2);

    project.write("other.txt", "unrelated\n");
    assert_eq!(project.get_feature_status(0)["proof"]["earned"], "yes");
    assert_eq!(count_runs("prove F1"), 1);

    project.write("tests/cart.sh", "true\n");
    assert!(project.get_feature_status(0)["proof"]["earned"].is_null());
    project.assert_fail_to_pass("F1", "no", "passes without");
}

#[test]
fn older_tree_includes_uncommitted_work_of_earlier_feature() {
    let project = TestProject::new_with_suite();
    project.run_cli("start F1").assert_exit_code(0);
    project.add_code_and_test("cart");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);

    // F2's test depends only on F1's work, which is not yet committed.
    project.run_cli("start F2").assert_exit_code(0);
    project.write("search.txt", "works\n");
    project.write("tests/search.sh", "grep -q works cart.txt\n");
    project.run_cli("verify F2 --test search").assert_exit_code(0);
    project.write("cart.txt", "works still\n");
    project.commit("Both");

    project.assert_fail_to_pass("F1", "yes", "fails without");
    project.assert_fail_to_pass("F2", "no", "passes without");
}

#[test]
fn tests_and_commits_are_inferred_from_history_without_records() {
    let project = TestProject::new_with_suite();
    project.add_code_and_test("f1_cart");
    project.mark_done(0);
    project.commit("Go on");

    project.assert_fail_to_pass("F1", "yes", "rests on the history");
    assert_eq!(format_linked_tests(&project.get_feature_status(0)), "id f1_cart:pass");
    assert_eq!(project.get_feature_states(0), "done none none");
}

#[test]
fn edit_during_prove_does_not_affect_result() {
    let config = format!("{}[proof]\nisolation = \"off\"\n", SUITE_CONFIG);
    let project = TestProject::new_with_suite().with_config(&config);
    project.write("older.txt", "works\n");
    project.commit("Older work");

    // The test does not depend on its feature. It also edits the work tree, as an agent might.
    project.run_shell("ln -s \"$PWD\" ~/real");
    project.write("cart.txt", "works\n");
    project.write(
        "tests/f1_cart.sh",
        "grep -q works older.txt && rm older.txt && echo broken > ~/real/older.txt\n",
    );
    project.mark_done(0);
    project.commit("F1");

    project.assert_fail_to_pass("F1", "no", "without");
}

#[test]
fn test_that_depends_on_later_work_runs_in_original_version() {
    for (original_test, earned) in [("true\n", "no"), ("grep -q works cart.txt\n", "yes")] {
        let project = TestProject::new_with_suite();
        project.run_cli("start F1").assert_exit_code(0);
        project.write("cart.txt", "works\n");
        project.write("tests/cart.sh", original_test);
        project.run_cli("verify F1 --test cart").assert_exit_code(0);
        project.commit("Go on");

        project.write("tests/cart.sh", "grep -q works search.txt\n");
        project.implement_feature("F2", "search");
        project.assert_fail_to_pass("F1", earned, "as they were first written");
    }
}

#[test]
fn untestable_feature_is_never_fail_to_pass() {
    let project = TestProject::new_with_suite();
    project.run_cli("start F1").assert_exit_code(0);
    project.write("tests/more.sh", "true\n");
    project.run_cli("verify F1 --test more").assert_exit_code(0);
    project.commit("Go on");
    project.assert_fail_to_pass("F1", "no", "tests alone");

    project.run_cli("verify F2 --test old").assert_exit_code(0);
    project.commit("Go on");
    project.assert_fail_to_pass("F2", "unknown", "no work of its own");

    // This test passes only because of a git-ignored file.
    project.run_cli("start F3").assert_exit_code(0);
    project.write("pay.txt", "works\n");
    project.write("out/by-hand", "");
    project.write("tests/pay.sh", "test -e out/by-hand -a -e pay.txt\n");
    project.run_cli("verify F3 --test pay").assert_exit_code(0);
    project.assert_fail_to_pass("F3", "unknown", "the control fails");

    project.run_cli("prove F9").assert_exit_code(2);
}

#[test]
fn result_is_unknown_when_older_tree_cannot_run_tests() {
    let project = TestProject::new_with_suite();
    project.run_shell("mv suite.sh ../suite.sh; echo 'exit 3' > suite.sh");
    project.commit("Break the runner");
    project.run_cli("start F1").assert_exit_code(0);
    project.run_shell("mv ../suite.sh suite.sh");
    project.add_code_and_test("cart");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);

    project.assert_fail_to_pass("F1", "unknown", "do not run on the older tree");
}

#[test]
fn build_output_is_rebuilt_for_each_tree() {
    let config =
        SUITE_CONFIG.replace("build = false", "build = \"mkdir -p out && cat *.txt > out/app\"");
    let project = TestProject::new_with_suite().with_config(&config);
    project.write("base.txt", "base\n");
    project.commit("Add a base");

    project.run_cli("start F1").assert_exit_code(0);
    project.write("cart.txt", "works\n");
    project.write("tests/cart.sh", "grep -q works out/app\n");
    project.run_cli("check exit");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "yes", "fails without");
}

#[test]
fn verify_command_runs_with_current_check_script() {
    for (script, earned) in [("grep -q works cart.txt\n", "yes"), ("true\n", "no")] {
        let project = TestProject::new_with_suite();
        project.edit_list(|list| list[0]["verify"] = "sh check-cart.sh".into());
        project.run_cli("start F1").assert_exit_code(0);
        project.write("cart.txt", "works\n");
        project.write("check-cart.sh", script);
        project.run_cli("verify F1").assert_exit_code(0);

        project.assert_fail_to_pass("F1", earned, "its command");
        assert_eq!(project.get_feature_status(0)["proof"]["earned"], earned);
    }
}

#[test]
fn checkout_does_not_resolve_paths_to_work_tree() {
    let project = TestProject::new_with_suite();
    project.append(".gitignore", "node_modules\n");
    project.run_shell("mkdir -p node_modules/left-pad node_modules/@shop packages/cart; \
                echo pad > node_modules/left-pad/index.js; echo old > packages/cart/index.js; \
                ln -s ../../packages/cart node_modules/@shop/cart; ln -s \"$PWD/packages\" absolute");
    project.commit("Make a workspace");

    project.run_cli("start F1").assert_exit_code(0);
    project.write("packages/cart/index.js", "works\n");
    let dependency_check =
        "grep -q pad node_modules/left-pad/index.js && mkdir -p node_modules/.cache";
    project.write(
        "tests/f1_linked.sh",
        format!("{dependency_check} && grep -q works node_modules/@shop/cart/index.js\n"),
    );
    project.write("tests/f1_absolute.sh", "grep -q works absolute/cart/index.js\n");
    project.write("tests/f1_variable.sh", "grep -q works \"$APP/packages/cart/index.js\"\n");
    project.run_cli("verify F1 -m seen").assert_exit_code(0);

    project
        .try_run_shell("APP=$PWD countersign prove F1")
        .assert_exit_code(0)
        .assert_output_contains("all 3 of its tests fail");
    assert!(!project.root.join("node_modules/.cache").exists());
}

#[test]
fn work_done_while_feature_was_blocked_is_not_attributed_to_it() {
    for (dependency, earned, expected_reason) in
        [("search", "unknown", "put aside"), ("cart", "yes", "fails")]
    {
        let project = TestProject::new_with_suite();
        project.run_cli("start F1").assert_exit_code(0);
        project.write("sketch.txt", "begun\n");
        project.run_cli("block F1 -m later").assert_exit_code(0);
        project.commit("Go on");
        project.implement_feature("F2", "search");

        project.run_cli("start F1").assert_exit_code(0);
        project.write("cart.txt", "works\n");
        project.write("tests/cart.sh", format!("grep -q works {dependency}.txt\n"));
        project.run_cli("verify F1 --test cart").assert_exit_code(0);
        project.assert_fail_to_pass("F1", earned, expected_reason);
    }
}

#[test]
fn command_added_by_feature_is_reported_as_failing_to_start() {
    let project = TestProject::new_with_suite();
    project.edit_list(|list| list[0]["verify"] = "sh cart.sh".into());
    project.run_cli("start F1").assert_exit_code(0);
    project.write("cart.sh", "true\n");
    project.run_cli("verify F1").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "yes", "only fails to start");
}

#[test]
fn suite_error_is_reported_as_reason() {
    let project = TestProject::new_with_suite();
    project.write("suite.sh", "echo 'error: no module named cart'; exit 2\n");
    project.run_cli("verify F1 -m works").assert_exit_code(0);
    project.commit("F1: work");

    project.run_cli("prove F1").assert_exit_code(1).assert_output_contains("no module named cart");
}

#[test]
fn missing_markdown_fixture_does_not_count_as_fail_to_pass() {
    let project = TestProject::new_with_suite();
    project.run_cli("start F1").assert_exit_code(0);
    project.write("cart.txt", "unused\n");
    project.write("spec/golden/empty.md", "0\n");
    project.write("tests/cart.sh", "grep -q 0 spec/golden/empty.md\n");
    project.run_cli("verify F1 --test cart").assert_exit_code(0);
    project.commit("F1");

    project.assert_fail_to_pass("F1", "no", "passes without its work");
}

#[test]
fn prove_output_matches_documented_example() {
    let project = TestProject::new_with_suite();
    project.run_cli("start F2").assert_exit_code(0);
    project.write("search.txt", "unused\n");
    project.write("tests/search.sh", "true\n");
    project.run_cli("verify F2 --test search").assert_exit_code(0);
    project.commit("F2");

    project.run_cli("start F3").assert_exit_code(0);
    project.add_code_and_test("pay_card");
    project.add_code_and_test("pay_cash");
    project.write("tests/pay_nothing.sh", "true\n");
    project.run_cli("verify F3 --test pay").assert_exit_code(0);
    project.commit("F3");

    run_doc_examples(&project, "docs/proof.md");
}

#[test]
fn status_change_in_plan_under_specs_preserves_result() {
    let project = TestProject::new_with_suite();
    project.run_shell("git rm -q feature_list.json");
    project.write("specs/001-shop/tasks.md", "- [ ] T001 Cart\n- [ ] T002 Search\n");
    project.commit("Plan anew");
    project.implement_feature("T001", "cart");
    project.run_cli("prove T001").assert_exit_code(0);

    project.implement_feature("T002", "search");
    assert_eq!(project.get_feature_status(0)["proof"]["earned"], "yes");
}
