//! Finds the successor of a commit after an amend, rebase, squash or reset, by comparing content.

use std::collections::HashMap;

use super::baseline::{BranchDivergence, Successor};
use crate::git::object_id::{Blob, FileChange};
use crate::util::paths;

/// The best match for a rewritten commit.
pub struct SuccessorMatch {
    pub successor: Successor,
    /// Whether the successor contains all of the original commit's changes unmodified.
    pub is_exact: bool,
}

/// Returns the earliest point in the current history that is most similar to the diverged commit.
pub fn find_successor(divergence: &BranchDivergence, uncommitted: &[FileChange]) -> SuccessorMatch {
    // Ignore countersign's files: a stamp is written after the commit that it refers to.
    let original_changes =
        divergence.theirs.iter().filter(|change| !paths::is_countersign_path(&change.path));
    let mut similarity = SimilarityScore {
        expected_blobs: original_changes
            .map(|change| (change.path.as_str(), &change.new))
            .collect(),
        path_scores: HashMap::new(),
        total: 0,
    };
    let exact_score = IDENTICAL_PATH_SCORE * similarity.expected_blobs.len();

    let mut best = divergence.merge_base.clone().map(|merge_base| {
        (0, SuccessorMatch { successor: Successor::Commit(merge_base), is_exact: false })
    });

    let commits =
        divergence.ours.iter().map(|(commit, changes)| (Some(commit), changes.as_slice()));

    for (commit, changes) in commits.chain([(None, uncommitted)]) {
        similarity.apply_changes(changes);
        let score = similarity.total
            + usize::from(commit.is_some_and(|commit| commit.subject == divergence.subject));

        if best.as_ref().is_none_or(|(best_score, _)| score > *best_score) {
            let successor =
                commit.map_or(Successor::WorkTree, |commit| Successor::Commit(commit.id.clone()));
            best = Some((
                score,
                SuccessorMatch {
                    successor,
                    is_exact: exact_score > 0 && similarity.total == exact_score,
                },
            ));
        }
    }

    best.map_or(
        SuccessorMatch { successor: Successor::WorkTree, is_exact: false },
        |(_, best_match)| best_match,
    )
}

/// The score for a path whose content matches the original commit.
const IDENTICAL_PATH_SCORE: usize = 2;
/// The score for a path that changed, but to different content.
const CHANGED_PATH_SCORE: usize = 1;

struct SimilarityScore<'a> {
    expected_blobs: HashMap<&'a str, &'a Option<Blob>>,
    path_scores: HashMap<&'a str, usize>,
    total: usize,
}

impl<'a> SimilarityScore<'a> {
    fn apply_changes(&mut self, changes: &'a [FileChange]) {
        for change in changes {
            let Some(expected_blob) = self.expected_blobs.get(change.path.as_str()) else {
                continue;
            };
            let score = if **expected_blob == change.new {
                IDENTICAL_PATH_SCORE
            } else {
                CHANGED_PATH_SCORE
            };
            self.total =
                self.total + score - self.path_scores.insert(&change.path, score).unwrap_or(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::object_id::{Commit, ObjectId};
    use crate::util::time::UnixMillis;

    /// Parses changes from words such as `a1`, which sets the content of the file `a` to `1`.
    fn parse_changes(words: &str) -> Vec<FileChange> {
        let parse_change = |word: &str| {
            let new = Some(Blob { mode: Blob::FILE, id: ObjectId(word.into()) });
            FileChange { path: word[..1].into(), old_path: None, old: None, new }
        };
        words.split_whitespace().map(parse_change).collect()
    }

    fn build_commit(words: &str) -> (Commit, Vec<FileChange>) {
        let commit = Commit {
            id: ObjectId(words.into()),
            is_merge: false,
            timestamp: UnixMillis::default(),
            author: String::new(),
            subject: String::new(),
            body: String::new(),
        };
        (commit, parse_changes(words))
    }

    #[test]
    fn successor_is_the_earliest_most_similar_commit() {
        for (rewrite, commits, uncommitted, expected, is_exact) in [
            ("reworded", vec!["a1 b1", "c1"], "", Some("a1 b1"), true),
            ("rebased", vec!["x1", "a1", "b1", "b2"], "", Some("b1"), true),
            ("squashed with later work", vec!["a1 b2 c1"], "", Some("a1 b2 c1"), false),
            ("reset softly", vec![], "a1 b1", None, true),
            ("thrown away", vec!["x1"], "", Some("fork"), false),
        ] {
            let divergence = BranchDivergence {
                merge_base: Some(ObjectId("fork".into())),
                subject: "Old".into(),
                theirs: parse_changes("a1 b1"),
                ours: commits.into_iter().map(build_commit).collect(),
            };
            let expected =
                expected.map_or(Successor::WorkTree, |id| Successor::Commit(ObjectId(id.into())));

            let actual = find_successor(&divergence, &parse_changes(uncommitted));
            assert_eq!((actual.successor, actual.is_exact), (expected, is_exact), "{rewrite}");
        }
    }
}
