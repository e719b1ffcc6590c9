//! OpenSSH's allowed_signers format: see ALLOWED SIGNERS in ssh-keygen(1).

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use ssh_key::PublicKey;

use super::SIGNATURE_NAMESPACE;
use super::key::format_public_key;

const WHITESPACE_CHARS: [char; 3] = [' ', '\t', '\r'];
const DEFAULT_SIGNER_NAME: &str = "reviewer";

/// A parsed allowed_signers file. Lines without a readable key are skipped.
pub struct AllowedSigners {
    entries: Vec<SignerEntry>,
}

struct SignerEntry {
    /// A comma-separated pattern list, without its quotes.
    principals: String,
    key: String,
    /// Whether the options are well formed and permit signing in [`SIGNATURE_NAMESPACE`] now.
    is_active: bool,
}

impl AllowedSigners {
    /// Parses `text`, evaluating validity periods at the current time.
    pub fn parse(text: &str) -> Self {
        let lines = text.trim_start_matches('\u{feff}').lines();
        Self { entries: lines.filter_map(parse_entry).collect() }
    }

    /// Returns whether `key` may sign as `name`, as `ssh-keygen -Y verify -I name` decides it.
    ///
    /// Version 0.1.0 signed with the first principal less its punctuation, so that name is accepted
    /// too, unless the list negates it.
    pub fn allows(&self, key: &str, name: &str) -> bool {
        self.find_active_entries(key).any(|entry| {
            let first_principal = entry.principals.split(',').next().unwrap_or_default();
            matches_list(&entry.principals, name)
                || name == sanitize_name(first_principal) && !is_negated(&entry.principals, name)
        })
    }

    /// Returns the keys that may belong to the owner of `email`.
    ///
    /// This errs towards a match: it ignores case and options, and reads `Name <address>` as the
    /// address. Only a negation in the exact case excludes `email`.
    pub fn find_keys_of(&self, email: &str) -> impl Iterator<Item = &str> {
        let lowercase_email = email.to_lowercase();
        let is_owner = move |entry: &&SignerEntry| {
            let mut patterns = list_positive_patterns(&entry.principals)
                .flat_map(|pattern| pattern.split([' ', '\t', '<', '>']))
                .filter(|pattern| !pattern.is_empty());
            patterns.any(|pattern| matches_pattern(&pattern.to_lowercase(), &lowercase_email))
                && !is_negated(&entry.principals, email)
        };
        self.entries.iter().filter(is_owner).map(|entry| entry.key.as_str())
    }

    /// Returns the name under which `key` should sign: a literal principal, else `email` if a
    /// pattern covers it, else a name derived from a pattern. An unlisted key gets the sanitized
    /// `email`.
    pub fn choose_name(&self, key: &str, email: Option<&str>) -> String {
        let patterns: Vec<&str> = self
            .find_active_entries(key)
            .flat_map(|entry| list_positive_patterns(&entry.principals))
            .collect();
        let is_allowed = |name: &str| {
            self.find_active_entries(key).any(|entry| matches_list(&entry.principals, name))
        };

        let literals = patterns.iter().copied().filter(|pattern| !pattern.contains(['*', '?']));
        if let Some(name) = literals.chain(email).find(|name| is_allowed(name)) {
            return name.to_owned();
        }

        // A user whom the list negates must not sign under an invented name.
        let is_excluded = email.is_some_and(|email| {
            self.find_active_entries(key).any(|entry| is_negated(&entry.principals, email))
        });
        patterns
            .iter()
            .map(|pattern| pattern.replace('*', DEFAULT_SIGNER_NAME).replace('?', "x"))
            .find(|name| !is_excluded && is_allowed(name))
            .unwrap_or_else(|| sanitize_name(email.unwrap_or_default()))
    }

    fn find_active_entries(&self, key: &str) -> impl Iterator<Item = &SignerEntry> {
        self.entries.iter().filter(move |entry| entry.is_active && entry.key == key)
    }
}

/// Returns the principals and key of each line that OpenSSH would currently accept for
/// [`SIGNATURE_NAMESPACE`].
pub fn parse_signers(text: &str) -> Vec<(String, String)> {
    let entries = AllowedSigners::parse(text).entries.into_iter();
    entries.filter(|entry| entry.is_active).map(|entry| (entry.principals, entry.key)).collect()
}

