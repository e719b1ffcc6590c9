//! Executes effects on background threads, so that drawing never blocks.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;

use super::fetch::execute_fetch;
use super::jobs::{JobChannels, execute_job};
use super::live_loader::{LiveLoader, ReloadRequest};
use super::preferences::{load_checked_items, save_checked_item, save_selected_plan, save_theme};
use super::publisher::SnapshotUpdate;
use super::queue::TaskQueue;
use super::signing::{KeyCache, prepare_signing};
use crate::checks::consent::{ConsentRequest, accept_config};
use crate::error::{Error, Result};
use crate::evaluator::background_queue::EvaluationQueue;
use crate::guardrails::backtest::{add_guardrail, backtest_draft};
use crate::guardrails::loader::load_corpus;
use crate::monitor::agent_state::status::Notification;
use crate::monitor::messages::operations::{
    NOTE_SENT_MESSAGE, add_persistent_note, answer_question, pause_agents, remove_persistent_notes,
    resume_agents, send_note,
};
use crate::monitor::notifications::delivery::Notifier;
use crate::process::job::CancellationToken;
use crate::project::workspace::Workspace;
use crate::proof::test_selection::save_test_selection;
use crate::quality::loader::add_cleanup_task;
use crate::tui::state::effect::{AppEffect, AppEvent, JobKind, SignRequest};
use crate::util::digest::Digest;
use crate::util::text;
use crate::watcher::event::ReloadScope;
use crate::workflow::transitions::{block_feature, start_with_limits_reset};

/// Executes [`AppEffect`]s and reports their results as [`AppEvent`]s.
pub struct EffectExecutor {
    pub workspace: Workspace,
    events: Sender<AppEvent>,
    live_loader: LiveLoader,
    /// Saves checked items and plan selections in the order of the key presses.
    queue: TaskQueue,
    notifier: Option<Notifier>,
    evaluation_queue: Option<EvaluationQueue>,
    notify_command: Option<String>,
    cancel_token: CancellationToken,
    key_cache: KeyCache,
}

impl EffectExecutor {
    /// Creates an executor, and starts loading and watching `workspace`.
    pub fn new(
        workspace: Workspace,
        events: Sender<AppEvent>,
        notify_command: Option<String>,
    ) -> Self {
        Self {
            notifier: None,
            evaluation_queue: None,
            notify_command,
            live_loader: LiveLoader::start(&workspace, &events),
            queue: TaskQueue::start(),
            workspace,
            events,
            cancel_token: CancellationToken::default(),
            key_cache: KeyCache::default(),
        }
    }

    /// Wraps `task` so that its result is sent to the event loop and the stores are then reloaded.
    fn create_task<W>(&self, task: W) -> impl FnOnce() + Send + use<W>
    where
        W: FnOnce(&Workspace) -> AppEvent + Send + 'static,
    {
        let workspace = self.workspace.clone();
        let events = self.events.clone();
        let reload = self.live_loader.reload.clone();

        // A send fails only while the TUI is exiting.
        move || {
            _ = events.send(task(&workspace));
            _ = reload.send(Some(ReloadRequest::Changed(ReloadScope::Stores)));
        }
    }

    fn spawn_mutation(&self, task: impl FnOnce(&Workspace) -> AppEvent + Send + 'static) {
        thread::spawn(self.create_task(task));
    }

    /// Runs a read-only `task` on a new thread, without a reload.
    fn spawn_query(&self, task: impl FnOnce(&Workspace) -> AppEvent + Send + 'static) {
        let workspace = self.workspace.clone();
        let events = self.events.clone();
        thread::spawn(move || events.send(task(&workspace)).is_ok());
    }

    fn spawn_with_message<T>(
        &self,
        success_message: impl Into<String>,
        task: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) {
        let success_message = success_message.into();
        self.spawn_mutation(|workspace| {
            AppEvent::TaskFinished(task(workspace).map(|_| success_message))
        });
    }

    /// Like [`Self::spawn_with_message`], for `text` that the user typed and the agent will read.
    /// Fails if `text` contains the passphrase of the unlocked key.
    fn send_text<T>(
        &self,
        success_message: impl Into<String>,
        text: String,
        send: impl FnOnce(&Workspace, &str) -> Result<T> + Send + 'static,
    ) {
        let key_cache = self.key_cache.clone();
        self.spawn_with_message(success_message, move |workspace| {
            key_cache.reject_passphrase(&text)?;
            send(workspace, &text)
        });
    }

