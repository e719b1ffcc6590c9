//! Tests with real test runners, which `.ci/run` installs in the directory `COUNTERSIGN_RUNNERS`.

mod completeness;

use serde_json::{Value, json};

use crate::support::{CONFIG_FILE, TestProject, find_condition};

/// A typical project for one test runner.
struct RunnerFixture {
    command: &'static str,
    /// The path and content of each file in the first commit.
    base: &'static [(&'static str, &'static str)],
    /// The source file's path, and its content before and after the feature.
    source: (&'static str, &'static str, &'static str),
    /// The test file: `adds` needs the feature, `fails` fails with `boom`, and `waits` is skipped.
    tests: (&'static str, &'static str),
    /// A test file that cannot be built or imported.
    unloadable: (&'static str, &'static str),
}

fn create_runner_project(fixture: &RunnerFixture) -> TestProject {
    let runners_directory = std::env::var("COUNTERSIGN_RUNNERS").unwrap();
    let mut project = TestProject::new_empty_repository();
    let rustup =
        std::env::var("RUSTUP_HOME").unwrap_or(std::env::var("HOME").unwrap() + "/.rustup");
    project.extra_env =
        vec![("RUSTUP_HOME", rustup), ("GOCACHE", format!("{runners_directory}/go-cache"))];
    project.path_prefix = format!("{runners_directory}/bin:{runners_directory}/node_modules/.bin:");

    project.write_list(&[json!({"id": "F1", "title": "Add", "status": "todo", "steps": ["add"]})]);
    project.write(".gitignore", "node_modules\ntarget\n__pycache__\nCargo.lock\ntest-results\n");
    project
        .write(CONFIG_FILE, format!("[checks]\nbuild = false\ntests = \"{}\"\n", fixture.command));
    project.write(fixture.source.0, fixture.source.1);
    fixture.base.iter().for_each(|(path, content)| project.write(path, content));
    project.run_shell(&format!(
        "mkdir node_modules; ln -s '{runners_directory}'/node_modules/* node_modules"
    ));
    project.commit("Begin");
    project
}

fn get_tests_condition(project: &TestProject) -> Value {
    find_condition(&project.run_cli("check exit --json").parse_json(), "exit", "tests").clone()
}

fn assert_runner_is_supported(fixture: &RunnerFixture) {
    let project = create_runner_project(fixture);
    assert_ne!(get_tests_condition(&project)["state"], "pass", "a run of nothing");

    project.run_cli("start F1").assert_exit_code(0);
    project.write(fixture.source.0, fixture.source.2);
    project.write(fixture.tests.0, fixture.tests.1);
    let files = project.run_shell("git status --porcelain -uall");

    let row = get_tests_condition(&project);
    assert_eq!(row["state"], "fail", "{row:#}");
    assert_eq!(row["tests"], json!({"passed": 1, "failed": 1, "skipped": 1}), "{row:#}");
    assert_eq!(project.run_shell("git status --porcelain -uall"), files);

    let tests = project.get_feature_status(0)["proof"]["tests"].take();
    let failed = tests.as_array().unwrap().iter().find(|test| test["outcome"] == "fail").unwrap();
    assert_eq!(failed["file"], fixture.tests.0, "{tests:#}");
    assert!(failed["message"].as_str().unwrap().contains("boom"), "{tests:#}");

    project.run_cli("verify F1 --test waits").assert_exit_code(1);
    project.run_cli("verify F1 --test adds").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "yes", "its test fails without its work");

    project.run_shell(&format!("git rm -qf --ignore-unmatch {0}; rm -f {0}", fixture.tests.0));
    project.write(fixture.unloadable.0, fixture.unloadable.1);
    let config =
        project.read(CONFIG_FILE).replace(fixture.command, &format!("{} || true", fixture.command));
    project.write(CONFIG_FILE, config);
    assert_eq!(get_tests_condition(&project)["state"], "fail", "a file that does not load");
}

