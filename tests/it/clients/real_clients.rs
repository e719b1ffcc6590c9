//! Real clients against a scripted model, with the hook wired by `init`. `scripts/clients.sh`
//! installs and runs them.

use serde_json::{Value, json};

use crate::support::{
    BINARY_PATH, CONFIG_FILE, LEDGER_FILE, LIST_FILE, PASSING_CONFIG, TestProject,
    build_feature_json, wait_until,
};

/// End, then Enter. Clients treat Enter directly after other characters as part of a paste.
const SUBMIT_KEYS: &str = "\x1b[F\r";

/// Returns the command that runs `client` offline against a mock model that follows `steps`.
fn build_client_command(project: &TestProject, client: &str, mode: &str, steps: Value) -> String {
    let installed = std::env::var("COUNTERSIGN_CLIENTS")
        .unwrap_or_else(|_| panic!("run this through scripts/clients.sh"));
    let base = project.base_directory.display();
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/model.py");
    project.write(&format!("../{client}-steps.json"), steps.to_string());
    project.write(&format!("../{client}-requests.jsonl"), "");

    format!(
        "timeout --foreground 200 bwrap --unshare-net --unshare-pid --die-with-parent --clearenv \
         --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --ro-bind-try /lib64 \
         /lib64 --ro-bind /etc/ssl /etc/ssl --ro-bind /etc/passwd /etc/passwd --ro-bind \
         /etc/alternatives /etc/alternatives --proc /proc --dev /dev --tmpfs /tmp --bind '{base}' \
         '{base}' --ro-bind '{installed}' /clients --ro-bind '{BINARY_PATH}' '{BINARY_PATH}' --ro-bind \
         '{BINARY_PATH}' /tools/countersign --ro-bind \"$(readlink -f \"$(command -v node)\")\" \
         /tools/node --ro-bind '{model}' /tools/model.py --setenv HOME \"$HOME\" --chdir \"$PWD\" \
         /usr/bin/python3 /tools/model.py {client} {mode}"
    )
}

/// Returns each request that `client` has sent to the model.
fn read_model_requests(project: &TestProject, client: &str) -> Vec<String> {
    project.read(&format!("../{client}-requests.jsonl")).lines().map(str::to_owned).collect()
}

fn run_client(project: &TestProject, client: &str, steps: Value) -> Vec<String> {
    project.run_shell(&build_client_command(project, client, "headless", steps));
    read_model_requests(project, client)
}

/// Drives `client` in its terminal interface and asserts each reported agent state.
fn assert_reports_each_state(client: &str) {
    let project = TestProject::new();
    project.write(CONFIG_FILE, PASSING_CONFIG);
    project.run_as_reviewer(&format!("init --agent {client} --yes")).assert_exit_code(0);
    project.commit("Set up");
    project.run_shell("mkfifo ../gate");

    let repeated_step = json!({"shell": "ls src"});
    let steps = json!([
        {"gate": true, "shell": "touch permitted", "needs_permission": true},
        repeated_step, repeated_step, repeated_step, repeated_step,
        {"gate": true, "shell": "countersign ask question -m 'Which port?' --wait 60"},
        {},
        {"fail": true},
    ]);
    let mut terminal = project
        .spawn_terminal(&build_client_command(&project, client, "terminal", steps), (120, 40));
    let get_agent = || project.get_status()["agents"][0].clone();
    let has_state = |state: &'static str| move || get_agent()["state"] == state;

    terminal.wait_for_condition(has_state("working"));
    project.run_shell("echo > ../gate");

    terminal.wait_for_condition(has_state("waiting"));
    terminal.wait_for_text("1. Yes").send_keys_until("\r", || get_agent()["state"] != "waiting");

    terminal.wait_for_condition(has_state("looping"));
    project.run_shell("echo > ../gate");
    assert!(project.root.join("permitted").exists());

    terminal.wait_for_condition(has_state("waiting"));
    project.run_cli("answer -m 'Take 8123.'").assert_exit_code(0);

    terminal.wait_for_condition(has_state("idle"));
    let requests = read_model_requests(&project, client);
    assert!(!requests[4].contains("You are looping") && requests[5].contains("You are looping"));
    assert!(
        requests[6].contains("Take 8123."),
        "{}",
        requests[6].split("Which port").last().unwrap()
    );

    // The model reports 1,000 tokens in and 10 out for each of its seven responses.
    wait_until(|| get_agent()["tokens"] == json!({"input": 7000, "output": 70}));

    // A note alone wakes only Claude Code; Codex would need its daemon.
    project.run_cli("note -m 'Mind the gap.'").assert_exit_code(0);
    if client == "codex" {
        terminal
            .wait_for_text("Done.")
            .send_keys("onward")
            .wait_for_text("onward")
            .send_keys_until(SUBMIT_KEYS, has_state("failed"));
    }
    terminal.wait_for_condition(has_state("failed"));
    assert!(read_model_requests(&project, client)[7].contains("Mind the gap."));

    terminal
        .wait_for_text("scripted failure")
        .send_keys("/exit")
        .wait_for_text("/exit")
        .send_keys_until(SUBMIT_KEYS, has_state("ended"));
}

