//! Loads the ledger file and the reviewer store's copy as one set of verified records.

use std::collections::HashSet;

use super::encoding::RecordVerifier;
use super::record_filter::select_rule_records;
use super::signers::parse_signers;
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, read_utf8};
use crate::git::object_id::ObjectId;
use crate::git::objects::ObjectReader;
use crate::monitor::messages::SubjectRef;
use crate::project::workspace::Workspace;
use crate::stamps::record::{Ledger, LedgerRecord, RecordError, StampVerdict};
use crate::store::reviewer::RepositorySettings;
use crate::util::paths::{LEDGER_FILE, PROJECT_ID_FILE, SIGNERS_FILE};

/// Returns the reviewer's keys and the keys that the reviewer trusts in `repository`.
pub fn load_trusted_keys(workspace: &Workspace, repository: &RepositorySettings) -> Vec<String> {
    // A corrupt identity file is reported elsewhere, and contributes no keys.
    let reviewer_keys = workspace
        .reviewer_store
        .identity()
        .read_or_default()
        .into_iter()
        .flat_map(|identity| identity.keys.into_keys());
    reviewer_keys.chain(repository.trusted_keys.keys().cloned()).collect()
}

/// Loads and verifies every record of the ledger file and the reviewer store.
pub fn load_ledger(
    workspace: &Workspace,
    repository: &RepositorySettings,
    verifier: &mut RecordVerifier,
) -> Ledger {
    build_ledger(workspace, repository, verifier, &LedgerTexts::read(workspace, repository))
}

/// Loads only the records that the hook needs: those that lock or forbid something, and those on
/// features whose id or title is in `names`. An omitted record can only make a rule stricter.
pub fn load_ledger_for_rules(
    workspace: &Workspace,
    repository: &RepositorySettings,
    names: &[&str],
) -> Ledger {
    let full_texts = LedgerTexts::read(workspace, repository);
    let mut verifier = RecordVerifier::default();
    let Some((file, store)) = full_texts.file.as_ref().ok().zip(full_texts.store.as_ref().ok())
    else {
        return build_ledger(workspace, repository, &mut verifier, &full_texts);
    };

    let texts: &[&str] = if file == store { &[file] } else { &[file, store] };
    let selected_lines = Vec::from_iter(select_rule_records(texts, names)).join("\n");
    let partial_ledger = build_ledger(
        workspace,
        repository,
        &mut verifier,
        &LedgerTexts { file: Ok(selected_lines), store: Ok(String::new()) },
    );

    // An invalid line may have displaced a valid one from the selection.
    if partial_ledger.invalid_lines.is_empty() {
        partial_ledger
    } else {
        build_ledger(workspace, repository, &mut verifier, &full_texts)
    }
}

struct LedgerTexts {
    file: Result<String>,
    store: Result<String>,
}

impl LedgerTexts {
    fn read(workspace: &Workspace, repository: &RepositorySettings) -> Self {
        let file = read_utf8(&workspace.join_path(LEDGER_FILE), SizeLimit::LEDGER);
        let project = repository.project_id.clone().or_else(|| workspace.read_project_id());
        let store = project.map_or(Ok(String::new()), |project_id| {
            workspace.reviewer_store.read_stamps(&project_id)
        });
        Self { file: file.map(Option::unwrap_or_default), store }
    }
}

fn build_ledger(
    workspace: &Workspace,
    repository: &RepositorySettings,
    verifier: &mut RecordVerifier,
    texts: &LedgerTexts,
) -> Ledger {
    let file_project_id = workspace.read_project_id();
    let mut ledger = Ledger {
        project_id: repository.project_id.clone().or(file_project_id.clone()),
        trusted_keys: load_trusted_keys(workspace, repository),
        ..Ledger::default()
    };
    if file_project_id.is_some() && file_project_id != ledger.project_id {
        ledger.error_message =
            Some(format!("{} no longer holds this project's id", PROJECT_ID_FILE));
    }

    match &texts.file {
        Ok(text) => add_file_records(&mut ledger, text, verifier),
        Err(error) => ledger.error_message = Some(error.message.clone()),
    }

    match &texts.store {
        Ok(text) => add_store_records(&mut ledger, text, verifier),
        // The unreadable store may contain a revocation, so no record can be trusted.
        Err(error) => {
            return Ledger {
                records: Vec::new(),
                error_message: Some(error.message.clone()),
                ..ledger
            };
        }
    }

    // So may a corrupt line. Plan stamps are retained, since they only add restrictions.
    if !ledger.invalid_store_lines.is_empty() {
        let is_approval = |record: &LedgerRecord| {
            record.stamp.verdict == StampVerdict::Approve
                && [SubjectRef::FEATURE, SubjectRef::SESSION].contains(&record.stamp.payload.kind())
        };
        ledger.records.retain(|record| !is_approval(record));
    }
    ledger
}

