//! A regular expression that is compiled only when a literal prefilter matches the text.
//!
//! The hook is a new process for every tool call, and compiling a hundred expressions would
//! dominate its run time.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};
use serde::{Deserialize, Serialize};

const MAX_PATTERN_CHARS: usize = 1000;
const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_NEEDLE_COUNT: usize = 16;

/// A validated, serializable regex that is compiled on first use after deserialization.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LazyRegex {
    source: String,
    /// Every match contains one of these literals. If empty, any text may match.
    needles: Vec<String>,
    /// The needles are lowercase and match ASCII case-insensitively.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "is_folded")]
    is_case_folded: bool,
    #[serde(skip)]
    compiled: Arc<OnceLock<Option<Regex>>>,
}

impl PartialEq for LazyRegex {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl LazyRegex {
    /// Validates and compiles `source`. The error is a sentence fragment without its subject.
    pub fn new(source: &str) -> Result<Self, String> {
        if source.chars().count() > MAX_PATTERN_CHARS {
            return Err(format!(
                "is longer than the limit of {MAX_PATTERN_CHARS} characters; split it up"
            ));
        }

        let syntax = regex_syntax::parse(source).map_err(|error| {
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("is not a valid regex: {cause}")
        })?;
        let needles = extract_needles(&syntax);
        if !needles.is_empty() && needles.iter().all(|needle| needle.contains('\n')) {
            return Err("has a line break, and is tried on one line at a time".into());
        }
        let regex = compile_regex(source).map_err(|_| {
            "is a regex too large for the limit of 2 MB; use smaller repetitions".to_owned()
        })?;
        if regex.is_match("") && regex.is_match("\u{1}") {
            return Err("matches every line; name what is forbidden".into());
        }

        // `(?i)` yields one needle per case variant. One case-folded search covers them all.
        let folded: BTreeSet<String> =
            needles.iter().map(|needle| needle.to_ascii_lowercase()).collect();
        let is_case_folded = folded.len() < needles.len();
        let needles = if is_case_folded { Vec::from_iter(folded) } else { needles };

        let compiled = Arc::new(OnceLock::from(Some(regex)));
        Ok(Self { source: source.to_owned(), needles, is_case_folded, compiled })
    }

    /// Returns the source of the expression.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Runs the prefilter on `text`. It may have false positives, but no false negatives.
    pub fn may_match(&self, text: &str) -> bool {
        let text = if self.is_case_folded { &text.to_ascii_lowercase() } else { text };
        let find_needle =
            |needle: &String| memchr::memmem::find(text.as_bytes(), needle.as_bytes());
        self.needles.is_empty() || self.needles.iter().any(|needle| find_needle(needle).is_some())
    }

    /// Returns the 1-based number and trimmed content of each matching line in `text`.
    pub fn find_matching_lines<'a>(&self, text: &'a str) -> Vec<(usize, &'a str)> {
        let get_regex = || self.compiled.get_or_init(|| compile_regex(&self.source).ok()).as_ref();
        let Some(regex) =
            self.may_match(text).then(get_regex).flatten().filter(|regex| regex.is_match(text))
        else {
            return Vec::new();
        };

        let matching = (1..).zip(text.lines()).filter(|(_, line)| regex.is_match(line));
        matching.map(|(number, line)| (number, line.trim())).collect()
    }
}

fn compile_regex(source: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(source).multi_line(true).crlf(true).size_limit(MAX_COMPILED_BYTES).build()
}

/// Returns the prefix literals of the position in `syntax` whose shortest literal is longest.
fn extract_needles(syntax: &Hir) -> Vec<String> {
    let parts = match syntax.kind() {
        HirKind::Concat(parts) => &parts[..],
        _ => std::slice::from_ref(syntax),
    };
    let get_min_length = |needles: &Vec<String>| needles.iter().map(String::len).min();
    let candidates = (0..parts.len()).filter_map(|start| extract_prefixes(&parts[start..]));
    candidates.max_by_key(get_min_length).unwrap_or_default()
}

/// Returns the literals that a match of `parts` can start with, or `None` if they are unbounded.
fn extract_prefixes(parts: &[Hir]) -> Option<Vec<String>> {
    let expression = Hir::concat(parts.iter().take(40).cloned().collect());
    let sequence = Extractor::new().limit_total(MAX_NEEDLE_COUNT).extract(&expression);
    // A long literal may be truncated in the middle of a UTF-8 sequence.
    let decode_valid_prefix = |bytes: &[u8]| Some(bytes.utf8_chunks().next()?.valid().to_owned());
    let texts = sequence.literals()?.iter().map(|literal| decode_valid_prefix(literal.as_bytes()));
    texts.map(|text| text.filter(|prefix| !prefix.is_empty())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deserialized_regex_finds_matching_lines() {
        let text = "import os\r\n    print(x)\r\nblueprint(y)\r\nDROP table ü\r\n\r\n";
        for (source, numbers) in [
            (r"^\s*print\(.*\)$", &[2][..]),
            (r"\bprint\(|import", &[1, 2]),
            (r"(?i)drop\s+TABLE", &[4]),
            (r"(?i)TABLE Ü", &[4]),
            (r"[Dd]ROP", &[4]),
            (r"[Dd]rop", &[]),
            (r"\w+\s+ü", &[4]),
            (r"[a-z]{9}", &[3]),
            (r"os\s+print", &[]),
        ] {
            let stored = serde_json::to_string(&LazyRegex::new(source).unwrap()).unwrap();
            let pattern: LazyRegex = serde_json::from_str(&stored).unwrap();
            let actual: Vec<usize> =
                pattern.find_matching_lines(text).iter().map(|line| line.0).collect();
            assert_eq!(actual, numbers, "{source}");
        }
    }

    #[test]
    fn prefilter_rejects_text_without_needles() {
        for source in [r"\bprint\(", r"\w+\.unwrap\(\)", r"(?i)drop table", r"eval|exec"] {
            assert!(!LazyRegex::new(source).unwrap().may_match("total = 1"), "{source}");
        }
    }

    #[test]
    fn invalid_or_oversized_regex_is_rejected() {
        for (source, cause) in [
            ("print(", "unclosed group"),
            ("(?<!x)y", "look-around"),
            (r"(\w{100}){100}", "too large"),
            ("x*", "every line"),
            (r"a\nb", "line break"),
            (&"x".repeat(1001), "longer than"),
        ] {
            assert!(LazyRegex::new(source).unwrap_err().contains(cause), "{source}");
        }
    }
}
