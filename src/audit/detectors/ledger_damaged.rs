//! Detects invalid or missing ledger records.

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::project::health::{HealthIssue, check_ledger_health};
use crate::util::digest::Digest;
use crate::util::paths::LEDGER_FILE;

const KIND: FindingKind = FindingKind::alert("ledger-damaged");

/// Reports `ledger-damaged` findings.
pub struct LedgerDamagedDetector;

impl Detector for LedgerDamagedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let ledger = &context.state.ledger;
        // Hash the lines, so that acknowledging one invalid line does not cover the next.
        let lines = Digest::from_parts(ledger.invalid_lines.iter().map(|line| &line.text));

        let build_finding = |issue: HealthIssue| FindingBuilder {
            paths: vec![LEDGER_FILE.into()],
            ..FindingBuilder::new(
                KIND,
                None,
                format!("{} ({})", issue.detail, &lines.as_short_str()[..6]),
            )
        };
        check_ledger_health(ledger, context.missing_stamp_count)
            .into_iter()
            .map(build_finding)
            .collect()
    }
}
