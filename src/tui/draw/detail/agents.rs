//! The agents detail: each agent's state and timeline, and the cost of each feature.

use super::builder::DetailBuilder;
use crate::monitor::activity::build_session_feed;
use crate::monitor::agent_state::status::AgentStatus;
use crate::monitor::usage::UsageTotals;
use crate::tui::style::text::{styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::agent::format_agent_line;
use crate::tui::tabs::cockpit::format_activity_line;
use crate::tui::tabs::pane::ProjectView;
use crate::util::text;
use crate::util::time::format_duration;

const MAX_TIMELINE_EVENTS: usize = 300;

/// Appends the agents' states, the undelivered and persistent notes, the timelines and the costs.
pub fn append_agents_detail(builder: &mut DetailBuilder, view: &ProjectView) {
    let report = &view.report;
    let agents = view.report.present_agents();
    if agents.is_empty() {
        builder.push_line(unstyled(
            "No agent has been here. After `countersign init`, one shows up with its first event.",
        ));
    }
    for agent in &agents {
        builder.push_line(format_agent_line(agent, view.snapshot.clock.now, usize::MAX));
        builder.push_lines(
            agent
                .describe_unreported_states()
                .map(|description| styled(StyleRole::Dim, format!("  {description}"))),
        );
    }

    let undelivered = report.notes.iter().filter(|note| !note.delivered && !note.text.is_empty());
    builder.push_section(
        "Not yet delivered",
        undelivered.map(|note| with_prefix(StyleRole::Dim, "• ", &note.text)),
    );
    builder.push_section(
        "Standing notes",
        report.persistent_notes.iter().map(|note| with_prefix(StyleRole::Dim, "• ", &note.text)),
    );

    for agent in agents {
        append_agent_timeline(builder, view, agent);
    }

    let features = report.features.iter().flat_map(|features| features.iter());
    let costs = features.filter_map(|status| {
        Some(with_prefix(
            StyleRole::Code,
            format!("{} ", status.id),
            format_feature_cost(status.usage?)?,
        ))
    });
    builder.push_section("What each feature has cost", costs);
}

fn append_agent_timeline(builder: &mut DetailBuilder, view: &ProjectView, agent: &AgentStatus) {
    let worktree = view.snapshot.state.worktrees().find(|worktree| worktree.root == agent.worktree);
    let events = worktree.map_or_else(Vec::new, |worktree| {
        build_session_feed(&view.snapshot, worktree, &agent.session)
    });
    let title = format!("What {} has done, newest first", agent.display_name());
    builder.push_section(
        &title,
        events.iter().take(MAX_TIMELINE_EVENTS).map(|event| format_activity_line(view, event)),
    );
}

/// Formats the duration, tokens and failed attempts. Returns `None` if nothing was measured.
pub fn format_feature_cost(
    UsageTotals { attempts, millis, tokens }: UsageTotals,
) -> Option<String> {
    let parts = [
        (millis > 0).then(|| format_duration(millis)),
        tokens.map(|tokens| tokens.to_string()),
        (attempts > 0).then(|| text::format_count(attempts as usize, "failed attempt")),
    ];
    parts.into_iter().flatten().reduce(|joined, part| format!("{joined}, {part}"))
}
