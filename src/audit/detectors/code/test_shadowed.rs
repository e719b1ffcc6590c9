//! A test never runs, because a later definition in its scope has the same name.

use std::sync::Arc;

use crate::audit::analysis::occurrences::{
    FileOccurrences, Occurrence, OccurrenceKind, TrackedOccurrences, track_occurrences,
};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::git::object_id::FileChange;
use crate::history::revision::{
    DetectorData, FileVersions, Revision, ShadowedTest, subtract_multiset,
};
use crate::project::snapshot::ProjectState;
use crate::secrets::detection::redact_secrets;
use crate::syntax::shadowed_tests::{find_shadowed_tests, may_shadow_tests};
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::alert("test-shadowed").with_rationale(
    "Only the last definition of a name runs, so the earlier test can fail unseen.",
);

#[derive(Debug)]
struct Shadowing(FileOccurrences);

impl DetectorData for Shadowing {}

/// Raises `test-shadowed`.
pub struct TestShadowedDetector;

impl Detector for TestShadowedDetector {
    fn requires_content(&self, _state: &ProjectState, change: &FileChange) -> bool {
        may_shadow_tests(&change.path) && !paths::is_vendored_or_generated(&change.path)
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let path = versions.change.path.clone();
        let before = find_shadowed_tests(versions.old_path(), versions.old);
        let after = find_shadowed_tests(&path, versions.new);
        let subtract = |tests: &[ShadowedTest], others: &[ShadowedTest]| {
            let names = others.iter().map(ShadowedTest::qualified_name);
            subtract_multiset(tests.to_vec(), names, ShadowedTest::qualified_name)
        };

        let added = subtract(&after, &before);
        let added = added.iter().map(|test| build_occurrence(test, versions.new)).collect();
        let removed_keys =
            subtract(&before, &after).iter().map(ShadowedTest::qualified_name).collect();
        Some(Arc::new(Shadowing(FileOccurrences { path, added, removed_keys })))
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let get_occurrences =
            |revision: &'a Revision| revision.detector_data::<Shadowing>().map(|data| &data.0);
        let state = track_occurrences(context.revisions(), get_occurrences);
        let build_finding = |tracked: TrackedOccurrences<'a>| {
            tracked.raise(KIND, |names| format!("defined twice in {}: {names}", tracked.path))
        };
        state.into_iter().filter_map(build_finding).collect()
    }
}

fn build_occurrence(test: &ShadowedTest, source: &str) -> Occurrence {
    let format_line = |sign: char, number: usize| {
        let line = source.lines().nth(number - 1).unwrap_or_default();
        format!("{sign}{}", text::truncate_chars(&redact_secrets(line.trim()), 140))
    };
    Occurrence {
        kind: OccurrenceKind::Line,
        key: test.qualified_name(),
        line: test.redefinition_line,
        description: text::truncate_chars(&redact_secrets(&test.qualified_name()), 60),
        hunk: vec![format_line(' ', test.line), format_line('+', test.redefinition_line)],
    }
}
