//! Loads the content that the user asked to open: diffs, reports, test locations and attachments.

use std::path::PathBuf;
use std::sync::mpsc::Sender;

use super::preferences::load_checked_items;
use crate::checks::runner::locate_test;
use crate::error::Result;
use crate::history::diff::DiffSource;
use crate::history::diff::loader::load_diff;
use crate::project::loader::load_report;
use crate::project::workspace::Workspace;
use crate::proof::attachments::{AttachmentContent, open_attachment};
use crate::proof::attribution::feature_commits::Attachment;
use crate::quality::loader::load_quality_report;
use crate::syntax::highlight::highlight_source;
use crate::test_runners::test_result::TestResult;
use crate::tui::state::diff_view::{DiffRequest, DiffView};
use crate::tui::state::effect::{
    AppEvent, FetchRequest, FetchResponse, RequestId, TerminalRequest,
};
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;

const MAX_HIGHLIGHTED_FILES: usize = 500;

/// Loads `fetch_request` and sends the response. Sends fail only while the TUI is exiting.
pub fn execute_fetch(
    workspace: &Workspace,
    request_id: RequestId,
    fetch_request: FetchRequest,
    events: &Sender<AppEvent>,
) {
    let response = match fetch_request {
        FetchRequest::Diff { view, source, request } => {
            fetch_diff(workspace, &view, &source, request)
        }
        FetchRequest::Quality => {
            load_quality_report(workspace).map(Box::new).map(FetchResponse::Quality)
        }
        FetchRequest::Worktrees => fetch_worktrees(workspace),
        FetchRequest::TestLocation(test) => Ok(fetch_test_location(workspace, &test)),
        FetchRequest::Attachment(attachment) => fetch_attachment(workspace, &attachment),
    };

    match response {
        Ok(FetchResponse::Diff(diff_view)) => send_diff(request_id, diff_view, events),
        other => _ = events.send(AppEvent::Fetched(request_id, other)),
    }
}

fn fetch_diff(
    workspace: &Workspace,
    view: &ProjectView,
    source: &DiffSource,
    request: DiffRequest,
) -> Result<FetchResponse> {
    let diff = load_diff(workspace, &view.snapshot, source)?;

    // An empty diff still opens for a feature, which has criteria, or for a finding.
    let has_sidebar = matches!(request.target, ItemTarget::Feature(_) | ItemTarget::Finding(_));
    if diff.files.is_empty() && !has_sidebar {
        return Ok(FetchResponse::Empty(format!("No changes: {}.", request.title)));
    }

    let seen_files = load_checked_items(workspace);
    Ok(FetchResponse::Diff(Box::new(DiffView::new(request, diff, seen_files))))
}

/// Sends the diff immediately, then each file's syntax highlights, starting at the cursor.
fn send_diff(request_id: RequestId, diff_view: Box<DiffView>, events: &Sender<AppEvent>) {
    let (before_cursor, from_cursor) = diff_view.diff.files.split_at(diff_view.file_index());
    let files = from_cursor.iter().chain(before_cursor).take(MAX_HIGHLIGHTED_FILES);
    let files: Vec<_> = files
        .map(|file| (file.content_digest.clone(), file.path.clone(), file.sides.clone()))
        .collect();

    _ = events.send(AppEvent::CheckedItemsLoaded(diff_view.seen_files.iter().cloned().collect()));
    _ = events.send(AppEvent::Fetched(request_id, Ok(FetchResponse::Diff(diff_view))));

    for (content_digest, path, sides) in files {
        let highlights = sides.map(|text| highlight_source(&path, &text));
        if highlights.iter().any(|side| !side.is_empty())
            && events.send(AppEvent::HighlightsLoaded(content_digest, highlights)).is_err()
        {
            return;
        }
    }
}

fn fetch_worktrees(workspace: &Workspace) -> Result<FetchResponse> {
    // Git still lists a worktree whose directory was deleted.
    let load_worktree = |root: PathBuf| {
        let worktree_workspace =
            Workspace::open(workspace.dirs.clone(), &root, workspace.overrides.clone());
        let (_, report) = load_report(&worktree_workspace.ok()?);
        Some((root, report))
    };
    Ok(FetchResponse::Worktrees(
        workspace.git.list_worktrees()?.into_iter().filter_map(load_worktree).collect(),
    ))
}

fn fetch_test_location(workspace: &Workspace, test: &TestResult) -> FetchResponse {
    match locate_test(workspace.root(), test) {
        Some((file, line)) => FetchResponse::Terminal(TerminalRequest::OpenEditor(file, line)),
        None => FetchResponse::Empty(format!("No file is known for {}.", test.id)),
    }
}

fn fetch_attachment(workspace: &Workspace, attachment: &Attachment) -> Result<FetchResponse> {
    Ok(match open_attachment(workspace, attachment)? {
        AttachmentContent::Image(file) => FetchResponse::Terminal(TerminalRequest::ShowImage(file)),
        AttachmentContent::Text(text) => {
            FetchResponse::Text { title: format!("{}, the agent's claim", attachment.name), text }
        }
    })
}
