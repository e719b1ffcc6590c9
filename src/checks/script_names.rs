//! Classifies the name of a script, a task or a make target by the words in it.

use crate::util::words::split_name_words;

const TEST_WORDS: &[&str] = &[
    "test",
    "tests",
    "runtests",
    "unittest",
    "unittests",
    "spec",
    "specs",
    "e2e",
    "unit",
    "integration",
    "acceptance",
    "regression",
    "smoke",
    "suite",
    "suites",
];

const CHECK_WORDS: &[&str] = &["check", "checks", "verify", "validate"];

/// Returns whether `name` contains one of `candidates` as a word, ignoring case.
pub fn contains_word(name: &str, candidates: &[&str]) -> bool {
    split_name_words(name).any(|word| candidates.contains(&word.text.as_str()))
}

/// Returns whether `name` says that it runs tests, as `test:unit` and `run-e2e.sh` do.
pub fn is_test_name(name: &str) -> bool {
    // The word splitter keeps digits attached, so `test2` needs its suffix removed.
    let without_number = name.replace(|character: char| character.is_ascii_digit(), " ");
    contains_word(name, TEST_WORDS) || contains_word(&without_number, TEST_WORDS)
}

/// Returns whether `name` says that it runs tests or any other check, as `verify.sh` does.
pub fn is_check_name(name: &str) -> bool {
    is_test_name(name) || contains_word(name, CHECK_WORDS)
}
