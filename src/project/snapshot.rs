//! The data loaded from a project, from which the report is computed.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::checks::definition::{CheckId, CheckResult, ScriptRef};
use crate::clients::hook_config::status::{ClientId, HookConfig};
use crate::config::settings::EffectiveConfig;
use crate::error::{Error, Result};
use crate::git::object_id::{Blob, FileChange, ObjectId};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::guardrails::rule::GuardrailViolation;
use crate::history::History;
use crate::history::baseline::Baselines;
use crate::history::revision::ListChange;
use crate::monitor::agent_state::status::AgentState;
use crate::monitor::journal::SessionStart;
use crate::monitor::journal::event_log::EventLog;
use crate::monitor::messages::{AgentInbox, ReviewRequest};
use crate::monitor::usage::UsageLog;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::identity::{FeatureRef, FeatureSet};
use crate::plan::lookup::PlanLookup;
use crate::progress_log::log::ProjectLogs;
use crate::proof::attribution::feature_commits::Attribution;
use crate::proof::evidence::StoredEvidence;
use crate::stamps::record::{Ledger, LedgerRecord};
use crate::test_runners::test_result::TestRun;
use crate::util::digest::Digest;
use crate::util::paths;
use crate::util::read_error::{Partial, ReadError, ReadResult};
use crate::util::time::{Clock, UnixMillis};

/// All loaded data. Its parts load separately, so that slow history never delays the board.
#[derive(Clone, Debug)]
pub struct ProjectSnapshot {
    pub clock: Clock,
    pub state: Arc<ProjectState>,
    pub tree: LoadState<WorkTreeSnapshot>,
    pub history: LoadState<History>,
    pub attribution: LoadState<Attribution>,
    /// The baselines, for display only while a long history is still loading.
    pub baselines: Option<Baselines>,
    /// The key and start time of the check that this process is running.
    pub running_check: Option<(Digest, UnixMillis)>,
}

impl ProjectSnapshot {
    /// Returns the first read error for a path that may contain leftovers.
    pub fn first_scan_error(&self) -> Option<&ReadError> {
        let find_tree_error = || self.tree.as_ready()?.read_errors.first();
        self.history.as_ready()?.review.scan_errors.first().or_else(find_tree_error)
    }
}

/// The state of a snapshot part that loads asynchronously.
#[derive(Clone, Debug)]
pub enum LoadState<T> {
    Loading,
    Failed(Error),
    Ready(Arc<T>),
}

impl<T> LoadState<T> {
    /// Returns the value if it has loaded.
    pub fn as_ready(&self) -> Option<&T> {
        match self {
            Self::Ready(value) => Some(value),
            Self::Loading | Self::Failed(_) => None,
        }
    }

    /// Returns the value, or an error if it failed or is still loading.
    pub fn require_ready(&self) -> Result<&T> {
        match self {
            Self::Ready(value) => Ok(value),
            Self::Failed(error) => Err(error.clone()),
            Self::Loading => {
                Err(Error::refused("the repository is still being read", "Try again in a moment."))
            }
        }
    }
}

impl<T> From<Result<T>> for LoadState<T> {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(Self::Failed, |value| Self::Ready(Arc::new(value)))
    }
}

/// The inputs of the board and the workflow rules. It loads without git.
#[derive(Clone, Debug)]
pub struct WorkflowState {
    pub settings: EffectiveConfig,
    pub list: PlanLookup,
    /// The last valid list that this process read, for use while the list does not parse.
    pub last_valid_list: Option<Arc<FeatureList>>,
    pub inherited_features: FeatureSet,
    pub ledger: Ledger,
    pub setup: Option<InitRecord>,
    pub results: Vec<CheckResult>,
    /// The workflow rules do not use the evidence, so the hook leaves it empty.
    pub evidence: Arc<StoredEvidence>,
    /// The features that other worktrees have started or finished.
    pub worktree_claims: Vec<WorktreeClaim>,
}

impl WorkflowState {
    /// Returns the latest result of the tests check, if it reported individual tests.
    pub fn latest_suite_run(&self) -> Option<(&CheckResult, &TestRun)> {
        let key = self.settings.find_check(CheckId::Tests)?.key();
        let result = self.results.iter().find(|result| result.key == key)?;
        Some((result, self.evidence.get_test_run(result)?))
    }
}

