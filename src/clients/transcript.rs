//! Incrementally reads token usage from a client's transcript. The transcript formats are not
//! stable, so unrecognized lines are skipped.

use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memchr::memmem::Finder;
use serde::Deserialize;

use crate::monitor::journal::ShortHash;
use crate::monitor::usage::{SessionTranscript, TokenUsage, TranscriptCursor};
use crate::util::text;
use crate::util::time::UnixMillis;

const MAX_TRANSCRIPT_BYTES: u64 = 1 << 30;
/// A longer line contains an image or tool output, not a model response.
const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_RECENT_RESPONSES: usize = 32;
/// One workflow can start a thousand subagents.
const MAX_SUBAGENT_COUNT: usize = 10_000;
const MAX_SUBAGENT_DEPTH: usize = 8;

/// Only lines that contain one of these markers are parsed.
const USAGE_LINE_MARKERS: [&str; 4] = ["\"usage\"", "\"cost-state\"", "\"token_count\"", "\"task_"];

/// Reads the new lines of `transcript` and its subagents. Resets it if the main file is unreadable.
pub fn update_transcript(transcript: &mut SessionTranscript) {
    let path = Path::new(&transcript.path);
    if read_new_lines(path, &mut transcript.main).is_err() {
        (transcript.main, transcript.subagents) = Default::default();
        return;
    }

    let directory = path.with_extension("").join("subagents");
    for relative_path in list_subagent_transcripts(&directory) {
        // If a subagent's file fails to read, its previous totals are retained.
        let file = directory.join(&relative_path);
        _ = read_new_lines(&file, transcript.subagents.entry(relative_path).or_default());
    }
}

/// Lists the transcripts below `directory`, relative to it. A workflow's are in `workflows/RUN/`.
fn list_subagent_transcripts(directory: &Path) -> Vec<String> {
    let mut walker = ignore::WalkBuilder::new(directory);
    walker.standard_filters(false).max_depth(Some(MAX_SUBAGENT_DEPTH)).sort_by_file_name(Ord::cmp);

    let transcripts = walker.build().flatten().filter_map(|entry| {
        let name = entry.file_name().to_str()?;
        let relative_path = entry.path().strip_prefix(directory).ok()?.to_str()?;
        (name.starts_with("agent-") && name.ends_with(".jsonl")).then(|| relative_path.to_owned())
    });
    transcripts.take(MAX_SUBAGENT_COUNT).collect()
}

fn read_new_lines(path: &Path, cursor: &mut TranscriptCursor) -> io::Result<()> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_TRANSCRIPT_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    if metadata.ino() != cursor.inode || metadata.len() < cursor.offset {
        *cursor = TranscriptCursor { inode: metadata.ino(), ..TranscriptCursor::default() };
    }
    if metadata.len() == cursor.offset {
        return Ok(());
    }

    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(cursor.offset))?;
    let mut reader = BufReader::with_capacity(1 << 18, file);
    let finders = USAGE_LINE_MARKERS.map(Finder::new);
    let mut line = Vec::new();
    loop {
        line.clear();
        let length = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        let parse_line = || {
            finders.iter().find(|finder| finder.find(&line).is_some())?;
            serde_json::from_slice::<TranscriptLine>(&line).ok()
        };

        // The last line may be incomplete, in which case the next update reads it again.
        let is_complete = line.ends_with(b"\n") || length == MAX_LINE_BYTES;
        match parse_line() {
            Some(parsed) => parsed.apply_to_cursor(cursor),
            None if is_complete => {}
            None => return Ok(()),
        }
        cursor.offset += length;
    }
}

#[derive(Deserialize)]
struct TranscriptLine {
    #[serde(rename = "type")]
    kind: String,
    message: Option<TranscriptMessage>,
    payload: Option<CodexEventPayload>,
    #[serde(rename = "totalCostUSD")]
    cost_usd: Option<f64>,
    #[serde(rename = "modelUsage", default)]
    by_model: std::collections::BTreeMap<String, RawTokenUsage>,
}

#[derive(Deserialize)]
struct TranscriptMessage {
    id: Option<String>,
    usage: Option<RawTokenUsage>,
}

