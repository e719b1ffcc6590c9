//! Loads the `ProjectState`: the plan, logs, config, stores and hook configs.

use std::collections::HashMap;
use std::sync::Arc;

use super::config_loader::{LogLoader, apply_local_claims, load_settings};
use super::instructions::load_agent_instructions;
use super::snapshot::{GuardInputs, ProjectState, WorkflowState, WorktreeClaim, WorktreeState};
use super::workspace::Workspace;
use super::worktrees::WorktreeClaimLoader;
use crate::checks::command_detection::detect_check_commands;
use crate::checks::definition::{Check, CheckId, CheckOrigin, CheckResult};
use crate::checks::scripts::loader::load_watched_scripts;
use crate::clients::adapters::{CLIENT_ADAPTERS, list_project_settings_files};
use crate::config::settings::{EffectiveConfig, ListSchemaOverrides};
use crate::error::{Error, ParseError, Result};
use crate::git::ancestry::GitCommitGraph;
use crate::git::discovery::read_checkout_state;
use crate::git::object_id::ObjectId;
use crate::guard::hook_config_errors::load_hook_configs;
use crate::history::baseline::CommitGraph;
use crate::monitor::journal::loader::JournalLoader;
use crate::monitor::usage::loader::{list_recent_transcripts, update_usage};
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::FeatureSet;
use crate::plan::loader::commit_source::load_list_at_commit;
use crate::plan::loader::current::PlanSelector;
use crate::plan::lookup::PlanLookup;
use crate::proof::evidence::StoredEvidence;
use crate::stamps::ledger::encoding::RecordVerifier;
use crate::stamps::ledger::loader::load_ledger;
use crate::store::reviewer::RepositorySettings;
use crate::util::paths::PROJECT_ID_FILE;

/// Loads the project state, and caches parsed files between loads.
pub struct ProjectStateLoader {
    workspace: Workspace,
    log_loader: LogLoader,
    plan_selector: PlanSelector,
    verifier: RecordVerifier,

    last_valid_list: Option<Arc<FeatureList>>,
    /// The commit whose done features are inherited if `init` has not recorded them. It is resolved
    /// once.
    supervision_commit: Option<Option<ObjectId>>,
    inherited_cache: Option<(String, FeatureSet)>,
    /// The journal loaders, keyed by worktree root.
    journals: HashMap<String, JournalLoader>,
    claim_loader: WorktreeClaimLoader,
    evidence: Arc<StoredEvidence>,
}

/// Collects the errors of unreadable store files. Each becomes a health issue, and the default
/// value is used instead.
#[derive(Default)]
struct StoreErrorCollector(Vec<Error>);

impl StoreErrorCollector {
    fn record_or_default<T: Default>(&mut self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.0.push(error);
            T::default()
        })
    }
}

impl ProjectStateLoader {
    /// Creates a loader for `workspace` with empty caches.
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            workspace: workspace.clone(),
            log_loader: LogLoader::default(),
            plan_selector: PlanSelector::default(),
            verifier: RecordVerifier::default(),