/// A feature's state in another worktree that has claimed it.
#[derive(Clone, Debug, PartialEq)]
pub struct WorktreeClaim {
    pub feature: FeatureRef,
    pub worktree: String,
    pub state: FeatureState,
}

impl std::fmt::Display for WorktreeClaim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in the worktree {}", self.state, paths::file_name(&self.worktree))
    }
}

/// The part of a snapshot that loads quickly: the [`WorkflowState`], logs, hook configs and stores.
#[derive(Clone, Debug)]
pub struct ProjectState {
    pub workflow: WorkflowState,
    pub name: String,
    pub repo: Option<Result<CheckoutState, Error>>,
    pub logs: ProjectLogs,
    pub instructions: Option<AgentInstructions>,
    pub scripts: WatchedScripts,
    pub is_startup_accepted: bool,
    pub current_worktree: WorktreeState,
    /// The state of each other worktree of the repository.
    pub other_worktrees: Vec<WorktreeState>,
    pub guard: GuardInputs,
    /// Stored files that exist and could not be read.
    pub store_errors: Vec<Error>,
}

/// The scripts that checks run, keyed by path.
pub type WatchedScripts = BTreeMap<String, BTreeMap<ScriptRef, Vec<ScriptReferrer>>>;

/// A check or feature whose command runs a script.
#[derive(Clone, Debug, PartialEq)]
pub struct ScriptReferrer {
    /// A project-level check's name, or a feature's id.
    pub name: String,
    /// Whether the command names the script itself, rather than one that calls it.
    pub is_direct: bool,
}

/// The agent's activity in one worktree, and the messages between it and the reviewer.
#[derive(Clone, Debug, Default)]
pub struct WorktreeState {
    /// The worktree's root.
    pub root: String,
    pub usage: Arc<UsageLog>,
    pub journal: EventLog,
    pub session_start: Option<SessionStart>,
    pub inbox: AgentInbox,
    /// When each note reached the agent.
    pub delivery_times: BTreeMap<String, UnixMillis>,
    pub requests: Vec<ReviewRequest>,
}

/// The data from which the guard's status is computed.
#[derive(Clone, Debug, Default)]
pub struct GuardInputs {
    pub hook_configs: Vec<HookConfig>,
    /// The project files that can install or disable a hook.
    pub hook_config_paths: Vec<&'static str>,
    /// Whether each hook config passed the last self-test, keyed by its digest.
    pub self_test_results: BTreeMap<Digest, bool>,
    /// The agent states that each client never reports, regardless of its hook config.
    pub unreported_states: BTreeMap<ClientId, &'static [AgentState]>,
}

/// Lets a `ProjectState` be passed wherever a `WorkflowState` is expected.
impl std::ops::Deref for ProjectState {
    type Target = WorkflowState;

    fn deref(&self) -> &WorkflowState {
        &self.workflow
    }
}

impl ProjectState {
    /// Creates a state that contains only `list`.
    pub fn from_list(list: Option<Arc<FeatureList>>) -> Self {
        let workflow = WorkflowState {
            settings: EffectiveConfig::default(),
            list: PlanLookup { path: Some("features.json".into()), list, ..PlanLookup::default() },
            last_valid_list: None,
            inherited_features: FeatureSet::default(),
            ledger: Ledger::default(),
            setup: None,
            results: Vec::new(),
            evidence: Arc::default(),
            worktree_claims: Vec::new(),
        };

        Self {
            workflow,
            name: "shop".into(),
            repo: None,
            logs: ProjectLogs::default(),
            instructions: None,
            scripts: WatchedScripts::new(),
            is_startup_accepted: false,
            current_worktree: WorktreeState::default(),
            other_worktrees: Vec::new(),
            guard: GuardInputs::default(),
            store_errors: Vec::new(),
        }
    }
}

impl ProjectState {
    /// Returns the state of every worktree, the current one first.
    pub fn worktrees(&self) -> impl Iterator<Item = &WorktreeState> {
        std::iter::once(&self.current_worktree).chain(&self.other_worktrees)
    }

