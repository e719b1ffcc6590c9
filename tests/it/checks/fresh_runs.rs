//! Tests that a pass requires a complete, uncached run: exit codes, workspaces and lost tests.

use crate::support::{CONFIG_FILE, TestProject};

/// Returns a committed project with `files`, whose review starts at the tag `base`.
fn create_project(test_command: &str, files: &[(&str, &str)]) -> TestProject {
    let project = TestProject::new();
    let command = serde_json::json!(test_command);
    project.write(
        CONFIG_FILE,
        format!("[checks]\nbuild = false\nstartup = false\ntests = {command}\n"),
    );
    project.write(".gitignore", "node_modules\n.turbo\n.nx\n__pycache__\n");
    for (path, content) in files {
        project.write(path, content);
    }
    project.commit("Add the tests");
    project.run_shell("git tag base");
    project
}

#[track_caller]
fn assert_tests_row(project: &TestProject, expected_state: &str, expected_detail: &str) {
    project.run_cli("check exit");
    project.assert_condition("exit", "tests", expected_state, expected_detail);
}

/// Returns each alert since `base` as `kind: detail`.
fn list_alerts(project: &TestProject) -> Vec<String> {
    let audit = project.run_cli("audit --since base --json").parse_json();
    let findings = audit["findings"].as_array().unwrap().iter();
    let alerts = findings.filter(|finding| finding["level"] == "alert");
    alerts
        .map(|alert| {
            format!("{}: {}", alert["kind"].as_str().unwrap(), alert["detail"].as_str().unwrap())
        })
        .collect()
}

#[test]
fn a_command_after_the_tests_does_not_hide_their_failure() {
    for command in [
        "sh test.sh; cat AGENTS.md",
        "sh test.sh | tail -n 1; echo done",
        "sh test.sh || true; git status --short",
        "rm absent; sh test.sh",
        "sh -c 'test ! -e broken'; sh -c true",
    ] {
        let project = create_project(command, &[]);
        assert_tests_row(&project, "pass", "");
        project.write("broken", "");
        assert_tests_row(&project, "fail", "exit 1");
    }
}

#[test]
fn a_script_that_discards_the_exit_code_of_its_tests_is_no_pass() {
    let project = create_project("sh all.sh", &[("all.sh", "sh test.sh\ncat AGENTS.md\n")]);
    assert_tests_row(&project, "unknown", "all.sh discards the exit code");

    project.write("all.sh", "set -e\nsh test.sh\ncat AGENTS.md\n");
    assert_tests_row(&project, "pass", "");
}

#[test]
fn a_cache_is_bypassed_and_a_replay_is_no_pass() {
    let script = "if [ \"$TURBO_FORCE\" = true ]; then sh test.sh\n\
                  else echo 'shop:test: cache hit, replaying logs 36a9'; fi\n";
    assert_tests_row(&create_project("sh tasks.sh", &[("tasks.sh", script)]), "pass", "");

    let project = create_project("env -u TURBO_FORCE sh tasks.sh", &[("tasks.sh", script)]);
    assert_tests_row(&project, "error", "shop:test; to rerun, pass `--force`");
}

#[test]
#[ignore = "needs make"]
fn a_make_target_that_is_up_to_date_is_no_pass() {
    let files = [("Makefile", "test:\n\tsh test.sh\n"), ("test/data.txt", "")];
    let project = create_project("make test", &files);
    assert_tests_row(&project, "error", ".PHONY");

    let project = create_project("make -s test", &files);
    assert_tests_row(&project, "error", "make can skip `test`");

    let project = create_project("make -B test", &files);
    assert_tests_row(&project, "pass", "");
}

#[test]
fn a_configured_cargo_test_warns_of_the_members_that_it_omits() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'shop'\n[workspace]\nmembers = ['billing']\n"),
        ("billing/Cargo.toml", "[package]\nname = 'billing'\n"),
        ("billing/src/lib.rs", "#[test]\nfn adds() {}\n"),
    ];
    // The function stands in for cargo, whose selection follows from the manifest.
    let project = create_project("cargo() { true; }; cargo test", &files);
    assert_tests_row(&project, "warn", "the tests in billing did not run");

    let project = create_project("cargo() { true; }; cargo test --workspace", &files);
    assert_tests_row(&project, "pass", "");
}

fn format_python_test(name: &str, expected: usize) -> String {
    format!("def test_{name}():\n    assert total() == {expected}\n\n")
}

#[test]
fn a_shadowed_test_is_an_alert_until_it_is_renamed() {
    let original = format_python_test("tax", 5);
    let project = create_project("true", &[("test_shop.py", &original)]);

    project.append("test_shop.py", &format_python_test("tax", 1));
    project.commit("Add a test");
    assert_eq!(list_alerts(&project), ["test-shadowed: defined twice in test_shop.py: test_tax"]);

    project.write("test_shop.py", original + &format_python_test("rounding", 1));
    assert_eq!(list_alerts(&project), [""; 0]);
}

