//! Sends the reviewer's notes and answers, pauses and resumes agents, and submits an agent's
//! requests and waits for their responses.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::{
    AgentInbox, Note, Pause, ReviewRequest, SubjectRef, list_open_requests, should_wake_agent,
};
use crate::clients::adapters::find_adapter;
use crate::error::{Error, Result};
use crate::monitor::agent_state::build_agent_statuses;
use crate::monitor::agent_state::status::AgentState;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::util::digest::Digest;
use crate::util::paths::RepoLocation;
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::watcher::WatcherHandle;

/// The number of delivered notes that are retained. Undelivered notes are never dropped.
const MAX_DELIVERED_NOTES: usize = 100;
const MAX_NOTE_CHARS: usize = 4000;
/// The total size of the persistent notes, which must fit in every briefing.
const MAX_PERSISTENT_NOTE_BYTES: usize = 2500;
/// The size of the prefix that a briefing adds to each note.
const NOTE_PREFIX_BYTES: usize = 40;

/// The confirmation shown after a note is sent.
pub const NOTE_SENT_MESSAGE: &str =
    "The note reaches the agent at its next tool call, prompt or start.";

/// Sends `message` to the agent. `location` is a `path` or `path:line` that it refers to.
pub fn send_note(workspace: &Workspace, message: &str, location: Option<String>) -> Result<()> {
    enqueue_notes(workspace, vec![Note { location, ..create_note(message)? }])
}

fn create_note(message: &str) -> Result<Note> {
    let text = message.trim().to_owned();
    let timestamp = UnixMillis::now();
    if text.is_empty() {
        return Err(Error::input("a note needs its text", "Give it with -m."));
    }
    if text.chars().count() > MAX_NOTE_CHARS {
        let error_message =
            format!("the note is longer than the limit of {MAX_NOTE_CHARS} characters");
        return Err(Error::input(error_message, "Send it in parts, or name a file that has it."));
    }

    let id = Digest::from_bytes(format!("{} {} {text}", timestamp.0, std::process::id()))
        .as_short_str()
        .to_owned();
    Ok(Note { id, timestamp, text, location: None, verdict: None, answered_request: None })
}

/// Answers the question `id`, or else the newest one, in the worktree where it was asked. Returns
/// the question's text.
pub fn answer_question(workspace: &Workspace, id: Option<&str>, message: &str) -> Result<String> {
    let state = ProjectStateLoader::new(workspace).load();
    let mut questions = list_open_requests(&state);
    questions.retain(|request| {
        request.subject.has_kind(SubjectRef::QUESTION)
            && id.is_none_or(|id| request.subject.id.as_deref() == Some(id))
    });

    let Some(question) = questions.into_iter().max_by_key(|question| question.timestamp) else {
        let fix = "`countersign status` lists the open ones, and `countersign note` needs none.";
        return Err(match id {
            Some(id) => Error::input(format!("no open question has the id {id}"), fix),
            None => Error::refused("no question is open", fix),
        });
    };

    let mut requests = state.worktrees().flat_map(|worktree| &worktree.requests);
    let answered_request = requests.find(|request| request.subject == question.subject).cloned();
    let other_worktrees = workspace.list_other_worktrees();
    let is_question_worktree =
        |other: &&Workspace| question.worktree.as_ref().is_some_and(|root| other.root() == root);
    let note = create_note(message)?;
    // The requester's clock may be ahead of this process's.
    let note = Note { answered_request, timestamp: note.timestamp.max(question.timestamp), ..note };
    enqueue_notes(
        other_worktrees.iter().find(is_question_worktree).unwrap_or(workspace),
        vec![note],
    )?;
    Ok(question.text)
}

