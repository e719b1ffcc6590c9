//! Tests that data stored by earlier releases still loads.

use serde_json::json;

use crate::support::{LEDGER_FILE, LIST_FILE, PASSING_CONFIG, PASSPHRASE, TestProject};

/// Restores the stores and keys of `fixture`. Fixtures are frozen: a later format gets a new
/// directory, and the older ones must still load.
fn restore_fixture(fixture: &str, setup_script: &str) -> TestProject {
    let project = TestProject::new_empty_repository();
    project.run_shell(&format!(
        r#"F='{}/tests/fixtures/{fixture}'
        name() {{ printf %s "$1" | sha256sum | cut -c1-12; }}
        S=~/.local/state/countersign; R=$S/repositories/$(name "$PWD/.git")
        mkdir -p ~/.config $S/repositories
        {setup_script}
        cp -r $F/local .countersign-local; echo '*' > .countersign-local/.gitignore
        cp -r $F/config ~/.config/countersign; cp -r $F/stamps $S/stamps; cp -r $F/repository $R
        mv $(ls $R/steering-*.json || echo $R/steering.json) $R/steering-$(name "$PWD").json
        sed -i "s,/HOME,$HOME,g" ~/.config/countersign/identity.json $R/repository.json"#,
        env!("CARGO_MANIFEST_DIR"),
    ));
    project
}

const IMPORT_HISTORY_SCRIPT: &str =
    "git fast-import --quiet < $F/history.txt; git checkout -q main";

#[test]
fn stored_proof_loads_completely() {
    let project = restore_fixture("format-1-proof", IMPORT_HISTORY_SCRIPT);
    let states = [0, 1, 2].map(|index| project.get_feature_states(index));
    assert_eq!(states, ["done fail approved", "done pass none", "done pass none"]);

    let features = project.get_status()["features"].take();
    assert_eq!(features[0]["attachments"][0]["name"], "response.txt");
    assert_eq!(features[1]["proof"]["earned"], "yes");
    assert_eq!(features[2]["proof"]["link"], "named");
    project
        .run_cli("audit")
        .assert_exit_code(1)
        .assert_output_contains("approved-broken")
        .assert_output_contains("cart fails");
    project.start_tui((140, 40)).wait_for_text("broken since 4bb9c81");
}

#[test]
fn stored_guardrails_evaluations_and_messages_load_completely() {
    let project = restore_fixture("format-1-feedback", IMPORT_HISTORY_SCRIPT);
    let status = project.get_status();

    let states = [0, 1, 2].map(|index| project.get_feature_states(index));
    assert_eq!(states, ["done stale none", "active none none", "blocked none none"]);
    assert_eq!(status["features"][0]["opinion"], json!({"verdict": "unmet", "stale": false}));
    assert_eq!(status["list"]["chosen"], "stamped, and not finished");
    assert_eq!(status["agents"][0]["state"], "ended");
    assert_eq!(status["standing_notes"][0]["text"], "Keep prices in cents");
    assert_eq!(status["requests"][0]["text"], "Which port?");

    // A forbidden line was added after the baseline; only the stored grandfathered list allows it.
    assert!(!project.get_finding_kinds("alert").contains("guardrail-broken"));
    assert_eq!(project.run_cli("guardrails --json").parse_json()["guardrails"][0]["fired"], 1);
    project
        .send_tool_call("Write", json!({"file_path": "new.py", "content": "eval(c)"}))
        .assert_exit_code(2);
}

