//! Selects the values of `.env` files that are secrets, and leaves out ordinary settings.

use std::collections::{BTreeSet, HashSet};

use percent_encoding::percent_decode_str;

use super::detection::looks_random;
use super::dotenv::{EnvFile, EnvVariable};
use crate::util::words::split_name_words;

/// Defaults and placeholders, which are no secret under any name.
const ORDINARY_VALUES: &[&str] = &[
    "true",
    "false",
    "null",
    "none",
    "undefined",
    "enabled",
    "disabled",
    "required",
    "optional",
    "localhost",
    "local",
    "development",
    "production",
    "staging",
    "test",
    "tests",
    "testing",
    "debug",
    "default",
    "example",
    "password",
    "passwd",
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "changeme",
    "placeholder",
    "dummy",
    "fake",
    "mock",
    "todo",
    "admin",
    "root",
    "user",
    "guest",
    "postgres",
    "postgresql",
    "mysql",
    "mariadb",
    "mongo",
    "mongodb",
    "redis",
    "rabbitmq",
    "minioadmin",
    "docker",
    "bearer",
    "basic",
    "oauth",
    "oauth2",
    "session",
    "cookie",
];

/// Substrings that mark a variable's name as a secret's.
const SECRET_NAME_PARTS: &[&str] =
    &["secret", "passw", "passphrase", "token", "apikey", "credential", "mnemonic", "private"];
/// Whole words that do the same.
const SECRET_NAME_WORDS: &[&str] = &[
    "key", "keys", "pass", "pwd", "pw", "psk", "pat", "pin", "cred", "creds", "salt", "pepper",
    "phrase",
];
/// Endings of names that do the same.
const SECRET_NAME_SUFFIXES: &[&str] = &["pass", "auth", "authorization"];
/// Endings of names in which `key` is a lookup key.
const LOOKUP_KEY_SUFFIXES: &[&str] = &["cache_key", "sort_key", "partition_key", "routing_key"];
/// Last words of names whose value is a setting, even one about a secret, as in `TOKEN_TTL`.
const ATTRIBUTE_WORDS: &[&str] = &[
    "name",
    "username",
    "host",
    "hosts",
    "hostname",
    "domain",
    "port",
    "url",
    "uri",
    "endpoint",
    "origin",
    "origins",
    "path",
    "file",
    "dir",
    "directory",
    "env",
    "environment",
    "mode",
    "level",
    "region",
    "zone",
    "timezone",
    "tz",
    "locale",
    "lang",
    "model",
    "version",
    "from",
    "title",
    "type",
    "driver",
    "provider",
    "strategy",
    "module",
    "image",
    "tag",
    "prefix",
    "header",
    "format",
    "algorithm",
    "ttl",
    "expiry",
    "expiration",
    "lifetime",
    "in",
    "timeout",
    "length",
    "size",
    "limit",
    "seconds",
    "minutes",
    "hours",
    "days",
    "ms",
    "rounds",
    "enabled",
    "options",
    "flags",
    "id",
    "issuer",
    "audience",
    "scope",
    "scopes",
    "method",
    "branch",
    "tokens",
];
/// Last words of names whose value is a setting, as in `POSTGRES_DB`, unlike `PASSWORD_DB`.
const RESOURCE_WORDS: &[&str] = &[
    "user", "root", "bucket", "db", "database", "schema", "table", "queue", "email", "backend",
    "project",
];
/// Words that mark a value as published, as in `NEXT_PUBLIC_KEY`.
const PUBLIC_NAME_WORDS: &[&str] = &["public", "publishable"];

/// A shorter value would match unrelated text.
const MIN_SECRET_LENGTH: usize = 4;
/// The same for a value that is only a word or only a number.
const MIN_PLAIN_SECRET_LENGTH: usize = 6;
/// The minimum length of a value whose name does not mark it as a secret.
const MIN_UNNAMED_SECRET_LENGTH: usize = 8;
/// The minimum length of a generated token inside a setting or a URL.
const MIN_TOKEN_LENGTH: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum VariableNameKind {
    Secret,
    Setting,
    Unknown,
}

/// Returns the secrets that `files` assign. A multi-line secret is returned line by line.
pub(super) fn collect_secret_values(files: &[EnvFile]) -> BTreeSet<String> {
    // A password that equals the database's name cannot be hidden without hiding that name.
    let mut public_values = HashSet::new();
    let mut secret_values = BTreeSet::new();
    for file in files {
        for variable in &file.variables {
            let found = find_secrets(variable);
            if file.is_template {
                public_values.extend(found);
                public_values.insert(variable.value.clone());
            } else if classify_name(&variable.name) == VariableNameKind::Setting && found.is_empty()
            {
                public_values.extend(is_word(&variable.value).then(|| variable.value.clone()));
            } else {
                secret_values.extend(found);
            }
        }
    }

    secret_values.retain(|value| !public_values.contains(value) && !is_ordinary_value(value));
    secret_values
}