    /// Returns the time of the reviewer's latest note, answer or stamp.
    pub fn last_reviewer_activity(&self) -> Option<UnixMillis> {
        let inbox = &self.current_worktree.inbox;
        let notes = inbox.notes.iter().chain(&inbox.persistent_notes).map(|note| note.timestamp);
        notes.chain(self.ledger.records.iter().map(|record| record.stamp.timestamp)).max()
    }

    /// Returns the checkout's state, or `None` outside a readable repository.
    pub fn checkout(&self) -> Option<&CheckoutState> {
        self.repo.as_ref()?.as_ref().ok()
    }

    /// Returns the name of the current branch, if any.
    pub fn branch(&self) -> Option<&str> {
        self.checkout()?.branch.as_deref()
    }

    /// Returns the `HEAD` commit, if any.
    pub fn head(&self) -> Option<&ObjectId> {
        self.checkout()?.head.as_ref()
    }

    /// Returns whether the plan serves as the log, because the format and the project have none.
    pub fn uses_plan_as_log(&self) -> bool {
        !self.list.format.is_json() && self.logs.main.is_none() && self.logs.read_failure.is_none()
    }

    /// Returns whether `path` is the list, a progress log or a handoff file.
    pub fn is_plan_or_log_file(&self, path: &str) -> bool {
        self.list.is_state_file(path) || self.logs.progress_logs().any(|log| log.path == path)
    }

    /// Returns whether `path` is project content rather than a plan, log, hook config or
    /// countersign file.
    pub fn is_project_content(&self, path: &str) -> bool {
        !self.is_plan_or_log_file(path)
            && !paths::is_countersign_path(path)
            && !self.guard.hook_config_paths.contains(&path)
    }

    /// Returns whether `change` affects project content and was not made by `init`.
    pub fn is_content_change(&self, change: &FileChange) -> bool {
        self.is_project_content(&change.path)
            && !self.is_written_by_init(&change.path, change.new.as_ref())
    }

    /// Returns whether `init` wrote `path` with exactly the content `blob`.
    pub fn is_written_by_init(&self, path: &str, blob: Option<&Blob>) -> bool {
        let written = self.setup.as_ref().and_then(|setup| setup.written_files.get(path));
        written.is_some() && written == blob.map(|blob| &blob.id)
    }
}

/// The `HEAD`, branch and pending operation of a checkout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckoutState {
    pub head: Option<ObjectId>,
    /// `None` on a detached head.
    pub branch: Option<String>,
    /// An unfinished merge, rebase or similar operation.
    pub pending_operation: Option<&'static str>,
}

/// The path, length and dead links of the agent's instruction file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentInstructions {
    pub path: String,
    pub line_count: usize,
    pub dead_links: Vec<String>,
}

/// The record of when and where `init` ran, and which files it wrote.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct InitRecord {
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    pub commit: Option<ObjectId>,
    pub branch: Option<String>,
    #[serde(rename = "wrote")]
    pub written_files: BTreeMap<String, ObjectId>,
    /// Whether the project was already set up in another clone. If so, earlier work still needs
    /// review.
    #[serde(default)]
    #[serde(rename = "joined")]
    pub has_joined_existing: bool,
    /// The WIP limit in the list when `init` last ran.
    #[serde(default)]
    pub wip_limit: Option<usize>,
}

/// The data from which the gate's conditions are evaluated.
pub struct GateInputs {
    /// The branch's state. Its ledger is verified against the base's signers.
    pub workflow: WorkflowState,
    pub fingerprint: Digest,
    pub base_ledger: Ledger,
    pub base_list: ReadResult<Arc<FeatureList>>,
    /// Every plan that differs from the base.
    pub changed_plans: Result<Vec<ListChange>, ReadError>,
    /// The keys of the work's authors, if the base requires a second reviewer.
    pub author_keys: Vec<String>,
    /// The branch's records whose signer name the base's signers do not allow for their key.
    pub misnamed_records: Vec<Arc<LedgerRecord>>,
    /// `None` if neither the base nor the branch has a line guardrail.
    pub guardrail_violations: Option<Partial<Vec<GuardrailViolation>>>,
    /// The read errors of files that the fingerprint could not include.
    pub read_errors: Vec<ReadError>,
}
