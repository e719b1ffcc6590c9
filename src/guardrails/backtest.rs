//! Backtests guardrails against the project's history, and adds one to the config.

use super::config::format_guardrail_toml;
use super::loader::load_corpus;
use super::rule::{BacktestCorpus, BacktestResult, Guardrail, GuardrailDraft};
use super::statistics::{backtest_guardrail, list_denial_times};
use crate::checks::consent::accept_config;
use crate::config::parse_config;
use crate::error::{Error, Result};
use crate::fs::decode::decode_bytes;
use crate::fs::{SizeLimit, read_bytes, write_within_root};
use crate::monitor::journal::DenialSource;
use crate::project::config_loader::load_settings;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::util::paths::CONFIG_FILE;

/// A guardrail with its backtest result and denial count.
pub struct GuardrailReport {
    pub guardrail: Guardrail,
    pub backtest: BacktestResult,
    pub trigger_count: usize,
    pub is_accepted: bool,
}

/// Backtests the guardrails in the work tree's config. Also returns the unreadable paths.
pub fn backtest_all_guardrails(
    workspace: &Workspace,
) -> Result<(Vec<GuardrailReport>, Vec<String>)> {
    workspace.require_repository()?;
    let state = ProjectStateLoader::new(workspace).load();
    let settings = &state.settings;

    let config = match &settings.parse_error {
        Some(parse_error) => Err(parse_error.clone()),
        None => parse_config(settings.file_text.as_deref().unwrap_or_default().as_bytes()),
    };
    let config = config.map_err(|parse_error| {
        let fix = "Mend it. The config that you last accepted rules meanwhile.";
        Error::input(format!("{}: {parse_error}", CONFIG_FILE), fix)
    })?;
    if config.guardrails.is_empty() {
        return Ok(Default::default());
    }

    let corpus = load_corpus(workspace)?;
    let build_report = |guardrail: Guardrail| GuardrailReport {
        backtest: backtest_guardrail(&guardrail, &corpus),
        trigger_count: list_denial_times(&state, &DenialSource::Guardrail(guardrail.name.clone()))
            .len(),
        is_accepted: settings.accepted_text.is_some()
            && settings.config.guardrails.contains(&guardrail),
        guardrail,
    };
    Ok((config.guardrails.into_iter().map(build_report).collect(), corpus.unread_paths))
}

/// Parses `draft` as a config entry and backtests it, or returns the validation error.
pub fn backtest_draft(
    draft: &GuardrailDraft,
    corpus: &BacktestCorpus,
) -> Result<(Guardrail, BacktestResult), String> {
    // A draft can be tested before it has a name.
    let named = GuardrailDraft { name: "draft".into(), ..draft.clone() };
    let parsed = parse_config(format_guardrail_toml(&named).as_bytes());
    let mut config =
        parsed.map_err(|parse_error| parse_error.message.replace("guardrails[0].", ""))?;

    let guardrail = config.guardrails.pop().ok_or("it is empty")?;
    let backtest = backtest_guardrail(&guardrail, corpus);
    Ok((guardrail, backtest))
}

/// Appends `draft` to the config and accepts it, unless the file has other unaccepted changes.
pub fn add_guardrail(workspace: &Workspace, draft: &GuardrailDraft) -> Result<()> {
    let settings = load_settings(
        workspace,
        &workspace.reviewer_store.repository_settings().read_or_default()?,
    );
    if settings.accepted_text.is_none() {
        let message = "a guardrail needs a project that is set up";
        return Err(Error::refused(message, "Run `countersign init` first."));
    }

    let is_accepted = !settings.has_pending_changes && settings.parse_error.is_none();
    let old = settings.file_text.filter(|_| is_accepted).ok_or_else(|| {
        let message = format!("{} has a change that you have not accepted", CONFIG_FILE);
        Error::refused(message, "Accept it with a in the cockpit, or undo it.")
    })?;

    let bytes = read_bytes(&workspace.join_path(CONFIG_FILE), SizeLimit::CONFIG).ok().flatten();
    if let Some(parse_error) = bytes.and_then(|bytes| decode_bytes(&bytes).parse_error) {
        return Err(Error::input(format!("{}: {parse_error}", CONFIG_FILE), "It was not edited."));
    }

    let added = format!("\n{}", format_guardrail_toml(draft));
    let added = if old.contains("\r\n") { added.replace('\n', "\r\n") } else { added };
    let new = if old.ends_with('\n') { old + &added } else { old + "\n" + &added };
    parse_config(new.as_bytes()).map_err(|parse_error| {
        Error::input(
            format!("the config would not read: {}", parse_error.message),
            "Change the draft.",
        )
    })?;

    write_within_root(workspace.root(), CONFIG_FILE, &new)?;
    accept_config(workspace, &new)
}
