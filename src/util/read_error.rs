//! Errors for data that could not be read. An empty value in their place would pass the checks.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::error::{Error, ParseError};

/// The result of a read: `Ok(None)` if the data does not exist, `Err` if the read failed.
pub type ReadResult<T> = Result<Option<T>, ReadError>;

/// A failure to read a file, the history or a baseline.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadError {
    pub target: ReadTarget,
    pub kind: ReadErrorKind,
}

/// The data that could not be read.
#[derive(Clone, Debug, PartialEq)]
pub enum ReadTarget {
    /// A file or directory, in the work tree or in a commit.
    Path(String),
    History,
    /// A baseline, identified by its source.
    Baseline(String),
}

/// The cause of a [`ReadError`].
#[derive(Clone, Debug, PartialEq)]
pub enum ReadErrorKind {
    TooLarge {
        megabytes: u64,
    },
    MissingFromClone,
    BeyondShallowClone,
    Unreadable(String),
    Corrupt(ParseError),
    Git(Error),
    /// The commit was rewritten, and git no longer has it.
    Pruned,
    /// This branch shares no commit with the named one.
    UnrelatedHistory(String),
    /// No commit qualifies as a baseline.
    NoBaseline,
    /// Only this many commits were read.
    HistoryTruncated(usize),
}

impl ReadError {
    /// Creates an error for the file or directory `path`.
    pub fn for_path(path: &str, kind: ReadErrorKind) -> Self {
        Self { target: ReadTarget::Path(path.to_owned()), kind }
    }

    /// Describes the failure, without final punctuation.
    pub fn message(&self) -> String {
        let subject = match &self.target {
            ReadTarget::Path(path) => path.clone(),
            ReadTarget::History => "the history".to_owned(),
            ReadTarget::Baseline(source) => format!("the baseline ({source})"),
        };

        match &self.kind {
            ReadErrorKind::TooLarge { megabytes } => {
                format!("a version of {subject} is larger than the limit of {megabytes} MB")
            }
            ReadErrorKind::MissingFromClone => {
                format!("a version of {subject} is not in this clone")
            }
            ReadErrorKind::BeyondShallowClone => {
                format!("{subject} lies beyond this shallow clone")
            }
            ReadErrorKind::Unreadable(reason) => format!("{subject} cannot be read: {reason}"),
            ReadErrorKind::Corrupt(parse_error) => {
                format!("{subject} does not read: {parse_error}")
            }
            ReadErrorKind::Git(error) => format!("{subject} cannot be read: {}", error.message),
            ReadErrorKind::Pruned => {
                format!("{subject} is not in this clone, after a rebase, amend or reset")
            }
            ReadErrorKind::UnrelatedHistory(branch) => {
                format!("this branch shares no history with {branch}")
            }
            ReadErrorKind::NoBaseline => "nothing marks where the agent's work began".to_owned(),
            ReadErrorKind::HistoryTruncated(commit_count) => {
                format!(
                    "only the latest {commit_count} commits were read, and older ones were not examined"
                )
            }
        }
    }

    /// Returns a sentence that tells the user how to fix the failure.
    pub fn hint(&self) -> &str {
        match &self.kind {
            ReadErrorKind::TooLarge { .. } => {
                "Split or remove it; once you have read it yourself, `countersign stamp seen` \
                 moves past it."
            }
            ReadErrorKind::MissingFromClone => {
                "Use a full clone, or run `git fetch --refetch --no-filter`."
            }
            ReadErrorKind::BeyondShallowClone => {
                "Run `git fetch --unshallow`, or pass --since REV."
            }
            ReadErrorKind::Unreadable(_) => {
                "Check that it is what it should be, and its permissions."
            }
            ReadErrorKind::Corrupt(_) => {
                "Mend the file, or bring back the last good one with `git restore`."
            }
            ReadErrorKind::Git(error) => &error.fix,
            ReadErrorKind::Pruned | ReadErrorKind::HistoryTruncated(_) => {
                "Run `countersign stamp seen` to set a new baseline, or pass --since REV."
            }
            ReadErrorKind::UnrelatedHistory(_) | ReadErrorKind::NoBaseline => {
                "Run `countersign init`, or pass --since REV."
            }
        }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.message(), self.hint())
    }
}

impl Serialize for ReadError {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl From<ReadError> for Error {
    fn from(read_error: ReadError) -> Self {
        Self::input(read_error.message(), read_error.hint())
    }
}

/// Converts a failed git command to an error about the history.
impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self { target: ReadTarget::History, kind: ReadErrorKind::Git(error) }
    }
}

/// A value that may be incomplete because of read errors. Only a complete value can pass a check.
#[derive(Clone, Debug, PartialEq)]
pub enum Partial<T> {
    Complete(T),
    Incomplete(T, Vec<ReadError>),
}

impl<T> Partial<T> {
    /// Wraps `value` with the distinct `read_errors`. It is complete if there are none.
    pub fn new(value: T, read_errors: impl IntoIterator<Item = ReadError>) -> Self {
        let mut distinct: Vec<ReadError> = Vec::new();
        for read_error in read_errors {
            if !distinct.contains(&read_error) {
                distinct.push(read_error);
            }
        }
        if distinct.is_empty() { Self::Complete(value) } else { Self::Incomplete(value, distinct) }
    }

    /// Returns the value even if incomplete. It can justify a failure, but never a pass.
    pub fn partial_value(&self) -> &T {
        let (Self::Complete(value) | Self::Incomplete(value, _)) = self;
        value
    }

    /// Returns the errors that made the value incomplete.
    pub fn read_errors(&self) -> &[ReadError] {
        match self {
            Self::Complete(_) => &[],
            Self::Incomplete(_, read_errors) => read_errors,
        }
    }
}

/// Serializes only the value, since a report lists its read errors under a separate key.
impl<T: Serialize> Serialize for Partial<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.partial_value().serialize(serializer)
    }
}
