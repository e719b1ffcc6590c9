//! The audit's input: revisions, and the file versions that detectors read.

use std::any::Any;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use crate::error::ParseError;
use crate::git::object_id::{Commit, FileChange, ObjectId};
use crate::plan::feature::FeatureList;
use crate::util::read_error::ReadError;

/// One commit, or the uncommitted changes, with the data that the audit needs from its files.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    /// `None` for the uncommitted changes.
    pub commit: Option<Arc<Commit>>,
    pub changes: Arc<[FileChange]>,
    /// The changes to every feature list, not only the current one.
    pub list_changes: Vec<ListChange>,
    /// The headings of the log entries that the revision added.
    pub log_headings: Vec<String>,
    pub decision_headings: Vec<String>,
    /// The data that detectors extracted from the files. Each detector finds its data by type.
    pub detector_data: Vec<Arc<dyn DetectorData>>,
    pub read_errors: Vec<ReadError>,
    /// The errors for files whose content is [`ContentRequirement::Optional`].
    pub optional_read_errors: Vec<ReadError>,
}

/// Whether a detector needs a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ContentRequirement {
    None,
    /// The content is scanned if available. Binary files are skipped; oversized files are reported.
    Optional,
    /// The audit is incomplete if the file cannot be read.
    Required,
}

/// A marker trait for the data that a detector extracts from a changed file.
pub trait DetectorData: Any + Debug + Send + Sync {}

impl Revision {
    /// Returns the commit id, or `None` for the uncommitted changes.
    pub fn commit_id(&self) -> Option<&ObjectId> {
        self.commit.as_ref().map(|commit| &commit.id)
    }

    /// Returns whether the revision is a merge commit.
    pub fn is_merge(&self) -> bool {
        self.commit.as_ref().is_some_and(|commit| commit.is_merge)
    }

    /// Returns the change to the current feature list, if any.
    pub fn current_list_change(&self) -> Option<&ListChange> {
        self.list_changes.iter().find(|list| list.is_current)
    }

    /// Returns the detector data of type `T`.
    pub fn detector_data<T: DetectorData>(&self) -> impl Iterator<Item = &T> {
        self.detector_data.iter().filter_map(|data| (&**data as &dyn Any).downcast_ref())
    }
}

/// The versions of a feature list before and after a revision.
#[derive(Clone, Debug)]
pub struct ListChange {
    /// The path, including the plan's tag if it has one.
    pub path: String,
    /// Whether the list was moved to an archive, in which case `after` is the archived version.
    pub is_archived: bool,
    /// Whether this is the current feature list, possibly under an earlier path.
    pub is_current: bool,
    pub before: ListVersion,
    pub after: ListVersion,
}

impl ListChange {
    /// Creates a change to a list at `path` that is neither archived nor current.
    pub fn new(path: &str, before: ListVersion, after: ListVersion) -> Self {
        Self { path: path.to_owned(), is_archived: false, is_current: false, before, after }
    }
}

/// A feature list as it exists in one revision.
#[derive(Clone, Debug)]
pub enum ListVersion {
    Absent,
    Invalid(ParseError),
    Parsed(Arc<FeatureList>),
}

impl ListVersion {
    /// Returns the list if it exists and is valid.
    pub fn as_parsed(&self) -> Option<&Arc<FeatureList>> {
        if let Self::Parsed(list) = self { Some(list) } else { None }
    }
}

/// The tests in a source file.
#[derive(Debug, Default)]
pub struct ScannedTests {
    pub names: Vec<String>,
    /// The skipped tests. An empty name denotes a skip marker that applies to several tests.
    pub skipped: Vec<String>,
}

/// A test, or a class of tests, that a later definition of the same name replaces.
#[derive(Clone, Debug)]
pub struct ShadowedTest {
    /// The enclosing class; empty at the top level.
    pub group: String,
    pub name: String,
    pub line: usize,
    pub redefinition_line: usize,
}

impl ShadowedTest {
    /// Returns the name with its class, as in `Cart::test_adds`.
    pub fn qualified_name(&self) -> String {
        if self.group.is_empty() {
            self.name.clone()
        } else {
            format!("{}::{}", self.group, self.name)
        }
    }
}

