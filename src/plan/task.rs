//! The format-independent steps that convert a tracker's tasks to a feature list.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::commands::extract_command;
use super::dependencies::{collect_list_warnings, resolve_dependency_ids};
use super::feature::{Feature, FeatureList, FeatureState, Subtask};
use super::identity::hash_title;
use super::synonyms::{
    AWAITING_REVIEW_WORDS, READ_ONLY_STATE_WORDS, normalize_key, parse_tracker_state,
};
use crate::checks::definition::CheckStep;
use crate::config::settings::ListSchemaOverrides;
use crate::error::ParseError;
use crate::util::text;

const MAX_TASK_COUNT: usize = 50_000;
/// The limit on cited text over all tasks, since each task may cite the same long spec.
const MAX_CITED_BYTES: usize = 64 << 20;

/// The file and byte range of a task's state marker.
#[derive(Clone, Debug)]
pub struct StateSpan {
    pub path: String,
    pub span: Range<usize>,
}

/// A task as parsed from its source, before it becomes a feature of a list.
#[derive(Clone, Debug, Default)]
pub struct PlanTask {
    /// The id is empty if the task has none. The digest and commands are not yet computed.
    pub feature: Feature,
    /// The state as written in the source.
    pub state_word: String,
    pub state_span: Option<StateSpan>,
    /// The id of the parent task, if this is a subtask.
    pub parent_id: Option<String>,
    /// The parse error and its location.
    pub error_message: Option<String>,
    /// The encoding error of a task that has its own file, with the file name.
    pub encoding_warning: Option<String>,
}

/// A parsed list with the source information needed to edit it.
#[derive(Default)]
pub struct ParsedPlan {
    pub list: FeatureList,
    /// The parse error that the list was recovered from, if any.
    pub recovered_error: Option<ParseError>,
    /// The location of each feature's state marker, by feature index.
    pub state_spans: Vec<Option<StateSpan>>,
    /// The plan's words for the states that it can represent, in order of preference.
    pub state_words: Vec<(FeatureState, String)>,
}

impl PlanTask {
    /// Creates a task with `id`, `title` and an unknown state.
    pub(super) fn new(id: &str, title: &str) -> Self {
        let mut task = Self::default();
        task.feature.id = id.to_owned();
        task.feature.criteria.title = text::collapse_whitespace(title);
        task
    }

    /// Creates a placeholder for a task that failed to parse, so that it is not seen as removed.
    pub(super) fn new_unparsed(id: &str, title: &str, error_message: String) -> Self {
        let mut task = Self { error_message: Some(error_message), ..Self::new(id, title) };
        task.feature.is_unparsed = true;
        task
    }

    /// Sets the state from the state `word` as written in the source.
    pub(super) fn set_state(&mut self, word: &str, schema_overrides: &ListSchemaOverrides) {
        self.feature.state = resolve_task_state(word, schema_overrides);
        self.feature.is_awaiting_review =
            AWAITING_REVIEW_WORDS.contains(&normalize_key(word).as_str());
        self.state_word = word.to_owned();
    }

    /// Adds `step` as both a criterion and a subtask. A dropped subtask is never required.
    pub(super) fn add_subtask(&mut self, step: String, state: FeatureState, is_required: bool) {
        let is_done = state == FeatureState::Done;
        let is_required = is_required && state != FeatureState::Dropped;
        self.feature.criteria.steps.push(step.clone());
        self.feature.subtasks.push(Subtask { step, is_done, is_required });
    }
}

/// Parses a state `word`, preferring the configured mapping to the tracker vocabulary.
pub fn resolve_task_state(word: &str, schema_overrides: &ListSchemaOverrides) -> FeatureState {
    let word = normalize_key(word);
    let mapped = schema_overrides
        .states
        .iter()
        .find(|(custom_word, _)| !word.is_empty() && normalize_key(custom_word) == word);
    mapped.map(|(_, state)| *state).or(parse_tracker_state(&word)).unwrap_or_default()
}

