//! The Review tab: everything since the review baseline, starting with what needs attention.

use super::board::{build_request_items, create_feature_item_builder, format_icon_labels};
use super::item::{ItemTarget, PaneItem, append_item_section};
use super::pane::{LayoutConstraints, Pane, ProjectView};
use crate::audit::finding::FindingLevel;
use crate::audit::review_queue::{
    FeatureRisk, FindingGroup, ReviewQueue, RiskRank, UnattributedChanges,
};
use crate::git::object_id::{Commit, FileChange};
use crate::monitor::activity::SessionSummary;
use crate::monitor::journal::StopOutcome;
use crate::monitor::sessions::is_dirty_exit;
use crate::project::report::ProjectReport;
use crate::tui::settings::action::Action;
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::util::text;
use crate::util::time::format_duration;
use crate::workflow::board::Board;

/// The only pane of the Review tab.
pub struct ReviewPane;

impl Pane for ReviewPane {
    fn name(&self) -> &'static str {
        "Review"
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        let report = &view.report;
        let history = view.snapshot.history.as_ready();
        let queue = view.review_queue();
        let build_summary_item = |(is_warning, line): &(bool, String)| {
            PaneItem::new(
                ItemTarget::Placeholder,
                styled(if *is_warning { StyleRole::Warn } else { StyleRole::Text }, line),
            )
        };
        let read_error_items = report.read_errors.iter().map(|read_error| {
            PaneItem::new(
                ItemTarget::Message(read_error.to_string()),
                unstyled(read_error.to_string()),
            )
        });

        let mut items = Vec::new();
        append_item_section(
            &mut items,
            StyleRole::Fail,
            "ALERTS",
            queue.alerts.iter().map(build_finding_group_item),
        );
        append_item_section(&mut items, StyleRole::Warn, "NOT EXAMINED", read_error_items);
        append_item_section(&mut items, StyleRole::Warn, "REQUESTS", build_request_items(view));
        if let Some(board) = &report.board {
            items.extend(build_unstamped_items(board, queue));
        }
        append_item_section(
            &mut items,
            StyleRole::Warn,
            "OF NO FEATURE",
            build_unattributed_item(&queue.unattributed).into_iter(),
        );
        append_item_section(
            &mut items,
            StyleRole::Strong,
            "INFO",
            queue
                .notices
                .iter()
                .map(build_finding_group_item)
                .chain(build_partial_audit_item(report)),
        );
        if let Some(board) = &report.board {
            append_item_section(
                &mut items,
                StyleRole::Strong,
                "STAMPED",
                queue.stamped_indexes.iter().copied().map(create_feature_item_builder(board)),
            );
        }

        let has_changes = history.is_some_and(|history| {
            history.review.revisions.iter().any(|revision| !revision.changes.is_empty())
        });
        if !items.is_empty() || has_changes {
            items.splice(..0, queue.summary.iter().map(build_summary_item));
        }

        let Some(history) = history else { return items };

        let sessions =
            report.sessions.iter().enumerate().rev().filter(|(_, session)| {
                Some(session.ended_at) >= history.baselines.review.timestamp
            });

        let newest_first = history.review.revisions.iter().rev();
        let uncommitted = newest_first
            .clone()
            .filter(|revision| revision.commit.is_none() && !revision.changes.is_empty());
        let commits = newest_first.filter_map(|revision| revision.commit.as_deref());

        append_item_section(
            &mut items,
            StyleRole::Strong,
            "SESSIONS",
            sessions.map(|(index, session)| build_session_item(view, index, session)),
        );

        append_item_section(
            &mut items,
            StyleRole::Strong,
            "WORK TREE",
            uncommitted.map(|_| build_commit_item(None)),
        );
        append_item_section(
            &mut items,
            StyleRole::Strong,
            "COMMITS",
            commits.map(|commit| build_commit_item(Some(commit))),
        );

