//! Detects changes outside the files that the active feature lists.

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::history::revision::Revision;
use crate::plan::feature::{Feature, FeatureList, FeatureState};
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::info("out-of-scope");

/// Reports `out-of-scope` findings.
pub struct OutOfScopeDetector;

impl Detector for OutOfScopeDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut before = context.history.list_at_start.as_deref();
        let mut findings = Vec::new();

        for revision in context.revisions() {
            let edited = revision
                .current_list_change()
                .and_then(|list| list.after.as_parsed())
                .map(AsRef::as_ref);
            // The current list includes the states that only the local store records.
            let after =
                if revision.commit.is_none() { context.state.list.list.as_deref() } else { edited };

            findings.extend(detect_out_of_scope_changes(context, revision, [after, before]));
            before = edited.or(before);
        }

        findings
    }
}

fn detect_out_of_scope_changes<'a>(
    context: &AuditContext,
    revision: &'a Revision,
    lists: [Option<&FeatureList>; 2],
) -> Option<FindingBuilder<'a>> {
    let mut active: Vec<&Feature> = lists
        .into_iter()
        .flatten()
        .flat_map(|list| list.filter_by_state(FeatureState::Active))
        .collect();
    active.dedup_by_key(|feature| &feature.id);
    let first =
        active.first().filter(|_| active.iter().all(|feature| !feature.files.is_empty()))?;

    let is_listed = |path: &str| {
        let mut listed = active.iter().flat_map(|feature| &feature.files);
        listed.any(|pattern| {
            path.starts_with(pattern.trim_start_matches("./").split('*').next().unwrap_or_default())
        })
    };
    let is_outside = |path: &String| {
        context.state.is_project_content(path)
            && !paths::is_documentation(path)
            && !paths::is_lockfile(path)
            && !is_listed(path)
    };
    let paths: Vec<String> =
        revision.changes.iter().map(|change| change.path.clone()).filter(is_outside).collect();

    let detail =
        format!("outside the files that {} lists: {}", first.id, text::join_truncated(&paths, 4));
    let features = active.iter().map(|feature| feature.id.clone()).collect();
    (!paths.is_empty()).then(|| FindingBuilder {
        features,
        paths,
        ..FindingBuilder::new(KIND, Some(revision), detail)
    })
}
