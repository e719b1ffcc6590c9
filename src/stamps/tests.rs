//! Reordering, duplicating, truncating or corrupting a ledger grants nothing that was not signed.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::ledger::encoding::RecordVerifier;
use super::ledger::signers::parse_signers;
use super::precedence::{filter_records, find_effective_record};
use super::record::{Ledger, LedgerRecord, StampVerdict};
use super::subjects::feature::FeaturePayload;

const LEDGER_FIXTURE: &str = include_str!("../../tests/fixtures/format-1/shared/approvals.jsonl");

fn parse_records(text: &str) -> Vec<std::sync::Arc<LedgerRecord>> {
    let keys: Vec<String> =
        parse_signers(include_str!("../../tests/fixtures/format-1/shared/signers"))
            .into_iter()
            .map(|(_, key)| key)
            .collect();

    RecordVerifier::default()
        .parse_ledger(
            text,
            Some(include_str!("../../tests/fixtures/format-1/shared/project").trim()),
            &keys,
        )
        .0
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 200,
        ..ProptestConfig::default()
    })]

    #[test]
    fn effective_record_is_independent_of_line_order(lines in Just(LEDGER_FIXTURE.lines().chain(LEDGER_FIXTURE.lines().take(3)).collect::<Vec<_>>()).prop_shuffle()) {
        let ledger = Ledger { records: parse_records(&lines.join("\r\n")), ..Ledger::default() };
        let group = filter_records(&ledger, |_: &FeaturePayload| true);
// The stricter verdict is present, but was superseded.
        prop_assert!(group.iter().any(|record| record.stamp.verdict == StampVerdict::Revise));
        prop_assert_eq!(find_effective_record(&group).unwrap().stamp.verdict, StampVerdict::Approve);
    }

    #[test]
fn corruption_creates_no_new_record(offset: prop::sample::Index, end: prop::sample::Index, byte: u8) {
        let mut bytes = LEDGER_FIXTURE.as_bytes().to_vec();
bytes[offset.index(LEDGER_FIXTURE.len())] = byte;
        let signed = parse_records(LEDGER_FIXTURE);
        for corrupt in [&bytes[..], &bytes[..end.index(bytes.len())]] {
            prop_assert!(parse_records(&String::from_utf8_lossy(corrupt)).iter().all(|record| signed.iter().any(|original| original.stamp == record.stamp)));
        }
    }
}
