//! Tests of parsing each plan format, including formatting variants and malformed files.

use serde_json::json;

use super::{
    BACKLOG, BEADS, BMAD, GSD, KIRO, OPENSPEC, PLAN_FIXTURES, SPEC_KIT, TASK_MASTER, YAML,
    join_feature_field, replace_in_file,
};
use crate::support::{CONFIG_FILE, TestProject};

#[test]
fn each_format_parses_ids_states_titles_and_criteria() {
    for fixture in PLAN_FIXTURES {
        let project = fixture.create_project();
        let status = project.get_status();

        assert_eq!(status["lists"].as_array().unwrap().len(), 1);
        assert_eq!(
            [&status["lists"][0]["path"], &status["lists"][0]["format"]],
            [fixture.path, fixture.format]
        );
        assert_eq!(join_feature_field(&status, "id"), fixture.ids.join(" "));
        assert_eq!(join_feature_field(&status, "claimed"), "done todo todo", "{}", fixture.format);
        assert_eq!(
            status["features"][0]["title"].as_str().unwrap().to_lowercase(),
            "make the folders"
        );
        assert_eq!(status["list"]["warnings"], json!([]), "{}", fixture.format);

        let next = project
            .run_cli("next")
            .assert_exit_code(0)
            .assert_output_contains(fixture.ids[1])
            .assert_output_contains("adge shows one");
        assert!(!next.stdout.contains("badge goes") && !next.stdout.contains("take cards"));
    }
}

#[test]
fn dependencies_and_subtasks_are_read() {
    for fixture in [SPEC_KIT, TASK_MASTER, BACKLOG, BEADS, GSD, YAML] {
        let waits_for = fixture.create_project().get_status()["features"][2]["waits_for"].take();
        assert_eq!(waits_for, json!([fixture.ids[1]]), "{}", fixture.format);
    }

    for (fixture, total) in
        [(KIRO, 2), (OPENSPEC, 1), (TASK_MASTER, 1), (BACKLOG, 2), (BEADS, 1), (BMAD, 1)]
    {
        let project = fixture.create_project();
        assert_eq!(
            project.get_status()["features"][1]["steps"],
            json!({"done": 1, "total": total})
        );
        project.run_cli("next").assert_output_contains("subtasks are all ticked");
    }
}

#[test]
fn formatting_and_line_endings_do_not_change_criteria() {
    for fixture in PLAN_FIXTURES {
        let project = fixture.create_guarded_project();
        project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
        let before = project.get_status()["features"].take();

        for path in std::collections::BTreeSet::from([fixture.state_file, fixture.criteria_file]) {
            let mut text = project.read(path).replace('\n', "\r\n");
            if path.ends_with(".md") {
                text =
                    text.replace("- [", "* [").replace("[x]", "[X]").replace("\n  * [", "\n\t* [");
            }
            project.write(path, format!("\u{feff}{text}"));
        }
        assert_eq!(project.get_status()["features"], before, "{}", fixture.format);
    }
}

#[test]
fn unknown_status_marker_is_reported() {
    for (fixture, old, new, word) in [
        (SPEC_KIT, "[ ] T002", "[?] T002", "?"),
        (BMAD, "\"ready-for-dev\"", "simmering", "simmering"),
        (BACKLOG, "Wanted", "Simmering", "Simmering"),
    ] {
        let project = fixture.create_project();
        replace_in_file(&project, fixture.state_file, old, new);
        assert_eq!(join_feature_field(&project.get_status(), "claimed"), "done unknown todo");
        project.assert_condition("checklist", "features", "warn", word);

        project.write(CONFIG_FILE, format!("[list.states]\n\"{word}\" = \"blocked\"\n"));
        assert_eq!(join_feature_field(&project.get_status(), "claimed"), "done blocked todo");
    }
}

#[test]
fn malformed_task_is_reported_but_not_as_removed() {
    for (fixture, old, new, expected_detail) in [
        (BACKLOG, "---\n", "", "task-2.md (no front matter)"),
        (BEADS, "one\"}", "one", "line 3 (shop-1.2)"),
    ] {
        let project = fixture.create_guarded_project();
        project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
        replace_in_file(&project, fixture.state_file, old, new);

        assert_eq!(project.get_status()["counts"]["unknown"], 1);
        project.assert_condition("checklist", "features", "warn", expected_detail);
        assert_eq!(project.get_finding_kinds("alert"), "");
        project.run_cli("audit").assert_exit_code(2).assert_output_contains("no longer reads");
    }
}

#[test]
fn files_that_resemble_plans_are_not_discovered() {
    let project = TestProject::new_empty_repository();
    let checklist = "- [ ] T001 Do this\n";
    for path in [
        "README.md",
        ".github/pull_request_template.md",
        ".specify/templates/tasks-template.md",
        "specs/001-cart/checklists/requirements.md",
        "specs/templates/tasks.md",
        "examples/shop/fix_plan.md",
        "openspec/changes/archive/2026-01-02-cart/tasks.md",
    ] {
        project.write(path, checklist);
    }
    project
        .write("IMPLEMENTATION_PLAN.md", format!("We will begin soon.\n\n```\n{checklist}```\n"));
    project.write("features.yaml", "features:\n  - {name: dark mode, enabled: true}\n");
    project.write("deploy/tasks.yaml", "{{ if .Values.on }}\nkind: Task\n");

    assert_eq!(project.get_status()["lists"], json!([]));
    assert_eq!(
        project.run_cli("--features README.md status --json").parse_json()["list"]["format"],
        "checklist"
    );
}

#[test]
fn oversized_plan_is_rejected_with_its_limit() {
    let format_level =
        |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let alias_bomb = "a0: &a0 ha\n".to_owned() + &(1..12).map(format_level).collect::<String>();

    for (path, text, limit) in [
        ("tasks.yaml", alias_bomb, "aliases expand past the limit"),
        ("tasks.yaml", "- ".repeat(200) + "a", "128 levels"),
        ("fix_plan.md", "- [ ] a\n".repeat(50_001), "50000 tasks"),
        ("fix_plan.md", "a".repeat(9 << 20), "8 MB"),
    ] {
        let project = TestProject::new_empty_repository();
        project.write(path, text);
        project.run_cli("next").assert_exit_code(2).assert_output_contains(limit);
    }
}

#[test]
fn roadmap_without_plans_uses_phases_as_features() {
    for text in [
        "- [x] **Phase 1: Cart** - Hold items\n- [ ] **Phase 2: Paying**\n",
        "| Phase | Status |\n|---|---|\n| 1. Cart | ✅ Complete 2026-01-02 |\n| 2. Paying | Not started |\n",
        "## Phase 1: Cart\n**Status**: `completed`\n\n## Phase 2: Paying\n**Status**: planned\n",
    ] {
        let project = TestProject::new_empty_repository();
        project.write(GSD.path, text);
        assert_eq!(join_feature_field(&project.get_status(), "claimed"), "done todo", "{text}");
        project.run_cli("verify 2 -m paid").assert_exit_code(0);
        assert_eq!(join_feature_field(&project.get_status(), "claimed"), "done done");
    }
}
