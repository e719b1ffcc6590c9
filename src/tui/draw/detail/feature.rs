//! The feature detail: its claimed, verified and approval state, its criteria and its commits.

use super::agents::format_feature_cost;
use super::builder::{DetailBuilder, format_bullets, format_commit_line};
use super::evaluation::append_evaluation_detail;
use super::proof::{append_proof_summary, append_proof_tests};
use crate::audit::review::{find_earlier_criteria, list_paths_changed_since_stamp};
use crate::checks::definition::CheckOrigin;
use crate::plan::feature::Feature;
use crate::proof::attribution::feature_commits::AttributedCommit;
use crate::tui::state::AppState;
use crate::tui::style::text::{StyledLine, styled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::board::get_feature_icons;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::util::text;
use crate::util::time::Clock;
use crate::workflow::board::{Board, FeatureStatus, VerificationState};

/// Appends the detail of the feature `id`. Returns `None` if it is not on the board.
pub fn append_feature_detail(
    builder: &mut DetailBuilder,
    state: &AppState,
    view: &ProjectView,
    id: &str,
) -> Option<()> {
    let board = view.report.board.as_ref()?;
    let (feature, status) = board.get(board.find_index(id)?)?;

    builder.push_line(
        styled(StyleRole::Code, format!("{id} ")).with_span(StyleRole::Strong, feature.title()),
    );
    builder.push_lines(feature.group.iter().map(|group| styled(StyleRole::Dim, group)));
    builder.push_lines(
        status.attention_reason.iter().map(|reason| styled(StyleRole::Warn, reason.to_string())),
    );
    builder.push_blank_line();

    append_status_fields(builder, feature, status, &view.snapshot.clock);
    if status.is_inherited {
        builder.push_line(styled(StyleRole::Dim, "It was done before supervision began."));
    }
    if let Some(reason) = &feature.blocker {
        builder.push_field("blocker", reason);
    }

    if let Some(claim) = &status.worktree_claim {
        builder.push_field("taken", claim.to_string());
    }
    if let Some(cost) = status.usage.and_then(format_feature_cost) {
        builder.push_field("cost", cost);
    }

    let alerts = view.report.alerts_for_feature(status);
    builder.push_section(
        "Alerts",
        alerts
            .map(|alert| with_prefix(StyleRole::Fail, format!("✗ {} ", alert.kind), &alert.detail)),
    );

    append_proof_summary(builder, status);

    // The first line of the criteria is the title, which is already shown above.
    let title = if status.is_plan_stamped { "Criteria, under the plan stamp" } else { "Criteria" };
    let criteria = feature.criteria.lines().skip(1);
    builder.push_section(title, criteria.map(|(kind, line)| format_criterion(feature, kind, line)));

    let target = ItemTarget::Feature(id.to_owned());
    if view.find_evaluation(&target).is_some() {
        builder.push_blank_line();
        append_evaluation_detail(builder, view, &target);
    }
    builder.push_section("Also said", format_bullets(&feature.remarks));
    append_proof_tests(builder, status);
    append_feature_commits(builder, view, board, feature, status);
    builder.push_section("Notes", format_bullets(&feature.notes));

    if status.result.is_some() {
        builder.push_blank_line();
    }
    builder.push_output(state, status.is_running, status.result.as_deref());
    Some(())
}

/// Formats one `line` of the criteria of `feature`, prefixed according to its `kind`.
fn format_criterion(feature: &Feature, kind: &str, line: &str) -> StyledLine {
    let prefix = match (kind, feature.subtasks.iter().find(|subtask| subtask.step == line)) {
        ("step", Some(subtask)) if subtask.is_done => "ticked ",
        ("step", Some(_)) => "open   ",
        ("verify", _) => "verify ",
        ("spec", _) => "spec   ",
        _ => "• ",
    };
    with_prefix(StyleRole::Dim, prefix, line)
}

/// Appends the agent's claim next to the verified result and approval, so that a mismatch shows.
fn append_status_fields(
    builder: &mut DetailBuilder,
    feature: &Feature,
    status: &FeatureStatus,
    clock: &Clock,
) {
    let evidence = match &feature.evidence[..] {
        [] => "no evidence".to_owned(),
        evidence => format!("\"{}\"", text::truncate_chars(&evidence.join("; "), 600)),
    };

    let mut result = match (&status.result, &status.check) {
        (Some(result), _) => {
            format!(
                "`{}`: {}, {}",
                result.command,
                result.detail,
                clock.format_short(result.timestamp)
            )
        }
        (None, Some(check)) => format!("`{}` has not run", check.to_display_string()),
        (None, None) => match status.proof.as_ref().and_then(|proof| proof.result.as_ref()) {
            Some(run) if status.verification != VerificationState::None => {
                format!("by its tests, {}", clock.format_short(run.timestamp))
            }
            Some(_) => "its tests do not count until you confirm them".to_owned(),
            None if status.has_tests() => "its tests have not run in the work tree".to_owned(),
            None => "no command and no test; a person walks the steps".to_owned(),
        },
    };
    if status.command_origin == Some(CheckOrigin::Default) {
        result += " (the default command: a weaker proof)";
    }

    let stamp_summary = match status.record.as_ref().map(|record| &record.stamp) {
        Some(stamp) => {
            format!("{}, {} {}", stamp.signer, clock.format_short(stamp.timestamp), stamp.note)
        }
        None => "no stamp".to_owned(),
    };

    let fields = [
        ("claimed", status.state.into_str(), evidence),
        ("verified", status.verification.into_str(), result),
        ("approval", status.approval.into_str(), stamp_summary),
    ];
    for ((name, state_label, description), (role, glyph)) in
        fields.into_iter().zip(get_feature_icons(status))
    {
        let line = styled(StyleRole::Dim, format!("{name:<9}"))
            .with_span(role, format!("{glyph} {state_label}"))
            .with_span(StyleRole::Text, format!("  {description}"));
        builder.push_line(StyledLine { hanging_indent: 11, ..line });
    }
}

fn append_feature_commits(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    board: &Board,
    feature: &Feature,
    status: &FeatureStatus,
) {
    let Some(history) = view.snapshot.history.as_ready() else { return };
    if let Some(previous_feature) = find_earlier_criteria(history, board, feature) {
        let removed = subtract_criteria(previous_feature, feature)
            .map(|line| with_prefix(StyleRole::Fail, "- ", line));
        let added = subtract_criteria(feature, previous_feature)
            .map(|line| with_prefix(StyleRole::Pass, "+ ", line));
        builder.push_section("How they changed", removed.chain(added));
    }

    let Some(feature_commits) = &status.feature_commits else { return };
    let format_attributed_commit = |attributed: &std::sync::Arc<AttributedCommit>| {
        attributed
            .commit
            .as_deref()
            .map_or_else(|| styled(StyleRole::Warn, "uncommitted work"), format_commit_line)
    };
    builder.push_section(
        "Its commits",
        feature_commits.exclusive.iter().map(format_attributed_commit),
    );
    let shared_title =
        format!("Shared with {}", text::join_truncated(&feature_commits.shared_with, 5));
    builder
        .push_section(&shared_title, feature_commits.shared.iter().map(format_attributed_commit));

    if let Some(record) = &status.record {
        let changed_paths =
            list_paths_changed_since_stamp(history, &view.snapshot.state, feature_commits, record);
        builder
            .push_section("Its files that changed since the stamp", format_bullets(&changed_paths));
    }
}

fn subtract_criteria<'a>(
    feature: &'a Feature,
    other: &'a Feature,
) -> impl Iterator<Item = &'a str> {
    let is_unique =
        |line: &(&str, &str)| other.criteria.lines().all(|other_line| other_line != *line);
    feature.criteria.lines().filter(is_unique).map(|(_, line)| line)
}
