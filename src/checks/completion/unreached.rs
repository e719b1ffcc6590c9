//! Lists the declared tests that a failed run did not report. Most runners do not name the tests
//! that they never started.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::declarations::{build_qualified_name, is_javascript};
use crate::fs::{SizeLimit, read_text_or_none};
use crate::git::manifest::TreeManifest;
use crate::syntax::line_scanner::{may_contain_tests, scan_test_declarations, scan_tests};
use crate::test_runners::runner::TestFilter;
use crate::test_runners::test_result::{
    ParsedTestResults, ReportCompleteness, TestDeclaration, TestId, TestOutcome, TestResult,
};
use crate::util::paths;

/// Adds a `NotRun` result for each test in `manifest` that the run may have stopped before.
pub fn add_unreached_tests(
    results: &mut ParsedTestResults,
    root: &Path,
    manifest: &TreeManifest,
    test_filter: Option<&TestFilter>,
) {
    // The passes of a crashed Go package are counted, and listed as `NotRun`.
    let is_named_pass =
        |test: &TestResult| matches!(test.outcome, TestOutcome::Pass | TestOutcome::NotRun);
    let has_only_counts = results.counts.passed > 0 && !results.tests.iter().any(is_named_pass);
    if results.completeness == ReportCompleteness::Complete || has_only_counts {
        return;
    }

    let mut reported: HashMap<Option<&str>, Vec<&TestId>> = HashMap::new();
    for test in &results.tests {
        reported.entry(test.id.file.as_deref()).or_default().push(&test.id);
    }
    let languages: HashSet<&str> = reported.keys().flatten().copied().map(get_language).collect();
    let unloaded: Vec<&TestResult> =
        results.tests.iter().filter(|test| test.is_load_failure).collect();
    let without_file = reported.get(&None).map_or(&[][..], Vec::as_slice);
    let includes_all_languages =
        results.completeness == ReportCompleteness::MayOmitRunners || languages.is_empty();

    let is_candidate = |path: &&str| {
        may_contain_tests(path)
            && (includes_all_languages || languages.contains(get_language(path)))
            && !paths::is_vendored_or_generated(path)
            && test_filter
                .is_none_or(|test_filter| test_filter.files.iter().any(|file| file == path))
            && !unloaded.iter().any(|test| test.blocks_file(path))
    };
    let mut unreached = Vec::new();
    let mut aborted = HashSet::new();
    for path in manifest.paths().filter(is_candidate) {
        let Some(source) = read_text_or_none(&root.join(path), SizeLimit::SOURCE) else { continue };
        let in_file = reported.get(&Some(path)).map_or(&[][..], Vec::as_slice);
        unreached.extend(find_unreported_tests(path, &source, in_file, without_file));
        aborted.extend(find_aborted_tests(path, &source, in_file));
    }

    for test in results.tests.iter_mut().filter(|test| test.outcome == TestOutcome::Skip) {
        if aborted.contains(&test.id) {
            *test = TestResult::unreached(test.id.clone());
        }
    }
    results.tests.extend(unreached);
}

fn get_language(path: &str) -> &str {
    match paths::extension(path) {
        _ if is_javascript(path) => "js",
        "kt" => "java",
        extension => extension,
    }
}

/// Gradle and Surefire report the tests after a fail-fast stop as skipped. Returns the ids in
/// `reported` that the source has no skip marker for.
fn find_aborted_tests(path: &str, source: &str, reported: &[&TestId]) -> Vec<TestId> {
    if get_language(path) != "java" || source.contains("assum") {
        return Vec::new();
    }
    let markers = scan_tests(path, source).skipped;
    let has_marker = |id: &TestId| markers.iter().any(|name| id.name.contains(name));
    reported.iter().copied().filter(|id| !has_marker(id)).cloned().collect()
}

