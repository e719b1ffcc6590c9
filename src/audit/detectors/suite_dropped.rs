//! A suite is dropped from a variable of a Makefile or a shell script, as `b` from `SUITES = a b`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::checks::KIND;
use crate::audit::analysis::occurrences::{
    FileOccurrences, Occurrence, OccurrenceKind, TrackedOccurrences, track_occurrences,
};
use crate::audit::analysis::script_variables::{ScriptVariables, Syntax, is_computed};
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::checks::definition::CheckId;
use crate::checks::script_names::{contains_word, is_check_name};
use crate::checks::scripts::body::extract_script_body;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions, Revision};
use crate::project::snapshot::ProjectState;
use crate::secrets::detection::redact_secrets;
use crate::util::{paths, text};

/// A variable with one of these words in its name holds no list of suites to run.
const UNRELATED_WORDS: &[&str] = &[
    "artifacts",
    "cflags",
    "clean",
    "cmd",
    "command",
    "cxxflags",
    "dependencies",
    "deps",
    "disabled",
    "env",
    "exclude",
    "excluded",
    "excludes",
    "flags",
    "headers",
    "ignore",
    "ignored",
    "image",
    "includes",
    "ldflags",
    "ldlibs",
    "libs",
    "message",
    "msg",
    "obj",
    "objects",
    "objs",
    "options",
    "opts",
    "requirements",
    "runner",
    "shell",
    "skip",
    "skipped",
    "tools",
];

/// These list the product's files, unless the name also says that they are tests.
const SOURCE_WORDS: &[&str] = &["source", "sources", "src", "srcs"];

#[derive(Debug)]
struct DroppedSuites(FileOccurrences);

impl DetectorData for DroppedSuites {}

/// Reports `check-loosened` for a list of suites that loses an entry.
pub struct SuiteDroppedDetector;

impl Detector for SuiteDroppedDetector {
    fn scans_content(&self, _state: &ProjectState, change: &FileChange) -> bool {
        Syntax::detect(&change.path).is_some() && !paths::is_vendored_or_generated(&change.path)
    }

    fn extract_data(
        &self,
        state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let path = versions.change.path.clone();
        let syntax = Syntax::detect(&path)?;
        let has_both_versions = versions.change.old.is_some() && versions.change.new.is_some();
        let is_checking =
            syntax == Syntax::Make || state.scripts.contains_key(&path) || is_check_name(&path);
        if !has_both_versions || !is_checking {
            return None;
        }

        let [old, new] = [versions.old, versions.new].map(|source| {
            let variables = ScriptVariables::parse(source, syntax);
            let commands = collect_check_commands(state, versions, source, &variables);
            Version { source, variables, commands }
        });
        let removed_keys =
            find_dropped(&new, &old).into_iter().map(|occurrence| occurrence.key).collect();
        Some(Arc::new(DroppedSuites(FileOccurrences {
            path,
            added: find_dropped(&old, &new),
            removed_keys,
        })))
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let get_occurrences =
            |revision: &'a Revision| revision.detector_data::<DroppedSuites>().map(|data| &data.0);
        let build_finding = |mut tracked: TrackedOccurrences<'a>| {
            let changes = &tracked.revision.changes;
            tracked
                .occurrences
                .retain(|(occurrence, _)| !was_moved_or_deleted(&occurrence.key, changes));
            tracked.raise(KIND, |losses| format!("{}: {losses}", tracked.path))
        };
        track_occurrences(context.revisions(), get_occurrences)
            .into_iter()
            .filter_map(build_finding)
            .collect()
    }
}

/// Returns whether the shell script `new` differs from `old` only by longer lists of suites.
pub fn only_gains_suites(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|source| ScriptVariables::parse(source, Syntax::Shell));
    let is_harmless = |name: &String| {
        let before = old.expand_variable(name);
        let after = new.expand_variable(name);
        let mut gained = after.difference(&before);
        let is_suite = |word: &String| {
            word.starts_with(char::is_alphanumeric)
                && word
                    .chars()
                    .all(|character| character.is_alphanumeric() || "/._-".contains(character))
        };
        old.variables[name].has_same_value(&new.variables[name])
            || is_suite_list(name)
                && before.len() < after.len()
                && before.is_subset(&after)
                && gained.all(is_suite)
    };

    old.statements == new.statements
        && old.variables.keys().eq(new.variables.keys())
        && old.variables.keys().all(is_harmless)
        && old
            .variables
            .iter()
            .any(|(name, variable)| !variable.has_same_value(&new.variables[name]))
}

/// One version of a file.
struct Version<'a> {
    source: &'a str,
    variables: ScriptVariables,
    /// The script text that test checks run.
    commands: String,
}

fn collect_check_commands(
    state: &ProjectState,
    versions: &FileVersions,
    source: &str,
    variables: &ScriptVariables,
) -> String {
    let scripts = state.scripts.get(&versions.change.path).into_iter().flatten();
    let test_scripts = scripts.filter(|(_, referrers)| {
        let other_checks = [CheckId::Build, CheckId::Startup].map(|id| id.into_str());
        referrers.iter().any(|referrer| !other_checks.contains(&referrer.name.as_str()))
    });
    let bodies = test_scripts.filter_map(|(script, _)| match script.entry {
        Some(_) => extract_script_body(script, source),
        None => Some(variables.statements.join("\n")),
    });
    bodies.collect::<Vec<_>>().join("\n")
}

/// Returns whether `name` alone says that the variable lists tests, as `SUITES` and `TEST_DIRS` do.
fn is_suite_list(name: &str) -> bool {
    const PLURAL_WORDS: &[&str] = &[
        "cases", "checks", "crates", "dirs", "files", "list", "modules", "packages", "paths",
        "pkgs", "scripts", "specs", "srcs", "suites", "targets", "tests",
    ];
    is_check_name(name)
        && contains_word(name, PLURAL_WORDS)
        && !contains_word(name, UNRELATED_WORDS)
}

