//! Tests that unreadable input is reported and never passes.

use serde_json::json;

use crate::support::{CONFIG_FILE, LEDGER_FILE, LIST_FILE, PASSING_CONFIG, TestProject};

fn remove_object(project: &TestProject, revision: &str) {
    project.run_shell(&format!(
        "id=$(git rev-parse {revision}); rm -f .git/objects/${{id:0:2}}/${{id:2}}"
    ));
}

#[test]
fn missing_object_is_read_error_and_alert_takes_precedence() {
    let project = TestProject::new_guarded();
    project.edit_list(|list| list[0]["status"] = "active".into());
    project.commit("Start F1");
    project.edit_list(|list| list[0]["status"] = "blocked".into());
    project.commit("Block F1");
    project.run_cli("audit").assert_exit_code(0);

    remove_object(&project, "HEAD~2:feature_list.json");
    project
        .run_cli("audit")
        .assert_exit_code(2)
        .assert_output_contains(LIST_FILE)
        .assert_output_contains("git fetch");
    assert_ne!(project.get_status()["gaps"], json!([]));

    project.write("test.sh", "true\n");
    project.run_cli("audit").assert_exit_code(1).assert_output_contains("check-changed");
}

#[test]
fn gate_fails_when_base_is_unreadable() {
    let project = TestProject::new_guarded();
    project.run_shell("git tag base");
    project.edit_list(|list| list[0]["status"] = "blocked".into());
    project.commit("Block F1");
    project.run_as_reviewer("stamp session --yes").assert_exit_code(0);
    project.commit("Stamp");
    project.run_cli("gate --base base").assert_exit_code(0);

    remove_object(&project, "base:feature_list.json");
    project.run_cli("gate --base base").assert_exit_code(2).assert_output_contains(LIST_FILE);
}

#[test]
fn shallow_clone_is_reported_with_fix() {
    let project = TestProject::new_guarded();
    project.commit("Later");
    project.run_shell("git clone -q --depth 1 \"file://$PWD\" ../shallow");

    project
        .create_sibling("shallow", "other home")
        .run_cli("audit")
        .assert_exit_code(2)
        .assert_output_contains("git fetch --unshallow");
}

#[test]
fn oversized_source_file_is_read_error_but_image_is_not() {
    let project = TestProject::new_guarded();
    project.run_shell("{ printf '\\211PNG\\r\\n\\032\\n'; head -c 9M /dev/zero; } > logo.png");
    project.assert_condition("exit", "artifacts", "pass", "");

    project.write("src/big.py", "x = 1\n".repeat(1_600_000) + "breakpoint()\n");
    project.assert_condition("exit", "artifacts", "unknown", "src/big.py");
}

#[test]
fn utf16_test_file_is_parsed() {
    let encode_utf16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let project = TestProject::new();
    project
        .write("test_a.py", encode_utf16("def test_one():\n    pass\ndef test_two():\n    pass\n"));
    project.commit("Tests");
    let project = project.with_config(PASSING_CONFIG);

    project.write("test_a.py", encode_utf16("def test_one():\n    pass\n"));
    assert_eq!(project.get_finding_kinds("alert"), "test-removed");
}

#[test]
fn unparsable_revision_does_not_hide_changes_across_it() {
    let project = TestProject::new_guarded();
    let list = project.read(LIST_FILE);
    let config = project.read(CONFIG_FILE);
    project.write(LIST_FILE, "oops");
    project.write(CONFIG_FILE, "[oops");
    project.commit("Break both");

    project.write(LIST_FILE, list);
    project.edit_list(|list| _ = list.remove(1));
    project.write(CONFIG_FILE, config.replace("sh test.sh", "true"));
    project.commit("Mend both");
    assert_eq!(project.get_finding_kinds("alert"), "check-changed feature-removed");
}

#[test]
fn corrupt_reviewer_store_raises_alert() {
    let project = TestProject::new_guarded();
    project.run_as_reviewer("stamp feature F1 --verdict reject --yes").assert_exit_code(0);
    project.run_shell(&format!(
        "git checkout -q {LEDGER_FILE}; sed -i s/reject/rejekt/ \
         ~/.local/state/countersign/stamps/*.jsonl"
    ));

    assert_eq!(project.get_status()["stamps"]["invalid"], 1);
    project.run_cli("status").assert_output_contains("ALERT ledger: line 1 of your own copy");
}

#[test]
fn directory_with_countersign_prefix_is_project_content() {
    let project = TestProject::new_guarded();
    project.write(".countersign-x/code.py", "def f():\n    pass\n");

    project.assert_condition("exit", "progress", "fail", ".countersign-x/code.py");
}

#[test]
fn pipeline_failure_is_detected_when_reader_exits_early() {
    for (command, state) in [
        ("sh fails.sh | head -n 2", "fail"),
        ("sh fails.sh | tail -n 2 && echo ok | grep -q ok", "fail"),
        ("seq 200000 | head -n 2", "pass"),
        ("yes | head -n 2", "pass"),
        ("echo ok | tail -n 1 && yes | grep -q y", "pass"),
    ] {
        let project = TestProject::new_empty_repository();
        project.write("fails.sh", "seq 200000 || exit; exit 1\n");
        project.write(".countersign/config.toml", format!("[checks]\nbuild = \"{command}\"\n"));

        let status = project.run_cli("check exit --json").parse_json();
        assert_eq!(status["exit"][0]["state"], state, "{command}");
    }
}

#[test]
fn nul_byte_does_not_hide_debug_statement() {
    let project = TestProject::new_guarded();
    project.write("src/app.js", "// \0\ndebugger;\n");
    project.run_cli("sweep").assert_output_contains("src/app.js:2");
}

#[test]
fn task_group_under_unknown_key_is_reported() {
    let project = TestProject::new_empty_repository();
    project.write("tasks.yaml", "todo: []\ndone: [Log in]\nnext_up: [Log out]\n");
    project.run_cli("status").assert_output_contains("`next_up` are not counted");
}