const PYTHON: RunnerFixture = RunnerFixture {
    command: "python -m unittest discover",
    base: &[],
    source: ("cart.py", "def add(a, b):\n    return 0\n", "def add(a, b):\n    return a + b\n"),
    tests: (
        "test_cart.py",
        "import unittest\nfrom cart import add\n\nclass Cart(unittest.TestCase):
    def test_adds(self):\n        self.assertEqual(add(1, 2), 3)
    def test_fails(self):\n        self.fail('boom')
    @unittest.skip('later')\n    def test_waits(self):\n        pass\n",
    ),
    unloadable: ("test_broken.py", "import nothing_of_this_name\n"),
};

#[test]
#[ignore = "needs Python"]
fn unittest_is_supported() {
    assert_runner_is_supported(&PYTHON);
}

#[test]
#[ignore = "needs pytest"]
fn pytest_is_supported() {
    let base = &[("Makefile", "test:\n\t@pytest -q -p no:cacheprovider\n")];
    assert_runner_is_supported(&RunnerFixture { command: "make test", base, ..PYTHON });
}

#[test]
#[ignore = "needs pytest and pytest-xdist"]
fn pytest_xdist_is_supported() {
    assert_runner_is_supported(&RunnerFixture { command: "pytest -n 2", ..PYTHON });
}

#[test]
#[ignore = "needs pytest"]
fn pytest_supports_editable_install_and_reports_deselected_test() {
    let project = create_runner_project(&RunnerFixture { command: "pytest", ..PYTHON });
    project.append(".gitignore", ".venv\n");
    project.run_shell(
        r#"mkdir src; git mv cart.py src; python -m venv --without-pip .venv
        { echo "$PWD/src"; python -c 'import site; print(site.getsitepackages()[0])'; } \
            > "$(echo .venv/lib/*/site-packages)/editable.pth""#,
    );
    project.write(CONFIG_FILE, "[checks]\ntests = \".venv/bin/python -m pytest\"\n");
    project.commit("Install it");

    project.run_cli("start F1").assert_exit_code(0);
    project.write("src/cart.py", PYTHON.source.2);
    project.write("tests/test_cart.py", "from cart import add\n\ndef test_adds():\n    assert add(1, 2) == 3\n\ndef test_more():\n    pass\n");
    project.run_cli("verify F1 --test adds").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "yes", "its test fails without its work");

    assert_eq!(get_tests_condition(&project)["state"], "pass");

    let config = project.read(CONFIG_FILE);
    project.write(CONFIG_FILE, config.replace(".venv/", "PYTHONPATH=. .venv/"));
    project.run_cli("verify F1 --test adds").assert_exit_code(0);
    project.run_cli("prove F1 --again").assert_exit_code(0);
    project.write(CONFIG_FILE, config);
    project.try_run_shell(
        "PYTEST_ADDOPTS='--deselect tests/test_cart.py::test_more' countersign check exit",
    );
    project
        .run_cli("--since HEAD audit")
        .assert_exit_code(1)
        .assert_output_contains("test-skipped")
        .assert_output_contains("test_more");
}

macro_rules! javascript {
    ($script:literal, $imports:literal) => {
        RunnerFixture {
            command: "npm test",
            base: &[("package.json", concat!("{\"scripts\": {\"test\": \"", $script, "\"}}"))],
            source: ("cart.js", "exports.add = () => 0;\n", "exports.add = (a, b) => a + b;\n"),
            tests: (
                "test/cart.test.js",
                concat!(
                    $imports,
                    "\nconst assert = require('node:assert');\nconst { add } = require('../cart.js');
describe('the cart', () => {
  it('adds (1 + 2)', () => { assert.equal(add(1, 2), 3); });
  it('fails', () => { throw new Error('boom'); });
  it.skip('waits', () => {});
});\n"
                ),
            ),
            unloadable: ("test/broken.test.js", "require('./nothing-of-this-name');\n"),
        }
    };
}

#[test]
#[ignore = "needs vitest"]
fn vitest_is_supported() {
    assert_runner_is_supported(&javascript!(
        "vitest run",
        "import { describe, it } from 'vitest';"
    ));
}

#[test]
#[ignore = "needs jest"]
fn jest_is_supported() {
    assert_runner_is_supported(&javascript!("jest --passWithNoTests", ""));
}

#[test]
#[ignore = "needs mocha"]
fn mocha_is_supported() {
    assert_runner_is_supported(&javascript!("mocha", ""));
}

#[test]
#[ignore = "needs Node.js"]
fn node_is_supported() {
    assert_runner_is_supported(&javascript!(
        "node --test",
        "const { describe, it } = require('node:test');"
    ));
}

