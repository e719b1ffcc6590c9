//! Signs the drafts that the reviewer was shown, or fails if they have changed since.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::ledger::encoding::sign_stamp;
use super::ledger::key::{KeyFile, StampSigner};
use super::ledger::signers::AllowedSigners;
use super::precedence::collect_with_ancestors;
use super::record::{Ledger, LedgerRecord, RECORD_FORMAT_VERSION, Stamp, StampVerdict};
use super::stamped_content::{prune_stamped_content, store_uncommitted};
use super::subjects::session::{find_last_approved_session, find_rubric_shortfalls};
use super::subjects::subject::StampDraft;
use super::subjects::{build_revocation_draft, build_stamp_draft};
use crate::config::settings::Config;
use crate::error::{Error, Result};
use crate::fs::{
    SizeLimit, build_io_error, lock_directory, read_bytes, read_text_or_none, write_within_root,
};
use crate::git::manifest::TreeManifest;
use crate::history::rebase::is_rebase_of;
use crate::monitor::messages::operations::enqueue_notes;
use crate::monitor::messages::{Note, SubjectRef};
use crate::plan::feature::FeatureState;
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::snapshot::{ProjectSnapshot, ProjectState};
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::util::digest::Digest;
use crate::util::paths::{LEDGER_FILE, SHARED_DIR, SIGNERS_FILE};
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::workflow::transitions::reopen_feature;

/// The subjects to stamp, or the record to revoke.
#[derive(Clone, Debug, PartialEq)]
pub enum StampTarget {
    Subjects(Vec<SubjectRef>),
    /// The id of a record to revoke.
    Record(Digest),
}

/// The drafts that are shown to the reviewer before signing.
#[derive(Clone, Debug)]
pub struct PreparedStamps {
    pub target: StampTarget,
    pub drafts: Vec<StampDraft>,
    /// The reviewer's answers for the same work before it was rebased.
    pub previous_answers: Option<PreviousAnswers>,
    covered_manifest: std::sync::Arc<TreeManifest>,
}

/// The answers of an earlier session stamp, offered as defaults.
#[derive(Clone, Debug)]
pub struct PreviousAnswers {
    pub rubric: BTreeMap<String, u8>,
    /// Set only if no further condition has become unmet.
    pub override_reason: Option<String>,
}

/// The reviewer's verdict and answers for the prepared drafts.
#[derive(Clone, Debug)]
pub struct StampDecision {
    pub verdict: StampVerdict,
    pub note: String,
    pub override_reason: Option<String>,
    /// For each draft, the manual steps that the reviewer checked.
    pub checked_steps: Vec<Vec<String>>,
    pub rubric: BTreeMap<String, u8>,
    pub should_reopen: bool,
}

/// The result of signing.
pub struct SigningOutcome {
    pub records: Vec<LedgerRecord>,
    /// The errors that occurred after the stamps were stored.
    pub warnings: Vec<Error>,
}

/// Builds the drafts for `target`. Fails if the project is not set up for stamps.
pub fn prepare_stamps(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    target: &StampTarget,
) -> Result<PreparedStamps> {
    let state = &snapshot.state;
    if state.ledger.project_id.is_none() || state.ledger.trusted_keys.is_empty() {
        return Err(Error::refused(
            "this project is not set up for stamps",
            "Run `countersign init`: it makes your signing key.",
        ));
    }

    let drafts = match target {
        StampTarget::Subjects(subjects) => subjects
            .iter()
            .map(|subject| build_stamp_draft(snapshot, report, subject))
            .collect::<Result<_>>()?,
        StampTarget::Record(id) => state
            .ledger
            .records
            .iter()
            .filter(|record| record.id == *id)
            .map(|record| build_revocation_draft(state, record))
            .collect(),
    };
    Ok(PreparedStamps {
        target: target.clone(),
        drafts,
        previous_answers: None,
        covered_manifest: snapshot.tree.require_ready()?.build_fingerprinted_manifest().into(),
    })
}

