//! The details that are based on commit history: findings, sessions, files and log entries.

use super::builder::{DetailBuilder, format_bullets, format_commit_line};
use crate::audit::finding::{Finding, FindingLevel};
use crate::audit::review_queue::{FeatureRisk, FindingGroup, RiskRank};
use crate::git::object_id::ObjectId;
use crate::history::revision::Revision;
use crate::monitor::activity::build_session_feed;
use crate::tui::style::markdown::render_markdown;
use crate::tui::style::text::{styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::cockpit::format_activity_line;
use crate::tui::tabs::log::iter_logs;
use crate::tui::tabs::pane::ProjectView;

/// Iterates over the revisions under review. The iterator is empty while the history is loading.
fn iter_review_revisions(view: &ProjectView) -> impl Iterator<Item = &Revision> {
    let history = view.snapshot.history.as_ready();
    history.into_iter().flat_map(|history| &history.review.revisions).map(AsRef::as_ref)
}

/// Appends the finding `id` with its rationale, its hunk and the other findings of the same cause.
pub fn append_finding_group(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    id: &str,
) -> Option<()> {
    let FindingGroup { first, others } = view.find_finding_group(id)?;
    let role = if first.level == FindingLevel::Alert { StyleRole::Fail } else { StyleRole::Strong };

    builder.push_line(
        styled(role, format!("{}: {}", first.level, first.kind))
            .with_span(StyleRole::Dim, format!("  {id}")),
    );
    builder.push_line(unstyled(&first.detail));
    builder.push_lines(first.rationale.map(|rationale| styled(StyleRole::Dim, rationale)));

    let format_hunk_line = |line: &String| match line.chars().next() {
        Some('+') => styled(StyleRole::Pass, line),
        Some('-') => styled(StyleRole::Fail, line),
        _ => unstyled(line),
    };
    builder.push_section(
        &first.format_location().unwrap_or("The change".to_owned()),
        first.hunk.iter().map(format_hunk_line),
    );

    let format_other_finding = |finding: &Finding| {
        with_prefix(StyleRole::Dim, "• ", format!("{}: {}", finding.kind, finding.detail))
    };
    builder.push_section(
        "Of the same cause, and cleared with it",
        others.iter().map(format_other_finding),
    );
    Some(())
}

/// Appends the list of well-proved features. Returns `None` if there is no board.
pub fn append_well_proved_detail(builder: &mut DetailBuilder, view: &ProjectView) -> Option<()> {
    const MEANING: &str = "Their tests pass, and fail without their work. No alert names them, and \
        they are neither large nor in sensitive paths. Enter reads them in turn, and a stamp here \
        is on all.";
    let board = view.report.board.as_ref()?;

    builder.push_line(unstyled(MEANING));
    let format_feature = |risk: &FeatureRisk| {
        let status = &board.features[risk.index];
        with_prefix(StyleRole::Code, format!("{} ", status.id), &status.title)
            .with_span(StyleRole::Dim, format!("  {}", risk.size))
    };
    builder.push_section(
        "Features",
        view.review_queue()
            .features
            .iter()
            .filter(|risk| risk.rank == RiskRank::WellProved)
            .map(format_feature),
    );
    Some(())
}

/// Appends the size, sensitive paths and commits of the changes that belong to no feature.
pub fn append_unattributed_detail(builder: &mut DetailBuilder, view: &ProjectView) {
    let unattributed = &view.review_queue().unattributed;
    builder.push_line(unstyled(
        "No finished feature's diff shows these changes. A session stamp covers them.",
    ));
    builder.push_field("size", unattributed.size.to_string());
    builder.push_section("Sensitive", format_bullets(&unattributed.sensitive_paths));
    builder.push_commits(
        "Commits",
        iter_review_revisions(view)
            .filter(|revision| unattributed.revisions.contains(&revision.commit_id().cloned())),
    );
}

/// Appends the finding `id` with its commit, files and features. Returns `None` if it is gone.
pub fn append_finding_detail(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    id: &str,
) -> Option<()> {
    const ADVICE: &str =
        "Read its diff. A stamp on it acknowledges and clears it; a note tells the agent.";
    let finding = &view.find_finding_group(id)?.first;

    append_finding_group(builder, view, id)?;
    if let Some(commit) = &finding.commit {
        builder.push_commits(
            "Commit",
            iter_review_revisions(view).filter(|revision| revision.commit_id() == Some(commit)),
        );
    }
    builder.push_section("Files", format_bullets(&finding.paths));
    if !finding.features.is_empty() {
        builder.push_section("Features", [unstyled(finding.features.join(", "))]);
    }
    builder.push_section("What to do", [unstyled(ADVICE)]);
    Some(())
}

/// Appends the session at `index` with its commits and activity. Returns `None` if out of range.
pub fn append_session_detail(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    index: usize,
) -> Option<()> {
    let sessions = &view.report.sessions;
    let clock = &view.snapshot.clock;
    let session = sessions.get(index)?;
    let client = session.client.as_ref().map_or("", |client| &client.0);

    builder.push_field("session", format!("{} ({client})", session.id));
    builder.push_field(
        "time",
        format!(
            "{} to {}",
            clock.format_full(session.started_at),
            clock.format_full(session.ended_at)
        ),
    );
    if let Some((outcome, unmet)) = &session.last_stop {
        builder.push_field("stop", format!("{outcome} {}", unmet.join(", ")));
    }

    // Git timestamps have one-second resolution, so a commit is dated to the end of its second.
    let next_start = sessions.get(index + 1).map(|next| next.started_at);
    let is_in_session = |revision: &&Revision| {
        let committed_at = revision.commit.as_ref().map(|commit| commit.timestamp.add_millis(999));
        committed_at.is_some_and(|committed_at| {
            committed_at >= session.started_at
                && next_start.is_none_or(|next_start| committed_at < next_start)
        })
    };
    builder.push_commits("Commits", iter_review_revisions(view).filter(is_in_session));

    let events =
        build_session_feed(&view.snapshot, &view.snapshot.state.current_worktree, &session.id);
    let session_events = events.iter().filter(|event| {
        event.timestamp.add_millis(999) >= session.started_at && event.timestamp <= session.ended_at
    });
    builder.push_section(
        "What it did, newest first",
        session_events.map(|event| format_activity_line(view, event)),
    );
    Some(())
}

/// Appends the message and files of the commit `id`, or of the uncommitted changes if `None`.
pub fn append_commit_detail(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    id: Option<&ObjectId>,
) {
    let revision = iter_review_revisions(view).find(|revision| revision.commit_id() == id);
    // The activity feed also shows commits from before the baseline, which have no revision.
    let find_recent_commit = || {
        view.snapshot
            .history
            .as_ready()?
            .recent_commits
            .iter()
            .find(|commit| Some(&commit.id) == id)
    };

    match revision.and_then(|revision| revision.commit.as_deref()).or_else(find_recent_commit) {
        Some(commit) => {
            let time = view.snapshot.clock.format_full(commit.timestamp);
            builder.push_line(format_commit_line(commit));
            builder.push_line(styled(StyleRole::Dim, format!("{}, {time}", commit.author)));
            builder.push_section("Message", commit.body.lines().map(unstyled));
        }
        None if id.is_some() => {
            builder.push_line(styled(StyleRole::Unknown, "This commit was not read."))
        }
        None => builder.push_line(styled(StyleRole::Warn, "Uncommitted work")),
    }

    let changes = revision.iter().flat_map(|revision| revision.changes.iter());
    let files = changes.map(|change| {
        with_prefix(StyleRole::Code, format!("{} ", change.status_letter()), &change.path)
    });
    builder.push_section("Files", files);
}

/// Appends the commits that changed `path`.
pub fn append_file_detail(builder: &mut DetailBuilder, view: &ProjectView, path: Option<&String>) {
    let changes_path =
        |revision: &&Revision| revision.changes.iter().any(|change| Some(&change.path) == path);

    builder.push_line(styled(StyleRole::Strong, path.map_or("All changes", String::as_str)));
    builder.push_commits("Changed in", iter_review_revisions(view).filter(changes_path));
}

/// Appends entry `index` of the log at `path`, or the entire log if there is no such entry.
pub fn append_log_entry_detail(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    path: &str,
    index: Option<usize>,
) -> Option<()> {
    let log = iter_logs(view).find(|log| log.path == path)?;
    let Some(entry) = index.and_then(|index| log.entries.get(index)) else {
        builder.push_lines(render_markdown(&log.text));
        return Some(());
    };
    builder.push_line(styled(StyleRole::Strong, entry.heading.replace("**", "")));

    // An entry covers the commits since the previous entry.
    let revisions: Vec<&Revision> = iter_review_revisions(view).collect();
    let adds_entry = |revision: &&Revision| {
        revision.log_headings.contains(&entry.heading)
            || revision.decision_headings.contains(&entry.heading)
    };
    if let Some(last_index) = revisions.iter().rposition(adds_entry) {
        let previous_index =
            revisions[..last_index].iter().rposition(|revision| !revision.log_headings.is_empty());
        let first_index = previous_index.map_or(0, |previous_index| previous_index + 1);
        builder.push_commits("Commits", revisions[first_index..=last_index].iter().copied());
    }

    builder.push_blank_line();
    builder.push_lines(render_markdown(log.entry_body(entry)));
    Some(())
}
