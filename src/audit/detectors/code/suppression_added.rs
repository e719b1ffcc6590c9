//! Detects added linter and type checker suppressions.

use std::sync::Arc;

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions, NumberedLine, Revision};
use crate::project::snapshot::ProjectState;
use crate::secrets::detection::redact_secrets;
use crate::syntax::outline::SourceLine;
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::info("suppression-added")
    .with_rationale("A checker no longer looks at these lines.");

const SUPPRESSION_MARKERS: &[&str] = &[
    "# noqa",
    "# type: ignore",
    "# pyright: ignore",
    "# pylint: disable",
    "# nosec",
    "# pragma: no cover",
    "eslint-disable",
    "biome-ignore",
    "@ts-ignore",
    "@ts-nocheck",
    "@ts-expect-error",
    "#[allow(",
    "#![allow(",
    "//nolint",
    "@SuppressWarnings",
    "rubocop:disable",
];

#[derive(Debug)]
struct AddedSuppressions {
    path: String,
    lines: Vec<SourceLine>,
}

impl DetectorData for AddedSuppressions {}

/// Reports `suppression-added` findings.
pub struct SuppressionAddedDetector;

impl Detector for SuppressionAddedDetector {
    fn scans_content(&self, _state: &ProjectState, change: &FileChange) -> bool {
        paths::is_source_code(&change.path) && !paths::is_vendored_or_generated(&change.path)
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let has_marker = |(_, text): &&NumberedLine| {
            text.contains(['#', '/', '@'])
                && SUPPRESSION_MARKERS.iter().any(|marker| text.contains(marker))
        };
        let to_source_line = |(line, text): &NumberedLine| SourceLine {
            line: *line,
            text: text::truncate_chars(&redact_secrets(text), 140),
        };
        let lines: Vec<SourceLine> =
            versions.added_lines().iter().filter(has_marker).map(to_source_line).collect();

        let has_net_increase =
            lines.len() > versions.removed_lines().iter().filter(has_marker).count();
        let suppressions = AddedSuppressions { path: versions.change.path.clone(), lines };
        (has_net_increase && !text::is_generated(versions.new)).then(|| Arc::new(suppressions) as _)
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        context.revisions().filter_map(build_finding).collect()
    }
}

/// Returns one finding for all suppressions that `revision` adds.
fn build_finding(revision: &Revision) -> Option<FindingBuilder<'_>> {
    let files: Vec<&AddedSuppressions> = revision.detector_data().collect();
    let lines: Vec<&SourceLine> = files.iter().flat_map(|file| &file.lines).collect();
    let line = lines.first()?.line;

    let paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
    let detail = format!(
        "{} in {}",
        text::format_count(lines.len(), "suppression"),
        text::join_truncated(&paths, 2)
    );
    let hunk = lines.iter().map(|source_line| format!("+{}", source_line.text));
    Some(
        FindingBuilder { paths, ..FindingBuilder::new(KIND, Some(revision), detail) }
            .with_hunk(Some(line), hunk),
    )
}
