//! Tests of commit attribution.
use std::sync::Arc;

use super::attribute_commits;
use super::feature_commits::{AttributedCommit, TreeRef, WorkInterval, WorkRecord};
use crate::git::object_id::{Blob, Commit, FileChange, ObjectId};
use crate::plan::identity::FeatureRef;
use crate::project::snapshot::ProjectState;
use crate::project::test_fixtures::build_test_state;
use crate::proof::evidence::StoredEvidence;
use crate::util::time::UnixMillis;

fn make_blob(content: &str) -> Option<Blob> {
    Some(Blob { mode: Blob::FILE, id: ObjectId(content.into()) })
}

fn make_commit_id(position: usize) -> ObjectId {
    ObjectId(position.to_string())
}

/// Parses lines such as `Add the cart | cart.py +F1 >F2`: the message, changed files, finished
/// features and started features. Commits are numbered from 1, and nothing is uncommitted.
fn parse_commits(state: &ProjectState, lines: &[&str]) -> Vec<Arc<AttributedCommit>> {
    let list = state.list.list.as_ref().unwrap();
    let mut commits = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let (message, words) = line.split_once(" | ").unwrap();
        let (subject, body) = message.split_once('\n').unwrap_or((message, ""));
        let find_features = |sign| -> Vec<FeatureRef> {
            let ids = words.split(' ').filter_map(|word| word.strip_prefix(sign));
            ids.map(|id| FeatureRef::from_feature(&list.features[list.require_index(id).unwrap()]))
                .collect()
        };
        let make_change = |path: &str| FileChange {
            path: path.into(),
            old_path: None,
            old: None,
            new: make_blob(&format!("{path} {}", index + 1)),
        };
        commits.push(Arc::new(AttributedCommit {
            is_for_other_plan: false,
            commit: Some(Arc::new(Commit {
                id: make_commit_id(index + 1),
                is_merge: false,
                timestamp: UnixMillis::default(),
                author: String::new(),
                subject: subject.into(),
                body: body.into(),
            })),
            parent: Some(make_commit_id(index)),
            changes: words.split(' ').filter(|word| word.contains('.')).map(make_change).collect(),
            finished_features: find_features('+'),
            stopped_features: find_features('+'),
            started_features: find_features('>'),
            is_plan_start: words.contains("first"),
            added_tests: Vec::new(),
        }));
    }
    commits.push(Arc::new(AttributedCommit {
        parent: Some(make_commit_id(lines.len())),
        ..AttributedCommit::default()
    }));
    commits
}

/// Returns text such as `F1=1,2 F2=~F3`: exclusive commits, then features that share commits.
fn format_attribution(state: &ProjectState, lines: &[&str]) -> String {
    let entries = attribute_commits(state, &parse_commits(state, lines)).into_iter().map(
        |(feature_ref, commits)| {
            let exclusive_ids: Vec<String> =
                commits.exclusive_commit_ids().into_iter().map(|commit| commit.0).collect();
            let shared: String = commits.shared_with.iter().map(|id| format!("~{id}")).collect();
            format!("{}={}{shared}", feature_ref.id, exclusive_ids.join(","))
        },
    );
    entries.collect::<Vec<_>>().join(" ")
}

#[test]
fn commit_is_attributed_to_one_feature_or_shared() {
    let cases: &[(&[&str], &str)] = &[
        (&["Add F1 | a.py", "fix(f1): typo | a.py", "Tidy | b.py"], "F1=1,2"),
        (&["Add the cart | a.py +F1", "Tidy | b.py", "Search | c.py +F2"], "F1=1 F2=3"),
        (&["Add both | a.py +F1 +F2"], "F1=~F2 F2=~F1"),
        (&["F1 and F2 | a.py"], "F1=~F2 F2=~F1"),
        (&["F1, which F2 needs | a.py +F1"], "F1=1"),
        (&["F1 | a.py +F1 +F2"], "F1=1 F2=~F1"),
        (&["F1 | a.py", "F2 | b.py +F1"], "F1=1 F2=2"),
        (&["F2 | b.py +F1"], "F1=~F2 F2=~F1"),
        (&["Plan F1 and F2 | plan.md", "Mark F1 | features.json +F1"], "F1=2"),
        (&["Add F12 | a.py"], "F12=1"),
        (&["Cart\nNext comes F2. | a.py", "Cart\nFeature: F1 | a.py"], "F1=2"),
        (&["Begin | a.py >F1", "More | b.py", "End | c.py +F1", "Tidy | d.py"], "F1=1,2,3"),
        (&["Begin | features.json >F1 >F2", "More | b.py", "End | c.py +F1"], "F1=3"),
        (&["F1 of the last plan | a.py +F1", "New plan | first", "F2 | b.py"], "F2=3"),
    ];
    for (lines, expected) in cases {
        assert_eq!(
            format_attribution(&build_test_state("F1:done F2:done F12:done"), lines),
            *expected,
            "{lines:?}"
        );
    }
}

