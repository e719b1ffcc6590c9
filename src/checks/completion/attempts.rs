//! Makes one result of a test that was retried or that two reporters printed.

use std::collections::HashMap;

use crate::test_runners::test_result::{ParsedTestResults, TestCounts, TestOutcome, TestResult};
use crate::util::words::split_name_words;

/// Counts tests whose last attempt passed as flaky passes. The caller has seen the runner exit 0:
/// without that, a failure and a pass under one name can be two tests.
pub fn accept_recovered_retries(results: &mut ParsedTestResults) {
    let is_recovered = |test: &TestResult| test.outcome == TestOutcome::Fail && test.is_flaky;
    let recovered_count = results.tests.iter().filter(|test| is_recovered(test)).count();
    if recovered_count != results.counts.failed {
        return;
    }

    for test in results.tests.iter_mut().filter(|test| is_recovered(test)) {
        test.outcome = TestOutcome::Pass;
        test.message = None;
    }
    results.counts.passed += recovered_count;
    results.counts.failed = 0;
}

/// Removes the results without a file, as TAP gives them, that repeat a result with a file.
pub fn remove_duplicate_reports(results: &mut ParsedTestResults) {
    if results.tests.iter().all(|test| test.id.file.is_some()) {
        return;
    }

    let mut originals: HashMap<Option<String>, Vec<TestSignature>> = HashMap::new();
    for test in results.tests.iter().filter(|test| test.id.file.is_some()) {
        let signature = TestSignature::new(test);
        originals.entry(signature.words.last().cloned()).or_default().push(signature);
    }

    let claim_original =
        |test: &mut TestResult| test.id.file.is_none() && remove_original(&mut originals, test);
    let duplicates: Vec<TestResult> = results.tests.extract_if(.., claim_original).collect();
    results.counts -= TestCounts::from_tests(&duplicates);
}

/// Removes the signature that `test` duplicates from `originals`, and returns whether it had one.
fn remove_original(
    originals: &mut HashMap<Option<String>, Vec<TestSignature>>,
    test: &TestResult,
) -> bool {
    let signature = TestSignature::new(test);
    let Some(candidates) = originals.get_mut(&signature.words.last().cloned()) else {
        return false;
    };
    let index = candidates.iter().position(|original| signature.is_duplicate_of(original));
    index.map(|index| candidates.swap_remove(index)).is_some()
}

/// What two reporters agree on for one test. They differ in separators and in leading path parts.
struct TestSignature {
    words: Vec<String>,
    has_failed: bool,
}

impl TestSignature {
    fn new(test: &TestResult) -> Self {
        let words = split_name_words(&test.id.name).map(|word| word.text).collect();
        Self { words, has_failed: test.outcome == TestOutcome::Fail }
    }

    fn is_duplicate_of(&self, original: &Self) -> bool {
        (original.has_failed || !self.has_failed)
            && (self.words.ends_with(&original.words) || original.words.ends_with(&self.words))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tap_copy_is_removed_and_other_tap_results_are_kept() {
        let file = Some("cart.test.js".to_owned());
        let mut results = ParsedTestResults::from_tests(vec![
            TestResult::new(file.clone(), "cart adds", TestOutcome::Pass),
            TestResult::new(file, "cart merges", TestOutcome::Pass),
            TestResult::new(None, "cart.test.js > cart > adds", TestOutcome::Pass),
            TestResult::new(None, "cart merges", TestOutcome::Fail),
            TestResult::new(None, "the CLI starts", TestOutcome::Pass),
        ]);

        remove_duplicate_reports(&mut results);

        assert_eq!(results.counts.to_string(), "1 failed, 3 passed");
    }
}
