//! Locates a project's plan and progress log files. docs/reading.md specifies the search order.

use std::collections::VecDeque;
use std::path::Path;

use super::format::PlanFormatInfo;
use super::formats::json::{has_json_extension, rank_list_name};
use super::formats::{
    find_plan_path, get_format_info, has_plan_extension, is_plan_path, list_plan_formats,
};
use super::synonyms::{EXCLUDED_DIRECTORIES, EXCLUDED_NAME_WORDS, PLAN_DIRECTORIES, normalize_key};
use crate::fs::list_directory;
use crate::util::paths;

const MAX_SEARCH_DEPTH: usize = 5;
const MAX_SEARCHED_DIRECTORIES: usize = 3000;

/// Directories in which each subdirectory is one plan, named after its subject.
const SPEC_DIRECTORIES: [&str; 2] = ["specs", "changes"];
/// Names that are excluded elsewhere but are valid feature names in a tool's spec directory.
const ALLOWED_SPEC_NAMES: [&str; 5] = ["vendor", "skills", "backup", "backups", "worktrees"];
/// The equivalent of [`PLAN_DIRECTORIES`] for the non-JSON formats.
const TOOL_DIRECTORIES: [&str; 5] = ["openspec", "backlog", "_bmad-output", "_bmad", "spec"];

fn is_list_name(path: &str) -> bool {
    rank_list_name(path).is_some()
}

/// Returns whether `path` is named like a JSON list and is not an archive, template or example.
pub fn is_list_candidate(path: &str) -> bool {
    is_list_name(path) && !paths::parent(path).split('/').any(is_excluded_name)
}

/// Returns the plan, in any format, that `path` belongs to, unless discovery would skip it.
pub fn find_discoverable_plan(path: &str) -> Option<String> {
    find_plan_path(path).filter(|plan| match is_list_name(plan) {
        true => is_list_candidate(plan),
        false => is_searchable_directory(paths::parent(plan)),
    })
}

fn is_searchable_directory(directory: &str) -> bool {
    let mut ancestors =
        std::iter::successors(Some(directory), |ancestor| Some(paths::parent(ancestor)));
    ancestors
        .find(|ancestor| ancestor.is_empty() || should_skip_directory(ancestor))
        .is_none_or(str::is_empty)
}

/// Returns whether discovery skips `directory`: `specs/templates`, not `specs/004-email-templates`.
fn should_skip_directory(directory: &str) -> bool {
    let name = paths::file_name(directory);
    let is_spec = SPEC_DIRECTORIES.contains(&paths::file_name(paths::parent(directory)));
    let is_several_words =
        name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).count() > 1;
    let is_descriptive = is_several_words || name.starts_with(char::is_numeric);
    let is_tool_spec = [".kiro/specs", "openspec/changes"]
        .iter()
        .any(|spec_root| paths::ends_with(paths::parent(directory), spec_root));

    let is_valid_feature_name =
        EXCLUDED_DIRECTORIES.contains(&name) || ALLOWED_SPEC_NAMES.contains(&name);

    match is_tool_spec && is_valid_feature_name {
        true => false,
        false => is_excluded_name(name) && !(is_spec && is_descriptive),
    }
}

