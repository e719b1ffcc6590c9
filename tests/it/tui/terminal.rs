//! End-to-end tests of the TUI on a pseudo-terminal.

use serde_json::json;

use crate::support::{
    CONFIG_FILE, LEDGER_FILE, PASSPHRASE, TestProject, build_feature_json, is_process_running,
};

#[test]
fn passphrase_typed_in_note_is_not_signed() {
    let project = TestProject::new_guarded();
    let stamp_with_note =
        |note: &str| project.run_as_reviewer(&format!("stamp seen --yes -m '{note}'"));
    stamp_with_note(PASSPHRASE)
        .assert_exit_code(1)
        .assert_output_contains("take your passphrase out");
    stamp_with_note(&format!("looks fine {PASSPHRASE}"))
        .assert_exit_code(1)
        .assert_output_contains("take your passphrase out");
    assert_eq!(project.read(LEDGER_FILE), "");

    // Once the key is unlocked, Enter signs at once.
    let mut tui = project.start_tui((120, 36));
    tui.wait_for_text("Startup")
        .send_keys("P")
        .wait_for_text("Stamp plan")
        .send_keys("\r")
        .wait_for_text("passphrase");
    tui.send_keys(&format!("{PASSPHRASE}\r")).wait_for_text("Signed: approve plan");
    tui.send_keys("M").wait_for_text("Stamp seen").send_keys(&format!("{PASSPHRASE}\r"));
    tui.wait_for_text("take your passphrase out");
    assert!(!project.read(LEDGER_FILE).contains(PASSPHRASE));

    stamp_with_note("all read").assert_exit_code(0);
}

#[test]
fn stamp_is_reconfirmed_when_tree_changes_before_signing() {
    let project = TestProject::new_guarded();
    project.edit_list(|format_list| format_list[0]["verify"] = "test -d src".into());
    project.run_cli("verify F1").assert_exit_code(0);

    let mut tui = project.start_tui((120, 36));
    tui.wait_for_text("NEEDS YOU")
        .send_keys("s")
        .wait_for_text("Run these commands?")
        .send_keys("y")
        .wait_for_text("`test -d src`: pass (exit 0)")
        .send_keys("looks right\r")
        .wait_for_text("passphrase");

    project.append("src/a.rs", "fn sneaked_in() {}\n");
    tui.send_keys(&format!("{PASSPHRASE}\r"))
        .wait_for_text("src/a.rs changed while you looked")
        .wait_for_text("looks right");
    assert_eq!(project.read(LEDGER_FILE), "");

    // The TUI reruns the check on the new tree and shows that result.
    let tree = project.get_status()["fingerprint"].as_str().unwrap()[..12].to_owned();
    tui.wait_for_screen(|screen| {
        screen.contains(&format!("tree {tree}"))
            && screen.contains("`test -d src`: pass (exit 0)")
            && !screen.contains('◐')
    });

    tui.send_keys("\r")
        .wait_for_text("Signed: approve feature F1")
        .send_keys("q")
        .wait_for_exit()
        .assert_exit_code(0);
    assert!(!tui.parser.screen().alternate_screen());
    assert_eq!(project.get_feature_states(0), "done pass approved");
    assert!(project.read(LEDGER_FILE).contains("looks right"));
}

#[test]
fn last_valid_board_is_shown_while_list_is_invalid() {
    let project = TestProject::new_empty_repository();
    let format_list =
        |title: &str| json!([{"id": "F1", "title": title, "passes": false}]).to_string();
    project.write("docs/prd.json", format_list("First title"));

    let mut tui = project.start_tui((120, 30));
    let is_old = |screen: &str| screen.contains("OLD") && screen.contains("F1 First title");
    project.write("docs/prd.json", "[{\"id\": ");
    tui.wait_for_screen(is_old).wait_for_text("line 1, column");
    project.run_shell("rm -r docs");
    tui.wait_for_text("missing").wait_for_screen(is_old);
    for round in 0..50 {
        project.write("docs/new", format_list(&format!("Round {round}")));
        std::fs::rename(project.root.join("docs/new"), project.root.join("docs/prd.json")).unwrap();
    }

    tui.wait_for_screen(|screen| screen.contains("Round 49") && !screen.contains("OLD"));
    assert!(!project.root.join(".countersign-local").exists());
}

#[test]
fn commands_run_only_after_acceptance_and_leave_no_process() {
    let project = TestProject::new();
    project.write("init.sh", "setsid sleep 600 &\necho $! > ../pid\n");
    project.run_cli("check startup").assert_exit_code(1).assert_output_contains("not accepted");

    let mut tui = project.start_tui((120, 36));
    tui.send_keys("R").wait_for_text("setsid sleep 600");
    assert!(!project.base_directory.join("pid").exists());
    tui.send_keys("y")
        .wait_for_text("ended what it")
        .wait_for_screen(|screen| !screen.contains('◐'));
    assert!(!is_process_running(&project, "../pid"));
    project.append("init.sh", "echo changed\n");
    tui.send_keys("R").wait_for_text("echo changed");
}