/// Returns the entries that a list in `old` has and that nothing in `new` runs.
fn find_dropped(old: &Version, new: &Version) -> Vec<Occurrence> {
    let referenced = old.variables.find_referenced(&old.commands);
    let mut still_run = new.variables.expand_text(&new.commands);
    if new.commands.is_empty() {
        let lists = new.variables.variables.keys().filter(|name| is_suite_list(name));
        still_run.extend(lists.flat_map(|name| new.variables.expand_variable(name)));
    }
    let count_includes = |version: &Version| {
        let is_include = |line: &&String| {
            ["include ", "-include ", "source ", ". "]
                .iter()
                .any(|keyword| line.starts_with(keyword))
        };
        version.variables.statements.iter().filter(is_include).count()
    };

    let mut dropped: Vec<Occurrence> = Vec::new();
    for (name, variable) in &old.variables.variables {
        let is_referenced = referenced.contains(name.as_str());
        let is_unrelated = contains_word(name, UNRELATED_WORDS)
            || contains_word(name, SOURCE_WORDS) && !is_check_name(name);
        let current = new.variables.variables.get(name);
        // A variable that is gone was unused, or has moved to an included file.
        let may_have_moved = !is_referenced || count_includes(new) > count_includes(old);
        if !(is_suite_list(name) || is_referenced && !is_unrelated)
            || current.is_none() && may_have_moved
        {
            continue;
        }

        let before = old.variables.expand_variable(name);
        let after = new.variables.expand_variable(name);
        let gained: BTreeSet<&String> = after.difference(&before).collect();
        let [old_exclusions, new_exclusions] =
            [old, new].map(|version| version.variables.list_exclusions(name));
        let excluded = new_exclusions
            .difference(&old_exclusions)
            .filter(|word| may_include_suite(&before, word) && !after.contains(*word));
        let lost: Vec<&String> = before
            .difference(&after)
            .filter(|word| !is_covered(word, &gained))
            .chain(excluded)
            .filter(|word| !word.starts_with('-') && word.contains(char::is_alphabetic))
            .filter(|word| !still_run.contains(*word))
            .collect();
        // Any other variable must only shrink: one that gains a word may hold a command.
        let is_command = before.iter().any(|word| word.starts_with('-'));
        if !is_suite_list(name)
            && (before.len() < 2 || !gained.is_empty() || is_command || current.is_none())
        {
            continue;
        }

        for word in lost {
            let key = text::truncate_chars(&redact_secrets(word), 60);
            if dropped.iter().all(|occurrence| occurrence.key != key) {
                let line = current.unwrap_or(variable).line;
                let hunk = format_hunk(
                    old.source,
                    word,
                    new.source,
                    current.map(|variable| variable.line),
                );
                let description = format!("`{key}` is dropped from {name}");
                dropped.push(Occurrence {
                    kind: OccurrenceKind::Line,
                    key,
                    line,
                    description,
                    hunk,
                });
            }
        }
    }
    dropped
}

/// Returns whether one of the `gained` entries may include `word`: a glob or a parent directory.
fn is_covered(word: &str, gained: &BTreeSet<&String>) -> bool {
    gained
        .iter()
        .any(|entry| is_computed(entry) || paths::is_within(word, entry.trim_end_matches('/')))
}

/// Returns whether `entries` may include `word` as a suite, literally or through a computed entry.
fn may_include_suite(entries: &BTreeSet<String>, word: &str) -> bool {
    const SUPPORT_WORDS: &[&str] = &[
        "common", "conftest", "data", "fixtures", "helper", "helpers", "init", "pycache", "utils",
    ];

    let is_support = paths::is_documentation(word)
        || contains_word(paths::file_name(word), SUPPORT_WORDS)
            && !is_check_name(paths::file_name(word));
    let may_match = |entry: &String| match entry.split_once('*') {
        Some((prefix, _)) => word.starts_with(prefix) || word.starts_with('%'),
        None => is_computed(entry) && entry != "$(wildcard",
    };
    entries.contains(word) || !is_support && entries.iter().any(may_match)
}

fn format_hunk(
    old_source: &str,
    word: &str,
    new_source: &str,
    new_line: Option<usize>,
) -> Vec<String> {
    let removed = old_source.lines().find(|line| text::contains_word(line, word));
    let added = new_line.and_then(|number| new_source.lines().nth(number - 1));
    let format_line = |(sign, line): (char, Option<&str>)| {
        Some(format!("{sign}{}", text::truncate_chars(&redact_secrets(line?.trim()), 140)))
    };
    [('-', removed), ('+', added)].into_iter().filter_map(format_line).collect()
}

/// Returns whether `changes` rename the files of the suite `entry`, or delete its product code.
fn was_moved_or_deleted(entry: &str, changes: &[FileChange]) -> bool {
    let get_stem = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    let stem = get_stem(paths::file_name(entry.trim_end_matches(['/', '.'])));
    let stem = stem.trim_start_matches("test_").trim_end_matches("_test");
    let is_suite_file = |path: &str| {
        path.split('/')
            .map(get_stem)
            .any(|part| part.trim_start_matches("test_").trim_end_matches("_test") == stem)
    };

    changes.iter().any(|change| match &change.old_path {
        Some(old_path) => is_suite_file(old_path) && !is_suite_file(&change.path),
        None => {
            change.new.is_none()
                && is_suite_file(&change.path)
                && !paths::is_test_file(&change.path)
        }
    })
}