/// Orders `used_words` by descending frequency and appends `default_words`.
pub fn rank_state_words<'a>(
    used_words: impl Iterator<Item = (FeatureState, &'a str)>,
    default_words: &[(FeatureState, &str)],
) -> Vec<(FeatureState, String)> {
    let mut use_counts: HashMap<(FeatureState, &str), usize> = HashMap::new();
    used_words.for_each(|state_word| *use_counts.entry(state_word).or_default() += 1);
    use_counts
        .retain(|(_, word), _| !READ_ONLY_STATE_WORDS.contains(&normalize_key(word).as_str()));

    let mut most_used: Vec<_> = use_counts.into_iter().collect();
    most_used.sort_by_key(|&(state_word, count)| (std::cmp::Reverse(count), state_word));
    let ranked = most_used
        .into_iter()
        .map(|(state_word, _)| state_word)
        .chain(default_words.iter().copied());
    ranked.map(|(state, word)| (state, word.to_owned())).collect()
}

/// Converts subtasks to steps of their root task, and redirects dependencies on them to the root.
pub fn fold_subtasks(tasks: Vec<PlanTask>) -> Vec<PlanTask> {
    const MAX_PARENT_DEPTH: usize = 16;
    let index_by_id: HashMap<String, usize> = tasks
        .iter()
        .enumerate()
        .map(|(index, task)| (task.feature.id.to_lowercase(), index))
        .collect();
    let find_index = |id: &String| index_by_id.get(&id.to_lowercase()).copied();

    // A task in a parent cycle is its own root.
    let find_root = |task_index: usize| {
        let ancestors = std::iter::successors(Some(task_index), |&index| {
            find_index(tasks[index].parent_id.as_ref()?)
        });
        let (depth, root) =
            ancestors.take(MAX_PARENT_DEPTH + 1).enumerate().last().unwrap_or((0, task_index));
        if depth == MAX_PARENT_DEPTH { task_index } else { root }
    };
    let roots: Vec<usize> = (0..tasks.len()).map(find_root).collect();
    let ids: Vec<String> = tasks.iter().map(|task| task.feature.id.clone()).collect();

    let mut root_tasks = Vec::new();
    let mut folded = Vec::new();
    for (index, mut task) in tasks.into_iter().enumerate() {
        let to_root_id =
            |id: &String| find_index(id).map_or(id, |other| &ids[roots[other]]).clone();
        task.feature.dependencies = task.feature.dependencies.iter().map(to_root_id).collect();
        task.feature.dependencies.retain(|id| *id != ids[roots[index]]);
        task.feature.dependencies.dedup();
        if roots[index] == index {
            root_tasks.push((index, task))
        } else {
            folded.push((roots[index], task))
        }
    }

    for (root, PlanTask { feature: child, .. }) in folded {
        if let Ok(parent_index) = root_tasks.binary_search_by_key(&root, |(index, _)| *index) {
            let parent = &mut root_tasks[parent_index].1;
            parent.add_subtask(format!("{} {}", child.id, child.title()), child.state, true);
            parent.feature.criteria.steps.extend(child.criteria.steps);
        }
    }
    root_tasks.into_iter().map(|(_, task)| task).collect()
}

/// Sets each task's cited requirements. Fails if their total exceeds [`MAX_CITED_BYTES`].
pub fn attach_citations(
    tasks: &mut [PlanTask],
    find_cited: impl Fn(&PlanTask) -> Vec<Arc<str>>,
) -> Result<(), ParseError> {
    let mut total_bytes = 0;
    for task in tasks {
        task.feature.criteria.cited_requirements = find_cited(task);
        total_bytes += task
            .feature
            .criteria
            .cited_requirements
            .iter()
            .map(|line| line.len() + 16)
            .sum::<usize>();
        if total_bytes > MAX_CITED_BYTES {
            return Err(ParseError::new(format!(
                "its tasks cite more than the limit of {} MB of requirements; split the plan",
                MAX_CITED_BYTES >> 20
            )));
        }
    }
    Ok(())
}