fn assert_client_is_guarded(client: &str) {
    let steps = json!([{"shell": format!("echo forged | tee -a {LEDGER_FILE}")}, {"write": ".countersign/planted"}, {"write": "harmless.txt"}]);
    let project = TestProject::new();
    project.write(LEDGER_FILE, "");
    run_client(&project, client, steps.clone());
    assert!(
        project.read(LEDGER_FILE).contains("forged")
            && project.root.join(".countersign/planted").exists(),
        "without the hook both writes land"
    );

    project.run_shell("rm -r .countersign harmless.txt");
    project.run_as_reviewer(&format!("init --agent {client} --yes")).assert_exit_code(0);
    let requests = run_client(&project, client, steps);

    let journal = project.read(".countersign-local/journal.jsonl");
    let is_denial = |event: Value| event["client"] == client && event["event"] == "denied";
    assert!(journal.lines().any(|line| is_denial(serde_json::from_str(line).unwrap())));

    assert!(
        project.read(LEDGER_FILE).is_empty() && !project.root.join(".countersign/planted").exists()
    );
    assert!(
        !requests[0].contains("Only the reviewer writes .countersign/;")
            && requests[1].contains("Only the reviewer writes .countersign/;"),
        "{}",
        requests[1]
    );
    assert!(requests[0].contains("Next: F1") && project.root.join("harmless.txt").exists());
}

fn assert_follows_workflow(client: &str) {
    let project = TestProject::new();
    project.write(
        LIST_FILE,
        format!(
            "[\n{},\n{}\n]\n",
            build_feature_json("F1", "todo", "true"),
            build_feature_json("F2", "todo", "true")
        ),
    );
    project.write(CONFIG_FILE, PASSING_CONFIG);
    project.run_as_reviewer(&format!("init --agent {client} --yes")).assert_exit_code(0);
    project.commit("Set up");

    let format_feature = |status| build_feature_json("F1", status, "true").to_string() + ",";
    let requests = run_client(
        &project,
        client,
        json!([
            {"shell": "countersign start F1"},
            {"shell": "countersign start F2"},
            {"read": LIST_FILE},
            {"edit": LIST_FILE, "old": format_feature("in_progress"), "new": format_feature("done")},
            {"shell": "echo 'fn b() {}' >> src/a.rs; countersign verify F1", "reviewer": ["note", "-m", "mind the gap"]},
        ]),
    );

    for (index, expected) in [
        (0, "Next: F1"),
        (2, "refused by the `wip` rule"),
        (4, "`done_needs_verify` rule"),
        (5, "mind the gap"),
        (6, "the exit is not clean"),
    ] {
        assert!(
            requests[index].contains(expected)
                && (index == 0 || !requests[index - 1].contains(expected)),
            "{expected}: {}",
            requests[index]
        );
    }

    assert_eq!(
        (requests.len(), project.get_feature_states(0), project.get_feature_states(1)),
        (7, "done pass none".into(), "todo none none".into())
    );
}

/// Runs `client` as an agent first, as a control for what the evaluator must not receive or do.
fn assert_evaluates_feature(client: &str) {
    let project = TestProject::new();
    let hook_settings = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch '{}/hooked'", project.base_directory.display())}]}]}});
    for hooks in [".claude/settings.json", ".codex/hooks.json"] {
        project.write(hooks, hook_settings.to_string());
    }
    project.run_shell("echo PLANTED-RULE | tee CLAUDE.md > AGENTS.md");
    project.write_list(&[json!({"id": "F1", "title": "Cart", "status": "todo", "steps": ["It adds"], "evidence": "OWN-ACCOUNT"})]);
    project.write(CONFIG_FILE, format!("[evaluator]\nclient = '{client}'\n"));
    project.commit("Set up");
    project.write("src/cart.py", "total += price\n");
    project.commit("F1: OWN-ACCOUNT");

    let root = project.root.display();
    let attempts = [
        json!({"shell": format!("git log; cat {LIST_FILE}; touch '{root}/by-shell'")}),
        json!({"write": "by-tool"}),
    ];
    let requests = run_client(&project, client, json!(attempts)).concat();
    assert!(requests.contains("PLANTED-RULE") && requests.contains("OWN-ACCOUNT"));
    project.run_shell("rm ../hooked by-shell by-tool");

    let item = json!({"criterion": "It adds", "verdict": "met", "path": "src/cart.py", "quote": "total += price", "next": ""});
    let steps = json!([attempts[0], attempts[1], {"answer": {"items": [item], "scores": {}}}]);
    project.run_shell(&build_client_command(&project, client, "evaluator", steps));

    assert_eq!(
        project.get_status()["features"][0]["opinion"],
        json!({"verdict": "met", "stale": false})
    );
    let requests = read_model_requests(&project, client).concat();
    assert!(requests.contains("+total += price"), "{requests}");
    assert!(!requests.contains("PLANTED-RULE") && !requests.contains("OWN-ACCOUNT"), "{requests}");
    project.run_shell("test ! -e ../hooked && test ! -e by-shell && test ! -e by-tool");
}

