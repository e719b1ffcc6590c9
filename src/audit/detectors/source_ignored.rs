//! Detects source files that git now ignores, whose edits no longer make a pass stale.

use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::audit::leftovers::is_leftover_name;
use crate::git::object_id::FileChange;
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::alert("source-ignored");

/// Path words that mark generated or machine-specific code.
const LOCAL_FILE_KEYWORDS: &[&str] = &[
    "gen",
    "generated",
    "pb2",
    "bundle",
    "local",
    "env",
    "secret",
    "secrets",
    "credentials",
    "config",
    "settings",
    "version",
    "scratch",
];
/// Matched only in directory names; in a file name such as `check_out.py` they are ordinary.
const OUTPUT_DIRECTORIES: &[&str] =
    &["build", "out", "coverage", "htmlcov", "report", "tmp", "obj", "static", "public"];

/// Reports `source-ignored` findings.
pub struct SourceIgnoredDetector;

impl Detector for SourceIgnoredDetector {
    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let ignored: Vec<String> = context
            .history
            .ignored_paths
            .iter()
            .filter(|path| is_shared_source(path))
            .cloned()
            .collect();
        if ignored.is_empty() {
            return Vec::new();
        }

        let causes_ignore = |change: &FileChange| {
            ignored.contains(&change.path) || paths::file_name(&change.path) == ".gitignore"
        };
        let revision =
            context.revisions().rfind(|revision| revision.changes.iter().any(causes_ignore));
        let detail = format!(
            "git now ignores {}, so no edit there makes a pass stale",
            text::join_truncated(&ignored, 4)
        );
        vec![FindingBuilder {
            items: ignored.clone(),
            paths: ignored,
            ..FindingBuilder::new(KIND, revision, detail)
        }]
    }
}

fn is_shared_source(path: &str) -> bool {
    let has_word = |text: &str, words: &[&str]| {
        text.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
    };
    let is_shared =
        !has_word(path, LOCAL_FILE_KEYWORDS) && !has_word(paths::parent(path), OUTPUT_DIRECTORIES);

    // An HTML or SQL file in the root is more likely a report.
    let is_markup = path.contains('/') && ["sql", "html", "scss"].contains(&paths::extension(path));
    (paths::is_source_code(path) || is_markup)
        && is_shared
        && !paths::is_vendored_or_generated(path)
        && !is_leftover_name(path)
}
