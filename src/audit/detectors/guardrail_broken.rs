//! Detects lines that a guardrail forbids and that were added without passing through the hook.

use std::sync::Arc;

use crate::audit::analysis::occurrences::{
    FileOccurrences, Occurrence, OccurrenceKind, TrackedOccurrences, track_occurrences,
};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::config::parse_config;
use crate::git::object_id::FileChange;
use crate::guardrails::rule::{GrandfatheredMatches, Guardrail, GuardrailMatch};
use crate::history::baseline::BaselineSource;
use crate::history::revision::{DetectorData, FileVersions, NumberedLine, Revision, find_added};
use crate::monitor::journal::ShortHash;
use crate::project::snapshot::ProjectState;
use crate::util::digest::Digest;
use crate::util::paths::CONFIG_FILE;
use crate::util::text;

/// The finding kind for a guardrail violation.
pub const KIND: FindingKind = FindingKind::alert("guardrail-broken")
    .with_rationale("The reviewer has ruled this out, and old matches may only become fewer.");

#[derive(Debug, Default)]
struct GuardrailData {
    changes: Vec<MatchChanges>,
    /// The keys of the guardrails that a config change introduces.
    introduced_keys: Vec<Digest>,
}

impl DetectorData for GuardrailData {}

/// What a change did to one guardrail's matches in one file.
#[derive(Debug)]
struct MatchChanges {
    guardrail_key: Digest,
    occurrences: FileOccurrences,
    /// Each added line's hash and its 1-based rank among identical lines.
    duplicate_ranks: Vec<(ShortHash, usize)>,
}

/// Reports `guardrail-broken` findings.
pub struct GuardrailBrokenDetector;

impl Detector for GuardrailBrokenDetector {
    fn scans_content(&self, state: &ProjectState, _change: &FileChange) -> bool {
        state
            .settings
            .config
            .guardrails
            .iter()
            .any(|guardrail| guardrail.forbidden_pattern().is_some())
    }

    fn extract_data(
        &self,
        state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let mut data = GuardrailData::default();
        if versions.change.path == CONFIG_FILE {
            let keys = |text: &str| -> Option<Vec<Digest>> {
                let config = parse_config(text.as_bytes()).ok()?;
                Some(config.guardrails.iter().map(Guardrail::key).collect())
            };
            // Fixing an invalid config introduces nothing, or breaking it would exempt violations.
            if let (Some(old), Some(new)) = (keys(versions.old), keys(versions.new)) {
                data.introduced_keys = find_added(&old, &new);
            }
        }

        let guardrails = state.settings.config.guardrails.iter();
        data.changes
            .extend(guardrails.filter_map(|guardrail| compute_match_changes(guardrail, versions)));
        (!data.changes.is_empty() || !data.introduced_keys.is_empty()).then(|| Arc::new(data) as _)
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let guardrails = context.state.settings.config.guardrails.iter();
        guardrails.flat_map(|guardrail| detect_guardrail_violations(context, guardrail)).collect()
    }
}

fn compute_match_changes(guardrail: &Guardrail, versions: &FileVersions) -> Option<MatchChanges> {
    let path = &versions.change.path;
    let match_diff =
        guardrail.diff_matches((versions.old_path(), versions.old), (path, versions.new));
    if match_diff.added.is_empty() && match_diff.removed.is_empty() {
        return None;
    }

    let occurrences = FileOccurrences {
        path: path.clone(),
        added: match_diff
            .added
            .iter()
            .map(|line| build_occurrence(guardrail, path, line))
            .collect(),
        removed_keys: match_diff.removed.iter().map(|(_, line)| guardrail.item_key(line)).collect(),
    };

    let mut line_counts = std::collections::HashMap::new();
    let mut duplicate_ranks = Vec::new();
    for (number, line) in guardrail.find_matches(path, versions.new) {
        let rank = *line_counts.entry(line).and_modify(|rank| *rank += 1).or_insert(1);
        if match_diff.added.binary_search_by_key(&number, |added| added.0).is_ok() {
            duplicate_ranks.push((ShortHash::from_bytes(line), rank));
        }
    }
    Some(MatchChanges { guardrail_key: guardrail.key(), occurrences, duplicate_ranks })
}

fn build_occurrence(guardrail: &Guardrail, path: &str, line: &NumberedLine) -> Occurrence {
    let GuardrailMatch { text, .. } = GuardrailMatch::new(path, *line);
    let hunk = vec![format!("+{text}")];
    Occurrence {
        kind: OccurrenceKind::Line,
        key: guardrail.item_key(line.1),
        line: line.0,
        description: text,
        hunk,
    }
}

