//! The CI gate, its pull request summary, and the allowed_signers file that both trust.

use crate::support::{LEDGER_FILE, PASSING_CONFIG, TestProject};

const SIGNERS_FILE: &str = ".countersign/signers";
const SECOND_PERSON_CONFIG: &str = "[review]\nsecond_person = true\n";

/// Creates a project on `main` whose only signer is the commit author, `a@example.org`.
fn create_project(extra_config: &str) -> TestProject {
    let project = TestProject::new();
    project.run_shell("git config user.email a@example.org");
    project.with_config(&format!("{PASSING_CONFIG}{extra_config}"))
}

/// Finishes F1 on the new branch `work`, and stamps the feature and the session.
fn approve_branch(project: &TestProject) {
    project.run_shell("git checkout -qb work; echo 'fn b() {}' >> src/a.rs; countersign verify F1");
    project.append("progress.md", "\n## Session 2\n\nFinished F1.\n");
    project.commit("Work");
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);
    project.run_as_reviewer("stamp session --override Fine --yes").assert_exit_code(0);
    project.commit("Stamp");
}

/// Commits, on `main`, a signers file in which `prefix` precedes the key. Returns to `work`.
fn set_base_signer(project: &TestProject, prefix: &str) {
    let signers = project.read(SIGNERS_FILE);
    let key = &signers[signers.find("ssh-ed25519").unwrap()..];
    project.run_shell("git checkout -q main");
    project.write(SIGNERS_FILE, format!("{prefix} {key}"));
    project.commit("Change the signer");
    project.run_shell("git checkout -q work");
}

/// Clones `project` for a user who trusts no key.
fn clone_for_ci(project: &TestProject) -> TestProject {
    project.run_shell("git clone -q . ../ci");
    project.create_sibling("ci", "ci-home")
}

#[test]
fn the_summary_trusts_the_signers_of_the_base() {
    let project = create_project("");
    approve_branch(&project);
    let clone = clone_for_ci(&project);

    clone.run_cli("gate --base origin/main").assert_exit_code(0);
    let summary = clone
        .run_cli("export pr --base origin/main")
        .assert_exit_code(0)
        .assert_output_contains("): open.");
    let summary = summary
        .assert_output_contains("2 commits")
        .assert_output_contains("tree: approved")
        .assert_output_contains("| approved |")
        .stdout;
    assert!(!summary.contains("ledger-damaged") && !summary.contains("untrusted"), "{summary}");
    clone
        .run_cli("export pr --base missing")
        .assert_exit_code(2)
        .assert_output_contains("not in this clone");
}

#[test]
fn the_summary_distrusts_a_signer_that_the_branch_adds() {
    let project = create_project("");
    let intruder = project.create_sibling("My Project", "other-home");
    intruder.run_shell("git checkout -qb keys");
    intruder.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    approve_branch(&intruder);
    assert_eq!(project.read(SIGNERS_FILE).lines().count(), 2);

    // The intruder's own store trusts the key.
    intruder.run_cli("gate --base main").assert_exit_code(1);
    let summary = intruder
        .run_cli("export pr --base main")
        .assert_exit_code(0)
        .assert_output_contains("): closed.");
    let summary =
        summary.assert_output_contains("untrusted key").assert_output_contains("tree: none").stdout;
    assert!(!summary.contains("| approved |") && summary.lines().count() <= 40, "{summary}");
}

#[test]
fn second_person_excludes_the_author_under_any_principal() {
    let project = create_project(SECOND_PERSON_CONFIG);
    approve_branch(&project);

    for principals in [
        "*@example.org",
        "?@*",
        "\"a@example.org\"",
        "b@example.org,a@example.org",
        "!b@example.org,*",
        "A@EXAMPLE.ORG",
    ] {
        set_base_signer(&project, principals);
        project
            .run_cli("gate --base main")
            .assert_exit_code(1)
            .assert_output_contains("second_person");
        project
            .run_cli("export pr --base main")
            .assert_output_contains("): closed.")
            .assert_output_contains("tree: none");
    }
}

