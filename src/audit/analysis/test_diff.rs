//! Computes each revision's test changes, tracking tests through moves and renames.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::change_stats::ChangeStats;
use super::merge_conflicts::MergedCases;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions, Revision, subtract_multiset};
use crate::monitor::journal::ShortHash;
use crate::syntax::line_scanner::{may_contain_tests, scan_tests};
use crate::syntax::outline::{
    AssertionPredicate, OutlineError, SourceLine, SourceOutline, TestCase, TestRole,
};
use crate::syntax::outline_builder::get_outline;
use crate::util::paths;
use crate::util::words::is_in_word_list;

/// Code and its tests are often deleted a commit or two apart.
const NEARBY_REVISION_COUNT: usize = 2;
/// Above this many comparisons, tests are matched by name only.
const MAX_COMPARISONS: usize = 40_000;

/// The cases of one file that differ between its two versions.
#[derive(Debug)]
pub struct FileTestChanges {
    pub path: String,
    before: Vec<TestCase>,
    after: Vec<TestCase>,
    /// What the earlier version imported.
    imports: Vec<String>,
    /// The sums of constants, such as `1 + 1 == 2`, that the earlier version checked already.
    pub known_constant_sums: Vec<AssertionPredicate>,
    parse_failure: Option<OutlineError>,
}

impl DetectorData for FileTestChanges {}

/// A test case and the file that contains it.
#[derive(Clone, Copy)]
pub struct TestRef<'a> {
    pub file: &'a FileTestChanges,
    pub case: &'a TestCase,
}

impl TestRef<'_> {
    /// Returns the key that identifies this test in a stamp.
    pub fn item_key(&self) -> String {
        format!("{} {}", self.file.path, self.case.name)
    }
}

/// The matched, removed and added test cases of one revision.
pub struct TestDiff<'a> {
    pub revision: &'a Revision,
    /// The old and new version of each changed case, including helpers.
    pub matched: Vec<(TestRef<'a>, TestRef<'a>)>,
    pub removed: Vec<TestRef<'a>>,
    pub added: Vec<TestRef<'a>>,
    /// The identifiers removed from production code in this or a nearby revision.
    removed_identifiers: HashSet<ShortHash>,
    deleted_modules: Vec<&'a str>,
}

/// Returns whether the old or new path of `change` may contain the project's tests.
pub fn changes_test_file(change: &FileChange) -> bool {
    let mut names = change.old_path.iter().chain([&change.path]);
    names.any(|path| may_contain_tests(path) && !paths::is_vendored_or_generated(path))
}

/// Returns the [`FileTestChanges`] of `versions`, or `None` if the file cannot contain tests.
pub fn extract_test_changes(versions: &FileVersions) -> Option<Arc<dyn DetectorData>> {
    if !changes_test_file(versions.change) {
        return None;
    }

    // A file renamed to a path that no test runner collects has no tests afterwards.
    let sides = [(versions.old_path(), versions.old), (&versions.change.path, versions.new)];
    let sides = sides.map(|(path, text)| {
        let has_tests =
            may_contain_tests(path) && (!path.ends_with(".rs") || text.contains("test"));
        (path, if has_tests { text } else { "" })
    });
    let parsed = sides.map(|(path, text)| match text {
        "" => Ok(Arc::default()),
        text => get_outline(path, text),
    });

    // Both versions must use the same parser, or their tests would not match.
    let parse_failure = parsed.iter().rev().find_map(|side| side.as_ref().err().copied());
    let [old, new] = match parsed {
        [Ok(old), Ok(new)] => [old, new],
        _ => sides.map(|(path, text)| Arc::new(build_outline_from_lines(path, text))),
    };

    let mut before = subtract_test_cases(&old.cases, &new.cases);
    let mut after = subtract_test_cases(&new.cases, &old.cases);
    if let Some(conflict) = versions.conflict {
        let read_version = |text: &String| match parse_failure {
            None => get_outline(&versions.change.path, text).ok(),
            Some(_) => Some(Arc::new(build_outline_from_lines(&versions.change.path, text))),
        };
        if let (Some(base), [Some(first_parent), Some(second_parent)]) =
            (read_version(&conflict.base), conflict.parents.each_ref().map(read_version))
        {
            let parents = [&first_parent.cases[..], &second_parent.cases[..]];
            let merged = MergedCases { base: &base.cases, parents, result: &new.cases };
            merged.adjust_difference(&mut before, &mut after);
        }
    }

    let imports = if before.is_empty() { Vec::new() } else { old.imports.clone() };
    let path = versions.change.path.clone();
    let constant = old
        .cases
        .iter()
        .flat_map(|case| &case.assertions)
        .filter(|assertion| assertion.is_constant);
    let sums = constant.flat_map(|assertion| &assertion.alternatives).filter(|predicate| {
        predicate.subject != predicate.expected
            && [&predicate.subject, &predicate.expected]
                .iter()
                .any(|side| side.contains(['+', '*']))
    });
    let known_constant_sums = sums.cloned().collect();
    Some(Arc::new(FileTestChanges {
        path,
        before,
        after,
        imports,
        known_constant_sums,
        parse_failure,
    }))
}

