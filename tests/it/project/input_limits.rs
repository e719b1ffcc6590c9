//! Tests of unbounded inputs and commands. `ulimit` caps memory and CPU time, so the results do not
//! depend on system load.

use serde_json::json;

use crate::support::{
    CONFIG_FILE, LEDGER_FILE, LIST_FILE, TestProject, build_feature_json, find_condition,
    is_process_running,
};

const ULIMIT_COMMAND_PREFIX: &str = "ulimit -v 1000000 -t 2; exec timeout 50 countersign";

#[test]
fn oversized_or_special_file_is_rejected_with_cause() {
    let project = TestProject::new_guarded();
    let run_status =
        || project.try_run_shell(&format!("{ULIMIT_COMMAND_PREFIX} status")).assert_exit_code(0);

    for (file, limit) in [
        (LIST_FILE, "32 MB"),
        ("progress.md", "64 MB"),
        (LEDGER_FILE, "128 MB"),
        (CONFIG_FILE, "1 MB"),
    ] {
        for (create_command, cause) in
            [("truncate -s 4G", limit), ("mkfifo", "pipe"), ("ln -s /dev/zero", "device")]
        {
            project.run_shell(&format!("rm {file}; {create_command} {file}"));
            run_status().assert_output_contains(cause).assert_output_contains(file);
            project.send_shell_call("ls").assert_exit_code(0);
        }
        project.run_shell(&format!("rm {file}; git checkout -q {file}"));
    }

    let deeply_nested = "[".repeat(200_000);
    for (file, text, cause) in [
        (LIST_FILE, deeply_nested.clone(), "limit of 128 levels"),
        (LIST_FILE, format!("/* \" */ {deeply_nested}"), "limit of 128 levels"),
        (LEDGER_FILE, deeply_nested.clone(), "limit of 128 levels"),
        (CONFIG_FILE, format!("a = {deeply_nested}"), "limit of 80 levels"),
        (CONFIG_FILE, format!("{}a = 1", "a.".repeat(200_000)), "limit of 80 levels"),
        ("progress.md", format!("## Session 7\n{}", "> - ".repeat(200_000)), "Session 7"),
    ] {
        project.write(file, text);
        // The log is parsed, not rejected, which takes about two seconds in a debug build.
        let command_prefix = if file == "progress.md" {
            ULIMIT_COMMAND_PREFIX.replace("-t 2", "-t 8")
        } else {
            ULIMIT_COMMAND_PREFIX.into()
        };
        project
            .try_run_shell(&format!("{command_prefix} status"))
            .assert_exit_code(0)
            .assert_output_contains(cause);
        project.run_shell(&format!("git checkout -q {file}"));
    }
}

/// Git reads a file completely, whatever its size, if the file was empty when it was staged.
#[test]
fn git_is_prevented_from_reading_huge_file() {
    let project = TestProject::new_guarded();
    project.run_shell(&format!("truncate -s 4G {LEDGER_FILE}"));
    assert_eq!(
        project.try_run_shell(&format!("{ULIMIT_COMMAND_PREFIX} status --json")).parse_json()["uncommitted"],
        json!([LEDGER_FILE])
    );
    assert_ne!(
        project.try_run_shell("ulimit -v 1000000 -t 2; git --no-optional-locks status").exit_code,
        0
    );
}

#[test]
fn hook_denies_input_over_each_limit_with_cause() {
    let project = TestProject::new_guarded();
    let run_hook = |event: &str| {
        project.write("../event", event);
        project
            .try_run_shell(&format!("{ULIMIT_COMMAND_PREFIX} hook < ../event"))
            .assert_exit_code(2)
    };

    let send_command = |command: String| {
        let event = json!({
            "hook_event_name": "PreToolUse",
            "tool_name": "Bash",
            "tool_input": {"command": command},
        });
        run_hook(&event.to_string())
    };

    run_hook(&"[".repeat(200_000)).assert_output_contains("128 levels");
    project
        .try_run_shell(&format!("head -c 4G /dev/zero | ({ULIMIT_COMMAND_PREFIX} hook)"))
        .assert_exit_code(2)
        .assert_output_contains("32 MB");
    send_command("x".repeat(300_000)).assert_output_contains("256 KB");
    send_command("(".repeat(200_000)).assert_output_contains("40 levels");
    for opener in ["$(", "( ", "{ ", "if "].iter() {
        _ = send_command(opener.repeat(5000)).assert_output_contains("40 levels");
    }
}

