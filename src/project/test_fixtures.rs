//! Builders of small plans and stamps for unit tests.

use std::sync::Arc;

use serde_json::{Value, json};

use super::snapshot::ProjectState;
use crate::config::settings::ListSchemaOverrides;
use crate::plan::feature::FeatureList;
use crate::plan::identity::FeatureRef;
use crate::plan::read::parse_plan_bytes;
use crate::proof::evidence::SignedTest;
use crate::stamps::record::{LedgerRecord, Stamp, StampPayload, StampVerdict, SubjectPayload};
use crate::stamps::subjects::feature::FeaturePayload;
use crate::stamps::subjects::plan::PlanPayload;
use crate::util::digest::Digest;
use crate::util::time::UnixMillis;
use crate::workflow::board::{Board, build_board};

fn build_feature_json(specification: &str) -> Value {
    let parts: Vec<&str> = specification.split(':').collect();
    let id = parts[0].trim_end_matches('*');
    json!({
        "id": id,
        "title": format!("Feature {id}"),
        "steps": [parts[0]],
        "status": parts[1],
        "depends_on": parts[2..],
    })
}

/// Builds a list from `features` such as `A:todo B:active:A`: each has an id, a state and its
/// dependencies. An id that ends in `*` has changed criteria.
pub fn build_test_list(features: &str) -> Arc<FeatureList> {
    let entries: Vec<Value> = features.split_whitespace().map(build_feature_json).collect();
    let text = json!({"features": entries}).to_string();

    Arc::new(
        parse_plan_bytes("features.json", &ListSchemaOverrides::default(), text.as_bytes())
            .unwrap()
            .0,
    )
}

/// Builds a state that contains only the list of `features`; see [`build_test_list`].
pub fn build_test_state(features: &str) -> ProjectState {
    ProjectState::from_list(Some(build_test_list(features)))
}

/// Builds the board of `state` without a work tree.
pub fn build_test_board(state: &ProjectState) -> Board {
    build_board(state, None, None).unwrap()
}

/// Adds a record as if it had been signed and verified.
pub fn add_test_stamp(
    state: &mut ProjectState,
    payload: &impl SubjectPayload,
    verdict: StampVerdict,
) {
    let records = &mut state.workflow.ledger.records;
    let stamp = Stamp {
        format: 1,
        project: "shop".into(),
        parent_ids: records.iter().map(|record| record.id.clone()).collect(),
        payload: StampPayload::from_subject(payload),
        verdict,
        note: String::new(),
        override_reason: None,
        timestamp: UnixMillis::default(),
        commit: None,
        branch: None,
        signer: "reviewer".into(),
        key: String::new(),
    };

    records.push(Arc::new(LedgerRecord {
        id: Digest::from_bytes(records.len().to_string()),
        stamp,
        line: String::new(),
    }));
}

/// Adds a stamp with `verdict` for the feature at `index`.
pub fn add_feature_stamp(state: &mut ProjectState, index: usize, verdict: StampVerdict) {
    add_feature_stamp_with_tests(state, index, verdict, &[]);
}

/// Adds a stamp with `verdict` and the signed `tests` for the feature at `index`.
pub fn add_feature_stamp_with_tests(
    state: &mut ProjectState,
    index: usize,
    verdict: StampVerdict,
    tests: &[SignedTest],
) {
    let list = state.list.list.clone().unwrap();
    let feature_ref = FeatureRef::from_feature(&list.features[index]);
    let payload = json!({
        "plan": list.to_plan_ref(),
        "feature": feature_ref,
        "fingerprint": "",
        "results": [],
        "walked": [],
        "tests": tests,
    });
    let payload: FeaturePayload = serde_json::from_value(payload).unwrap();
    add_test_stamp(state, &payload, verdict);
}

/// Adds an approval of a plan with `features`, regardless of the current list.
pub fn add_plan_stamp(state: &mut ProjectState, features: &str) {
    let list = build_test_list(features);
    let payload = PlanPayload {
        plan: list.to_plan_ref(),
        features: list.iter().map(FeatureRef::from_feature).collect(),
        config: Digest::default(),
        dropped: Some(Vec::new()),
        wip_limit: None,
    };
    add_test_stamp(state, &payload, StampVerdict::Approve);
}
