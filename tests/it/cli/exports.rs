//! Tests of `export pr`, `export handoff`, `review.second_person` and restamping after a rebase.

use crate::audit::{commit_files, generate_fake_secret};
use crate::support::{
    CONFIG_FILE, LEDGER_FILE, LIST_FILE, PASSING_CONFIG, TestProject, build_feature_json,
};

#[test]
fn pr_export_is_limited_to_forty_lines_and_handoff_starts_with_alerts() {
    let project = TestProject::new();
    let build_features = |status| {
        (1..=60).map(|n| build_feature_json(&format!("F{n}"), status, "see")).collect::<Vec<_>>()
    };
    project.write_list(&build_features("todo"));
    let project = project.with_config(PASSING_CONFIG);

    for number in 0..14 {
        commit_files(
            &project,
            &[(&format!("test_{number}.py"), &format!("def test_{number}():\n    pass\n"))],
        );
    }
    project.append(
        "progress.md",
        &format!("\n## Two\n\nNext: use API_KEY={}\n", generate_fake_secret()),
    );
    project.write_list(&build_features("done"));

    let pr = project.run_cli("export pr").assert_exit_code(0).stdout;
    assert_eq!(pr.lines().count(), 40, "{pr}");
    for expected in ["secret-added", "more", "| Feature | Proof | Stamp |", "artifacts", "startup"]
    {
        assert!(pr.contains(expected), "{expected} in {pr}");
    }

    let handoff = project.run_cli("export handoff").assert_exit_code(0).stdout;
    let first_lines: Vec<&str> = handoff.lines().take(24).collect();
    assert!(
        ["secret-added", "60 features to stamp"]
            .iter()
            .all(|text| first_lines.concat().contains(text))
    );

    let trace = project.run_cli("export trace").stdout;
    assert!(
        ![pr, handoff, trace, project.run_cli("audit --json").stdout]
            .concat()
            .contains(&generate_fake_secret())
    );
}

#[test]
fn second_person_rule_rejects_author_approval() {
    for (rule, author, code) in [(false, "a", 0), (true, "a", 1), (true, "agent", 0)] {
        let project = TestProject::new();
        project.run_shell("git config user.email a@example.org");
        let project =
            project.with_config(&format!("{PASSING_CONFIG}[review]\nsecond_person = {rule}\n"));
        project.run_shell("git tag base; git checkout -qb work");

        // The branch cannot disable the rule, and committing the ledger is not authorship.
        project.append("AGENTS.md", "More.\n");
        project.write(CONFIG_FILE, PASSING_CONFIG);
        project
            .run_shell(&format!("git commit -qam Work --author 'Someone <{author}@example.org>'"));
        project.run_as_reviewer("stamp session --override Fine --yes").assert_exit_code(0);
        project.commit("Stamp");

        let gate = project.run_cli("gate --base base").assert_exit_code(code);
        assert_eq!(gate.stdout.contains("second_person"), code == 1);
    }
}

#[test]
fn scores_carry_over_after_rebase_with_unchanged_diff() {
    let add_commit_script = "echo more >> b.md; git commit -qam More; git branch backup";
    let reindent_script =
        "git reset -q HEAD~2; sed -i 's/^/  /' b.md; git add b.md; git commit -qm Work
                    git add -A; git commit -qm Stamp";
    for (extra_script, is_same) in
        [("true", true), (add_commit_script, false), (reindent_script, false)]
    {
        let project =
            TestProject::new().with_config(&format!("{PASSING_CONFIG}[rubric]\nclarity = 3\n"));
        project.run_shell("git checkout -qb work");
        commit_files(&project, &[("b.md", "The work.\n")]);
        project.run_as_reviewer("stamp session --score clarity=4 --yes").assert_exit_code(0);
        project.commit("Stamp");

        project.run_shell(&format!(
            "git checkout -q main; echo a > a.md; git add -A; git commit -qm Other
             git checkout -q work; git rebase -q main; {extra_script}"
        ));
        assert_eq!(project.get_status()["session"], "none");

        let mut terminal = project.spawn_terminal("exec countersign stamp session", (200, 60));
        if is_same {
            terminal
                .wait_for_text("rebased")
                .wait_for_text("Sign this?")
                .send_keys("y\n")
                .wait_for_exit()
                .assert_exit_code(0);
            assert_eq!(project.read(LEDGER_FILE).matches(r#""clarity":4"#).count(), 2);
        } else {
            assert!(
                !String::from_utf8_lossy(&terminal.wait_for_text("Score for").raw_output)
                    .contains("rebased")
            );
        }
    }
}

#[test]
fn pr_export_lists_features_after_session_stamp() {
    let project = TestProject::new_guarded();
    project.run_shell("git checkout -qb work");
    project.run_cli("verify F3 -m looked").assert_exit_code(0);
    project.commit("F3: work");
    project
        .run_cli("export pr")
        .assert_output_contains("and unproved: F3")
        .assert_output_contains("The exit is not clean: build");

    project
        .run_as_reviewer("stamp session --override Fine --yes")
        .assert_exit_code(0)
        .assert_output_contains("without a stamp: F3");
    project.run_cli("export pr").assert_output_contains("| F3 ");

    project.run_as_reviewer("stamp feature F3 --yes").assert_exit_code(0);
    project.run_cli("export pr").assert_output_contains("| approved |");
    project.run_shell("git checkout -qb later");
    assert!(!project.run_cli("export pr").stdout.contains("| F3 "));
}

#[test]
fn handoff_summary_counts_current_state_alerts() {
    let project = TestProject::new_guarded();
    project.run_cli("export handoff").assert_output_contains("- No alerts.");

    project.write(LIST_FILE, "{");
    let output = project.run_cli("export handoff").assert_output_contains("- 1 alert: list.");
    assert!(!output.stdout.contains("No alerts"));
}

#[test]
fn corrupt_ledger_counts_as_one_alert() {
    let project = TestProject::new_guarded();
    project.append(LEDGER_FILE, "not a record\n");
    project.run_cli("export handoff").assert_output_contains("- 1 alert: ledger-damaged.");
}

#[test]
fn work_before_init_is_reported_as_excluded() {
    let project = TestProject::new_empty_repository();
    project.write_list(&[
        build_feature_json("F1", "done", "true"),
        build_feature_json("F2", "todo", "true"),
    ]);
    project.commit("Begin");

    project
        .run_as_reviewer("init --agent claude --yes")
        .assert_exit_code(0)
        .assert_output_contains("(1 feature done)");
    project.run_cli("export handoff").assert_output_contains("0 features to stamp; 1 done before");

    // In a clone, the review baseline is the commit that set up the project.
    project.commit("Set up");
    project.run_shell("git clone -q . ../clone");
    let init_output =
        project.create_sibling("clone", "other-home").run_as_reviewer("init --agent claude --yes");
    assert!(!init_output.assert_exit_code(0).stdout.contains("The review begins"));
}
