//! The consent dialog, shown before a repository's commands run or its content is sent to an
//! evaluator.

use super::overlay::{Overlay, PageContent, PageDialog};
use crate::checks::consent::ConsentRequest;
use crate::evaluator::format_disclosure_notice;
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, JobKind};
use crate::tui::style::text::{StyledLine, styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;

/// Asks the user to accept `requests`, and runs `job_kind` if they do.
pub fn request_consent(
    state: &mut AppState,
    requests: Vec<ConsentRequest>,
    job_kind: JobKind,
) -> Vec<AppEffect> {
    state.job = None;
    let (title, lines) = match job_kind {
        JobKind::Evaluate(_) => ("Send this?", format_evaluator_consent(state, &requests)),
        _ => ("Run these commands?", format_consent_commands(&requests)),
    };
    let page = PageDialog::new(
        title,
        PageContent::Static(lines),
        Some(AppEffect::RunJob(requests, job_kind)),
    );

    match state.stamp_form_mut() {
        // Consent for the stamp dialog's checks is requested on top of it, when it opens.
        Some(form) if form.has_run_checks && form.has_user_input() => {
            form.error_message =
                Some("Its checks have not run: open this again to accept them.".into())
        }
        Some(form) if form.has_run_checks => state.overlays.push(Overlay::Page(page)),
        // The stamp dialog was waiting for this unrelated job to end.
        Some(form) => {
            let target = form.target.clone();
            state.pending_consent = Some(page);
            return vec![AppEffect::PrepareStamp(target)];
        }
        None => state.pending_consent = Some(page),
    }
    Vec::new()
}

/// Opens the pending consent dialog unless an overlay accepts text input, so that a key typed for
/// that overlay is not interpreted as the answer.
pub fn show_pending_consent(state: &mut AppState) {
    let is_typing = state.overlays.iter().any(Overlay::accepts_text_input);
    if !is_typing && let Some(consent_page) = state.pending_consent.take() {
        state.overlays.push(Overlay::Page(consent_page));
    }
}

fn format_consent_commands(requests: &[ConsentRequest]) -> Vec<StyledLine> {
    let warning =
        "These come from the repository, and run with your rights. A change to one asks again.";
    let mut lines = vec![unstyled(warning)];

    for request @ ConsentRequest { check, .. } in requests {
        lines.push(StyledLine::default());
        lines.push(with_prefix(
            StyleRole::Accent,
            format!("{} ", check.name()),
            format!("({})", check.origin),
        ));
        lines.extend(
            check
                .all_steps()
                .map(|step| with_prefix(StyleRole::Code, "$ ", step.to_display_string())),
        );
        lines.extend(format_consent_scripts(request));
    }
    lines
}

fn format_evaluator_consent(state: &AppState, requests: &[ConsentRequest]) -> Vec<StyledLine> {
    let evaluator =
        state.view.as_ref().and_then(|view| view.snapshot.state.settings.config.evaluator.as_ref());
    let notice = evaluator.into_iter().flat_map(format_disclosure_notice).map(unstyled);
    notice.chain(requests.iter().flat_map(format_consent_scripts)).collect()
}

fn format_consent_scripts(request: &ConsentRequest) -> Vec<StyledLine> {
    let mut lines = Vec::new();
    for (script, body) in &request.scripts {
        lines.push(styled(StyleRole::Dim, format!("{} says:", script.path)));
        lines.extend(body.lines().map(|line| with_prefix(StyleRole::Border, "│ ", line)));
    }
    lines
}
