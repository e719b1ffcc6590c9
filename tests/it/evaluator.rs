//! Tests of `evaluate`, with a shell command as the evaluator.

use serde_json::{Value, json};

use crate::support::{CONFIG_FILE, PASSING_CONFIG, TestProject};

const FEATURE_STEPS: [&str; 2] = ["It adds an item", "It refuses a negative count"];
const CART_SOURCE: &str = "def add(count):\n    total = count\n";

/// Creates a project whose evaluator saves its prompt and files, then sources `../answer`.
fn create_evaluator_project(extra_config: &str) -> TestProject {
    let project = TestProject::new();
    let base = project.base_directory.display();
    let script = format!(
        "cd_=\"{base}\"; cat > \"$cd_/prompt\"; grep -rs '' . > \"$cd_/copy\"; . \"$cd_/answer\""
    );
    project.write_list(&[
        json!({"id": "F1", "title": "Cart", "status": "todo", "steps": FEATURE_STEPS, "evidence": ""}),
        json!({"id": "F2", "title": "Search", "status": "todo", "steps": ["It is fast"]}),
    ]);

    let config = format!("{PASSING_CONFIG}[evaluator]\ncommand = '''{script}'''\n{extra_config}");
    let project = project.with_config(&config);
    project.write("src/cart.py", CART_SOURCE);
    project.run_cli("verify F1 -m OWN-ACCOUNT").assert_exit_code(0);
    project.commit("F1: OWN-ACCOUNT");
    project
}

fn build_criterion_result(criterion: &str, verdict: &str, quote: &str) -> Value {
    let path = if quote.is_empty() { "" } else { "src/cart.py" };
    json!({"criterion": criterion, "verdict": verdict, "path": path, "quote": quote, "next": "Check the sign."})
}

fn set_evaluator_response(project: &TestProject, response: Value) {
    project.write(
        "../answer",
        format!("cat <<'END'\nLike {{\"items\": []}}:\n```json\n{response}\n```\nEND\n"),
    );
}

fn set_evaluator_verdicts(project: &TestProject, verdicts: [&str; 2]) {
    let items = [
        build_criterion_result(FEATURE_STEPS[0], verdicts[0], "def add(count)"),
        build_criterion_result(FEATURE_STEPS[1], verdicts[1], "total = count"),
    ];
    set_evaluator_response(project, json!({"items": items, "scores": {"correctness": 4}}));
}

fn get_evaluation(project: &TestProject) -> Value {
    project.get_status()["features"][0]["opinion"].take()
}

#[test]
fn evaluation_becomes_stale_on_edit_and_changes_no_state() {
    let project = create_evaluator_project("");
    let get_states = || {
        (
            project.get_feature_states(0),
            project.get_status()["clean"].take(),
            project.run_cli("gate --base HEAD~").assert_exit_code(1).exit_code,
        )
    };
    let before = get_states();

    set_evaluator_verdicts(&project, ["met", "met"]);
    project
        .run_cli("evaluate feature F1")
        .assert_exit_code(0)
        .assert_output_contains("This will be sent to")
        .assert_output_contains("src/cart.py:2");
    assert_eq!(get_evaluation(&project), json!({"verdict": "met", "stale": false}));
    assert_eq!(get_states(), before);

    set_evaluator_verdicts(&project, ["met", "unmet"]);
    project
        .run_cli("evaluate feature F1")
        .assert_exit_code(1)
        .assert_output_contains("Check the sign.");
    assert_eq!(get_states(), before);

    project.append("src/cart.py", "    return total\n");
    assert_eq!(get_evaluation(&project), json!({"verdict": "unmet", "stale": true}));
    project.write("src/cart.py", CART_SOURCE);
    assert_eq!(get_evaluation(&project)["stale"], false);

    project.send_shell_call("countersign evaluate feature F1").assert_exit_code(2);
    project.send_shell_call("countersign guardrails --draft x").assert_exit_code(2);
    project.send_shell_call("countersign guardrails").assert_exit_code(0);
}