fn find_unreported_tests(
    path: &str,
    source: &str,
    in_file: &[&TestId],
    without_file: &[&TestId],
) -> Vec<TestResult> {
    let declarations = scan_test_declarations(path, source);
    let is_reported = |id: &&&TestId| {
        declarations.iter().any(|declaration| id.is_declared_as(&declaration.title))
    };
    // A display name or a computed title matches no declaration, and can stand for any of them.
    let renamed: HashSet<&str> = in_file
        .iter()
        .filter(|id| !is_reported(id))
        .map(|id| get_test_function_name(&id.name))
        .collect();

    let lines: Vec<&str> = source.lines().collect();
    let mut occurrences: HashMap<&str, usize> = HashMap::new();
    let mut unreported = Vec::new();
    for TestDeclaration { title, line } in &declarations {
        let matching = in_file.iter().chain(without_file).filter(|id| id.is_declared_as(title));
        let names: HashSet<&str> = matching.map(|id| get_test_function_name(&id.name)).collect();
        let name = build_qualified_name(path, &lines, line - 1, title);

        // Several groups can declare one title. Without an exact name, they run in source order.
        let occurrence = occurrences.entry(title).or_default();
        *occurrence += 1;
        if *occurrence > names.len() && !names.contains(name.as_str()) {
            let mut test = TestResult::unreached(TestId { file: Some(path.to_owned()), name });
            if paths::extension(path) == "go" {
                test.declared_titles = list_possible_subtests(&lines[line - 1..]);
            }
            unreported.push(test);
        }
    }

    let has_display_names = ["DisplayName", "description ="].iter().any(|key| source.contains(key));
    if has_display_names && renamed.len() >= unreported.len() { Vec::new() } else { unreported }
}

/// Returns the string literals of the Go function that `lines` start with, spelled as subtests.
fn list_possible_subtests(lines: &[&str]) -> Vec<String> {
    let body = lines.iter().skip(1).take_while(|line| !line.starts_with("func "));
    let literals =
        lines.first().into_iter().chain(body).flat_map(|line| line.split('"').skip(1).step_by(2));
    literals.map(|literal| literal.replace(' ', "_")).collect()
}

/// Returns a test's name without its parameters and subtests. A title with spaces is kept whole.
fn get_test_function_name(name: &str) -> &str {
    let function = name.split(['[', '/', '(']).next().unwrap_or_default();
    if function.is_empty() || function.contains(' ') { name } else { function }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_names(path: &str, source: &str, reported: &[&str]) -> Vec<String> {
        let create_id = |name: &&str| TestId { file: Some(path.into()), name: (*name).into() };
        let ids: Vec<TestId> = reported.iter().map(create_id).collect();
        let unreported = find_unreported_tests(path, source, &Vec::from_iter(&ids), &[]);
        unreported.into_iter().map(|test| test.id.name).collect()
    }

    #[test]
    fn parameters_do_not_stand_for_a_same_named_test_in_another_class() {
        let source = "class A:\n    def test_adds(self): 1\nclass B:\n    def test_adds(self): 1\n";
        let reported = ["A::test_adds[1]", "A::test_adds[2]"];

        assert_eq!(find_names("test_cart.py", source, &reported), ["B::test_adds"]);
    }

    #[test]
    fn display_name_stands_for_its_method() {
        let source =
            "@Test\n@DisplayName(\"Adds tax\")\nvoid addsTax() {}\n@Test\nvoid pays() {}\n";

        assert_eq!(find_names("CartTest.java", source, &["Adds tax", "pays()"]), [""; 0]);
        assert_eq!(find_names("CartTest.java", source, &["Adds tax"]).len(), 2);
    }

    #[test]
    fn unreached_go_test_stands_for_its_subtests() {
        let source =
            "func TestCart(t *testing.T) {\n\tt.Run(\"F1 adds\", nil)\n}\nfunc TestTax(t) {}\n";

        let unreported = find_unreported_tests("cart_test.go", source, &[], &[]);

        assert_eq!(
            [unreported[0].matches("F1_adds"), unreported[1].matches("F1_adds")],
            [true, false]
        );
    }
}
