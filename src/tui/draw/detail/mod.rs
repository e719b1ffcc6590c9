//! Builds the detail view of a list item. An `append_*` function returns `None` if its subject no
//! longer exists in the project.

mod agents;
mod builder;
pub mod diff_sidebar;
mod evaluation;
mod feature;
mod history;
mod proof;

use self::agents::append_agents_detail;
use self::builder::{DetailBuilder, format_bullets};
use self::evaluation::append_evaluation_detail;
use self::feature::append_feature_detail;
use self::history::{
    append_commit_detail, append_file_detail, append_finding_detail, append_log_entry_detail,
    append_session_detail, append_unattributed_detail, append_well_proved_detail,
};
use crate::monitor::messages::SubjectRef;
use crate::tui::state::AppState;
use crate::tui::style::text::{StyledLine, styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::util::digest::Digest;
use crate::util::text;
use crate::watcher::event::WatcherHealth;
use crate::workflow::conditions::condition::{Condition, ConditionId, ConditionState};

/// Builds the detail lines of `target`, or a placeholder if it no longer exists.
pub fn build_detail(state: &AppState, target: &ItemTarget) -> Vec<StyledLine> {
    let mut builder = DetailBuilder::default();
    match state
        .view
        .as_deref()
        .and_then(|view| append_target_detail(&mut builder, state, view, target))
    {
        Some(()) => builder.0,
        None => vec![styled(StyleRole::Dim, "This is no longer there.")],
    }
}

/// Returns the startup or exit condition that `target` refers to, if any.
pub fn find_target_condition<'a>(
    view: &'a ProjectView,
    target: &ItemTarget,
) -> Option<&'a Condition> {
    match target {
        ItemTarget::Startup(id) => {
            view.report.checklist.iter().find(|condition| condition.id == *id)
        }
        ItemTarget::Exit(id) => {
            view.report.exit_conditions.iter().find(|condition| condition.id == *id)
        }
        _ => None,
    }
}

fn append_target_detail(
    builder: &mut DetailBuilder,
    state: &AppState,
    view: &ProjectView,
    target: &ItemTarget,
) -> Option<()> {
    match target {
        ItemTarget::Heading | ItemTarget::Placeholder => {}
        ItemTarget::Message(message) => builder.push_lines(message.lines().map(unstyled)),
        ItemTarget::Note(id) => {
            let event =
                view.report.activity.iter().find(|event| event.note_id.as_ref() == Some(id))?;
            builder.push_lines(event.text.lines().map(unstyled))
        }
        ItemTarget::Startup(_) | ItemTarget::Exit(_) => {
            append_condition_detail(builder, state, view, target)?
        }
        ItemTarget::Feature(id) => append_feature_detail(builder, state, view, id)?,
        ItemTarget::Request(subject) | ItemTarget::Question(subject) => {
            append_request_detail(builder, view, subject, None)?
        }
        ItemTarget::WorktreeRequest(root, subject) => {
            append_request_detail(builder, view, subject, Some(root))?
        }
        ItemTarget::Plan(plan_id) => builder.push_lines([
            styled(StyleRole::Strong, plan_id),
            unstyled(
                "This plan is not on the board. Enter shows it here, and the agent stays with \
                its own. L leads back.",
            ),
        ]),
        ItemTarget::Evaluation(_) => append_evaluation_detail(builder, view, target)?,
        ItemTarget::WellProved => append_well_proved_detail(builder, view)?,
        ItemTarget::Unattributed => append_unattributed_detail(builder, view),
        ItemTarget::Agents => append_agents_detail(builder, view),
        ItemTarget::HealthIssues => append_health_detail(builder, state, view),
        ItemTarget::Record(id) => append_record_detail(builder, view, id)?,
        ItemTarget::Finding(id) => append_finding_detail(builder, view, id)?,
        ItemTarget::Session(index) => append_session_detail(builder, view, *index)?,
        ItemTarget::Commit(id) => append_commit_detail(builder, view, id.as_ref()),
        ItemTarget::File(path) => append_file_detail(builder, view, path.as_ref()),
        ItemTarget::LogEntry(path, index) => append_log_entry_detail(builder, view, path, *index)?,
    }
    Some(())
}

