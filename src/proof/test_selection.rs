//! Stores the user's selection of a feature's tests.

use super::evidence::TestSelection;
use crate::error::Result;
use crate::plan::feature_matching::FeatureIndex;
use crate::plan::identity::FeatureRef;
use crate::project::state_loader::ProjectStateLoader;
use crate::project::workspace::Workspace;
use crate::test_runners::test_result::TestId;

/// Stores `tests` for the feature `id`. `None` restores automatic linking.
pub fn save_test_selection(
    workspace: &Workspace,
    id: &str,
    tests: Option<Vec<TestId>>,
) -> Result<()> {
    let state = ProjectStateLoader::new(workspace).load();
    let list = state.list.require_list()?;
    let index = list.require_index(id)?;
    let feature_index = FeatureIndex::new(list);

    workspace.reviewer_store.test_selections().update(|selections| {
        selections.retain(|old| {
            !old.plan.matches(list) || feature_index.find(&old.feature) != Some(index)
        });
        let feature = FeatureRef::from_feature(&list.features[index]);
        selections.extend(tests.map(|tests| TestSelection {
            plan: list.to_plan_ref(),
            feature,
            tests,
        }));
    })
}