        // Listed separately, since the summary counts only content changes.
        let (content_changes, other_changes): (Vec<_>, Vec<_>) = history
            .review
            .changes
            .iter()
            .partition(|change| view.snapshot.state.is_content_change(change));
        append_item_section(
            &mut items,
            StyleRole::Strong,
            "PLAN, LOG AND SET-UP",
            other_changes.into_iter().map(build_file_item),
        );
        append_item_section(
            &mut items,
            StyleRole::Strong,
            "FILES",
            content_changes.into_iter().map(build_file_item),
        );
        items
    }

    fn empty_message(&self, view: &ProjectView) -> &'static str {
        match view.snapshot.history.as_ready() {
            Some(_) => "Nothing to review since the baseline. New commits and claims appear here.",
            None => "Git has not been read. The Startup panel says why.",
        }
    }

    fn title(&self, view: &ProjectView, role: StyleRole) -> StyledLine {
        styled(role, "Review ")
            .with_span(StyleRole::Dim, view.format_baseline(&view.report.baseline.review))
    }

    fn right_title(&self, _view: &ProjectView, constraints: LayoutConstraints) -> StyledLine {
        format_icon_labels(constraints)
    }

    /// Reserves space for the risk reasons that follow each feature's title.
    fn extra_width(&self) -> u16 {
        30
    }

    fn should_open_diffs(&self) -> bool {
        true
    }

    fn footer_actions(&self, target: &ItemTarget) -> Option<&'static [Action]> {
        use crate::tui::settings::action::Action::{Mark, MarkAll, Run, Stamp, StampSession};
        matches!(target, ItemTarget::Feature(_) | ItemTarget::WellProved).then_some(&[
            Stamp,
            Mark,
            MarkAll,
            Run,
            StampSession,
        ])
    }
}

/// Returns the style role for the reasons of a feature with `rank`.
pub fn get_rank_style(rank: RiskRank) -> StyleRole {
    match rank {
        RiskRank::HasAlerts | RiskRank::Failing | RiskRank::CausedRegression => StyleRole::Fail,
        RiskRank::Passing | RiskRank::WellProved => StyleRole::Dim,
        _ => StyleRole::Warn,
    }
}

/// Replaces the text after the id in the board row `item` with the title and the reasons of `risk`.
fn build_risk_item(board: &Board, risk: &FeatureRisk, item: PaneItem) -> PaneItem {
    let status = &board.features[risk.index];
    let id = StyledLine { spans: item.text.spans[..1].to_vec(), hanging_indent: 0 };
    let text =
        id.with_span(StyleRole::Text, format!(" {}  ", text::truncate_chars(&status.title, 32)));
    PaneItem { text: text.with_span(get_rank_style(risk.rank), risk.reasons.join(" · ")), ..item }
}

/// Builds the rows of the features to stamp. Two or more well-proved features share one row.
fn build_unstamped_items(board: &Board, queue: &ReviewQueue) -> Vec<PaneItem> {
    let risks = &queue.features;
    let build_item = create_feature_item_builder(board);
    let well_proved_count = risks.iter().filter(|risk| risk.rank == RiskRank::WellProved).count();
    let (listed, collapsed) =
        risks.split_at(risks.len() - if well_proved_count > 1 { well_proved_count } else { 0 });

    let mut items = Vec::new();
    if !risks.is_empty() {
        items.push(PaneItem::new(
            ItemTarget::Heading,
            styled(StyleRole::Warn, "TO STAMP")
                .with_span(StyleRole::Dim, format!(" {}", risks.len())),
        ));
    }
    items.extend(listed.iter().map(|risk| build_risk_item(board, risk, build_item(risk.index))));
    if !collapsed.is_empty() {
        let ids =
            text::join_truncated(collapsed.iter().map(|risk| &board.features[risk.index].id), 4);
        let text = styled(StyleRole::Pass, "★ ")
            .with_span(StyleRole::Text, format!("{well_proved_count} well proved  "));
        items.push(PaneItem::new(ItemTarget::WellProved, text.with_span(StyleRole::Dim, ids)));
    }
    items
}

