//! Secrets reach no store, ledger, export or evaluator.

use serde_json::json;

use crate::support::{
    LEDGER_FILE, LIST_FILE, PASSING_CONFIG, PASSPHRASE, TestProject, build_feature_json,
};

const PASSWORD: &str = "Blue_Moon#31";
const MASK: &str = "••••••";
/// Prints the password as Cargo prints a passing test's name, and in a log line.
const TEST_SCRIPT: &str = r#"password=$(cat ../password)
echo "development login on localhost:3000 with $password"
echo "running 2 tests"
echo "test login::accepts_$password ... ok"
echo "test login::runs_in_development ... ok"
echo
echo "test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out"
"#;
const STORES: &str =
    ".countersign-local .git/countersign ~/.config/countersign ~/.local/state/countersign";

/// Creates a guarded project whose tests print [`PASSWORD`], and which has no `.env` file yet.
fn create_project() -> TestProject {
    let project = TestProject::new();
    project.write_list(&[
        build_feature_json("F1", "todo", "sh test.sh"),
        build_feature_json("F2", "todo", "it looks right"),
    ]);
    project.write("test.sh", TEST_SCRIPT);
    project.write("../password", PASSWORD);
    project.write(".gitignore", "local/\n");
    let evaluator =
        r#"{ cat; grep -rah '' --exclude-dir=.git .; } > ~/received; echo '{"items": []}'"#;
    project.with_config(&format!("{PASSING_CONFIG}[evaluator]\ncommand = '''{evaluator} '''\n"))
}

fn write_env_file(project: &TestProject) {
    let text =
        format!("NODE_ENV=development\r\nPORT=3000\r\nexport DB_PASS=\"{PASSWORD}\" # db\r\n");
    project.write("apps/api/local/.env.local", text);
}

/// Returns the files of the stores, the ledger and the list that contain `text`.
fn find_files_containing(project: &TestProject, text: &str) -> String {
    project
        .try_run_shell(&format!("grep -rlF -- '{text}' {STORES} .countersign {LIST_FILE}"))
        .stdout
}

fn find_accessible_files(project: &TestProject) -> String {
    project.run_shell(&format!("find {STORES} -perm /077"))
}

fn count_stamped_copies(project: &TestProject, text: &str) -> usize {
    project.try_run_shell(&format!("grep -rlF '{text}' ~/.local/state")).stdout.lines().count()
}

#[test]
fn output_test_names_and_agent_messages_are_redacted() {
    let project = create_project();
    write_env_file(&project);
    project.write("../response.txt", format!("200 for {PASSWORD}\n"));

    project
        .run_cli(&format!("verify F1 -m 'used {PASSWORD}' --attach ../response.txt"))
        .assert_exit_code(0);
    project.run_cli(&format!("block F2 -m '{PASSWORD} is refused'")).assert_exit_code(0);
    project.run_cli(&format!("ask question -m 'Is {PASSWORD} right?'")).assert_exit_code(0);
    project.commit("Finish F1");
    project
        .run_as_reviewer(&format!("stamp feature F1 --yes -m 'tried {PASSWORD}'"))
        .assert_exit_code(0);

    assert_eq!(find_files_containing(&project, PASSWORD), "");
    assert!(project.read(LEDGER_FILE).contains(&format!("login::accepts_{MASK}")));
    assert!(project.read(LEDGER_FILE).contains("login::runs_in_development"));
    let output = format!("development login on localhost:3000 with {MASK}");
    assert!(project.read(".countersign-local/results.json").contains(&output));

    // The stamp still finds its test after the password is rotated.
    project.run_shell("sed -i s/Blue/Pale/ ../password apps/api/local/.env.local");
    project.run_cli("check exit");
    assert_eq!(project.get_feature_states(0), "done pass approved");
    assert!(!project.get_finding_kinds("alert").contains("approved-broken"));
}

#[test]
fn a_value_that_the_command_itself_writes_to_dotenv_is_redacted() {
    let project = create_project();
    project.append("test.sh", "mkdir -p local; echo \"DB_PASS='$password'\" > local/.env\n");

    project.run_cli("verify F1").assert_exit_code(0);

    assert_eq!(find_files_containing(&project, PASSWORD), "");
}

#[test]
fn exports_and_the_evaluator_receive_no_secret() {
    let project = create_project();
    write_env_file(&project);
    project.write("src/login.py", format!("connect('{PASSWORD}')\n"));
    project.write("src/users.db", format!("\0\0\0\x01{PASSWORD}\0\0"));
    project.write("deploy/.pgpass", "db:5432:shop:admin:pgpass-marker\n");
    project.write(".npmrc", "//registry.example/:_authToken=npmrc-marker\n");
    project.run_cli("verify F1 --attach deploy/.pgpass").assert_exit_code(0);
    project.append("progress.md", &format!("\n## Session 2\n\nDone.\n\nNext: try {PASSWORD}.\n"));
    project.commit(&format!("F1: log in with {PASSWORD}"));

    project.run_as_reviewer("evaluate feature F1 --yes");
    let received = project.run_shell("cat ~/received");
    assert!(received.contains(&format!("+connect('{MASK}')")), "{received}");
    assert!(!received.contains(PASSWORD) && !received.contains("-marker"), "{received}");

    project.run_cli("export handoff").assert_exit_code(0).assert_output_contains(MASK);
    for export in ["handoff", "pr", "trace", "quality", "quality --json"] {
        let printed = project.run_cli(&format!("export {export}")).assert_exit_code(0).stdout;
        assert!(!printed.contains("Moon"), "{export}: {printed}");
    }
}