/// Formats the line that lists `key` under `name`.
pub fn format_signer_line(name: &str, key: &str) -> String {
    format!("{name} namespaces=\"{SIGNATURE_NAMESPACE}\" {key}\n")
}

fn sanitize_name(name: &str) -> String {
    let word: String =
        name.chars().filter(|c| c.is_alphanumeric() || "@._+-".contains(*c)).collect();
    if word.is_empty() { DEFAULT_SIGNER_NAME.to_owned() } else { word }
}

fn parse_entry(line: &str) -> Option<SignerEntry> {
    let line = line.trim_start_matches(WHITESPACE_CHARS);
    if line.starts_with('#') {
        return None;
    }

    // The principals end at the first blank, or at the close of the first quote.
    let (unquoted, rest) = line.split_at(line.find(|c| WHITESPACE_CHARS.contains(&c) || c == '"')?);
    let (quoted, rest) = match rest.strip_prefix('"') {
        Some(rest) => rest.split_once('"')?,
        None => ("", rest),
    };
    let principals = format!("{unquoted}{quoted}");
    let rest = rest.trim_start_matches(WHITESPACE_CHARS);

    if let Some(key) = parse_key(rest) {
        return Some(SignerEntry { principals, key, is_active: true });
    }
    let options = split_unquoted(rest, &WHITESPACE_CHARS).next()?;
    let key = parse_key(&rest[options.len()..])?;
    Some(SignerEntry { principals, key, is_active: evaluate_options(options) == Some(true) })
}

/// Parses `TYPE BASE64` at the start of `text`. What follows is a comment.
fn parse_key(text: &str) -> Option<String> {
    let words: Vec<&str> =
        text.split(WHITESPACE_CHARS).filter(|word| !word.is_empty()).take(2).collect();
    Some(format_public_key(&PublicKey::from_openssh(&words.join(" ")).ok()?))
}

/// Splits `text` at each of `separators` outside double quotes. `\"` is an escaped quote.
fn split_unquoted<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    let mut is_quoted = false;
    let mut previous = ' ';
    text.split(move |c| {
        is_quoted ^= c == '"' && previous != '\\';
        previous = c;
        separators.contains(&c) && !is_quoted
    })
}

/// Returns whether `options` permit signing now, or `None` if one is malformed, repeated, unknown
/// or `cert-authority`.
fn evaluate_options(options: &str) -> Option<bool> {
    if options.ends_with(',') {
        return None;
    }

    let mut seen_names = Vec::new();
    let mut is_permitted = true;
    for option in split_unquoted(options, &[',']).filter(|option| !option.is_empty()) {
        let (name, quoted) = option.split_once('=')?;
        let name = name.to_ascii_lowercase();
        let value = quoted.strip_prefix('"')?.strip_suffix('"')?;
        if seen_names.contains(&name) || value.replace("\\\"", "").contains('"') {
            return None;
        }

        is_permitted &= match name.as_str() {
            "namespaces" => matches_list(value, SIGNATURE_NAMESPACE),
            "valid-after" => parse_time(value)? <= Timestamp::now(),
            "valid-before" => parse_time(value)? >= Timestamp::now(),
            _ => return None,
        };
        seen_names.push(name);
    }
    Some(is_permitted)
}

/// Parses `YYYYMMDD[HHMM[SS]]`, in local time unless `Z` or `UTC` follows. It must be after the
/// epoch.
fn parse_time(value: &str) -> Option<Timestamp> {
    let value = value.to_ascii_uppercase();
    let utc_digits = value.strip_suffix('Z').or(value.strip_suffix("UTC"));
    let zone = if utc_digits.is_some() { TimeZone::UTC } else { TimeZone::system() };
    let digits = utc_digits.unwrap_or(&value);

    let padded = [8, 12, 14].contains(&digits.len()).then(|| format!("{digits:0<14}"))?;
    let time = zone.to_timestamp(DateTime::strptime("%Y%m%d%H%M%S", padded).ok()?).ok()?;
    (time > Timestamp::UNIX_EPOCH).then_some(time)
}

fn matches_list(list: &str, text: &str) -> bool {
    list_positive_patterns(list).any(|pattern| matches_pattern(pattern, text))
        && !is_negated(list, text)
}

