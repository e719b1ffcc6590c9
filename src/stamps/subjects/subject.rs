//! The interface of a stamp subject, and the contexts that its methods receive.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::audit::finding::FindingLevel;
use crate::checks::definition::{Check, CheckResult};
use crate::error::{Error, Result};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::PlanRef;
use crate::project::report::ProjectReport;
use crate::project::snapshot::ProjectState;
use crate::stamps::record::{LedgerRecord, ObservedResult, StampPayload};
use crate::util::digest::Digest;
use crate::util::text;
use crate::workflow::board::Board;

/// A kind of item that can be stamped, such as a plan or a feature.
pub trait StampSubject: Sync {
    /// Returns the name used on the command line and in the ledger.
    fn name(&self) -> &'static str;

    /// Returns whether `payload` has a shape that this version can parse.
    fn can_parse(&self, payload: &StampPayload) -> bool;

    /// Returns the key shared by the records on the same item, of which the latest is effective.
    fn group_key(&self, payload: &StampPayload) -> String;

    /// Builds the draft for `subject`. The caller adds the links to earlier records with its key.
    fn build_draft(&self, context: &DraftContext, subject: &SubjectRef) -> Result<StampDraft>;

    /// Describes `payload` for the reviewer, as lines of text.
    fn describe(&self, payload: &StampPayload) -> Vec<String>;

    /// Returns the reason that `record` no longer applies, given its group's `effective_record`.
    fn find_invalidation_reason(
        &self,
        record: &LedgerRecord,
        effective_record: Option<&Arc<LedgerRecord>>,
        _context: &ValidityContext,
    ) -> Option<String> {
        describe_supersession(record, effective_record)
    }

    fn requires_id(&self) -> bool {
        false
    }

    fn id(&self, _payload: &StampPayload) -> Option<String> {
        None
    }

    /// Returns whether approving the subject marks all earlier work as reviewed.
    fn moves_baseline(&self) -> bool {
        false
    }

    fn should_notify_agent(&self) -> bool {
        true
    }

    fn fingerprint<'a>(&self, _payload: &'a StampPayload) -> Option<&'a Digest> {
        None
    }

    /// Returns the payload with the reviewer's checked steps or scores, or `None` if the subject
    /// stores neither.
    fn apply_answers(
        &self,
        _payload: &StampPayload,
        _checked_steps: &[String],
        _rubric: &BTreeMap<String, u8>,
    ) -> Option<StampPayload> {
        None
    }

    /// Describes the change in the payload between showing a draft and signing it.
    fn describe_difference(
        &self,
        _shown: &StampPayload,
        _current: &StampPayload,
    ) -> Option<String> {
        None
    }
}

/// An unsigned stamp, with the information that the reviewer needs in order to decide.
#[derive(Clone, Debug, PartialEq)]
pub struct StampDraft {
    pub subject: SubjectRef,
    pub payload: StampPayload,
    pub parent_ids: Vec<Digest>,
    /// The lines shown to the reviewer before signing.
    pub summary_lines: Vec<String>,
    /// The conditions that make an approval require an override reason.
    pub unmet_conditions: Vec<String>,
    /// The checks that this process has not yet run for the subject.
    pub pending_checks: Vec<Check>,
    /// The manual steps that the reviewer can check off.
    pub manual_steps: Vec<String>,
    /// The digest of unsigned state that the reviewer relies on. A change requires a new review.
    pub context_digest: Digest,
}

impl StampDraft {
    /// Creates a draft with no parents, unmet conditions, pending checks or manual steps.
    pub(super) fn new(
        subject: &SubjectRef,
        payload: StampPayload,
        summary_lines: Vec<String>,
    ) -> Self {
        Self {
            subject: subject.clone(),
            payload,
            parent_ids: Vec::new(),
            summary_lines,
            unmet_conditions: Vec::new(),
            pending_checks: Vec::new(),
            manual_steps: Vec::new(),
            context_digest: Digest::default(),
        }
    }
}

