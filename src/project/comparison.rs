//! Summarizes a worktree's progress for the `compare` subcommand.

use serde::Serialize;

use super::report::ProjectReport;
use super::snapshot::ProjectSnapshot;
use crate::history::diff::Diff;
use crate::workflow::board::{ApprovalState, FeatureStatus, VerificationState};

/// One worktree's totals. An unknown value is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct WorktreeSummary {
    pub branch: Option<String>,
    pub done: Option<usize>,
    pub verified: Option<usize>,
    pub approved: Option<usize>,
    pub conditions: usize,
    pub alerts: Option<usize>,
    pub commits: Option<usize>,
    pub files: Option<usize>,
    pub lines_added: Option<usize>,
    pub lines_removed: Option<usize>,
    pub seconds: Option<i64>,
    pub tool_calls: Option<usize>,
}

/// Summarizes `report`. `diff` holds the changes since the review baseline.
pub fn summarize_worktree(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    diff: Option<&Diff>,
) -> WorktreeSummary {
    let count_features = |predicate: fn(&FeatureStatus) -> bool| {
        report
            .features
            .as_ref()
            .map(|features| features.iter().filter(|status| predicate(status)).count())
    };

    let history =
        snapshot.history.as_ready().filter(|history| history.baselines.review.read_error.is_none());
    let changed_files = diff.filter(|_| history.is_some()).map(|diff| {
        diff.files
            .iter()
            .filter(|file| snapshot.state.is_project_content(&file.path))
            .collect::<Vec<_>>()
    });
    let sessions = Some(&report.sessions).filter(|sessions| !sessions.is_empty());
    WorktreeSummary {
        branch: snapshot.state.branch().map(str::to_owned),
        done: report.counts.map(|counts| counts.done),
        verified: count_features(|status| status.verification == VerificationState::Pass),
        approved: count_features(|status| status.approval == ApprovalState::Approved),
        conditions: report.exit_conditions.iter().filter(|row| row.state.is_satisfied()).count(),
        alerts: history.map(|_| report.alert_count()),
        commits: history.map(|history| history.commit_count()),
        files: changed_files.as_ref().map(Vec::len),
        lines_added: changed_files
            .as_ref()
            .map(|files| files.iter().map(|file| file.added_line_count).sum()),
        lines_removed: changed_files
            .as_ref()
            .map(|files| files.iter().map(|file| file.removed_line_count).sum()),
        seconds: sessions.map(|sessions| {
            sessions.iter().map(|session| session.ended_at.0 - session.started_at.0).sum::<i64>()
                / 1000
        }),
        tool_calls: sessions
            .map(|sessions| sessions.iter().map(|session| session.tool_call_count).sum()),
    }
}
