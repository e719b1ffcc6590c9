//! Finds the directories of workspace members.

use std::path::Path;

use crate::checks::scripts::direct_references::resolve_script_path;
use crate::fs::{SizeLimit, read_text_or_none};
use crate::util::paths;

/// Workspace members that have tests and that a command leaves out.
pub struct Omission {
    /// Their directories, relative to the root.
    pub members: Vec<String>,
    pub fix: &'static str,
}

/// Returns the text of the file `name` in `directory`.
pub fn read_file(root: &Path, directory: &str, name: &str) -> Option<String> {
    read_text_or_none(&root.join(directory).join(name), SizeLimit::CONFIG)
}

/// Returns the directories below `directory` that match `patterns` and contain `marker_file`.
/// A pattern that starts with `!` excludes.
pub fn expand_members(
    root: &Path,
    directory: &str,
    patterns: &[String],
    marker_file: &str,
) -> Vec<String> {
    let mut members = Vec::new();
    let mut exclusions = Vec::new();
    for pattern in patterns {
        let (list, pattern) = match pattern.strip_prefix('!') {
            Some(excluded) => (&mut exclusions, excluded),
            None => (&mut members, pattern.as_str()),
        };
        let parts = pattern.split('/').filter(|part| !["", "."].contains(part));
        list.extend(parts.fold(vec![directory.to_owned()], |parents, part| {
            parents.iter().flat_map(|parent| expand_part(root, parent, part)).collect()
        }));
    }

    members.retain(|member| {
        member != directory
            && !exclusions.contains(member)
            && root.join(member).join(marker_file).is_file()
    });
    members.sort();
    members.dedup();
    members
}

/// Returns the directories in `parent` that match the single path component `part`.
fn expand_part(root: &Path, parent: &str, part: &str) -> Vec<String> {
    if part == "**" {
        return list_descendants(root, parent);
    }
    if !part.contains(['*', '?', '[', '{']) {
        return vec![resolve_script_path(parent, part)];
    }

    let Ok(glob) = globset::Glob::new(part) else { return Vec::new() };
    let matcher = glob.compile_matcher();
    let mut children = list_children(root, parent);
    children.retain(|child| matcher.is_match(paths::file_name(child)));
    children
}

/// Returns `directory` and the directories below it, breadth first. The search is bounded, since
/// commands are detected on every load.
pub fn list_descendants(root: &Path, directory: &str) -> Vec<String> {
    const MAX_LISTED_DIRECTORIES: usize = 256;

    let mut directories = vec![directory.to_owned()];
    for index in 0..MAX_LISTED_DIRECTORIES {
        let Some(parent) = directories.get(index) else { break };
        directories.extend(list_children(root, parent));
    }
    directories
}

fn list_children(root: &Path, parent: &str) -> Vec<String> {
    let entries = std::fs::read_dir(root.join(parent)).into_iter().flatten().flatten();
    let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut children: Vec<String> = directories
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
        .map(|name| paths::join(parent, &name))
        .filter(|child| !paths::is_vendored_or_generated(&format!("{child}/_")))
        .collect();
    children.sort();
    children
}
