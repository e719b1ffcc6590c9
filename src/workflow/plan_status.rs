//! The status of the current plan and of the other plans, including their unstamped features.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::board::{ApprovalState, Board, StateCounts, build_board_for_rules};
use crate::error::ParseError;
use crate::history::ReviewHistory;
use crate::history::revision::ListVersion;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureDiff;
use crate::plan::lookup::{DiscoveredPlan, split_plan_id};
use crate::project::snapshot::{ProjectState, WorkflowState};

/// The location, format and parse status of the current feature list.
#[derive(Clone, Debug, Serialize)]
pub struct ListStatus {
    pub path: Option<String>,
    pub format: Option<&'static str>,
    pub tag: Option<String>,
    #[serde(rename = "problem")]
    pub parse_error: Option<ParseError>,
    #[serde(rename = "chosen")]
    pub selection_reason: &'static str,
    #[serde(rename = "others")]
    pub alternative_paths: Vec<String>,
    pub warnings: Vec<String>,
}

/// The status of one plan of the project.
#[derive(Clone, Debug, Serialize)]
pub struct PlanStatus {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    pub format: &'static str,
    #[serde(rename = "current")]
    pub is_current: bool,
    /// `None` if the plan cannot be parsed.
    pub counts: Option<StateCounts>,
    #[serde(rename = "problem")]
    pub parse_error: Option<ParseError>,
    /// For a non-current plan, the number of unstamped features done since the baseline.
    #[serde(rename = "to_stamp")]
    pub unstamped_count: usize,
    #[serde(skip)]
    pub is_archived: bool,
    #[serde(skip)]
    pub plan_id: String,
}

impl PlanStatus {
    /// Returns whether the plan is valid and all its features are done or dropped.
    pub fn is_finished(&self) -> bool {
        self.counts.is_some_and(|counts| {
            counts.todo + counts.active + counts.blocked + counts.unknown == 0
        })
    }

    /// Formats the progress, as in `4 of 14 done`.
    pub fn format_progress(&self) -> String {
        match self.counts {
            Some(StateCounts { todo, active, blocked, done, unknown, .. }) => {
                format!("{done} of {} done", todo + active + blocked + done + unknown)
            }
            None => "does not read".to_owned(),
        }
    }
}

/// Serializes one entry per file. A file with several tags is represented by its current tag, or
/// else its first, and lists all of them.
pub fn serialize_plans_by_path<S: serde::Serializer>(
    plans: &[PlanStatus],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Entry<'a> {
        #[serde(flatten)]
        plan: &'a PlanStatus,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tags: Vec<&'a String>,
    }

    let groups = plans.chunk_by(|a, b| a.path == b.path).filter(|group| !group[0].is_archived);
    serializer.collect_seq(groups.map(|group| Entry {
        plan: group.iter().find(|plan| plan.is_current).unwrap_or(&group[0]),
        tags: group.iter().filter_map(|plan| plan.tag.as_ref()).collect(),
    }))
}

/// A non-current plan that changed since the review baseline.
pub struct ChangedPlan<'a> {
    /// The plan's list at the baseline.
    baseline_list: Option<&'a Arc<FeatureList>>,
    /// The board of the plan's latest version, which may be archived.
    pub board: Board,
}

/// Returns the non-current plans that changed in `history`, keyed by their path in its revisions.
pub fn find_changed_plans<'a>(
    workflow: &WorkflowState,
    history: &'a ReviewHistory,
) -> BTreeMap<&'a str, ChangedPlan<'a>> {
    let mut versions: BTreeMap<&str, (_, _)> = BTreeMap::new();
    for change in history
        .revisions
        .iter()
        .flat_map(|revision| &revision.list_changes)
        .filter(|change| !change.is_current)
    {
        let (_, latest_list) =
            versions.entry(&change.path).or_insert((change.before.as_parsed(), None));
        if !matches!(change.after, ListVersion::Invalid(_)) {
            *latest_list = change.after.as_parsed();
        }
    }

    versions
        .into_iter()
        .filter_map(|(path, (baseline_list, latest_list))| {
            Some((
                path,
                ChangedPlan {
                    baseline_list,
                    board: build_other_plan_board(workflow, latest_list?)?,
                },
            ))
        })
        .collect()
}

/// Builds the board of the plan whose last valid version is `latest_list`, unless it is current.
fn build_other_plan_board(
    workflow: &WorkflowState,
    latest_list: &Arc<FeatureList>,
) -> Option<Board> {
    // An archived plan that was selected explicitly is the current plan.
    if Some(&*latest_list.plan_id) == workflow.list.plan_id() {
        return None;
    }
    let live_list = workflow.list.other_lists().find(|list| list.plan_id == latest_list.plan_id);
    let list = live_list.filter(|list| list.format.is_json()).unwrap_or(latest_list);
    Some(build_board_for_rules(workflow, list))
}

impl ChangedPlan<'_> {
    fn count_unstamped(&self) -> usize {
        let empty_list = FeatureList::default();
        let by_id = self.board.statuses_by_id();
        let diff = FeatureDiff::new(
            self.baseline_list.map_or(&empty_list, AsRef::as_ref),
            &self.board.list,
        );

        let done_statuses = diff
            .new_in_state(FeatureState::Done)
            .filter_map(|feature| by_id.get(feature.id.as_str()));
        done_statuses
            .filter(|status| matches!(status.approval, ApprovalState::None | ApprovalState::Void))
            .count()
    }
}

/// Builds the status of every plan, and of each archived plan that has unstamped features.
pub fn build_plan_statuses(
    state: &ProjectState,
    history: Option<&ReviewHistory>,
) -> Vec<PlanStatus> {
    let changed_plans =
        history.map(|history| find_changed_plans(state, history)).unwrap_or_default();
    let mut unmatched_plans: BTreeMap<&str, &ChangedPlan> = changed_plans
        .values()
        .map(|changed_plan| (&*changed_plan.board.list.plan_id, changed_plan))
        .collect();

    let mut statuses = Vec::new();
    for plan in &state.list.plans {
        let unstamped_count =
            unmatched_plans.remove(&*plan.plan_id).map_or(0, ChangedPlan::count_unstamped);
        statuses.push(PlanStatus { unstamped_count, ..build_plan_status(state, plan) });
    }

    for (plan_id, changed_plan) in
        unmatched_plans.into_iter().filter(|(_, changed_plan)| changed_plan.count_unstamped() > 0)
    {
        let list = changed_plan.board.list.clone();
        let plan =
            DiscoveredPlan { plan_id: plan_id.to_owned(), format: list.format, list: Ok(list) };
        statuses.push(PlanStatus {
            unstamped_count: changed_plan.count_unstamped(),
            is_archived: true,
            ..build_plan_status(state, &plan)
        });
    }
    statuses
}

fn build_plan_status(state: &ProjectState, plan: &DiscoveredPlan) -> PlanStatus {
    let is_current = state.list.plan_id() == Some(&plan.plan_id);
    let list = if is_current { state.list.list.as_ref() } else { plan.list.as_ref().ok() };

    PlanStatus {
        path: plan.path().to_owned(),
        tag: split_plan_id(&plan.plan_id).1.map(str::to_owned),
        format: plan.format.name,
        is_current,
        counts: list.map(|list| StateCounts::from_list(list)),
        parse_error: plan.list.as_ref().err().cloned(),
        unstamped_count: 0,
        is_archived: false,
        plan_id: plan.plan_id.clone(),
    }
}
