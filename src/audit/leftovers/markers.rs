//! Recognizes leftover lines: conflict markers, debugger calls, TODOs and commented-out code.

use crate::history::{LeftoverKind, LeftoverLine};
use crate::secrets::detection::redact_secrets;
use crate::util::{paths, text};

/// By file extension, the statements that stop in a debugger or dump to one.
const DEBUGGER_CALLS: &[(&[&str], &[&str])] = &[
    (&["js", "jsx", "ts", "tsx", "mjs", "cjs", "vue", "svelte"], &["debugger"]),
    (&["py"], &["breakpoint()", "pdb.set_trace(", "ipdb.set_trace(", "pudb.set_trace("]),
    (&["rs"], &["dbg!("]),
    (&["rb"], &["binding.pry", "binding.irb", "byebug"]),
    (&["go"], &["runtime.Breakpoint("]),
    (&["cs"], &["Debugger.Break("]),
    (&["php"], &["xdebug_break("]),
];

/// Returns the leftover lines in `source`, the content of `path`.
pub fn scan_leftover_lines(path: &str, source: &str) -> Vec<LeftoverLine> {
    if text::is_generated(source) && !source.contains("\n>>>>>>> ") {
        return Vec::new();
    }

    let extension = paths::extension(path);
    let debuggers = DEBUGGER_CALLS
        .iter()
        .find(|(extensions, _)| extensions.contains(&extension))
        .map_or(&[][..], |(_, calls)| calls);

    let is_doc = paths::is_documentation(path);
    let is_code = !is_doc
        && !paths::is_lockfile(path)
        && !["json", "jsonl", "txt", "csv", "svg", "snap"].contains(&extension);
    // One marker alone may be an example. A real conflict has all three.
    let has_conflict = source.contains("\n>>>>>>> ") && source.contains("\n=======");
    let mut leftovers = Vec::new();
    let mut commented_line_count = 0;
    let mut in_fence = false;

    // A very long line is minified or data.
    for (index, line) in source.lines().enumerate().filter(|(_, line)| line.len() < 1000) {
        let trimmed = line.trim();
        in_fence ^= is_doc && trimmed.starts_with("```");
        commented_line_count =
            if is_code && is_commented_code(trimmed) { commented_line_count + 1 } else { 0 };

        let kind = if has_conflict && !in_fence && line.starts_with("<<<<<<< ") {
            LeftoverKind::Conflict
        } else if debuggers.iter().any(|call| contains_call(trimmed, call)) {
            LeftoverKind::Debugger
        } else if is_code
            && ["TODO", "FIXME", "XXX", "HACK"]
                .iter()
                .any(|marker| has_comment_marker(trimmed, marker))
        {
            LeftoverKind::Todo
        } else if commented_line_count == 3 {
            LeftoverKind::CommentedCode
        } else {
            continue;
        };

        leftovers.push(LeftoverLine {
            kind,
            path: path.to_owned(),
            line: index + 1,
            text: text::truncate_chars(&redact_secrets(trimmed), 120),
        });
    }

    leftovers
}

/// Returns whether `line` contains `call` outside a comment, a string or a longer name.
fn contains_call(line: &str, call: &str) -> bool {
    line.match_indices(call).any(|(offset, _)| {
        let before = &line[..offset];
        let after = line[offset + call.len()..].trim_start();
        let in_string =
            ['"', '\'', '`'].iter().any(|quote| before.matches(*quote).count() % 2 == 1);
        let in_comment = before.contains("//")
            || before.contains("# ")
            || before.starts_with(['*', '#'])
            || before.contains("/*");

        let is_statement = call.ends_with(['(', ')'])
            || (after.is_empty() || after.starts_with([';', '}']))
                && (before.trim().is_empty() || before.trim_end().ends_with([';', '{', ')']));
        is_statement
            && !in_string
            && !in_comment
            && !before.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.')
    })
}

fn has_comment_marker(line: &str, marker: &str) -> bool {
    line.find(marker).is_some_and(|offset| {
        text::contains_word(line, marker)
            && ["//", "#", "/*", "*", "--", ";"]
                .iter()
                .any(|prefix| line[..offset].contains(prefix))
    })
}

fn is_commented_code(line: &str) -> bool {
    let comment = line
        .strip_prefix("//")
        .filter(|rest| !rest.starts_with(['/', '!']))
        .or(line.strip_prefix("# "));
    comment.map(str::trim).is_some_and(|code| {
        code.ends_with([';', '{', '}'])
            || code.ends_with([')', ':']) && code.contains('(') && !code.contains(" (")
            || code.split(' ').nth(1) == Some("=")
    })
}

/// Returns whether `old` and `new` differ only in a version number.
pub fn is_version_bump(old: &str, new: &str) -> bool {
    let strip_digits = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "");
    let is_version = |line: &str| {
        let key = line
            .split(['=', ':'])
            .next()
            .unwrap_or_default()
            .trim_matches(|c: char| !c.is_alphabetic())
            .to_lowercase();
        ["version", ""].contains(&key.as_str())
            && line.contains('.')
            && (!key.is_empty() || old.lines().count() == 1)
    };

    old.lines().count() == new.lines().count()
        && old != new
        && old
            .lines()
            .zip(new.lines())
            .all(|(a, b)| a == b || is_version(a) && strip_digits(a) == strip_digits(b))
}
