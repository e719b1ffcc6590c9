//! JSON and YAML plans: parses text to a value tree and infers the features in that tree.

pub mod features;
pub mod json;
pub mod schema_inference;
pub mod value;
pub mod yaml;
