//! The beads format: one JSON issue per line. The file is a database export and is never edited.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::plan::feature::FeatureState;
use crate::plan::format::{PlanEdit, PlanFormat, PlanFormatInfo, PlanSource, StateChangeRequest};
use crate::plan::task::{ParsedPlan, PlanTask, fold_subtasks};
use crate::util::{paths, text};

const FORMAT_INFO: PlanFormatInfo = PlanFormatInfo {
    name: "beads",
    tool_name: "beads",
    marker_directories: &[".beads"],
    programs: &["bd", "br"],
    agent_instructions: "Never edit its file. `start`, `verify` and `block` name the `bd` command to run next.",
    removes_finished_tasks: true,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct BeadsIssue {
    id: String,
    title: String,
    status: String,
    description: Option<String>,
    acceptance_criteria: Option<String>,
    notes: Option<String>,
    close_reason: Option<String>,
    issue_type: Option<String>,
    priority: Option<f64>,
    ephemeral: Option<bool>,
    dependencies: Option<Vec<BeadsDependency>>,
}

#[derive(Deserialize)]
struct BeadsDependency {
    depends_on_id: String,
    #[serde(rename = "type")]
    kind: String,
}

impl BeadsIssue {
    fn linked_ids(&self, kind: &str) -> impl Iterator<Item = &String> {
        let links = self.dependencies.iter().flatten();
        links.filter(move |link| link.kind == kind).map(|link| &link.depends_on_id)
    }

    fn is_task(&self) -> bool {
        self.issue_type.as_deref() != Some("epic")
            && self.status != "tombstone"
            && self.ephemeral != Some(true)
    }
}

/// The beads plan format.
pub struct BeadsFormat;

impl PlanFormat for BeadsFormat {
    fn info(&self) -> &'static PlanFormatInfo {
        &FORMAT_INFO
    }

    fn find_plan_path(&self, path: &str) -> Option<String> {
        paths::strip_suffix_pattern(path, ".beads/issues.jsonl").map(|_| path.to_owned())
    }

    fn parse_plan(&self, source: &PlanSource) -> Result<ParsedPlan, ParseError> {
        let text = source.read_decoded(SizeLimit::LIST)?.text;
        // A new tracker's export is empty.
        if !text.is_empty() {
            ParseError::reject_empty_or_conflicted(&text)?;
        }

        let (issues, unparsed) = parse_issues(&text);
        if issues.is_empty() && !unparsed.is_empty() {
            return Err(ParseError::at_offset("no line of it is an issue in JSON", &text, 0));
        }

        let non_task_ids: HashSet<&String> =
            issues.iter().filter(|issue| !issue.is_task()).map(|issue| &issue.id).collect();
        let tasks = issues
            .iter()
            .filter(|issue| issue.is_task())
            .map(|issue| convert_issue(issue, &non_task_ids, source));
        let tasks = fold_subtasks(tasks.chain(unparsed).collect());

        let mut parsed_plan = ParsedPlan::from_tasks(tasks, source.project_directory, &[])?;
        let directory = paths::parent(source.path());
        let auxiliary_files = ["interactions.jsonl", "deletions.jsonl", "last-touched"];
        parsed_plan
            .list
            .state_files
            .extend(auxiliary_files.map(|name| paths::join(directory, name)));
        Ok(parsed_plan)
    }

    fn build_edit(
        &self,
        _: &PlanSource,
        parsed_plan: &ParsedPlan,
        change: &StateChangeRequest,
    ) -> Result<PlanEdit, ParseError> {
        let id = text::quote_shell_word(&parsed_plan.list.features[change.index].id);
        let command = match change.target_state {
            FeatureState::Done => format!("bd close {id}"),
            FeatureState::Active => format!("bd update {id} --status in_progress"),
            FeatureState::Blocked => format!("bd update {id} --status blocked"),
            _ => format!("bd update {id} --status open"),
        };
        let follow_up =
            Some(format!("Its file belongs to beads and is unchanged: run `{command}`."));
        Ok(PlanEdit { splices: None, needs_local_state: true, follow_up })
    }
}

/// Returns the parsed issues, and a placeholder task for each line that fails to parse.
fn parse_issues(text: &str) -> (Vec<BeadsIssue>, Vec<PlanTask>) {
    let mut issues: Vec<BeadsIssue> = Vec::new();
    let mut unparsed = Vec::new();
    let mut index_by_id = HashMap::new();

    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        match serde_json::from_str::<BeadsIssue>(line) {
            // The export also contains other record types.
            Ok(issue) if issue.id.is_empty() => {}
            // A union merge can leave two versions of one issue. The last one wins.
            Ok(issue) => match *index_by_id.entry(issue.id.clone()).or_insert(issues.len()) {
                existing_index if existing_index < issues.len() => issues[existing_index] = issue,
                _ => issues.push(issue),
            },
            Err(_) => unparsed.push(build_unparsed_task(line, index + 1)),
        }
    }
    (issues, unparsed)
}

fn build_unparsed_task(line: &str, line_number: usize) -> PlanTask {
    let find_field = |key: &str| line.split_once(key)?.1.split('"').nth(1);
    let id = find_field("\"id\"").map_or_else(|| format!("line-{line_number}"), str::to_owned);
    let message =
        format!("line {line_number} ({}) is not valid JSON", text::truncate_chars(&id, 40));
    PlanTask::new_unparsed(&id, find_field("\"title\"").unwrap_or(&id), message)
}

fn convert_issue(
    issue: &BeadsIssue,
    non_task_ids: &HashSet<&String>,
    source: &PlanSource,
) -> PlanTask {
    let mut task = PlanTask::new(&issue.id, &issue.title);
    task.set_state(&issue.status, source.schema_overrides);
    task.parent_id = issue.linked_ids("parent-child").next().cloned();

    let to_lines = |value: &Option<String>| {
        value
            .iter()
            .map(|line| text::collapse_whitespace(line))
            .filter(|line| !line.is_empty())
            .collect()
    };
    let strip_checkbox = |line: &str| {
        let line = line.trim().trim_start_matches(['-', '*', ' ']);
        let stripped =
            ["[ ]", "[x]", "[X]"].iter().find_map(|checkbox| line.strip_prefix(checkbox));
        text::collapse_whitespace(stripped.unwrap_or(line))
    };
    let criteria_lines = issue.acceptance_criteria.iter().flat_map(|criteria| criteria.lines());

    let feature = &mut task.feature;
    feature.criteria.description = to_lines(&issue.description);
    feature.criteria.steps =
        criteria_lines.map(strip_checkbox).filter(|line| !line.is_empty()).collect();
    feature.notes = to_lines(&issue.notes);
    feature.evidence = to_lines(&issue.close_reason);
    feature.dependencies =
        issue.linked_ids("blocks").filter(|id| !non_task_ids.contains(id)).cloned().collect();
    feature.group = task.parent_id.clone();
    feature.priority = issue.priority;
    task
}
