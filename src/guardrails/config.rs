//! Parses and formats the `[[guardrails]]` config tables.

use std::collections::HashSet;

use serde::{Deserialize, Deserializer, de};
use toml::Value;

use super::rule::{Guardrail, GuardrailDraft, GuardrailRule, MAX_GUARDRAILS, PathSet};
use crate::config::values::{CheckStepList, GitignorePatterns, NonEmptyString};
use crate::util::pattern::LazyRegex;

const MAX_NAME_CHARS: usize = 80;

/// The validated guardrails of a config, with unique names.
#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<ValidatedGuardrail>")]
pub struct GuardrailList(pub Vec<Guardrail>);

impl TryFrom<Vec<ValidatedGuardrail>> for GuardrailList {
    type Error = String;

    fn try_from(guardrails: Vec<ValidatedGuardrail>) -> Result<Self, String> {
        if guardrails.len() > MAX_GUARDRAILS {
            return Err(format!("has more than the limit of {MAX_GUARDRAILS}; join some with `|`"));
        }

        let mut names = HashSet::new();
        match guardrails.iter().find(|ValidatedGuardrail(guardrail)| !names.insert(&guardrail.name))
        {
            Some(ValidatedGuardrail(duplicate)) => {
                Err(format!("has two named `{}`; rename one", duplicate.name))
            }
            None => Ok(Self(
                guardrails.into_iter().map(|ValidatedGuardrail(guardrail)| guardrail).collect(),
            )),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GuardrailTable {
    name: Option<NonEmptyString>,
    forbid: Option<RegexValue>,
    command: Option<RegexValue>,
    run: Option<CheckStepList>,
    #[serde(default)]
    paths: GitignorePatterns,
    #[serde(default)]
    why: String,
    #[serde(default)]
    fix: String,
}

struct ValidatedGuardrail(Guardrail);

/// Implemented by hand: with `try_from`, every error would have the first guardrail's line.
impl<'de> Deserialize<'de> for ValidatedGuardrail {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(GuardrailVisitor)
    }
}

struct GuardrailVisitor;

impl<'de> de::Visitor<'de> for GuardrailVisitor {
    type Value = ValidatedGuardrail;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a table under [[guardrails]]")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<ValidatedGuardrail, A::Error> {
        let table = GuardrailTable::deserialize(de::value::MapAccessDeserializer::new(map))?;
        table.try_into().map_err(de::Error::custom)
    }
}

impl TryFrom<GuardrailTable> for ValidatedGuardrail {
    type Error = &'static str;

    fn try_from(table: GuardrailTable) -> Result<Self, Self::Error> {
        let NonEmptyString(name) = table.name.ok_or("needs a `name`")?;
        if name.chars().count() > MAX_NAME_CHARS {
            return Err("has a `name` longer than the limit of 80 characters");
        }

        let rule = match (table.forbid, table.command, table.run.as_ref().map(|steps| &steps.0[..]))
        {
            (Some(RegexValue(pattern)), None, None) => GuardrailRule::Forbid(pattern),
            (None, Some(RegexValue(pattern)), None) => GuardrailRule::Command(pattern),
            (None, None, Some([step])) => GuardrailRule::Run(Box::new(step.clone())),
            (None, None, Some(_)) => return Err("needs one command in `run`"),
            _ => return Err("needs exactly one of `forbid`, `command` and `run`"),
        };

        let why = table.why.trim().to_owned();
        let fix = table.fix.trim().to_owned();
        Ok(Self(Guardrail { name, rule, paths: PathSet::new(table.paths.0), why, fix }))
    }
}

/// A regex. Unlike other strings it is not trimmed, because trailing spaces are significant.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct RegexValue(LazyRegex);

impl TryFrom<Value> for RegexValue {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let source = value.as_str().ok_or("needs a regex in single quotes")?;
        if source.contains('\u{8}') {
            return Err(
                r"has `\b` in double quotes, which is a backspace; use single quotes".into()
            );
        }

        LazyRegex::new(source).map(Self)
    }
}

/// Formats `draft` as a `[[guardrails]]` table.
pub fn format_guardrail_toml(draft: &GuardrailDraft) -> String {
    let format_line = |key: &str, value: toml_edit::Value| format!("{key} = {value}\n");
    let mut text = "[[guardrails]]\n".to_owned();

    text += &format_line("name", draft.name.trim().into());
    text += &format_line(draft.kind.into_str(), draft.value.as_str().into());
    if !draft.paths.is_empty() {
        text += &format_line("paths", draft.paths.iter().collect());
    }
    for (key, value) in [("why", draft.why.trim()), ("fix", draft.fix.trim())] {
        text.extend((!value.is_empty()).then(|| format_line(key, value.into())));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_config;

    #[test]
    fn draft_round_trips_through_toml() {
        let value = r#"execute\(f['"] "#.to_owned();
        let draft = GuardrailDraft { name: "sql".into(), value, ..GuardrailDraft::default() };
        let config = parse_config(format_guardrail_toml(&draft).as_bytes()).unwrap();

        assert_eq!(config.guardrails[0].rule.as_config_entry(), ("forbid", &*draft.value));
    }

    #[test]
    fn validation_error_has_message_and_line() {
        let first = "[[guardrails]]\nname = 'a'\nforbid = 'x'\n[[guardrails]]\n";
        for (rest, expected_message, line) in [
            ("name = 'b'\nforbid = 'f('", "unclosed group", 6),
            ("name = 'b'\ncommand = '(\\w{100}){100}'", "too large", 6),
            ("name = 'b'\nforbid = \"\\beval\"", "single quotes", 6),
            ("name = 'b'\nforbids = 'x'", "the nearest is", 6),
            ("name = 'b'\nforbid = 'x'\nrun = 'true'", "exactly one", 4),
            ("forbid = 'x'", "needs a `name`", 4),
            ("name = 'a'\nforbid = 'y'", "two named `a`", 1),
        ] {
            let parse_error = parse_config(format!("{first}{rest}").as_bytes()).unwrap_err();
            assert!(parse_error.message.contains(expected_message), "{parse_error}");
            assert_eq!(parse_error.line, Some(line), "{parse_error}");
        }
    }
}
