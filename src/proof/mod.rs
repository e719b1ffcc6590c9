//! Proof: which tests and commits belong to a feature, and whether the tests depend on its work.

pub mod attachments;
pub mod attribution;
pub mod bisect;
mod environment_failure;
pub mod evidence;
pub mod fail_to_pass;
pub mod regression;
pub mod scratch_checkout;
pub mod summary;
mod test_links;
pub mod test_selection;
#[cfg(test)]
mod tests;
pub mod verification;
