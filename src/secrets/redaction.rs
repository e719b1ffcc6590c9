//! Redacts secrets from text, by shape and by the values in the project's `.env` files.
//!
//! Finding ids depend on [`secrets::masked`], so rules that must not change them are defined here.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::Value;

use super::detection::{MASK, find_secret_ranges, mask_ranges};
use super::dotenv::{EnvFile, compile_pattern};
use super::secret_values::{collect_secret_values, is_ordinary_value};

/// The characters that URL encoders escape.
const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// The minimum length of a truncated secret that is redacted.
const MIN_FRAGMENT_LENGTH: usize = 6;
/// A secret of at least this length is redacted inside a longer word too.
const MIN_UNBOUNDED_LENGTH: usize = 12;

/// Shapes that [`secrets::masked`] does not cover. The one group of each is the secret.
const SHAPES: &[&str] = &[
    // A password in a URL.
    r#"://[^\s/:@"'`]*:([^\s/"'`]+)@[A-Za-z0-9\[]"#,
    // A secret in a query, a connection string, a variable or an option.
    r#"(?:[?&;](?i-u:password|pwd|secret|(?:access_)?token|api_?key)|PASSWORD|SECRET|TOKEN|API_KEY|--password|--token)=([^\s&;,"'`()\]]*[0-9][^\s&;,"'`()\]]*)"#,
    // The password of `curl -u`.
    r#"curl [^\n]*?(?:-u|--user) ["']?[^\s:]+:([^\s"']+)"#,
    // An HTTP authorization header.
    r#"(?i-u:authorization)["']?[:=] ?["']?(?:Basic|Bearer|Token) ([A-Za-z0-9+/_.=-]{12,})"#,
    // A JSON Web Token.
    r"(eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,})",
    // A token with a provider's prefix, which a test runner truncated.
    r"((?:gh[pousr]_|github_pat_|glpat-|xox[bpa]-|[sr]k_live_|sk-ant-|sk-proj-)[A-Za-z0-9_-]{6,}(?:\.\.\.[A-Za-z0-9_-]*|…))",
    // The end of a private key whose header was truncated.
    r"(?m)^((?:[A-Za-z0-9+/=]{4,}\r?\n)+)-----END [A-Z ]*PRIVATE KEY",
];

static SHAPE_PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| SHAPES.iter().map(|shape| compile_pattern(shape)).collect());

/// Replaces secrets with [`MASK`]. The default value knows no `.env` file and redacts by shape.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// Each secret value, in each encoding in which programs print it.
    spellings: Vec<String>,
    matcher: Option<AhoCorasick>,
}

impl Redactor {
    /// Creates a redactor for the secret values of `files`.
    pub fn from_env_files(files: &[EnvFile]) -> Self {
        let values = collect_secret_values(files);
        Self::from_spellings(values.iter().flat_map(|value| list_spellings(value)).collect())
    }

    fn from_spellings(spellings: BTreeSet<String>) -> Self {
        let spellings = Vec::from_iter(spellings);
        // Building fails only past two billion states, which the file size limit rules out.
        let matcher = AhoCorasick::new(&spellings).ok().filter(|_| !spellings.is_empty());
        Self { spellings, matcher }
    }

    /// Returns a redactor that also finds each value in the form that `encode` gives it.
    pub fn with_encoding(&self, encode: impl Fn(&str) -> String) -> Self {
        let encoded = self.spellings.iter().map(|spelling| encode(spelling));
        let encoded = encoded.filter(|spelling| !is_ordinary_value(spelling));
        Self::from_spellings(encoded.chain(self.spellings.iter().cloned()).collect())
    }

