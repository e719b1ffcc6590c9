//! Filters out acknowledged findings. A stamp covers the change that the reviewer saw, however
//! it is committed later, but not a recurrence of that change.

use std::collections::{HashMap, HashSet};

use super::detector::{AuditContext, GUARD_CHANGED};
use super::finding::Finding;
use crate::history::revision::Revision;
use crate::stamps::record::LedgerRecord;
use crate::stamps::subjects::finding::{FindingPayload, list_acknowledgements};

/// Returns `findings` without those that a stamp in the ledger acknowledges.
pub fn remove_acknowledged(context: &AuditContext, mut findings: Vec<Finding>) -> Vec<Finding> {
    let mut by_kind: HashMap<&str, Vec<(&LedgerRecord, &FindingPayload)>> = HashMap::new();
    for (record, payload) in list_acknowledgements(&context.state.ledger) {
        by_kind.entry(&payload.kind).or_default().push((record, payload));
    }

    findings.retain(|finding| {
        let stamps = by_kind.get(finding.kind.name).into_iter().flatten();
        let related = stamps.filter(|(_, payload)| {
            payload.id == finding.id
                || payload.items.iter().any(|item| finding.items.contains(item))
        });
        let payloads: Vec<&FindingPayload> = related
            .filter(|(record, payload)| {
                could_stamp_cover_finding(context, record, payload, finding)
            })
            .map(|(_, payload)| *payload)
            .collect();

        // A squash merges several findings into one.
        let items: HashSet<&String> = payloads.iter().flat_map(|payload| &payload.items).collect();
        let has_all_items =
            !finding.items.is_empty() && finding.items.iter().all(|item| items.contains(item));
        !has_all_items && payloads.iter().all(|payload| payload.id != finding.id)
    });
    findings
}

fn could_stamp_cover_finding(
    context: &AuditContext,
    record: &LedgerRecord,
    payload: &FindingPayload,
    finding: &Finding,
) -> bool {
    if predates_hook_config_error(context, record, finding) {
        return false;
    }

    let Some(finding_index) = context.commit_index(finding.commit.as_ref()) else { return true };
    let touches_paths = |revision: &Revision| {
        revision.changes.iter().any(|change| finding.paths.contains(&change.path))
    };

    // A finding about the current state, such as a corrupt ledger, belongs to no change.
    if !context.revisions().nth(finding_index.saturating_sub(1)).is_some_and(touches_paths) {
        return true;
    }
    if context.is_before_baseline(record) {
        return false;
    }
    // The stamp's commit was rewritten, so only the content can be compared.
    let Some(stamp_index) = context.stamp_index(record) else { return true };

    if payload.is_committed {
        return finding_index <= stamp_index;
    }

    // What was uncommitted at the stamp is in the next change to those files.
    let between = context.revisions().take(finding_index.saturating_sub(1)).skip(stamp_index);
    !between.into_iter().any(touches_paths)
}

/// Returns whether `finding` is a hook configuration error that began after `record` was signed.
fn predates_hook_config_error(
    context: &AuditContext,
    record: &LedgerRecord,
    finding: &Finding,
) -> bool {
    let hook_configs = context.state.guard.hook_configs.iter();
    finding.kind == GUARD_CHANGED
        && hook_configs
            .filter(|config| finding.paths.contains(&config.file))
            .flat_map(|config| &config.errors)
            .any(|error| {
                error.cause == finding.detail && error.began_at > Some(record.stamp.timestamp)
            })
}
