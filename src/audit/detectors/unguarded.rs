//! Detects commits outside every session. It relies on commit times, so it is informational.

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::history::revision::Revision;
use crate::util::text;
use crate::util::time::UnixMillis;

const KIND: FindingKind = FindingKind::info("unguarded");

/// A commit's time is in whole seconds, and a long command can commit well after the session's last
/// event.
const START_TOLERANCE_MILLIS: i64 = 1000;
const END_TOLERANCE_MILLIS: i64 = 600_000;
/// A journal of this many events may have dropped its oldest.
const MAX_COMPLETE_JOURNAL_EVENTS: usize = 10_000;

/// Reports `unguarded` findings.
pub struct UnguardedDetector;

impl Detector for UnguardedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let state = context.state;
        let journal = &context.state.current_worktree.journal;
        let Some(setup) = &state.setup else { return Vec::new() };
        let known_from = journal
            .iter()
            .next()
            .filter(|_| journal.len() > MAX_COMPLETE_JOURNAL_EVENTS)
            .map_or(setup.timestamp, |event| event.timestamp);

        // Sorted by start time, each with the running maximum of the end times.
        let mut spans: Vec<(UnixMillis, UnixMillis)> = context
            .sessions
            .iter()
            .map(|session| {
                (
                    session.started_at.add_millis(-START_TOLERANCE_MILLIS),
                    session.ended_at.add_millis(END_TOLERANCE_MILLIS),
                )
            })
            .collect();
        spans.sort_unstable();
        for index in 1..spans.len() {
            spans[index].1 = spans[index].1.max(spans[index - 1].1);
        }

        let is_covered = |timestamp: UnixMillis| {
            spans[..spans.partition_point(|(start, _)| *start <= timestamp)]
                .last()
                .is_some_and(|(_, end)| timestamp <= *end)
        };
        let is_unguarded = |revision: &Revision| {
            revision.commit.as_ref().is_some_and(|commit| {
                commit.timestamp >= known_from.add_millis(-START_TOLERANCE_MILLIS)
                    && !is_covered(commit.timestamp)
            })
        };

        let has_work = |revision: &Revision| {
            revision.changes.iter().any(|change| state.is_content_change(change))
        };

        let revisions: Vec<&Revision> = context
            .revisions()
            .filter(|revision| is_unguarded(revision) && has_work(revision))
            .collect();
        let detail = format!(
            "{} made while no hook reported",
            text::format_count(revisions.len(), "commit")
        );
        revisions
            .last()
            .map(|last| FindingBuilder::new(KIND, Some(last), detail))
            .into_iter()
            .collect()
    }
}
