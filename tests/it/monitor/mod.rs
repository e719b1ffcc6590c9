//! Tests of agent monitoring: state, notifications, messages, limits and worktrees.

mod agent_state;
mod limits;
mod messages;
mod notifications;
mod worktrees;

use serde_json::{Value, json};

use crate::support::{CommandOutput, TestProject};

/// Creates a guarded project in which a session has started and received a prompt.
pub fn create_project_in_session() -> TestProject {
    start_prompted_session(TestProject::new_guarded())
}

fn start_prompted_session(project: TestProject) -> TestProject {
    project.send_hook_event("SessionStart", json!({"source": "startup"})).assert_exit_code(0);
    project.send_hook_event("UserPromptSubmit", json!({"prompt": "go"})).assert_exit_code(0);
    project
}

/// Sends the `PreToolUse` and `PostToolUse` events of a shell call, and returns the last reply.
pub fn simulate_shell_call(project: &TestProject, command: &str, output: &str) -> CommandOutput {
    simulate_shell_call_with(project, json!({}), command, output)
}

/// Simulates a shell call. `client_fields` identify the session, subagent or transcript.
fn simulate_shell_call_with(
    project: &TestProject,
    mut client_fields: Value,
    command: &str,
    output: &str,
) -> CommandOutput {
    (client_fields["tool_name"], client_fields["tool_input"]) =
        (json!("Bash"), json!({"command": command}));
    project.send_hook_event("PreToolUse", client_fields.clone()).assert_exit_code(0);

    client_fields["tool_response"] = json!({"stdout": output, "stderr": ""});
    project.send_hook_event("PostToolUse", client_fields).assert_exit_code(0)
}

fn send_permission_request(project: &TestProject) {
    let event = json!({"tool_name": "Bash", "tool_input": {"command": "npm publish"}});
    project.send_hook_event("PreToolUse", event.clone()).assert_exit_code(0);
    project.send_hook_event("PermissionRequest", event).assert_exit_code(0);
}

fn get_agent_state(project: &TestProject) -> String {
    project.get_status()["agents"][0]["state"].as_str().unwrap().to_owned()
}

/// Returns one line of a Claude Code transcript with the given token counts.
fn build_transcript_line(id: &str, input_tokens: u64, output_tokens: u64) -> String {
    let usage = json!({"input_tokens": input_tokens, "output_tokens": output_tokens});
    json!({"type": "assistant", "message": {"id": id, "usage": usage}}).to_string() + "\n"
}

fn add_worktree(project: &TestProject, path: &str) -> TestProject {
    let worktree = project.create_sibling(path, "home");
    project.run_shell(&format!("git worktree add -q '{}'", worktree.root.display()));
    worktree
}
