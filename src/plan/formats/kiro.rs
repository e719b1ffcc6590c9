//! The Kiro format: numbered tasks that cite numbered requirements in `requirements.md`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::ParseError;
use crate::plan::feature::FeatureState;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::markdown::blocks::{BlockKind, parse_markdown_blocks};
use crate::plan::markdown::checkboxes::{
    CheckboxMarkers, build_checklist_plan, extract_tasks, parse_checklist_items,
    read_checklist_text,
};
use crate::plan::task::{ParsedPlan, PlanTask, attach_citations};
use crate::util::paths;

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "kiro",
    tool_name: "Kiro",
    marker_directories: &[".kiro/specs"],
    agent_instructions: "Tick a task's subtasks in tasks.md as you finish them. Those marked `*` are optional.",
    ..PlanFormatInfo::JSON
};

const CHECKBOX_MARKERS: &[(FeatureState, &str)] =
    &[(FeatureState::Active, "-"), (FeatureState::Todo, "~")];

/// Requirement texts keyed by `(requirement number, criterion number)`.
type RequirementsByNumber = BTreeMap<(u32, u32), Arc<str>>;

/// The Kiro plan format.
pub struct KiroFormat;

impl PlanFormat for KiroFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        let is_plan_file = ["tasks.md", "requirements.md"].contains(&paths::file_name(path));
        let directory = paths::parent(path);
        let is_spec = || directory.split_once(".kiro/specs/").is_some();
        (is_plan_file && is_spec()).then(|| paths::join(directory, "tasks.md"))
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let file = read_checklist_text(source)?;
        let blocks = parse_markdown_blocks(&file.text);
        let markers = CheckboxMarkers {
            tool_markers: CHECKBOX_MARKERS,
            schema_overrides: source.schema_overrides,
        };
        let mut tasks = extract_tasks(parse_checklist_items(&blocks, &markers, source, true)?);

        let spec_path = paths::join(paths::parent(source.path()), "requirements.md");
        let requirements = parse_requirements(
            &source.file_source.read_companion_file(&spec_path)?.unwrap_or_default(),
        );
        attach_citations(&mut tasks, |task| find_cited_requirements(task, &requirements))?;

        // A citation line stays in the criteria, but as a requirement rather than a step.
        for criteria in tasks.iter_mut().map(|task| &mut task.feature.criteria) {
            let citations = criteria.steps.extract_if(.., |step| parse_citation(step).is_some());
            criteria
                .cited_requirements
                .splice(..0, citations.map(|step| step.trim_matches('_').into()));
        }
        build_checklist_plan(tasks, source, &file, &CHECKBOX_MARKERS[..1])
    }
}

/// Parses the list items under each numbered heading, such as "Requirement 2".
fn parse_requirements(spec: &str) -> RequirementsByNumber {
    let mut requirements = RequirementsByNumber::new();
    let mut current = None;
    for block in parse_markdown_blocks(spec) {
        let parse_number = || {
            block.text.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
        };
        match (block.kind, &mut current) {
            (BlockKind::Heading { level: 2 | 3 }, _) => {
                current = parse_number().map(|number| (number, 0))
            }
            (BlockKind::ListItem { .. }, Some((requirement, criterion))) if block.depth == 1 => {
                *criterion += 1;
                let line = format!("{requirement}.{criterion} {}", block.to_plain_text());
                requirements.insert((*requirement, *criterion), line.into());
            }
            _ => {}
        }
    }
    requirements
}

/// Returns the numbers in a line such as `_Requirements: 1.2, 3_`, in any language.
fn parse_citation(line: &str) -> Option<&str> {
    let (label, numbers) = line.trim_end_matches('_').rsplit_once([':', '：'])?;
    let numbers = numbers.trim().trim_start_matches("Requirements ");
    let is_label = line.starts_with('_') || ["Requirements", "Validates"].contains(&label);
    (is_label && numbers.starts_with(|c: char| c.is_ascii_digit())).then_some(numbers)
}

fn find_cited_requirements(task: &PlanTask, requirements: &RequirementsByNumber) -> Vec<Arc<str>> {
    let parse_key = |number: &str, default_criterion: u32| {
        let (requirement, criterion) = number.split_once('.').unwrap_or((number, ""));
        Some((requirement.parse::<u32>().ok()?, criterion.parse().unwrap_or(default_criterion)))
    };
    let parse_range = |numbers: &str| {
        let (first, last) = numbers.split_once(['-', '–']).unwrap_or((numbers, numbers));
        Some(parse_key(first, 0)?..=parse_key(last, u32::MAX)?).filter(|range| !range.is_empty())
    };

    let citations = task.feature.criteria.lines().filter_map(|(_, line)| parse_citation(line));
    let ranges =
        citations.flat_map(|numbers| numbers.split([',', ' ', '、'])).filter_map(parse_range);
    let cited: BTreeMap<_, _> =
        ranges.take(500).flat_map(|range| requirements.range(range)).collect();
    cited.into_values().cloned().collect()
}
