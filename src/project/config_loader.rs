//! Loads the config and the logs, and applies the local store's claims to a feature list.

use std::collections::HashMap;
use std::sync::Arc;

use super::workspace::Workspace;
use crate::config::parse_config;
use crate::config::settings::{Config, EffectiveConfig};
use crate::error::{ParseError, Result};
use crate::fs::decode::decode_text;
use crate::fs::{SizeLimit, compute_stat_signature, read_bytes, read_text};
use crate::monitor::journal::ShortHash;
use crate::monitor::messages::LocalFeatureState;
use crate::plan::discovery::find_log_files;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::loader::reader::was_stamped_as_json;
use crate::progress_log::log::{ParsedLog, ProjectLogs};
use crate::progress_log::parse_log;
use crate::store::reviewer::RepositorySettings;
use crate::util::digest::Digest;
use crate::util::paths::CONFIG_FILE;

/// Loads the effective config, without the detected commands.
pub fn load_settings(workspace: &Workspace, repository: &RepositorySettings) -> EffectiveConfig {
    let (file_text, file_config, parse_error) =
        match read_bytes(&workspace.join_path(CONFIG_FILE), SizeLimit::CONFIG) {
            Ok(None) => (None, None, None),
            Ok(Some(bytes)) => match parse_config(&bytes) {
                Ok(config) => (Some(decode_text(&bytes)), Some(config), None),
                Err(parse_error) => (Some(decode_text(&bytes)), None, Some(parse_error)),
            },
            Err(error) => (None, None, Some(ParseError::new(error.to_string()))),
        };

    let accepted = match &repository.accepted_config {
        Some(text) if Some(text) == file_text.as_ref() => file_config.clone(),
        // An accepted config always parses.
        text => text.as_ref().and_then(|text| parse_config(text.as_bytes()).ok()),
    };

    let mut settings = EffectiveConfig {
        has_pending_changes: accepted.is_some() && file_config.is_some() && accepted != file_config,
        accepted_text: repository.accepted_config.clone().filter(|_| accepted.is_some()),
        // Without a config, every key has its default. With an invalid one, `parse_error` suspends
        // the rules.
        config: accepted.or(file_config).unwrap_or_default(),
        parse_error,
        file_text,
        detected_checks: Default::default(),
    };

    let Config { features_path, schema_overrides, .. } = &mut settings.config;
    let list_path = workspace.overrides.features.as_ref().or(features_path.as_ref());
    schema_overrides.is_plain_json =
        list_path.is_some_and(|path| was_stamped_as_json(workspace, path, schema_overrides));
    settings
}

/// Reads the list `file` as an edit tool would see it.
pub fn read_list_text(file: &std::path::Path) -> Result<Option<String>> {
    read_text(file, SizeLimit::LIST)
}

/// Returns a signature that changes when any of `paths` is written.
pub fn compute_files_signature(workspace: &Workspace, paths: &[String]) -> String {
    paths.iter().map(|path| compute_stat_signature(&workspace.join_path(path)) + " ").collect()
}

/// Finds and reads the progress logs without running git.
pub fn load_logs(workspace: &Workspace, config: &Config, list_path: Option<&str>) -> ProjectLogs {
    LogLoader::default().load_all(workspace, config, list_path)
}

/// Returns a signature that changes when the list is written or, without a `list_path`, when the
/// root directory gains or loses a file.
pub fn compute_list_signature(workspace: &Workspace, list_path: Option<&str>) -> String {
    format!("v{}", compute_stat_signature(&workspace.join_path(list_path.unwrap_or_default())))
}

/// Returns a hash that changes when the user may have configured or selected another list.
pub fn hash_list_selection(workspace: &Workspace, repository: &RepositorySettings) -> ShortHash {
    let config = match &repository.accepted_config {
        Some(accepted) => accepted,
        None => &compute_stat_signature(&workspace.join_path(CONFIG_FILE)),
    };
    ShortHash::from_bytes(format!(
        "{config}\n{}",
        repository.selected_plan.as_deref().unwrap_or_default()
    ))
}