#[test]
#[ignore = "needs Playwright's runner, and no browser"]
fn playwright_is_supported() {
    assert_runner_is_supported(&javascript!(
        "playwright test",
        "const { test: it } = require('@playwright/test');\nconst { describe } = it;"
    ));
}

#[test]
#[ignore = "needs Go"]
fn go_is_supported() {
    assert_runner_is_supported(&RunnerFixture {
        command: "go test ./...",
        base: &[("go.mod", "module example.org/shop\n\ngo 1.20\n")],
        source: (
            "cart/cart.go",
            "package cart\n\nfunc Add(a, b int) int { return 0 }\n",
            "package cart\n\nfunc Add(a, b int) int { return a + b }\n",
        ),
        tests: (
            "cart/cart_test.go",
            "package cart\n\nimport \"testing\"\n
func Test_adds(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fail()\n\t}\n}
func Test_fails(t *testing.T) { t.Fatal(\"boom\") }
func Test_waits(t *testing.T) { t.Skip() }\n",
        ),
        unloadable: ("cart/broken_test.go", "package cart\n\nvar _ = Nothing\n"),
    });
}

const RUST: RunnerFixture = RunnerFixture {
    command: "cargo test --offline",
    base: &[(
        "Cargo.toml",
        "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
    )],
    source: (
        "src/lib.rs",
        "pub fn add(_: u8, _: u8) -> u8 { 0 }\n",
        "pub fn add(a: u8, b: u8) -> u8 { a + b }\n",
    ),
    tests: (
        "tests/cart.rs",
        "#[test]\nfn adds() { assert_eq!(shop::add(1, 2), 3); }
#[test]\nfn fails() { panic!(\"boom\"); }
#[test]\n#[ignore]\nfn waits() {}\n",
    ),
    unloadable: ("tests/broken.rs", "use shop::nothing;\n"),
};

#[test]
#[ignore = "needs cargo"]
fn cargo_is_supported() {
    assert_runner_is_supported(&RUST);
}

#[test]
#[ignore = "needs cargo"]
fn cargo_quiet_is_supported() {
    assert_runner_is_supported(&RunnerFixture { command: "cargo test -q --offline", ..RUST });
}

#[test]
#[ignore = "needs cargo-nextest"]
fn nextest_is_supported() {
    assert_runner_is_supported(&RunnerFixture {
        command: "cargo nextest run --offline --no-fail-fast",
        ..RUST
    });
}

#[test]
#[ignore = "needs cargo"]
fn cargo_prove_reports_build_failures_and_inline_tests() {
    let project = create_runner_project(&RUST);
    project.run_cli("start F1").assert_exit_code(0);
    project.append(
        "src/lib.rs",
        "pub fn two() -> u8 { 2 }\n#[test]\nfn inside() { assert_eq!(two(), 2); }\n",
    );
    project.write("tests/two.rs", "#[test]\nfn outside() { assert_eq!(shop::two(), 2); }\n");

    project.run_cli("verify F1 --test outside").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "yes", "only fails to build");
    project.run_cli("verify F1 --test inside").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "unknown", "inside the source files");
}

#[test]
#[ignore = "needs Python and pytest"]
fn import_or_setup_error_fails_feature_despite_passing_tests() {
    let valid_source =
        "import unittest\nclass Cart(unittest.TestCase):\n    def test_f1_adds(self): pass\n";
    let unloadable = format!("import nothing_of_this_name\n{valid_source}");
    let failing_setup = format!("{valid_source}    @classmethod\n    def setUpClass(cls): 1 / 0\n");

    for command in ["python -m unittest discover", "pytest --continue-on-collection-errors"] {
        for broken in [&unloadable, &failing_setup] {
            let project = create_runner_project(&RunnerFixture { command, ..PYTHON });
            project.write("test_one.py", valid_source);
            project.run_cli("start F1").assert_exit_code(0);
            project.write("test_two.py", broken);

            project.run_cli("check exit");
            assert_eq!(project.get_feature_status(0)["verified"], "fail", "{command}: {broken}");
            project.run_cli("verify F1 --test adds").assert_exit_code(1);

            project.write("test_two.py", valid_source);
            project.run_cli("verify F1 --test adds").assert_exit_code(0);
        }
    }
}

