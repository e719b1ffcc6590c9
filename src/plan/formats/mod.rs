//! The registry of plan formats. Each has one module here and one entry in [`PLAN_FORMATS`].

mod backlog;
mod beads;
mod bmad;
mod checklist;
mod gsd;
pub mod json;
mod kiro;
mod openspec;
mod ralph;
mod spec_kit;
mod task_master;
mod yaml;

use self::backlog::BacklogFormat;
use self::beads::BeadsFormat;
use self::bmad::BmadFormat;
use self::checklist::ChecklistFormat;
use self::gsd::GsdFormat;
use self::json::JsonFormat;
use self::kiro::KiroFormat;
use self::openspec::OpenSpecFormat;
use self::ralph::RalphFormat;
use self::spec_kit::SpecKitFormat;
use self::task_master::TaskMasterFormat;
use self::yaml::YamlFormat;
use super::file_source::FileSource;
use super::format::{PlanFormat, PlanFormatInfo};
use super::lookup::split_plan_id;
use crate::util::words::contains_any_word;
use crate::util::{paths, text};

/// The JSON feature list format, which is also the fallback.
pub(super) const JSON_FORMAT: &dyn PlanFormat = &JsonFormat;

/// The formats in order of precedence: the first that matches a file is used.
const PLAN_FORMATS: &[&dyn PlanFormat] = &[
    JSON_FORMAT,
    &KiroFormat,
    &OpenSpecFormat,
    &SpecKitFormat,
    &TaskMasterFormat,
    &BacklogFormat,
    &BeadsFormat,
    &GsdFormat,
    &RalphFormat,
    &YamlFormat,
    &BmadFormat,
];

/// Returns the metadata of every discoverable format.
pub fn list_plan_formats() -> impl Iterator<Item = &'static PlanFormatInfo> {
    PLAN_FORMATS.iter().map(|format| format.info())
}

/// Returns whether any plan format uses the extension of `path`.
pub fn has_plan_extension(path: &str) -> bool {
    let extensions = ["json", "jsonc", "jsonl", "md", "markdown", "txt", "yaml", "yml"];
    extensions.iter().any(|extension| paths::extension(path).eq_ignore_ascii_case(extension))
}

/// Returns the path of the plan that the file `path` belongs to, judging by its name only.
pub fn find_plan_path(path: &str) -> Option<String> {
    PLAN_FORMATS.iter().find_map(|format| format.find_plan_path(path))
}

/// Returns whether `path` is named like a plan or like one of a plan's files.
pub fn may_belong_to_plan(path: &str) -> bool {
    find_plan_path(path).is_some()
}

fn find_format_by_name(path: &str) -> Option<&'static dyn PlanFormat> {
    PLAN_FORMATS
        .iter()
        .copied()
        .find(|format| format.find_plan_path(path).is_some_and(|plan| plan == path))
}

/// Returns whether the file or directory `path` is named like a plan.
pub fn is_plan_path(path: &str) -> bool {
    find_format_by_name(path).is_some()
}

/// Selects the format by name, or by extension for a user-specified plan at an arbitrary path.
pub(super) fn select_plan_format(path: &str) -> &'static dyn PlanFormat {
    let find_archived_format = || find_format_by_name(&get_unarchived_path(path)?);
    find_archived_format().or_else(|| find_format_by_name(path)).unwrap_or_else(|| {
        match paths::extension(path).to_lowercase().as_str() {
            "md" | "markdown" | "txt" => &ChecklistFormat,
            "yaml" | "yml" => &YamlFormat,
            "jsonl" => &BeadsFormat,
            "" if paths::file_name(path) == "tasks" => &BacklogFormat,
            _ => JSON_FORMAT,
        }
    })
}

/// Returns the metadata of the format that `path` is parsed with.
pub fn get_format_info(path: &str) -> &'static PlanFormatInfo {
    select_plan_format(path).info()
}

/// Returns the path that an archived file had before, without any date prefix added to it.
pub fn get_unarchived_path(path: &str) -> Option<String> {
    let mut parts: Vec<&str> = path.split('/').collect();
    let is_archive = |part: &&str| {
        let word = part.trim_matches(['_', '.']).to_lowercase();
        ["archive", "archives", "archived", "completed", "done"].contains(&word.as_str())
    };

    let index = parts[..parts.len() - 1].iter().rposition(is_archive)?;
    parts.remove(index);
    let is_date = |prefix: &str| prefix.chars().all(|c| c.is_ascii_digit() || c == '-');
    if let Some((_, name)) = parts[index].split_at_checked(11).filter(|(prefix, _)| is_date(prefix))
    {
        parts[index] = name;
    }
    Some(parts.join("/"))
}

/// Returns whether the plan's tool has selected `plan_id` as the current plan.
pub fn is_selected_by_tool(plan_id: &str, file_source: &dyn FileSource) -> bool {
    select_plan_format(split_plan_id(plan_id).0).is_selected_by_tool(plan_id, file_source)
}

/// Returns whether `command` may modify a plan or change which plan is current.
pub fn mentions_plan_tool(command: &str) -> bool {
    let list_directories = || list_plan_formats().flat_map(|format| format.marker_directories);
    let list_programs = || list_plan_formats().flat_map(|format| format.programs);

    list_directories().any(|directory| command.contains(directory))
        || list_programs().any(|program| text::contains_word(command, program))
        || contains_any_word(command, "countersign checkout switch tasks")
}
