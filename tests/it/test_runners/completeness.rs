//! A feature is verified only by a complete run, with each real runner.
//!
//! In every project, tests named `f1` belong to F1 and tests named `f2` to another feature.

use serde_json::json;

use super::{PYTHON, RUST, RunnerFixture, create_runner_project, get_tests_condition};
use crate::support::TestProject;

fn create_project(command: &'static str, files: &[(&str, &str)]) -> TestProject {
    let project = create_runner_project(&RunnerFixture { command, ..PYTHON });
    if command.contains("cargo") {
        project.write(RUST.base[0].0, RUST.base[0].1);
    }
    if command.starts_with("go ") {
        project.write("go.mod", "module example.org/shop\n\ngo 1.20\n");
    }
    if files.iter().any(|(path, _)| path.ends_with(".js")) {
        project.write("package.json", "{}\n");
    }
    files.iter().for_each(|(path, content)| project.write(path, content));
    project
}

#[track_caller]
fn assert_not_verified(project: &TestProject) {
    let row = get_tests_condition(project);
    let feature = project.get_feature_status(0);
    assert_ne!(feature["verified"], "pass", "{row:#}\n{feature:#}");
    project.run_cli("verify F1 --test f1").assert_exit_code(1);
}

/// F1's first test passes, F2's test stops the run, and F1's last test compares 1 with `EXPECTED`.
fn assert_stopped_run_is_no_pass(command: &'static str, files: &[(&str, &str)]) {
    let project = create_project(command, files);
    let write_files = |expected: &str| {
        for (path, content) in files {
            project.write(path, content.replace("EXPECTED", expected));
        }
    };

    // Python reuses bytecode for a source of the same size and second.
    write_files("20");
    assert_not_verified(&project);

    write_files("1");
    project.run_cli("verify F1 --test f1").assert_exit_code(0);
    assert_eq!(get_tests_condition(&project)["state"], "fail", "{command}");
    let feature = project.get_feature_status(0);
    assert_eq!(feature["verified"], "pass", "{command}: {feature:#}");
    assert_eq!(feature["proof"]["tests"].as_array().unwrap().len(), 2, "{command}: {feature:#}");
}

fn build_python_tests(stopping_statement: &str) -> String {
    format!(
        "import os, unittest\nclass Cart(unittest.TestCase):
    def test_a_f1(self): pass
    def test_b_f2(self): {stopping_statement}
    def test_c_f1(self): assert 1 == EXPECTED\n"
    )
}

#[test]
#[ignore = "needs pytest and pytest-xdist"]
fn stopped_or_crashed_python_run_does_not_verify() {
    for (command, statement) in [
        ("pytest -x", "assert False"),
        ("pytest -n 1 --maxfail=1", "assert False"),
        ("pytest", "os.abort()"),
        ("python -m unittest -f", "assert False"),
        ("python -m unittest", "os._exit(3)"),
    ] {
        assert_stopped_run_is_no_pass(command, &[("test_cart.py", &build_python_tests(statement))]);
    }
}

#[test]
#[ignore = "needs pytest"]
fn command_after_a_failed_one_is_not_reached() {
    let project = create_project(
        "pytest test_a.py && pytest test_b.py",
        &[
            ("test_a.py", "def test_f1_adds(): pass\ndef test_f2(): assert False\n"),
            ("test_b.py", "def test_f1_merges(): assert False\n"),
        ],
    );
    assert_not_verified(&project);
}

#[test]
#[ignore = "needs pytest"]
fn complete_run_verifies_beside_a_failure_and_a_deselected_test() {
    let source =
        "def test_f1_adds(): pass\ndef test_f2(): assert False\ndef test_f1_slow(): pass\n";
    let project = create_project("pytest -k 'not slow'", &[("test_cart.py", source)]);

    assert_eq!(get_tests_condition(&project)["state"], "fail");
    assert_eq!(project.get_feature_status(0)["verified"], "pass");
}

