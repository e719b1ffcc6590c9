//! Queries Codex for the hooks that it trusts, without starting a session or calling a model.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::clients::hook_settings::get_countersign_command;
use crate::util::paths::UserDirs;

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the events whose countersign hook Codex would skip, or `None` if that is unknown.
pub fn query_untrusted_hooks(dirs: &UserDirs, root: &Path) -> Option<Vec<String>> {
    let response = list_hooks(dirs, root)?;
    let hook_lists =
        response["result"]["data"].as_array()?.iter().filter_map(|entry| entry["hooks"].as_array());
    let countersign_hooks: Vec<&Value> = hook_lists
        .flatten()
        .filter(|hook| get_countersign_command(hook, &dirs.binary_path).is_some())
        .collect();

    let is_active = |hook: &Value| {
        hook["enabled"] != false
            && matches!(hook["trustStatus"].as_str(), Some("trusted" | "managed"))
    };
    let skipped = countersign_hooks.iter().filter(|hook| !is_active(hook));
    let names = skipped.map(|hook| hook["eventName"].as_str().unwrap_or("an event").to_owned());
    (!countersign_hooks.is_empty()).then(|| names.collect())
}

fn list_hooks(dirs: &UserDirs, root: &Path) -> Option<Value> {
    let client_info = json!({"name": "countersign", "version": env!("CARGO_PKG_VERSION")});
    let requests = [
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": client_info}}),
        json!({"method": "initialized"}),
        json!({"id": 2, "method": "hooks/list", "params": {"cwds": [root.to_string_lossy()]}}),
    ];

    let mut command = Command::new("codex");
    command.arg("app-server").env("CODEX_HOME", &dirs.codex_home).current_dir(root);
    let mut server =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (mut stdin, stdout) = server.stdin.take().zip(server.stdout.take())?;
    // If the server has already exited, there is simply no response.
    _ = requests.iter().try_for_each(|request| writeln!(stdin, "{request}"));

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = BufReader::new(stdout).lines().map_while(Result::ok);
        let mut messages = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        sender.send(messages.find(|message| message["id"] == 2))
    });
    let response = receiver.recv_timeout(RESPONSE_TIMEOUT).ok().flatten();

    drop(stdin);
    _ = server.kill();
    _ = server.wait();
    response
}