fn add_file_records(ledger: &mut Ledger, text: &str, verifier: &mut RecordVerifier) {
    (ledger.records, ledger.invalid_lines) =
        verifier.parse_ledger(text, ledger.project_id.as_deref(), &ledger.trusted_keys);

    // A union merge repeats lines.
    let mut known_ids = HashSet::new();
    ledger.records.retain(|record| known_ids.insert(record.id.clone()));
}

fn add_store_records(ledger: &mut Ledger, text: &str, verifier: &mut RecordVerifier) {
    let (records, invalid_lines) =
        verifier.parse_ledger(text, ledger.project_id.as_deref(), &ledger.trusted_keys);

    let mut known_ids: HashSet<_> = ledger.records.iter().map(|record| record.id.clone()).collect();
    for record in records.into_iter().filter(|record| known_ids.insert(record.id.clone())) {
        ledger.store_only_ids.insert(record.id.clone());
        ledger.records.push(record);
    }

    // A key that is no longer trusted, or a record in a newer format, is not corruption.
    ledger.invalid_store_lines = invalid_lines;
    ledger.invalid_store_lines.retain(|line| {
        !matches!(line.error, RecordError::UntrustedKey { .. } | RecordError::NewerFormat(_))
    });
}

/// Loads the ledgers of `base` and of the work tree for CI, verifying both against the project id
/// and signers of `base`.
pub fn load_base_and_head_ledgers(
    workspace: &Workspace,
    base: &ObjectId,
) -> Result<(Ledger, Ledger)> {
    let objects = ObjectReader::new(&workspace.git);
    let read_at_base = |path: &str| {
        Ok::<_, Error>(
            objects
                .read_file(base, path, SizeLimit::LEDGER)?
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        )
    };

    let signers = read_at_base(SIGNERS_FILE)?;
    let trusted_keys: Vec<String> =
        signers.iter().flat_map(|text| parse_signers(text)).map(|(_, key)| key).collect();
    let Some(project) = read_at_base(PROJECT_ID_FILE)?
        .map(|id| id.trim().to_owned())
        .filter(|_| !trusted_keys.is_empty())
    else {
        return Err(Error::input(
            format!(
                "the base revision {} has no {} or no project id, so no key can be believed",
                base.short(),
                SIGNERS_FILE
            ),
            "Run `countersign init`, and merge .countersign/ into the base branch on its own \
             first.",
        ));
    };

    let mut verifier = RecordVerifier::default();
    let empty_ledger =
        Ledger { project_id: Some(project.clone()), trusted_keys, ..Ledger::default() };
    let mut parse = |text: Option<String>| {
        let mut ledger = empty_ledger.clone();
        if let Some(text) = text {
            add_file_records(&mut ledger, &text, &mut verifier);
        }
        ledger
    };
    let base_ledger = parse(read_at_base(LEDGER_FILE)?);
    let mut head_ledger = parse(read_utf8(&workspace.join_path(LEDGER_FILE), SizeLimit::LEDGER)?);

    // Where the reviewer store exists, its records can fail the gate. They never make it pass,
    // since CI would then disagree.
    add_store_records(
        &mut head_ledger,
        &workspace.reviewer_store.read_stamps(&project)?,
        &mut verifier,
    );
    let Ledger { records, store_only_ids, .. } = &mut head_ledger;
    records.retain(|record| {
        !store_only_ids.contains(&record.id) || record.stamp.verdict != StampVerdict::Approve
    });
    Ok((base_ledger, head_ledger))
}