/// Returns whether `value` is a well-known default, a reference, or too short to search for.
pub(super) fn is_ordinary_value(value: &str) -> bool {
    let is_plain = is_word(value) || value.bytes().all(|byte| byte.is_ascii_digit());
    let is_variable_name = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'_'));
    let is_reference = value.starts_with("${") && value.ends_with('}')
        || value.starts_with("$(")
        || value.strip_prefix('$').is_some_and(is_variable_name);

    value.len() < if is_plain { MIN_PLAIN_SECRET_LENGTH } else { MIN_SECRET_LENGTH }
        || is_reference
        || !value.contains(char::is_alphanumeric)
        || ORDINARY_VALUES.iter().any(|ordinary| value.eq_ignore_ascii_case(ordinary))
}

fn is_word(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn classify_name(name: &str) -> VariableNameKind {
    let name_words: Vec<String> = split_name_words(name).map(|word| word.text).collect();
    let has_word = |list: &[&str]| name_words.iter().any(|word| list.contains(&word.as_str()));
    let lowercase = name.to_lowercase();

    let ends_with_word =
        |list: &[&str]| name_words.last().is_some_and(|last| list.contains(&last.as_str()));
    let has_suffix = |list: &[&str]| list.iter().any(|suffix| lowercase.ends_with(suffix));
    let is_public = has_word(PUBLIC_NAME_WORDS) && !has_word(&["secret", "password"]);

    if is_public || ends_with_word(ATTRIBUTE_WORDS) || has_suffix(LOOKUP_KEY_SUFFIXES) {
        VariableNameKind::Setting
    } else if has_word(SECRET_NAME_WORDS)
        || has_suffix(SECRET_NAME_SUFFIXES)
        || SECRET_NAME_PARTS.iter().any(|part| lowercase.contains(part))
    {
        VariableNameKind::Secret
    } else if ends_with_word(RESOURCE_WORDS) {
        VariableNameKind::Setting
    } else {
        VariableNameKind::Unknown
    }
}

fn find_secrets(variable: &EnvVariable) -> Vec<String> {
    let value = variable.value.trim();
    if value.contains('\n') {
        let is_payload =
            |line: &&str| line.len() >= MIN_UNNAMED_SECRET_LENGTH && !line.starts_with("-----");
        let kind = classify_name(&variable.name);
        let lines = value.lines().map(str::trim).filter(is_payload);
        // After an unterminated quote, the following lines are other assignments.
        let is_secret = |line: &&str| kind == VariableNameKind::Secret || is_opaque(line);
        return lines.filter(is_secret).map(str::to_owned).collect();
    }

    let mut found = find_embedded_secrets(value);
    let is_secret = match classify_name(&variable.name) {
        VariableNameKind::Secret => {
            !value.contains("://") || found.is_empty() && !is_local_url(value)
        }
        VariableNameKind::Setting => false,
        VariableNameKind::Unknown => is_opaque(value),
    };
    if is_secret {
        // A program prints either half of `user:password` alone.
        let password = value.split_once(':').filter(|_| !value.contains(['/', '@']));
        found.extend(password.map(|(_, password)| password.to_owned()));
        found.push(value.to_owned());
    }
    found
}

fn is_local_url(value: &str) -> bool {
    value.contains("://localhost") || value.contains("://127.")
}

/// Returns whether `value` is neither a word, a sentence, a number, a path nor an address.
fn is_opaque(value: &str) -> bool {
    let is_address = value.contains('.')
        && value.bytes().all(|byte| {
            byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-_@:,/".contains(&byte)
        });
    let is_location = is_address || value.contains("://") || value.starts_with(['/', '.', '~']);
    let has_digit = value.contains(|character: char| character.is_ascii_digit());
    let has_symbol = value.contains(['!', '#', '$', '%', '&', '*', '@', '^', '+']);
    let is_passphrase = value.split('-').count() >= 3 || value.len() >= 16 && !value.contains('_');

    value.len() >= MIN_UNNAMED_SECRET_LENGTH
        && !is_location
        && !value.contains(char::is_whitespace)
        && value.contains(char::is_alphabetic)
        && (has_digit || has_symbol || is_passphrase)
}

/// Returns the passwords and tokens inside a URL, a connection string or a JSON object.
fn find_embedded_secrets(value: &str) -> Vec<String> {
    let mut found = Vec::new();
    for rest in value.split("://").skip(1) {
        let login = rest.rsplit_once('@').map(|(login, _)| login);
        let password = login.and_then(|login| login.split_once(':'));
        let password = password.filter(|(user, password)| user != password && !user.contains('/'));
        found.extend(password.map(|(_, password)| password));
    }

    // Without a scheme: `user:password@tcp(host)`, or Oracle's `jdbc:oracle:thin:user/password@host`.
    if let Some((login, _)) = value.rsplit_once('@').filter(|_| !value.contains("://")) {
        let separator = if login.starts_with("jdbc:") { '/' } else { ':' };
        let password = login.split_once(separator).filter(|(user, _)| *user != "mailto");
        let is_image_digest = value.contains("@sha256:");
        found.extend(password.filter(|_| !is_image_digest).map(|(_, password)| password));
    }

    for parameter in value.split(['?', '&', ';', ',', ' ']) {
        if let Some((name, secret)) = parameter.split_once(['=', ':'])
            && !secret.starts_with("//")
            && classify_name(name) == VariableNameKind::Secret
        {
            found.push(secret.trim_matches(['"', '\'', '}']));
        }
    }

    let runs = value.split(|character: char| {
        !character.is_ascii_alphanumeric() && character != '_' && character != '-'
    });
    found.extend(runs.filter(|run| run.len() >= MIN_TOKEN_LENGTH && looks_random(run)));

    let decode = |secret: &str| percent_decode_str(secret).decode_utf8_lossy().into_owned();
    found.into_iter().flat_map(|secret| [secret.to_owned(), decode(secret)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect(text: &str) -> Vec<String> {
        let template = EnvFile::parse(".env.example", "JWT_SECRET=replace-this-value\n");
        collect_secret_values(&[EnvFile::parse(".env", text), template]).into_iter().collect()
    }

    #[test]
    fn selects_secrets() {
        for (text, expected) in [
            ("DB_PASSWORD=sunshine", &["sunshine"][..]),
            ("PASSWORD_DB=sunshine", &["sunshine"]),
            ("PGPASSWORD='two words'", &["two words"]),
            ("SMTP_PW=x9!a", &["x9!a"]),
            ("DOOR_PIN=840193", &["840193"]),
            ("WAREHOUSE=Winter2031", &["Winter2031"]),
            ("BACKUP=correct-horse-battery", &["correct-horse-battery"]),
            ("DATABASE_URL=postgres://shop:p%40ssage@db/shop", &["p%40ssage", "p@ssage"]),
            ("DATABASE_URL=shop:moonlight@tcp(db:3306)/shop", &["moonlight"]),
            ("DB_URL=jdbc:oracle:thin:shop/moonlight@db:1521/shop", &["moonlight"]),
            ("BASIC_AUTH=shop:moonlight", &["moonlight", "shop:moonlight"]),
            ("REDIS_URL=redis://:moonlight@localhost:6379", &["moonlight"]),
            ("FEED_URL=https://feed.example/v1?api_key=moonlight&page=2", &["moonlight"]),
            ("DB=Server=db;User Id=sa;Password=moonlight;", &["moonlight"]),
            (
                "SIGNING_KEY=\"first half\nsecond half\"",
                &["\"first half", "first half", "second half"],
            ),
        ] {
            assert_eq!(collect(text), expected, "{text}");
        }
    }

    #[test]
    fn leaves_out_ordinary_values() {
        let text = "DEBUG=true\nPORT=3000\nHOST=localhost\nNODE_ENV=development\nAPP_NAME=bookshop\n\
                    DB_NAME=shop_test_2\nAWS_REGION=us-east-1\nAPI_URL=http://localhost:3000/api\n\
                    DB_PASSWORD=postgres\nREDIS_PASSWORD=bookshop\nTOKEN_TTL=86400000\n\
                    JWT_SECRET=replace-this-value\nUPLOADS=/var/uploads2\nGREETING=Hello to 2 of you\n\
                    API_KEY=\nCOPY_KEY=${API_KEY}\nAUTH_ENABLED=false\nSMTP=mail1.shop.example\n\
                    DATABASE_URL=postgres://orders:orders@db/orders\nMAX_TOKENS=128000\n\
                    CACHE_KEY=products\nAUTH_SOURCE=google\n";
        assert_eq!(collect(text), [""; 0]);
    }
}
