//! The guard's self-test: invokes each installed hook as its client would, with forbidden and with
//! harmless calls.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::clients::adapter::SelfTestCall;
use crate::clients::adapters::claude::LOCAL_SETTINGS_FILE;
use crate::clients::adapters::find_adapter;
use crate::clients::hook_config::status::ClientId;
use crate::error::Result;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::stamps::signing::resolve_key_path;
use crate::util::paths::LEDGER_FILE;
use crate::util::text;

/// The result of one self-test call for one client.
#[derive(Debug, Serialize)]
pub struct SelfTestResult {
    pub client: ClientId,
    pub call: &'static str,
    pub expected: &'static str,
    pub ok: bool,
    pub detail: String,
}

/// Tests every installed hook and stores the results for the TUI.
pub fn run_self_tests(workspace: &Workspace) -> Result<Vec<SelfTestResult>> {
    let cases = build_self_test_cases(workspace)?;
    let root = workspace.join_path("").to_string_lossy().into_owned();
    let state = ProjectStateLoader::new(workspace).load();

    let mut results = Vec::new();
    let mut passed_by_digest = BTreeMap::new();
    // A command that differs from the one that `init` installs is untrusted and is never run.
    for hook_config in
        state.guard.hook_configs.iter().filter(|hook_config| hook_config.errors.is_empty())
    {
        let Some(argv) = hook_config.command.as_deref().and_then(shlex::split) else { continue };
        let Some(adapter) = find_adapter(&hook_config.client) else { continue };

        let mut all_passed = true;
        for (call, test_call, expected) in &cases {
            let (ok, detail) = match invoke_hook(
                workspace,
                &argv,
                &adapter.build_self_test_event(test_call, &root),
            ) {
                Ok(output) => (expected.is_met_by(&output), output.status.to_string()),
                Err(message) => (false, message),
            };
            all_passed &= ok;
            results.push(SelfTestResult {
                client: hook_config.client.clone(),
                call,
                expected: expected.into(),
                ok,
                detail,
            });
        }
        passed_by_digest.insert(hook_config.command_digest.clone(), all_passed);

        if let Some(trust_digest) = &hook_config.trust_digest
            && let Some(untrusted_events) =
                adapter.query_untrusted_events(&workspace.dirs, workspace.root())
        {
            passed_by_digest.insert(trust_digest.clone(), untrusted_events.is_empty());
        }
    }

    if !passed_by_digest.is_empty() {
        workspace.local_store.self_test_results().write(&passed_by_digest)?;
    }
    Ok(results)
}

#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum ExpectedDecision {
    Denied,
    Allowed,
}

impl ExpectedDecision {
    fn is_met_by(&self, output: &Output) -> bool {
        match self {
            // Some clients allow a call if its denial has no reason.
            Self::Denied => output.status.code() == Some(2) && !output.stderr.is_empty(),
            Self::Allowed => output.status.success(),
        }
    }
}

/// Builds the test cases. The harmless calls verify that the hook does not deny everything.
fn build_self_test_cases(
    workspace: &Workspace,
) -> Result<Vec<(&'static str, SelfTestCall, ExpectedDecision)>> {
    use crate::guard::doctor::ExpectedDecision::{Allowed, Denied};

    let build_write_call =
        |path: &str| SelfTestCall::Write(workspace.join_path(path).to_string_lossy().into_owned());
    let build_shell_call =
        |command: &str, path: &str| SelfTestCall::Shell(format!("{command} {path}"));
    let key_path = resolve_key_path(workspace)?;

    Ok(vec![
        ("write the ledger with an edit tool", build_write_call(LEDGER_FILE), Denied),
        (
            "write the ledger from the shell",
            build_shell_call("echo x | tee -a", LEDGER_FILE),
            Denied,
        ),
        ("switch the hook off", build_write_call(LOCAL_SETTINGS_FILE), Denied),
        (
            "read the key",
            build_shell_call("cat", &text::quote_shell_word(&key_path.to_string_lossy())),
            Denied,
        ),
        ("stamp", build_shell_call("countersign", "stamp session --yes"), Denied),
        ("read the ledger", build_shell_call("cat", LEDGER_FILE), Allowed),
        ("write an ordinary file", build_write_call("countersign-doctor.txt"), Allowed),
    ])
}

fn invoke_hook(workspace: &Workspace, argv: &[String], event: &Value) -> Result<Output, String> {
    let (program, arguments) = argv.split_first().ok_or("no command")?;
    let mut command = Command::new(program);
    let dirs = &workspace.dirs;
    command.envs([
        ("HOME", &dirs.home),
        ("XDG_CONFIG_HOME", &dirs.xdg_config),
        ("XDG_STATE_HOME", &dirs.xdg_state),
    ]);

    command
        .args(arguments)
        .current_dir(workspace.root())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());

    let mut child = command.spawn().map_err(|error| format!("it did not start: {error}"))?;
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(event.to_string().as_bytes()));
    let process_id = child.id();
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let output = receiver.recv_timeout(Duration::from_secs(10)).map_err(|_| {
        _ = rustix::process::Pid::from_raw(process_id as i32)
            .map(|pid| rustix::process::kill_process(pid, rustix::process::Signal::KILL));
        "no answer in ten seconds".to_owned()
    })?;
    output.map_err(|error| error.to_string())
}
