//! Draws the agent lines, the header, the tabs, the health banner and the status message.

use ratatui::layout::Rect;

use super::canvas::{Canvas, row_area, split_left, split_top};
use super::footer::draw_footer;
use crate::clients::hook_config::status::GuardState;
use crate::plan::feature::FeatureState;
use crate::tui::settings::action::Action;
use crate::tui::state::{AppState, ClickTarget};
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::agent::format_agent_line;
use crate::tui::tabs::pane::ProjectView;
use crate::tui::tabs::{TABS, Tab};
use crate::util::text;
use crate::watcher::event::WatcherHealth;
use crate::workflow::conditions::condition::format_satisfied_ratio;

/// Draws everything around the body, and returns the body's area.
pub fn draw_chrome(canvas: &mut Canvas, view: &ProjectView, area: Rect) -> Rect {
    let (top, below) = split_top(draw_agent_lines(canvas, view, area), 2);
    draw_header(canvas, view, row_area(top, 0));
    draw_tabs(canvas, view, row_area(top, 1));
    let body = draw_health_banner(canvas, view, below);

    // A long message takes at most half of the body.
    let state = canvas.state;
    let caption =
        state.caption.iter().map(|caption| styled(StyleRole::Warn, format!("▸ {caption}")));
    let message = state.status_message.iter().map(|(role, message)| styled(*role, message));
    let wrapped_lines =
        caption.chain(message).flat_map(|text| text.wrap_to_width(usize::from(area.width) - 2));
    let message_lines: Vec<StyledLine> = wrapped_lines.take(usize::from(body.height) / 2).collect();

    let (body, bottom) =
        split_top(body, usize::from(body.height).saturating_sub(message_lines.len() + 1));
    for (index, text) in message_lines.iter().enumerate() {
        canvas.draw_text(split_left(row_area(bottom, index), 1).1, text);
    }
    draw_footer(canvas, row_area(bottom, message_lines.len()));
    body
}

/// Draws the agents' states, the most urgent first, and returns the remaining area.
fn draw_agent_lines(canvas: &mut Canvas, view: &ProjectView, area: Rect) -> Rect {
    let agents = view.report.present_agents();
    let visible_count = agents.len().min(if area.height >= 24 { 3 } else { 1 });
    let (agents_area, rest) = split_top(area, visible_count);

    for (index, agent) in agents.iter().take(visible_count).enumerate() {
        let annotation = match agents.len() - visible_count {
            hidden_count @ 1.. if index + 1 == visible_count => {
                styled(StyleRole::Dim, format!(" +{hidden_count} "))
            }
            _ if canvas.is_wide => styled(
                StyleRole::Dim,
                agent
                    .describe_unreported_states()
                    .map_or_else(String::new, |description| format!(" {description} ")),
            ),
            _ => StyledLine::default(),
        };

        let available_width = usize::from(area.width).saturating_sub(annotation.width() + 1);
        let agent_line = unstyled(" ").concat(format_agent_line(
            agent,
            view.snapshot.clock.now,
            available_width,
        ));
        canvas.draw_left_right(row_area(agents_area, index), &agent_line, &annotation);
    }
    canvas.register_click(agents_area, ClickTarget::Action(Action::Agents));
    rest
}

/// Draws a one-row banner if there is a health issue, and returns the remaining area.
fn draw_health_banner(canvas: &mut Canvas, view: &ProjectView, area: Rect) -> Rect {
    let Some((first_issue, other_issues)) = view.report.health_issues.split_first() else {
        return area;
    };
    let count_suffix =
        if other_issues.is_empty() { String::new() } else { format!(" +{}", other_issues.len()) };
    let key = canvas.state.preferences.keymap.primary_key(Action::Alarms);

    let (banner, rest) = split_top(area, 1);
    canvas.apply_style(banner, StyleRole::Alarm);
    canvas.draw_left_right(
        banner,
        &unstyled(format!(" ✗ {}", first_issue.detail)),
        &unstyled(format!("{count_suffix} [{key}] ")),
    );
    canvas.register_click(banner, ClickTarget::Action(Action::Alarms));
    rest
}

