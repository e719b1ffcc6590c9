//! Represents each change to a feature list as a pair of valid versions.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use crate::history::ReviewHistory;
use crate::history::revision::{ListVersion, Revision};
use crate::plan::feature::{Feature, FeatureList};
use crate::plan::feature_matching::FeatureDiff;
use crate::plan::identity::{has_same_features, is_same_plan};
use crate::project::snapshot::ProjectState;
use crate::stamps::criteria::matches_stamped_criteria;
use crate::stamps::record::Ledger;
use crate::stamps::subjects::plan::get_stamped_features;
use crate::util::digest::Digest;

static EMPTY_LIST: LazyLock<FeatureList> = LazyLock::new(FeatureList::default);

/// One revision's change to one feature list.
pub struct PlanRevision<'a> {
    pub revision: &'a Revision,
    /// The list's path; the current path for the board's list.
    pub path: Option<&'a str>,
    pub kind: PlanRevisionKind,
    pub before: &'a FeatureList,
    pub after: &'a FeatureList,
    pub feature_diff: FeatureDiff<'a>,
    /// Whether the board shows these features.
    pub is_on_board: bool,
    ledger: &'a Ledger,
    stamped_criteria: OnceCell<HashSet<&'a Digest>>,
}

/// How a revision changed a feature list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlanRevisionKind {
    Edited,
    /// The same features under another `branchName`.
    Renamed,
    /// Most features are different.
    Replaced,
    Created,
    /// Deleted with no replacement list.
    Deleted,
    Archived,
}

impl<'a> PlanRevision<'a> {
    /// Returns whether the two versions can be compared feature by feature.
    pub fn is_edit(&self) -> bool {
        matches!(self.kind, PlanRevisionKind::Edited | PlanRevisionKind::Renamed)
    }

    /// Returns whether a plan stamp on the earlier version covers the exact criteria of `feature`.
    pub fn is_in_stamped_plan(&self, feature: &Feature) -> bool {
        let collect_criteria = || {
            get_stamped_features(self.ledger, self.before)
                .iter()
                .map(|reference| &reference.criteria)
                .collect()
        };
        let criteria = self.stamped_criteria.get_or_init(collect_criteria);
        matches_stamped_criteria(self.before, feature, |digest| criteria.contains(digest))
    }
}

/// Returns every change to a feature list in `history`.
pub fn collect_plan_revisions<'a>(
    state: &'a ProjectState,
    history: &'a ReviewHistory,
) -> Vec<PlanRevision<'a>> {
    let build_revision =
        |revision, path: Option<&'a str>, kind, before, after: &'a FeatureList| PlanRevision {
            feature_diff: FeatureDiff::new_ignoring_branch(before, after),
            is_on_board: state.list.list.as_ref().is_some_and(|list| {
                // JSON lists can be renamed or replaced. Other plans have a fixed path.
                let may_be_same_plan = after.format.is_json()
                    || after.branch == list.branch
                    || path == state.list.path.as_deref()
                        && list.plan_id == state.list.path.clone().unwrap_or_default();
                may_be_same_plan && has_same_features(after, list)
            }),
            ledger: &state.ledger,
            stamped_criteria: OnceCell::new(),
            revision,
            path,
            kind,
            before,
            after,
        };

    let mut revisions = Vec::new();
    let mut last_valid: HashMap<Option<&str>, &FeatureList> = HashMap::new();
    let mut removed_lists: Vec<(&Revision, Option<&str>, PlanRevisionKind, &FeatureList)> =
        Vec::new();

    for step in &history.revisions {
        for list in &step.list_changes {
            let path =
                if list.is_current { state.list.path.as_deref() } else { Some(list.path.as_str()) };
            // Skip an unparsable version, so that it never reads as "all removed".
            let before = list.before.as_parsed().map(AsRef::as_ref).or(last_valid.remove(&path));

            match &list.after {
                ListVersion::Invalid(_) => last_valid.extend(before.map(|before| (path, before))),
                ListVersion::Absent => removed_lists.extend(
                    before.map(|before| (&**step, path, PlanRevisionKind::Deleted, before)),
                ),
                // A list that is created in an archive was never an active plan.
                ListVersion::Parsed(_) if list.is_archived && before.is_none() => {}
                ListVersion::Parsed(after) => {
                    // Deleting a list and adding it later, under any name, is an edit.
                    let before = before.or_else(|| {
                        let index = removed_lists
                            .iter()
                            .rposition(|(.., old)| can_be_restored_as(old, after))?;
                        Some(removed_lists.remove(index).3)
                    });
                    revisions.push(build_revision(
                        &**step,
                        path,
                        classify_plan_revision(before, after),
                        before.unwrap_or(&EMPTY_LIST),
                        after,
                    ));
                    match list.is_archived {
                        true => removed_lists.push((step, path, PlanRevisionKind::Archived, after)),
                        false => _ = last_valid.insert(path, after),
                    }
                }
            }
        }
    }

    for (step, path, kind, before) in removed_lists {
        let path = path.filter(|_| state.list.path.is_some());
        revisions.push(build_revision(step, path, kind, before, &EMPTY_LIST));
    }
    revisions
}

fn can_be_restored_as(old: &FeatureList, new: &FeatureList) -> bool {
    old.format.is_json() && new.format.is_json()
        || old.branch == new.branch
        || has_same_features(old, new) && !old.is_finished()
}

fn classify_plan_revision(before: Option<&FeatureList>, after: &FeatureList) -> PlanRevisionKind {
    match before {
        None => PlanRevisionKind::Created,
        Some(before) if is_same_plan(before, after) => PlanRevisionKind::Edited,
        Some(before) if has_same_features(before, after) => PlanRevisionKind::Renamed,
        Some(_) => PlanRevisionKind::Replaced,
    }
}
