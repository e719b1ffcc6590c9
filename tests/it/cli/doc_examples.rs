//! Runs the documentation's examples verbatim.

use serde_json::json;

use crate::support::{CONFIG_FILE, TestProject, build_feature_json};

fn read_doc_page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Returns the language and content of each fenced code block in `page`.
fn extract_code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// Runs each command in `console` and asserts that its output contains the lines below it.
fn run_console_example(project: &TestProject, console: &str) {
    for step in console.split("$ countersign ").skip(1) {
        let (command, expected_output) = step.split_once('\n').unwrap();
        expected_output.lines().fold(project.run_as_reviewer(command), |output, line| {
            output.assert_output_contains(line)
        });
    }
}

/// Runs the console examples of the page `name` in an already prepared `project`.
pub fn run_doc_examples(project: &TestProject, name: &str) {
    let page = read_doc_page(name);
    let consoles: Vec<_> =
        extract_code_blocks(&page).filter(|(language, _)| *language == "console").collect();
    assert!(!consoles.is_empty(), "{name} has no example");
    consoles.into_iter().for_each(|(_, block)| run_console_example(project, block));
}

#[test]
fn tutorial_runs_as_documented() {
    let project = TestProject::new_without_git();

    for (language, block) in extract_code_blocks(&read_doc_page("docs/start.md")) {
        match language {
            "console" => run_console_example(&project, block),
            _ => _ = project.run_shell(block),
        }
    }
    assert_eq!(project.get_feature_states(0), "done pass approved");
}

#[test]
fn guardrail_example_matches_documented_output() {
    let page = read_doc_page("docs/guardrails.md");
    let project = TestProject::new_empty_repository();
    let line = "db.execute(f\"select * from {table}\")\n";
    project.write_list(&[build_feature_json("F1", "todo", "true")]);
    project.write("src/users.py", line);
    project.commit("Begin");
    project.write("src/users.py", "");
    project.commit("Mend the users");
    project.run_shell("for n in $(seq 26); do git commit -q --allow-empty -m $n; done");
    project.write("src/orders.py", "\n".repeat(39) + line);
    project.commit("List the orders");

    let project = project.with_config(extract_code_blocks(&page).next().unwrap().1);
    for name in ["a", "b", "c"] {
        let input = json!({"file_path": format!("src/{name}.py"), "content": line});
        project.send_hook_event("PreToolUse", json!({"tool_name": "Write", "tool_input": input}));
    }
    run_doc_examples(&project, "docs/guardrails.md");
}

#[test]
fn documented_config_examples_parse() {
    let project = TestProject::new();

    for name in ["guardrails", "opinions", "proof", "unattended"] {
        let page = read_doc_page(&format!("docs/{name}.md"));
        for (_, block) in extract_code_blocks(&page).filter(|(language, _)| *language == "toml") {
            project.write(CONFIG_FILE, block);
            assert!(project.get_status()["config"]["problem"].is_null(), "{name}: {block}");
        }
    }
}

#[test]
fn action_script_writes_summary_and_returns_gate_exit_code() {
    let project = TestProject::new_guarded();
    project.run_shell("git tag base");
    project.write("src/new.rs", "fn new() {}\n");
    project.commit("Work");

    let step = format!(
        "GITHUB_STEP_SUMMARY=../summary '{}/scripts/gate.sh' base",
        env!("CARGO_MANIFEST_DIR")
    );
    project.try_run_shell(&step).assert_exit_code(1).assert_output_contains("no session stamp");
    assert!(project.read("../summary").contains("1 commit"));

    project.run_as_reviewer("stamp session --yes --override 'a test'").assert_exit_code(0);
    project.try_run_shell(&step).assert_exit_code(0);
}