#[derive(Deserialize)]
struct CodexEventPayload {
    #[serde(rename = "type")]
    kind: String,
    info: Option<CodexTokenInfo>,
    error: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct CodexTokenInfo {
    total_token_usage: RawTokenUsage,
}

#[derive(Deserialize)]
struct RawTokenUsage {
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u64,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
}

impl RawTokenUsage {
    fn to_token_usage(&self) -> TokenUsage {
        let cached = [self.cache_read_input_tokens, self.cache_creation_input_tokens];
        let input = cached.into_iter().flatten().fold(self.input_tokens, u64::saturating_add);
        TokenUsage { input, output: self.output_tokens }
    }
}

impl TranscriptLine {
    fn apply_to_cursor(self, cursor: &mut TranscriptCursor) {
        match (self.kind.as_str(), self.message, self.payload) {
            // Claude Code.
            ("assistant", Some(TranscriptMessage { id: Some(id), usage: Some(usage) }), _) => {
                add_response(cursor, &id, usage.to_token_usage());
            }
            ("cost-state", ..) => {
                let model_usages = self.by_model.values().map(RawTokenUsage::to_token_usage);
                cursor.reported_total =
                    model_usages.fold(TokenUsage::default(), TokenUsage::saturating_add);
                cursor.cost_usd = self.cost_usd.filter(|cost| *cost > 0.0);
            }

            // Codex.
            ("event_msg", _, Some(CodexEventPayload { kind, info, error })) => {
                match (kind.as_str(), info) {
                    ("token_count", Some(info)) => {
                        cursor.reported_total = info.total_token_usage.to_token_usage()
                    }
                    ("task_started" | "task_complete", _) => {
                        let get_error_kind = |error: serde_json::Value| {
                            extract_error_kind(&error["codex_error_info"])
                        };
                        cursor.failure =
                            error.map(|error| (get_error_kind(error), UnixMillis::now()));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

fn add_response(cursor: &mut TranscriptCursor, id: &str, tokens: TokenUsage) {
    let id = format!("{:x}", ShortHash::from_bytes(id).0);
    cursor.recent_responses.retain(|(other_id, _)| *other_id != id);
    cursor.recent_responses.push((id, tokens));

    if cursor.recent_responses.len() > MAX_RECENT_RESPONSES {
        cursor.finalized_tokens =
            cursor.finalized_tokens.saturating_add(cursor.recent_responses.remove(0).1);
    }
}

/// Returns the client's error code, such as `rate_limit`. Its message could contain any data.
pub fn extract_error_kind(value: &serde_json::Value) -> String {
    let get_first_key = || value.as_object()?.keys().next().map(String::as_str);
    let is_identifier = |word: &&str| {
        word.chars().all(|character| character.is_ascii_alphabetic() || character == '_')
    };
    match value.as_str().or_else(get_first_key).filter(is_identifier) {
        Some(word) if !word.is_empty() => text::truncate_chars(word, 40),
        _ => "an error".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/transcripts");

    fn read_fixture(name: &str) -> String {
        std::fs::read_to_string(format!("{FIXTURES}/{name}.jsonl")).unwrap()
    }

    /// Appends each of `chunks` to a temporary transcript, updating after each one.
    fn read_in_chunks(chunks: &[&[u8]]) -> SessionTranscript {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_string_lossy().into_owned();
        let mut transcript = SessionTranscript { path, ..SessionTranscript::default() };
        for chunk in chunks {
            file.write_all(chunk).unwrap();
            update_transcript(&mut transcript);
        }
        transcript
    }

    #[test]
    fn token_counts_are_independent_of_chunk_size() {
        let claude = read_fixture("claude");
        let without_cost_state: String =
            claude.split_inclusive('\n').filter(|line| !line.contains("cost-state")).collect();
        let cases = [
            (without_cost_state, 25_530, 161),
            (claude, 39_960, 252),
            (read_fixture("claude-subagent"), 14_430, 91),
            (read_fixture("codex"), 21_000, 1050),
        ];

        for (text, input, output) in cases {
            for size in [text.len(), 4096, 97] {
                let chunks: Vec<&[u8]> = text.as_bytes().chunks(size).collect();
                assert_eq!(
                    read_in_chunks(&chunks).tokens(),
                    Some(TokenUsage { input, output }),
                    "{size}"
                );
            }
        }
    }

    #[test]
    fn tokens_include_the_subagents_of_workflows() {
        let directory = tempfile::tempdir().unwrap();
        let files = [
            "session.jsonl",
            "session/subagents/agent-a.jsonl",
            "session/subagents/workflows/first/agent-a.jsonl",
            "session/subagents/workflows/second/agent-a.jsonl",
            "session/subagents/workflows/second/journal.jsonl",
        ];
        for path in files.map(|file| directory.path().join(file)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, read_fixture("claude-subagent")).unwrap();
        }

        let path = directory.path().join(files[0]).to_string_lossy().into_owned();
        let mut transcript = SessionTranscript { path, ..SessionTranscript::default() };
        for _ in 0..2 {
            update_transcript(&mut transcript);
            assert_eq!(transcript.tokens(), Some(TokenUsage { input: 4 * 14_430, output: 4 * 91 }));
        }
    }

    #[test]
    fn transcript_without_usage_reports_none_instead_of_zero() {
        let unknown = br#"{"type":"assistant","message":{"id":"a","usage":{"in":5,"out":1}}}"#;
        let truncated =
            br#"{"type":"assistant","message":{"id":"a","usage":{"input_tokens":5,"outp"#;
        for text in
            [&b""[..], b"\xff\x00\n", unknown, truncated, read_fixture("claude-failed").as_bytes()]
        {
            assert_eq!(read_in_chunks(&[text]).tokens(), None);
        }
    }

    #[test]
    fn failure_is_cleared_when_the_next_turn_starts() {
        let failed = read_fixture("codex-failed");
        let next_turn = br#"{"type":"event_msg","payload":{"type":"task_started"}}"#;
        assert_eq!(
            read_in_chunks(&[failed.as_bytes()]).main.failure.unwrap().0,
            "usage_limit_exceeded"
        );
        assert_eq!(read_in_chunks(&[failed.as_bytes(), next_turn]).main.failure, None);
    }
}
