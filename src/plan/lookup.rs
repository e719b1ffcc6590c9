//! The result of plan discovery: all plans found, and the current one.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::feature::FeatureList;
use super::format::PlanFormatInfo;
use crate::error::{Error, ParseError, Result};
use crate::util::paths;

/// The reason that a plan was selected as the current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum SelectionReason {
    #[strum(serialize = "named by --features")]
    Flag,
    #[strum(serialize = "named in the config")]
    Config,
    #[strum(serialize = "picked in the cockpit")]
    UserSelected,
    #[strum(serialize = "the only one found")]
    Only,
    #[strum(serialize = "the nearest, then by name")]
    Nearest,
    #[strum(serialize = "stamped, and not finished")]
    Stamped,
    #[strum(serialize = "named by its tool")]
    Tool,
    #[strum(serialize = "named by the branch")]
    Branch,
    #[strum(serialize = "it has the task that was started")]
    Started,
    #[strum(serialize = "the only one with open work")]
    OnlyOpen,
    #[strum(serialize = "the unfinished one changed last")]
    ChangedLast,
    #[strum(serialize = "the newest, since all are finished")]
    Newest,
}

/// Splits `plan_id` into its path and the `#` tag used when one file holds several plans.
pub fn split_plan_id(plan_id: &str) -> (&str, Option<&str>) {
    match plan_id.split_once(".json#") {
        Some((stem, tag)) => (&plan_id[..stem.len() + ".json".len()], Some(tag)),
        None => (plan_id, None),
    }
}

/// A plan found in the project, with its parse result.
#[derive(Clone, Debug, PartialEq)]
pub struct DiscoveredPlan {
    pub plan_id: String,
    pub format: &'static PlanFormatInfo,
    pub list: Result<Arc<FeatureList>, ParseError>,
}

impl DiscoveredPlan {
    /// Returns the path part of the plan id.
    pub fn path(&self) -> &str {
        split_plan_id(&self.plan_id).0
    }

    /// Returns whether all features are closed. A plan that fails to parse is not finished.
    pub fn is_finished(&self) -> bool {
        self.list.as_ref().is_ok_and(|list| list.is_finished())
    }
}

/// The result of selecting and parsing the current plan.
#[derive(Clone, Debug, Default)]
pub struct PlanLookup {
    pub path: Option<String>,
    /// The list's format or, without a list, the format of the tool that the project uses.
    pub format: &'static PlanFormatInfo,
    /// The directory that the plan describes and in which its commands run.
    pub project_directory: String,
    pub selection_reason: Option<SelectionReason>,
    /// The other JSON lists that were candidates for selection.
    pub alternative_paths: Vec<String>,
    /// The lower-ranked candidates that parsed successfully, by path.
    pub skipped_lists: Vec<(String, Arc<FeatureList>)>,
    /// Every plan of the project, this one included.
    pub plans: Vec<DiscoveredPlan>,
    /// The files and directories that store the plans' states.
    pub state_files: BTreeSet<String>,
    /// `None` if the list is missing or has an unrecoverable parse error.
    pub list: Option<Arc<FeatureList>>,
    pub parse_error: Option<ParseError>,
}

impl PlanLookup {
    /// Returns the current plan's id: its path, plus its tag if it has one.
    pub fn plan_id(&self) -> Option<&str> {
        let tagged = self.list.as_ref().filter(|list| split_plan_id(&list.plan_id).1.is_some());
        tagged.map(|list| list.plan_id.as_str()).or(self.path.as_deref())
    }

    /// Iterates over all plans except the current one.
    pub fn other_plans(&self) -> impl Iterator<Item = &DiscoveredPlan> {
        self.plans.iter().filter(|plan| Some(plan.plan_id.as_str()) != self.plan_id())
    }

    /// Iterates over the lists of the other plans that parsed successfully.
    pub fn other_lists(&self) -> impl Iterator<Item = &Arc<FeatureList>> {
        self.other_plans().filter_map(|plan| plan.list.as_ref().ok())
    }

    /// Returns the feature ids of all other plans.
    pub fn other_feature_ids(&self) -> HashSet<&str> {
        self.other_lists().flat_map(|list| list.iter()).map(|feature| &*feature.id).collect()
    }

    /// Returns whether `path` stores plan state and therefore does not count as work.
    pub fn is_state_file(&self, path: &str) -> bool {
        self.path.as_deref() == Some(path)
            || self.state_files.contains(path)
            || path.ends_with(".md") && self.state_files.contains(paths::parent(path))
    }

    /// Returns whether the project uses a plan tool but has no unarchived plan.
    pub fn is_between_plans(&self) -> bool {
        self.path.is_none() && !self.format.is_json()
    }

    /// Returns a hint on how to create a plan, without final punctuation.
    pub fn creation_hint(&self) -> String {
        match self.is_between_plans() {
            true => format!("Make a plan with {}", self.format.tool_name),
            false => "Run `countersign init` to make one".to_owned(),
        }
    }

    /// Returns the current list, or an input error that explains why there is none.
    pub fn require_list(&self) -> Result<&Arc<FeatureList>> {
        let describe_error =
            || self.parse_error.as_ref().map(ParseError::to_string).unwrap_or_default();
        self.list.as_ref().ok_or_else(|| match &self.path {
            Some(path) => Error::input(
                format!("{path}: {}", describe_error()),
                "Mend the file, or bring back the last good one with `git restore`.",
            ),
            None => Error::input(
                describe_error(),
                format!("{}, or name yours with --features FILE.", self.creation_hint()),
            ),
        })
    }
}
