//! Tests of signed stamps across branches and reviewers.

use serde_json::json;

use crate::support::{
    CONFIG_FILE, LEDGER_FILE, LIST_FILE, PASSING_CONFIG, PASSPHRASE, TestProject,
};

fn create_approved_project() -> TestProject {
    let project = TestProject::new_guarded();
    project.run_cli("verify F1").assert_exit_code(0);
    project.run_as_reviewer("stamp feature F1 --yes -m 'très bien'").assert_exit_code(0);
    project
}

fn get_stamp_counts(project: &TestProject) -> [u64; 3] {
    let status = project.get_status();
    ["valid", "invalid", "missing"].map(|count| status["stamps"][count].as_u64().unwrap())
}

#[test]
fn verdicts_overrides_and_criteria_changes_update_approval() {
    let project = create_approved_project();
    project.append("src/a.rs", "fn later() {}\n");
    assert_eq!(project.get_feature_states(0), "done stale approved");
    project.edit_list(|list| list[0]["steps"] = json!(["less"]));
    assert_eq!(project.get_feature_states(0), "done stale void");
    project
        .run_as_reviewer("stamp feature F2 --yes")
        .assert_exit_code(1)
        .assert_output_contains("--override");
    project.run_as_reviewer("stamp feature F2 --yes --override 'known flake'").assert_exit_code(0);
    assert!(project.read(LEDGER_FILE).contains("known flake"));

    for (verdict, expected_states) in [
        ("revise", "active stale revise"),
        ("reject", "active stale rejected"),
        ("revoke", "active stale none"),
    ] {
        project
            .run_as_reviewer(&format!("stamp feature F1 --verdict {verdict} --yes"))
            .assert_exit_code(0);
        assert_eq!(project.get_feature_states(0), expected_states);
    }

    project.run_as_reviewer("stamp feature F9 --yes").assert_exit_code(2);
    project
        .spawn_terminal("exec countersign stamp plan --yes", (80, 24))
        .wait_for_text("passphrase")
        .send_keys("guess\n")
        .wait_for_text("wrong passphrase");
    assert_eq!(get_stamp_counts(&project), [5, 0, 0]);
}

