//! Parses the output of `cargo test`, and locates each test's file by its target and modules.

use crate::test_runners::runner::{
    OutputParser, TestRunner, append_message_line, build_no_variables, parse_test_counts,
};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{ParsedTestResults, TestCounts, TestOutcome, TestResult};
use crate::util::paths;

/// The `cargo test` integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "cargo",
    plugin_files: &[],
    variables: build_no_variables,
    create_parser: || Box::<CargoParser>::default(),
};

#[derive(Default)]
struct CargoParser {
    counts: Option<TestCounts>,
    /// Until `finish`, each test's file is the root file of its target.
    tests: Vec<TestResult>,
    targets: Vec<CargoTarget>,
    current_target: Option<String>,
    /// Where the running target's tests start in `tests`; `None` between targets.
    target_start_index: Option<usize>,
    /// The failed test whose output is being shown.
    failing_index: Option<usize>,
    /// The index of the test whose output comes before its outcome, under `--nocapture`.
    pending_index: Option<usize>,
    /// The lines that follow `failures:` can be the names of the failed tests.
    is_listing_failures: bool,
    first_error: Option<String>,
    crash_count: usize,
}

/// A test binary, from its `Running` line.
struct CargoTarget {
    /// Relative to its package, which the line does not name.
    root_file: String,
    binary: String,
    /// The index in `tests` of its first test.
    first_test_index: usize,
}

impl CargoTarget {
    /// `package` is that of the preceding unit tests, which cargo runs first for each package.
    fn locate_root(&self, package: Option<&str>, sources: &SourceLocator) -> Option<String> {
        if sources.find_by_suffix(&self.root_file).len() < 2 {
            return None;
        }
        // rustc's dependency file lists the root file first, relative to the workspace.
        let dependencies = sources.read_output_file(&format!("{}.d", self.binary));
        let listed = dependencies.as_deref().and_then(|text| text.split_once(": "));
        let listed = listed.and_then(|(_, files)| files.split_whitespace().next());
        let located = listed.filter(|file| paths::ends_with(file, &self.root_file));
        located.map(|file| sources.locate(file)).or_else(|| {
            Some(paths::join(find_package_directory(package?, sources)?, &self.root_file))
        })
    }

    fn get_crate_name(&self) -> Option<&str> {
        Some(paths::file_name(&self.binary).rsplit_once('-')?.0)
    }
}

/// Returns the directory of the `Cargo.toml` that declares a package or a crate called `name`.
pub(super) fn find_package_directory<'a>(
    name: &str,
    sources: &SourceLocator<'a>,
) -> Option<&'a str> {
    let declares_name = |manifest: &&str| {
        [name.to_owned(), name.replace('_', "-")].iter().any(|spelling| {
            ["name = ", "name="]
                .iter()
                .any(|key| sources.file_contains(manifest, &format!("{key}\"{spelling}\"")))
        })
    };
    sources.find_by_suffix("Cargo.toml").into_iter().find(declares_name).map(paths::parent)
}

impl OutputParser for CargoParser {
    fn parse_line(&mut self, line: &str) {
        if let Some(totals) = line.strip_prefix("test result: ") {
            *self.counts.get_or_insert_default() += parse_test_counts(totals).unwrap_or_default();
            self.end_target();
        } else if let Some(name) =
            line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"))
        {
            self.failing_index = Some(self.mark_failed(name));
        } else if line == "failures:" || line == "successes:" {
            self.failing_index = None;
            self.is_listing_failures = line == "failures:" && self.target_start_index.is_some();
        } else if let Some(failing) = self.failing_index {
            if !line.starts_with("note: ") {
                append_message_line(&mut self.tests[failing].message, line);
            }
        } else if let Some(name) = line.strip_prefix("    ").filter(|_| self.is_listing_failures) {
            self.mark_failed(name);
        } else {
            self.is_listing_failures &= line.is_empty();
            self.parse_progress(line);
        }
    }

