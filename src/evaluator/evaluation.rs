//! Types for evaluations ("second opinions"). They advise the reviewer and affect no status.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::checks::definition::CheckStep;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::Feature;
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::stamps::record::StampVerdict;
use crate::util::digest::Digest;
use crate::util::text;
use crate::util::time::UnixMillis;

/// The `[evaluator]` section of the config.
#[derive(Clone, Debug, PartialEq)]
pub struct EvaluatorConfig {
    pub program: EvaluatorProgram,
    pub can_run_commands: bool,
    pub is_automatic: bool,
    pub timeout_seconds: u64,
    /// The user's instructions, added to every prompt.
    pub instructions: String,
}

/// The program that performs evaluations: a supported client or a shell command.
#[derive(Clone, Debug, PartialEq)]
pub enum EvaluatorProgram {
    Client(EvaluatorClient),
    Command(String),
}

/// The clients that can act as an evaluator.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum EvaluatorClient {
    Claude,
    Codex,
}

impl EvaluatorConfig {
    /// Returns the client's name or the shell command.
    pub fn name(&self) -> String {
        match &self.program {
            EvaluatorProgram::Client(client) => client.to_string(),
            EvaluatorProgram::Command(command) => command.clone(),
        }
    }

    /// Returns a step that identifies the evaluator for the user's consent. It is never run.
    pub fn to_consent_step(&self) -> CheckStep {
        CheckStep::new(format!("{} # evaluator, may_run={}", self.name(), self.can_run_commands))
    }
}

/// The evaluator's verdict on one criterion, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum CriterionVerdict {
    Met,
    Unsure,
    Unmet,
}

impl CriterionVerdict {
    /// Returns the verdict's symbol. Check marks and crosses are reserved for verified results.
    pub fn glyph(self) -> &'static str {
        match self {
            Self::Met => "+",
            Self::Unsure => "?",
            Self::Unmet => "!",
        }
    }
}

/// The verdict on one criterion, with its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CriterionResult {
    pub criterion: String,
    pub verdict: CriterionVerdict,
    pub path: Option<String>,
    pub line: Option<usize>,
    pub quote: Option<String>,
    #[serde(rename = "next")]
    pub next_step: Option<String>,
    /// The reason that the verdict is `unsure`, if the evaluator did not choose that verdict.
    #[serde(rename = "doubt")]
    pub unsure_reason: Option<String>,
}

impl CriterionResult {
    /// Creates an `unsure` result for `criterion`.
    pub fn unsure(criterion: &str, unsure_reason: &str) -> Self {
        let criterion = criterion.to_owned();
        let unsure_reason = Some(unsure_reason.to_owned());
        let verdict = CriterionVerdict::Unsure;
        Self {
            criterion,
            verdict,
            path: None,
            line: None,
            quote: None,
            next_step: None,
            unsure_reason,
        }
    }

    /// Returns the quote with its location, the unsure reason and the next step, where present.
    pub fn format_details(&self) -> Vec<String> {
        let quote = self.quote.as_ref().map(|quote| match (&self.path, self.line) {
            (Some(path), Some(line)) => format!("{path}:{line}  {quote}"),
            _ => quote.clone(),
        });
        let next_step = self.next_step.clone().filter(|_| self.verdict != CriterionVerdict::Met);
        [quote, self.unsure_reason.clone(), next_step].into_iter().flatten().collect()
    }
}

/// The stored result of one evaluator run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// A `plan` subject with an id denotes the criteria of that one feature.
    pub subject: SubjectRef,
    pub plan: PlanRef,
    pub feature: Option<FeatureRef>,
    /// The tree's fingerprint, or a plan's criteria digest. A mismatch makes the evaluation stale.
    #[serde(rename = "content")]
    pub content_digest: Digest,
    /// The digest of the feature's changes, so that `evaluator.auto` evaluates them only once.
    #[serde(rename = "work")]
    pub work_digest: Option<Digest>,
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    #[serde(rename = "by")]
    pub evaluator_name: String,
    pub items: Vec<CriterionResult>,
    pub scores: BTreeMap<String, u8>,
    /// The inputs that were omitted or truncated.
    #[serde(rename = "unseen")]
    pub omitted_inputs: Vec<String>,
}

impl Evaluation {
    /// Returns the worst verdict of the items, or `Unsure` if there are none.
    pub fn verdict(&self) -> CriterionVerdict {
        self.items.iter().map(|item| item.verdict).max().unwrap_or(CriterionVerdict::Unsure)
    }

