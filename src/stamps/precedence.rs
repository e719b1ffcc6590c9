//! Determines the effective record of a subject. Records are ordered by their parent links, never
//! by line or timestamp; among unordered records, the strictest verdict wins.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::record::{Ledger, LedgerRecord, StampPayload, StampVerdict, SubjectPayload};
use crate::util::digest::Digest;
use crate::workflow::board::ApprovalState;

/// Records that concern the same subject.
pub type RecordGroup<'a> = Vec<&'a Arc<LedgerRecord>>;

/// Returns the records whose payload has type `T` and satisfies `is_member`.
pub fn filter_records<T: SubjectPayload>(
    ledger: &Ledger,
    is_member: impl Fn(&T) -> bool,
) -> RecordGroup<'_> {
    ledger
        .records
        .iter()
        .filter(|record| record.stamp.payload.downcast().is_some_and(&is_member))
        .collect()
}

/// Returns the records of `group` that are not the parent of another record in it.
pub fn find_head_records<'a>(group: &[&'a Arc<LedgerRecord>]) -> RecordGroup<'a> {
    let parent_ids: HashSet<&Digest> =
        group.iter().flat_map(|record| &record.stamp.parent_ids).collect();
    group.iter().copied().filter(|record| !parent_ids.contains(&record.id)).collect()
}

/// Returns the ids that a new record in `group` must have as its parents.
pub fn collect_head_ids(group: &[&Arc<LedgerRecord>]) -> Vec<Digest> {
    find_head_records(group).into_iter().map(|record| record.id.clone()).collect()
}

/// Returns the head of `group` with the strictest verdict, breaking ties by id.
pub fn find_effective_record<'a>(group: &[&'a Arc<LedgerRecord>]) -> Option<&'a Arc<LedgerRecord>> {
    find_head_records(group).into_iter().max_by_key(|record| (record.stamp.verdict, &record.id))
}

/// Groups the records by `get_key` and returns the effective record of each group.
pub fn index_effective_records<'a, K: Eq + Hash>(
    ledger: &'a Ledger,
    get_key: impl Fn(&'a StampPayload) -> Option<K>,
) -> HashMap<K, &'a Arc<LedgerRecord>> {
    let mut groups: HashMap<K, RecordGroup> = HashMap::new();
    for record in &ledger.records {
        if let Some(key) = get_key(&record.stamp.payload) {
            groups.entry(key).or_default().push(record);
        }
    }
    groups
        .into_iter()
        .filter_map(|(key, group)| Some((key, find_effective_record(&group)?)))
        .collect()
}

/// Returns the approval state for `record`. `is_intact` is whether its subject is unchanged.
pub fn derive_approval(record: Option<&Arc<LedgerRecord>>, is_intact: bool) -> ApprovalState {
    match record.map(|record| record.stamp.verdict) {
        None | Some(StampVerdict::Revoke) => ApprovalState::None,
        Some(_) if !is_intact => ApprovalState::Void,
        Some(StampVerdict::Approve) => ApprovalState::Approved,
        Some(StampVerdict::Revise) => ApprovalState::Revise,
        Some(StampVerdict::Reject) => ApprovalState::Rejected,
    }
}

/// Returns the records with `ids` and all their ancestors, oldest first.
pub fn collect_with_ancestors<'a>(
    ledger: &'a Ledger,
    ids: impl Iterator<Item = &'a Digest>,
) -> Vec<&'a LedgerRecord> {
    let by_id: HashMap<&Digest, &LedgerRecord> =
        ledger.records.iter().map(|record| (&record.id, &**record)).collect();

    let mut pending_ids: Vec<&Digest> = ids.collect();
    let mut visited_ids: HashSet<&Digest> = HashSet::new();
    while let Some(id) = pending_ids.pop() {
        if let Some(record) = by_id.get(id).filter(|_| visited_ids.insert(id)) {
            pending_ids.extend(&record.stamp.parent_ids);
        }
    }
    ledger
        .records
        .iter()
        .map(AsRef::as_ref)
        .filter(|record| visited_ids.contains(&record.id))
        .collect()
}
