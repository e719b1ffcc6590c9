//! The config's value types. Each accepts common alternative spellings, such as `"2"` for `2`.

use serde::Deserialize;
use toml::Value;

use crate::checks::definition::{CheckStep, ReadinessProbe};

const MAX_DURATION_SECONDS: i64 = 7 * 24 * 3600;

/// A trimmed string that is not empty.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct NonEmptyString(pub String);

impl TryFrom<Value> for NonEmptyString {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map(str::trim).filter(|text| !text.is_empty());
        text.map(|text| Self(text.to_owned())).ok_or("needs some text in quotes")
    }
}

/// A boolean, which may be written as a string.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct LenientBool(pub bool);

impl TryFrom<Value> for LenientBool {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let from_string = value.as_str().and_then(|text| text.trim().parse().ok());
        value.as_bool().or(from_string).map(Self).ok_or("needs true or false")
    }
}

/// An integer in `MIN..=MAX`, which may be written as a string.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct BoundedInteger<const MIN: u16, const MAX: u16>(pub u16);

impl<const MIN: u16, const MAX: u16> TryFrom<Value> for BoundedInteger<MIN, MAX> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let from_string = value.as_str().and_then(|text| text.trim().parse().ok());
        match value.as_integer().or(from_string).map(u16::try_from) {
            Some(Ok(number)) if (MIN..=MAX).contains(&number) => Ok(Self(number)),
            _ => Err(format!("needs a whole number from {MIN} to {MAX}")),
        }
    }
}

/// A finite number greater than zero.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct PositiveNumber(pub f64);

impl TryFrom<Value> for PositiveNumber {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let from_string = value.as_str().and_then(|text| text.trim().parse().ok());
        let number =
            value.as_integer().map(|integer| integer as f64).or(value.as_float()).or(from_string);
        let amount = number.filter(|number| number.is_finite() && *number > 0.0);
        amount.map(Self).ok_or("needs a number above 0; leave it out for no limit")
    }
}

/// An enum variant, written as its name.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "Value", bound = "T: strum::VariantArray + ToString + Copy")]
pub struct EnumValue<T>(pub T);

impl<T: strum::VariantArray + ToString + Copy> TryFrom<Value> for EnumValue<T> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let NonEmptyString(word) = value.try_into().map_err(|_| "needs some text in quotes")?;
        let words: Vec<String> = T::VARIANTS.iter().map(T::to_string).collect();
        match words.iter().position(|known| *known == word) {
            Some(index) => Ok(Self(T::VARIANTS[index])),
            None => Err(format!("has `{word}`; use one of {}", words.join(", "))),
        }
    }
}

/// A duration from one second to one week, written as seconds or with a unit such as `"10m"`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct DurationSeconds(pub u64);

impl TryFrom<Value> for DurationSeconds {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value.as_integer().or_else(|| parse_duration_seconds(value.as_str()?.trim())) {
            Some(seconds @ 1..=MAX_DURATION_SECONDS) => Ok(Self(seconds.unsigned_abs())),
            _ => Err("needs a time such as \"90s\" or \"10m\""),
        }
    }
}

fn parse_duration_seconds(text: &str) -> Option<i64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit_seconds = match &text[digits.len()..] {
        "" | "s" => 1,
        "m" | "min" => 60,
        "h" => 3600,
        _ => return None,
    };
    digits.trim().parse::<i64>().ok()?.checked_mul(unit_seconds)
}

/// One or more patterns in `.gitignore` syntax.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct GitignorePatterns(pub Vec<String>);

impl TryFrom<Value> for GitignorePatterns {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let mut patterns = Vec::new();
        for value in coerce_to_array(value) {
            let NonEmptyString(pattern) = NonEmptyString::try_from(value)?;
            ignore::gitignore::GitignoreBuilder::new("")
                .add_line(None, &pattern)
                .map_err(|error| format!("has a bad pattern: {error}"))?;
            patterns.push(pattern);
        }
        Ok(Self(patterns))
    }
}

/// A command, a list of commands, or `false` for an empty list.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct CheckStepList(pub Vec<CheckStep>);

impl TryFrom<Value> for CheckStepList {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Boolean(false) => Ok(Self(Vec::new())),
            Value::Array(steps) if steps.is_empty() => {
                Err("has no command; write false to waive it".into())
            }
            other => coerce_to_array(other)
                .into_iter()
                .map(parse_check_step)
                .collect::<Result<_, _>>()
                .map(Self),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckStepTable {
    run: Option<NonEmptyString>,
    cwd: Option<NonEmptyString>,
    timeout: Option<DurationSeconds>,
    ready: Option<Value>,
    then: Option<CheckStepList>,
    report: Option<NonEmptyString>,
    coverage: Option<NonEmptyString>,
}

fn parse_check_step(value: Value) -> Result<CheckStep, String> {
    if !value.is_table() {
        let command = NonEmptyString::try_from(value)
            .map_err(|_| "needs a command, a list of commands, or false")?;
        return Ok(CheckStep::new(command.0));
    }

    let table = CheckStepTable::deserialize(value).map_err(|error| error.message().to_owned())?;
    let readiness_probe = match table.ready {
        None => None,
        Some(port @ Value::Integer(_)) => {
            Some(ReadinessProbe::Port(BoundedInteger::<1, 65_535>::try_from(port)?.0))
        }
        Some(other) => Some(ReadinessProbe::parse(&NonEmptyString::try_from(other)?.0)),
    };
    let steps_while_up = table.then.unwrap_or_default().0;
    if steps_while_up.iter().any(|step| !step.steps_while_up.is_empty()) {
        return Err("has a `then` inside a `then`; put them in one list".into());
    }

    Ok(CheckStep {
        command: table.run.ok_or("needs `run`")?.0,
        cwd: table.cwd.map_or_else(String::new, |cwd| cwd.0),
        timeout_seconds: table.timeout.map(|timeout| timeout.0),
        readiness_probe,
        steps_while_up,
        report_path: table.report.map(parse_output_path).transpose()?,
        coverage_path: table.coverage.map(parse_output_path).transpose()?,
    })
}

fn parse_output_path(NonEmptyString(path): NonEmptyString) -> Result<String, String> {
    globset::Glob::new(&path).map_err(|error| format!("has a bad pattern: {error}"))?;
    Ok(path.trim_start_matches("./").to_owned())
}

fn coerce_to_array(value: Value) -> Vec<Value> {
    match value {
        Value::Array(values) => values,
        scalar => vec![scalar],
    }
}
