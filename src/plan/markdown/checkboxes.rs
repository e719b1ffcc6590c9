//! Extracts tasks from a checklist: each top-level checkbox with the blocks nested under it.

use std::collections::{HashMap, HashSet};

use super::blocks::{BlockKind, Checkbox, DONE_MARKERS, MarkdownBlock};
use super::line::{
    LeadingId, get_labelled_value, is_progress_note, parse_leading_id, split_off_note,
    split_stable_title, strip_leading_tags, strip_markdown,
};
use crate::config::settings::ListSchemaOverrides;
use crate::error::ParseError;
use crate::fs::SizeLimit;
use crate::fs::decode::DecodedText;
use crate::plan::feature::FeatureState;
use crate::plan::format::PlanSource;
use crate::plan::task::{ParsedPlan, PlanTask, StateSpan, check_task_count};
use crate::util::text;

/// Maps checkbox markers to states.
pub struct CheckboxMarkers<'a> {
    /// The tool-specific markers, in addition to the empty and ticked checkbox.
    pub tool_markers: &'a [(FeatureState, &'a str)],
    pub schema_overrides: &'a ListSchemaOverrides,
}

impl CheckboxMarkers<'_> {
    /// Returns the state of `marker`. Configured markers take precedence over the tool's.
    pub fn parse_state(&self, marker: &str) -> FeatureState {
        let tool_state =
            self.tool_markers.iter().find(|(_, known)| *known == marker).map(|(state, _)| state);
        match (self.schema_overrides.states.get(marker).or(tool_state), marker) {
            (Some(state), _) => *state,
            (None, "") => FeatureState::Todo,
            (None, _) if DONE_MARKERS.contains(&marker) => FeatureState::Done,
            (None, "/") => FeatureState::Active,
            (None, _) => FeatureState::Unknown,
        }
    }

    /// Builds a task with the state and state span of `checkbox`.
    pub fn build_task(
        &self,
        checkbox: &Checkbox,
        id: &str,
        title: &str,
        source: &PlanSource,
    ) -> PlanTask {
        let mut task = PlanTask::new(id, title);
        task.feature.state = self.parse_state(checkbox.marker);
        task.state_word = if checkbox.marker.is_empty() { " " } else { checkbox.marker }.to_owned();
        task.state_span =
            Some(StateSpan { path: source.path().to_owned(), span: checkbox.span.clone() });
        task
    }
}

/// Reads and decodes a checklist file. Fails if it is empty or has merge conflict markers.
pub fn read_checklist_text(source: &PlanSource) -> Result<DecodedText, ParseError> {
    let decoded = source.read_decoded(SizeLimit::SOURCE)?;
    ParseError::reject_empty_or_conflicted(&decoded.text)?;
    Ok(decoded)
}

/// Builds a plan from `tasks`. `default_words` has the tool's markers other than ` ` and `x`.
pub fn build_checklist_plan(
    tasks: Vec<PlanTask>,
    source: &PlanSource,
    file: &DecodedText,
    default_words: &[(FeatureState, &str)],
) -> Result<ParsedPlan, ParseError> {
    if tasks.is_empty() {
        return Err(ParseError::wrong_format("no task with a box, as in `- [ ] Do this`"));
    }

    let default_words =
        [default_words, &[(FeatureState::Todo, " "), (FeatureState::Done, "x")]].concat();
    let mut parsed_plan = ParsedPlan::from_tasks(tasks, source.project_directory, &default_words)?;
    parsed_plan.state_words.retain(|(state, word)| *state != FeatureState::Todo || word != "~");
    parsed_plan.list.has_boolean_states = false;
    parsed_plan.list.warnings.extend(check_hidden_checkboxes(&file.text));
    parsed_plan.recovered_error.clone_from(&file.parse_error);
    Ok(parsed_plan)
}

/// Returns a warning about open checkboxes that a Markdown syntax error hides from the parser.
fn check_hidden_checkboxes(text: &str) -> Option<String> {
    let mut hidden: Vec<usize> = Vec::new();
    let mut fenced: Option<Vec<usize>> = None;

    for (line_number, line) in (1..).zip(text.lines()) {
        let after_bullet = line.trim_start().strip_prefix(['-', '*', '+']).unwrap_or_default();
        if line.trim_start().starts_with("```") && line.matches("```").count() == 1 {
            fenced = if fenced.is_some() { None } else { Some(Vec::new()) };
        } else if let Some(fenced) = &mut fenced {
            // A fence inside a list item ends with the item, so it hides no unindented checkbox.
            fenced.extend(
                (line.starts_with(['-', '*', '+']) && after_bullet.starts_with(" [ ] "))
                    .then_some(line_number),
            );
        } else if after_bullet.starts_with("[ ] ") {
            hidden.push(line_number);
        }
    }

    hidden.extend(fenced.into_iter().flatten());
    let lines = text::join_truncated(hidden.iter().map(usize::to_string), 5);
    (!hidden.is_empty()).then(|| {
        format!(
            "boxes that may not be read, after a bullet with no space or an unclosed fence: \
            line {lines}"
        )
    })
}

