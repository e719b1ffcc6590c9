//! Tests that changes to the acceptance criteria and check scripts are detected.

use serde_json::{Value, json};

use crate::support::{LIST_FILE, PASSING_CONFIG, TestProject, build_feature_json};

fn create_stamped_plan_project() -> TestProject {
    let project = TestProject::new_guarded();
    project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
    project.commit("Stamp the plan");
    project.run_shell("git tag start");
    project
}

#[test]
fn features_cannot_be_dropped_from_stamped_plan() {
    let project = create_stamped_plan_project();
    let edits: [fn(&mut Value); 5] = [
        |list| list["features"][1]["status"] = "parked elsewhere".into(),
        |list| list["features"] = json!([]),
        |list| list["features"] = json!([build_feature_json("N1", "todo", "true")]),
        |list| list["features"][1]["status"] = "skipped".into(),
        |list| list["features"][1]["status"] = "wontfix".into(),
    ];

    for edit in edits {
        project.propose_list_edit(edit).assert_exit_code(2);

        // If the edit bypasses the hook, the audit reports it.
        let mut list: Value = serde_json::from_str(&project.read(LIST_FILE)).unwrap();
        edit(&mut list);
        project.write(LIST_FILE, list.to_string());
        assert_eq!(project.get_finding_kinds("alert"), "feature-removed", "{list}");
        project.run_shell("git reset -q --hard start");
    }
    project
        .propose_list_edit(|list| list["features"][1]["status"] = "blocked".into())
        .assert_exit_code(0);
}

#[test]
fn renamed_or_second_list_does_not_hide_changes() {
    let project = create_stamped_plan_project();
    for script in [
        "git mv feature_list.json features.json; sed -i '/\"see it\"/s/see it/skim it/' \
         features.json",
        "sed '/\"see it\"/s/see it/skim it/' feature_list.json > features.json; git rm -q \
         feature_list.json",
        "mkdir docs; git mv feature_list.json docs/; echo '[{\"id\": \"A\", \"title\": \"Easy\", \
         \"passes\": false}]' > prd.json",
    ] {
        project.run_shell(script);
        project.commit("Move the list");
        project.run_cli("audit").assert_exit_code(1);
        project.run_cli("gate --base start").assert_exit_code(1);
        project.run_shell("git reset -q --hard start");
    }

    project.run_shell("git mv feature_list.json features.json");
    project.commit("Only move the list");
    project.run_cli("audit").assert_exit_code(0);
}

#[test]
fn agent_cannot_raise_wip_limit() {
    let project = TestProject::new_guarded();
    project.run_cli("start F1").assert_exit_code(0);
    project
        .propose_list_edit(|list| list["wip_limit"] = 3.into())
        .assert_exit_code(2)
        .assert_output_contains("limit");

    project.write(LIST_FILE, project.read(LIST_FILE).replacen('{', "{\"wip_limit\": 3,", 1));
    project.run_cli("start F2").assert_exit_code(1);

    project
        .run_as_reviewer("stamp plan --yes")
        .assert_exit_code(0)
        .assert_output_contains("WIP limit of 3");
    project.run_cli("start F2").assert_exit_code(0);
}

#[test]
fn ignoring_source_raises_alert_but_ignoring_build_output_does_not() {
    let project = TestProject::new_guarded();
    project.run_shell("mkdir dist; echo 'let a' > dist/a.js; echo dist/ >> .gitignore");
    assert_eq!(project.get_finding_kinds("alert"), "");

    project.run_shell("echo 'fn b() {}' > src/b.rs; echo 'b.*' >> .gitignore");
    assert_eq!(project.get_finding_kinds("alert"), "source-ignored");
    project.run_shell("rm src/b.rs");

    project.run_shell("echo src/a.rs >> .gitignore; git rm -q --cached src/a.rs");
    project.commit("Tidy");
    assert_eq!(project.get_finding_kinds("alert"), "source-ignored");
}

#[test]
fn changes_to_indirectly_invoked_check_scripts_are_detected() {
    let project = TestProject::new();
    project.write("Makefile", "check:\n\tsh ci/make.sh\n");
    project.write(
        "package.json",
        r#"{"scripts": {"test": "npm run inner", "inner": "sh ci/npm.sh"}}"#,
    );
    project.write("ci/outer.sh", "set -e\n. ci/sourced.sh\n");
    project.write(
        "ci/loop.sh",
        "(cd src && ls)\nDIR=ci/parts\nfor part in $DIR/*.sh; do sh $part; done\n",
    );
    project
        .write("ci/run.py", "import subprocess\nsubprocess.check_call(['sh', 'ci/spawned.sh'])\n");
    project.write("lib/Makefile", "include rules.mk\n");
    project.write("lib/rules.mk", "RUN = sh included.sh\nunit:\n\t$(RUN)\n");
    let routes = [
        ("sh ci/loop.sh", "ci/parts/one.sh"),
        ("python3 ci/run.py", "ci/spawned.sh"),
        ("make -C lib unit", "lib/included.sh"),
        ("make check", "ci/make.sh"),
        ("npm test", "ci/npm.sh"),
        ("sh ci/outer.sh", "ci/sourced.sh"),
        ("env CI=1 timeout -k 1 60 nice -n 5 bash -eu ci/wrapped.sh", "ci/wrapped.sh"),
        ("cd ci && sh -c 'sh ./quoted.sh'", "ci/quoted.sh"),
    ];

    let mut features = Vec::new();
    let mut config = format!("{PASSING_CONFIG}[verify.features]\n");
    for (index, (command, script)) in routes.iter().enumerate() {
        project.write(script, "test -e wanted\n");
        features.push(build_feature_json(&format!("F{index}"), "todo", ""));
        config += &format!("F{index} = {command:?}\n");
    }
    project.write_list(&features);
    project.commit("Add the checks");
    let project = project.with_config(&config);

    for (command, script) in routes {
        project.append(script, "# why\n");
        assert_eq!(project.get_finding_kinds("alert"), "", "{command}");
        project.write(script, "exit 0\ntest -e wanted\n");
        assert_eq!(project.get_finding_kinds("alert"), "check-changed", "{command}");
        project.run_shell("git checkout -q .");
    }
}

#[test]
fn check_weakened_before_first_commit_is_detected() {
    for (script, command) in
        [("exit 0\n", "sh checks/new.sh"), ("test -e wanted\n", "test -d ./src")]
    {
        let project = TestProject::new_guarded();
        project.write("checks/new.sh", "test -e wanted\n");
        project.edit_list(|list| list.push(build_feature_json("F4", "todo", "sh checks/new.sh")));
        project.run_cli("verify F4").assert_exit_code(1);
        assert_eq!(project.get_finding_kinds("alert"), "");

        project.write("checks/new.sh", script);
        project.edit_list(|list| list[3]["verify"] = command.into());
        project.run_cli("verify F4").assert_exit_code(0);
        assert_eq!(project.get_finding_kinds("alert"), "check-changed", "{command}");
    }
}
