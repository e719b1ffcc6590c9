//! Sets up a project: signing key, config, shared files and hooks. All changes are planned first,
//! so that the user can review them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use strum::VariantArray;

use super::settings_files::{apply_install, move_records, set_git_excluded};
use crate::audit::leftovers::is_leftover_name;
use crate::checks::consent::{AcceptedConfig, ConsentRequest, record_consent};
use crate::checks::definition::{Check, CheckId, CheckStep};
use crate::clients::adapters::{DEFAULT_ADAPTER, find_adapter};
use crate::clients::hook_config::change::SettingsFileChange;
use crate::clients::hook_config::detect_clients;
use crate::clients::hook_config::install::ClientInstaller;
use crate::clients::hook_config::status::ClientId;
use crate::config::settings::EffectiveConfig;
use crate::config::{format_provisional_waiver, parse_config};
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, lock_directory, read_text, write_with_mode, write_within_root};
use crate::git::work_tree::compute_blob_id;
use crate::plan::identity::FeatureSet;
use crate::plan::loader::commit_source::load_list_at_commit;
use crate::plan::lookup::SelectionReason;
use crate::project::snapshot::{InitRecord, ProjectState};
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::{CliOverrides, Workspace};
use crate::stamps::ledger::key::{KeyFile, generate_key_pair};
use crate::stamps::ledger::signers::{format_signer_line, parse_signers};
use crate::stamps::signing::{load_signing_key, resolve_signer_name};
use crate::store::reviewer::{RepositorySettings, ReviewerStore};
use crate::util::paths::{
    CONFIG_FILE, GITATTRIBUTES_FILE, LEDGER_FILE, PROJECT_ID_FILE, SIGNERS_FILE,
};
use crate::util::text;
use crate::util::time::UnixMillis;
use crate::util::toml_file::TOML_FORMAT_VERSION;

/// All changes that `init` will make.
pub struct InstallPlan {
    pub key_path: PathBuf,
    pub public_key: String,
    pub clients: Vec<ClientId>,
    /// The text of the new or existing config.
    pub config_text: String,
    /// The project files to write, as pairs of relative path and content.
    pub files: Vec<(String, String)>,
    pub hook_changes: Vec<SettingsFileChange>,
    project_id: String,
}

/// Returns the clients that are already installed, else the detected ones, else the default one.
pub fn select_default_clients(workspace: &Workspace) -> Result<Vec<ClientId>> {
    let installed = workspace.reviewer_store.repository_settings().read_or_default()?.clients;
    let detected = detect_clients(&workspace.dirs, workspace.root());
    Ok(if !installed.is_empty() {
        installed.into_iter().collect()
    } else if detected.is_empty() {
        vec![DEFAULT_ADAPTER.id()]
    } else {
        detected
    })
}

/// Generates a key pair at `path`, encrypted with `passphrase`. Fails if the passphrase is empty or
/// the key exists.
pub fn create_signing_key(path: &Path, passphrase: &str) -> Result<()> {
    if passphrase.is_empty() {
        return Err(Error::refused(
            "an empty passphrase would let any program sign as you",
            "Run `countersign init` again and choose one.",
        ));
    }

    let (private_key, public_key) = generate_key_pair(passphrase)?;
    // A concurrent `init` may have created and used a key while this one was prompting.
    let _lock = lock_directory(path.parent().unwrap_or(path))?;
    if path.exists() {
        return Err(Error::refused(
            "another `init` has just made your key, so nothing was changed",
            "Run `countersign init` again to use it.",
        ));
    }

    // Write the private key last: once it exists, no later `init` creates either file.
    write_with_mode(&path.with_extension("pub"), public_key + "\n", 0o600)?;
    write_with_mode(path, private_key, 0o600)
}

