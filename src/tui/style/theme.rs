//! Themes, which map style roles to styles. A user's theme overrides the built-in theme of the same
//! name, or else the default theme.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use strum::VariantArray;
use toml::Spanned;

use crate::error::ParseError;
use crate::evaluator::evaluation::CriterionVerdict;
use crate::syntax::outline::HighlightKind;
use crate::tui::environment::ColorSupport;
use crate::util::text;
use crate::util::toml_file::{FormatVersion, parse_toml};
use crate::workflow::conditions::condition::ConditionState;

/// The semantic role of a piece of text, which a theme maps to a style.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum StyleRole {
    Text,
    Strong,
    Dim,
    Accent,
    Code,
    Border,
    Pass,
    Fail,
    Warn,
    Unknown,
    Selection,
    Alarm,
    Added,
    Removed,
    AddedWord,
    RemovedWord,
    Keyword,
    String,
    Number,
    Comment,
    Type,
    Function,
}

impl StyleRole {
    /// Returns the role whose style is used if a theme does not define this one.
    fn fallback_role(self) -> Self {
        match self {
            Self::Keyword => Self::Unknown,
            Self::String | Self::Number => Self::Warn,
            Self::Comment => Self::Dim,
            Self::Type | Self::Function => Self::Code,
            role => role,
        }
    }
}

impl From<HighlightKind> for StyleRole {
    fn from(kind: HighlightKind) -> Self {
        match kind {
            HighlightKind::Keyword => Self::Keyword,
            HighlightKind::String => Self::String,
            HighlightKind::Number => Self::Number,
            HighlightKind::Comment => Self::Comment,
            HighlightKind::Type => Self::Type,
            HighlightKind::Function => Self::Function,
        }
    }
}

/// An evaluator's verdict never uses the colour of a passing check.
impl From<CriterionVerdict> for StyleRole {
    fn from(verdict: CriterionVerdict) -> Self {
        match verdict {
            CriterionVerdict::Met => Self::Dim,
            CriterionVerdict::Unsure => Self::Unknown,
            CriterionVerdict::Unmet => Self::Warn,
        }
    }
}

impl From<ConditionState> for StyleRole {
    fn from(state: ConditionState) -> Self {
        match state {
            ConditionState::Pass => Self::Pass,
            ConditionState::Fail | ConditionState::Error => Self::Fail,
            ConditionState::Warn | ConditionState::Stale => Self::Warn,
            ConditionState::Running => Self::Accent,
            ConditionState::Unknown => Self::Unknown,
            ConditionState::Waived => Self::Dim,
        }
    }
}

/// The name and TOML source of each built-in theme. The first is the default.
pub const BUILT_IN_THEMES: &[(&str, &str)] = &[
    ("terminal", include_str!("../../../themes/terminal.toml")),
    ("dark", include_str!("../../../themes/dark.toml")),
    ("light", include_str!("../../../themes/light.toml")),
    ("high-contrast", include_str!("../../../themes/high-contrast.toml")),
    ("colour-blind", include_str!("../../../themes/colour-blind.toml")),
    ("catppuccin", include_str!("../../../themes/catppuccin.toml")),
    ("gruvbox", include_str!("../../../themes/gruvbox.toml")),
    ("nord", include_str!("../../../themes/nord.toml")),
    ("solarized-light", include_str!("../../../themes/solarized-light.toml")),
];

/// A named mapping from style roles to styles.
#[derive(Clone, Debug, Default)]
pub struct Theme {
    pub name: String,
    styles: BTreeMap<StyleRole, Style>,
}

impl Theme {
    /// Returns the style of `role`, or else that of its fallback role.
    pub fn style(&self, role: StyleRole) -> Style {
        self.styles
            .get(&role)
            .or(self.styles.get(&role.fallback_role()))
            .copied()
            .unwrap_or_default()
    }

    /// Applies the theme `source` on top of this one, skipping styles that exceed `color_support`.
    pub fn with_overrides(
        &self,
        name: &str,
        source: &str,
        color_support: ColorSupport,
    ) -> Result<Self, ParseError> {
        let entries: BTreeMap<Spanned<String>, Spanned<toml::Value>> = parse_toml(source, &[])?;

        let mut theme = Self { name: name.to_owned(), styles: self.styles.clone() };
        for (key, value) in entries {
            let create_error = |reason: &str| {
                ParseError::at_offset(format!("`{key}` {reason}"), source, value.span().start)
            };
            if key.get_ref() == "format" {
                FormatVersion::try_from(value.get_ref().clone())
                    .map_err(|reason| create_error(&reason))?;
                continue;
            }

            let role: StyleRole = key
                .get_ref()
                .parse()
                .map_err(|_| create_error(&format_unknown_role(key.get_ref())))?;
            let style = value.get_ref().as_str().and_then(parse_style);
            let style = style
                .ok_or_else(|| create_error("needs a style such as \"red on #202020 bold\""))?;
            theme
                .styles
                .extend(adapt_style_to_terminal(style, color_support).map(|style| (role, style)));
        }

        Ok(theme)
    }
}

fn format_unknown_role(name: &str) -> String {
    let closest_name =
        text::find_closest_match(name, StyleRole::VARIANTS.iter().map(StyleRole::into_str));
    format!("is an unknown role; the nearest is `{}`", closest_name.unwrap_or_default())
}

fn parse_style(text: &str) -> Option<Style> {
    let mut style = Style::new();
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => style.add_modifier(modifier),
            None if word == "on" => style.bg(words.next()?.parse().ok()?),
            None => style.fg(word.parse().ok()?),
        };
    }

    Some(style)
}

fn adapt_style_to_terminal(style: Style, color_support: ColorSupport) -> Option<Style> {
    let needs_extended_colors = [style.fg, style.bg]
        .iter()
        .any(|color| matches!(color, Some(Color::Rgb(..) | Color::Indexed(_))));

    match color_support {
        ColorSupport::None | ColorSupport::Ansi16 if needs_extended_colors => None,
        ColorSupport::None => Some(Style { fg: None, bg: None, ..style }),
        ColorSupport::Ansi256 => Some(Style {
            fg: style.fg.map(convert_to_ansi256),
            bg: style.bg.map(convert_to_ansi256),
            ..style
        }),
        ColorSupport::Ansi16 | ColorSupport::TrueColor => Some(style),
    }
}

/// Returns the nearest entry of the 256-colour cube and grey ramp to an RGB `color`.
fn convert_to_ansi256(color: Color) -> Color {
    let Color::Rgb(red, green, blue) = color else { return color };

    let compute_distance = |index: &u8| {
        get_ansi256_rgb(*index)
            .iter()
            .zip([red, green, blue])
            .map(|(actual, requested)| u32::from(actual.abs_diff(requested)).pow(2))
            .sum::<u32>()
    };
    Color::Indexed((16..=255).min_by_key(compute_distance).unwrap_or(16))
}

/// Returns the RGB components of the palette entry `index`, which must be at least 16.
fn get_ansi256_rgb(index: u8) -> [u8; 3] {
    let to_intensity = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    if index >= 232 {
        [8 + 10 * (index - 232); 3]
    } else {
        [(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(to_intensity)
    }
}
