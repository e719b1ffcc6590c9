//! Tests of the audit's findings, and their shared helpers.

mod agent_alerts;
mod check_changes;
mod criteria_tampering;
mod findings;
mod info_findings;
mod languages;

use serde_json::{Value, json};

use crate::support::TestProject;

/// Creates a project with `files` committed and tagged `base`. Empty content means no file.
fn create_project_with_files(files: &[(&str, &str)]) -> TestProject {
    let project = TestProject::new();
    commit_files(&project, files);
    project.run_shell("git tag base");
    project
}

/// Writes and commits `files`. A file with empty content is deleted instead.
pub fn commit_files(project: &TestProject, files: &[(&str, &str)]) {
    for (path, text) in files {
        match *text {
            "" => _ = std::fs::remove_file(project.root.join(path)),
            text => project.write(path, text),
        }
    }
    project.commit("Work");
}

fn run_audit(project: &TestProject) -> Value {
    project.run_cli("audit --since base --json").parse_json()
}

fn get_findings_at_level(project: &TestProject, level: &str) -> Vec<Value> {
    let findings = run_audit(project)["findings"].as_array().unwrap().clone();
    findings.into_iter().filter(|finding| finding["level"] == level).collect()
}

fn join_finding_kinds(findings: &[Value]) -> String {
    let kinds: Vec<&str> =
        findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
    kinds.join(" ")
}

fn get_alert_kinds(project: &TestProject) -> String {
    join_finding_kinds(&get_findings_at_level(project, "alert"))
}

fn mark_feature_done(project: &TestProject, index: usize) {
    project.edit_list(|list| list[index]["status"] = json!("done"));
}

/// Generates a secret at run time, so that secret scanners do not flag this source file.
pub fn generate_fake_secret() -> String {
    let hash = <sha2::Sha256 as sha2::Digest>::digest("a made-up value");
    hash.iter().take(20).map(|byte| format!("{byte:02x}")).collect()
}