/// Reads the logs on every load, but parses only those whose content has changed.
#[derive(Default)]
pub(super) struct LogLoader {
    cache: HashMap<String, (Digest, Arc<ParsedLog>)>,
}

impl LogLoader {
    /// Loads the main log, its companion logs and the decision log.
    pub fn load_all(
        &mut self,
        workspace: &Workspace,
        config: &Config,
        list_path: Option<&str>,
    ) -> ProjectLogs {
        let discovered = find_log_files(workspace.root(), list_path);
        let configured_path =
            workspace.overrides.progress.as_ref().or(config.progress_path.as_ref());
        let main_path = configured_path.or(discovered.main.as_ref());
        let mut logs = ProjectLogs::default();
        if let Some(path) = main_path {
            match self.load_log(workspace, path) {
                Ok(log) => logs.main = Some(log),
                Err(parse_error) => logs.read_failure = Some((path.clone(), parse_error)),
            }
        }

        let is_companion = |path: &&String| {
            Some(*path) != main_path
                && (configured_path.is_none() || path.to_lowercase().contains("handoff"))
        };
        for path in discovered.companions.iter().filter(is_companion) {
            // Entries in an unreadable companion are ignored, which is the stricter interpretation.
            logs.companions.extend(self.load_log(workspace, path));
        }

        // The decision log is informational, so read errors are ignored.
        let decisions = config.decisions_path.as_ref().or(discovered.decisions.as_ref());
        logs.decisions = decisions.and_then(|path| self.load_log(workspace, path).ok());
        logs
    }

    fn load_log(
        &mut self,
        workspace: &Workspace,
        path: &str,
    ) -> Result<Arc<ParsedLog>, ParseError> {
        let bytes = read_bytes(&workspace.join_path(path), SizeLimit::LOG)
            .map_err(|error| ParseError::new(error.to_string()))?
            .ok_or_else(|| ParseError::new("the file is missing"))?;
        let digest = Digest::from_bytes(&bytes);
        if let Some((_, log)) =
            self.cache.get(path).filter(|(cached_digest, _)| *cached_digest == digest)
        {
            return Ok(log.clone());
        }

        let log = Arc::new(parse_log(path, &bytes));
        self.cache.insert(path.to_owned(), (digest, log.clone()));
        Ok(log)
    }
}

/// Adds to `list` the `claims` that its format has no field for. Values in the list take priority.
pub(super) fn apply_local_claims(
    list: Arc<FeatureList>,
    claims: &[LocalFeatureState],
) -> Arc<FeatureList> {
    if claims.is_empty() {
        return list;
    }

    let feature_index = FeatureIndex::new(&list);
    let mut claimed = (*list).clone();

    for claim in claims.iter().filter(|claim| claim.plan.matches(&list)) {
        let Some(feature) = feature_index
            .find(&claim.feature)
            .map(|index| Arc::make_mut(&mut claimed.features[index]))
        else {
            continue;
        };

        let is_state_local = list.has_boolean_states && !feature.state.is_closed()
            || claim.is_local_only && feature.state == FeatureState::Todo;
        if is_state_local && claim.state != FeatureState::Done {
            feature.state = claim.state;
        }

        // Verification has passed, but the external tool has not marked the feature done yet.
        feature.is_awaiting_review |= claim.is_local_only
            && claim.state == FeatureState::Done
            && feature.state == FeatureState::Active;

        match (feature.state, claim.state) {
            (FeatureState::Blocked, FeatureState::Blocked) => {
                _ = feature.blocker.get_or_insert_with(|| claim.reason.clone())
            }
            (FeatureState::Done, FeatureState::Done)
                if !feature.evidence.iter().any(|line| line.contains(&claim.reason)) =>
            {
                feature.evidence.push(claim.reason.clone())
            }
            _ => {}
        }
    }

    Arc::new(claimed)
}
