//! The effects that `update_state` requests, and the events that it receives.

use std::path::PathBuf;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::diff_view::{DiffRequest, DiffView};
use crate::checks::consent::ConsentRequest;
use crate::checks::definition::Check;
use crate::error::Result;
use crate::guardrails::rule::{BacktestCorpus, GuardrailDraft};
use crate::history::diff::DiffSource;
use crate::monitor::agent_state::status::Notification;
use crate::monitor::messages::SubjectRef;
use crate::project::report::ProjectReport;
use crate::proof::attribution::feature_commits::Attachment;
use crate::proof::fail_to_pass::ProveRequest;
use crate::quality::metrics::{CleanupTask, QualityReport};
use crate::stamps::signing::{PreparedStamps, StampDecision, StampTarget};
use crate::syntax::outline::LineHighlights;
use crate::test_runners::test_result::{TestId, TestResult};
use crate::tui::dialogs::guardrail::PreviewResult;
use crate::tui::tabs::pane::ProjectView;
use crate::util::digest::Digest;
use crate::watcher::event::WatcherHealth;

/// An input to `update_state`: a terminal event, or a result from a background thread.
pub enum AppEvent {
    Input(crossterm::event::Event),
    ViewLoaded(Arc<ProjectView>),
    Caption(String),
    WatcherHealth(WatcherHealth),
    TaskFinished(Result<String>),
    ConsentRequired(Vec<ConsentRequest>, JobKind),
    JobStepStarted(String),
    JobOutput(String),
    JobFinished(Result<String>),
    /// The stamps to sign, and whether the key is on a hardware token.
    StampPrepared(Result<(PreparedStamps, bool)>),
    StampSigned(Result<String>),
    KeyUnlocked(bool),
    Fetched(RequestId, Result<FetchResponse>),
    /// The syntax highlights of both sides of a diff's file, identified by its content digest.
    HighlightsLoaded(Digest, [Vec<LineHighlights>; 2]),
    /// The digests of the saved seen files and checked steps.
    CheckedItemsLoaded(Vec<Digest>),
    CorpusLoaded(Result<Arc<BacktestCorpus>>),
    GuardrailPreviewed(Box<(GuardrailDraft, PreviewResult)>),
    GuardrailAdded(Result<String>),
    Quit,
}

/// Distinguishes the response to an [`AppEffect::Fetch`] from the responses to earlier ones.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RequestId(u64);

impl RequestId {
    /// Returns the id that follows this one.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Content that must be loaded before it can be opened.
#[derive(Clone)]
pub enum FetchRequest {
    Diff {
        view: Arc<ProjectView>,
        source: DiffSource,
        request: DiffRequest,
    },
    Quality,
    Worktrees,
    /// The source location of a test.
    TestLocation(TestResult),
    Attachment(Attachment),
}

/// The loaded content for a [`FetchRequest`].
pub enum FetchResponse {
    Diff(Box<DiffView>),
    Quality(Box<QualityReport>),
    Worktrees(Vec<(PathBuf, ProjectReport)>),
    Text {
        title: String,
        text: String,
    },
    Terminal(TerminalRequest),
    /// There is nothing to open, for this reason.
    Empty(String),
}

/// The kind of a cancellable background job, with its arguments.
#[derive(Clone)]
pub enum JobKind {
    Checks(Vec<Check>),
    /// An automatic re-run, which skips unaccepted checks instead of asking for consent.
    Rerun(Vec<Check>),
    Verify(String, Option<String>),
    Prove(ProveRequest),
    Bisect(String),
    Evaluate(Vec<SubjectRef>),
}

/// The inputs needed to sign prepared stamps.
#[derive(Clone)]
pub struct SignRequest {
    pub prepared: PreparedStamps,
    pub decision: StampDecision,
    pub passphrase: Zeroizing<String>,
    pub is_hardware_key: bool,
    pub unlock_minutes: u64,
}

/// A side effect that `update_state` requests.
#[derive(Clone)]
pub enum AppEffect {
    /// Records consent for the requests, then runs the job unless it needs further consent.
    RunJob(Vec<ConsentRequest>, JobKind),
    CancelJob,
    AcceptConfig(String),
    /// The subjects that `evaluator.auto` has not evaluated yet.
    AutoEvaluate(Vec<(SubjectRef, Digest)>),
    AddCleanup(CleanupTask),
    LoadCorpus,
    PreviewGuardrail(GuardrailDraft, Arc<BacktestCorpus>),
    AddGuardrail(GuardrailDraft),
    StartFeature(String),
    BlockFeature(String, String),
    SendNote {
        text: String,
        location: Option<String>,
        /// Replaces the default status message shown after the note is sent.
        success_message: Option<String>,
    },
    /// The question's id, and the answer.
    SendAnswer(Option<String>, String),
    AddPersistentNote(String),
    RemovePersistentNote(String),
    /// The new notifications and the fixed alerts, for `notify_command`.
    SendNotifications(Vec<Notification>, Vec<String>),
    SetPause(Option<String>),
    PrepareStamp(StampTarget),
    SignStamp(Box<SignRequest>),
    LockKey,
    Fetch(RequestId, FetchRequest),
    SetChecked(Digest, bool),
    /// Sets a feature's tests. `None` restores automatic detection.
    SelectTests(String, Option<Vec<TestId>>),
    /// Sets the current plan, for the agent too. `None` restores automatic detection.
    SelectPlan(Option<String>),
    ViewPlan(String),
    SwitchWorktree(PathBuf),
    SaveTheme(String),
    Reload,
    /// Drops a view on another thread, since freeing a large one takes longer than a frame.
    DropView(Arc<ProjectView>),
    Terminal(TerminalRequest),
    Quit,
}

/// An effect that needs direct access to the terminal.
#[derive(Clone, Debug, PartialEq)]
pub enum TerminalRequest {
    Bell,
    Notify(String),
    SetTitle(String),
    Copy(String),
    OpenEditor(String, usize),
    ShowImage(PathBuf),
    Suspend,
    Redraw,
}
