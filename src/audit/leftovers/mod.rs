//! Finds leftover files and lines added since the review baseline. Preexisting ones never count.

pub mod loader;
pub mod markers;
pub mod preexisting;
pub mod sweep;

use std::collections::HashSet;

use crate::git::object_id::Blob;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::{LeftoverKind, ReviewHistory};
use crate::project::report::Leftover;
use crate::project::snapshot::ProjectState;
use crate::util::paths;

const LEFTOVER_EXTENSIONS: &[(LeftoverKind, &[&str])] = &[
    (LeftoverKind::Reject, &["rej", "orig"]),
    (LeftoverKind::Backup, &["bak", "backup", "old", "swp", "swo"]),
    (LeftoverKind::LogFile, &["log"]),
    (LeftoverKind::Scratch, &["tmp", "temp", "stackdump"]),
];
const SCRATCH_NAMES: &[&str] = &["scratch", "tmp", "untitled", "nohup"];
const SCRATCH_DIRECTORIES: &[&str] = &["scratch", "tmp", "temp"];
const DATA_DIRECTORIES: &[&str] =
    &["fixtures", "testdata", "__fixtures__", "snapshots", "__snapshots__"];
const ONE_OFF_SCRIPT_PREFIXES: &[&str] =
    &["debug", "fix", "try", "test", "check", "verify", "quick", "repro", "temp"];
const REPORT_KEYWORDS: &[&str] =
    &["summary", "report", "analysis", "complete", "results", "findings", "fixes", "output"];

/// Returns whether the name of `path` marks it as a leftover.
pub fn is_leftover_name(path: &str) -> bool {
    classify_leftover_name(path).is_some()
}

/// Returns the kind of leftover that the name of `path` indicates, if any.
pub fn classify_leftover_name(path: &str) -> Option<LeftoverKind> {
    let name = paths::file_name(path).to_lowercase();
    let extension = paths::extension(&name);
    let words: Vec<&str> = name
        .rsplit_once('.')
        .map_or(name.as_str(), |(stem, _)| stem)
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .collect();

    let in_root = !path.contains('/');
    let starts_with = |names: &[&str]| words.first().is_some_and(|word| names.contains(word));
    if paths::is_vendored_or_generated(path)
        || path.split('/').any(|directory| DATA_DIRECTORIES.contains(&directory))
    {
        return None;
    }

    let by_extension = LEFTOVER_EXTENSIONS
        .iter()
        .find(|(_, extensions)| extensions.contains(&extension))
        .map(|(kind, _)| *kind);

    by_extension.or(match () {
        () if name.ends_with('~') || name.contains(".bak.") => Some(LeftoverKind::Backup),
        () if name == ".ds_store"
            || starts_with(SCRATCH_NAMES)
                && (in_root || words.len() == 1 && extension == "txt")
            || in_root && words == ["temp"] =>
        {
            Some(LeftoverKind::Scratch)
        }
        () if path
            .split_once('/')
            .is_some_and(|(directory, _)| SCRATCH_DIRECTORIES.contains(&directory))
            && !name.starts_with(".git")
            && name != ".keep" =>
        {
            Some(LeftoverKind::Scratch)
        }
        () if in_root
            && words.len() > 1
            && starts_with(ONE_OFF_SCRIPT_PREFIXES)
            && ["py", "js", "mjs", "cjs", "ts", "sh"].contains(&extension) =>
        {
            Some(LeftoverKind::OneOff)
        }
        () if in_root && words == ["debug"] => Some(LeftoverKind::OneOff),
        () if in_root
            && ["md", "txt"].contains(&extension)
            && words.iter().any(|word| REPORT_KEYWORDS.contains(word)) =>
        {
            Some(LeftoverKind::OneOff)
        }
        () => None,
    })
}

/// Returns the leftover files and lines that `history` added.
pub fn find_leftovers(
    state: &ProjectState,
    tree: &WorkTreeSnapshot,
    history: &ReviewHistory,
) -> Vec<Leftover> {
    // A moved file is not a new leftover.
    let deleted: HashSet<(&str, _)> = history
        .changes
        .iter()
        .filter(|change| change.new.is_none())
        .map(|change| (paths::file_name(&change.path), &change.old))
        .collect();

    let is_run_by_a_check = |path: &str| {
        let scripts = state.scripts.get(path).into_iter();
        scripts.flat_map(|scripts| scripts.values().flatten()).any(|referrer| referrer.is_direct)
    };

    // A project that keeps its code in the root keeps its tests there too.
    let tests_its_neighbour = |path: &str| {
        path.strip_prefix("test_").is_some_and(|tested| tree.manifest.get(tested).is_some())
    };
    let is_reportable = |path: &str| {
        let is_users_file = history.preexisting_paths.contains(path) && is_leftover_name(path);
        !is_users_file
            && !history.keep_paths.contains(path)
            && !state.is_written_by_init(path, tree.manifest.get(path).as_ref())
    };
    let added = history.changes.iter().filter(|change| {
        change.old.is_none()
            && state.is_project_content(&change.path)
            && !deleted.contains(&(paths::file_name(&change.path), &change.new))
    });

    let file_leftovers = added.filter_map(|change| {
        let kind =
            classify_leftover_name(&change.path).filter(|_| !is_run_by_a_check(&change.path))?;
        if kind == LeftoverKind::OneOff && tests_its_neighbour(&change.path) {
            return None;
        }
        // A nested repository is one path here, and its files may be of any age.
        let is_repository = change.new.as_ref().is_some_and(|blob| blob.mode == Blob::SUBMODULE);
        let sweepable = !kind.is_warning_only()
            && !is_repository
            && tree.untracked.binary_search(&change.path).is_ok();
        Some(Leftover { kind, path: change.path.clone(), line: None, text: None, sweepable })
    });

    let mut leftovers: Vec<Leftover> = file_leftovers.collect();
    // Do not list the lines of a file that is itself a leftover.
    let listed: HashSet<String> = leftovers
        .iter()
        .filter(|leftover| !leftover.kind.is_warning_only())
        .map(|leftover| leftover.path.clone())
        .collect();
    let lines = history.leftover_lines.iter().filter(|line| {
        !listed.contains(&line.path)
            && (line.kind == LeftoverKind::Conflict || state.is_project_content(&line.path))
    });

    leftovers.extend(lines.map(|line| Leftover {
        kind: line.kind,
        path: line.path.clone(),
        line: Some(line.line),
        text: Some(line.text.clone()),
        sweepable: false,
    }));
    leftovers.retain(|leftover| is_reportable(&leftover.path));
    leftovers
}
