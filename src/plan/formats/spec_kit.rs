//! The spec-kit format: one directory per feature, whose tasks cite the user stories in its spec.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::error::ParseError;
use crate::plan::feature::FeatureState;
use crate::plan::file_source::FileSource;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::markdown::blocks::{BlockKind, MarkdownBlock, parse_markdown_blocks};
use crate::plan::markdown::checkboxes::{
    CheckboxMarkers, ChecklistItem, build_checklist_plan, extract_tasks, parse_checklist_items,
    read_checklist_text,
};
use crate::plan::markdown::line::{extract_dependency_clause, parse_leading_id};
use crate::plan::task::{ParsedPlan, PlanTask, attach_citations};
use crate::util::paths;
use crate::util::words::contains_any_word;

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "spec-kit",
    tool_name: "spec-kit",
    marker_directories: &[".specify"],
    agent_instructions: "A task's criteria include its user story in spec.md.",
    ..PlanFormatInfo::JSON
};

/// The spec-kit plan format.
pub struct SpecKitFormat;

impl PlanFormat for SpecKitFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        paths::strip_suffix_pattern(path, "specs/*/tasks.md")
            .or(paths::strip_suffix_pattern(path, "specs/*/spec.md"))?;
        Some(paths::join(paths::parent(path), "tasks.md"))
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let file = read_checklist_text(source)?;
        let blocks = parse_markdown_blocks(&file.text);
        let markers =
            CheckboxMarkers { tool_markers: &[], schema_overrides: source.schema_overrides };
        if blocks.iter().any(|block| block.is_heading() && block.text.contains("[FEATURE NAME]")) {
            return Err(ParseError::wrong_format("it is still the template"));
        }

        let mut items = parse_checklist_items(&blocks, &markers, source, true)?;
        remove_validation_items(&mut items);
        add_dependencies(&mut items);

        let spec_path = paths::join(paths::parent(source.path()), "spec.md");
        let mut spec = SpecRequirements::parse(
            &source.file_source.read_companion_file(&spec_path)?.unwrap_or_default(),
        );
        spec.add_independent_tests(&blocks);
        for ChecklistItem { task, blocks, .. } in &mut items {
            task.feature.criteria.cited_requirements = vec![blocks[0].to_plain_text().into()];
        }

        let mut tasks = extract_tasks(items);
        attach_citations(&mut tasks, |task| spec.find_cited(task))?;
        build_checklist_plan(tasks, source, &file, &[(FeatureState::Done, "X")])
    }

    fn is_selected_by_tool(&self, plan_id: &str, file_source: &dyn FileSource) -> bool {
        let plan_directory = paths::file_name(paths::parent(plan_id));
        read_selected_directory(plan_id, file_source).is_some_and(|selected| {
            paths::file_name(selected.trim_end_matches('/')) == plan_directory
        })
    }
}

/// Reads `feature_directory` from `.specify/feature.json` in the project of `plan_id`.
fn read_selected_directory(plan_id: &str, file_source: &dyn FileSource) -> Option<String> {
    let specs_parent = paths::strip_suffix_pattern(plan_id, "specs/*/tasks.md")?;
    let project = paths::strip_suffix_pattern(specs_parent, ".specify").unwrap_or(specs_parent);
    let json =
        file_source.read_companion_file(&paths::join(project, ".specify/feature.json")).ok()??;
    let settings: serde_json::Value = serde_json::from_str(&json).ok()?;
    Some(settings["feature_directory"].as_str()?.replace('\\', "/"))
}

/// Removes the items of validation sections without numbered tasks, if the plan numbers its tasks.
fn remove_validation_items(items: &mut Vec<ChecklistItem>) {
    const VALIDATION_WORDS: &str = "checklist validation criteria definition gates checkpoint";
    let numbered = items.iter().filter(|item| !item.task.feature.id.is_empty());
    let task_headings: HashSet<Option<usize>> = numbered.map(|item| item.heading_index).collect();

    items.retain(|ChecklistItem { task, heading_index, .. }| {
        let is_validation = task
            .feature
            .group
            .as_ref()
            .is_some_and(|group| contains_any_word(group, VALIDATION_WORDS));
        task_headings.is_empty() || task_headings.contains(heading_index) || !is_validation
    });
}

