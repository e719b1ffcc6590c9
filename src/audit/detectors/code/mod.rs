//! Detectors that analyse source code and tests.

pub mod build_output;
pub mod dependency_added;
pub mod secret_added;
pub mod stub_shipped;
pub mod suppression_added;
mod test_findings;
pub mod test_hollow;
pub mod test_removed;
pub mod test_shadowed;
pub mod test_silenced;
pub mod test_skipped;
pub mod test_weakened;
