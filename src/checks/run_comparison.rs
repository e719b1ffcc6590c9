//! Compares a test run with the previous one to find flaky and disabled tests.

use std::collections::{HashMap, HashSet};

use crate::test_runners::test_result::{TestDeclaration, TestId, TestOutcome, TestResult, TestRun};
use crate::util::time::UnixMillis;

/// The previous run of the same commands.
pub struct PreviousRun<'a> {
    pub tests: &'a [TestResult],
    pub is_same_tree: bool,
}

/// Adds to `current` the tests of `previous` that are still declared, so that none is dropped
/// silently. `read_declarations` returns the current declarations of a file.
pub fn merge_with_previous_run(
    current: TestRun,
    previous: &PreviousRun,
    read_declarations: impl Fn(&str) -> Vec<TestDeclaration>,
    timestamp: UnixMillis,
) -> TestRun {
    let TestRun { mut tests, is_complete, .. } = current;
    let previous_by_id: HashMap<&TestId, &TestResult> =
        previous.tests.iter().map(|test| (&test.id, test)).collect();

    // Tests that share an id cannot be matched between runs, so they are not compared.
    let mut seen_ids = HashSet::new();
    let mut duplicate_ids = HashSet::new();
    for test in previous.tests {
        if !seen_ids.insert(&test.id) {
            duplicate_ids.insert(&test.id);
        }
    }

    // These count as absent at first, so that the history of an earlier result is kept.
    let mut unreached: Vec<TestResult> = tests.extract_if(.., |test| test.never_ran).collect();

    // A runner that stops at a failure reports the rest as skipped.
    let failed = tests.iter().filter(|test| test.outcome == TestOutcome::Fail);
    let failing_files: HashSet<Option<String>> = failed.map(|test| test.id.file.clone()).collect();

    for test in tests.iter_mut().filter(|test| !duplicate_ids.contains(&test.id)) {
        let Some(old) = previous_by_id.get(&test.id) else { continue };
        match test.outcome {
            TestOutcome::Skip if !has_run(old) => {}
            TestOutcome::Skip
                if failing_files.contains(&test.id.file) && old.disabled_since.is_none() =>
            {
                test.outcome = TestOutcome::NotRun;
            }
            TestOutcome::Skip => test.disabled_since = old.disabled_since.or(Some(timestamp)),
            _ => {
                test.is_flaky |=
                    previous.is_same_tree && (old.is_flaky || have_conflicting_outcomes(old, test))
            }
        }
    }

    let missing = find_missing_tests(&tests, previous.tests, read_declarations);
    let load_failures: Vec<&TestResult> =
        tests.iter().filter(|test| test.is_load_failure).collect();
    let carry_over = |old| reuse_previous_result(old, &load_failures, is_complete, timestamp);
    let carried: Vec<TestResult> = missing.into_iter().map(carry_over).collect();

    let mut carried_by_file: HashMap<&Option<String>, Vec<&TestId>> = HashMap::new();
    for test in &carried {
        carried_by_file.entry(&test.id.file).or_default().push(&test.id);
    }
    unreached.retain(|test| {
        let mut ids = carried_by_file.get(&test.id.file).into_iter().flatten();
        !ids.any(|id| id.is_declared_as(&test.id.name))
    });
    for test in &mut unreached {
        test.never_ran = !previous_by_id.get(&test.id).is_some_and(|old| has_run(old));
    }

    tests.extend(carried);
    tests.extend(unreached);
    TestRun::new(tests, is_complete)
}

/// Returns the result of `old`, a test that is still declared and missing from the current run.
fn reuse_previous_result(
    old: &TestResult,
    load_failures: &[&TestResult],
    is_run_complete: bool,
    timestamp: UnixMillis,
) -> TestResult {
    let template = TestResult { message: None, is_flaky: false, ..old.clone() };
    match load_failures.iter().find(|file| file.blocks_test(&old.id)) {
        Some(file) => {
            TestResult { outcome: TestOutcome::Fail, message: file.message.clone(), ..template }
        }
        None if is_run_complete || old.disabled_since.is_some() => TestResult {
            outcome: TestOutcome::Skip,
            disabled_since: old.disabled_since.or(Some(timestamp)),
            ..template
        },
        None => TestResult { outcome: TestOutcome::NotRun, ..template },
    }
}

fn has_run(test: &TestResult) -> bool {
    !test.is_load_failure
        && !test.never_ran
        && (test.outcome != TestOutcome::Skip || test.disabled_since.is_some())
}

fn have_conflicting_outcomes(a: &TestResult, b: &TestResult) -> bool {
    use crate::test_runners::test_result::TestOutcome::{Fail, Pass};
    matches!((a.outcome, b.outcome), (Pass, Fail) | (Fail, Pass))
}

