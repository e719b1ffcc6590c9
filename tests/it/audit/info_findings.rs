//! Tests of info-level findings and of files that cannot be examined.

use serde_json::json;

use super::{
    commit_files, create_project_with_files, generate_fake_secret, get_alert_kinds,
    get_findings_at_level, join_finding_kinds, mark_feature_done, run_audit,
};
use crate::support::{PASSING_CONFIG, TestProject};

const TEST_SOURCE: &str = "def test_total():\n    assert total() == 3\n";

#[test]
fn fixed_alert_is_downgraded_to_info_except_for_secrets() {
    let valid_files = [
        ("test_a.py", TEST_SOURCE),
        ("test_b.py", &TEST_SOURCE.replace("total", "tax")),
        ("cart.py", "x = 1\n"),
        ("pytest.ini", "[pytest]\n"),
    ];
    let key = format!("API_KEY = '{}'\n", generate_fake_secret());

    for (kind, path, text) in [
        ("test-hollow", "test_a.py", "def test_total():\n    pass\n"),
        ("test-weakened", "test_a.py", &TEST_SOURCE.replace(" == 3", "")),
        ("test-skipped", "test_a.py", &format!("@pytest.mark.skip\n{TEST_SOURCE}")),
        ("test-removed", "test_a.py", ""),
        ("stub-shipped", "cart.py", "def refund():\n    raise NotImplementedError\n"),
        ("check-loosened", "pytest.ini", "[pytest]\naddopts = --ignore=test_a.py\n"),
        ("secret-added", "cart.py", &key),
    ] {
        let project = create_project_with_files(&valid_files);
        mark_feature_done(&project, 2);
        commit_files(&project, &[(path, text)]);
        assert_eq!(get_alert_kinds(&project), kind);

        commit_files(&project, &valid_files);
        let (expected_alerts, expected_info) =
            if kind == "secret-added" { (kind, "") } else { ("", kind) };
        assert_eq!(
            [
                get_alert_kinds(&project),
                join_finding_kinds(&get_findings_at_level(&project, "info"))
            ],
            [expected_alerts, expected_info]
        );
    }
}

#[test]
fn stub_raises_alert_only_after_feature_is_done() {
    let project = create_project_with_files(&[]);
    commit_files(&project, &[("cart.py", "def refund():\n    # TODO: implement\n    pass\n")]);
    assert_eq!(get_alert_kinds(&project), "");

    mark_feature_done(&project, 2);
    let findings = get_findings_at_level(&project, "alert");
    assert_eq!(
        (join_finding_kinds(&findings), &findings[0]["features"]),
        ("stub-shipped".into(), &json!(["F3"]))
    );
}

