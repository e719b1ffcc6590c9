//! Parses `cockpit.toml` and the user's themes. An invalid file is reported with its line number,
//! and the defaults are used instead.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::keymap::{Keymap, parse_key};
use crate::error::{Error, ParseError, Result};
use crate::tui::environment::ColorSupport;
use crate::tui::io::preferences::{PREFERENCES_FILE, read_preferences_file};
use crate::tui::style::theme::{BUILT_IN_THEMES, Theme};
use crate::util::paths::UserDirs;
use crate::util::text;
use crate::util::toml_file::{FormatVersion, parse_toml};

/// The user's TUI preferences, merged with the defaults.
#[derive(Clone, Debug)]
pub struct Preferences {
    pub themes: Vec<Theme>,
    pub theme_index: usize,
    pub keymap: Keymap,
    pub is_ascii_only: bool,
    pub is_mouse_enabled: bool,
    pub is_bell_enabled: bool,
    pub should_notify: bool,
    pub notify_command: Option<String>,
    pub should_set_title: bool,
    /// How long the key stays unlocked after a stamp.
    pub unlock_minutes: u64,
}

/// The schema of `cockpit.toml`. An omitted key keeps its default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PreferencesFile {
    #[serde(rename = "format")]
    _format: Option<FormatVersion>,
    theme: Option<Spanned<String>>,
    #[serde(default)]
    keys: BTreeMap<Spanned<String>, KeyNames>,
    ascii: Option<bool>,
    mouse: Option<bool>,
    bell: Option<bool>,
    notify: Option<bool>,
    notify_command: Option<String>,
    title: Option<bool>,
    unlock_minutes: Option<u16>,
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct KeyNames(Vec<String>);

impl TryFrom<toml::Value> for KeyNames {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let parse_name = |value: &toml::Value| {
            Some(value.as_str().filter(|name| parse_key(name).is_some())?.to_owned())
        };
        let names: Option<Vec<String>> = values.iter().map(parse_name).collect();
        names.map(Self).ok_or("needs keys such as \"x\", \"ctrl-x\" or \"enter\"")
    }
}

/// Loads only `notify_command`, for the `watch` subcommand.
pub fn load_notify_command(dirs: &UserDirs) -> Result<Option<String>> {
    let file: PreferencesFile =
        parse_toml(&read_preferences_file(dirs)?, &[]).map_err(|problem| {
            Error::input(
                format!("{PREFERENCES_FILE}, {problem}"),
                "Mend it: until then notify_command is not known.",
            )
        })?;
    Ok(file.notify_command.filter(|command| !command.trim().is_empty()))
}

impl Preferences {
    /// Parses `source` and `user_themes`. Returns the preferences and a message per invalid file.
    pub fn parse(
        source: &str,
        user_themes: &[(String, String)],
        color_support: ColorSupport,
    ) -> (Self, Vec<String>) {
        let mut problems = Vec::new();
        let mut themes: Vec<Theme> = Vec::new();

        for (name, text) in BUILT_IN_THEMES
            .iter()
            .copied()
            .chain(user_themes.iter().map(|(name, text)| (name.as_str(), text.as_str())))
        {
            let existing_index = themes.iter().position(|theme| theme.name == name);
            let base = themes.get(existing_index.unwrap_or(0)).cloned().unwrap_or_default();
            let theme = base.with_overrides(name, text, color_support).unwrap_or_else(|problem| {
                problems.push(format!("themes/{name}.toml, {problem}"));
                base.with_overrides(name, "", color_support).unwrap_or_default()
            });

            match existing_index {
                Some(index) => themes[index] = theme,
                None => themes.push(theme),
            }
        }

        let defaults = Self {
            themes,
            theme_index: 0,
            keymap: Keymap::default(),
            is_ascii_only: false,
            is_mouse_enabled: true,
            is_bell_enabled: true,
            should_notify: true,
            notify_command: None,
            should_set_title: true,
            unlock_minutes: 5,
        };

        let preferences = defaults.clone().with_overrides(source).unwrap_or_else(|problem| {
            problems.push(format!("{PREFERENCES_FILE}, {problem}"));
            defaults
        });
        (preferences, problems)
    }

    fn with_overrides(mut self, source: &str) -> Result<Self, ParseError> {
        let file: PreferencesFile = parse_toml(source, &[])?;
        let create_error = |message: String, token: &Spanned<String>| {
            ParseError::at_offset(message, source, token.span().start)
        };

        if let Some(name) = &file.theme {
            let index = self.themes.iter().position(|theme| theme.name == *name.get_ref());
            self.theme_index = index.ok_or_else(|| {
                create_error("`theme` needs a theme's name; T lists them".into(), name)
            })?;
        }

        // Applied in file order, since a later binding takes its keys from an earlier one.
        let mut bindings: Vec<_> = file.keys.into_iter().collect();
        bindings.sort_by_key(|(name, _)| name.span().start);

        for (name, KeyNames(keys)) in bindings {
            if self.keymap.rebind(name.get_ref(), keys).is_none() {
                let closest_name = text::find_closest_match(
                    name.get_ref(),
                    self.keymap.bindings().map(|binding| binding.name.as_str()),
                );

                return Err(create_error(
                    format!(
                        "unknown action `{name}`; the nearest is `{}`",
                        closest_name.unwrap_or_default()
                    ),
                    &name,
                ));
            }
        }

        Ok(Self {
            is_ascii_only: file.ascii.unwrap_or(self.is_ascii_only),
            is_mouse_enabled: file.mouse.unwrap_or(self.is_mouse_enabled),
            is_bell_enabled: file.bell.unwrap_or(self.is_bell_enabled),
            should_notify: file.notify.unwrap_or(self.should_notify),
            notify_command: file.notify_command.filter(|command| !command.trim().is_empty()),
            should_set_title: file.title.unwrap_or(self.should_set_title),
            unlock_minutes: file.unlock_minutes.map_or(self.unlock_minutes, u64::from),
            ..self
        })
    }
}
