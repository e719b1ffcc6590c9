//! The Backlog.md format: a directory with one Markdown file per task.

use std::collections::HashSet;

use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::plan::feature::FeatureState;
use crate::plan::file_source::SharedBytes;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource, decode_plan_file};
use crate::plan::markdown::blocks::{find_markdown_section, parse_markdown_blocks};
use crate::plan::markdown::front_matter::FrontMatter;
use crate::plan::synonyms::{READ_ONLY_STATE_WORDS, normalize_key, parse_priority};
use crate::plan::task::{
    ParsedPlan, PlanTask, StateSpan, check_task_count, finalize_feature, fold_subtasks,
    resolve_task_state, update_title_hashes,
};
use crate::util::paths;

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "backlog-md",
    tool_name: "Backlog.md",
    marker_directories: &["backlog/tasks", ".backlog/tasks"],
    programs: &["backlog"],
    agent_instructions: "`start` and `verify` set a task's status. For all else use `backlog task edit ID`, \
             with `--check-ac N` to tick a criterion and `--append-notes` for what you did.",
    removes_finished_tasks: false,
};

/// The tool's archive directories, which are next to the directory of current tasks.
const ARCHIVE_DIRECTORIES: [&str; 2] = ["completed", "archive/tasks"];
const DEFAULT_STATUSES: [&str; 3] = ["To Do", "In Progress", "Done"];

/// The Backlog.md plan format.
pub struct BacklogFormat;

impl PlanFormat for BacklogFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        let parts = ["tasks", "tasks/*", "completed/*", "archive/tasks/*", "config.yml"];
        let is_backlog_root =
            |directory: &&str| ["backlog", ".backlog"].contains(&paths::file_name(directory));

        let backlog_root = parts
            .iter()
            .filter_map(|part| paths::strip_suffix_pattern(path, part))
            .find(is_backlog_root)?;
        Some(paths::join(backlog_root, "tasks"))
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let backlog_root = paths::parent(source.path());
        let config =
            source.file_source.read_companion_file(&paths::join(backlog_root, "config.yml"))?;
        let statuses = BacklogStatuses::from_config(config.as_deref().unwrap_or_default(), source);

        let mut current_tasks = read_task_directory(source.path(), source, &statuses)?;
        let archives = ARCHIVE_DIRECTORIES.map(|directory| paths::join(backlog_root, directory));
        let mut archived_tasks = Vec::new();
        for directory in &archives {
            archived_tasks.extend(read_task_directory(directory, source, &statuses)?);
        }
        if current_tasks.is_empty() && archived_tasks.is_empty() && config.is_none() {
            return Err(ParseError {
                message: "the folder has no tasks".into(),
                ..ParseError::not_found()
            });
        }

        // The tool reuses the ids of archived tasks.
        let collect_ids = |tasks: &[PlanTask]| -> HashSet<String> {
            tasks.iter().map(|task| task.feature.id.to_lowercase()).collect()
        };
        let current_ids = collect_ids(&current_tasks);
        archived_tasks.retain(|task| !current_ids.contains(&task.feature.id.to_lowercase()));
        let archived_ids = collect_ids(&archived_tasks);
        for task in &mut current_tasks {
            task.feature.dependencies.retain(|id| !archived_ids.contains(&id.to_lowercase()));
        }

        // A finished subtask that was archived is still a step of its parent.
        archived_tasks.retain(|task| task.feature.state == FeatureState::Done);
        current_tasks.append(&mut archived_tasks);
        current_tasks.sort_by_cached_key(|task| extract_id_numbers(&task.feature.id));
        let is_current = |task: &PlanTask| current_ids.contains(&task.feature.id.to_lowercase());

        for task in current_tasks
            .iter_mut()
            .filter(|task| is_current(task) && !task.feature.state.is_closed())
        {
            task.parent_id.take_if(|parent| archived_ids.contains(&parent.to_lowercase()));
        }
        let (current_tasks, archived_tasks): (Vec<_>, Vec<_>) =
            fold_subtasks(current_tasks).into_iter().partition(is_current);

        let mut parsed_plan = ParsedPlan::from_tasks(current_tasks, source.project_directory, &[])?;
        parsed_plan.state_words = statuses.state_words();
        let list = &mut parsed_plan.list;
        list.state_files.extend(archives);
        if !archived_tasks.is_empty() {
            list.archived
                .extend(archived_tasks.into_iter().map(|task| finalize_feature(task.feature, "")));
            update_title_hashes(list);
        }
        Ok(parsed_plan)
    }
}

/// The board's column names and the state that each represents.
struct BacklogStatuses(Vec<(String, FeatureState)>);