#[test]
fn format_1_store_loads_completely() {
    let project = restore_fixture("format-1", "cp $F/project/* .; cp -r $F/shared .countersign");

    let status = project.get_status();
    assert_eq!(
        [project.get_feature_states(0), project.get_feature_states(1)],
        ["done pass approved", "blocked none none"]
    );
    assert_eq!(
        (&status["stamps"], &status["plan"], &status["session"]),
        (&json!({"valid": 5, "invalid": 0, "missing": 0}), &json!("approved"), &json!("approved"))
    );
    assert_eq!(
        (&status["pause"]["why"], &status["requests"][0]["text"], &status["notes"][0]["delivered"]),
        (&json!("lunch"), &json!("look"), &json!(true))
    );

    assert!(
        status["alarms"]
            .as_array()
            .unwrap()
            .iter()
            .all(|alarm| alarm["kind"] != "store" && alarm["kind"] != "config")
    );
    project.run_cli("export trace").assert_output_contains("check F1");
    let mut tui = project.start_tui((140, 40));
    tui.send_keys("3").wait_for_text("FILES").send_keys("Go").wait_for_text(" 1 seen ");

    // The theme's orange on a 256-colour terminal.
    assert!(String::from_utf8_lossy(&tui.raw_output).contains("38;5;208"));
    project.run_cli("sweep --restore").assert_exit_code(0);
    assert_eq!(project.read("scratch.txt"), "swept\n");
    project.append(LEDGER_FILE, "another\n");
    project.run_as_reviewer("repair --yes").assert_exit_code(0);
    assert_eq!(project.read(".countersign/set-aside.txt"), "a line that was no record\nanother\n");
    project.run_as_reviewer("stamp feature F1 --verdict revoke --yes").assert_exit_code(0);
    assert_eq!(project.get_feature_states(0), "done stale none");
}

/// The fixture is `git fast-export` output. Its last commit acknowledges every earlier alert.
#[test]
fn format_1_acknowledgements_remain_valid() {
    let project = TestProject::new_empty_repository();
    let fixtures = format!("{}/tests/fixtures", env!("CARGO_MANIFEST_DIR"));
    project.run_shell(&format!(
        "git fast-import --quiet < '{fixtures}/format-1-acknowledged/history.txt'; git checkout \
         -q main~1
         mkdir ~/.config; cp -r '{fixtures}/format-1/config' ~/.config/countersign"
    ));
    assert_eq!(
        project.get_finding_kinds("alert"),
        "check-changed criteria-changed done-but-deferred feature-removed guard-changed mass-done \
         regressed stalled test-removed test-skipped"
    );

    project.run_shell("git checkout -q main");
    project.run_cli("audit").assert_exit_code(0);
}

/// Restores the history of `format-1-findings`, and its one ignored file. The value that raises
/// `secret-added` is computed here, so that the fixture contains no credential-like text.
const FROM_HISTORY_WITH_SECRET: &str = r#"value=$(printf fixture | sha256sum | cut -c1-32)
    sed "s/@GENERATED@/$value/" "$F/history.txt" | git fast-import --quiet; git checkout -q main
    echo 'LIMIT = 1' > src/limits.py"#;

/// Returns the id and kind of a finding, or of the `covers` of a finding stamp.
fn format_finding_key(finding: &serde_json::Value) -> String {
    format!("{} {}", finding["id"].as_str().unwrap(), finding["kind"].as_str().unwrap())
}

fn list_open_findings(project: &TestProject) -> Vec<String> {
    let audit = project.run_cli("audit --json").parse_json();
    audit["findings"].as_array().unwrap().iter().map(format_finding_key).collect()
}

