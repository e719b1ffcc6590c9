//! Handles the events after a tool call: delivers new notes and verdicts, and reports rule
//! violations that the pre-tool check could not see.

use super::alerts::format_regression_message;
use super::context::HookContext;
use super::notes::MAX_NOTES_BYTES;
use crate::clients::reply::HookDecision;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::session::record_log_checkpoint;
use crate::monitor::journal::{JournalEventKind, ShortHash, ToolResult};
use crate::project::config_loader::compute_files_signature;
use crate::project::loader::load_state_and_tree;
use crate::project::snapshot::WorkflowState;
use crate::project::state_loader::ProjectStateLoader;
use crate::store::local::HookCache;
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::workflow::board::{FeatureStatus, build_board};

/// Together with the notes, this stays below what the strictest client passes on untruncated.
const MAX_FEEDBACK_BYTES: usize = 2700;

impl HookContext<'_> {
    /// Records `result`, and returns new notes, violations, regressions and alerts as context.
    pub(super) fn on_post_tool_use(&self, result: Option<&ToolResult>) -> HookDecision {
        let result = result.cloned().unwrap_or_else(|| self.build_placeholder_result());
        let mut messages = Vec::from_iter(self.record_tool_results(&[result]));

        let document = self.workspace.local_store.hook_cache();
        let previous_cache =
            document.read().ok().flatten().unwrap_or_else(|| self.migrate_session_state());
        let mut cache = previous_cache.clone();
        messages.extend(self.collect_new_violations(&mut cache));
        messages.extend(self.collect_new_regressions(&mut cache));
        messages.extend(self.collect_new_alerts(previous_cache.counts, &mut cache));
        self.record_log_entry(&mut cache);
        if cache != previous_cache {
            _ = document.write(&cache);
        }

        messages.extend(self.apply_limits());
        self.reply_with_messages(messages)
    }

    /// Builds a stand-in for a result that the client did not report. Its hashes are unique, so it
    /// never counts as a repetition.
    fn build_placeholder_result(&self) -> ToolResult {
        let unique_hash =
            ShortHash::from_bytes(format!("{} {}", UnixMillis::now().0, std::process::id()));
        ToolResult {
            call_id: self.event.call_id,
            input_hash: unique_hash,
            output_hash: unique_hash,
            has_failed: None,
            has_edited: false,
            is_refused: false,
        }
    }

    /// Records the calls of a batch that the client refused, and warns if they start a loop.
    pub(super) fn on_post_tool_batch(&self, refused_results: &[ToolResult]) -> HookDecision {
        match self.record_tool_results(refused_results) {
            Some(warning) => HookDecision::AddContext(format!("countersign:\n{warning}")),
            None => HookDecision::Allow,
        }
    }

    /// Records a user prompt, and returns new notes and limit messages as context.
    pub(super) fn on_user_prompt(&self) -> HookDecision {
        self.record_event(JournalEventKind::Prompt);
        self.reply_with_messages(self.apply_limits())
    }

    fn reply_with_messages(&self, messages: Vec<String>) -> HookDecision {
        let mut lines = self.take_notes(MAX_NOTES_BYTES);
        if !messages.is_empty() {
            lines.push(text::truncate_bytes(&messages.join("\n"), MAX_FEEDBACK_BYTES));
        }
        if lines.is_empty() {
            HookDecision::Allow
        } else {
            HookDecision::AddContext(format!("countersign:\n{}", lines.join("\n")))
        }
    }

    /// Records a checkpoint of the work tree when a log changes, so that changes made after the
    /// entry can be distinguished from earlier ones. This runs git once per entry.
    fn record_log_entry(&self, cache: &mut HookCache) {
        let workspace = &self.workspace;
        let signature = compute_files_signature(workspace, &cache.log_paths);
        let previous_signature = std::mem::replace(&mut cache.logs_signature, signature);
        if previous_signature.is_empty() || previous_signature == cache.logs_signature {
            return;
        }

        if let (state, Ok(tree)) = load_state_and_tree(workspace) {
            record_log_checkpoint(workspace, &state, &tree);
        }
    }

    /// Returns messages for the regressions not yet reported. Only a new check result can reveal
    /// one, so most calls return after one `stat`.
    fn collect_new_regressions(&self, cache: &mut HookCache) -> Vec<String> {
        let signature = self.workspace.local_store.results_signature();
        if !self.event.can_reach_main_agent || signature == cache.results_signature {
            return Vec::new();
        }
        cache.results_signature = signature;

        let regressions =
            list_regression_messages(&ProjectStateLoader::new(&self.workspace).load(), None);
        let already_reported =
            std::mem::replace(&mut cache.reported_regressions, regressions.clone());
        regressions
            .into_iter()
            .filter(|message| !already_reported.contains(message))
            .take(5)
            .collect()
    }
}

/// Returns one message for each approved feature that has regressed.
pub(super) fn list_regression_messages(
    workflow: &WorkflowState,
    tree: Option<&WorkTreeSnapshot>,
) -> Vec<String> {
    let Some(board) = build_board(workflow, tree, None) else { return Vec::new() };
    let format_regression = |status: &FeatureStatus| {
        Some(format_regression_message(
            &status.id,
            &format!("it was approved, and now {}", status.regression.as_ref()?.kind),
        ))
    };
    board.features.iter().filter_map(format_regression).collect()
}
