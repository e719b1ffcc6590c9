//! The reviewer's key: an OpenSSH private key, encrypted or on a hardware token.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ssh_key::getrandom::SysRng;
use ssh_key::rand_core::UnwrapErr;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey};
use zeroize::Zeroizing;

use super::SIGNATURE_NAMESPACE;
use crate::error::{Error, Result};
use crate::fs::{SizeLimit, read_text};

/// A private key file that is not yet unlocked.
pub struct KeyFile {
    path: PathBuf,
    key: PrivateKey,
}

/// A key that can sign.
pub enum StampSigner {
    Unlocked {
        key: Box<PrivateKey>,
        passphrase: Zeroizing<String>,
    },
    /// `ssh-keygen` accesses the token, and prompts for any PIN or passphrase on the terminal.
    Hardware {
        path: PathBuf,
        public_key: String,
    },
}

/// Generates an Ed25519 key, and returns its encrypted private and public parts in OpenSSH format.
pub fn generate_key_pair(passphrase: &str) -> Result<(String, String)> {
    let generate = || {
        let key = PrivateKey::random(&mut UnwrapErr(SysRng), Algorithm::Ed25519)?
            .encrypt(&mut SysRng, passphrase)?;
        Ok((key.to_openssh(LineEnding::LF)?.to_string(), format_public_key(key.public_key())))
    };

    generate().map_err(|error: ssh_key::Error| {
        Error::input(
            format!("cannot make a key: {error}"),
            "Make one with ssh-keygen and pass it with --key.",
        )
    })
}

/// Returns the `SHA256:…` fingerprint of `public_key`, as `ssh-keygen -l` prints it.
pub fn compute_key_fingerprint(public_key: &str) -> Option<String> {
    PublicKey::from_openssh(public_key).ok().map(|key| key.fingerprint(HashAlg::Sha256).to_string())
}

/// Formats `key` in OpenSSH format, without its comment.
pub(super) fn format_public_key(key: &PublicKey) -> String {
    PublicKey::new(key.key_data().clone(), "").to_openssh().unwrap_or_default().trim().to_owned()
}

impl KeyFile {
    /// Reads the private key at `path`. Fails unless it is encrypted or on a hardware token.
    pub fn open(path: &Path) -> Result<Self> {
        let display_path = path.display();
        let text = read_text(path, SizeLimit::CONFIG)?.ok_or_else(|| {
            Error::input(
                format!("there is no key at {display_path}"),
                "Run `countersign init` to make one, or name yours with `init --key FILE`.",
            )
        })?;

        if PublicKey::from_openssh(&text).is_ok() {
            return Err(Error::input(
                format!(
                    "{display_path} is a public key. Only an ssh-agent could sign with it, and any \
                     program of yours can use that agent"
                ),
                "Name the private key's file, or run `countersign init` without --key for a new \
                 one.",
            ));
        }

        let key = PrivateKey::from_openssh(text).map_err(|error| {
            Error::input(
                format!("{display_path} is not an OpenSSH private key ({error})"),
                "`ssh-keygen -p -f FILE` converts an older format.",
            )
        })?;

        let file = Self { path: path.to_owned(), key };
        if file.key.is_encrypted() || file.is_hardware() {
            return Ok(file);
        }

        Err(Error::refused(
            format!(
                "{display_path} is not encrypted, so any program that reads it could sign as you"
            ),
            format!("Give it a passphrase with `ssh-keygen -p -f {display_path}`."),
        ))
    }

    /// Returns the public key in OpenSSH format.
    pub fn public_key(&self) -> String {
        format_public_key(self.key.public_key())
    }

    /// Returns whether the key is on a hardware token.
    pub fn is_hardware(&self) -> bool {
        matches!(self.key.algorithm(), Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256)
    }

    /// Decrypts the key with `passphrase`, which is ignored for a hardware key.
    pub fn unlock(&self, passphrase: &str) -> Result<StampSigner> {
        if self.is_hardware() {
            return Ok(StampSigner::Hardware {
                path: self.path.clone(),
                public_key: self.public_key(),
            });
        }
        let key = self
            .key
            .decrypt(passphrase)
            .map_err(|_| Error::refused("wrong passphrase; nothing was signed", "Try again."))?;
        Ok(StampSigner::Unlocked {
            key: Box::new(key),
            passphrase: Zeroizing::new(passphrase.into()),
        })
    }
}

impl StampSigner {
    /// Returns the public key in OpenSSH format.
    pub fn public_key(&self) -> String {
        match self {
            Self::Unlocked { key, .. } => format_public_key(key.public_key()),
            Self::Hardware { public_key, .. } => public_key.clone(),
        }
    }

    /// Returns whether `text` contains the passphrase, as when it is typed into the wrong field.
    pub fn is_passphrase_in(&self, text: &str) -> bool {
        /// A shorter passphrase could occur in any sentence, so it must match a complete line.
        const MIN_SUBSTRING_LENGTH: usize = 8;
        let Self::Unlocked { passphrase, .. } = self else { return false };

        match passphrase.trim() {
            "" => false,
            long if long.len() >= MIN_SUBSTRING_LENGTH => text.contains(long),
            short => text.lines().any(|line| line.trim() == short),
        }
    }

    /// Signs `message` and returns an ASCII-armored SSHSIG signature.
    pub(super) fn sign(&self, message: &[u8]) -> Result<String> {
        let result = match self {
            Self::Unlocked { key, .. } => key
                .sign(SIGNATURE_NAMESPACE, HashAlg::Sha512, message)
                .and_then(|signature| signature.to_pem(LineEnding::LF))
                .map_err(|error| error.to_string()),
            Self::Hardware { path, .. } => {
                sign_with_ssh_keygen(path, message).map_err(|error| format!("ssh-keygen: {error}"))
            }
        };

        result.map_err(|reason| {
            Error::refused(
                format!("cannot sign: {reason}"),
                "Check the key, and that any token is plugged in, then stamp again.",
            )
        })
    }
}

fn sign_with_ssh_keygen(key_path: &Path, message: &[u8]) -> std::io::Result<String> {
    let mut command = Command::new("ssh-keygen");
    command
        .args(["-Y", "sign", "-n", SIGNATURE_NAMESPACE, "-f"])
        .arg(key_path)
        .env_remove("SSH_AUTH_SOCK")
        .env("SSH_ASKPASS_REQUIRE", "never");

    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().map(|mut stdin| stdin.write_all(message)).transpose()?;
    let output = child.wait_with_output()?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(std::io::Error::other("it did not sign"))
    }
}
