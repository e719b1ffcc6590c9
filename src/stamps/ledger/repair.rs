//! Restores missing stamps, removes conflict markers and quarantines invalid lines. No record is
//! deleted.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::encoding::RecordVerifier;
use crate::error::{Error, Result};
use crate::fs::{
    DirectoryLock, SizeLimit, build_io_error, lock_directory, read_bytes, read_utf8,
    write_within_root,
};
use crate::guard::install::plan_shared_files;
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::stamps::precedence::collect_with_ancestors;
use crate::stamps::record::{InvalidLine, Ledger, LedgerRecord, RecordError};
use crate::util::paths::{LEDGER_FILE, QUARANTINE_FILE, SHARED_DIR};

/// The changes that `repair_ledger` made or would make.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct RepairSummary {
    #[serde(rename = "restored")]
    pub restored_count: usize,
    #[serde(rename = "markers")]
    pub conflict_marker_count: usize,
    #[serde(rename = "set_aside")]
    pub quarantined_count: usize,
    /// The number of records in a newer format, which are left unchanged.
    #[serde(rename = "newer")]
    pub newer_format_count: usize,
    /// Other files of `.countersign/` that were missing or in conflict.
    pub files: Vec<&'static str>,
}

/// Repairs the ledger and the other shared files. If `apply` is false, only reports the changes.
pub fn repair_ledger(workspace: &Workspace, apply: bool) -> Result<RepairSummary> {
    let lock = workspace.reviewer_store.lock_stamps()?;
    let corrupt_count = quarantine_store_lines(workspace, &lock, apply)?;
    let (snapshot, report) = load_report(workspace);
    let ledger = &snapshot.state.ledger;
    let Some(project) = ledger.project_id.as_ref().filter(|_| !ledger.trusted_keys.is_empty())
    else {
        return Err(Error::refused(
            "without your key and the project's id, no record can be told from a forgery",
            "Run `countersign init` first.",
        ));
    };

    // A teammate's records are restored once their key is trusted.
    let quarantined_text =
        read_utf8(&workspace.join_path(QUARANTINE_FILE), SizeLimit::LEDGER)?.unwrap_or_default();
    let (now_valid_records, _) = RecordVerifier::default().parse_ledger(
        &quarantined_text,
        Some(project),
        &ledger.trusted_keys,
    );
    let is_new = |record: &&LedgerRecord| ledger.records.iter().all(|known| known.id != record.id);
    let mut restored = find_missing_records(ledger, &report);
    restored.extend(now_valid_records.iter().map(AsRef::as_ref).filter(is_new));

    let (newer_lines, invalid_lines): (Vec<&InvalidLine>, Vec<&InvalidLine>) = ledger
        .invalid_lines
        .iter()
        .partition(|line| matches!(line.error, RecordError::NewerFormat(_)));
    let conflict_marker_count =
        invalid_lines.iter().filter(|line| line.error == RecordError::ConflictMarker).count();
    let shared_files = plan_shared_files(
        workspace,
        project,
        &workspace.reviewer_store.repository_settings().read_or_default()?,
        None,
    )?;
    let summary = RepairSummary {
        restored_count: restored.len(),
        conflict_marker_count,
        quarantined_count: invalid_lines.len() - conflict_marker_count + corrupt_count,
        newer_format_count: newer_lines.len(),
        files: shared_files.iter().map(|(path, _)| *path).collect(),
    };
    if !apply {
        return Ok(summary);
    }

    let _ledger_lock = lock_directory(&workspace.join_path(SHARED_DIR))?;
    for (path, text) in shared_files {
        write_within_root(workspace.root(), path, text)?;
    }
    if !invalid_lines.is_empty() || !restored.is_empty() {
        rewrite_ledger(workspace, &invalid_lines, &restored)?;
    }
    Ok(summary)
}

/// Returns the store-only records that belong to this branch or that the ledger file links to.
fn find_missing_records<'a>(
    ledger: &'a Ledger,
    report: &'a ProjectReport,
) -> Vec<&'a LedgerRecord> {
    let branch_ids =
        report.records.iter().filter(|status| status.is_missing).map(|status| &status.record.id);
    let file_records =
        ledger.records.iter().filter(|record| !ledger.store_only_ids.contains(&record.id));
    let parent_ids = file_records.flat_map(|record| &record.stamp.parent_ids);

    let mut missing_records = collect_with_ancestors(ledger, branch_ids.chain(parent_ids));
    missing_records.retain(|record| ledger.store_only_ids.contains(&record.id));
    missing_records
}

/// Quarantines `invalid_lines` and appends `restored`. Operates on bytes, so that a line that is
/// not UTF-8 is quarantined unchanged.
fn rewrite_ledger(
    workspace: &Workspace,
    invalid_lines: &[&InvalidLine],
    restored: &[&LedgerRecord],
) -> Result<()> {
    let read_file = |path: &str| {
        let file = workspace.join_path(path);
        let bytes = read_bytes(&file, SizeLimit::LEDGER)
            .map_err(|error| build_io_error("read", &file, &error));
        bytes.map(Option::unwrap_or_default)
    };
    let errors_by_line: HashMap<&str, &RecordError> =
        invalid_lines.iter().map(|line| (line.text.as_str(), &line.error)).collect();

    let bytes = read_file(LEDGER_FILE)?;
    let mut retained_lines = Vec::new();
    let mut quarantined_lines = Vec::new();
    for line in split_byte_lines(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes))
        .map(<[u8]>::trim_ascii)
    {
        match errors_by_line.get(String::from_utf8_lossy(line).trim()) {
            None => retained_lines.push(line),
            Some(RecordError::ConflictMarker) => {}
            Some(_) => quarantined_lines.push(line),
        }
    }
    retained_lines.extend(restored.iter().map(|record| record.line.as_bytes()));

    // The quarantine is written first, so that a crash between the two writes loses no line.
    if !quarantined_lines.is_empty() {
        let quarantine_bytes = read_file(QUARANTINE_FILE)?;
        write_within_root(
            workspace.root(),
            QUARANTINE_FILE,
            join_distinct_lines(split_byte_lines(&quarantine_bytes).chain(quarantined_lines)),
        )?;
    }
    write_within_root(
        workspace.root(),
        LEDGER_FILE,
        join_distinct_lines(retained_lines.into_iter()),
    )
}

fn split_byte_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == b'\n')
}

/// Returns the number of corrupt lines in the reviewer store, quarantining them if `apply`.
fn quarantine_store_lines(
    workspace: &Workspace,
    lock: &DirectoryLock,
    apply: bool,
) -> Result<usize> {
    let ledger = ProjectStateLoader::new(workspace).load().workflow.ledger;
    let corrupt_lines: Vec<&str> =
        ledger.invalid_store_lines.iter().map(|line| line.text.as_str()).collect();
    if let Some(project) = ledger.project_id.as_ref().filter(|_| apply && !corrupt_lines.is_empty())
    {
        workspace.reviewer_store.quarantine_stamps(lock, project, &corrupt_lines)?;
    }
    Ok(corrupt_lines.len())
}

fn join_distinct_lines<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut seen = HashSet::new();
    lines
        .filter(|line| !line.is_empty() && seen.insert(*line))
        .flat_map(|line| line.iter().copied().chain(*b"\n"))
        .collect()
}
