//! Detects credentials in text by their format, and masks them.
//!
//! A value is a secret if it looks random and a known prefix, a URL or the name that it is
//! assigned to identifies it as a credential.

use std::borrow::Cow;
use std::ops::Range;

use crate::util::text;
use crate::util::words::{is_in_word_list, split_name_words};

/// The replacement for a redacted value.
pub const MASK: &str = "••••••";
/// The description of a private key. It appears in finding details, so it must not change.
pub const PRIVATE_KEY: &str = "a private key";
const NAMED_SECRET_PREFIX: &str = "the value of";

/// Known tokens: space-separated prefixes, the minimum length after the prefix, a description.
const TOKEN_FORMATS: &[(&str, usize, &str)] = &[
    ("AKIA ASIA", 16, "an AWS access key"),
    ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", 30, "a GitHub token"),
    ("glpat-", 20, "a GitLab token"),
    ("xoxb- xoxp- xoxa- xapp-", 20, "a Slack token"),
    ("sk_live_ rk_live_ sk_test_ whsec_", 20, "a Stripe key"),
    ("sk- gsk_ xai- pplx- hf_ r8_", 30, "an API key"),
    ("AIza GOCSPX-", 24, "a Google key"),
    ("npm_ pypi-AgE dop_v1_ shpat_ sb_secret_ sbp_ SG.", 30, "an access token"),
];

const SECRET_NAMES: &str = "secret secrets password passwd pass pwd passphrase token apikey \
    credential credentials bearer authorization auth dsn";
/// Last words of names that hold metadata about a secret rather than the secret itself.
const METADATA_SUFFIXES: &str = "id ids hash hashed digest url uri path file name type header field \
    address addr public pub publishable anon site checksum sha sha256 integrity prefix pattern \
    tenant realm mint contract";
/// Words that make `key` a credential. Unqualified, it is usually a map key.
const SECRET_KEY_QUALIFIERS: &str = "api access private secret signing encryption master service app \
    license client session jwt admin auth role account";
const PLACEHOLDER_WORDS: &str = "example sample dummy fake placeholder changeme change-me change_me \
    replace your test mock xxxx redacted insecure abcdef 123456 deadbeef password secret qwerty";

/// A secret found in a text.
#[derive(Debug, PartialEq)]
pub struct SecretMatch {
    /// The byte range of the value.
    pub range: Range<usize>,
    /// The kind of secret. It never includes the value.
    pub description: String,
    /// Whether only the assigned name identifies the value as a secret.
    pub is_matched_by_name: bool,
}

/// Returns the secrets in `line`, in order.
pub fn find_secrets_in_line(line: &str) -> Vec<SecretMatch> {
    const MIN_SECRET_LENGTH: usize = 12;
    const CONTEXT_BYTES: usize = 120;
    let is_token_char = |c: char| c.is_ascii_alphanumeric() || "+/_-.".contains(c);
    let mut secrets = find_url_passwords(line);
    secrets.extend(find_symbol_password(line));

    let mut offset = 0;
    for run in line.split(|c| !is_token_char(c)) {
        let start = offset;
        let value = run.trim_end_matches('.');
        offset += run.len() + line[offset + run.len()..].chars().next().map_or(0, char::len_utf8);

        let is_already_matched =
            || secrets.iter().rev().take(8).any(|secret| secret.range.contains(&start));
        if value.len() >= MIN_SECRET_LENGTH
            && value.contains(char::is_numeric)
            && !is_already_matched()
        {
            // A line can be an entire minified file, so only nearby context is examined.
            let context_start = line.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES));
            let end = start + value.len();
            let before = &line[context_start..start];
            let after = &line[end..line.floor_char_boundary(end + CONTEXT_BYTES)];
            secrets.extend(identify_secret(before, value, after).map(|(length, description)| {
                SecretMatch {
                    range: start..start + length,
                    is_matched_by_name: description.starts_with(NAMED_SECRET_PREFIX),
                    description,
                }
            }));
        }
    }

    secrets.sort_by_key(|secret| secret.range.start);
    secrets.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    secrets
}

