//! Detects loosened checks in CI files, package scripts and test runner or linter settings.

pub mod commands;
mod config_lines;
mod settings;

use std::sync::Arc;

use self::commands::CheckCommands;
use self::config_lines::{CheckFileKind, parse_config_lines};
use self::settings::{ThresholdChange, find_loosened_settings, find_threshold_changes};
use crate::audit::analysis::occurrences::{
    FileOccurrences, Occurrence, OccurrenceKind, track_occurrences,
};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions, Revision};
use crate::project::snapshot::ProjectState;

/// The finding kind for a loosened check.
pub(super) const KIND: FindingKind = FindingKind::alert("check-loosened")
    .with_rationale("What this check used to stop can now get through.");

#[derive(Debug)]
struct LoosenedChecks {
    occurrences: FileOccurrences,
    /// The number of added check commands, which may replace those removed from another file.
    added_command_count: usize,
    threshold_changes: Vec<ThresholdChange>,
}

impl DetectorData for LoosenedChecks {}

/// Reports `check-loosened` findings.
pub struct CheckLoosenedDetector;

impl Detector for CheckLoosenedDetector {
    fn scans_content(&self, _state: &ProjectState, change: &FileChange) -> bool {
        CheckFileKind::from_path(&change.path).is_some()
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let path = versions.change.path.clone();
        // A package's scripts and settings are deleted with the package.
        let file_kind = CheckFileKind::from_path(&path)
            .filter(|kind| *kind == CheckFileKind::Pipeline || versions.change.new.is_some())?;
        let old = parse_config_lines(versions.old);
        let new = parse_config_lines(versions.new);
        let old_commands = CheckCommands::from_lines(file_kind, &old);
        let new_commands = CheckCommands::from_lines(file_kind, &new);

        let threshold_changes = find_threshold_changes(&old, &new);

        // This change fixes whatever the reverse change would loosen.
        let is_new_file = versions.change.old.is_none();
        let forwards = [
            old_commands.find_loosened(&new_commands, &new),
            find_loosened_settings(file_kind, &old, &new, is_new_file),
        ];
        let backwards = [
            new_commands.find_loosened(&old_commands, &old),
            find_loosened_settings(file_kind, &new, &old, false),
        ];

        let added: Vec<Occurrence> = forwards.concat();
        let removed_keys =
            backwards.concat().into_iter().map(|occurrence| occurrence.key).collect();
        let occurrences = FileOccurrences { path, added, removed_keys };

        Some(Arc::new(LoosenedChecks {
            occurrences,
            threshold_changes,
            added_command_count: new_commands.names_missing_from(&old_commands).len(),
        }))
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let get_occurrences = |revision: &'a Revision| {
            revision.detector_data::<LoosenedChecks>().map(|checks| &checks.occurrences)
        };
        let mut findings = Vec::new();

        for mut tracked in track_occurrences(context.revisions(), get_occurrences) {
            let added_count: usize = tracked
                .revision
                .detector_data::<LoosenedChecks>()
                .map(|checks| checks.added_command_count)
                .sum();
            if added_count > 0 {
                tracked
                    .occurrences
                    .retain(|(occurrence, _)| occurrence.kind != OccurrenceKind::RemovedCommand);
            }

            for (occurrence, removal_index) in &mut tracked.occurrences {
                if let Some(is_restored) = is_threshold_restored(context, tracked.path, occurrence)
                {
                    *removal_index = is_restored.then_some(tracked.revision_index);
                }
            }

            findings.extend(
                tracked.raise(KIND, |descriptions| format!("{}: {descriptions}", tracked.path)),
            );
        }
        findings
    }
}

/// Returns whether a lowered threshold is restored by the end of the review; `None` for others.
fn is_threshold_restored(
    context: &AuditContext,
    path: &str,
    occurrence: &Occurrence,
) -> Option<bool> {
    let files = context
        .revisions()
        .flat_map(Revision::detector_data::<LoosenedChecks>)
        .filter(|checks| checks.occurrences.path == path);
    let mut changes = files
        .flat_map(|checks| &checks.threshold_changes)
        .filter(|change| change.key == occurrence.key);

    let first = changes.next().filter(|_| occurrence.kind == OccurrenceKind::LoweredThreshold)?;
    Some(changes.last().unwrap_or(first).new_value >= first.old_value)
}
