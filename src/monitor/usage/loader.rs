//! Updates the usage log of time and tokens. The first process to run reads the new usage.

use super::{FeatureUsage, SessionTranscript, TokenUsage, UsageLog};
use crate::clients::transcript::update_transcript;
use crate::error::Result;
use crate::monitor::journal::event_log::EventLog;
use crate::plan::feature::FeatureList;
use crate::project::workspace::Workspace;
use crate::util::time::UnixMillis;

const MAX_STORED_TRANSCRIPTS: usize = 100;
/// Older sessions are assumed to have ended, and their transcripts are not read again.
const MAX_FOLLOWED_TRANSCRIPTS: usize = 20;

/// Returns the transcript paths of the latest sessions, oldest first.
pub fn list_recent_transcripts(journal: &EventLog) -> Vec<&str> {
    let mut paths = Vec::new();
    for path in journal.iter().rev().filter_map(|event| event.transcript.as_deref()) {
        if !paths.contains(&path) && paths.len() < MAX_FOLLOWED_TRANSCRIPTS {
            paths.push(path);
        }
    }
    paths.reverse();
    paths
}

/// Attributes the new tokens in `transcripts` to the feature that was active, then updates the
/// active features from `list`, if given.
pub fn update_usage(
    workspace: &Workspace,
    transcripts: &[&str],
    list: Option<&FeatureList>,
) -> Result<UsageLog> {
    let document = workspace.local_store.usage_log();
    let stored = document.read_or_default()?;
    let mut updated = stored.clone();
    accumulate_usage(&mut updated, transcripts, list);
    if updated == stored {
        return Ok(updated);
    }

    // Another process may have updated the log first. If the write fails, `updated` is returned.
    let merge = |usage_log: &mut UsageLog| {
        if *usage_log == stored {
            usage_log.clone_from(&updated);
        } else {
            accumulate_usage(usage_log, transcripts, list);
        }
        usage_log.clone()
    };
    Ok(document.update(merge).unwrap_or(updated))
}

fn accumulate_usage(usage_log: &mut UsageLog, transcripts: &[&str], list: Option<&FeatureList>) {
    for path in transcripts {
        let new_tokens = read_new_tokens(usage_log, path);
        let active_id = usage_log.active_feature_id().cloned().filter(|_| new_tokens.total() > 0);
        if let Some(usage) = active_id.and_then(|id| usage_log.features.get_mut(&id)) {
            usage.tokens = Some(usage.tokens.unwrap_or_default().saturating_add(new_tokens));
        }
    }
    usage_log
        .transcripts
        .drain(..usage_log.transcripts.len().saturating_sub(MAX_STORED_TRANSCRIPTS));

    if let Some(list) = list {
        sync_feature_timers(usage_log, list);
    }
}

fn read_new_tokens(usage_log: &mut UsageLog, path: &str) -> TokenUsage {
    let existing_index =
        usage_log.transcripts.iter().position(|transcript| transcript.path == path);
    let index = existing_index.unwrap_or_else(|| {
        usage_log
            .transcripts
            .push(SessionTranscript { path: path.to_owned(), ..SessionTranscript::default() });
        usage_log.transcripts.len() - 1
    });

    let transcript = &mut usage_log.transcripts[index];
    let previous_tokens = transcript.tokens().unwrap_or_default();
    update_transcript(transcript);
    transcript.tokens().unwrap_or_default().zip_with(previous_tokens, u64::saturating_sub)
}

/// Starts and stops each feature's timer according to its state in `list`.
pub fn sync_feature_timers(usage_log: &mut UsageLog, list: &FeatureList) {
    // Agent loops reuse ids, so another plan's usage is discarded.
    if !usage_log.plan.matches(list) {
        usage_log.features.clear();
    }

    let now = UnixMillis::now();
    let active_ids: Vec<&String> =
        list.iter().filter(|feature| feature.is_in_progress()).map(|feature| &feature.id).collect();
    for id in &active_ids {
        usage_log.features.entry((*id).clone()).or_default();
    }
    for (id, usage) in &mut usage_log.features {
        usage.set_active(active_ids.contains(&id), now);
    }
    if !usage_log.features.is_empty() {
        usage_log.plan = list.to_plan_ref();
    }
}

/// Applies `change` to the usage of the feature `id`, if it has any.
pub fn update_feature_usage(
    workspace: &Workspace,
    id: &str,
    change: impl FnOnce(&mut FeatureUsage),
) -> Result<()> {
    workspace
        .local_store
        .usage_log()
        .update(|usage_log| usage_log.features.get_mut(id).map(change))
        .map(drop)
}

/// Makes the limits of the feature `id` count from its current usage.
pub fn reset_limit_baseline(workspace: &Workspace, id: &str) -> Result<()> {
    update_feature_usage(workspace, id, |usage| {
        (usage.limit_baseline, usage.blocked_at) = (usage.totals_at(UnixMillis::now()), None)
    })
}

/// Increments the failed `verify` count of the feature `id`.
pub fn record_failed_attempt(workspace: &Workspace, list: &FeatureList, id: &str) -> Result<()> {
    workspace.local_store.usage_log().update(|usage_log| {
        sync_feature_timers(usage_log, list);
        usage_log.plan = list.to_plan_ref();
        let usage = usage_log.features.entry(id.to_owned()).or_default();
        usage.attempts = usage.attempts.saturating_add(1);
    })
}

/// Records that the features `ids` changed state in this worktree. `list` is the updated list.
pub fn record_state_changes(workspace: &Workspace, list: &FeatureList, ids: &[&str]) -> Result<()> {
    workspace.local_store.usage_log().update(|usage_log| {
        sync_feature_timers(usage_log, list);
        usage_log.plan = list.to_plan_ref();
        for id in ids {
            usage_log.features.entry((*id).to_owned()).or_default().state_changed_at =
                Some(UnixMillis::now());
        }
    })
}
