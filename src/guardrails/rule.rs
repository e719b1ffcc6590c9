//! The guardrail types, and matching of their patterns against files.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::checks::definition::CheckStep;
use crate::git::object_id::Commit;
use crate::history::revision::{NumberedLine, subtract_multiset};
use crate::monitor::journal::ShortHash;
use crate::secrets::detection::redact_secrets;
use crate::util::digest::Digest;
use crate::util::pattern::LazyRegex;
use crate::util::time::UnixMillis;
use crate::util::{paths, text};

/// The maximum number of guardrails in a config.
pub const MAX_GUARDRAILS: usize = 500;
/// The maximum number of commits that a backtest examines.
pub const MAX_BACKTEST_COMMITS: usize = 500;

/// A named rule that the agent's edits or commands must satisfy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guardrail {
    pub name: String,
    #[serde(rename = "ban")]
    pub rule: GuardrailRule,
    pub paths: PathSet,
    pub why: String,
    pub fix: String,
}

/// What a guardrail checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardrailRule {
    /// A pattern that added lines must not match.
    Forbid(LazyRegex),
    /// A pattern that shell commands must not match.
    Command(LazyRegex),
    /// An extra step of the test check. The hook does not use it, so it is not serialized.
    #[serde(skip)]
    Run(Box<CheckStep>),
}

impl GuardrailRule {
    /// Returns the rule's config key and value.
    pub fn as_config_entry(&self) -> (&'static str, &str) {
        match self {
            Self::Forbid(pattern) => ("forbid", pattern.as_str()),
            Self::Command(pattern) => ("command", pattern.as_str()),
            Self::Run(step) => ("run", &step.command),
        }
    }
}

/// Patterns as in `.gitignore`, compiled when they are first needed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PathSet {
    pub patterns: Vec<String>,
    #[serde(skip)]
    compiled: Arc<OnceLock<Gitignore>>,
}

impl PartialEq for PathSet {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl PathSet {
    /// Creates a set from gitignore-style `patterns`.
    pub fn new(patterns: Vec<String>) -> Self {
        Self { patterns, compiled: Arc::default() }
    }

    /// Returns whether `path` is in the set. Without patterns, the set excludes only vendored and
    /// generated files and the progress log, which may mention forbidden text.
    fn contains(&self, path: &str) -> bool {
        if self.patterns.is_empty() {
            let is_log = paths::is_documentation(path)
                && paths::file_name(path).to_lowercase().contains("progress");
            return !paths::is_vendored_or_generated(path) && !is_log;
        }

        // The config parser has rejected any pattern that does not compile.
        let compile = || {
            let mut builder = GitignoreBuilder::new("");
            for pattern in &self.patterns {
                _ = builder.add_line(None, pattern.trim_start_matches("./"));
            }
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        };
        self.compiled.get_or_init(compile).matched_path_or_any_parents(path, false).is_ignore()
    }
}

/// The matching lines that one version of a file has and the other lacks.
#[derive(Debug, Default, PartialEq)]
pub struct MatchDiff<'a> {
    pub added: Vec<NumberedLine<'a>>,
    pub removed: Vec<NumberedLine<'a>>,
}

impl Guardrail {
    /// Returns a digest of the rule and paths, independent of the name and explanation.
    pub fn key(&self) -> Digest {
        let (kind, value) = self.rule.as_config_entry();
        Digest::from_parts(
            [kind, value].into_iter().chain(self.paths.patterns.iter().map(|pattern| &**pattern)),
        )
    }

    /// Returns the pattern of a `forbid` rule.
    pub fn forbidden_pattern(&self) -> Option<&LazyRegex> {
        if let GuardrailRule::Forbid(pattern) = &self.rule { Some(pattern) } else { None }
    }

    /// Returns the step of a `run` rule.
    pub fn check_step(&self) -> Option<&CheckStep> {
        if let GuardrailRule::Run(step) = &self.rule { Some(step) } else { None }
    }

    /// Returns whether `path` is covered. The config contains the patterns, so it is exempt.
    pub fn applies_to(&self, path: &str) -> bool {
        !paths::is_countersign_path(path) && self.paths.contains(path)
    }

    /// Returns the forbidden lines in `text`, the content of `path`.
    pub fn find_matches<'a>(&self, path: &str, text: &'a str) -> Vec<NumberedLine<'a>> {
        let pattern = self
            .forbidden_pattern()
            .filter(|pattern| pattern.may_match(text) && self.applies_to(path));
        pattern.map_or_else(Vec::new, |pattern| pattern.find_matching_lines(text))
    }

    /// Compares two `(path, text)` versions, ignoring lines that only moved or were reindented.
    pub fn diff_matches<'a>(&self, old: (&str, &'a str), new: (&str, &'a str)) -> MatchDiff<'a> {
        let old = self.find_matches(old.0, old.1);
        let new = self.find_matches(new.0, new.1);
        MatchDiff { added: subtract_lines(&new, &old), removed: subtract_lines(&old, &new) }
    }

    /// Returns the matches added in `(path, old, new)` triples, except lines moved between files.
    pub fn find_added_matches<'a>(
        &self,
        files: impl Iterator<Item = (&'a str, &'a str, &'a str)>,
    ) -> Vec<GuardrailMatch> {
        let mut added = Vec::new();
        let mut removed = Vec::new();
        for (path, old, new) in files {
            let match_diff = self.diff_matches((path, old), (path, new));
            added.extend(match_diff.added.into_iter().map(|line| (path, line)));
            removed.extend(match_diff.removed.into_iter().map(|(_, line)| line));
        }

        let added = subtract_multiset(added, removed, |&(_, (_, line))| line);
        added.into_iter().map(|(path, line)| GuardrailMatch::new(path, line)).collect()
    }

    /// Formats `why` and `fix` as sentences.
    pub fn format_advice(&self) -> String {
        let to_sentence = |text: &&String| match text.ends_with(['.', '!', '?']) {
            true => (*text).clone(),
            false => format!("{text}."),
        };
        let mut parts = vec![&self.why, &self.fix];
        parts.dedup();

        parts.iter().filter(|part| !part.is_empty()).map(to_sentence).collect::<Vec<_>>().join(" ")
    }
}

