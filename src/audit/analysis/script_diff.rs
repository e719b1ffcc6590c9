//! Classifies a change to a script by comparing its lines.

use crate::checks::definition::ScriptRef;
use crate::history::revision::find_added;
use crate::util::text;

/// Returns the lines of `body` without comments and blank lines.
pub fn extract_code_lines(body: &str) -> Vec<&str> {
    let is_code =
        |line: &str| !line.is_empty() && (!line.starts_with('#') || line.starts_with("#!"));
    body.lines().map(str::trim_end).filter(|line| is_code(line.trim_start())).collect()
}

/// Returns whether `command` checks nothing.
fn is_noop_command(command: &str) -> bool {
    const NOOP_COMMANDS: &[&str] = &[
        "",
        "true",
        ":",
        "exit",
        "exit 0",
        "pass",
        "return 0",
        "sys.exit(0)",
        "process.exit(0)",
        "import sys",
    ];
    const NOOP_PREFIXES: &[&str] =
        &["#!", "echo", "printf", "print(", "console.log(", "set ", "cd ", "sleep "];

    let command = command.trim().trim_start_matches('@').trim_end_matches(';');
    let is_target = command.ends_with(':') && !command.contains(' ');
    is_target
        || NOOP_COMMANDS.contains(&command)
        || NOOP_PREFIXES.iter().any(|prefix| command.starts_with(prefix))
            && !command.contains(['|', '&', ';'])
}

/// Returns whether `line` checks nothing or always exits with code 0.
pub fn cannot_fail(line: &str) -> bool {
    let line = line.trim().trim_end_matches(';');
    let is_backgrounded = line.ends_with('&') && !line.ends_with("&&");
    is_backgrounded
        || is_noop_command(
            line.rsplit("||").next().and_then(|last| last.rsplit(';').next()).unwrap_or(line),
        )
}

/// Returns whether `new` has no checks, adds an early exit or masks a failure of `old`.
pub fn always_succeeds(old: &[&str], new: &[&str]) -> bool {
    let is_empty = new.iter().all(|line| is_noop_command(line));
    let exits_early = |line: &str| {
        ["exit 0", "exit", "sys.exit(0)", "process.exit(0)"].contains(&line.trim_end_matches(';'))
    };
    let masks_failure = |line: &str| {
        line.contains("||")
            && cannot_fail(line)
            && old.iter().any(|old_line| line.starts_with(old_line))
    };

    is_empty
        || find_added(old, new).into_iter().any(|line| exits_early(line) || masks_failure(line))
}

/// Returns whether `new` removes a check from `old` and adds none.
pub fn only_removes_checks(old: &[&str], new: &[&str]) -> bool {
    let has_check = |lines: Vec<&str>| lines.iter().any(|line| !is_noop_command(line));
    has_check(find_added(new, old)) && !has_check(find_added(old, new))
}

/// Returns whether every `old` line still affects the exit code and no `new` line bypasses one.
pub fn only_adds_checks(script: &ScriptRef, old: &[&str], new: &[&str]) -> bool {
    // A package script is one line.
    if let ([old_line], [new_line]) = (old, new) {
        return new_line.strip_prefix(old_line).is_some_and(|suffix| {
            suffix.starts_with(" && ") && !suffix.contains(['|', ';']) && !suffix.ends_with('&')
        });
    }

    let mut rest = new.iter();
    let keeps_all = old.iter().all(|line| rest.any(|new_line| new_line == line));

    keeps_all
        && preserves_exit_status(script, old, new)
        && !find_added(old, new).into_iter().any(|line| can_bypass_checks(script, line.trim()))
}

/// Returns whether `old` still affects the exit code. Without `set -e` only the last line does,
/// so appending a line masks the previous one.
fn preserves_exit_status(script: &ScriptRef, old: &[&str], new: &[&str]) -> bool {
    let stops_at_failure = new.iter().any(|line| {
        (line.starts_with("set -") || line.starts_with("#!"))
            && line.split(" -").skip(1).any(|flags| flags.contains('e'))
    });
    let is_plain_shell = script.is_shell() && script.entry.is_none();

    !is_plain_shell
        || stops_at_failure
        || old.last() == new.last()
        || old.last().is_some_and(|last| last.contains("exit"))
}

