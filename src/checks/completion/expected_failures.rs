//! Finds `test.failing`, `test.fails` and `expectFailure` in the sources. bun, jest before version
//! 30 and JUnit reporters show such a test as an ordinary pass.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::declarations::{build_qualified_name, is_javascript};
use crate::fs::{SizeLimit, read_text_or_none};
use crate::test_runners::test_result::{ParsedTestResults, TestOutcome};

/// A modifier, any `.each(…)` and the quoted title; or the title and Node's `expectFailure` option.
static DECLARATION_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let callee = r"(?m)^[ \t]*(?:it|test)[.[:word:]]*";
    let modifier = r"\.(?:failing|fails|expectFailure)";
    let table = r"(?:\.(?:each|for)(?s:[(`].*?[)`])|[.[:word:]]*)";
    let title = r#"\(\s*(?:'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|`([^`]*)`)"#;
    let option = r#"\s*,\s*\{[^{}]*expectFailure:\s*(?:true|['"`/{])"#;
    Regex::new(&format!("{callee}(?:{modifier}{table}{title}|{title}{option})")).ok()
});

struct ExpectedFailure {
    title: String,
    qualified_name: String,
}

/// Changes the outcome of each passing test that is declared as an expected failure to `Skip`.
pub fn skip_expected_failures(results: &mut ParsedTestResults, root: &Path) {
    let mut indices_by_file: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, test) in results.tests.iter().enumerate() {
        if let Some(file) = test.id.file.as_ref().filter(|file| is_javascript(file)) {
            indices_by_file.entry(file.clone()).or_default().push(index);
        }
    }

    for (file, indices) in indices_by_file {
        let source = read_text_or_none(&root.join(&file), SizeLimit::SOURCE).unwrap_or_default();
        for ExpectedFailure { title, qualified_name } in find_expected_failures(&file, &source) {
            // Another group can have an ordinary test with the same title.
            let has_exact_match =
                indices.iter().any(|&index| results.tests[index].id.name == qualified_name);

            for &index in &indices {
                let test = &mut results.tests[index];
                let is_match = match has_exact_match {
                    true => test.id.name == qualified_name,
                    false => test.id.is_declared_as(&title),
                };
                if is_match && test.outcome == TestOutcome::Pass {
                    test.outcome = TestOutcome::Skip;
                    results.counts.passed = results.counts.passed.saturating_sub(1);
                    results.counts.skipped = results.counts.skipped.saturating_add(1);
                }
            }
        }
    }
}

fn find_expected_failures(path: &str, source: &str) -> Vec<ExpectedFailure> {
    if !source.contains(".fail") && !source.contains("expectFailure") {
        return Vec::new();
    }

    let lines: Vec<&str> = source.lines().collect();
    let mut failures = Vec::new();
    for captures in DECLARATION_PATTERN.iter().flat_map(|regex| regex.captures_iter(source)) {
        let (_, [title]) = captures.extract();
        let title = title.replace('\\', "");
        let line_index = source[..captures.get_match().start()].matches('\n').count();
        let qualified_name = build_qualified_name(path, &lines, line_index, &title);
        failures.push(ExpectedFailure { title, qualified_name });
    }
    failures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_declaration_is_found() {
        let source = r#"describe('cart', () => {
  test.failing('doesn\'t add', () => {});
  it.concurrent.fails(
    "merges", () => {});
  test.failing.each([[f(1)], [2]])(`pays %i`, () => {});
  // test.failing('removed', () => {});
  test('fails', { expectFailure: false }, () => {});
  test('ships', { expectFailure: true }, () => {});
});"#;

        let failures = find_expected_failures("cart.test.js", source);

        let names: Vec<_> = failures.iter().map(|failure| &failure.qualified_name).collect();
        assert_eq!(names, ["cart doesn't add", "cart merges", "cart pays %i", "cart ships"]);
    }
}
