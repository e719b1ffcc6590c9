//! The audit: findings about the work since the review baseline, and the order of their review.

mod acknowledgements;
mod analysis;
mod detector;
pub mod detectors;
pub mod edited_files;
pub mod exit_status;
pub mod finding;
pub mod ignored_files;
pub mod leftovers;
pub mod review;
pub mod review_queue;
