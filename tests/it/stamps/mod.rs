//! Tests of the ledger and the CI gate.

mod gate;
mod ledger;