/// Returns the items of `new` that are not in `old`, counting duplicates.
pub fn find_added<T: Eq + Hash + Clone>(old: &[T], new: &[T]) -> Vec<T> {
    subtract_multiset(new, old, |&item| item).into_iter().cloned().collect()
}

/// Returns `items` after removing, for each of `keys`, the first item with that key.
pub fn subtract_multiset<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    keys: impl IntoIterator<Item = K>,
    get_key: impl Fn(&T) -> K,
) -> Vec<T> {
    // Keys are counted, so that removing one of two tests with the same name is detected.
    let mut key_counts: HashMap<K, usize> = HashMap::new();
    for key in keys {
        *key_counts.entry(key).or_default() += 1;
    }

    let mut remaining = Vec::new();
    for item in items {
        match key_counts.get_mut(&get_key(&item)) {
            Some(count) if *count > 0 => *count -= 1,
            _ => remaining.push(item),
        }
    }
    remaining
}

/// The text of a file before and after a change. An absent side is empty.
pub struct FileVersions<'a> {
    pub change: &'a FileChange,
    pub old: &'a str,
    pub new: &'a str,
    /// Set where a merge resolved a conflict in the file.
    pub conflict: Option<&'a ConflictVersions<String>>,
    changed_lines: OnceCell<[Vec<NumberedLine<'a>>; 2]>,
}

/// The versions of a file that a merge could not combine automatically.
pub struct ConflictVersions<T> {
    pub base: T,
    pub parents: [T; 2],
}

/// A line number and the trimmed line.
pub type NumberedLine<'a> = (usize, &'a str);

impl<'a> FileVersions<'a> {
    /// Creates the versions of `change` from its `old` and `new` text.
    pub fn new(change: &'a FileChange, old: &'a str, new: &'a str) -> Self {
        Self { change, old, new, conflict: None, changed_lines: OnceCell::new() }
    }

    /// Returns this change as the resolution of `conflict`, if there is one.
    pub fn with_conflict(self, conflict: Option<&'a ConflictVersions<String>>) -> Self {
        Self { conflict, ..self }
    }

    /// Returns the path before the change, which differs from the new path only for a rename.
    pub fn old_path(&self) -> &'a str {
        self.change.old_path.as_ref().unwrap_or(&self.change.path)
    }

    /// Returns the added lines, excluding lines that were only moved or reindented.
    pub fn added_lines(&self) -> &[NumberedLine<'a>] {
        &self.changed_lines.get_or_init(|| compute_changed_lines(self.old, self.new))[1]
    }

    /// Returns the removed lines, excluding lines that were only moved or reindented.
    pub fn removed_lines(&self) -> &[NumberedLine<'a>] {
        &self.changed_lines.get_or_init(|| compute_changed_lines(self.old, self.new))[0]
    }
}

fn compute_changed_lines<'a>(old: &'a str, new: &'a str) -> [Vec<NumberedLine<'a>>; 2] {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());

    // Most changes are local, so skip the common prefix and suffix before hashing.
    let prefix_length =
        old.iter().zip(&new).take_while(|(old_line, new_line)| old_line == new_line).count();
    let reversed_pairs = old[prefix_length..].iter().rev().zip(new[prefix_length..].iter().rev());
    let suffix_length =
        reversed_pairs.take_while(|(old_line, new_line)| old_line == new_line).count();
    let [old, new] = [&old, &new].map(|lines| &lines[prefix_length..lines.len() - suffix_length]);

    let subtract_lines = |side: &[&'a str], other_side: &[&'a str]| {
        let numbered = (prefix_length + 1..).zip(side.iter().map(|line| line.trim()));
        let non_empty = numbered.filter(|(_, line)| !line.is_empty());
        subtract_multiset(non_empty, other_side.iter().map(|line| line.trim()), |&(_, line)| line)
    };
    [subtract_lines(old, new), subtract_lines(new, old)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moved_or_reindented_line_is_not_reported_as_changed() {
        let [removed, added] = compute_changed_lines("a\nb\nc\nd\nz\n", "a\r\n  c\n\nb\ne\ne\nz");
        assert_eq!((removed, added), (vec![(4, "d")], vec![(5, "e"), (6, "e")]));
    }
}
