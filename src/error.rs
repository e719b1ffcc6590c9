//! The error types. A command error carries both a message and a suggested fix.

use std::fmt;

use serde::Serialize;

/// A result whose error type defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A command failure, with a `fix` that tells the user how to proceed.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub fix: String,
    /// The results obtained despite the error, which `--json` prints with it.
    pub partial_report: Option<serde_json::Value>,
}

/// The category of an [`Error`], which determines the exit code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// A condition is not met or a request is refused: exit 1.
    Refused,
    /// Bad usage, an unknown id or unreadable input: exit 2.
    Input,
}

impl Error {
    /// Creates an error for an unmet condition or a refused request (exit code 1).
    pub fn refused(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Refused,
            message: message.into(),
            fix: fix.into(),
            partial_report: None,
        }
    }

    /// Creates an error for bad usage, an unknown id or unreadable input (exit code 2).
    pub fn input(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Input,
            message: message.into(),
            fix: fix.into(),
            partial_report: None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.message.trim_end_matches('.'), self.fix)
    }
}

/// An error in a file's content, with its position if known.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ParseError {
    pub message: String,
    pub line: Option<usize>,
    pub column: Option<usize>,
    #[serde(skip)]
    pub kind: ParseErrorKind,
}

/// The category of a [`ParseError`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ParseErrorKind {
    #[default]
    Malformed,
    NotFound,
    /// The file is valid, but holds another kind of document.
    WrongFormat,
    LimitExceeded,
}

impl ParseError {
    /// Creates a `Malformed` error without a position.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), line: None, column: None, kind: ParseErrorKind::Malformed }
    }

    /// Returns whether the file, or the requested tag in it, is missing.
    pub fn is_not_found(&self) -> bool {
        self.kind == ParseErrorKind::NotFound
    }

    /// Returns whether the file holds another kind of document.
    pub fn is_wrong_format(&self) -> bool {
        self.kind == ParseErrorKind::WrongFormat
    }

    /// Creates the error for a missing file.
    pub fn not_found() -> Self {
        Self { kind: ParseErrorKind::NotFound, ..Self::new("the file is missing") }
    }

    /// Creates the error for a file that lacks `tag`.
    pub fn missing_tag(tag: &str) -> Self {
        Self { message: format!("it has no tag {tag}"), ..Self::not_found() }
    }

    /// Creates a `WrongFormat` error with `message`.
    pub fn wrong_format(message: &str) -> Self {
        Self { kind: ParseErrorKind::WrongFormat, ..Self::new(message) }
    }

    /// Returns an error if `text` is empty or contains merge conflict markers.
    pub fn reject_empty_or_conflicted(text: &str) -> Result<(), Self> {
        if text
            .trim_matches(|character: char| character.is_whitespace() || character == '\0')
            .is_empty()
        {
            return Err(Self::at_offset("the file is empty", text, 0));
        }

        let mut offset = 0;
        for line in text.split_inclusive('\n') {
            if line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>") {
                return Err(Self::at_offset(
                    "conflict markers from an unfinished merge",
                    text,
                    offset,
                ));
            }
            offset += line.len();
        }
        Ok(())
    }

    /// Creates the error for valid JSON that is not a feature list.
    pub fn not_a_list() -> Self {
        Self::wrong_format("valid JSON, but not a feature list")
    }

    /// Creates an error at the line and column of the byte `offset` in `text`.
    pub fn at_offset(message: impl Into<String>, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Self {
            line: Some(before.matches('\n').count() + 1),
            column: Some(column),
            ..Self::new(message)
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, self.column) {
            (Some(line), Some(column)) => {
                write!(f, "line {line}, column {column}: {}", self.message)
            }
            _ => f.write_str(&self.message),
        }
    }
}
