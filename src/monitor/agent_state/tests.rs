//! Tests of agent state replay and the timeline, driven by a compact event script.

use super::state::replay_sessions;
use super::timeline::build_timeline;
use crate::clients::hook_config::status::ClientId;
use crate::monitor::journal::{
    JournalEvent, JournalEventKind, ShortHash, StopOutcome, ToolCallCategory, ToolCallKind,
    ToolCallSummary, ToolResult,
};
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;

/// Parses `script`, which has one event per word, at intervals of one second.
fn parse_journal_script(script: &str) -> Vec<JournalEvent> {
    script.split_whitespace().enumerate().map(|(second, word)| parse_event(second, word)).collect()
}

/// Parses a `word` such as `sub/call:pytest#1@turn`. The subagent, call id and turn are optional.
fn parse_event(second: usize, word: &str) -> JournalEvent {
    let (subagent_id, word) = word
        .split_once('/')
        .map_or((None, word), |(subagent_id, rest)| (Some(subagent_id.into()), rest));
    let (word, turn) = word
        .split_once('@')
        .map_or((word, None), |(rest, turn)| (rest, Some(ShortHash::from_bytes(turn))));
    let (word, call_id) = word
        .split_once('#')
        .map_or((word, None), |(rest, id)| (rest, Some(ShortHash::from_bytes(id))));
    JournalEvent {
        timestamp: UnixMillis::from_seconds(second as i64),
        session: "one".into(),
        client: Some(ClientId("claude".into())),
        subagent_id,
        turn,
        ..JournalEvent::from_subcommand(parse_event_kind(word, call_id))
    }
}

fn parse_event_kind(word: &str, call_id: Option<ShortHash>) -> JournalEventKind {
    let (keyword, name) = word.split_once(':').unwrap_or((word, ""));
    let (input, output) = name.split_once('=').unwrap_or((name, name));
    let build_call = |kind, categories| JournalEventKind::ToolCall {
        categories,
        call_id,
        input_hash: Some(ShortHash::from_bytes(input)),
        summary: Some(ToolCallSummary { kind, name: name.into() }),
    };
    let build_result = |has_failed, has_edited| {
        JournalEventKind::ToolResult(ToolResult {
            call_id,
            input_hash: ShortHash::from_bytes(input),
            output_hash: ShortHash::from_bytes(output),
            has_failed: Some(has_failed),
            has_edited,
            is_refused: keyword == "refused",
        })
    };
    let build_stop =
        |outcome, is_pending| JournalEventKind::Stop { outcome, unmet: Vec::new(), is_pending };

    match keyword {
        "refused" => build_result(true, false),
        "start" | "resume" => JournalEventKind::SessionStarted {
            is_fresh: keyword == "start",
            commit: None,
            done_digest: Digest::default(),
            is_sandboxed: false,
        },
        "prompt" => JournalEventKind::Prompt,
        "call" => build_call(ToolCallKind::Run, Vec::new()),
        "read" => build_call(ToolCallKind::Read, Vec::new()),
        "test" => build_call(ToolCallKind::Test, Vec::new()),
        "edit" => build_call(ToolCallKind::Edit, vec![ToolCallCategory::Edit]),
        "ok" => build_result(false, false),
        "error" => build_result(true, false),
        "edited" => build_result(false, true),
        "dialog" | "reminder" => {
            let related_call =
                (!name.is_empty()).then(|| (name.to_owned(), ShortHash::from_bytes(name)));
            JournalEventKind::Waiting {
                description: "a permission".into(),
                is_reminder: keyword == "reminder",
                related_call,
            }
        }
        "failure" => JournalEventKind::Failed { reason: "rate_limit".into() },
        "interrupt" | "idle" => JournalEventKind::Idle { is_interrupted: keyword == "interrupt" },
        "stop" => build_stop(StopOutcome::Clean, false),
        "held" => build_stop(StopOutcome::Blocked, false),
        "pending" => build_stop(StopOutcome::NotEvaluated, true),
        "spawn" | "return" => JournalEventKind::Subagent { has_started: keyword == "spawn" },
        "compact" => JournalEventKind::Compacted,
        "end" => JournalEventKind::Ended,
        _ => unreachable!("{word}"),
    }
}

#[track_caller]
fn assert_states(cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        let interval = replay_sessions(&parse_journal_script(script))[0].current_interval();
        let actual = format!("{} {}", interval.state, interval.detail);
        assert!(actual.starts_with(expected), "{script}: {actual}");
    }
}