/// Returns the secrets in `line`, where the assigned name may be on the `previous` line.
pub fn find_secrets_in_wrapped_line(previous: &str, line: &str) -> Vec<SecretMatch> {
    let name = previous.trim_end().trim_end_matches(['(', '\\', ' ']);
    let is_wrapped = name.ends_with(['=', ':']) && line.trim_start().starts_with(['"', '\'']);
    if !is_wrapped || name.len() > 200 || line.contains(':') {
        return find_secrets_in_line(line);
    }

    let shift_into_line = |secret: SecretMatch| {
        let range = secret.range.start.checked_sub(name.len())?..secret.range.end - name.len();
        Some(SecretMatch { range, ..secret })
    };
    find_secrets_in_line(&format!("{name}{line}")).into_iter().filter_map(shift_into_line).collect()
}

/// Finds a generated password whose symbols split it into runs too short to be detected.
fn find_symbol_password(line: &str) -> Option<SecretMatch> {
    let end = line.rfind(['"', '\'']).filter(|_| line.len() < 200)?;
    let start = line[..end].rfind(&line[end..=end])? + 1;
    let name = find_assigned_name(&line[..start])?;
    let value = &line[start..end];

    let symbol_count = value.matches(['#', '!', '@', '$', '%', '^', '&', '*']).count();
    let is_literal = value.is_ascii()
        && !value.contains([' ', '{', '(', '[', '\\', '/'])
        && !value.starts_with('$');
    let is_generated =
        value.len() >= 16 && symbol_count >= 2 && value.matches(char::is_numeric).count() >= 3;
    (is_literal && is_generated && is_secret_name(name, value) && looks_random(value)).then(|| {
        SecretMatch {
            range: start..end,
            description: format!("{NAMED_SECRET_PREFIX} {}", text::truncate_chars(name, 40)),
            is_matched_by_name: true,
        }
    })
}

/// Returns the full length and the description of the secret that starts with `value`.
fn identify_secret(before: &str, value: &str, after: &str) -> Option<(usize, String)> {
    if is_private_key_body(before, value) {
        return Some((value.len(), PRIVATE_KEY.to_owned()));
    }
    if let Some(description) = identify_token_format(value) {
        return Some((value.len(), description.to_owned()));
    }

    let webhook_key =
        value.strip_prefix("//hooks.slack.com/services/").and_then(|path| path.rsplit('/').next());
    if webhook_key.is_some_and(|key| key.len() >= 20 && looks_random(key)) {
        return Some((value.len(), "a Slack webhook".to_owned()));
    }

    let name = find_assigned_name(before)?;
    // A quoted password continues past symbols to its closing quote.
    let padding = after.bytes().take_while(|byte| *byte == b'=').count();
    let quote = before.chars().next_back().filter(|c| "\"'`".contains(*c));
    let rest = quote.and_then(|quote| after.split_once(quote)).map(|(rest, _)| rest);
    let extra_length = rest.filter(|rest| !rest.contains([' ', '{'])).map_or(padding, str::len);

    let is_call = after.starts_with('(');
    let is_public = value.starts_with("pk_") || value.starts_with("0x") && value.len() < 60;
    let is_secret = !is_call && !is_public && is_secret_name(name, value) && looks_random(value);
    is_secret.then(|| {
        (
            value.len() + extra_length,
            format!("{NAMED_SECRET_PREFIX} {}", text::truncate_chars(name, 40)),
        )
    })
}

fn identify_token_format(value: &str) -> Option<&'static str> {
    let matches_format = |(prefixes, min_length, _): &&(&str, usize, &str)| {
        let mut bodies = prefixes.split(' ').filter_map(|prefix| value.strip_prefix(prefix));
        bodies.any(|body| body.len() >= *min_length && !body.contains('/') && looks_random(body))
    };
    TOKEN_FORMATS.iter().find(matches_format).map(|(.., description)| *description)
}

