//! Detects and redacts secrets, and classifies credential files.

pub mod credential_files;
pub mod detection;
pub mod dotenv;
pub mod loader;
pub mod redaction;
mod secret_values;
