//! The commits and recorded trees that are attributed to a feature.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::git::object_id::{Blob, Commit, FileChange, ObjectId};
use crate::plan::feature::{Feature, FeatureList};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::util::digest::Digest;
use crate::util::read_error::ReadError;

/// A tree, as a commit plus uncommitted changes. The local store has the changed content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeRef {
    /// `None` before the first commit.
    pub commit: Option<ObjectId>,
    /// `None` is a deletion.
    pub uncommitted: BTreeMap<String, Option<Blob>>,
}

impl TreeRef {
    /// Returns the tree of `commit` without uncommitted changes.
    pub fn from_commit(commit: Option<ObjectId>) -> Self {
        Self { commit, uncommitted: BTreeMap::new() }
    }
}

/// The trees at `start` and at the following `verify` or `block`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkInterval {
    pub from: TreeRef,
    pub to: Option<TreeRef>,
}

/// The data that `start`, `verify` and `block` recorded for a feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkRecord {
    pub plan: PlanRef,
    pub feature: FeatureRef,
    #[serde(rename = "stints")]
    pub intervals: Vec<WorkInterval>,
    /// From `verify --test`.
    #[serde(rename = "patterns")]
    pub test_patterns: Vec<String>,
    pub attachments: Vec<Attachment>,
}

impl WorkRecord {
    /// Returns whether the feature was started and neither verified nor blocked since.
    pub fn is_open(&self) -> bool {
        self.intervals.last().is_some_and(|interval| interval.to.is_none())
    }

    /// Creates an empty record for `feature` of `list`.
    pub fn new(list: &FeatureList, feature: &Feature) -> Self {
        Self {
            plan: list.to_plan_ref(),
            feature: FeatureRef::from_feature(feature),
            intervals: Vec::new(),
            test_patterns: Vec::new(),
            attachments: Vec::new(),
        }
    }
}

/// A file that the agent attached as evidence. Its content is not verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub sha256: Digest,
    #[serde(rename = "bytes")]
    pub size_bytes: usize,
}

/// One commit of the plan's history, or the uncommitted changes.
#[derive(Debug, Default)]
pub struct AttributedCommit {
    pub commit: Option<Arc<Commit>>,
    /// The first parent. `changes` is empty for a merge.
    pub parent: Option<ObjectId>,
    pub changes: Arc<[FileChange]>,
    /// The features that became done in this commit.
    pub finished_features: Vec<FeatureRef>,
    /// The features that became active in this commit.
    pub started_features: Vec<FeatureRef>,
    /// The features that were active before this commit and are not after it.
    pub stopped_features: Vec<FeatureRef>,
    pub added_tests: Vec<AddedTest>,
    /// Whether the plan begins here, in which case older commits do not belong to it.
    pub is_plan_start: bool,
    /// Whether it changes only another plan, in which case ids in its message are that plan's.
    pub is_for_other_plan: bool,
}

impl AttributedCommit {
    /// Returns the commit id, or `None` for the uncommitted changes.
    pub fn commit_id(&self) -> Option<&ObjectId> {
        self.commit.as_ref().map(|commit| &commit.id)
    }
}

/// A test declaration that a change added.
#[derive(Clone, Debug, PartialEq)]
pub struct AddedTest {
    pub file: String,
    /// `None` for a new file whose declarations cannot be parsed.
    pub title: Option<String>,
    /// The number of earlier declarations in the file with the same title.
    pub duplicate_index: usize,
}

/// The commits and recorded trees of one feature.
#[derive(Clone, Debug, Default)]
pub struct FeatureCommits {
    /// The commits that belong only to this feature, oldest first.
    pub exclusive: Vec<Arc<AttributedCommit>>,
    /// The commits that also contain work on other features.
    pub shared: Vec<Arc<AttributedCommit>>,
    pub shared_with: Vec<String>,
    /// The tree that `start` recorded, if it precedes all of the feature's commits.
    pub recorded_start: Option<TreeRef>,
    /// The tree that `verify` recorded, unless the work ends in an exclusive commit.
    pub recorded_end: Option<TreeRef>,
    /// The trees at which work was suspended and resumed. Changes between them are unrelated.
    pub interruptions: Vec<(TreeRef, TreeRef)>,
}

impl FeatureCommits {
    /// Returns the ids of the exclusive commits, oldest first.
    pub fn exclusive_commit_ids(&self) -> Vec<ObjectId> {
        self.exclusive.iter().filter_map(|attributed| attributed.commit_id().cloned()).collect()
    }

    /// Returns the exclusive and shared commit ids, oldest first. `None` is the work tree.
    pub fn revision_ids(&self) -> Vec<Option<ObjectId>> {
        let mut commits: Vec<_> = self.exclusive.iter().chain(&self.shared).collect();
        commits.sort_by_key(|attributed| {
            attributed
                .commit
                .as_ref()
                .map_or((true, None), |commit| (false, Some(commit.timestamp)))
        });
        commits.iter().map(|attributed| attributed.commit_id().cloned()).collect()
    }

    /// Returns the file changes of the exclusive commits.
    pub fn changes(&self) -> impl Iterator<Item = &FileChange> {
        self.exclusive.iter().flat_map(|attributed| attributed.changes.iter())
    }

    /// Returns the tree before the feature's work.
    pub fn start_tree(&self) -> Option<TreeRef> {
        let infer_from_history =
            || Some(TreeRef::from_commit(self.exclusive.first()?.parent.clone()));
        self.recorded_start.clone().or_else(infer_from_history)
    }

    /// Returns the tree at the end of the feature's work, or `None` if that is the work tree.
    pub fn end_tree(&self) -> Option<TreeRef> {
        let infer_from_history =
            || Some(TreeRef::from_commit(Some(self.exclusive.last()?.commit_id()?.clone())));
        self.recorded_end.clone().or_else(infer_from_history)
    }
}

/// The features that have commits, each with those commits.
pub type AttributedFeatures = Vec<(FeatureRef, Arc<FeatureCommits>)>;

/// The commits of each feature of the plan.
#[derive(Clone, Debug, Default)]
pub struct Attribution {
    pub features: AttributedFeatures,
    /// Why older commits were not read. If set, a feature's commits may be missing.
    pub read_error: Option<ReadError>,
}

impl Attribution {
    /// Returns the commits by index in the list of `feature_index`, which may be a newer version.
    pub fn to_indexed(&self, feature_index: &FeatureIndex) -> Vec<Option<Arc<FeatureCommits>>> {
        let mut commits_by_index = vec![None; feature_index.list.features.len()];
        for (feature_ref, commits) in &self.features {
            if let Some(index) = feature_index.find(feature_ref) {
                commits_by_index[index] = Some(commits.clone());
            }
        }
        commits_by_index
    }
}
