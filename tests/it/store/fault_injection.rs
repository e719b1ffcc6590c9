//! Tests of I/O faults, crashes and concurrent writers.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{
    CONFIG_FILE, LEDGER_FILE, PASSING_CONFIG, PASSPHRASE, TestProject, is_process_running,
    wait_until,
};

#[test]
fn concurrent_tuis_commands_and_hooks_lose_no_records() {
    let project = TestProject::new_guarded();
    let mut tuis = [project.start_tui((120, 36)), project.start_tui((120, 36))];
    for tui in &mut tuis {
        tui.send_keys("P")
            .wait_for_text("the criteria of 3 features")
            .send_keys("\r")
            .wait_for_text("passphrase")
            .send_keys(PASSPHRASE);
    }

    std::thread::scope(|scope| {
        for arguments in
            ["stamp feature F1 --verdict reject --yes", "stamp plan --yes", "stamp seen --yes"]
        {
            scope.spawn(|| project.run_as_reviewer(arguments).assert_exit_code(0));
        }

        for _ in 0..20 {
            _ = scope.spawn(|| project.send_shell_call("ls").assert_exit_code(0));
        }
        for tui in tuis.iter_mut() {
            _ = tui.send_keys("\r");
        }
    });

    for tui in tuis.iter_mut() {
        _ = tui.wait_for_text("Signed: approve");
    }

    assert_eq!(project.read(LEDGER_FILE).lines().count(), 5);
    assert_eq!(project.get_status()["stamps"], json!({"valid": 5, "invalid": 0, "missing": 0}));
    assert_eq!(
        project.read(".countersign-local/journal.jsonl").matches("\"name\":\"ls\"}}\n").count(),
        20
    );
}

/// Returns the JSON files under `base` that do not parse.
fn find_invalid_json_files(base: &Path) -> Vec<String> {
    let files = ignore::WalkBuilder::new(base).standard_filters(false).build().flatten();
    let paths = files
        .map(|entry| entry.path().display().to_string())
        .filter(|path| path.ends_with(".json"));
    paths
        .filter(|path| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).is_err())
        .collect()
}

