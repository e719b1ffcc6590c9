//! The supported test runners.

mod bun;
mod cargo;
mod go;
mod jest;
mod mocha;
mod nextest;
mod node;
mod playwright;
mod pytest;
mod tap;
#[cfg(test)]
pub mod test_helpers;
mod unittest;
mod vitest;

use self::pytest::RUNNER;
use super::runner::TestRunner;

/// All supported runners.
pub const TEST_RUNNERS: &[TestRunner] = &[
    RUNNER,
    unittest::RUNNER,
    vitest::RUNNER,
    jest::RUNNER,
    node::RUNNER,
    mocha::RUNNER,
    bun::RUNNER,
    playwright::RUNNER,
    go::RUNNER,
    cargo::RUNNER,
    nextest::RUNNER,
    tap::RUNNER,
];

/// The files that every Python and Node.js process preloads to start the matching plugin.
pub const BOOTSTRAP_PLUGINS: &[(&str, &str)] = &[
    ("python/sitecustomize.py", include_str!("../plugins/sitecustomize.py")),
    ("python/countersign_report.py", include_str!("../plugins/countersign_report.py")),
    ("node/preload.cjs", include_str!("../plugins/preload.cjs")),
    ("node/report.cjs", include_str!("../plugins/report.cjs")),
];
