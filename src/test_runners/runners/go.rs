//! `go test`. `-json` in `GOFLAGS` would also change what `go list` prints, so `-v` is requested.
//! A command's own `-json` is read too.

use std::collections::{BTreeMap, HashMap};
use std::process::{Command, Stdio};

use serde::Deserialize;

use crate::test_runners::runner::{OutputParser, RunContext, TestRunner, append_message_line};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{ParsedTestResults, TestCounts, TestOutcome, TestResult};
use crate::util::paths;

/// The `go test` integration.
pub const RUNNER: TestRunner = TestRunner {
    name: "go",
    plugin_files: &[],
    variables: build_variables,
    create_parser: || Box::<GoParser>::default(),
};

fn build_variables(context: &RunContext) -> Vec<(&'static str, String)> {
    if !context.manifest.paths().any(|path| path.ends_with("_test.go")) {
        return Vec::new();
    }

    let mut flags = vec!["-v".to_owned(), "-count=1".to_owned()];
    if let Some(test_filter) = context.test_filter {
        // Only a function's name goes into the regex, and that has no special characters.
        let is_function = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let functions = test_filter.names.iter().filter_map(|name| name.split('/').next());
        let functions: Vec<&str> = functions.filter(is_function).collect();
        flags.extend((!functions.is_empty()).then(|| format!("-run=^({})$", functions.join("|"))));
    }
    flags.extend(read_saved_goflags());
    vec![("GOFLAGS", flags.join(" "))]
}

/// Returns the flags saved by `go env -w`, which setting `GOFLAGS` would otherwise override.
fn read_saved_goflags() -> Option<String> {
    if std::env::var_os("GOFLAGS").is_some_and(|flags| !flags.is_empty()) {
        return None;
    }
    let mut go = Command::new("go");
    go.args(["env", "GOFLAGS"]).env("GOTOOLCHAIN", "local").stdin(Stdio::null());
    Some(String::from_utf8_lossy(&go.output().ok()?.stdout).trim().to_owned())
}

#[derive(Default)]
struct GoParser {
    finished: Vec<GoPackage>,
    /// By import path under `-json`, where packages interleave. In text, the one key is empty.
    running: BTreeMap<String, GoPackage>,
    compiler_errors: Option<String>,
    /// An error lies outside the tests: the project itself does not build.
    is_source_broken: bool,
    /// A package passed without naming a test, so `-v` was not applied.
    is_missing_verbose: bool,
}

#[derive(Default)]
struct GoPackage {
    import_path: String,
    tests: Vec<TestResult>,
    /// The results in `-json` output events. Before Go 1.20, a result that follows unterminated
    /// output gets no event of its own.
    printed_results: Vec<TestResult>,
    /// What each started test without a result has logged.
    logs: HashMap<String, Option<String>>,
    /// The test that the next output belongs to.
    active_test: Option<String>,
    /// The test binary panicked, exited early, or failed outside any test.
    has_crashed: bool,
}

/// One line of `go test -json`. Its `Output` fields add up to the text of `-v`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GoTestEvent {
    action: String,
    #[serde(default)]
    package: String,
    test: Option<String>,
    output: Option<String>,
}

impl OutputParser for GoParser {
    fn parse_line(&mut self, line: &str) {
        let event = line.starts_with('{').then(|| serde_json::from_str::<GoTestEvent>(line).ok());
        match event.flatten() {
            Some(event) => self.parse_event(event),
            None => self.parse_text("", line),
        }
    }

    fn finish(self: Box<Self>, sources: &SourceLocator) -> Option<ParsedTestResults> {
        // Other programs also print `--- FAIL:`, so only a started test indicates truncation.
        let is_truncated = self.running.values().any(|package| package.active_test.is_some());
        if self.finished.is_empty() && !is_truncated {
            return None;
        }

        let test_files: Vec<&str> =
            sources.paths().filter(|path| path.ends_with("_test.go")).collect();
        let mut results = ParsedTestResults::default();
        for GoPackage { import_path, mut tests, has_crashed, .. } in self.finished {
            let files = find_package_test_files(&import_path, &test_files, sources);
            // `-json` reports a subtest before its parent.
            move_parents_first(&mut tests);
            skip_empty_parents(&mut tests);
            fail_subtests_of_failed_parents(&mut tests);
            results.counts += TestCounts::from_tests(&tests);

            for test in tests.iter_mut().filter(|test| test.outcome == TestOutcome::Pass) {
                test.outcome = if has_crashed { TestOutcome::NotRun } else { TestOutcome::Pass };
            }
            results
                .tests
                .extend(tests.into_iter().map(|test| assign_test_file(test, &files, sources)));
        }

        results.problems.extend(is_truncated.then(|| "go test ended before its result".to_owned()));
        (!self.is_missing_verbose || results.counts.failed > 0).then_some(results)
    }
}