    fn finish(mut self: Box<Self>, sources: &SourceLocator) -> Option<ParsedTestResults> {
        self.qualify_targets(sources);
        for test in &mut self.tests {
            test.id.file = test
                .id
                .file
                .take()
                .and_then(|target| locate_rust_test_file(&target, &test.id.name, sources));
        }

        let ended_early = self.crash_count > 0 || self.target_start_index.is_some();
        let counts = self.counts;
        let mut results = ParsedTestResults::from_tests(self.tests);
        match counts {
            Some(counts) => results.counts = counts,
            None if ended_early => {}
            None => return None,
        }
        if ended_early {
            results.problems.push("a test binary ended before its result".to_owned());
        }
        Some(results)
    }
}

impl CargoParser {
    /// Ends a target that exited normally. Its failures are all listed, so a test whose outcome was
    /// interleaved with its output has passed.
    fn end_target(&mut self) {
        let first = self.target_start_index.take().unwrap_or(self.tests.len());
        for test in
            self.tests[first..].iter_mut().filter(|test| test.outcome == TestOutcome::NotRun)
        {
            test.outcome = TestOutcome::Pass;
        }
        (self.failing_index, self.pending_index, self.is_listing_failures) = (None, None, false);
    }

    /// Makes target paths relative to the project root where several packages share one.
    fn qualify_targets(&mut self, sources: &SourceLocator) {
        let mut package = None;
        for (index, target) in self.targets.iter().enumerate() {
            if ["src/lib.rs", "src/main.rs"].contains(&target.root_file.as_str()) {
                package = target.get_crate_name();
            }
            let Some(root) = target.locate_root(package, sources) else { continue };
            let end =
                self.targets.get(index + 1).map_or(self.tests.len(), |next| next.first_test_index);
            for test in &mut self.tests[target.first_test_index..end] {
                if test.id.file.as_ref() == Some(&target.root_file) {
                    test.id.file = Some(root.clone());
                }
            }
        }
    }

    fn parse_progress(&mut self, line: &str) {
        let words: Vec<&str> = line.split_whitespace().take(5).collect();
        match words[..] {
            ["Running", "unittests", root, binary] | ["Running", root, binary] => {
                self.current_target = Some(root.into());
                self.targets.push(CargoTarget {
                    root_file: root.into(),
                    binary: binary.trim_matches(['(', ')']).into(),
                    first_test_index: self.tests.len(),
                });
            }
            ["Doc-tests", _] => self.current_target = None,
            ["running", number, "test" | "tests"] if number.parse::<usize>().is_ok() => {
                self.crash_count += usize::from(self.target_start_index.is_some());
                self.target_start_index = Some(self.tests.len());
            }
            ["error:", "could", "not", "compile", _] => self.parse_build_failure(line),
            [first, ..] if first.starts_with("error[") => {
                _ = self.first_error.get_or_insert(line.into())
            }
            _ => self.parse_outcome(line),
        }
    }

    /// Reads `test cart::adds ... ok` or `test src/lib.rs - add (line 3) ... ok`. Under
    /// `--nocapture`, a test's output can precede the line or its outcome.
    fn parse_outcome(&mut self, line: &str) {
        if self.target_start_index.is_none() {
            return;
        }
        let name_and_outcome = line.split_once(" ...").and_then(|(before, outcome)| {
            let name =
                before.strip_prefix("test ").or_else(|| Some(before.rsplit_once("test ")?.1))?;
            let name = name.trim_end_matches(" - should panic");
            // Only a doc test's name has spaces, unless a custom harness printed it.
            let is_name = before.starts_with("test ") || !name.contains(' ') && !outcome.is_empty();
            is_name.then_some((name, outcome.trim_start()))
        });
        if let Some((name, _)) = name_and_outcome {
            self.pending_index = Some(self.tests.len());
            self.add_test(name, TestOutcome::NotRun);
        }

        let outcome = match name_and_outcome.map_or(line, |(_, outcome)| outcome) {
            "ok" => TestOutcome::Pass,
            "FAILED" => TestOutcome::Fail,
            other if name_and_outcome.is_some() && other.starts_with("ignored") => {
                TestOutcome::Skip
            }
            // A benchmark is not a test.
            other if name_and_outcome.is_some() && other.starts_with("bench:") => TestOutcome::Skip,
            _ => return,
        };
        if let Some(index) = self.pending_index.take() {
            self.tests[index].outcome = outcome;
        }
    }

