//! `export trace`: OTLP JSON with one trace per session, one span per feature, and child spans
//! for checks and denials.

use serde_json::{Value, json};

use crate::checks::definition::CheckOutcome;
use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::print_json;
use crate::error::Result;
use crate::monitor::activity::SessionSummary;
use crate::monitor::journal::{JournalEvent, JournalEventKind, StopOutcome};
use crate::plan::feature::FeatureState;
use crate::project::loader::load_report;
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;

struct TraceSpan {
    name: String,
    parent_index: Option<usize>,
    start: UnixMillis,
    end: UnixMillis,
    has_failed: bool,
    attributes: Vec<(&'static str, String)>,
}

/// Prints all sessions as OTLP JSON with secrets redacted.
pub fn export_trace(context: &CommandContext) -> Result<ExitStatus> {
    let (snapshot, report) = load_report(&context.workspace);

    // An unfinished feature is carried from one session into the next.
    let mut active_feature_id = None;
    let mut encoded_spans = Vec::new();
    for (index, session) in report.sessions.iter().enumerate() {
        let next_start =
            report.sessions.get(index + 1).map_or(UnixMillis(i64::MAX), |next| next.started_at);
        let mut trace = SessionTrace::new(session, active_feature_id);
        for event in snapshot.state.current_worktree.journal.iter() {
            if is_event_in_session(event, session, next_start) {
                trace.record_event(event);
            }
        }

        let trace_id = Digest::from_bytes(format!("{} {}", session.id, session.started_at.0));
        encoded_spans.extend(
            trace.spans.iter().enumerate().map(|(index, span)| encode_span(&trace_id, index, span)),
        );
        active_feature_id = trace.active_feature_id;
    }

    let resource = [
        ("service.name", "countersign".into()),
        ("vcs.repository.name", snapshot.state.name.clone()),
    ];
    let scope = json!({"name": "countersign", "version": env!("CARGO_PKG_VERSION")});
    let mut document = json!({"resourceSpans": [{
        "resource": {"attributes": encode_attributes(&resource)},
        "scopeSpans": [{"scope": scope, "spans": encoded_spans}],
    }]});
    context.workspace.load_redactor().redact_json(&mut document);
    print_json(&document);
    Ok(true)
}

/// Returns whether `event` belongs to `session`. A subcommand's event has no session id, so it
/// belongs to the session that started most recently before it.
fn is_event_in_session(
    event: &JournalEvent,
    session: &SessionSummary,
    next_start: UnixMillis,
) -> bool {
    if event.session.is_empty() {
        (session.started_at..next_start).contains(&event.timestamp)
    } else {
        event.session == session.id
            && (session.started_at..=session.ended_at).contains(&event.timestamp)
    }
}

/// The index of the session's span.
const ROOT_SPAN_INDEX: usize = 0;

struct SessionTrace {
    spans: Vec<TraceSpan>,
    active_feature_id: Option<String>,
}

impl SessionTrace {
    fn new(session: &SessionSummary, active_feature_id: Option<String>) -> Self {
        let client = session.client.as_ref().map_or("", |client| &client.0);
        let root = TraceSpan {
            name: "session".into(),
            parent_index: None,
            start: session.started_at,
            end: session.ended_at,
            has_failed: matches!(session.last_stop, Some((StopOutcome::Dirty, _))),
            attributes: vec![
                ("session.id", session.id.clone()),
                ("countersign.client", client.to_owned()),
                ("countersign.tool_calls", session.tool_call_count.to_string()),
            ],
        };

        let mut trace = Self { spans: vec![root], active_feature_id };
        trace.ensure_active_span();
        trace
    }

    fn ensure_active_span(&mut self) -> usize {
        let start = self.spans[ROOT_SPAN_INDEX].start;
        self.active_feature_id
            .clone()
            .map_or(ROOT_SPAN_INDEX, |id| self.ensure_feature_span(&id, start))
    }

    /// Returns the index of the span for feature `id`, creating it at `start` if there is none.
    fn ensure_feature_span(&mut self, id: &str, start: UnixMillis) -> usize {
        let name = format!("feature {id}");
        if let Some(index) = self.spans.iter().position(|span| span.name == name) {
            return index;
        }

        let attributes = vec![("countersign.feature.id", id.to_owned())];
        self.spans.push(TraceSpan {
            name,
            parent_index: Some(ROOT_SPAN_INDEX),
            start,
            end: start,
            has_failed: false,
            attributes,
        });
        self.spans.len() - 1
    }

    fn record_event(&mut self, event: &JournalEvent) {
        let mut span_index = self.ensure_active_span();
        let end = event.timestamp;
        match &event.kind {
            JournalEventKind::StateChanged { feature, to }
            | JournalEventKind::StateChangeObserved { feature, to } => {
                span_index = self.ensure_feature_span(feature, end);
                // Retain only the id attribute and the latest state.
                self.spans[span_index].attributes.truncate(1);
                self.spans[span_index]
                    .attributes
                    .push(("countersign.feature.claimed", to.to_string()));

                if *to == FeatureState::Active {
                    self.active_feature_id = Some(feature.clone());
                } else {
                    self.active_feature_id.take_if(|active_id| active_id == feature);
                }
            }
            JournalEventKind::CheckFinished { name, is_feature_check, outcome, millis } => {
                let check_start = end.add_millis(-i64::try_from(*millis).unwrap_or(0));
                let start = check_start.max(self.spans[ROOT_SPAN_INDEX].start);
                if *is_feature_check {
                    span_index = self.ensure_feature_span(name, start);
                }

                let attributes = vec![("countersign.outcome", outcome.to_string())];
                let name = format!("check {name}");
                let has_failed = *outcome != CheckOutcome::Pass;
                self.spans.push(TraceSpan {
                    name,
                    parent_index: Some(span_index),
                    start,
                    end,
                    has_failed,
                    attributes,
                });
            }
            JournalEventKind::Denied { description, .. } => {
                let attributes = vec![("countersign.denied", description.clone())];
                self.spans.push(TraceSpan {
                    name: "denied".into(),
                    parent_index: Some(span_index),
                    start: end,
                    end,
                    has_failed: true,
                    attributes,
                });
            }
            _ => {}
        }

        // A span must last as long as its children.
        for index in [span_index, ROOT_SPAN_INDEX] {
            self.spans[index].end = self.spans[index].end.max(end);
        }
    }
}

fn encode_span(trace_id: &Digest, index: usize, span: &TraceSpan) -> Value {
    let format_span_id = |index: usize| {
        Digest::from_bytes(format!("{}{index}", trace_id.as_str())).as_str()[..16].to_owned()
    };
    let format_nanos = |time: UnixMillis| (i128::from(time.0.max(0)) * 1_000_000).to_string();
    json!({
        "traceId": &trace_id.as_str()[..32],
        "spanId": format_span_id(index),
        "parentSpanId": span.parent_index.map(format_span_id).unwrap_or_default(),
        "name": span.name,
        "kind": 1,
        "startTimeUnixNano": format_nanos(span.start),
        "endTimeUnixNano": format_nanos(span.end),
        "attributes": encode_attributes(&span.attributes),
        "status": {"code": if span.has_failed { 2 } else { 0 }},
    })
}

fn encode_attributes(pairs: &[(&str, String)]) -> Value {
    let encode_attribute =
        |(key, value): &(&str, String)| json!({"key": key, "value": {"stringValue": value}});
    pairs.iter().map(encode_attribute).collect()
}
