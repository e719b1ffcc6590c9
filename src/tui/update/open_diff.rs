//! Resolves a row's target to a diff, and requests that diff.

use std::sync::Arc;

use super::fetch::request_fetch;
use crate::audit::review_queue::FindingGroup;
use crate::git::object_id::ObjectId;
use crate::history::diff::DiffSource;
use crate::monitor::messages::SubjectRef;
use crate::project::snapshot::LoadState;
use crate::stamps::record::LedgerRecord;
use crate::tui::state::AppState;
use crate::tui::state::diff_view::DiffRequest;
use crate::tui::state::effect::{AppEffect, FetchRequest};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::ProjectView;
use crate::util::text;

/// A diff's source, and its title.
type TitledDiffSource = (DiffSource, String);

/// Requests the diff of `target`. For a stamped feature, that is the changes since its stamp, or
/// all of its changes if `is_full_diff`.
pub fn open_diff(
    state: &mut AppState,
    view: &Arc<ProjectView>,
    target: ItemTarget,
    is_full_diff: bool,
) -> Vec<AppEffect> {
    let report = &view.report;
    let target = match view.list_stamp_subjects(&target).first().and_then(SubjectRef::feature_id) {
        Some(id) if target == ItemTarget::WellProved => ItemTarget::Feature(id.to_owned()),
        _ => target,
    };

    // An empty diff would wrongly suggest that the feature has no changes.
    if let Some(reason) = explain_missing_attribution(view, &target) {
        state.set_status_message(StyleRole::Warn, reason);
        return Vec::new();
    }

    let mut location = None;
    let resolved = match &target {
        ItemTarget::Commit(commit) => Some(resolve_commit_diff(commit.as_ref())),
        ItemTarget::Feature(id) => resolve_feature_diff(view, id, is_full_diff),
        ItemTarget::Finding(id) => view.find_finding_group(id).map(|group| {
            location = group.first.paths.first().map(|path| (path.clone(), group.first.line));
            resolve_finding_diff(group)
        }),
        ItemTarget::Unattributed => Some((
            DiffSource::Revisions(view.review_queue().unattributed.revisions.clone()),
            "of no feature".to_owned(),
        )),
        ItemTarget::Record(id) => {
            let status = report.records.iter().find(|status| status.record.id == *id);
            status.map(|status| resolve_diff_since_stamp(&status.record))
        }
        ItemTarget::File(path) => {
            location = path.clone().map(|path| (path, None));
            None
        }
        _ => None,
    };
    let (source, title) = resolved.unwrap_or_else(|| resolve_diff_since_baseline(view));

    let feature_digest =
        report.board.as_ref().zip(target.subject()).and_then(|(board, subject)| {
            let (feature, status) = board.get(board.find_index(subject.feature_id()?)?)?;
            Some(status.compute_review_digest(feature))
        });

    state.set_status_message(StyleRole::Accent, "Reading the diff…");
    let request = DiffRequest { title, target, location, feature_digest };
    request_fetch(state, FetchRequest::Diff { view: view.clone(), source, request })
}

fn explain_missing_attribution(view: &ProjectView, target: &ItemTarget) -> Option<String> {
    if !matches!(target, ItemTarget::Feature(_) | ItemTarget::Unattributed) {
        return None;
    }

    let reason = match (&view.snapshot.attribution, target) {
        (LoadState::Loading, _) => "it is still being read. Try again in a moment".to_owned(),
        (LoadState::Failed(error), _) => error.message.clone(),
        (LoadState::Ready(attribution), ItemTarget::Feature(id)) => {
            let board = view.report.board.as_ref()?;
            let (_, status) = board.get(board.find_index(id)?)?;
            let has_no_diff = status.feature_commits.is_none() && status.record.is_none();
            attribution.read_error.as_ref().filter(|_| has_no_diff)?.message()
        }
        _ => return None,
    };
    Some(format!("Which commits belong to it is not known: {reason}."))
}

fn resolve_finding_diff(group: &FindingGroup) -> TitledDiffSource {
    let mut commits: Vec<_> = group.findings().map(|finding| finding.commit.clone()).collect();
    commits.dedup();

    match &commits[..] {
        [commit] => resolve_commit_diff(commit.as_ref()),
        _ => (DiffSource::Revisions(commits.clone()), text::format_count(commits.len(), "commit")),
    }
}

fn resolve_commit_diff(commit: Option<&ObjectId>) -> TitledDiffSource {
    let title =
        commit.map_or("uncommitted work".to_owned(), |commit| format!("commit {}", commit.short()));
    (DiffSource::Revisions(vec![commit.cloned()]), title)
}

fn resolve_feature_diff(
    view: &ProjectView,
    id: &str,
    is_full_diff: bool,
) -> Option<TitledDiffSource> {
    let board = view.report.board.as_ref()?;
    let (_, status) = board.get(board.find_index(id)?)?;
    if let Some(record) = status.record.as_ref().filter(|_| !is_full_diff) {
        return Some(resolve_diff_since_stamp(record));
    }

    let Some(feature_commits) = &status.feature_commits else {
        return Some((
            DiffSource::Revisions(Vec::new()),
            format!("the commits of {id} were not read"),
        ));
    };

    let title = match text::join_truncated(&feature_commits.shared_with, 3) {
        other_ids if other_ids.is_empty() => format!("the work on {id}"),
        other_ids => format!("the work on {id}, shared with {other_ids}"),
    };
    Some((DiffSource::Revisions(feature_commits.revision_ids()), title))
}

fn resolve_diff_since_stamp(LedgerRecord { stamp, .. }: &LedgerRecord) -> TitledDiffSource {
    let fingerprint = stamp.payload.fingerprint().cloned().unwrap_or_default();
    let source = DiffSource::Stamp { commit: stamp.commit.clone(), fingerprint };
    (source, format!("since the stamp on {}", stamp.payload.subject()))
}

/// Returns the diff since the review baseline, or of the uncommitted changes if there is none.
fn resolve_diff_since_baseline(view: &ProjectView) -> TitledDiffSource {
    let baseline = &view.report.baseline.review;
    if view.snapshot.history.as_ready().is_none() || baseline.read_error.is_some() {
        return resolve_commit_diff(None);
    }
    (DiffSource::Since(baseline.commit.clone()), format!("since {baseline}"))
}