#[test]
fn renaming_a_principal_invalidates_only_unmerged_records() {
    let project = create_project("");
    approve_branch(&project);
    set_base_signer(&project, "b@example.org");
    project
        .run_cli("gate --base main")
        .assert_exit_code(1)
        .assert_output_contains("is signed as a@example.org");

    project.run_shell("git checkout -q main; git merge -q --no-edit work");
    project.run_cli("gate --base main").assert_exit_code(0);
}

#[test]
#[ignore = "needs ssh-keygen and jq"]
fn the_gate_reads_signers_as_ssh_keygen_does() {
    let project = create_project("");
    approve_branch(&project);
    let verify = format!(
        "git show main:{SIGNERS_FILE} > ../signers; record=$(head -n 1 {LEDGER_FILE})
         jq -j .signature <<< \"$record\" > ../signature
         jq -cjS 'del(.signature)' <<< \"$record\" |
           ssh-keygen -Y verify -f ../signers -I a@example.org -n countersign -s ../signature"
    );

    for (prefix, expected) in [
        ("a@example.org", true),
        ("  a@example.org\t", true),
        ("*@example.org", true),
        ("b,?@example.*", true),
        (r#""a@example.org""#, true),
        (r#""B C,a@example.org""#, true),
        (r#"a@"example.org""#, true),
        ("!b@example.org,*", true),
        (r#"* namespaces="a b,countersign""#, true),
        (r#"* ,namespaces="\",countersign""#, true),
        (r#"* valid-after="20200101UTC",VALID-BEFORE="29990101000000utc""#, true),
        (r#"* valid-before="299901010000z""#, true),
        ("b@example.org", false),
        ("A@example.org", false),
        ("*,!a@example.org", false),
        ("!a@example.org,*", false),
        ("!b@example.org", false),
        (r#""b, a@example.org""#, false),
        (r#""a@example.org"#, false),
        ("b a@example.org", false),
        ("#a@example.org", false),
        ("* cert-authority", false),
        ("* namespaces=countersign", false),
        (r#"* namespaces="countersign","#, false),
        (r#"* namespaces="countersign",namespaces="countersign""#, false),
        (r#"* namespaces="countersign" valid-after="20200101""#, false),
        (r#"* valid-before="20200101UTC""#, false),
        (r#"* valid-before="29990101ZZ""#, false),
        (r#"* valid-after="19700101Z""#, false),
    ] {
        set_base_signer(&project, prefix);
        assert_eq!(project.try_run_shell(&verify).exit_code == 0, expected, "ssh-keygen: {prefix}");
        assert_eq!(project.run_cli("gate --base main").exit_code == 0, expected, "gate: {prefix}");
    }
}

#[test]
fn the_action_finds_the_base_of_each_event() {
    let project = create_project("");
    project.run_shell("git tag previous; git commit -q --allow-empty -m Later");
    approve_branch(&project);
    let clone = clone_for_ci(&project);
    let run_action = |variables: &str| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/gate.sh");
        clone.try_run_shell(&format!(
            ": > ../summary; GITHUB_STEP_SUMMARY=../summary {variables} '{script}' ''"
        ))
    };

    for (variables, expected_base) in [
        ("GITHUB_BASE_REF=main PUSH_BEFORE=previous", "origin/main"),
        ("MERGE_GROUP_BASE=previous", "previous"),
        ("GITHUB_REF=refs/heads/main PUSH_BEFORE=previous", "previous"),
        ("GITHUB_REF=refs/heads/work PUSH_BEFORE=previous", "origin/main"),
    ] {
        let headline = format!("Gate against {expected_base} (");
        run_action(&format!("DEFAULT_BRANCH=main {variables}"))
            .assert_exit_code(0)
            .assert_output_contains(&headline);
        assert!(clone.read("../summary").starts_with(&headline), "{variables}");
    }
    run_action("").assert_exit_code(2).assert_output_contains("no base revision");
}

#[test]
fn a_stamp_is_signed_under_a_name_that_its_principals_match() {
    let project = create_project("");
    let signers =
        project.read(SIGNERS_FILE).replace("a@example.org", "!b@example.org,?@example.org");
    project.write(SIGNERS_FILE, signers);
    project.commit("List the key under a pattern");
    approve_branch(&project);

    assert!(project.read(LEDGER_FILE).contains(r#""signer":"a@example.org""#));
    project.run_cli("gate --base main").assert_exit_code(0);
}