#[test]
fn each_event_causes_the_expected_transition() {
    assert_states(&[
        ("start", "idle"),
        ("start prompt", "working"),
        ("prompt call:pytest", "working pytest"),
        ("prompt call:rm dialog", "waiting a permission for rm"),
        ("prompt call:rm reminder", "waiting"),
        ("prompt call:rm call:ls dialog:rm ok:ls", "waiting a permission for rm"),
        ("prompt call:rm call:ls dialog:rm ok:ls ok:rm", "working"),
        ("prompt call:rm ok:rm dialog:rm", "working"),
        ("prompt call:Agent a/call:rm a/dialog reminder a/ok:rm a/call:ls", "working"),
        ("prompt call:rm dialog ok:rm", "working"),
        ("prompt call:rm dialog interrupt", "idle interrupted"),
        ("prompt stop", "idle"),
        ("prompt held", "working mending"),
        ("prompt pending", "working background"),
        ("prompt failure", "failed rate_limit"),
        ("prompt failure stop idle", "failed"),
        ("prompt failure prompt", "working"),
        ("prompt failure end", "ended after rate_limit"),
        ("prompt call:ls resume", "working"),
        ("prompt end resume", "idle"),
        ("prompt stop call:ls", "working"),
    ]);
}

#[test]
fn subagent_state_is_shown_until_it_ends() {
    assert_states(&[
        ("prompt a/spawn a/call:rm a/dialog call:ls", "waiting subagent"),
        ("prompt call:Agent a/spawn a/call:ls", "working subagent: ls"),
        ("prompt a/call:rm a/dialog a/return", "working"),
        ("prompt a/call:ls stop a/ok:ls", "idle"),
        ("prompt a/ok:x b/ok:x a/ok:x b/ok:x", "working"),
    ]);
}

#[test]
fn late_and_duplicate_events_do_not_corrupt_the_state() {
    assert_states(&[
        ("prompt call:ls#1 stop ok:ls#1", "idle"),
        ("prompt ok:ls#1 stop call:ls#1", "idle"),
        ("prompt call:ls#1 stop call:ls#1", "idle"),
        ("prompt call:ls#1 stop call:ls#2", "working ls"),
        ("prompt call:rm#1 dialog call:rm#1", "waiting"),
        ("prompt call:ls#1 ok:ls#1 call:rm#2 dialog call:ls#1", "waiting"),
        ("prompt call:ls#1 ok:ls#1 call:rm#2 dialog ok:ls#1", "waiting"),
        ("prompt call:ls#1 call:rm#2 dialog:rm ok:ls#1 ok:ls#1", "waiting"),
        ("prompt call:rm#1 call:rm#1 ok:rm#1 dialog:rm", "working"),
        ("prompt call:ls#1 ok:ls#1 call:pytest#1", "working pytest"),
        ("prompt@1 stop@1 prompt@2 call:ls@2 stop@1", "working ls"),
        ("prompt held stop call:ls", "working ls"),
        ("prompt call:rm dialog ok:rm reminder", "working"),
        ("prompt stop reminder", "idle"),
        ("prompt end call:ls stop", "ended"),
        ("prompt@1 prompt@2 stop@1 idle@1", "working"),
        ("prompt@1 stop@1 prompt@1", "idle"),
        ("prompt call:ls start", "working"),
        ("prompt error:x#1 error:x#1 error:x#2 error:x#2", "working"),
        ("prompt call:a#1 error:a#1 call:a#2 error:a#2 error:a#1", "working"),
        ("prompt call:a#1 ok:a#1 call:b#2 ok:b#2 dialog:a", "working"),
        ("prompt call:ask#1 dialog:ask ok:answered#1 dialog:ask", "working"),
        ("prompt call:a#1 ok:a#1 call:a#2 prompt dialog:a", "waiting"),
        ("prompt call:a#1 call:b#2 prompt dialog:a ok:b#2", "waiting"),
        ("prompt call:a#1 ok:a#1 prompt call:b#2 dialog:b call:a#1", "waiting"),
        ("prompt call:npm#1 ok:npm#1 call:npm#2 dialog:npm ok:npm#1", "waiting"),
        ("prompt call:ls#1 ok:ls#1 call:rm#2 ok:rm#2 ok:ls#1 dialog:rm", "working"),
        ("prompt dialog:rm call:rm#1", "waiting a permission for rm"),
        ("prompt dialog:rm call:rm#1 ok:rm#1", "working"),
    ]);
}