    /// Records a compile error of an integration test target. A library error is not a test result.
    fn parse_build_failure(&mut self, line: &str) {
        if let Some((name, _)) =
            line.split_once("(test \"").and_then(|(_, rest)| rest.split_once('"'))
        {
            self.tests.push(TestResult::load_failure(
                &format!("tests/{name}.rs"),
                self.first_error.clone(),
            ));
            self.counts.get_or_insert_default().failed += 1;
        }
    }

    fn add_test(&mut self, name: &str, outcome: TestOutcome) {
        // A doc test's line number changes with edits above it, so the name omits it.
        let test = match name.split_once(" - ").filter(|(file, _)| file.ends_with(".rs")) {
            Some((file, item)) => {
                let item = item.split("(line ").next().unwrap_or_default();
                TestResult::new(Some(file.to_owned()), format!("{item}(doc)"), outcome)
            }
            None => TestResult::new(
                Some(self.current_target.clone().unwrap_or_default()),
                name,
                outcome,
            ),
        };
        self.tests.push(test);
    }

    /// Marks the test as failed, and returns its index. With `--quiet` it has no earlier line.
    fn mark_failed(&mut self, name: &str) -> usize {
        self.add_test(name, TestOutcome::Fail);
        let new_index = self.tests.len() - 1;
        let has_same_id = |&index: &usize| self.tests[index].id == self.tests[new_index].id;

        // The doc tests of one item share an id.
        let duplicates =
            (self.target_start_index.unwrap_or(0)..new_index).rev().filter(has_same_id);
        let existing_index =
            duplicates.min_by_key(|&index| self.tests[index].outcome != TestOutcome::Fail);
        if let Some(index) = existing_index {
            self.tests.pop();
            self.tests[index].outcome = TestOutcome::Fail;
        }
        existing_index.unwrap_or(new_index)
    }
}

/// Returns the file that declares the test `name`: that of its deepest module, else the target's
/// root. `target` is relative to its package, and empty if unknown.
pub(super) fn locate_rust_test_file(
    target: &str,
    name: &str,
    sources: &SourceLocator,
) -> Option<String> {
    let directory_root = target.strip_suffix(".rs").map(|stem| format!("{stem}/main.rs"));
    let find_roots = || find_target_roots(target, directory_root.as_deref(), sources).into_iter();
    if name == target || name.ends_with("(doc)") {
        return find_roots().next().map(str::to_owned);
    }

    let mut modules: Vec<&str> = name.split("::").collect();
    let declaration = format!("fn {}(", modules.pop()?);
    let mut candidates = Vec::new();
    for depth in (1..=modules.len()).rev() {
        let module = modules[..depth].join("/");
        candidates.extend(sources.find_by_suffix(&format!("{module}.rs")));
        candidates.extend(sources.find_by_suffix(&format!("{module}/mod.rs")));
    }
    candidates.retain(|file| {
        target.is_empty() || find_roots().any(|root| paths::is_within(file, paths::parent(root)))
    });
    candidates.extend(find_roots());

    let declares_test = |file: &&str| sources.file_contains(file, &declaration);
    let search_all_files =
        || sources.paths().filter(|path| path.ends_with(".rs")).find(declares_test);
    // A macro may have generated the function.
    let best_candidate =
        candidates.iter().copied().find(declares_test).or(candidates.first().copied());
    best_candidate.or_else(search_all_files).map(str::to_owned)
}

