//! Recognizes runs that failed because of the host or the isolation rather than the code.

use std::collections::BTreeSet;

use crate::test_runners::test_result::TestResult;

/// A cause of failure that says nothing about the code under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum EnvironmentFailure {
    #[strum(to_string = "the disk was full")]
    DiskFull,
    #[strum(to_string = "a process was killed")]
    Killed,
    #[strum(to_string = "it needed the network or a service")]
    NetworkDenied,
    #[strum(to_string = "access to a file or socket was denied")]
    AccessDenied,
}

/// The C library's messages, and the error codes that runtimes print instead, in lower case.
const FAILURE_MESSAGES: &[(EnvironmentFailure, &[&str])] = &[
    (EnvironmentFailure::DiskFull, &["no space left", "enospc", "quota exceeded", "disk is full"]),
    (
        EnvironmentFailure::Killed,
        &["exit 137", "exit 143", "killed by signal", "sigkill", "signal: killed", " killed    "],
    ),
    (
        EnvironmentFailure::NetworkDenied,
        &[
            "network is unreachable",
            "enetunreach",
            "connection refused",
            "econnrefused",
            "failure in name resolution",
            "eai_again",
            "enotfound",
            "fetch failed",
            "name or service not known",
            "could not resolve host",
            "couldn't connect to server",
            "unknownhostexception",
        ],
    ),
    (
        EnvironmentFailure::AccessDenied,
        &[
            "read-only file system",
            "erofs",
            "cross-device link",
            "exdev",
            "resource busy",
            "value too large for defined data type",
            "eacces",
            "[errno 13]",
            "os error 13",
            ": permission denied",
            "operation not permitted",
            "attempt to write a readonly database",
        ],
    ),
];

/// Returns the failures that a run's `detail`, its `output` or a message of its `tests` names.
pub fn find_environment_failures(
    detail: &str,
    output: &str,
    tests: &[TestResult],
) -> BTreeSet<EnvironmentFailure> {
    let test_messages = tests.iter().filter_map(|test| test.message.as_deref());
    let texts: Vec<&str> = [detail, output].into_iter().chain(test_messages).collect();
    let text = texts.join("\n").to_lowercase();

    let matching_rows = FAILURE_MESSAGES
        .iter()
        .filter(|(_, messages)| messages.iter().any(|message| contains_term(&text, message)));
    matching_rows.map(|(failure, _)| *failure).collect()
}

/// Returns whether `term` occurs in `text` other than as a part of a longer word.
fn contains_term(text: &str, term: &str) -> bool {
    text.match_indices(term).any(|(start, _)| {
        let extends_left = term.starts_with(char::is_alphanumeric)
            && text[..start].ends_with(char::is_alphanumeric);
        let extends_right = term.ends_with(char::is_alphanumeric)
            && text[start + term.len()..].starts_with(char::is_alphanumeric);
        !extends_left && !extends_right
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::environment_failure::EnvironmentFailure::*;

    #[test]
    fn system_errors_are_recognized_and_assertion_failures_are_not() {
        let cases = [
            ("head: error writing 'out': No space left on device", Some(DiskFull)),
            ("check.sh: line 1:    12 Killed                  ./app", Some(Killed)),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", Some(NetworkDenied)),
            ("PermissionError: [Errno 13] Permission denied: '/home/a/.rc'", Some(AccessDenied)),
            ("assert 'ok' == 'permission denied'", None),
            ("FAIL RoleAccessTest: expected 2 monsters killed, got 1", None),
        ];
        for (output, expected) in cases {
            let failures = find_environment_failures("exit 1", output, &[]);
            assert_eq!(failures.first().copied(), expected, "{output}");
        }
    }
}
