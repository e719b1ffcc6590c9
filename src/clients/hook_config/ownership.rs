//! Decides which handlers and rules of a settings file `init` wrote, and which are the user's.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::clients::adapter::ClientAdapter;
use crate::clients::hook_command::{build_command, parse_command};
use crate::clients::hook_settings::{get_countersign_command, get_entry_handlers};
use crate::fs::resolve_path;
use crate::guard::install_record::{InstalledFile, WhitespaceLayout};
use crate::util::digest::Digest;

/// The minimum number of consecutive Claude Code deny rules that `init` appends.
const MIN_RULE_RUN_LENGTH: usize = 3;

/// Recognises the handlers that `init` writes for one client.
#[derive(Clone, Copy)]
pub struct HandlerMatcher<'a> {
    pub adapter: &'a dyn ClientAdapter,
    /// The running binary.
    pub binary: &'a Path,
}

impl HandlerMatcher<'_> {
    /// Lists the events for which `init` adds a handler.
    pub fn list_events(self) -> impl Iterator<Item = &'static str> {
        self.adapter.required_events().iter().copied()
    }

    /// Returns whether `handler` has a command that `init` writes for `event`, ignoring options.
    pub fn has_generated_command(self, event: &str, handler: &Value) -> bool {
        let command = get_countersign_command(handler, self.binary)
            .and_then(|command| parse_command(self.adapter, event, command));
        command.is_some_and(|command| {
            command.binary.is_absolute()
                && (command.binary.ends_with("countersign")
                    || resolve_path(&command.binary) == self.binary
                    || self.is_generated(event, handler))
        })
    }

    /// Returns whether `init` wrote `handler`, in a file that has this `record`.
    pub fn is_installed(self, event: &str, handler: &Value, record: &InstalledFile) -> bool {
        self.has_generated_command(event, handler)
            && !record.user_handlers.contains(&hash_handler(event, handler))
    }

    /// Returns whether `settings` has a handler exactly as `init` writes it.
    pub fn has_generated_handler(self, settings: &Value) -> bool {
        self.list_handlers(settings).any(|(event, handler)| self.is_generated(event, handler))
    }

    fn is_generated(self, event: &str, handler: &Value) -> bool {
        let command = get_countersign_command(handler, self.binary)
            .and_then(|command| parse_command(self.adapter, event, command));
        command.is_some_and(|command| {
            let expected = build_command(self.adapter, event, &command.binary, command.scope);
            command.binary.is_absolute()
                && get_entry_handlers(&self.adapter.build_hook_entry(&expected, event))
                    .contains(handler)
        })
    }

    fn list_handlers(self, settings: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
        self.list_events().flat_map(|event| {
            let entries = settings["hooks"][event].as_array().into_iter().flatten();
            entries.flat_map(get_entry_handlers).map(move |handler| (event, handler))
        })
    }

    /// Returns what `init` has added to `settings`, or `None` if it has added nothing.
    ///
    /// `stored` is used only if some of its additions are present, since the file may have been
    /// replaced. Otherwise the additions are inferred from `expected_rules` and the handlers.
    pub fn find_additions(
        self,
        path: &Path,
        settings: &Value,
        stored: Option<&InstalledFile>,
        expected_rules: &[String],
    ) -> Option<InstalledFile> {
        let present_rules = list_deny_rules(settings);
        if let Some(mut record) = stored.cloned() {
            record.added_rules.retain(|rule| present_rules.contains(&rule.as_str()));
            let has_handler = self
                .list_handlers(settings)
                .any(|(event, handler)| self.is_installed(event, handler, &record));
            if has_handler || record.added_rules.iter().any(|rule| rule.contains("countersign")) {
                return Some(record);
            }
        }

        self.has_generated_handler(settings).then(|| InstalledFile {
            is_created: !path.is_symlink(),
            added_keys: self.infer_added_keys(settings),
            added_rules: infer_added_rules(&present_rules, expected_rules),
            ..InstalledFile::default()
        })
    }

    /// Creates the record of a file that `init` has not modified. `text` is `None` if it is absent.
    pub fn create_record(self, settings: &Value, text: Option<&str>) -> InstalledFile {
        let user_handlers = self
            .list_handlers(settings)
            .filter(|(event, handler)| self.has_generated_command(event, handler))
            .map(|(event, handler)| hash_handler(event, handler));
        InstalledFile {
            is_created: text.is_none(),
            user_handlers: user_handlers.collect(),
            whitespace: text.map(WhitespaceLayout::from_text),
            ..InstalledFile::default()
        }
    }

    /// Lists JSON pointers to the keys that `init` may add, each after its children.
    pub fn list_managed_keys(self) -> Vec<String> {
        let events = self.list_events().map(|event| format!("/hooks/{event}"));
        let other_keys = ["/hooks", "/permissions/deny", "/permissions", "/version"];
        events.chain(other_keys.map(str::to_owned)).collect()
    }

    /// Treats each non-empty key as added by `init`, which is safe as only empty keys are removed.
    fn infer_added_keys(self, settings: &Value) -> BTreeSet<String> {
        let has_only_hooks = settings
            .as_object()
            .is_some_and(|fields| fields.keys().all(|key| key == "hooks" || key == "version"));
        let is_added = |pointer: &String| match settings.pointer(pointer) {
            Some(Value::Array(items)) => !items.is_empty(),
            Some(Value::Object(fields)) => !fields.is_empty(),
            Some(_) => has_only_hooks && self.adapter.needs_version_key(),
            None => false,
        };
        self.list_managed_keys().into_iter().filter(is_added).collect()
    }
}

/// Lists the strings in `permissions.deny`.
pub fn list_deny_rules(settings: &Value) -> Vec<&str> {
    let rules = settings["permissions"]["deny"].as_array().into_iter().flatten();
    rules.filter_map(Value::as_str).collect()
}

/// Returns the consecutive rules that are in the order of `expected`, as `init` appends them. A
/// rule that the user already had precedes that run, and a single rule cannot be attributed.
fn infer_added_rules(present: &[&str], expected: &[String]) -> BTreeSet<String> {
    let find_index = |rule: &str| expected.iter().position(|candidate| candidate == rule);
    present
        .chunk_by(|first, second| {
            find_index(first).is_some_and(|index| Some(index) < find_index(second))
        })
        .filter(|run| run.len() >= MIN_RULE_RUN_LENGTH)
        .flatten()
        .map(|rule| (*rule).to_owned())
        .collect()
}

fn hash_handler(event: &str, handler: &Value) -> Digest {
    Digest::from_parts([event, &handler.to_string()])
}
