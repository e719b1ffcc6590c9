//! All terminal output. Escapes control characters in repository text and ignores a closed pipe.

use std::io;
use std::io::Write;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::util::text;
use crate::workflow::conditions::condition::Condition;

fn write_stdout(text: &[u8]) {
    let mut stdout = io::stdout().lock();
    // Ignore a closed pipe, so that the command finishes and returns its real exit code.
    if let Err(error) = stdout.write_all(text).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        eprint_line(format!("countersign: cannot write the output: {error}"));
        std::process::exit(2);
    }
}

/// Prints `line` to stdout with control characters escaped, including line breaks.
pub fn print_line(line: impl AsRef<str>) {
    write_stdout((text::escape_control_chars(line.as_ref()) + "\n").as_bytes());
}

/// Prints `lines` to stdout with control characters escaped, except line breaks.
pub fn print_lines(lines: impl AsRef<str>) {
    write_stdout((text::escape_multiline(lines.as_ref()) + "\n").as_bytes());
}

/// Prints a progress or diagnostic `line` to stderr with control characters escaped.
pub fn eprint_line(line: impl AsRef<str>) {
    _ = writeln!(io::stderr(), "{}", text::escape_control_chars(line.as_ref()));
}

/// Prints `value` to stdout as indented JSON.
pub fn print_json(value: &impl Serialize) {
    let serialized = serde_json::to_string_pretty(value).unwrap_or_default();
    write_stdout((text::escape_json_control_chars(&serialized) + "\n").as_bytes());
}

/// Prints `error` and its fix to stderr and, if `is_json` is set, as JSON to stdout.
pub fn print_error(error: &Error, is_json: bool) {
    if is_json {
        let mut report =
            error.partial_report.clone().unwrap_or_else(|| serde_json::json!({"schema": 1}));
        report["error"] = serde_json::json!({"message": error.message, "fix": error.fix});
        print_json(&report);
    }
    eprint_line(format!("countersign: {}", error.message));
    eprint_line(format!("  {}", error.fix));
}

/// Prints the hook's reply, skipping each stream whose text is empty.
pub fn print_hook_reply(stdout: &str, stderr: &str) {
    if !stdout.is_empty() {
        _ = writeln!(io::stdout(), "{stdout}");
    }
    if !stderr.is_empty() {
        eprint_line(stderr);
    }
}

/// Prints the bytes that `generate` writes, without escaping them.
pub fn print_generated_output(
    generate: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
) -> Result<bool> {
    let mut text = Vec::new();
    generate(&mut text).map_err(|error| {
        Error::input(format!("cannot generate it: {error}"), "Use --help instead.")
    })?;
    write_stdout(&text);
    Ok(true)
}

/// Prints each condition in `rows`, followed by its fix if it has one.
pub fn print_conditions(rows: &[Condition]) {
    for row in rows {
        let reported_suffix = if row.is_externally_reported { " (reported)" } else { "" };
        let agent_suffix = row.was_done_by_agent.map_or("", |was_done| {
            if was_done { "  [agent did this first]" } else { "  [agent skipped this]" }
        });

        print_line(format!(
            "  {} {:<7} {:<12} {}{reported_suffix}{agent_suffix}",
            row.state.glyph(),
            row.state,
            row.id,
            row.detail
        ));

        if let Some(fix) = &row.fix {
            print_line(format!("{:25}{fix}", ""));
        }
    }
}
