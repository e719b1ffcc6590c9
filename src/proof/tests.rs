//! Tests of test linking, verification states, regressions and fail-to-pass verdicts.
use std::sync::Arc;

use super::attribution::feature_commits::{AddedTest, AttributedCommit, FeatureCommits};
use super::evidence::{FailToPass, RegressionKind, SignedTest, StoredEvidence, TestLinkKind};
use super::fail_to_pass::verdict::{ChangeScope, OlderTreeOutcomes};
use super::test_links::link_tests_to_features;
use super::verification::compute_result_verification;
use crate::checks::definition::{CheckId, CheckOutcome, CheckResult, CheckStep, StaleReason};
use crate::checks::verdict::RunVerdict;
use crate::git::object_id::FileChange;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::feature::FeatureList;
use crate::project::snapshot::ProjectState;
use crate::project::test_fixtures::{
    add_feature_stamp_with_tests, build_test_list, build_test_state,
};
use crate::stamps::record::StampVerdict;
use crate::test_runners::test_result::{TestOutcome, TestResult, TestRun};
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;
use crate::workflow::board::{AttentionReason, FeatureStatus, VerificationState, build_board};

/// Parses `file::name` as a pass. The suffix `!` means failed, `~` skipped and `?` not run.
fn parse_test(notation: &str) -> TestResult {
    let outcome = match notation.chars().last() {
        Some('!') => TestOutcome::Fail,
        Some('~') => TestOutcome::Skip,
        Some('?') => TestOutcome::NotRun,
        _ => TestOutcome::Pass,
    };
    let (file, name) = notation.trim_end_matches(['!', '~', '?']).split_once("::").unwrap();
    TestResult::new(Some(file.into()), name, outcome)
}

fn make_test_run(tests: &[&str]) -> TestRun {
    TestRun::new(tests.iter().copied().map(parse_test).collect(), true)
}

fn make_tree() -> WorkTreeSnapshot {
    WorkTreeSnapshot { fingerprint: Digest::from_bytes("now"), ..WorkTreeSnapshot::default() }
}

fn make_passing_result() -> CheckResult {
    let result = serde_json::json!({
        "key": "", "command": "make", "outcome": "pass", "detail": "", "moved": [], "millis": 1,
        "fingerprint": Digest::from_bytes("now"), "at": UnixMillis::from_seconds(9), "by": "", "output": "",
    });
    serde_json::from_value(result).unwrap()
}

#[test]
fn only_a_current_pass_on_the_same_tree_verifies() {
    let tree = make_tree();
    let earlier = CheckResult { fingerprint: Digest::from_bytes("then"), ..make_passing_result() };

    for (result, tree, expected) in [
        (make_passing_result(), Some(&tree), VerificationState::Pass),
        (make_passing_result(), None, VerificationState::Stale),
        (earlier.clone(), Some(&tree), VerificationState::Stale),
        (
            CheckResult { changed_during_run: vec!["a".into()], ..make_passing_result() },
            Some(&tree),
            VerificationState::Stale,
        ),
        (
            CheckResult { stale_reason: Some(StaleReason::Superseded), ..make_passing_result() },
            Some(&tree),
            VerificationState::Stale,
        ),
        (
            CheckResult { outcome: CheckOutcome::Fail, ..earlier },
            Some(&tree),
            VerificationState::Fail,
        ),
        (
            CheckResult { outcome: CheckOutcome::Unknown, ..make_passing_result() },
            Some(&tree),
            VerificationState::Error,
        ),
    ] {
        assert_eq!(compute_result_verification(Some(&result), tree), expected, "{result:?}");
    }
}

const SUITE_TESTS: &[&str] = &[
    "tests/test_cart.py::test_adds",
    "tests/test_cart.py::TestBadge::test_counts[2]",
    "tests/test_cart.py::test_f12_merges",
    "tests/test_us001.py::test_logs_in",
    "src/day.test.ts::night falls after the end of day",
    "src/day.test.ts::US-002: 5 players vote",
    "src/day.test.ts::F1.2 wakes",
];