impl PreparedStamps {
    /// Adds the previous stamp's answers if this is a session stamp on work that was approved and
    /// then only rebased. If git cannot determine that, the reviewer is prompted as usual.
    pub fn with_pre_rebase_answers(
        mut self,
        workspace: &Workspace,
        snapshot: &ProjectSnapshot,
        report: &ProjectReport,
    ) -> Self {
        let state = &snapshot.state;
        let Some(tree) = snapshot.tree.as_ready() else { return self };
        let [draft] = &mut self.drafts[..] else { return self };
        let last_approved =
            find_last_approved_session(&state.ledger, state.branch(), &tree.fingerprint);

        let is_rebased =
            |commit: &_| is_rebase_of(workspace, tree, state.branch(), commit).unwrap_or(false);
        let is_same_work =
            |(record, _): &(&LedgerRecord, _)| record.stamp.commit.as_ref().is_some_and(is_rebased);
        let Some((record, payload)) = last_approved
            .filter(|_| draft.subject.has_kind(SubjectRef::SESSION))
            .filter(is_same_work)
        else {
            return self;
        };

        let approved_at = snapshot.clock.format_short(record.stamp.timestamp);
        draft
            .summary_lines
            .insert(0, format!("the same work that you approved at {approved_at}, rebased"));

        let was_satisfied =
            |id: String| payload.conditions.get(&id).is_some_and(|state| state.is_satisfied());
        let previously_unmet = report.exit_conditions.iter().filter(|condition| {
            !condition.state.is_satisfied() && !was_satisfied(condition.id.to_string())
        });
        let override_reason = record
            .stamp
            .override_reason
            .clone()
            .filter(|_| previously_unmet.count() == draft.unmet_conditions.len());

        Self {
            previous_answers: Some(PreviousAnswers {
                rubric: payload.rubric.clone(),
                override_reason,
            }),
            ..self
        }
    }

    /// Returns the ids of the drafts' features that are claimed done, and so can be reopened.
    pub fn done_feature_ids(&self, report: &ProjectReport) -> Vec<&str> {
        let iter_features = || report.features.iter().flat_map(|features| features.iter());
        let is_claimed_done = |id: &&str| {
            iter_features().any(|status| status.id == *id && status.state == FeatureState::Done)
        };
        self.drafts
            .iter()
            .filter_map(|draft| draft.subject.feature_id())
            .filter(is_claimed_done)
            .collect()
    }

    /// Returns the unmet conditions for which `decision` needs an override reason.
    pub fn list_unmet_conditions(
        &self,
        config: &Config,
        decision: &StampDecision,
    ) -> Result<Vec<String>> {
        let shortfalls = find_rubric_shortfalls(config, &decision.rubric)?;
        let unmet = self
            .drafts
            .iter()
            .flat_map(|draft| draft.unmet_conditions.iter().cloned())
            .chain(shortfalls);
        Ok(unmet.filter(|_| decision.verdict == StampVerdict::Approve).collect())
    }

    /// Fails if `decision` approves despite unmet conditions and has no override reason.
    pub fn require_override_reason(&self, config: &Config, decision: &StampDecision) -> Result<()> {
        let unmet = self.list_unmet_conditions(config, decision)?;
        if unmet.is_empty()
            || decision.override_reason.as_ref().is_some_and(|reason| !reason.trim().is_empty())
        {
            return Ok(());
        }

        Err(Error::refused(
            format!("not approved: {}", unmet.join("; ")),
            "Mend that, or give a reason with --override REASON. The reason is signed too.",
        ))
    }
}

/// Returns the signing key's path: the repository's, else the identity's, else the default.
pub fn resolve_key_path(workspace: &Workspace) -> Result<PathBuf> {
    let repository = workspace.reviewer_store.repository_settings().read_or_default()?;
    let identity = workspace.reviewer_store.identity().read_or_default()?;
    Ok(repository
        .key_path
        .or(identity.key_path)
        .unwrap_or_else(|| workspace.reviewer_store.default_key_path()))
}

/// Opens the reviewer's signing key file.
pub fn load_signing_key(workspace: &Workspace) -> Result<KeyFile> {
    KeyFile::open(&resolve_key_path(workspace)?)
}

