//! Handles the session start and stop events. Both handlers fail open.

use super::alerts::format_alert_for_agent;
use super::context::HookContext;
use super::post_tool_use::list_regression_messages;
use super::rule_violations::{
    ActiveViolation, collect_violation_keys, count_total_and_done, list_active_feature_ids,
    list_active_violations,
};
use super::startup_context::{MAX_STARTUP_CONTEXT_BYTES, build_startup_context};
use crate::checks::definition::CheckId;
use crate::clients::event::SessionStartSource;
use crate::clients::reply::HookDecision;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::loader::HistoryLoader;
use crate::history::session::record_log_checkpoint;
use crate::monitor::journal::{JournalEventKind, SessionStart, StopOutcome};
use crate::monitor::sessions::{carry_over_unlogged_paths, hash_done_features};
use crate::monitor::usage::loader::update_usage;
use crate::plan::identity::FeatureSet;
use crate::project::config_loader::{
    compute_files_signature, compute_list_signature, hash_list_selection,
};
use crate::project::loader::{load_snapshot_with_history, load_state_and_tree};
use crate::project::report_builder::build_report;
use crate::project::snapshot::ProjectState;
use crate::store::local::{HookCache, HookSessionState};
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::workflow::change_times::read_change_times;
use crate::workflow::conditions::condition::FixAdvice;
use crate::workflow::conditions::progress::SessionProgress;
use crate::workflow::stop_gate::{StopContext, evaluate_stop_gate};

