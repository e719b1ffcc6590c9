//! Parses the hook payloads of all clients into one event model.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::adapter::ClientAdapter;
use super::adapters::detect_payload_adapter;
use super::reply::{HookDecision, HookPhase, HookReply};
use super::tool_call::{ToolCall, parse_tool_call};
use super::tool_result::{
    collect_refused_results, get_tool_arguments, get_tool_name, hash_call_id, hash_tool_input,
    parse_tool_result,
};
use super::transcript::extract_error_kind;
use crate::monitor::journal::{JournalEventKind, ShortHash, ToolResult};
use crate::util::text;
use crate::util::time::UnixMillis;

/// The maximum size of a hook payload.
pub const MAX_EVENT_MEGABYTES: u64 = 32;

/// A parsed hook payload.
pub struct HookEvent {
    pub adapter: &'static dyn ClientAdapter,
    /// The client's name for the event; empty if its events are unnamed.
    pub name: String,
    pub session_id: String,
    /// Set for a subagent, which shares its parent's session but may not relay a reply to it.
    pub subagent_id: Option<String>,
    /// Whether text in the reply is guaranteed to reach the main agent.
    pub can_reach_main_agent: bool,
    pub cwd: Option<PathBuf>,
    pub transcript_path: Option<String>,
    pub turn_id: Option<ShortHash>,
    pub sent_at: Option<UnixMillis>,
    /// The tool's name; empty for other events.
    pub tool_name: String,
    pub call_id: Option<ShortHash>,
    pub kind: HookEventKind,
    payload: Value,
}

impl HookEvent {
    /// Parses the tool call that a post-tool or permission event refers to.
    pub fn parse_tool_call(&self) -> Option<ToolCall> {
        parse_tool_call(get_tool_name(&self.payload)?, get_tool_arguments(&self.payload)).ok()
    }

    /// Returns whether the tool's arguments ask the client not to wait for the call to finish.
    pub fn runs_in_background(&self) -> bool {
        let arguments = get_tool_arguments(&self.payload);
        ["run_in_background", "is_background", "detach"].iter().any(|key| arguments[key] == true)
            || arguments["mode"] == "async"
            || get_tool_name(&self.payload) == Some("Monitor")
    }

    /// Returns the hash of the tool's input.
    pub fn input_hash(&self) -> Option<ShortHash> {
        hash_tool_input(&self.payload)
    }

    /// Encodes `decision` in the reply format of this event's client.
    pub fn build_reply(&self, decision: &HookDecision) -> HookReply {
        let phase = match self.kind {
            HookEventKind::BeforeTool(_) => HookPhase::BeforeTool,
            _ => HookPhase::Other,
        };

        match decision {
            HookDecision::Allow => self.adapter.build_allow_reply(phase),
            HookDecision::Deny(reason) => self.adapter.build_deny_reply(reason),
            HookDecision::AddContext(text) => self.adapter.build_context_reply(&self.name, text),
            HookDecision::BlockStop(reason) => self.adapter.build_block_stop_reply(reason),
            HookDecision::Wake(text) => {
                HookReply { stderr: text.clone(), exit_code: 2, ..HookReply::default() }
            }
        }
    }
}

/// The client-independent type of a hook event.
#[derive(Debug, PartialEq)]
pub enum HookEventKind {
    SessionStart(SessionStartSource),
    BeforeTool(ToolCall),
    /// Contains the result, if the event has one.
    AfterTool(Option<ToolResult>),
    /// Contains the results of the batch's calls that the client refused.
    AfterBatch(Vec<ToolResult>),
    Prompt,
    Stop {
        /// Whether the client is only waiting for background tasks.
        has_background_tasks: bool,
    },
    /// An event that only reports the agent's state.
    StateSignal(JournalEventKind),
    SettingsChanged,
    Other,
}

/// The cause of a session start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SessionStartSource {
    New,
    /// The user or the agent cleared the context.
    Cleared,
    /// The session was resumed, forked or compacted.
    Continued,
}

/// The error for a payload that cannot be parsed.
pub struct HookEventError {
    pub reason: String,
    /// True unless the payload is clearly another event, because a tool call must not go unchecked.
    pub may_be_tool_call: bool,
}

/// Parses the hook payload `bytes` from any client.
pub fn parse_hook_event(bytes: &[u8]) -> Result<HookEvent, HookEventError> {
    decode_hook_event(bytes).map_err(|reason| HookEventError {
        reason,
        may_be_tool_call: !is_known_non_tool_event(bytes),
    })
}