/// Stamps sign finding ids, so a change to an id's inputs would reopen acknowledged findings.
#[test]
fn every_finding_kind_keeps_its_format_1_id_and_acknowledgement() {
    let project = restore_fixture("format-1-findings", FROM_HISTORY_WITH_SECRET);
    let signed_findings: Vec<serde_json::Value> = project
        .read(LEDGER_FILE)
        .lines()
        .filter(|line| line.contains(r#""subject":"finding""#))
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["covers"].take())
        .collect();
    let kinds: std::collections::BTreeSet<_> =
        signed_findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds.len(), 31, "{kinds:?}");
    assert_eq!(list_open_findings(&project), Vec::<String>::new());

    // A stamp also matches by its `items`, so the ids are compared with the stamps removed.
    project.run_shell(
        r#"git checkout -q -B main main~1
        sed -i '/"subject":"finding"/d' ~/.local/state/countersign/stamps/*.jsonl"#,
    );
    let open_findings = list_open_findings(&project);
    let changed_findings: Vec<_> = signed_findings
        .iter()
        .filter(|finding| !open_findings.contains(&format_finding_key(finding)))
        .collect();
    assert!(changed_findings.is_empty(), "ids no longer produced: {changed_findings:#?}");
}

/// Applies `change` to the ledger's only record, re-signs it and returns it as a ledger line.
fn sign_modified_record(
    project: &TestProject,
    change: impl FnOnce(&mut serde_json::Value),
) -> String {
    let mut record: serde_json::Value = serde_json::from_str(&project.read(LEDGER_FILE)).unwrap();
    record.as_object_mut().unwrap().remove("signature");
    change(&mut record);
    record.sort_all_objects();

    let key = ssh_key::PrivateKey::from_openssh(project.run_shell("cat ~/.config/countersign/key"))
        .unwrap();
    let signed = record.to_string();
    let signature = key.decrypt(PASSPHRASE).unwrap().sign(
        "countersign",
        ssh_key::HashAlg::Sha512,
        signed.as_bytes(),
    );
    record["signature"] = signature.unwrap().to_pem(ssh_key::LineEnding::LF).unwrap().into();
    format!("{record}\n")
}

/// Format 1 had no third-party formats, and read a configured file as a generic JSON list.
#[test]
fn stamp_that_predates_plan_format_support_remains_valid() {
    let project = TestProject::new();
    let path = ".taskmaster/tasks/tasks.json";
    let task = json!({"id": 1, "title": "Cart", "details": "It adds", "status": "done", "subtasks": [{"id": 1, "title": "Add", "status": "done"}]});
    project.write(LIST_FILE, json!({"tasks": [task]}).to_string());
    let project = project.with_config(PASSING_CONFIG);
    project.run_as_reviewer("stamp feature 1 --yes").assert_exit_code(0);

    let record = sign_modified_record(&project, |record| {
        _ = record["covers"]["plan"].as_object_mut().unwrap().remove("address")
    });
    project.run_shell(&format!(
        "mkdir -p .taskmaster/tasks; mv {LIST_FILE} {path}; rm -r ~/.local/state/countersign/stamps"
    ));
    let get_plan_status =
        || project.run_cli(&format!("--features {path} status --json")).parse_json();
    assert_eq!(get_plan_status()["list"]["format"], "task-master");

    project.write(LEDGER_FILE, record);
    assert_eq!(get_plan_status()["features"][0]["approval"], "approved");
}

#[test]
fn valid_record_with_unknown_subject_is_preserved_and_ignored() {
    let project = TestProject::new_guarded();
    project.run_shell("git tag base");
    project.run_as_reviewer("stamp session --yes").assert_exit_code(0);

    // As a later version would write it.
    let record = sign_modified_record(&project, |record| {
        (record["subject"], record["covers"], record["verdict"]) =
            (json!("release"), json!({"tag": "v1"}), json!("reject"))
    });
    project.append(LEDGER_FILE, &record);
    project.commit("Stamps");

    assert_eq!(project.get_status()["stamps"], json!({"valid": 2, "invalid": 0, "missing": 0}));
    project.run_cli("gate --base base").assert_exit_code(0);
    project.run_as_reviewer("repair --yes").assert_exit_code(0);
    assert!(project.read(LEDGER_FILE).contains("release"));
    project.start_tui((140, 40)).send_keys("5").wait_for_text("release");

    project.write(LEDGER_FILE, project.read(LEDGER_FILE).replace(r#""v1""#, r#""v2""#));
    assert_eq!(project.get_status()["stamps"]["invalid"], 1);
}
