//! Links tests to features automatically: by the feature's id in a test name, by a file, test name
//! or runner pattern in the feature's fields, or by the commit that added the test.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::attribution::feature_commits::{AddedTest, FeatureCommits};
use super::evidence::TestLinkKind;
use crate::plan::feature::{Feature, FeatureList};
use crate::test_runners::test_result::{TestId, TestResult, TestRun};
use crate::util::paths;
use crate::util::words::{find_known_ids, is_distinctive_id, normalize_id};

/// The tests of one feature, and how they were linked.
pub struct LinkedTests<'a> {
    pub link: TestLinkKind,
    pub tests: Vec<&'a TestResult>,
}

/// The tests that each kind of link yields for one feature.
struct LinkCandidates<'a> {
    by_id: Vec<&'a TestResult>,
    mentioned: MentionedTests<'a>,
    added: Vec<&'a TestResult>,
}

/// Returns, for each feature of `list`, the first kind of link that yields a test of `run`.
/// `reused_ids` are the feature ids that also occur in other plans.
pub fn link_tests_to_features<'a>(
    list: &FeatureList,
    run: &'a TestRun,
    feature_commits: &[Option<Arc<FeatureCommits>>],
    reused_ids: &HashSet<&str>,
) -> Vec<Option<LinkedTests<'a>>> {
    let get_commits = |index: usize| feature_commits.get(index)?.as_deref();
    let ids = list.iter().filter(|_| list.has_ids).map(|feature| normalize_id(&feature.id));
    let keys: HashSet<String> = ids.filter(|key| is_distinctive_id(key)).collect();

    let find_candidates = |(index, feature)| LinkCandidates {
        by_id: find_tests_by_feature_id(feature, run, &keys),
        mentioned: find_mentioned_tests(feature, run),
        added: get_commits(index)
            .map_or_else(Vec::new, |commits| find_tests_added_by(commits, run)),
    };
    let mut all_candidates: Vec<LinkCandidates> =
        list.iter().enumerate().map(find_candidates).collect();
    remove_coincidental_id_matches(list, &mut all_candidates);

    // A reused id may refer to another plan, unless this feature's commits added the test.
    for (feature, LinkCandidates { by_id, added, .. }) in list.iter().zip(&mut all_candidates) {
        by_id.retain(|test| {
            !reused_ids.contains(&*feature.id)
                || added.iter().any(|added_test| added_test.id == test.id)
        });
    }

    let list_specific_tests = |candidates: &LinkCandidates<'a>| {
        [&candidates.by_id[..], &candidates.mentioned.tests, &candidates.added].concat()
    };
    let claimed_ids: HashSet<&TestId> =
        all_candidates.iter().flat_map(list_specific_tests).map(|test| &test.id).collect();

    let link_feature =
        |(index, candidates)| select_link(candidates, get_commits(index), &claimed_ids);
    all_candidates.into_iter().enumerate().map(link_feature).collect()
}

/// Returns the first kind of link in `candidates` that has any test.
fn select_link<'a>(
    candidates: LinkCandidates<'a>,
    commits: Option<&FeatureCommits>,
    claimed_ids: &HashSet<&TestId>,
) -> Option<LinkedTests<'a>> {
    let mentioned = resolve_mentioned_tests(&candidates, commits, claimed_ids);
    let links = [
        (TestLinkKind::Id, candidates.by_id),
        (TestLinkKind::Mentioned, mentioned),
        (TestLinkKind::Added, candidates.added),
    ];
    let (link, tests) = links.into_iter().find(|(_, tests)| !tests.is_empty())?;
    Some(LinkedTests { link, tests: sort_in_run_order(tests) })
}

/// Removes matches of an id without digits, such as `api-auth`, in tests added by other features.
fn remove_coincidental_id_matches(list: &FeatureList, all_candidates: &mut [LinkCandidates]) {
    let added: HashSet<&TestId> = all_candidates
        .iter()
        .flat_map(|candidates| &candidates.added)
        .map(|test| &test.id)
        .collect();
    for (feature, LinkCandidates { by_id, added: added_by_feature, .. }) in
        list.iter().zip(all_candidates)
    {
        if !feature.id.contains(|c: char| c.is_ascii_digit()) {
            by_id.retain(|test| !added.contains(&test.id) || added_by_feature.contains(test));
        }
    }
}

/// Sorts `tests` by their position in the run, and removes duplicates.
fn sort_in_run_order(mut tests: Vec<&TestResult>) -> Vec<&TestResult> {
    tests.sort_by_key(|test| std::ptr::from_ref(*test));
    tests.dedup_by_key(|test| std::ptr::from_ref(*test));
    tests
}