    /// Returns `text` with every secret replaced. The number of lines does not change.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut ranges = find_secret_ranges(text);
        ranges.extend(find_shapes(text));
        ranges.extend(self.find_values(text.as_bytes()));
        ranges.extend(self.find_fragments(text));
        mask_ranges(text, ranges)
    }

    /// Redacts `text`, and returns whether it changed.
    pub fn redact_in_place(&self, text: &mut String) -> bool {
        let Cow::Owned(redacted) = self.redact(text) else { return false };
        std::mem::replace(text, redacted) != *text
    }

    /// Redacts every string in `value`, and returns whether any changed.
    pub fn redact_json(&self, value: &mut Value) -> bool {
        let redact_child = |changed: bool, child: &mut Value| self.redact_json(child) | changed;
        match value {
            Value::String(text) => self.redact_in_place(text),
            Value::Array(items) => items.iter_mut().fold(false, redact_child),
            Value::Object(fields) => fields.values_mut().fold(false, redact_child),
            _ => false,
        }
    }

    /// Overwrites each known value in `bytes` with asterisks, which keeps the file's offsets.
    pub fn redact_binary(&self, bytes: &mut [u8]) {
        for range in self.find_values(bytes) {
            bytes[range].fill(b'*');
        }
    }

    fn find_values(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let Some(matcher) = &self.matcher else { return Vec::new() };
        // The password `sunshine` is not in `test_sunshine`, nor the PIN `840193` in a timestamp.
        let is_inside_word = |range: &Range<usize>| {
            let value = &bytes[range.clone()];
            let is_plain =
                value.iter().all(u8::is_ascii_lowercase) || value.iter().all(u8::is_ascii_digit);
            let neighbors = [bytes[..range.start].last(), bytes.get(range.end)];
            let is_word_byte = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
            is_plain
                && value.len() < MIN_UNBOUNDED_LENGTH
                && neighbors.into_iter().flatten().any(is_word_byte)
        };
        let ranges = matcher.find_overlapping_iter(bytes).map(|found| found.range());
        ranges.filter(|range| !is_inside_word(range)).collect()
    }

    /// Finds the start of a value before an ellipsis, and the end of one after it.
    fn find_fragments(&self, text: &str) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        if self.spellings.is_empty() {
            return ranges;
        }
        // A whole word beside an ellipsis is prose, as in `Loading development...`.
        let is_fragment = |part: &&str| {
            part.len() >= MIN_FRAGMENT_LENGTH
                && (part.len() >= 12 || !part.chars().all(char::is_alphabetic))
        };

        for (start, ellipsis) in text.match_indices("...").chain(text.match_indices('…')) {
            let end = start + ellipsis.len();
            let before = &text[..start];
            let after = &text[end..];
            // A row of progress dots has no text beside it.
            if before.ends_with('.') && after.starts_with('.') {
                continue;
            }
            for spelling in &self.spellings {
                let splits = spelling.char_indices().map(|(index, _)| spelling.split_at(index));
                let head =
                    splits.clone().map(|(head, _)| head).rfind(|head| before.ends_with(head));
                let tail = splits.map(|(_, tail)| tail).find(|tail| after.starts_with(tail));
                ranges.extend(head.filter(is_fragment).map(|head| start - head.len()..start));
                ranges.extend(tail.filter(is_fragment).map(|tail| end..end + tail.len()));
            }
        }
        ranges
    }
}

/// Returns `value` as it appears verbatim, in a URL, in JSON, in XML, in a Python `repr`, in a
/// pytest id, in a Go subtest's name and in Base64.
fn list_spellings(value: &str) -> Vec<String> {
    let url_encoded = utf8_percent_encode(value, URL_RESERVED).to_string();
    let json = Value::from(value).to_string();
    let backslashed = value.replace('\\', "\\\\");
    let escape_non_ascii = |escape: fn(u32) -> String| {
        let spell = |character: char| match character.is_ascii() {
            true => character.to_string(),
            false => escape(character.into()),
        };
        backslashed.chars().map(spell).collect()
    };
    vec![
        value.to_owned(),
        url_encoded.replace("%20", "+"),
        url_encoded,
        json[1..json.len() - 1].to_owned(),
        escape_non_ascii(|code| format!("\\u{code:04x}")),
        value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        backslashed.replace('\'', "\\'"),
        escape_non_ascii(|code| match code {
            ..0x100 => format!("\\x{code:02x}"),
            _ => format!("\\u{code:04x}"),
        }),
        value.replace(' ', "_"),
        STANDARD_NO_PAD.encode(value),
    ]
}

