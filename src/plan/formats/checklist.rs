//! The checklist format: any Markdown file with checkboxes that the user selects as the plan.

use crate::error::ParseError;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::markdown::blocks::parse_markdown_blocks;
use crate::plan::markdown::checkboxes::{
    CheckboxMarkers, build_checklist_plan, extract_tasks, parse_checklist_items,
    read_checklist_text,
};
use crate::plan::task::ParsedPlan;

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "checklist",
    tool_name: "a checklist",
    agent_instructions: "Tick a task's indented boxes as you finish them.",
    ..PlanFormatInfo::JSON
};

/// The generic Markdown checklist plan format.
pub struct ChecklistFormat;

impl PlanFormat for ChecklistFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    /// Returns `None`: most files with checkboxes are not plans, so none is discovered.
    fn find_plan_path(&self, _path: &str) -> Option<String> {
        None
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let file = read_checklist_text(source)?;
        let blocks = parse_markdown_blocks(&file.text);
        let markers =
            CheckboxMarkers { tool_markers: &[], schema_overrides: source.schema_overrides };
        let tasks = extract_tasks(parse_checklist_items(&blocks, &markers, source, true)?);
        build_checklist_plan(tasks, source, &file, &[])
    }
}