/// A top-level checkbox and its task.
pub struct ChecklistItem<'a, 't> {
    pub task: PlanTask,
    /// The item's block, followed by the blocks nested under it.
    pub blocks: &'a [MarkdownBlock<'t>],
    /// The block index of the nearest preceding heading.
    pub heading_index: Option<usize>,
}

/// Parses the top-level checkboxes in `blocks`. If `details_are_criteria` is set, the plain lines
/// under a task that has an id become part of its criteria.
pub fn parse_checklist_items<'a, 't>(
    blocks: &'a [MarkdownBlock<'t>],
    markers: &CheckboxMarkers,
    source: &PlanSource,
    details_are_criteria: bool,
) -> Result<Vec<ChecklistItem<'a, 't>>, ParseError> {
    let parser = ChecklistParser::new(blocks, markers);
    let mut items = Vec::new();
    let mut heading_index = None;
    let mut index = 0;

    while let Some(block) = blocks.get(index) {
        heading_index = if block.is_heading() { Some(index) } else { heading_index };
        let Some(checkbox) = parser.parse_checkbox(block) else {
            index += 1;
            continue;
        };

        let first_line = strip_markdown(checkbox.label.lines().next().unwrap_or_default());
        let (id, title) = parser.split_id(&first_line);
        let item_blocks = &blocks[index..parser.find_item_end(index, id)];

        let mut task = markers.build_task(&checkbox, id, title, source);
        task.feature.group = heading_index.map(|index| strip_markdown(blocks[index].text));
        task.feature.priority = checkbox.is_optional.then_some(f64::INFINITY);
        parser.add_details(&mut task, item_blocks, details_are_criteria && !id.is_empty());

        items.push(ChecklistItem { task, blocks: item_blocks, heading_index });
        check_task_count(items.len())?;
        index += item_blocks.len();
    }

    finalize_titles(&mut items);
    Ok(items)
}

struct ChecklistParser<'a, 't> {
    blocks: &'a [MarkdownBlock<'t>],
    markers: &'a CheckboxMarkers<'a>,
    /// The ids of the lists that contain a checkbox with a known marker.
    checkbox_lists: HashSet<usize>,
    /// The distinct task ids for each id prefix.
    ids_by_prefix: HashMap<String, HashSet<String>>,
}

impl<'a, 't> ChecklistParser<'a, 't> {
    fn new(blocks: &'a [MarkdownBlock<'t>], markers: &'a CheckboxMarkers<'a>) -> Self {
        let mut parser =
            Self { blocks, markers, checkbox_lists: HashSet::new(), ids_by_prefix: HashMap::new() };
        for block in blocks {
            let BlockKind::ListItem { list_id } = block.kind else { continue };
            let Some(checkbox) = block.parse_checkbox() else { continue };
            if markers.parse_state(checkbox.marker) != FeatureState::Unknown {
                parser.checkbox_lists.insert(list_id);
            }

            let first_line = strip_markdown(checkbox.label.lines().next().unwrap_or_default());
            if let Some(LeadingId { id, prefix, .. }) = parse_id_skipping_tags(&first_line) {
                parser.ids_by_prefix.entry(prefix.to_owned()).or_default().insert(id.to_owned());
            }
        }
        parser
    }

    /// Parses a checkbox. `[P] means in parallel` is a legend unless its list has known checkboxes.
    fn parse_checkbox(&self, block: &MarkdownBlock<'t>) -> Option<Checkbox<'t>> {
        let checkbox = block.parse_checkbox()?;
        let BlockKind::ListItem { list_id } = block.kind else { return None };
        let is_checkbox = !checkbox.marker.starts_with(char::is_alphanumeric)
            || self.checkbox_lists.contains(&list_id);
        (is_checkbox && !checkbox.label.is_empty()).then_some(checkbox)
    }

    /// Splits `first_line` into id and title. The id is empty if there is none.
    fn split_id<'l>(&self, first_line: &'l str) -> (&'l str, &'l str) {
        let is_shared_prefix =
            |prefix: &str| self.ids_by_prefix.get(prefix).is_some_and(|ids| ids.len() > 1);
        let is_id = |leading_id: &LeadingId| {
            let is_lone_number = leading_id.prefix.is_empty() && leading_id.id.contains('.');
            let is_priority = ["P0", "P1", "P2", "P3"].contains(&leading_id.id);
            (leading_id.is_unambiguous || is_lone_number || is_shared_prefix(leading_id.prefix))
                && !is_priority
        };

        match parse_id_skipping_tags(first_line).filter(is_id) {
            Some(LeadingId { id, rest: "", .. }) => (id, id),
            Some(LeadingId { id, rest, .. }) => (id, strip_leading_tags(rest)),
            None => ("", first_line),
        }
    }

    /// Returns the index after the last block of the item at `index`. A subtask is either indented
    /// or has an id that extends `id`.
    fn find_item_end(&self, index: usize, id: &str) -> usize {
        let depth = self.blocks[index].depth;
        let belongs_to_item = |next: &usize| match &self.blocks[*next..] {
            [block @ MarkdownBlock { kind: BlockKind::ListItem { .. }, .. }, ..] => {
                block.depth > depth || has_subtask_id(block, id)
            }
            [block, after, ..] if block.depth < depth => has_subtask_id(after, id),
            [block, ..] => block.depth >= depth,
            [] => false,
        };
        index + 1 + (index + 1..).take_while(belongs_to_item).count()
    }

    fn add_details(
        &self,
        task: &mut PlanTask,
        item_blocks: &[MarkdownBlock<'t>],
        are_criteria: bool,
    ) {
        // Everything nested under an optional subtask is optional.
        let mut optional_depth = usize::MAX;
        for (index, block) in item_blocks.iter().enumerate() {
            let Some(checkbox) = self.parse_checkbox(block) else {
                add_detail_line(task, block.to_plain_text(), are_criteria, false);
                continue;
            };

            if index > 0 {
                if block.depth <= optional_depth {
                    optional_depth = if checkbox.is_optional { block.depth } else { usize::MAX };
                }
                let is_required = optional_depth == usize::MAX;
                task.add_subtask(
                    checkbox.title(),
                    self.markers.parse_state(checkbox.marker),
                    is_required,
                );
            }
            if let Some((_, wrapped)) = checkbox.label.split_once('\n') {
                let (detail, note) =
                    split_off_note(&format!(" {}", strip_markdown(wrapped)).replacen("  ", " ", 1));
                add_detail_line(task, detail.trim().to_owned(), are_criteria, true);
                task.feature.notes.extend(note);
            }
        }
    }
}

