//! Tests of `prove`, test links and attachments in the TUI.

use crate::proof::format_linked_tests;
use crate::support::{TestProject, wait_until};

#[test]
fn prove_key_runs_all_pending_features_after_confirmation() {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    project.run_cli("start F2").assert_exit_code(0);
    project.write("search.txt", "works\n");
    project.write("tests/search.sh", "true\n");
    project.run_cli("verify F2 --test search").assert_exit_code(0);
    project.append("suite.sh", "# not yet accepted\n");
    project.run_cli("check exit");

    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("✓ 1").send_keys("O").wait_for_text("Run these commands?");
    assert!(project.get_feature_status(0)["proof"]["earned"].is_null());

    tui.send_keys("y")
        .wait_for_text("Earned: F1. Hollow: F2.")
        .wait_for_text("★ 1")
        .wait_for_text("☆ 1");
    tui.send_keys("s").wait_for_text("Earned: its test fails without its work.");
}

#[test]
fn proving_can_be_cancelled() {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    project.write("tests/old.sh", "touch reached; sleep 600\n");

    let mut tui = project.spawn_terminal("mkdir ~/tmp; TMPDIR=~/tmp exec countersign", (140, 40));
    tui.wait_for_text("NEEDS YOU").send_keys("O").wait_for_text("proving 1/1 F1");
    wait_until(|| project.has_checkout_file("reached"));
    tui.send_keys("x").wait_for_text("cancelled");
    assert!(project.get_feature_status(0)["proof"]["earned"].is_null());
}

#[test]
fn reviewer_confirms_inferred_tests_or_selects_others() {
    let project = TestProject::new_with_suite();
    project.add_code_and_test("cart");
    project.mark_done(0);
    project.commit("Go on");
    project.run_cli("check exit");
    assert_eq!(project.get_feature_states(0), "done none none");

    let mut tui = project.start_tui((140, 40));
    tui.wait_for_text("? 1")
        .send_keys("c")
        .wait_for_text("[x] ✓ cart")
        .send_keys("\r")
        .wait_for_text("F1 has 1 test.");
    assert_eq!(project.get_feature_states(0), "done pass none");

    tui.wait_for_text("picked by you")
        .send_keys("c")
        .wait_for_text("1 ticked")
        .send_keys("old ")
        .wait_for_text("2 ticked");
    tui.send_keys("\r").wait_for_text("F1 has 2 tests.");
    assert_eq!(format_linked_tests(&project.get_feature_status(0)), "named cart:pass old:pass");
}

#[test]
fn test_failure_shows_message_and_opens_in_editor() {
    let project = TestProject::new_with_suite();
    project.implement_feature("F1", "cart");
    project.write("cart.txt", "no\n");
    project.run_cli("check exit");

    let mut tui = project.spawn_terminal("EDITOR='echo >~/opened' exec countersign", (140, 40));
    tui.wait_for_text("✗ 1/1")
        .wait_for_text("it gave 1")
        .wait_for_text("1 failed, 1 passed")
        .send_keys("f");
    wait_until(|| project.try_run_shell("grep -q tests/cart.sh ~/opened").exit_code == 0);
}

#[test]
fn image_is_rendered_inline_or_opened_in_external_viewer() {
    let project = TestProject::new_with_suite();
    project.run_shell(
        "printf '\\211PNG picture' > ~/shot.sh; mkdir ~/bin; \
                printf '#!/bin/sh\\necho \"$1\" > ~/opened\\n' > ~/bin/xdg-open; chmod +x ~/bin/*; \
                cp ~/bin/xdg-open ~/bin/open; countersign verify F1 -m seen --attach ~/shot.sh",
    );

    let mut kitty = project.spawn_terminal("TERM=xterm-kitty exec countersign", (140, 40));
    kitty.wait_for_text("shot.sh").send_keys("i").wait_for_text("Press Enter");
    assert!(String::from_utf8_lossy(&kitty.raw_output).contains("\x1b_Ga=T,f=100"));
    kitty.send_keys("\n").wait_for_text("Clean exit");

    let mut plain = project.spawn_terminal("PATH=~/bin:$PATH exec countersign", (140, 40));
    plain.wait_for_text("shot.sh").send_keys("i").wait_for_text("Sent to your viewer");
    wait_until(|| project.try_run_shell("grep -q 'attachment.png$' ~/opened").exit_code == 0);
}