    /// Returns the items that have `verdict`.
    pub fn items_with_verdict(
        &self,
        verdict: CriterionVerdict,
    ) -> impl Iterator<Item = &CriterionResult> {
        self.items.iter().filter(move |item| item.verdict == verdict)
    }

    /// Formats the number of items per verdict, as in `1 unmet, 3 met`.
    pub fn format_counts(&self) -> String {
        let counts = [CriterionVerdict::Unmet, CriterionVerdict::Unsure, CriterionVerdict::Met]
            .map(|verdict| (self.items_with_verdict(verdict).count(), verdict));
        let present = counts.iter().filter(|(count, _)| *count > 0);
        text::join_truncated(present.map(|(count, verdict)| format!("{count} {verdict}")), 3)
    }

    /// Formats the scores and the omitted inputs.
    pub fn format_footnotes(&self) -> Vec<String> {
        let scores = self.scores.iter().map(|(name, score)| format!("{name} {score}/5"));
        let parts = [
            ("Scores", text::join_truncated(scores, 12)),
            ("It did not see", text::join_truncated(&self.omitted_inputs, 8)),
        ];
        let present = parts.into_iter().filter(|(_, content)| !content.is_empty());
        present.map(|(title, content)| format!("{title}: {content}.")).collect()
    }
}

/// The latest evaluation of a subject, and whether the subject has changed since.
#[derive(Clone, Debug, Serialize)]
pub struct LatestEvaluation {
    pub verdict: CriterionVerdict,
    #[serde(rename = "stale")]
    pub is_stale: bool,
    #[serde(skip)]
    pub evaluation: Arc<Evaluation>,
}

impl LatestEvaluation {
    /// Formats the summary and the unmet criteria for the stamp dialog.
    pub fn format_lines(&self) -> Vec<String> {
        const MAX_UNMET_LINES: usize = 20;
        let unmet_lines =
            self.evaluation.items_with_verdict(CriterionVerdict::Unmet).take(MAX_UNMET_LINES).map(
                |item| {
                    let next_step = item
                        .next_step
                        .as_ref()
                        .map_or_else(String::new, |next_step| format!(" → {next_step}"));
                    format!(
                        "{} {}{next_step}",
                        CriterionVerdict::Unmet.glyph(),
                        text::truncate_chars(&item.criterion, 160)
                    )
                },
            );
        std::iter::once(self.to_string()).chain(unmet_lines).collect()
    }
}

impl std::fmt::Display for LatestEvaluation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let stale = if self.is_stale { " (stale)" } else { "" };
        write!(f, "second opinion{stale}: {}", self.evaluation.format_counts())
    }
}

/// The agreement between the reviewer's stamps and the evaluations of the same content.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EvaluatorAgreement {
    pub agreed: usize,
    /// The number of `met` verdicts on work that the reviewer sent back.
    #[serde(rename = "too_kind")]
    pub false_passes: usize,
    /// The number of `unmet` verdicts on work that the reviewer approved.
    #[serde(rename = "too_harsh")]
    pub false_failures: usize,
    pub unsure: usize,
    /// Newest first, each with the reviewer's verdict and note.
    #[serde(skip)]
    pub disagreements: Vec<(Arc<Evaluation>, StampVerdict, String)>,
}

impl std::fmt::Display for EvaluatorAgreement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { agreed, false_passes, false_failures, unsure, .. } = self;
        match agreed + false_passes + false_failures {
            0 if *unsure == 0 => f.write_str("No stamp of yours has been compared with it yet."),
            total => write!(
                f,
                "Your stamps agreed with it {agreed} of {total} times: it passed {false_passes} \
                 that you sent back, and faulted {false_failures} that you approved. It was unsure \
                 of {unsure} more."
            ),
        }
    }
}

impl Feature {
    /// Returns the distinct criteria to evaluate, or the title and description if there are none.
    pub fn evaluation_criteria(&self) -> Vec<String> {
        let steps =
            self.criteria.steps.iter().chain(self.manual_verification()).map(String::as_str);
        let mut seen = std::collections::HashSet::new();
        let candidates = steps.chain(self.criteria.cited_requirements.iter().map(|line| &**line));
        let criteria: Vec<String> =
            candidates.filter(|criterion| seen.insert(*criterion)).map(str::to_owned).collect();

        let format_summary =
            || [&[self.title().to_owned()], &self.criteria.description[..]].concat().join(": ");
        if criteria.is_empty() { vec![format_summary()] } else { criteria }
    }
}
