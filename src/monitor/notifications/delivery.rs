//! Detects new notifications and passes each to the user's `notify_command`.

use std::collections::HashSet;
use std::sync::mpsc;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use crate::monitor::agent_state::status::Notification;
use crate::process::run_with_input::pipe_to_shell_command;
use crate::project::report::ProjectReport;
use crate::project::snapshot::{LoadState, ProjectSnapshot};
use crate::project::workspace::Workspace;

const NOTIFY_COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SENT_KEYS: usize = 2000;

/// The deduplication keys of the notifications seen so far.
#[derive(Default)]
pub struct NotificationHistory {
    seen_keys: HashSet<String>,
    /// Tracked separately, since an alert that is fixed and then recurs is a new notification.
    seen_alert_keys: HashSet<String>,
    /// This worktree's alerts are known only after the git history is loaded.
    are_alerts_initialized: bool,
    is_initialized: bool,
}

/// The change in notifications between two reports.
#[derive(Default)]
pub struct NotificationDiff {
    /// The notifications that existed at the first update and are still active.
    pub preexisting: Vec<Notification>,
    pub added: Vec<Notification>,
    pub resolved_keys: Vec<String>,
}

impl NotificationHistory {
    /// Records the notifications of `report`, and returns the change since the last update.
    pub fn update(
        &mut self,
        snapshot: &ProjectSnapshot,
        report: &ProjectReport,
    ) -> NotificationDiff {
        let mut diff = NotificationDiff::default();
        for notification in &report.notifications {
            let (keys, is_first_update) = match notification.needs_history {
                true => (&mut self.seen_alert_keys, !self.are_alerts_initialized),
                false => (&mut self.seen_keys, !self.is_initialized),
            };
            match keys.insert(notification.dedup_key.clone()) {
                true if is_first_update => {
                    diff.preexisting.extend(notification.is_active.then(|| notification.clone()))
                }
                true => diff.added.push(notification.clone()),
                false => {}
            }
        }

        if snapshot.tree.as_ready().zip(snapshot.history.as_ready()).is_some()
            && report.features.is_some()
        {
            let current_keys: HashSet<&String> =
                report.notifications.iter().map(|notification| &notification.dedup_key).collect();
            diff.resolved_keys =
                self.seen_alert_keys.extract_if(|key| !current_keys.contains(key)).collect();
        }
        self.are_alerts_initialized |= !matches!(snapshot.history, LoadState::Loading);
        self.is_initialized = true;
        diff
    }
}

enum NotifierMessage {
    Notify(Notification),
    ClearKeys(Vec<String>),
}

/// Runs `notify_command` in the background. No run blocks the caller or another run.
pub struct Notifier(Sender<NotifierMessage>);

impl Notifier {
    /// Starts the notifier thread. `on_error` is called for each run that fails or times out.
    pub fn new(
        workspace: &Workspace,
        command: String,
        on_error: impl Fn(String) + Clone + Send + 'static,
    ) -> Self {
        let (sender, receiver) = mpsc::channel();
        let sent_store = workspace.reviewer_store.sent_notifications();
        let home = workspace.dirs.home.clone();

        thread::spawn(move || {
            for message in receiver {
                match message {
                    NotifierMessage::ClearKeys(resolved_keys) => {
                        _ = sent_store.update(|sent_keys| {
                            sent_keys.retain(|key| !resolved_keys.contains(key))
                        })
                    }
                    // If the key cannot be stored, a duplicate notification is better than none.
                    NotifierMessage::Notify(notification)
                        if sent_store
                            .update(|sent_keys| try_mark_sent(sent_keys, &notification))
                            .unwrap_or(true) =>
                    {
                        let command = command.clone();
                        let home = home.clone();
                        let on_error = on_error.clone();
                        thread::spawn(move || {
                            if let Err(reason) = pipe_to_shell_command(
                                &command,
                                &home,
                                &(notification.to_json_line() + "\n"),
                                NOTIFY_COMMAND_TIMEOUT,
                            ) {
                                on_error(format!(
                                    "notify_command {reason}. Mend it in cockpit.toml."
                                ));
                            }
                        });
                    }
                    NotifierMessage::Notify(_) => {}
                }
            }
        });
        Self(sender)
    }

    /// Queues `notifications`, and clears `resolved_keys` so that they can be sent again.
    pub fn send(&self, notifications: &[Notification], resolved_keys: Vec<String>) {
        // The thread lives as long as `self`, so sending cannot fail.
        notifications.iter().for_each(|notification| {
            _ = self.0.send(NotifierMessage::Notify(notification.clone()))
        });
        if !resolved_keys.is_empty() {
            _ = self.0.send(NotifierMessage::ClearKeys(resolved_keys));
        }
    }
}

/// Adds the key of `notification` to `sent_keys`, and returns whether it was new. A cockpit and a
/// `watch` can run concurrently, and only one should send it.
fn try_mark_sent(sent_keys: &mut Vec<String>, notification: &Notification) -> bool {
    let is_first = !sent_keys.contains(&notification.dedup_key);
    sent_keys.extend(is_first.then(|| notification.dedup_key.clone()));
    sent_keys.drain(..sent_keys.len().saturating_sub(MAX_SENT_KEYS));
    is_first
}
