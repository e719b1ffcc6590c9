//! The formats of `countersign export`.

pub mod handoff;
pub mod markdown;
pub mod pull_request;
pub mod quality;
pub mod trace;