/// Returns whether `value` starts a private key's body, after an inline header or without one.
fn is_private_key_body(before: &str, value: &str) -> bool {
    // The base64 prefixes of DER-encoded RSA, EC and Ed25519 keys, and of OpenSSH keys.
    let is_der = value.starts_with("MII")
        && value.get(6..10).is_some_and(|version| version.ends_with("IBA"))
        || value.starts_with("MII") && value.get(5..9) == Some("QIBA")
        || ["MIGHAgEA", "MIGTAgEA", "MHcCAQEE", "MC4CAQAw"]
            .iter()
            .any(|prefix| value.starts_with(prefix));
    let is_openssh = value.starts_with("b3BlbnNzaC1rZXktdjE");
    let follows_header = before.contains("PRIVATE KEY-----") && looks_random(value);

    value.len() >= 40 && (is_der || is_openssh || follows_header)
}

/// Returns the name in `NAME = "`, `"NAME": "`, `NAME: str = "`, `getenv("NAME", "` or `Bearer `
/// at the end of `before`.
fn find_assigned_name(before: &str) -> Option<&str> {
    const TYPE_WORDS: &str = "str string String static r b f SecretStr";

    let is_name_char = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);

    let mut names =
        before.rsplit(|c| !is_name_char(c)).filter(|word| word.contains(char::is_alphabetic));
    let name = names.find(|word| !is_in_word_list(word, TYPE_WORDS))?;
    let separator = &before[before.rfind(name)? + name.len()..];

    let is_default = separator.contains(['"', '\'']) && separator.contains([',', '|', '?']);
    let is_element = separator == ">" && before.ends_with(&format!("<{name}>"));
    let is_assigned =
        separator.contains(['=', ':']) || is_element || is_default || name == "Bearer";
    (is_assigned && !separator.contains([';', '/', '{', '@', '$'])).then_some(name)
}

fn is_secret_name(name: &str, value: &str) -> bool {
    let words: Vec<String> = split_name_words(name).map(|word| word.text).collect();
    let has_any_word = |list: &str| words.iter().any(|word| is_in_word_list(word, list));
    let Some(last_word) =
        words.last().filter(|last_word| !is_in_word_list(last_word, METADATA_SUFFIXES))
    else {
        return false;
    };

    let is_variable = words.len() > 1 && !name.contains(char::is_lowercase) && value.len() >= 20;
    let is_key = last_word == "key" && (has_any_word(SECRET_KEY_QUALIFIERS) || is_variable);
    let is_test_outcome = words == ["pass"];
    (is_key || has_any_word(SECRET_NAMES))
        && !is_test_outcome
        && !has_any_word("public publishable anon example fake dummy mock test csrf page")
}

/// Returns whether `value` looks generated: it has few words or ascending sequences, and often
/// switches between character classes.
pub fn looks_random(value: &str) -> bool {
    let lower = value.to_lowercase();
    if PLACEHOLDER_WORDS.split(' ').any(|word| lower.contains(word))
        || value.starts_with(['/', '.'])
    {
        return false;
    }

    let alphanumeric_count = value.bytes().filter(u8::is_ascii_alphanumeric).count();
    let distinct_count = value.bytes().collect::<std::collections::BTreeSet<_>>().len();
    let pairs = value.as_bytes().windows(2);
    let class_change_count =
        pairs.filter(|pair| classify_byte(pair[0]) != classify_byte(pair[1])).count();

    let is_hex = alphanumeric_count >= 24
        && value.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_mostly_words =
        count_word_chars(value) * if alphanumeric_count < 20 { 3 } else { 2 } >= alphanumeric_count;
    let sequence_count =
        ["abc", "123", "xyz", "456", "789"].iter().filter(|run| lower.contains(*run)).count();

    distinct_count >= 8.max(alphanumeric_count.min(24) / 2)
        && (is_hex || !is_mostly_words)
        && sequence_count * 12 < alphanumeric_count.min(36)
        && class_change_count * 5 >= value.len()
        && value.contains(char::is_alphabetic)
}