#[test]
#[ignore = "needs pytest"]
fn narrowed_run_that_fails_a_threshold_is_repeated_in_full() {
    let threshold = "def pytest_sessionfinish(session):
    if session.testscollected < 2: session.exitstatus = 1\n";
    let project = create_project(
        "pytest",
        &[("conftest.py", threshold), ("test_a.py", "def test_f1(): pass\n")],
    );
    assert_not_verified(&project);

    project.write("test_b.py", "def test_other(): pass\n");
    project.run_cli("verify F1 --test f1").assert_exit_code(0);
}

#[test]
#[ignore = "needs pytest"]
fn pytest_failure_outside_test_or_after_subtest_does_not_verify() {
    for source in [
        "def test_f1(subtests):\n    with subtests.test(): pass\n    pytest.xfail()\n",
        "@pytest.fixture(scope='module', autouse=True)\ndef database():\n    yield\n    1 / 0
def test_f1(): pass\ndef test_f2(): pass\n",
        "def test_f1(): pass\ndef test_f1_exits(): os._exit(0)\n",
    ] {
        let source = format!("import os, pytest\n{source}");
        assert_not_verified(&create_project("pytest", &[("test_cart.py", &source)]));
    }
}

#[test]
#[ignore = "needs pytest"]
fn pytest_random_parameter_is_proved() {
    let project = create_project("pytest", &[]);
    project.run_cli("start F1").assert_exit_code(0);
    project.write("cart.py", PYTHON.source.2);
    project.write(
        "test_cart.py",
        "import cart, pytest, uuid\n@pytest.mark.parametrize('key', [str(uuid.uuid4())])
def test_adds(key): assert cart.add(1, 2) == 3\n",
    );

    project.run_cli("verify F1 --test adds").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "yes", "its test fails without its work");
}

#[track_caller]
fn assert_one_flaky_pass(project: &TestProject) {
    let row = get_tests_condition(project);
    assert_eq!(row["tests"], json!({"passed": 1, "failed": 0, "skipped": 0}), "{row:#}");
    let test = project.get_feature_status(0)["proof"]["tests"][0].take();
    assert!(test["flaky"] == true && row["state"] == "warn", "{row:#}\n{test:#}");
    assert!(test["name"].as_str().unwrap().ends_with("f1"), "{test:#}");
}

#[test]
#[ignore = "needs pytest-rerunfailures"]
fn pytest_rerun_is_one_flaky_pass() {
    for body in ["assert len(attempts) > 1", "with subtests.test(): assert len(attempts) > 1"] {
        let source =
            format!("attempts = []\ndef test_f1(subtests):\n    attempts.append(1)\n    {body}\n");
        assert_one_flaky_pass(&create_project("pytest --reruns 1", &[("test_cart.py", &source)]));
    }
}

/// A JavaScript test runner's commands and its syntax for common features.
struct JavaScriptRunner {
    command: &'static str,
    fail_fast_command: Option<&'static str>,
    /// Defines `it`, `describe` and `afterAll`.
    imports: &'static str,
    expected_failure: Option<&'static str>,
}

fn assert_incomplete_runs_are_no_pass(runner: &JavaScriptRunner) {
    const PATH: &str = "test/cart.test.js";
    let add_imports = |tests: &str| format!("{}\n{tests}\n", runner.imports);

    if let Some(command) = runner.fail_fast_command {
        let tests = "it('f1 adds', () => {});
it('f2', () => { throw new Error('boom'); });
it('f1 merges', () => { if (1 !== EXPECTED) throw new Error('boom'); });";
        assert_stopped_run_is_no_pass(command, &[(PATH, &add_imports(tests))]);
    }

    let failing_hook = "describe('cart', () => {
  afterAll(() => { throw new Error('boom'); });
  it('f1 adds', () => {});
  it('f2', () => {});
});";
    let early_exit = "it('f1 adds', () => {});
it('f1 exits', async () => { await new Promise((resolve) => setTimeout(resolve)); process.exit(0); });";
    let expected_failure = runner
        .expected_failure
        .map(|function| format!("{function}('f1 adds', () => {{ throw new Error('boom'); }});"));
    for tests in
        [Some(failing_hook), Some(early_exit), expected_failure.as_deref()].into_iter().flatten()
    {
        assert_not_verified(&create_project(runner.command, &[(PATH, &add_imports(tests))]));
    }
}

