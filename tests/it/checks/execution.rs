//! Tests of command execution and the clean-exit conditions.

use serde_json::json;

use crate::support::{
    CONFIG_FILE, PASSING_CONFIG, TestProject, find_condition, is_process_running,
};

#[test]
fn claimed_done_is_not_verified() {
    let project = TestProject::new_guarded();
    project.edit_list(|list| {
        (list[1]["status"], list[1]["evidence"]) = ("done".into(), "tests pass".into())
    });
    assert_eq!(project.get_feature_states(1), "done none none");
    project.run_cli("verify F2").assert_exit_code(1);
    assert_eq!(
        (project.get_feature_states(1), &project.get_status()["vcr"]),
        ("done fail none".into(), &json!({"finished": 0, "started": 1}))
    );
}

#[test]
fn pass_is_valid_only_for_its_fingerprint() {
    let project = TestProject::new_guarded();
    project.write("README.md", "Hello.\n");
    project.run_as_reviewer("stamp session --yes").assert_exit_code(0);
    project.commit("The same content");
    assert_eq!(
        (&project.get_status()["clean"], &project.get_status()["session"]),
        (&json!(true), &json!("approved"))
    );

    project.append("src/a.rs", "fn b() {}\n");
    project.assert_condition("exit", "tests", "stale", "src/a.rs");
    assert_eq!(project.get_status()["session"], "none");
    project.write("test.sh", "echo $$ >> coverage.xml\n");
    project.run_cli("check exit").assert_exit_code(1).assert_output_contains("files.exclude");
    project.assert_condition("exit", "tests", "stale", "coverage.xml changed while it ran");
}

#[test]
fn only_new_artifacts_and_unlogged_code_fail_exit() {
    let project = TestProject::new_guarded();
    project.append("src/a.rs", "// TODO: new\n");
    project.append("progress.md", "\n");
    project.commit("Work");
    project.write("debug.log", "x");
    project.assert_condition("exit", "progress", "fail", "src/a.rs");
    project.assert_condition("exit", "artifacts", "fail", "debug.log; TODO marker: src/a.rs:3");

    assert_eq!(project.run_cli("sweep --json").parse_json()["litter"].as_array().unwrap().len(), 2);
    assert_eq!(project.read("debug.log"), "x");
    project.append("progress.md", "## Session 2\n\nChanged a.rs.\n");
    project.commit("Log it");
    project.assert_condition("exit", "progress", "pass", "logged");
    project.append("src/a.rs", "fn c() {}\n");
    project.commit("More");
    project.assert_condition("exit", "progress", "fail", "src/a.rs");
}

#[test]
fn steps_stop_at_first_failure_and_status_runs_no_command() {
    let project = TestProject::new();
    project.write(
        CONFIG_FILE,
        "[checks]\nbuild = \"no-such-program\"\ntests = [\"touch ../one\", \"exit 3\", \"touch \
         ../three\"]\n",
    );
    for arguments in ["status", "audit", "export handoff"] {
        _ = project.run_cli(arguments);
    }

    assert!(!project.base_directory.join("one").exists());
    project.run_cli("check exit").assert_exit_code(1).assert_output_contains("$ exit 3");
    assert!(
        project.base_directory.join("one").exists()
            && !project.base_directory.join("three").exists()
    );
    project.assert_condition("exit", "build", "error", "not found");
}

#[test]
fn startup_passes_only_when_readiness_probe_succeeds() {
    let project = TestProject::new();
    let occupied_listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();

    for (startup, state) in [
        (
            r#"run = "echo $$ > ../pid; echo listening; exec sleep 600", ready = "listening""#
                .to_owned(),
            "pass",
        ),
        (r#"run = "echo $$ > ../pid; exec sleep 600", timeout = "1s""#.to_owned(), "unknown"),
        (
            r#"run = "echo $$ > ../pid; exec sleep 600", ready = "never", timeout = "1s""#
                .to_owned(),
            "fail",
        ),
        (r#"run = "false &", ready = "listening""#.to_owned(), "fail"),
        (
            format!("run = \"true\", ready = {}", occupied_listener.local_addr().unwrap().port()),
            "unknown",
        ),
    ] {
        project.write(CONFIG_FILE, format!("[checks]\nstartup = {{ {startup} }}\n"));
        assert_eq!(
            find_condition(
                &project.run_cli("check startup --json").parse_json(),
                "checklist",
                "startup"
            )["state"],
            state,
            "{startup}"
        );
        assert!(!is_process_running(&project, "../pid"));
    }
}

#[test]
fn accepted_config_applies_until_replacement_is_accepted() {
    let project = TestProject::new_guarded();
    project.write("broken", "");
    project.write(CONFIG_FILE, PASSING_CONFIG.replace("\"sh test.sh\"", "false"));
    project.run_cli("check exit").assert_exit_code(1).assert_output_contains("$ sh test.sh");
    project
        .run_as_reviewer("init --yes")
        .assert_exit_code(0)
        .assert_output_contains("+ tests = false");
    project.assert_condition("exit", "tests", "waived", "");
}