/// A client allows the call if the hook times out, so the hook must deny it first.
#[test]
fn command_that_exceeds_analysis_timeout_is_denied() {
    let project = TestProject::new_guarded();
    let braces = format!("echo {}", "{".repeat(38));
    // This command looks simple, but encodes its brackets in octal.
    let encoded = "printf '\\044\\050a << <<b ' | sh".to_owned();
    for slow_command in ["case a in a) ".repeat(38), braces, "$(a << <<b ".to_owned(), encoded] {
        let event = json!({
            "hook_event_name": "PreToolUse",
            "tool_name": "Bash",
            "tool_input": {"command": format!("rm {LEDGER_FILE}\n{slow_command}")},
        });
        project.write("../event", event.to_string());
        project
            .try_run_shell("timeout 50 countersign hook < ../event")
            .assert_exit_code(2)
            .assert_output_contains("1.5 seconds");
    }
}

fn add_empty_commits(project: &TestProject, count: usize) {
    project.run_shell(&format!(
        "{{ echo 'reset refs/heads/main'; echo 'from refs/heads/main^0'
           for n in $(seq {count}); do
             printf 'commit refs/heads/main\\ncommitter A <a@example.org> 1 +0000\\ndata 0\\n'
           done
         }} | git fast-import --quiet"
    ));
}

#[test]
fn audit_fails_when_baseline_is_beyond_commit_limit() {
    let project = TestProject::new_guarded();
    project.write("debug.log", "");
    project.commit("Litter");
    add_empty_commits(&project, 10_001);

    project.run_cli("audit").assert_exit_code(2).assert_output_contains("were not examined");
    project.assert_condition("exit", "artifacts", "unknown", "were not examined");
    project.run_cli("audit --since HEAD~9000").assert_exit_code(0);
}

#[test]
fn log_entry_is_located_within_ten_thousand_commits() {
    let project = TestProject::new_guarded();
    project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);
    project.write("before.py", "a = 1\n");
    project.commit("Code");
    add_empty_commits(&project, 1000);
    project.assert_condition("exit", "progress", "fail", "no entry for before.py");

    project.append("progress.md", "\n## Session 2\n\nWrote the first part, and ran it.\n");
    project.commit("Log");
    add_empty_commits(&project, 1000);
    project.assert_condition("exit", "progress", "pass", "logged");

    // The code and the entry are on different pages of the search, and neither is on the first.
    project.write("after.py", "b = 2\n");
    project.commit("More code");
    add_empty_commits(&project, 1000);
    project.assert_condition("exit", "progress", "fail", "after.py changed after the last entry");
    assert!(
        !find_condition(&project.get_status(), "exit", "progress")
            .to_string()
            .contains("before.py")
    );

    add_empty_commits(&project, 8000);
    project.assert_condition("exit", "progress", "unknown", "were not examined");
}

#[test]
fn commit_that_added_list_is_found_at_any_depth() {
    let project = TestProject::new_empty_repository();
    project.write("a.py", "");
    project.commit("Begin");
    project.write_list(&[build_feature_json("F1", "todo", "true")]);
    project.commit("Plan");
    let list_commit = project.run_shell("git rev-parse HEAD");

    // The commit is at the end of one search page, and then inside the next.
    for count in [11_999, 300] {
        add_empty_commits(&project, count);
        assert_eq!(project.get_status()["baseline"]["review"]["commit"], list_commit.trim());
    }
}

#[test]
fn ten_thousand_features_and_a_long_log_are_read() {
    let project = TestProject::new_empty_repository();
    project.write_list(
        &(0..10_000).map(|n| build_feature_json(&format!("F{n}"), "todo", "")).collect::<Vec<_>>(),
    );
    project.write(
        "progress.md",
        (0..2000)
            .map(|n| format!("## Session {n}\n{}\n", "words ".repeat(1750)))
            .collect::<String>(),
    );

    let status = project.get_status();
    assert_eq!(
        (&status["counts"]["todo"], &status["progress"]["newest"]),
        (&json!(10_000), &json!("Session 1999"))
    );
    assert_eq!(find_condition(&status, "exit", "artifacts")["state"], "pass");
}

#[test]
fn command_that_floods_forks_and_ignores_signals_is_killed() {
    let project = TestProject::new();
    project.write(
        CONFIG_FILE,
        "[checks]\ntimeout = \"1s\"\nbuild = \"trap '' TERM; setsid sleep 600 & echo $! > ../pid; \
         yes\"\n",
    );

    project.run_cli("check exit").assert_exit_code(1).assert_output_contains("timed out");
    assert!(
        !is_process_running(&project, "../pid")
            && project.read(".countersign-local/results.json").len() < 100_000
    );
}

#[test]
fn closed_pipe_produces_no_error_output() {
    assert_eq!(
        TestProject::new()
            .try_run_shell("countersign status | true; countersign man | true")
            .stderr,
        ""
    );
}

#[test]
fn gigabytes_of_command_output_use_bounded_memory() {
    let project = TestProject::new();
    project.write(CONFIG_FILE, "[checks]\nbuild = \"head -c 3G /dev/zero && echo the end\"\n");
    project.try_run_shell("ulimit -v 1000000; exec countersign check exit");
    project.assert_condition("exit", "build", "pass", "");
    assert!(project.read(".countersign-local/results.json").contains("the end"));
}
