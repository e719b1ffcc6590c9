//! The subjects that can be stamped. Each has one module here and one entry in [`STAMP_SUBJECTS`].

pub mod feature;
mod feature_evidence;
pub mod finding;
pub mod plan;
mod redacted_names;
mod seen;
pub mod session;
pub mod subject;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::feature::FeatureSubject;
use self::finding::{FindingSubject, list_consumed_acknowledgements};
use self::plan::{PlanSubject, find_effective_plan_record, find_plan_parent_id};
use self::seen::SeenSubject;
use self::session::SessionSubject;
use self::subject::{DraftContext, StampDraft, StampSubject, ValidityContext};
use super::precedence::{collect_head_ids, index_effective_records};
use super::record::{LedgerRecord, StampPayload};
use crate::error::{Error, Result};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature_matching::FeatureIndex;
use crate::project::report::{ProjectReport, RecordStatus, StampCounts};
use crate::project::snapshot::{ProjectSnapshot, ProjectState};
use crate::util::digest::Digest;
use crate::workflow::board::Board;

const STAMP_SUBJECTS: &[&dyn StampSubject] =
    &[&PlanSubject, &SessionSubject, &SeenSubject, &FeatureSubject, &FindingSubject];

/// Returns the subject of `payload`, or `None` if only a newer version knows it. Such records are
/// preserved and displayed, but have no effect.
fn find_subject_for_payload(payload: &StampPayload) -> Option<&'static dyn StampSubject> {
    find_subject_by_name(payload.kind()).filter(|kind| kind.can_parse(payload))
}

fn find_subject_by_name(name: &str) -> Option<&'static dyn StampSubject> {
    STAMP_SUBJECTS.iter().copied().find(|kind| kind.name() == name)
}

impl StampPayload {
    /// Returns a reference to the stamped subject.
    pub fn subject(&self) -> SubjectRef {
        SubjectRef {
            kind: self.kind().to_owned(),
            id: find_subject_for_payload(self).and_then(|kind| kind.id(self)),
        }
    }

    /// Returns the fingerprint of the signed tree, if the subject covers one.
    pub fn fingerprint(&self) -> Option<&Digest> {
        find_subject_for_payload(self)?.fingerprint(self)
    }

    /// Returns whether approving the subject moves the review baseline.
    pub fn moves_baseline(&self) -> bool {
        find_subject_for_payload(self).is_some_and(StampSubject::moves_baseline)
    }

    /// Returns whether the agent is notified of a verdict that has no note.
    pub fn should_notify_agent(&self) -> bool {
        find_subject_for_payload(self).is_some_and(StampSubject::should_notify_agent)
    }

    /// Describes the payload for the reviewer, as lines of text.
    pub fn describe(&self) -> Vec<String> {
        find_subject_for_payload(self)
            .map_or_else(|| vec![UNKNOWN_SUBJECT_MESSAGE.to_owned()], |kind| kind.describe(self))
    }

    /// Returns the payload with the reviewer's `checked_steps` and `rubric` scores applied.
    pub fn with_answers(&self, checked_steps: &[String], rubric: &BTreeMap<String, u8>) -> Self {
        find_subject_for_payload(self)
            .and_then(|kind| kind.apply_answers(self, checked_steps, rubric))
            .unwrap_or_else(|| self.clone())
    }

    /// Describes how `current` differs, if the subject can be more precise than its summary lines.
    pub fn describe_difference(&self, current: &Self) -> Option<String> {
        find_subject_for_payload(self)?.describe_difference(self, current)
    }

    /// Returns the key shared by the records on the same subject, of which the latest is effective.
    pub fn group_key(&self) -> Option<(&str, String)> {
        Some((self.kind(), find_subject_for_payload(self)?.group_key(self)))
    }
}

const UNKNOWN_SUBJECT_MESSAGE: &str =
    "a subject that only a newer countersign knows; it decides nothing here";

/// Parses the subjects named by the command-line `words`. A bare id means `feature ID`.
pub fn parse_subjects(words: &[String]) -> Result<Vec<SubjectRef>> {
    let (kind, ids) = match words.split_first() {
        Some((first, ids)) if let Some(kind) = find_subject_by_name(first) => (kind, ids),
        _ => (&FeatureSubject as &dyn StampSubject, words),
    };

    if kind.requires_id() == ids.is_empty() {
        let usage: Vec<String> = STAMP_SUBJECTS
            .iter()
            .map(|kind| format!("{}{}", kind.name(), if kind.requires_id() { " ID" } else { "" }))
            .collect();
        return Err(Error::input(
            format!("`{}` is not a subject", words.join(" ")),
            format!("Use one of: {}.", usage.join(", ")),
        ));
    }

    if ids.is_empty() {
        return Ok(vec![SubjectRef::without_id(kind.name())]);
    }

    let distinct = ids.iter().enumerate().filter(|(index, id)| !ids[..*index].contains(id));
    Ok(distinct.map(|(_, id)| SubjectRef::with_id(kind.name(), id)).collect())
}