            last_valid_list: None,
            supervision_commit: None,
            inherited_cache: None,
            journals: HashMap::new(),
            claim_loader: WorktreeClaimLoader::default(),
            evidence: Arc::default(),
        }
    }

    /// Discovers the plans and loads the state.
    pub fn load(&mut self) -> ProjectState {
        self.discover_plans();
        self.load_without_discovery()
    }

    /// Searches the entire project for plans, and returns whether the set of plans changed.
    pub fn discover_plans(&mut self) -> bool {
        self.plan_selector.discover_plans(&self.workspace)
    }

    /// Loads the state with the plans discovered so far, which is faster in a large project.
    pub fn load_without_discovery(&mut self) -> ProjectState {
        let workspace = self.workspace.clone();
        let root = workspace.root();
        let mut errors = StoreErrorCollector::default();

        let repository = errors
            .record_or_default(workspace.reviewer_store.repository_settings().read_or_default());
        let repo = workspace
            .location
            .git_dirs
            .as_ref()
            .map(|dirs| read_checkout_state(&workspace.git, dirs));
        let head = repo.iter().flatten().find_map(|checkout| checkout.head.as_ref());
        let workflow = self.load_workflow(&repository, head, &mut errors);

        let is_accepted = |check: Check| {
            check.origin == CheckOrigin::Config
                || repository.consent.contains(&workspace.compute_consent(&check).0)
        };

        // Clients create and remove worktrees frequently, so evict the removed ones.
        self.journals.retain(|worktree, _| std::path::Path::new(worktree).exists());

        ProjectState {
            name: root
                .file_name()
                .map_or_else(String::new, |name| name.to_string_lossy().into_owned()),
            logs: self.log_loader.load_all(
                &workspace,
                &workflow.settings.config,
                workflow.list.path.as_deref(),
            ),
            instructions: load_agent_instructions(root, &workflow.list.project_directory),
            scripts: load_watched_scripts(&workspace, &workflow),
            is_startup_accepted: workflow
                .settings
                .find_check(CheckId::Startup)
                .is_some_and(is_accepted),
            current_worktree: self.load_worktree_state(&workspace, Some(&workflow), &mut errors),
            // Another worktree's store errors are reported in that worktree.
            other_worktrees: (workspace.list_other_worktrees().iter())
                .map(|other| {
                    self.load_worktree_state(other, None, &mut StoreErrorCollector::default())
                })
                .collect(),
            guard: load_guard_inputs(&workspace, &repository, &mut errors),
            store_errors: errors.0,
            repo,
            workflow,
        }
    }

    fn load_workflow(
        &mut self,
        repository: &RepositorySettings,
        head: Option<&ObjectId>,
        errors: &mut StoreErrorCollector,
    ) -> WorkflowState {
        let workspace = self.workspace.clone();
        let mut settings = load_settings(&workspace, repository);

        // Only the repository settings, which hold the accepted config, have been read so far.
        if let Some(error) = errors.0.first() {
            // Ignore the work tree's config, which may waive more than the accepted one.
            let parse_error = ParseError::new(format!(
                "what you accepted of it is not known, since {}",
                error.message
            ));
            settings =
                EffectiveConfig { parse_error: Some(parse_error), ..EffectiveConfig::default() };
        }
        // Read only to report an error: the ledger loader silently ignores a corrupt identity.
        errors.record_or_default(workspace.reviewer_store.identity().read_or_default());

        let mut list = self.plan_selector.select_plan(&workspace, &settings.config, repository);
        let claims = errors.record_or_default(workspace.local_store.claims().read_or_default());
        list.list = list.list.map(|list| apply_local_claims(list, &claims));
        self.last_valid_list = list.list.clone().or(self.last_valid_list.take());

        settings.detected_checks = detect_check_commands(workspace.root(), &list.project_directory);

        let results = errors.record_or_default(load_run_results(&workspace, list.list.as_deref()));
        let mut workflow = WorkflowState {
            evidence: self.load_evidence(&results, errors),
            worktree_claims: list.list.as_deref().map_or_else(Vec::new, |current_list| {
                self.claim_loader.load_claims(
                    &workspace,
                    current_list,
                    &settings.config.schema_overrides,
                )
            }),
            results,
            ledger: load_ledger(&workspace, repository, &mut self.verifier),
            last_valid_list: self.last_valid_list.clone(),
            inherited_features: FeatureSet::default(),
            setup: repository.setup.clone(),
            settings,
            list,
        };

        workflow.inherited_features =
            match errors.record_or_default(workspace.reviewer_store.inherited_features().read()) {
                Some(recorded) if is_recorded_for_plan(&recorded, &workflow.list) => recorded,
                // On a git error nothing is inherited, which is the stricter interpretation. The
                // baseline reports the error.
                None => self.load_inherited_from_git(&workflow, head).unwrap_or_default(),
                // The record belongs to another plan, so read this plan at the commit of `init`.
                Some(_) => {
                    self.supervision_commit =
                        Some(workflow.setup.as_ref().and_then(|setup| setup.commit.clone()));
                    self.load_inherited_from_git(&workflow, head).unwrap_or_default()
                }
            };
        workflow
    }

    fn load_evidence(
        &mut self,
        results: &[CheckResult],
        errors: &mut StoreErrorCollector,
    ) -> Arc<StoredEvidence> {
        let Workspace { local_store, reviewer_store, .. } = &self.workspace;

        let mut test_runs = HashMap::new();
        for digest in results.iter().filter_map(|result| result.test_run_digest.as_ref()) {
            let cached = test_runs.get(digest).or(self.evidence.test_runs.get(digest)).cloned();
            let run = cached.or_else(|| local_store.load_test_run(digest).map(Arc::new));
            test_runs.extend(run.map(|run| (digest.clone(), run)));
        }

        self.evidence = Arc::new(StoredEvidence {
            test_runs,
            work_records: errors.record_or_default(local_store.work_records().read_or_default()),
            test_selections: errors
                .record_or_default(reviewer_store.test_selections().read_or_default()),
            proof_results: errors.record_or_default(local_store.load_proof_results()),
            first_bad_commits: errors
                .record_or_default(local_store.first_bad_commits().read_or_default()),
            grandfathered: errors
                .record_or_default(reviewer_store.grandfathered_matches().read_or_default()),
            evaluations: errors.record_or_default(reviewer_store.evaluations().read_or_default()),
        });
        self.evidence.clone()
    }

    fn load_worktree_state(
        &mut self,
        workspace: &Workspace,
        workflow: Option<&WorkflowState>,
        errors: &mut StoreErrorCollector,
    ) -> WorktreeState {
        let local_store = &workspace.local_store;
        let root = workspace.root().to_string_lossy().into_owned();
        let journal = errors
            .record_or_default(self.journals.entry(root.clone()).or_default().load(local_store));

        // Without any agent activity, loading must not create a file.
        let list = workflow
            .and_then(|workflow| workflow.list.list.as_deref())
            .filter(|_| !journal.is_empty());
        let usage_log = update_usage(workspace, &list_recent_transcripts(&journal), list);

        WorktreeState {
            root,
            usage: Arc::new(errors.record_or_default(usage_log)),
            journal,
            session_start: errors.record_or_default(local_store.session_start().read()),
            inbox: errors.record_or_default(workspace.load_inbox()),
            delivery_times: errors
                .record_or_default(local_store.delivered_notes().read_or_default()),
            requests: errors.record_or_default(local_store.requests().read_or_default()),
        }
    }

    fn load_inherited_from_git(
        &mut self,
        workflow: &WorkflowState,
        head: Option<&ObjectId>,
    ) -> Result<FeatureSet> {
        if self.supervision_commit.is_none() {
            self.supervision_commit = Some(
                head.map(|head| find_supervision_start(&self.workspace, workflow, head))
                    .transpose()?,
            );
        }
        let Some(Some(commit)) = &self.supervision_commit else { return Ok(FeatureSet::default()) };
        let Some(plan_id) = workflow.list.plan_id() else { return Ok(FeatureSet::default()) };
        if let Some((_, inherited)) =
            self.inherited_cache.as_ref().filter(|(cached_plan_id, _)| cached_plan_id == plan_id)
        {
            return Ok(inherited.clone());
        }

        let list = load_list_at_commit(
            &self.workspace,
            commit,
            plan_id,
            &workflow.settings.config.schema_overrides,
        )?;
        let inherited =
            list.map_or_else(FeatureSet::default, |list| FeatureSet::from_done_features(&list));
        self.inherited_cache = Some((plan_id.to_owned(), inherited.clone()));
        Ok(inherited)
    }
}

