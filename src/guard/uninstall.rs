//! Removes the hook configs that `init` wrote. The ledger, the config and the key are preserved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::settings_files::{apply_uninstall, set_git_excluded};
use crate::clients::adapters::{CLIENT_ADAPTERS, find_adapter};
use crate::clients::hook_config::change::SettingsFileChange;
use crate::clients::hook_config::inspect::find_hook_file;
use crate::clients::hook_config::install::ClientInstaller;
use crate::clients::hook_config::status::ClientId;
use crate::error::Result;
use crate::fs::resolve_path;
use crate::project::workspace::Workspace;

/// All changes that `uninstall` will make.
pub struct UninstallPlan {
    pub changes: Vec<SettingsFileChange>,
    /// The clients whose user-level hook remains, because another project uses it.
    pub shared_clients: Vec<ClientId>,
}

/// Plans the removal of the hooks from every worktree and from unshared user settings.
pub fn build_uninstall_plan(workspace: &Workspace) -> Result<UninstallPlan> {
    let dirs = &workspace.dirs;
    let shared_files = list_shared_files(workspace);
    let is_shared = |path: &Path| shared_files.contains(&resolve_path(path));
    let records = workspace.reviewer_store.install_record().read_or_default()?;
    let keys = workspace.list_key_files();
    let project_clients = workspace.reviewer_store.repository_settings().read_or_default()?.clients;

    let mut roots = vec![workspace.root().to_owned()];
    if workspace.location.git_dirs.is_some() {
        roots.extend(workspace.git.list_worktrees()?);
    }

    let mut plan = UninstallPlan { changes: Vec::new(), shared_clients: Vec::new() };
    for &adapter in CLIENT_ADAPTERS {
        let installer = ClientInstaller {
            adapter,
            dirs,
            root: workspace.root(),
            keys: &keys,
            records: &records,
        };
        for root in &roots {
            let change = ClientInstaller { root, ..installer }.plan_project_uninstall()?;
            plan.changes.extend(change.filter(|change| !is_shared(&change.path)));
        }

        let hook_file = find_hook_file(adapter, dirs, workspace.root()).path;
        if project_clients.contains(&adapter.id()) && is_shared(&hook_file) {
            plan.shared_clients.push(adapter.id());
        }
        if !is_shared(&adapter.user_hook_file(dirs)) {
            plan.changes.extend(installer.plan_user_uninstall()?);
        }
    }

    let mut targets = BTreeSet::new();
    plan.changes.retain(|change| targets.insert(resolve_path(&change.path)));
    Ok(plan)
}

/// Lists the settings files, with symlinks resolved, that hold other guarded projects' hooks.
fn list_shared_files(workspace: &Workspace) -> BTreeSet<PathBuf> {
    let dirs = &workspace.dirs;
    let others = workspace.reviewer_store.load_other_repositories().into_iter();

    let mut files = BTreeSet::new();
    for other in others.filter(|other| other.is_guarded && other.common_dir.exists()) {
        let root = other.common_dir.parent().unwrap_or(&other.common_dir);
        for adapter in other.clients.iter().filter_map(find_adapter) {
            let hook_file = find_hook_file(adapter, dirs, root);
            if adapter.project_hook_file().is_none() || hook_file.text.is_empty() {
                files.insert(resolve_path(&adapter.user_hook_file(dirs)));
            }
            files.insert(resolve_path(&hook_file.path));
        }
    }
    files
}

/// Applies `plan`, removes the git exclude entries and marks the repository as unguarded.
pub fn apply_uninstall_plan(workspace: &Workspace, plan: &UninstallPlan) -> Result<()> {
    apply_uninstall(workspace, &plan.changes)?;

    for file in CLIENT_ADAPTERS.iter().filter_map(|adapter| adapter.project_hook_file()) {
        // What the user put into a file that has always been excluded must not become committable.
        let has_private_settings = plan.changes.iter().any(|change| {
            change.path.ends_with(file) && change.record.is_created && change.content.is_some()
        });
        let is_changed = plan.changes.iter().any(|change| change.path.ends_with(file));
        if !has_private_settings && (is_changed || !workspace.join_path(file).exists()) {
            set_git_excluded(workspace, file, false)?;
        }
    }

    if workspace.reviewer_store.repository_settings().read()?.is_none() {
        return Ok(());
    }
    workspace.reviewer_store.repository_settings().update(|repository| {
        repository.is_guarded = false;
        repository.clients.clear();
    })
}
