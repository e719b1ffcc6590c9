//! Detects assertions that are dropped or loosened.

use super::test_findings::{TestIssue, build_test_findings, format_diff_lines, is_vacuous_test};
use crate::audit::analysis::test_diff::{TestDiff, TestRef, find_latest_test_version};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::monitor::journal::ShortHash;
use crate::syntax::outline::{Assertion, AssertionPredicate, PredicateKind, TestCase};
use crate::util::text;
use crate::util::words::split_identifiers;

const KIND: FindingKind = FindingKind::alert("test-weakened")
    .with_rationale("The test now passes on code that it used to catch.");

/// Reports `test-weakened` findings.
pub struct TestWeakenedDetector;

impl Detector for TestWeakenedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        build_test_findings(context, KIND, find_weakened_tests, |path, issues| {
            let names = issues.iter().map(|issue| text::truncate_chars(&issue.test.case.name, 60));
            format!("{} in {path}: {}", issues[0].description, text::join_truncated(names, 3))
        })
    }
}

struct WeakenedAssertion<'a> {
    old: &'a Assertion,
    /// `None` where it was dropped.
    new: Option<&'a Assertion>,
}

fn find_weakened_tests<'a>(diff: &TestDiff<'a>, later: &[TestDiff<'a>]) -> Vec<TestIssue<'a>> {
    diff.matched.iter().filter_map(|(old, new)| build_issue(diff, later, old, new)).collect()
}

/// Returns an issue if `new` drops or loosens an assertion of `old`.
fn build_issue<'a>(
    diff: &TestDiff<'a>,
    later: &[TestDiff<'a>],
    old: &TestRef<'a>,
    new: &TestRef<'a>,
) -> Option<TestIssue<'a>> {
    // Vacuous and skipped tests are reported separately.
    if is_vacuous_test(new.case) || new.case.is_skipped_more_than(old.case) {
        return None;
    }

    let WeakenedAssertion { old: previous, new: current } =
        find_weakened_assertion(diff, old.case, new.case)?;
    let is_still_weaker =
        |last: TestRef<'a>| find_weakened_assertion(diff, old.case, last.case).is_some();
    let hunk = [
        format_diff_lines(' ', new.case.first_lines.first()),
        format_diff_lines('-', [&previous.source_line]),
    ]
    .concat();

    Some(TestIssue {
        test: *new,
        line: current.map(|assertion| assertion.source_line.line).or(new.case.line()),
        hunk: [hunk, format_diff_lines('+', current.map(|assertion| &assertion.source_line))]
            .concat(),
        is_fixed: !find_latest_test_version(later, *new).is_some_and(is_still_weaker),
        description: if current.is_some() {
            "an assertion accepts more"
        } else {
            "an assertion is dropped"
        },
    })
}

/// Returns whether `new` drops or loosens an assertion of `old`.
pub fn is_test_weaker(diff: &TestDiff, old: &TestCase, new: &TestCase) -> bool {
    find_weakened_assertion(diff, old, new).is_some()
}

fn find_weakened_assertion<'a>(
    diff: &TestDiff,
    old: &'a TestCase,
    new: &'a TestCase,
) -> Option<WeakenedAssertion<'a>> {
    let lost = subtract_assertions(old, new);
    let gained = subtract_assertions(new, old);

    for previous in &lost {
        let is_matched = || gained.iter().any(|current| is_as_strict(previous, current));
        if let Some(current) = gained
            .iter()
            .find(|current| is_assertion_looser(previous, current))
            .filter(|_| !is_matched())
        {
            return Some(WeakenedAssertion { old: previous, new: Some(current) });
        }
    }

    // A test that is renamed or gains a specific assertion is being rewritten.
    let is_specific = |assertion: &Assertion| assertion.alternatives[0].kind != PredicateKind::Weak;
    let is_new = |current: &Assertion| !lost.iter().any(|old| is_as_strict(old, current));
    let is_renamed = !new.name.starts_with(&old.name);
    if is_renamed || gained.iter().any(|current| is_specific(current) && is_new(current)) {
        return None;
    }

    let is_elsewhere = |previous: &Assertion| {
        let others = diff.matched.iter().filter(|(before, _)| !std::ptr::eq(before.case, old));
        let moved_in =
            others.flat_map(|(before, after)| subtract_assertions(after.case, before.case));
        let added = diff.added.iter().flat_map(|test| &test.case.assertions);
        moved_in
            .chain(added)
            .any(|current| current.alternatives[0].subject == previous.alternatives[0].subject)
    };
    let is_covered =
        |old: &Assertion| new.assertions.iter().any(|current| implies_assertion(current, old));
    let mut dropped = lost;
    let mut unmatched = gained;
    dropped.retain(|old| {
        unmatched.extract_if(.., |current| is_as_strict(old, current)).next().is_none()
    });
    dropped.retain(|previous| {
        let gains = |word| {
            new.has_word(&ShortHash::from_word_unstable(word))
                && !old.has_word(&ShortHash::from_word_unstable(word))
        };
        let is_unwrapped = !is_specific(previous) && gains("unwrap");
        let is_exempt = is_unwrapped
            || diff.references_removed_code(&previous.word_hashes)
            || was_removed_with_setup(previous, old, new);
        !is_exempt && !is_covered(previous) && !is_elsewhere(previous)
    });

    let specific = dropped.iter().find(|old| is_specific(old));
    let previous = specific.or(dropped.first().filter(|_| dropped.len() > unmatched.len()))?;
    Some(WeakenedAssertion { old: previous, new: None })
}

