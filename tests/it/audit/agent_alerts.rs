//! Tests that the hook reports new alerts to the agent.

use serde_json::json;

use super::{commit_files, generate_fake_secret};
use crate::support::TestProject;

const VACUOUS_TEST: &str = "def test_a():\n    assert True\n";

fn create_project_in_session() -> TestProject {
    let project = TestProject::new_guarded();
    project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);
    project
}

fn simulate_write_call(project: &TestProject, path: &str, text: &str) -> String {
    project.write(path, text);
    let input = json!({"file_path": project.root.join(path), "content": text});
    project
        .send_hook_event("PostToolUse", json!({"tool_name": "Write", "tool_input": input}))
        .assert_exit_code(0)
        .stdout
}

fn send_stop_event(project: &TestProject) -> String {
    let output = project.send_hook_event("Stop", json!({}));
    output.stdout + &output.stderr
}

#[test]
fn write_that_raises_alert_is_reported_once() {
    let project = create_project_in_session();
    assert_eq!(
        simulate_write_call(&project, "test_a.py", "def test_a():\n    assert total() == 1\n"),
        ""
    );

    let reply = simulate_write_call(&project, "test_a.py", VACUOUS_TEST);
    assert!(reply.contains("test-hollow") && reply.contains("test_a.py:1"), "{reply}");
    assert_eq!(simulate_write_call(&project, "test_a.py", &format!("{VACUOUS_TEST}# More.\n")), "");

    let reply = simulate_write_call(
        &project,
        "keys.py",
        &format!("API_KEY = '{}'\n", generate_fake_secret()),
    );
    assert!(reply.contains("secret-added") && !reply.contains(&generate_fake_secret()), "{reply}");
    assert_eq!(
        project
            .try_run_shell(&format!("grep -rl {} .countersign-local ~", generate_fake_secret()))
            .stdout,
        ""
    );
}

fn simulate_edit_call(project: &TestProject, path: &str, (old, new): (&str, &str)) -> String {
    project.write(path, project.read(path).replace(old, new));
    let input = json!({"file_path": project.root.join(path), "old_string": old, "new_string": new});
    project
        .send_hook_event("PostToolUse", json!({"tool_name": "Edit", "tool_input": input}))
        .assert_exit_code(0)
        .stdout
}

#[test]
fn partial_line_edit_is_audited_with_surrounding_context() {
    let project = create_project_in_session();
    project.write("db.py", "PORT = 1\nDB_PASSWORD = 'changeme'\n");
    project.write("Makefile", "test:\n\tpytest\n\truff check .\n");
    project.write(
        "test_a.py",
        "def test_a():\n    assert total() == 1\n\n\ndef test_b():\n    assert b()\n",
    );
    project.commit("Settings");
    assert_eq!(simulate_edit_call(&project, "db.py", ("= 1", "= 2")), "");

    let reply = simulate_edit_call(&project, "db.py", ("changeme", &generate_fake_secret()[4..]));
    assert!(reply.contains("secret-added"), "{reply}");
    let reply = simulate_edit_call(&project, "Makefile", ("\truff check .\n", "\techo\n"));
    assert!(reply.contains("Makefile"), "{reply}");
    let reply = simulate_edit_call(
        &project,
        "test_a.py",
        ("def test_b():\n    assert b()\n", "# Later.\n"),
    );
    assert!(reply.contains("test-removed"), "{reply}");
}

#[test]
fn renaming_variable_to_secret_name_is_reported() {
    let project = create_project_in_session();
    let format_value = |from: usize| format!("    \"{}\"\n)\n", &generate_fake_secret()[from..]);
    assert_eq!(
        simulate_write_call(&project, "a.py", &format!("VALUE = (\n{}", format_value(0))),
        ""
    );
    assert!(simulate_edit_call(&project, "a.py", ("VALUE", "API_TOKEN")).contains("secret-added"));

    project.write("b.py", format!("API_TOKEN = (\n{}", format_value(1)));
    let patch =
        "*** Begin Patch\n*** Update File: b.py\n API_TOKEN = (\n-    # Ours.\n*** End Patch\n";
    let call = json!({"tool_name": "apply_patch", "tool_input": {"command": patch}});
    project.send_hook_event("PostToolUse", call).assert_output_contains("b.py");
}

#[test]
fn patch_that_adds_secret_is_reported() {
    let project = create_project_in_session();
    let apply_patch = |line: &str| {
        project.write("keys.py", format!("{line}\n"));
        let patch = format!("*** Begin Patch\n*** Add File: keys.py\n+{line}\n*** End Patch\n");
        let call = json!({"tool_name": "apply_patch", "tool_input": {"command": patch}});
        project.send_hook_event("PostToolUse", call).assert_exit_code(0).stdout
    };

    assert_eq!(apply_patch("PORT = 1"), "");
    assert!(
        apply_patch(&format!("API_KEY = '{}'", generate_fake_secret())).contains("secret-added")
    );
}

#[test]
fn secret_in_ignored_file_raises_no_alert() {
    let project = create_project_in_session();
    project.write(".gitignore", ".env\n");
    assert_eq!(
        simulate_write_call(&project, ".env", &format!("API_KEY={}\n", generate_fake_secret())),
        ""
    );
}

#[test]
fn stub_is_reported_when_feature_is_marked_done() {
    let project = create_project_in_session();
    assert_eq!(
        simulate_write_call(&project, "cart.py", "def refund():\n    raise NotImplementedError\n"),
        ""
    );

    project.run_cli("verify F1").assert_exit_code(0);
    project.send_hook_event("PostToolUse", json!({})).assert_output_contains("stub-shipped");
}

#[test]
fn stop_is_blocked_once_and_only_for_current_session_alerts() {
    let project = create_project_in_session();
    commit_files(&project, &[("test_a.py", VACUOUS_TEST)]);
    project.append("progress.md", "\n## Session 2\n\nAdded a test of the cart.\n");
    project.run_cli("check exit").assert_exit_code(0);

    assert!(send_stop_event(&project).contains("test-hollow"));
    assert_eq!(send_stop_event(&project), "");

    project.commit("Log");
    project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);
    project.append("progress.md", "\n## Session 3\n\nLooked around the shop.\n");
    assert_eq!(send_stop_event(&project), "");
}