/// Returns each test file that `revision` changed, with its parse error, if any.
pub fn list_test_parse_failures(
    revision: &Revision,
) -> impl Iterator<Item = (&String, Option<OutlineError>)> {
    revision.detector_data::<FileTestChanges>().map(|file| (&file.path, file.parse_failure))
}

fn build_outline_from_lines(path: &str, source: &str) -> SourceOutline {
    let scan = scan_tests(path, source);
    let case = |name: &String| {
        let markers = scan.skipped.iter().filter(|skipped| skipped.is_empty() || *skipped == name);
        TestCase {
            name: name.clone(),
            skip_markers: markers.map(|name| SourceLine { line: 0, text: name.clone() }).collect(),
            exercises_code: true,
            ..TestCase::default()
        }
    };
    SourceOutline { cases: scan.names.iter().map(case).collect(), ..SourceOutline::default() }
}

/// Returns the `cases` that have no equal in `others`, ignoring line numbers.
fn subtract_test_cases(cases: &[TestCase], others: &[TestCase]) -> Vec<TestCase> {
    fn content(case: &TestCase) -> impl std::hash::Hash + Eq {
        let predicates: Vec<_> = case
            .assertions
            .iter()
            .map(|assertion| (&assertion.alternatives, assertion.is_constant))
            .collect();
        (
            &case.name,
            &case.group,
            &case.word_hashes,
            predicates,
            case.skip_markers.len(),
            case.is_test(),
        )
    }

    let differing = subtract_multiset(cases, others.iter().map(content), |&case| content(case));
    differing.into_iter().cloned().collect()
}

/// Returns the diff of each of `revisions` that changed a test.
pub fn compute_test_diffs(revisions: &[Arc<Revision>]) -> Vec<TestDiff<'_>> {
    let diff_revision = |(index, revision): (usize, _)| {
        let nearby = &revisions[index.saturating_sub(NEARBY_REVISION_COUNT)
            ..revisions.len().min(index + NEARBY_REVISION_COUNT + 1)];
        TestDiff::from_revision(revision, nearby)
    };
    let revisions = revisions.iter().map(AsRef::as_ref).enumerate();
    revisions
        .map(diff_revision)
        .filter(|diff| diff.matched.len() + diff.removed.len() + diff.added.len() > 0)
        .collect()
}

impl<'a> TestDiff<'a> {
    fn from_revision(revision: &'a Revision, nearby: &'a [Arc<Revision>]) -> Self {
        let side = |get_cases: fn(&FileTestChanges) -> &Vec<TestCase>| {
            let cases = |file| get_cases(file).iter().map(move |case| TestRef { file, case });
            revision.detector_data::<FileTestChanges>().flat_map(cases).collect()
        };
        let mut diff = Self {
            revision,
            matched: Vec::new(),
            removed: side(|file| &file.before),
            added: side(|file| &file.after),
            removed_identifiers: HashSet::new(),
            deleted_modules: Vec::new(),
        };
        if diff.removed.is_empty() {
            return diff;
        }

        diff.match_by_key(|test| (&test.file.path, &test.case.group, &test.case.name));
        diff.match_by_key(|test| (&test.case.name, &test.case.word_hashes));
        diff.match_by_key(|test| (&test.case.group, &test.case.name));
        diff.match_by_key(|test| (&test.file.path, &test.case.name));
        diff.match_by_similarity();
        diff.match_by_key(|test| &test.case.name);

        diff.record_removed_code(nearby);
        diff
    }

    fn match_by_key<K: std::hash::Hash + Eq>(&mut self, key: impl Fn(&TestRef<'a>) -> K) {
        let mut unmatched: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, new) in self.added.iter().enumerate().rev() {
            unmatched.entry((key(new), new.case.is_test())).or_default().push(index);
        }

        let match_index =
            |old: &TestRef<'a>| unmatched.get_mut(&(key(old), old.case.is_test()))?.pop();
        let match_indexes: Vec<_> = self.removed.iter().map(match_index).collect();
        self.apply_matches(match_indexes);
    }

    /// Matches renamed tests by the share of identifiers that they retain.
    fn match_by_similarity(&mut self) {
        if self.removed.len() * self.added.len() > MAX_COMPARISONS {
            return;
        }

        let mut candidates = Vec::new();
        for (old_index, old) in self.removed.iter().enumerate() {
            for (new_index, new) in self.added.iter().enumerate() {
                let shared_count =
                    old.case.word_hashes.iter().filter(|word| new.case.has_word(word)).count();
                let union_count =
                    old.case.word_hashes.len() + new.case.word_hashes.len() - shared_count;
                let percent = (shared_count * 100).checked_div(union_count).unwrap_or(100);
                if percent >= 70 && old.case.is_test() == new.case.is_test() {
                    candidates.push((std::cmp::Reverse(percent), old_index, new_index));
                }
            }
        }

        candidates.sort();
        let mut match_indexes = vec![None; self.removed.len()];
        let mut matched_indexes = HashSet::new();
        for (_, old_index, new_index) in candidates {
            if match_indexes[old_index].is_none() && matched_indexes.insert(new_index) {
                match_indexes[old_index] = Some(new_index);
            }
        }
        self.apply_matches(match_indexes);
    }

