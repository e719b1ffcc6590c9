//! Tests of file discovery and git configurations. List dialects have unit tests in the parsers.

use serde_json::json;

use crate::support::{CONFIG_FILE, TestProject, build_feature_json};

#[test]
fn nearest_valid_list_is_selected_unless_flag_overrides() {
    let project = TestProject::new_empty_repository();
    let list = json!({"features": [build_feature_json("A", "todo", "")]}).to_string();
    project.write("features.json", r#"{"features": [{"name": "dark_mode", "enabled": true}]}"#);
    for path in ["archive/prd.json", "templates/feature_list.json", "apps/web/docs/prd.json"].iter()
    {
        project.write(path, &list);
    }

    project.write("apps/web/progress.txt", "[2026-01-02] began\n");
    let status = project.get_status();
    assert_eq!(
        (&status["list"]["path"], &status["progress"]["path"]),
        (&json!("apps/web/docs/prd.json"), &json!("apps/web/progress.txt"))
    );

    project.write(".claude/feature-list.json", &list);
    assert_eq!(project.get_status()["list"]["path"], ".claude/feature-list.json");
    assert_eq!(
        project.run_cli("-C apps/web status --json").parse_json()["list"]["others"],
        json!([".claude/feature-list.json"])
    );
    assert_eq!(
        project.run_cli("status --json --features archive/prd.json").parse_json()["list"]["path"],
        "archive/prd.json"
    );
}

#[test]
fn unknown_values_are_never_reported_as_pass_or_zero() {
    let project = TestProject::new_without_git();
    let status = project.get_status();
    assert!(
        ["counts", "features", "wip", "vcr"].iter().all(|key| status[key].is_null())
            && status["clean"] == false
    );

    assert!(
        status["checklist"]
            .as_array()
            .unwrap()
            .iter()
            .chain(status["exit"].as_array().unwrap())
            .all(|row| row["state"] != "pass" && row["fix"].is_string())
    );

    project.run_cli("check exit").assert_exit_code(2).assert_output_contains("git init");
    project.run_cli("").assert_exit_code(2).assert_output_contains("needs a terminal");
    project.run_shell("git init -q");
    project.assert_condition("checklist", "history", "warn", "no commits");
    project.write(CONFIG_FILE, "[checks]\ntets = \"true\"\n");
    project
        .run_cli("check exit")
        .assert_exit_code(2)
        .assert_output_contains("line 2")
        .assert_output_contains("`checks.tests`");
}

/// Asserts that the checkout `c`, which `setup_script` creates from the project `$P`, is clean.
fn assert_checkout_is_clean(setup_script: &str) {
    let original = TestProject::new();
    let fingerprint = original.get_status()["fingerprint"].clone();
    original.run_shell(&format!("P=$PWD; cd ..; {setup_script}"));

    let copy = original.create_sibling("c", "home");
    let status = copy.get_status();
    assert_eq!(
        (&status["uncommitted"], &status["fingerprint"]),
        (&json!([]), &fingerprint),
        "{setup_script}"
    );
    copy.write("new.txt", "x");
    assert_ne!(copy.get_status()["fingerprint"], fingerprint, "{setup_script}");
}

#[test]
fn clean_tree_is_unchanged_under_any_git_configuration() {
    for setup_script in [
        "git clone -q \"$P\" c; cd c; git sparse-checkout set --sparse-index none",
        "git clone -q \"$P\" c; cd c; git update-index --split-index",
        "git clone -q --depth 1 \"file://$P\" c",
        "git -C \"$P\" config uploadpack.allowFilter true; git clone -q --filter=blob:none \"file://$P\" c",
        "git clone -q -c core.autocrlf=true \"$P\" c; cd c; git checkout -q --detach",
        "git clone -q \"$P\" c; cd c; git config filter.up.smudge 'tr a A'; git config filter.up.clean 'tr A a'; echo '*.rs filter=up' > .git/info/attributes; rm src/a.rs; git checkout -q .",
        "git -C \"$P\" worktree add -q \"$PWD/c\"",
    ] {
        assert_checkout_is_clean(setup_script);
    }
}

#[test]
#[ignore = "needs git 2.45 or later"]
fn reftable_is_read() {
    assert_checkout_is_clean("git clone -q --ref-format=reftable \"$P\" c");
}

#[test]
fn sha256_and_submodules_are_read() {
    let project = TestProject::new_without_git();
    project.write_list(&[build_feature_json("A", "done", "")]);
    project.run_shell(
        "git init -q --object-format=sha256; git init -q --object-format=sha256 sub; cd \
                sub; echo a > a; git add a; git commit -qm a",
    );
    project.commit("Begin");

    let clean = project.get_status();
    assert_eq!(
        (&clean["uncommitted"], &clean["features"][0]["inherited"]),
        (&json!([]), &json!(true))
    );
    project.write("sub/a", "b");
    assert_ne!(project.get_status()["fingerprint"], clean["fingerprint"]);
}

#[test]
fn git_ownership_error_is_reported() {
    TestProject::new()
        .try_run_shell("GIT_TEST_ASSUME_DIFFERENT_OWNER=1 countersign status")
        .assert_exit_code(0)
        .assert_output_contains("safe.directory");
}

#[test]
fn fingerprint_depends_only_on_content() {
    let project = TestProject::new();
    let get_fingerprint = || project.get_status()["fingerprint"].clone();
    let mut previous_fingerprints = vec![get_fingerprint()];

    for change in [
        "echo x > 'new\nline'",
        "chmod +x test.sh",
        "ln -s src link",
        "rm AGENTS.md",
        "git update-index --assume-unchanged src/a.rs; echo y >> src/a.rs",
    ] {
        project.run_shell(change);
        let changed = get_fingerprint();
        assert!(!previous_fingerprints.contains(&changed), "{change}");
        project.run_shell(
            "git update-index --no-assume-unchanged src/a.rs; git add -A; echo more >> \
                 progress.md",
        );
        assert_eq!(get_fingerprint(), changed);
        project.commit("Same content");
        assert_eq!(get_fingerprint(), changed);
        previous_fingerprints.push(changed);
    }
}
