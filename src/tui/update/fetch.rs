//! Opens content that was loaded in the background, where the user requested it. The content waits
//! while another overlay is open there, and is discarded if the user navigates away.

use std::path::PathBuf;

use crate::error::Result;
use crate::plan::feature::FeatureState;
use crate::project::report::ProjectReport;
use crate::syntax::outline::LineHighlights;
use crate::tui::dialogs::overlay::{Overlay, PageContent, PickerChoice};
use crate::tui::state::effect::{AppEffect, FetchRequest, FetchResponse, RequestId};
use crate::tui::state::{AppState, PendingFetch};
use crate::tui::style::text::{StyledLine, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::util::digest::Digest;

/// Starts loading `request`, superseding any earlier fetch.
pub fn request_fetch(state: &mut AppState, request: FetchRequest) -> Vec<AppEffect> {
    state.last_request_id = state.last_request_id.next();
    let request_id = state.last_request_id;
    let origin_focus = state.focus_path();
    state.pending_fetch = Some(PendingFetch { request_id, origin_focus, response: None });
    vec![AppEffect::Fetch(request_id, request)]
}

/// Stores `response` if `request_id` is that of the pending fetch, and discards it otherwise.
pub fn on_fetched(state: &mut AppState, request_id: RequestId, response: Result<FetchResponse>) {
    if let Some(pending) =
        state.pending_fetch.as_mut().filter(|pending| pending.request_id == request_id)
    {
        pending.response = Some(response);
    }
}

/// Adds `highlights` to the diff that is waiting to open, or else to the open diff.
pub fn on_highlights_loaded(
    state: &mut AppState,
    content_digest: Digest,
    highlights: [Vec<LineHighlights>; 2],
) {
    let pending_diff = match &mut state.pending_fetch {
        Some(PendingFetch { response: Some(Ok(FetchResponse::Diff(diff_view))), .. }) => {
            Some(diff_view)
        }
        _ => None,
    };
    let open_diff = state.overlays.iter_mut().find_map(|overlay| match overlay {
        Overlay::Diff(diff_view) => Some(diff_view),
        _ => None,
    });

    if let Some(diff_view) = pending_diff.or(open_diff) {
        diff_view.highlights.insert(content_digest, highlights);
    }
}

/// Opens the pending response if it has arrived and the focus is where it was requested.
pub fn open_pending_fetch(state: &mut AppState) -> Vec<AppEffect> {
    let current_focus = state.focus_path();
    let Some(pending) = state.pending_fetch.take() else { return Vec::new() };

    match pending.response {
        Some(response) if current_focus == pending.origin_focus => {
            return open_fetch_response(state, response);
        }
        _ if current_focus.starts_with(&pending.origin_focus) => {
            state.pending_fetch = Some(pending)
        }
        // The user has navigated away.
        _ => {}
    }
    Vec::new()
}

fn open_fetch_response(state: &mut AppState, response: Result<FetchResponse>) -> Vec<AppEffect> {
    state.status_message = None;
    match response {
        Ok(FetchResponse::Diff(diff_view)) => {
            state.overlays.retain(|overlay| !matches!(overlay, Overlay::Diff(_)));
            state.overlays.push(Overlay::Diff(diff_view));
        }
        Ok(FetchResponse::Quality(quality)) => {
            state.open_page("Quality", PageContent::Quality(quality), None)
        }
        Ok(FetchResponse::Worktrees(worktrees)) => state.open_picker(
            "Worktrees",
            worktrees.into_iter().map(build_worktree_choice).collect(),
            0,
        ),
        Ok(FetchResponse::Text { title, text }) => {
            state.open_page(title, PageContent::Static(text.lines().map(unstyled).collect()), None)
        }
        Ok(FetchResponse::Terminal(request)) => return vec![AppEffect::Terminal(request)],
        Ok(FetchResponse::Empty(reason)) => state.set_status_message(StyleRole::Accent, reason),
        Err(error) => state.show_result(Err(error)),
    }
    Vec::new()
}

fn build_worktree_choice(
    (root, report): (PathBuf, ProjectReport),
) -> (Vec<StyledLine>, PickerChoice) {
    let mut features = report.features.iter().flat_map(|features| features.iter());
    let active_feature = match features.find(|status| status.state == FeatureState::Active) {
        Some(status) => format!("● {} {}", status.id, status.title),
        None => "none active".to_owned(),
    };
    let title_line =
        styled(StyleRole::Strong, root.file_name().unwrap_or_default().to_string_lossy())
            .with_span(StyleRole::Dim, format!(" {} ", report.checklist[0].detail))
            .with_span(StyleRole::Text, active_feature);

    let mut status_line = styled(StyleRole::Dim, "  exit ");
    for condition in &report.exit_conditions {
        status_line = status_line.with_span(condition.state.into(), condition.state.glyph());
    }
    let agent = report.present_agents().into_iter().find(|agent| agent.is_in_current_worktree);
    let agent =
        agent.map_or_else(String::new, |agent| format!("{} {} ", agent.client, agent.state));
    let status_line = status_line
        .with_span(StyleRole::Dim, format!(" guard {} ", report.guard.state))
        .with_span(StyleRole::Text, agent)
        .with_span(StyleRole::Warn, report.format_attention_labels().join(", "));

    (vec![title_line, status_line], PickerChoice::Effect(AppEffect::SwitchWorktree(root)))
}
