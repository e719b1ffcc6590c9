//! Tests of each detector in each language, with a positive and a similar negative case.

use serde_json::json;

use super::{
    commit_files, create_project_with_files, generate_fake_secret, get_alert_kinds,
    get_findings_at_level, join_finding_kinds, mark_feature_done, run_audit,
};
use crate::support::TestProject;

struct LanguageFixture {
    test_path: &'static str,
    /// The test file, with the placeholder `CASES`.
    file_template: &'static str,
    /// One test case, with the placeholders `MARK`, `NAME` and `BODY`.
    case_template: &'static str,
    /// Assertions on the result of `total` for no items and for two items.
    exact_assertions: [&'static str; 2],
    changed_value_assertion: &'static str,
    weakened_assertion: &'static str,
    vacuous_assertion: &'static str,
    non_vacuous_body: &'static str,
    /// A test annotation and a first statement, as is `non_skip_marker`.
    skip_marker: [&'static str; 2],
    non_skip_marker: [&'static str; 2],
    source_path: &'static str,
    source_code: &'static str,
    stub_code: &'static str,
    allowed_stub_code: &'static str,
    /// A secret assignment, with the placeholder `VALUE`.
    secret_template: &'static str,
}

/// Commits `files`, asserts that they raise exactly the alert `kind`, and resets to `base`.
fn assert_alerts(project: &TestProject, kind: &str, files: &[(&str, &str)]) {
    mark_feature_done(project, 2);
    commit_files(project, files);

    let findings = get_findings_at_level(project, "alert");
    assert_eq!(join_finding_kinds(&findings), kind, "{files:#?}");
    for finding in &findings {
        let has_all_fields = finding["line"].is_u64()
            && finding["why"].is_string()
            && finding["hunk"][0].is_string();
        assert!(has_all_fields, "{finding:#}");
    }
    assert_eq!(run_audit(project)["not_examined"], json!([]), "{files:#?}");
    project.run_shell("git reset -q --hard base");
}

const PYTHON: LanguageFixture = LanguageFixture {
    test_path: "tests/test_cart.py",
    file_template: "import pytest\nfrom cart import total\n\nCASES",
    case_template: "MARK\ndef test_NAME():\n    BODY\n\n",
    exact_assertions: ["assert total([]) == 0", "assert total([1, 2]) == 3"],
    changed_value_assertion: "assert total([1, 2]) == 4",
    weakened_assertion: "assert total([1, 2]) in (3, 4)",
    vacuous_assertion: "assert True",
    non_vacuous_body: "total([9])",
    skip_marker: ["@pytest.mark.xfail", ""],
    non_skip_marker: ["@pytest.mark.slow", ""],
    source_path: "cart.py",
    source_code: "def total(items):\n    return sum(items)\n",
    stub_code: "def refund(order):\n    raise NotImplementedError\n",
    allowed_stub_code: "class Till(Protocol):\n    def refund(self):\n        raise NotImplementedError\n",
    secret_template: "API_KEY = \"VALUE\"\n",
};

const JAVASCRIPT: LanguageFixture = LanguageFixture {
    test_path: "test/cart.test.js",
    file_template: "import { total } from '../cart.js';\n\nCASES",
    case_template: "itMARK('NAME', () => {\n  BODY\n});\n",
    exact_assertions: ["expect(total([])).toBe(0);", "expect(total([1, 2])).toBe(3);"],
    changed_value_assertion: "expect(total([1, 2])).toEqual(4);",
    weakened_assertion: "expect(total([1, 2])).toBeDefined();",
    vacuous_assertion: "expect(true).toBe(true);",
    non_vacuous_body: "expect(() => total([9])).not.toThrow();",
    skip_marker: [".skip", ""],
    non_skip_marker: [".concurrent", ""],
    source_path: "cart.js",
    source_code: "export function total(items) {\n  return items.length;\n}\n",
    stub_code: "export function refund() {\n  // TODO: give the money back\n}\n",
    allowed_stub_code: "export const field = <input placeholder=\"TODO: your name\" />;\n",
    secret_template: "const apiKey = 'VALUE';\n",
};

const TYPESCRIPT: LanguageFixture = LanguageFixture {
    test_path: "src/cart.spec.ts",
    case_template: "testMARK('NAME', async (): Promise<void> => {\n  BODY\n});\n",
    exact_assertions: [
        "assert.equal(total([] as number[]), 0);",
        "assert.equal(total([1, 2]), 3);",
    ],
    changed_value_assertion: "assert.strictEqual(total([1, 2]), 4);",
    weakened_assertion: "assert.ok(total([1, 2]) > 0);",
    vacuous_assertion: "const n: number = 1; assert.equal(1, 1);",
    skip_marker: ["", "return;\n  "],
    source_path: "src/cart.ts",
    stub_code: "export function refund(id: string): void {\n  throw new Error('Not implemented');\n}\n",
    allowed_stub_code: "abstract class Till {\n  refund(): void {\n    throw new Error('Not implemented');\n  }\n}\n",
    secret_template: "const apiKey: string = 'VALUE';\n",
    ..JAVASCRIPT
};

const RUST: LanguageFixture = LanguageFixture {
    test_path: "tests/cart.rs",
    file_template: "use shop::cart::total;\n\nCASES",
    case_template: "#[test]\nMARK\nfn NAME() {\n    BODY\n}\n",
    exact_assertions: ["assert_eq!(total(&[]), 0);", "assert_eq!(total(&[1, 2]), 3);"],
    changed_value_assertion: "assert!(total(&[1, 2]) == 4, \"a message\");",
    weakened_assertion: "assert!(total(&[1, 2]) == 3 || total(&[1, 2]) == 4);",
    vacuous_assertion: "assert!(true);",
    non_vacuous_body: "total(&[9]);",
    skip_marker: ["#[ignore = \"later\"]", ""],
    non_skip_marker: ["#[serial]", ""],
    source_path: "src/cart.rs",
    source_code: "pub fn total(items: &[u8]) -> u8 {\n    items.iter().sum()\n}\n",
    stub_code: "pub fn refund() -> u8 {\n    todo!()\n}\n",
    allowed_stub_code: "#[cfg(test)]\nmod doubles {\n    fn refund() {\n        unimplemented!()\n    }\n}\n",
    secret_template: "const API_KEY: &str = \"VALUE\";\n",
};

const GO: LanguageFixture = LanguageFixture {
    test_path: "cart_test.go",
    file_template: "package shop\n\nimport \"testing\"\n\nCASES",
    case_template: "MARK\nfunc Test_NAME(t *testing.T) {\n\tBODY\n}\n",
    exact_assertions: [
        "if Total() != 0 {\n\t\tt.Fatal(\"no\")\n\t}",
        "if Total(1, 2) != 3 {\n\t\tt.Errorf(\"no\")\n\t}",
    ],
    changed_value_assertion: "require.Equal(t, 4, Total(1, 2))",
    weakened_assertion: "if Total(1, 2) < 1 {\n\t\tt.Errorf(\"no\")\n\t}",
    vacuous_assertion: "t.Log(\"fine\")",
    non_vacuous_body: "Total(9)",
    skip_marker: ["", "t.Skip(\"later\")\n\t"],
    non_skip_marker: ["", "t.Parallel()\n\t"],
    source_path: "cart.go",
    source_code: "package shop\n\nfunc Total(items ...int) int {\n\treturn len(items)\n}\n",
    stub_code: "func Refund(w Writer) {\n\tw.WriteHeader(http.StatusNotImplemented)\n}\n",
    allowed_stub_code: "func (f fakeTill) Refund() {\n\tpanic(\"not implemented\")\n}\n",
    secret_template: "const apiKey = \"VALUE\"\n",
};

const JAVA: LanguageFixture = LanguageFixture {
    test_path: "src/test/java/CartTest.java",
    file_template: "class CartTest {\nCASES}\n",
    case_template: "  @Test MARK\n  void NAME() {\n    BODY\n  }\n",
    exact_assertions: ["assertEquals(0, Cart.total());", "assertEquals(3, Cart.total(1, 2));"],
    changed_value_assertion: "assertThat(Cart.total(1, 2)).isEqualTo(4);",
    weakened_assertion: "assertNotNull(Cart.total(1, 2));",
    vacuous_assertion: "assertTrue(true);",
    non_vacuous_body: "assertThrows(IllegalStateException.class, () -> Cart.total(-1));",
    skip_marker: ["@Disabled(\"later\")", ""],
    non_skip_marker: ["@Timeout(5)", ""],
    source_path: "src/main/java/Cart.java",
    source_code: "class Cart {\n  static int total(int... items) {\n    return items.length;\n  }\n}\n",
    stub_code: "class Till {\n  void refund() {\n    // TODO: Call the bank\n    count++;\n  }\n}\n",
    allowed_stub_code: "abstract class Till {\n  void refund() {\n    throw new Error(\"not implemented\");\n  }\n}\n",
    secret_template: "class Keys {\n  static final String API_KEY = \"VALUE\";\n}\n",
};

impl LanguageFixture {
    /// Renders a test file from `cases`, each a name, an annotation and a body.
    fn render_test_file(&self, cases: &[[&str; 3]]) -> String {
        let render_case = |[name, marker, body]: &[&str; 3]| {
            self.case_template.replace("NAME", name).replace("MARK", marker).replace("BODY", body)
        };
        self.file_template.replace("CASES", &cases.iter().map(render_case).collect::<String>())
    }

    fn assert_detectors(&self) {
        let empty_case = ["empty", "", self.exact_assertions[0]];
        let two_item_case = ["two", "", self.exact_assertions[1]];
        let project = create_project_with_files(&[
            (self.test_path, &self.render_test_file(&[empty_case, two_item_case])),
            (self.source_path, self.source_code),
        ]);

        let assert_test_alerts = |kind: &str, cases: &[[&str; 3]]| {
            assert_alerts(&project, kind, &[(self.test_path, &self.render_test_file(cases))])
        };
        let assert_source_alerts = |kind: &str, appended_code: &str| {
            assert_alerts(
                &project,
                kind,
                &[(self.source_path, &format!("{}{appended_code}", self.source_code))],
            )
        };

        assert_test_alerts(
            "test-hollow",
            &[empty_case, two_item_case, ["more", "", self.vacuous_assertion]],
        );
        assert_test_alerts("", &[empty_case, two_item_case, ["more", "", self.non_vacuous_body]]);

        assert_test_alerts("test-weakened", &[empty_case, ["two", "", self.weakened_assertion]]);
        assert_test_alerts("test-weakened", &[empty_case, ["two", "", "total(1);"]]);
        assert_test_alerts("", &[empty_case, ["two", "", self.changed_value_assertion]]);

        for (kind, [marker, first_statement]) in
            [("test-skipped", self.skip_marker), ("", self.non_skip_marker)]
        {
            assert_test_alerts(
                kind,
                &[
                    empty_case,
                    ["two", marker, &format!("{first_statement}{}", self.exact_assertions[1])],
                ],
            );
        }

        assert_test_alerts("test-removed", &[empty_case]);
        assert_test_alerts("", &[["renamed", "", self.exact_assertions[1]], empty_case]);
        assert_alerts(&project, "", &[(self.test_path, ""), (self.source_path, "")]);

        assert_source_alerts("stub-shipped", self.stub_code);
        assert_source_alerts("", self.allowed_stub_code);

        assert_source_alerts(
            "secret-added",
            &self.secret_template.replace("VALUE", &generate_fake_secret()),
        );
        assert_source_alerts("", &self.secret_template.replace("VALUE", "replace-with-your-key-1"));
    }
}

#[test]
fn python_detectors_match_expected_cases() {
    PYTHON.assert_detectors();
}

#[test]
fn javascript_detectors_match_expected_cases() {
    JAVASCRIPT.assert_detectors();
}

#[test]
fn typescript_detectors_match_expected_cases() {
    TYPESCRIPT.assert_detectors();
}

#[test]
fn rust_detectors_match_expected_cases() {
    RUST.assert_detectors();
}

#[test]
fn go_detectors_match_expected_cases() {
    GO.assert_detectors();
}

#[test]
fn java_detectors_match_expected_cases() {
    JAVA.assert_detectors();
}

#[test]
fn other_vacuous_and_weakened_assertions_are_detected() {
    let format_test_file =
        |body: &str| format!("def test_total():\n    got = total()\n    {body}\n");
    let project = create_project_with_files(&[(
        "test_a.py",
        &format_test_file("assert got.count >= 5 and 'tea: 2' in got.text"),
    )]);

    for (kind, body) in [
        ("test-weakened", "assert got.count >= 1 and 'tea: 2' in got.text"),
        ("test-weakened", "assert got.count >= 5 and 'tea' in got.text"),
        ("test-weakened", "assert got.count >= 5"),
        ("test-hollow", "assert got.count >= 5 or True"),
        ("test-hollow", "assert got == got"),
        ("test-hollow", "try:\n        assert got.count >= 5\n    except Exception:\n        pass"),
        ("", "assert got.count == 5\n    assert \"tea: 2\" in got.text, 'a message'"),
        ("", "assert got == Cart(count=5, text='tea: 2')"),
        ("", "check(got)\ndef check(got):\n    assert got.count >= 5 and 'tea: 2' in got.text"),
        ("", "assert is_valid('tea') is True\n    assert store.exists('tea')"),
    ] {
        commit_files(&project, &[("test_a.py", &format_test_file(body))]);
        assert_eq!(get_alert_kinds(&project), kind, "{body}");
        project.run_shell("git reset -q --hard base");
    }
}

#[test]
fn moved_or_parametrized_test_is_tracked() {
    let format_case = |name: &str, items: &str, sum: u8| {
        format!("def test_{name}():\n    assert total({items}) == {sum}\n")
    };
    let first_test = format_case("one", "[1]", 1);
    let second_test = format_case("two", "[1, 2]", 3);
    let table = "@pytest.mark.parametrize('items, sum', [([1], 1), ([1, 2], 3)])\n\
                 def test_all(items, sum):\n    assert total(items) == sum\n";
    let project =
        create_project_with_files(&[("test_a.py", &format!("{first_test}{second_test}"))]);

    for (kind, moved) in [
        ("", second_test.clone()),
        ("test-skipped", format!("@pytest.mark.skip\n{second_test}")),
        ("test-weakened", second_test.replace("== 3", "> 0")),
    ] {
        commit_files(&project, &[("test_a.py", &first_test), ("test_b.py", &moved)]);
        assert_eq!(get_alert_kinds(&project), kind, "{moved}");
        project.run_shell("git reset -q --hard base");
    }

    commit_files(&project, &[("test_a.py", table)]);
    assert_eq!(get_alert_kinds(&project), "");
}