/// Parses each task's dependencies from clauses such as "depends on T003, T007–T010".
fn add_dependencies(items: &mut [ChecklistItem]) {
    const MAX_DEPENDENCY_COUNT: usize = 100;
    let ids: Vec<String> = items.iter().map(|item| item.task.feature.id.clone()).collect();
    let index_by_id: HashMap<&str, usize> =
        ids.iter().enumerate().map(|(index, id)| (&**id, index)).collect();

    let find_index = |word: &str| index_by_id.get(word).copied().filter(|_| !word.is_empty());
    let parse_range = |word: &str| {
        let split_range = || word.split_once('–').or_else(|| Some(word.split_at(word.find("-T")?)));
        let (first, last) = split_range().unwrap_or((word, word));
        Some(find_index(first)?..=find_index(last.trim_start_matches('-'))?)
    };

    for (task_index, ChecklistItem { task, blocks, .. }) in items.iter_mut().enumerate() {
        let clauses =
            blocks.iter().filter_map(|block| extract_dependency_clause(&block.to_plain_text()));
        let clauses = clauses.collect::<Vec<_>>().join(" ");
        let words = clauses.split(|c: char| !c.is_alphanumeric() && !"-–".contains(c));

        let dependency_indices: BTreeSet<usize> =
            words.filter_map(parse_range).flatten().take(MAX_DEPENDENCY_COUNT).collect();
        task.feature.dependencies = dependency_indices
            .into_iter()
            .filter(|&index| index != task_index)
            .map(|index| ids[index].clone())
            .collect();
    }
}

/// The requirements that a task can cite, keyed by a name such as `US1` or `FR-003`.
#[derive(Default)]
struct SpecRequirements(BTreeMap<String, Vec<Arc<str>>>);

impl SpecRequirements {
    fn parse(text: &str) -> Self {
        let mut spec = Self::default();
        for (story, block) in label_blocks_by_story(&parse_markdown_blocks(text)) {
            let line = block.to_plain_text();
            let requirement_id = parse_leading_id(&line)
                .filter(|leading_id| leading_id.prefix.ends_with('-'))
                .map(|leading_id| leading_id.id);
            if let (BlockKind::ListItem { .. }, Some(name)) =
                (block.kind, story.as_deref().or(requirement_id))
            {
                spec.0.entry(name.to_owned()).or_default().push(line.as_str().into());
            }
        }
        spec
    }

    fn add_independent_tests(&mut self, tasks: &[MarkdownBlock]) {
        for (story, block) in label_blocks_by_story(tasks) {
            if let Some(story) = story.filter(|_| block.text.contains("Independent Test")) {
                self.0.entry(story).or_default().insert(0, block.to_plain_text().into());
            }
        }
    }

    /// Returns the requirements that `task` cites. Its `cited_requirements` must hold its full
    /// line, which includes the tags that were stripped from the title.
    fn find_cited(&self, task: &PlanTask) -> Vec<Arc<str>> {
        let words = task
            .feature
            .criteria
            .lines()
            .flat_map(|(_, line)| line.split(|c: char| !c.is_alphanumeric() && c != '-'));
        let cited: BTreeMap<_, _> = words.filter_map(|word| self.0.get_key_value(word)).collect();
        cited.into_values().flatten().cloned().collect()
    }
}

/// Pairs each block with the name of the user story whose heading it is under.
fn label_blocks_by_story<'a, 't>(
    blocks: &'a [MarkdownBlock<'t>],
) -> impl Iterator<Item = (Option<String>, &'a MarkdownBlock<'t>)> {
    let mut current: Option<(usize, String)> = None;
    blocks.iter().map(move |block| {
        if let BlockKind::Heading { level } = block.kind {
            let after = block.text.split_once("User Story ").map(|(_, after)| after);
            let number =
                after.and_then(|suffix| suffix.split(|c: char| !c.is_ascii_digit()).next());
            current.take_if(|(story_level, _)| level <= *story_level);
            current = current.take().or(number.map(|number| (level, format!("US{number}"))));
        }
        (current.as_ref().map(|(_, story)| story.clone()), block)
    })
}
