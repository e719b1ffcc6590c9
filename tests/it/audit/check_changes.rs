//! Tests of `check-loosened`, with loosening and harmless edits for each file type.

use super::{commit_files, create_project_with_files, get_alert_kinds};

const CI_WORKFLOW_YAML: &str = "jobs:
  check:
    steps:
      - run: npm ci
      - name: Tests
        run: npm test
      - run: |
          cargo clippy -- -D warnings
          ./notify.sh
";
const PACKAGE_JSON: &str = "{\n  \"scripts\": {\n    \"lint\": \"eslint . --max-warnings 0\",\n    \"test\": \"tsc && vitest --run\"\n  }\n}\n";

type TextEdits = &'static [(&'static str, &'static str)];

/// Each case is a path, its content, edits that loosen the check, and harmless edits.
const LOOSENING_CASES: &[(&str, &str, TextEdits, TextEdits)] = &[
    (
        ".github/workflows/ci.yml",
        CI_WORKFLOW_YAML,
        &[
            ("npm test", "npm test || true"),
            ("Tests", "Tests\n        continue-on-error: true"),
            ("    steps", "    if: false\n    steps"),
            ("        run: npm test", "        # run: npm test"),
            (" -- -D warnings", ""),
            ("          cargo clippy -- -D warnings\n", ""),
        ],
        &[
            ("npm test", "npm run test:all"),
            ("./notify.sh", "./notify.sh || true"),
            ("npm ci", "npm ci\n        timeout-minutes: 20"),
            ("npm ci", "npm ci\n      - run: npm audit\n        continue-on-error: true"),
        ],
    ),
    (
        "package.json",
        PACKAGE_JSON,
        &[("warnings 0", "warnings 50"), ("tsc && ", ""), ("tsc && vitest --run", "echo ok")],
        &[(" --run", ""), ("vitest --run", "node --test")],
    ),
    (
        "Makefile",
        "test:\n\tpytest\nstop:\n\tpkill server\n",
        &[("\tpytest", "\t-pytest"), ("pytest", "pytest -k 'not cart'")],
        &[("server", "server || true"), ("pytest", "pytest -x")],
    ),
    (
        "tsconfig.json",
        "{\n  \"compilerOptions\": {\n    \"strict\": true,\n    \"target\": \"es2020\"\n  }\n}\n",
        &[
            ("true", "false"),
            ("    \"strict\": true,\n", ""),
            ("true,", "true,\n    \"noImplicitAny\": false,"),
        ],
        &[("es2020", "es2022"), ("true,", "true,\n    \"skipLibCheck\": true,")],
    ),
    (
        "eslint.config.js",
        "export default {\n  ignores: ['dist'],\n  rules: {\n    eqeqeq: 'error',\n  },\n};\n",
        &[("'error'", "'warn'"), ("'error',", "'error',\n    'no-undef': 'off',")],
        &[("'dist'", "'dist', 'build'"), ("'error',", "'error',\n    curly: 'warn',")],
    ),
    (
        "pyproject.toml",
        "[tool.pytest.ini_options]\naddopts = \"-q\"\n[tool.ruff.lint]\nignore = [\"E501\"]\n[tool.coverage.report]\nfail_under = 90\n",
        &[
            ("-q", "-q --ignore=tests/test_cart.py"),
            ("\"E501\"", "\"E501\", \"F821\""),
            ("90", "40"),
        ],
        &[("-q", "-q --ignore=build"), ("\"E501\"", ""), ("90", "95")],
    ),
    (
        "jest.config.js",
        "module.exports = {\n  testPathIgnorePatterns: ['/node_modules/'],\n};\n",
        &[("'/node_modules/'", "'/node_modules/', 'cart.test.js'")],
        &[("'/node_modules/'", "'/node_modules/', '/dist/'")],
    ),
    (
        "Cargo.toml",
        "[lints.clippy]\nunwrap_used = \"deny\"\n",
        &[("deny", "allow")],
        &[("deny", "forbid")],
    ),
    (
        ".golangci.yml",
        "linters:\n  disable:\n    - lll\n",
        &[("lll", "lll\n    - errcheck")],
        &[("linters", "run:\n  timeout: 5m\nlinters")],
    ),
    (
        "pom.xml",
        "<project>\n  <properties>\n    <skipTests>false</skipTests>\n  </properties>\n</project>\n",
        &[("false", "true")],
        &[("<properties>", "<properties>\n    <release>21</release>")],
    ),
];

#[test]
fn only_loosening_edits_raise_alert() {
    let files: Vec<_> = LOOSENING_CASES.iter().map(|(path, text, ..)| (*path, *text)).collect();
    let project = create_project_with_files(&files);

    for (path, text, loosening_edits, harmless_edits) in LOOSENING_CASES {
        for (edits, is_expected) in [(loosening_edits, true), (harmless_edits, false)] {
            for (old, new) in *edits {
                project.write(path, text.replacen(old, new, 1));
                let alert_kinds = get_alert_kinds(&project);
                assert_eq!(
                    alert_kinds.contains("check-loosened"),
                    is_expected,
                    "{path}: {old} to {new}"
                );
            }
        }
        project.write(path, text);
    }
}

#[test]
fn step_moved_to_another_workflow_raises_no_alert() {
    let project = create_project_with_files(&[(".github/workflows/ci.yml", CI_WORKFLOW_YAML)]);
    let remaining_steps = CI_WORKFLOW_YAML.replace("npm test", "ls");
    let tests = "jobs:\n  a:\n    steps:\n      - run: npm test\n";

    commit_files(
        &project,
        &[(".github/workflows/ci.yml", &remaining_steps), (".github/workflows/tests.yml", tests)],
    );
    assert_eq!(get_alert_kinds(&project), "");
}
