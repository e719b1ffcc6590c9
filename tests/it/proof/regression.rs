//! Tests of `approved-broken`, `bisect` and the detection of tests that no longer run.

use serde_json::json;

use super::SUITE_CONFIG;
use crate::support::{CONFIG_FILE, LEDGER_FILE, TestProject};

fn create_approved_project() -> TestProject {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    project
        .run_as_reviewer("stamp feature F1 --yes")
        .assert_exit_code(0)
        .assert_output_contains("Its test passes");
    project.commit("Approve");
    project
}

#[test]
fn failing_skipped_or_missing_signed_test_raises_alert() {
    let cases = [
        ("echo no > cart.txt", "cart fails"),
        ("echo 'exit 77' > tests/cart.sh", "cart is skipped"),
        ("rm tests/cart.sh", "cart is gone"),
    ];
    for (change, expected) in cases {
        let project = create_approved_project();
        assert!(project.read(LEDGER_FILE).contains("tests/cart.sh"));
        project.run_cli("check exit");
        project.run_cli("audit").assert_exit_code(0);

        project.run_shell(change);
        project.run_cli("check exit").assert_output_contains(expected);
        project
            .run_cli("audit")
            .assert_exit_code(1)
            .assert_output_contains("approved-broken")
            .assert_output_contains(expected);
        let feature = project.get_feature_status(0);
        assert!(feature["needs_you"].is_string() && feature["verified"] != "pass", "{feature}");

        project.run_shell("git checkout -q cart.txt tests");
        project.run_cli("check exit");
        project.run_cli("audit").assert_exit_code(0);
        assert_eq!(project.get_feature_states(0), "done pass approved");
    }
}

#[test]
fn approving_feature_with_failing_tests_requires_override() {
    let project = TestProject::new_with_suite();
    project.write("tests/f1_cart.sh", "false\n");
    project.run_cli("verify F1 -m seen").assert_exit_code(0);

    project
        .run_as_reviewer("stamp feature F1 --yes")
        .assert_exit_code(1)
        .assert_output_contains("f1_cart");
    project
        .run_as_reviewer("stamp feature F1 --yes --override 'the server is down'")
        .assert_exit_code(0);
    project.run_cli("audit").assert_exit_code(0);
}

#[test]
fn regression_is_reported_once_and_blocks_stop_once() {
    let project = create_approved_project();
    project.send_hook_event("SessionStart", json!({"source": "startup"}));
    let send_post_tool_use = || {
        project.send_hook_event(
            "PostToolUse",
            json!({"tool_name": "Bash", "tool_input": {"command": "ls"}}),
        )
    };
    assert_eq!(send_post_tool_use().stdout, "");

    // The suite still passes, so only the stamp's list of tests reveals the regression.
    project.run_shell("git rm -q tests/cart.sh cart.txt");
    project.append("progress.md", "\n## Session 2\n\nRemoved the cart, which nobody used.\n");
    project.commit("Tidy up");
    project.run_cli("check exit").assert_exit_code(0);

    send_post_tool_use()
        .assert_output_contains("F1 is broken")
        .assert_output_contains("countersign bisect F1");
    assert_eq!(send_post_tool_use().stdout, "");
    project.send_hook_event("Stop", json!({})).assert_output_contains("F1 is broken");
    assert!(!format!("{:?}", project.send_hook_event("Stop", json!({}))).contains("F1 is broken"));
}

