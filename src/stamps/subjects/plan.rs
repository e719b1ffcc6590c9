//! Plan stamps, which sign every feature's criteria and the config.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::subject::{
    DraftContext, StampDraft, StampSubject, ValidityContext, describe_supersession,
};
use crate::error::{Error, Result};
use crate::evaluator::results::find_plan_evaluation;
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::stamps::precedence::{
    RecordGroup, collect_head_ids, filter_records, find_effective_record,
};
use crate::stamps::record::{Ledger, LedgerRecord, StampPayload, StampVerdict, SubjectPayload};
use crate::util::digest::Digest;
use crate::util::text;

const MAX_SHOWN_FEATURES: usize = 200;

/// The signed payload of a plan stamp.
#[derive(Serialize, Deserialize)]
pub struct PlanPayload {
    pub plan: PlanRef,
    pub features: Vec<FeatureRef>,
    pub config: Digest,
    /// The ids of the features that were already dropped. Older stamps omit them.
    pub dropped: Option<Vec<String>>,
    /// The WIP limit set in the list.
    pub wip_limit: Option<usize>,
}

impl SubjectPayload for PlanPayload {
    const SUBJECT: &str = SubjectRef::PLAN;
}

fn filter_plan_records<'a>(ledger: &'a Ledger, list: &FeatureList) -> RecordGroup<'a> {
    filter_records(ledger, |plan_payload: &PlanPayload| plan_payload.plan.matches(list))
}

/// Returns the effective record on the plan of `list`.
pub fn find_effective_plan_record<'a>(
    ledger: &'a Ledger,
    list: &FeatureList,
) -> Option<&'a Arc<LedgerRecord>> {
    find_effective_record(&filter_plan_records(ledger, list))
}

/// Returns the effective record on the plan of `list` and its payload, if it is an approval.
pub fn find_plan_approval<'a>(
    ledger: &'a Ledger,
    list: &FeatureList,
) -> Option<(&'a LedgerRecord, &'a PlanPayload)> {
    let record = find_effective_plan_record(ledger, list)
        .filter(|record| record.stamp.verdict == StampVerdict::Approve)?;
    Some((record, record.stamp.payload.downcast()?))
}

/// Returns the features that the approving plan stamp of `list` covers.
pub fn get_stamped_features<'a>(ledger: &'a Ledger, list: &FeatureList) -> &'a [FeatureRef] {
    find_plan_approval(ledger, list).map_or(&[], |(_, plan_payload)| &plan_payload.features)
}

/// Returns the id of the plan stamp that a baseline-moving stamp links to as a parent.
pub(super) fn find_plan_parent_id(context: &DraftContext) -> Option<Digest> {
    let record =
        find_effective_plan_record(&context.state.ledger, context.state.list.list.as_ref()?)?;
    Some(record.id.clone()).filter(|id| !context.state.ledger.store_only_ids.contains(id))
}

/// The `plan` stamp subject.
pub struct PlanSubject;

impl StampSubject for PlanSubject {
    fn name(&self) -> &'static str {
        PlanPayload::SUBJECT
    }

    fn can_parse(&self, payload: &StampPayload) -> bool {
        payload.downcast::<PlanPayload>().is_some()
    }

    fn group_key(&self, payload: &StampPayload) -> String {
        format!("{:?}", payload.downcast().map(|plan_payload: &PlanPayload| &plan_payload.plan))
    }

    fn build_draft(&self, context: &DraftContext, subject: &SubjectRef) -> Result<StampDraft> {
        let list = &context.require_board()?.list;
        let settings = &context.state.settings;
        if let Some(error) = &settings.parse_error {
            return Err(Error::input(
                format!("the config is broken: {error}"),
                "A plan stamp covers it: mend it first.",
            ));
        }

        let dropped: Vec<String> =
            list.filter_by_state(FeatureState::Dropped).map(|feature| feature.id.clone()).collect();
        let mut lines = vec![format!(
            "the criteria of {}, and the config",
            text::format_count(list.features.len(), "feature")
        )];

        if !dropped.is_empty() {
            lines.push(format!("accepts as dropped: {}", text::join_truncated(&dropped, 8)));
        }
        if let Some(limit @ 2..) = list.wip_limit {
            lines.push(format!("accepts the list's own WIP limit of {limit}"));
        }

        lines.extend(
            find_plan_evaluation(context.state, list, None)
                .iter()
                .flat_map(|evaluation| evaluation.format_lines()),
        );
        lines.extend(
            list.iter()
                .take(MAX_SHOWN_FEATURES)
                .map(|feature| format!("{} {}", feature.id, feature.title())),
        );

        // Line endings differ between checkouts, and must not change the config's digest.
        let plan_payload = PlanPayload {
            plan: list.to_plan_ref(),
            features: list.iter().map(FeatureRef::from_feature).collect(),
            config: Digest::from_bytes(
                settings.file_text.as_deref().unwrap_or_default().replace("\r\n", "\n"),
            ),
            dropped: Some(dropped),
            wip_limit: list.wip_limit,
        };
        let mut draft = StampDraft::new(subject, StampPayload::from_subject(&plan_payload), lines);
        draft.parent_ids = collect_head_ids(&filter_plan_records(&context.state.ledger, list));

        if settings.has_pending_changes {
            draft.unmet_conditions.push(
                "the config differs from the one that you accepted; `countersign init` shows the \
                 change"
                    .into(),
            );
        }
        Ok(draft)
    }

    fn describe(&self, payload: &StampPayload) -> Vec<String> {
        let features = payload
            .downcast()
            .into_iter()
            .flat_map(|plan_payload: &PlanPayload| &plan_payload.features)
            .take(500);
        std::iter::once("the config".to_owned())
            .chain(features.map(|feature_ref| format!("{} {}", feature_ref.id, feature_ref.title)))
            .collect()
    }

    fn find_invalidation_reason(
        &self,
        record: &LedgerRecord,
        _effective_record: Option<&Arc<LedgerRecord>>,
        context: &ValidityContext,
    ) -> Option<String> {
        let plan_payload: &PlanPayload = record.stamp.payload.downcast()?;
        let (board, feature_index) = match context.find_board_for_plan(&plan_payload.plan) {
            Ok(found) => found,
            Err(reason) => return Some(reason),
        };

        describe_supersession(record, context.plan_record).or_else(|| {
            let current = plan_payload
                .features
                .iter()
                .zip(feature_index.match_features(&plan_payload.features));
            let changed = current.filter(|(feature_ref, index)| {
                index.is_none_or(|index| board.list.features[index].digest != feature_ref.criteria)
            });
            let ids = text::join_truncated(changed.map(|(feature_ref, _)| &feature_ref.id), 5);
            (!ids.is_empty()).then(|| format!("lapsed for {ids}: changed or removed"))
        })
    }

    fn describe_difference(&self, shown: &StampPayload, current: &StampPayload) -> Option<String> {
        let shown: &PlanPayload = shown.downcast()?;
        let current: &PlanPayload = current.downcast()?;
        if shown.features == current.features {
            return (shown.config != current.config).then(|| "the config".to_owned());
        }

        let changed =
            shown.features.iter().filter(|feature_ref| !current.features.contains(feature_ref));
        let added = current
            .features
            .iter()
            .filter(|feature_ref| shown.features.iter().all(|old| old.id != feature_ref.id));
        Some(format!(
            "the criteria of {}",
            text::join_truncated(changed.chain(added).map(|feature_ref| &feature_ref.id), 5)
        ))
    }
}
