//! Lenient JSON parsing: recovers from errors that lose no data, and reports the cause otherwise.

use jsonc_parser::ast::{ObjectProp, ObjectPropName, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::value::{ArrayNode, DocumentValue, ObjectNode, PropertyNode, ScalarNode};
use crate::error::ParseError;

const MAX_NESTING_DEPTH: usize = 128;

/// Parses `text` and returns the value with the syntax error it recovered from, if any.
pub fn parse_json_document(
    text: &str,
) -> Result<(DocumentValue<'_>, Option<ParseError>), ParseError> {
    ParseError::reject_empty_or_conflicted(text)?;

    let build_depth_error = |offset| {
        ParseError::at_offset(
            format!("nested deeper than the limit of {MAX_NESTING_DEPTH} levels"),
            text,
            offset,
        )
    };
    if let Some(offset) = find_excess_nesting(text) {
        return Err(build_depth_error(offset));
    }

    let strict_error = serde_json::from_str::<serde::de::IgnoredAny>(text).err();
    let options =
        ParseOptions { allow_loose_object_property_names: false, ..ParseOptions::default() };

    match parse_to_ast(text, &CollectOptions::default(), &options).map(|parsed| parsed.value) {
        Ok(Some(value)) => match strict_error {
            None => Ok((convert_json_value(value), None)),
            Some(error) if has_structure_in_string(&value) => {
                Err(describe_json_error(text, &error, "not valid JSON"))
            }
            Some(error) => Ok((
                convert_json_value(value),
                Some(describe_json_error(text, &error, "recovered from invalid JSON")),
            )),
        },
        Ok(None) => Err(ParseError::at_offset("the file is empty but for comments", text, 0)),
        // A quote inside a comment can make `find_excess_nesting` miss the depth.
        Err(error) if matches!(error.kind(), ParseErrorKind::NestingDepthExceeded) => {
            Err(build_depth_error(error.range().start))
        }
        Err(error) => {
            let reason = error.kind().to_string();
            let is_at_end = text.get(error.range().end..).is_none_or(|rest| rest.trim().is_empty());
            let is_truncated = strict_error.as_ref().is_some_and(serde_json::Error::is_eof)
                || is_at_end && reason.starts_with("Unterminated");
            Err(match strict_error {
                _ if is_truncated => ParseError::at_offset(
                    "the file is cut off: it ends in the middle of the JSON",
                    text,
                    text.trim_end().len(),
                ),
                Some(strict_error)
                    if !text.contains("//") && strict_error.to_string().starts_with("control") =>
                {
                    describe_json_error(text, &strict_error, "not valid JSON")
                }
                _ => ParseError::at_offset(
                    format!("not valid JSON: {}", reason.to_lowercase()),
                    text,
                    error.range().start,
                ),
            })
        }
    }
}

fn describe_json_error(text: &str, error: &serde_json::Error, prefix: &str) -> ParseError {
    let line_start: usize =
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let offset = (line_start + error.column()).saturating_sub(1);
    let message = error.to_string();
    let cause = match message.split(" at line ").next().unwrap_or_default() {
        _ if text.as_bytes().get(offset) == Some(&b'/') => "a comment",
        cause if cause.starts_with("control") => {
            "a raw line break or control character in a string"
        }
        cause if cause.starts_with("expected `,`") => "a missing comma",
        _ if matches!(text.as_bytes().get(offset), Some(b']' | b'}')) => "a trailing comma",
        cause => cause,
    };
    ParseError::at_offset(format!("{prefix}: {cause}"), text, offset)
}

fn find_excess_nesting(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let mut in_string = false;
    let mut escaped = false;
    text.bytes().position(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_NESTING_DEPTH
    })
}

/// Returns whether a string in `value` appears to contain JSON structure. A missing quote can
/// cause this and still parse, so recovery would silently misread the file.
fn has_structure_in_string(value: &Value) -> bool {
    match value {
        Value::StringLit(text) => {
            text.value.contains('\n') && text.value.trim_end().ends_with(['{', '[', ',', '}', ']'])
                || text
                    .value
                    .rsplit_once('\n')
                    .is_some_and(|(_, last)| !last.is_empty() && last.trim().is_empty())
        }
        Value::Array(array) => array.elements.iter().any(has_structure_in_string),
        Value::Object(object) => object.properties.iter().any(|property| {
            property.name.as_str().contains('\n') || has_structure_in_string(&property.value)
        }),
        _ => false,
    }
}

fn convert_json_value(value: Value<'_>) -> DocumentValue<'_> {
    let span = value.start()..value.end();
    match value {
        Value::NullKeyword(_) => DocumentValue::Null(span),
        Value::StringLit(text) => DocumentValue::Text(ScalarNode { value: text.value, span }),
        Value::NumberLit(number) => {
            DocumentValue::Literal(ScalarNode { value: number.value.into(), span })
        }
        Value::BooleanLit(flag) => DocumentValue::Literal(ScalarNode {
            value: if flag.value { "true" } else { "false" }.into(),
            span,
        }),
        Value::Array(array) => DocumentValue::Array(ArrayNode {
            elements: array.elements.into_iter().map(convert_json_value).collect(),
            span,
        }),
        Value::Object(object) => DocumentValue::Object(ObjectNode {
            properties: object.properties.into_iter().map(convert_json_property).collect(),
            span,
        }),
    }
}

fn convert_json_property(property: ObjectProp<'_>) -> PropertyNode<'_> {
    let span = property.name.start()..property.name.end();
    let name = match property.name {
        ObjectPropName::String(name) => name.value,
        ObjectPropName::Word(name) => name.value.into(),
    };
    PropertyNode {
        key: ScalarNode { value: name, span },
        value: convert_json_value(property.value),
    }
}
