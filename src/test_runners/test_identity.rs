//! Matches tests across runs when their names contain values that change from run to run.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::test_result::{TestId, TestOutcome, TestResult};

/// A duration or an attempt number that a runner appends to a name.
static VOLATILE_SUFFIX: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let duration = r"[0-9]+(\.[0-9]+)? ?(ms|s|sec)";
    let suffix = format!(r" # time={duration}| in {duration}| [(\[]{duration}[)\]]");
    Regex::new(&format!(r"({suffix}| \(attempt [0-9]+\))+$")).ok()
});

/// Generated values, and the row numbers of JUnit 5, rstest and PHPUnit.
static VOLATILE_VALUE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"[[:xdigit:]]{8}([-_][[:xdigit:]]{4}){3}[-_][[:xdigit:]]{12}",
        r"0x[[:xdigit:]]{7,}|@[0-9a-f]{6,8}(?-u:\b)|[0-9a-f]{16,}",
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T _][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?",
        r"[0-9]{10,}(\.[0-9]+)?|[0-9]+\.[0-9]{9,}",
        r"(/private)?(/tmp|/var/tmp|/var/folders/[^/]+/[^/]+/T)/(pytest-of-[^/]+/)?[[:word:].-]+",
        r"(localhost|127\.0\.0\.1|\[::1\]):[0-9]{5}",
        r"\[[0-9]+\] |::case_[0-9]+|with data set #[0-9]+",
    ];
    Regex::new(&patterns.join("|")).ok()
});

/// A part of a pytest parameter id that can be an argument's name with a row index: `items2`.
static INDEXED_ARGUMENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"([\[-][[:alpha:]_][[:word:]]*?)[0-9]+(?-u:\b)").ok());

/// Returns `name` without timings, and with a placeholder for each generated value.
pub fn get_stable_name(name: &str) -> String {
    let Some(suffix) = &*VOLATILE_SUFFIX else { return name.to_owned() };
    let Some(value) = &*VOLATILE_VALUE else { return name.to_owned() };
    value.replace_all(&suffix.replace(name, ""), "*").into_owned()
}

/// Returns, for each of `ids`, the index in `tests` of the test that it refers to.
///
/// An exact match is preferred. The other ids are paired one to one with tests that differ only in
/// volatile parts, so a removed parameter row still leaves an id unmatched. Among several
/// candidates, the one with the worst outcome is taken first.
pub fn match_test_ids(ids: &[&TestId], tests: &[TestResult]) -> Vec<Option<usize>> {
    let expected_ids: HashSet<&TestId> = ids.iter().copied().collect();
    let expected_files: HashSet<&Option<String>> = ids.iter().map(|id| &id.file).collect();
    let mut candidates: Vec<usize> = (0..tests.len()).collect();
    if !expected_files.contains(&None) {
        candidates.retain(|&index| expected_files.contains(&tests[index].id.file));
    }
    candidates.sort_by_key(|&index| get_severity(tests[index].outcome));

    let exact_indices: HashMap<&TestId, usize> =
        candidates.iter().map(|&index| (&tests[index].id, index)).collect();
    let mut matches: Vec<Option<usize>> =
        ids.iter().map(|id| exact_indices.get(id).copied()).collect();
    if matches.iter().all(Option::is_some) {
        return matches;
    }

    let indexed_arguments = find_indexed_arguments(candidates.iter().map(|&index| &tests[index]));
    let mut unclaimed: HashMap<String, Vec<usize>> = HashMap::new();
    for index in candidates.into_iter().filter(|&index| !expected_ids.contains(&tests[index].id)) {
        let key = build_match_key(&tests[index].id.name, &indexed_arguments);
        unclaimed.entry(key).or_default().push(index);
    }

    for (id, matched) in ids.iter().zip(&mut matches).filter(|(_, matched)| matched.is_none()) {
        let key = build_match_key(&id.name, &indexed_arguments);
        let Some(indices) = unclaimed.get_mut(&key) else { continue };
        // An id that was stored without a file matches a test in any file.
        let position =
            indices.iter().rposition(|&index| id.file.is_none() || id.file == tests[index].id.file);
        *matched = position.map(|position| indices.remove(position));
    }
    matches
}

fn get_severity(outcome: TestOutcome) -> u8 {
    match outcome {
        TestOutcome::Pass => 0,
        TestOutcome::NotRun => 1,
        TestOutcome::Skip => 2,
        TestOutcome::Fail => 3,
    }
}