impl GoParser {
    fn parse_event(&mut self, GoTestEvent { action, package: key, test, output }: GoTestEvent) {
        let outcome = parse_outcome(&action.to_uppercase());
        match (test, outcome) {
            (Some(name), Some(outcome)) => self.get_package(&key).add_result(name, outcome),
            (Some(name), None) if action == "run" => self.get_package(&key).start_test(&name),
            (Some(name), None) => {
                let line = output.as_deref().unwrap_or_default();
                let package = self.get_package(&key);
                package.active_test = Some(name);
                match parse_result(line) {
                    Some(result) => package.printed_results.push(result),
                    None => package.record_output(line),
                }
            }
            (None, None) => self.parse_text(&key, output.as_deref().unwrap_or_default().trim_end()),
            // Usually the package's summary line has ended it already.
            (None, Some(outcome)) if self.running.contains_key(&key) => {
                self.end_package(&key, outcome == TestOutcome::Fail, &key);
            }
            (None, Some(_)) => {}
        }
    }

    /// Each marker can follow output that has no final newline.
    fn parse_text(&mut self, key: &str, line: &str) {
        let started_name = line.split_once("=== RUN   ").map(|(_, name)| name);
        let resumed_name =
            line.strip_prefix("=== ").and_then(|rest| rest.split_whitespace().nth(1));

        if let Some(name) = started_name {
            self.get_package(key).start_test(name);
        } else if let Some(name) = resumed_name {
            let package = self.get_package(key);
            if package.logs.contains_key(name) {
                package.active_test = Some(name.to_owned());
            }
        } else if let Some(TestResult { id, outcome, .. }) = parse_result(line) {
            self.get_package(key).add_result(id.name, outcome);
        } else if let Some((status @ ("ok  " | "FAIL" | "?   "), rest)) = line.split_once('\t') {
            let has_tests = self.running.get(key).is_some_and(|package| {
                !package.tests.is_empty() || !package.printed_results.is_empty()
            });
            self.is_missing_verbose |=
                status == "ok  " && !has_tests && !rest.contains("[no tests to run]");
            self.end_package(key, status == "FAIL", rest);
        } else if let Some((file, _)) =
            line.split_once(".go:").filter(|(file, _)| !file.contains([' ', '\t']))
        {
            self.is_source_broken |= !file.ends_with("_test");
            append_message_line(&mut self.compiler_errors, line);
        } else if let Some(package) = self.running.get_mut(key) {
            package.record_output(line);
        }
    }

    fn get_package(&mut self, key: &str) -> &mut GoPackage {
        self.running.entry(key.to_owned()).or_default()
    }

    /// `summary` starts with the package's import path.
    fn end_package(&mut self, key: &str, has_failed: bool, summary: &str) {
        let mut package = self.running.remove(key).unwrap_or_default();
        package.import_path = summary.split_whitespace().next().unwrap_or_default().to_owned();
        for TestResult { id, outcome, .. } in std::mem::take(&mut package.printed_results) {
            if package.logs.contains_key(&id.name) {
                package.add_result(id.name, outcome);
            }
        }
        // A benchmark under `-json` starts without ever getting a result.
        package.logs.retain(|name, _| !name.starts_with("Benchmark"));
        package.has_crashed = has_failed && package.has_crashed || !package.logs.is_empty();

        let has_failed_test = package.tests.iter().any(|test| test.outcome == TestOutcome::Fail);
        if (has_failed || package.has_crashed) && !has_failed_test {
            package.has_crashed = true;
            match package.active_test.take().filter(|name| package.logs.contains_key(name)) {
                Some(name) => package.add_result(name, TestOutcome::Fail),
                // It did not build, or it failed outside any test.
                None => package.tests.push(TestResult {
                    is_load_failure: summary.ends_with(" failed]") && !self.is_source_broken,
                    message: self.compiler_errors.clone(),
                    ..TestResult::new(None, &package.import_path, TestOutcome::Fail)
                }),
            }
        }
        self.finished.push(package);
    }
}

impl GoPackage {
    fn start_test(&mut self, name: &str) {
        self.logs.insert(name.to_owned(), None);
        self.active_test = Some(name.to_owned());
    }