/// Builds the draft of a stamp on `subject`, with the conditions that are unmet for approval.
pub fn build_stamp_draft(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    subject: &SubjectRef,
) -> Result<StampDraft> {
    let kind = find_subject_by_name(&subject.kind).ok_or_else(|| {
        Error::input(format!("{subject} is {UNKNOWN_SUBJECT_MESSAGE}"), "Upgrade countersign.")
    })?;
    let context =
        DraftContext { state: &snapshot.state, tree: snapshot.tree.require_ready()?, report };
    let mut draft = kind.build_draft(&context, subject)?;

    // Plans reuse ids, so the reviewer must see which plan the stamp is for.
    if subject.has_kind(SubjectRef::FEATURE) || subject.has_kind(SubjectRef::PLAN) {
        let list = &context.state.list;
        draft.summary_lines.extend(
            list.plan_id()
                .filter(|_| list.other_plans().next().is_some())
                .map(|plan_id| format!("in {plan_id}")),
        );
    }

    if kind.moves_baseline() {
        draft.summary_lines.extend(context.describe_skipped_alerts());
        draft.parent_ids.extend(list_consumed_acknowledgements(&context));
        draft.parent_ids.extend(find_plan_parent_id(&context));
    }
    Ok(link_to_parent_records(context.state, draft))
}

/// Builds a draft that revokes `record`, regardless of the current state of its subject.
pub fn build_revocation_draft(state: &ProjectState, record: &LedgerRecord) -> StampDraft {
    let payload = record.stamp.payload.clone();
    let subject = record.stamp.payload.subject();
    let line = format!(
        "withdraws the {} stamp {} on {subject}",
        record.stamp.verdict,
        record.id.as_short_str()
    );
    link_to_parent_records(
        state,
        StampDraft {
            parent_ids: vec![record.id.clone()],
            ..StampDraft::new(&subject, payload, vec![line])
        },
    )
}

/// Adds the latest records with the same group key to the parents of `draft`. For a subject without
/// an id, also adds the latest records of its kind.
fn link_to_parent_records(state: &ProjectState, mut draft: StampDraft) -> StampDraft {
    let iter_same_kind = || {
        state
            .ledger
            .records
            .iter()
            .filter(|record| record.stamp.payload.kind() == draft.payload.kind())
    };
    let key = draft.payload.group_key();

    let mut parent_ids = collect_head_ids(
        &iter_same_kind()
            .filter(|record| record.stamp.payload.group_key() == key)
            .collect::<Vec<_>>(),
    );
    if draft.subject.id.is_none() {
        parent_ids.extend(collect_head_ids(&iter_same_kind().collect::<Vec<_>>()));
    }

    draft.parent_ids.extend(parent_ids);
    draft.parent_ids.sort();
    draft.parent_ids.dedup();
    draft
}

/// Returns the status of every record, newest first, and the record counts.
pub fn build_record_statuses(
    state: &ProjectState,
    board: Option<&Board>,
    tree: Option<&WorkTreeSnapshot>,
) -> (Vec<RecordStatus>, StampCounts) {
    let ledger = &state.ledger;
    let context = ValidityContext {
        board: board.map(|board| (board, FeatureIndex::new(&board.list))),
        plan_record: board.and_then(|board| find_effective_plan_record(ledger, &board.list)),
        tree,
    };

    let effective_records = index_effective_records(ledger, StampPayload::group_key);
    let find_invalidation = |record: &LedgerRecord| {
        let payload = &record.stamp.payload;
        let Some(kind) = find_subject_for_payload(payload) else {
            return Some(format!("it is on {UNKNOWN_SUBJECT_MESSAGE}"));
        };
        let effective = payload.group_key().and_then(|key| effective_records.get(&key).copied());
        kind.find_invalidation_reason(record, effective, &context)
    };

    // A stamp from another branch is in that branch's ledger file, so it is not missing.
    let is_missing = |record: &LedgerRecord| {
        let is_from_current_branch = record.stamp.branch.as_deref() == state.branch()
            && (state.branch().is_some() || record.stamp.commit.as_ref() == state.head());
        is_from_current_branch && ledger.store_only_ids.contains(&record.id)
    };

    let build_status = |record: &Arc<LedgerRecord>| RecordStatus {
        record: record.clone(),
        invalidation_reason: find_invalidation(record),
        is_missing: is_missing(record),
    };
    let mut records: Vec<RecordStatus> = ledger.records.iter().rev().map(build_status).collect();
    records.sort_by_key(|status| std::cmp::Reverse(status.record.stamp.timestamp));

    let missing_count = records.iter().filter(|status| status.is_missing).count();
    (
        records,
        StampCounts {
            valid: ledger.records.len(),
            invalid: ledger.invalid_lines.len() + ledger.invalid_store_lines.len(),
            missing: missing_count,
        },
    )
}
