//! Reads each client's hook config as the client would, and reports what disables the hook.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::generated::find_generated_file;
use super::ownership::HandlerMatcher;
use super::status::{ClientId, HookConfig, HookConfigError};
use crate::clients::adapter::{ClientAdapter, DenyRules};
use crate::clients::adapters::CLIENT_ADAPTERS;
use crate::clients::hook_command::parse_command;
use crate::clients::hook_settings::{
    format_hook_command, get_countersign_command, get_entry_handlers,
};
use crate::fs::{SizeLimit, compute_stat_signature, is_executable, read_text, read_utf8};
use crate::util::digest::Digest;
use crate::util::paths::UserDirs;

/// Returns the hook config of each `expected` client and of each client with a project-level hook.
/// Before `init`, when `expected` is empty, returns that of every client with a hook.
pub fn inspect_hook_configs(
    dirs: &UserDirs,
    root: &Path,
    expected: &[ClientId],
) -> Vec<HookConfig> {
    let mut hook_configs = Vec::new();
    for &adapter in CLIENT_ADAPTERS {
        let hook_config = inspect_client(adapter, dirs, root);
        let is_in_project = adapter
            .project_settings_path(root)
            .is_some_and(|path| path == Path::new(&hook_config.file));
        let is_installed_here =
            hook_config.command.is_some() && (expected.is_empty() || is_in_project);
        if is_installed_here || expected.contains(&hook_config.client) {
            hook_configs.push(hook_config);
        }
    }

    hook_configs
}

fn inspect_client(adapter: &dyn ClientAdapter, dirs: &UserDirs, root: &Path) -> HookConfig {
    let HookFile { path, text } = find_hook_file(adapter, dirs, root);
    let client = adapter.id();
    let display_path = path.display();
    let rules = adapter.deny_rules(dirs, root, &[]);
    let has_policy = matches!(rules, DenyRules::DedicatedFile(policy, _) if find_generated_file(&policy).is_some());
    let mut hook_config = HookConfig {
        client: client.clone(),
        file: display_path.to_string(),
        command: None,
        errors: Vec::new(),
        pending_trust_step: None,
        is_untrusted: false,
        has_deny_rules: has_policy || text.contains("/.countersign/**"),
        command_digest: Digest::default(),
        missing_events: Vec::new(),
        trust_digest: None,
    };

    // The errors that `init` can fix.
    let mut causes = Vec::new();
    let mut settings = Value::Null;

    if adapter.render_plugin(&dirs.binary_path).is_some() {
        let binary = adapter.parse_plugin_binary(&text);
        if binary.is_some() && !adapter.is_generated_plugin(&text) {
            causes.push(format!("{display_path} was edited, or is from another version"));
        }
        hook_config.command = binary.as_deref().map(format_hook_command);
    } else {
        match adapter.parse_settings(&text) {
            Ok(parsed) => {
                causes = adapter.validate_settings(&parsed);
                hook_config.command =
                    check_hook_entries(adapter, &parsed, &dirs.binary_path, &mut causes);
                hook_config.missing_events =
                    list_missing_events(adapter, &parsed, &dirs.binary_path);
                settings = parsed;
            }
            Err(parse_error) => {
                let cause = format!(
                    "{display_path} does not parse, so {client} drops its hooks: {parse_error}"
                );
                hook_config.errors.push(HookConfigError::new(cause, "Mend the file."));
            }
        }
    }

    let reinstall_fix = format!("Run `countersign init --agent {client}` here.");
    let mut missing_program = None;
    match hook_config.command.as_deref().map(|command| find_program(adapter, command)) {
        Some(Some(program)) => {
            missing_program = check_hook_program(&program, &mut hook_config, &reinstall_fix)
        }
        Some(None) => causes.push(format!("the hook's command in {display_path} was changed")),
        None if hook_config.errors.is_empty() => {
            causes = vec![format!(
                "no hook for {client} in {display_path}: the settings are missing, as in a new \
                 worktree"
            )]
        }
        None => {}
    }

    hook_config
        .errors
        .extend(causes.into_iter().map(|cause| HookConfigError::new(cause, &reinstall_fix)));
    hook_config.errors.extend(missing_program);
    hook_config.errors.extend(find_disabling_settings(adapter, dirs, root));
    adapter.inspect_trust(dirs, &settings, &mut hook_config);
    hook_config
}

/// The client file that contains the hook, or that should contain it.
pub struct HookFile {
    pub path: PathBuf,
    /// Empty if the file has no hook, or cannot be read.
    pub text: String,
}

/// Returns the first of: the file with the hook that `init` wrote, a file that mentions the hook,
/// and the file that `init` would write.
pub fn find_hook_file(adapter: &dyn ClientAdapter, dirs: &UserDirs, root: &Path) -> HookFile {
    let user_file = adapter.user_hook_file(dirs);
    let plugin =
        adapter.render_plugin(&dirs.binary_path).and_then(|_| find_generated_file(&user_file));
    let preferred = adapter.project_settings_path(root).or(plugin);
    let default_path = preferred.clone().unwrap_or_else(|| user_file.clone());

    let matcher = HandlerMatcher { adapter, binary: &dirs.binary_path };
    let has_generated_handler = |file: &HookFile| {
        adapter.parse_settings(&file.text).is_ok_and(|value| matcher.has_generated_handler(&value))
    };
    let files = preferred.into_iter().chain([user_file]).filter_map(|path| {
        let text = read_utf8(&path, SizeLimit::CONFIG).ok()??;
        (text.contains("hook") && text.contains("countersign")).then_some(HookFile { path, text })
    });
    files
        .min_by_key(|file| !has_generated_handler(file))
        .unwrap_or(HookFile { path: default_path, text: String::new() })
}

