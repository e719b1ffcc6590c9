//! Loads the inputs of the CI gate from the checkout and its base revision.

use std::collections::HashSet;
use std::sync::Arc;

use crate::config::parse_config;
use crate::error::{Error, Result};
use crate::fs::SizeLimit;
use crate::fs::decode::decode_text;
use crate::git::object_id::ObjectId;
use crate::git::objects::ObjectReader;
use crate::guardrails::loader::load_guardrail_violations;
use crate::history::commit_range::CommitRangeCache;
use crate::history::revision_loader::ContentReader;
use crate::plan::discovery::is_list_candidate;
use crate::plan::feature::FeatureList;
use crate::plan::identity::FeatureSet;
use crate::plan::loader::commit_source::load_list_at_commit;
use crate::plan::loader::current::PlanSelector;
use crate::plan::loader::versions::PlanVersionLoader;
use crate::project::config_loader::{load_logs, load_settings};
use crate::project::loader::{fingerprint_work_tree, scan_work_tree};
use crate::project::snapshot::{GateInputs, WorkflowState};
use crate::project::workspace::Workspace;
use crate::stamps::ledger::loader::load_base_and_head_ledgers;
use crate::stamps::ledger::signers::AllowedSigners;
use crate::stamps::record::{Ledger, LedgerRecord};
use crate::store::reviewer::RepositorySettings;
use crate::util::paths::{CONFIG_FILE, SIGNERS_FILE};
use crate::util::read_error::{ReadError, ReadErrorKind, ReadResult};

/// Loads the gate's inputs. The trusted signers come from `base`, not from the checkout.
pub fn load_gate_inputs(workspace: &Workspace, base: &ObjectId) -> Result<GateInputs> {
    let (base_ledger, ledger) = load_base_and_head_ledgers(workspace, base)?;
    let signers = read_base_file(workspace, base, SIGNERS_FILE)?;
    let signers = AllowedSigners::parse(&decode_text(&signers));
    let settings = load_settings(workspace, &RepositorySettings::default());
    if let Some(error) = &settings.parse_error {
        return Err(Error::input(
            format!("{}: {error}", CONFIG_FILE),
            "Mend it: it says what the fingerprint covers.",
        ));
    }

    let mut selector = PlanSelector::default();
    selector.discover_plans(workspace);
    let list = selector.select_plan(workspace, &settings.config, &RepositorySettings::default());
    if !list.is_between_plans() {
        list.require_list()?;
    }
    let logs = load_logs(workspace, &settings.config, list.path.as_deref());

    // CI has no check results and no `init` record, and the gate needs neither.
    let workflow = WorkflowState {
        worktree_claims: Vec::new(),
        settings,
        list,
        ledger,
        last_valid_list: None,
        inherited_features: FeatureSet::default(),
        setup: None,
        results: Vec::new(),
        evidence: Default::default(),
    };

    let tree = fingerprint_work_tree(workspace, &workflow, &logs, scan_work_tree(workspace)?);
    let changes = CommitRangeCache::default().load_changes(&workspace.git, Some(base), &tree)?;
    let contents = ContentReader::new(workspace, &tree);
    let current_path = workflow.list.path.as_deref();
    let changed_plans = PlanVersionLoader::default().load_plan_changes(
        &contents,
        &workflow,
        (None, &changes),
        current_path,
    );

    Ok(GateInputs {
        guardrail_violations: load_guardrail_violations(
            &contents,
            &workflow.settings.config,
            base,
        )?,
        changed_plans,
        base_list: load_base_list(workspace, base, &workflow),
        author_keys: find_author_keys(workspace, &signers, base, tree.head.as_ref())?,
        misnamed_records: find_misnamed_records(&signers, &workflow.ledger, &base_ledger),
        fingerprint: tree.fingerprint,
        read_errors: tree.read_errors,
        base_ledger,
        workflow,
    })
}

/// Reads `path` at `base`. A missing file is empty.
fn read_base_file(workspace: &Workspace, base: &ObjectId, path: &str) -> Result<Vec<u8>> {
    Ok(ObjectReader::new(&workspace.git)
        .read_file(base, path, SizeLimit::CONFIG)?
        .unwrap_or_default())
}

/// Returns the records that the branch adds under a name that `signers` does not allow for their
/// key. Merged records are exempt, so that renaming a principal does not invalidate history.
fn find_misnamed_records(
    signers: &AllowedSigners,
    ledger: &Ledger,
    base_ledger: &Ledger,
) -> Vec<Arc<LedgerRecord>> {
    let merged_ids: HashSet<_> = base_ledger.records.iter().map(|record| &record.id).collect();
    let is_misnamed = |record: &&Arc<LedgerRecord>| {
        !merged_ids.contains(&record.id)
            && !ledger.store_only_ids.contains(&record.id)
            && !signers.allows(&record.stamp.key, &record.stamp.signer)
    };
    ledger.records.iter().filter(is_misnamed).cloned().collect()
}

/// Returns the keys of the commit authors in `base..head` if `second_person` is on. A key's owner
/// is determined by `signers`, not by the name in a stamp.
fn find_author_keys(
    workspace: &Workspace,
    signers: &AllowedSigners,
    base: &ObjectId,
    head: Option<&ObjectId>,
) -> Result<Vec<String>> {
    let config = read_base_file(workspace, base, CONFIG_FILE)?;
    let is_required = match parse_config(&config) {
        Ok(config) => config.requires_second_person,
        // A typo elsewhere in the file must not switch the rule off.
        Err(_) => decode_text(&config).contains("second_person"),
    };
    let Some(head) = head.filter(|_| is_required) else { return Ok(Vec::new()) };

    let commits = workspace.git.list_project_commits(base, head)?;
    let authors: HashSet<&str> = commits.iter().map(|(_, author)| author.as_str()).collect();
    Ok(authors.iter().flat_map(|author| signers.find_keys_of(author)).map(str::to_owned).collect())
}

/// Loads the list at `base`: the one at the same path, or else the one that the current list was
/// renamed from or replaced.
fn load_base_list(
    workspace: &Workspace,
    base: &ObjectId,
    workflow: &WorkflowState,
) -> ReadResult<Arc<FeatureList>> {
    let Some(path) = workflow.list.plan_id() else { return Ok(None) };
    let schema_overrides = &workflow.settings.config.schema_overrides;
    match load_list_at_commit(workspace, base, path, schema_overrides) {
        Ok(Some(list)) => return Ok(Some(list.with_archived())),
        Ok(None) if workflow.list.format.is_json() => {}
        Err(ReadError { kind: ReadErrorKind::Corrupt(error), .. })
            if error.is_wrong_format() && !workflow.list.format.is_json() =>
        {
            return Ok(None);
        }
        other => return other,
    }

    let base_config =
        ObjectReader::new(&workspace.git).read_file(base, CONFIG_FILE, SizeLimit::CONFIG)?;
    // An invalid config at the base names no list.
    let configured_path = base_config.and_then(|bytes| parse_config(&bytes).ok()?.features_path);

    let manifest = workspace.git.read_manifest(base)?;
    let mut candidates: Vec<&str> =
        manifest.paths().filter(|path| is_list_candidate(path)).collect();
    candidates.sort_by_key(|path| (workspace.join_path(path).exists(), path.matches('/').count()));
    for candidate in configured_path.as_deref().into_iter().chain(candidates) {
        match load_list_at_commit(workspace, base, candidate, schema_overrides) {
            Ok(None) => {}
            Err(ReadError { kind: ReadErrorKind::Corrupt(error), .. })
                if error.is_wrong_format() => {}
            result => return result,
        }
    }
    Ok(None)
}
