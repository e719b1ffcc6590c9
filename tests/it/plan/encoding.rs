//! Plans that are neither UTF-8 nor marked by a BOM.

use crate::support::TestProject;

const LIST_PATH: &str = "feature_list.json";

fn build_list(title: &[u8]) -> Vec<u8> {
    [b"[\n{\"id\": \"F1\", \"title\": \"", title, b"\", \"status\": \"todo\"}]"].concat()
}

#[test]
fn a_legacy_encoding_warns_and_is_never_edited() {
    let task_file = b"---\nid: task-1\ntitle: caf\xe9\nstatus: To Do\n---\n".to_vec();
    for (path, content, id, position) in [
        (LIST_PATH, build_list(b"caf\xe9"), "F1", "line 2, column 27"),
        ("specs/a/tasks.md", b"- [ ] T001 caf\xe9\n".to_vec(), "T001", "line 1, column 15"),
        ("backlog/tasks/task-1 - a.md", task_file, "task-1", "line 3, column 11"),
    ] {
        let project = TestProject::new_empty_repository();
        project.write(path, &content);
        project.commit("Add the plan");

        let warning = format!("{position}: not UTF-8");
        project
            .run_cli("status")
            .assert_output_contains(&warning)
            .assert_output_contains("save the file as UTF-8")
            .assert_output_contains("holds again");
        if !path.starts_with("specs") {
            project
                .run_cli(&format!("start {id}"))
                .assert_exit_code(2)
                .assert_output_contains(&warning);
        }
        assert_eq!(std::fs::read(project.root.join(path)).unwrap(), content);
    }
}

#[test]
fn utf16_without_a_bom_is_unreadable_and_names_the_cause() {
    let project = TestProject::new_empty_repository();
    let content: Vec<u8> = build_list(b"One").into_iter().flat_map(|byte| [byte, 0]).collect();
    project.write(LIST_PATH, content);
    project
        .run_cli("status")
        .assert_output_contains("line 1, column 2")
        .assert_output_contains("UTF-16 without a BOM");
}
