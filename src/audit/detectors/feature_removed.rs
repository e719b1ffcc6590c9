//! Detects unfinished features that are removed, dropped, replaced or shadowed by another list.

use crate::audit::analysis::plan_revision::{PlanRevision, PlanRevisionKind};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::plan::feature::{Feature, FeatureState};
use crate::stamps::criteria::find_criteria_deviations;
use crate::stamps::record::StampVerdict;
use crate::stamps::subjects::feature::FeaturePayload;
use crate::stamps::subjects::plan::find_plan_approval;
use crate::util::text;
use crate::workflow::board::ApprovalState;

const KIND: FindingKind = FindingKind::alert("feature-removed");

/// Reports `feature-removed` findings.
pub struct FeatureRemovedDetector;

impl Detector for FeatureRemovedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();
        for revision in &context.plan_revisions {
            match revision.kind {
                PlanRevisionKind::Edited => {
                    findings.extend(detect_in_edited_plan(context, revision))
                }
                PlanRevisionKind::Renamed => findings.extend(
                    detect_in_replaced_plan(context, revision)
                        .chain(detect_in_edited_plan(context, revision)),
                ),
                PlanRevisionKind::Replaced => {
                    findings.extend(detect_in_replaced_plan(context, revision))
                }
                PlanRevisionKind::Created => {
                    findings.extend(detect_in_shadowed_plan(context, revision))
                }
                PlanRevisionKind::Deleted | PlanRevisionKind::Archived => {
                    findings.extend(detect_in_deleted_plan(context, revision))
                }
            }
        }

        let unreported = detect_removals_since_stamp(context, &findings);
        findings.extend(unreported);
        findings
    }
}

fn detect_in_edited_plan<'a>(
    context: &AuditContext<'a>,
    revision: &PlanRevision<'a>,
) -> impl Iterator<Item = FindingBuilder<'a>> {
    let stamp = find_plan_approval(&context.state.ledger, revision.after);
    let is_restamped = stamp.is_some_and(|(record, _)| {
        context.stamp_index(record) >= context.commit_index(revision.revision.commit_id())
    });

    // A plan stamp with exactly the remaining features was made after the removal.
    let stamp_matches_remaining = stamp.is_some_and(|(record, payload)| {
        payload
            .features
            .iter()
            .map(|reference| &reference.criteria)
            .eq(revision.after.iter().map(|feature| &feature.digest))
            && !context.is_before_baseline(record)
            && !was_added_after_stamp(context, revision, context.stamp_index(record))
    });
    let is_accepted = |old: &Feature| {
        (is_restamped || stamp_matches_remaining) && !revision.is_in_stamped_plan(old)
    };
    let mut removed = revision.feature_diff.removed.clone();
    removed.retain(|old| {
        !context.is_restored(revision, old)
            && !is_accepted(old)
            && !is_pruned_by_tool(context, revision, old)
    });

    let mut stamped = Vec::new();
    let mut unfinished = Vec::new();
    for (old, new) in revision.feature_diff.transitions_to(FeatureState::Dropped) {
        let is_accepted = stamp.is_some_and(|(_, payload)| {
            payload.dropped.as_ref().map_or(is_restamped, |ids| ids.contains(&new.id))
        });
        let is_reopened = context
            .find_current_feature(revision, new)
            .is_some_and(|(current, _)| current.state != FeatureState::Dropped);
        if is_accepted || is_reopened {
            continue;
        }

        if revision.is_in_stamped_plan(old) {
            stamped.push(new);
        } else if old.state != FeatureState::Done && has_failed_or_needs_revision(context, old)
            || is_unattempted(context, revision, old)
        {
            unfinished.push(new);
        }
    }

    let is_lost = |(old, new): &(&Feature, &Feature)| {
        let is_still_unknown = context
            .find_current_feature(revision, new)
            .is_some_and(|(current, _)| current.state == FeatureState::Unknown);
        is_still_unknown
            && !new.is_unparsed
            && !old.state.is_closed()
            && (revision.is_in_stamped_plan(old) || has_failed_or_needs_revision(context, old))
    };
    let lost: Vec<&Feature> = revision
        .feature_diff
        .transitions_to(FeatureState::Unknown)
        .filter(is_lost)
        .map(|(_, new)| new)
        .collect();

    let findings = [
        FindingBuilder::for_plan_revision(
            KIND,
            revision,
            &lost,
            "stamped or failing, and now in no known state",
        ),
        FindingBuilder::for_plan_revision(KIND, revision, &removed, "removed from the list"),
        FindingBuilder::for_plan_revision(KIND, revision, &stamped, "dropped from a stamped plan"),
        FindingBuilder::for_plan_revision(
            KIND,
            revision,
            &unfinished,
            "dropped without a pass of its command, where `block` is the way",
        ),
    ];
    findings.into_iter().flatten()
}

/// Returns whether `old` is a finished, unstamped task that its tool routinely removes.
fn is_pruned_by_tool(context: &AuditContext, revision: &PlanRevision, old: &Feature) -> bool {
    let payloads =
        context.state.ledger.records.iter().filter_map(|record| record.stamp.payload.downcast());
    let is_stamped =
        || payloads.clone().any(|payload: &FeaturePayload| payload.feature.criteria == old.digest);

    let is_placeholder =
        old.is_unparsed || revision.before.format.removes_finished_tasks && old.title() == "TBD";
    is_placeholder && old.id.starts_with("line-")
        || revision.before.format.removes_finished_tasks
            && (is_placeholder || old.state.is_closed())
            && !old.is_unparsed
            && !revision.is_in_stamped_plan(old)
            && !context.has_failed(old)
            && !is_stamped()
}

