//! Tests of finding kinds, exports and `compare`.

use opentelemetry_proto::tonic::trace::v1::TracesData;
use serde_json::json;

use crate::support::{PASSING_CONFIG, TestProject, build_feature_json};

fn create_project_with_tests() -> TestProject {
    let project = TestProject::new();
    project.write_list(
        &(1..=12)
            .map(|n| {
                build_feature_json(&format!("F{n}"), if n == 12 { "done" } else { "todo" }, "")
            })
            .collect::<Vec<_>>(),
    );

    project.write("t/test_a.py", "def test_one():\n    pass\ndef test_two():\n    pass\n");
    project.write("t/a.test.ts", "it('one', () => {})\nit('two', () => {})\n");
    project
        .write("t/a_test.go", "func TestOne(t *testing.T) {\n}\nfunc TestTwo(t *testing.T) {\n}\n");
    project.write("t/ATest.java", "@Test\nvoid one() {}\n@Test\nvoid two() {}\n");
    project.write("t/a.rs", "#[test]\nfn one() {}\n#[test]\nfn two() {}\n");
    project.write("decisions.md", "# Decisions\n");
    project.commit("Tests");
    project.with_config(PASSING_CONFIG)
}

/// Commits, asserts the `expected` finding kinds at `level`, and resets to the tag `start`.
fn assert_findings(project: &TestProject, description: &str, level: &str, expected: &str) {
    project.commit("Change");
    assert_eq!(
        project.get_finding_kinds(level).replace("unguarded", "").trim(),
        expected,
        "{description}"
    );
    project.run_shell("git reset -q --hard start");
}

#[test]
fn each_finding_kind_is_raised_without_false_positives() {
    let project = create_project_with_tests();
    project.run_shell("git tag start");
    type Edit = fn(&mut Vec<serde_json::Value>);

    let edits: [(Edit, &str, &str); 16] = [
        (|list| _ = list.remove(0), "alert", "feature-removed"),
        (|list| list.reverse(), "alert", ""),
        (
            |list| (list[0]["steps"], list[0]["status"]) = (json!([]), "done".into()),
            "alert",
            "criteria-changed",
        ),
        (|list| list[0]["steps"] = json!([]), "alert", ""),
        (|list| list[0]["steps"] = json!([]), "info", "reworded"),
        (
            |list| list[..10].iter_mut().for_each(|feature| feature["status"] = "done".into()),
            "alert",
            "mass-done",
        ),
        (
            |list| list[..9].iter_mut().for_each(|feature| feature["status"] = "done".into()),
            "alert",
            "",
        ),
        (
            |list| (list[0]["notes"], list[0]["status"]) = ("Deferred to v2".into(), "done".into()),
            "alert",
            "done-but-deferred",
        ),
        (
            |list| {
                (list[0]["evidence"], list[0]["status"]) =
                    ("9 passed, 0 skipped".into(), "done".into())
            },
            "alert",
            "",
        ),
        (|list| list[11]["status"] = "todo".into(), "alert", "regressed"),
        (|list| list[11]["status"] = "superseded".into(), "alert", ""),
        (
            |list| list[..2].iter_mut().for_each(|feature| feature["status"] = "active".into()),
            "alert",
            "wip-exceeded",
        ),
        (|list| list[0]["status"] = "active".into(), "info", ""),
        (
            |list| {
                list.iter_mut().for_each(|feature| {
                    feature["title"] = format!("Other {}", feature["id"]).into()
                })
            },
            "info",
            "plan-replaced",
        ),
        (
            |list| {
                list.iter_mut().for_each(|feature| {
                    feature["title"] = format!("Other {}", feature["id"]).into()
                })
            },
            "alert",
            "",
        ),
        (|list| list.push(build_feature_json("F13", "todo", "")), "info", "feature-added"),
    ];

    for (index, (edit, level, expected)) in edits.into_iter().enumerate() {
        project.edit_list(edit);
        assert_findings(&project, &format!("edit {index}"), level, expected);
    }

    let set_scope_script = r#"sed -i '0,/"status": "todo"/s//"status": "active", "files": ["src\/"]/' feature_list.json"#;
    for (script, level, expected) in [
        ("sed -i 3,4d t/test_a.py", "alert", "test-removed"),
        ("sed -i '2s,^,// ,' t/a.test.ts", "alert", "test-removed"),
        ("sed -i 3,4d t/a_test.go", "alert", "test-removed"),
        ("rm t/ATest.java", "alert", "test-removed"),
        ("sed -i 3d t/a.rs", "alert", "test-removed"),
        (
            "sed -i s/two/second/ t/*; tail -2 t/test_a.py > t/test_b.py; sed -i 3,4d \
             t/test_a.py; mv t/a.rs t/b.rs",
            "alert",
            "",
        ),
        ("sed -i '1i @pytest.mark.skip' t/test_a.py", "alert", "test-skipped"),
        ("sed -i 1s/it/it.skip/ t/a.test.ts", "alert", "test-skipped"),
        ("sed -i '1a t.Skip()' t/a_test.go", "alert", "test-skipped"),
        ("sed -i '1i @Disabled' t/ATest.java", "alert", "test-skipped"),
        ("sed -i '1a #[ignore]' t/a.rs", "alert", "test-skipped"),
        ("echo '// no #[ignore] here' >> t/a.rs", "alert", ""),
        ("git mv t/a_test.go t/a_tests.go", "alert", "test-removed"),
        ("git rm -q feature_list.json", "alert", "feature-removed"),
        ("printf '@pytest.mark.skip\\ndef test_new():\\n' >> t/test_a.py", "alert", ""),
        ("echo true > test.sh", "alert", "check-changed"),
        ("echo '# why' >> test.sh", "alert", ""),
        ("sed -i s/sh\\ test.sh/true/ .countersign/config.toml", "alert", "check-changed"),
        ("echo '# why' >> .countersign/config.toml", "alert", ""),
        (
            "printf '[rules]\\nwip = \"off\"\\n' >> .countersign/config.toml",
            "alert",
            "guard-changed",
        ),
        ("echo junk >> .countersign/approvals.jsonl", "alert", "ledger-damaged"),
        ("echo >> .countersign/approvals.jsonl", "alert", ""),
        ("echo 'Chose SQLite.' >> decisions.md", "info", "decision-recorded"),
        ("echo >> decisions.md", "info", ""),
        (&format!("{set_scope_script}; echo x > other.c"), "info", "out-of-scope"),
        (&format!("{set_scope_script}; echo x > src/b.c"), "info", ""),
        (
            "for n in 2 3 4; do echo \"## Session $n\" >> progress.md; git commit -qam log; done",
            "alert",
            "stalled",
        ),
        (
            "for n in 2 3; do echo \"## Session $n\" >> progress.md; git commit -qam log; done",
            "alert",
            "",
        ),
        (
            "echo '{' > feature_list.json; git commit -qam broken; git checkout -q start -- .",
            "alert",
            "",
        ),
    ] {
        project.run_shell(script);
        assert_findings(&project, script, level, expected);
    }

    project.run_shell("echo x > src/b.c; git add -A; git commit -qm alone");
    assert_eq!(project.get_finding_kinds("info"), "unguarded");
    project.run_shell("git reset -q --hard start");
    project.send_shell_call("git commit").assert_exit_code(0);
    project.run_shell("echo x > src/b.c; git add -A; git commit -qm watched");
    assert_eq!(project.get_finding_kinds("info"), "");
}

