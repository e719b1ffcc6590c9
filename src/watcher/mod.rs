//! Watches a project and emits debounced change events. An event only signals the need to reload.

mod directories;
pub mod event;
mod missed_events;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use notify::{Event, EventKind};

use self::directories::WatchedDirectories;
use self::event::{ReloadScope, WatcherEvent, WatcherHealth};
use self::missed_events::MissedEventMonitor;
use crate::util::paths::RepoLocation;

const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(15);
const MAX_DEBOUNCE_DELAY: Duration = Duration::from_millis(150);
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const MISSED_EVENT_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const EVENT_QUEUE_CAPACITY: usize = 4096;

enum WatcherMessage {
    Event(notify::Result<Event>),
    FollowFiles(Vec<PathBuf>),
    IncludeDirectories(Vec<PathBuf>),
    Stop,
}

/// A handle to the watcher thread, which stops when the handle is dropped.
pub struct WatcherHandle(SyncSender<WatcherMessage>);

impl WatcherHandle {
    /// Starts watching `location` and the `store_directories` outside the work tree, and calls
    /// `on_event` from the watcher thread. `ignore_file` is git's global ignore file.
    pub fn start(
        location: RepoLocation,
        store_directories: Vec<PathBuf>,
        ignore_file: PathBuf,
        on_event: impl Fn(WatcherEvent) + Send + 'static,
    ) -> Self {
        let (sender, messages) = mpsc::sync_channel(EVENT_QUEUE_CAPACITY);
        let events = sender.clone();
        let overflow_flag = Arc::new(AtomicBool::new(false));
        let has_overflowed = overflow_flag.clone();
        let handler = move |event: notify::Result<Event>| {
            let is_access =
                matches!(&event, Ok(event) if matches!(event.kind, EventKind::Access(_)));
            if !is_access && events.try_send(WatcherMessage::Event(event)).is_err() {
                overflow_flag.store(true, Ordering::SeqCst);
            }
        };

        std::thread::spawn(move || {
            let missed_event_monitor = MissedEventMonitor::new(&location);
            WatcherThread {
                directories: WatchedDirectories::new(
                    location,
                    store_directories,
                    ignore_file,
                    Arc::new(handler),
                ),
                missed_event_monitor,
                messages,
                has_overflowed,
            }
            .run(&on_event)
        });
        Self(sender)
    }

    /// Watches `directories` even if git ignores them.
    pub fn include_directories(&self, directories: Vec<PathBuf>) {
        _ = self.0.send(WatcherMessage::IncludeDirectories(directories));
    }

    /// Watches `files`, the plan, log and hook configuration files, even if git ignores them.
    pub fn follow_files(&self, files: Vec<PathBuf>) {
        _ = self.0.send(WatcherMessage::FollowFiles(files));
    }
}

impl Drop for WatcherHandle {
    fn drop(&mut self) {
        _ = self.0.send(WatcherMessage::Stop);
    }
}

struct WatcherThread {
    directories: WatchedDirectories,
    missed_event_monitor: MissedEventMonitor,
    messages: Receiver<WatcherMessage>,
    /// Set when an event was lost, in the kernel's queue or in `messages`.
    has_overflowed: Arc<AtomicBool>,
}

struct WatcherStopped;