#[test]
#[ignore = "needs strace"]
fn fault_or_kill_at_each_syscall_leaves_files_valid() {
    let project = TestProject::new_guarded();
    project.run_as_reviewer("stamp feature F1 --yes").assert_exit_code(0);
    let evaluator = "[evaluator]\ncommand = '''echo '{\"items\": []}' '''\n";
    project
        .append(CONFIG_FILE, &format!("{evaluator}[[guardrails]]\nname = 'a'\nforbid = 'fn '\n"));
    project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
    project.append(CONFIG_FILE, "[[guardrails]]\nname = 'b'\nforbid = 'eval'\n");
    project.append(LEDGER_FILE, "junk\n");
    project.write("debug.log", "litter");
    project.run_shell("cp -a . ../saved; cp -a ~ ../saved-home");

    for arguments in [
        "stamp seen --yes",
        "start F1",
        "init --agent gemini --yes",
        "evaluate plan F1",
        "repair --yes",
        "sweep --apply",
    ] {
        for (calls, fault) in ["write", "fsync", "/^rename"]
            .into_iter()
            .flat_map(|calls| [(calls, "error=ENOSPC"), (calls, "signal=KILL")])
        {
            for step in 1.. {
                project.run_shell(
                    "find . ~ -mindepth 1 -delete; cp -a ../saved/. .; cp -a ../saved-home/. ~",
                );

                let output = project
                    .spawn_terminal(
                        &format!(
                            "exec strace -o ../trace -e trace={calls} -e \
                             inject={calls}:{fault}:when={step} countersign {arguments}"
                        ),
                        (200, 60),
                    )
                    .wait_for_exit();

                let status = project.get_status();
                let context = format!("{arguments}, {calls} {step}, {fault}: {:#}", output.stdout);

                let min_valid_count = 1 + u64::from(output.stdout.contains("Signed"));
                assert!(
                    status["stamps"]["valid"].as_u64().unwrap() >= min_valid_count
                        && status["stamps"]["invalid"].as_u64().unwrap() <= 1,
                    "{context}"
                );
                assert!(
                    status["list"]["problem"].is_null() && status["config"]["problem"].is_null(),
                    "{context}"
                );

                assert!(
                    status["alarms"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .all(|alarm| alarm["kind"] != "store"),
                    "{context}"
                );

                project.run_shell("grep -rq junk .countersign; grep -rqx litter .");
                assert_eq!(find_invalid_json_files(&project.base_directory), [""; 0], "{context}");
                if !project.read("../trace").contains("INJECTED")
                    && !project.read("../trace").contains("killed by")
                {
                    // The evaluator returns no items, so the verdict is `unsure`.
                    assert_eq!(
                        output.exit_code,
                        i32::from(arguments.starts_with("evaluate")),
                        "{context}"
                    );
                    // A sweep only moves files, and so has nothing to sync.
                    assert!(
                        step > 1 || calls == "fsync" && arguments.starts_with("sweep"),
                        "{context}"
                    );
                    break;
                }
            }
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn interrupted_first_init_is_completed_by_rerun() {
    for fault in ["error=ENOSPC", "signal=KILL"] {
        for step in 1.. {
            let project = TestProject::new();
            let strace = format!(
                "strace -o ../trace -e trace=/^rename -e inject=/^rename:{fault}:when={step}"
            );
            project.write(CONFIG_FILE, PASSING_CONFIG);

            let output = project
                .spawn_terminal(
                    &format!("exec {strace} countersign init --agent claude --yes"),
                    (200, 60),
                )
                .wait_for_exit();
            if output.exit_code == 0 && !project.read("../trace").contains("INJECTED") {
                assert!(step > 8);
                break;
            }

            assert_eq!(find_invalid_json_files(&project.base_directory), [""; 0]);
            project.run_as_reviewer("init --agent claude --yes").assert_exit_code(0);
            project.run_shell("test -s ~/.config/countersign/key.pub");
            project.send_shell_call(&format!("rm {LEDGER_FILE}")).assert_exit_code(2);
            assert_eq!(project.get_status()["alarms"], json!([]), "{fault} at {step}");
        }
    }
}

#[test]
#[ignore = "needs tmux"]
fn closed_terminal_terminates_tui_and_child_processes() {
    // With SIGHUP ignored, as under nohup, only the closed terminal signals the exit.
    for launch in ["exec countersign", "trap '' HUP; countersign; true"] {
        let project = TestProject::new();
        project.write(
            CONFIG_FILE,
            "[checks]\nbuild = \"trap '' HUP TERM; echo $PPID > ../cockpit; setsid sleep 600 & \
             echo $! > ../child; echo up; wait\"\n",
        );

        let tmux = "tmux -u -f /dev/null -S ../socket";
        let mut terminal =
            project.spawn_terminal(&format!("exec {tmux} new \"{launch}\""), (120, 36));
        terminal
            .wait_for_text("Clean exit")
            .send_keys("R")
            .wait_for_text("Run these")
            .send_keys("y");
        wait_until(|| {
            std::fs::read(project.base_directory.join("child")).is_ok_and(|id| id.ends_with(b"\n"))
        });
        assert!(
            is_process_running(&project, "../cockpit") && is_process_running(&project, "../child")
        );
        project.run_shell(&format!("{tmux} kill-server"));
        wait_until(|| {
            !is_process_running(&project, "../cockpit") && !is_process_running(&project, "../child")
        });
    }
}

#[test]
fn corrupt_accepted_config_record_waives_no_check() {
    let project = TestProject::new_guarded();
    project.write(CONFIG_FILE, "[checks]\nbuild = false\ntests = false\nstartup = false\n");
    project.run_shell(
        "for file in ~/.local/state/countersign/repositories/*/repository.json; do echo \
                junk > $file; done",
    );
    project.assert_condition("exit", "tests", "error", "config");
    project.run_cli("check exit").assert_output_contains("repository.json");
    assert_eq!(project.get_status()["clean"], false);
}