    /// Starts executing `effect`. Any result arrives later as an event.
    pub fn execute_effect(&mut self, effect: AppEffect) {
        match effect {
            AppEffect::RunJob(accepted, job_kind) => self.spawn_job(accepted, job_kind),
            AppEffect::CancelJob => self.cancel_token.cancel(),
            AppEffect::AcceptConfig(text) => self
                .spawn_with_message("The config is accepted.", move |workspace| {
                    accept_config(workspace, &text)
                }),
            AppEffect::StartFeature(id) => self
                .spawn_with_message(format!("{id} is active."), move |workspace| {
                    start_with_limits_reset(workspace, &id)
                }),
            AppEffect::BlockFeature(id, reason) => {
                self.send_text(format!("{id} is blocked."), reason, move |workspace, reason| {
                    block_feature(workspace, &id, reason)
                })
            }
            AppEffect::AutoEvaluate(pending_subjects) => {
                let events = self.events.clone();
                let report_outcome =
                    move |outcome| _ = events.send(AppEvent::TaskFinished(outcome));
                self.evaluation_queue
                    .get_or_insert_with(|| EvaluationQueue::new(&self.workspace, report_outcome))
                    .enqueue(pending_subjects);
            }
            AppEffect::AddCleanup(task) => self.spawn_mutation(move |workspace| {
                AppEvent::TaskFinished(add_cleanup_task(workspace, &task))
            }),
            AppEffect::LoadCorpus => self.spawn_query(|workspace| {
                AppEvent::CorpusLoaded(load_corpus(workspace).map(Arc::new))
            }),
            AppEffect::PreviewGuardrail(draft, corpus) => self.spawn_query(move |_| {
                let preview = backtest_draft(&draft, &corpus);
                AppEvent::GuardrailPreviewed(Box::new((draft, preview)))
            }),
            AppEffect::AddGuardrail(draft) => self.spawn_mutation(move |workspace| {
                let message = format!("`{}` is in force. Commit the config.", draft.name);
                AppEvent::GuardrailAdded(add_guardrail(workspace, &draft).map(|()| message))
            }),
            AppEffect::SendNote { text, location, success_message } => {
                let confirmation = success_message.as_deref().unwrap_or(NOTE_SENT_MESSAGE);
                self.send_text(confirmation, text, |workspace, text| {
                    send_note(workspace, text, location)
                })
            }
            AppEffect::SendAnswer(id, text) => {
                self.send_text("Answered.", text, move |workspace, text| {
                    answer_question(workspace, id.as_deref(), text)
                })
            }
            AppEffect::AddPersistentNote(text) => {
                let confirmation = "The note is in every briefing; N drops it.";
                self.send_text(confirmation, text, add_persistent_note)
            }
            AppEffect::RemovePersistentNote(id) => self
                .spawn_with_message("Dropped from the briefing.", move |workspace| {
                    remove_persistent_notes(workspace, Some(&id))
                }),
            AppEffect::SendNotifications(notifications, fixed_alerts) => {
                self.send_notifications(&notifications, fixed_alerts)
            }
            AppEffect::SetPause(Some(reason)) => {
                self.send_text("Paused: the agent may only read.", reason, pause_agents)
            }
            AppEffect::SetPause(None) => self.spawn_with_message("Resumed.", resume_agents),
            AppEffect::SetChecked(digest, is_checked) => {
                self.save_checked_state(digest, is_checked)
            }
            AppEffect::SelectTests(id, tests) => {
                let message = match &tests {
                    Some(tests) => {
                        format!(
                            "{} has {}.",
                            text::format_feature_id(&id),
                            text::format_count(tests.len(), "test")
                        )
                    }
                    None => format!("The tests of {id} are found as before."),
                };
                self.spawn_with_message(message, move |workspace| {
                    save_test_selection(workspace, &id, tests)
                })
            }
            AppEffect::SelectPlan(plan_id) => self.select_plan(plan_id),
            AppEffect::ViewPlan(plan_id) => self.view_plan(Some(plan_id)),
            AppEffect::SaveTheme(name) => self
                .spawn_with_message(format!("The theme is {name}."), move |workspace| {
                    save_theme(&workspace.dirs, &name)
                }),

            AppEffect::PrepareStamp(target) => {
                let events = self.events.clone();
                self.queue.enqueue_detached(self.create_task(move |workspace| {
                    _ = events.send(AppEvent::CheckedItemsLoaded(load_checked_items(workspace)));
                    AppEvent::StampPrepared(prepare_signing(workspace, &target))
                }))
            }
            AppEffect::SignStamp(request) => _ = thread::spawn(self.create_sign_task(*request)),
            AppEffect::LockKey => {
                let key_cache = self.key_cache.clone();
                self.spawn_mutation(move |_| AppEvent::KeyUnlocked(!key_cache.clear()));
            }

            AppEffect::Fetch(request_id, fetch_request) => {
                let workspace = self.workspace.clone();
                let events = self.events.clone();
                self.queue.enqueue_detached(move || {
                    execute_fetch(&workspace, request_id, fetch_request, &events)
                });
            }
            AppEffect::SwitchWorktree(root) => self.switch_worktree(&root),

            AppEffect::Reload => {
                _ = self
                    .live_loader
                    .reload
                    .send(Some(ReloadRequest::Changed(ReloadScope::Everything)))
            }
            AppEffect::DropView(view) => {
                _ = self.live_loader.updates.send(SnapshotUpdate::DropView(view))
            }
            // The event loop handles these.
            AppEffect::Terminal(_) | AppEffect::Quit => {}
        }
    }

