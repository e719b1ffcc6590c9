//! Rewrites the command line of a check so that a masked failure still fails it.

use std::collections::BTreeSet;

use super::masked_exit_code::{ShellOptions, find_deciding_commands};

/// Reports a failure to the outer shell by a signal, which also arrives from a subshell or a
/// pipeline, and keeps the exit code for the rest of the line. 141 means SIGPIPE.
const PROLOGUE: &str = "countersign_status=0; \
    trap 'countersign_status=1' USR1; \
    trap 'test $countersign_status = 1 || countersign_status=141' USR2; \
    countersign_record() { set -- $?; \
    if test $1 = 141; then kill -s USR2 $$; else kill -s USR1 $$; fi; return $1; }; ( ";

const EPILOGUE: &str = "\n); countersign_exit=$?; \
    test $countersign_exit = 0 || exit $countersign_exit; \
    test $countersign_status != 1 || \
    echo 'countersign: a command failed, and the rest of the line discarded its exit code' >&2; \
    exit $countersign_status";

/// Returns shell text that runs all of `line`, and fails if one of its masked commands failed.
/// Returns `None` if `line` has no masked command that can be captured.
pub fn capture_masked_failures(line: &str) -> Option<String> {
    let options = ShellOptions::for_check(line);
    let mut insertions = BTreeSet::new();
    for command in find_deciding_commands(line, options) {
        match command.capture_site {
            Some(site) if site.is_guarded => insertions
                .extend([(site.range.start, "{ "), (site.range.end, " || countersign_record; }")]),
            Some(site) => insertions.extend([(site.range.end, " || countersign_record")]),
            None => {}
        }
    }
    if insertions.is_empty() {
        return None;
    }

    let mut rewritten = line.to_owned();
    for (character_index, insertion) in insertions.into_iter().rev() {
        let offset =
            line.char_indices().nth(character_index).map_or(line.len(), |(offset, _)| offset);
        rewritten.insert_str(offset, insertion);
    }

    let still_parses = !find_deciding_commands(&rewritten, options).is_empty();
    still_parses.then(|| format!("{PROLOGUE}{rewritten}{EPILOGUE}"))
}
