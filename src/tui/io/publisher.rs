//! Merges the parts of a snapshot as they arrive, and sends each new view to the TUI.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::guard::status::find_next_report_change;
use crate::history::History;
use crate::history::baseline::Baselines;
use crate::project::snapshot::{LoadState, ProjectSnapshot, ProjectState};
use crate::proof::attribution::feature_commits::Attribution;
use crate::tui::state::effect::AppEvent;
use crate::tui::tabs::pane::{ProjectView, VisiblePanes};
use crate::util::digest::Digest;
use crate::util::time::{Clock, UnixMillis};

/// How long a new tree waits for its history, so that rows do not flicker to "reading".
const HISTORY_GRACE_PERIOD: Duration = Duration::from_millis(60);

/// How long the old tree remains in use after a change that it does not include. After that it is
/// discarded.
const STALE_TREE_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// A message to the publisher thread.
pub enum SnapshotUpdate {
    State(Arc<ProjectState>),
    /// The tree may have changed at this time.
    TreeInvalidated(Instant),
    /// A work tree and the time at which reading it started.
    Tree(LoadState<WorkTreeSnapshot>, Instant),
    Baselines(Box<Baselines>),
    History(LoadState<History>),
    Attribution(LoadState<Attribution>),
    RunningCheck(Option<(Digest, UnixMillis)>),
    DropView(Arc<ProjectView>),
    Stop,
}

struct PendingTree {
    tree: LoadState<WorkTreeSnapshot>,
    read_started_at: Instant,
    deadline: Instant,
}

struct SnapshotPublisher {
    snapshot: ProjectSnapshot,
    visible_panes: VisiblePanes,
    /// A new tree that waits for its history.
    pending_tree: Option<PendingTree>,
    /// The times of the changes that the snapshot's tree does not include, oldest first.
    invalidation_times: VecDeque<Instant>,
    /// The next time at which the report changes without any new input.
    next_refresh: Option<Instant>,
}