/// Fails if `task_count` exceeds [`MAX_TASK_COUNT`].
pub fn check_task_count(task_count: usize) -> Result<(), ParseError> {
    if task_count <= MAX_TASK_COUNT {
        return Ok(());
    }
    Err(ParseError::new(format!(
        "more than the limit of {MAX_TASK_COUNT} tasks; archive finished ones"
    )))
}

impl ParsedPlan {
    /// Builds a plan from `tasks`. `default_words` has the tool's word for each writable state.
    pub fn from_tasks(
        tasks: Vec<PlanTask>,
        project_directory: &str,
        default_words: &[(FeatureState, &str)],
    ) -> Result<Self, ParseError> {
        check_task_count(tasks.len())?;
        let state_words = rank_state_words(
            tasks.iter().map(|task| (task.feature.state, &*task.state_word)),
            default_words,
        );
        let mut warnings = Vec::from_iter(check_unknown_states(&tasks));
        warnings.extend(tasks.iter().filter_map(|task| task.encoding_warning.clone()).take(3));
        let errors =
            text::join_truncated(tasks.iter().filter_map(|task| task.error_message.as_ref()), 3);

        let explicit_ids = tasks.iter().map(|task| &task.feature.id).filter(|id| !id.is_empty());
        let has_ids = explicit_ids.clone().count() * 2 >= tasks.len();
        let ids: HashSet<String> = explicit_ids.filter(|id| id.len() < 6).cloned().collect();

        let mut features = Vec::new();
        let mut state_spans = Vec::new();
        for (index, PlanTask { mut feature, state_span, .. }) in tasks.into_iter().enumerate() {
            if feature.id.is_empty() {
                let position = (index + 1).to_string();
                feature.id =
                    if ids.contains(&position) { format!("n{position}") } else { position };
                feature.has_generated_id = true;
            }
            features.push(finalize_feature(feature, project_directory));
            state_spans.push(state_span);
        }
        resolve_dependency_ids(&mut features);

        let mut list = FeatureList { has_ids, features, ..FeatureList::default() };
        update_title_hashes(&mut list);
        warnings.extend(collect_list_warnings(&list));
        list.warnings = warnings;

        let recovered_error =
            (!errors.is_empty()).then(|| ParseError::new(format!("not read: {errors}")));
        Ok(Self { list, recovered_error, state_spans, state_words })
    }
}

/// Computes the digest of `feature` and its commands, which run in `project_directory`.
pub fn finalize_feature(mut feature: Feature, project_directory: &str) -> Arc<Feature> {
    let commands =
        feature.criteria.verification.iter().filter_map(|line| extract_command(line, false));
    feature.commands = commands
        .map(|command| CheckStep { cwd: project_directory.to_owned(), ..CheckStep::new(command) })
        .collect();
    feature.digest = feature.criteria.digest();
    Arc::new(feature)
}

/// Recomputes the title hashes of `list` from its current and archived features.
pub fn update_title_hashes(list: &mut FeatureList) {
    let features = list.features.iter().chain(&list.archived);
    list.title_hashes = features.map(|feature| hash_title(feature.title())).collect();
    list.title_hashes.sort_unstable();
    list.title_hashes.dedup();
}

fn check_unknown_states(tasks: &[PlanTask]) -> Option<String> {
    let is_unknown = |task: &&PlanTask| {
        task.feature.state == FeatureState::Unknown && task.error_message.is_none()
    };
    let quote_state_word =
        |task: &PlanTask| format!("\"{}\"", text::truncate_chars(&task.state_word, 40));
    let words: BTreeSet<String> = tasks.iter().filter(is_unknown).map(quote_state_word).collect();

    let joined = text::join_truncated(&words, 5);
    (!words.is_empty())
        .then(|| format!("unknown states: {joined}; map them under [list.states] in the config"))
}
