//! Test helpers for guardrails and the quality report.

use super::{CONFIG_FILE, TestProject};

/// The config of a guardrail that forbids `eval(` under `src/`.
pub const NO_EVAL_GUARDRAIL: &str = r#"
[[guardrails]]
name = "no-eval"
forbid = 'eval\('
paths = ["src/**"]
why = "It runs input."
fix = "Parse it with json.loads."
"#;

/// Creates a project that has one forbidden line when the reviewer accepts the guardrail.
pub fn create_grandfathered_project() -> TestProject {
    let project = TestProject::new_guarded();
    project.write("src/old.py", "x = eval(a)\n");
    project.commit("Before the guardrail");

    append_and_accept_config(&project, NO_EVAL_GUARDRAIL);
    project.commit("Add a guardrail");
    project
}

/// Appends `extra_config` to the config and accepts it as the reviewer.
pub fn append_and_accept_config(project: &TestProject, extra_config: &str) {
    project.append(CONFIG_FILE, extra_config);
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
}