/// The project state from which a draft is built.
pub struct DraftContext<'a> {
    pub state: &'a ProjectState,
    pub tree: &'a WorkTreeSnapshot,
    pub report: &'a ProjectReport,
}

impl DraftContext<'_> {
    /// Returns the board, or an error if the list is missing or invalid.
    pub fn require_board(&self) -> Result<&Board> {
        self.state.list.require_list()?;
        self.report
            .board
            .as_ref()
            .ok_or_else(|| Error::input("there is no board", "Mend the list."))
    }

    /// Formats the tree's short fingerprint and its number of uncommitted files.
    pub fn format_tree_line(&self) -> String {
        let tree = self.tree.fingerprint.as_short_str();
        match self.tree.uncommitted.len() {
            0 => format!("tree {tree}"),
            count => format!("tree {tree}, {} uncommitted", text::format_count(count, "file")),
        }
    }

    /// Returns whether this process produced `result` on the current tree. A result from another
    /// process could be forged, so a stamp does not attest to it.
    pub fn is_observed(&self, result: &CheckResult) -> bool {
        result.is_observed && result.fingerprint == self.tree.fingerprint
    }

    /// Describes the open alerts and read errors that moving the baseline would hide.
    pub fn describe_skipped_alerts(&self) -> Vec<String> {
        let open_alerts = self
            .report
            .findings
            .partial_value()
            .iter()
            .filter(|finding| finding.level == FindingLevel::Alert);
        let alerts: Vec<&str> = open_alerts.map(|finding| finding.kind.name).collect();

        let mut lines = Vec::new();
        if !alerts.is_empty() {
            let count = text::format_count(alerts.len(), "open alert");
            lines.push(format!(
                "moves the review baseline past {count}: {}",
                text::join_truncated(&alerts, 4)
            ));
        }
        let read_errors = self.report.findings.read_errors().iter().take(4);
        lines.extend(read_errors.map(|read_error| {
            format!("moves it past what was not examined: {}", read_error.message())
        }));
        lines
    }
}

/// The current project state, against which existing records are validated.
pub struct ValidityContext<'a> {
    pub board: Option<(&'a Board, FeatureIndex<'a>)>,
    /// The effective record on the board's plan.
    pub plan_record: Option<&'a Arc<LedgerRecord>>,
    pub tree: Option<&'a WorkTreeSnapshot>,
}

impl ValidityContext<'_> {
    /// Returns the board if it shows `plan`, or else the reason that a record on `plan` is invalid.
    pub fn find_board_for_plan(
        &self,
        plan: &PlanRef,
    ) -> Result<(&Board, &FeatureIndex<'_>), String> {
        match &self.board {
            None => Err("the list cannot be read".into()),
            Some((board, _)) if !plan.matches(&board.list) => {
                Err("it is about another plan".into())
            }
            Some((board, feature_index)) => Ok((board, feature_index)),
        }
    }
}

/// Returns an invalidation reason if `effective_record` is a record other than `record`.
pub fn describe_supersession(
    record: &LedgerRecord,
    effective_record: Option<&Arc<LedgerRecord>>,
) -> Option<String> {
    let other = effective_record.filter(|other| other.id != record.id)?;
    Some(format!("replaced by a later or stricter stamp: {}", other.stamp.verdict))
}

/// Converts `result` to its signed form, under the check name `name`.
pub fn build_observed_result(name: &str, result: &CheckResult) -> ObservedResult {
    ObservedResult {
        check: name.to_owned(),
        command: result.command.clone(),
        outcome: result.outcome,
    }
}

/// Formats one line for each of `results`.
pub fn format_observed_results(results: &[ObservedResult]) -> impl Iterator<Item = String> {
    results.iter().map(|result| format!("ran `{}`: {}", result.command, result.outcome))
}
