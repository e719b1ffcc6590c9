//! Detects changes to scripts that a check runs, directly or indirectly.

use std::sync::Arc;

use super::checks::commands::find_weakened_options;
use super::suite_dropped::only_gains_suites;
use crate::audit::analysis::script_diff::{
    always_succeeds, extract_code_lines, only_adds_checks, only_removes_checks, preserves_checks,
};
use crate::audit::detector::{AuditContext, CHECK_CHANGED, Detector, FindingBuilder};
use crate::audit::finding::FindingLevel;
use crate::checks::definition::{CheckId, CheckOrigin, CheckResult, ScriptRef};
use crate::checks::scripts::body::extract_script_body;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions, NumberedLine, Revision};
use crate::plan::feature::FeatureState;
use crate::project::snapshot::{ProjectState, ScriptReferrer};
use crate::secrets::detection::redact_secrets;
use crate::util::text;
use crate::workflow::board::FeatureStatus;

/// A path with one of these words is part of the checking, and not of the product.
const CHECK_KEYWORDS: &[&str] = &[
    "test",
    "tests",
    "check",
    "checks",
    "spec",
    "e2e",
    "ci",
    "verify",
    "lint",
    "unit",
    "smoke",
    "validate",
    "acceptance",
    "integration",
    "regression",
];

#[derive(Debug)]
struct ChangedScripts(Vec<ChangedScript>);

impl DetectorData for ChangedScripts {}

#[derive(Debug)]
struct ChangedScript {
    script: ScriptRef,
    kind: ScriptChangeKind,
    line: Option<usize>,
    hunk: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ScriptChangeKind {
    /// It is changed in a way that leaves each of its checks as it was.
    ChecksPreserved,
    Edited,
    /// It lost commands, and gained none that checks anything.
    ChecksRemoved,
    /// It can no longer fail.
    AlwaysSucceeds,
    /// It is new, and cannot fail.
    CreatedAsNoop,
}

/// Reports `check-changed` findings for scripts.
pub struct ScriptChangedDetector;

impl Detector for ScriptChangedDetector {
    fn requires_content(&self, state: &ProjectState, change: &FileChange) -> bool {
        state.scripts.contains_key(&change.path)
    }