/// Formats the active feature and the clean-exit result, which are visible on every tab and size.
fn format_status_summary(view: &ProjectView, exit_label: &str, extra_width: u16) -> StyledLine {
    let max_id_length = 12 + usize::from(extra_width);
    let report = &view.report;
    let active_features =
        report.board.iter().flat_map(|board| board.list.filter_by_state(FeatureState::Active));
    let feature = match text::join_truncated(
        active_features.map(|feature| text::truncate_chars(&feature.id, max_id_length)),
        1,
    ) {
        _ if report.board.is_none() => styled(StyleRole::Unknown, "no list"),
        ids if ids.is_empty() => styled(StyleRole::Dim, "none active"),
        ids => styled(StyleRole::Accent, format!("● {ids}")),
    };

    let (role, glyph) =
        if report.is_clean { (StyleRole::Pass, "✓") } else { (StyleRole::Warn, "✗") };
    feature.with_span(StyleRole::Dim, " · ").with_span(
        role,
        format!("{glyph} {exit_label} {} ", format_satisfied_ratio(&report.exit_conditions)),
    )
}

fn draw_header(canvas: &mut Canvas, view: &ProjectView, area: Rect) {
    let project_state = &view.snapshot.state;
    let indicators = collect_header_indicators(canvas.state, view);

    // A narrow screen has no space for the status summary beside the tabs.
    if !canvas.is_wide {
        let prefix = match &indicators[..] {
            [] => styled(StyleRole::Strong, format!(" {}", project_state.name)),
            labels => styled(StyleRole::Warn, format!(" {}", labels.join(", "))),
        };
        let summary = format_status_summary(view, "exit", area.width.saturating_sub(40));
        return canvas.draw_left_right(area, &prefix, &unstyled(" ").concat(summary));
    }

    let mut left = styled(StyleRole::Accent, " countersign  ")
        .with_span(StyleRole::Strong, &project_state.name);
    for part in [
        project_state.branch().unwrap_or_default(),
        &view.format_baseline(&view.report.baseline.review),
    ] {
        if !part.is_empty() {
            left = left.with_span(StyleRole::Dim, format!(" · {part}"));
        }
    }

    let mut right = format_guard_indicator(view);
    for label in indicators {
        right = right.with_span(StyleRole::Dim, " · ").with_span(StyleRole::Warn, label);
    }
    canvas.draw_left_right(area, &left, &right.with_span(StyleRole::Text, " "));
}

/// Returns the labels of what needs the user's attention, followed by the enabled modes.
fn collect_header_indicators(state: &AppState, view: &ProjectView) -> Vec<String> {
    let modes = [
        (state.is_key_unlocked, "unlocked"),
        (matches!(state.watcher_health, WatcherHealth::Polling(_)), "polling"),
        (state.is_rerun_enabled(), "re-run"),
    ];
    let enabled_modes =
        modes.into_iter().filter(|(is_enabled, _)| *is_enabled).map(|(_, label)| label.to_owned());
    view.report.format_attention_labels().into_iter().chain(enabled_modes).collect()
}

fn format_guard_indicator(view: &ProjectView) -> StyledLine {
    let guard = &view.report.guard;
    let role = match guard.state {
        GuardState::Off => StyleRole::Warn,
        GuardState::Broken => StyleRole::Fail,
        GuardState::Installed => StyleRole::Dim,
        GuardState::Live => StyleRole::Pass,
    };

    let mut label = format!(" guard {}", guard.state);
    if let (GuardState::Live, Some(timestamp)) = (guard.state, guard.last_event) {
        label += &format!(" {}", view.snapshot.clock.format_short(timestamp));
    }
    if guard.protection_layers.sandbox {
        label += ", sandboxed";
    }
    styled(role, label)
}

fn draw_tabs(canvas: &mut Canvas, view: &ProjectView, area: Rect) {
    let state = canvas.state;
    if canvas.is_wide {
        let summary = format_status_summary(view, "clean exit", area.width.saturating_sub(80));
        canvas.draw_left_right(area, &StyledLine::default(), &summary);
    }

    let mut rest = area;
    for (index, Tab { name, .. }) in TABS.iter().enumerate() {
        let action = Action::Tab(index);
        let key = state.preferences.keymap.primary_key(action);
        let is_current = index == state.focused_pane.tab;
        let label = match area.width {
            48.. => format!(" {key} {name} "),
            38.. => format!(" {key}{name}"),
            _ => format!(" {key}{}", if is_current { name } else { "" }),
        };

        let text = styled(
            if is_current { StyleRole::Accent } else { StyleRole::Dim },
            if is_current { label.replacen(' ', "▸", 1) } else { label },
        );

        let tab_area;
        (tab_area, rest) = split_left(rest, text.width());
        canvas.draw_text(tab_area, &text);
        canvas.register_click(tab_area, ClickTarget::Action(action));
    }
}
