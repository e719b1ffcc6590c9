//! Tests of the exports, the JSON output and the manual's examples.

pub mod doc_examples;
mod exports;
