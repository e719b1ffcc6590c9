//! Maps keys to actions.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{ACTIONS, Action, ActionScope, ActionSpec};
use crate::tui::tabs::TABS;

/// An action with the keys that are currently bound to it.
#[derive(Clone, Debug)]
pub struct KeyBinding {
    pub action: Action,
    pub name: String,
    pub scope: ActionScope,
    pub keys: Vec<String>,
    pub help: String,
}

/// The key bindings of all actions.
#[derive(Clone, Debug)]
pub struct Keymap(Vec<KeyBinding>);

impl Default for Keymap {
    fn default() -> Self {
        let create_binding = |spec: &ActionSpec| KeyBinding {
            action: spec.action,
            name: spec.name.to_owned(),
            scope: spec.scope,
            keys: spec.default_keys.split(' ').map(str::to_owned).collect(),
            help: spec.help.to_owned(),
        };
        let tabs = TABS.iter().enumerate().map(|(index, tab)| KeyBinding {
            action: Action::Tab(index),
            name: tab.name.to_lowercase(),
            scope: ActionScope::Navigation,
            keys: vec![(index + 1).to_string()],
            help: format!("the {} tab", tab.name),
        });

        // In the help, the tabs follow the other actions that move between lists.
        let (before, after) = ACTIONS
            .split_at(ACTIONS.iter().take_while(|spec| spec.action != Action::Filter).count());
        Self(
            before
                .iter()
                .map(create_binding)
                .chain(tabs)
                .chain(after.iter().map(create_binding))
                .collect(),
        )
    }
}

impl Keymap {
    /// Iterates over the bindings in the order of the help page.
    pub fn bindings(&self) -> impl Iterator<Item = &KeyBinding> {
        self.0.iter()
    }

    /// Returns the first key of `action`, or the palette's key if it is unbound.
    pub fn primary_key(&self, action: Action) -> &str {
        let binding = self.bindings().find(|binding| binding.action == action);
        binding.and_then(|binding| binding.keys.first()).map_or(":", String::as_str)
    }

    /// Binds `keys` to the action `name`, and unbinds them from conflicting actions. Returns `None`
    /// if there is no such action.
    pub fn rebind(&mut self, name: &str, keys: Vec<String>) -> Option<()> {
        let index = self.bindings().position(|binding| binding.name == name)?;
        let is_in_diff = self.0[index].scope == ActionScope::Diff;

        for conflicting in
            self.0.iter_mut().filter(|other| (other.scope == ActionScope::Diff) == is_in_diff)
        {
            conflicting.keys.retain(|key| !keys.contains(key));
        }
        self.0[index].keys = keys;
        Some(())
    }

    /// Returns the action bound to `pressed`. Diff bindings apply, and win, only if `is_in_diff`.
    pub fn find_action(&self, pressed: KeyEvent, is_in_diff: bool) -> Option<Action> {
        let is_pressed = |name: &String| {
            parse_key(name).is_some_and(|key| {
                key.code == pressed.code && key.modifiers == pressed.modifiers - KeyModifiers::SHIFT
            })
        };
        let candidates = self.bindings().filter(|binding| {
            binding.keys.iter().any(is_pressed)
                && (is_in_diff || binding.scope != ActionScope::Diff)
        });
        candidates
            .min_by_key(|binding| binding.scope != ActionScope::Diff)
            .map(|binding| binding.action)
    }
}

/// Parses a key name such as `x`, `ctrl-x` or `enter`. Returns `None` if it is invalid.
pub fn parse_key(name: &str) -> Option<KeyEvent> {
    let key: KeyEvent = crokey::parse(&substitute_placeholder_char(name)).ok()?.into();
    let code = parse_literal_char(name).map_or(key.code, KeyCode::Char);
    Some(KeyEvent::new(code, key.modifiers - KeyModifiers::SHIFT))
}

/// Returns the literal character that `name` ends in, if any. crokey ignores case and supports
/// only ASCII, but `R` and `é` are distinct keys here.
fn parse_literal_char(name: &str) -> Option<char> {
    let last = name.chars().next_back()?;
    let modifiers = name.strip_suffix(last)?;
    (modifiers.is_empty() || modifiers.ends_with('-')).then_some(last)
}

fn substitute_placeholder_char(name: &str) -> String {
    match parse_literal_char(name) {
        Some(character) => format!("{}x", &name[..name.len() - character.len_utf8()]),
        None => name.to_owned(),
    }
}

/// Renders the default bindings as the Markdown tables of the documentation.
#[cfg(test)]
pub fn render_key_reference() -> String {
    let keymap = Keymap::default();
    let format_row = |binding: &KeyBinding| {
        format!("| `{}` | {} | `{}` |\n", binding.keys.join("` `"), binding.help, binding.name)
    };
    let format_table = |(scope, title): (ActionScope, &str)| {
        let rows: String =
            keymap.bindings().filter(|binding| binding.scope == scope).map(format_row).collect();
        format!("### {title}\n\n| Keys | Does | Name |\n|---|---|---|\n{rows}")
    };
    ActionScope::ALL.map(format_table).join("\n")
}