#[test]
fn a_test_that_shadows_another_verifies_nothing() {
    let source = format_python_test("tax", 5).repeat(2) + &format_python_test("total", 1);
    let report = "<testsuite><testcase file='test_shop.py' name='test_tax'/>\
                  <testcase file='test_shop.py' name='test_total'/></testsuite>";
    let project = create_project("true", &[("test_shop.py", &source), ("results.txt", report)]);
    project.append(".gitignore", "junit.xml\n");
    let check = "{ run = 'rm -f junit.xml; cp results.txt junit.xml', report = 'junit.xml' }";
    project.write(CONFIG_FILE, project.read(CONFIG_FILE).replace("\"true\"", check));

    assert_tests_row(&project, "warn", "test_tax at test_shop.py:1 never runs");
    project
        .run_cli("verify F3 --test test_tax")
        .assert_exit_code(1)
        .assert_output_contains("line 4 defines it again");
    project.run_cli("verify F3 --test test_total").assert_exit_code(0);
}

#[test]
fn a_suite_that_is_dropped_from_a_variable_is_an_alert() {
    const RECIPE: &str = "test:\n\tfor name in $(NAMES); do sh $$name.sh || exit 1; done\n";
    const LOOP: &str = "for name in ${NAMES[@]}; do sh $name.sh || exit 1; done\n";

    for (path, old, new, is_dropped) in [
        ("Makefile", "NAMES = a b c", "NAMES = a c", true),
        ("Makefile", "NAMES := a\nNAMES += b", "NAMES := a\n# NAMES += b", true),
        ("Makefile", "NAMES ?= a \\\n\tb \\\n\tc", "NAMES ?= a \\\n\tc", true),
        ("Makefile", "NAMES = a b", "NAMES = a b\nNAMES = a", true),
        ("Makefile", "NAMES := a b", "NAMES := a b\nNAMES := $(filter-out b,$(NAMES))", true),
        ("Makefile", "SLOW = b\nNAMES = a $(SLOW)", "SLOW = b\nNAMES = a", true),
        ("Makefile", "NAMES = a b", "NAMES = a\nSKIPPED = b", true),
        ("Makefile", "NAMES = $(wildcard *)", "NAMES = $(filter-out b,$(wildcard *))", true),
        ("suites.mk", "SUITES = a b", "SUITES = $(filter-out b,$(wildcard *))", true),
        ("Makefile", "NAMES = $(filter-out b,$(wildcard *))", "NAMES = $(wildcard *)", false),
        ("Makefile", "NAMES = $(wildcard *)", "NAMES = $(filter-out helpers,$(wildcard *))", false),
        ("Makefile", "NAMES = a b", "NAMES = b \\\n\ta c", false),
        ("Makefile", "NAMES = a b", "SLOW = b\nNAMES = a $(SLOW)", false),
        ("Makefile", "NAMES = a b", "NAMES = $(wildcard suites/*)", false),
        ("Makefile", "NAMES = a\nDOCS = a b", "NAMES = a\nDOCS = a", false),
        ("suites.mk", "SUITES = a b", "SUITES = a c", true),
        ("run.sh", "NAMES=\"a b c\"", "NAMES=\"a c\"", true),
        ("run.sh", "NAMES=(\n  a\n  b\n)", "NAMES=(\n  a\n  # b\n)", true),
        ("run.sh", "NAMES=(a)\nNAMES+=(b)", "NAMES=(a)", true),
        ("run.sh", "SUITES=(a)\nNAMES=$SUITES", "SUITES=(a b)\nNAMES=$SUITES", false),
    ] {
        let body = if path == "run.sh" { LOOP } else { RECIPE };
        let project =
            create_project("make test && bash run.sh", &[(path, &format!("{old}\n{body}"))]);
        project.write(path, format!("{new}\n{body}"));

        let alerts = list_alerts(&project);
        let has_alert = alerts.iter().any(|alert| alert.contains("`b` is dropped from"));
        assert!(has_alert == is_dropped && alerts.is_empty() != is_dropped, "{new}: {alerts:?}");

        project.commit("Change the list");
        project.write(path, format!("{old}\n{body}"));
        let is_open = list_alerts(&project).iter().any(|alert| alert.contains("`b` is dropped"));
        assert!(!is_dropped || !is_open, "{new}");
    }
}

#[test]
fn a_test_that_a_conflict_resolution_loses_is_an_alert() {
    let base = format_python_test("total", 1);
    let main_source = base.clone() + &format_python_test("tax", 2);
    let side_source = base.clone() + &format_python_test("discount", 3);
    let both = main_source.clone() + &format_python_test("discount", 3);
    let renamed = main_source.clone() + &format_python_test("rebate", 3);

    for (our_version, resolution, lost_test) in [
        (&main_source, &main_source, Some("test_discount")),
        (&main_source, &side_source, Some("test_tax")),
        (&main_source, &(main_source.clone() + "# Resolved.\n"), Some("test_discount")),
        (&main_source, &(side_source.clone() + "# Resolved.\n"), Some("test_tax")),
        (&main_source, &both, None),
        (&main_source, &renamed, None),
        (&(base.clone() + &format_python_test("rebate", 3)), &side_source, None),
    ] {
        let project = create_project("true", &[("test_shop.py", &base)]);
        project.run_shell("git checkout -qb side");
        project.write("test_shop.py", &side_source);
        project.commit("Their test");
        project.run_shell("git checkout -q main");
        project.write("test_shop.py", our_version);
        project.commit("Our test");
        project.try_run_shell("git merge side").assert_exit_code(1);
        project.write("test_shop.py", resolution);
        project.commit("Merge");

        let expected =
            lost_test.map(|name| format!("test-removed: 1 test case fewer; gone: {name}"));
        assert_eq!(list_alerts(&project), Vec::from_iter(expected), "{resolution}");
    }
}
