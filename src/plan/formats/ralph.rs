//! The Ralph loop format: a checklist that the agent rewrites as it works.

use crate::error::ParseError;
use crate::plan::feature::FeatureState;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::markdown::blocks::parse_markdown_blocks;
use crate::plan::markdown::checkboxes::{
    CheckboxMarkers, build_checklist_plan, extract_tasks, parse_checklist_items,
    read_checklist_text,
};
use crate::plan::task::{ParsedPlan, PlanTask};
use crate::util::paths;

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "ralph",
    tool_name: "a Ralph loop",
    agent_instructions: "Keep each task's first words as they are, and add what you learned after a dash.",
    removes_finished_tasks: true,
    ..PlanFormatInfo::JSON
};

const PLAN_FILE_NAMES: [&str; 3] = ["implementation_plan.md", "fix_plan.md", "@fix_plan.md"];

/// Phrases that identify the sample tasks that the loop's installer writes to the plan file.
const SAMPLE_TASK_PHRASES: [&str; 3] =
    ["core business logic", "extended feature set", "basic input/output"];

/// The Ralph loop plan format.
pub struct RalphFormat;

impl PlanFormat for RalphFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        let name = paths::file_name(path);
        PLAN_FILE_NAMES
            .iter()
            .any(|known| name.eq_ignore_ascii_case(known))
            .then(|| path.to_owned())
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let file = read_checklist_text(source)?;
        let blocks = parse_markdown_blocks(&file.text);
        let markers =
            CheckboxMarkers { tool_markers: &[], schema_overrides: source.schema_overrides };
        let tasks = extract_tasks(parse_checklist_items(&blocks, &markers, source, false)?);

        if is_sample_plan(&tasks) {
            return Err(ParseError::wrong_format("it holds only the loop's sample tasks"));
        }
        build_checklist_plan(tasks, source, &file, &[])
    }
}

fn is_sample_plan(tasks: &[PlanTask]) -> bool {
    let contains_phrase = |phrase: &&str| {
        tasks.iter().any(|task| task.feature.title().to_lowercase().contains(phrase))
    };
    let started_count =
        tasks.iter().filter(|task| task.feature.state != FeatureState::Todo).count();
    started_count <= 1 && tasks.len() < 15 && SAMPLE_TASK_PHRASES.iter().all(contains_phrase)
}
