//! Tests that the TUI's file watcher recovers or falls back to polling, and reports its mode.

use crate::support::{LIST_FILE, TestProject, TestTerminal, wait_until};

/// Asserts that editing `path` marks a passing check as stale.
#[track_caller]
fn assert_edit_is_detected(project: &TestProject, tui: &mut TestTerminal, path: &str) {
    project.run_cli("check exit");
    tui.wait_for_text("✓ tests");
    project.write(path, project.get_status()["fingerprint"].to_string());
    tui.wait_for_text(&format!("~ tests     {path}"));
}

#[track_caller]
fn assert_watcher_status(tui: &mut TestTerminal, expected_status: &str) {
    tui.send_keys("!")
        .wait_for_text("File changes")
        .wait_for_text(expected_status)
        .send_keys("q")
        .wait_for_screen(|screen| !screen.contains("File changes"));
}

#[test]
fn edit_is_detected_in_any_directory() {
    let project = TestProject::new_guarded();
    project.run_shell(
        "mkdir -p vendor/lib; echo vendor > .gitignore; echo a > vendor/lib/x.c; git add \
                -f vendor; git commit -qm Vendor",
    );
    let mut tui = project.start_tui((160, 40));
    for path in ["vendor/lib/x.c", "new/deep/y.c", "new/deep/y.c"] {
        assert_edit_is_detected(&project, &mut tui, path);
    }
    assert_watcher_status(&mut tui, "Watched.");
}

#[test]
fn recreated_directory_is_watched_again() {
    let project = TestProject::new_guarded();
    let mut tui = project.start_tui((160, 40));
    for recreate_script in ["rm -r src; git checkout -q src", "mv src ../old; cp -r ../old src"] {
        project.run_shell(recreate_script);
        assert_edit_is_detected(&project, &mut tui, "src/a.rs");
    }

    let parent = project.create_sibling(".", "home");
    parent.run_shell("cp -a 'My Project' copy; rm -rf 'My Project'");
    tui.wait_for_text("missing");
    parent.run_shell("mv copy 'My Project'");
    assert_edit_is_detected(&project, &mut tui, "src/a.rs");
    assert_watcher_status(&mut tui, "Watched.");
}

#[test]
fn rebase_and_gc_are_tracked_without_being_blocked() {
    let project = TestProject::new_guarded();
    project.run_shell(
        "git checkout -qb side; for n in $(seq 30); do echo $n > src/$n.rs; git add -A; \
                git commit -qm \"step $n\"; done
        git checkout -q main; echo clash > src/20.rs; git add -A; git commit -qm Clash; git \
                checkout -q side",
    );

    let mut tui = project.start_tui((160, 40));
    project
        .try_run_shell("git rebase -q --exec 'git gc -q --prune=now' main")
        .assert_exit_code(1)
        .assert_output_contains("CONFLICT");
    tui.wait_for_text("rebase");
    project.run_shell(
        "echo 20 > src/20.rs; git add -A; GIT_EDITOR=true git rebase --continue; git fsck",
    );
    let head = project.run_shell("git rev-parse HEAD");
    tui.wait_for_text(&format!("{} step 30", &head[..7]))
        .wait_for_screen(|screen| !screen.contains("rebase"));
    assert_edit_is_detected(&project, &mut tui, "src/30.rs");
    assert_watcher_status(&mut tui, "Watched.");
}

#[test]
#[cfg(target_os = "linux")]
fn queue_overflow_triggers_reload_and_new_watches() {
    let project = TestProject::new_guarded();
    let mut tui = project.start_tui((160, 40));
    assert_edit_is_detected(&project, &mut tui, "src/a.rs");
    let id = tui.child.process_id().unwrap();
    let queue_capacity: usize =
        project.run_shell("cat /proc/sys/fs/inotify/max_queued_events").trim().parse().unwrap();
    project.run_shell(&format!("kill -STOP {id}"));

    // The kernel coalesces identical consecutive events, so the writes alternate between files.
    for count in 0..=queue_capacity {
        project.write(["src/a.rs", "src/b.rs"][count % 2], "x");
    }
    project.write("unseen/deep/c.rs", "");
    project.run_shell(&format!("kill -CONT {id}"));
    tui.wait_for_text("Watching again, after more changes at once")
        .wait_for_text("unseen/deep/c.rs");
    assert_edit_is_detected(&project, &mut tui, "unseen/deep/c.rs");
}

