//! Fuzz invariants for the parsers of test output, transcripts, evaluations and the config.

use std::path::Path;

use crate::checks::definition::CheckStep;
use crate::clients::transcript::update_transcript;
use crate::config::parse_config;
use crate::evaluator::evaluation::CriterionVerdict;
use crate::evaluator::response::{Criterion, QuoteSource, ResponseItem, validate_response_items};
use crate::evaluator::trajectory::read_trajectory;
use crate::fs::append_to_file;
use crate::fs::temp_dir::LockedTempDir;
use crate::git::manifest::TreeManifest;
use crate::monitor::usage::SessionTranscript;
use crate::test_runners::collector::TestCollector;
use crate::test_runners::runner::RunContext;

/// Checks that the test counts are independent of how the output is split into chunks.
pub fn fuzz_runner_output(bytes: &[u8]) {
    let step = CheckStep::new("test".to_owned());
    let manifest = TreeManifest::default();
    let context = RunContext {
        root: Path::new("/nonexistent"),
        step: &step,
        manifest: &manifest,
        test_filter: None,
        isolation: None,
    };
    let count_tests = |chunk_size: usize| {
        let mut collector = TestCollector::new(&context).ok()?;
        bytes.chunks(chunk_size).for_each(|chunk| collector.on_output(chunk));
        collector.finish().map(|run| run.counts)
    };

    assert_eq!(count_tests(7), count_tests(usize::MAX));
}

/// Checks that incremental and one-pass reads of a transcript yield the same token counts.
pub fn fuzz_transcript(bytes: &[u8]) {
    let Ok(directory) = LockedTempDir::new() else { return };
    let file = directory.path().join("session.jsonl");
    let create_transcript = || SessionTranscript {
        path: file.to_string_lossy().into_owned(),
        ..SessionTranscript::default()
    };
    let mut incremental = create_transcript();
    let mut complete = create_transcript();

    for chunk in bytes.chunks(bytes.len() / 2 + 1) {
        assert!(append_to_file(&file, chunk).is_ok());
        update_transcript(&mut incremental);
    }
    update_transcript(&mut complete);

    assert_eq!(incremental.tokens(), complete.tokens());
    assert!(bytes.is_empty() || read_trajectory(&file, &Default::default()).is_ok());
}

/// Checks that each criterion gets a verdict, and that none is met without a line of the file.
pub fn fuzz_evaluation(bytes: &[u8]) {
    let response: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
    let items: Vec<ResponseItem> =
        response["items"].as_array().into_iter().flatten().map(ResponseItem).collect();
    let criteria = ["It adds", "It refuses é"]
        .map(|text| Criterion { feature_id: String::new(), text: text.into() });
    let read_text =
        |path: &str| (path == "cart.py").then(|| "def add(é):\n    total += 1\n".to_owned());

    let validated = validate_response_items(
        &criteria,
        &items,
        &QuoteSource { read_text: &read_text, is_quote_required: true },
    );
    assert!(
        criteria
            .iter()
            .zip(&validated)
            .filter(|(criterion, item)| criterion.text == item.criterion)
            .count()
            == 2
    );
    for item in validated.iter().filter(|item| item.verdict == CriterionVerdict::Met) {
        assert!(item.path.as_deref() == Some("cart.py") && matches!(item.line, Some(1 | 2)));
    }
}

/// Checks that a guardrail's prefilter never rejects a text that its regex matches.
pub fn fuzz_config(bytes: &[u8]) {
    let Ok(config) = parse_config(bytes) else { return };
    let text = String::from_utf8_lossy(bytes);

    for pattern in config.guardrails.iter().filter_map(|guardrail| guardrail.forbidden_pattern()) {
        let Ok(regex) = regex::Regex::new(pattern.as_str()) else { continue };
        assert!(pattern.may_match(&text) || text.lines().all(|line| !regex.is_match(line)));
    }
}
