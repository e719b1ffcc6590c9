//! Tests of several plans in one repository.

use serde_json::json;

use super::{
    BACKLOG, OPENSPEC, TASK_MASTER, describe_current_plan, join_feature_field, replace_in_file,
};
use crate::support::{LIST_FILE, PASSING_CONFIG, TestProject, build_feature_json, wait_until};

const FIRST_PLAN: &str = "specs/001-cart/tasks.md";
const SECOND_PLAN: &str = "specs/002-pay/tasks.md";
/// The tasks of both plans, which therefore differ only by path.
const TASKS_TEXT: &str = "- [ ] T001 Write the code\n- [ ] T002 Write the docs\n";

fn create_two_plan_project() -> TestProject {
    let project = TestProject::new_empty_repository();
    project.write("test.sh", "true\n");
    for path in [FIRST_PLAN, SECOND_PLAN] {
        project.write(path, TASKS_TEXT);
        project.commit("Plan");
    }
    project.with_config(&format!("{PASSING_CONFIG}[verify]\ndefault = 'true'\n"))
}

fn finish_plan(project: &TestProject, path: &str) {
    project.write(path, TASKS_TEXT.replace("[ ]", "[x]"));
}

#[test]
fn current_plan_is_selected_by_precedence_with_reason() {
    let project = create_two_plan_project();
    assert_eq!(
        describe_current_plan(&project),
        format!("{SECOND_PLAN}: the unfinished one changed last")
    );
    project.append(FIRST_PLAN, "\nA note.\n");
    project.commit("Note");
    project.run_shell(&format!("touch {SECOND_PLAN}"));
    assert_eq!(
        describe_current_plan(&project),
        format!("{FIRST_PLAN}: the unfinished one changed last")
    );

    project.run_shell("git checkout -qb 002-paying");
    assert_eq!(describe_current_plan(&project), format!("{SECOND_PLAN}: named by the branch"));
    project.write(".specify/feature.json", r#"{"feature_directory": "specs/001-cart"}"#);
    assert_eq!(describe_current_plan(&project), format!("{FIRST_PLAN}: named by its tool"));

    project
        .run_as_reviewer(&format!("--features {SECOND_PLAN} stamp plan --yes"))
        .assert_exit_code(0);
    assert_eq!(
        describe_current_plan(&project),
        format!("{SECOND_PLAN}: stamped, and not finished")
    );
    project.run_shell("rm -r .specify");
    finish_plan(&project, SECOND_PLAN);
    assert_eq!(
        describe_current_plan(&project),
        format!("{FIRST_PLAN}: the only one with open work")
    );
    finish_plan(&project, FIRST_PLAN);
    project.commit("Done");
    assert_eq!(
        describe_current_plan(&project),
        format!("{SECOND_PLAN}: the newest, since all are finished")
    );

    project.write_list(&[build_feature_json("F1", "todo", "true")]);
    assert_eq!(project.get_status()["list"]["path"], LIST_FILE);
    assert_eq!(project.get_status()["lists"].as_array().unwrap().len(), 3);
}

#[test]
fn state_is_not_shared_between_identical_plans() {
    let json = json!({"features": [build_feature_json("T001", "todo", "true")]}).to_string();
    let monorepo = TestProject::new_empty_repository();
    monorepo.run_shell("echo true > test.sh");
    ["a/feature_list.json", "b/feature_list.json"]
        .iter()
        .for_each(|path| monorepo.write(path, &json));
    monorepo.commit("Plans");

    for (project, [stamped_plan, other_plan]) in [
        (create_two_plan_project(), [FIRST_PLAN, SECOND_PLAN]),
        (monorepo.with_config(PASSING_CONFIG), ["a/feature_list.json", "b/feature_list.json"]),
    ] {
        project.run_cli(&format!("--features {stamped_plan} verify T001")).assert_exit_code(0);
        project
            .run_as_reviewer(&format!("--features {stamped_plan} stamp feature T001 --yes"))
            .assert_exit_code(0)
            .assert_output_contains(stamped_plan);

        let get_states = |path: &str| {
            let first = project.run_cli(&format!("--features {path} status --json")).parse_json()["features"]
                [0]
            .take();
            ["claimed", "verified", "approval"]
                .map(|field| first[field].as_str().unwrap().to_owned())
                .join(" ")
        };
        assert_eq!(
            [get_states(stamped_plan), get_states(other_plan)],
            ["done pass approved", "todo none none"]
        );
    }
}

#[test]
fn audit_and_gate_cover_non_current_plan() {
    let project = create_two_plan_project();
    project.run_shell("git tag base; git checkout -qb 002-pay");
    project.run_cli(&format!("--features {FIRST_PLAN} verify T001")).assert_exit_code(0);
    project.commit("Write the code");
    project.run_as_reviewer("stamp session --yes").assert_exit_code(0);
    project.run_cli("gate --base base").assert_exit_code(1).assert_output_contains(&format!(
        "T001 is done, and has no stamp of its own in {FIRST_PLAN}"
    ));
    project
        .run_as_reviewer(&format!("--features {FIRST_PLAN} stamp feature T001 --yes"))
        .assert_exit_code(0);
    project.run_cli("gate --base base").assert_exit_code(0);

    replace_in_file(&project, FIRST_PLAN, "- [ ] T002 Write the docs\n", "");
    assert_eq!(
        (project.get_status()["list"]["path"].take(), project.get_finding_kinds("alert")),
        (json!(SECOND_PLAN), "feature-removed".into())
    );
    project
        .run_cli("gate --base base")
        .assert_exit_code(1)
        .assert_output_contains("since the session stamp");
}

#[test]
fn archiving_reports_only_unfinished_features_as_removed() {
    const ARCHIVED: &str = "openspec/changes/archive/2026-01-02-add-email-templates";
    for (ids, kind) in [(&["1.2"][..], "feature-removed"), (&["1.2", "2.1"], "")] {
        let project = OPENSPEC.create_guarded_project();
        project.run_shell("git tag base");
        ids.iter().for_each(|id| {
            _ = project.run_cli(&format!("verify {id} -m seen")).assert_exit_code(0)
        });
        project.run_shell(&format!(
            "mkdir openspec/changes/archive; mv openspec/changes/add-* {ARCHIVED}"
        ));
        project.commit("Archive");
        assert_eq!(project.get_finding_kinds("alert"), kind);

        // The gate still checks an archived plan, and its features can still be stamped.
        project.run_as_reviewer("stamp session --yes --override archived").assert_exit_code(0);
        project
            .run_cli("gate --base base")
            .assert_exit_code(1)
            .assert_output_contains("1.2 is done, and has no stamp of its own");
        project
            .run_as_reviewer(&format!(
                "--features {ARCHIVED}/tasks.md stamp feature {} --yes",
                ids.join(" ")
            ))
            .assert_exit_code(0);
        project.run_cli("gate --base base").assert_exit_code(0);
    }

    for (task, kind) in [("task-1", ""), ("task-10", "feature-removed")] {
        let project = BACKLOG.create_guarded_project();
        project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
        project.run_shell(&format!(
            "mkdir backlog/completed; mv backlog/tasks/{task}.md backlog/completed"
        ));
        assert_eq!(project.get_finding_kinds("alert"), kind);
    }
}

#[test]
fn each_tag_is_separate_plan_and_switching_raises_no_alert() {
    let project = TASK_MASTER.create_guarded_project();
    assert_eq!(project.get_status()["lists"][0]["tags"], json!(["master", "cart"]));
    project.run_as_reviewer("stamp feature 1 --yes").assert_exit_code(0);

    project.write(".taskmaster/state.json", r#"{"currentTag": "master"}"#);
    let status =
        project.run_cli(&format!("--features {} status --json", TASK_MASTER.path)).parse_json();
    assert_eq!(
        (join_feature_field(&status, "title"), join_feature_field(&status, "approval")),
        ("An older plan".into(), "none".into())
    );
    assert_eq!(project.get_finding_kinds("alert"), "");
}

#[test]
fn tui_lists_plans_and_viewing_finished_plan_does_not_select_it() {
    let project = create_two_plan_project();
    ["T001", "T002"].iter().for_each(|id| {
        _ = project.run_cli(&format!("--features {FIRST_PLAN} verify {id}")).assert_exit_code(0)
    });

    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("· 002-pay").wait_for_text(&format!("2 to stamp in {FIRST_PLAN}"));
    tui.send_keys("L")
        .wait_for_text("0 of 2 done · current: the only one with open work")
        .wait_for_text("2 of 2 done");
    tui.send_keys("001\r").wait_for_text("· 001-cart");
    assert_eq!(project.get_status()["list"]["path"], SECOND_PLAN);
    tui.send_keys("L")
        .wait_for_text("Follow the work")
        .send_keys("Follow\r")
        .wait_for_text("· 002-pay");

    project.write(FIRST_PLAN, TASKS_TEXT);
    tui.wait_for_screen(|screen| !screen.contains("to stamp in"))
        .send_keys("L")
        .wait_for_text("Plans")
        .send_keys("002\r")
        .wait_for_text("Picked");
    wait_until(|| {
        describe_current_plan(&project) == format!("{SECOND_PLAN}: picked in the cockpit")
    });
}

#[test]
fn subcommand_never_targets_different_task_with_same_id() {
    let project = create_two_plan_project();
    project.run_cli("start T001").assert_exit_code(0);
    project.append(FIRST_PLAN, "- [ ] T003 Later\n");
    assert_eq!(
        describe_current_plan(&project),
        format!("{SECOND_PLAN}: it has the task that was started")
    );

    let edit_input =
        json!({"file_path": FIRST_PLAN, "old_string": "[ ] T002", "new_string": "[x] T002"});
    project
        .send_tool_call("Edit", edit_input)
        .assert_exit_code(2)
        .assert_output_contains(&format!("add `--features {FIRST_PLAN}`"));

    project.run_shell("rm -r specs; echo '- [ ] Add login' > IMPLEMENTATION_PLAN.md");
    project.run_cli("start 1").assert_exit_code(0);
    project.write("IMPLEMENTATION_PLAN.md", "- [ ] Mend a crash\n- [ ] Add login\n");
    project.run_cli("verify 1").assert_exit_code(1).assert_output_contains("has moved to 2");
    project.run_cli("verify 2").assert_exit_code(0);
}

#[test]
fn malformed_markdown_does_not_hide_open_task() {
    let project = TestProject::new_empty_repository();
    for (rest, states, warning) in [
        ("- [WIP] T002 b\n", "done unknown", "WIP"),
        ("\n<br>\n- [ ] T002 b\n", "done todo", ""),
        ("-\u{a0}[ ] T002 b\n", "done todo", ""),
        ("-[ ] T002 b\n", "done", "line 2"),
        ("\n```sh\n- [ ] T002 b\n", "done", "line 4"),
        ("- [x] 1. b\n- [x] 1.1 c\n\n### More\n\n- [ ] 1.2 d\n", "done done", ""),
    ] {
        project.write(FIRST_PLAN, format!("- [x] T001 a\n{rest}"));
        let status = project.get_status();
        let features = status["features"].as_array().unwrap().iter();
        let claimed: Vec<&str> =
            features.map(|feature| feature["claimed"].as_str().unwrap()).collect();

        assert_eq!(claimed.join(" "), states, "{rest}");
        assert!(status["list"]["warnings"].to_string().contains(warning), "{rest}");
    }
}

#[test]
fn appended_report_is_ignored_but_waived_subtask_changes_criteria() {
    let project = TestProject::new_empty_repository();
    let kiro = ".kiro/specs/vendor/tasks.md";
    project.write(kiro, "- [ ] 1. Pay\n  - [ ] 1.1 Refuse old cards\n");
    project.write("IMPLEMENTATION_PLAN.md", "- [ ] Add login form\n- [ ] Add a cart\n");
    project.commit("Plan");

    for report in
        [": done in login.ts", ". Done in abc123", ", see login.ts", " [v0.3]", " 2026-01-02"]
    {
        project.write(
            "IMPLEMENTATION_PLAN.md",
            format!("- [ ] Add a cart\n- [x] Add login form{report}\n"),
        );
        project.run_cli("audit --since HEAD").assert_exit_code(0);
    }

    project.write(kiro, "- [x] 1. Pay\n  - [ ]* 1.1 Refuse old cards\n");
    project
        .run_cli("audit --since HEAD")
        .assert_exit_code(1)
        .assert_output_contains("criteria-changed");
}