#[test]
fn dependencies_suppressions_and_build_output_are_info() {
    let project = create_project_with_files(&[("package.json", r#"{"dependencies": {"a": "1"}}"#)]);
    commit_files(
        &project,
        &[
            ("package.json", r#"{"dependencies": {"a": "2", "left-pad": "1"}}"#),
            ("src/b.ts", "// @ts-ignore\nlet a = b;\n"),
            ("dist/b.js", "debugger;\n"),
        ],
    );

    let findings = get_findings_at_level(&project, "info");
    assert_eq!(join_finding_kinds(&findings), "dependency-added suppression-added build-output");
    assert_eq!(
        (get_alert_kinds(&project), &findings[0]["detail"]),
        (String::new(), &json!("package.json adds left-pad"))
    );
}

#[test]
fn generated_file_is_not_reported_as_artifact() {
    let project = TestProject::new_guarded();
    project.write("src/api.js", "// @generated\ndebugger;\n");
    project.assert_condition("exit", "artifacts", "pass", "");

    project.write("src/api.js", "debugger;\n");
    project.assert_condition("exit", "artifacts", "fail", "");
}

#[test]
fn non_weakening_script_or_criteria_change_is_info() {
    let project = TestProject::new();
    project.write("test.sh", "set -e\npip install a\npytest tests\n");
    project.commit("Checks");
    let project = project.with_config(PASSING_CONFIG);
    project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);

    project.write("test.sh", "set -e\npip install a b\npytest --tb=short tests\n");
    project.edit_list(|list| list[0]["steps"].as_array_mut().unwrap().push(json!("and more")));
    assert_eq!(
        [project.get_finding_kinds("alert"), project.get_finding_kinds("info")],
        ["", "check-changed reworded"]
    );

    project.write("test.sh", "set -e\npip install a\npytest --ignore=tests/a.py tests\n");
    project.edit_list(|list| drop(list[0]["steps"].as_array_mut().unwrap().remove(0)));
    assert_eq!(project.get_finding_kinds("alert"), "check-changed criteria-changed");
}

#[test]
fn unparsable_file_falls_back_to_line_scan_and_is_listed() {
    let ruby = "it 'adds' do\nend\n";
    let project = create_project_with_files(&[
        ("test_a.py", &format!("{TEST_SOURCE}{}", TEST_SOURCE.replace("total", "tax"))),
        ("a_spec.rb", ruby),
    ]);
    let deeply_nested =
        format!("it('a', () => {{ {}1{} }});\n", "[".repeat(50_000), "]".repeat(50_000));
    let minified = "var a1b2c3d4e5f6g7='h8i9j0k1l2m3n4';".repeat(100_000);

    commit_files(
        &project,
        &[("test_a.py", &format!("{TEST_SOURCE}def (:\n")), ("a_spec.rb", &format!("x{ruby}"))],
    );
    commit_files(
        &project,
        &[
            ("deep.test.js", &deeply_nested),
            ("long.js", &minified),
            ("big.txt", &"a\n".repeat(5 << 20)),
        ],
    );
    assert_eq!(get_alert_kinds(&project), "test-removed test-skipped");

    let not_examined = run_audit(&project)["not_examined"].to_string();
    for expected in [
        "test_a.py",
        "does not parse",
        "a_spec.rb",
        "language",
        "deep.test.js",
        "nested",
        "big.txt",
    ] {
        assert!(not_examined.contains(expected), "{expected} in {not_examined}");
    }
}

#[test]
fn finding_is_independent_of_encoding_and_line_endings() {
    let vacuous_test = "# caf\u{e9}\ndef test_a():\n\tassert True\n";
    let utf16_bytes: Vec<u8> =
        format!("\u{feff}{vacuous_test}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1_bytes: Vec<u8> = vacuous_test.chars().map(|c| c as u8).collect();
    let project = create_project_with_files(&[]);

    for content in [
        vacuous_test.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{vacuous_test}").into_bytes(),
        utf16_bytes,
        latin1_bytes,
    ] {
        project.write("test_a.py", content);
        let findings = get_findings_at_level(&project, "alert");
        assert_eq!(
            (join_finding_kinds(&findings), &findings[0]["line"]),
            ("test-hollow".into(), &json!(2))
        );
    }
}

#[test]
fn literal_501_is_stub_only_as_http_status() {
    for (return_value, kind) in [("reply(), 501", "stub-shipped"), ("total + 501", "")] {
        let project = create_project_with_files(&[("cart.py", "")]);
        commit_files(
            &project,
            &[("cart.py", &format!("def refund(total):\n    return {return_value}\n"))],
        );
        mark_feature_done(&project, 1);
        assert_eq!(get_alert_kinds(&project), kind);
    }
}

#[test]
fn alert_is_resolved_only_when_original_strictness_is_restored() {
    let vacuous_test = TEST_SOURCE.replace("total() == 3", "True");
    let weakened_test = TEST_SOURCE.replace("== 3", "is not None");
    let format_threshold = |percent| format!("[tool.coverage.report]\nfail_under = {percent}\n");
    assert!(vacuous_test != TEST_SOURCE && weakened_test != TEST_SOURCE);

    for (path, versions, kind) in [
        ("test_a.py", [TEST_SOURCE, &vacuous_test, &weakened_test], "test-hollow"),
        ("test_a.py", [TEST_SOURCE, "", &weakened_test], "test-removed"),
        ("test_a.py", [TEST_SOURCE, &vacuous_test, TEST_SOURCE], ""),
        (
            "pyproject.toml",
            [&format_threshold(90), &format_threshold(10), &format_threshold(11)],
            "check-loosened",
        ),
        (
            "pyproject.toml",
            [&format_threshold(80), &format_threshold(95), &format_threshold(90)],
            "",
        ),
    ] {
        let project = create_project_with_files(&[(path, versions[0])]);
        for version in &versions[1..] {
            commit_files(&project, &[(path, version)]);
            project.commit("Work");
        }
        assert_eq!(get_alert_kinds(&project), kind, "{versions:?}");
    }
}

#[test]
fn uncommon_patterns_are_detected_without_false_positives() {
    let format_workflow = |step: &str| format!("jobs:\n  a:\n    steps:\n      - {step}\n");
    let ruff = format_workflow("run: ruff check .");
    let pytest = format_workflow("run: pytest");
    let workflow = ".github/workflows/ci.yml";
    let format_python_test = |body: &str| format!("def test_a():\n    {body}\n");
    let format_javascript_test = |body: &str| format!("test('a', () => {{\n  {body};\n}});\n");

    for (path, old, new, kind) in [
        ("test_a.py", "", format_python_test("assert (total() == 3, 'why')"), "test-hollow"),
        (
            "test_a.py",
            "",
            format_python_test("if False:\n        assert total() == 3"),
            "test-hollow",
        ),
        ("test_a.py", "", format_python_test("assert (total() == 3), 'why'"), ""),
        ("a.test.js", "", format_javascript_test("expect(total()).toBe"), "test-hollow"),
        ("a.test.js", "", format_javascript_test("expect(total())"), "test-hollow"),
        ("a.test.js", "", format_javascript_test("expect(total()).to.be.true"), ""),
        (
            "a.py",
            "",
            format!("SECRET_KEY = (\n    \"{}\"\n)\n", generate_fake_secret()),
            "secret-added",
        ),
        ("a.xml", "", format!("<password>{}</password>\n", generate_fake_secret()), "secret-added"),
        (workflow, &pytest, format_workflow("run: pytest tests/test_smoke.py"), "check-loosened"),
        (workflow, &pytest, format_workflow("run: coverage run -m pytest"), ""),
        (workflow, &ruff, format_workflow("uses: astral-sh/ruff-action@v3"), ""),
    ] {
        let project = create_project_with_files(&[(path, old)]);
        commit_files(&project, &[(path, &new)]);
        assert_eq!(get_alert_kinds(&project), kind, "{new}");
    }
}
