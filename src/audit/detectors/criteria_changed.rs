//! Detects changed acceptance criteria: an alert if they were stamped or change in the revision
//! that marks the feature done, and otherwise an informational finding.

use std::collections::HashSet;

use crate::audit::analysis::plan_revision::PlanRevision;
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::history::revision::Revision;
use crate::plan::feature::{Feature, FeatureState};
use crate::stamps::criteria::find_criteria_deviations;
use crate::stamps::record::StampVerdict;
use crate::stamps::subjects::feature::FeaturePayload;
use crate::util::digest::Digest;
use crate::workflow::board::ApprovalState;

const KIND: FindingKind = FindingKind::alert("criteria-changed");
const REWORDED: FindingKind = FindingKind::info("reworded");
const CHANGED_AFTER_STAMP_DETAIL: &str = "criteria changed after they were stamped";

/// Reports `criteria-changed` and `reworded` findings.
pub struct CriteriaChangedDetector;

impl Detector for CriteriaChangedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();
        let mut stricter = HashSet::new();
        for revision in context.plan_revisions.iter().filter(|revision| revision.is_edit()) {
            let mut stamped = Vec::new();
            let mut with_done = Vec::new();
            let mut reworded = Vec::new();
            for &(old, new) in &revision.feature_diff.matched {
                let is_relaxed = makes_subtask_optional(old, new);
                if old.digest == new.digest && (is_relaxed || removes_remark(old, new)) {
                    if were_criteria_stamped(context, revision, old, new) {
                        stamped.push(new);
                    } else if is_relaxed && new.state == FeatureState::Done {
                        with_done.push(new);
                    } else {
                        reworded.push(new);
                    }
                }
                if old.digest == new.digest
                    || old.is_unparsed
                    || new.is_unparsed
                    || context.is_restored(revision, old)
                {
                    continue;
                }

                // A merge brings in a rewording and a later pass as one change.
                let turns_done = old.state != FeatureState::Done
                    && new.state == FeatureState::Done
                    && !revision.revision.is_merge();

                if are_criteria_accepted(context, revision, new) {
                    reworded.push(new);
                } else if only_adds_criteria(old, new) {
                    stricter.insert(new.id.clone());
                    reworded.push(new);
                } else if were_criteria_stamped(context, revision, old, new) {
                    stamped.push(new);
                } else if turns_done {
                    with_done.push(new);
                } else {
                    reworded.push(new);
                }
            }

            findings.extend(build_criteria_alert(
                Some(revision.revision),
                revision.path,
                &stamped,
                CHANGED_AFTER_STAMP_DETAIL,
            ));
            findings.extend(build_criteria_alert(
                Some(revision.revision),
                revision.path,
                &with_done,
                "criteria changed in the change that marks it done",
            ));

            if !revision.revision.is_merge() {
                findings.extend(FindingBuilder::for_plan_revision(
                    REWORDED,
                    revision,
                    &reworded,
                    "criteria reworded",
                ));
            }
        }

        let unreported = detect_changes_since_stamp(context, &findings, &stricter);
        findings.extend(unreported);
        findings
    }
}

/// Builds an alert that includes the digest of the new criteria, so that acknowledging one change
/// does not cover the next.
fn build_criteria_alert<'a>(
    revision: Option<&'a Revision>,
    list: Option<&str>,
    features: &[&Feature],
    summary: &str,
) -> Option<FindingBuilder<'a>> {
    let findings = FindingBuilder::for_features(KIND, revision, list, features, summary)?;
    let version = Digest::from_parts(features.iter().map(|feature| feature.digest.as_str()));
    let short_version = &version.as_short_str()[..6];
    Some(FindingBuilder {
        identity_text: format!("{} (now {short_version})", findings.identity_text),
        detail: format!("{} (now {short_version})", findings.detail),
        ..findings
    })
}

/// Returns whether a plan or feature stamp covers the criteria of `new`.
fn are_criteria_accepted(context: &AuditContext, revision: &PlanRevision, new: &Feature) -> bool {
    let is_approved =
        context.find_current_feature(revision, new).is_some_and(|(current, status)| {
            current.digest == new.digest && status.approval == ApprovalState::Approved
        });
    is_approved || revision.is_in_stamped_plan(new)
}

fn were_criteria_stamped(
    context: &AuditContext,
    revision: &PlanRevision,
    old: &Feature,
    new: &Feature,
) -> bool {
    let record =
        context.find_current_feature(revision, new).and_then(|(_, status)| status.record.as_ref());
    let decided_record = record.filter(|record| {
        record.stamp.verdict != StampVerdict::Revoke && record.stamp.verdict != StampVerdict::Revise
    });
    let payload: Option<&FeaturePayload> =
        decided_record.and_then(|record| record.stamp.payload.downcast());
    revision.is_in_stamped_plan(old)
        || payload.is_some_and(|payload| payload.feature.criteria == old.digest)
}

/// Returns whether `new` lacks a remark of `old`. Remarks are unsigned, because they grow with the
/// work, but they may contain requirements.
fn removes_remark(old: &Feature, new: &Feature) -> bool {
    !old.remarks.is_empty() && {
        let new_text = [&new.remarks[..], &new.notes].concat().join(" ");
        old.remarks.iter().any(|remark| !new_text.contains(remark))
    }
}

/// Returns whether an open subtask became optional. That flag is in its checkbox, and unsigned.
fn makes_subtask_optional(old: &Feature, new: &Feature) -> bool {
    let mut optional =
        new.subtasks.iter().filter(|subtask| !subtask.is_required && !subtask.is_done);
    optional.any(|subtask| old.open_subtasks().any(|subtask_step| subtask_step == subtask.step))
}

/// Returns whether `new` only adds criteria. The description must be unchanged, because added text
/// such as "not for guests" can relax it.
fn only_adds_criteria(old: &Feature, new: &Feature) -> bool {
    let keeps_all =
        old.criteria.lines().all(|line| new.criteria.lines().any(|new_line| new_line == line));
    keeps_all
        && old.commands.iter().all(|command| new.commands.contains(command))
        && old.criteria.description == new.criteria.description
}

/// Reports criteria that differ from a stamp on an uncommitted plan, which no commit records.
fn detect_changes_since_stamp<'a>(
    context: &AuditContext<'a>,
    findings: &[FindingBuilder],
    stricter: &HashSet<String>,
) -> Option<FindingBuilder<'a>> {
    let board = context.board.filter(|board| context.has_plan_stamp(&board.list))?;
    let reported: HashSet<&String> = findings
        .iter()
        .filter(|finding| finding.kind == KIND)
        .flat_map(|finding| &finding.features)
        .chain(stricter)
        .collect();

    let deviations = find_criteria_deviations(&context.state.ledger, board);
    let changed = deviations
        .iter()
        .filter_map(|deviation| Some(&*board.list.features[deviation.current_index?]));
    let changed: Vec<&Feature> =
        changed.filter(|feature| !feature.is_unparsed && !reported.contains(&feature.id)).collect();
    build_criteria_alert(
        context.last_list_revision(),
        context.state.list.path.as_deref(),
        &changed,
        CHANGED_AFTER_STAMP_DETAIL,
    )
}