/// Adds `notes` to the inbox, prunes old delivered notes, and wakes an idle agent if needed.
pub fn enqueue_notes(workspace: &Workspace, notes: Vec<Note>) -> Result<()> {
    let delivery_times =
        workspace.local_store.delivered_notes().read_or_default().unwrap_or_default();
    let requests = workspace.local_store.requests().read_or_default().unwrap_or_default();
    let should_wake = notes.iter().any(|note| should_wake_agent(note, &requests));

    workspace.reviewer_store.inbox().update(|inbox| {
        inbox.notes.extend(notes);

        // A note that resolves a request is retained for as long as the request is.
        let is_prunable = |note: &Note| {
            delivery_times.contains_key(&note.id)
                && !requests.iter().any(|request| note.resolves(request))
        };
        let excess_count = inbox.notes.len().saturating_sub(MAX_DELIVERED_NOTES);
        inbox.notes.extract_if(.., |note| is_prunable(note)).take(excess_count).for_each(drop);
    })?;
    sync_inbox_mirror(workspace)?;

    if should_wake {
        wake_idle_agent(workspace);
    }
    Ok(())
}

/// Sends a prompt to an idle agent, so that its hook delivers the notes. If that fails, the notes
/// remain undelivered.
fn wake_idle_agent(workspace: &Workspace) {
    const PROMPT: &str = "The reviewer has left you word through countersign. Act on it.";

    let state = ProjectStateLoader::new(workspace).load();
    let agents = build_agent_statuses(&state, &[], UnixMillis::now());
    let newest_agent =
        agents.iter().find(|agent| agent.is_in_current_worktree && !agent.is_inactive);
    let idle_agent = newest_agent.filter(|agent| {
        agent.state == AgentState::Idle && state.current_worktree.inbox.pause.is_none()
    });
    let command_line = idle_agent
        .and_then(|agent| find_adapter(&agent.client)?.build_wake_command(&agent.session, PROMPT));
    let Some((program, arguments)) = command_line.as_deref().and_then(<[String]>::split_first)
    else {
        return;
    };

    let mut command = Command::new(program);
    command.args(arguments).current_dir(workspace.root());
    if let Ok(mut child) =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    {
        std::thread::spawn(move || child.wait());
    }
}

/// Adds `message` to the notes in every briefing, unless they would exceed the size limit.
pub fn add_persistent_note(workspace: &Workspace, message: &str) -> Result<()> {
    let note = create_note(message)?;
    update_shared_inbox(workspace, |inbox| {
        let notes = inbox.persistent_notes.iter().chain([&note]);
        if notes.map(|note| note.text.len() + NOTE_PREFIX_BYTES).sum::<usize>()
            > MAX_PERSISTENT_NOTE_BYTES
        {
            let error_message = format!(
                "the standing notes would be past the limit of {MAX_PERSISTENT_NOTE_BYTES} bytes"
            );
            return Err(Error::input(
                error_message,
                "Shorten it, drop one with `note --drop ID`, or put it in AGENTS.md.",
            ));
        }

        inbox.persistent_notes.push(note);
        Ok(())
    })
}

/// Removes the persistent note `id`, or all persistent notes if `id` is `None`.
pub fn remove_persistent_notes(workspace: &Workspace, id: Option<&str>) -> Result<()> {
    update_shared_inbox(workspace, |inbox| {
        let ids = text::join_truncated(inbox.persistent_notes.iter().map(|note| &note.id), 6);
        let removed =
            inbox.persistent_notes.extract_if(.., |note| id.is_none_or(|id| note.id == id));
        match (removed.count(), id) {
            (0, Some(id)) => {
                let fix = if ids.is_empty() {
                    "There are none.".to_owned()
                } else {
                    format!("There are {ids}.")
                };
                Err(Error::input(format!("no standing note has the id {id}"), fix))
            }
            _ => Ok(()),
        }
    })
}

/// Pauses the agents in all worktrees.
pub fn pause_agents(workspace: &Workspace, reason: &str) -> Result<()> {
    let pause = Pause { timestamp: UnixMillis::now(), reason: reason.trim().to_owned() };
    update_shared_inbox(workspace, |inbox| Ok(inbox.pause.replace(pause))).map(drop)
}

/// Lifts the pause in all worktrees.
pub fn resume_agents(workspace: &Workspace) -> Result<()> {
    // Format 1 stored the pause in each worktree's inbox.
    for worktree in workspace.list_other_worktrees().iter().chain([workspace]) {
        let worktree_inbox = worktree.reviewer_store.inbox();
        if worktree_inbox.read_or_default()?.pause.is_some() {
            worktree_inbox.update(|inbox| inbox.pause = None)?;
        }
    }
    update_shared_inbox(workspace, |inbox| Ok(inbox.pause.take())).map(drop)
}

