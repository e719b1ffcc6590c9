//! Tests of the quality report and its cleanup tasks.

use serde_json::{Value, json};

use crate::support::feedback::NO_EVAL_GUARDRAIL;
use crate::support::{CONFIG_FILE, LIST_FILE, TestProject, build_feature_json};

fn commit_days_ago(project: &TestProject, days: u64) {
    let timestamp = format!("$(($(date +%s) - {days} * 86400))");
    project.run_shell(&format!(
        "git add -A && GIT_COMMITTER_DATE=\"@{timestamp} +0000\" git commit -qm Work"
    ));
}

/// Creates a project that grew in a month from 1 to 2 tests (1 vacuous) and 1 to 3 violations.
fn create_month_old_project(plan: &str, text: &str) -> TestProject {
    let project = TestProject::new_empty_repository();
    project.write(plan, text);
    project.write("src/shop/cart.py", "eval(a)\n");
    project.write("tests/test_cart.py", "def test_add():\n    assert add(1) == 1\n");
    commit_days_ago(&project, 40);

    project.append("src/shop/cart.py", "eval(b)\neval(c)\n");
    project.append("tests/test_cart.py", "def test_pay():\n    assert True\n");
    commit_days_ago(&project, 10);

    project.write(CONFIG_FILE, NO_EVAL_GUARDRAIL);
    commit_days_ago(&project, 5);
    project
}

#[test]
fn report_compares_with_previous_month_and_flags_small_samples() {
    let project = create_month_old_project(
        LIST_FILE,
        &json!([build_feature_json("F1", "todo", "true")]).to_string(),
    );
    // The counts include history before the review baseline.
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    let quality = project.run_cli("export quality --json").assert_exit_code(0).parse_json();

    let area = &quality["areas"][0];
    assert_eq!(area["name"], "src/shop");
    assert_eq!(area["month_ago"], json!({"tests": 1, "debt": 1, "findings": 0, "revisions": 0}));
    assert_eq!(area["now"], json!({"tests": 2, "debt": 3, "findings": 1, "revisions": 0}));
    assert_eq!(area["coverage"], Value::Null);

    let output =
        project.run_cli("export quality").assert_output_contains("| src/shop | 2 (1) | 3 (1) |");
    output
        .assert_output_contains("2 of 3 before it was switched, 0 of 0 after; too few to compare");
}

#[test]
fn untested_code_has_report_row() {
    let project = TestProject::new_empty_repository();
    project.write("calc.py", "x = 1\n");
    project.write("notes/plan.md", "Later.\n");
    project.commit("Begin");

    let quality = project.run_cli("export quality --json").assert_exit_code(0).parse_json();
    assert_eq!(quality["areas"].as_array().unwrap().len(), 1);
    assert_eq!(quality["areas"][0]["name"], "the top folder");
    assert_eq!(quality["areas"][0]["now"]["tests"], 0);
}

#[test]
fn tui_adds_cleanup_task_in_plan_format() {
    let prd = "{\"userStories\": [\n  {\n    \"id\": \"US-009\",\n    \"title\": \"Cart\",\n    \"passes\": true\n  }\n]}\n";
    let title = "Pay off the old debt of the guardrail no-eval";

    for (plan, text, added) in [
        (
            "prd.json",
            prd,
            format!(
                "  }},\n  {{\n    \"id\": \"US-010\",\n    \"title\": \"{title}\",\n    \"passes\": false\n  }}\n]"
            ),
        ),
        ("specs/001-cart/tasks.md", "- [x] T001 Cart\r\n", format!("\r\n- [ ] T002 {title}\r\n")),
    ] {
        let project = create_month_old_project(plan, text);
        let mut tui = project.start_tui((140, 40));
        tui.wait_for_text("Startup")
            .send_keys("%")
            .wait_for_text("1→3")
            .send_keys("1")
            .wait_for_text("Added to the list")
            .wait_for_text("added as")
            .send_keys("1")
            .wait_for_text("It is in the list");

        assert!(project.read(plan).contains(&added), "{}", project.read(plan));
        assert_eq!(project.run_cli("export quality --json").parse_json()["cleanup"], json!([]));
    }
}
