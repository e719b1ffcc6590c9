//! `seen` stamps, which mark the history up to a commit as reviewed without approving it.

use serde::{Deserialize, Serialize};

use super::subject::{DraftContext, StampDraft, StampSubject};
use crate::error::{Error, Result};
use crate::git::object_id::ObjectId;
use crate::monitor::messages::SubjectRef;
use crate::stamps::record::{StampPayload, SubjectPayload};

#[derive(Serialize, Deserialize)]
struct SeenPayload {
    commit: Option<ObjectId>,
}

impl SubjectPayload for SeenPayload {
    const SUBJECT: &str = SubjectRef::SEEN;
}

/// The `seen` stamp subject.
pub struct SeenSubject;

impl StampSubject for SeenSubject {
    fn name(&self) -> &'static str {
        SeenPayload::SUBJECT
    }

    fn can_parse(&self, payload: &StampPayload) -> bool {
        payload.downcast::<SeenPayload>().is_some()
    }

    fn group_key(&self, payload: &StampPayload) -> String {
        format!("{:?}", payload.downcast().map(|seen_payload: &SeenPayload| &seen_payload.commit))
    }

    fn moves_baseline(&self) -> bool {
        true
    }

    fn should_notify_agent(&self) -> bool {
        false
    }

    fn build_draft(&self, context: &DraftContext, subject: &SubjectRef) -> Result<StampDraft> {
        let Some(head) = &context.tree.head else {
            return Err(Error::refused(
                "there are no commits yet",
                "Commit first: a `seen` stamp marks a point in history.",
            ));
        };

        let line = format!("history up to {} is seen; nothing is approved", head.short());
        Ok(StampDraft::new(
            subject,
            StampPayload::from_subject(&SeenPayload { commit: Some(head.clone()) }),
            vec![line],
        ))
    }

    fn describe(&self, _payload: &StampPayload) -> Vec<String> {
        vec!["history up to that commit; it approves nothing".to_owned()]
    }
}
