//! Selects a plan's format and parses the plan with it.

use super::feature::FeatureList;
#[cfg(any(test, fuzzing))]
use super::file_source::OverlaySource;
use super::format::{PlanFormat, PlanSource};
use super::formats::json::has_json_extension;
use super::formats::{JSON_FORMAT, get_unarchived_path, is_plan_path, select_plan_format};
use super::lookup::split_plan_id;
use super::task::ParsedPlan;
#[cfg(any(test, fuzzing))]
use crate::config::settings::ListSchemaOverrides;
use crate::error::ParseError;

/// A list and the parse error that it was recovered from, if any.
type RecoveredList = (FeatureList, Option<ParseError>);

/// Parses the plan that `source` identifies.
pub fn parse_plan(source: &PlanSource) -> Result<RecoveredList, ParseError> {
    parse_plan_with_format(source)
        .map(|(_, parsed_plan)| (parsed_plan.list, parsed_plan.recovered_error))
}

/// Parses every plan at the path of `source`.
pub fn parse_all_plans(source: &PlanSource) -> Result<Vec<RecoveredList>, ParseError> {
    let (format, plans) =
        parse_with_json_fallback(source, |format| format.parse_all_plans(source))?;
    let attached =
        plans.into_iter().map(|parsed_plan| attach_source_info(parsed_plan, format, source));
    Ok(attached.map(|parsed_plan| (parsed_plan.list, parsed_plan.recovered_error)).collect())
}

/// Parses the plan that `source` identifies, and also returns the format that parsed it.
pub(super) fn parse_plan_with_format(
    source: &PlanSource,
) -> Result<(&'static dyn PlanFormat, ParsedPlan), ParseError> {
    let (format, parsed_plan) =
        parse_with_json_fallback(source, |format| format.parse_plan(source))?;
    Ok((format, attach_source_info(parsed_plan, format, source)))
}

fn parse_with_json_fallback<T>(
    source: &PlanSource,
    parse: impl Fn(&dyn PlanFormat) -> Result<T, ParseError>,
) -> Result<(&'static dyn PlanFormat, T), ParseError> {
    let path = source.path();
    let is_json_name = has_json_extension(source.path());
    let format = if is_json_name && source.schema_overrides.is_plain_json {
        JSON_FORMAT
    } else {
        select_plan_format(path)
    };

    // A user-specified JSON list may have any file name.
    let may_be_json = |error: &ParseError| {
        !format.info().is_json() && (!is_plan_path(path) || is_json_name && error.is_wrong_format())
    };
    match parse(format) {
        Ok(parsed) => Ok((format, parsed)),
        Err(error) if may_be_json(&error) => {
            Ok((JSON_FORMAT, parse(JSON_FORMAT).map_err(|_| error)?))
        }
        Err(error) => Err(error),
    }
}

fn attach_source_info(
    mut parsed_plan: ParsedPlan,
    format: &dyn PlanFormat,
    source: &PlanSource,
) -> ParsedPlan {
    let list = &mut parsed_plan.list;
    list.format = format.info();
    if list.plan_id.is_empty() {
        list.plan_id = source.plan_id.to_owned();
    }

    if !list.format.is_json() {
        // These plans reuse ids and titles, so the unarchived path is their identity.
        list.branch = Some(get_unarchived_path(&list.plan_id).unwrap_or(list.plan_id.clone()));
        list.state_files.push(split_plan_id(source.plan_id).0.to_owned());
    }
    parsed_plan
}

/// Parses `bytes` as the single-file plan `plan_id`.
#[cfg(any(test, fuzzing))]
pub fn parse_plan_bytes(
    plan_id: &str,
    schema_overrides: &ListSchemaOverrides,
    bytes: &[u8],
) -> Result<RecoveredList, ParseError> {
    let path = split_plan_id(plan_id).0;
    let file_source = &OverlaySource { base: None, path, bytes: bytes.to_vec().into() };
    parse_plan(&PlanSource { plan_id, project_directory: "", schema_overrides, file_source })
}
