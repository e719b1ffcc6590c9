//! The OpenSpec format: one directory per change, with its tasks and the requirements it adds.

use std::sync::Arc;

use crate::error::ParseError;
use crate::plan::format::{PlanFormat, PlanFormatInfo, PlanSource};
use crate::plan::markdown::blocks::{BlockKind, parse_markdown_blocks};
use crate::plan::markdown::checkboxes::{
    CheckboxMarkers, build_checklist_plan, extract_tasks, parse_checklist_items,
    read_checklist_text,
};
use crate::plan::task::{ParsedPlan, attach_citations};
use crate::util::paths;

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "openspec",
    tool_name: "OpenSpec",
    marker_directories: &["openspec/changes", "openspec/specs"],
    programs: &["openspec"],
    agent_instructions: "The change's specs/ are the criteria of its tasks. Run `openspec archive` only when \
             every task is done.",
    removes_finished_tasks: false,
};

/// The OpenSpec plan format.
pub struct OpenSpecFormat;

impl PlanFormat for OpenSpecFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        let change = paths::strip_suffix_pattern(path, "tasks.md")
            .or(paths::strip_suffix_pattern(path, "specs/*/spec.md"))?;
        paths::strip_suffix_pattern(change, "openspec/changes/*")
            .map(|_| paths::join(change, "tasks.md"))
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let file = read_checklist_text(source)?;
        let blocks = parse_markdown_blocks(&file.text);
        let markers =
            CheckboxMarkers { tool_markers: &[], schema_overrides: source.schema_overrides };
        let mut tasks = extract_tasks(parse_checklist_items(&blocks, &markers, source, true)?);

        // Tasks have no citations, so all of the change's requirements apply to each task.
        let specs_directory = paths::join(paths::parent(source.path()), "specs");
        let mut requirements = Vec::new();
        for capability in source.file_source.list_directory(&specs_directory)? {
            let spec = source
                .file_source
                .read_companion_file(&format!("{specs_directory}/{capability}/spec.md"))?;
            requirements.extend(parse_requirements(&spec.unwrap_or_default()));
        }
        attach_citations(&mut tasks, |_| requirements.clone())?;

        build_checklist_plan(tasks, source, &file, &[])
    }
}

/// Returns one line for each requirement in `spec` and one for each scenario.
fn parse_requirements(spec: &str) -> Vec<Arc<str>> {
    let mut lines = Vec::<String>::new();
    let mut is_in_requirement = false;
    for block in parse_markdown_blocks(spec) {
        match (block.kind, lines.last_mut()) {
            (BlockKind::Heading { level }, _) => {
                is_in_requirement = level > 2;
                lines.extend(is_in_requirement.then(|| block.to_plain_text() + "."));
            }
            (_, Some(line)) if is_in_requirement => *line += &format!(" {}", block.to_plain_text()),
            _ => {}
        }
    }
    lines.into_iter().map(Arc::from).collect()
}