/// Applies the updates from `update_receiver` and sends each new view to `events`, until stopped.
pub fn run_publisher(update_receiver: &Receiver<SnapshotUpdate>, events: &Sender<AppEvent>) {
    // Wait for the project state first, since every other part depends on it.
    let mut batch = Vec::new();
    let state = loop {
        match update_receiver.recv() {
            Ok(SnapshotUpdate::State(state)) => break state,
            Ok(SnapshotUpdate::Stop) | Err(_) => return,
            Ok(other) => batch.push(other),
        }
    };

    let snapshot = ProjectSnapshot {
        clock: Clock::system(),
        state,
        tree: LoadState::Loading,
        history: LoadState::Loading,
        attribution: LoadState::Loading,
        running_check: None,
        baselines: None,
    };
    let mut publisher = SnapshotPublisher {
        snapshot,
        visible_panes: VisiblePanes::default(),
        pending_tree: None,
        invalidation_times: VecDeque::new(),
        next_refresh: None,
    };

    let mut needs_publish = true;
    loop {
        for update in batch.drain(..).chain(update_receiver.try_iter()) {
            if matches!(update, SnapshotUpdate::Stop) {
                return;
            }
            needs_publish |= publisher.apply_update(update);
        }
        needs_publish |= publisher.reconcile_tree();
        if needs_publish {
            _ = events.send(AppEvent::ViewLoaded(Arc::new(publisher.build_view())));
        }

        match update_receiver.recv_timeout(publisher.next_timeout()) {
            Ok(update) => batch.push(update),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        // An empty batch means a timeout, so the view has changed with time alone.
        needs_publish = batch.is_empty();
    }
}

impl SnapshotPublisher {
    /// Applies `update` and returns whether the snapshot changed.
    fn apply_update(&mut self, update: SnapshotUpdate) -> bool {
        let is_changed = matches!(
            update,
            SnapshotUpdate::State(_)
                | SnapshotUpdate::Baselines(_)
                | SnapshotUpdate::History(_)
                | SnapshotUpdate::Attribution(_)
                | SnapshotUpdate::RunningCheck(_)
        );
        match update {
            SnapshotUpdate::State(state) => self.snapshot.state = state,
            SnapshotUpdate::Baselines(baselines) => self.snapshot.baselines = Some(*baselines),
            SnapshotUpdate::History(history) => {
                (self.snapshot.history, self.snapshot.baselines) = (history, None)
            }
            SnapshotUpdate::Attribution(attribution) => self.snapshot.attribution = attribution,
            SnapshotUpdate::RunningCheck(running_check) => {
                self.snapshot.running_check = running_check
            }
            SnapshotUpdate::TreeInvalidated(time) => self.invalidation_times.push_back(time),
            SnapshotUpdate::Tree(tree, read_started_at) => {
                // Retain the first deadline, so that a stream of trees cannot postpone it forever.
                let previous_deadline = self.pending_tree.as_ref().map(|pending| pending.deadline);
                let deadline =
                    previous_deadline.unwrap_or_else(|| Instant::now() + HISTORY_GRACE_PERIOD);
                self.pending_tree = Some(PendingTree { tree, read_started_at, deadline });
            }
            SnapshotUpdate::DropView(view) => drop(view),
            SnapshotUpdate::Stop => {}
        }
        is_changed
    }

    /// Installs a pending tree that is due, or discards an expired one. Returns whether it did so.
    fn reconcile_tree(&mut self) -> bool {
        let history_tree_time =
            self.snapshot.history.as_ready().map(|history| history.tree_read_at);
        // The user can act on rows built from history, and those actions need a tree.
        let is_needed =
            history_tree_time.is_some() && matches!(self.snapshot.tree, LoadState::Loading);
        let is_due = |pending: &mut PendingTree| {
            is_needed
                || pending.deadline <= Instant::now()
                || pending.tree.as_ready().map(|tree| tree.read_at) == history_tree_time
        };

        let mut is_changed = false;
        if let Some(PendingTree { tree, read_started_at, .. }) = self.pending_tree.take_if(is_due) {
            self.invalidation_times.retain(|time| *time > read_started_at);
            self.snapshot.tree = tree;
            is_changed = true;
        }
        if self.tree_expiry().is_some_and(|time| time <= Instant::now()) {
            self.snapshot.tree = LoadState::Loading;
            is_changed = true;
        }
        is_changed
    }

    fn tree_expiry(&self) -> Option<Instant> {
        self.snapshot.tree.as_ready()?;
        Some(*self.invalidation_times.front()? + STALE_TREE_GRACE_PERIOD)
    }

    /// Returns the time until the next deadline.
    fn next_timeout(&self) -> Duration {
        let deadlines = [
            self.pending_tree.as_ref().map(|pending| pending.deadline),
            self.tree_expiry(),
            self.next_refresh,
        ];
        let next = deadlines.into_iter().flatten().min();
        next.map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()))
    }

    fn build_view(&mut self) -> ProjectView {
        let now = UnixMillis::now();
        self.snapshot.clock.now = now;
        let view = ProjectView::new(self.snapshot.clone(), self.visible_panes.clone());

        // A running check displays its elapsed seconds.
        let next = match self.snapshot.running_check {
            Some(_) => Some(now.add_millis(1000)),
            None => find_next_report_change(&view.report, now),
        };
        self.next_refresh =
            next.map(|time| Instant::now() + Duration::from_millis((time.0 - now.0).max(1) as u64));
        view
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tree_read_before_an_expired_invalidation_is_not_published() {
        let (updates, update_receiver) = std::sync::mpsc::channel();
        let (events, views) = std::sync::mpsc::channel();
        std::thread::spawn(move || run_publisher(&update_receiver, &events));
        updates.send(SnapshotUpdate::State(ProjectState::from_list(None).into())).unwrap();
        assert!(matches!(views.recv(), Ok(AppEvent::ViewLoaded(_))));

        let changed_at = Instant::now() - STALE_TREE_GRACE_PERIOD;
        updates.send(SnapshotUpdate::TreeInvalidated(changed_at)).unwrap();
        for (read_started_at, is_shown) in
            [(changed_at - STALE_TREE_GRACE_PERIOD, false), (Instant::now(), true)]
        {
            updates
                .send(SnapshotUpdate::Tree(Ok(WorkTreeSnapshot::default()).into(), read_started_at))
                .unwrap();
            let Ok(AppEvent::ViewLoaded(view)) = views.recv() else { panic!("no view came") };
            assert_eq!(view.snapshot.tree.as_ready().is_some(), is_shown);
        }
    }
}