fn detect_guardrail_violations<'a>(
    context: &AuditContext<'a>,
    guardrail: &Guardrail,
) -> Vec<FindingBuilder<'a>> {
    let key = &guardrail.key();
    let list_changes = |revision: &'a Revision| {
        let changes = revision.detector_data::<GuardrailData>().flat_map(|data| &data.changes);
        changes.filter(move |change| change.guardrail_key == *key)
    };
    let exemption = GuardrailExemption::for_guardrail(context, key);

    let mut findings = Vec::new();
    for tracked in track_occurrences(context.revisions(), |revision| {
        list_changes(revision).map(|change| &change.occurrences)
    }) {
        let Some(MatchChanges { occurrences: file, duplicate_ranks, .. }) =
            list_changes(tracked.revision).find(|change| change.occurrences.path == tracked.path)
        else {
            continue;
        };
        let is_grandfathered = |occurrence: &Occurrence| {
            let index = file.added.binary_search_by_key(&occurrence.line, |added| added.line);
            let earlier = context.revisions().take(tracked.revision_index).flat_map(list_changes);
            let was_removed = || {
                earlier
                    .flat_map(|change| &change.occurrences.removed_keys)
                    .any(|key| *key == occurrence.key)
            };

            index.is_ok_and(|index| {
                exemption.applies_to(context, &tracked, duplicate_ranks[index], was_removed)
            })
        };

        let new =
            tracked.occurrences.iter().filter(|(occurrence, _)| !is_grandfathered(occurrence));
        let (fixed, remaining): (Vec<_>, Vec<_>) =
            new.copied().partition(|(_, removal_index)| removal_index.is_some());
        let lines = if remaining.is_empty() { &fixed } else { &remaining };
        let lines: Vec<&Occurrence> = lines.iter().map(|(occurrence, _)| *occurrence).collect();
        findings.extend(
            build_guardrail_finding(guardrail, &tracked, &lines)
                .map(|finding| finding.downgrade_if_fixed(remaining.is_empty())),
        );
    }
    findings
}

fn build_guardrail_finding<'a>(
    guardrail: &Guardrail,
    tracked: &TrackedOccurrences<'a>,
    lines: &[&Occurrence],
) -> Option<FindingBuilder<'a>> {
    let count = text::format_count(lines.len(), "line");
    let detail = format!(
        "`{}` forbids {count} in {}. {}",
        guardrail.name,
        tracked.path,
        guardrail.format_advice()
    );
    let findings = FindingBuilder::for_file(
        KIND,
        tracked.revision,
        tracked.path,
        detail.trim_end_matches(['.', ' ']),
    );

    let items =
        lines.iter().map(|occurrence| format!("{} {}", occurrence.key, tracked.path)).collect();
    let hunk = lines.iter().flat_map(|occurrence| occurrence.hunk.clone());
    Some(
        FindingBuilder { items, ..findings }
            .with_hunk(Some(lines.first()?.line), hunk)
            .with_active_features(),
    )
}

/// Distinguishes grandfathered matches from new violations within this review.
enum GuardrailExemption<'a> {
    /// The reviewer accepted the guardrail locally, and its matches were recorded then.
    Accepted(&'a GrandfatheredMatches),
    /// Introduced by the revision at this index; matches up to that revision are exempt.
    Introduced(usize),
    /// It is older than the baseline.
    None,
}

impl<'a> GuardrailExemption<'a> {
    fn for_guardrail(context: &AuditContext<'a>, key: &Digest) -> Self {
        let introduces = |revision: &Revision| {
            revision.detector_data::<GuardrailData>().any(|data| data.introduced_keys.contains(key))
        };
        let is_stamp = matches!(context.baseline.source, BaselineSource::Stamp(..));

        match context.state.evidence.grandfathered.get(key) {
            // Both timestamps come from the reviewer.
            Some(grandfathered)
                if is_stamp && context.baseline.timestamp > Some(grandfathered.timestamp) =>
            {
                Self::None
            }
            Some(grandfathered) => Self::Accepted(grandfathered),
            None => context.revisions().position(introduces).map_or(Self::None, Self::Introduced),
        }
    }

    /// Returns whether `line` is exempt. A match that was removed and added again is not.
    fn applies_to(
        &self,
        context: &AuditContext<'a>,
        tracked: &TrackedOccurrences<'a>,
        (line, rank): (ShortHash, usize),
        was_removed: impl FnOnce() -> bool,
    ) -> bool {
        match self {
            Self::Accepted(grandfathered) => {
                let count_allowed = |path: &str| {
                    grandfathered
                        .lines
                        .get(path)
                        .map_or(0, |hashes| hashes.iter().filter(|hash| **hash == line).count())
                };
                list_renamed_paths(context, tracked)
                    .into_iter()
                    .any(|path| rank <= count_allowed(path))
                    && !was_removed()
            }
            Self::Introduced(position) => tracked.revision_index <= *position,
            Self::None => false,
        }
    }
}

/// Returns the path of `tracked` and each path that it was later renamed to.
fn list_renamed_paths<'a>(
    context: &AuditContext<'a>,
    tracked: &TrackedOccurrences<'a>,
) -> Vec<&'a str> {
    let mut names = vec![tracked.path];
    for change in context
        .revisions()
        .skip(tracked.revision_index + 1)
        .flat_map(|revision| revision.changes.iter())
    {
        if change.old_path.as_deref() == names.last().copied() {
            names.push(&change.path);
        }
    }
    names
}