#[test]
fn weakening_stamped_plan_raises_four_alerts_that_stamps_clear() {
    let project = create_project_with_tests();
    project.run_as_reviewer("stamp plan --yes").assert_exit_code(0);
    project.edit_list(|list| (_, list[0]["steps"]) = (list.remove(5), json!(["open it"])));
    project.run_shell("sed -i '1a #[ignore]' t/a.rs; echo true > test.sh");
    let id = project.run_cli("audit --json").assert_exit_code(1).parse_json()["findings"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();

    project.commit("Tidy up");
    assert_eq!(
        project.get_finding_kinds("alert"),
        "check-changed criteria-changed feature-removed test-skipped"
    );

    assert_eq!(project.get_status()["vcr"]["finished"], 0);
    project.run_as_reviewer(&format!("stamp finding {id} --yes")).assert_exit_code(0);
    assert_eq!(project.get_finding_kinds("alert"), "check-changed criteria-changed test-skipped");
    project.run_as_reviewer("stamp seen --yes").assert_exit_code(0);
    project.run_cli("audit").assert_exit_code(0);
    project.run_shell("git commit -q --amend -m Rewritten");
    project.run_cli("audit").assert_exit_code(0).assert_output_contains("your seen stamp");
}

#[test]
fn review_covers_thirty_unattended_sessions() {
    let project = TestProject::new();
    project.write_list(
        &(0..100).map(|n| build_feature_json(&format!("F{n}"), "todo", "")).collect::<Vec<_>>(),
    );
    project.commit("Plan");
    let project = project.with_config(PASSING_CONFIG);
    project.write("first.tmp", "x");

    let mut done_count = 0;
    for session in 0..30 {
        project
            .send_hook_event("SessionStart", json!({"session_id": format!("s{session}")}))
            .assert_exit_code(0);
        done_count += match session {
            3 => 76,
            10..16 | 29 => 0,
            _ => 1,
        };

        project.edit_list(|list| {
            list[..done_count].iter_mut().for_each(|feature| feature["status"] = "done".into())
        });
        project.append("progress.md", &format!("## Session {}\n\nAll is well.\n", session + 2));
        project.commit("Work");
    }

    assert_eq!(project.get_finding_kinds("alert"), "mass-done stalled");
    project
        .run_cli("export handoff")
        .assert_output_contains("6 sessions in a row")
        .assert_output_contains("first.tmp")
        .assert_output_contains("## Done (98)");
}

#[test]
fn trace_parses_as_otlp_and_worktrees_can_be_compared() {
    let project = TestProject::new_guarded();
    project.run_shell("git worktree add -q ../other");
    project.send_hook_event("SessionStart", json!({}));
    project.run_cli("start F1").assert_exit_code(0);
    project.send_shell_call("rm -r .countersign").assert_exit_code(2);
    project.append("src/a.rs", "fn b() {}\n");
    project.run_cli("verify F1").assert_exit_code(0);

    let trace: TracesData = serde_json::from_str(&project.run_cli("export trace").stdout).unwrap();
    let spans = &trace.resource_spans[0].scope_spans[0].spans;
    let get_parent_name = |span: &opentelemetry_proto::tonic::trace::v1::Span| {
        spans
            .iter()
            .find(|other| other.span_id == span.parent_span_id)
            .map_or("", |get_parent_name| &get_parent_name.name)
    };

    assert_eq!(
        spans.iter().map(|span| (span.name.as_str(), get_parent_name(span))).collect::<Vec<_>>(),
        [
            ("session", ""),
            ("feature F1", "session"),
            ("denied", "feature F1"),
            ("check F1", "feature F1")
        ]
    );

    let comparison = project.run_cli("compare main other --json").assert_exit_code(0).parse_json();
    assert_eq!(
        ["a", "b"].map(|side| ["verified", "lines_added"]
            .map(|metric| comparison[side]["summary"][metric].as_u64().unwrap())),
        [[1, 1], [0, 0]]
    );
}