fn list_positive_patterns(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|pattern| !pattern.is_empty() && !pattern.starts_with('!'))
}

fn is_negated(list: &str, text: &str) -> bool {
    let mut negations = list.split(',').filter_map(|pattern| pattern.strip_prefix('!'));
    negations.any(|pattern| matches_pattern(pattern, text))
}

/// Matches all of `text`, where `*` is any bytes and `?` is one byte.
fn matches_pattern(pattern: &str, text: &str) -> bool {
    let text = text.as_bytes();
    // The offsets in `text` that the pattern so far can reach, in ascending order.
    let mut offsets = vec![0];
    for expected in pattern.bytes() {
        let is_match = |offset: &usize| {
            text.get(*offset).is_some_and(|byte| expected == b'?' || expected == *byte)
        };
        offsets = match (expected, offsets.first()) {
            (b'*', Some(&first)) => (first..=text.len()).collect(),
            _ => offsets.into_iter().filter(is_match).map(|offset| offset + 1).collect(),
        };
    }
    offsets.contains(&text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_key() -> String {
        parse_key(include_str!("../../../tests/fixtures/format-1/config/key.pub").trim()).unwrap()
    }

    fn parse_line(prefix: &str) -> AllowedSigners {
        AllowedSigners::parse(&format!("{prefix} {}", read_key()))
    }

    #[test]
    fn option_parsing_matches_openssh() {
        let cases = [
            ("", true),
            (r#"namespaces="git,countersign""#, true),
            (r#"namespaces="counter*""#, true),
            (
                r#"Namespaces="c?untersign",valid-after="20200101",valid-before="299901011200Z""#,
                true,
            ),
            (r#"valid-before="29990101utc""#, true),
            (r#"NAMESPACES="git""#, false),
            (r#"namespaces="*,!countersign""#, false),
            (r#"namespaces="counter""#, false),
            ("CERT-AUTHORITY", false),
            (r#"valid-before="20200101""#, false),
            (r#"valid-after="29990101""#, false),
            (r#"valid-before="soon""#, false),
            (r#"novelty="yes""#, false),
        ];

        for (options, expected) in cases {
            let signers = parse_line(&format!("ada {options}"));
            assert_eq!(signers.allows(&read_key(), "ada"), expected, "{options}");
        }
    }

    #[test]
    fn a_key_belongs_to_an_author_under_any_spelling_of_the_principal() {
        for (prefix, expected) in [
            ("ada@example.org", true),
            ("ADA@Example.org", true),
            ("*@EXAMPLE.org", true),
            ("a?a@*", true),
            ("*", true),
            ("bob@example.org,ada@example.org", true),
            (r#""bob@example.org, ada@example.org""#, true),
            (r#""Ada L <ada@example.org>""#, true),
            ("!bob@example.org,*@example.org", true),
            ("*@example.org,!ADA@example.org", true),
            (r#"ada@example.org namespaces="git""#, true),
            ("*@example.org,!ada@example.org", false),
            ("*@example.com", false),
            ("bob@example.org", false),
        ] {
            let key_count = parse_line(prefix).find_keys_of("ada@example.org").count();
            assert_eq!(key_count == 1, expected, "{prefix}");
        }
    }

    #[test]
    fn the_chosen_name_matches_the_principals_unless_they_negate_the_user() {
        for (principals, expected, is_allowed) in [
            ("o'brien@example.org,ada@example.org", "o'brien@example.org", true),
            (r#""Ada L""#, "Ada L", true),
            ("!bob@example.org,*@example.org", "ada@example.org", true),
            ("*@example.com", "reviewer@example.com", true),
            ("*@example.org,!ada@example.org", "ada@example.org", false),
        ] {
            let signers = parse_line(principals);
            let name = signers.choose_name(&read_key(), Some("ada@example.org"));
            assert_eq!(name, expected);
            assert_eq!(signers.allows(&read_key(), &name), is_allowed, "{principals}");
        }
    }

    #[test]
    fn names_that_the_first_release_signed_with_are_allowed() {
        for (principals, name) in [
            ("o'brien@example.org", "obrien@example.org"),
            ("a?a@example.org", "aa@example.org"),
            ("*@example.org", "@example.org"),
        ] {
            assert!(parse_line(principals).allows(&read_key(), name), "{principals}");
        }
    }
}
