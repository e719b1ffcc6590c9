//! The GSD format: a roadmap of phases, each with success criteria and one line per plan.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::error::ParseError;
use crate::plan::feature::FeatureState;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::markdown::blocks::{
    BlockKind, MarkdownBlock, get_blocks_under_heading, parse_markdown_blocks,
};
use crate::plan::markdown::checkboxes::{
    CheckboxMarkers, build_checklist_plan, read_checklist_text,
};
use crate::plan::markdown::line::{extract_dependency_clause, parse_leading_id, strip_markdown};
use crate::plan::task::{ParsedPlan, PlanTask, StateSpan, attach_citations};
use crate::util::{paths, text};

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "gsd",
    tool_name: "GSD",
    marker_directories: &[".planning"],
    programs: &["gsd-tools", "gsd-sdk"],
    agent_instructions: "GSD itself goes by each plan's SUMMARY.md, so write that before you verify the plan.",
    removes_finished_tasks: true,
};

const TABLE_STATE_WORDS: &[(FeatureState, &str)] = &[
    (FeatureState::Todo, "Not started"),
    (FeatureState::Active, "In progress"),
    (FeatureState::Done, "Complete"),
];

#[derive(Default)]
struct RoadmapPhase {
    name: String,
    criteria: Vec<Arc<str>>,
    /// The numbers of the phases that this one depends on.
    dependencies: Vec<String>,
}

/// Phases keyed by number, without leading zeros.
type PhasesByNumber = BTreeMap<String, RoadmapPhase>;

/// The GSD plan format.
pub struct GsdFormat;

impl PlanFormat for GsdFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        let find_plan_project = || {
            paths::strip_suffix_pattern(path, ".planning/phases/*/*")
                .filter(|_| path.ends_with("-PLAN.md"))
        };
        let project =
            paths::strip_suffix_pattern(path, ".planning/ROADMAP.md").or_else(find_plan_project)?;
        Some(paths::join(project, ".planning/ROADMAP.md"))
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let file = read_checklist_text(source)?;
        let blocks = parse_markdown_blocks(&file.text);
        let markers =
            CheckboxMarkers { tool_markers: &[], schema_overrides: source.schema_overrides };
        let phases = parse_phases(&blocks);

        // If no phase has plans yet, the phases themselves are the tasks.
        let mut tasks = parse_checkbox_tasks(&blocks, &markers, source, parse_plan_line);
        let mut default_words = &[][..];
        let mut unplanned = Vec::new();
        if tasks.is_empty() {
            tasks = parse_checkbox_tasks(&blocks, &markers, source, parse_phase_line);
        } else {
            unplanned = find_unplanned_phases(
                &parse_checkbox_tasks(&blocks, &markers, source, parse_phase_line),
                &tasks,
            );
            add_plan_steps(&mut tasks, source)?;
        }
        if tasks.is_empty() {
            tasks = parse_table_tasks(&blocks, source);
            default_words = TABLE_STATE_WORDS;
        }
        if tasks.is_empty() {
            tasks = parse_heading_tasks(&blocks, source);
        }

        add_phase_dependencies(&mut tasks, &phases);
        let find_phase = |task: &PlanTask| phases.get(&get_phase_number(&task.feature.id));
        attach_citations(&mut tasks, |task| {
            find_phase(task).map_or_else(Vec::new, |phase| phase.criteria.clone())
        })?;

        let mut parsed_plan = build_checklist_plan(tasks, source, &file, default_words)?;
        let list = &mut parsed_plan.list;
        list.state_files.push(paths::join(paths::parent(source.path()), "STATE.md"));
        if !unplanned.is_empty() {
            let numbers = text::join_truncated(unplanned, 6);
            list.warnings
                .push(format!("open phases with no plans yet, and not counted: {numbers}"));
        }
        Ok(parsed_plan)
    }
}

/// Returns the phase number of `id`, such as `2.1` for `02.1-03`.
fn get_phase_number(id: &str) -> String {
    id.split('-').next().unwrap_or(id).trim_start_matches('0').to_owned()
}