/// Checks that `shown` is still current, then signs its drafts and stores the records.
pub fn confirm_and_sign(
    workspace: &Workspace,
    shown: &PreparedStamps,
    decision: &StampDecision,
    signer: &StampSigner,
) -> Result<SigningOutcome> {
    let mut entered_texts = std::iter::once(&decision.note).chain(&decision.override_reason);
    if entered_texts.any(|text| signer.is_passphrase_in(text)) {
        return Err(Error::refused(
            "nothing was signed: take your passphrase out of the note or reason",
            "Anyone can read those, and so can the agent.",
        ));
    }

    // The agent keeps working while the reviewer reads, so the project is loaded again.
    let lock = workspace.reviewer_store.lock_stamps()?;
    let (snapshot, report) = load_report(workspace);
    let state = &*snapshot.state;
    let tree = snapshot.tree.require_ready()?;
    let current = prepare_stamps(&snapshot, &report, &shown.target)?;
    if let Some(change) = describe_change_since_shown(shown, &current) {
        return Err(Error::refused(
            format!("nothing was signed: {change}"),
            "Look at the change, then stamp again.",
        ));
    }
    current.require_override_reason(&state.settings.config, decision)?;

    let records = sign_drafts(workspace, &snapshot, &current.drafts, decision, signer)?;
    store_uncommitted(workspace, tree, &records)?;

    let parent_ids = current.drafts.iter().flat_map(|draft| &draft.parent_ids);
    let mut records_with_ancestors = collect_with_ancestors(&state.ledger, parent_ids);
    records_with_ancestors.extend(&records);
    let project = state.ledger.project_id.as_deref().unwrap_or_default();
    workspace.reviewer_store.add_stamps(&lock, project, records_with_ancestors.iter().copied())?;

    // The stamp is now in effect, so later failures are only warnings.
    let mut warnings =
        Vec::from_iter(copy_to_ledger(workspace, &state.ledger, &records_with_ancestors).err());
    drop(lock);
    prune_stamped_content(workspace, &ProjectStateLoader::new(workspace).load());
    warnings.extend(send_verdict_notes(workspace, &records, &report).err());
    if records.iter().any(|record| record.stamp.payload.subject().has_kind(SubjectRef::PLAN)) {
        warnings.extend(pin_stamped_plan(workspace, state, decision.verdict).err());
    }

    if decision.should_reopen && decision.verdict == StampVerdict::Revise {
        for id in current.done_feature_ids(&report) {
            warnings.extend(reopen_feature(workspace, id).err());
        }
    }
    Ok(SigningOutcome { records, warnings })
}

/// Pins an approved plan as the current one until it is finished. Other verdicts unpin it.
fn pin_stamped_plan(
    workspace: &Workspace,
    state: &ProjectState,
    verdict: StampVerdict,
) -> Result<()> {
    const MAX_PINNED_PLANS: usize = 20;
    let Some(list) = state.list.list.as_ref().filter(|list| !list.format.is_json()) else {
        return Ok(());
    };

    workspace.reviewer_store.repository_settings().update(|repository| {
        let plans = &mut repository.stamped_plans;
        plans.retain(|plan_id| *plan_id != list.plan_id);
        plans.extend((verdict == StampVerdict::Approve).then(|| list.plan_id.clone()));
        plans.drain(..plans.len().saturating_sub(MAX_PINNED_PLANS));
    })
}

fn sign_drafts(
    workspace: &Workspace,
    snapshot: &ProjectSnapshot,
    drafts: &[StampDraft],
    decision: &StampDecision,
    signer: &StampSigner,
) -> Result<Vec<LedgerRecord>> {
    let state = &snapshot.state;
    let key = signer.public_key();
    if !state.ledger.trusted_keys.contains(&key) {
        return Err(Error::refused(
            "the key on disk is not the one that `init` recorded",
            "If you replaced it, run `countersign init --key FILE`.",
        ));
    }

    let has_rubric_shortfall =
        !find_rubric_shortfalls(&state.settings.config, &decision.rubric)?.is_empty();
    let timestamp = UnixMillis::now();
    let signer_name = resolve_signer_name(workspace, &key);

    // The ledger is committed to git, so secrets must be redacted.
    let redactor = workspace.load_redactor();
    let redact = |text: &str| redactor.redact(text).into_owned();

    let mut records = Vec::new();
    for (index, draft) in drafts.iter().enumerate() {
        let checked_steps = decision.checked_steps.get(index).map_or(&[][..], Vec::as_slice);
        // In a batch, only the stamps that need the override reason record it.
        let is_override = decision.verdict == StampVerdict::Approve
            && (has_rubric_shortfall || !draft.unmet_conditions.is_empty());

        let stamp = Stamp {
            format: RECORD_FORMAT_VERSION,
            project: state.ledger.project_id.clone().unwrap_or_default(),
            parent_ids: draft.parent_ids.clone(),
            payload: draft.payload.with_answers(checked_steps, &decision.rubric),
            verdict: decision.verdict,
            note: redact(decision.note.trim()),
            override_reason: decision
                .override_reason
                .as_deref()
                .filter(|_| is_override)
                .map(redact),
            timestamp,
            commit: snapshot.tree.require_ready()?.head.clone(),
            branch: state.branch().map(str::to_owned),
            signer: signer_name.clone(),
            key: key.clone(),
        };
        records.push(sign_stamp(&stamp, signer)?);
    }
    Ok(records)
}

