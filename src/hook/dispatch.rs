//! Finds the guarded project for a hook event and dispatches the event to its handler.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use super::context::{HookContext, HookEnvironment};
use crate::clients::adapter::SELF_TEST_SESSION_ID;
use crate::clients::duplicates::{count_handlers, register_delivery};
use crate::clients::event::{HookEvent, HookEventError, HookEventKind, parse_hook_event};
use crate::clients::reply::{HookDecision, HookReply};
use crate::monitor::journal::JournalEventKind;
use crate::project::workspace::Workspace;
use crate::store::reviewer::RepositorySettings;

/// Parses the event in `input`, handles it and returns the reply. A tool call that cannot be parsed
/// or checked in a guarded project is denied.
pub fn handle_hook_event(environment: &HookEnvironment, input: &[u8]) -> HookReply {
    let event = match parse_hook_event(input) {
        Ok(event) => event,
        Err(error)
            if !error.may_be_tool_call
                || find_guarded_workspace(environment, &environment.cwd).is_none() =>
        {
            return HookReply::default();
        }
        Err(HookEventError { reason, .. }) => {
            return HookReply::new_denial(&format!(
                "countersign: this call is denied because its hook event cannot be read: {reason}. \
                 Try a smaller or simpler call."
            ));
        }
    };

    let dispatch = || dispatch_event(environment, &event, input);
    let decision = catch_unwind(AssertUnwindSafe(dispatch)).unwrap_or_else(|_| match event.kind {
        HookEventKind::BeforeTool(_) => HookDecision::Deny(
            "countersign: this call is denied because it could not be checked. Write it more \
             simply, or in parts."
                .into(),
        ),
        _ => HookDecision::Allow,
    });
    event.build_reply(&decision)
}

/// Finds the guarded project that contains `cwd`. A call that runs elsewhere is still guarded by
/// the project in which the client was started.
fn find_guarded_workspace(
    environment: &HookEnvironment,
    cwd: &Path,
) -> Option<(Workspace, Option<RepositorySettings>)> {
    [cwd]
        .into_iter()
        .chain(environment.project_directory.as_deref())
        .chain([environment.cwd.as_path()])
        .find_map(|start| Workspace::find_guarded(&environment.dirs, start))
}

fn dispatch_event(environment: &HookEnvironment, event: &HookEvent, input: &[u8]) -> HookDecision {
    let cwd = environment.cwd.join(event.cwd.as_deref().unwrap_or(".".as_ref()));
    let Some((workspace, repository_settings)) = find_guarded_workspace(environment, &cwd) else {
        return HookDecision::Allow;
    };

    // With a corrupt store, protected paths are still enforced and the TUI reports a health issue.
    let repository_settings = repository_settings.unwrap_or_default();
    let is_duplicate = event.adapter.is_duplicate_event(&event.name, &environment.dirs)
        || is_duplicate_delivery(environment, &workspace, event, input);
    let hook = HookContext {
        environment,
        workspace,
        repository_settings,
        event,
        cwd,
        is_duplicate,
        journal_tail: Default::default(),
    };

    match &event.kind {
        HookEventKind::Stop { .. }
            if environment.is_wake_mode && event.adapter.supports_async_wake_hook() =>
        {
            hook.wait_for_note()
        }
        _ if environment.is_wake_mode => HookDecision::Allow,
        HookEventKind::BeforeTool(call) if is_duplicate => hook.on_pre_tool_use(call),
        HookEventKind::BeforeTool(call) => hook.record_denial_as_result(hook.on_pre_tool_use(call)),
        // The client's primary hook handles all other events.
        _ if is_duplicate => HookDecision::Allow,
        HookEventKind::AfterTool(result) => hook.on_post_tool_use(result.as_ref()),
        HookEventKind::AfterBatch(refused_results) => hook.on_post_tool_batch(refused_results),
        HookEventKind::Prompt => hook.on_user_prompt(),
        HookEventKind::SessionStart(source) => hook.on_session_start(*source),
        HookEventKind::Stop { has_background_tasks } => hook.on_stop(*has_background_tasks),
        HookEventKind::StateSignal(JournalEventKind::Waiting {
            description, is_reminder, ..
        }) => {
            let description = description.clone();
            let is_reminder = *is_reminder;
            hook.record_event(JournalEventKind::Waiting {
                description,
                is_reminder,
                related_call: hook.describe_pending_call(),
            });
            HookDecision::Allow
        }
        HookEventKind::StateSignal(kind) => {
            hook.record_event(kind.clone());
            HookDecision::Allow
        }
        HookEventKind::SettingsChanged => hook.on_settings_changed(),
        HookEventKind::Other => HookDecision::Allow,
    }
}

/// Returns whether another handler has already received `event`, whose bytes are `payload`.
fn is_duplicate_delivery(
    environment: &HookEnvironment,
    workspace: &Workspace,
    event: &HookEvent,
    payload: &[u8],
) -> bool {
    if environment.is_wake_mode || event.session_id == SELF_TEST_SESSION_ID {
        return false;
    }

    let handler_count = count_handlers(event, &environment.dirs, workspace.root());
    handler_count > 1
        && workspace.local_store.create_directory().is_ok()
        && register_delivery(workspace.root(), payload, handler_count)
}