#[test]
#[ignore = "needs vitest"]
fn incomplete_vitest_run_does_not_verify() {
    let imports = "import { afterAll, describe, it } from 'vitest';";
    assert_incomplete_runs_are_no_pass(&JavaScriptRunner {
        command: "vitest run",
        fail_fast_command: Some("vitest run --bail 1"),
        imports,
        expected_failure: Some("it.fails"),
    });

    let rejection = format!(
        "{imports}\nit('f1', () => {{ Promise.reject(new Error('lost')); }});
it('f2', () => {{ throw new Error('boom'); }});"
    );
    assert_not_verified(&create_project("vitest run", &[("cart.test.js", &rejection)]));
}

#[test]
#[ignore = "needs jest"]
fn incomplete_jest_run_does_not_verify() {
    assert_incomplete_runs_are_no_pass(&JavaScriptRunner {
        command: "jest",
        fail_fast_command: Some("jest --bail"),
        imports: "",
        expected_failure: Some("it.failing"),
    });
}

#[test]
#[ignore = "needs mocha"]
fn incomplete_mocha_run_does_not_verify() {
    assert_incomplete_runs_are_no_pass(&JavaScriptRunner {
        command: "mocha",
        fail_fast_command: Some("mocha --bail"),
        imports: "const afterAll = after;",
        expected_failure: None,
    });

    let flaky = "let attempts = 0;\nit('f1', () => { if (++attempts < 2) throw new Error(); });";
    let files = [("test/cart.test.js", flaky)];
    assert_one_flaky_pass(&create_project("mocha --retries 1 --reporter tap", &files));
}

#[test]
#[ignore = "needs Node.js"]
fn incomplete_node_run_does_not_verify() {
    assert_incomplete_runs_are_no_pass(&JavaScriptRunner {
        command: "node --test",
        fail_fast_command: None,
        imports: "const { after: afterAll, describe, it } = require('node:test');",
        expected_failure: Some("it.todo"),
    });

    // Node.js versions without `expectFailure` report an ordinary failure.
    let source =
        "require('node:test')('f1', { expectFailure: true }, () => { throw new Error(); });";
    assert_not_verified(&create_project("node --test", &[("cart.test.js", source)]));
}

#[test]
#[ignore = "needs bun"]
fn incomplete_bun_run_does_not_verify() {
    let imports = "import { afterAll, describe, it } from 'bun:test';";
    assert_incomplete_runs_are_no_pass(&JavaScriptRunner {
        command: "bun test",
        fail_fast_command: Some("bun test --bail"),
        imports,
        expected_failure: Some("it.failing"),
    });

    let flaky = format!(
        "{imports}\nlet attempts = 0;
it('f1', () => {{ process.stdout.write('total'); if (++attempts < 2) throw new Error(); }}, {{ retry: 1 }});"
    );
    assert_one_flaky_pass(&create_project("bun test", &[("cart.test.js", &flaky)]));
}

#[test]
#[ignore = "needs Playwright's runner, and no browser"]
fn incomplete_playwright_run_does_not_verify() {
    assert_incomplete_runs_are_no_pass(&JavaScriptRunner {
        command: "playwright test",
        fail_fast_command: Some("playwright test -x"),
        imports: "const { test: it } = require('@playwright/test');\nconst { afterAll, describe } = it;",
        expected_failure: Some("it.fail"),
    });
}

