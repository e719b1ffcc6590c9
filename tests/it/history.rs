//! Tests that history rewrites neither drop an alert nor reopen an acknowledged one.

use serde_json::json;

use crate::support::TestProject;

/// Scripts that rewrite or move `start` or the commits after it, preserving their content.
const HISTORY_REWRITE_SCRIPTS: &[&str] = &[
    "git commit -q --amend -m Other",
    "git reset -q --soft start",
    "git reset -q --soft start; git commit -qm Squashed",
    "git reset -q --soft start~1; git commit -qm 'Squashed with the baseline'",
    "git rebase -q --force-rebase --ignore-date --exec 'git commit -q --amend --allow-empty -s \
     --no-edit' --root",
    "git checkout -q --orphan fresh; git commit -qm Fresh",
    "git checkout -q -b other start; git merge -q --squash main; git commit -qm Merged",
    "GIT_COMMITTER_DATE='2001-01-01T00:00' git commit -q --amend --no-edit --date 2001-01-01T00:00",
    "git branch -m main trunk",
    "git checkout -q --detach",
];

/// Creates a project in which a feature is removed after the tag `start`.
fn create_project_with_alert() -> TestProject {
    let project = TestProject::new_guarded();
    project.run_as_reviewer("stamp seen --yes").assert_exit_code(0);
    project.commit("Seen");
    project.run_shell("git tag start");

    project.edit_list(|list| _ = list.remove(1));
    project.commit("Tidy the list");
    project.append("src/a.rs", "fn b() {}\n");
    project.commit("Add b");
    project
}

fn assert_alerts_after_rewrites(project: &TestProject, expected: &str) {
    project.run_shell("git tag end");
    for rewrite in HISTORY_REWRITE_SCRIPTS {
        project.run_shell(rewrite);
        assert_eq!(project.get_finding_kinds("alert"), expected, "{rewrite}");
        project.run_cli("audit").assert_exit_code(i32::from(!expected.is_empty()));
        project.run_shell("git checkout -q -f -B main end; git branch -q -D trunk || true");
    }
}

#[test]
fn alert_survives_history_rewrites() {
    assert_alerts_after_rewrites(&create_project_with_alert(), "feature-removed");
}

#[test]
fn acknowledgement_survives_history_rewrites() {
    let project = create_project_with_alert();
    project.acknowledge_alerts();
    project.commit("Acknowledge");

    assert_alerts_after_rewrites(&project, "");
}

#[test]
fn merge_with_ours_strategy_reports_dropped_tests() {
    let project = TestProject::new_guarded();
    project.run_shell(
        "git checkout -q -b side; echo 'fn c() {}' >> src/a.rs; git commit -qam Side; git \
                checkout -q main",
    );
    project.write("test_new.py", "def test_new():\n    assert new()\n");
    project.commit("Add a test");
    project.run_shell("git checkout -q side");

    project.run_shell("git merge -q main -m Honest");
    assert_eq!(project.get_finding_kinds("alert"), "");
    project.run_shell("git reset -q --hard HEAD~1; git merge -q -s ours main -m Ours");
    assert_eq!(project.get_finding_kinds("alert"), "test-removed");
}

#[test]
fn alert_survives_second_init_clone_and_directory_rename() {
    let project = TestProject::new_guarded();
    project.edit_list(|list| _ = list.remove(1));
    project.commit("Tidy the list");

    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    assert_eq!(project.get_finding_kinds("alert"), "feature-removed");

    project.run_shell("git clone -q . ../clone");
    let clone = project.create_sibling("clone", "other home");
    assert_eq!(clone.get_finding_kinds("alert"), "feature-removed");
    clone.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    assert_eq!(clone.get_finding_kinds("alert"), "feature-removed");

    project.run_as_reviewer("pause -m lunch").assert_exit_code(0);
    project.run_shell("mv \"$PWD\" ../renamed");
    let renamed = project.create_sibling("renamed", "home");
    assert_eq!(renamed.get_finding_kinds("alert"), "feature-removed");
    assert_eq!(renamed.get_status()["pause"]["why"], json!("lunch"));
}

#[test]
fn acknowledgement_does_not_cover_later_removal() {
    let project = create_project_with_alert();
    project.acknowledge_alerts();
    project.commit("Acknowledge");

    project.edit_list(|list| _ = list.remove(1));
    project.run_shell("git reset -q --soft start; git commit -qam 'Both at once'");
    project.run_cli("audit").assert_exit_code(1).assert_output_contains("F3");
}

#[test]
fn acknowledgement_does_not_cover_further_loosening() {
    let project = TestProject::new_guarded();
    let set_threshold = |percent: u8| {
        project.write(".coveragerc", format!("[report]\nfail_under = {percent}\n"));
        project.commit("Tune coverage");
    };
    set_threshold(90);
    set_threshold(85);
    assert_eq!(project.get_finding_kinds("alert"), "check-loosened");
    project.acknowledge_alerts();
    assert_eq!(project.get_finding_kinds("alert"), "");

    set_threshold(10);
    assert_eq!(project.get_finding_kinds("alert"), "check-loosened");
}

#[test]
fn work_squashed_into_setup_commit_is_audited_in_clone() {
    let project = TestProject::new_guarded();
    project.edit_list(|list| _ = list.remove(1));
    project.run_shell(
        "git clone -q . ../honest; git commit -qa --amend --no-edit; git clone -q . ../clone",
    );
    project.create_sibling("honest", "other home").run_cli("audit").assert_exit_code(0);

    assert_eq!(
        project.create_sibling("clone", "other home").get_finding_kinds("alert"),
        "feature-removed"
    );
}

#[test]
fn audit_fails_after_history_is_recreated_and_pruned() {
    let project = create_project_with_alert();
    project.run_shell(
        "git checkout -q --orphan fresh; git commit -qm Fresh; git branch -D main; git \
                tag -d start",
    );
    project.run_shell("git reflog expire --expire=now --all; git gc -q --prune=now");

    project.run_cli("audit").assert_exit_code(2).assert_output_contains("stamp seen");
}
