//! The outline of a source file: its tests, assertions and functions.

use std::ops::RangeInclusive;

use crate::monitor::journal::ShortHash;

/// An inclusive range of 1-based line numbers.
pub type LineRange = RangeInclusive<usize>;

/// The tests and notable line ranges of one source file.
#[derive(Debug, Default)]
pub struct SourceOutline {
    /// Its tests, and the other functions that assert or skip.
    pub cases: Vec<TestCase>,
    /// The modules that it imports, each by its last name.
    pub imports: Vec<String>,
    /// Where stubs are allowed: abstract methods, test doubles and inline tests.
    pub stub_allowed_ranges: Vec<LineRange>,
    /// The functions that do nothing, or only return a constant.
    pub noop_functions: Vec<LineRange>,
    pub comments: Vec<LineRange>,
    /// Docstrings and long multi-line strings.
    pub long_strings: Vec<LineRange>,
}

/// Why a file has no [`SourceOutline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum OutlineError {
    #[strum(serialize = "its language is not parsed")]
    UnsupportedLanguage,
    #[strum(serialize = "it does not parse")]
    InvalidSyntax,
    #[strum(serialize = "it is too large or too deeply nested to parse")]
    LimitExceeded,
}

/// A test, or a helper function that asserts or skips.
#[derive(Clone, Debug, Default)]
pub struct TestCase {
    pub name: String,
    /// The class or `describe` around it.
    pub group: String,
    pub role: TestRole,
    /// Its first few lines.
    pub first_lines: Vec<SourceLine>,
    pub assertions: Vec<Assertion>,
    /// The lines that disable it or allow it to fail.
    pub skip_markers: Vec<SourceLine>,
    /// Whether a static marker disables it, rather than a call that may be unreachable.
    pub is_disabled: bool,
    /// Whether anything besides its assertions could make it fail.
    pub exercises_code: bool,
    /// Whether its name or a comment declares that it only checks that nothing is raised.
    pub expects_no_error: bool,
    /// The sorted, distinct hashes of its identifiers and literals.
    pub word_hashes: Vec<ShortHash>,
}

/// The role of a function in a test file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TestRole {
    Test,
    /// One test that runs for each row of a table.
    Parameterized,
    /// A fixture, or a function that tests call.
    Helper,
    /// A test found by the line scanner; only its name is known.
    #[default]
    Unparsed,
}

impl TestCase {
    /// Returns the first line number, if known.
    pub fn line(&self) -> Option<usize> {
        self.first_lines.first().map(|source_line| source_line.line)
    }

    /// Returns whether this is a test rather than a helper.
    pub fn is_test(&self) -> bool {
        self.role != TestRole::Helper
    }

    /// Returns whether this is newly disabled or has more skip markers than `other`.
    pub fn is_skipped_more_than(&self, other: &Self) -> bool {
        (self.is_disabled, self.skip_markers.len()) > (other.is_disabled, other.skip_markers.len())
    }

    /// Returns whether the test contains the identifier or literal `word`.
    pub fn has_word(&self, word: &ShortHash) -> bool {
        self.word_hashes.binary_search(word).is_ok()
    }
}

/// A line, with its text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceLine {
    pub line: usize,
    pub text: String,
}

/// One assertion in a test.
#[derive(Clone, Debug)]
pub struct Assertion {
    pub source_line: SourceLine,
    /// It holds when any of these does.
    pub alternatives: Vec<AssertionPredicate>,
    /// It holds whatever the code does.
    pub is_constant: bool,
    pub word_hashes: Vec<ShortHash>,
}

/// The condition that an assertion puts on one value, without layout, quotes or messages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AssertionPredicate {
    pub subject: String,
    pub kind: PredicateKind,
    pub expected: String,
}

/// The kind of comparison that a predicate makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PredicateKind {
    Exact,
    /// A call that must return true or false. It is weak only if it replaces a stricter predicate.
    BooleanCall,
    /// It contains or matches something.
    Partial,
    AtLeast,
    AtMost,
    /// It is truthy, present, of some type, or unlike one value.
    Weak,
    /// A call to a helper that makes unknown assertions.
    Delegated,
}

impl PredicateKind {
    /// Returns a rank that is higher for kinds that accept fewer values.
    pub fn strictness(self) -> u8 {
        match self {
            Self::Weak => 0,
            Self::Partial | Self::AtLeast | Self::AtMost | Self::BooleanCall => 1,
            Self::Exact | Self::Delegated => 2,
        }
    }
}

/// The highlighting class of a source range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HighlightKind {
    Keyword,
    String,
    Number,
    Comment,
    Type,
    Function,
}

/// The highlighted byte ranges of one line.
pub type LineHighlights = Vec<(std::ops::Range<usize>, HighlightKind)>;
