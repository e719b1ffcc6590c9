//! Plans the changes that install and uninstall a client's hook.

use std::path::{Path, PathBuf};

use super::change::SettingsFileChange;
use super::generated::GeneratedFile;
use super::merge::SettingsFile;
use super::ownership::HandlerMatcher;
use crate::clients::adapter::{ClientAdapter, DenyRules};
use crate::clients::hook_command::SettingsScope;
use crate::clients::hook_settings::find_stable_binary_path;
use crate::error::Result;
use crate::fs::resolve_path;
use crate::guard::install_record::InstallRecord;
use crate::util::paths::UserDirs;

/// Plans the hook installation of one client for the checkout at `root`.
#[derive(Clone, Copy)]
pub struct ClientInstaller<'a> {
    pub adapter: &'a dyn ClientAdapter,
    pub dirs: &'a UserDirs,
    pub root: &'a Path,
    /// The signing keys that the client must not read.
    pub keys: &'a [PathBuf],
    pub records: &'a InstallRecord,
}

impl ClientInstaller<'_> {
    /// Plans the changes that install the hook; none if it is already installed. The hook goes
    /// into the project's settings only if `allows_project_file`.
    pub fn plan_install(&self, allows_project_file: bool) -> Result<Vec<SettingsFileChange>> {
        if let Some(plugin) =
            self.adapter.render_plugin(&find_stable_binary_path(&self.dirs.binary_path))
        {
            return self.plan_plugin(Some(plugin));
        }

        let path = self.adapter.project_settings_path(self.root).filter(|_| allows_project_file);
        let path = path.unwrap_or_else(|| self.adapter.user_hook_file(self.dirs));
        let hooks = self.describe_hook_file(path).plan_install(self.records)?;

        let rules = match self.get_deny_rules() {
            DenyRules::DedicatedFile(path, text) => self.plan_policy(path, text, true)?,
            DenyRules::InClientFile(path, rules) if path.exists() => {
                self.describe_rule_file(path, rules).plan_install(self.records)?
            }
            _ => None,
        };
        Ok(hooks.into_iter().chain(rules).collect())
    }

    /// Plans the changes that remove what `init` added to the project's settings.
    pub fn plan_project_uninstall(&self) -> Result<Option<SettingsFileChange>> {
        let Some(path) = self.adapter.project_settings_path(self.root) else { return Ok(None) };
        self.describe_hook_file(path).plan_uninstall(self.records)
    }

    /// Plans the changes that remove what `init` added to the user's settings.
    pub fn plan_user_uninstall(&self) -> Result<Vec<SettingsFileChange>> {
        if self.adapter.render_plugin(&self.dirs.binary_path).is_some() {
            return self.plan_plugin(None);
        }

        let hook_file = self.describe_hook_file(self.adapter.user_hook_file(self.dirs));
        let hooks = hook_file.plan_uninstall(self.records)?;
        let rules = match self.get_deny_rules() {
            DenyRules::DedicatedFile(path, text) => self.plan_policy(path, text, false)?,
            DenyRules::InClientFile(path, rules) => {
                self.describe_rule_file(path, rules).plan_uninstall(self.records)?
            }
            _ => None,
        };
        Ok(hooks.into_iter().chain(rules).collect())
    }

    fn get_deny_rules(&self) -> DenyRules {
        self.adapter.deny_rules(self.dirs, self.root, self.keys)
    }

    fn describe_hook_file(&self, path: PathBuf) -> SettingsFile<'_> {
        // Through a symlink, a project's file may be loaded in other directories too.
        let settings_root = resolve_path(self.adapter.settings_root(self.root));
        let is_in_project = path != self.adapter.user_hook_file(self.dirs)
            && resolve_path(&path).starts_with(settings_root);
        let scope = if is_in_project { SettingsScope::Project } else { SettingsScope::User };

        let rules = match self.get_deny_rules() {
            DenyRules::InHookFile(rules) => rules,
            _ => Vec::new(),
        };
        SettingsFile {
            description: if rules.is_empty() { "hooks" } else { "hooks and deny rules" },
            hook_scope: Some(scope),
            ..self.describe_rule_file(path, rules)
        }
    }

    fn describe_rule_file(&self, path: PathBuf, rules: Vec<String>) -> SettingsFile<'_> {
        let matcher = HandlerMatcher { adapter: self.adapter, binary: &self.dirs.binary_path };
        SettingsFile { path, description: "deny rule", matcher, hook_scope: None, rules }
    }

    fn plan_plugin(&self, content: Option<String>) -> Result<Vec<SettingsFileChange>> {
        let file = GeneratedFile {
            path: self.adapter.user_hook_file(self.dirs),
            what: "plugin",
            is_unedited: &|text| self.adapter.is_generated_plugin(text),
        };
        Ok(file.plan_change(content, self.records)?.into_iter().collect())
    }

    fn plan_policy(
        &self,
        path: PathBuf,
        policy: &str,
        is_install: bool,
    ) -> Result<Option<SettingsFileChange>> {
        let file = GeneratedFile { path, what: "deny rule", is_unedited: &|text| text == policy };
        file.plan_section_change(policy, is_install, self.records)
    }
}
