//! Records a feature's work intervals, test patterns and attachments.

use std::collections::HashSet;

use super::feature_commits::{TreeRef, WorkInterval, WorkRecord};
use crate::error::Result;
use crate::history::diff::loader::read_uncommitted_files;
use crate::plan::feature::{Feature, FeatureList};
use crate::plan::feature_matching::FeatureIndex;
use crate::project::loader::load_work_tree;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::proof::attachments::{MAX_ATTACHMENTS, PendingAttachment};
use crate::secrets::credential_files::is_credential_file;

const MAX_WORK_RECORDS: usize = 2000;
/// Older records lose their copies of uncommitted files, which are usually committed by then.
const MAX_RECORDS_WITH_CONTENT: usize = 40;
const MAX_INTERVALS: usize = 20;

/// Above these limits no tree is recorded, and attribution falls back to the history.
const MAX_UNCOMMITTED_FILES: usize = 1000;
const MAX_UNCOMMITTED_BYTES: usize = 64 << 20;

/// Returns the work record of `feature` in the current plan.
pub fn find_work_record<'a>(state: &'a ProjectState, feature: &Feature) -> Option<&'a WorkRecord> {
    let list = state.list.list.as_deref()?;
    Some(
        &state.evidence.work_records
            [find_record_index(&state.evidence.work_records, list, feature)?],
    )
}

fn find_record_index(
    records: &[WorkRecord],
    list: &FeatureList,
    feature: &Feature,
) -> Option<usize> {
    let feature_index = FeatureIndex::new(list);
    let is_feature = |index: usize| list.features[index].id == feature.id;
    records.iter().position(|record| {
        record.plan.matches(list) && feature_index.find(&record.feature).is_some_and(is_feature)
    })
}

/// Opens a work interval at the work tree, unless `feature` is in progress with an open one.
pub fn record_work_start(
    workspace: &Workspace,
    state: &ProjectState,
    feature: &Feature,
) -> Result<()> {
    if feature.is_in_progress() && find_work_record(state, feature).is_some_and(WorkRecord::is_open)
    {
        return Ok(());
    }

    let Some(from) = capture_tree_ref(workspace, state)? else { return Ok(()) };
    update_work_record(workspace, state, feature, |record| {
        // An interval that was never closed is dropped; its commits are attributed by history.
        record.intervals.retain(|interval| interval.to.is_some());
        record.intervals.truncate(MAX_INTERVALS - 1);
        record.intervals.push(WorkInterval { from, to: None });
    })
}

/// Replaces the test patterns of `feature`.
pub fn record_test_patterns(
    workspace: &Workspace,
    state: &ProjectState,
    feature: &Feature,
    patterns: &[String],
) -> Result<()> {
    update_work_record(workspace, state, feature, |record| record.test_patterns = patterns.to_vec())
}

/// Closes the open work interval of `feature`. Non-empty `patterns` replace the stored ones, and
/// each of `attachments` replaces a stored attachment with the same name.
pub fn record_work_end(
    workspace: &Workspace,
    state: &ProjectState,
    feature: &Feature,
    patterns: &[String],
    attachments: &[PendingAttachment],
) -> Result<()> {
    let last = find_work_record(state, feature).and_then(|record| record.intervals.last());
    let to = match last.filter(|interval| interval.to.is_none()) {
        Some(_) => capture_tree_ref(workspace, state)?,
        None => None,
    };
    if to.is_none() && patterns.is_empty() && attachments.is_empty() {
        return Ok(());
    }

    for PendingAttachment { attachment, bytes } in attachments {
        if let Some(bytes) = bytes {
            workspace.local_store.save_blob(attachment.sha256.as_str(), bytes)?;
        }
    }
    update_work_record(workspace, state, feature, |record| {
        if let Some(open) = record.intervals.last_mut().filter(|interval| interval.to.is_none()) {
            open.to = to;
        }
        if !patterns.is_empty() {
            record.test_patterns = patterns.to_vec();
        }
        record
            .attachments
            .retain(|old| attachments.iter().all(|new| new.attachment.name != old.name));
        record.attachments.extend(attachments.iter().map(|new| new.attachment.clone()));
        record.attachments.drain(..record.attachments.len().saturating_sub(MAX_ATTACHMENTS));
    })
}

/// Captures the work tree and stores its uncommitted files, except credential files. Returns `None`
/// if the tree cannot be read or exceeds the limits.
fn capture_tree_ref(workspace: &Workspace, state: &ProjectState) -> Result<Option<TreeRef>> {
    // The subcommands must also work without git.
    let Ok(mut tree) = load_work_tree(workspace, state) else { return Ok(None) };
    tree.uncommitted.retain(|change| state.is_project_content(&change.path));
    if tree.uncommitted.len() > MAX_UNCOMMITTED_FILES {
        return Ok(None);
    }

    let uncommitted = tree.uncommitted_blobs();
    let mut total_bytes = 0;
    for (path, bytes) in read_uncommitted_files(workspace, &tree) {
        let Some((Some(blob), bytes)) = uncommitted.get(&path).zip(bytes) else { continue };
        if is_credential_file(&path, &bytes) {
            continue;
        }
        total_bytes += bytes.len();
        if total_bytes > MAX_UNCOMMITTED_BYTES {
            return Ok(None);
        }
        workspace.local_store.save_blob(&blob.id.0, &bytes)?;
    }
    Ok(Some(TreeRef { commit: tree.head, uncommitted }))
}

fn update_work_record(
    workspace: &Workspace,
    state: &ProjectState,
    feature: &Feature,
    change: impl FnOnce(&mut WorkRecord),
) -> Result<()> {
    let list = state.list.require_list()?;
    let referenced_blobs = workspace.local_store.work_records().update(|records| {
        let old = find_record_index(records, list, feature).map(|index| records.remove(index));
        let empty_record = WorkRecord::new(list, feature);
        let mut record = WorkRecord {
            plan: empty_record.plan.clone(),
            feature: empty_record.feature.clone(),
            ..old.unwrap_or(empty_record)
        };
        change(&mut record);

        records.push(record);
        records.drain(..records.len().saturating_sub(MAX_WORK_RECORDS));
        collect_referenced_content(records)
    })?;
    workspace.local_store.prune_blobs(&referenced_blobs);
    Ok(())
}

fn collect_referenced_content(records: &[WorkRecord]) -> HashSet<String> {
    let attachments = records.iter().flat_map(|record| &record.attachments);
    let intervals =
        records.iter().rev().take(MAX_RECORDS_WITH_CONTENT).flat_map(|record| &record.intervals);
    let trees = intervals.flat_map(|interval| std::iter::once(&interval.from).chain(&interval.to));
    let blobs = trees.flat_map(|tree| tree.uncommitted.values().flatten());

    let attachment_hashes = attachments.map(|attachment| attachment.sha256.as_str().to_owned());
    attachment_hashes.chain(blobs.map(|blob| blob.id.0.clone())).collect()
}
