//! The test evidence of a feature: its linked tests, proof results and regressions.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attribution::feature_commits::{TreeRef, WorkRecord};
use crate::checks::definition::{Check, CheckResult};
use crate::evaluator::evaluation::Evaluation;
use crate::git::object_id::{Blob, ObjectId};
use crate::guardrails::rule::GrandfatheredByGuardrail;
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::test_runners::test_result::{TestCounts, TestId, TestOutcome, TestResult, TestRun};
use crate::util::digest::Digest;
use crate::util::text;

/// The stored data about features' tests and work.
#[derive(Clone, Debug, Default)]
pub struct StoredEvidence {
    /// The test runs of the check results, by digest.
    pub test_runs: HashMap<Digest, Arc<TestRun>>,
    pub work_records: Vec<WorkRecord>,
    pub test_selections: Vec<TestSelection>,
    pub proof_results: Vec<ProofResult>,
    pub first_bad_commits: Vec<FirstBadCommit>,
    pub grandfathered: GrandfatheredByGuardrail,
    /// Oldest first.
    pub evaluations: Vec<Arc<Evaluation>>,
}

impl StoredEvidence {
    /// Returns the test run of `result`, if it has one.
    pub fn get_test_run(&self, result: &CheckResult) -> Option<&TestRun> {
        self.test_runs.get(result.test_run_digest.as_ref()?).map(AsRef::as_ref)
    }
}

/// How tests were linked to a feature. The first kind that yields any test is used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum TestLinkKind {
    #[strum(serialize = "named by the agent")]
    Named,
    #[strum(serialize = "linked by its id")]
    Id,
    #[strum(serialize = "named in its own fields")]
    Mentioned,
    #[strum(serialize = "guessed from what its work added")]
    Added,
}

/// Whether a feature's tests fail without its work and pass with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailToPass {
    Yes,
    No,
    Unknown,
}

/// A feature's tests, their latest outcomes and the result of `prove`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Proof {
    /// `None` if the tests are those that the feature's command ran, or if there are none.
    pub link: Option<TestLinkKind>,
    #[serde(rename = "earned")]
    pub fail_to_pass: Option<FailToPass>,
    /// A one-sentence explanation of `fail_to_pass`.
    pub detail: Option<String>,
    pub tests: Vec<TestResult>,
    /// The check result that the outcomes come from.
    #[serde(skip)]
    pub result: Option<Arc<CheckResult>>,
    /// The check that reruns the tests.
    #[serde(skip)]
    pub check: Option<Check>,
    /// Whether `fail_to_pass` was reported by another process, and could therefore be forged.
    #[serde(skip)]
    pub is_from_other_process: bool,
    /// Whether the user selected the tests.
    #[serde(skip)]
    pub is_user_selected: bool,
}

impl Proof {
    /// Returns the number of tests by outcome.
    pub fn counts(&self) -> TestCounts {
        TestCounts::from_tests(&self.tests)
    }

    /// Returns whether the tests are linked only because the feature's commits added them.
    pub fn is_guess(&self) -> bool {
        self.link == Some(TestLinkKind::Added)
    }

    /// Returns the tests that have `outcome`.
    pub fn tests_with_outcome(&self, outcome: TestOutcome) -> impl Iterator<Item = &TestResult> {
        self.tests.iter().filter(move |test| test.outcome == outcome)
    }

    /// Returns `1/4` if one of four tests fails, and `4` if none does.
    pub fn format_count(&self) -> String {
        match (self.counts().failed, self.tests.len()) {
            (_, 0) => String::new(),
            (0, total) => total.to_string(),
            (failed, total) => format!("{failed}/{total}"),
        }
    }

    /// Returns a summary such as `3 earned`, `1/4 fail` or `2 guessed`.
    pub fn format_short(&self) -> String {
        let label = match self.fail_to_pass {
            _ if self.counts().failed > 0 => "fail",
            Some(FailToPass::No) => "hollow",
            _ if self.is_guess() => "guessed",
            Some(FailToPass::Yes) => "earned",
            Some(FailToPass::Unknown) | None => "",
        };
        format!("{} {label}", self.format_count()).trim().to_owned()
    }

    /// Returns a short description of how the tests were linked.
    pub fn describe_origin(&self) -> String {
        match self.link {
            _ if self.is_user_selected => "picked by you".to_owned(),
            Some(link) => link.to_string(),
            None => "run by its command".to_owned(),
        }
    }
}

/// The tests that the user selected for a feature. An empty selection means it has no tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestSelection {
    pub plan: PlanRef,
    pub feature: FeatureRef,
    pub tests: Vec<TestId>,
}

/// The result of `prove` for one feature, and the inputs that it depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProofResult {
    pub plan: PlanRef,
    pub feature: FeatureRef,
    #[serde(rename = "earned")]
    pub fail_to_pass: FailToPass,
    pub detail: String,
    /// How `tests` were linked.
    pub link: Option<TestLinkKind>,
    /// The tests with their outcomes on the work tree.
    pub tests: Vec<TestResult>,
    /// The check key, if the feature's command was run.
    #[serde(rename = "command")]
    pub command_key: Option<Digest>,
    /// The result is valid while these test files and `start_tree` are unchanged.
    pub files: Vec<(String, Option<Blob>)>,
    #[serde(rename = "before")]
    pub start_tree: Option<TreeRef>,

    /// The fingerprint of the tree that the control ran on.
    pub fingerprint: Digest,
    #[serde(skip)]
    pub is_observed: bool,
}

/// A test that passed when its feature was stamped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignedTest {
    #[serde(flatten)]
    pub id: TestId,
    /// If false, only the feature's command is known to run the test.
    pub in_suite: bool,
}

/// The commit that `bisect` found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstBadCommit {
    /// The id of the stamp record that regressed.
    pub record: Digest,
    /// The regression, as [`RegressionKind`] displays it.
    pub breakage: String,
    pub commit: ObjectId,
}

/// An approved feature whose tests or command no longer pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Regression {
    pub kind: RegressionKind,
    pub first_bad_commit: Option<ObjectId>,
}

impl std::fmt::Display for Regression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.first_bad_commit {
            Some(commit) => write!(f, "broken since {}: {}", commit.short(), self.kind),
            None => write!(f, "broken: {}", self.kind),
        }
    }
}

/// What stopped passing after a feature was approved.
#[derive(Clone, Debug, PartialEq)]
pub enum RegressionKind {
    /// Each test with its latest outcome, or `None` if it no longer exists.
    Tests(Vec<(TestId, Option<TestOutcome>)>),
    Command(String),
}

impl std::fmt::Display for RegressionKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let describe = |(id, outcome): &(TestId, Option<TestOutcome>)| match outcome {
            Some(outcome) => format!("{} {outcome}", text::truncate_chars(&id.name, 80)),
            None => format!("{} is gone", text::truncate_chars(&id.name, 80)),
        };
        match self {
            Self::Tests(tests) => f.write_str(&text::join_truncated(tests.iter().map(describe), 3)),
            Self::Command(command) => write!(f, "`{command}` no longer passes"),
        }
    }
}
