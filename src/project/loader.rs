//! Loads the parts of a snapshot, including the work tree and its fingerprint. It never modifies
//! the project. All caches are keyed by content, so they cannot return stale results.

use std::sync::Arc;

use super::report::ProjectReport;
use super::report_builder::build_report;
use super::snapshot::{LoadState, ProjectSnapshot, ProjectState, WorkflowState};
use super::state_loader::ProjectStateLoader;
use super::workspace::Workspace;
use crate::clients::adapters::list_project_settings_files;
use crate::config::build_path_matcher;
use crate::error::Result;
use crate::git::object_id::Blob;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::History;
use crate::history::loader::HistoryLoader;
use crate::progress_log::log::ProjectLogs;
use crate::proof::attribution::feature_commits::Attribution;
use crate::proof::attribution::loader::AttributionLoader;
use crate::stamps::stamped_content::prune_stamped_content;
use crate::util::paths;
use crate::util::paths::{
    CLIENT_WORKTREES_DIR, CONFIG_FILE, LEDGER_FILE, LOCAL_DIR, QUARANTINE_FILE, SIGNERS_FILE,
};
use crate::util::time::Clock;

/// Loads every part of the snapshot.
pub fn load_snapshot(workspace: &Workspace) -> ProjectSnapshot {
    let (state, tree) = load_state_and_tree(workspace);
    complete_snapshot(workspace, state, tree)
}

/// Loads the parts of a snapshot that depend on `state` and `tree`.
pub fn complete_snapshot(
    workspace: &Workspace,
    state: ProjectState,
    tree: Result<WorkTreeSnapshot>,
) -> ProjectSnapshot {
    let state = Arc::new(state);
    let tree = LoadState::from(tree);

    std::thread::scope(|scope| {
        let attribution_thread =
            scope.spawn(|| load_attribution(workspace, &state, tree.require_ready()?));
        ProjectSnapshot {
            clock: Clock::system(),
            history: load_history(workspace, &state, &tree),
            attribution: attribution_thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                .into(),
            state: state.clone(),
            tree: tree.clone(),
            running_check: None,
            baselines: None,
        }
    })
}

/// Loads the attribution of changes to features.
pub fn load_attribution(
    workspace: &Workspace,
    state: &ProjectState,
    tree: &WorkTreeSnapshot,
) -> Result<Attribution> {
    AttributionLoader::new(workspace).load(state, tree)
}