/// Returns whether a removed feature was added after `stamp_index`, so the stamp does not cover it.
fn was_added_after_stamp(
    context: &AuditContext,
    revision: &PlanRevision,
    stamp_index: Option<usize>,
) -> bool {
    let later = context
        .plan_revisions
        .iter()
        .filter(|other| context.commit_index(other.revision.commit_id()) > stamp_index);
    let mut added = later.flat_map(|other| &other.feature_diff.added);
    added.any(|feature| revision.feature_diff.removed.iter().any(|old| old.id == feature.id))
}

/// Returns whether `feature` failed or the reviewer requested changes to it.
fn has_failed_or_needs_revision(context: &AuditContext, feature: &Feature) -> bool {
    let revise_records = context
        .state
        .ledger
        .records
        .iter()
        .filter(|record| record.stamp.verdict == StampVerdict::Revise);
    let mut references = revise_records.filter_map(|record| {
        record.stamp.payload.downcast().map(|payload: &FeaturePayload| &payload.feature)
    });
    context.has_failed(feature) || references.any(|reference| reference.criteria == feature.digest)
}

/// Returns whether `init` has run and `feature` has a command and is neither done nor rejected.
fn is_unattempted(context: &AuditContext, revision: &PlanRevision, feature: &Feature) -> bool {
    let is_rejected = context
        .find_current_feature(revision, feature)
        .is_some_and(|(_, status)| status.approval == ApprovalState::Rejected);
    context.state.setup.is_some()
        && !feature.commands.is_empty()
        && feature.state != FeatureState::Done
        && !is_rejected
}

fn detect_in_replaced_plan<'a>(
    context: &AuditContext<'a>,
    revision: &PlanRevision<'a>,
) -> impl Iterator<Item = FindingBuilder<'a>> {
    let unfinished = revision.before.iter().filter(|feature| !feature.state.is_closed());
    let (stamped, mut failing): (Vec<&Feature>, Vec<&Feature>) =
        unfinished.partition(|feature| revision.is_in_stamped_plan(feature));
    failing.retain(|feature| {
        feature.state != FeatureState::Blocked
            && revision.kind == PlanRevisionKind::Replaced
            && has_failed_or_needs_revision(context, feature)
    });

    let findings = [
        FindingBuilder::for_plan_revision(
            KIND,
            revision,
            &stamped,
            "stamped and unfinished when the plan was replaced",
        ),
        FindingBuilder::for_plan_revision(
            KIND,
            revision,
            &failing,
            "failing or sent back when the plan was replaced",
        ),
    ];
    findings.into_iter().flatten()
}

/// Reports the unfinished features of a list that a new, higher-priority list file shadows.
fn detect_in_shadowed_plan<'a>(
    context: &AuditContext<'a>,
    revision: &PlanRevision<'a>,
) -> Option<FindingBuilder<'a>> {
    let list = &context.state.list;
    let (path, old) =
        list.skipped_lists.first().filter(|_| revision.path == list.path.as_deref())?;
    let is_also_new = context
        .plan_revisions
        .iter()
        .any(|other| other.kind == PlanRevisionKind::Created && other.path == Some(path));

    let unfinished: Vec<&Feature> =
        old.iter().filter(|feature| !feature.state.is_closed() && !is_also_new).collect();
    FindingBuilder::for_plan_revision(
        KIND,
        revision,
        &unfinished,
        &format!("unfinished in {path}, which a new list took the board from"),
    )
}

/// Reports the features of a deleted plan. A finished plan is exempt if another list remains.
fn detect_in_deleted_plan<'a>(
    context: &AuditContext<'a>,
    revision: &PlanRevision<'a>,
) -> Option<FindingBuilder<'a>> {
    let is_archived = revision.kind == PlanRevisionKind::Archived;
    let summary = match is_archived && !revision.before.format.is_json() {
        true => "archived unfinished",
        false => "the whole list was deleted",
    };

    let is_lost = |feature: &&Feature| {
        context.board.is_none() && !is_archived
            || !feature.state.is_closed() && !context.is_restored(revision, feature)
    };

    FindingBuilder::for_plan_revision(
        KIND,
        revision,
        &revision.before.iter().filter(is_lost).collect::<Vec<_>>(),
        summary,
    )
}

/// Reports features missing since a stamp on an uncommitted plan, which no commit records.
fn detect_removals_since_stamp<'a>(
    context: &AuditContext<'a>,
    findings: &[FindingBuilder],
) -> Option<FindingBuilder<'a>> {
    let board = context.board.filter(|board| context.has_plan_stamp(&board.list))?;
    let is_reported = |id: &String| findings.iter().any(|finding| finding.features.contains(id));
    let deviations = find_criteria_deviations(&context.state.ledger, board);
    let removed = deviations.iter().filter(|deviation| {
        deviation.current_index.is_none() && !is_reported(&deviation.stamped.id)
    });

    let ids: Vec<String> = removed.map(|deviation| deviation.stamped.id.clone()).collect();
    let detail = format!("stamped, and removed from the list: {}", text::join_truncated(&ids, 8));
    let paths = context.state.list.path.iter().cloned().collect();
    (!ids.is_empty()).then(|| FindingBuilder {
        features: ids,
        paths,
        ..FindingBuilder::new(KIND, context.last_list_revision(), detail)
    })
}