fn classify_byte(byte: u8) -> (bool, bool, bool) {
    (byte.is_ascii_lowercase(), byte.is_ascii_uppercase(), byte.is_ascii_digit())
}

/// Returns the number of characters of `value` in word-like runs: lowercase, title case, or a
/// single case between separators.
fn count_word_chars(value: &str) -> usize {
    value.split(['_', '-', '.']).map(count_segment_word_chars).sum()
}

fn count_segment_word_chars(segment: &str) -> usize {
    let has_vowel = |text: &str| text.contains(|c: char| "aeiouAEIOU".contains(c));
    let is_single_case = segment.bytes().all(|byte| byte.is_ascii_lowercase())
        || segment.bytes().all(|byte| byte.is_ascii_uppercase());
    if is_single_case && segment.len() >= 3 && has_vowel(segment) {
        return segment.len();
    }

    let runs = segment
        .split(|c: char| !c.is_ascii_lowercase())
        .filter(|run| run.len() >= 3 && has_vowel(run));
    runs.map(|run| if run.len() > 3 { run.len() + 1 } else { 2 }).sum()
}

/// Returns the passwords in `scheme://user:password@host` URLs, except for loopback and container
/// hosts.
fn find_url_passwords(line: &str) -> Vec<SecretMatch> {
    line.match_indices("://")
        .filter_map(|(index, _)| match_url_password(line, index + "://".len()))
        .collect()
}

fn match_url_password(line: &str, authority_start: usize) -> Option<SecretMatch> {
    let authority = line[authority_start..].split(['/', ' ', '"', '\'', '`']).next()?;
    let (login, host) = authority.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;

    let is_remote = host.contains('.') && !host.starts_with("127.");
    let is_literal = !password.contains(['$', '{', '<', '[', '*']);
    let start = authority_start + user.len() + 1;
    (is_remote && is_literal && password.len() >= 8 && looks_random(password)).then(|| {
        SecretMatch {
            range: start..start + password.len(),
            description: "the password in a URL".to_owned(),
            is_matched_by_name: false,
        }
    })
}

/// Returns `text` with each secret and each private key body masked, preserving its lines.
///
/// Finding ids are hashed from its output, so new rules belong in `redaction.rs`.
pub fn redact_secrets(text: &str) -> Cow<'_, str> {
    mask_ranges(text, find_secret_ranges(text))
}

/// Returns the byte ranges that [`redact_secrets`] masks.
pub(super) fn find_secret_ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut offset = 0;
    let mut is_in_key = false;
    let mut previous = "";
    let mut values = std::collections::BTreeSet::new();
    for line in text.split_inclusive('\n') {
        let secrets = find_secrets_in_wrapped_line(std::mem::replace(&mut previous, line), line);
        values.extend(secrets.iter().map(|secret| &line[secret.range.clone()]));
        let shift_range = |range: Range<usize>| offset + range.start..offset + range.end;

        let opens_key = secrets.iter().any(|secret| secret.description == PRIVATE_KEY);
        let body =
            if is_in_key || opens_key { find_base64_runs(line, is_in_key) } else { Vec::new() };
        is_in_key = !body.is_empty() && !line.contains("-----END") || is_key_header(line);

        ranges.extend(
            body.into_iter().chain(secrets.into_iter().map(|secret| secret.range)).map(shift_range),
        );
        offset += line.len();
    }

    // A value that is identified by name once is masked at all its occurrences.
    let repeats = values.iter().take(20).flat_map(|value| text.match_indices(value));
    ranges.extend(repeats.map(|(index, value)| index..index + value.len()));
    ranges
}

/// Replaces each of `ranges` in `text` with [`MASK`]. Ranges that overlap share one mask.
pub(super) fn mask_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }

    ranges.sort_by_key(|range| range.start);
    let mut masked = String::with_capacity(text.len());
    let mut offset = 0;
    for range in ranges {
        if range.start >= offset {
            masked.extend([&text[offset..range.start], MASK]);
        }
        offset = offset.max(range.end);
    }
    Cow::Owned(masked + &text[offset..])
}

