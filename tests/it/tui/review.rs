//! Tests of the Review tab, the feature screen and the diff view.

use crate::audit::{commit_files, generate_fake_secret};
use crate::support::{
    LEDGER_FILE, PASSING_CONFIG, PASSPHRASE, TestProject, TestTerminal, build_feature_json,
    wait_until,
};

/// Creates a project in which each of `features` (id, path, content) is done in one commit.
fn create_finished_project(features: &[(&str, &str, &str)]) -> TestProject {
    let project = TestProject::new();
    project.write_list(
        &features.iter().map(|(id, ..)| build_feature_json(id, "todo", "true")).collect::<Vec<_>>(),
    );
    project.commit("Plan");
    let project = project.with_config(PASSING_CONFIG);

    for (id, path, text) in features {
        project.run_cli(&format!("start {id}")).assert_exit_code(0);
        project.write(path, text);
        project.run_cli(&format!("verify {id}")).assert_exit_code(0);
        project.commit(&format!("{id}: work"));
    }
    project
}

fn contains_in_order(screen: &str, texts: &[&str]) -> bool {
    let offsets: Option<Vec<usize>> = texts.iter().map(|text| screen.find(text)).collect();
    offsets.is_some_and(|offsets| offsets.is_sorted())
}

#[test]
fn review_is_sorted_by_risk_and_lists_every_change() {
    let vacuous_test = "def test_a():\n    pass\n";
    let project = create_finished_project(&[
        ("F1", "a.py", "a = 1\n"),
        ("F2", "auth/login.py", "b = 1\n"),
        ("F3", "test_a.py", vacuous_test),
    ]);
    commit_files(&project, &[("stray.py", "c = 1\n")]);

    let expected = [
        "5 commits",
        "1 alert: test-hollow",
        "3 features to stamp",
        "ALERTS",
        "Feature F3  test-hollow",
        "Feature F2  sensitive: login.py",
        "Feature F1  passed earlier",
        "OF NO FEATURE",
    ];
    let mut tui = project.start_tui((140, 40));
    tui.send_keys("3").wait_for_screen(|screen| contains_in_order(screen, &expected));
    tui.send_keys("jjjj\r").wait_for_text("Diff: of no feature").wait_for_text("stray.py");
}

#[test]
fn batch_of_approvals_and_checked_steps_is_signed_with_one_passphrase() {
    let key = format!("API_KEY = '{}'\n", generate_fake_secret());
    let project = create_finished_project(&[
        ("F1", "keys.py", &key),
        ("F2", "b.py", "b = 1\nc = 2\n"),
        ("F3", "c.py", "c = 1\n"),
    ]);

    let mut tui = project.start_tui((140, 40));
    tui.send_keys("3")
        .wait_for_text("Feature F1  secret-added")
        .wait_for_text("Feature F2  passed")
        .wait_for_screen(|screen| contains_in_order(screen, &["Feature F2", "Feature F3"]))
        .send_keys("j")
        .wait_for_text("Its commits")
        .send_keys("k")
        .send_keys("\r")
        .wait_for_text("Diff: commit")
        .wait_for_text("API_KEY = '••••••'");
    tui.send_keys("a")
        .wait_for_text("the work on F1")
        .send_keys(">")
        .wait_for_text("the work on F2")
        .wait_for_text("[ ] open it");
    tui.send_keys("t")
        .wait_for_text("[x] open it")
        .send_keys("a")
        .wait_for_text("the work on F3")
        .send_keys("a");

    // `init` has already accepted their command, because it is also the build command.
    tui.wait_for_screen(|screen| {
        screen.matches("`true`: pass").count() == 2 && !screen.contains('◐')
    });
    tui.send_keys("\r")
        .wait_for_text("passphrase")
        .send_keys(&format!("{PASSPHRASE}\r"))
        .wait_for_text("Signed: approve");
    assert!(!String::from_utf8_lossy(&tui.raw_output).contains(&generate_fake_secret()[..10]));

    let approvals =
        [0, 1, 2].map(|index| project.get_status()["features"][index]["approval"].take());
    assert_eq!(approvals, ["none", "approved", "approved"]);
    assert_eq!(
        (project.get_finding_kinds("alert"), project.read(LEDGER_FILE).matches("open it").count()),
        (String::new(), 1)
    );
}