#[test]
#[ignore = "needs Go"]
fn incomplete_go_run_does_not_verify() {
    for (command, statement) in [
        ("go test -failfast ./...", "t.Fail()"),
        ("go test -json -failfast ./...", "t.Fail()"),
        ("go test ./...", "panic(\"boom\")"),
        ("go test -json ./...", "panic(\"boom\")"),
    ] {
        let source = format!(
            "package shop\n\nimport \"testing\"\n
func Test_f1_adds(t *testing.T) {{ print(\"total\") }}
func Test_f2(t *testing.T) {{ {statement} }}
func Test_f1_merges(t *testing.T) {{\n\tprint(\"total\")\n\tif 1 != EXPECTED {{\n\t\tt.Fail()\n\t}}\n}}\n"
        );
        assert_stopped_run_is_no_pass(command, &[("cart_test.go", &source)]);
    }
}

#[test]
#[ignore = "needs cargo and cargo-nextest"]
fn incomplete_cargo_or_nextest_run_does_not_verify() {
    for (command, statement) in [
        ("cargo test --offline", "panic!()"),
        ("cargo test --offline -- --nocapture --test-threads=1", "std::process::abort()"),
        ("cargo nextest run --offline -j 1", "std::process::abort()"),
    ] {
        let library = format!(
            "#[test]\nfn f1_adds() {{ print!(\"total\"); }}\n#[test]\nfn f2() {{ {statement} }}\n"
        );
        let integration = "#[test]\nfn f1_merges() { assert_eq!(1, EXPECTED); }\n";
        assert_stopped_run_is_no_pass(
            command,
            &[("src/lib.rs", &library), ("tests/cart.rs", integration)],
        );
    }
}

#[test]
#[ignore = "needs cargo and cargo-nextest"]
fn workspace_packages_keep_their_own_tests() {
    let build_manifest = |name| format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\n");
    for command in ["cargo test --offline", "cargo nextest run --offline"] {
        let project = create_project(
            command,
            &[
                ("Cargo.toml", "[workspace]\nmembers = [\"a\", \"b\"]\n"),
                ("a/Cargo.toml", &build_manifest("a")),
                ("a/tests/it.rs", "#[test]\nfn round_trip() {}\n"),
                ("b/Cargo.toml", &build_manifest("b")),
                ("b/tests/it.rs", "#[test]\n#[ignore]\nfn round_trip() {}\n"),
            ],
        );

        project
            .run_cli("verify F1 --test b/tests/it.rs")
            .assert_exit_code(1)
            .assert_output_contains("1 skipped");
        project.run_cli("verify F1 --test a/tests/it.rs").assert_exit_code(0);
    }
}

#[test]
#[ignore = "needs cargo-nextest"]
fn nextest_flaky_test_follows_the_profile() {
    let source =
        "#[test]\nfn f1() { assert_eq!(std::env::var(\"NEXTEST_ATTEMPT\").unwrap(), \"2\"); }\n";
    let project =
        create_project("cargo nextest run --offline --retries 1", &[("src/lib.rs", source)]);
    assert_one_flaky_pass(&project);

    project.write(".config/nextest.toml", "[profile.default]\nflaky-result = \"fail\"\n");
    assert_not_verified(&project);
}

#[test]
#[ignore = "needs pytest"]
fn pytest_reruns_the_tests_that_passed_last_time() {
    for command in ["pytest --lf", "pytest --sw"] {
        let source = "def test_f1_adds(): assert FIRST\ndef test_f1_merges(): assert SECOND\n";
        let project = create_project(command, &[]);
        project.write("test_cart.py", source.replace("FIRST", "True").replace("SECOND", "None"));
        assert_ne!(project.try_run_shell(command).exit_code, 0);

        project.write("test_cart.py", source.replace("FIRST", "0").replace("SECOND", "1"));
        assert_not_verified(&project);
    }
}

#[test]
#[ignore = "needs pytest"]
fn coroutine_test_passes_only_if_it_is_awaited() {
    for command in ["pytest", "python -m unittest"] {
        for (base_class, expected_exit_code) in [("TestCase", 1), ("IsolatedAsyncioTestCase", 0)] {
            let source = format!(
                "import unittest\nclass Cart(unittest.{base_class}):\n    async def test_f1(self): pass\n"
            );
            let project = create_project(command, &[("test_cart.py", &source)]);
            project.run_cli("verify F1 --test f1").assert_exit_code(expected_exit_code);
        }
    }
}

#[test]
#[ignore = "needs mocha and jest"]
fn focused_test_does_not_hide_a_failing_one() {
    let source = "it.only('f1 adds', () => {});\nit('f1 merges', () => { throw new Error(); });\n";
    for command in ["mocha", "jest"] {
        assert_not_verified(&create_project(command, &[("test/cart.test.js", source)]));
    }
}
