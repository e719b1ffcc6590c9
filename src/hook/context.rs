//! The context of one hook event in a guarded project, and the helpers that all handlers share.

use std::cell::OnceCell;
use std::path::PathBuf;

use crate::clients::adapter::SELF_TEST_SESSION_ID;
use crate::clients::event::HookEvent;
use crate::clients::hook_config::inspect::inspect_hook_configs;
use crate::clients::reply::HookDecision;
use crate::monitor::agent_state::list_live_sessions;
use crate::monitor::journal::{DenialSource, JournalEvent, JournalEventKind};
use crate::plan::feature::FeatureList;
use crate::project::snapshot::WorkflowState;
use crate::project::workspace::Workspace;
use crate::shell::side_effect::resolve_tool_path;
use crate::stamps::ledger::loader::load_ledger_for_rules;
use crate::store::local::LocalStore;
use crate::store::reviewer::RepositorySettings;
use crate::util::paths::{CLIENT_WORKTREES_DIR, UserDirs};
use crate::util::time::UnixMillis;
use crate::workflow::board::build_board_for_rules;
use crate::workflow::rules::list_excusable_features;

/// A client's event timestamp is accepted if it is within this distance of the local clock.
const MAX_CLOCK_SKEW_MILLIS: u64 = 10 * 60_000;

/// The hook process's inputs other than the event.
pub struct HookEnvironment {
    pub dirs: UserDirs,
    pub cwd: PathBuf,
    /// The project directory, if the client provides it.
    pub project_directory: Option<PathBuf>,
    pub is_sandboxed: bool,
    /// Whether the hook runs in the background to wake the agent when a note arrives.
    pub is_wake_mode: bool,
}

/// One hook event and the guarded project that it belongs to.
pub struct HookContext<'a> {
    pub environment: &'a HookEnvironment,
    pub workspace: Workspace,
    pub repository_settings: RepositorySettings,
    pub event: &'a HookEvent,
    pub cwd: PathBuf,
    /// Whether the client also sends this event to another instance of the hook.
    pub is_duplicate: bool,
    pub journal_tail: OnceCell<String>,
}

/// Loads into `workflow` the approvals that could excuse a rule violation in `list`, and returns
/// whether any feature could be excused. The hook otherwise loads no approvals, because verifying
/// every stamp is too slow.
pub fn load_relevant_approvals(
    (workspace, repository): (&Workspace, &RepositorySettings),
    workflow: &mut WorkflowState,
    list: &std::sync::Arc<FeatureList>,
) -> bool {
    let board = build_board_for_rules(workflow, list);
    let excusable_features = list_excusable_features(workflow, &board);
    if !excusable_features.is_empty() {
        workflow.ledger = load_ledger_for_rules(workspace, repository, &excusable_features);
    }
    !excusable_features.is_empty()
}

impl HookContext<'_> {
    /// Returns the journal's last lines as they were before this event.
    pub fn journal_tail(&self) -> &str {
        self.journal_tail.get_or_init(|| self.workspace.local_store.read_journal_tail())
    }

    /// Returns the main checkout if the session has moved from there into this worktree.
    pub fn find_origin_checkout(&self) -> Option<Workspace> {
        let main_checkout = self.workspace.find_main_checkout()?;
        let started_in_main_checkout = main_checkout
            .local_store
            .hook_state(&self.event.session_id)
            .read_or_default()
            .is_ok_and(|state| state.start.is_some());
        let is_client_worktree =
            self.workspace.root().starts_with(main_checkout.join_path(CLIENT_WORKTREES_DIR));
        let has_no_agent = || {
            let events: Vec<_> =
                LocalStore::parse_journal_events(&main_checkout.local_store.read_journal_tail())
                    .collect();
            list_live_sessions(&events, UnixMillis::now()).is_empty()
        };
        (started_in_main_checkout || is_client_worktree && has_no_agent()).then_some(main_checkout)
    }

    /// Resolves `path` as the agent's tool would.
    pub fn resolve_tool_path(&self, path: &str) -> PathBuf {
        resolve_tool_path(path, &self.cwd, &self.workspace.dirs.home)
    }

    /// Returns whether the event comes from the guard's self-test.
    pub fn is_self_test(&self) -> bool {
        self.event.session_id == SELF_TEST_SESSION_ID
    }

    /// Appends an event of `kind` to the journal, unless this is a self-test or a duplicate.
    pub fn record_event(&self, kind: JournalEventKind) {
        if self.is_self_test() || self.is_duplicate {
            return;
        }

        let event = self.event;
        let timestamp = UnixMillis::now();
        let is_unrecorded = |path: &&String| {
            matches!(kind, JournalEventKind::SessionStarted { .. })
                || !self.journal_tail().contains(path.as_str())
        };

        self.workspace.local_store.append_journal_event(&JournalEvent {
            timestamp,
            session: event.session_id.clone(),
            client: Some(event.adapter.id()),
            subagent_id: event.subagent_id.clone(),
            turn: event.turn_id,
            sent_at: event
                .sent_at
                .filter(|sent_at| sent_at.0.abs_diff(timestamp.0) < MAX_CLOCK_SKEW_MILLIS),
            transcript: event.transcript_path.as_ref().filter(is_unrecorded).cloned(),
            kind,
        });
    }

    /// Records a denial of the call in `description`. `hint` tells the agent what to do instead.
    pub fn deny_call(&self, description: String, hint: &str) -> HookDecision {
        self.deny_with_source(None, description, hint)
    }

    /// Denies the call like `deny_call`, and records the rule or guardrail in `source`.
    pub fn deny_with_source(
        &self,
        source: Option<DenialSource>,
        description: String,
        hint: &str,
    ) -> HookDecision {
        let reason = format!("countersign denied this: {description}. {hint}");
        self.record_event(JournalEventKind::Denied { description, source });
        HookDecision::Deny(reason)
    }

    /// Prevents a running session from loading settings that disable the guard.
    pub fn on_settings_changed(&self) -> HookDecision {
        let client = self.event.adapter.id();
        let expected: Vec<_> =
            self.repository_settings.clients.get(&client).into_iter().cloned().collect();
        let hook_configs =
            inspect_hook_configs(&self.workspace.dirs, self.workspace.root(), &expected);

        match hook_configs
            .iter()
            .filter(|hook_config| hook_config.client == client)
            .find_map(|hook_config| hook_config.errors.first())
        {
            Some(error) => self.deny_call(
                format!("a change of settings: {}", error.cause),
                "Undo it, and tell the reviewer with `countersign ask session -m TEXT`.",
            ),
            None => HookDecision::Allow,
        }
    }
}
