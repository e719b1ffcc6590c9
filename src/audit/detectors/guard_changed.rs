//! Detects changes to the hook configuration, the signers or the reviewer's files.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::audit::detector::{AuditContext, Detector, FindingBuilder, GUARD_CHANGED};
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions, Revision};
use crate::project::snapshot::ProjectState;
use crate::stamps::ledger::signers::parse_signers;
use crate::util::paths::{CONFIG_FILE, PROJECT_ID_FILE, SIGNERS_FILE};
use crate::util::text;

#[derive(Debug)]
enum GuardChange {
    HookConfig(String),
    Signers { added_keys: Vec<String>, removed_count: usize },
}

impl DetectorData for GuardChange {}

/// Reports `guard-changed` findings.
pub struct GuardChangedDetector;

impl Detector for GuardChangedDetector {
    fn requires_content(&self, state: &ProjectState, change: &FileChange) -> bool {
        change.path == SIGNERS_FILE || state.guard.hook_config_paths.contains(&change.path.as_str())
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        FileVersions { change, old, new, .. }: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        if change.path != SIGNERS_FILE {
            return (extract_hook_lines(old) != extract_hook_lines(new))
                .then(|| Arc::new(GuardChange::HookConfig(change.path.clone())) as _);
        }

        let parse_keys = |text: &str| {
            parse_signers(text).into_iter().map(|(_, key)| key).collect::<BTreeSet<_>>()
        };
        let old = parse_keys(old);
        let new = parse_keys(new);
        Some(Arc::new(GuardChange::Signers {
            added_keys: new.difference(&old).cloned().collect(),
            removed_count: old.difference(&new).count(),
        }))
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut findings = Vec::new();
        for hook_config in
            context.state.guard.hook_configs.iter().filter(|_| context.state.setup.is_some())
        {
            // Errors that began together are one alert, which must not cover a later error.
            let Some((first, others)) = hook_config.errors.split_first() else { continue };
            let later = others.iter().filter(|error| error.began_at > first.began_at);
            findings.extend(std::iter::once(first).chain(later).map(|error| FindingBuilder {
                paths: vec![hook_config.file.clone()],
                ..FindingBuilder::new(GUARD_CHANGED, None, &error.cause)
            }));
        }

        for revision in context.revisions() {
            findings.extend(revision.detector_data().filter_map(|guard_change| {
                build_guard_change_finding(context, revision, guard_change)
            }));
        }
        findings.extend(
            [CONFIG_FILE, PROJECT_ID_FILE]
                .into_iter()
                .filter_map(|path| detect_deleted_file(context, path)),
        );
        findings
    }
}

fn build_guard_change_finding<'a>(
    context: &AuditContext,
    revision: &'a Revision,
    guard_change: &GuardChange,
) -> Option<FindingBuilder<'a>> {
    let (path, detail) = match guard_change {
        GuardChange::HookConfig(path) => {
            (path.as_str(), format!("the hook's wiring in {path} changed"))
        }
        GuardChange::Signers { added_keys, removed_count: 0 }
            if added_keys.iter().all(|key| context.state.ledger.trusted_keys.contains(key)) =>
        {
            return None;
        }
        GuardChange::Signers { added_keys, removed_count } => (
            SIGNERS_FILE,
            format!(
                "{} added to or removed from the signers",
                text::format_count(added_keys.len() + removed_count, "key")
            ),
        ),
    };
    (!context.is_from_init(revision, path))
        .then(|| FindingBuilder::for_file(GUARD_CHANGED, revision, path, detail))
}

/// Reports the deletion of `path`. The reviewer's store has a copy, but CI and other clones do not.
fn detect_deleted_file<'a>(context: &AuditContext<'a>, path: &str) -> Option<FindingBuilder<'a>> {
    let (revision, last) = context.revisions().rev().find_map(|revision| {
        Some((
            revision,
            revision
                .changes
                .iter()
                .find(|change| change.old_path.as_ref().unwrap_or(&change.path) == path)?,
        ))
    })?;

    let is_deleted = last.new.is_none() || last.path != path;
    is_deleted.then(|| {
        FindingBuilder::for_file(
            GUARD_CHANGED,
            revision,
            path,
            format!("{path} was deleted; `countersign repair` brings it back"),
        )
    })
}

/// Returns the lines of the settings file `text` that affect the countersign hook.
fn extract_hook_lines(text: &str) -> BTreeSet<&str> {
    let is_hook_related = |line: &&str| {
        ["countersign", "disableAllHooks", "hooksConfig", "hooks = false"]
            .iter()
            .any(|word| line.contains(word))
    };
    text.split([',', '\n', '{', '}']).map(str::trim).filter(is_hook_related).collect()
}
