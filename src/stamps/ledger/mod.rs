//! Encodes, signs, verifies and loads records. `stamps::precedence` determines their order.

pub mod encoding;
pub mod key;
pub mod loader;
mod record_filter;
pub mod repair;
pub mod signers;

/// The SSHSIG namespace. It keeps these signatures from being valid elsewhere, and vice versa.
pub const SIGNATURE_NAMESPACE: &str = "countersign";