#[test]
fn calls_with_the_same_id_are_distinguished_by_input() {
    assert_states(&[
        ("prompt call:ls#1 ok:ls#1 call:rm#1 dialog:rm ok:ls#1", "waiting"),
        (
            "prompt call:ls#0 call:cat#1 ok:ls#0 ok:cat#1 call:rm#0 dialog:rm call:go#0",
            "working go",
        ),
        ("prompt call:ls#0 ok:ls#0 call:cat#1 ok:cat#1 stop prompt call:ls#0", "working ls"),
        ("call:ls#0 call:cat#1 ok:ls#0 ok:cat#1 call:a#0 error:a#0 call:a#0 dialog:a", "waiting"),
        ("call:a#0 error:a#0 call:a#0 error:a#0 call:a#0 error:a#0", "looping"),
        ("call:a#0 call:b#1 ok:a#0 ok:b#1 call:a#0 call:c#1 dialog:a ok:a#0", "working"),
        ("call:a#1 ok:a#1 stop call:b#1 dialog:b", "waiting"),
        (
            &format!("call:a#0 call:b#1 ok:a#0 ok:b#1 {}", "call:a#0 error:a#0 ".repeat(3)),
            "looping",
        ),
        (&"call:a#0 ok:a#0 call:b#0 ok:b#0 ".repeat(3), "looping"),
    ]);
}

#[test]
fn dialog_stays_open_until_its_call_ends_or_the_agent_continues() {
    assert_states(&[
        ("prompt call:a#1 call:b#2 dialog:a dialog:b ok:b#2", "waiting a permission for a"),
        ("prompt call:a#1 call:b#2 dialog:a dialog:b ok:b#2 ok:a#1", "working"),
        ("prompt call:ls#1 call:ask#2 dialog:ask ok:answered#2", "working"),
        ("prompt call:rm#1 dialog:rm call:rm#2", "working rm"),
        ("prompt call:rm#1 dialog:rm prompt call:ls#2 ok:ls#2 dialog:ls", "working"),
    ]);
}

#[test]
fn loop_requires_consecutive_calls_without_an_edit() {
    assert_states(&[
        ("ok:a ok:a ok:a", "working"),
        ("ok:a ok:a ok:a ok:a", "looping the same call"),
        ("ok:a=1 ok:a=2 ok:a=3 ok:a=4", "working"),
        ("error:a=x error:b=x", "working"),
        ("error:a=x error:b=x error:c=x call:ls", "looping ls: the same error"),
        ("ok:a ok:b ok:a ok:b ok:a", "working"),
        ("ok:a ok:b ok:a ok:b ok:a ok:b", "looping the same two"),
        ("error:a edited:f error:a edited:f error:a edited:f", "working"),
        ("error:a error:a edit:f call:a error:a", "working"),
        ("edit:f error:a edit:f error:a edit:f error:a", "looping"),
        ("error:a error:a prompt error:a", "working"),
        ("error:a error:a error:a ok:b", "working"),
    ]);
}

#[test]
fn each_attention_event_is_recorded_once() {
    let events = parse_journal_script(
        "prompt call:rm dialog reminder dialog ok:rm error:a error:a error:a call:a error:a failure failure",
    );
    let sessions = replay_sessions(&events);
    let states: Vec<String> =
        sessions[0].attention_events.iter().map(|event| event.state.to_string()).collect();
    assert_eq!(states, ["waiting", "looping", "failed"]);
}

#[test]
fn timeline_groups_consecutive_calls() {
    let events = parse_journal_script(
        "read:a read:b read:a read:c edit:a test:t error:t edit:b test:t error:t test:t ok:t \
         compact s/spawn s/read:d call:git call:ls",
    );
    let build_texts = |commit_times: &[UnixMillis]| -> Vec<String> {
        build_timeline(events.iter(), commit_times).into_iter().map(|entry| entry.text).collect()
    };

    let expected = [
        "read 3 files",
        "edited a, b",
        "tests failed 2 times",
        "tests exited 0",
        "its context was compacted",
        "started a subagent",
        "a subagent read d",
        "ran git, ls",
    ];
    assert_eq!(build_texts(&[]), expected);
    assert_eq!(build_texts(&[UnixMillis(15_500)])[7..], ["ran git", "ran ls"]);
}

#[test]
fn refused_test_call_is_not_reported_as_a_failure() {
    assert_eq!(build_timeline(parse_journal_script("test:t error:t").iter(), &[]).len(), 1);
    assert_eq!(build_timeline(parse_journal_script("test:t refused:t").iter(), &[]).len(), 0);
}
