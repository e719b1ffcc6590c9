//! The format-independent model of a feature list.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format::PlanFormatInfo;
use crate::checks::definition::CheckStep;
use crate::error::{Error, Result};
use crate::util::digest::Digest;
use crate::util::text;

/// A feature's state as claimed in the plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum FeatureState {
    Todo,
    Active,
    Blocked,
    Done,
    Dropped,
    #[default]
    Unknown,
}

impl FeatureState {
    /// Returns whether the state is done or dropped.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Done | Self::Dropped)
    }
}

/// One feature or task of a plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Feature {
    pub id: String,
    /// The task has no explicit id: `id` is its position, and it is matched by title.
    pub has_generated_id: bool,
    /// The feature's file or line failed to parse, so only its id is known.
    pub is_unparsed: bool,
    pub criteria: FeatureCriteria,
    pub digest: Digest,
    pub state: FeatureState,
    /// The state is active, but the agent's work is finished and awaits review.
    pub is_awaiting_review: bool,
    /// The verification entries that are commands, in order.
    pub commands: Vec<CheckStep>,
    /// A lower value has higher priority.
    pub priority: Option<f64>,
    pub dependencies: Vec<String>,
    pub evidence: Vec<String>,
    pub notes: Vec<String>,
    pub blocker: Option<String>,
    pub files: Vec<String>,
    pub group: Option<String>,
    /// The values of unrecognized fields that refer to tests, such as `automated_tests`.
    pub test_references: Vec<String>,
    /// The steps that have their own state.
    pub subtasks: Vec<Subtask>,
    /// The text after the title of a task without an id. Agent loops append to it as they work,
    /// so it is excluded from the criteria.
    pub remarks: Vec<String>,
}

/// A step of a feature that has its own completion state.
#[derive(Clone, Debug, PartialEq)]
pub struct Subtask {
    /// The text as it appears in [`FeatureCriteria::steps`].
    pub step: String,
    pub is_done: bool,
    /// The feature is incomplete until this subtask is done.
    pub is_required: bool,
}

/// The number of completed and total subtasks of a feature.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SubtaskProgress {
    pub done: usize,
    pub total: usize,
}

impl Feature {
    /// Returns the title from the criteria.
    pub fn title(&self) -> &str {
        &self.criteria.title
    }

    /// Returns whether the feature counts against the WIP limit.
    pub fn is_in_progress(&self) -> bool {
        self.state == FeatureState::Active && !self.is_awaiting_review
    }

    /// Returns the subtask counts, or `None` if the feature has no subtasks.
    pub fn subtask_progress(&self) -> Option<SubtaskProgress> {
        let done = self.subtasks.iter().filter(|subtask| subtask.is_done).count();
        (!self.subtasks.is_empty()).then_some(SubtaskProgress { done, total: self.subtasks.len() })
    }

    /// Returns the text of each required subtask that is not done.
    pub fn open_subtasks(&self) -> impl Iterator<Item = &str> {
        let open = self.subtasks.iter().filter(|subtask| subtask.is_required && !subtask.is_done);
        open.map(|subtask| subtask.step.as_str())
    }

    /// Returns whether all required subtasks are done while the feature is still todo or active.
    pub fn is_done_but_unmarked(&self) -> bool {
        matches!(self.state, FeatureState::Todo | FeatureState::Active)
            && self.subtasks.iter().any(|subtask| subtask.is_done && subtask.is_required)
            && self.open_subtasks().next().is_none()
    }

    /// Returns every line of the feature that could name a test.
    pub fn text_lines(&self) -> impl Iterator<Item = &str> {
        let other_lines =
            [&self.test_references, &self.files, &self.evidence, &self.notes, &self.remarks];
        let criteria = self.criteria.lines().map(|(_, line)| line);
        criteria.chain(other_lines.into_iter().flatten().map(String::as_str))
    }

    /// Returns the verification entries that are not commands and are therefore not run.
    pub fn manual_verification(&self) -> impl Iterator<Item = &String> {
        let is_command = |line: &str| self.commands.iter().any(|step| line.contains(&step.command));
        self.criteria.verification.iter().filter(move |line| !is_command(line))
    }
}

/// A feature's acceptance criteria. Excludes state, evidence, notes, priority and formatting.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeatureCriteria {
    pub title: String,
    pub description: Vec<String>,
    pub steps: Vec<String>,
    pub verification: Vec<String>,
    /// The spec requirements that the feature cites. Each may be shared by many tasks.
    pub cited_requirements: Vec<Arc<str>>,
}

impl FeatureCriteria {
    /// Returns the digest of all lines and their roles.
    pub fn digest(&self) -> Digest {
        Digest::from_parts(self.lines().flat_map(|(role, text)| [role, text]))
    }

