//! Stamps: the reviewer's signed verdicts, the ledger that stores them, and the CI gate.

pub mod criteria;
pub mod gate;
pub mod ledger;
pub mod precedence;
pub mod record;
pub mod signing;
pub mod stamped_content;
pub mod subjects;
#[cfg(test)]
mod tests;
pub mod trust;
