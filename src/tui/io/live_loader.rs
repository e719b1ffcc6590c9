//! Reloads the snapshot when files change. Each part loads on its own thread, which handles only
//! its latest request.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::publisher::{SnapshotUpdate, run_publisher};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::loader::HistoryLoader;
use crate::monitor::usage::loader::list_recent_transcripts;
use crate::project::loader::load_work_tree;
use crate::project::report::ProjectReport;
use crate::project::snapshot::{LoadState, ProjectSnapshot, ProjectState};
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::proof::attribution::loader::AttributionLoader;
use crate::stamps::stamped_content::prune_stamped_content;
use crate::tui::state::effect::AppEvent;
use crate::util::paths::LEDGER_FILE;
use crate::watcher::WatcherHandle;
use crate::watcher::event::{ReloadScope, WatcherEvent};

/// A request to the thread that loads the project state.
#[derive(PartialEq)]
pub enum ReloadRequest {
    Changed(ReloadScope),
    /// The directories that contain fingerprinted files. Git may track a file in an ignored
    /// directory.
    WatchDirectories(Vec<PathBuf>),
}

/// A handle to the loader threads, which stop when it is dropped.
pub struct LiveLoader {
    /// Sending `None` stops the state thread.
    pub reload: Sender<Option<ReloadRequest>>,
    pub updates: Sender<SnapshotUpdate>,
}

impl Drop for LiveLoader {
    fn drop(&mut self) {
        _ = self.reload.send(None);
        _ = self.updates.send(SnapshotUpdate::Stop);
    }
}

impl LiveLoader {
    /// Starts the state, tree and history threads, each of which feeds the next, and the publisher
    /// thread, which sends their combined results to `events`.
    pub fn start(workspace: &Workspace, events: &Sender<AppEvent>) -> Self {
        let (reload, reload_receiver) = mpsc::channel();
        let (updates, update_receiver) = mpsc::channel();
        let (tree_sender, tree_receiver) = mpsc::channel();
        let (history_sender, history_receiver) = mpsc::channel();
        let (prefetch_sender, prefetch_receiver) = mpsc::channel();
        let create_worker = || LoaderWorker {
            workspace: workspace.clone(),
            updates: updates.clone(),
            reload: reload.clone(),
            events: events.clone(),
        };

        let state_worker = create_worker();
        let tree_worker = create_worker();
        let history_worker = create_worker();
        thread::spawn(move || state_worker.run_state_loop(&reload_receiver, &tree_sender));
        thread::spawn(move || {
            tree_worker.run_tree_loop(&tree_receiver, prefetch_sender, &history_sender)
        });
        thread::spawn(move || {
            history_worker.run_history_loop(&prefetch_receiver, &history_receiver)
        });

        let events = events.clone();
        thread::spawn(move || {
            lower_priority(5);
            run_publisher(&update_receiver, &events);
        });
        Self { reload, updates }
    }
}

/// Calls `on_report` with each new report until it returns `false`. Needs no terminal.
pub fn watch_reports(
    workspace: &Workspace,
    mut on_report: impl FnMut(&ProjectSnapshot, &ProjectReport) -> bool,
) {
    let (sender, events) = mpsc::channel();
    let _loader = LiveLoader::start(workspace, &sender);

    for event in events {
        if matches!(event, AppEvent::ViewLoaded(view) if !on_report(&view.snapshot, &view.report)) {
            return;
        }
    }
}

/// Lowers the priority of this thread and its children below input handling and the agent's builds.
/// Only Linux supports per-thread niceness.
fn lower_priority(niceness: i32) {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(niceness);
    }
}

/// Handles the newest of `requests` and drops the others. During a burst it sleeps for as long as
/// it worked, up to 500 ms, to leave CPU time for the agent.
fn process_latest_requests<T>(requests: &Receiver<T>, mut handle_request: impl FnMut(T)) {
    let mut cooldown_end = Instant::now();
    let mut burst_count = 0;
    while let Ok(first) = requests.recv() {
        let cooldown = cooldown_end.saturating_duration_since(Instant::now());
        burst_count = if cooldown.is_zero() { 0 } else { burst_count + 1 };
        thread::sleep(if burst_count > 2 { cooldown } else { Duration::ZERO });
        let start_time = Instant::now();
        handle_request(requests.try_iter().last().unwrap_or(first));
        cooldown_end = Instant::now() + start_time.elapsed().min(Duration::from_millis(500));
    }
}

/// The data that each loader thread owns.
struct LoaderWorker {
    workspace: Workspace,
    updates: Sender<SnapshotUpdate>,
    reload: Sender<Option<ReloadRequest>>,
    events: Sender<AppEvent>,
}

