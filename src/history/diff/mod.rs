//! The diff types that the review views display.

mod file_diff;
pub mod loader;

use std::sync::Arc;

use crate::git::object_id::ObjectId;
use crate::util::digest::Digest;

/// The maximum number of unchanged lines that can be displayed around a change.
pub const MAX_CONTEXT_LINES: usize = 200;

/// The two states that a diff compares.
#[derive(Clone, Debug, PartialEq)]
pub enum DiffSource {
    /// From a commit (the empty tree for `None`) to the work tree.
    Since(Option<ObjectId>),
    /// The combined changes of these commits; `None` denotes the uncommitted changes.
    Revisions(Vec<Option<ObjectId>>),
    /// From the tree that a stamp covered, uncommitted work included, to the work tree.
    Stamp { commit: Option<ObjectId>, fingerprint: Digest },
}

/// The diffs of all changed files.
#[derive(Clone, Debug, Default)]
pub struct Diff {
    pub files: Vec<FileDiff>,
}

/// The diff of one file.
#[derive(Clone, Debug)]
pub struct FileDiff {
    pub path: String,
    pub old_path: Option<String>,
    pub status_letter: char,
    /// The digest of the path and both sides. A file stays marked as seen until it changes.
    pub content_digest: Digest,
    pub added_line_count: usize,
    pub removed_line_count: usize,
    /// The reason that the file is initially folded.
    pub fold_reason: Option<String>,
    pub lines: Vec<DiffLine>,
    /// The old and new text with secrets redacted, for deferred syntax highlighting.
    pub sides: [Arc<str>; 2],
}

/// One line of a file diff.
#[derive(Clone, Debug, PartialEq)]
pub struct DiffLine {
    pub kind: DiffLineKind,
    /// The line number in the new file; for a removed line, the number it would have.
    pub new_number: usize,
    /// The line number in the old file; for an added line, the number it would have.
    pub old_number: usize,
    pub text: String,
    /// Byte ranges of the words that changed.
    pub changed_ranges: Vec<std::ops::Range<usize>>,
    /// The distance in lines to the nearest change.
    pub distance_to_change: usize,
    /// The index of the line that this line replaces or is replaced by.
    pub paired_index: Option<usize>,
    /// Whether the line belongs to a block that was moved unchanged.
    pub is_moved: bool,
    /// Whether the line is new and was not covered by the latest test run.
    pub is_uncovered: bool,
}

/// Whether a diff line is unchanged, added or removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DiffLineKind {
    Context,
    Added,
    Removed,
}