#[test]
fn evaluator_receives_diff_without_secrets_instructions_or_evidence() {
    let project = create_evaluator_project("instructions = 'Prices are in cents.'\n");
    let key = ["AKIA", "QX7RM2VK9TLB4WZP"].concat();
    project.append("src/cart.py", &format!("KEY = '{key}'\n"));
    project.write("src/big.py", "value = 1\n".repeat(6000));
    project.run_shell(
        "echo PLANTED-RULE | tee AGENTS.md > src/CLAUDE.md; echo OWN-ACCOUNT >> progress.md",
    );
    project.write("../shot.txt", "the badge shows 2");
    project.run_cli("verify F1 -m OWN-ACCOUNT --attach ../shot.txt").assert_exit_code(0);
    project.commit("F1: more");

    set_evaluator_verdicts(&project, ["met", "met"]);
    project.append("../answer", "echo changed >> src/cart.py; touch planted\n");
    project
        .run_cli("evaluate feature F1")
        .assert_exit_code(0)
        .assert_output_contains("It did not see: the end of the diff of src/big.py");

    let prompt = project.read("../prompt");
    let copy = project.read("../copy");
    for expected in
        [FEATURE_STEPS[1], "+    total = count", "the badge shows 2", "Prices are in cents."]
    {
        assert!(prompt.contains(expected), "{expected}");
    }
    assert!(copy.contains("total = count") && copy.contains("KEY = "));
    for withheld in [&key, "OWN-ACCOUNT", "PLANTED-RULE"] {
        assert!(!prompt.contains(withheld) && !copy.contains(withheld), "{withheld}");
    }
    assert_eq!(project.run_shell("git status --porcelain"), "");
}

#[test]
fn failed_evaluator_reports_error_and_stores_no_result() {
    let project = create_evaluator_project("timeout = '1s'\n");
    for (script, expected_error) in [
        ("echo 'Not logged in' >&2; exit 1", "Not logged in"),
        ("no-such-program", "not found"),
        ("echo Looks great", "did not answer with JSON"),
        ("echo '{\"verdict\": \"met\"}'", "no `items`"),
        ("tail -f /dev/null", "timed out"),
        ("yes", "more than the limit"),
    ] {
        project.write("../answer", script);
        project
            .run_cli("evaluate feature F1")
            .assert_exit_code(2)
            .assert_output_contains(expected_error);
        assert_eq!(get_evaluation(&project), Value::Null);
    }

    project
        .run_cli("evaluate feature F9")
        .assert_exit_code(2)
        .assert_output_contains("no feature has the id");
    TestProject::new_guarded()
        .run_cli("evaluate plan")
        .assert_exit_code(2)
        .assert_output_contains("no evaluator is configured");
}

#[test]
fn session_quotes_must_come_from_tool_calls() {
    let project = create_evaluator_project("");
    project.run_cli("evaluate session").assert_exit_code(2).assert_output_contains("transcript");

    let claude = json!({"message": {"content": [
        {"type": "text", "text": "OWN-ACCOUNT"},
        {"type": "tool_use", "name": "Bash", "input": {"command": "pytest -k \"cart\""}},
    ]}});
    let secret = json!({"message": {"content": [
        {"type": "tool_use", "id": "2", "name": "Read", "input": {"file_path": "prod.env"}},
        {"type": "tool_result", "tool_use_id": "2", "content": "WORD=plain"},
    ]}});
    let codex = json!({"payload": {"type": "function_call_output", "output": "3 failed"}});
    project.write("../t.jsonl", format!("{claude}\n{{cut\n{secret}\n{codex}\n"));
    project.send_hook_event(
        "SessionStart",
        json!({"source": "startup", "transcript_path": project.base_directory.join("t.jsonl")}),
    );

    for (quote, code) in
        [("pytest -k \"cart\"", 0), ("3 failed", 0), ("OWN-ACCOUNT", 1), ("WORD=plain", 1)]
    {
        set_evaluator_response(
            &project,
            json!({"items": [build_criterion_result("It ran the tests", "met", quote)]}),
        );
        project.run_cli("evaluate session").assert_exit_code(code);
    }
}

