//! The Task Master format: one JSON file with one plan per tag.

use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::plan::document::json::parse_json_document;
use crate::plan::document::schema_inference::{get_property, get_property_texts};
use crate::plan::document::value::{ArrayNode, DocumentValue, ObjectNode, find_unquoted_span};
use crate::plan::feature::FeatureState;
use crate::plan::file_source::FileSource;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::lookup::split_plan_id;
use crate::plan::synonyms::parse_priority;
use crate::plan::task::{ParsedPlan, PlanTask, StateSpan, resolve_task_state};
use crate::util::{paths, text};

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "task-master",
    tool_name: "Task Master",
    marker_directories: &[".taskmaster"],
    programs: &["task-master", "task-master-ai", "tm"],
    agent_instructions: "Finish subtasks with `task-master set-status --id ID.N --status done`, and keep notes \
             with `task-master update-subtask`.",
    removes_finished_tasks: false,
};

const DEFAULT_STATE_WORDS: &[(FeatureState, &str)] = &[
    (FeatureState::Todo, "pending"),
    (FeatureState::Active, "in-progress"),
    (FeatureState::Blocked, "blocked"),
    (FeatureState::Done, "done"),
];

const DEFAULT_TAG: &str = "master";

/// The Task Master plan format.
pub struct TaskMasterFormat;

impl PlanFormat for TaskMasterFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        paths::strip_suffix_pattern(path, "tasks/tasks.json").map(|_| path.to_owned())
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let mut plans = self.parse_all_plans(source)?;
        let (path, requested_tag) = split_plan_id(source.plan_id);
        let tag =
            requested_tag.map_or_else(|| read_current_tag(path, source.file_source), str::to_owned);

        match plans.iter().position(|plan| split_plan_id(&plan.list.plan_id).1 == Some(&tag)) {
            None if requested_tag.is_some() => Err(ParseError::missing_tag(&tag)),
            index => Ok(plans.swap_remove(index.unwrap_or(0))),
        }
    }

    fn parse_all_plans(&self, source: &PlanSource) -> Result<Vec<ParsedPlan>, ParseError> {
        let path = source.path();
        let decoded = source.read_decoded(SizeLimit::LIST)?;
        let (root, syntax_error) = parse_json_document(&decoded.text)?;
        let plans = find_tagged_plans(&root);

        // Older versions have no `.taskmaster` directory, so only a key identifies their file.
        let is_task_master_file = path.contains(FORMAT_INFO.marker_directories[0])
            || decoded.text.contains("\"testStrategy\"");
        if plans.is_empty() || !is_task_master_file {
            return Err(ParseError::not_a_list());
        }

        let mut parsed_plans = Vec::new();
        for (tag, entries) in plans {
            let objects = entries.elements.iter().filter_map(DocumentValue::as_object);
            let tasks = objects.map(|object| parse_task(object, source, &decoded.text)).collect();

            let mut parsed_plan =
                ParsedPlan::from_tasks(tasks, source.project_directory, DEFAULT_STATE_WORDS)?;
            parsed_plan.recovered_error = decoded.parse_error.clone().or(syntax_error.clone());
            parsed_plan.list.plan_id = format!("{path}#{tag}");
            parsed_plan.list.state_files.push(get_tool_file_path(path, "state.json"));
            parsed_plans.push(parsed_plan);
        }
        Ok(parsed_plans)
    }

    fn is_selected_by_tool(&self, plan_id: &str, file_source: &dyn FileSource) -> bool {
        let (path, tag) = split_plan_id(plan_id);
        tag == Some(&read_current_tag(path, file_source))
    }
}

fn get_tool_file_path(tasks_path: &str, name: &str) -> String {
    paths::join(paths::parent(paths::parent(tasks_path)), name)
}

/// Returns the current tag. Like the tool, ignores a state or config file that fails to parse.
fn read_current_tag(path: &str, file_source: &dyn FileSource) -> String {
    let read_setting = |file, pointer| {
        let text = file_source.read_companion_file(&get_tool_file_path(path, file)).ok()??;
        let settings: serde_json::Value = serde_json::from_str(&text).ok()?;
        Some(settings.pointer(pointer)?.as_str()?.to_owned())
    };
    read_setting("state.json", "/currentTag")
        .or_else(|| read_setting("config.json", "/global/defaultTag"))
        .unwrap_or_else(|| DEFAULT_TAG.to_owned())
}

/// Returns the task array of each tag. An untagged file gets [`DEFAULT_TAG`], as in a migration.
fn find_tagged_plans<'a>(root: &'a DocumentValue<'a>) -> Vec<(&'a str, &'a ArrayNode<'a>)> {
    let get_tasks = |container: &'a DocumentValue<'a>| {
        get_property(container.as_object()?, "tasks")?.as_array()
    };
    let tagged = root.as_object().into_iter().flat_map(|document| &document.properties);

    match get_tasks(root) {
        Some(untagged) => vec![(DEFAULT_TAG, untagged)],
        None => tagged.filter_map(|tag| Some((tag.name(), get_tasks(&tag.value)?))).collect(),
    }
}

fn parse_task(object: &ObjectNode, source: &PlanSource, text: &str) -> PlanTask {
    let get_text = |key| get_property_texts(object, key).first().copied().unwrap_or_default();
    let mut task = PlanTask::new(get_text("id"), get_text("title"));
    task.set_state(get_text("status"), source.schema_overrides);

    let span = get_property(object, "status").and_then(|status| find_unquoted_span(status, text));
    task.state_span = span.map(|span| StateSpan { path: source.path().to_owned(), span });

    // The tool appends the agent's notes to the details.
    let (details, notes) =
        get_text("details").split_once("<info added").unwrap_or((get_text("details"), ""));
    let to_lines = |texts: &[&str]| {
        texts
            .iter()
            .map(|line| text::collapse_whitespace(line))
            .filter(|line| !line.is_empty())
            .collect()
    };
    let feature = &mut task.feature;
    feature.criteria.description = to_lines(&[get_text("description"), details]);
    feature.criteria.steps = to_lines(
        &[get_property_texts(object, "acceptancecriteria"), get_property_texts(object, "steps")]
            .concat(),
    );
    feature.criteria.verification = to_lines(
        &["teststrategy", "verify", "verification"]
            .map(|key| get_property_texts(object, key))
            .concat(),
    );
    feature.notes = to_lines(&[notes.split_once('>').map_or("", |(_, note)| note)]);
    feature.priority = parse_priority(get_text("priority"));

    // `3.1` is a subtask of task 3.
    let parent_ids = get_property_texts(object, "dependencies")
        .into_iter()
        .filter_map(|id| id.split('.').next());
    feature.dependencies =
        parent_ids.filter(|id| *id != get_text("id")).map(str::to_owned).collect();

    let subtasks = get_property(object, "subtasks").and_then(DocumentValue::as_array);
    for subtask in
        subtasks.iter().flat_map(|array| &array.elements).filter_map(DocumentValue::as_object)
    {
        let get_text = |key| get_property_texts(subtask, key).first().copied().unwrap_or_default();
        let step = text::collapse_whitespace(&format!(
            "{}.{} {}",
            task.feature.id,
            get_text("id"),
            get_text("title")
        ));
        task.add_subtask(
            step,
            resolve_task_state(get_text("status"), source.schema_overrides),
            true,
        );
    }
    task
}
