//! Finding stamps, with which the reviewer acknowledges a finding.

use serde::{Deserialize, Serialize};

use super::subject::{DraftContext, StampDraft, StampSubject};
use crate::error::{Error, Result};
use crate::monitor::messages::SubjectRef;
use crate::stamps::precedence::{filter_records, index_effective_records};
use crate::stamps::record::{Ledger, LedgerRecord, StampPayload, StampVerdict, SubjectPayload};
use crate::util::digest::Digest;
use crate::util::{paths, text};

/// The signed payload of a finding stamp.
#[derive(Serialize, Deserialize)]
pub struct FindingPayload {
    pub id: String,
    pub kind: String,
    pub detail: String,
    /// The acknowledged items. Older stamps record only the id.
    #[serde(default)]
    pub items: Vec<String>,
    /// Whether the finding was already committed, so that no later change is covered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "committed")]
    pub is_committed: bool,
}

impl SubjectPayload for FindingPayload {
    const SUBJECT: &str = SubjectRef::FINDING;
}

/// Returns the stamps that acknowledge a finding and are not revoked.
pub fn list_acknowledgements(ledger: &Ledger) -> Vec<(&LedgerRecord, &FindingPayload)> {
    let effective_records = index_effective_records(ledger, |payload| {
        payload.downcast().map(|finding_payload: &FindingPayload| &finding_payload.id)
    });
    let approvals = effective_records
        .into_values()
        .filter(|record| record.stamp.verdict == StampVerdict::Approve);
    approvals.filter_map(|record| Some((&**record, record.stamp.payload.downcast()?))).collect()
}

/// Returns the ids of the acknowledgements that a new baseline consumes. Linking to them keeps them
/// from covering a recurrence of the finding.
pub(super) fn list_consumed_acknowledgements(context: &DraftContext) -> Vec<Digest> {
    let ledger = &context.state.ledger;
    let tree = context.tree;
    let is_tree_clean =
        tree.uncommitted.iter().all(|change| paths::is_countersign_path(&change.path));
    // An acknowledgement of uncommitted work is still needed for the commit of that work.
    let is_consumed = |record: &&LedgerRecord| {
        !ledger.store_only_ids.contains(&record.id)
            && (is_tree_clean || record.stamp.commit != tree.head)
    };

    list_acknowledgements(ledger)
        .into_iter()
        .map(|(record, _)| record)
        .filter(is_consumed)
        .map(|record| record.id.clone())
        .collect()
}

/// The `finding` stamp subject.
pub struct FindingSubject;

impl StampSubject for FindingSubject {
    fn name(&self) -> &'static str {
        FindingPayload::SUBJECT
    }

    fn can_parse(&self, payload: &StampPayload) -> bool {
        payload.downcast::<FindingPayload>().is_some()
    }

    fn group_key(&self, payload: &StampPayload) -> String {
        format!("{:?}", self.id(payload))
    }

    fn requires_id(&self) -> bool {
        true
    }

    fn id(&self, payload: &StampPayload) -> Option<String> {
        payload.downcast().map(|finding_payload: &FindingPayload| finding_payload.id.clone())
    }

    fn should_notify_agent(&self) -> bool {
        false
    }

    fn build_draft(&self, context: &DraftContext, subject: &SubjectRef) -> Result<StampDraft> {
        let open_findings = context.report.findings.partial_value();
        let id = subject.id.as_deref().unwrap_or_default();
        if let Some(finding) = open_findings.iter().find(|finding| finding.id == id) {
            let finding_payload = FindingPayload {
                id: id.to_owned(),
                kind: finding.kind.to_string(),
                detail: finding.detail.clone(),
                items: finding.items.clone(),
                is_committed: finding.commit.is_some(),
            };

            return Ok(StampDraft::new(
                subject,
                StampPayload::from_subject(&finding_payload),
                vec![format!("{}: {}", finding.kind, finding.detail)],
            ));
        }

        // An acknowledged finding is no longer listed, but its stamp can still be revoked.
        if let Some(earlier_record) =
            filter_records(&context.state.ledger, |finding_payload: &FindingPayload| {
                finding_payload.id == id
            })
            .first()
        {
            return Ok(StampDraft::new(subject, earlier_record.stamp.payload.clone(), Vec::new()));
        }

        let nearest =
            text::find_closest_match(id, open_findings.iter().map(|finding| finding.id.as_str()));
        let hint =
            nearest.map_or_else(String::new, |nearest| format!("; the nearest is {nearest}"));
        Err(Error::input(
            format!("no finding has the id {id}{hint}"),
            "`countersign audit` lists them.",
        ))
    }

    fn describe(&self, payload: &StampPayload) -> Vec<String> {
        payload
            .downcast()
            .into_iter()
            .map(|finding_payload: &FindingPayload| {
                format!("{}: {}", finding_payload.kind, finding_payload.detail)
            })
            .collect()
    }
}
