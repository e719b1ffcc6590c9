//! Tests of third-party plan formats. Each fixture in `tests/fixtures/plans` has the same 3 tasks.

mod encoding;
mod long_list;
mod multiple_plans;
mod reading;
mod tools;
mod workflow;

use serde_json::Value;

use crate::support::{PASSING_CONFIG, TestProject};

struct PlanFixture {
    format: &'static str,
    path: &'static str,
    ids: [&'static str; 3],
    /// The file with the second task's status. `criteria_file` has that task's criteria.
    state_file: &'static str,
    criteria_file: &'static str,
}

const fn build_fixture(
    format: &'static str,
    path: &'static str,
    ids: [&'static str; 3],
) -> PlanFixture {
    PlanFixture { format, path, ids, state_file: path, criteria_file: path }
}

const SPEC_KIT: PlanFixture = PlanFixture {
    criteria_file: "specs/001-cart/spec.md",
    ..build_fixture("spec-kit", "specs/001-cart/tasks.md", ["T001", "T002", "T003"])
};
const KIRO: PlanFixture = PlanFixture {
    criteria_file: ".kiro/specs/cart/requirements.md",
    ..build_fixture("kiro", ".kiro/specs/cart/tasks.md", ["1", "2", "3"])
};
const OPENSPEC: PlanFixture = PlanFixture {
    criteria_file: "openspec/changes/add-email-templates/specs/cart/spec.md",
    ..build_fixture(
        "openspec",
        "openspec/changes/add-email-templates/tasks.md",
        ["1.1", "1.2", "2.1"],
    )
};
const RALPH: PlanFixture = build_fixture("ralph", ".ralph/fix_plan.md", ["1", "2", "3"]);
const TASK_MASTER: PlanFixture =
    build_fixture("task-master", ".taskmaster/tasks/tasks.json", ["1", "2", "3"]);
const BACKLOG: PlanFixture = PlanFixture {
    state_file: "backlog/tasks/task-2.md",
    criteria_file: "backlog/tasks/task-2.md",
    ..build_fixture("backlog-md", "backlog/tasks", ["task-1", "task-2", "task-10"])
};
const BEADS: PlanFixture =
    build_fixture("beads", ".beads/issues.jsonl", ["shop-1.1", "shop-1.2", "shop-2"]);
const BMAD: PlanFixture = PlanFixture {
    criteria_file: "docs/sprint-artifacts/1-2-add-an-item.md",
    ..build_fixture(
        "bmad",
        "docs/sprint-artifacts/sprint-status.yaml",
        ["1-1-make-the-folders", "1-2-add-an-item", "1-3-pay-by-card"],
    )
};
const GSD: PlanFixture = build_fixture("gsd", ".planning/ROADMAP.md", ["01-01", "01-02", "02-01"]);
const YAML: PlanFixture = build_fixture("yaml", "features.yaml", ["A", "B", "C"]);

const PLAN_FIXTURES: [PlanFixture; 10] =
    [SPEC_KIT, KIRO, OPENSPEC, RALPH, TASK_MASTER, BACKLOG, BEADS, BMAD, GSD, YAML];

impl PlanFixture {
    fn create_project(&self) -> TestProject {
        let project = TestProject::new_empty_repository();
        let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/plans");
        project.run_shell(&format!("cp -r '{fixtures}/{}/.' .; echo true > test.sh", self.format));
        project.commit("Begin");
        project
    }

    fn create_guarded_project(&self) -> TestProject {
        self.create_project().with_config(PASSING_CONFIG)
    }
}

#[track_caller]
fn replace_in_file(project: &TestProject, path: &str, old: &str, new: &str) {
    let text = project.read(path);
    assert!(text.contains(old), "no {old:?} in {path}");
    project.write(path, text.replacen(old, new, 1));
}

/// Returns `field` of every feature in `status`, separated by spaces.
fn join_feature_field(status: &Value, field: &str) -> String {
    let features = status["features"].as_array().unwrap_or_else(|| panic!("{:#}", status["list"]));
    let values: Vec<&str> =
        features.iter().map(|feature| feature[field].as_str().unwrap()).collect();
    values.join(" ")
}

fn describe_current_plan(project: &TestProject) -> String {
    let list = project.get_status()["list"].take();
    format!("{}: {}", list["path"].as_str().unwrap(), list["chosen"].as_str().unwrap())
}