fn append_condition_detail(
    builder: &mut DetailBuilder,
    state: &AppState,
    view: &ProjectView,
    target: &ItemTarget,
) -> Option<()> {
    let condition = find_target_condition(view, target)?;
    let verdict = format!("{} {} ", condition.state.glyph(), condition.state);
    builder.push_line(with_prefix(
        condition.state.into(),
        verdict,
        format!("{}: {}", condition.id, condition.detail),
    ));
    builder.push_section("What to do", condition.fix.iter().map(|fix| unstyled(fix.to_string())));
    builder.push_blank_line();

    match condition.was_done_by_agent {
        Some(true) => builder.push_field("agent", "did this before its first edit"),
        Some(false) => builder.push_field("agent", "skipped this before its first edit"),
        None => {}
    }
    if let Some(check) = &condition.check {
        builder.push_field("command", format!("{} ({})", check.to_display_string(), check.origin));
    }

    let baselines = &view.report.baseline;
    match target {
        ItemTarget::Exit(ConditionId::Progress) => {
            builder.push_field("since", baselines.session.to_string())
        }
        ItemTarget::Exit(ConditionId::Artifacts) => {
            builder.push_field("since", baselines.review.to_string())
        }
        _ => {}
    }

    builder.push_lines(format_bullets(&condition.detail_lines));
    builder.push_output(
        state,
        condition.state == ConditionState::Running,
        condition.result.as_ref(),
    );
    Some(())
}

fn append_request_detail(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    subject: &SubjectRef,
    root: Option<&String>,
) -> Option<()> {
    let is_question = subject.has_kind(SubjectRef::QUESTION);
    let mut subject_requests =
        view.report.requests.iter().filter(|request| request.subject == *subject);
    let request =
        subject_requests.find(|request| is_question || request.worktree.as_ref() == root)?;

    let time = view.snapshot.clock.format_short(request.timestamp);
    let origin = request.format_origin_suffix();
    let request_summary = match root {
        _ if is_question => "a question. Enter answers it".to_owned(),
        Some(_) => format!("for a verdict on the {subject}. Enter goes there"),
        None => format!("for a verdict on the {subject}"),
    };
    builder.push_line(styled(
        StyleRole::Warn,
        format!("At {time} the agent{origin} asked {request_summary}."),
    ));
    builder.push_section("It says", request.text.lines().map(unstyled));
    Some(())
}

fn append_health_detail(builder: &mut DetailBuilder, state: &AppState, view: &ProjectView) {
    let report = &view.report;
    builder.push_line(unstyled(text::format_count(report.total_alert_count(), "alert")));
    for issue in &report.health_issues {
        builder.push_section(
            &issue.kind.to_string(),
            [styled(StyleRole::Fail, &issue.detail), unstyled(&issue.fix)],
        );
    }
    if report.alert_count() > 0 {
        let alerts = text::format_count(report.alert_count(), "alert");
        builder.push_section(
            "In the work",
            [styled(StyleRole::Fail, format!("The Review tab has {alerts}."))],
        );
    }

    let watcher_status = match &state.watcher_health {
        WatcherHealth::Watching => "Watched.".to_owned(),
        WatcherHealth::Recovered(cause) => {
            format!("Watched. Everything was read again after {cause}.")
        }
        WatcherHealth::Polling(reason) => format!("Polled every two seconds: {reason}."),
    };
    builder.push_section("File changes", [unstyled(watcher_status)]);
}

fn append_record_detail(
    builder: &mut DetailBuilder,
    view: &ProjectView,
    id: &Digest,
) -> Option<()> {
    let status = view.report.records.iter().find(|status| status.record.id == *id)?;
    builder.push_line(match &status.invalidation_reason {
        Some(reason) => styled(StyleRole::Warn, format!("~ It no longer holds: {reason}.")),
        None => styled(StyleRole::Pass, "✓ It holds."),
    });
    if status.is_missing {
        builder.push_line(styled(
            StyleRole::Fail,
            "✗ It is missing from the ledger: run `countersign repair`.",
        ));
    }
    builder.push_blank_line();

    let stamp = &status.record.stamp;
    let branch = stamp.branch.as_deref().unwrap_or("detached");
    let commit = stamp.commit.as_ref().map_or("", |commit| commit.short());
    builder.push_field("verdict", format!("{} {}", stamp.verdict, stamp.payload.subject()));
    builder.push_field("signer", &stamp.signer);
    builder.push_field("time", view.snapshot.clock.format_full(stamp.timestamp));
    builder.push_field("on", format!("{branch} {commit}"));
    builder.push_field("record", id.as_short_str());
    if let Some(tree) = stamp.payload.fingerprint() {
        builder.push_field("tree", tree.as_short_str());
    }

    builder.push_section("Note", stamp.note.lines().map(unstyled));
    builder.push_section(
        "Override",
        stamp.override_reason.iter().map(|reason| styled(StyleRole::Warn, reason)),
    );
    builder.push_section("Covers", format_bullets(&stamp.payload.describe()));
    Some(())
}
