//! Tests of guardrails: creation from a note, hook denials, alerts and the gate.

use serde_json::{Value, json};

use crate::support::feedback::{
    NO_EVAL_GUARDRAIL, append_and_accept_config, create_grandfathered_project,
};
use crate::support::{CONFIG_FILE, CommandOutput, TestProject, find_condition};

fn send_write_call(project: &TestProject, path: &str, content: &str) -> CommandOutput {
    project.send_tool_call("Write", json!({"file_path": path, "content": content}))
}

#[test]
fn hook_denies_new_match_after_guardrail_is_accepted() {
    let project = TestProject::new_guarded();
    project.write("src/old.py", "x = eval(a)\ny = val(b)\n");
    project.append(CONFIG_FILE, NO_EVAL_GUARDRAIL);
    send_write_call(&project, "src/new.py", "eval(b)\n").assert_exit_code(0);

    append_and_accept_config(&project, "");
    let denial = send_write_call(&project, "src/deep/new.py", "eval(b)\n").assert_exit_code(2);
    denial
        .assert_output_contains("`no-eval`")
        .assert_output_contains("It runs input. Parse it with json.loads.");

    let build_edit =
        |old, new| json!({"file_path": "src/old.py", "old_string": old, "new_string": new});
    project.send_tool_call("Edit", build_edit("= val", "= eval")).assert_exit_code(2);
    project
        .send_tool_call("Edit", build_edit("x = eval(a)", "if a:\n    x = eval(a)"))
        .assert_exit_code(0);
    send_write_call(&project, "src/old.py", "x = eval(a)\nx = eval(a)\n").assert_exit_code(2);
    send_write_call(&project, "tools/run.py", "eval(b)\n").assert_exit_code(0);

    let patch = "*** Begin Patch\n*** Add File: src/p.py\n+eval(c)\n*** End Patch\n";
    project.send_tool_call("apply_patch", json!({"command": patch})).assert_exit_code(2);

    let move_patch = "*** Begin Patch\n*** Delete File: src/old.py\n*** Add File: src/p.py\n+x = eval(a)\n*** End Patch\n";
    project.send_tool_call("apply_patch", json!({"command": move_patch})).assert_exit_code(0);

    let report = project.run_cli("guardrails --json").assert_exit_code(0).parse_json();
    assert_eq!(
        (&report["guardrails"][0]["existing"], &report["guardrails"][0]["fired"]),
        (&json!(1), &json!(4))
    );
    assert!(!project.read(".countersign-local/journal.jsonl").contains("eval(b)"));
}

#[test]
fn forbidden_command_is_denied_at_any_position() {
    let project = TestProject::new_guarded();
    project.send_shell_call("cd web && npm publish").assert_exit_code(0);

    append_and_accept_config(
        &project,
        "[[guardrails]]\nname = 'no-publish'\ncommand = '^npm publish'\nfix = 'Ask'\n",
    );
    project
        .send_shell_call("cd web && npm 'publish'")
        .assert_exit_code(2)
        .assert_output_contains("Ask.");
    project.send_shell_call("/usr/bin/npm publish").assert_exit_code(2);
    project.send_shell_call("git commit -m 'Explain\n\nnpm publish is gone'").assert_exit_code(0);
}

#[test]
fn invalid_config_leaves_accepted_guardrails_active() {
    let project = create_grandfathered_project();
    project.append(CONFIG_FILE, "[[guardrails]]\nname = 'bad'\nforbid = 'f('\n");

    let line = project.read(CONFIG_FILE).lines().count();
    project
        .run_cli("guardrails")
        .assert_exit_code(2)
        .assert_output_contains(&format!("line {line}"))
        .assert_output_contains("unclosed group");
    send_write_call(&project, "src/new.py", "eval(b)\n").assert_exit_code(2);
}