    fn send_notifications(&mut self, notifications: &[Notification], fixed_alerts: Vec<String>) {
        let Some(command) = &self.notify_command else { return };
        let events = self.events.clone();
        let report_error = move |message| {
            _ = events.send(AppEvent::TaskFinished(Err(Error::refused(message, ""))))
        };
        let create_notifier = || Notifier::new(&self.workspace, command.clone(), report_error);
        self.notifier.get_or_insert_with(create_notifier).send(notifications, fixed_alerts);
    }

    fn switch_worktree(&mut self, root: &Path) {
        match Workspace::open(self.workspace.dirs.clone(), root, Default::default()) {
            Ok(workspace) => {
                self.cancel_token.cancel();
                self.live_loader = LiveLoader::start(&workspace, &self.events);
                (self.workspace, self.evaluation_queue) = (workspace, None);
            }
            Err(error) => _ = self.events.send(AppEvent::TaskFinished(Err(error))),
        }
    }

    /// Reports only failures, since a late success message would replace that of a later key.
    fn save_checked_state(&self, digest: Digest, is_checked: bool) {
        let workspace = self.workspace.clone();
        let events = self.events.clone();
        self.queue.enqueue(move || {
            if let Err(error) = save_checked_item(&workspace, &digest, is_checked) {
                _ = events.send(AppEvent::TaskFinished(Err(error)));
            }
        });
    }

    fn select_plan(&mut self, plan_id: Option<String>) {
        self.view_plan(None);

        let message = match &plan_id {
            Some(plan_id) => format!("Picked {plan_id}; the config still wins."),
            None => "The current plan is found by itself again.".to_owned(),
        };
        self.queue.enqueue(self.create_task(|workspace| {
            AppEvent::TaskFinished(save_selected_plan(workspace, plan_id).map(|()| message))
        }));
    }

    /// Shows `plan_id` in this TUI only, without changing the agent's plan.
    fn view_plan(&mut self, plan_id: Option<String>) {
        if self.workspace.overrides.features != plan_id {
            (self.workspace.overrides.features, self.evaluation_queue) = (plan_id, None);
            self.live_loader = LiveLoader::start(&self.workspace, &self.events);
        }
    }

    fn spawn_job(&mut self, accepted: Vec<ConsentRequest>, job_kind: JobKind) {
        self.cancel_token = CancellationToken::default();
        let cancel = self.cancel_token.clone();
        let channels = JobChannels {
            events: self.events.clone(),
            updates: self.live_loader.updates.clone(),
            reload: self.live_loader.reload.clone(),
        };
        self.spawn_mutation(move |workspace| {
            execute_job(workspace, &accepted, job_kind, cancel, &channels)
        });
    }

    /// Returns a task that signs `request` and then reloads the project.
    pub fn create_sign_task(&self, request: SignRequest) -> impl FnOnce() + Send + 'static {
        let workspace = self.workspace.clone();
        let key_cache = self.key_cache.clone();
        let events = self.events.clone();
        let reload = self.live_loader.reload.clone();

        move || {
            key_cache.sign_stamp(&workspace, &request, events);
            _ = reload.send(Some(ReloadRequest::Changed(ReloadScope::Everything)));
        }
    }
}
