//! The check that `bisect` runs on each commit, and the search order.

use std::ops::Range;

use crate::checks::definition::{Check, CheckId, CheckOutcome};
use crate::checks::verdict::RunVerdict;
use crate::error::Result;
use crate::plan::feature::Feature;
use crate::project::snapshot::WorkflowState;
use crate::proof::evidence::RegressionKind;
use crate::stamps::subjects::feature::resolve_signed_tests;
use crate::test_runners::test_result::{ParsedTestResults, TestId, TestOutcome, TestSelector};
use crate::workflow::board::FeatureStatus;

/// A stamp on uncommitted work refers to a commit before the one that contains the feature.
const MAX_GOOD_COMMIT_PROBES: usize = 4;

/// The result of testing one commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BisectVerdict {
    Good,
    Bad,
    /// The check could not run at this commit.
    Skip,
}

/// The result of a search, with indexes into the searched commits.
#[derive(Debug, PartialEq)]
pub enum BisectResult {
    FirstBad(usize),
    Ambiguous(Range<usize>),
    /// The last commit is good.
    NoBadCommit,
    NoGoodCommit,
}

/// Builds a check for the feature's regressed tests, or else for all its tests or its command.
pub fn build_bisect_check(
    workflow: &WorkflowState,
    feature: &Feature,
    status: &FeatureStatus,
) -> Option<Check> {
    let proof = status.proof.as_deref().filter(|proof| proof.link.is_some());
    let with_outcome = |outcome| -> Vec<TestId> {
        proof
            .iter()
            .flat_map(|proof| proof.tests_with_outcome(outcome))
            .map(|test| test.id.clone())
            .collect()
    };
    let signed = resolve_signed_tests(workflow, status);

    let ids = match status.regression.as_ref().map(|regression| &regression.kind) {
        Some(RegressionKind::Command(_)) => return status.check.clone(),
        Some(RegressionKind::Tests(tests)) => tests.iter().map(|(id, _)| id.clone()).collect(),
        None if !signed.is_empty() => signed.iter().map(|test| test.id.clone()).collect(),
        None if status.check.is_some() => return status.check.clone(),
        None => [with_outcome(TestOutcome::Fail), with_outcome(TestOutcome::Pass)].concat(),
    };

    let is_only_in_command = signed.iter().any(|test| !test.in_suite && ids.contains(&test.id));
    let suite = workflow.settings.find_check(CheckId::Tests).filter(|_| !is_only_in_command);
    let base_check = suite.or(status.check.clone()).filter(|_| !ids.is_empty())?;
    Some(base_check.with_selection(feature, TestSelector::Ids(ids)))
}

/// Classifies one run of `check`. A skipped or missing test counts as a failure.
pub fn classify_bisect_run(
    check: &Check,
    verdict: &RunVerdict,
    test_results: Option<&ParsedTestResults>,
) -> BisectVerdict {
    let Some(TestSelector::Ids(ids)) = &check.selection else {
        return if verdict.outcome == CheckOutcome::Pass {
            BisectVerdict::Good
        } else {
            BisectVerdict::Bad
        };
    };
    let Some(test_results) = test_results.filter(|test_results| test_results.problems.is_empty())
    else {
        return BisectVerdict::Skip;
    };

    let passes = |id: &TestId| {
        let mut matching = test_results.tests.iter().filter(|test| test.id == *id).peekable();
        matching.peek().is_some() && matching.all(|test| test.outcome == TestOutcome::Pass)
    };
    if ids.iter().all(passes) { BisectVerdict::Good } else { BisectVerdict::Bad }
}

/// Finds the first bad commit after a good one among `count` commits, oldest first.
pub fn find_first_bad(
    count: usize,
    mut test_commit: impl FnMut(usize) -> Result<BisectVerdict>,
) -> Result<BisectResult> {
    let mut good = None;
    for index in 0..count.min(MAX_GOOD_COMMIT_PROBES) {
        if test_commit(index)? == BisectVerdict::Good {
            good = Some(index);
            break;
        }
    }
    let Some(mut good) = good else { return Ok(BisectResult::NoGoodCommit) };

    // The work tree is known to be bad, and has the index `count`.
    let mut bad = count;
    let mut untested: Vec<usize> = (good + 1..count).collect();
    while !untested.is_empty() {
        let index = untested.remove(untested.len() / 2);
        match test_commit(index)? {
            BisectVerdict::Good => good = index,
            BisectVerdict::Bad => bad = index,
            BisectVerdict::Skip => {}
        }
        untested.retain(|other| (good..bad).contains(other));
    }

    // Skipped commits may remain between the last good commit and the first bad one.
    Ok(match bad.min(count - 1) - good {
        0 => BisectResult::NoBadCommit,
        1 => BisectResult::FirstBad(good + 1),
        _ => BisectResult::Ambiguous(good + 1..count.min(bad + 1)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_first_bad_commit_after_a_good_one() {
        let cases = [
            ("sssbbb", BisectResult::FirstBad(3)),
            ("sb", BisectResult::FirstBad(1)),
            ("bssb", BisectResult::FirstBad(3)),
            ("s?sb", BisectResult::FirstBad(3)),
            ("ss?b", BisectResult::Ambiguous(2..4)),
            ("ss?", BisectResult::FirstBad(2)),
            ("sss", BisectResult::NoBadCommit),
            ("s", BisectResult::NoBadCommit),
            ("bbbbbb", BisectResult::NoGoodCommit),
        ];
        for (line, expected) in cases {
            let test_commit = |index: usize| match &line[index..=index] {
                "s" => Ok(BisectVerdict::Good),
                "b" => Ok(BisectVerdict::Bad),
                _ => Ok(BisectVerdict::Skip),
            };
            assert_eq!(find_first_bad(line.len(), test_commit).unwrap(), expected, "{line}");
        }
    }
}