impl HookContext<'_> {
    /// Records the session's baseline, fills the hook cache and returns the startup context.
    pub(super) fn on_session_start(&self, source: SessionStartSource) -> HookDecision {
        let is_fresh = source != SessionStartSource::Continued;
        let workspace = &self.workspace;
        let local_store = &self.workspace.local_store;
        let (state, tree) = load_state_and_tree(workspace);
        let tree = tree.ok();

        // Write errors are ignored, because they must not prevent the agent from starting.
        if is_fresh {
            let start = self.resolve_session_start(source, &state, tree.as_ref());
            _ = local_store.session_start().write(&start);
            _ = local_store
                .hook_state(&self.event.session_id)
                .write(&HookSessionState { start: Some(start), ..HookSessionState::default() });
            local_store.prune_sessions();
        }

        // A forked session has a new id, but continues from the same baseline.
        let state_document = local_store.hook_state(&self.event.session_id);
        if matches!(state_document.read(), Ok(None)) {
            _ = state_document.write(&HookSessionState {
                start: state.current_worktree.session_start.clone(),
                ..HookSessionState::default()
            });
        }

        // Tool events read this cache instead of the list and the config.
        let list_commands = |ids: &[CheckId]| {
            ids.iter()
                .filter_map(|id| state.settings.find_check(*id))
                .flat_map(|check| check.steps)
                .map(|step| step.command)
                .collect()
        };
        let violations = list_active_violations(&state);
        let regressions = list_regression_messages(&state, None);
        _ = local_store.inherited_mirror().write(&state.inherited_features);

        let log_paths: Vec<String> =
            state.logs.progress_logs().map(|log| log.path.clone()).collect();
        _ = local_store.hook_cache().write(&HookCache {
            list_path: state.list.path.clone(),
            is_tool_format: !state.list.format.is_json(),
            plan_id: state.list.plan_id().map(str::to_owned),
            list_signature: compute_list_signature(workspace, state.list.path.as_deref()),
            selection_hash: Some(hash_list_selection(workspace, &self.repository_settings)),
            logs_signature: compute_files_signature(workspace, &log_paths),
            log_paths,
            startup_commands: list_commands(&[CheckId::Startup]),
            test_commands: list_commands(&[CheckId::Smoke, CheckId::Tests]),
            active_ids: list_active_feature_ids(&state),
            reported_violations: collect_violation_keys(&violations),
            results_signature: local_store.results_signature(),
            reported_regressions: regressions.clone(),
            scripts: state.scripts.keys().cloned().collect(),
            counts: count_total_and_done(&state),
            ..HookCache::default()
        });

        self.record_event(JournalEventKind::SessionStarted {
            is_fresh,
            commit: state.head().cloned(),
            done_digest: hash_done_features(state.list.list.as_deref()),
            is_sandboxed: self.environment.is_sandboxed,
        });
        // Usage from before a session was resumed is not attributed to the next feature.
        let transcripts = Vec::from_iter(self.event.transcript_path.as_deref());
        _ = update_usage(workspace, &transcripts, state.list.list.as_deref());

        let mut problems: Vec<String> =
            violations.iter().map(ActiveViolation::format_message).collect();
        problems.extend(regressions);
        let persistent_notes =
            self.deliver_persistent_notes(&state.current_worktree.inbox.persistent_notes);
        let startup_context =
            build_startup_context(&state, tree.as_ref(), &problems, workspace.allocate_base_port());
        let used_bytes = startup_context.len()
            + persistent_notes.iter().map(|note| note.len() + 1).sum::<usize>();
        let notes = self.take_notes(MAX_STARTUP_CONTEXT_BYTES.saturating_sub(used_bytes));
        HookDecision::AddContext(
            [vec![startup_context], persistent_notes, notes].concat().join("\n"),
        )
    }

    /// Copies the baseline of a session that moved into this worktree, and returns the hook cache
    /// of the checkout that it came from.
    pub(super) fn migrate_session_state(&self) -> HookCache {
        let Some(origin) = self.find_origin_checkout() else { return HookCache::default() };
        let origin_store = &origin.local_store;
        let local_store = &self.workspace.local_store;
        let session_id = &self.event.session_id;

        if let (Ok(Some(session_state)), Ok(None)) =
            (origin_store.hook_state(session_id).read(), local_store.hook_state(session_id).read())
        {
            _ = local_store.hook_state(session_id).write(&session_state);
            _ = session_state.start.map(|start| local_store.session_start().write(&start));
        }
        origin_store.hook_cache().read_or_default().unwrap_or_default()
    }

    /// Returns the baseline of the new session. After a context clear, the previous baseline is
    /// retained while there is unlogged work.
    fn resolve_session_start(
        &self,
        source: SessionStartSource,
        state: &ProjectState,
        tree: Option<&WorkTreeSnapshot>,
    ) -> SessionStart {
        let current = self.capture_session_start(state, tree);
        let Some(tree) = tree else { return current };

        let previous = state.current_worktree.session_start.as_ref();
        let unlogged_paths = previous
            .filter(|previous| previous.fingerprint != tree.fingerprint)
            .map_or_else(Vec::new, |_| self.list_unlogged_paths(state, tree));
        record_log_checkpoint(&self.workspace, state, tree);

        match previous {
            Some(previous)
                if source == SessionStartSource::Cleared && !unlogged_paths.is_empty() =>
            {
                SessionStart { session: current.session, ..previous.clone() }
            }
            Some(previous) => SessionStart {
                unlogged_paths: carry_over_unlogged_paths(state, previous, unlogged_paths),
                ..current
            },
            None => current,
        }
    }

    /// Lists the changed paths that no log entry covers. Returns none on a git error, which the TUI
    /// reports.
    fn list_unlogged_paths(&self, state: &ProjectState, tree: &WorkTreeSnapshot) -> Vec<String> {
        let loaded = HistoryLoader::new(&self.workspace).load_session(state, tree);
        let Some((baseline, changes)) =
            loaded.ok().filter(|_| !state.settings.config.is_progress_waived)
        else {
            return Vec::new();
        };

        let session = SessionProgress { state, baseline: &baseline, changes: &changes };
        session.unlogged_paths().into_iter().take(50).map(str::to_owned).collect()
    }

    fn capture_session_start(
        &self,
        state: &ProjectState,
        tree: Option<&WorkTreeSnapshot>,
    ) -> SessionStart {
        SessionStart {
            session: self.event.session_id.clone(),
            timestamp: UnixMillis::now(),
            commit: state.head().cloned(),
            branch: state.branch().map(str::to_owned),
            fingerprint: tree.map(|tree| tree.fingerprint.clone()).unwrap_or_default(),
            uncommitted: tree.map(WorkTreeSnapshot::uncommitted_blobs).unwrap_or_default(),
            unlogged_paths: Vec::new(),
            log_digest: state.logs.digest(),
            done_features: state.list.list.as_deref().map(FeatureSet::from_done_features),
        }
    }

    /// Evaluates the stop gate, and blocks the stop with a list of fixes if the gate requires it.
    pub(super) fn on_stop(&self, has_background_tasks: bool) -> HookDecision {
        self.migrate_session_state();
        self.acknowledge_wake_notes();
        self.apply_limits();
        let document = self.workspace.local_store.hook_state(&self.event.session_id);
        let mut session_state = document.read_or_default().unwrap_or_default();
        let (mut state, tree) = load_state_and_tree(&self.workspace);

        // Two agents can share a directory, so each is evaluated from its own session start.
        state.current_worktree.session_start =
            session_state.start.clone().or(state.current_worktree.session_start);

        let snapshot = load_snapshot_with_history(&self.workspace, state, tree);
        let report = build_report(&snapshot);

        let stop_context = StopContext {
            session_id: &self.event.session_id,
            can_block: self.event.adapter.can_block_stop(),
            has_background_tasks,
            was_just_blocked: session_state.was_stop_blocked,
            already_blocked_for: &session_state.stop_blocked_for,
            change_times: &read_change_times(&self.workspace, &snapshot),
        };
        let verdict = evaluate_stop_gate(&snapshot, &report, &stop_context);
        session_state.was_stop_blocked = verdict.outcome == StopOutcome::Blocked;
        session_state
            .stop_blocked_for
            .extend(verdict.block_keys.into_iter().filter(|_| session_state.was_stop_blocked));

        // If the block cannot be recorded, allow the stop; otherwise it could repeat indefinitely.
        let outcome = if document.write(&session_state).is_err() && session_state.was_stop_blocked {
            StopOutcome::Dirty
        } else {
            verdict.outcome
        };

        self.record_event(JournalEventKind::Stop {
            outcome,
            is_pending: has_background_tasks,
            unmet: (verdict.unmet_conditions.iter().map(|row| row.id.to_string()))
                .chain(verdict.alerts.first().map(|finding| finding.kind.to_string()))
                .collect(),
        });
        if outcome != StopOutcome::Blocked {
            return HookDecision::Allow;
        }

        let fixes = verdict.unmet_conditions.iter().map(|row| {
            format!(
                "- {} ({}): {}. {}",
                row.id,
                row.state,
                text::truncate_chars(&row.detail, 300),
                row.fix.as_ref().map(FixAdvice::format_for_agent).unwrap_or_default()
            )
        });

        let alert_lines = verdict
            .alerts
            .iter()
            .take(10)
            .map(|alert| format!("- {}", format_alert_for_agent(alert)));
        let fixes = fixes.chain(alert_lines);

        let footer = "Mend these and confirm with `countersign check exit`. If you cannot, say why \
                     in the log or the commit, and stop: you will not be held again.";
        HookDecision::BlockStop(text::escape_multiline(&format!(
            "countersign: the exit is not clean.\n{}\n{footer}",
            fixes.collect::<Vec<_>>().join("\n")
        )))
    }
}