    fn add_result(&mut self, name: String, outcome: TestOutcome) {
        let message = self.logs.remove(&name).flatten().filter(|_| outcome == TestOutcome::Fail);
        self.tests.push(TestResult { message, ..TestResult::new(None, name, outcome) });
    }

    fn record_output(&mut self, line: &str) {
        let is_panic = line.starts_with("panic: ") || line.starts_with("fatal error: ");
        self.has_crashed |= is_panic;

        let log = self.active_test.as_ref().and_then(|name| self.logs.get_mut(name));
        if let Some(log) = log.filter(|_| is_panic || line.starts_with("    ")) {
            append_message_line(log, line);
        }
    }
}

/// Parses `--- PASS: TestAdds (0.00s)` at the end of `line`.
fn parse_result(line: &str) -> Option<TestResult> {
    let (word, rest) = line.rsplit_once("--- ")?.1.split_once(": ")?;
    let (name, duration) = rest.trim_end().rsplit_once(" (")?;
    let outcome = parse_outcome(word).filter(|_| duration.ends_with("s)"))?;
    Some(TestResult::new(None, name, outcome))
}

fn parse_outcome(word: &str) -> Option<TestOutcome> {
    match word {
        "PASS" => Some(TestOutcome::Pass),
        "FAIL" => Some(TestOutcome::Fail),
        "SKIP" => Some(TestOutcome::Skip),
        _ => None,
    }
}

/// Orders `tests` so that each directly precedes its subtests. Siblings keep their order.
fn move_parents_first(tests: &mut [TestResult]) {
    let mut positions: HashMap<String, usize> = HashMap::new();
    for (index, test) in tests.iter().enumerate() {
        positions.entry(test.id.name.clone()).or_insert(index);
    }
    tests.sort_by_cached_key(|test| {
        let name = &test.id.name;
        let ends = name.match_indices('/').map(|(index, _)| index).chain([name.len()]);
        ends.filter_map(|end| positions.get(&name[..end]).copied()).collect::<Vec<usize>>()
    });
}

/// A parent that fails although none of its subtests did, as in a cleanup, fails them too.
fn fail_subtests_of_failed_parents(tests: &mut [TestResult]) {
    for index in (0..tests.len()).rev() {
        let Some((parent, following)) = tests[index..].split_first_mut() else { continue };
        let prefix = format!("{}/", parent.id.name);
        let count = following.iter().take_while(|test| test.id.name.starts_with(&prefix)).count();
        let subtests = &mut following[..count];
        if parent.outcome == TestOutcome::Fail && TestCounts::from_tests(&*subtests).failed == 0 {
            subtests.iter_mut().for_each(|subtest| subtest.fail_with_group(parent));
        }
    }
}

/// Marks a parent as skipped if all its subtests were, although Go reports it as passed. Each
/// parent in `tests` must directly precede its subtests.
fn skip_empty_parents(tests: &mut [TestResult]) {
    for index in (0..tests.len()).rev() {
        let prefix = format!("{}/", tests[index].id.name);
        let mut subtests = tests[index + 1..]
            .iter()
            .take_while(|test| test.id.name.starts_with(&prefix))
            .peekable();
        let is_empty =
            subtests.peek().is_some() && subtests.all(|test| test.outcome == TestOutcome::Skip);
        if is_empty && tests[index].outcome == TestOutcome::Pass {
            tests[index].outcome = TestOutcome::Skip;
        }
    }
}

/// Returns the `test_files` in the directory of `package`: the deepest directory that matches its
/// import path, relative to a `go.mod`.
fn find_package_test_files<'a>(
    package: &str,
    test_files: &[&'a str],
    sources: &SourceLocator,
) -> Vec<&'a str> {
    let directories = test_files.iter().map(|file| paths::parent(file));
    let directory = directories
        .filter(|directory| is_package_directory(directory, package, sources))
        .max_by_key(|directory| directory.len());
    test_files.iter().copied().filter(|file| Some(paths::parent(file)) == directory).collect()
}