/// Returns the link kind and test indexes of a feature with `id` and `note`.
fn link_first_feature(
    id: &str,
    note: &str,
    commits: Option<FeatureCommits>,
) -> Option<(TestLinkKind, Vec<usize>)> {
    let mut list = FeatureList::clone(&build_test_list(&format!("{id}:done F12:done")));
    Arc::make_mut(&mut list.features[0]).notes = vec![note.into()];

    let run = make_test_run(SUITE_TESTS);
    let linked = link_tests_to_features(&list, &run, &[commits.map(Arc::new)], &Default::default())
        .swap_remove(0)?;
    let find_index =
        |test: &&TestResult| run.tests.iter().position(|candidate| candidate == *test).unwrap();
    Some((linked.link, linked.tests.iter().map(find_index).collect()))
}

#[test]
fn id_links_as_a_complete_word_in_any_spelling() {
    for (id, expected) in [
        ("US-001", Some(vec![3])),
        ("US002", Some(vec![5])),
        ("F1.2", Some(vec![6])),
        ("F1", None),
        ("5", None),
        ("US-00", None),
    ] {
        assert_eq!(
            link_first_feature(id, "", None),
            expected.map(|tests| (TestLinkKind::Id, tests)),
            "{id}"
        );
    }
}

#[test]
fn fields_name_tests_by_file_by_name_and_by_pattern() {
    let cases: &[(&str, &[usize])] = &[
        // The file's third test contains another feature's id.
        ("See tests/test_cart.py.", &[0, 1]),
        ("新增测试(test_cart.py)覆盖", &[0, 1]),
        ("pytest tests/test_cart.py::TestBadge -q", &[1]),
        ("In test_cart.py, test_counts passes", &[1]),
        ("python -m unittest tests.test_us001", &[3]),
        ("test:unit -- --grep 'End of day'", &[4]),
        ("pytest -k \"adds or logs_in\"", &[0, 3]),
        ("npm test -- day", &[4, 5, 6]),
        ("The test \"falls after the end of day\" covers it", &[4]),
        ("pytest tests/ passes, as do cart.py and test_add", &[]),
        ("A button says 'end of day'", &[]),
    ];
    for (note, expected) in cases {
        let expected = (!expected.is_empty()).then(|| (TestLinkKind::Mentioned, expected.to_vec()));
        assert_eq!(link_first_feature("A7", note, None), expected, "{note}");
    }
}

fn make_commits_adding_test(file: &str, title: &str) -> Option<FeatureCommits> {
    let added =
        vec![AddedTest { file: file.into(), title: Some(title.into()), duplicate_index: 0 }];
    let changes = vec![FileChange { path: file.into(), old_path: None, old: None, new: None }];
    Some(FeatureCommits {
        exclusive: vec![Arc::new(AttributedCommit {
            added_tests: added,
            changes: changes.into(),
            ..AttributedCommit::default()
        })],
        ..FeatureCommits::default()
    })
}

#[test]
fn added_tests_narrow_a_mention_and_have_lowest_priority() {
    let make_commits = || make_commits_adding_test("tests/test_cart.py", "test_counts");
    assert_eq!(link_first_feature("A7", "", make_commits()), Some((TestLinkKind::Added, vec![1])));
    assert_eq!(
        link_first_feature("A7", "test_cart.py, day.test.ts", make_commits()),
        Some((TestLinkKind::Mentioned, vec![1]))
    );
    assert_eq!(
        link_first_feature("US-001", "test_cart.py", make_commits()),
        Some((TestLinkKind::Id, vec![3]))
    );
}

/// Returns the status of the first feature after a suite run that reported `tests`.
fn compute_status_after_suite(
    mut state: ProjectState,
    tests: &[&str],
    result: CheckResult,
) -> FeatureStatus {
    state.workflow.settings.config.checks.insert(CheckId::Tests, vec![CheckStep::new("make")]);
    let key = state.settings.find_check(CheckId::Tests).unwrap().key();
    let digest = Digest::from_bytes("run");
    let test_runs = [(digest.clone(), Arc::new(make_test_run(tests)))].into();

    state.workflow.evidence = Arc::new(StoredEvidence { test_runs, ..StoredEvidence::default() });
    state.workflow.results = vec![CheckResult { key, test_run_digest: Some(digest), ..result }];
    build_board(&state, Some(&make_tree()), None).unwrap().features[0].clone()
}

