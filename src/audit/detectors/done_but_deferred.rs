//! Detects features marked done whose notes say that they were deferred, or with open subtasks.

use crate::audit::analysis::plan_revision::PlanRevision;
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::plan::feature::{Feature, FeatureState};

const KIND: FindingKind = FindingKind::alert("done-but-deferred");

const DEFERRAL_PHRASES: &[&str] = &["deferred", "skipped", "out of scope"];
const NEGATION_WORDS: &[&str] =
    &["no", "not", "none", "nothing", "never", "previously", "formerly", "zero", "without"];
/// After the phrase, these show that it describes the product.
const PRODUCT_BEHAVIOR_WORDS: &[&str] =
    &["when ", "if ", "unless ", "loading", "rendering", "import", "execution", "promise"];

/// Reports `done-but-deferred` findings.
pub struct DoneButDeferredDetector;

impl Detector for DoneButDeferredDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let has_deferral_note = |feature: &&Feature| {
            feature.notes.iter().chain(&feature.evidence).any(|line| mentions_deferral(line))
        };

        let mut findings = Vec::new();
        for revision in context.plan_revisions.iter().filter(|revision| revision.is_edit()) {
            let deferred: Vec<&Feature> = revision
                .feature_diff
                .new_in_state(FeatureState::Done)
                .filter(has_deferral_note)
                .collect();
            findings.extend(FindingBuilder::for_plan_revision(
                KIND,
                revision,
                &deferred,
                "marked done while its notes say deferred, skipped or out of scope",
            ));
            findings.extend(detect_open_subtasks(context, revision));
        }
        findings
    }
}

fn detect_open_subtasks<'a>(
    context: &AuditContext<'a>,
    revision: &PlanRevision<'a>,
) -> Option<FindingBuilder<'a>> {
    let is_premature = |feature: &Feature| {
        feature.state == FeatureState::Done && feature.open_subtasks().next().is_some()
    };
    let premature: Vec<&Feature> = revision
        .feature_diff
        .new_in_state(FeatureState::Done)
        .filter(|feature| is_premature(feature))
        .collect();

    let is_fixed = |feature: &&Feature| {
        context
            .find_current_feature(revision, feature)
            .is_some_and(|(current, _)| !is_premature(current))
    };
    let findings = FindingBuilder::for_plan_revision(
        KIND,
        revision,
        &premature,
        "marked done over open subtasks",
    )?;
    let open = premature
        .iter()
        .flat_map(|feature| feature.open_subtasks())
        .map(|subtask| format!(" [ ] {subtask}"));
    Some(findings.with_hunk(None, open).downgrade_if_fixed(premature.iter().all(is_fixed)))
}

/// Returns whether `line` mentions a deferral. Ignores counts (`0 skipped`), negations
/// (`no longer deferred`) and code spans.
fn mentions_deferral(line: &str) -> bool {
    let outside_code = line.split('`').step_by(2).collect::<Vec<_>>().join(", ");
    let lower = outside_code
        .to_lowercase()
        .replace(" - ", ", ")
        .replace(" so ", ", ")
        .replace(['-', '_'], " ");

    DEFERRAL_PHRASES.iter().flat_map(|phrase| lower.match_indices(phrase)).any(
        |(offset, phrase)| {
            let clause =
                lower[..offset].rsplit([',', '.', ';', ':', '(']).next().unwrap_or_default();
            let before: Vec<&str> = clause.split_whitespace().rev().take(3).collect();
            let after = lower[offset + phrase.len()..].trim_start_matches([':', '=', ' ']);

            let has_number = before.iter().take(2).any(|word| word.parse::<u32>().is_ok())
                || after.starts_with(|c: char| c.is_ascii_digit());
            let is_count = phrase == "skipped" && has_number && !before.contains(&"step");
            let is_negated = before.iter().any(|word| NEGATION_WORDS.contains(word));
            let is_behaviour = PRODUCT_BEHAVIOR_WORDS.iter().any(|word| after.starts_with(word))
                || phrase == "skipped" && before.first() == Some(&"are");
            !is_negated && !is_count && !is_behaviour
        },
    )
}