/// Returns whether `block` is a checkbox whose id extends `parent_id`, as `3.1` extends `3`.
fn has_subtask_id(block: &MarkdownBlock, parent_id: &str) -> bool {
    let first_line = block
        .parse_checkbox()
        .and_then(|checkbox| checkbox.label.lines().next().map(strip_markdown));
    let suffix = first_line
        .as_deref()
        .and_then(parse_id_skipping_tags)
        .and_then(|leading_id| leading_id.id.strip_prefix(parent_id));
    !parent_id.is_empty() && suffix.is_some_and(|suffix| suffix.starts_with('.'))
}

fn parse_id_skipping_tags(first_line: &str) -> Option<LeadingId<'_>> {
    parse_leading_id(first_line).or_else(|| parse_leading_id(strip_leading_tags(first_line)))
}

fn add_detail_line(task: &mut PlanTask, line: String, is_criterion: bool, is_wrapped: bool) {
    let feature = &mut task.feature;
    if let Some(command) = get_labelled_value(&line, &["verify", "verification"]) {
        feature.criteria.verification.push(command.to_owned());
    } else if line.is_empty() {
    } else if is_progress_note(&line) {
        feature.notes.push(line);
    } else if !is_criterion {
        feature.remarks.push(line);
    } else if is_wrapped {
        feature.criteria.description.push(line);
    } else {
        feature.criteria.steps.push(line);
    }
}

/// Moves appended text from each title to the remarks or notes, so that titles stay stable.
fn finalize_titles(items: &mut [ChecklistItem]) {
    let mut head_counts: HashMap<String, usize> = HashMap::new();
    for ChecklistItem { task, .. } in items.iter().filter(|item| item.task.feature.id.is_empty()) {
        *head_counts.entry(split_stable_title(task.feature.title(), 0).0).or_default() += 1;
    }

    for ChecklistItem { task: PlanTask { feature, .. }, .. } in items {
        let full_title = std::mem::take(&mut feature.criteria.title);
        let (title, rest) = match (feature.id.is_empty(), split_stable_title(&full_title, 0)) {
            (false, _) => split_off_note(&full_title),
            // Titles with the same first segment are distinguished by their second segment.
            (true, (head, _)) if head_counts[&head] > 1 => split_stable_title(&full_title, 1),
            (true, split) => split,
        };

        feature.criteria.title = title;
        let (remark, note) = match rest {
            Some(rest) if is_progress_note(&rest) => (None, Some(rest)),
            Some(rest) => {
                let (remark, note) = split_off_note(&rest);
                (Some(remark), note)
            }
            None => (None, None),
        };
        feature.remarks.splice(..0, remark);
        feature.notes.extend(note);
    }
}

/// Returns the task of each of `items`.
pub fn extract_tasks(items: Vec<ChecklistItem>) -> Vec<PlanTask> {
    items.into_iter().map(|item| item.task).collect()
}