impl WatcherThread {
    fn run(mut self, on_event: &impl Fn(WatcherEvent)) -> WatcherStopped {
        self.directories.reset_watches();

        // Changes made before the watches were registered were missed.
        let mut change = Some(ReloadScope::Everything);
        let mut polling_reason = None;
        let mut last_poll = Instant::now();

        loop {
            let has_lost_events = self.has_overflowed.swap(false, Ordering::SeqCst);
            let is_poll_due = polling_reason.is_some() && last_poll.elapsed() >= POLL_INTERVAL;
            if has_lost_events || is_poll_due && self.directories.failure_reason().is_some() {
                self.directories.reset_watches();
            }

            self.directories.register_pending_watches();
            let failure_reason = self
                .directories
                .failure_reason()
                .or(self.missed_event_monitor.failure_reason())
                .map(str::to_owned);
            let health = match (&polling_reason, &failure_reason) {
                (previous_reason, Some(reason)) => (*previous_reason != failure_reason)
                    .then(|| WatcherHealth::Polling(reason.clone())),
                (Some(_), None) => Some(WatcherHealth::Recovered("a time of polling")),
                (None, None) => has_lost_events.then_some(WatcherHealth::Recovered(
                    "more changes at once than the queue holds",
                )),
            };

            if has_lost_events || is_poll_due || health.is_some() {
                (change, last_poll) = (Some(ReloadScope::Everything), Instant::now());
            }

            if let Some(change) = change {
                on_event(WatcherEvent::Changed(change));
            }
            if let Some(health) = health {
                on_event(WatcherEvent::HealthChanged(health));
            }
            polling_reason = failure_reason;

            let idle_timeout = if polling_reason.is_some() {
                POLL_INTERVAL.saturating_sub(last_poll.elapsed())
            } else {
                MISSED_EVENT_CHECK_INTERVAL
            };
            change = match self
                .debounce_changes(idle_timeout)
                .and_then(|change| Ok(change.max(self.check_missed_events()?)))
            {
                Ok(change) => change,
                Err(stopped) => return stopped,
            };
        }
    }

    /// Waits up to `idle_timeout` for a change, then until changes pause or the maximum delay ends.
    fn debounce_changes(
        &mut self,
        idle_timeout: Duration,
    ) -> Result<Option<ReloadScope>, WatcherStopped> {
        let mut change = None;
        let mut deadline = Instant::now() + idle_timeout;
        while let Some(remaining) = deadline.checked_duration_since(Instant::now()) {
            let message = match self.messages.recv_timeout(if change.is_some() {
                remaining.min(DEBOUNCE_INTERVAL)
            } else {
                remaining
            }) {
                Err(RecvTimeoutError::Timeout) => break,
                message => message.unwrap_or(WatcherMessage::Stop),
            };

            let message_scope = self.handle_message(message)?;
            if change.is_none() && message_scope.is_some() {
                deadline = Instant::now() + MAX_DEBOUNCE_DELAY;
            }

            change = change.max(message_scope);
        }

        Ok(change)
    }

    fn handle_message(
        &mut self,
        message: WatcherMessage,
    ) -> Result<Option<ReloadScope>, WatcherStopped> {
        Ok(match message {
            WatcherMessage::Event(Ok(event)) if !event.need_rescan() => {
                self.missed_event_monitor.record_event(&event.paths);
                self.directories.handle_event(event)
            }
            WatcherMessage::Event(_) => {
                self.has_overflowed.store(true, Ordering::SeqCst);
                Some(ReloadScope::Everything)
            }
            WatcherMessage::FollowFiles(files) => {
                self.missed_event_monitor.follow_files(&files);
                self.directories.follow_files(files);
                Some(ReloadScope::Stores)
            }
            WatcherMessage::IncludeDirectories(directories) => {
                self.directories.include_directories(directories).then_some(ReloadScope::Everything)
            }
            WatcherMessage::Stop => return Err(WatcherStopped),
        })
    }

    /// Polls for changes without an event, and waits briefly for a late event before confirming.
    fn check_missed_events(&mut self) -> Result<Option<ReloadScope>, WatcherStopped> {
        if !self.missed_event_monitor.poll_unreported_changes() {
            return Ok(None);
        }
        self.debounce_changes(4 * MAX_DEBOUNCE_DELAY)?;
        self.missed_event_monitor.confirm_missed_events(
            self.directories.failure_reason().is_some()
                || self.has_overflowed.load(Ordering::SeqCst),
        );
        Ok(Some(ReloadScope::Everything))
    }
}
