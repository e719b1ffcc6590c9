//! The Cockpit tab: the startup checklist, the board, the exit conditions and the activity feed.

use super::board::BoardPane;
use super::item::{ItemTarget, PaneItem, get_condition_icon};
use super::pane::{LayoutConstraints, Pane, PaneId, ProjectView, format_right_title};
use crate::checks::definition::CheckGroup;
use crate::monitor::activity::ActivityEntry;
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::util::text;
use crate::workflow::conditions::condition::{Condition, ConditionState, format_satisfied_ratio};

/// The index of the Cockpit tab in `TABS`.
pub const COCKPIT_TAB: usize = 0;

/// The startup checklist pane.
pub const STARTUP_PANE: PaneId = PaneId { tab: COCKPIT_TAB, index: 0 };
/// The board pane.
pub const BOARD_PANE: PaneId = PaneId { tab: COCKPIT_TAB, index: 1 };
/// The clean-exit pane.
pub const EXIT_PANE: PaneId = PaneId { tab: COCKPIT_TAB, index: 2 };
/// The activity feed pane.
pub const ACTIVITY_PANE: PaneId = PaneId { tab: COCKPIT_TAB, index: 3 };
/// The ids of the tab's panes, in index order.
pub const COCKPIT_PANE_IDS: [PaneId; 4] = [STARTUP_PANE, BOARD_PANE, EXIT_PANE, ACTIVITY_PANE];

/// The tab's panes, in index order.
pub const COCKPIT_PANES: &[&dyn Pane] = &[&StartupPane, &BoardPane, &ExitPane, &ActivityPane];

struct StartupPane;

impl Pane for StartupPane {
    fn name(&self) -> &'static str {
        "Startup"
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        view.report
            .checklist
            .iter()
            .map(|condition| build_condition_item(ItemTarget::Startup(condition.id), condition))
            .collect()
    }

    fn title(&self, view: &ProjectView, role: StyleRole) -> StyledLine {
        styled(role, format!("Startup {}", format_satisfied_ratio(&view.report.checklist)))
    }

    fn right_title(&self, view: &ProjectView, constraints: LayoutConstraints) -> StyledLine {
        let conditions = &view.report.checklist;
        if !constraints.is_wide {
            return format_condition_glyphs(conditions);
        }
        format_right_title(
            if conditions.iter().any(|condition| condition.was_done_by_agent.is_some()) {
                "agent"
            } else {
                ""
            },
        )
    }

    fn check_group(&self) -> CheckGroup {
        CheckGroup::Startup
    }
}

struct ExitPane;

impl Pane for ExitPane {
    fn name(&self) -> &'static str {
        "Clean exit"
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        build_exit_items(view)
    }

    fn title(&self, view: &ProjectView, role: StyleRole) -> StyledLine {
        styled(role, format!("Clean exit {}", format_satisfied_ratio(&view.report.exit_conditions)))
    }

    fn right_title(&self, view: &ProjectView, constraints: LayoutConstraints) -> StyledLine {
        if constraints.is_wide {
            format_right_title(&view.format_baseline(&view.report.baseline.session))
        } else {
            format_condition_glyphs(&view.report.exit_conditions)
        }
    }
}

struct ActivityPane;

impl Pane for ActivityPane {
    fn name(&self) -> &'static str {
        "Activity"
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        build_activity_items(view)
    }

    fn empty_message(&self, _view: &ProjectView) -> &'static str {
        "Nothing yet. Commits, log entries and the agent's moves appear here."
    }
}

fn format_condition_glyphs(conditions: &[Condition]) -> StyledLine {
    conditions
        .iter()
        .fold(unstyled(" "), |text, condition| {
            text.with_span(condition.state.into(), condition.state.glyph())
        })
        .with_span(StyleRole::Text, " ")
}

fn build_condition_item(target: ItemTarget, condition: &Condition) -> PaneItem {
    let role = if condition.state.is_satisfied() { StyleRole::Dim } else { StyleRole::Text };
    let width = if matches!(target, ItemTarget::Exit(_)) { 10 } else { 13 };
    let text = styled(condition.state.into(), condition.state.glyph())
        .with_span(StyleRole::Text, format!(" {:width$}", condition.id))
        .with_span(role, &condition.detail)
        .with_span(
            StyleRole::Dim,
            if condition.is_externally_reported { " (reported)" } else { "" },
        );

    let icons = condition
        .was_done_by_agent
        .map(|was_done| {
            get_condition_icon(if was_done { ConditionState::Pass } else { ConditionState::Fail })
        })
        .into_iter()
        .collect();
    PaneItem {
        icons,
        is_urgent: !matches!(condition.state, ConditionState::Pass | ConditionState::Waived),
        ..PaneItem::new(target, text)
    }
}

fn build_exit_items(view: &ProjectView) -> Vec<PaneItem> {
    let report = &view.report;
    let uncommitted = (!report.uncommitted.is_empty()).then(|| {
        PaneItem::new(
            ItemTarget::Commit(None),
            styled(StyleRole::Warn, "!").with_span(
                StyleRole::Dim,
                format!(" uncommitted: {}", text::join_truncated(&report.uncommitted, 3)),
            ),
        )
    });
    report
        .exit_conditions
        .iter()
        .map(|condition| build_condition_item(ItemTarget::Exit(condition.id), condition))
        .chain(uncommitted)
        .collect()
}

/// Formats the time, kind and text of `event`.
pub fn format_activity_line(view: &ProjectView, event: &ActivityEntry) -> StyledLine {
    let line =
        styled(StyleRole::Dim, format!("{} ", view.snapshot.clock.format_short(event.timestamp)))
            .with_span(
                event.state.map_or(StyleRole::Code, StyleRole::from),
                format!("{:<7}", event.kind),
            );
    StyledLine { hanging_indent: line.width(), ..line.with_span(StyleRole::Text, &event.text) }
}

fn build_activity_items(view: &ProjectView) -> Vec<PaneItem> {
    view.report.activity.iter().map(|event| build_activity_item(view, event)).collect()
}

fn build_activity_item(view: &ProjectView, event: &ActivityEntry) -> PaneItem {
    let target = match (&event.commit, &event.note_id) {
        (Some(commit), _) => ItemTarget::Commit(Some(commit.clone())),
        (None, Some(id)) => ItemTarget::Note(id.clone()),
        (None, None) => ItemTarget::Message(event.text.clone()),
    };

    PaneItem {
        key: format!("{} {} {}", event.timestamp.0, event.kind, event.text),
        ..PaneItem::new(target, format_activity_line(view, event))
    }
}
