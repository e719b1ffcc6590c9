//! Reports to the agent the alerts that its tool call raised, so that it can fix them immediately.
//!
//! A full audit is too slow to run after every call. A precheck reads only the files that the call
//! wrote, and the audit runs only if the precheck finds something new.

use super::context::HookContext;
use crate::audit::detectors::approved_broken::KIND;
use crate::audit::detectors::precheck_changes;
use crate::audit::edited_files::load_edited_files_revision;
use crate::audit::finding::Finding;
use crate::clients::tool_call::ToolCall;
use crate::fs::resolve_path;
use crate::monitor::journal::{JournalEventKind, ShortHash};
use crate::project::hook_snapshot::is_long_list;
use crate::project::loader::{load_snapshot_with_history, load_state_and_tree};
use crate::project::report_builder::build_report;
use crate::project::snapshot::ProjectState;
use crate::shell::side_effect::SideEffect;
use crate::store::local::HookCache;
use crate::util::text;
use crate::workflow::stop_gate::find_session_alerts;

const MAX_WRITTEN_FILES: usize = 20;
const MAX_CACHED_ENTRIES: usize = 200;
/// A command that contains none of these writes no file that its text identifies.
const WRITE_COMMAND_MARKERS: &[&str] =
    &[">", "sed ", "tee ", "rm ", "mv ", "cp ", "perl ", "patch", "truncate "];

impl HookContext<'_> {
    /// Returns messages for the alerts not yet reported. `previous_counts` holds the list's total
    /// and done counts before this call.
    pub(super) fn collect_new_alerts(
        &self,
        previous_counts: Option<(usize, usize)>,
        cache: &mut HookCache,
    ) -> Vec<String> {
        let mut written_paths = self.list_written_files();
        let count_pair = previous_counts.zip(cache.counts);
        let mut list_needs_audit =
            count_pair.is_some_and(|(old, new)| new.0 < old.0 || new.1 != old.1);

        // Auditing a long list takes seconds, so a routine edit of one is audited at the commit.
        if let Some(list_path) =
            cache.list_path.as_ref().filter(|_| list_needs_audit || !written_paths.is_empty())
            && is_long_list(&self.workspace, list_path)
        {
            written_paths.retain(|path| path != list_path);
            list_needs_audit &=
                count_pair.is_some_and(|(old, new)| new.0 < old.0 || new.1 != old.1 + 1);
        }

        let wrote_script = written_paths.iter().any(|path| cache.scripts.contains(path));

        let precheck_hashes = self.precheck_written_files(&written_paths);
        // A commit also exposes writes by commands that name no file.
        let is_commit = match self.event.parse_tool_call() {
            Some(ToolCall::Shell { command, .. }) => command.contains("git commit"),
            _ => false,
        };
        if !list_needs_audit
            && !wrote_script
            && !is_commit
            && precheck_hashes.iter().all(|hash| cache.precheck_hashes.contains(hash))
        {
            return Vec::new();
        }
        extend_bounded_cache(&mut cache.precheck_hashes, precheck_hashes);

        let (state, tree) = load_state_and_tree(&self.workspace);
        let snapshot = load_snapshot_with_history(&self.workspace, state, tree);
        let report = build_report(&snapshot);

        let mut alerts = find_session_alerts(&snapshot, &report);
        alerts.retain(|alert| {
            alert.kind != KIND && !cache.reported_alerts.contains(&alert.cause_key())
        });
        alerts.truncate(5);
        extend_bounded_cache(
            &mut cache.reported_alerts,
            alerts.iter().map(|alert| alert.cause_key()).collect(),
        );

        for alert in &alerts {
            let locations = text::join_truncated(&alert.paths, 2);
            self.record_event(JournalEventKind::RuleViolation {
                description: format!("{} in {locations}", alert.kind),
            });
        }
        alerts.into_iter().map(format_alert_for_agent).collect()
    }

    /// Lists the project files that the call wrote or removed, as far as its input shows.
    pub(super) fn list_written_files(&self) -> Vec<String> {
        let call = self.event.parse_tool_call().filter(|call| match call {
            ToolCall::Shell { command, .. } => {
                let command = command.replace("2>&1", "").replace(">/dev/null", "");
                WRITE_COMMAND_MARKERS.iter().any(|marker| command.contains(marker))
            }
            call => !matches!(call, ToolCall::Read(_)),
        });
        let to_project_path = |effect: SideEffect| match effect {
            SideEffect::Write(path) | SideEffect::Remove(path) => Some(
                resolve_path(&path).strip_prefix(self.workspace.root()).ok()?.to_str()?.to_owned(),
            ),
            _ => None,
        };

        let effects = match call {
            Some(ToolCall::Write { path, .. } | ToolCall::Edit { path, .. }) => {
                vec![SideEffect::Write(self.resolve_tool_path(&path))]
            }
            call => call.map_or_else(Vec::new, |call| self.compute_side_effects(&call)),
        };
        effects.into_iter().filter_map(to_project_path).take(MAX_WRITTEN_FILES).collect()
    }

    fn precheck_written_files(&self, written_paths: &[String]) -> Vec<ShortHash> {
        if written_paths.is_empty() {
            return Vec::new();
        }

        // The code detectors need neither the list nor the ledger, which are slow to load.
        let mut state = ProjectState::from_list(None);
        state.workflow.settings.config.guardrails.clone_from(&self.repository_settings.guardrails);

        let revision = load_edited_files_revision(&self.workspace, &state, written_paths);
        precheck_changes(&state, revision).into_iter().map(ShortHash::from_bytes).collect()
    }
}

fn extend_bounded_cache<T: PartialEq>(entries: &mut Vec<T>, new_entries: Vec<T>) {
    entries.retain(|entry| !new_entries.contains(entry));
    entries.extend(new_entries);
    entries.drain(..entries.len().saturating_sub(MAX_CACHED_ENTRIES));
}

/// Formats `alert` with its location, its rationale and instructions for the agent.
pub(super) fn format_alert_for_agent(alert: &Finding) -> String {
    if alert.kind == KIND {
        return format_regression_message(&alert.features.join(", "), &alert.detail);
    }

    let location =
        alert.format_location().map_or_else(String::new, |location| format!(" at {location}"));
    let rationale = alert.rationale.map_or_else(String::new, |rationale| format!(" {rationale}"));
    format!(
        "Alert `{}`{location}: {}.{rationale} Mend it now. If it is meant, say why in the log or the \
         commit: the reviewer will see it.",
        alert.kind,
        text::truncate_chars(&alert.detail, 300)
    )
}

/// Formats the message for the approved feature `id`, which is broken as `detail` describes.
pub(super) fn format_regression_message(id: &str, detail: &str) -> String {
    let detail = text::truncate_chars(detail, 300);
    let quoted_id = text::quote_shell_word(id);
    format!(
        "{id} is broken (approved-broken): {detail}. Mend it; `countersign bisect {quoted_id}` names the \
         commit. If the change is meant, run `countersign ask feature {quoted_id} -m WHY`."
    )
}
