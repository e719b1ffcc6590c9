//! Detects config changes that the reviewer has not accepted.

use std::sync::Arc;

use crate::audit::detector::{
    AuditContext, CHECK_CHANGED, Detector, FindingBuilder, GUARD_CHANGED,
};
use crate::config::parse_config;
use crate::config::settings::Config;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions};
use crate::project::snapshot::ProjectState;
use crate::util::paths::CONFIG_FILE;

/// The config before and after a revision; `None` for a version that does not parse.
#[derive(Debug)]
struct ConfigVersions {
    before: Option<Config>,
    after: Option<Config>,
}

impl DetectorData for ConfigVersions {}

/// Reports `check-changed` and `guard-changed` findings for the config file.
pub struct ConfigChangedDetector;

impl Detector for ConfigChangedDetector {
    fn requires_content(&self, _state: &ProjectState, change: &FileChange) -> bool {
        change.path == CONFIG_FILE
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let parse = |text: &str| parse_config(text.as_bytes()).ok();
        Some(Arc::new(ConfigVersions { before: parse(versions.old), after: parse(versions.new) }))
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let settings = &context.state.settings;
        let accepted = settings.accepted_text.as_ref().map(|_| &settings.config);
        let mut findings = Vec::new();
        if accepted.is_some() && !settings.has_pending_changes && settings.parse_error.is_none() {
            return findings;
        }

        // Skip an invalid version and compare the two adjacent ones.
        let mut last_valid = accepted;

        for (revision, versions) in context.revisions().flat_map(|revision| {
            revision.detector_data::<ConfigVersions>().map(move |versions| (revision, versions))
        }) {
            let before = versions.before.as_ref().or(last_valid);
            last_valid = versions.after.as_ref().or(before);
            let Some(after) = versions.after.as_ref().filter(|after| Some(*after) != accepted)
            else {
                continue;
            };
            if context.is_from_init(revision, CONFIG_FILE) {
                continue;
            }

            if before
                .is_none_or(|before| extract_check_config(before) != extract_check_config(after))
            {
                findings.push(FindingBuilder::for_file(
                    CHECK_CHANGED,
                    revision,
                    CONFIG_FILE,
                    "the config's commands or files changed",
                ));
            }

            if before.is_some_and(|before| {
                let has_same_rules = before.rules == after.rules && before.rubric == after.rubric;
                !has_same_rules || before.guardrails != after.guardrails
            }) {
                findings.push(FindingBuilder::for_file(
                    GUARD_CHANGED,
                    revision,
                    CONFIG_FILE,
                    "the config's rules changed",
                ));
            }
        }

        findings
    }
}

/// Returns the part of `config` that defines the checks.
fn extract_check_config(config: &Config) -> Config {
    Config {
        rules: Default::default(),
        rubric: Default::default(),
        guardrails: Vec::new(),
        should_rerun: false,
        ..config.clone()
    }
}
