//! The BMAD format: story states in `sprint-status.yaml`, and criteria in one file per story.

use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::plan::document::schema_inference::get_property;
use crate::plan::document::value::{
    DocumentValue, PropertyNode, find_unquoted_span, get_scalar_text,
};
use crate::plan::document::yaml::parse_yaml_document;
use crate::plan::feature::FeatureState;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::markdown::blocks::{BlockKind, find_markdown_section, parse_markdown_blocks};
use crate::plan::markdown::checkboxes::CheckboxMarkers;
use crate::plan::task::{ParsedPlan, PlanTask, StateSpan};
use crate::util::paths;

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "bmad",
    tool_name: "BMAD",
    marker_directories: &["_bmad-output", "_bmad", ".bmad"],
    programs: &[],
    agent_instructions: "Tick the tasks in the story's own file as you finish them.",
    removes_finished_tasks: false,
};

const DEFAULT_STATE_WORDS: &[(FeatureState, &str)] = &[
    (FeatureState::Todo, "ready-for-dev"),
    (FeatureState::Active, "in-progress"),
    (FeatureState::Done, "done"),
];

const STATUS_FILE_NAME: &str = "sprint-status.yaml";
const STORIES_DIRECTORY: &str = "stories";

/// The BMAD plan format.
pub struct BmadFormat;

impl PlanFormat for BmadFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        let name = paths::file_name(path);
        if name == STATUS_FILE_NAME || name == "sprint-status.yml" {
            return Some(path.to_owned());
        }

        // A story's name starts with two or more short numbers. A dated note has a 4-digit year.
        let numbers = name.strip_suffix(".md")?.split('-').take_while(|part| is_story_number(part));
        let is_story = numbers.clone().count() >= 2 && numbers.clone().all(|part| part.len() < 4);
        let directory =
            paths::strip_suffix_pattern(path, "stories/*").unwrap_or(paths::parent(path));
        is_story.then(|| paths::join(directory, STATUS_FILE_NAME))
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        const KEY: &str = "development_status";
        let decoded = source.read_decoded(SizeLimit::LIST)?;
        if !decoded.text.contains(KEY) && !decoded.text.trim().is_empty() {
            return Err(ParseError::wrong_format("it has no `development_status`"));
        }

        let root = parse_yaml_document(&decoded.text)?;
        let states =
            root.as_object().and_then(|document| get_property(document, "developmentstatus"));
        let entries =
            states.and_then(DocumentValue::as_object).ok_or_else(ParseError::not_a_list)?;

        let files = StoryFiles::from_source(source)?;
        let mut tasks = Vec::new();
        let mut story_paths = Vec::new();
        let mut epic = None;
        for entry in &entries.properties {
            let key = entry.name();
            if key.ends_with("retrospective") {
                continue;
            }
            if key.starts_with("epic") {
                epic = Some(key.to_owned());
                continue;
            }

            let mut task = parse_story(entry, source, &decoded.text);
            task.feature.group.clone_from(&epic);
            if let Some(path) = files.find_path(key) {
                add_criteria(
                    &mut task,
                    &source.file_source.read_companion_file(&path)?.unwrap_or_default(),
                    source,
                );
                story_paths.push(path);
            }
            tasks.push(task);
        }

        let mut parsed_plan =
            ParsedPlan::from_tasks(tasks, source.project_directory, DEFAULT_STATE_WORDS)?;
        parsed_plan
            .state_words
            .insert(0, (FeatureState::Todo, DEFAULT_STATE_WORDS[0].1.to_owned()));
        parsed_plan.list.state_files = story_paths;
        parsed_plan.recovered_error = decoded.parse_error.clone();
        Ok(parsed_plan)
    }
}

/// Returns whether `part` is a story number such as `1`, `06`, `6a` or the `e` of `e-01`.
fn is_story_number(part: &str) -> bool {
    !part.is_empty() && part.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').len() <= 1
}

fn parse_story(entry: &PropertyNode, source: &PlanSource, text: &str) -> PlanTask {
    let words =
        entry.name().split(['-', '_']).skip_while(|word| is_story_number(word) || *word == "story");
    let title = words.collect::<Vec<_>>().join(" ");
    let mut task =
        PlanTask::new(entry.name(), if title.is_empty() { entry.name() } else { &title });

    let nested = entry.value.as_object().and_then(|story| get_property(story, "status"));
    let state = nested.unwrap_or(&entry.value);
    task.set_state(get_scalar_text(state).unwrap_or_default(), source.schema_overrides);
    task.state_span = find_unquoted_span(state, text)
        .map(|span| StateSpan { path: source.path().to_owned(), span });
    task
}

/// The directories that may contain stories, each with its sorted entry names.
struct StoryFiles([(String, Vec<String>); 2]);

impl StoryFiles {
    fn from_source(source: &PlanSource) -> Result<Self, ParseError> {
        let directory = paths::parent(source.path());
        let list_entries = |directory: String| {
            source.file_source.list_directory(&directory).map(|names| (directory, names))
        };
        Ok(Self([
            list_entries(directory.to_owned())?,
            list_entries(paths::join(directory, STORIES_DIRECTORY))?,
        ]))
    }

    fn find_path(&self, key: &str) -> Option<String> {
        let name = format!("{key}.md");
        let (directory, _) = self.0.iter().find(|(_, names)| names.binary_search(&name).is_ok())?;
        Some(paths::join(directory, &name))
    }
}

fn add_criteria(task: &mut PlanTask, story: &str, source: &PlanSource) {
    let blocks = parse_markdown_blocks(story);
    let criteria_blocks = find_markdown_section(&blocks, "acceptance criteria");
    task.feature.criteria.steps.extend(criteria_blocks.iter().map(|block| block.to_plain_text()));

    let markers = CheckboxMarkers { tool_markers: &[], schema_overrides: source.schema_overrides };
    let tasks = find_markdown_section(&blocks, "tasks");
    for block in tasks.iter().filter(|block| matches!(block.kind, BlockKind::ListItem { .. })) {
        if let Some(checkbox) = block.parse_checkbox() {
            task.add_subtask(
                checkbox.title(),
                markers.parse_state(checkbox.marker),
                !checkbox.is_optional,
            );
        }
    }
}
