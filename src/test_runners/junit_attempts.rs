//! Merges the `testcase` records that a retry plugin writes for each attempt of one test.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::test_result::{TestId, TestOutcome, TestResult};

/// Returns one result for each test among the `cases` of one suite, whose `tests` attribute is
/// `declared_count`.
///
/// A failure followed by a pass stays a failure, marked as flaky: the records can also be two tests
/// with the same name, and only the runner's exit code distinguishes the two cases.
pub fn merge_attempts(
    cases: Vec<TestResult>,
    declared_count: Option<usize>,
    is_pytest: bool,
) -> Vec<TestResult> {
    let are_all_distinct = declared_count == Some(cases.len())
        && cases.iter().all(|case| case.outcome != TestOutcome::Fail);
    if are_all_distinct {
        return cases;
    }

    let mut merged: Vec<TestResult> = Vec::new();
    let mut indices: HashMap<TestId, usize> = HashMap::new();
    for case in cases {
        let previous = match indices.entry(case.id.clone()) {
            Entry::Occupied(entry) => &mut merged[*entry.get()],
            Entry::Vacant(entry) => {
                entry.insert(merged.len());
                merged.push(case);
                continue;
            }
        };
        match (previous.outcome, case.outcome) {
            (TestOutcome::Fail, TestOutcome::Pass) => previous.is_flaky = true,
            (TestOutcome::Fail, TestOutcome::Skip) => {}
            // pytest's ids are unique, and pytest-rerunfailures leaves a failed attempt empty.
            (TestOutcome::Pass, TestOutcome::Pass) => previous.is_flaky |= is_pytest,
            (TestOutcome::Pass, TestOutcome::Skip) if !is_pytest => {}
            _ => *previous = case,
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::test_result::TestOutcome::{Fail, Pass};

    #[test]
    fn attempts_are_merged_into_one_result() {
        let cases: &[(&[TestOutcome], TestOutcome, bool)] = &[
            (&[Pass, Pass, Fail], Fail, false),
            (&[Fail, Fail], Fail, false),
            (&[Fail, Pass], Fail, true),
            (&[Fail, Pass, Fail], Fail, false),
            (&[Pass, Pass], Pass, true),
        ];
        for &(attempts, outcome, is_flaky) in cases {
            let records = attempts.iter().map(|outcome| TestResult::new(None, "adds", *outcome));
            let expected = TestResult { is_flaky, ..TestResult::new(None, "adds", outcome) };
            assert_eq!(
                merge_attempts(records.collect(), Some(1), true),
                [expected],
                "{attempts:?}"
            );
        }
    }

    #[test]
    fn passing_tests_of_one_name_are_kept_where_the_suite_counts_each() {
        let records = vec![TestResult::new(None, "[1] tea", Pass); 2];
        assert_eq!(merge_attempts(records, Some(2), false).len(), 2);
    }
}