/// Parses the id and title from `01-02-PLAN.md — Title` or `01-02: Title`.
fn parse_plan_line(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start_matches(['[', '`']).trim_start_matches("Plan ");
    let end = line.find(|c: char| !c.is_ascii_digit() && !".-".contains(c)).unwrap_or(line.len());
    let id = line[..end].trim_end_matches(['-', '.']);
    let (phase, plan) = id.split_once('-')?;

    let title = line[end..].split_once([' ', ':']).map_or("", |(_, title)| title);
    let is_plan = (1..=5).contains(&phase.len())
        && phase.parse::<u16>().ok() < Some(1000)
        && !plan.is_empty();
    is_plan.then(|| (id, title.trim_start_matches(['-', '—', '–', ':', ' '])))
}

/// Parses the number and name from `Phase 2.1: Name`.
fn parse_phase_line(line: &str) -> Option<(&str, &str)> {
    let leading_id = parse_leading_id(
        line.trim_start_matches(|c: char| !c.is_ascii()).trim().strip_prefix("Phase ")?,
    )?;
    Some((leading_id.id, leading_id.rest))
}

fn parse_checkbox_tasks(
    blocks: &[MarkdownBlock],
    markers: &CheckboxMarkers,
    source: &PlanSource,
    split_line: fn(&str) -> Option<(&str, &str)>,
) -> Vec<PlanTask> {
    let parse_task = |block: &MarkdownBlock| {
        let checkbox = block.parse_checkbox()?;
        let line = checkbox.title();
        let (id, title) = split_line(&line)?;
        Some(markers.build_task(&checkbox, id, if title.is_empty() { id } else { title }, source))
    };
    blocks.iter().filter_map(parse_task).collect()
}

fn find_unplanned_phases(phases: &[PlanTask], plans: &[PlanTask]) -> Vec<String> {
    let planned: HashSet<String> =
        plans.iter().map(|plan| get_phase_number(&plan.feature.id)).collect();
    let open = phases.iter().filter(|phase| !phase.feature.state.is_closed());
    open.map(|phase| get_phase_number(&phase.feature.id))
        .filter(|number| !planned.contains(number))
        .collect()
}

/// Parses the rows of the first table that has "Phase" and "Status" columns.
fn parse_table_tasks(blocks: &[MarkdownBlock], source: &PlanSource) -> Vec<PlanTask> {
    let is_cell = |block: &MarkdownBlock| matches!(block.kind, BlockKind::TableCell { .. });
    let parse_table = |table: &[MarkdownBlock]| {
        let mut rows = table.chunk_by(|_, next| next.kind != BlockKind::TableCell { column: 0 });
        let header =
            rows.next().filter(|header| is_cell(&header[0]) && header[0].text.contains("Phase"))?;
        let status = header.iter().position(|cell| cell.text.contains("Status"))?;
        Some(rows.filter_map(|row| parse_table_row(row, row.get(status)?, source)).collect())
    };
    blocks
        .chunk_by(|left, right| is_cell(left) == is_cell(right))
        .find_map(parse_table)
        .unwrap_or_default()
}

fn parse_table_row(
    row: &[MarkdownBlock],
    status: &MarkdownBlock,
    source: &PlanSource,
) -> Option<PlanTask> {
    let first_cell = row[0].to_plain_text();
    let leading_id = parse_leading_id(first_cell.trim_start_matches("Phase "))?;
    let name = if leading_id.rest.is_empty() {
        row.get(1)?.to_plain_text()
    } else {
        leading_id.rest.to_owned()
    };

    Some(apply_status_text(PlanTask::new(leading_id.id, &name), status.text, status.start, source))
}

/// Builds a task from each phase heading that has a status line below it.
fn parse_heading_tasks(blocks: &[MarkdownBlock], source: &PlanSource) -> Vec<PlanTask> {
    (0..blocks.len()).filter_map(|index| parse_heading_task(blocks, index, source)).collect()
}

fn parse_heading_task(
    blocks: &[MarkdownBlock],
    index: usize,
    source: &PlanSource,
) -> Option<PlanTask> {
    let name = blocks[index].is_heading().then(|| blocks[index].to_plain_text())?;
    let (number, title) = parse_phase_line(&name)?;

    let is_status =
        |block: &&MarkdownBlock| block.text.trim_start_matches('*').starts_with("Status");
    let status = get_blocks_under_heading(blocks, index).iter().find(is_status)?;
    let (label, status_text) = status.text.lines().next()?.split_once(':')?;
    let start = status.start + label.len() + 1;
    Some(apply_status_text(PlanTask::new(number, title), status_text, start, source))
}