/// Generates a config with an entry for each of `checks`. A check without steps is waived.
pub fn generate_config_text(
    state: &ProjectState,
    overrides: &CliOverrides,
    checks: &BTreeMap<CheckId, Vec<CheckStep>>,
) -> String {
    let mut text = format!(
        "# After a change here, run `countersign init` to accept it.\nformat = {}\n",
        TOML_FORMAT_VERSION
    );

    // Pin a list that was one of several, so that the choice is independent of the directory.
    let list_path = state.list.path.as_ref().filter(|_| {
        // An external tool's plans are sequential, so one is pinned only if it was named.
        let is_user_selected = state.list.selection_reason == Some(SelectionReason::UserSelected)
            && state.list.format.is_json();
        overrides.features.is_some() || !state.list.alternative_paths.is_empty() || is_user_selected
    });
    let file_entries: String = [("features", list_path), ("progress", overrides.progress.as_ref())]
        .into_iter()
        .filter_map(|(key, path)| Some(format!("{key} = {}\n", quote_toml_string(path?))))
        .collect();

    if !file_entries.is_empty() {
        text += &format!("\n[files]\n{file_entries}");
    }

    text += "\n[checks]\n";
    for (id, steps) in checks {
        text += &match steps.as_slice() {
            // A missing build or test command is expected to be added later.
            [] if *id != CheckId::Startup && state.settings.find_check(*id).is_none() => {
                format_provisional_waiver(*id) + "\n"
            }
            [] => format!("{id} = false  # waived: put a command here\n"),
            [step] => format!("{id} = {}\n", format_step_toml(step)),
            steps => format!(
                "{id} = [{}]\n",
                steps.iter().map(format_step_toml).collect::<Vec<_>>().join(", ")
            ),
        };
    }

    text
}