/// Returns the files next to `list` whose names extend its name (`feature_list_billing.json`).
pub fn find_sibling_lists(root: &Path, list: &str) -> Vec<String> {
    let get_stem = |name: &str| normalize_key(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    let directory = paths::parent(list);
    let list_stem = get_stem(paths::file_name(list));

    let is_sibling = |name: &&String| {
        has_json_extension(name)
            && get_stem(name) != list_stem
            && get_stem(name).contains(&list_stem)
            && !is_excluded_name(name)
    };
    list_directory(&root.join(directory))
        .iter()
        .filter(is_sibling)
        .map(|name| paths::join(directory, name))
        .collect()
}

/// Returns the files named like a list, best match first. Searches `start`, its ancestors and
/// the [`PLAN_DIRECTORIES`] of each.
pub fn find_nearby_lists(root: &Path, start: &str) -> Vec<String> {
    let mut directories = vec![start];
    while let Some(directory) = directories.last().filter(|directory| !directory.is_empty()) {
        directories.push(paths::parent(directory));
    }

    let mut found: Vec<String> = Vec::new();
    for directory in directories
        .into_iter()
        .filter(|directory| !directory.split('/').any(is_excluded_name))
        .flat_map(expand_search_directories)
    {
        let new_paths: Vec<String> =
            rank_list_files(&directory, &list_directory(&root.join(&directory)))
                .filter(|path| !found.contains(path))
                .collect();
        found.extend(new_paths);
    }

    found
}

/// Returns the files and directories named like a plan in any format, shallowest first.
pub fn find_all_plans(root: &Path) -> Vec<String> {
    let mut found = Vec::new();
    walk_directories(root, |directory, names| {
        found.extend(rank_list_files(directory, names).filter(|path| is_list_candidate(path)));

        let may_be_plan = |name: &&String| !name.contains('.') || has_plan_extension(name);
        let other_paths = names.iter().filter(may_be_plan).map(|name| paths::join(directory, name));
        found.extend(other_paths.filter(|path| !is_list_name(path) && is_plan_path(path)));
    });

    found.sort_by_key(|path| path.matches('/').count());
    found
}

/// Calls `visit` with each directory and the names of its files and plan subdirectories.
fn walk_directories(root: &Path, mut visit: impl FnMut(&str, &[String])) {
    // Tool directories go first, so that a large repository cannot exhaust the limit before them.
    let mut tool_queue = VecDeque::new();
    let mut other_queue = VecDeque::from([(String::new(), 0)]);
    for _ in 0..MAX_SEARCHED_DIRECTORIES {
        let Some((directory, depth)) = tool_queue.pop_front().or_else(|| other_queue.pop_front())
        else {
            return;
        };
        let entries = read_sorted_entries(&root.join(&directory));

        // Skip nested repositories: their plans belong to other projects.
        if depth > 0 && entries.iter().any(|(name, _)| name == ".git") {
            continue;
        }

        let mut names = Vec::new();
        for (name, is_directory) in entries {
            let subdirectory = is_directory.then(|| paths::join(&directory, &name));
            match subdirectory.filter(|subdirectory| name != "tasks" || !is_plan_path(subdirectory))
            {
                None => names.push(name),
                Some(subdirectory)
                    if depth >= MAX_SEARCH_DEPTH || should_skip_directory(&subdirectory) => {}
                Some(subdirectory) if is_tool_directory(&subdirectory) => {
                    tool_queue.push_back((subdirectory, depth + 1))
                }
                Some(subdirectory) => other_queue.push_back((subdirectory, depth + 1)),
            }
        }
        visit(&directory, &names);
    }
}

/// Returns the `(name, is_directory)` entries of `directory`, sorted by name.
fn read_sorted_entries(directory: &Path) -> Vec<(String, bool)> {
    let describe_entry = |entry: std::fs::DirEntry| {
        Some((entry.file_name().into_string().ok()?, entry.file_type().ok()?.is_dir()))
    };
    let directory_entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut entries: Vec<(String, bool)> = directory_entries.filter_map(describe_entry).collect();
    entries.sort();
    entries
}

fn is_tool_directory(directory: &str) -> bool {
    let mut last_two = directory.rsplit('/').take(2);
    last_two.any(|name| {
        SPEC_DIRECTORIES.contains(&name) || ["openspec", ".kiro", ".specify"].contains(&name)
    })
}

/// Returns the first plan format that has a marker directory in `root`.
pub fn detect_plan_tool(root: &Path) -> Option<&'static PlanFormatInfo> {
    list_plan_formats()
        .find(|format| format.marker_directories.iter().any(|marker| root.join(marker).is_dir()))
}

fn is_excluded_name(name: &str) -> bool {
    let lowercase = name.to_lowercase();
    EXCLUDED_DIRECTORIES.contains(&name)
        || lowercase
            .split(|c: char| !c.is_alphabetic())
            .any(|word| EXCLUDED_NAME_WORDS.contains(&word))
}

fn rank_list_files(directory: &str, names: &[String]) -> impl Iterator<Item = String> + use<> {
    let rank_file = |name: &String| {
        let path = paths::join(directory, name);
        Some((rank_list_name(&path)?, name.contains('-'), path))
    };
    let mut lists: Vec<_> = names.iter().filter_map(rank_file).collect();
    lists.sort();
    lists.into_iter().map(|(.., path)| path)
}

fn expand_search_directories(directory: &str) -> impl Iterator<Item = String> {
    std::iter::once(directory.to_owned()).chain(
        PLAN_DIRECTORIES.iter().map(move |plan_directory| paths::join(directory, plan_directory)),
    )
}

/// Returns the directory of `list`, without trailing directories that hold only plans and logs.
pub fn find_project_directory<'a>(root: &Path, list: &'a str) -> &'a str {
    let directory = paths::parent(list);
    let is_json = get_format_info(list).is_json();
    let mut offset = 0;
    for part in directory.split('/') {
        let is_tool_component = !is_json && TOOL_DIRECTORIES.contains(&part);
        if part.starts_with('.') || PLAN_DIRECTORIES.contains(&part) || is_tool_component {
            return directory[..offset].trim_end_matches('/');
        }
        offset += part.len() + 1;
    }

    let names = list_directory(&root.join(directory));
    let is_metadata_file = |name: &String| {
        let is_note = paths::is_documentation(name)
            || classify_log_file(name).is_some()
            || name.contains("spec") && name.ends_with(".txt");
        is_note || is_list_name(name) || name.starts_with(".git")
    };
    if !names.is_empty() && names.iter().all(is_metadata_file) {
        paths::parent(directory)
    } else {
        directory
    }
}