/// Starts the TUI and opens F1's diff.
fn open_diff(project: &TestProject) -> TestTerminal {
    let mut tui = project.start_tui((140, 40));
    tui.send_keys("3")
        .wait_for_text("Feature F1  passed")
        .wait_for_text("+3 -0")
        .wait_for_text("Its commits")
        .send_keys("\r")
        .wait_for_text("the work on F1");
    tui
}

#[test]
fn checked_step_persists_and_edit_invalidates_it_and_pending_approval() {
    let project =
        create_finished_project(&[("F1", "a.py", "a = 1\nb = 1\n"), ("F2", "b.py", "b = 1\n")]);
    let mut first = open_diff(&project);
    first.send_keys("t").wait_for_text("[x] open it");
    wait_until(|| {
        project.try_run_shell("ls ~/.local/state/countersign/repositories/*/seen*").exit_code == 0
    });

    let mut tui = open_diff(&project);
    tui.wait_for_text("[x] open it")
        .send_keys("a")
        .wait_for_text("the work on F2")
        .send_keys("q")
        .wait_for_text("1 to sign");
    project.append("a.py", "c = 1\n");
    project.commit("F1: more");

    tui.wait_for_text("F1: more")
        .wait_for_screen(|screen| screen.matches("F1: more").count() > 1)
        .send_keys("s")
        .wait_for_text("Changed since you read it");
    first.wait_for_text("[ ] open it");
}

#[test]
fn diff_shows_highlighting_split_view_context_moves_and_coverage() {
    let format_lines = |range: std::ops::Range<u8>| {
        range.map(|n| format!("value_{n} = compute({n})\n")).collect::<String>()
    };
    let project = TestProject::new();
    project.write("a.py", format_lines(0..30));
    project.write("b.py", format_lines(40..44));
    project.commit("Begin");
    let report = "printf 'SF:a.py\\nDA:21,0\\nDA:22,4\\nend_of_record\\n' > lcov.info";
    let project = project.with_config(&format!(
        "[checks]\ntests = {{ run = \"{report}\", coverage = \"lcov.info\" }}\n"
    ));

    let edited = format!(
        "{}if fresh:\n    ran = 1\n{}{}",
        format_lines(0..20),
        format_lines(21..30),
        format_lines(40..44)
    );
    commit_files(&project, &[("a.py", &edited), ("b.py", "pass\n")]);
    project.run_cli("check exit");

    let mut tui = project.start_tui((180, 50));
    tui.send_keys("3")
        .wait_for_text("OF NO FEATURE")
        .send_keys("\r")
        .wait_for_text("1 not run by any test")
        .wait_for_text("4 moved");
    let is_side_by_side = |screen: &str| {
        screen.lines().any(|line| contains_in_order(line, &["-value_20", "21!+if fresh"]))
    };
    tui.wait_for_screen(is_side_by_side)
        .send_keys("|")
        .wait_for_screen(|screen| !is_side_by_side(screen) && screen.contains("21!+if"));

    assert!(!tui.parser.screen().contents().contains("value_10 "));
    tui.send_keys("+").wait_for_text("value_10 ");

    // Plain text, a function and a number.
    let row = tui.parser.screen().rows(0, 180).position(|line| line.contains("value_10 ")).unwrap();
    let count_colours = |screen: &vt100::Screen| {
        let cells = (50..90).filter_map(|column| screen.cell(row.try_into().unwrap(), column));
        cells
            .map(|cell| format!("{:?}", cell.fgcolor()))
            .collect::<std::collections::HashSet<_>>()
            .len()
    };
    tui.wait_for_cells(|screen| count_colours(screen) >= 3);
}

#[test]
fn quit_warns_once_about_unsigned_approvals() {
    let project = create_finished_project(&[("F1", "a.py", "a = 1\n"), ("F2", "b.py", "b = 1\n")]);
    let mut tui = project.start_tui((140, 40));
    tui.send_keys("3").wait_for_text("Its commits").send_keys("\r").wait_for_text("a approve");

    // The command palette lists the diff view's actions by name.
    tui.send_keys(":side_by").wait_for_text("side by side, where").send_keys("\r");
    tui.send_keys("a")
        .wait_for_text("1 to sign")
        .send_keys("qq")
        .wait_for_text("1 marked and not signed");
    tui.send_keys("q").wait_for_exit().assert_exit_code(0);
}
