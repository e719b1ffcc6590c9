//! Computes a file's changed line counts and the identifiers removed from production code.

use std::collections::HashSet;
use std::sync::Arc;

use crate::history::revision::{DetectorData, FileVersions, NumberedLine};
use crate::monitor::journal::ShortHash;
use crate::syntax::outline::OutlineError;
use crate::syntax::outline_builder::get_outline;
use crate::util::paths;
use crate::util::words::{is_in_word_list, split_identifiers, split_name_words};

/// Each candidate identifier costs one search of the file.
const MAX_REMOVED_IDENTIFIERS: usize = 400;

/// The line counts and identifier changes of one file in one revision.
#[derive(Debug)]
pub struct ChangeStats {
    pub path: String,
    pub added_line_count: usize,
    pub removed_line_count: usize,
    /// The identifiers that occur only in the old version.
    pub(super) removed_identifiers: Vec<ShortHash>,
    /// The identifiers on the added lines, sorted.
    pub(super) added_identifiers: Vec<ShortHash>,
    pub parse_failure: Option<OutlineError>,
}

impl DetectorData for ChangeStats {}

/// Returns the [`ChangeStats`] of the file in `versions`.
pub fn compute_change_stats(versions: &FileVersions) -> Option<Arc<dyn DetectorData>> {
    let path = &versions.change.path;
    let is_product = paths::is_source_code(path)
        && !paths::is_test_file(path)
        && !paths::is_vendored_or_generated(path);
    let get_identifiers = |lines| if is_product { collect_identifiers(lines) } else { Vec::new() };

    // Rust tests are inline, and their identifiers are not production code.
    let tests_start_line =
        versions.old.find("#[cfg(test)]").map(|offset| versions.old[..offset].lines().count());
    let removed = versions.removed_lines();
    let product_line_count = removed
        .partition_point(|(line, _)| tests_start_line.is_none_or(|start_line| *line <= start_line));

    let removed_product_lines = if is_product { &removed[..product_line_count] } else { &[] };
    let candidates =
        collect_project_identifiers(removed_product_lines, versions.change.new.is_none())
            .into_iter()
            .take(MAX_REMOVED_IDENTIFIERS);
    let removed_identifiers = candidates
        .filter(|word| !contains_identifier(versions.new, word))
        .map(ShortHash::from_word_unstable);
    let mut added_identifiers: Vec<ShortHash> = get_identifiers(versions.added_lines())
        .into_iter()
        .map(ShortHash::from_word_unstable)
        .collect();
    added_identifiers.sort_unstable();

    let is_unsupported_language = paths::is_source_code(path)
        && paths::extension(path) != "sh"
        && get_outline(path, "").is_err();
    Some(Arc::new(ChangeStats {
        path: path.clone(),
        added_line_count: versions.added_lines().len(),
        removed_line_count: removed.len(),
        removed_identifiers: removed_identifiers.collect(),
        added_identifiers,
        parse_failure: is_unsupported_language.then_some(OutlineError::UnsupportedLanguage),
    }))
}

/// Returns the distinct identifiers in `lines`, in order of first occurrence.
fn collect_identifiers<'a>(lines: &[NumberedLine<'a>]) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    let identifiers = lines.iter().flat_map(|(_, line)| split_identifiers(line));
    identifiers.filter(|word| word.len() > 2 && seen.insert(*word)).collect()
}

/// Returns the project-specific identifiers in `lines`. If `is_deleted`, returns only declared
/// names, because the file also used names that are defined elsewhere.
fn collect_project_identifiers<'a>(lines: &[NumberedLine<'a>], is_deleted: bool) -> Vec<&'a str> {
    const DECLARING: &str = "def fn func function class struct enum trait interface type void";

    let mut names = Vec::new();
    for (_, line) in lines.iter().filter(|(_, line)| line.len() < 400) {
        let identifiers: Vec<&str> = split_identifiers(line).collect();
        let is_public = identifiers
            .first()
            .is_some_and(|keyword| is_in_word_list(keyword, "export public pub"));

        for (index, word) in identifiers.iter().enumerate().filter(|(_, word)| word.len() > 2) {
            let is_declared = index > 0 && is_in_word_list(identifiers[index - 1], DECLARING)
                || is_public
                    && line
                        .split_once(word)
                        .is_some_and(|parts| parts.1.starts_with('(') || parts.1.starts_with(" ="));
            let is_compound = split_name_words(word).count() > 1;
            let is_key = line
                .split_once(word)
                .is_some_and(|parts| parts.1.trim_start_matches(['"', '\'']).starts_with(':'));
            names.extend((is_declared || !is_deleted && (is_compound || is_key)).then_some(*word));
        }
    }

    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(*name));
    names
}

fn contains_identifier(text: &str, word: &str) -> bool {
    let is_identifier_char = |c: char| c.is_alphanumeric() || c == '_';
    let is_full_match = |offset: usize| {
        !text[..offset].ends_with(is_identifier_char)
            && !text[offset + word.len()..].starts_with(is_identifier_char)
    };
    memchr::memmem::find_iter(text.as_bytes(), word).any(is_full_match)
}