/// Returns whether a `go.mod` above `directory` gives it the import path `package`.
fn is_package_directory(directory: &str, package: &str, sources: &SourceLocator) -> bool {
    sources.find_by_suffix("go.mod").into_iter().any(|module| {
        let Some(relative_path) = directory.strip_prefix(paths::parent(module)) else {
            return false;
        };
        let name = package.strip_suffix(relative_path.trim_start_matches('/'));
        name.is_some_and(|name| {
            sources.file_contains(module, &format!("module {}", name.trim_end_matches('/')))
        })
    })
}
fn assign_test_file(mut test: TestResult, files: &[&str], sources: &SourceLocator) -> TestResult {
    let declaration = format!("func {}(", test.id.name.split('/').next().unwrap_or_default());
    let file = match test.is_load_failure {
        true => files.first().map(|file| paths::parent(file)),
        false => files.iter().copied().find(|file| sources.file_contains(file, &declaration)),
    };
    test.id.file = file.map(str::to_owned);
    test
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{
        describe_tests, format_parsed_counts, parse_runner_output,
    };

    #[test]
    fn tests_are_found_in_their_packages() {
        let files = [
            ("api/go.mod", "module example.com/shop\n"),
            ("api/cart/cart_test.go", "func TestAdds(t) {} func TestLater(t) {}"),
            ("api/shop_test.go", "func TestAdds(t) {}"),
        ];
        let output = "=== RUN   TestAdds
    cart_test.go:7: got 1
--- FAIL: TestAdds (0.00s)
--- PASS: TestLater (0.00s)
    --- SKIP: TestLater/one (0.00s)
FAIL\texample.com/shop/cart\t0.01s
--- PASS: TestAdds (0.00s)
ok  \texample.com/shop\t(cached)";

        assert_eq!(
            describe_tests(&parse_runner_output(&RUNNER, &files, output).unwrap()),
            [
                "api/cart/cart_test.go TestAdds fails: cart_test.go:7: got 1",
                "api/cart/cart_test.go TestLater is skipped",
                "api/cart/cart_test.go TestLater/one is skipped",
                "api/shop_test.go TestAdds passes",
            ]
        );
    }

    #[test]
    fn empty_run_is_distinguished_from_non_verbose_run() {
        let empty_run = "?   \tshop\t[no test files]\nok  \tshop/cart\t0.1s [no tests to run]";
        assert_eq!(format_parsed_counts(&RUNNER, empty_run).unwrap(), "no test ran");
        assert_eq!(format_parsed_counts(&RUNNER, "ok  \tshop/cart\t0.1s"), None);
        assert_eq!(
            format_parsed_counts(&RUNNER, "FAIL\tshop/cart [build failed]").unwrap(),
            "1 failed"
        );
    }

    #[test]
    fn result_is_read_after_unterminated_output() {
        let output = "setup=== RUN   TestAdds\ntotal 1--- PASS: TestAdds (0.00s)\nok  \tshop\t0.1s";
        assert_eq!(
            describe_tests(&parse_runner_output(&RUNNER, &[], output).unwrap()),
            ["? TestAdds passes"]
        );
    }

    #[test]
    fn json_events_of_interleaved_packages_are_read() {
        let output = r#"{"Action":"run","Package":"a","Test":"TestAdds"}
{"Action":"run","Package":"b","Test":"TestAdds"}
{"Action":"run","Package":"b","Test":"TestAdds/one"}
{"Action":"output","Package":"a","Test":"TestAdds","Output":"    a_test.go:7: got 1\n"}
{"Action":"output","Package":"a","Test":"TestAdds","Output":"--- FAIL: TestAdds (0.00s)\n"}
{"Action":"fail","Package":"a","Test":"TestAdds"}
{"Action":"skip","Package":"b","Test":"TestAdds/one"}
{"Action":"pass","Package":"b","Test":"TestAdds"}
{"Action":"output","Package":"a","Output":"FAIL\ta\t0.01s\n"}
{"Action":"fail","Package":"a"}
{"Action":"pass","Package":"b"}"#;

        assert_eq!(
            describe_tests(&parse_runner_output(&RUNNER, &[], output).unwrap()),
            [
                "? TestAdds fails: a_test.go:7: got 1",
                "? TestAdds is skipped",
                "? TestAdds/one is skipped"
            ]
        );
    }

    #[test]
    fn package_that_crashes_has_no_pass() {
        let passed = "=== RUN   TestAdds\n--- PASS: TestAdds (0.00s)";
        for ending in [
            "=== RUN   TestPays\n--- FAIL: TestPays (0.00s)\npanic: nil map\nFAIL\tshop\t0.1s",
            "=== RUN   TestPays\nok  \tshop\t0.1s",
            "PASS\ngoleak: found a goroutine\nFAIL\tshop\t0.1s",
        ] {
            let results =
                parse_runner_output(&RUNNER, &[], &format!("{passed}\n{ending}")).unwrap();
            assert_eq!((results.tests[0].outcome, results.counts.failed), (TestOutcome::NotRun, 1));
        }
        assert_eq!(
            parse_runner_output(&RUNNER, &[], passed).unwrap().problems,
            ["go test ended before its result"]
        );
    }
}
