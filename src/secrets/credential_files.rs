//! Classifies files whose purpose is to hold credentials.
//!
//! Such a file is recorded by hash. It is never copied to a store or sent to an evaluator.

use crate::util::paths;

/// Paths that hold credentials whatever their content, matched as trailing path components.
const CREDENTIAL_PATHS: &[&str] = &[
    ".netrc",
    "_netrc",
    ".pgpass",
    "pgpass.conf",
    ".mylogin.cnf",
    ".git-credentials",
    ".htpasswd",
    ".vault-token",
    ".vault_pass",
    ".s3cfg",
    ".boto",
    ".dockercfg",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "master.key",
    "credentials",
    "credentials.toml",
    "credentials.tfrc.json",
    "application_default_credentials.json",
    "kubeconfig",
    ".kube/config",
    ".docker/config.json",
    ".streamlit/secrets.toml",
];

/// Extensions of key stores and of infrastructure state, which holds secrets in plain text.
const CREDENTIAL_EXTENSIONS: &[&str] =
    &["p12", "pfx", "p8", "jks", "keystore", "kdbx", "keytab", "ppk", "tfstate"];

/// Settings files that hold credentials only if they assign one of [`CREDENTIAL_SETTINGS`].
const SETTINGS_PATHS: &[&str] = &[
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pypirc",
    ".my.cnf",
    ".pg_service.conf",
    ".terraformrc",
    ".sentryclirc",
    "auth.json",
    "auth.toml",
    "rclone.conf",
    "gh/hosts.yml",
    "key.properties",
    "keystore.properties",
    "local.settings.json",
];
const CREDENTIAL_SETTINGS: &[&str] = &["_auth", "authident", "oauth", "pass", "secret", "token"];

/// Extensions of data files, which are classified by their stem or their content.
const DATA_EXTENSIONS: &[&str] = &["", "json", "yml", "yaml", "toml", "ini", "cfg", "conf", "csv"];
const CREDENTIAL_STEMS: &[&str] = &["secrets", "secret", "credentials", ".credentials"];

/// Cloud providers' credential formats. Each row lists substrings that must all be present.
const CLOUD_SIGNATURES: &[&[&str]] = &[
    &["\"private_key\"", "PRIVATE KEY-----"],
    &["\"client_secret\"", "\"refresh_token\"", "\"client_id\""],
    &["\"client_secret\"", "\"auth_uri\""],
    &["\"clientSecret\"", "\"tenantId\""],
    &["\naws_secret_access_key"],
    &["Access key ID,Secret access key"],
    &["\nkind: Config", "\nusers:"],
];

/// The number of leading bytes that content rules inspect.
const MAX_INSPECTED_BYTES: usize = 64 << 10;

/// Returns whether the file at `path`, with the bytes `content`, exists to hold credentials.
///
/// Pass an empty `content` to classify by `path` alone. Source code that merely contains a secret
/// is not a credential file: its text is redacted instead.
pub fn is_credential_file(path: &str, content: &[u8]) -> bool {
    let path = path.strip_suffix(".backup").or_else(|| path.strip_suffix(".bak")).unwrap_or(path);
    let matches_any = |suffixes: &[&str]| suffixes.iter().any(|tail| paths::ends_with(path, tail));
    let name = paths::file_name(path);
    let (stem, extension) = match name.rsplit_once('.') {
        Some((stem, extension)) if !stem.is_empty() => (stem, extension),
        _ => (name, ""),
    };
    let is_data = DATA_EXTENSIONS.contains(&extension);

    // A script may be named `credentials` or `secrets`.
    if content.starts_with(b"#!") && !paths::is_env_file(path) {
        return false;
    }
    if is_dotenv_path(path)
        || matches_any(CREDENTIAL_PATHS)
        || CREDENTIAL_EXTENSIONS.contains(&extension)
        || is_data && CREDENTIAL_STEMS.contains(&stem)
    {
        return true;
    }

    let text = String::from_utf8_lossy(&content[..content.len().min(MAX_INSPECTED_BYTES)]);
    if matches_any(SETTINGS_PATHS) || extension == "tfvars" {
        return text.lines().any(assigns_credential);
    }
    let has_signature = |markers: &&[&str]| markers.iter().all(|marker| text.contains(marker));
    is_private_key(&text)
        || extension == "key" && !text.is_empty() && !text.contains("PUBLIC KEY")
        || is_data && CLOUD_SIGNATURES.iter().any(has_signature)
}

/// Returns whether the file at `path` assigns variables in the `.env` syntax.
pub fn is_dotenv_path(path: &str) -> bool {
    paths::is_env_file(path)
        || [".dev.vars", ".flaskenv", ".secrets"].contains(&paths::file_name(path))
        || path.split('/').any(|part| part == ".envs")
}

/// Returns whether `line` sets a credential to a literal value, as opposed to a `${VARIABLE}`.
fn assigns_credential(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let has_url_password = line.contains("://") && line.contains('@') && !line.starts_with('@');
    (has_url_password || CREDENTIAL_SETTINGS.iter().any(|setting| line.contains(setting)))
        && line.contains(['=', ':'])
        && !line.contains("${")
}

/// Returns whether `text` is a key file, possibly with certificates or comments before the key.
fn is_private_key(text: &str) -> bool {
    let mut lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let first_line = lines.next().unwrap_or_default().trim_start_matches('\u{feff}');
    let is_pem = first_line.starts_with("-----BEGIN") || first_line.starts_with("Bag Attributes");
    is_pem && text.contains("PRIVATE KEY") || first_line.starts_with("AGE-SECRET-KEY-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_files_by_path_and_content() {
        let key = "-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\n";
        let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        for (path, content, expected) in [
            (".env", "", true),
            ("apps/web/.env.local", "", true),
            ("deploy/production.env", "", true),
            ("deploy/.pgpass", "", true),
            (".netrc", "", true),
            (".aws/credentials", "", true),
            ("config/secrets.yml", "", true),
            ("terraform.tfstate.backup", "", true),
            ("android/release.jks", "", true),
            (".npmrc", "//registry.npmjs.org/:_authToken=abc\n", true),
            (".npmrc", "//registry.npmjs.org/:_authToken=${NPM_TOKEN}\nsave-exact=true\n", false),
            (".pypirc", "[pypi]\nusername = ann\npassword = abc\n", true),
            (".pypirc", "[pypi]\nrepository = https://upload.pypi.org/legacy/\n", false),
            ("prod.tfvars", "db_password = \"abc\"\n", true),
            ("deploy_key", key, true),
            ("tls/server.pem", &format!("{certificate}{key}"), true),
            ("tls/ca.pem", certificate, false),
            ("id_ed25519.pub", "ssh-ed25519 AAAA", false),
            ("shop-1f2e.json", &format!("{{\"private_key\": {key:?}}}"), true),
            ("aws.ini", "[default]\naws_secret_access_key = abc\n", true),
            ("src/secrets.rs", &format!("const KEY: &str = {key:?};"), false),
            ("src/credentials.py", "", false),
            ("bin/credentials", "#!/bin/sh\n", false),
            ("package.json", "{}", false),
        ] {
            assert_eq!(is_credential_file(path, content.as_bytes()), expected, "{path}: {content}");
        }
    }
}