impl BacklogStatuses {
    fn from_config(config: &str, source: &PlanSource) -> Self {
        let mut words = FrontMatter::from_yaml(config).get_values("statuses");
        if words.is_empty() {
            words = DEFAULT_STATUSES.map(str::to_owned).to_vec();
        }

        let last_column = words.len() - 1;
        let done_column = words.iter().position(|word| {
            resolve_task_state(word, source.schema_overrides) == FeatureState::Done
        });
        let columns = words.into_iter().enumerate().map(|(column, word)| {
            let state = match resolve_task_state(&word, source.schema_overrides) {
                FeatureState::Unknown if done_column.is_some_and(|index| column > index) => {
                    FeatureState::Unknown
                }
                FeatureState::Unknown if column == last_column => FeatureState::Done,
                FeatureState::Unknown if column == 0 => FeatureState::Todo,
                FeatureState::Unknown => FeatureState::Active,
                known => known,
            };
            (word, state)
        });
        Self(columns.collect())
    }

    /// Returns the writable state words. The tool accepts only its column names.
    fn state_words(&self) -> Vec<(FeatureState, String)> {
        let is_writable =
            |word: &str| !READ_ONLY_STATE_WORDS.contains(&normalize_key(word).as_str());
        let columns = self.0.iter().filter(|(word, _)| is_writable(word));
        columns.map(|(word, state)| (*state, word.clone())).collect()
    }
}

fn read_task_directory(
    directory: &str,
    source: &PlanSource,
    statuses: &BacklogStatuses,
) -> Result<Vec<PlanTask>, ParseError> {
    let mut files = source.file_source.list_directory(directory)?;
    files.retain(|name| name.ends_with(".md") && !name.eq_ignore_ascii_case("readme.md"));
    check_task_count(files.len())?;

    let files: Vec<String> = files.iter().map(|name| paths::join(directory, name)).collect();
    let mut tasks = source.file_source.read_tasks(&files, SizeLimit::CONFIG, parse_task_file);
    for task in tasks.iter_mut().filter(|task| task.error_message.is_none()) {
        let word = std::mem::take(&mut task.state_word);
        task.set_state(&word, source.schema_overrides);
        if let Some((_, state)) =
            statuses.0.iter().find(|column| column.0.eq_ignore_ascii_case(&word))
        {
            task.feature.state = *state;
        }
    }
    Ok(tasks)
}

fn extract_id_numbers(id: &str) -> Vec<u64> {
    id.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

fn parse_task_file(path: &str, bytes: Result<Option<SharedBytes>, ParseError>) -> PlanTask {
    let name = paths::file_name(path);
    let stem = name.trim_end_matches(".md");
    let (id, title) = stem.split_once(" - ").unwrap_or((stem, stem));

    let try_parse = || {
        let decoded = decode_plan_file(&bytes?.ok_or_else(ParseError::not_found)?)?;
        ParseError::reject_empty_or_conflicted(&decoded.text)?;
        let encoding_warning = decoded.parse_error.map(|error| format!("{name}: {error}"));
        Ok(PlanTask { encoding_warning, ..parse_backlog_task(path, &decoded.text, id)? })
    };
    try_parse().unwrap_or_else(|error: ParseError| {
        PlanTask::new_unparsed(id, &title.replace('-', " "), format!("{name} ({})", error.message))
    })
}

/// Parses one task. The caller resolves its state word using the directory's config.
fn parse_backlog_task(path: &str, text: &str, id_in_name: &str) -> Result<PlanTask, ParseError> {
    let front_matter =
        FrontMatter::parse(text).ok_or_else(|| ParseError::new("no front matter"))?;
    let get_value = |key| front_matter.get_values(key).into_iter().next();
    let id = get_value("id").unwrap_or_else(|| id_in_name.to_owned());
    let (status, span) =
        front_matter.get_value_with_span("status").ok_or_else(|| ParseError::new("no status"))?;

    let mut task = PlanTask::new(&id, &get_value("title").unwrap_or_else(|| id.clone()));
    task.state_word = status;
    task.state_span = Some(StateSpan { path: path.to_owned(), span });
    task.parent_id = get_value("parent_task_id");
    task.feature.dependencies = front_matter.get_values("dependencies");
    task.feature.priority = get_value("priority").and_then(|word| parse_priority(&word));

    let blocks = parse_markdown_blocks(text);
    let get_section_lines =
        |heading| find_markdown_section(&blocks, heading).iter().map(|block| block.to_plain_text());
    task.feature.criteria.description = get_section_lines("description").collect();
    task.feature.notes =
        get_section_lines("notes").chain(get_section_lines("final summary")).collect();

    // The tool allows a done task with open criteria, so they count as optional subtasks.
    for block in find_markdown_section(&blocks, "acceptance criteria") {
        let line = block.to_plain_text();
        let numbered = line.strip_prefix('#').and_then(|rest| rest.split_once(' '));
        let step = numbered.map_or(line.as_str(), |(_, step)| step).to_owned();
        match block.parse_checkbox().map(|checkbox| checkbox.is_done()) {
            Some(true) => task.add_subtask(step, FeatureState::Done, false),
            Some(false) => task.add_subtask(step, FeatureState::Todo, false),
            None => task.feature.criteria.steps.push(step),
        }
    }
    Ok(task)
}