#[test]
fn bare_number_in_message_is_not_an_id() {
    let lines = ["Bump to 5 (#7) | a.py", "Feature #7: search | b.py"];
    assert_eq!(format_attribution(&build_test_state("5:done 7:done"), &lines), "7=2");

    let lines = ["Phase 1: groundwork | a.py", "Phase 1.3: search | b.py"];
    assert_eq!(format_attribution(&build_test_state("1:done 1.3:done"), &lines), "1.3=2");
}

/// Returns the tree of `commit`, with each `uncommitted` file as the given later commit has it.
fn make_tree_ref(commit: usize, uncommitted: &[(&str, usize)]) -> TreeRef {
    let make_entry = |(path, later_commit): &(&str, usize)| {
        (path.to_string(), make_blob(&format!("{path} {later_commit}")))
    };
    TreeRef {
        commit: Some(make_commit_id(commit)),
        uncommitted: uncommitted.iter().map(make_entry).collect(),
    }
}

fn make_state_with_intervals(intervals: &[(TreeRef, Option<TreeRef>)]) -> ProjectState {
    let mut state = build_test_state("F1:done F2:done");
    let list = state.list.list.clone().unwrap();
    let make_record = |(feature, (from, to)): (_, &(TreeRef, Option<TreeRef>))| WorkRecord {
        intervals: vec![WorkInterval { from: from.clone(), to: to.clone() }],
        ..WorkRecord::new(&list, feature)
    };
    let work_records = list.iter().zip(intervals).map(make_record).collect();
    state.workflow.evidence =
        Arc::new(StoredEvidence { work_records, ..StoredEvidence::default() });
    state
}

#[test]
fn recorded_interval_overrides_commit_message() {
    let state = make_state_with_intervals(&[(
        make_tree_ref(1, &[]),
        Some(make_tree_ref(2, &[("b.py", 3)])),
    )]);
    let lines = ["Before | z.py", "Prepare F2 | a.py", "Finish | b.py +F1", "After | b.py"];
    assert_eq!(format_attribution(&state, &lines), "F1=2,3");
}

#[test]
fn work_that_is_committed_after_the_next_start_stays_with_its_feature() {
    let between = make_tree_ref(0, &[("a.py", 1)]);
    let intervals =
        [(make_tree_ref(0, &[]), Some(between.clone())), (between, Some(make_tree_ref(2, &[])))];
    assert_eq!(
        format_attribution(
            &make_state_with_intervals(&intervals),
            &["One | a.py +F1", "Two | b.py"]
        ),
        "F1=1 F2=2"
    );
}

#[test]
fn features_sharing_a_commit_keep_their_recorded_trees() {
    let between = make_tree_ref(0, &[("a.py", 1)]);
    let end = make_tree_ref(0, &[("a.py", 1), ("b.py", 1)]);
    let intervals =
        [(make_tree_ref(0, &[]), Some(between.clone())), (between.clone(), Some(end.clone()))];
    let state = make_state_with_intervals(&intervals);
    let lines = ["Both | a.py b.py +F1 +F2"];
    assert_eq!(format_attribution(&state, &lines), "F1=~F2 F2=~F1");

    let (_, second) = &attribute_commits(&state, &parse_commits(&state, &lines))[1];
    assert_eq!((second.start_tree(), second.end_tree()), (Some(between), Some(end)));
}

#[test]
fn rebased_start_falls_back_to_history() {
    let state =
        make_state_with_intervals(&[(make_tree_ref(77, &[]), Some(make_tree_ref(78, &[])))]);
    assert_eq!(format_attribution(&state, &["Other | z.py", "Cart | a.py +F1"]), "F1=2");
}