/// Returns the files that can be the root of `target`, which may also be at `directory_root`.
fn find_target_roots<'a>(
    target: &str,
    directory_root: Option<&str>,
    sources: &SourceLocator<'a>,
) -> Vec<&'a str> {
    let suffixes = std::iter::once(target).chain(directory_root);
    let mut roots: Vec<&str> = suffixes.flat_map(|root| sources.find_by_suffix(root)).collect();
    // A target that is qualified with a package directory matches no other package.
    if roots.contains(&target) && !["src", "tests"].contains(&paths::parent(target)) {
        roots.retain(|root| *root == target);
    }
    roots
}
#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{
        describe_tests, format_parsed_counts, parse_runner_output,
    };

    #[test]
    fn tests_are_found_in_their_modules_and_targets() {
        let files = [
            ("src/lib.rs", ""),
            ("src/cart.rs", "fn adds() {} fn later() {}"),
            ("tests/shop/main.rs", "fn buys() {}"),
        ];
        let output = "     Running unittests src/lib.rs (target/debug/deps/shop-1)
running 2 tests
test cart::tests::adds ... ok
test cart::tests::later ... ignored, slow
test result: ok. 1 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s
     Running tests/shop/main.rs (target/debug/deps/shop-2)
running 1 test
test buys ... FAILED
failures:
---- buys stdout ----
no stock
failures:
    buys
test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out
   Doc-tests shop
running 1 test
test src/cart.rs - cart::add (line 3) ... ok
test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out";
        let results = parse_runner_output(&RUNNER, &files, output).unwrap();

        assert_eq!(results.counts.to_string(), "1 failed, 2 passed, 1 skipped");
        assert_eq!(
            describe_tests(&results),
            [
                "src/cart.rs cart::tests::adds passes",
                "src/cart.rs cart::tests::later is skipped",
                "tests/shop/main.rs buys fails: no stock",
                "src/cart.rs cart::add (doc) passes",
            ]
        );
    }

    #[test]
    fn crashed_binary_is_reported_as_a_problem() {
        let passed = "running 1 test\ntest result: ok. 1 passed; 0 failed; 0 ignored";
        assert_eq!(format_parsed_counts(&RUNNER, passed).unwrap(), "1 passed");

        let only_binary =
            parse_runner_output(&RUNNER, &[], "running 2 tests\ntest adds ... FAILED").unwrap();
        assert_eq!((only_binary.counts.failed, only_binary.problems.len()), (1, 1));

        let crashed =
            parse_runner_output(&RUNNER, &[], &format!("running 2 tests\n{passed}")).unwrap();
        assert_eq!(crashed.problems, ["a test binary ended before its result"]);
    }

    #[test]
    fn workspace_packages_with_the_same_target_keep_their_files() {
        let files = [
            ("a/Cargo.toml", "name = \"a\""),
            ("a/tests/it.rs", "fn round_trip() {}"),
            ("b/Cargo.toml", "name = \"shop-b\""),
            ("b/tests/it.rs", "fn round_trip() {}"),
        ];
        let output = "Running unittests src/lib.rs (target/debug/deps/shop_b-1)
Running tests/it.rs (target/debug/deps/it-2)
running 1 test
test round_trip ... ignored
test result: ok. 0 passed; 0 failed; 1 ignored";

        let results = parse_runner_output(&RUNNER, &files, output).unwrap();
        assert_eq!(describe_tests(&results), ["b/tests/it.rs round_trip is skipped"]);
    }

    #[test]
    fn outcome_is_read_around_unterminated_output() {
        let output = "running 3 tests
total 1test adds ... ok
test merges ... total 2ok
test pays ... ok
total 3FAILED

failures:

failures:
    pays

test result: FAILED. 2 passed; 1 failed; 0 ignored";

        let results = parse_runner_output(&RUNNER, &[], output).unwrap();
        assert_eq!(describe_tests(&results), ["? adds passes", "? merges passes", "? pays fails"]);
    }
}