/// Returns the program that the guard's `command` runs, unless it does anything else.
fn find_program(adapter: &dyn ClientAdapter, command: &str) -> Option<String> {
    match shlex::split(command)?.as_slice() {
        [program, _] => Some(program.clone()),
        [.., program, last] if last == "hook" => {
            parse_command(adapter, adapter.required_events().first()?, command)
                .map(|_| program.clone())
        }
        _ => None,
    }
}

/// Records the digest of the program `program_name` in `hook_config`. Returns an error with
/// `reinstall_fix` if the program is missing.
fn check_hook_program(
    program_name: &str,
    hook_config: &mut HookConfig,
    reinstall_fix: &str,
) -> Option<HookConfigError> {
    let resolved_path =
        if program_name.contains('/') { None } else { which::which(program_name).ok() };
    let program = resolved_path.unwrap_or_else(|| program_name.into());

    if program.exists() && !is_executable(&program) {
        let cause = format!("the hook's program {} is not executable", program.display());
        let error = HookConfigError::new(cause, "Give it its run bit back with `chmod +x`.");
        hook_config.errors.push(error.with_source(&program));
    }
    hook_config.command_digest = Digest::from_parts([
        &*hook_config.client.0,
        &program.to_string_lossy(),
        &compute_stat_signature(&program),
    ]);

    let cause =
        format!("the hook's program {} is missing: it was moved or removed", program.display());
    (!program.exists()).then(|| HookConfigError::new(cause, reinstall_fix).with_source(&program))
}

/// Adds the problems in the hook entries to `causes`. Returns the guard's command, if present.
fn check_hook_entries(
    adapter: &dyn ClientAdapter,
    settings: &Value,
    binary: &Path,
    causes: &mut Vec<String>,
) -> Option<String> {
    let matcher = HandlerMatcher { adapter, binary };
    let mut guard_command = None;
    for (index, event) in adapter.required_events().iter().enumerate() {
        let entries = settings["hooks"][event].as_array().map_or(&[][..], Vec::as_slice);
        let countersign_handlers = entries.iter().flat_map(|entry| {
            get_entry_handlers(entry).iter().filter_map(move |handler| {
                Some((entry, handler, get_countersign_command(handler, binary)?))
            })
        });

        // The user's own handlers may also call the hook. One blocking handler is sufficient.
        let best = countersign_handlers.min_by_key(|(entry, handler, _)| {
            let is_generated = matcher.has_generated_command(event, handler);
            (!is_generated, has_narrow_matcher(entry), is_non_blocking(adapter, handler))
        });
        match best {
            None => causes.push(format!("the {event} hook is missing")),
            Some((entry, handler, command)) => {
                // The first event is the pre-tool event, whose command `doctor` tests.
                if index == 0 {
                    guard_command = Some(command.to_owned());
                }
                if has_narrow_matcher(entry) {
                    let matcher = &entry["matcher"];
                    causes.push(format!(
                        "the {event} hook's matcher is narrowed to {matcher}, so other tools pass \
                         unseen"
                    ));
                }

                if is_non_blocking(adapter, handler) {
                    causes.push(format!(
                        "the {event} hook is made conditional, asynchronous or too short-lived, \
                         so it cannot block"
                    ));
                }
            }
        }

        if entries.iter().flat_map(get_entry_handlers).any(is_malformed) {
            let client = adapter.name();
            causes.push(format!(
                "a {event} entry has a value of the wrong type, so {client} drops the whole file"
            ));
        }
    }

    guard_command
}

fn list_missing_events(
    adapter: &dyn ClientAdapter,
    settings: &Value,
    binary: &Path,
) -> Vec<&'static str> {
    let has_handler = |event: &&str| {
        let entries = settings["hooks"][event].as_array().into_iter().flatten();
        entries
            .flat_map(get_entry_handlers)
            .any(|handler| get_countersign_command(handler, binary).is_some())
    };
    adapter.required_events().iter().copied().filter(|event| !has_handler(event)).collect()
}

fn has_narrow_matcher(entry: &Value) -> bool {
    !matches!(entry["matcher"].as_str(), None | Some("" | "*" | ".*"))
}

fn is_non_blocking(adapter: &dyn ClientAdapter, handler: &Value) -> bool {
    handler["async"] == true
        || handler["asyncRewake"] == true
        || handler.get("if").is_some()
        || adapter.timeout_seconds(handler).is_some_and(|timeout_seconds| timeout_seconds < 2.0)
}

fn is_malformed(handler: &Value) -> bool {
    !handler.is_object() || handler.get("timeout").is_some_and(|timeout| !timeout.is_number())
}

fn find_disabling_settings(
    adapter: &dyn ClientAdapter,
    dirs: &UserDirs,
    root: &Path,
) -> Vec<HookConfigError> {
    let files = adapter.disabling_settings_files(dirs, root);
    files.iter().filter_map(|file| check_disabling_setting(adapter, file)).collect()
}

/// Returns an error if `file` disables the hook or cannot be read.
fn check_disabling_setting(adapter: &dyn ClientAdapter, file: &Path) -> Option<HookConfigError> {
    let text = match read_text(file, SizeLimit::CONFIG) {
        Ok(text) => text?,
        Err(error) => {
            let cause = format!("a setting could switch the hook off unseen: {}", error.message);
            return Some(HookConfigError::new(cause, error.fix).with_source(file));
        }
    };
    let name = adapter.find_disabling_setting(&text)?;
    let cause = format!("{name} in {} switches the hook off", file.display());
    Some(HookConfigError::new(cause, "Remove that setting.").with_source(file))
}