impl LoaderWorker {
    fn run_state_loop(
        &self,
        reload_receiver: &Receiver<Option<ReloadRequest>>,
        tree_sender: &Sender<Arc<ProjectState>>,
    ) {
        lower_priority(5);
        let mut loader = ProjectStateLoader::new(&self.workspace);
        let mut watcher = None;
        let mut followed_files = Vec::new();
        let mut last_tree_inputs = None;

        let mut batch = vec![Some(ReloadRequest::Changed(ReloadScope::Everything))];
        while !batch.contains(&None) {
            let is_full_reload =
                batch.contains(&Some(ReloadRequest::Changed(ReloadScope::Everything)));
            if is_full_reload {
                _ = self.updates.send(SnapshotUpdate::TreeInvalidated(Instant::now()));
            }
            let mut state = Arc::new(loader.load_without_discovery());
            _ = self.updates.send(SnapshotUpdate::State(state.clone()));
            if is_full_reload && loader.discover_plans() {
                state = Arc::new(loader.load_without_discovery());
                _ = self.updates.send(SnapshotUpdate::State(state.clone()));
            }

            // A journal line or a note changes neither the fingerprint nor a baseline. A stamp or
            // an accepted config can, and `start` changes the attribution of later work.
            let tree_inputs = Some((
                state.ledger.records.len(),
                state.settings.config.clone(),
                state.setup.clone(),
                state.list.plan_id().map(str::to_owned),
                state.evidence.work_records.clone(),
            ));
            if tree_inputs != last_tree_inputs || is_full_reload {
                last_tree_inputs = tree_inputs;
                _ = tree_sender.send(state.clone());
            }

            // Start the watcher after the first load, so that it does not delay the first frame.
            let watcher = watcher.get_or_insert_with(|| self.start_watcher());
            for request in batch {
                if let Some(ReloadRequest::WatchDirectories(directories)) = request {
                    watcher.include_directories(directories);
                }
            }

            let watched_files = self.list_watched_files(&state);
            if watched_files != followed_files {
                followed_files.clone_from(&watched_files);
                watcher.follow_files(watched_files);
            }

            batch = vec![reload_receiver.recv().ok().flatten()];
            batch.extend(reload_receiver.try_iter());
        }
    }

    fn start_watcher(&self) -> WatcherHandle {
        let reload = self.reload.clone();
        let events = self.events.clone();
        let forward_event = move |event| match event {
            WatcherEvent::HealthChanged(health) => _ = events.send(AppEvent::WatcherHealth(health)),
            WatcherEvent::Changed(scope) => _ = reload.send(Some(ReloadRequest::Changed(scope))),
        };

        let Workspace { location, reviewer_store, .. } = &self.workspace;
        let ignore_file = self.workspace.global_ignore_file();
        WatcherHandle::start(
            location.clone(),
            reviewer_store.watched_directories().to_vec(),
            ignore_file,
            forward_event,
        )
    }

    fn list_watched_files(&self, state: &ProjectState) -> Vec<PathBuf> {
        let logs = state.logs.progress_logs().map(|log| log.path.as_str());
        let project_paths = state.list.path.as_deref().into_iter().chain(logs).chain([LEDGER_FILE]);
        let mut paths: Vec<PathBuf> =
            project_paths.map(|path| self.workspace.join_path(path)).collect();
        paths.extend(self.workspace.list_hook_config_files());
        paths.extend(
            self.workspace
                .list_other_worktrees()
                .iter()
                .flat_map(|other| other.local_store.activity_paths()),
        );

        // Token usage and some failures appear only in transcripts, without a hook event.
        let transcripts = state.worktrees().flat_map(|worktree| {
            list_recent_transcripts(&worktree.journal).into_iter().rev().take(3)
        });
        paths.extend(transcripts.map(PathBuf::from));
        paths
    }

    fn run_tree_loop(
        &self,
        requests: &Receiver<Arc<ProjectState>>,
        prefetch_sender: Sender<Arc<ProjectState>>,
        history_sender: &Sender<(Arc<ProjectState>, LoadState<WorkTreeSnapshot>)>,
    ) {
        lower_priority(10);
        let mut watched_directories = Vec::new();
        let mut prefetch_sender = Some(prefetch_sender);

        process_latest_requests(requests, |state| {
            if let Some(sender) = prefetch_sender.take() {
                _ = sender.send(state.clone());
            }

            let read_started_at = Instant::now();
            let tree: LoadState<WorkTreeSnapshot> = load_work_tree(&self.workspace, &state).into();

            let directories =
                tree.as_ready().map(WorkTreeSnapshot::list_directories).unwrap_or_default();
            if directories != watched_directories {
                let paths = directories.iter().map(|directory| self.workspace.join_path(directory));
                _ = self.reload.send(Some(ReloadRequest::WatchDirectories(paths.collect())));
                watched_directories = directories;
            }

            _ = self.updates.send(SnapshotUpdate::Tree(tree.clone(), read_started_at));
            _ = history_sender.send((state, tree));
        });
    }

    fn run_history_loop(
        &self,
        prefetch_receiver: &Receiver<Arc<ProjectState>>,
        requests: &Receiver<(Arc<ProjectState>, LoadState<WorkTreeSnapshot>)>,
    ) {
        lower_priority(10);
        let mut history_loader = HistoryLoader::new(&self.workspace);
        let mut attribution_loader = AttributionLoader::new(&self.workspace);

        let mut is_first = true;
        if let Ok(state) = prefetch_receiver.recv() {
            history_loader.prefetch_baselines(&state);
        }
        process_latest_requests(requests, |(state, tree)| {
            if let Some(tree) = tree.as_ready().filter(|_| std::mem::take(&mut is_first))
                && let Ok(baselines) = history_loader.load_baselines(&state, tree)
            {
                _ = self.updates.send(SnapshotUpdate::Baselines(Box::new(baselines)));
            }

            let history = tree.require_ready().and_then(|tree| history_loader.load(&state, tree));
            _ = self.updates.send(SnapshotUpdate::History(history.into()));

            let attribution =
                tree.require_ready().and_then(|tree| attribution_loader.load(&state, tree));
            _ = self.updates.send(SnapshotUpdate::Attribution(attribution.into()));

            prune_stamped_content(&self.workspace, &state);
        });
    }
}
