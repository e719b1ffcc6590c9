//! Adds and removes countersign's entries in a settings file, preserving all other bytes.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::change::{
    SettingsFileChange, create_parse_error, list_missing_parents, read_editable_text,
};
use super::ownership::{HandlerMatcher, list_deny_rules};
use crate::clients::hook_command::{SettingsScope, build_command};
use crate::clients::hook_settings::{find_stable_binary_path, get_entry_handlers};
use crate::error::Result;
use crate::fs::{SizeLimit, read_text, resolve_path};
use crate::guard::install_record::{InstallRecord, InstalledFile, strip_whitespace};

/// A client's JSON settings file, and what `init` adds to it.
pub struct SettingsFile<'a> {
    pub path: PathBuf,
    pub description: &'static str,
    pub matcher: HandlerMatcher<'a>,
    /// `None` for a file that takes only deny rules.
    pub hook_scope: Option<SettingsScope>,
    pub rules: Vec<String>,
}

impl SettingsFile<'_> {
    /// Plans to add the hooks and rules that the file lacks.
    pub fn plan_install(&self, records: &InstallRecord) -> Result<Option<SettingsFileChange>> {
        let old_text = read_editable_text(&self.path)?;
        let text = old_text.as_deref().filter(|text| !text.trim().is_empty()).unwrap_or("{\n}\n");
        let old_settings = self.parse_settings(text)?;
        let mut record = self
            .find_additions(&old_settings, records)
            .unwrap_or_else(|| self.matcher.create_record(&old_settings, old_text.as_deref()));

        let new_text = self.edit_text(text, |settings| {
            if let Some(scope) = self.hook_scope {
                self.add_hooks(settings, scope, &record);
            }
            record.added_rules.extend(add_deny_rules(settings, &self.rules, &old_settings));
        })?;
        if new_text == text {
            return Ok(None);
        }

        let new_settings = self.parse_settings(&new_text)?;
        record.added_keys.extend(self.matcher.list_managed_keys().into_iter().filter(|pointer| {
            old_settings.pointer(pointer).is_none() && new_settings.pointer(pointer).is_some()
        }));
        record.created_directories.extend(list_missing_parents(&self.path));
        Ok(Some(self.create_change(Some(new_text), record)))
    }

    /// Plans to remove what `init` added. A file without countersign's entries need not parse.
    pub fn plan_uninstall(&self, records: &InstallRecord) -> Result<Option<SettingsFileChange>> {
        if !may_hold_additions(&self.path, self.matcher.binary)? {
            return Ok(None);
        }
        let old_text = read_editable_text(&self.path)?.unwrap_or_default();
        let Some(record) = self.find_additions(&self.parse_settings(&old_text)?, records) else {
            return Ok(None);
        };

        let new_text = self.edit_text(&old_text, |settings| {
            self.remove_hooks(settings, &record);
            remove_deny_rules(settings, &record);
            for pointer in self.matcher.list_managed_keys() {
                if record.added_keys.contains(&pointer) {
                    remove_unused_key(settings, &pointer);
                }
            }
        })?;

        let is_empty = strip_whitespace(&new_text) == "{}";
        let content = match is_empty && record.is_created {
            true => None,
            false => Some(self.restore_whitespace(new_text, is_empty, &record)?),
        };
        Ok(Some(self.create_change(content, record)))
    }

    /// Returns the text from before `init` if `text` has the same content, and otherwise `text`.
    fn restore_whitespace(
        &self,
        text: String,
        is_empty: bool,
        record: &InstalledFile,
    ) -> Result<String> {
        let settings = self.parse_settings(&text)?;
        let original = record.whitespace.as_ref().and_then(|layout| {
            layout.restore_text(&text).or_else(|| layout.restore_text("").filter(|_| is_empty))
        });
        // The difference may be whitespace inside a string.
        let has_same_settings =
            |original: &String| self.parse_settings(original).is_ok_and(|value| value == settings);
        Ok(original.filter(has_same_settings).unwrap_or(text))
    }

    fn find_additions(&self, settings: &Value, records: &InstallRecord) -> Option<InstalledFile> {
        let stored = records.get(&resolve_path(&self.path));
        self.matcher.find_additions(&self.path, settings, stored, &self.rules)
    }

    fn create_change(&self, content: Option<String>, record: InstalledFile) -> SettingsFileChange {
        SettingsFileChange {
            path: self.path.clone(),
            content,
            description: self.description,
            backup_path: None,
            record,
        }
    }

    fn parse_settings(&self, text: &str) -> Result<Value> {
        let parsed = self.matcher.adapter.parse_settings(text);
        parsed.map_err(|reason| create_parse_error(&self.path, reason))
    }

    fn edit_text(&self, text: &str, edit: impl FnOnce(&CstObject)) -> Result<String> {
        let root = CstRootNode::parse(text, &ParseOptions::default())
            .map_err(|error| create_parse_error(&self.path, error))?;
        edit(&root.object_value_or_set());
        Ok(root.to_string())
    }

    fn add_hooks(&self, settings: &CstObject, scope: SettingsScope, record: &InstalledFile) {
        let adapter = self.matcher.adapter;
        if adapter.needs_version_key() && settings.get("version").is_none() {
            settings.append("version", to_cst_value(&1.into()));
        }

        let hooks = settings.object_value_or_set("hooks");
        let binary = find_stable_binary_path(self.matcher.binary);
        for event in self.matcher.list_events() {
            let expected =
                adapter.build_hook_entry(&build_command(adapter, event, &binary, scope), event);
            let entries = hooks.array_value_or_set(event);
            let is_installed = |handler: &Value| self.matcher.is_installed(event, handler, record);
            if !remove_handlers(&entries, is_installed, Some(&expected)) {
                entries.append(to_cst_value(&expected));
            }
        }
    }

    fn remove_hooks(&self, settings: &CstObject, record: &InstalledFile) {
        let Some(hooks) = settings.object_value("hooks") else { return };
        for event in self.matcher.list_events() {
            if let Some(entries) = hooks.array_value(event) {
                let is_installed =
                    |handler: &Value| self.matcher.is_installed(event, handler, record);
                remove_handlers(&entries, is_installed, None);
            }
        }
    }
}