fn find_tests_by_feature_id<'a>(
    feature: &Feature,
    run: &'a TestRun,
    keys: &HashSet<String>,
) -> Vec<&'a TestResult> {
    let key = normalize_id(&feature.id);
    if !keys.contains(&key) {
        return Vec::new();
    }

    // `US-001` also matches `us001`, and vice versa.
    let (letters, number) = key.split_at(key.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
    let spellings = [key.clone(), feature.id.clone(), format!("{letters} {number}")];
    let contains_id = |test: &&TestResult| {
        test.searchable_names()
            .any(|text| find_known_ids(text, |key| keys.contains(key)).contains(&key))
    };
    let mut found = sort_in_run_order(
        spellings.iter().flat_map(|spelling| run.find_candidates(spelling)).collect(),
    );
    found.retain(contains_id);
    found
}

/// Resolves mentions to tests. For a mentioned file, prefers tests that no other feature claims.
fn resolve_mentioned_tests<'a>(
    candidates: &LinkCandidates<'a>,
    commits: Option<&FeatureCommits>,
    claimed_ids: &HashSet<&TestId>,
) -> Vec<&'a TestResult> {
    let MentionedTests { tests: named, files } = &candidates.mentioned;
    let mut tests = named.clone();

    for in_file in files {
        let is_in_file = |test: &&&TestResult| {
            in_file.first().is_some_and(|first| first.id.file == test.id.file)
        };
        if named.iter().any(|test| is_in_file(&test)) {
            continue;
        }
        let added: Vec<&TestResult> = candidates.added.iter().filter(is_in_file).copied().collect();
        let unclaimed: Vec<&TestResult> =
            in_file.iter().filter(|test| !claimed_ids.contains(&test.id)).copied().collect();
        tests.extend(
            [&added, &unclaimed, in_file]
                .into_iter()
                .find(|group| !group.is_empty())
                .into_iter()
                .flatten(),
        );
    }

    // A feature's evidence also lists older files that still pass, so prefer those it changed.
    let touched: HashSet<&String> =
        commits.into_iter().flat_map(FeatureCommits::changes).map(|change| &change.path).collect();
    let is_touched =
        |test: &&TestResult| test.id.file.as_ref().is_some_and(|file| touched.contains(file));
    if tests.iter().any(is_touched) {
        tests.retain(is_touched);
    }
    tests
}

fn find_tests_added_by<'a>(commits: &FeatureCommits, run: &'a TestRun) -> Vec<&'a TestResult> {
    let mut by_file: HashMap<&str, Vec<&TestResult>> = HashMap::new();
    let mut found = Vec::new();
    for added_test in commits.exclusive.iter().flat_map(|commit| &commit.added_tests) {
        let is_in_file = |test: &&TestResult| test.id.file.as_ref() == Some(&added_test.file);
        let find_file_tests = || run.find_in_file(&added_test.file).filter(is_in_file).collect();
        found.extend(find_tests_for_declaration(
            added_test,
            by_file.entry(&added_test.file).or_insert_with(find_file_tests),
        ));
    }
    found
}

/// Returns the tests of `in_file` that the declaration `added_test` generates.
fn find_tests_for_declaration<'a>(
    added_test: &AddedTest,
    in_file: &[&'a TestResult],
) -> Vec<&'a TestResult> {
    let Some(title) = &added_test.title else { return in_file.to_vec() };
    let mut tests = in_file.to_vec();
    tests.retain(|test| test.is_load_failure || test.id.is_declared_as(title));

    // A parameterized declaration generates many tests. Duplicate titles are in different groups.
    if title.contains(['%', '$']) || tests.iter().any(|test| test.is_load_failure) {
        return tests;
    }
    let get_group_prefix = |test: &'a TestResult| {
        test.id.name.rfind(title.as_str()).map(|start| &test.id.name[..start])
    };
    let mut groups = tests.chunk_by(|a, b| get_group_prefix(a) == get_group_prefix(b));
    groups.nth(added_test.duplicate_index).unwrap_or_default().to_vec()
}

/// The runner options that filter tests by name.
const NAME_FILTER_OPTIONS: &[&str] =
    &["--grep", "-g", "-t", "-k", "-run", "--testNamePattern", "--test-name-pattern", "--filter"];

/// After one of these, a positional argument filters tests by path or name.
const POSITIONAL_FILTER_PREFIXES: &[&str] = &["--", "vitest", "jest"];

/// The tests that a feature's fields mention.
#[derive(Default)]
pub struct MentionedTests<'a> {
    /// The tests that are mentioned by name or pattern.
    pub tests: Vec<&'a TestResult>,
    /// The tests of each mentioned file.
    pub files: Vec<Vec<&'a TestResult>>,
}

/// Returns the tests of `run` that the text of `feature` mentions.
pub fn find_mentioned_tests<'a>(feature: &Feature, run: &'a TestRun) -> MentionedTests<'a> {
    let mut found = MentionedTests::default();
    for line in feature.text_lines().flat_map(str::lines) {
        for word in line.split(|c| !is_test_name_char(c)) {
            found.scan_word(word.trim_start_matches("./").trim_matches(['.', ':', '-']), run);
        }
        found.scan_options(line, run);
        found.scan_titles(line, run);
    }
    found
}