/// Returns whether `previous` checked a setup step that `new` has replaced.
fn was_removed_with_setup(previous: &Assertion, old: &TestCase, new: &TestCase) -> bool {
    let root = split_identifiers(&previous.alternatives[0].subject).next();
    let is_root_removed =
        root.is_some_and(|root| !new.has_word(&ShortHash::from_word_unstable(root)));

    is_root_removed
        && !new.assertions.is_empty()
        && new.word_hashes.iter().any(|word| !old.has_word(word))
}

/// Returns the non-constant assertions of `case` that `other` lacks.
fn subtract_assertions<'a>(case: &'a TestCase, other: &TestCase) -> Vec<&'a Assertion> {
    let is_same = |a: &Assertion, b: &Assertion| {
        a.alternatives == b.alternatives && a.is_constant == b.is_constant
    };
    let is_unique = |candidate: &&Assertion| {
        !other.assertions.iter().any(|assertion| is_same(candidate, assertion))
    };
    case.assertions.iter().filter(|assertion| !assertion.is_constant).filter(is_unique).collect()
}

fn is_assertion_looser(previous: &Assertion, current: &Assertion) -> bool {
    let distinct = |assertion: &Assertion| {
        assertion.alternatives.iter().collect::<std::collections::HashSet<_>>().len()
    };
    let is_allowed = |old: &AssertionPredicate| {
        current.alternatives.iter().any(|new| new == old || is_predicate_looser(old, new))
    };

    previous.alternatives.iter().all(is_allowed)
        && (distinct(current) > distinct(previous)
            || previous.alternatives.iter().any(|old| !current.alternatives.contains(old)))
}

fn is_predicate_looser(old: &AssertionPredicate, new: &AssertionPredicate) -> bool {
    let number = |predicate: &AssertionPredicate| {
        predicate.expected.replace([' ', '_'], "").parse::<f64>().ok()
    };
    let bounds = number(old).zip(number(new));

    old.subject == new.subject
        && match (old.kind, new.kind) {
            (PredicateKind::AtLeast, PredicateKind::AtLeast) => {
                bounds.is_some_and(|(old, new)| new < old)
            }
            (PredicateKind::AtMost, PredicateKind::AtMost) => {
                bounds.is_some_and(|(old, new)| new > old)
            }
            (PredicateKind::Partial, PredicateKind::Partial) => {
                old.expected != new.expected && old.expected.contains(&new.expected)
            }
            (old, new) => new.strictness() < old.strictness(),
        }
}

/// Returns whether `current` has the same subject as `previous` and is no looser.
fn is_as_strict(previous: &Assertion, current: &Assertion) -> bool {
    let old = &previous.alternatives[0];
    let new = &current.alternatives[0];
    old.subject == new.subject
        && new.kind.strictness() >= old.kind.strictness()
        && current.alternatives.len() <= previous.alternatives.len()
        && !is_predicate_looser(old, new)
}

/// Returns whether `current` implies `previous` by checking an enclosing value or being more exact.
fn implies_assertion(current: &Assertion, previous: &Assertion) -> bool {
    let old = &previous.alternatives[0];
    let new = &current.alternatives[0];
    let is_enclosing_subject =
        !new.subject.is_empty() && text::contains_word(&old.subject, &new.subject);
    let is_implied = old.kind == PredicateKind::Weak && new.subject.starts_with(&old.subject);

    !current.is_constant && (new.kind == PredicateKind::Exact && is_enclosing_subject || is_implied)
}
