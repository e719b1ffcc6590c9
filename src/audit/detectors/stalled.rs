//! Detects consecutive sessions that finish no feature.

use std::collections::HashSet;

use crate::audit::analysis::plan_revision::PlanRevisionKind;
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::history::baseline::BaselineSource;
use crate::history::revision::Revision;
use crate::monitor::sessions::{SessionAttempt, list_session_attempts};
use crate::plan::feature::FeatureState;
use crate::util::digest::Digest;
use crate::util::text;
use crate::util::time::UnixMillis;

const KIND: FindingKind = FindingKind::alert("stalled");
const MIN_STALLED_SESSIONS: usize = 3;

struct SessionOutcome<'a> {
    name: String,
    has_finished_feature: bool,
    last_revision: Option<&'a Revision>,
}

/// Reports `stalled` findings.
pub struct StalledDetector;

impl Detector for StalledDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        if context.history.revisions.is_empty() {
            return Vec::new();
        }
        let sessions = derive_sessions_from_journal(context)
            .unwrap_or_else(|| derive_sessions_from_log(context));
        let has_open_work = context.board.is_some_and(|board| {
            board.counts.todo + board.counts.active + board.counts.blocked > 0
        });

        let mut findings = Vec::new();
        let mut runs =
            sessions.chunk_by(|a, b| a.has_finished_feature == b.has_finished_feature).peekable();

        while let Some(run) = runs.next() {
            // Once everything is done, there is nothing left to finish.
            let had_work = has_open_work || runs.peek().is_some();

            if !run[0].has_finished_feature && run.len() >= MIN_STALLED_SESSIONS && had_work {
                let detail = format!(
                    "{} sessions in a row finished nothing, from {}",
                    run.len(),
                    run[0].name
                );

                findings.push(FindingBuilder::new(
                    KIND,
                    run.iter().rev().find_map(|session| session.last_revision),
                    detail,
                ));
            }
        }

        findings
    }
}

/// Returns the sessions in the journal, or `None` if no hook recorded a session start.
fn derive_sessions_from_journal<'a>(context: &AuditContext<'a>) -> Option<Vec<SessionOutcome<'a>>> {
    // The agent controls commit times, so only a baseline set by the reviewer excludes sessions.
    let since = match context.baseline.source {
        BaselineSource::Stamp(..) | BaselineSource::Explicit(_) => context.baseline.timestamp?,
        _ => UnixMillis::default(),
    };
    context.sessions.iter().find(|session| {
        session.started_at >= since && session.done_at_start != Digest::default()
    })?;

    let find_revision =
        |commit| context.revisions().nth(context.commit_index(Some(commit))?.checked_sub(1)?);
    let session = |attempt: &SessionAttempt<'a>| SessionOutcome {
        name: text::truncate_chars(attempt.session_id, 8),
        has_finished_feature: attempt.has_finished_feature,
        last_revision: attempt.end_commit.and_then(find_revision),
    };
    Some(
        list_session_attempts(context.state, context.sessions, since).iter().map(session).collect(),
    )
}

/// Returns one session for each commit that adds a log entry.
fn derive_sessions_from_log<'a>(context: &AuditContext<'a>) -> Vec<SessionOutcome<'a>> {
    let productive = context.plan_revisions.iter().filter(|revision| {
        revision.kind == PlanRevisionKind::Created
            || revision.feature_diff.new_in_state(FeatureState::Done).next().is_some()
    });
    let productive: HashSet<_> = productive.map(|revision| revision.revision.commit_id()).collect();

    let mut sessions = Vec::new();
    let mut has_finished = false;
    for revision in context.revisions() {
        has_finished |= productive.contains(&revision.commit_id());
        if let Some(entry) = revision.log_headings.last() {
            sessions.push(SessionOutcome {
                name: text::truncate_chars(entry, 40),
                has_finished_feature: std::mem::take(&mut has_finished),
                last_revision: Some(revision),
            });
        }
    }
    sessions
}
