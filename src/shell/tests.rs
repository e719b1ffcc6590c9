//! Runs rewritten command lines in real shells.

use super::capture::capture_masked_failures;
use super::masked_exit_code::ShellOptions;
use crate::fs::write_without_fsync;

/// Runs `line` with `TESTS` replaced by a command that exits with `test_exit_code`.
fn run_captured(shell: &str, line: &str, test_exit_code: i32) -> std::process::Output {
    let directory = tempfile::tempdir().unwrap();
    let script = format!("exit {test_exit_code}");
    write_without_fsync(&directory.path().join("test.sh"), script).unwrap();

    let text = capture_masked_failures(&line.replace("TESTS", "sh test.sh")).expect(line);
    let flags = if ShellOptions::for_check(line).errexit { "-ec" } else { "-c" };
    let mut command = std::process::Command::new(shell);
    command.args([flags, &text]).current_dir(directory.path()).output().unwrap()
}

#[test]
fn a_masked_failure_fails_the_line_and_the_rest_still_runs() {
    for line in [
        "TESTS; echo end",
        "TESTS > log 2>&1; cat log; echo end # comment",
        "echo 'ünï'; TESTS 'ö' || true; echo end",
        "TESTS && echo ok || echo failed; echo end",
        "(TESTS; echo inner) > log; echo end",
        "trap 'echo end' EXIT; TESTS; exit 0",
        "TESTS; exec echo end",
        "[ -e test.sh ] && TESTS; echo end",
        "for name in a b; do TESTS $name; done; echo end",
        "if TESTS; then echo ok; fi; echo end",
        "TESTS & wait; echo end",
        "TESTS || true # comment\necho end",
    ] {
        for shell in ["bash", "sh"] {
            for (test_exit_code, expected) in [(0, 0), (3, 1)] {
                let output = run_captured(shell, line, test_exit_code);
                assert_eq!(output.status.code(), Some(expected), "{shell}: {line}: {output:?}");
                assert!(output.stdout.ends_with(b"end\n"), "{shell}: {line}: {output:?}");
            }
        }
    }
}

#[test]
fn a_false_guard_and_a_failed_cleanup_do_not_fail_the_line() {
    for line in ["[ -e absent ] && TESTS; echo end", "rm absent; TESTS; cat absent; echo end"] {
        assert_eq!(run_captured("bash", line, 0).status.code(), Some(0), "{line}");
    }
}

#[test]
fn a_line_that_masks_nothing_is_not_rewritten() {
    for line in ["pytest", "./cleanup; pytest", "./lint || true", "pytest\necho done"] {
        assert_eq!(capture_masked_failures(line), None, "{line}");
    }
}