/// The paths of a project's progress log, handoff files and decision log.
#[derive(Debug, Default)]
pub struct LogPaths {
    pub main: Option<String>,
    pub companions: Vec<String>,
    pub decisions: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LogKind {
    Progress,
    History,
    Handoff,
    Decisions,
}

fn classify_log_file(path: &str) -> Option<LogKind> {
    let name = paths::file_name(path).to_lowercase();
    let (stem, extension) = name.rsplit_once('.')?;
    let words: Vec<&str> = stem.split(|c: char| !c.is_alphanumeric()).collect();
    let is_text = ["md", "txt", "markdown"].contains(&extension)
        || extension == "log" && words.contains(&"progress");
    if !is_text || words.iter().any(|word| EXCLUDED_NAME_WORDS.contains(word)) || words.len() > 3 {
        return None;
    }

    let in_progress_directory =
        paths::file_name(paths::parent(path)).eq_ignore_ascii_case("progress");
    match words.as_slice() {
        [.., "progress"] | ["progress", "log" | "notes"] | [_, "progress", "log"] => {
            Some(LogKind::Progress)
        }
        ["history" | "log"] if in_progress_directory => Some(LogKind::History),
        ["session" | "work" | "agent" | "dev", "log"] | ["worklog" | "devlog"] => {
            Some(LogKind::History)
        }
        ["current"] if in_progress_directory => Some(LogKind::Handoff),
        [.., "handoff"] => Some(LogKind::Handoff),
        ["decisions"] | ["decision" | "decisions", "log"] => Some(LogKind::Decisions),
        _ => None,
    }
}

/// Finds the progress log nearest to `list` and the handoff files of the same project.
pub fn find_log_files(root: &Path, list: Option<&str>) -> LogPaths {
    let (list_parent, project) =
        list.map_or(("", ""), |list| (paths::parent(list), find_project_directory(root, list)));
    let mut directories = vec![list_parent.to_owned(), paths::join(list_parent, "progress")];
    directories.extend(expand_search_directories(project).chain(expand_search_directories("")));
    let mut found: Vec<(LogKind, usize, String)> = Vec::new();
    let mut collect_logs = |directory: &str, names: &[String], distance: usize| {
        let paths = names.iter().map(|name| paths::join(directory, name));
        found.extend(paths.filter_map(|path| Some((classify_log_file(&path)?, distance, path))));
    };

    for (distance, directory) in directories
        .iter()
        .enumerate()
        .filter(|(index, directory)| !directories[..*index].contains(directory))
    {
        collect_logs(directory, &list_directory(&root.join(directory)), distance);
    }

    let requires_log = list.is_some_and(|list| get_format_info(list).is_json());
    if requires_log && !found.iter().any(|(kind, ..)| *kind < LogKind::Decisions) {
        let search_root = root.join(project);
        walk_directories(&search_root, |directory, names| {
            let paths =
                names.iter().map(|name| paths::join(project, &paths::join(directory, name)));
            found.extend(
                paths
                    .filter(|path| classify_log_file(path) == Some(LogKind::Progress))
                    .map(|path| (LogKind::Progress, usize::MAX, path)),
            );
        });
    }

    // Of two logs at the same distance, the larger one is assumed to be in use.
    let get_file_size =
        |path: &str| std::fs::metadata(root.join(path)).map_or(0, |metadata| metadata.len());
    found.sort_by_cached_key(|(kind, distance, path)| {
        (*kind >= LogKind::Handoff, *distance, *kind, std::cmp::Reverse(get_file_size(path)))
    });

    let main = found.iter().find(|(kind, ..)| *kind < LogKind::Decisions).cloned();
    let is_companion = |(kind, distance, path): &&(LogKind, usize, String)| {
        main.as_ref().is_some_and(|main| {
            main.2 != *path
                && (*kind == LogKind::Handoff || *kind < LogKind::Handoff && *distance == main.1)
        })
    };

    LogPaths {
        companions: found
            .iter()
            .filter(is_companion)
            .map(|(.., path)| path.clone())
            .take(4)
            .collect(),
        decisions: found
            .iter()
            .find(|(kind, ..)| *kind == LogKind::Decisions)
            .map(|(.., path)| path.clone()),
        main: main.map(|(.., path)| path),
    }
}
