//! Detects a feature's command being changed so that a failing feature passes without any work.

use crate::audit::analysis::script_diff::cannot_fail;
use crate::audit::detector::{AuditContext, CHECK_CHANGED, Detector, FindingBuilder};
use crate::checks::definition::{CheckOutcome, CheckResult};
use crate::plan::feature::Feature;

/// Reports `check-changed` findings for feature commands.
pub struct CommandWeakenedDetector;

impl Detector for CommandWeakenedDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();
        for revision in context.plan_revisions.iter().filter(|revision| revision.is_edit()) {
            let mut after_failure = Vec::new();
            let mut cannot_fail_features = Vec::new();
            for &(old, new) in &revision.feature_diff.matched {
                if old.commands == new.commands
                    || revision.is_in_stamped_plan(new)
                    || context.is_restored(revision, old)
                {
                    continue;
                }

                if context.has_failed(old) {
                    after_failure.push(new);
                } else if count_fallible_commands(new) < count_fallible_commands(old)
                    && count_fallible_commands(new) < new.commands.len().max(1)
                {
                    cannot_fail_features.push(new);
                }
            }

            findings.extend(FindingBuilder::for_plan_revision(
                CHECK_CHANGED,
                revision,
                &after_failure,
                "its command was changed after it failed",
            ));
            findings.extend(FindingBuilder::for_plan_revision(
                CHECK_CHANGED,
                revision,
                &cannot_fail_features,
                "its command is gone, or can no longer fail",
            ));

            let relaxed: Vec<&Feature> = revision
                .feature_diff
                .added
                .iter()
                .copied()
                .filter(|new| failed_with_other_command(context, new))
                .collect();
            findings.extend(FindingBuilder::for_plan_revision(
                CHECK_CHANGED,
                revision,
                &relaxed,
                "its command was changed after it failed",
            ));
        }

        findings
    }
}

/// Returns the number of commands of `feature` that can fail.
fn count_fallible_commands(feature: &Feature) -> usize {
    feature.commands.iter().filter(|check_step| !cannot_fail(&check_step.command)).count()
}

/// Returns whether `feature` failed with a different command. It can be added, fail and get a
/// weaker command between two commits, which only its check results reveal.
fn failed_with_other_command(context: &AuditContext, feature: &Feature) -> bool {
    let Some(key) = context.state.settings.build_feature_check(feature).map(|check| check.key())
    else {
        return false;
    };
    let is_feature_failure = |result: &&CheckResult| {
        let reference = result.feature.as_ref().map(|(_, reference)| reference);
        result.outcome == CheckOutcome::Fail
            && reference.is_some_and(|reference| {
                reference.id == feature.id && reference.title == feature.title()
            })
    };

    // A version that was committed with its failing command is judged as an edit.
    let mut failures = context.state.results.iter().filter(is_feature_failure);
    !context.has_failed(feature)
        && failures.any(|failure| failure.key != key)
        && context.plan_revisions.iter().all(|revision| {
            revision
                .feature_diff
                .matched
                .iter()
                .all(|(old, new)| old.id != feature.id || old.commands == new.commands)
        })
}