/// Returns whether an unparsable payload is clearly not a tool call. Denying a stop would block the
/// agent, and denying a prompt would discard it. The patterns cannot match inside a JSON string,
/// where quotes are escaped.
fn is_known_non_tool_event(bytes: &[u8]) -> bool {
    // The top-level keys precede or follow the large value, so search only both ends.
    const EDGE_BYTES: usize = 8 << 10;
    let edges =
        [&bytes[..bytes.len().min(EDGE_BYTES)], &bytes[bytes.len().saturating_sub(EDGE_BYTES)..]]
            .concat();

    let text =
        String::from_utf8_lossy(&edges).split_whitespace().collect::<String>().to_lowercase();
    let contains_any = |patterns: &[&str]| patterns.iter().any(|pattern| text.contains(pattern));

    let is_stop = contains_any(&[
        r#""hook_event_name":"stop""#,
        r#""hook_event_name":"afteragent""#,
        r#""stopreason":"#,
        r#""hook_event_name":"userpromptsubmit""#,
        r#""hook_event_name":"beforeagent""#,
        r#""hook_event_name":"subagentstop""#,
    ]);
    // A batch contains the results of all its calls, so it can exceed any size limit.
    contains_any(&[r#""hook_event_name":"posttoolbatch""#])
        && !contains_any(&[r#""hook_event_name":"pretooluse""#])
        || is_stop
            && !contains_any(&[r#""tool_name":"#, r#""toolname":"#, r#""tool":"#, r#""command":"#])
}

fn decode_hook_event(bytes: &[u8]) -> Result<HookEvent, String> {
    if bytes.len() as u64 > MAX_EVENT_MEGABYTES << 20 {
        return Err(format!(
            "it is larger than the limit of {MAX_EVENT_MEGABYTES} MB for a hook event"
        ));
    }

    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let parsed = serde_json::from_slice(bytes)
        .or_else(|_| serde_json::from_slice(&replace_lone_surrogates(bytes)));
    let json: Value = parsed.map_err(|error| match error.to_string() {
        message if message.starts_with("recursion") => {
            "it is nested deeper than the limit of 128 levels".to_owned()
        }
        message => format!("it is not valid JSON: {message}"),
    })?;

    let event = build_hook_event(&json, classify_event(&json)?);
    Ok(HookEvent { payload: json, ..event })
}

fn build_hook_event(json: &Value, kind: HookEventKind) -> HookEvent {
    // A Copilot subagent has a separate session id, and reports its parent's in `parentAgentId`.
    const SESSION_ID_POINTERS: &[&str] = &[
        "/parentAgentId",
        "/session_id",
        "/sessionId",
        "/conversation_id",
        "/input/sessionID",
        "/properties/sessionID",
    ];
    let find_string = |pointers: &[&str]| find_first_string(json, pointers);

    let copilot_subagent_id =
        find_string(&["/agentId", "/sessionId"]).filter(|_| json["parentAgentId"].is_string());
    let subagent_id =
        find_string(&["/agent_id"]).or(copilot_subagent_id).map(|id| text::truncate_chars(id, 40));
    let adapter = detect_payload_adapter(json);

    HookEvent {
        adapter,
        name: find_string(&["/hook_event_name"]).unwrap_or_default().to_owned(),
        session_id: text::truncate_chars(find_string(SESSION_ID_POINTERS).unwrap_or("unnamed"), 80),
        can_reach_main_agent: subagent_id.is_none() && adapter.can_deliver_context(json),
        cwd: find_string(&["/cwd", "/properties/info/directory", "/workspace_roots/0"])
            .map(PathBuf::from),
        transcript_path: find_string(&["/transcript_path"])
            .filter(|path| subagent_id.is_none() && path.starts_with('/') && path.len() < 1024)
            .map(str::to_owned),
        turn_id: find_string(&["/prompt_id", "/turn_id", "/generation_id"])
            .map(ShortHash::from_bytes),
        sent_at: json["timestamp"]
            .as_i64()
            .map(UnixMillis)
            .or(UnixMillis::deserialize(&json["timestamp"]).ok()),
        tool_name: text::truncate_chars(get_tool_name(json).unwrap_or_default(), 60),
        call_id: hash_call_id(json),
        subagent_id,
        kind,
        payload: Value::Null,
    }
}

/// Replaces unpaired surrogate escapes with U+FFFD. A JavaScript client can truncate a string
/// within a surrogate pair, which JSON parsers reject.
fn replace_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let parse_code_unit = |offset: usize| {
        let digits = json.get(offset..offset + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };

    let mut repaired = json.to_vec();
    let mut offset = 0;
    while offset < json.len() {
        offset += match (parse_code_unit(offset), parse_code_unit(offset + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                repaired[offset..offset + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ if json[offset] == b'\\' => 2,
            _ => 1,
        };
    }
    repaired
}

fn find_first_string<'a>(json: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| {
        json.pointer(pointer)?.as_str().filter(|find_string| !find_string.is_empty())
    })
}

fn classify_event(json: &Value) -> Result<HookEventKind, String> {
    let find_string = |pointers: &[&str]| find_first_string(json, pointers);
    let name = find_string(&["/hook_event_name", "/type"])
        .unwrap_or_else(|| infer_event_name(json))
        .to_lowercase();

    Ok(match name.as_str() {
        "sessionstart" | "session.created"
            if json.pointer("/properties/info/parentID").is_none() =>
        {
            HookEventKind::SessionStart(match find_string(&["/source"]) {
                Some("resume" | "fork" | "compact" | "compress") => SessionStartSource::Continued,
                Some("clear") => SessionStartSource::Cleared,
                _ => SessionStartSource::New,
            })
        }
        "pretooluse" | "beforetool" => {
            let tool = get_tool_name(json).ok_or("it names no tool")?;
            HookEventKind::BeforeTool(parse_tool_call(tool, get_tool_arguments(json))?)
        }
        "beforeshellexecution" => HookEventKind::BeforeTool(parse_tool_call("shell", json)?),
        "beforereadfile" => HookEventKind::BeforeTool(parse_tool_call("read", json)?),
        "posttooluse" | "aftertool" => HookEventKind::AfterTool(parse_tool_result(json, false)),
        "posttoolusefailure" if json["is_interrupt"] == true => {
            HookEventKind::StateSignal(INTERRUPTED_EVENT)
        }
        "posttoolusefailure" => HookEventKind::AfterTool(parse_tool_result(json, true)),
        "posttoolbatch" => HookEventKind::AfterBatch(collect_refused_results(json)),
        "userpromptsubmit" | "beforeagent" | "beforesubmitprompt" | "prompt" => {
            HookEventKind::Prompt
        }
        "stop" | "afteragent" | "session.idle"
            if matches!(find_string(&["/status"]), None | Some("completed")) =>
        {
            let tasks = json["background_tasks"].as_array().into_iter().flatten();
            let mut running = tasks.filter(|task| {
                matches!(task["status"].as_str(), None | Some("running" | "pending"))
            });
            HookEventKind::Stop { has_background_tasks: running.next().is_some() }
        }
        "configchange" => HookEventKind::SettingsChanged,
        "" => return Err("it is no event that countersign knows".into()),
        _ => {
            parse_state_signal(&name, json).map_or(HookEventKind::Other, HookEventKind::StateSignal)
        }
    })
}

const INTERRUPTED_EVENT: JournalEventKind = JournalEventKind::Idle { is_interrupted: true };

/// Parses the agent state reported by an event that needs no decision.
fn parse_state_signal(name: &str, json: &Value) -> Option<JournalEventKind> {
    let find_string = |pointers: &[&str]| find_first_string(json, pointers);
    let build_waiting = |description: &str, is_reminder| JournalEventKind::Waiting {
        description: description.into(),
        is_reminder,
        related_call: None,
    };
    let build_failed = |kind: &Value| JournalEventKind::Failed { reason: extract_error_kind(kind) };

    Some(match name {
        // Copilot runs hooks before its permission rules, so the event does not imply a dialog.
        "permissionrequest" if json.get("timestamp").is_some() => return None,
        "permissionrequest" if json["tool_name"] == "AskUserQuestion" => {
            build_waiting("a question", false)
        }
        "permissionrequest" | "permission.asked" => build_waiting("a permission", false),
        "question.asked" => build_waiting("a question", false),
        "notification" => match find_string(&["/notification_type", "/notificationType"])? {
            "permission_prompt" | "ToolPermission" => build_waiting("a permission", true),
            "elicitation_dialog" => build_waiting("a question", true),
            "idle_prompt" => JournalEventKind::Idle { is_interrupted: false },
            _ => return None,
        },

        "stopfailure" => build_failed(&json["error"]),
        "erroroccurred" if json["recoverable"] != true => build_failed(&json["error"]["name"]),
        "session.error"
            if find_string(&["/properties/error/name"]) == Some("MessageAbortedError") =>
        {
            INTERRUPTED_EVENT
        }
        "session.error" => build_failed(&json["properties"]["error"]["name"]),
        "stop" if json["status"] == "error" => build_failed(&Value::Null),
        "stop" | "interrupt" => INTERRUPTED_EVENT,

        "sessionend" => JournalEventKind::Ended,
        "postcompact" | "precompact" | "session.compacted" if is_compaction(name, json) => {
            JournalEventKind::Compacted
        }
        "subagentstart" => JournalEventKind::Subagent { has_started: true },
        "subagentstop" => JournalEventKind::Subagent { has_started: false },
        _ => return None,
    })
}

/// Returns false for `PreCompact`, whose clients also report the compaction afterwards.
fn is_compaction(name: &str, json: &Value) -> bool {
    name != "precompact" || json["hook_event_name"] != "PreCompact"
}

/// Infers the name of an unnamed event: Copilot's native events and OpenCode's tool events.
fn infer_event_name(json: &Value) -> &'static str {
    if json.get("toolName").is_some() && json["error"].is_string() {
        return "posttoolusefailure";
    }

    let names_by_pointer = [
        ("/toolResult", "posttooluse"),
        ("/notification_type", "notification"),
        ("/errorContext", "erroroccurred"),
        ("/recoverable", "erroroccurred"),
        ("/toolName", "pretooluse"),
        ("/output/args", "pretooluse"),
        ("/input/args", "posttooluse"),
        ("/stopReason", "stop"),
        ("/source", "sessionstart"),
        ("/prompt", "prompt"),
        ("/reason", "sessionend"),
        ("/trigger", "precompact"),
    ];

    names_by_pointer
        .into_iter()
        .find(|(pointer, _)| json.pointer(pointer).is_some())
        .map_or("", |(_, name)| name)
}
