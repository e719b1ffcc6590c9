//! Finds newly ignored files. No fingerprint covers them, so their edits make no pass stale.

use std::collections::HashSet;
use std::path::Path;

use crate::config::build_path_matcher;
use crate::fs::{SizeLimit, list_directory, read_text};
use crate::git::object_id::FileChange;
use crate::history::revision::find_added;
use crate::history::revision_loader::ContentReader;
use crate::util::paths;
use crate::util::read_error::ReadError;

/// The maximum number of ignored directories to search.
const MAX_IGNORED_DIRECTORIES: usize = 50;

/// Returns the files that were removed from git but are still on disk, and the likely source files
/// that a new ignore pattern matches.
pub fn find_ignored_files(
    contents: &ContentReader,
    changes: &[FileChange],
) -> Result<Vec<String>, ReadError> {
    let mut candidates = Vec::new();
    let mut patterns = vec![(String::new(), read_exclude_patterns(contents)?)];
    for change in changes {
        if change.new.is_none() {
            candidates.push(change.path.clone());
        } else if paths::file_name(&change.path) == ".gitignore" {
            let (old, new) = contents.read_versions(change, SizeLimit::SOURCE)?;
            let directory = paths::parent(&change.path);
            let added = find_added(&parse_ignore_patterns(&old), &parse_ignore_patterns(&new));

            candidates.extend(
                added.iter().map(|line| paths::join(directory, line.trim_start_matches('/'))),
            );
            patterns.push((directory.to_owned(), added));
        }
    }

    for (directory, patterns) in patterns.iter().filter(|(_, patterns)| !patterns.is_empty()) {
        candidates.extend(filter_likely_sources(
            contents,
            find_matching_paths(contents, directory, patterns),
        ));
    }

    candidates.retain(|path| {
        contents.tree.manifest.get(path).is_none() && contents.workspace.join_path(path).is_file()
    });
    candidates.sort();
    candidates.dedup();
    Ok(candidates)
}

/// Returns the patterns in `text` that could match source, without comments and dotfiles.
fn parse_ignore_patterns(text: &str) -> Vec<String> {
    let is_pattern = |line: &&str| {
        !line.is_empty() && !line.trim_start_matches('/').starts_with(['#', '.', '!'])
    };
    text.lines().map(str::trim).filter(is_pattern).map(str::to_owned).collect()
}

/// Reads `info/exclude`. Git has no history for it, so all its patterns count as new.
fn read_exclude_patterns(contents: &ContentReader) -> Result<Vec<String>, ReadError> {
    let Some(git) = &contents.workspace.location.git_dirs else { return Ok(Vec::new()) };
    let text = read_text(&git.common_dir.join("info/exclude"), SizeLimit::SOURCE)?;
    Ok(text.as_deref().map_or_else(Vec::new, parse_ignore_patterns))
}

/// Returns the files that `patterns` match in tracked directories under `base`, and below those.
fn find_matching_paths(contents: &ContentReader, base: &str, patterns: &[String]) -> Vec<String> {
    let is_match = build_path_matcher(patterns);
    let tracked_directories = contents.tree.list_directories();
    let mut directories: Vec<String> = tracked_directories
        .iter()
        .filter(|directory| Path::new(directory).starts_with(base))
        .cloned()
        .collect();
    let max_directories = directories.len() + MAX_IGNORED_DIRECTORIES;

    let mut matches = Vec::new();
    let mut next_index = 0;
    while let Some(directory) = directories.get(next_index).cloned() {
        next_index += 1;
        for name in list_directory(&contents.workspace.join_path(&directory)) {
            let path = paths::join(&directory, &name);
            if name.starts_with(['.', '_'])
                || contents.tree.manifest.get(&path).is_some()
                || tracked_directories.binary_search(&path).is_ok()
            {
                continue;
            }

            // An ignored directory in the root is nearly always output or a dependency.
            if !contents.workspace.join_path(&path).is_dir() {
                matches
                    .extend(is_match(path[base.len()..].trim_start_matches('/')).then_some(path));
            } else if !directory.is_empty()
                && directories.len() < max_directories
                && !paths::is_vendored_or_generated(&format!("{path}/file"))
            {
                directories.push(path);
            }
        }
    }
    matches
}

/// Returns the `candidates` that are likely source. A file is output if git tracks no file with its
/// extension in that top-level directory, or tracks a counterpart such as `a.ts` for `a.js`.
fn filter_likely_sources(contents: &ContentReader, mut candidates: Vec<String>) -> Vec<String> {
    fn get_kind(path: &str) -> (&str, &str) {
        (path.split_once('/').map_or("", |(top, _)| top), paths::extension(path))
    }

    fn get_stem(path: &str) -> &str {
        let name = paths::file_name(path);
        name.split('.').next().unwrap_or(name)
    }
    if candidates.is_empty() {
        return candidates;
    }

    let tracked = || contents.tree.manifest.paths();
    let kinds: HashSet<_> = tracked().map(get_kind).collect();
    let stems: HashSet<_> = tracked().map(|path| (get_kind(path).0, get_stem(path))).collect();
    candidates.retain(|path| {
        kinds.contains(&get_kind(path)) && !stems.contains(&(get_kind(path).0, get_stem(path)))
    });
    candidates
}
