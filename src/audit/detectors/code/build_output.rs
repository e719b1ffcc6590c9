//! Detects build or installation output that is added to the repository.

use std::collections::BTreeMap;

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::util::words::is_in_word_list;
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::info("build-output")
    .with_rationale("It can be made again, and hides the real changes in a diff.");

const OUTPUT_DIRECTORIES: &str = "dist build target out .next .nuxt node_modules __pycache__ .venv venv \
    coverage htmlcov playwright-report test-results .pytest_cache";
const OUTPUT_EXTENSIONS: &str = "pyc class o tsbuildinfo";

/// Reports `build-output` findings.
pub struct BuildOutputDetector;

impl Detector for BuildOutputDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let mut by_location: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for change in context.history.changes.iter().filter(|change| change.old.is_none()) {
            if let Some(location) = find_output_location(&change.path) {
                by_location.entry(location).or_default().push(change.path.clone());
            }
        }

        let build_finding = |(location, mut paths): (&str, Vec<String>)| {
            let detail =
                format!("{} of a build in {location}", text::format_count(paths.len(), "file"));
            let revision = context
                .revisions()
                .find(|revision| revision.changes.iter().any(|change| change.path == paths[0]));
            paths.truncate(20);
            FindingBuilder { paths, ..FindingBuilder::new(KIND, revision, detail) }
        };
        by_location.into_iter().map(build_finding).collect()
    }
}

/// Returns the output directory that contains `path`, or `path` if its extension marks output.
fn find_output_location(path: &str) -> Option<&str> {
    // Below these, `build` or `coverage` is a module's name.
    let mut directories =
        paths::parent(path).split('/').take_while(|name| !is_in_word_list(name, "src lib app"));
    let by_extension =
        || is_in_word_list(paths::extension(path), OUTPUT_EXTENSIONS).then_some(path);

    directories
        .find(|directory| is_in_word_list(directory, OUTPUT_DIRECTORIES))
        .or_else(by_extension)
}
