//! The interface that each plan format implements, and its static metadata.

use std::ops::Range;

use super::feature::FeatureState;
use super::file_source::FileSource;
use super::lookup::split_plan_id;
use super::task::{ParsedPlan, StateSpan};
use crate::config::settings::ListSchemaOverrides;
use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::fs::decode::{DecodedText, decode_bytes};
use crate::quality::metrics::CleanupTask;
use crate::util::{paths, text};

/// Identifies a plan and the files and settings that it is parsed with.
pub struct PlanSource<'a> {
    pub plan_id: &'a str,
    /// The working directory of the plan's commands.
    pub project_directory: &'a str,
    pub schema_overrides: &'a ListSchemaOverrides,
    pub file_source: &'a dyn FileSource,
}

impl PlanSource<'_> {
    /// Returns the path part of the plan id.
    pub(super) fn path(&self) -> &str {
        split_plan_id(self.plan_id).0
    }

    /// Reads and decodes the plan's file. Fails if it is missing or exceeds `limit`.
    pub(super) fn read_decoded(&self, limit: SizeLimit) -> Result<DecodedText, ParseError> {
        decode_plan_file(
            &self.file_source.read_file(self.path(), limit)?.ok_or_else(ParseError::not_found)?,
        )
    }
}

/// Decodes a plan's file. An encoding error is a warning, unless the text has NUL characters: no
/// task would be recognized in it.
pub(super) fn decode_plan_file(bytes: &[u8]) -> Result<DecodedText, ParseError> {
    let mut decoded = decode_bytes(bytes);
    if let Some(error) = &mut decoded.parse_error {
        error.message += ", and a stamp on its non-ASCII criteria holds again";
        if decoded.text.contains('\0') {
            return Err(error.clone());
        }
    }
    Ok(decoded)
}

/// A request to set the feature at `index` to `target_state`.
pub struct StateChangeRequest<'a> {
    pub index: usize,
    pub target_state: FeatureState,
    /// Evidence for `done`, the reason for `blocked`. Written only where a JSON list has a field
    /// for it.
    pub reason: Option<&'a str>,
}

/// A byte range and its replacement text.
pub type TextSplice = (Range<usize>, String);

/// The edit that changes one feature's state.
#[derive(Default)]
pub struct PlanEdit {
    /// The path of a file and the non-overlapping splices to apply to it.
    pub splices: Option<(String, Vec<TextSplice>)>,
    /// The plan cannot represent the state, so the local store must record it.
    pub needs_local_state: bool,
    /// A sentence that describes any remaining step for the agent.
    pub follow_up: Option<String>,
}

/// Recognizes, parses and edits the plans of one format.
pub trait PlanFormat: Sync {
    fn info(&self) -> &'static PlanFormatInfo;

    /// Returns the path of the plan that the file `path` belongs to, judging by its name only.
    fn find_plan_path(&self, path: &str) -> Option<String>;

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError>;

    fn build_edit(
        &self,
        _source: &PlanSource,
        parsed_plan: &ParsedPlan,
        change: &StateChangeRequest,
    ) -> Result<PlanEdit, ParseError> {
        build_state_edit(parsed_plan, change)
    }

    /// Returns the splice that appends `task`, or `None` if unsupported. The default adds a
    /// checklist item to a Markdown plan.
    fn build_task_insertion(
        &self,
        source: &PlanSource,
        id: &str,
        task: &CleanupTask,
    ) -> Result<Option<TextSplice>, ParseError> {
        if paths::extension(source.path()) != "md" {
            return Ok(None);
        }

        let text = source.read_decoded(SizeLimit::SOURCE)?.text;
        let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut separator =
            if text.ends_with('\n') { String::new() } else { line_ending.to_owned() };
        // The last section may hold finished work or notes, so add a dedicated heading.
        if text
            .lines()
            .rfind(|line| line.starts_with("##"))
            .is_some_and(|heading| heading != "## Cleanup")
        {
            separator += &format!("{line_ending}## Cleanup{line_ending}{line_ending}");
        }
        let [line, detail] = [&format!("{id} {}", task.title), &task.description]
            .map(|part| text::collapse_whitespace(part));
        Ok(Some((
            text.len()..text.len(),
            format!("{separator}- [ ] {line}{line_ending}  - {detail}{line_ending}"),
        )))
    }

    /// Parses every plan at the path of `source`. One file may contain several.
    fn parse_all_plans(&self, source: &PlanSource) -> Result<Vec<ParsedPlan>, ParseError> {
        Ok(vec![self.parse_plan(source)?])
    }

    /// Returns whether the plan's tool has selected this plan as the current one.
    fn is_selected_by_tool(&self, _plan_id: &str, _file_source: &dyn FileSource) -> bool {
        false
    }
}

/// Builds an edit that changes only the state marker. A state without a marker is written as todo.
pub fn build_state_edit(
    parsed_plan: &ParsedPlan,
    &StateChangeRequest { index, target_state, .. }: &StateChangeRequest,
) -> Result<PlanEdit, ParseError> {
    let find_state_word = |state| {
        parsed_plan
            .state_words
            .iter()
            .find(|(word_state, _)| *word_state == state)
            .map(|(_, word)| word)
    };
    let feature = &parsed_plan.list.features[index];
    let needs_local_state = find_state_word(target_state).is_none();
    if needs_local_state && feature.state == FeatureState::Todo {
        return Ok(PlanEdit { needs_local_state, ..PlanEdit::default() });
    }

    let word = find_state_word(target_state).or(find_state_word(FeatureState::Todo));
    let Some((StateSpan { path, span }, word)) = parsed_plan.state_spans[index].clone().zip(word)
    else {
        return Err(ParseError::new(format!("{} has no mark that could be set", feature.id)));
    };
    Ok(PlanEdit {
        splices: Some((path, vec![(span, word.clone())])),
        needs_local_state,
        follow_up: None,
    })
}

/// Static metadata about a plan format.
#[derive(Debug, PartialEq)]
pub struct PlanFormatInfo {
    /// The format's name in `status --json`.
    pub name: &'static str,
    /// The tool's official name.
    pub tool_name: &'static str,
    /// Directories that indicate that a project uses the tool, even without a plan.
    pub marker_directories: &'static [&'static str],
    /// The tool's programs, which change a plan without naming its file.
    pub programs: &'static [&'static str],
    /// Instructions for the agent on maintaining the plan, in the tool's terminology.
    pub agent_instructions: &'static str,
    /// The tool routinely removes finished tasks from the plan.
    pub removes_finished_tasks: bool,
}

impl PlanFormatInfo {
    /// The metadata of the JSON feature list format.
    pub const JSON: Self = Self {
        name: "json",
        tool_name: "a feature list",
        marker_directories: &[],
        programs: &[],
        agent_instructions: "",
        removes_finished_tasks: false,
    };

    /// Returns whether this is the JSON format, the only one that requires a progress log.
    pub fn is_json(&self) -> bool {
        self.name == Self::JSON.name
    }
}

impl Default for &PlanFormatInfo {
    fn default() -> Self {
        &PlanFormatInfo::JSON
    }
}
