//! Matches signed test names with a run's, where only one side was redacted.
//!
//! An older stamp signed names unredacted, and a clone with other `.env` values redacts other text.

use std::collections::HashSet;

use crate::proof::evidence::SignedTest;
use crate::secrets::detection::MASK;
use crate::secrets::redaction::is_redaction_of;
use crate::test_runners::test_result::{TestId, TestRun};

/// Returns `signed` with each name that `runs` lack replaced by its counterpart in one of them.
///
/// Each test of a run matches at most one signed test, so a removed parameter is still detected.
pub fn align_signed_tests(signed: &[SignedTest], runs: &[&TestRun]) -> Vec<SignedTest> {
    let mut aligned = signed.to_vec();
    let signed_ids: HashSet<&TestId> = signed.iter().map(|test| &test.id).collect();
    let is_counterpart = |left: &TestId, right: &TestId| {
        left.file == right.file
            && (is_redaction_of(&left.name, &right.name)
                || is_redaction_of(&right.name, &left.name))
    };

    for run in runs {
        let is_missing =
            |test: &&mut SignedTest| runs.iter().all(|run| run.get(&test.id).is_none());
        let mut missing = aligned.iter_mut().filter(is_missing).peekable();
        if missing.peek().is_none() {
            break;
        }

        let run_ids = run.tests.iter().map(|test| &test.id);
        let mut unclaimed: Vec<&TestId> = run_ids.filter(|id| !signed_ids.contains(id)).collect();
        if signed.iter().all(|test| !test.id.name.contains(MASK)) {
            unclaimed.retain(|id| id.name.contains(MASK));
        }
        for test in missing {
            if let Some(index) = unclaimed.iter().position(|id| is_counterpart(id, &test.id)) {
                test.id = unclaimed.remove(index).clone();
            }
        }
    }
    aligned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::test_result::{TestOutcome, TestResult};

    fn align_names(signed: &[&str], run_names: &[&str]) -> Vec<String> {
        let create_test =
            |name: &&str| TestResult::new(None, name.replace('*', MASK), TestOutcome::Pass);
        let sign = |test: TestResult| SignedTest { id: test.id, in_suite: true };
        let signed: Vec<_> = signed.iter().map(create_test).map(sign).collect();
        let run = TestRun::new(run_names.iter().map(create_test).collect(), true);
        let aligned = align_signed_tests(&signed, &[&run]);
        aligned.iter().map(|test| test.id.name.replace(MASK, "*")).collect()
    }

    #[test]
    fn pairs_each_signed_name_with_at_most_one_test() {
        assert_eq!(align_names(&["t[a]", "t[key]"], &["t[a]", "t[*]"]), ["t[a]", "t[*]"]);
        assert_eq!(align_names(&["t[a]", "t[*]"], &["t[a]", "t[key]"]), ["t[a]", "t[key]"]);
        assert_eq!(align_names(&["t[key]", "t[a]"], &["t[*]"]), ["t[*]", "t[a]"]);
        assert_eq!(align_names(&["t[a]", "t[*]"], &["t[*]"]), ["t[a]", "t[*]"]);
        assert_eq!(align_names(&["t[a]", "t[*]"], &["t[a]"]), ["t[a]", "t[*]"]);
    }
}