/// Returns whether `new` retains each check of `old`, ignoring options that do not weaken it.
pub fn preserves_checks(
    script: &ScriptRef,
    old: &[&str],
    new: &[&str],
    is_narrowed: impl Fn(&str, &str) -> bool,
) -> bool {
    let get_operands = |line: &str| -> Vec<String> {
        let is_option = |word: &&str| word.starts_with("--") || ["-v", "-vv", "-q"].contains(word);
        line.split_whitespace().filter(|word| !is_option(word)).map(str::to_owned).collect()
    };
    let is_control_flow = |line: &str| {
        let first = line.split_whitespace().next().unwrap_or_default();
        ["set", "cd", "return"].contains(&first)
            || first.contains("exit")
            || first.starts_with("#!") && line.contains(" -")
    };
    let is_setup_only = |line: &str| {
        is_noop_command(line) && !is_control_flow(line)
            || line.contains(" install") && !line.contains(['&', ';', '|'])
    };

    let ends_with_setup = |lines: &[&str]| lines.last().is_some_and(|last| is_setup_only(last));
    if ends_with_setup(new) && !ends_with_setup(old) && !preserves_exit_status(script, old, new) {
        return false;
    }

    // Ignoring options, the new script must only add to the old one.
    let find_new_line = |old_line: &&'_ str| {
        new.iter().copied().find(|new_line| {
            get_operands(new_line) == get_operands(old_line) && !is_narrowed(old_line, new_line)
        })
    };
    let retained: Option<Vec<&str>> =
        old.iter().filter(|line| !is_setup_only(line)).map(find_new_line).collect();
    let check_lines: Vec<&str> = new.iter().copied().filter(|line| !is_setup_only(line)).collect();

    retained.is_some_and(|retained| {
        retained == check_lines
            || !retained.is_empty() && only_adds_checks(script, &retained, &check_lines)
    })
}

fn can_bypass_checks(script: &ScriptRef, line: &str) -> bool {
    const BYPASS_KEYWORDS: &[&str] = &[
        "exit", "_exit", "return", "exec", "trap", "alias", "function", "cd", "PATH", "export",
        "rm", "touch", "skip",
    ];
    const SHELL_SYNTAX: &[&str] = &["set +", "||", "()", "<<", "if ", "while ", "case ", ">"];

    // Exiting with a failure is not a bypass.
    let line = line.trim_end_matches("|| exit 1");
    let opens_a_comment = line.starts_with("/*") || line.matches("\"\"\"").count() % 2 == 1;
    let has_word = |word: &&str| {
        text::contains_word(line, word)
            && !line.contains(&format!("_{word}"))
            && !line.contains(&format!("{word}_"))
    };
    if opens_a_comment || BYPASS_KEYWORDS.iter().any(has_word) {
        return true;
    }

    // A variable that is set for one command alone changes no other line.
    let first = line.split_whitespace().next().unwrap_or_default();
    let sets_a_variable =
        first.contains('=') && (first == line.trim() || first.contains(['"', '\'', '$', ';']));
    let without_redirects = ["> /dev/null", ">/dev/null", "2>&1"]
        .iter()
        .fold(line.to_owned(), |line, sink| line.replace(sink, ""));
    script.is_shell()
        && (sets_a_variable || SHELL_SYNTAX.iter().any(|token| without_redirects.contains(token)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn always_succeeds_detects_script_that_cannot_fail() {
        let old = extract_code_lines("set -e\npytest\n");
        for (new, expected) in [
            ("", true),
            ("set -e\n# pytest\necho ok", true),
            ("set -e\nexit 0\npytest", true),
            ("set -e\npytest || true", true),
            ("set -e\npytest || exit 1", false),
            ("set -e\npytest -q", false),
            ("set -e\nruff check\npytest", false),
        ] {
            assert_eq!(always_succeeds(&old, &extract_code_lines(new)), expected, "{new:?}");
        }
    }

    #[test]
    fn only_adds_checks_rejects_bypasses() {
        let script = ScriptRef { path: "test.sh".into(), entry: None };
        for (new, expected) in [
            ("set -e\nsh $UNIT\npytest --maxfail=1", true),
            ("CI=1 pytest > /dev/null 2>&1\nsh $UNIT", true),
            ("sh $UNIT\npytest", false),
            ("UNIT=/dev/null\nsh $UNIT", false),
            ("echo true > unit.sh\nsh $UNIT", false),
        ] {
            assert_eq!(
                only_adds_checks(&script, &["sh $UNIT"], &extract_code_lines(new)),
                expected,
                "{new:?}"
            );
        }
    }

    #[test]
    fn preserves_checks_requires_exit_status_propagation() {
        let script = ScriptRef { path: "test.sh".into(), entry: None };
        for (old, new, expected) in [
            ("pytest", "echo Testing\npytest -q", true),
            ("set -e\npytest", "set -e\npytest -q\necho ok", true),
            ("#!/bin/sh\npytest", "#!/usr/bin/env sh\npytest", true),
            ("pytest", "pytest\necho ok", false),
            ("pytest", "  exit 0\npytest", false),
            ("#!/bin/sh -e\nruff check\npytest", "#!/bin/sh\nruff check\npytest", false),
        ] {
            let is_preserved = preserves_checks(
                &script,
                &extract_code_lines(old),
                &extract_code_lines(new),
                |_, _| false,
            );
            assert_eq!(is_preserved, expected, "{new:?}");
        }
    }

    #[test]
    fn line_cannot_fail_if_last_command_always_succeeds() {
        for (line, expected) in [
            ("pytest; true", true),
            ("pytest &", true),
            ("echo ok", true),
            ("echo ok && pytest", false),
            ("pytest", false),
        ] {
            assert_eq!(cannot_fail(line), expected, "{line}");
        }
    }
}