    /// Returns every line as a `(role, text)` pair.
    pub fn lines(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let parts = [
            ("title", std::slice::from_ref(&self.title)),
            ("description", &self.description),
            ("step", &self.steps),
            ("verify", &self.verification),
        ];
        let feature_lines = parts
            .into_iter()
            .flat_map(|(role, lines)| lines.iter().map(move |line| (role, line.as_str())));
        feature_lines.chain(self.cited_requirements.iter().map(|line| ("spec", &**line)))
    }
}

/// The features and metadata of one plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeatureList {
    /// The id of the plan that was parsed. See [`super::split_plan_id`].
    pub plan_id: String,
    pub format: &'static PlanFormatInfo,
    /// The project's other JSON lists. Records for those plans do not apply to this one.
    pub other_plan_ids: Vec<String>,
    /// The files and directories that store the feature states.
    pub state_files: Vec<String>,
    /// The finished features that the plan's tool has archived. They are not on the board.
    pub archived: Vec<Arc<Feature>>,
    /// Reference-counted, so that the historical versions of a list share unchanged features.
    pub features: Vec<Arc<Feature>>,
    /// If false, a feature's id is its position, and versions are matched by content.
    pub has_ids: bool,
    /// Whether states are only true and false, so that active and blocked live in the local store.
    pub has_boolean_states: bool,
    /// The plan's name: a JSON list's `branchName`, or the plan id in other formats.
    pub branch: Option<String>,
    /// The sorted, distinct title hashes, which identify the plan across versions.
    pub title_hashes: Vec<u32>,
    pub wip_limit: Option<usize>,
    pub warnings: Vec<String>,
}

impl FeatureList {
    /// Iterates over the features, excluding archived ones.
    pub fn iter(&self) -> impl Iterator<Item = &Feature> + Clone {
        self.features.iter().map(AsRef::as_ref)
    }

    /// Iterates over the features that have `state`.
    pub fn filter_by_state(&self, state: FeatureState) -> impl Iterator<Item = &Feature> {
        self.iter().filter(move |feature| feature.state == state)
    }

    /// Returns whether every feature is done or dropped.
    pub fn is_finished(&self) -> bool {
        self.iter().all(|feature| feature.state.is_closed())
    }

    /// Appends the archived features, so that archiving hides nothing from the audit or the gate.
    pub fn with_archived(self: Arc<Self>) -> Arc<Self> {
        if self.archived.is_empty() {
            return self;
        }
        let mut merged = Arc::unwrap_or_clone(self);
        merged.features.append(&mut merged.archived);
        Arc::new(merged)
    }

    /// Replaces each feature by the `Arc` of an equal feature in `other`, to save memory.
    pub fn share_features_with(&mut self, other: &Self) {
        let by_digest: HashMap<_, _> =
            other.features.iter().map(|feature| (&feature.digest, feature)).collect();
        for feature in &mut self.features {
            if let Some(shared) =
                by_digest.get(&feature.digest).filter(|candidate| ***candidate == *feature)
            {
                *feature = Arc::clone(shared);
            }
        }
    }

    /// Returns the index of the feature `id`, or an input error if it is unknown or duplicated.
    pub fn require_index(&self, id: &str) -> Result<usize> {
        let mut matches = self.iter().enumerate().filter(|(_, feature)| feature.id == id);
        match (matches.next(), matches.next()) {
            (Some((index, _)), None) => Ok(index),
            (Some(_), Some(_)) => Err(Error::input(
                format!("the list has duplicate ids: {id} is not one feature"),
                "Give each feature its own id.",
            )),
            (None, _) if let Some(parent) = self.find_parent(id) => Err(Error::input(
                format!("{id} is a subtask of {}, and no feature", parent.id),
                format!("Tick it in the plan, and give commands the id {}.", parent.id),
            )),
            (None, _) => Err(
                match text::find_closest_match(id, self.iter().map(|feature| feature.id.as_str())) {
                    Some(nearest) => Error::input(
                        format!("no feature has the id {id}; the nearest is {nearest}"),
                        "`countersign status` lists them.",
                    ),
                    None => Error::input(
                        format!("no feature has the id {id}: the list is empty"),
                        "Add features to it.",
                    ),
                },
            ),
        }
    }

    /// Returns the parent feature of a subtask `id` such as `3.2`.
    fn find_parent(&self, id: &str) -> Option<&Feature> {
        let (parent, _) = id.rsplit_once('.')?;
        self.iter().find(|feature| feature.id == parent && !feature.subtasks.is_empty())
    }

    /// Returns the ids that occur more than once, sorted.
    pub fn duplicate_ids(&self) -> Vec<&str> {
        let mut ids: Vec<&str> = self.features.iter().map(|feature| feature.id.as_str()).collect();
        ids.sort_unstable();
        ids.chunk_by(|left, right| left == right)
            .filter(|group| group.len() > 1)
            .map(|group| group[0])
            .collect()
    }
}