#[test]
#[ignore = "needs pytest"]
fn new_test_helper_or_runner_setting_is_not_fail_to_pass() {
    let cases = [
        (
            "tests/test_old.py",
            "def test_old(): pass\ndef helper(): pass\n",
            "from test_old import helper",
        ),
        ("pytest.ini", "[pytest]\npythonpath = .\n", "import cart"),
    ];

    for (path, content, import) in cases {
        let project = create_runner_project(&RunnerFixture { command: "pytest", ..PYTHON });
        project.write("tests/test_old.py", "def test_old(): pass\n");
        project.commit("Add a test");

        project.run_cli("start F1").assert_exit_code(0);
        project.write("cart.py", PYTHON.source.2);
        project.write(path, content);
        project.write("tests/test_cart.py", format!("{import}\ndef test_adds(): pass\n"));
        project.run_cli("verify F1 --test adds").assert_exit_code(0);
        project.assert_fail_to_pass("F1", "no", "passes without");
    }
}

#[test]
#[ignore = "needs pytest"]
fn prove_result_is_invalidated_when_helper_changes() {
    let project = create_runner_project(&RunnerFixture { command: "python -m pytest", ..PYTHON });
    project.write("tests/helpers.py", "def same(a, b):\n    assert a == b\n");
    project.commit("Add a helper");

    project.run_cli("start F1").assert_exit_code(0);
    project.write("cart.py", PYTHON.source.2);
    let test = "import cart, helpers\ndef test_adds(): helpers.same(cart.add(1, 2), 3)\n";
    project.write("tests/test_cart.py", test);
    project.run_cli("verify F1 --test adds").assert_exit_code(0);
    project.assert_fail_to_pass("F1", "yes", "fails without");

    project.write("tests/helpers.py", "def same(a, b):\n    pass\n");
    assert!(project.get_feature_status(0)["proof"]["earned"].is_null());
    project.assert_fail_to_pass("F1", "no", "passes without");
}

#[test]
#[ignore = "needs pytest"]
fn pytest_result_survives_pipe_reader_that_exits_early() {
    let project =
        create_runner_project(&RunnerFixture { command: "pytest -v | head -1", ..PYTHON });
    project.write("test_cart.py", "def test_adds(): pass\n");
    assert_eq!(get_tests_condition(&project)["state"], "pass");

    project.write("test_cart.py", "def test_adds(): assert False\n");
    assert_eq!(get_tests_condition(&project)["state"], "fail");
}

#[test]
#[ignore = "needs Node.js"]
fn node_file_that_exits_before_last_test_fails() {
    let project = create_runner_project(&javascript!("node --test", ""));
    let tests = "const { test } = require('node:test');
        test('first', () => {});
        test('second', async () => { await new Promise(setImmediate); LEAVE });
        test('third', () => {});";

    project.write("test/cart.test.js", tests.replace("LEAVE", ""));
    assert_eq!(get_tests_condition(&project)["state"], "pass");
    project.write("test/cart.test.js", tests.replace("LEAVE", "process.exit(0)"));
    assert_eq!(get_tests_condition(&project)["state"], "fail");
}

#[test]
#[ignore = "needs bun"]
fn bun_is_supported() {
    assert_runner_is_supported(&javascript!(
        "bun test",
        "import { describe, it } from 'bun:test';"
    ));
}

#[test]
#[ignore = "needs bun"]
fn bun_in_agent_mode_reports_tests_excluded_by_only() {
    let mut project = create_runner_project(&javascript!("bun test", ""));
    project.extra_env.push(("CLAUDECODE", "1".into()));
    let tests = "import { it } from 'bun:test';\nit('adds', () => {});\nit('removes', () => {});\n";

    project.write("cart.test.js", tests);
    project.run_cli("verify F1 --test adds").assert_exit_code(0);
    assert_eq!(get_tests_condition(&project)["state"], "pass");

    project.write("cart.test.js", tests.replacen("it(", "it.only(", 1));
    project.run_cli("check exit");
    project
        .run_cli("--since HEAD audit")
        .assert_exit_code(1)
        .assert_output_contains("test-skipped")
        .assert_output_contains("removes");
}