#[test]
fn bisect_finds_commit_inside_merged_branch() {
    let project = create_approved_project();
    project.run_cli("bisect F1").assert_exit_code(1).assert_output_contains("not broken");
    project.write("cart.txt", "no\n");
    assert_eq!(
        project.run_cli("bisect F1 --json").assert_exit_code(0).parse_json()["commit"],
        json!(null)
    );

    project.run_shell("git checkout -q cart.txt; git checkout -q -b side");
    let mut first_bad_commit = String::new();
    for number in 0..7 {
        project.write("other.txt", number.to_string());
        project.write("cart.txt", if number < 4 { "works\n" } else { "no\n" });
        project.commit("Go on");
        first_bad_commit = if number == 4 { project.get_head_commit() } else { first_bad_commit };
    }
    project.run_shell("git checkout -q main; git merge -q --no-ff -m Merge side; git commit -q --allow-empty -m More");

    project.run_cli("check exit").assert_exit_code(1);
    let before = project.run_shell("git status --porcelain; git reflog");
    assert_eq!(
        project.run_cli("bisect F1 --json").assert_exit_code(0).parse_json()["commit"],
        first_bad_commit
    );
    assert_eq!(project.run_shell("git status --porcelain; git reflog"), before);
    project.start_tui((140, 40)).wait_for_text(&format!("broken since {}", &first_bad_commit[..7]));
}

#[test]
fn newly_skipped_test_is_detected_from_report() {
    let project = TestProject::new_with_suite();
    project.add_code_and_test("cart");
    project.write("tests/born_skipped.sh", "exit 77\n");
    project.run_cli("check exit");
    assert_eq!(project.get_finding_kinds("alert"), "");

    project.write("tests/cart.sh", "exit 77\n");
    project.run_cli("check exit");
    project
        .run_cli("audit")
        .assert_exit_code(1)
        .assert_output_contains("test-skipped")
        .assert_output_contains("cart");
}

#[test]
fn stale_truncated_or_invalid_report_is_error() {
    let cases = [
        ("true", "older than the run"),
        (
            "sh suite.sh; head -c 60 out/junit.xml > out/cut; mv out/cut out/junit.xml",
            "out/junit.xml",
        ),
        ("echo hello > out/junit.xml", "out/junit.xml"),
        ("truncate -s 100M out/junit.xml", "limit of 64 MB"),
    ];
    for (command, expected) in cases {
        let project = TestProject::new_with_suite();
        project.add_code_and_test("f1_cart");
        project.run_shell("sh suite.sh");
        let config = project.read(CONFIG_FILE).replace("sh suite.sh", command);
        let project = project.with_config(&config);

        project.run_cli("check exit").assert_exit_code(1);
        project.assert_condition("exit", "tests", "error", expected);
        assert_eq!(project.get_feature_states(0), "todo none none");
    }
}

/// Runs `check exit` in a new project with the given startup commands, and returns the project.
fn check_startup(startup_prefix: &str, probe_command: &str) -> TestProject {
    let startup = format!(
        "startup = {{ run = \"{startup_prefix}; echo $$ > ~/pid; echo ready; exec sleep 600\", \
             ready = \"ready\", then = [\"kill -0 $(cat ~/pid)\", \"{probe_command}\"] }}"
    );
    let project = TestProject::new_with_suite()
        .with_config(&SUITE_CONFIG.replace("startup = false", &startup));
    project.run_cli("check exit");
    project
}

#[test]
fn startup_runs_probes_and_reports_errors_and_leftover_files() {
    check_startup("true", "true").assert_condition("exit", "startup", "pass", "");
    check_startup("true", "false").assert_condition("exit", "startup", "fail", "false");
    check_startup("echo 'TypeError: no cart'", "true").assert_condition(
        "exit",
        "startup",
        "warn",
        "TypeError",
    );
    check_startup("touch app.db", "true").assert_condition("exit", "startup", "warn", "app.db");
}

#[test]
fn handoff_flags_feature_that_broke_another() {
    let project = create_approved_project();
    project.run_cli("start F2").assert_exit_code(0);
    project.write("cart.txt", "no\n");
    project.add_code_and_test("search");
    project.run_cli("verify F2 --test search").assert_exit_code(0);
    project.commit("F2: search");
    project.run_cli("check exit").assert_exit_code(1);
    project.run_cli("prove F2").assert_exit_code(0);
    assert!(!project.run_cli("export handoff").stdout.contains("broke F1"));

    project.run_cli("bisect F1").assert_exit_code(0);
    project
        .run_cli("export handoff")
        .assert_output_contains("F2 Feature F2: broke F1")
        .assert_output_contains("1 that broke another");
}