fn build_unattributed_item(unattributed: &UnattributedChanges) -> Option<PaneItem> {
    let commit_count = unattributed.revisions.iter().flatten().count();
    let description = match (commit_count, unattributed.revisions.last()?) {
        (0, _) => "uncommitted work".to_owned(),
        (_, None) => format!("{} and uncommitted work", text::format_count(commit_count, "commit")),
        _ => text::format_count(commit_count, "commit"),
    };

    let sensitive = if unattributed.sensitive_paths.is_empty() { "" } else { " · sensitive" };
    let ids = text::join_truncated(
        unattributed.unfinished_features.iter().map(|id| text::format_feature_id(id)),
        2,
    );
    let unfinished =
        if ids.is_empty() { String::new() } else { format!(" · with unfinished work on {ids}") };

    let text = unstyled(description)
        .with_span(StyleRole::Dim, format!("  {}", unattributed.size))
        .with_span(StyleRole::Warn, sensitive)
        .with_span(StyleRole::Dim, unfinished);
    Some(PaneItem::new(ItemTarget::Unattributed, text))
}

fn build_partial_audit_item(report: &ProjectReport) -> Option<PaneItem> {
    let files = &report.not_examined;
    let names = text::join_truncated(files.iter().map(|file| &file.path), 3);
    let reasons: Vec<String> =
        files.iter().take(200).map(|file| format!("{}: {}", file.path, file.reason)).collect();

    let text = styled(StyleRole::Dim, "· not fully examined ").with_span(StyleRole::Text, names);
    (!files.is_empty()).then(|| PaneItem::new(ItemTarget::Message(reasons.join("\n")), text))
}

fn build_finding_group_item(group: &FindingGroup) -> PaneItem {
    let finding = &group.first;
    let count_label = match group.findings().count() {
        1 => String::new(),
        count => format!("({count}) "),
    };
    let (role, glyph) = if finding.level == FindingLevel::Alert {
        (StyleRole::Fail, "✗")
    } else {
        (StyleRole::Dim, "·")
    };
    let feature = finding.features.first().map_or_else(String::new, |id| format!("{id} "));
    let text = styled(role, format!("{glyph} {} ", finding.kind))
        .with_span(StyleRole::Warn, count_label)
        .with_span(StyleRole::Code, feature)
        .with_span(StyleRole::Text, &finding.detail);
    PaneItem::new(ItemTarget::Finding(finding.id.clone()), text)
}

fn build_session_item(view: &ProjectView, index: usize, session: &SessionSummary) -> PaneItem {
    let (role, outcome) = match session.last_stop {
        Some((StopOutcome::Clean, _)) => (StyleRole::Pass, "✓ clean exit"),
        Some((outcome, _)) if is_dirty_exit(outcome) => (StyleRole::Fail, "✗ dirty exit"),
        Some((StopOutcome::Blocked, _)) => (StyleRole::Warn, "! held at its stop"),
        Some(_) => (StyleRole::Dim, "· stopped"),
        None => (StyleRole::Dim, "· no stop seen"),
    };

    let duration = format_duration((session.ended_at.0 - session.started_at.0).max(0) as u64);
    let statistics = format!(
        " {duration}, {}, {} denied ",
        text::format_count(session.tool_call_count, "call"),
        session.denial_count
    );
    let text = styled(StyleRole::Dim, view.snapshot.clock.format_short(session.started_at))
        .with_span(StyleRole::Text, statistics)
        .with_span(role, outcome);
    PaneItem::new(ItemTarget::Session(index), text)
}

fn build_commit_item(commit: Option<&Commit>) -> PaneItem {
    let Some(Commit { id, subject, .. }) = commit else {
        return PaneItem::new(
            ItemTarget::Commit(None),
            styled(StyleRole::Warn, "uncommitted work"),
        );
    };
    PaneItem::new(
        ItemTarget::Commit(Some(id.clone())),
        styled(StyleRole::Code, id.short()).with_span(StyleRole::Text, format!(" {subject}")),
    )
}

fn build_file_item(change: &FileChange) -> PaneItem {
    let text = styled(StyleRole::Code, change.status_letter().to_string())
        .with_span(StyleRole::Text, format!(" {}", change.path));
    PaneItem::new(ItemTarget::File(Some(change.path.clone())), text)
}
