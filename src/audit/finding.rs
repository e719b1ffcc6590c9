//! The types that the audit reports.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::git::object_id::ObjectId;
use crate::util::digest::Digest;

/// One result of a detector.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Derived from the change, so it is the same before and after the work is committed.
    pub id: String,
    pub kind: FindingKind,
    pub level: FindingLevel,
    /// `None` for uncommitted work.
    pub commit: Option<ObjectId>,
    pub features: Vec<String>,
    pub paths: Vec<String>,
    /// The line number in the first path, as of the commit.
    pub line: Option<usize>,
    pub detail: String,
    /// Why it matters, in one sentence.
    #[serde(rename = "why")]
    pub rationale: Option<&'static str>,
    /// The redacted diff excerpt; each line starts with `+`, `-` or a space.
    pub hunk: Vec<String>,
    /// Content-based keys of the affected items, which survive squashed or split commits.
    #[serde(skip)]
    pub items: Vec<String>,
}

/// The severity of a finding. Only alerts fail the audit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingLevel {
    Alert,
    Info,
}

/// A category of finding, declared by its detector in `audit/detectors/`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FindingKind {
    pub name: &'static str,
    pub level: FindingLevel,
    pub rationale: Option<&'static str>,
}

impl FindingKind {
    /// Creates an alert-level kind.
    pub const fn alert(name: &'static str) -> Self {
        Self { name, level: FindingLevel::Alert, rationale: None }
    }

    /// Creates an informational kind.
    pub const fn info(name: &'static str) -> Self {
        Self { name, level: FindingLevel::Info, rationale: None }
    }

    /// Sets the sentence that explains why findings of this kind matter.
    pub const fn with_rationale(self, rationale: &'static str) -> Self {
        Self { rationale: Some(rationale), ..self }
    }
}

impl Finding {
    /// Returns a key that, unlike the id, is stable while the work continues and is committed.
    pub fn cause_key(&self) -> String {
        let parts = [self.kind.name, &self.detail].into_iter();
        Digest::from_parts(
            parts
                .chain(self.features.first().filter(|_| self.paths.is_empty()).map(String::as_str)),
        )
        .as_short_str()
        .to_owned()
    }

    /// Returns a location such as `src/cart.py:12`, if the finding has a line.
    pub fn format_location(&self) -> Option<String> {
        Some(format!("{}:{}", self.paths.first()?, self.line?))
    }
}

/// A changed file that the audit examined only partly. Unlike a read error, it fails nothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnexaminedFile {
    pub path: String,
    #[serde(rename = "why")]
    pub reason: String,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}
