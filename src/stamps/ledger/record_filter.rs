//! Selects the ledger lines that the workflow rules need, so that the hook verifies only those.
//!
//! A line whose header does not deserialize is selected. A forged line can displace the record that
//! it claims to follow, so if a selected line does not verify, the caller must read the whole
//! ledger.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::monitor::messages::SubjectRef;
use crate::stamps::record::StampVerdict;
use crate::util::digest::Digest;

/// The unverified fields of a record that decide whether it is selected.
#[derive(Deserialize)]
struct RecordHeader<'a> {
    /// The ids of the records that this one follows.
    after: Vec<&'a str>,
    subject: &'a str,
    verdict: StampVerdict,
    #[serde(borrow)]
    covers: PayloadHeader<'a>,
}

#[derive(Deserialize)]
struct PayloadHeader<'a> {
    #[serde(borrow)]
    feature: Option<FeatureHeader<'a>>,
}

#[derive(Deserialize, PartialEq)]
struct FeatureHeader<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    title: Cow<'a, str>,
}

struct LedgerLine<'a> {
    text: &'a str,
    header: RecordHeader<'a>,
}

impl RecordHeader<'_> {
    /// Returns whether this is a plan stamp, a rejection, or a stamp on a feature whose id or title
    /// is in `names`.
    fn is_relevant(&self, names: &HashSet<&str>) -> bool {
        let is_named = self.covers.feature.as_ref().is_none_or(|feature| {
            names.contains(feature.id.as_ref()) || names.contains(feature.title.as_ref())
        });
        self.subject == SubjectRef::PLAN || self.verdict == StampVerdict::Reject || is_named
    }
}

/// Returns the record id of a `line` in canonical form. For any other line the result matches no
/// record's `after`, so nothing supersedes that line.
fn compute_record_id(line: &str) -> Option<Digest> {
    let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(line).ok()?;
    fields.remove("signature");
    serde_json::to_string(&fields).ok().map(Digest::from_bytes)
}

/// Returns the lines of `texts` that hold the latest plan stamps and rejections, their successors,
/// and the latest stamps on the features whose id or title is in `names`.
pub fn select_rule_records<'a>(texts: &[&'a str], names: &[&str]) -> HashSet<&'a str> {
    let names: HashSet<&str> = names.iter().copied().collect();
    let mut selected = HashSet::new();
    let mut lines = Vec::new();

    let all_lines = texts.iter().flat_map(|text| text.lines()).map(str::trim);
    for text in all_lines.filter(|text| !text.is_empty()) {
        match serde_json::from_str::<RecordHeader>(text) {
            Ok(header) if [SubjectRef::PLAN, SubjectRef::FEATURE].contains(&header.subject) => {
                lines.push(LedgerLine { text, header });
            }
            Ok(_) => {}
            Err(_) => _ = selected.insert(text),
        }
    }

    let mut successors: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, line) in lines.iter().enumerate() {
        for id in &line.header.after {
            successors.entry(id).or_default().push(index);
        }
    }

    let mut is_queued: Vec<bool> =
        lines.iter().map(|line| line.header.is_relevant(&names)).collect();
    let mut queue: Vec<usize> = (0..lines.len()).filter(|index| is_queued[*index]).collect();

    // A record names its predecessors by hash, so verifying the last of a chain authenticates all
    // of it.
    while let Some(line) = queue.pop().map(|index| &lines[index]) {
        let successor_indices =
            compute_record_id(line.text).and_then(|id| successors.get(id.as_str()));
        let mut is_superseded = false;

        for &index in successor_indices.into_iter().flatten() {
            let successor = &lines[index].header;
            if successor.subject != line.header.subject {
                continue;
            }

            is_superseded |= successor.covers.feature == line.header.covers.feature;
            if !is_queued[index] {
                is_queued[index] = true;
                queue.push(index);
            }
        }
        if !is_superseded {
            selected.insert(line.text);
        }
    }
    selected
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEDGER: &str = include_str!("../../../tests/fixtures/format-1/shared/approvals.jsonl");

    /// Returns the subject and verdict of each selected line, sorted.
    fn describe_selection(text: &str, names: &[&str]) -> String {
        let mut descriptions = Vec::new();
        for line in select_rule_records(&[text], names) {
            descriptions.push(match serde_json::from_str::<RecordHeader>(line) {
                Ok(header) => format!("{} {}", header.subject, header.verdict),
                Err(_) => "other".to_owned(),
            });
        }
        descriptions.sort();
        descriptions.join(", ")
    }

    #[test]
    fn selects_the_last_record_of_each_relevant_chain() {
        assert_eq!(describe_selection(LEDGER, &[]), "plan approve");
        assert_eq!(describe_selection(LEDGER, &["One"]), "feature approve, plan approve");
        assert_eq!(
            describe_selection(&LEDGER.replace("revise", "reject"), &[]),
            "feature reject, plan approve"
        );
        assert_eq!(
            describe_selection(&format!("{LEDGER}{{ \"verdict\": \"reject\" }}"), &[]),
            "other, plan approve"
        );
    }

    #[test]
    fn selects_a_line_with_a_duplicate_key() {
        let line =
            r#"{"after":[],"covers":{},"subject":"seen","subject":"plan","verdict":"reject"}"#;
        assert_eq!(describe_selection(line, &[]), "other");
    }
}