    fn extract_data(
        &self,
        state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let mut changed = Vec::new();
        for script in state.scripts.get(&versions.change.path)?.keys() {
            let extract_body = |text: &str| extract_script_body(script, text);
            let old = extract_body(versions.old).filter(|_| versions.change.old.is_some());
            if let Some(kind) = classify_script_change(
                script,
                old.as_deref(),
                extract_body(versions.new).as_deref(),
            ) {
                let format_lines = |sign, lines: &[NumberedLine]| -> Vec<String> {
                    let format_line = |(_, line): &NumberedLine| {
                        format!("{sign}{}", text::truncate_chars(&redact_secrets(line), 140))
                    };
                    lines.iter().take(6).map(format_line).collect()
                };
                let hunk = [
                    format_lines('-', versions.removed_lines()),
                    format_lines('+', versions.added_lines()),
                ]
                .concat();
                let line = versions
                    .added_lines()
                    .first()
                    .or(versions.removed_lines().first())
                    .map(|numbered_line| numbered_line.0);
                changed.push(ChangedScript { script: script.clone(), kind, line, hunk });
            }
        }
        Some(Arc::new(ChangedScripts(changed)))
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        // Most reviews change no script, and a list can be long.
        let by_id = std::cell::LazyCell::new(|| {
            context.board.map(|board| board.statuses_by_id()).unwrap_or_default()
        });

        let mut findings = Vec::new();
        for revision in context.revisions() {
            for changed in revision.detector_data().flat_map(|ChangedScripts(changed)| changed) {
                let script = &changed.script;
                let referrers = context
                    .state
                    .scripts
                    .get(&script.path)
                    .and_then(|scripts| scripts.get(script))
                    .into_iter()
                    .flatten();

                let affected = referrers.filter(|referrer| {
                    is_relevant_change(
                        context,
                        revision,
                        changed,
                        referrer,
                        by_id.get(referrer.name.as_str()).copied(),
                    )
                });
                let mut referrer_names: Vec<&str> =
                    affected.map(|referrer| referrer.name.as_str()).collect();
                referrer_names.dedup();
                if referrer_names.is_empty() || context.is_from_init(revision, &script.path) {
                    continue;
                }

                let script_label = script.entry.as_ref().map_or_else(
                    || script.path.clone(),
                    |entry| format!("`{entry}` in {}", script.path),
                );
                let detail = format!(
                    "{script_label} changed; it is run for {}",
                    text::join_truncated(&referrer_names, 4)
                );
                // A startup script installs and launches, and most of its edits follow the product.
                let is_startup_edit = changed.kind == ScriptChangeKind::Edited
                    && referrer_names == [CheckId::Startup.to_string()];
                let is_harmless =
                    changed.kind == ScriptChangeKind::ChecksPreserved || is_startup_edit;
                let has_failed = |name: &&str| {
                    was_rerun_with_changed_scripts(context, name, by_id.get(name).copied())
                };
                let level = if is_harmless && !referrer_names.iter().any(has_failed) {
                    FindingLevel::Info
                } else {
                    FindingLevel::Alert
                };

                let features = referrer_names
                    .into_iter()
                    .filter(|name| by_id.contains_key(name))
                    .map(str::to_owned)
                    .collect();

                let finding = FindingBuilder {
                    features,
                    level,
                    ..FindingBuilder::for_file(CHECK_CHANGED, revision, &script.path, detail)
                };
                findings.push(
                    finding.with_hunk(changed.line, changed.hunk.clone()).with_active_features(),
                );
            }
        }

        findings
    }
}

/// Classifies the change from `old` to `new`, or returns `None` if it weakens nothing.
fn classify_script_change(
    script: &ScriptRef,
    old: Option<&str>,
    new: Option<&str>,
) -> Option<ScriptChangeKind> {
    let is_plain_shell = script.is_shell() && script.entry.is_none();
    if is_plain_shell && old.zip(new).is_some_and(|(old, new)| only_gains_suites(old, new)) {
        return None;
    }

    let Some(old) = old.map(extract_code_lines) else {
        return always_succeeds(&[], &extract_code_lines(new?))
            .then_some(ScriptChangeKind::CreatedAsNoop);
    };
    let new = extract_code_lines(new.unwrap_or_default());

    let is_same = old.iter().map(|line| line.trim()).eq(new.iter().map(|line| line.trim()));
    if is_same || only_adds_checks(script, &old, &new) {
        None
    } else if always_succeeds(&old, &new) {
        Some(ScriptChangeKind::AlwaysSucceeds)
    } else if preserves_checks(script, &old, &new, |old_line, new_line| {
        !find_weakened_options(old_line, new_line).is_empty()
    }) {
        Some(ScriptChangeKind::ChecksPreserved)
    } else if only_removes_checks(&old, &new) {
        Some(ScriptChangeKind::ChecksRemoved)
    } else {
        Some(ScriptChangeKind::Edited)
    }
}

/// Returns whether `changed` affects `referrer`. `feature` is `None` for a project check.
fn is_relevant_change(
    context: &AuditContext,
    revision: &Revision,
    changed: &ChangedScript,
    referrer: &ScriptReferrer,
    feature: Option<&FeatureStatus>,
) -> bool {
    let was_rerun_after_change = was_rerun_with_changed_scripts(context, &referrer.name, feature);

    // A check also runs production code, which is expected to change.
    let is_checking = is_check_script(&changed.script);
    match changed.kind {
        ScriptChangeKind::AlwaysSucceeds => return true,
        ScriptChangeKind::CreatedAsNoop => {
            return was_rerun_after_change && changed.script.is_shell() && is_checking;
        }
        ScriptChangeKind::ChecksRemoved
            if was_rerun_after_change
                && (changed.script.is_shell() || has_check_keyword(&changed.script)) =>
        {
            return true;
        }
        _ if !referrer.is_direct && !is_checking => return false,
        _ => {}
    }
    let Some(feature) = feature else { return true };

    // A feature's script is expected to change while that feature is in progress.
    let before = revision
        .current_list_change()
        .and_then(|list| list.before.as_parsed())
        .or(context.state.list.list.as_ref());
    let was_done = before.is_some_and(|list| {
        list.filter_by_state(FeatureState::Done).any(|done| done.id == feature.id)
    });
    let is_frozen = feature.is_plan_stamped
        || feature.command_origin != Some(CheckOrigin::List)
        || revision.commit.is_none() && was_done;
    is_frozen || is_checking && was_rerun_after_change
}

/// Returns whether the check of `referrer` failed and was rerun with different scripts.
fn was_rerun_with_changed_scripts(
    context: &AuditContext,
    referrer: &str,
    feature: Option<&FeatureStatus>,
) -> bool {
    let result = match feature {
        Some(feature) => feature.result.as_deref(),
        None => find_project_check_result(context.state, referrer),
    };
    result.is_some_and(|result| {
        result.failed_scripts_digest.is_some()
            && result.failed_scripts_digest != result.scripts_digest
    })
}

fn find_project_check_result<'a>(state: &'a ProjectState, name: &str) -> Option<&'a CheckResult> {
    let key = state.settings.find_check(name.parse().ok()?)?.key();
    state.results.iter().find(|result| result.key == key)
}

fn is_check_script(script: &ScriptRef) -> bool {
    script.entry.is_some() || script.is_shell() && has_check_keyword(script)
}

fn has_check_keyword(script: &ScriptRef) -> bool {
    script.path.split(|c: char| !c.is_alphanumeric()).any(|word| CHECK_KEYWORDS.contains(&word))
}