/// Sets the state of `task` from `status_text`, which begins at byte offset `start`.
/// The state word may have a symbol before it and a date after it.
fn apply_status_text(
    mut task: PlanTask,
    status_text: &str,
    start: usize,
    source: &PlanSource,
) -> PlanTask {
    let from_word = status_text.trim_start_matches(|c: char| !c.is_alphabetic());
    let word = from_word.trim_end_matches(|c: char| !c.is_alphabetic());
    let start = start + status_text.len() - from_word.len();

    task.set_state(word, source.schema_overrides);
    task.state_span =
        Some(StateSpan { path: source.path().to_owned(), span: start..start + word.len() });
    task
}

fn parse_phases(blocks: &[MarkdownBlock]) -> PhasesByNumber {
    let mut phases = PhasesByNumber::new();
    for index in (0..blocks.len()).filter(|&index| blocks[index].is_heading()) {
        let name = blocks[index].to_plain_text();
        let Some((number, _)) = parse_phase_line(&name) else { continue };
        let mut phase = RoadmapPhase { name: name.clone(), ..RoadmapPhase::default() };

        let mut in_criteria = false;
        for block in get_blocks_under_heading(blocks, index)
            .iter()
            .filter(|block| block.parse_checkbox().is_none())
        {
            let mut lines = block.text.lines().map(strip_markdown);
            if in_criteria && matches!(block.kind, BlockKind::ListItem { .. }) {
                phase.criteria.extend(lines.next().map(Arc::from));
            }
            // Markdown parses a label on the line after a list item as a continuation of that item.
            for line in lines {
                let label =
                    line.split(':').next().filter(|label| label.len() < line.len()).unwrap_or("");
                in_criteria =
                    label.starts_with("Success Criteria") || in_criteria && label.is_empty();
                if label.eq_ignore_ascii_case("depends on") {
                    phase.dependencies = parse_phase_dependencies(&line);
                }
            }
        }
        phases.insert(get_phase_number(number), phase);
    }
    phases
}

fn parse_phase_dependencies(line: &str) -> Vec<String> {
    let clause = extract_dependency_clause(line).unwrap_or_default();
    let numbers = clause.split([' ', ',', ':']).filter(|word| word.parse::<f32>().is_ok());
    numbers.take(20).map(get_phase_number).collect()
}

/// Makes each plan depend on the last plan of every phase that its phase depends on.
fn add_phase_dependencies(tasks: &mut [PlanTask], phases: &PhasesByNumber) {
    let ids =
        tasks.iter().map(|task| (get_phase_number(&task.feature.id), task.feature.id.clone()));
    let last_plan_by_phase: BTreeMap<String, String> = ids.collect();

    for PlanTask { feature, .. } in tasks {
        let Some(phase) = phases.get(&get_phase_number(&feature.id)) else { continue };
        feature.group = Some(phase.name.clone());
        feature.dependencies = phase
            .dependencies
            .iter()
            .filter_map(|number| last_plan_by_phase.get(number))
            .cloned()
            .collect();
    }
}

/// Sets the steps of each plan to the task names in its `PLAN.md` file.
fn add_plan_steps(tasks: &mut [PlanTask], source: &PlanSource) -> Result<(), ParseError> {
    let phases_directory = paths::join(paths::parent(source.path()), "phases");
    let directories: BTreeMap<String, String> = source
        .file_source
        .list_directory(&phases_directory)?
        .into_iter()
        .map(|name| (get_phase_number(&name), name))
        .collect();

    for PlanTask { feature, .. } in tasks {
        let Some(directory) = directories.get(&get_phase_number(&feature.id)) else { continue };
        let plan = source.file_source.read_companion_file(&format!(
            "{phases_directory}/{directory}/{}-PLAN.md",
            feature.id
        ))?;

        let names = plan.iter().flat_map(|plan| plan.split("<name>").skip(1));
        let names =
            names.filter_map(|rest| Some(text::collapse_whitespace(rest.split_once("</name>")?.0)));
        feature.criteria.steps = names.collect();
    }
    Ok(())
}
