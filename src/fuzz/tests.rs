//! Replays the fuzz seeds, which include every input that once caused a parser failure.

use std::path::Path;

use super::reports::{fuzz_config, fuzz_evaluation, fuzz_runner_output, fuzz_transcript};
use super::{
    fuzz_hook_event, fuzz_ledger, fuzz_list, fuzz_list_edit, fuzz_log, fuzz_plan, fuzz_shell_guard,
};

fn replay_seeds(directory: &str, targets: &[fn(&[u8])]) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let files = ignore::WalkBuilder::new(directory).hidden(false).build().flatten();
    let seeds: Vec<_> = files.filter(|entry| entry.path().is_file()).collect();
    assert!(!seeds.is_empty());
    for seed in seeds {
        let bytes = std::fs::read(seed.path()).unwrap();
        let result = std::panic::catch_unwind(|| targets.iter().for_each(|target| target(&bytes)));
        assert!(result.is_ok(), "{}", seed.path().display());
    }
}

#[test]
fn all_seeds_satisfy_their_invariants() {
    replay_seeds("fuzz/seeds/list", &[fuzz_list, fuzz_list_edit]);
    replay_seeds("tests/fixtures/plans", &[fuzz_plan]);
    replay_seeds("fuzz/seeds/log", &[fuzz_log]);
    replay_seeds("fuzz/seeds/shell_guard", &[fuzz_shell_guard]);
    replay_seeds("tests/fixtures/payloads", &[fuzz_hook_event]);
    replay_seeds("tests/fixtures/format-1/shared", &[fuzz_ledger]);
}

/// At every third offset, tests each sample truncated there and with that byte removed.
#[test]
fn corrupt_plan_is_rejected_or_parsed() {
    replay_seeds(
        "tests/fixtures/plans",
        &[|bytes| {
            for offset in (0..bytes.len()).step_by(3) {
                fuzz_plan(&bytes[..offset]);
                fuzz_plan(&[&bytes[..offset], &bytes[offset + 1..]].concat());
            }
        }],
    );
}

/// Runs `target` on `bytes` and on 100 mutations that each delete or move a byte range.
fn run_with_mutations(bytes: &[u8], target: fn(&[u8])) {
    target(bytes);
    for round in 0..100_usize {
        let [a, b] = [7919, 104_729].map(|prime| round * prime % bytes.len());
        let start = a.min(b);
        let end = a.max(b).min(a.min(b) + 1 + round);
        let moved = if round % 2 == 0 { &bytes[start..end] } else { &[] };
        target(&[&bytes[..start], &bytes[end..], moved].concat());
    }
}

#[test]
fn mutated_reports_satisfy_their_invariants() {
    replay_seeds(
        "fuzz/seeds/runner_output",
        &[|bytes| run_with_mutations(bytes, fuzz_runner_output)],
    );
    replay_seeds("fuzz/seeds/opinion", &[|bytes| run_with_mutations(bytes, fuzz_evaluation)]);
    replay_seeds("fuzz/seeds/config", &[|bytes| run_with_mutations(bytes, fuzz_config)]);
    replay_seeds(
        "tests/fixtures/transcripts",
        &[|bytes| run_with_mutations(bytes, fuzz_transcript)],
    );
}
