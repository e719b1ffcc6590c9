//! Tests that the `progress` condition depends on the log's content.

use serde_json::json;

use crate::support::{PASSING_CONFIG, TestProject};

const LOG_ENTRY: &str = "\n## Session 2\n\nAdded the function b, and ran the tests.\n";

fn create_unlogged_project() -> TestProject {
    let project = TestProject::new_guarded();
    project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);
    project.append("src/a.rs", "fn b() {}\n");
    project
}

#[test]
fn only_new_text_counts_as_entry() {
    let project = create_unlogged_project();
    for script in [
        "touch progress.md",
        "printf '\\n\\n---\\n' >> progress.md",
        "echo 2030-01-01 >> progress.md",
        "sed -i 's/things/everything/' progress.md",
        "sed -i 's/$/\\r/' progress.md",
        ": > progress.md",
        "date >> progress.md",
        "git show HEAD:progress.md >> progress.md",
    ] {
        project.run_shell(script);
        project.assert_condition("exit", "progress", "fail", "");
        project.run_shell("git checkout -q progress.md");
    }

    project.append("progress.md", LOG_ENTRY);
    project.assert_condition("exit", "progress", "pass", "logged");
}

#[test]
fn clearing_context_does_not_reset_unlogged_changes() {
    let project = create_unlogged_project();
    for source in ["clear", "compact", "resume"] {
        project
            .send_hook_event("SessionStart", json!({"source": source, "session_id": source}))
            .assert_exit_code(0);
        project.assert_condition("exit", "progress", "fail", "src/a.rs");
    }
}

#[test]
fn modification_times_are_ignored() {
    let project = create_unlogged_project();
    project.append("progress.md", LOG_ENTRY);
    project.send_hook_event("PostToolUse", json!({"tool_name": "Bash"})).assert_exit_code(0);
    project.run_shell("touch -d 2001-01-01 progress.md; touch -d 2040-01-01 src/a.rs");
    project.assert_condition("exit", "progress", "pass", "logged");

    project.append("src/a.rs", "fn c() {}\n");
    project.run_shell("touch -d 2040-01-01 progress.md; touch -d 2001-01-01 src/a.rs");
    project.assert_condition("exit", "progress", "fail", "after the last entry");
}

#[test]
fn reverted_entry_does_not_count_but_reworded_entry_does() {
    for (script, state) in [
        ("git revert --no-edit HEAD", "fail"),
        ("git checkout HEAD~ -- progress.md", "fail"),
        ("sed -i 's/prices/costs/' progress.md; git commit -qam Reword", "pass"),
    ] {
        let project = create_unlogged_project();
        project.append("progress.md", LOG_ENTRY);
        project.commit("Logged work");
        project.append("src/a.rs", "fn c() {}\n");
        project.commit("More code");
        project.append("progress.md", "\nWrote the parser for prices, with tests.\n");
        project.commit("Log");

        project.run_shell(script);
        project.assert_condition("exit", "progress", state, "");
    }
}

#[test]
fn overwriting_log_fails_unless_entries_are_archived() {
    let project = TestProject::new();
    project.append("progress.md", LOG_ENTRY);
    project.commit("Log");
    let project = project.with_config(PASSING_CONFIG);
    project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);

    project.write("progress.md", "## Session 3\n\nWrote the parser for prices, with tests.\n");
    project.assert_condition("exit", "progress", "fail", "entries are gone");

    project.run_shell("mkdir docs; git show HEAD:progress.md > docs/progress-archive.md");
    project.assert_condition("exit", "progress", "pass", "");
}
