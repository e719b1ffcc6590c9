//! Parses the hook settings format that the clients share.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fs::resolve_path;
use crate::util::{paths, text};

/// Formats the shell command that runs `binary` as the hook.
pub fn format_hook_command(binary: &Path) -> String {
    format!("{} hook", text::quote_shell_word(&binary.to_string_lossy()))
}

/// Returns a symlink on `PATH` to `binary` if there is one, because a package manager's symlink
/// outlives a versioned directory. Otherwise returns `binary`.
pub fn find_stable_binary_path(binary: &Path) -> PathBuf {
    let links = which::which_all("countersign").into_iter().flatten();
    let mut matching_links =
        links.filter(|link| link.is_absolute() && resolve_path(link) == binary);
    matching_links.find(|link| link.is_symlink()).unwrap_or_else(|| binary.to_owned())
}

/// Returns the command of `handler` if it runs countersign's hook, from any install location.
pub fn get_countersign_command<'a>(handler: &'a Value, binary: &Path) -> Option<&'a str> {
    let command = handler.get("command").or(handler.get("bash"))?.as_str()?;
    let words = shlex::split(command)?;

    let is_countersign = |program: &str| {
        paths::file_name(program).starts_with("countersign") || Path::new(program) == binary
    };
    words.windows(2).any(|pair| is_countersign(&pair[0]) && pair[1] == "hook").then_some(command)
}

/// Returns the handlers nested in `entry`, or `entry` itself if it has no nested list.
pub fn get_entry_handlers(entry: &Value) -> &[Value] {
    entry["hooks"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice)
}

/// Parses `text` as strict JSON settings. Blank text yields an empty object.
pub fn parse_strict_settings(text: &str) -> Result<Value, String> {
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    validate_settings_shape(serde_json::from_str(text).map_err(|error| error.to_string())?)
}

/// Returns `settings` if it is an object whose `hooks`, if present, maps events to arrays.
pub fn validate_settings_shape(settings: Value) -> Result<Value, String> {
    if !settings.is_object() {
        return Err("it is not a JSON object".into());
    }

    let contains_arrays = |hooks: &Value| {
        let events = hooks.as_object();
        events.is_some_and(|events| {
            events.iter().all(|(name, entries)| entries.is_array() || name == "enabled")
        })
    };
    if !settings.get("hooks").is_none_or(contains_arrays) {
        return Err("its `hooks` is not an object of lists".into());
    }
    Ok(settings)
}

/// Returns the key in `settings` that disables hooks. The keys of all clients are checked, because
/// some clients read each other's settings.
pub fn find_disabling_key(settings: &Value) -> Option<&'static str> {
    let is_countersign =
        |name: &Value| name.as_str().is_some_and(|name| name.contains("countersign"));
    let is_disabled = settings["hooksConfig"]["disabled"]
        .as_array()
        .is_some_and(|names| names.iter().any(is_countersign));

    let plugins_only = &settings["strictPluginOnlyCustomization"];
    let is_plugins_only = *plugins_only == true
        || plugins_only.as_array().is_some_and(|items| items.contains(&"hooks".into()));

    let disabling_keys = [
        (settings["disableAllHooks"] == true, "disableAllHooks"),
        (settings["allowManagedHooksOnly"] == true, "allowManagedHooksOnly"),
        (settings["hooksConfig"]["enabled"] == false, "hooksConfig.enabled = false"),
        (is_disabled, "hooksConfig.disabled"),
        (settings["env"]["CLAUDE_CODE_SIMPLE"].is_string(), "env.CLAUDE_CODE_SIMPLE"),
        (settings["env"]["CLAUDE_CODE_SAFE_MODE"].is_string(), "env.CLAUDE_CODE_SAFE_MODE"),
        (is_plugins_only, "strictPluginOnlyCustomization"),
    ];
    disabling_keys.into_iter().find_map(|(is_set, name)| is_set.then_some(name))
}