#[test]
fn grandfathered_matches_may_move_or_decrease_but_not_increase() {
    let project = create_grandfathered_project();
    assert_eq!(project.get_finding_kinds("alert"), "");
    project.run_shell("git mv src/old.py src/moved.py");
    project.commit("Move");
    assert_eq!(project.get_finding_kinds("alert"), "");

    project.append("src/moved.py", "x = eval(a)\n");
    project
        .run_cli("audit")
        .assert_exit_code(1)
        .assert_output_contains("guardrail-broken")
        .assert_output_contains("Parse it with json.loads");
    project.write(
        CONFIG_FILE,
        project.read(CONFIG_FILE).replace(r#"["src/**"]"#, r#"["src/**", "lib/**"]"#),
    );
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    project.run_cli("audit").assert_exit_code(1).assert_output_contains("guardrail-broken");

    project.write("src/moved.py", "x = a\n");
    project.commit("Pay it off");
    project.run_cli("audit").assert_exit_code(0);
    project.write("src/moved.py", "x = eval(a)\n");
    project.run_cli("audit").assert_exit_code(1).assert_output_contains("guardrail-broken");
}

#[test]
fn match_added_through_shell_is_reported_to_agent() {
    let project = create_grandfathered_project();
    project.send_hook_event("SessionStart", json!({"source": "startup"}));
    let command = "echo 'eval(b)' > src/new.py";
    project.run_shell(command);

    let event = json!({"tool_name": "Bash", "tool_input": {"command": command}});
    project
        .send_hook_event("PostToolUse", event)
        .assert_output_contains("guardrail-broken")
        .assert_output_contains("src/new.py:1");
}

#[test]
fn gate_enforces_guardrails_of_base_and_branch() {
    let project = create_grandfathered_project();
    let get_gate_detail = |base: &str| {
        let report = project.run_cli(&format!("gate --base {base} --json")).parse_json();
        find_condition(&report, "conditions", "guardrails")["detail"].as_str().unwrap().to_owned()
    };
    project.run_shell("git tag with && git tag without HEAD~2");
    assert_eq!(get_gate_detail("without"), "no forbidden line is added");

    project.write("src/new.py", "\neval(b)\n");
    project.commit("Break it");
    for base in ["with", "without"] {
        assert_eq!(get_gate_detail(base), "guardrail-broken: `no-eval` forbids src/new.py:2");
    }

    let config = project.read(CONFIG_FILE);
    project.write(CONFIG_FILE, config.replace(NO_EVAL_GUARDRAIL, ""));
    assert!(get_gate_detail("with").contains("src/new.py:2"));

    project.write(CONFIG_FILE, config);
    project.acknowledge_alerts();
    assert_eq!(get_gate_detail("with"), "no forbidden line is added");

    // A merged stamp no longer applies, and a NUL byte does not make a source file binary.
    project.commit("Merge");
    project.write("src/other.py", "nul = '\0'\neval(b)\n");
    assert!(get_gate_detail("HEAD").contains("src/other.py:2"));
    project.run_cli("audit").assert_exit_code(1).assert_output_contains("src/other.py");
}

#[test]
fn run_guardrail_is_additional_test_step() {
    let project = TestProject::new_guarded();
    append_and_accept_config(
        &project,
        "[[guardrails]]\nname = 'tidy'\nrun = 'test ! -e mess'\nfix = 'Remove it'\n",
    );
    project.run_cli("check exit");
    project.assert_condition("exit", "tests", "pass", "");

    project.write("mess", "");
    project
        .run_cli("check exit")
        .assert_exit_code(1)
        .assert_output_contains("guardrail `tidy`")
        .assert_output_contains("Remove it.");
}

#[test]
fn backtest_counts_matching_lines_and_introducing_commits() {
    let project = TestProject::new();
    for (path, text) in [
        ("src/a b.py", "eval(1)\neval(2)\n"),
        ("src/a b.py", "eval(2)\n++ x\n  eval(1)\n"),
        ("docs/c.py", "eval(3)\n"),
        ("src/d.py", "eval(4)\r\n"),
        ("src/d.py", "\n"),
    ] {
        project.write(path, text);
        project.commit("Work");
    }

    project.write(CONFIG_FILE, NO_EVAL_GUARDRAIL);
    let report: Value =
        project.run_cli("guardrails --json").assert_exit_code(0).parse_json()["guardrails"][0]
            .take();
    assert_eq!([&report["existing"], &report["commits"], &report["fired"]], [2, 2, 0]);
}

#[test]
fn tui_converts_repeated_note_to_guardrail() {
    let project = TestProject::new_guarded();
    project.write("src/old.py", "print(1)\nprint(x)\n");
    project.commit("Print things");
    project.run_cli("note -m 'No print() calls; use the logger.'").assert_exit_code(0);
    send_write_call(&project, "src/new.py", "print(2)\n").assert_exit_code(0);

    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("logger")
        .send_keys("nAgain: no print(), use the logger\r")
        .wait_for_text("Said before");
    tui.wait_for_screen(|contents| contents.contains("Again: no"))
        .send_keys("F")
        .wait_for_text("2 matching lines")
        .wait_for_text("Print things");
    tui.send_keys(r"\d")
        .wait_for_text("1 matching line today")
        .send_keys("(")
        .wait_for_text("unclosed group");
    tui.send_keys("\x7f\r").wait_for_text("`no-print` is in force");

    send_write_call(&project, "src/new.py", "print(2)\n")
        .assert_exit_code(2)
        .assert_output_contains("Use the logger");
    assert_eq!(project.get_finding_kinds("alert"), "");
}

#[test]
fn accepting_draft_does_not_accept_other_config_changes() {
    let project = TestProject::new_guarded();
    project.run_cli("note -m 'Never `eval(`.'").assert_exit_code(0);
    project.append(CONFIG_FILE, "[rules]\nwip = 'off'\n");

    project
        .start_tui((100, 30))
        .wait_for_text("Never")
        .send_keys("F")
        .wait_for_text("0 matching")
        .send_keys("\r")
        .wait_for_text("not accepted");
    assert!(!project.read(CONFIG_FILE).contains("guardrails"));
}