/// Returns the `previous` tests that ran, are still declared, and are not in `current` under any
/// name. Renaming a group or adding a parameter changes a test's name without disabling it.
fn find_missing_tests<'a>(
    current: &[TestResult],
    previous: &'a [TestResult],
    read_declarations: impl Fn(&str) -> Vec<TestDeclaration>,
) -> Vec<&'a TestResult> {
    let present: HashSet<&TestId> = current.iter().map(|test| &test.id).collect();
    let absent = previous.iter().filter(|old| has_run(old) && !present.contains(&old.id));

    let mut by_file: HashMap<&str, Vec<&TestId>> = HashMap::new();
    for test in current {
        by_file.entry(test.id.file.as_deref().unwrap_or_default()).or_default().push(&test.id);
    }

    let mut unexecuted_by_file: HashMap<&str, Vec<String>> = HashMap::new();
    let is_unexecuted = |old: &&'a TestResult| {
        let Some(file) = old.id.file.as_deref() else { return false };
        let running = by_file.get(file).map_or(&[][..], Vec::as_slice);
        let unexecuted = unexecuted_by_file
            .entry(file)
            .or_insert_with(|| find_unexecuted_titles(&read_declarations(file), running));
        unexecuted.iter().any(|title| old.id.is_declared_as(title))
    };
    absent.filter(is_unexecuted).collect()
}

/// Returns the titles that have more declarations than executed tests.
fn find_unexecuted_titles(declarations: &[TestDeclaration], running: &[&TestId]) -> Vec<String> {
    let mut declaration_counts: HashMap<&str, usize> = HashMap::new();
    for declaration in declarations {
        *declaration_counts.entry(&declaration.title).or_default() += 1;
    }

    let count_runs = |title: &str| running.iter().filter(|id| id.is_declared_as(title)).count();
    declaration_counts
        .into_iter()
        .filter(|(title, count)| count_runs(title) < *count)
        .map(|(title, _)| title.to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::test_result::TestOutcome::{Fail, NotRun, Pass, Skip};

    const NOW: UnixMillis = UnixMillis(7);

    fn make_test(name: &str, outcome: TestOutcome) -> TestResult {
        TestResult::new(Some("test_cart.py".into()), name, outcome)
    }

    /// Merges `current` with a run on the same tree in which `test_a[1]` and `test_b` passed.
    fn merge_run(current: Vec<TestResult>, is_complete: bool, source: &[&str]) -> Vec<TestResult> {
        let previous = [make_test("test_a[1]", Pass), make_test("test_b", Pass)];
        let read_declarations = |_: &str| {
            source.iter().map(|title| TestDeclaration { title: (*title).into(), line: 1 }).collect()
        };
        let previous = PreviousRun { tests: &previous, is_same_tree: true };
        merge_with_previous_run(
            TestRun::new(current, is_complete),
            &previous,
            read_declarations,
            NOW,
        )
        .tests
    }

    #[test]
    fn declared_test_that_no_longer_runs_is_disabled() {
        let titles = ["test_a", "test_b"];
        let disabled = TestResult { disabled_since: Some(NOW), ..make_test("test_b", Skip) };

        assert_eq!(merge_run(vec![make_test("test_a[1]", Pass)], true, &titles)[1], disabled);
        assert_eq!(
            merge_run(vec![make_test("test_a[1]", Pass), make_test("test_b", Skip)], true, &titles)
                [1],
            disabled
        );
    }

    #[test]
    fn removed_or_reparameterized_test_is_not_disabled() {
        let current = vec![make_test("test_a[2]", Pass)];

        assert_eq!(merge_run(current.clone(), true, &["test_a"]), current);
    }

    #[test]
    fn incomplete_run_marks_remaining_tests_as_not_run() {
        let tests = merge_run(vec![make_test("test_a[1]", Fail)], false, &["test_a", "test_b"]);

        assert_eq!(tests[1], make_test("test_b", NotRun));
    }

    #[test]
    fn the_tests_of_a_file_that_does_not_load_fail() {
        let tests = merge_run(
            vec![TestResult::load_failure("test_cart.py", None)],
            false,
            &["test_a", "test_b"],
        );

        assert_eq!(tests[1..], [make_test("test_a[1]", Fail), make_test("test_b", Fail)]);
    }

    #[test]
    fn a_pass_and_a_failure_on_one_tree_are_flaky() {
        let tests =
            merge_run(vec![make_test("test_a[1]", Fail), make_test("test_b", Pass)], false, &[]);

        assert_eq!([tests[0].is_flaky, tests[1].is_flaky], [true, false]);
    }

    #[test]
    fn unreached_test_is_disabled_later_only_if_it_ever_ran() {
        let titles = ["test_a", "test_b", "test_c"];
        let unreached =
            ["test_b", "test_c"].map(|name| TestResult::unreached(make_test(name, NotRun).id));
        let stopped =
            merge_run([&[make_test("test_a[1]", Fail)], &unreached[..]].concat(), false, &titles);
        assert_eq!(stopped[1..], [make_test("test_b", NotRun), unreached[1].clone()]);

        let read_declarations =
            |_: &str| titles.map(|title| TestDeclaration { title: title.into(), line: 1 }).to_vec();
        let previous = PreviousRun { tests: &stopped, is_same_tree: false };
        let complete = TestRun::new(vec![make_test("test_a[1]", Pass)], true);
        let tests = merge_with_previous_run(complete, &previous, read_declarations, NOW).tests;
        assert_eq!(
            tests[1..],
            [TestResult { disabled_since: Some(NOW), ..make_test("test_b", Skip) }]
        );
    }
}