/// Returns whether `recorded` applies to `list`. `init` records the done features of the plan that
/// was current then; those of any other plan are read from git.
pub(super) fn is_recorded_for_plan(recorded: &FeatureSet, list: &PlanLookup) -> bool {
    let is_only_list = list.format.is_json() && list.plans.len() <= 1;
    is_only_list
        || list.plan_id() == Some(&recorded.plan.plan_id)
        || recorded.plan.plan_id.is_empty()
            && !recorded.features.is_empty()
            && list.list.as_ref().is_none_or(|feature_list| recorded.plan.matches(feature_list))
}

/// Returns the commit at which supervision started. In a teammate's clone, that is the parent of
/// the commit that added the project id.
fn find_supervision_start(
    workspace: &Workspace,
    workflow: &WorkflowState,
    head: &ObjectId,
) -> Result<ObjectId> {
    if workflow.ledger.project_id.is_some()
        && let Some(adding_commit) = GitCommitGraph::new(&workspace.git, head.clone(), None)?
            .find_commit_adding(PROJECT_ID_FILE)?
    {
        return Ok(workspace
            .git
            .list_parents(&adding_commit)?
            .into_iter()
            .next()
            .unwrap_or(adding_commit));
    }
    Ok(head.clone())
}

fn load_guard_inputs(
    workspace: &Workspace,
    repository: &RepositorySettings,
    errors: &mut StoreErrorCollector,
) -> GuardInputs {
    GuardInputs {
        hook_configs: load_hook_configs(workspace, repository),
        hook_config_paths: list_project_settings_files().collect(),
        unreported_states: CLIENT_ADAPTERS
            .iter()
            .map(|adapter| (adapter.id(), adapter.unreported_states()))
            .collect(),
        self_test_results: errors
            .record_or_default(workspace.local_store.self_test_results().read_or_default()),
    }
}

/// Loads this worktree's check results. For a done feature without a local result, it adds a pass
/// from another worktree if there is one.
pub(super) fn load_run_results(
    workspace: &Workspace,
    list: Option<&FeatureList>,
) -> Result<Vec<CheckResult>> {
    let local_results = workspace.local_store.load_results()?;
    let Some(list) = list else { return Ok(local_results) };
    let mut shared_passes = workspace.local_store.load_shared_passes()?;
    if shared_passes.is_empty() {
        return Ok(local_results);
    }

    let feature_index = FeatureIndex::new(list);
    let is_done = |index: usize| list.features[index].state == FeatureState::Done;
    let local_keys: std::collections::HashSet<_> =
        local_results.iter().map(|result| &result.key).collect();
    shared_passes.retain(|pass| {
        !local_keys.contains(&pass.key)
            && pass
                .feature
                .as_ref()
                .and_then(|(_, feature_ref)| feature_index.find(feature_ref))
                .is_some_and(is_done)
    });
    Ok([shared_passes, local_results].concat())
}

/// Loads the features of `list` that other worktrees currently claim, without caching.
pub fn load_worktree_claims(
    workspace: &Workspace,
    list: &FeatureList,
    schema_overrides: &ListSchemaOverrides,
) -> Vec<WorktreeClaim> {
    WorktreeClaimLoader::default().load_claims(workspace, list, schema_overrides)
}

impl Workspace {
    /// Applies the local claims to `list`. If they are unreadable, returns `list` unchanged; the
    /// TUI reports the health issue.
    pub fn apply_claims(&self, list: Arc<FeatureList>) -> Arc<FeatureList> {
        match self.local_store.claims().read_or_default() {
            Ok(claims) => apply_local_claims(list, &claims),
            Err(_) => list,
        }
    }
}
