//! Edits a plan's file in its own vocabulary and leaves all unrelated bytes unchanged.

use super::feature::{Feature, FeatureList, FeatureState};
use super::file_source::OverlaySource;
use super::format::{PlanSource, StateChangeRequest, TextSplice};
#[cfg(any(test, fuzzing))]
use super::lookup::split_plan_id;
use super::read::{parse_plan, parse_plan_with_format};
use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::fs::decode::decode_bytes;
use crate::quality::metrics::CleanupTask;

/// The result of changing a feature's state.
pub struct EditOutcome {
    /// The file to write, and its new content.
    pub updated_file: Option<(String, Vec<u8>)>,
    /// The plan cannot represent the state, so the local store must record it.
    pub needs_local_state: bool,
    /// A sentence that describes any remaining step for the agent.
    pub follow_up: Option<String>,
}

/// Computes the file content after `change`, without writing it.
/// Fails if the edit would alter any id, any criteria or another feature's state.
pub fn apply_state_change(
    source: &PlanSource,
    change: &StateChangeRequest,
) -> Result<EditOutcome, ParseError> {
    let (format, parsed_plan) = parse_plan_with_format(source)?;
    if change.index >= parsed_plan.list.features.len() {
        return Err(ParseError::new("the feature is no longer in the list"));
    }

    let edit = format.build_edit(source, &parsed_plan, change)?;
    let mut outcome = EditOutcome {
        updated_file: None,
        needs_local_state: edit.needs_local_state,
        follow_up: edit.follow_up,
    };
    let Some((path, splices)) = edit.splices else { return Ok(outcome) };

    let old_bytes =
        source.file_source.read_file(&path, SizeLimit::LIST)?.ok_or_else(ParseError::not_found)?;
    let new_bytes = apply_splices(&old_bytes, splices)?;

    // A list's schema is inferred from its content, so an edit can change it.
    let file_source = &OverlaySource {
        base: Some(source.file_source),
        path: &path,
        bytes: new_bytes.clone().into(),
    };
    if !is_expected_edit(
        &parsed_plan.list,
        &parse_plan(&PlanSource { file_source, ..*source })?.0,
        change,
    ) {
        return Err(ParseError::new(
            "after this edit the list would read differently; give each feature a state of its own",
        ));
    }

    outcome.updated_file = (new_bytes != *old_bytes).then_some((path, new_bytes));
    Ok(outcome)
}

/// Appends `task` to the plan and returns the task's id and the new file content. Returns `None`
/// if the format does not support insertion, or the result does not parse as that one addition.
pub fn add_plan_task(
    source: &PlanSource,
    task: &CleanupTask,
) -> Result<Option<(String, Vec<u8>)>, ParseError> {
    let (format, parsed_plan) = parse_plan_with_format(source)?;
    let Some(splice) =
        format.build_task_insertion(source, &generate_next_id(&parsed_plan.list), task)?
    else {
        return Ok(None);
    };

    let path = source.path();
    let old =
        source.file_source.read_file(path, SizeLimit::LIST)?.ok_or_else(ParseError::not_found)?;
    let new = apply_splices(&old, vec![splice])?;
    let file_source =
        &OverlaySource { base: Some(source.file_source), path, bytes: new.clone().into() };
    let after = parse_plan(&PlanSource { file_source, ..*source }).ok().map(|(list, _)| list);

    let is_unchanged = |(old, new): (&Feature, &Feature)| {
        (&old.id, &old.digest, old.state) == (&new.id, &new.digest, new.state)
    };
    let added_id = after.as_ref().and_then(|after| {
        match after.features.get(parsed_plan.list.features.len()..)? {
            [new_feature]
                if new_feature.state == FeatureState::Todo
                    && parsed_plan.list.iter().zip(after.iter()).all(is_unchanged) =>
            {
                Some(new_feature.id.clone())
            }
            _ => None,
        }
    });
    Ok(added_id.map(|id| (id, new)))
}

/// Increments the last id's number until it is unused. Returns `""` if tasks have no ids.
fn generate_next_id(list: &FeatureList) -> String {
    let Some(last) =
        list.features.last().filter(|feature| list.has_ids && !feature.has_generated_id)
    else {
        return String::new();
    };
    let stem = last.id.trim_end_matches(|c: char| c.is_ascii_digit());
    let width = last.id.len() - stem.len();
    let last_number = last.id[stem.len()..].parse().unwrap_or(0_u32);

    let width = width.min(20);
    let mut ids = (u64::from(last_number) + 1..).map(|number| format!("{stem}{number:0width$}"));
    ids.find(|id| list.iter().all(|feature| feature.id != *id)).unwrap_or_default()
}

/// Applies `splices` to the text of `bytes`. Fails if `bytes` has an encoding error.
fn apply_splices(bytes: &[u8], mut splices: Vec<TextSplice>) -> Result<Vec<u8>, ParseError> {
    let decoded = decode_bytes(bytes);
    let mut text = decoded.text.clone();

    // Applied from the end, so that the earlier offsets stay valid.
    splices.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    for (range, replacement) in splices {
        if text.get(range.clone()).is_none() {
            return Err(ParseError::new("the file changed during the edit"));
        }
        text.replace_range(range, &replacement);
    }
    decoded.encode(&text)
}

fn is_expected_edit(
    before: &FeatureList,
    after: &FeatureList,
    change: &StateChangeRequest,
) -> bool {
    let is_target_done = change.target_state == FeatureState::Done;
    let is_expected = |(index, (old, new)): (usize, (&Feature, &Feature))| {
        let has_expected_state = match index == change.index {
            true => (new.state == FeatureState::Done) == is_target_done,
            false => old.state == new.state,
        };
        old.id == new.id && old.digest == new.digest && has_expected_state
    };
    before.features.len() == after.features.len()
        && before.iter().zip(after.iter()).enumerate().all(is_expected)
}

/// Applies `change` to the single-file plan in `bytes` and returns the new content.
#[cfg(any(test, fuzzing))]
pub fn apply_state_change_to_file(
    plan_id: &str,
    bytes: &[u8],
    change: &StateChangeRequest,
) -> Result<Vec<u8>, ParseError> {
    let path = split_plan_id(plan_id).0;
    let file_source = &OverlaySource { base: None, path, bytes: bytes.to_vec().into() };
    let source = PlanSource {
        plan_id,
        project_directory: "",
        schema_overrides: &Default::default(),
        file_source,
    };
    Ok(apply_state_change(&source, change)?
        .updated_file
        .map_or_else(|| bytes.to_vec(), |(_, new)| new))
}
