//! The quality report's types: measured trends of the project.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::config::settings::Config;
use crate::evaluator::evaluation::EvaluatorAgreement;
use crate::git::object_id::Commit;
use crate::guardrails::rule::BacktestCorpus;
use crate::util::text;
use crate::util::time::UnixMillis;

/// One day in milliseconds.
pub const DAY_MILLIS: i64 = 86_400_000;
/// Thirty days in milliseconds.
pub const MONTH_MILLIS: i64 = 30 * DAY_MILLIS;
/// How many days back each point of a trend lies. The first is "a month ago".
pub const TREND_DAYS: [i64; 6] = [30, 24, 18, 12, 6, 0];
/// Below this many cases a count is given without a percentage, and nothing is compared.
const MIN_SAMPLE_SIZE: usize = 20;

/// The complete quality report.
#[derive(Clone, Debug, Serialize)]
pub struct QualityReport {
    pub schema: u32,
    pub areas: Vec<AreaReport>,
    #[serde(rename = "cleanup")]
    pub cleanups: Vec<CleanupTask>,
    pub rules: Vec<RuleStatistics>,
    pub guardrails: Vec<RuleStatistics>,
    pub evaluator: EvaluatorAgreement,
    /// What the figures leave out.
    pub caveats: Vec<String>,
}

/// The current and past metrics of one area.
#[derive(Clone, Debug, Serialize)]
pub struct AreaReport {
    pub name: String,
    pub now: AreaMetrics,
    /// `None` if the history does not reach that far back.
    pub month_ago: Option<AreaMetrics>,
    /// Oldest first, for as many of [`TREND_DAYS`] as the history reaches.
    pub trend: Vec<AreaMetrics>,
    /// The line coverage of the latest run on this tree.
    pub coverage: Option<Ratio>,
}

/// The metrics of one area at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct AreaMetrics {
    pub tests: usize,
    /// Lines that a guardrail forbids, or that have a marker such as TODO.
    pub debt: usize,
    /// This and `revisions` are counted over the preceding month.
    pub findings: usize,
    pub revisions: usize,
}

impl AreaMetrics {
    /// The metric names, in the order of [`Self::counts`].
    pub const NAMES: [&str; 4] = ["tests", "debt", "findings", "revisions"];

    /// Returns the metric values, in the order of [`Self::NAMES`].
    pub fn counts(&self) -> [usize; 4] {
        [self.tests, self.debt, self.findings, self.revisions]
    }
}

/// A count out of a total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Ratio {
    pub count: usize,
    #[serde(rename = "of")]
    pub total: usize,
}

impl Ratio {
    /// Returns the share of `cases` that are true.
    pub fn from_outcomes(cases: impl Iterator<Item = bool>) -> Self {
        let add = |ratio: Self, is_counted| Self {
            count: ratio.count + usize::from(is_counted),
            total: ratio.total + 1,
        };
        cases.fold(Self::default(), add)
    }
}

impl std::fmt::Display for Ratio {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.total {
            ..MIN_SAMPLE_SIZE => write!(f, "{} of {}", self.count, self.total),
            total => write!(f, "{} of {total} ({}%)", self.count, self.count * 100 / total),
        }
    }
}

/// A recurring problem, as a task for the feature list.
#[derive(Clone, Debug, Serialize)]
pub struct CleanupTask {
    /// Contains no count, so that the task can be found in the list later.
    pub title: String,
    pub description: String,
    pub count: usize,
}

/// The statistics of a rule or a guardrail.
#[derive(Clone, Debug, Serialize)]
pub struct RuleStatistics {
    pub name: String,
    pub mode: String,
    #[serde(rename = "fired")]
    pub trigger_count: usize,
    /// When a commit last changed it; `before` and `after` are relative to this time.
    #[serde(rename = "switched")]
    pub changed_at: Option<UnixMillis>,
    pub outcome: &'static str,
    pub before: Option<Ratio>,
    pub after: Option<Ratio>,
}

impl RuleStatistics {
    /// Formats the trigger count and the before/after comparison.
    pub fn format_summary(&self) -> String {
        let fired = format!("fired {}", text::format_count(self.trigger_count, "time"));
        let Some((before, after)) = self.before.zip(self.after) else { return fired };

        let caveat = if before.total.min(after.total) < MIN_SAMPLE_SIZE {
            "; too few to compare"
        } else {
            ""
        };
        format!("{fired}; {}: {before} before it was switched, {after} after{caveat}", self.outcome)
    }
}

/// The metrics of the source files at one time, by path.
pub type SourceMetrics = BTreeMap<String, FileMetrics>;

/// The counts for one file.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileMetrics {
    pub test_count: usize,
    pub marker_count: usize,
    pub forbidden_line_count: usize,
}

/// The quality report's inputs, besides a snapshot of the last two months.
pub struct QualityInputs {
    /// Oldest first, ending with the work tree.
    pub metrics_history: Vec<(UnixMillis, SourceMetrics)>,
    /// By path.
    pub coverage: BTreeMap<String, Ratio>,
    pub corpus: BacktestCorpus,
    /// Oldest first.
    pub configs: Vec<(Commit, Config)>,
}