    /// Pairs each removed test with the added test at its entry in `match_indexes`.
    fn apply_matches(&mut self, match_indexes: Vec<Option<usize>>) {
        let mut added: Vec<_> = self.added.drain(..).map(Some).collect();
        for (old, match_index) in std::mem::take(&mut self.removed).into_iter().zip(match_indexes) {
            match match_index.and_then(|index| added[index].take()) {
                Some(new) => self.matched.push((old, new)),
                None => self.removed.push(old),
            }
        }
        self.added = added.into_iter().flatten().collect();
    }

    fn record_removed_code(&mut self, nearby: &'a [Arc<Revision>]) {
        let list_stats =
            || nearby.iter().flat_map(|revision| revision.detector_data::<ChangeStats>());
        // An identifier that moved to another file was not removed.
        let has_moved = |word: &ShortHash| {
            self.revision
                .detector_data::<ChangeStats>()
                .any(|file| file.added_identifiers.binary_search(word).is_ok())
        };
        let removed =
            list_stats().flat_map(|file| &file.removed_identifiers).filter(|word| !has_moved(word));
        self.removed_identifiers = removed.copied().collect();

        let changes = nearby.iter().flat_map(|revision| revision.changes.iter());
        let deleted =
            changes.filter(|change| change.new.is_none() && paths::is_source_code(&change.path));
        let product = deleted.filter(|change| !paths::is_test_file(&change.path));
        self.deleted_modules = product.map(|change| get_module_name(&change.path)).collect();
    }

    /// Returns whether this or a nearby revision removed any of `words` from production code.
    pub fn references_removed_code(&self, words: &[ShortHash]) -> bool {
        words.iter().any(|word| self.removed_identifiers.contains(word))
    }

    /// Returns whether the code under test was removed together with the test.
    pub fn was_removed_with_code(&self, TestRef { file, case }: TestRef) -> bool {
        let module_name =
            get_module_name(&file.path).trim_start_matches("test_").trim_end_matches("_test");
        let is_tested_module = |name: &&str| {
            *name == module_name.trim_end_matches("Test")
                || file.imports.iter().any(|import| import == name)
        };
        let is_file_deleted = self
            .revision
            .changes
            .iter()
            .any(|change| change.path == file.path && change.new.is_none());
        let is_inline = !paths::is_test_file(&file.path) && file.path.ends_with(".rs");

        let is_deleted_manifest = |change: &FileChange| {
            let is_manifest = is_in_word_list(
                paths::file_name(&change.path),
                "package.json Cargo.toml pyproject.toml go.mod pom.xml",
            );
            is_manifest
                && change.new.is_none()
                && paths::is_within(&file.path, paths::parent(&change.path))
        };
        let is_package_deleted = !self.deleted_modules.is_empty()
            && self.revision.changes.iter().any(is_deleted_manifest);

        is_file_deleted
            && (is_inline
                || is_package_deleted
                || self.deleted_modules.iter().any(is_tested_module))
            || self.references_removed_code(&case.word_hashes)
            || case.role == TestRole::Unparsed
                && self.references_removed_code(&[ShortHash::from_word_unstable(
                    case.name.trim_start_matches("test_"),
                )])
    }

    /// Returns the new version of each changed or added case.
    pub fn resulting_tests(&self) -> impl Iterator<Item = TestRef<'a>> {
        self.matched.iter().map(|(_, new)| *new).chain(self.added.iter().copied())
    }
}

/// Returns the module name by which `path` is imported.
fn get_module_name(path: &str) -> &str {
    match paths::file_name(path).split('.').next().unwrap_or_default() {
        "index" | "__init__" | "mod" | "route" => paths::file_name(paths::parent(path)),
        name => name,
    }
}

/// Returns the version of `test` after the `later` diffs, or `None` if one of them removed it.
pub fn find_latest_test_version<'a>(
    later: &[TestDiff<'a>],
    mut test: TestRef<'a>,
) -> Option<TestRef<'a>> {
    for diff in later {
        let renamed = diff
            .revision
            .changes
            .iter()
            .find(|change| change.old_path.as_ref() == Some(&test.file.path));
        let path = renamed.map_or(&test.file.path, |change| &change.path);
        let is_same_test = |old: &TestRef| {
            let is_same_origin =
                old.file.path == *path || old.case.word_hashes == test.case.word_hashes;
            is_same_origin && old.case.name == test.case.name && old.case.group == test.case.group
        };

        if let Some((_, new)) = diff.matched.iter().find(|(old, _)| is_same_test(old)) {
            test = *new;
        } else if diff.removed.iter().any(is_same_test) {
            return None;
        }
    }
    Some(test)
}