/// Loads the project state and the work tree concurrently.
pub fn load_state_and_tree(workspace: &Workspace) -> (ProjectState, Result<WorkTreeSnapshot>) {
    let (state, scanned_tree) = std::thread::scope(|scope| {
        let scan_thread = scope.spawn(|| scan_work_tree(workspace));
        (
            ProjectStateLoader::new(workspace).load(),
            scan_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    });
    let tree = scanned_tree.map(|tree| fingerprint_work_tree(workspace, &state, &state.logs, tree));
    (state, tree)
}

/// Builds a snapshot with history but without attribution, which no blocking decision needs.
pub fn load_snapshot_with_history(
    workspace: &Workspace,
    state: ProjectState,
    tree: Result<WorkTreeSnapshot>,
) -> ProjectSnapshot {
    let tree = LoadState::from(tree);
    let history = load_history(workspace, &state, &tree);
    let clock = Clock::system();
    let state = Arc::new(state);
    ProjectSnapshot {
        clock,
        state,
        tree,
        history,
        attribution: LoadState::Loading,
        running_check: None,
        baselines: None,
    }
}

fn load_history(
    workspace: &Workspace,
    state: &ProjectState,
    tree: &LoadState<WorkTreeSnapshot>,
) -> LoadState<History> {
    tree.require_ready().and_then(|tree| HistoryLoader::new(workspace).load(state, tree)).into()
}

/// Loads the current snapshot and report, and prunes stamped content that has become redundant.
pub fn load_report(workspace: &Workspace) -> (ProjectSnapshot, ProjectReport) {
    let snapshot = load_snapshot(workspace);
    let report = build_report(&snapshot);
    prune_stamped_content(workspace, &snapshot.state);
    (snapshot, report)
}

/// The number of earlier results for which the paths changed since then are listed.
const MAX_DIFFED_RESULTS: usize = 6;

/// Scans and fingerprints the work tree.
pub fn load_work_tree(workspace: &Workspace, state: &ProjectState) -> Result<WorkTreeSnapshot> {
    Ok(fingerprint_work_tree(workspace, state, &state.logs, scan_work_tree(workspace)?))
}

/// Scans the work tree without fingerprinting it. This is the slow step, and needs only git.
pub fn scan_work_tree(workspace: &Workspace) -> Result<WorkTreeSnapshot> {
    workspace.require_repository()?;
    let mut tree = workspace.git.snapshot_work_tree()?;

    if workspace.join_path(CLIENT_WORKTREES_DIR).exists() {
        exclude_client_worktrees(&mut tree);
    }
    Ok(tree)
}

/// Removes nested checkouts in the client's worktree directory from `tree`. Regular files there
/// remain part of the project.
fn exclude_client_worktrees(tree: &mut WorkTreeSnapshot) {
    let is_checkout = |path: &&str| {
        paths::is_within(path, CLIENT_WORKTREES_DIR)
            && tree.manifest.get(path).is_some_and(|blob| blob.mode == Blob::SUBMODULE)
    };
    let checkouts: Vec<String> =
        tree.manifest.paths().filter(is_checkout).map(str::to_owned).collect();

    tree.manifest = tree.manifest.filter_paths(|path| checkouts.iter().all(|other| other != path));
    tree.uncommitted.retain(|change| !checkouts.contains(&change.path));
    tree.untracked.retain(|path| !checkouts.contains(path));
}

/// Sets the excluded paths and the fingerprint of `tree`, and the paths that have changed since
/// recent results.
pub fn fingerprint_work_tree(
    workspace: &Workspace,
    workflow: &WorkflowState,
    logs: &ProjectLogs,
    mut tree: WorkTreeSnapshot,
) -> WorkTreeSnapshot {
    let is_excluded = build_path_matcher(&workflow.settings.config.fingerprint_exclusions());
    let always_excluded: Vec<&str> = [LEDGER_FILE, SIGNERS_FILE, QUARANTINE_FILE]
        .into_iter()
        .chain(list_project_settings_files())
        .collect();

    let is_plan_or_log = |path: &str| {
        workflow.list.is_state_file(path) || logs.progress_logs().any(|log| log.path == path)
    };
    let should_exclude = |path: &str| {
        let is_countersign_file = path.starts_with('.')
            && (always_excluded.contains(&path) || path.split('/').next() == Some(LOCAL_DIR));
        // The config is always fingerprinted; otherwise it could exclude itself and any other file.
        is_countersign_file || is_plan_or_log(path) || is_excluded(path) && path != CONFIG_FILE
    };

    tree.excluded_paths =
        tree.manifest.paths().filter(|path| should_exclude(path)).map(str::to_owned).collect();
    tree.fingerprint = tree.manifest.compute_fingerprint(|path| tree.is_fingerprinted(path));

    let mut results: Vec<_> =
        workflow.results.iter().filter(|result| result.fingerprint != tree.fingerprint).collect();
    results.sort_by_key(|result| (result.feature.is_some(), std::cmp::Reverse(result.timestamp)));
    for result in results.into_iter().take(MAX_DIFFED_RESULTS) {
        if !tree.changed_since.contains_key(&result.fingerprint)
            && let Ok(Some(old_manifest)) =
                workspace.local_store.tree_manifest(&result.fingerprint).read()
        {
            tree.changed_since
                .insert(result.fingerprint.clone(), tree.list_paths_changed_from(&old_manifest));
        }
    }

    tree
}