fn quote_toml_string(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

/// Formats `step` as a TOML string, or as an inline table if it has options.
fn format_step_toml(step: &CheckStep) -> String {
    let options = [
        ("cwd", Some(step.cwd.clone()).filter(|cwd| !cwd.is_empty())),
        ("ready", step.readiness_probe.as_ref().map(|probe| probe.to_config_string())),
    ];
    let options: String = options
        .into_iter()
        .filter_map(|(key, value)| Some(format!(", {key} = {}", quote_toml_string(&value?))))
        .collect();

    if options.is_empty() {
        quote_toml_string(&step.command)
    } else {
        format!("{{ run = {}{options} }}", quote_toml_string(&step.command))
    }
}

/// Plans the settings changes that install the hook for `clients`. Writes nothing, and fails if a
/// settings file does not parse.
pub fn plan_hook_changes(
    workspace: &Workspace,
    clients: &[ClientId],
    key_path: &Path,
) -> Result<Vec<SettingsFileChange>> {
    let records = workspace.reviewer_store.install_record().read_or_default()?;
    let mut changes = Vec::new();
    for adapter in clients.iter().filter_map(find_adapter) {
        // A tracked file would enable the hook for teammates who have not installed the program.
        let is_tracked =
            adapter.project_hook_file().map_or(Ok(false), |file| workspace.git.is_tracked(file))?;

        let installer = ClientInstaller {
            adapter,
            dirs: &workspace.dirs,
            root: workspace.root(),
            keys: &[key_path.to_owned()],
            records: &records,
        };
        changes.extend(installer.plan_install(!is_tracked)?);
    }

    Ok(changes)
}

/// Plans the shared files, the `scaffold` files and the hook changes without writing any.
pub fn build_install_plan(
    workspace: &Workspace,
    state: &ProjectState,
    key_path: &Path,
    clients: Vec<ClientId>,
    config_text: String,
    scaffold: Vec<(String, String)>,
) -> Result<InstallPlan> {
    let public_key = KeyFile::open(key_path)?.public_key();
    let generate_random = || {
        ssh_key::getrandom::u64().map_err(|error| {
            Error::input(format!("no randomness for the project's id: {error}"), "Try again.")
        })
    };

    let project_id = state.ledger.project_id.clone().map_or_else(
        || Ok(format!("{:016x}{:016x}", generate_random()?, generate_random()?)),
        Ok::<_, Error>,
    )?;

    let repository = RepositorySettings {
        accepted_config: Some(config_text.clone()),
        ..workspace.reviewer_store.repository_settings().read_or_default()?
    };
    let shared_files = plan_shared_files(workspace, &project_id, &repository, Some(&public_key))?
        .into_iter()
        .map(|(path, text)| (path.to_owned(), text));

    Ok(InstallPlan {
        hook_changes: plan_hook_changes(workspace, &clients, key_path)?,
        files: shared_files.chain(scaffold).collect(),
        key_path: key_path.to_owned(),
        public_key,
        clients,
        config_text,
        project_id,
    })
}

/// Returns the path and correct content of each missing or outdated file in `.countersign/`.
pub fn plan_shared_files(
    workspace: &Workspace,
    project_id: &str,
    repository: &RepositorySettings,
    key: Option<&str>,
) -> Result<Vec<(&'static str, String)>> {
    let read_file = |path: &str| read_text(&workspace.join_path(path), SizeLimit::CONFIG);
    let public_key = key
        .map(str::to_owned)
        .or_else(|| load_signing_key(workspace).ok().map(|key| key.public_key()));
    let old_signers = read_file(SIGNERS_FILE)?.unwrap_or_default();
    let mut signers: String =
        old_signers.split_inclusive('\n').filter(|line| !text::is_conflict_marker(line)).collect();

    if let Some(key) = public_key
        .filter(|key| !parse_signers(&old_signers).iter().any(|(_, listed_key)| listed_key == key))
    {
        signers += if signers.is_empty() || signers.ends_with('\n') { "" } else { "\n" };
        signers += &format_signer_line(&resolve_signer_name(workspace, &key), &key);
    }

    let attributes = "# Stamps from two branches are both kept.\napprovals.jsonl \
                      merge=union\nsigners merge=union\n";
    let planned_files = [
        (
            PROJECT_ID_FILE,
            (read_file(PROJECT_ID_FILE)?.as_deref().map(str::trim) != Some(project_id))
                .then(|| format!("{project_id}\n")),
        ),
        (SIGNERS_FILE, (signers != old_signers).then_some(signers)),
        (
            GITATTRIBUTES_FILE,
            read_file(GITATTRIBUTES_FILE)?.is_none().then(|| attributes.to_owned()),
        ),
        (
            CONFIG_FILE,
            repository
                .accepted_config
                .clone()
                .filter(|_| !workspace.join_path(CONFIG_FILE).exists()),
        ),
        (LEDGER_FILE, (!workspace.join_path(LEDGER_FILE).exists()).then(String::new)),
    ];
    Ok(planned_files.into_iter().filter_map(|(path, text)| Some((path, text?))).collect())
}

/// Applies `plan`. Every step is idempotent, so rerunning `init` completes an interrupted run.
pub fn apply_install_plan(
    workspace: &Workspace,
    previous_state: &ProjectState,
    plan: &InstallPlan,
) -> Result<()> {
    let store = &workspace.reviewer_store;
    store.identity().update(|identity| {
        identity.keys.insert(plan.public_key.clone(), plan.key_path.clone());
        identity.key_path.get_or_insert_with(|| plan.key_path.clone());
    })?;
    // A second `init` must not inherit features that the agent has completed since the first.
    if store.inherited_features().read()?.is_none() {
        store.inherited_features().write(&compute_inherited_features(workspace, previous_state))?;
    }

    if previous_state.setup.is_none() {
        let untracked = workspace.git.snapshot_work_tree()?.untracked.into_iter();
        let leftover_names = untracked.filter(|path| is_leftover_name(path));
        store.preexisting_files().write(&leftover_names.collect())?;
    }

    // Record the blob ids of these files, so that the audit does not attribute them to the agent.
    let format_sample =
        previous_state.head().cloned().map_or_else(|| workspace.git.empty_blob_id(), Ok)?;
    let written_files = plan
        .files
        .iter()
        .map(|(path, text)| (path.clone(), compute_blob_id(text.as_bytes(), Some(&format_sample))));

    let accepted = AcceptedConfig::new(workspace, &plan.config_text)?;
    store.repository_settings().update(|repository| {
        let setup = repository.setup.get_or_insert_with(|| InitRecord {
            timestamp: UnixMillis::now(),
            commit: previous_state.head().cloned(),
            branch: previous_state.branch().map(str::to_owned),
            has_joined_existing: previous_state.ledger.project_id.is_some(),
            ..InitRecord::default()
        });

        setup.wip_limit =
            Some(previous_state.list.list.as_ref().and_then(|list| list.wip_limit).unwrap_or(1));
        setup.written_files.extend(written_files);
        repository.clients.extend(plan.clients.iter().cloned());
        repository.common_dir = workspace
            .location
            .git_dirs
            .as_ref()
            .map(|git| git.common_dir.clone())
            .unwrap_or_default();
        repository.project_id = Some(plan.project_id.clone());
        repository.key_path = Some(plan.key_path.clone());
        repository.is_guarded = true;
        // An existing config may not specify the list.
        if let Some(list) =
            workspace.overrides.features.as_ref().filter(|_| !accepted.has_list_path)
        {
            repository.selected_plan = Some(list.clone());
        }
        accepted.apply_to(repository);
    })?;

    for (path, text) in &plan.files {
        match path.ends_with(".sh") {
            true => write_with_mode(&workspace.join_path(path), text, 0o755)?,
            false => write_within_root(workspace.root(), path, text)?,
        }
    }

    for file in plan.clients.iter().filter_map(|client| find_adapter(client)?.project_hook_file()) {
        if !workspace.git.is_tracked(file)? {
            set_git_excluded(workspace, file, true)?;
        }
    }
    // Install the hooks last, so that none runs before the files that it guards exist.
    apply_install(workspace, &plan.hook_changes)
}

/// Returns the project-level checks that will apply once `config_text` is accepted.
pub fn resolve_config_checks(state: &ProjectState, config_text: &str) -> Vec<Check> {
    let settings = EffectiveConfig {
        config: parse_config(config_text.as_bytes()).unwrap_or_default(),
        ..state.settings.clone()
    };
    CheckId::VARIANTS.iter().filter_map(|id| settings.find_check(*id)).collect()
}

/// Records consent for the current commands and scripts in `consent_requests`.
pub fn accept_commands(workspace: &Workspace, consent_requests: &[ConsentRequest]) -> Result<()> {
    record_consent(workspace, consent_requests)?;
    let state = ProjectStateLoader::new(workspace).load();
    workspace.local_store.inherited_mirror().write(&state.inherited_features)
}

fn compute_inherited_features(workspace: &Workspace, state: &ProjectState) -> FeatureSet {
    // In a teammate's clone, the loader has already used the commit of the original `init`.
    let list = state
        .head()
        .zip(state.list.plan_id())
        .filter(|_| state.ledger.project_id.is_none())
        .and_then(|(head, path)| {
            load_list_at_commit(workspace, head, path, &state.settings.config.schema_overrides)
                .ok()?
        });
    list.map_or_else(
        || state.inherited_features.clone(),
        |list| FeatureSet::from_done_features(&list),
    )
}

/// Moves the reviewer's records to the new location after the project directory was renamed, and
/// returns a workspace that uses them.
pub fn migrate_renamed_workspace(workspace: &Workspace) -> Result<Workspace> {
    let reviewer_store = ReviewerStore::new(&workspace.dirs, &workspace.location);
    workspace.reviewer_store.move_to(&reviewer_store)?;
    let common_dir =
        workspace.location.git_dirs.as_ref().map(|git| git.common_dir.clone()).unwrap_or_default();
    if let Some(old) =
        reviewer_store.repository_settings().read()?.filter(|old| old.common_dir != common_dir)
    {
        move_records(workspace, &old.common_dir, &common_dir)?;
        reviewer_store
            .repository_settings()
            .update(|repository| repository.common_dir = common_dir)?;
    }
    Ok(Workspace { reviewer_store, ..workspace.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn existing_key_is_not_overwritten() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("key");
        std::fs::write(&path, "made meanwhile").unwrap();

        assert!(create_signing_key(&path, "secret").is_err());
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "made meanwhile");
    }
}