fn find_shapes(text: &str) -> Vec<Range<usize>> {
    // Most test names have none of these, and so never compile the patterns.
    if !["@", "=", "curl ", "uthoriz", "eyJ", "...", "…", "-----END"]
        .iter()
        .any(|marker| text.contains(marker))
    {
        return Vec::new();
    }

    let is_placeholder = |value: &str| {
        is_ordinary_value(value)
            || value.contains(MASK)
            || value.contains("${")
            || value.starts_with(['$', '{', '<', '['])
            || value.starts_with("%(")
    };
    let mut ranges = Vec::new();
    for captures in SHAPE_PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let Some(secret) = captures.get(1).filter(|secret| !is_placeholder(secret.as_str())) else {
            continue;
        };
        let mut start = secret.start();
        for line in secret.as_str().split_inclusive('\n') {
            ranges.push(start..start + line.trim_end().len());
            start += line.len();
        }
    }
    ranges
}

/// Returns whether `plain` could be the text that `redacted` was made from.
pub fn is_redaction_of(redacted: &str, plain: &str) -> bool {
    let Some((prefix, rest)) = redacted.split_once(MASK) else { return false };
    let (middle, suffix) = rest.rsplit_once(MASK).unwrap_or(("", rest));
    let hidden = plain.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    let skip_past = |text, part| str::split_once(text, part).map(|(_, rest)| rest);
    hidden
        .filter(|text| !text.is_empty())
        .and_then(|text| middle.split(MASK).try_fold(text, skip_past))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_redacts(redactor: &Redactor, cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            let redacted = redactor.redact(text);
            assert_eq!(redacted.replace(MASK, "*"), *expected);
            assert_eq!(redactor.redact(&redacted), redacted, "redaction is idempotent");
        }
    }

    #[test]
    fn redacts_values_in_each_encoding() {
        let text =
            "DB_PASSWORD='Grün & \"blue\"/7'\nMAIL_PASS=sunshine\nAPI_KEY=development-key-4711-b";
        assert_redacts(
            &Redactor::from_env_files(&[EnvFile::parse(".env", text)]),
            &[
                ("login Grün & \"blue\"/7 failed", "login * failed"),
                ("/login/Gr%C3%BCn%20%26%20%22blue%22%2F7", "/login/*"),
                (r#"{"a": "Grün & \"blue\"/7"}"#, r#"{"a": "*"}"#),
                (r#"test_login[Gr\xfcn & "blue"/7]"#, "test_login[*]"),
                ("test_sunshine[sunshine]", "test_sunshine[*]"),
                ("assert 'development-k...4711-b' == ''", "assert '*...*' == ''"),
                ("got development-key-4…", "got *…"),
                ("Loading development...", "Loading development..."),
            ],
        );
    }

    #[test]
    fn redacts_shapes() {
        let token = format!("eyJ{0}.eyJ{0}.{0}", "a".repeat(12));
        let truncated = format!("'ghp_{}...k7Qz2L'", "m9Xv4Bn8");
        assert_redacts(
            &Redactor::default(),
            &[
                ("postgres://shop:moonlight@localhost/shop", "postgres://shop:*@localhost/shop"),
                ("redis://:p@ss-1@cache:6379", "redis://:*@cache:6379"),
                ("postgres://postgres:postgres@db", "postgres://postgres:postgres@db"),
                ("f'postgres://a:{password}@db'", "f'postgres://a:{password}@db'"),
                ("http://localhost:3000/@ann", "http://localhost:3000/@ann"),
                ("PGPASSWORD=winter31 psql", "PGPASSWORD=* psql"),
                ("GET /a?token=winter31&page=2", "GET /a?token=*&page=2"),
                ("curl -s -u ann:moonlight /a", "curl -s -u ann:* /a"),
                ("Authorization: Basic YW5uOm1vb25saWdodA==", "Authorization: Basic *"),
                (&token, "*"),
                (&truncated, "'*'"),
                ("AAAA\nBBBB\n-----END PRIVATE KEY-----", "*\n*\n-----END PRIVATE KEY-----"),
            ],
        );
    }

    #[test]
    fn matches_a_redacted_name_with_its_original() {
        let redacted = format!("test_login[{MASK}-ann-{MASK}]");
        assert!(is_redaction_of(&redacted, "test_login[one-ann-two]"));
        assert!(!is_redaction_of(&redacted, "test_login[one-bob-two]"));
        assert!(!is_redaction_of(&redacted, "test_logout[one-ann-two]"));
        assert!(!is_redaction_of("test_login", "test_login"));
    }
}