#[test]
fn reviewer_disagreements_are_counted_and_added_to_prompt() {
    let project = create_evaluator_project("");
    set_evaluator_verdicts(&project, ["met", "met"]);
    project
        .run_cli("evaluate feature F1")
        .assert_exit_code(0)
        .assert_output_contains("No stamp of yours");
    project
        .run_as_reviewer("stamp feature F1 --verdict revise -m 'It takes minus one' --yes")
        .assert_exit_code(0);

    project
        .run_cli("evaluate feature F1")
        .assert_output_contains("0 of 1 times: it passed 1 that you sent back");
    assert!(project.read("../prompt").contains("It takes minus one"));
}

#[test]
fn tui_navigates_from_evaluation_to_line_and_sends_note() {
    let project = create_evaluator_project("");
    set_evaluator_verdicts(&project, ["met", "unmet"]);

    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("Cart")
        .send_keys("3")
        .wait_for_text("Its commits")
        .send_keys("\r")
        .wait_for_text("total = count")
        .send_keys("E")
        .wait_for_text("Send this?");
    assert!(!project.base_directory.join("prompt").exists());
    tui.send_keys("y")
        .wait_for_text("a negative count  ! unmet")
        .send_keys("Jn")
        .wait_for_text("Note on src/cart.py:2");
    tui.send_keys("\x03U").wait_for_text("The note reaches");

    let note = project.get_status()["notes"][0]["text"].to_string();
    assert!(note.contains(FEATURE_STEPS[1]) && !note.contains(FEATURE_STEPS[0]), "{note}");
}

#[test]
fn plan_evaluation_is_shown_on_stamp_and_sent_to_requesting_agent() {
    let project = create_evaluator_project("auto = true\n");
    let missing = build_criterion_result("Missing: an empty query", "unmet", "");
    set_evaluator_response(
        &project,
        json!({"items": [build_criterion_result("F2 It is fast", "unmet", ""), missing]}),
    );
    project.run_cli("evaluate plan").assert_exit_code(1);

    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("Search")
        .send_keys("P")
        .wait_for_text("! F2 It is fast")
        .wait_for_text("! Missing: an empty query");
    tui.wait_for_condition(|| get_evaluation(&project)["verdict"] == "unmet");

    project.run_cli("ask feature F2 -m 'Are these enough?'").assert_exit_code(0);
    tui.wait_for_condition(|| project.get_status()["notes"].to_string().contains("an empty query"));
}

#[test]
fn guardrail_draft_is_retried_until_examples_pass() {
    let project = create_evaluator_project("");
    let build_draft = |value: &str| json!({"name": "no-eval", "kind": "forbid", "value": value, "bad": ["eval(x)"], "good": ["retrieval(x)"]});
    set_evaluator_response(&project, build_draft(r"eval\("));
    project
        .run_cli("guardrails --draft 'never eval'")
        .assert_exit_code(1)
        .assert_output_contains("3 rounds")
        .assert_output_contains("wrongly matches");

    let first = build_draft("eval(");
    let second = build_draft(r"\beval\(");
    let script = format!(
        "grep -q 'unclosed group' \"$cd_/prompt\" && printf %s '{second}' || printf %s '{first}'"
    );
    project.write("../answer", script);
    project
        .run_cli("guardrails --draft 'never eval'")
        .assert_exit_code(0)
        .assert_output_contains(r"forbid = '\beval\('")
        .assert_output_contains("round 2");
    assert!(!project.read(CONFIG_FILE).contains("guardrails"));
}

#[test]
fn uncopyable_file_is_replaced_by_placeholder() {
    let project = create_evaluator_project("");
    project.write("weights.bin", vec![0; 9 << 20]);
    set_evaluator_verdicts(&project, ["met", "met"]);

    project.run_cli("evaluate feature F1").assert_exit_code(0);
    let copy = project.read("../copy");
    assert!(copy.contains("weights.bin:This file exists, but could not be copied"), "{copy}");
}