/// A write through a hard link in another directory produces no event in the watched one, like a
/// write from another mount.
#[test]
fn change_without_event_enables_polling() {
    let project = TestProject::new_guarded();
    project
        .run_shell("ln feature_list.json ../list; ln src/a.rs ../source; countersign check exit");
    let mut tui = project.start_tui((160, 40));
    // Two detected edits confirm that the watches are registered.
    for title in ["Seen once", "Seen twice"] {
        project.edit_list(|list| list[0]["title"] = title.into());
        tui.wait_for_text(title);
    }

    tui.wait_for_text("✓ tests");
    project.write("../list", project.read(LIST_FILE).replace("Seen twice", "Unannounced"));
    tui.wait_for_text("Unannounced").wait_for_text("· polling");
    assert_watcher_status(&mut tui, "sent no event");
    project.write("../source", "changed");
    tui.wait_for_text("~ tests     src/a.rs");
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn watcher_polls_until_inotify_limit_is_raised() {
    for (limit, cause) in
        [("watches", "fs.inotify.max_user_watches"), ("instances", "cannot be watched")]
    {
        let project = TestProject::new_guarded();

        // The limit applies only to the new user namespace.
        let file = format!("/proc/sys/user/max_inotify_{limit}");
        let script = format!(
            "echo 0 > {file}; (read -r _ < ../room; echo 1000 > {file}) & exec countersign"
        );
        let mut tui = project.spawn_terminal(
            &format!("mkfifo ../room; exec unshare -Ur bash -c '{script}'"),
            (160, 40),
        );
        tui.wait_for_text("· polling");

        assert_watcher_status(&mut tui, cause);
        assert_edit_is_detected(&project, &mut tui, "src/a.rs");
        project.write("../room", "\n");
        tui.wait_for_text("Watching again").wait_for_screen(|screen| !screen.contains("· polling"));
        assert_edit_is_detected(&project, &mut tui, "src/a.rs");
    }
}

#[test]
fn old_pass_is_hidden_while_git_hangs() {
    let project = TestProject::new_guarded();
    project.run_shell(
        "mkfifo ../gate; git config filter.slow.clean 'if [ -e ../shut ]; then cat \
                ../gate; fi; cat'
        echo 'a.rs filter=slow' > .git/info/attributes; countersign check exit",
    );

    let mut tui = project.start_tui((160, 40));
    tui.wait_for_text("✓ clean exit 5/5");
    project.run_shell("touch ../shut; echo '// more' >> src/a.rs");
    tui.wait_for_text("reading git")
        .wait_for_screen(|screen| !screen.contains("✓ tests") && !screen.contains("✓ clean exit"));
    project.run_shell("exec 3<> ../gate; rm ../shut ../gate");
    tui.wait_for_text("~ tests     src/a.rs");
}

#[test]
fn every_fingerprint_change_is_detected() {
    let module = "git init -q ../lib; (cd ../lib; echo a > m.c; git add -A; git commit -qm A)
        git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm Lib; echo b > \
                  lib/m.c";
    let vendor =
        "mkdir -p vendor/a/b; echo vendor > .gitignore; echo a > vendor/a/b/x.c; git add -f vendor";

    for (setup_script, change, edited_path) in [
        (vendor, "mv vendor/a vendor/z", None),
        (module, "git -C lib commit -qam B", None),
        (
            "mkdir -p gen/e; echo gen >> .git/info/exclude",
            "sed -i /gen/d .git/info/exclude",
            Some("gen/e/new.c"),
        ),
        (
            "mkdir -p gen ~/.config/git; touch gen/a; echo gen > ~/.config/git/ignore",
            ": > ~/.config/git/ignore",
            None,
        ),
    ] {
        let project = TestProject::new_guarded();
        project.run_shell(setup_script);

        let mut tui = project.start_tui((160, 40));
        assert_edit_is_detected(&project, &mut tui, "src/a.rs");
        project.run_cli("check exit");
        tui.wait_for_text("✓ tests");
        project.run_shell(change);
        match edited_path {
            Some(path) => assert_edit_is_detected(&project, &mut tui, path),
            None => _ = tui.wait_for_text("~ tests"),
        }

        assert_watcher_status(&mut tui, "Watched.");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn watches_are_released_when_directory_becomes_ignored() {
    let project = TestProject::new_guarded();
    project.run_shell("mkdir -p target/{1..90}");

    let tui = project.start_tui((160, 40));
    let count_script = format!(
        "cat /proc/{}/fdinfo/* | grep -c ^inotify || true",
        tui.child.process_id().unwrap()
    );
    let count_watches = || project.run_shell(&count_script).trim().parse::<usize>().unwrap();
    wait_until(|| count_watches() > 90);
    project.write(".gitignore", "target\n");
    wait_until(|| (5..40).contains(&count_watches()));
}
