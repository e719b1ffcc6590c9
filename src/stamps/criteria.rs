//! Detects changes to stamped criteria, for the workflow rules, the audit and the gate.

use super::record::Ledger;
use super::subjects::plan::get_stamped_features;
use crate::plan::feature::{Feature, FeatureCriteria, FeatureList};
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::FeatureRef;
use crate::util::digest::Digest;
use crate::workflow::board::{ApprovalState, Board};

/// A feature that was changed or removed after the plan stamp.
pub struct CriteriaDeviation<'a> {
    pub stamped: &'a FeatureRef,
    /// The feature's current index, or `None` if it was removed.
    pub current_index: Option<usize>,
}

/// Returns the features on `board` that deviate from the plan stamp. Approving the feature itself
/// accepts its new criteria.
pub fn find_criteria_deviations<'a>(
    ledger: &'a Ledger,
    board: &Board,
) -> Vec<CriteriaDeviation<'a>> {
    let stamped_features = get_stamped_features(ledger, &board.list);
    let is_intact = |feature_ref: &FeatureRef, current_index: usize| {
        matches_stamped_criteria(&board.list, &board.list.features[current_index], |digest| {
            *digest == feature_ref.criteria
        }) || board.features[current_index].approval == ApprovalState::Approved
    };

    let matches = stamped_features
        .iter()
        .zip(FeatureIndex::new(&board.list).match_features(stamped_features));
    let is_archived = |feature_ref: &FeatureRef| {
        board.list.archived.iter().any(|feature| feature.digest == feature_ref.criteria)
    };
    let deviations = matches.filter(|(feature_ref, current_index)| {
        !current_index.map_or_else(
            || is_archived(feature_ref),
            |current_index| is_intact(feature_ref, current_index),
        )
    });
    deviations
        .map(|(stamped, current_index)| CriteriaDeviation { stamped, current_index })
        .collect()
}

/// Returns whether `is_stamped` accepts the criteria of `feature`. Some plan formats add a task's
/// steps only when it starts, so for non-JSON lists a stamp without the steps also matches.
pub fn matches_stamped_criteria(
    list: &FeatureList,
    feature: &Feature,
    is_stamped: impl Fn(&Digest) -> bool,
) -> bool {
    let compute_stepless_digest =
        || FeatureCriteria { steps: Vec::new(), ..feature.criteria.clone() }.digest();
    is_stamped(&feature.digest) || !list.format.is_json() && is_stamped(&compute_stepless_digest())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::test_fixtures::{
        add_feature_stamp, add_plan_stamp, build_test_board, build_test_state,
    };
    use crate::stamps::record::StampVerdict;

    #[test]
    fn changed_or_removed_criteria_deviate_unless_approved() {
        for (features, approved_index, expected) in [
            ("A:done B:active C:todo", None, vec![]),
            ("B:todo A:todo", None, vec![]),
            ("A:todo B*:todo", None, vec![("B", Some(1))]),
            ("A:todo", None, vec![("B", None)]),
            ("A:todo B*:done", Some(1), vec![]),
            ("A:done B*:done", Some(0), vec![("B", Some(1))]),
        ] {
            let mut state = build_test_state(features);
            add_plan_stamp(&mut state, "A:todo B:todo");
            if let Some(index) = approved_index {
                add_feature_stamp(&mut state, index, StampVerdict::Approve);
            }

            let deviations = find_criteria_deviations(&state.ledger, &build_test_board(&state));
            let deviations: Vec<_> = deviations
                .iter()
                .map(|deviation| (deviation.stamped.id.as_str(), deviation.current_index))
                .collect();
            assert_eq!(deviations, expected, "{features}");
        }
    }
}