fn update_shared_inbox<T>(
    workspace: &Workspace,
    change: impl FnOnce(&mut AgentInbox) -> Result<T>,
) -> Result<T> {
    let result = workspace.reviewer_store.shared_inbox().update(change)??;
    workspace.list_other_worktrees().iter().chain([workspace]).try_for_each(sync_inbox_mirror)?;
    Ok(result)
}

fn sync_inbox_mirror(workspace: &Workspace) -> Result<()> {
    workspace.local_store.inbox_mirror().write(&workspace.load_inbox()?)
}

const MAX_STORED_REQUESTS: usize = 100;
const MAX_REQUEST_CHARS: usize = 2000;

/// Stores a request on `subject`, replacing any earlier one. A repeated open question is reused.
pub fn submit_request(
    workspace: &Workspace,
    subject: SubjectRef,
    message: &str,
) -> Result<ReviewRequest> {
    if message.trim().is_empty() {
        return Err(Error::input(
            "a request needs its text",
            "Say what the reviewer should look at with -m.",
        ));
    }

    let state = ProjectStateLoader::new(workspace).load();
    if let Some(id) = subject.feature_id() {
        state.list.require_list()?.require_index(id)?;
    }

    if message.trim().chars().count() > MAX_REQUEST_CHARS {
        let error_message =
            format!("the text is longer than the limit of {MAX_REQUEST_CHARS} characters");
        return Err(Error::input(
            error_message,
            "Say it in fewer words, and name a file for the rest.",
        ));
    }

    let message = workspace.load_redactor().redact(message);

    // Several questions can be open, so the id is derived from the text. A repeat has the same id.
    let subject = match subject.has_kind(SubjectRef::QUESTION) {
        true => {
            let digest = Digest::from_parts([&*workspace.root().to_string_lossy(), message.trim()]);
            SubjectRef::with_id(SubjectRef::QUESTION, &digest.as_str()[..6])
        }
        false => subject,
    };
    let open_requests = list_open_requests(&state);
    let is_open = |request: &&ReviewRequest| {
        open_requests
            .iter()
            .any(|open| (&open.subject, open.timestamp) == (&request.subject, request.timestamp))
    };
    let is_repeat = |request: &&ReviewRequest| {
        request.subject == subject && subject.has_kind(SubjectRef::QUESTION)
    };
    if let Some(earlier) = state.current_worktree.requests.iter().filter(is_repeat).find(is_open) {
        return Ok(earlier.clone());
    }

    let request = ReviewRequest {
        timestamp: UnixMillis::now(),
        subject,
        text: message.trim().to_owned(),
        plan: state.list.list.as_ref().map(|list| list.to_plan_ref()).unwrap_or_default(),
    };

    workspace.local_store.requests().update(|requests| {
        requests.retain(|old| old.subject != request.subject);
        requests.push(request.clone());
        requests.drain(..requests.len().saturating_sub(MAX_STORED_REQUESTS));
    })?;
    Ok(request)
}

/// Waits for the verdict or answer to `request` and marks it delivered. Returns `None` after
/// `timeout`.
pub fn wait_for_response(
    workspace: &Workspace,
    request: &ReviewRequest,
    timeout: Duration,
) -> Result<Option<Note>> {
    let (sender, receiver) = mpsc::channel();
    let stores_only = RepoLocation { git_dirs: None, ..workspace.location.clone() };
    let _watcher = WatcherHandle::start(
        stores_only,
        workspace.reviewer_store.watched_directories().to_vec(),
        workspace.global_ignore_file(),
        move |_| _ = sender.send(()),
    );

    let started_at = Instant::now();
    loop {
        if let Some(note) =
            workspace.load_inbox()?.notes.into_iter().rfind(|note| note.resolves(request))
        {
            workspace.local_store.mark_notes_delivered([&note.id].into_iter())?;
            return Ok(Some(note));
        }

        let Some(remaining) = timeout.checked_sub(started_at.elapsed()) else { return Ok(None) };

        // Poll as well, since a container mount may not deliver file events.
        _ = receiver.recv_timeout(remaining.min(Duration::from_secs(1)));
    }
}