/// Excludes CJK characters, since Chinese and Japanese text has no space before a path.
fn is_test_name_char(c: char) -> bool {
    c.is_alphanumeric() && c < '\u{2e80}' || "_-./:@+$[]".contains(c)
}

impl<'a> MentionedTests<'a> {
    /// Matches `tests/test_cart.py`, `test_cart.py::test_adds`, `test_adds` or `TestCart`.
    fn scan_word(&mut self, word: &str, run: &'a TestRun) {
        let (path, name) = word.split_once("::").unwrap_or((word, ""));
        let path = path.split(':').next().unwrap_or(path);

        if paths::is_source_code(path) && name.is_empty() {
            self.add_files(run.find_in_file(path));
        } else if paths::is_source_code(path) {
            self.tests.extend(run.find_in_file(path).filter(|test| has_test_name(test, name)));
        } else if let Some(name) = word.rsplit([':', '.']).next().filter(|name| is_test_name(name))
        {
            let candidates = run.find_candidates(name);
            self.tests.extend(candidates.iter().filter(|test| has_test_name(test, name)));
            self.add_files(
                candidates.into_iter().filter(|test| get_test_file_stem(test) == Some(name)),
            );
        }
    }

    fn add_files(&mut self, tests: impl Iterator<Item = &'a TestResult>) {
        let mut tests: Vec<&TestResult> = tests.collect();
        tests.sort_by_key(|test| &test.id.file);
        self.files.extend(tests.chunk_by(|a, b| a.id.file == b.id.file).map(<[_]>::to_vec));
    }

    /// Matches `npm test -- --grep 'end of day'`, `pytest -k cart` or `npm test -- cart`.
    fn scan_options(&mut self, line: &str, run: &'a TestRun) {
        if !["test", "jest", "mocha"].iter().any(|word| line.contains(word)) {
            return;
        }

        let mut rest = line;
        while let Some((word, after)) = rest.split_once([' ', '=']) {
            let value = parse_first_argument(after);
            if NAME_FILTER_OPTIONS.contains(&word) {
                let alternatives = value.split('|').flat_map(|part| part.split(" or "));
                for part in alternatives.map(|part| part.trim_matches(['^', '$', ' '])) {
                    self.tests.extend(find_tests_containing(run, part));
                }
            } else if POSITIONAL_FILTER_PREFIXES.contains(&word) && !value.starts_with('-') {
                let has_file_stem = |test: &&TestResult| get_test_file_stem(test) == Some(value);
                self.add_files(run.find_candidates(value).into_iter().filter(has_file_stem));
            }
            rest = after;
        }
    }

    /// Matches a quoted title of more than three words. A shorter one could be a UI label.
    fn scan_titles(&mut self, line: &str, run: &'a TestRun) {
        let quoted =
            ['"', '\'', '`'].into_iter().flat_map(|quote| line.split(quote).skip(1).step_by(2));
        for title in quoted.filter(|title| title.split(' ').count() > 3) {
            let candidates = run.find_candidates(title).into_iter();
            self.tests.extend(
                candidates
                    .filter(|test| test.titles().any(|test_title| test_title.ends_with(title))),
            );
        }
    }
}

/// Returns the first word of `text`, or its leading quoted string.
fn parse_first_argument(text: &str) -> &str {
    let mut parts = match text.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(&['"', '\''][..]),
        None => text.split(&[' ', '`', ',', ';', ')'][..]),
    };
    parts.next().unwrap_or_default()
}

fn find_tests_containing<'a>(run: &'a TestRun, text: &str) -> Vec<&'a TestResult> {
    let lower = text.to_lowercase();
    let mut tests = run.find_candidates(text);
    let contains_text = |title: &str| title.to_lowercase().contains(&lower);
    tests.retain(|test| text.len() > 2 && test.titles().any(contains_text));
    tests
}

fn is_test_name(word: &str) -> bool {
    let has_test_prefix =
        word.strip_prefix("Test").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    // Rust test names have no prefix, and consist of several words joined by underscores.
    has_test_prefix || word.starts_with("test_") || word.matches('_').count() > 1
}

/// Returns whether `name` is the test's function, its class, or a path of those.
fn has_test_name(test: &TestResult, name: &str) -> bool {
    let contains_name = |title: &str| {
        title.match_indices(name).any(|(start, _)| {
            let before = &title[..start];
            let after = &title[start + name.len()..];
            (before.is_empty() || before.ends_with([':', '.']))
                && (after.is_empty() || after.starts_with([':', '.', '[', '/']))
        })
    };
    test.titles().any(contains_name)
}

/// Returns `cart` for `cart.test.ts`, and `test_cart` for `test_cart.py`.
fn get_test_file_stem(test: &TestResult) -> Option<&str> {
    paths::file_name(test.id.file.as_deref()?).split('.').next()
}
