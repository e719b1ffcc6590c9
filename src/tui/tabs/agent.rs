//! Formats an agent's status as one line.

use crate::monitor::agent_state::status::{AgentState, AgentStatus};
use crate::tui::style::text::{StyledLine, styled};
use crate::tui::style::theme::StyleRole;
use crate::util::time::UnixMillis;

/// Returns the style role and glyph of `state`.
pub fn get_agent_icon(state: AgentState) -> (StyleRole, &'static str) {
    match state {
        AgentState::Working => (StyleRole::Accent, "●"),
        AgentState::Waiting | AgentState::Looping => (StyleRole::Warn, "!"),
        AgentState::Failed => (StyleRole::Fail, "✗"),
        AgentState::Silent => (StyleRole::Unknown, "?"),
        AgentState::Idle | AgentState::Ended => (StyleRole::Dim, "·"),
    }
}

/// Formats `agent` as `● claude is working on F5 · 12 min · pytest · 310k tokens`, shortened to
/// fit `width`.
pub fn format_agent_line(agent: &AgentStatus, now: UnixMillis, width: usize) -> StyledLine {
    let (role, glyph) = get_agent_icon(agent.state);
    let format_line = |activity: &str, facts: &[String]| {
        let prefix = styled(role, format!("{glyph} {} {activity}", agent.display_name()));
        facts.iter().fold(prefix, |line, fact| {
            line.with_span(StyleRole::Dim, " · ").with_span(StyleRole::Text, fact)
        })
    };

    let activity = agent.describe_state();
    let state = agent.state.to_string();
    let facts = agent.format_details(now);
    let short_facts: Vec<String> = facts
        .iter()
        .map(|fact| fact.replace("under 1 min", "<1 min").replace(" tokens", ""))
        .collect();
    // The shortest form keeps the current activity rather than its duration.
    let detail = Vec::from_iter((!agent.detail.is_empty()).then(|| agent.detail.clone()));

    let candidates = [
        format_line(&activity, &facts),
        format_line(&activity, &short_facts),
        format_line(&state, &short_facts),
        format_line(&state, &short_facts[..short_facts.len().min(2)]),
    ];
    candidates
        .into_iter()
        .find(|candidate| candidate.width() <= width)
        .unwrap_or_else(|| format_line(&state, &detail))
}