#[test]
fn repository_text_is_escaped_and_never_executed() {
    let project = TestProject::new();
    let hostile = "a\u{1b}]0;owned\u{7}\u{202e}$(touch ran)<b>";
    project.write_list(&[json!({"id": "$(touch ran)", "title": hostile, "status": "todo"})]);
    project.append("progress.md", &format!("## Session 2 {hostile}\n"));
    project.write(CONFIG_FILE, "[verify]\ndefault = \"echo {id} '{id}' \\\"{id}\\\"\"\n");
    project.commit(hostile);

    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("a^[]0;owned^G<U+202E>").wait_for_text("commit ").send_keys("q");
    let outputs =
        ["status", "status --json", "next", "audit", "export handoff", "verify '$(touch ran)'"]
            .map(|line| project.run_cli(line).stdout);
    for text in outputs.into_iter().chain([tui.wait_for_exit().stdout]) {
        assert!(!text.contains("\u{1b}]0;owned") && !text.contains('\u{202e}'), "{text}");
    }

    assert!(
        !project.run_cli("export handoff").stdout.contains("<b>")
            && !project.root.join("ran").exists()
    );
    assert_eq!(project.get_feature_states(0), "done pass none");
}

#[test]
fn narrow_terminal_tracks_commits_and_sighup_terminates_check() {
    let project = TestProject::new();
    project.write(CONFIG_FILE, "[checks]\nbuild = \"echo $$ > ../pid; exec sleep 600\"\n");
    project.write_list(
        &["購物車結帳流程與付款方式的完整測試項目", "Thêm sản phẩm vào giỏ hàng"]
            .map(|title| json!({"title": title, "status": "todo"})),
    );

    let mut tui = project.start_tui((40, 15));
    tui.send_keys("R")
        .wait_for_text("Run these")
        .send_keys("y")
        .wait_for_text("running")
        .send_keys("2j")
        .wait_for_text("▸2 Thêm");
    project.run_shell(
        "for n in $(seq 200); do echo $n > n.txt; git add -A; git commit -qm \"work $n\"; done",
    );
    tui.wait_for_text("▸2 Thêm").send_keys("k").wait_for_text("▸1 購物車");

    // Wide characters do not shift the status glyphs of either row.
    tui.wait_for_cells(|screen| {
        let is_glyph = |row, column| screen.cell(row, column).unwrap().contents() == "·";
        (0..15).filter(|&row| [33, 35, 37].iter().all(|&column| is_glyph(row, column))).count() == 2
    });

    assert!(is_process_running(&project, "../pid"));
    project.run_shell(&format!("kill -HUP {}", tui.child.process_id().unwrap()));
    tui.wait_for_exit();
    assert!(!is_process_running(&project, "../pid") && !tui.parser.screen().alternate_screen());
}

#[test]
fn request_notifies_and_line_note_reaches_agent() {
    let project = TestProject::new_guarded();
    project.append("src/a.rs", "fn fresh() {}\n");

    let mut tui = project.start_tui((120, 30));
    tui.wait_for_text("no entry for");
    project.run_cli("ask feature F1 -m 'look here'").assert_exit_code(0);

    tui.wait_for_text("1 request")
        .send_keys("3")
        .wait_for_text("M src/a.rs")
        .send_keys("G\r")
        .wait_for_text("fn fresh")
        .send_keys("/fresh\rnrename this\r")
        .wait_for_text("The note reaches");

    project
        .send_hook_event("PostToolUse", json!({}))
        .assert_output_contains("on src/a.rs:3: rename this");
    assert_eq!(
        String::from_utf8_lossy(&tui.raw_output)
            .matches("\u{7}\u{1b}]9;countersign: request: feature F1 asks")
            .count(),
        1
    );
}

#[test]
fn demo_uses_real_hook_and_leaves_home_directory_untouched() {
    let project = TestProject::new_without_git();
    project.run_cli("demo shop").assert_exit_code(0).assert_output_contains("A clean exit");
    assert_eq!(project.run_shell("ls -A ~"), "");
    let status =
        project.create_sibling("My Project/shop", "My Project/shop/.git/demo-home").get_status();
    assert_eq!(
        (&status["clean"], &status["guard"]["state"], &status["alarms"]),
        (&json!(true), &json!("live"), &json!([]))
    );
    let get_earned = |index: usize| &status["features"][index]["proof"]["earned"];
    assert_eq!((get_earned(1), get_earned(2)), (&json!("no"), &json!("yes")));
}

#[test]
fn long_id_is_shown_in_full_and_long_path_retains_suffix() {
    let project = TestProject::new_empty_repository();
    let ids = ["checkout-as-a-guest-001", "checkout-as-a-guest-002"];
    project.write_list(&[
        build_feature_json(ids[0], "in_progress", "true"),
        build_feature_json(ids[1], "todo", "true"),
    ]);
    project.commit("Begin");
    project.write(&format!("src/{}totals.py", "nested/".repeat(20)), "total = 1\n");

    for size in [(140, 40), (40, 15)] {
        let mut tui = project.start_tui(size);
        tui.send_keys("2").wait_for_text(ids[0]).wait_for_text(ids[1]);
        tui.send_keys("3").wait_for_text("1 file").send_keys("G").wait_for_text("/totals.py");
        tui.send_keys("\r").wait_for_text("Diff:").wait_for_text("/totals.py +1");
    }
}