/// Returns whether the body of a private key starts after `line`.
pub fn is_key_header(line: &str) -> bool {
    line.contains("-----BEGIN") && line.contains("PRIVATE") && !line.contains("-----END")
}

/// Returns the ranges of base64 runs in a key's `line`. With `may_be_last`, a run may be short.
fn find_base64_runs(line: &str, may_be_last: bool) -> Vec<Range<usize>> {
    let is_base64_char = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let trimmed = line.trim_matches(|c| !is_base64_char(c)).trim_end_matches("\\n");
    let is_last =
        may_be_last && trimmed.chars().all(is_base64_char) && trimmed.len().is_multiple_of(4);
    let min_length = if is_last { 4 } else { 20 };

    let runs = line.split(|c| !is_base64_char(c)).filter(|run| run.len() >= min_length);
    let get_offset = |run: &str| run.as_ptr() as usize - line.as_ptr() as usize;
    runs.map(|run| get_offset(run)..get_offset(run) + run.len()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Generates a value at run time, so that secret scanners find nothing in this source file.
    fn generate_value(seed: &str, length: usize) -> String {
        let hash = <sha2::Sha512 as sha2::Digest>::digest(seed);
        let alphabet: Vec<char> = ('a'..='z').chain('A'..='Z').chain('0'..='9').collect();
        hash.iter().take(length).map(|byte| alphabet[usize::from(*byte) % 62]).collect()
    }

    #[test]
    fn random_credential_is_detected_and_masked() {
        let value = generate_value("one", 36);
        for template in [
            "API_KEY=@@",
            "export STORE_KEY=\"@@\" \\",
            "  \"sessionSecret\": \"@@\",",
            "password: str = '@@'",
            "const token = process.env.TOKEN || '@@';",
            "key = os.getenv(\"SIGNING_KEY\", \"@@\")",
            "curl -H 'Authorization: Bearer @@'",
            "use ghp_@@ for this.",
            "url = 'postgres://shop:@@@db.shop.net:5432/shop'",
        ] {
            let line = template.replacen("@@", &value, 1);
            assert_eq!(find_secrets_in_line(&line).len(), 1, "{template}");
            assert!(
                !redact_secrets(&line).contains(&value[..8])
                    && redact_secrets(&line).contains(MASK),
                "{template}"
            );
        }
    }

    #[test]
    fn placeholders_digests_and_identifiers_are_not_secrets() {
        let value = generate_value("two", 36);
        for template in [
            "JWT_SECRET=replace-me-with-32-random-bytes",
            "SECRET = 'unit-signing-value-of-32-characters'",
            "API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx1",
            "placeholder=\"-----BEGIN PRIVATE KEY-----\"",
            "token = base64UrlEncode256(payload)",
            "url = 'postgres://shop:shop@localhost/shop'",
            "url = 'postgres://shop:${DB_PASS_2}@db.shop.net/shop'",
            "integrity = \"@@\"",
            "password_hash = '@@'",
            "PUBLIC_KEY=@@",
            "{ key: '@@' }",
        ] {
            assert_eq!(find_secrets_in_line(&template.replacen("@@", &value, 1)), [], "{template}");
        }
    }

    #[test]
    fn nearly_every_generated_value_looks_random() {
        let miss_count =
            (0..1000).filter(|seed| !looks_random(&generate_value(&seed.to_string(), 32))).count();
        assert!(miss_count < 30, "{miss_count}");
    }

    #[test]
    fn entire_private_key_body_is_masked() {
        let begin = "-----BEGIN EC PRIVATE KEY-----";
        let end = "-----END EC PRIVATE KEY-----";
        let first = generate_value("a", 64);
        let second = generate_value("b", 64);
        let text = format!("{begin}\n{first}\n{second}\nAb1=\n{end}\n{second}\n");

        assert_eq!(
            redact_secrets(&text),
            format!("{begin}\n{MASK}\n{MASK}\n{MASK}\n{end}\n{second}\n")
        );
        assert!(!redact_secrets(&text.replace('\n', "\\n")).contains(&first[..8]));
    }
}
