//! Deserializes user-written TOML files, reporting errors with their key and line.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::text;
use crate::error::ParseError;

/// The current format version of config, preference and theme files.
pub const TOML_FORMAT_VERSION: i64 = 1;

/// The `format = 1` key. A file with another version is rejected rather than partly parsed.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct FormatVersion;

impl TryFrom<toml::Value> for FormatVersion {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_integer() {
            Some(TOML_FORMAT_VERSION) => Ok(Self),
            _ => {
                Err(format!("is not {TOML_FORMAT_VERSION}: upgrade countersign to read this file"))
            }
        }
    }
}

/// Parses `source`. `keys` lists the valid dotted keys, to suggest one that is in the wrong table.
pub fn parse_toml<T: DeserializeOwned>(source: &str, keys: &[&str]) -> Result<T, ParseError> {
    let build_error = |message: String, error: &toml::de::Error| {
        ParseError::at_offset(message, source, error.span().map_or(0, |span| span.start))
    };

    let document =
        toml::Deserializer::parse(source).map_err(|error| match error.message().trim() {
            reason if reason.contains("recurs") => {
                build_error("nested deeper than the limit of 80 levels".into(), &error)
            }
            reason => build_error(format!("not valid TOML: {reason}"), &error),
        })?;

    serde_path_to_error::deserialize(document).map_err(|error| {
        let key = error.path().to_string();
        let reason = error.inner().message().trim();
        let message =
            suggest_closest_key(&key, reason, keys).unwrap_or_else(|| format!("`{key}` {reason}"));
        build_error(message, error.inner())
    })
}

/// Replaces serde's list of expected fields in `reason` with a suggestion of the closest key.
fn suggest_closest_key(key: &str, reason: &str, keys: &[&str]) -> Option<String> {
    let mut quoted = reason.strip_prefix("unknown field ")?.split('`').skip(1).step_by(2);
    let unknown = quoted.next()?;
    let nearest = text::find_closest_match(unknown, quoted)?;

    let Some(table) = key.strip_suffix(unknown) else {
        return Some(format!(
            "`{key}` has the unknown key `{unknown}`; the nearest is `{nearest}`"
        ));
    };
    let misplaced = keys.iter().find(|known| known.rsplit('.').next() == Some(unknown));
    let nearest =
        misplaced.map_or_else(|| format!("{table}{nearest}"), |known| (*known).to_owned());
    Some(format!("unknown key `{key}`; the nearest is `{nearest}`"))
}