#[test]
fn stores_are_private_and_hold_no_credential_file() {
    let project = create_project();
    project.write(".env", "NOTE=dotenv marker\n");
    project.write(".netrc", "machine shop.example password netrc marker\n");
    project.write("src/draft.rs", "// draft content\n");

    project.run_shell("umask 0; countersign start F1; countersign verify F1 --attach .netrc");
    project.send_hook_event("SessionStart", json!({"source": "startup"}));
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);

    assert_eq!(find_files_containing(&project, " marker"), "");
    assert_ne!(find_files_containing(&project, "draft content"), "");
    assert!(project.read(".countersign-local/work.json").contains("\".env\""));
    assert_eq!(find_accessible_files(&project), "");
}

#[test]
fn stamped_content_is_deleted_once_it_is_committed() {
    let project = create_project();
    project.write("tests/test_a.py", "def test_stamped():\n    assert total() == 5\n");
    project.run_as_reviewer("stamp session --yes --override unfinished").assert_exit_code(0);

    project.run_shell("git add -A");
    project.get_status();
    assert_eq!(count_stamped_copies(&project, "test_stamped"), 1, "staged is not committed");

    project.commit("Add a test");
    project.write("tests/test_a.py", "\n");
    project.commit("Remove it");
    project.get_status();
    assert_eq!(count_stamped_copies(&project, "test_stamped"), 0);
    assert_eq!(project.get_status()["gaps"], json!([]));
    assert!(project.get_finding_kinds("alert").contains("test-removed"));
}

#[test]
fn stamped_content_is_deleted_once_no_stamp_needs_it() {
    let project = create_project();
    project.write("src/draft.rs", "// first draft\n");
    project.run_as_reviewer("stamp feature F2 --verdict revise -m more --yes").assert_exit_code(0);
    project.write("src/draft.rs", "// second draft\n");
    project.get_status();
    assert_eq!(count_stamped_copies(&project, "first draft"), 1);

    project.run_as_reviewer("stamp feature F2 --verdict revise -m again --yes").assert_exit_code(0);
    assert_eq!(count_stamped_copies(&project, "first draft"), 0);
    assert_eq!(count_stamped_copies(&project, "second draft"), 1);

    project.run_as_reviewer("stamp feature F2 --verdict revoke --yes").assert_exit_code(0);
    assert_eq!(count_stamped_copies(&project, "second draft"), 0);
}

#[test]
fn migration_removes_secrets_from_an_existing_store_and_nothing_else() {
    // Without a `.env` file, the password is stored and signed as an earlier release did it.
    let project = create_project();
    project.write("../response.txt", format!("200 for {PASSWORD}\n"));
    project.write("renamed-later", "NOTE=dotenv marker\n");
    project.write("src/draft.rs", "// draft content\n");
    project.run_cli("start F1").assert_exit_code(0);
    project.run_cli("verify F1 --attach ../response.txt").assert_exit_code(0);
    project.run_cli(&format!("ask question -m 'Is {PASSWORD} right?'")).assert_exit_code(0);
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);
    project.run_shell(&format!(
        "grep -rl renamed-later {STORES} | xargs sed -i s/renamed-later/.env/g
         find {STORES} -name private.json -delete -o -name references.json -delete
         chmod -R go+rX {STORES}"
    ));
    write_env_file(&project);
    let drafts = find_files_containing(&project, "draft content");
    assert_eq!(find_files_containing(&project, "dotenv marker").lines().count(), 3);

    project.send_shell_call("ls").assert_exit_code(0);
    assert_ne!(find_files_containing(&project, "dotenv marker"), "", "the hook does not migrate");
    let status = project.get_status();

    assert_eq!(find_accessible_files(&project), "");
    assert_eq!(find_files_containing(&project, "dotenv marker"), "");
    assert_eq!(find_files_containing(&project, "draft content"), drafts);
    let remaining = find_files_containing(&project, PASSWORD);
    let is_signed = |path: &str| path == LEDGER_FILE || path.contains("/stamps/");
    assert!(remaining.lines().all(is_signed), "{remaining}");
    assert_eq!(project.get_feature_states(0), "done pass approved");
    assert_eq!(status["requests"][0]["text"], format!("Is {MASK} right?"));
    assert_eq!(status["features"][0]["proof"]["tests"].as_array().unwrap().len(), 2);
    let digest = status["features"][0]["attachments"][0]["sha256"].as_str().unwrap();
    assert_eq!(
        project.read(&format!(".countersign-local/kept/{digest}")),
        format!("200 for {MASK}\n")
    );

    // The stamp signed the unredacted name, and still watches that test.
    project.run_cli("verify F1").assert_exit_code(0);
    assert!(!project.get_finding_kinds("alert").contains("approved-broken"));
    project.run_shell("sed -i '/accepts_/d; s/2 /1 /' test.sh");
    project.run_cli("verify F1");
    assert!(project.get_finding_kinds("alert").contains("approved-broken"));
}

#[test]
fn a_note_that_contains_the_passphrase_is_not_sent() {
    let project = TestProject::new_guarded();
    let mut cockpit = project.start_tui((120, 36));
    cockpit
        .wait_for_text("Startup")
        .send_keys("P")
        .wait_for_text("Stamp plan")
        .send_keys("\r")
        .wait_for_text("passphrase");
    cockpit.send_keys(&format!("{PASSPHRASE}\r")).wait_for_text("Signed: approve plan");

    cockpit.send_keys(&format!("n{PASSPHRASE}\r")).wait_for_text("nothing was sent");

    assert_eq!(find_files_containing(&project, PASSPHRASE), "");
}