#[test]
fn steps_and_scores_are_signed() {
    let project =
        TestProject::new().with_config(&format!("{PASSING_CONFIG}[rubric]\nclarity = 4\n"));
    project.run_cli("verify F3 -m looked").assert_exit_code(0);

    let mut terminal = project.spawn_terminal("exec countersign stamp feature F3", (120, 40));
    terminal
        .wait_for_text("\"open it\"")
        .send_keys("y\n")
        .wait_for_text("\"see it\"")
        .send_keys("n\n")
        .wait_for_text("looks right\"")
        .send_keys("\n")
        .wait_for_text("Sign this?")
        .send_keys("\n")
        .wait_for_exit()
        .assert_exit_code(0);

    assert!(project.read(LEDGER_FILE).contains(r#""walked":["open it"]"#));
    project
        .run_as_reviewer("stamp session --yes --score clarity=3")
        .assert_exit_code(1)
        .assert_output_contains("threshold");
    project.run_as_reviewer("stamp session --yes --score clarity=4").assert_exit_code(0);
    assert!(project.read(LEDGER_FILE).contains(r#""rubric":{"clarity":4}"#));
}

#[test]
#[ignore = "needs jq and ssh-keygen"]
fn an_existing_key_signs_and_the_documented_steps_verify_it() {
    let project = TestProject::new();
    project.run_shell(&format!(
        "ssh-keygen -q -t ed25519 -N '' -f ../bare; ssh-keygen -q -t ecdsa -N '{PASSPHRASE}' -f \
         ../own"
    ));
    project
        .run_as_reviewer("init --yes --key ../bare")
        .assert_exit_code(1)
        .assert_output_contains("not encrypted");
    project.run_as_reviewer("init --yes --key ../own").assert_exit_code(0);
    project.send_shell_call("cat ../own").assert_exit_code(2);
    project.run_as_reviewer("stamp plan --yes -m 'très \"bien\"'").assert_exit_code(0);

    let steps = include_str!("../../../docs/security.md")
        .split("```sh\n")
        .find(|block| block.contains("ssh-keygen -Y verify"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    project
        .try_run_shell(steps)
        .assert_exit_code(0)
        .assert_output_contains("Good \"countersign\" signature");
    project.write(LEDGER_FILE, project.read(LEDGER_FILE).replace("approve", "reject"));
    assert_ne!(project.try_run_shell(steps).exit_code, 0);
}

#[test]
fn ledger_records_forged_by_script_are_invalid() {
    let project = create_approved_project();
    let other = create_approved_project();
    let valid_ledger = project.read(LEDGER_FILE);
    project.run_shell("git add -A; git commit -qm Stamp; git clone -q . ../forger");
    let forger = project.create_sibling("forger", "forger-home");
    forger.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    forger.run_as_reviewer("stamp feature F2 --yes --override mine").assert_exit_code(0);

    let forged = [
        r#"{"format":1,"verdict":"approve"}"#.to_owned() + "\n",
        valid_ledger.replace("F1", "F2"),
        other.read(LEDGER_FILE),
        forger.read(LEDGER_FILE).replace(&valid_ledger, ""),
    ];

    project.write(".countersign/signers", forger.read(".countersign/signers"));
    project.write("../forged", forged.concat());
    project.write("../script.sh", format!("cat ../forged >> {LEDGER_FILE}"));
    project.send_shell_call("sh ../script.sh").assert_exit_code(0);
    project.run_shell("sh ../script.sh");
    assert_eq!(
        (get_stamp_counts(&project), project.get_feature_states(1)),
        ([1, 4, 0], "todo none none".into())
    );

    project
        .run_cli("audit")
        .assert_exit_code(1)
        .assert_output_contains("ledger-damaged")
        .assert_output_contains("guard-changed");
    project.append(LEDGER_FILE, "{\"format\":2}\n");
    project.run_cli("repair --yes").assert_exit_code(1).assert_output_contains("upgrade");
    assert_eq!(
        (project.read(LEDGER_FILE), project.read(".countersign/set-aside.txt")),
        (valid_ledger + "{\"format\":2}\n", forged.concat())
    );
}

#[test]
fn revocation_applies_when_reordered_or_deleted() {
    let project = create_approved_project();
    project.run_as_reviewer("stamp feature F1 --verdict revoke --yes").assert_exit_code(0);
    project.run_shell(&format!("tac {LEDGER_FILE} > ../x; cp ../x {LEDGER_FILE}"));
    assert_eq!(
        (project.get_feature_states(0), get_stamp_counts(&project)),
        ("done pass none".into(), [2, 0, 0])
    );
    project.run_shell(&format!("sed -i 1d {LEDGER_FILE}"));
    assert_eq!(
        (project.get_feature_states(0), get_stamp_counts(&project)),
        ("done pass none".into(), [2, 0, 1])
    );
    project.run_cli("repair --yes").assert_exit_code(0);
    assert_eq!(get_stamp_counts(&project), [2, 0, 0]);
}

#[test]
fn teammate_stamp_counts_once_trusted_and_strictest_concurrent_verdict_wins() {
    let project = TestProject::new_guarded();
    project.run_shell("git clone -q . ../theirs");

    let teammate = project.create_sibling("theirs", "their-home");
    teammate.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    teammate.run_as_reviewer("stamp feature F1 --verdict reject --yes").assert_exit_code(0);
    teammate.commit("Reject");
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);
    project.commit("Approve");
    project.run_shell("git pull -q --no-rebase --no-edit ../theirs main");
    assert_eq!(
        (get_stamp_counts(&project), project.get_feature_states(0)),
        ([1, 1, 0], "todo pass approved".into())
    );

    for line in ["repair --yes", "trust --yes", "repair --yes"] {
        _ = project.run_cli(line).assert_exit_code(0);
    }
    assert_eq!(project.get_feature_states(0), "todo pass rejected");

    // The old key is retired, and its stamp still counts.
    project.run_shell("mv ~/.config/countersign/key ~/retired");
    project.run_as_reviewer("init --yes").assert_exit_code(0);
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);
    assert_eq!(
        (get_stamp_counts(&project), project.get_feature_states(0)),
        ([3, 0, 0], "todo pass approved".into())
    );
}

#[test]
fn gate_requires_approval_of_current_tree() {
    let project = TestProject::new_guarded();
    let ci = project.create_sibling("My Project", "ci-home");
    ci.run_cli("gate --base HEAD~1").assert_exit_code(2).assert_output_contains("signers");
    ci.run_cli("gate --base nowhere").assert_exit_code(2).assert_output_contains("fetch");
    project.run_shell("git checkout -qb work; echo 'fn b() {}' >> src/a.rs; countersign verify F1");
    project.append("progress.md", "## Session 2\n\nBuilt F1.\n");
    ci.run_cli("gate --base main")
        .assert_exit_code(1)
        .assert_output_contains("F1 is done, and has no stamp of its own");
    for subject in ["feature F1", "session"] {
        _ = project.run_as_reviewer(&format!("stamp {subject} --yes")).assert_exit_code(0);
    }

    project.commit("F1");
    project.write(LEDGER_FILE, project.read(LEDGER_FILE).replace('\n', "\r\n"));
    ci.run_cli("gate --base main").assert_exit_code(0);
    project.run_shell("git checkout -q main -- src/a.rs");
    ci.run_cli("gate --base main").assert_exit_code(1).assert_output_contains("no session stamp");
    project.run_shell(&format!("git checkout -q HEAD -- .; sed -i 1d {LEDGER_FILE}"));
    ci.run_cli("gate --base work").assert_exit_code(1).assert_output_contains("is missing");
}

#[test]
fn stamps_on_two_branches_survive_merge_squash_and_rebase() {
    let project = TestProject::new_guarded();
    for (branch, id) in [("a", "F1"), ("b", "F3")] {
        project.run_shell(&format!("git checkout -qb {branch} main"));
        project
            .run_as_reviewer(&format!("stamp feature {id} --verdict reject --yes"))
            .assert_exit_code(0);
        project.commit(branch);
        assert_eq!(get_stamp_counts(&project)[1..], [0, 0]);
    }

    for join in
        ["git merge -q --no-edit a", "git merge -q --squash a; git commit -qm s", "git rebase -q a"]
    {
        project.run_shell(&format!("git checkout -q -B joined b; {join}"));
        assert_eq!(
            (get_stamp_counts(&project), project.read(LEDGER_FILE).lines().count()),
            ([2, 0, 0], 2),
            "{join}"
        );
    }
}

#[test]
fn guard_and_stamps_survive_deleted_directory_and_invalid_config() {
    let project = TestProject::new();
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);
    project.run_shell("git clean -fdq");
    project.send_shell_call("mkdir .countersign").assert_exit_code(2);
    assert!(
        project.get_feature_states(0).ends_with("approved")
            && get_stamp_counts(&project) == [1, 0, 1]
    );
    project.run_cli("repair --yes").assert_exit_code(0);
    project.write(CONFIG_FILE, "<<<<<<< ours\n=======\n>>>>>>> theirs\n");
    project
        .send_tool_call("Write", json!({"file_path": CONFIG_FILE}))
        .assert_exit_code(2)
        .assert_output_contains("--ours");
    project.send_shell_call(&format!("git checkout --ours {CONFIG_FILE}")).assert_exit_code(0);

    project
        .send_tool_call(
            "Write",
            json!({"file_path": LIST_FILE, "content": project.read(LIST_FILE).replace("todo", "done")}),
        )
        .assert_exit_code(0);
    project.run_cli("status").assert_output_contains("ALERT config");
}