fn copy_to_ledger(workspace: &Workspace, ledger: &Ledger, records: &[&LedgerRecord]) -> Result<()> {
    let known_ids = ledger.records.iter().map(|record| &record.id);
    let file_ids: HashSet<&Digest> =
        known_ids.filter(|id| !ledger.store_only_ids.contains(id)).collect();

    let missing_records = records.iter().copied().filter(|record| !file_ids.contains(&record.id));
    append_ledger_records(workspace, missing_records).map_err(|error| {
        Error::refused(
            format!("the stamp holds, and is in your store only: {}", error.message),
            "Run `countersign repair` to copy it into the ledger.",
        )
    })
}

fn describe_change_since_shown(shown: &PreparedStamps, current: &PreparedStamps) -> Option<String> {
    let changed_paths: Vec<String> = shown
        .covered_manifest
        .diff_to(&current.covered_manifest)
        .into_iter()
        .map(|change| change.path)
        .collect();
    let (old, new) = shown.drafts.iter().zip(&current.drafts).find(|(old, new)| {
        old.payload != new.payload
            || old.context_digest != new.context_digest
            || old.unmet_conditions.is_empty() != new.unmet_conditions.is_empty()
    })?;

    if old.payload.fingerprint() != new.payload.fingerprint() {
        return Some(format!(
            "{} changed while you looked",
            text::join_truncated(changed_paths, 5)
        ));
    }
    let new_line = new.summary_lines.iter().find(|line| !old.summary_lines.contains(line));
    Some(match (old.payload.describe_difference(&new.payload), new_line) {
        (Some(difference), _) => format!("{difference} changed while you looked"),
        (None, Some(line)) => format!("this changed while you looked: {line}"),
        (None, None) => "the feature list changed while you looked".to_owned(),
    })
}

/// Appends `records` to the ledger by atomic rename, preserving every existing line.
fn append_ledger_records<'a>(
    workspace: &Workspace,
    records: impl Iterator<Item = &'a LedgerRecord>,
) -> Result<()> {
    let path = workspace.join_path(LEDGER_FILE);
    let _lock = lock_directory(&workspace.join_path(SHARED_DIR))?;
    let mut bytes = read_bytes(&path, SizeLimit::LEDGER)
        .map_err(|error| build_io_error("read", &path, &error))?
        .unwrap_or_default();
    if bytes.last().is_some_and(|byte| *byte != b'\n') {
        bytes.push(b'\n');
    }

    let mut added_ids = HashSet::new();
    for record in records {
        if added_ids.insert(&record.id) {
            bytes.extend(record.line.bytes());
            bytes.push(b'\n');
        }
    }
    write_within_root(workspace.root(), LEDGER_FILE, bytes)
}

fn send_verdict_notes(
    workspace: &Workspace,
    records: &[LedgerRecord],
    report: &ProjectReport,
) -> Result<()> {
    let concerns_agent = |record: &&LedgerRecord| {
        let subject = record.stamp.payload.subject();
        record.stamp.payload.should_notify_agent()
            || !record.stamp.note.is_empty()
            || report.requests.iter().any(|request| request.subject == subject)
    };

    let build_note = |record: &LedgerRecord| Note {
        id: record.id.as_short_str().to_owned(),
        timestamp: record.stamp.timestamp,
        text: record.stamp.note.clone(),
        answered_request: None,
        location: None,
        verdict: Some((record.stamp.payload.subject(), record.stamp.verdict)),
    };
    let notes: Vec<Note> = records.iter().filter(concerns_agent).map(build_note).collect();
    if notes.is_empty() { Ok(()) } else { enqueue_notes(workspace, notes) }
}

/// Returns a name that the signers file allows for `key`, else git's sanitized e-mail address.
pub fn resolve_signer_name(workspace: &Workspace, key: &str) -> String {
    let text = read_text_or_none(&workspace.join_path(SIGNERS_FILE), SizeLimit::CONFIG)
        .unwrap_or_default();
    AllowedSigners::parse(&text).choose_name(key, workspace.git.user_email().as_deref())
}