/// A pytest function, and one of its arguments with the preceding `[` or `-`.
#[derive(PartialEq, Eq, Hash)]
struct PytestArgument<'a> {
    function: &'a str,
    name: &'a str,
}

/// Finds the arguments that pytest numbers. Numbering starts at 0, which excludes literal values
/// such as `sha256` and `v2`.
fn find_indexed_arguments<'a>(
    tests: impl Iterator<Item = &'a TestResult>,
) -> HashSet<PytestArgument<'a>> {
    let mut arguments = HashSet::new();
    for test in tests {
        let Some((function, _)) = test.id.name.split_once('[') else { continue };
        for captures in INDEXED_ARGUMENT.iter().flat_map(|regex| regex.captures_iter(&test.id.name))
        {
            let (full_match, [name]) = captures.extract();
            if full_match.strip_prefix(name) == Some("0") {
                arguments.insert(PytestArgument { function, name });
            }
        }
    }
    arguments
}

fn build_match_key(name: &str, indexed_arguments: &HashSet<PytestArgument>) -> String {
    let stable_name = get_stable_name(name);
    let Some(((function, _), regex)) = name.split_once('[').zip(INDEXED_ARGUMENT.as_ref()) else {
        return stable_name;
    };
    let remove_index = |captures: &Captures| {
        let (full_match, [name]) = captures.extract();
        let is_indexed = indexed_arguments.contains(&PytestArgument { function, name });
        if is_indexed { name.to_owned() } else { full_match.to_owned() }
    };
    regex.replace_all(&stable_name, remove_index).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn match_names(stored: &[&str], reported: &[&str]) -> Vec<Option<usize>> {
        let create_test =
            |name: &&str| TestResult::new(Some("cart.py".into()), *name, TestOutcome::Pass);
        let stored: Vec<TestResult> = stored.iter().map(create_test).collect();
        let reported: Vec<TestResult> = reported.iter().map(create_test).collect();
        match_test_ids(&stored.iter().map(|test| &test.id).collect::<Vec<_>>(), &reported)
    }

    #[test]
    fn volatile_parts_do_not_change_identity() {
        for (stored, reported) in [
            ("adds # time=3.2ms", "adds"),
            ("adds in 5ms", "adds"),
            ("adds (attempt 2)", "adds"),
            (
                "test_key[0b9e4c1e-5a7d-4c58-9d0e-3f1b2a6c7d8e]",
                "test_key[77aa4c1e-1111-4c58-9d0e-3f1b2a6c7d00]",
            ),
            ("test_f[<Cart at 0x7f3a2c001d90>]", "test_f[<Cart at 0x7f99ab001e10>]"),
            ("reads /tmp/tmpa1_b2/cart.json", "reads /tmp/tmpzz9/cart.json"),
            ("test_at[2027-01-08 12:00:01.5]", "test_at[2027-01-09 09:10:11.25]"),
            ("Cart.[1] shop.Item@1b6d3586", "Cart.[2] shop.Item@4554617c"),
            ("adds::case_1_empty", "adds::case_02_empty"),
        ] {
            assert_eq!(match_names(&[stored], &[reported]), [Some(0)], "{stored}");
        }
    }

    #[test]
    fn literal_parameters_are_part_of_identity() {
        for (stored, reported) in [
            ("test_hash[sha256]", "test_hash[sha512]"),
            ("test_adds[1-2]", "test_adds[1-3]"),
            ("reads /tmp/a/cart.json", "reads /tmp/a/shop.json"),
        ] {
            assert_eq!(match_names(&[stored], &[reported]), [None], "{stored}");
        }
    }

    #[test]
    fn renumbered_rows_match_and_removed_rows_do_not() {
        let stored = ["test_count[items0-1]", "test_count[items1-2]"];
        let inserted = ["test_count[items0-0]", "test_count[items1-1]", "test_count[items2-2]"];

        assert_eq!(match_names(&stored, &inserted), [Some(1), Some(2)]);
        assert_eq!(match_names(&stored, &["test_count[items0-2]"]), [None, Some(0)]);
        assert_eq!(
            match_names(&["f[0x1234567]", "f[0x7654321]"], &["f[0xabcdef0]"]),
            [Some(0), None]
        );
    }

    #[test]
    fn id_without_file_matches_failing_test_in_any_file() {
        let id = TestId { file: None, name: "Shop.CartTests.Adds".into() };
        let tests = [TestOutcome::Fail, TestOutcome::Pass]
            .map(|outcome| TestResult::new(Some("CartTests.cs".into()), &id.name, outcome));

        assert_eq!(match_test_ids(&[&id], &tests), [Some(0)]);
    }
}
