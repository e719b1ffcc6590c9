//! Summarizes a review in five lines.

use super::risk::RiskAssessor;
use super::{ReviewQueue, RiskRank};
use crate::history::baseline::BaselineSource;
use crate::project::report::ProjectReport;
use crate::project::snapshot::ProjectSnapshot;
use crate::util::text;
use crate::workflow::board::{ApprovalState, FeatureStatus};
use crate::workflow::conditions::condition::format_satisfied_ratio;

/// Returns the summary lines, each with whether it reports a problem.
pub fn build_review_summary(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    queue: &ReviewQueue,
    assessor: &RiskAssessor,
) -> Vec<(bool, String)> {
    vec![
        summarize_changes(snapshot, report, assessor),
        summarize_alerts(snapshot, report, queue),
        summarize_features(report, queue),
        summarize_exit_conditions(report),
        summarize_remaining_items(report, queue),
    ]
}

fn summarize_changes(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    assessor: &RiskAssessor,
) -> (bool, String) {
    let Some(history) =
        snapshot.history.as_ready().filter(|history| history.baselines.review.read_error.is_none())
    else {
        return (true, "What has changed is not known.".to_owned());
    };

    let revisions = history.review.revisions.iter();
    let size =
        assessor.compute_size(revisions.flat_map(|revision| {
            revision.changes.iter().map(|change| (revision.commit_id(), change))
        }));
    let sessions = report
        .sessions
        .iter()
        .filter(|session| Some(session.ended_at) >= history.baselines.review.timestamp)
        .count();
    let during = if sessions > 0 {
        format!(" in {}", text::format_count(sessions, "session"))
    } else {
        String::new()
    };
    (false, format!("{}{during}: {size}.", text::format_count(history.commit_count(), "commit")))
}

fn summarize_alerts(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    queue: &ReviewQueue,
) -> (bool, String) {
    // Health issues count as alerts, as in the header.
    let health_kinds = report.distinct_health_issues().map(|issue| issue.kind.to_string());
    let alert_kinds = queue.alerts.iter().map(|group| group.first.kind.name.to_owned());
    let mut kinds: Vec<String> = alert_kinds.chain(health_kinds).collect();
    kinds.dedup();

    let is_complete = snapshot.history.as_ready().is_some() && report.read_errors.is_empty();
    match report.total_alert_count() {
        0 if is_complete => (false, "No alerts.".to_owned()),
        0 => (true, "No alerts so far, but not everything was read.".to_owned()),
        count => (
            true,
            format!("{}: {}.", text::format_count(count, "alert"), text::join_truncated(kinds, 4)),
        ),
    }
}

fn summarize_features(report: &ProjectReport, queue: &ReviewQueue) -> (bool, String) {
    const GROUPS: [(RiskRank, &str); 5] = [
        (RiskRank::HasAlerts, "with alerts"),
        (RiskRank::Failing, "failing or hollow"),
        (RiskRank::CausedRegression, "that broke another"),
        (RiskRank::Unproved, "unproved"),
        (RiskRank::WellProved, "well proved"),
    ];
    let Some(features) = &report.features else {
        return (true, "The features are not known.".to_owned());
    };

    let counted = GROUPS.map(|(rank, label)| {
        (queue.features.iter().filter(|feature| feature.rank == rank).count(), label)
    });
    let waiting = format!("{} to stamp", text::format_count(queue.features.len(), "feature"));
    let is_left_out =
        |feature: &&FeatureStatus| feature.is_inherited && feature.approval == ApprovalState::None;
    let left_out = features.iter().filter(is_left_out).count();
    if queue.features.is_empty()
        && left_out > 0
        && report.baseline.review.source == BaselineSource::Init
    {
        return (false, format!("{waiting}; {left_out} done before `init`, on the Board."));
    }

    let has_problem =
        queue.features.first().is_some_and(|feature| feature.rank <= RiskRank::Unproved);
    (
        has_problem,
        format_nonzero_counts(&counted)
            .map_or(format!("{waiting}."), |joined| format!("{waiting}: {joined}.")),
    )
}

fn summarize_exit_conditions(report: &ProjectReport) -> (bool, String) {
    let open = report.exit_conditions.iter().filter(|condition| !condition.state.is_satisfied());
    match text::join_truncated(
        open.map(|condition| format!("{} {}", condition.id, condition.state)),
        5,
    ) {
        none if none.is_empty() => (false, "The five exit conditions hold.".to_owned()),
        unmet => (
            true,
            format!("Clean exit {}: {unmet}.", format_satisfied_ratio(&report.exit_conditions)),
        ),
    }
}

fn summarize_remaining_items(report: &ProjectReport, queue: &ReviewQueue) -> (bool, String) {
    let counted = [
        (report.requests.len(), "waiting for your word"),
        (report.plans.iter().map(|plan| plan.unstamped_count).sum(), "to stamp in other plans"),
        (report.counts.map_or(0, |counts| counts.blocked), "blocked"),
        (
            queue.unattributed.size.file_count,
            if queue.unattributed.size.file_count == 1 {
                "file of no feature"
            } else {
                "files of no feature"
            },
        ),
        (report.not_examined.len() + report.read_errors.len(), "not fully examined"),
    ];
    let message = format_nonzero_counts(&counted)
        .map_or("Nothing else waits.".to_owned(), |joined| format!("Also: {joined}."));
    (!report.requests.is_empty(), message)
}

/// Joins the nonzero counts with their labels, or returns `None` if all are zero.
fn format_nonzero_counts(counted: &[(usize, &str)]) -> Option<String> {
    let present = counted.iter().filter(|(count, _)| *count > 0);
    present
        .map(|(count, label)| format!("{count} {label}"))
        .reduce(|joined, item| format!("{joined}, {item}"))
}