/// Returns `lines` minus `other`. Of duplicate lines, the later ones remain.
fn subtract_lines<'a>(lines: &[NumberedLine<'a>], other: &[NumberedLine]) -> Vec<NumberedLine<'a>> {
    subtract_multiset(lines.iter().copied(), other.iter().map(|&(_, line)| line), |&(_, line)| line)
}

/// The lines that matched when the reviewer accepted a guardrail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GrandfatheredMatches {
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    /// By path.
    pub lines: BTreeMap<String, Vec<ShortHash>>,
}

/// Grandfathered matches by guardrail key.
pub type GrandfatheredByGuardrail = BTreeMap<Digest, GrandfatheredMatches>;

/// An unvalidated guardrail, as the reviewer or the evaluator wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GuardrailDraft {
    pub name: String,
    pub kind: GuardrailRuleKind,
    pub value: String,
    pub paths: Vec<String>,
    pub why: String,
    pub fix: String,
}

/// The variant of a [`GuardrailRule`], without its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum GuardrailRuleKind {
    #[default]
    Forbid,
    Command,
    Run,
}

/// The files and commits that guardrails are backtested on.
#[derive(Debug, Default)]
pub struct BacktestCorpus {
    /// The path and content of each text file in the work tree.
    pub files: Vec<(String, String)>,
    /// The files that are too large, or could not be read.
    pub unread_paths: Vec<String>,
    /// Newest first.
    pub commits: Vec<(Commit, Vec<ChangedLines>)>,
}

/// What a commit did to a file.
#[derive(Debug, Default)]
pub struct ChangedLines {
    pub path: String,
    pub added: String,
    pub removed: String,
}

/// A forbidden line, with secrets redacted.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GuardrailMatch {
    pub path: String,
    pub line: usize,
    pub text: String,
}

/// What a guardrail would have caught.
#[derive(Clone, Debug, Default)]
pub struct BacktestResult {
    /// The number of matching lines in the work tree.
    pub match_count: usize,
    pub examples: Vec<GuardrailMatch>,
    /// The commits that added a match, newest first.
    pub commits: Vec<Commit>,
    /// The number of commits examined.
    pub examined_commit_count: usize,
}

impl BacktestResult {
    /// Formats the result for `guardrail` in one line.
    pub fn format_summary(&self, guardrail: &Guardrail) -> String {
        match guardrail.rule {
            GuardrailRule::Command(_) => {
                "Commands are not stored, so it has no past to be tried on.".into()
            }
            GuardrailRule::Run(_) => {
                "It runs after the tests, and fails their row if it fails.".into()
            }
            GuardrailRule::Forbid(_) => format!(
                "{} today, added by {} of the last {}",
                text::format_count(self.match_count, "matching line"),
                self.commits.len(),
                text::format_count(self.examined_commit_count, "commit"),
            ),
        }
    }
}

/// A forbidden line that a branch adds.
#[derive(Clone, Debug)]
pub struct GuardrailViolation {
    pub guardrail: Guardrail,
    pub matched_line: GuardrailMatch,
    /// Together with the path, identifies the line in an acknowledgement.
    pub item_key: String,
}

impl Guardrail {
    /// Returns the content-based key of `line` that findings and the gate share.
    pub fn item_key(&self, line: &str) -> String {
        format!("{} {}", self.name, Digest::from_bytes(line).as_short_str())
    }
}

impl GuardrailMatch {
    /// Creates a match with redacted, truncated text.
    pub fn new(path: &str, (line, text): NumberedLine) -> Self {
        let text = text::truncate_chars(&redact_secrets(text), 200);
        Self { path: path.to_owned(), line, text }
    }

    /// Returns `path:line`.
    pub fn format_location(&self) -> String {
        format!("{}:{}", self.path, self.line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_lines_in_matching_paths_are_added() {
        let guardrail = Guardrail {
            name: "no-eval".into(),
            rule: GuardrailRule::Forbid(LazyRegex::new(r"eval\(").unwrap()),
            paths: PathSet::new(vec!["src/**".into(), "!src/old.py".into()]),
            why: String::new(),
            fix: String::new(),
        };
        let added = |path, new| guardrail.diff_matches((path, "eval(a)\n"), (path, new)).added;

        assert_eq!(added("src/a.py", "if x:\n    eval(a)\n"), []);
        assert_eq!(added("src/a.py", "eval(a)\neval(a)\n"), [(2, "eval(a)")]);
        assert_eq!(added("src/a.py", "eval(b)\n"), [(1, "eval(b)")]);
        assert_eq!(added("src/old.py", "eval(b)\n"), []);
        assert_eq!(added("tools/a.py", "eval(b)\n"), []);
    }
}