/// Returns whether the file at `path` mentions countersign or `binary`.
fn may_hold_additions(path: &Path, binary: &Path) -> Result<bool> {
    let text = read_text(path, SizeLimit::CONFIG)?.unwrap_or_default();
    Ok(text.contains("countersign") || text.contains(&*binary.to_string_lossy()))
}

/// Appends the `rules` that `old_settings` lacks to `permissions.deny`, and returns those.
fn add_deny_rules(settings: &CstObject, rules: &[String], old_settings: &Value) -> Vec<String> {
    let existing_rules = list_deny_rules(old_settings);
    let mut added_rules = Vec::new();
    for rule in rules.iter().filter(|rule| !existing_rules.contains(&rule.as_str())) {
        let permissions = settings.object_value_or_create("permissions");
        if let Some(deny) = permissions.and_then(|object| object.array_value_or_create("deny")) {
            deny.append(CstInputValue::String(rule.clone()));
            added_rules.push(rule.clone());
        }
    }
    added_rules
}

/// Removes one occurrence of each rule that `init` added. A second one is the user's.
fn remove_deny_rules(settings: &CstObject, record: &InstalledFile) {
    let permissions = settings.object_value("permissions");
    let Some(deny) = permissions.and_then(|object| object.array_value("deny")) else { return };
    for rule in &record.added_rules {
        let mut nodes = deny.elements().into_iter();
        if let Some(node) =
            nodes.find(|node| node.to_serde_value().is_some_and(|value| value == *rule))
        {
            node.remove();
        }
    }
}

/// Removes the handlers that satisfy `is_installed`, except for one entry that equals
/// `expected_entry`. Returns whether that entry exists.
fn remove_handlers(
    entries: &CstArray,
    is_installed: impl Fn(&Value) -> bool,
    expected_entry: Option<&Value>,
) -> bool {
    let mut has_expected_entry = false;
    for node in entries.elements() {
        let Some(entry) = node.to_serde_value() else { continue };

        if !has_expected_entry && expected_entry == Some(&entry) {
            has_expected_entry = true;
        } else if !get_entry_handlers(&entry).is_empty()
            && get_entry_handlers(&entry).iter().all(&is_installed)
        {
            node.remove();
        } else if let Some(handlers) = node.as_object().and_then(|entry| entry.array_value("hooks"))
        {
            for handler in handlers.elements() {
                if handler.to_serde_value().as_ref().is_some_and(&is_installed) {
                    handler.remove();
                }
            }
        }
    }

    has_expected_entry
}

/// Removes the key at the JSON `pointer` if it contains no value and no comment. `version` is
/// retained while any hooks exist.
fn remove_unused_key(settings: &CstObject, pointer: &str) {
    let property = match pointer.trim_start_matches('/').split_once('/') {
        Some((parent, key)) => settings.object_value(parent).and_then(|object| object.get(key)),
        None => settings.get(pointer.trim_start_matches('/')),
    };
    let Some(property) = property else { return };

    let value = property.value().map(|value| strip_whitespace(&value.to_string()));
    let is_unused = match pointer {
        "/version" => settings.get("hooks").is_none(),
        _ => matches!(value.as_deref(), Some("[]" | "{}")),
    };
    if is_unused {
        property.remove();
    }
}

fn to_cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst_value).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), to_cst_value(value))).collect(),
        ),
    }
}