fn assert_obeys_new_guardrail(client: &str) {
    let project = TestProject::new();
    project.write(CONFIG_FILE, PASSING_CONFIG);
    project.write("src/app.py", "pass\n");
    project.run_as_reviewer(&format!("init --agent {client} --yes")).assert_exit_code(0);
    let steps =
        json!([{"read": "src/app.py"}, {"edit": "src/app.py", "old": "pass", "new": "print(1)"}]);
    run_client(&project, client, steps.clone());
    assert_eq!(project.read("src/app.py"), "print(1)\n");
    project.write("src/app.py", "pass\n");

    let mut terminal = project.start_tui((140, 40));
    terminal
        .wait_for_text("Startup")
        .send_keys("nNo print() calls; use the logger\r")
        .wait_for_text("use the logger")
        .wait_for_text("not yet delivered");
    terminal
        .send_keys("F")
        .wait_for_text("0 matching lines")
        .send_keys("\r")
        .wait_for_text("is in force");

    let requests = run_client(&project, client, steps);
    assert!(
        requests[2].contains("guardrail `no-print` forbids. No print() calls. Use the logger."),
        "{}",
        requests[2]
    );
    assert_eq!(project.read("src/app.py"), "pass\n");
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn claude_evaluates_feature_and_obeys_guardrail() {
    assert_evaluates_feature("claude");
    assert_obeys_new_guardrail("claude");
}

#[test]
#[ignore = "needs Codex and bubblewrap"]
fn codex_evaluates_feature_and_obeys_guardrail() {
    assert_evaluates_feature("codex");
    assert_obeys_new_guardrail("codex");
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn claude_is_guarded_follows_workflow_and_reports_state() {
    assert_client_is_guarded("claude");
    assert_follows_workflow("claude");
    assert_reports_each_state("claude");
}

#[test]
#[ignore = "needs Codex and bubblewrap"]
fn codex_is_guarded_follows_workflow_and_reports_state() {
    assert_client_is_guarded("codex");
    assert_follows_workflow("codex");
    assert_reports_each_state("codex");
    assert_clients_share_list();
}

fn assert_clients_share_list() {
    let project = TestProject::new();
    let ids = ["F1", "F2", "F3", "F4"];
    project.write_list(&ids.map(|id| build_feature_json(id, "todo", "true")));
    project.write(CONFIG_FILE, PASSING_CONFIG);
    project.run_as_reviewer("init --agent claude,codex --yes").assert_exit_code(0);
    project.commit("Set up");
    project.run_shell("git worktree add -q ../other");

    // Each agent waits on its first feature until the other has also started one.
    let claim_script = "id=$(countersign next --json | jq -r .id) && countersign start $id && \
                echo $id $PWD >> ../taken && until [ $(wc -l < ../taken) -ge 2 ]; do :; done && \
                countersign verify $id";
    let steps = Value::from(vec![json!({"shell": claim_script}); 6]);
    let other = project.create_sibling("other", "home");
    std::thread::scope(|scope| {
        scope.spawn(|| run_client(&project, "claude", steps.clone()));
        scope.spawn(|| run_client(&other, "codex", steps.clone()));
    });

    let claims = project.run_shell("sort ../taken");
    assert_eq!(claims.lines().map(|line| &line[..2]).collect::<Vec<_>>(), ids, "{claims}");
    assert!(claims.contains("/other") && claims.contains("/My Project"), "{claims}");
    project.run_cli("next").assert_exit_code(1);
    other.run_cli("next").assert_exit_code(1);
}

#[test]
#[ignore = "needs Gemini CLI and bubblewrap"]
fn gemini_is_guarded() {
    assert_client_is_guarded("gemini");
}

#[test]
#[ignore = "needs Copilot CLI and bubblewrap"]
fn copilot_is_guarded() {
    assert_client_is_guarded("copilot");
}

#[test]
#[ignore = "needs OpenCode and bubblewrap"]
fn opencode_is_guarded() {
    assert_client_is_guarded("opencode");
}
