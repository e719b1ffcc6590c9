//! Records the user's consent to commands, their scripts and the config.

use super::definition::{Check, ScriptRef};
use crate::config::parse_config;
use crate::config::settings::EffectiveConfig;
use crate::error::{Error, Result};
use crate::guardrails::loader::load_work_tree_corpus;
use crate::guardrails::rule::{BacktestCorpus, GrandfatheredByGuardrail, Guardrail};
use crate::guardrails::statistics::compute_grandfathered_matches;
use crate::project::workspace::Workspace;
use crate::store::reviewer::RepositorySettings;
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;

/// A check whose current commands and scripts have not been accepted.
#[derive(Clone, Debug)]
pub struct ConsentRequest {
    pub check: Check,
    pub digest: Digest,
    pub scripts: Vec<(ScriptRef, String)>,
}

/// Returns a request for each distinct one of `checks` that the user has not accepted.
pub fn find_unaccepted_checks(
    workspace: &Workspace,
    checks: &[Check],
) -> Result<Vec<ConsentRequest>> {
    let mut accepted_digests =
        workspace.reviewer_store.repository_settings().read_or_default()?.consent;
    let requests = checks.iter().map(|check| {
        let (digest, scripts) = workspace.compute_consent(check);
        ConsentRequest { check: check.clone(), digest, scripts }
    });
    Ok(requests.filter(|request| accepted_digests.insert(request.digest.clone())).collect())
}

/// Records the digests that were displayed, so a script changed since then needs consent again.
pub fn record_consent(workspace: &Workspace, requests: &[ConsentRequest]) -> Result<()> {
    workspace.reviewer_store.repository_settings().update(|repository| {
        repository.consent.extend(requests.iter().map(|request| request.digest.clone()))
    })
}

/// Accepts the config `text`, which must be the version that was displayed.
pub fn accept_config(workspace: &Workspace, text: &str) -> Result<()> {
    let accepted = AcceptedConfig::new(workspace, text)?;
    workspace
        .reviewer_store
        .repository_settings()
        .update(|repository| accepted.apply_to(repository))
}

/// A valid config whose guardrails' existing matches have been grandfathered.
pub struct AcceptedConfig {
    text: String,
    guardrails: Vec<Guardrail>,
    pub has_list_path: bool,
}

impl AcceptedConfig {
    /// Parses `text`, and records the existing matches of its new guardrails.
    pub fn new(workspace: &Workspace, text: &str) -> Result<Self> {
        let config = parse_config(text.as_bytes()).map_err(|problem| {
            Error::input(format!("the config is broken: {problem}"), "Mend it first.")
        })?;

        record_grandfathered_matches(workspace, &config.guardrails)?;
        Ok(Self {
            text: text.to_owned(),
            guardrails: config.guardrails,
            has_list_path: config.features_path.is_some(),
        })
    }

    /// Stores the config text and the guardrails that the hook enforces in `repository`.
    pub fn apply_to(self, repository: &mut RepositorySettings) {
        let hook_guardrails =
            self.guardrails.into_iter().filter(|guardrail| guardrail.check_step().is_none());
        (repository.accepted_config, repository.guardrails) =
            (Some(self.text), hook_guardrails.collect());
    }
}

/// Grandfathers matches only for new guardrails, so accepting a config again exempts nothing.
fn record_grandfathered_matches(workspace: &Workspace, guardrails: &[Guardrail]) -> Result<()> {
    let document = workspace.reviewer_store.grandfathered_matches();
    let stored = document.read_or_default()?;
    let pattern_guardrails =
        || guardrails.iter().filter(|guardrail| guardrail.forbidden_pattern().is_some());

    let previous_guardrails =
        workspace.reviewer_store.repository_settings().read_or_default()?.guardrails;
    let corpus = match pattern_guardrails().all(|guardrail| stored.contains_key(&guardrail.key())) {
        true => BacktestCorpus::default(),
        false => load_work_tree_corpus(workspace)?,
    };
    let build_entry = |guardrail: &Guardrail| {
        let before = previous_guardrails.iter().find(|previous| previous.name == guardrail.name);
        let before = before.and_then(|previous| Some((previous, stored.get(&previous.key())?)));
        let compute_matches =
            || compute_grandfathered_matches(guardrail, before, &corpus, UnixMillis::now());
        (guardrail.key(), stored.get(&guardrail.key()).cloned().unwrap_or_else(compute_matches))
    };

    let grandfathered: GrandfatheredByGuardrail = pattern_guardrails().map(build_entry).collect();
    if grandfathered == stored { Ok(()) } else { document.write(&grandfathered) }
}

/// Returns the diff from the accepted config to the file, with `+`, `-` or a space per line.
pub fn format_config_diff(settings: &EffectiveConfig) -> Vec<String> {
    let old = settings.accepted_text.as_deref().unwrap_or_default();
    let new = settings.file_text.as_deref().unwrap_or_default();
    similar::TextDiff::from_lines(old, new)
        .iter_all_changes()
        .map(|change| format!("{} {}", change.tag(), change.value().trim_end()))
        .collect()
}