#[test]
fn a_feature_without_a_command_is_verified_by_its_own_tests() {
    let make_failed_result =
        || CheckResult { outcome: CheckOutcome::Fail, ..make_passing_result() };
    let cases: &[(&[&str], CheckResult, VerificationState)] = &[
        (
            &["t.py::f1_a", "t.py::f1_b~", "t.py::other!"],
            make_failed_result(),
            VerificationState::Pass,
        ),
        (&["t.py::f1_a", "t.py::f1_b!"], make_failed_result(), VerificationState::Fail),
        (&["t.py::f1_a", "t.py::f1_b?"], make_failed_result(), VerificationState::Stale),
        (&["t.py::f1_a?"], make_failed_result(), VerificationState::None),
        (&["t.py::f1_a~", "t.py::other"], make_passing_result(), VerificationState::Error),
        (&["t.py::other"], make_passing_result(), VerificationState::None),
        (
            &["t.py::f1_a"],
            CheckResult { fingerprint: Digest::from_bytes("then"), ..make_passing_result() },
            VerificationState::Stale,
        ),
    ];
    for (tests, result, expected) in cases {
        let status = compute_status_after_suite(build_test_state("F1:done"), tests, result.clone());
        assert_eq!(status.verification, *expected, "{tests:?}");
    }
}

#[test]
fn failed_skipped_or_missing_signed_test_is_a_regression() {
    let make_approved_state = || {
        let mut state = build_test_state("F1:done");
        let signed = ["t.py::a", "t.py::b"]
            .map(|name| SignedTest { id: parse_test(name).id, in_suite: true });
        add_feature_stamp_with_tests(&mut state, 0, StampVerdict::Approve, &signed);
        state
    };
    let make_regression =
        |outcome| Some(RegressionKind::Tests(vec![(parse_test("t.py::b").id, outcome)]));

    let cases: &[(&[&str], _)] = &[
        (&["t.py::a", "t.py::b", "t.py::other!"], None),
        (&["t.py::a", "t.py::b?"], None),
        (&["t.py::a", "t.py::b!"], make_regression(Some(TestOutcome::Fail))),
        (&["t.py::a", "t.py::b~"], make_regression(Some(TestOutcome::Skip))),
        (&["t.py::a"], make_regression(None)),
    ];
    for (tests, expected) in cases {
        let status =
            compute_status_after_suite(make_approved_state(), tests, make_passing_result());
        assert_eq!(
            status.attention_reason,
            expected.as_ref().map(|_| AttentionReason::TestsRegressed)
        );
        assert_eq!(status.regression.map(|regression| regression.kind), *expected, "{tests:?}");
    }

    let before_the_stamp =
        CheckResult { timestamp: UnixMillis::default(), ..make_passing_result() };
    assert_eq!(
        compute_status_after_suite(make_approved_state(), &["t.py::b!"], before_the_stamp)
            .regression,
        None
    );
}

#[test]
fn fail_to_pass_requires_a_failure_on_the_older_tree() {
    let expected_ids = [parse_test("t.py::a").id, parse_test("t.py::b").id];
    let make_load_failure =
        |message: &str| vec![TestResult::load_failure("t.py", Some(message.into()))];

    let cases = [
        (
            make_test_run(&["t.py::a", "t.py::b!"]).tests,
            FailToPass::Yes,
            "1 of its 2 tests fails without",
        ),
        (make_load_failure("ImportError: cart"), FailToPass::Yes, "only fail to build or import"),
        (
            make_load_failure("SyntaxError: no export named 'cart'"),
            FailToPass::Yes,
            "only fail to build",
        ),
        (
            make_test_run(&["t.py::a", "t.py::b", "t.py::other!"]).tests,
            FailToPass::No,
            "pass without its work",
        ),
        (make_test_run(&["t.py::a", "t.py::b~"]).tests, FailToPass::Unknown, "is skipped"),
        (make_load_failure("SyntaxError: invalid syntax"), FailToPass::Unknown, "invalid syntax"),
        (Vec::new(), FailToPass::Unknown, "exit 127"),
    ];
    for (results, expected, expected_detail) in cases {
        let outcomes = OlderTreeOutcomes::from_run(
            &expected_ids,
            &results,
            &RunVerdict::new(CheckOutcome::Error, "exit 127"),
        );
        let verdict = outcomes.to_verdict(expected_ids.len(), ChangeScope::Code);
        assert!(
            verdict.fail_to_pass == expected && verdict.detail.contains(expected_detail),
            "{verdict:?}"
        );
    }
}
