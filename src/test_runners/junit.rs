//! A streaming parser for the JUnit XML dialects of common test runners.

use std::collections::HashMap;

use quick_xml::events::{BytesStart, Event};

use super::junit_attempts::merge_attempts;
use super::runner::append_message_line;
use super::sources::SourceLocator;
use super::test_result::{ParsedTestResults, TestOutcome, TestResult};
use crate::util::paths;
use crate::util::words::is_in_word_list;

/// Parses the JUnit report `xml`. The error text completes the sentence "the report X …".
pub fn parse_junit_report(xml: &str, sources: &SourceLocator) -> Result<ParsedTestResults, String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;

    let mut parser = JunitParser::new(sources);
    let mut depth = 0_usize;
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                depth += 1;
                parser.on_start_tag(&tag)?;
            }
            Ok(Event::End(tag)) => {
                depth = depth.saturating_sub(1);
                parser.on_end_tag(tag.local_name().as_ref());
            }
            Ok(Event::Text(text)) => parser.on_text(&text),
            Ok(Event::CData(text)) => parser.on_text(&text),
            Ok(Event::GeneralRef(name)) => parser.on_text(&resolve_entity(&name)),
            Ok(Event::Eof) if depth > 0 => return Err("is cut off".into()),
            Ok(Event::Eof) => return parser.finish(),
            Ok(_) => {}
            Err(error) => return Err(format!("is cut off or is not XML: {error}")),
        }
    }
}

/// Resolves the entity `name`. Custom entities stay unexpanded, which prevents entity bombs.
fn resolve_entity(name: &str) -> String {
    let reference = format!("&{name};");
    quick_xml::escape::unescape(&reference).map_or(reference.clone(), |text| text.into_owned())
}

struct JunitParser<'a, 'tree> {
    sources: &'a SourceLocator<'tree>,
    tests: Vec<TestResult>,
    has_suite: bool,
    suites: Vec<JunitSuite>,
    /// The highest failure count in any suite's attributes.
    declared_failure_count: usize,
    /// The number of flaky and risky records, which those attributes may count as failures.
    excused_count: usize,
    /// A `failure` or `error` element lies outside any test case.
    has_suite_failure: bool,
    current_test: Option<TestResult>,
    /// The text of the open `failure`, where it has no `message`.
    failure_text: Option<String>,
    /// Maps a `classname` to its file and the remaining group name.
    class_cache: HashMap<String, (Option<String>, String)>,
}

/// An open `testsuite` or `testsuites` element.
struct JunitSuite {
    file: Option<String>,
    is_pytest: bool,
    /// Its `tests` attribute.
    declared_count: Option<usize>,
    /// The suite's direct `testcase` children.
    cases: Vec<TestResult>,
}

/// The exceptions that PHPUnit 9 reports a risky test with, as an error that fails no run.
const PHPUNIT_RISKY_TYPES: &str = "RiskyTestError OutputError UnintentionallyCoveredCodeError \
    CoveredCodeNotExecutedException MissingCoversAnnotationException";

impl<'a, 'tree> JunitParser<'a, 'tree> {
    fn new(sources: &'a SourceLocator<'tree>) -> Self {
        Self {
            sources,
            tests: Vec::new(),
            has_suite: false,
            suites: Vec::new(),
            declared_failure_count: 0,
            excused_count: 0,
            has_suite_failure: false,
            current_test: None,
            failure_text: None,
            class_cache: HashMap::new(),
        }
    }

    fn on_start_tag(&mut self, tag: &BytesStart) -> Result<(), String> {
        match (tag.local_name().as_ref(), &mut self.current_test) {
            ("testsuites" | "testsuite", _) => {
                let parse_count =
                    |name| get_attribute(tag, name).and_then(|text| text.parse().ok());
                let failures = parse_count("failures").max(parse_count("errors")).unwrap_or(0);
                self.declared_failure_count = self.declared_failure_count.max(failures);
                self.flush_cases();
                self.suites.push(JunitSuite {
                    file: get_attribute(tag, "file").or_else(|| get_attribute(tag, "filepath")),
                    is_pytest: get_attribute(tag, "name").as_deref() == Some("pytest"),
                    declared_count: parse_count("tests"),
                    cases: Vec::new(),
                });
                self.has_suite = true;
            }
            _ if !self.has_suite => return Err("is XML, but not JUnit's".into()),
            ("testcase", _) => self.current_test = Some(self.parse_test_case(tag)),
            ("error", Some(case)) if is_risky(tag) && case.outcome != TestOutcome::Fail => {
                case.outcome = TestOutcome::Skip;
                self.excused_count += 1;
            }
            ("failure" | "error", Some(case)) => {
                case.outcome = TestOutcome::Fail;
                for line in get_attribute(tag, "message").iter().flat_map(|message| message.lines())
                {
                    append_message_line(&mut case.message, line);
                }
                self.failure_text = case.message.is_none().then(String::new);
            }
            ("failure" | "error", None) => self.has_suite_failure = true,
            ("skipped", Some(case)) if case.outcome == TestOutcome::Pass => {
                case.outcome = TestOutcome::Skip;
            }
            ("flakyFailure" | "flakyError", Some(case)) => {
                case.is_flaky = true;
                self.excused_count += 1;
            }
            _ => {}
        }
        Ok(())
    }

    /// Moves the cases of the innermost open suite to `tests`, which keeps the document's order.
    fn flush_cases(&mut self) {
        let Some(suite) = self.suites.last_mut() else { return };
        let mut cases = std::mem::take(&mut suite.cases);
        fail_members_of_failed_classes(&mut cases);
        self.tests.extend(merge_attempts(cases, suite.declared_count, suite.is_pytest));
    }

    fn parse_test_case(&mut self, tag: &BytesStart) -> TestResult {
        let class = get_attribute(tag, "classname").unwrap_or_default();
        let (class_file, group) = match self.class_cache.get(&class) {
            Some(cached) => cached.clone(),
            None => {
                let file_and_group = split_class_name(&class, self.sources);
                self.class_cache.entry(class).or_insert(file_and_group).clone()
            }
        };
        let get_suite_file = || self.suites.iter().rev().find_map(|suite| suite.file.clone());
        let declared_file = get_attribute(tag, "file").or_else(get_suite_file);
        let file = declared_file.map(|file| self.sources.locate(&file)).or(class_file);

        let case_name = get_attribute(tag, "name").unwrap_or_default();
        let name =
            if case_name.starts_with(&group) { case_name } else { format!("{group}.{case_name}") };
        let outcome = match get_attribute(tag, "status").as_deref() {
            Some("notrun" | "disabled" | "skipped") => TestOutcome::Skip,
            Some("fail" | "failed") => TestOutcome::Fail,
            _ => TestOutcome::Pass,
        };
        let line = get_attribute(tag, "line").and_then(|line| line.parse().ok());
        TestResult { line, ..TestResult::new(file, name, outcome) }
    }

    fn on_text(&mut self, text: &str) {
        const MAX_FAILURE_TEXT_BYTES: usize = 2000;
        if let Some(failure) =
            self.failure_text.as_mut().filter(|failure| failure.len() < MAX_FAILURE_TEXT_BYTES)
        {
            failure.push_str(text);
        }
    }

    fn on_end_tag(&mut self, name: &str) {
        match name {
            "testsuites" | "testsuite" => {
                self.flush_cases();
                self.suites.pop();
            }
            "testcase" => {
                let mut case = self.current_test.take();
                if let Some(case) = &mut case {
                    case.is_flaky &= case.outcome == TestOutcome::Pass;
                }
                let cases =
                    self.suites.last_mut().map_or(&mut self.tests, |suite| &mut suite.cases);
                cases.extend(case);
            }
            "failure" | "error" => {
                if let Some((case, text)) = self.current_test.as_mut().zip(self.failure_text.take())
                {
                    text.lines().for_each(|line| append_message_line(&mut case.message, line));
                }
            }
            _ => {}
        }
    }

    fn finish(self) -> Result<ParsedTestResults, String> {
        if !self.has_suite {
            return Err("is not XML".into());
        }

        // A suite's setup failure may appear only in its attributes.
        let mut results = ParsedTestResults::from_tests(self.tests);
        if results.counts.failed == 0 {
            results.counts.failed = self.declared_failure_count.saturating_sub(self.excused_count);
        }
        if self.has_suite_failure {
            results.counts.failed += 1;
        }
        Ok(results)
    }
}

fn is_risky(tag: &BytesStart) -> bool {
    let exception = get_attribute(tag, "type").unwrap_or_default();
    let name = exception.strip_prefix("PHPUnit\\Framework\\");
    name.is_some_and(|name| is_in_word_list(name, PHPUNIT_RISKY_TYPES))
}

/// Fails the tests of a class whose hook failed. Gradle and Surefire report a hook as a case.
fn fail_members_of_failed_classes(cases: &mut [TestResult]) {
    const HOOK_NAMES: [&str; 4] = ["", "classMethod", "executionError", "initializationError"];

    let mut hooks = Vec::new();
    for case in cases.iter().filter(|case| case.outcome == TestOutcome::Fail) {
        let method = case.id.name.rsplit('.').next().unwrap_or_default();
        let class_file = case.id.file.as_deref().map(paths::file_name).unwrap_or_default();
        if class_file.split_once('.').is_some_and(|(class, _)| class == method) {
            hooks.push((String::new(), case.clone()));
        } else if HOOK_NAMES.contains(&method) {
            hooks.push((case.id.name.trim_end_matches(method).to_owned(), case.clone()));
        }
    }
    for (class, hook) in hooks {
        let is_member = |case: &&mut TestResult| {
            case.id.file == hook.id.file && case.id.name.starts_with(&class)
        };
        cases.iter_mut().filter(is_member).for_each(|case| case.fail_with_group(&hook));
    }
}

/// Splits `class` into a file and a group. It is a path, a dotted name, or only a group.
fn split_class_name(class: &str, sources: &SourceLocator) -> (Option<String>, String) {
    if paths::is_source_code(class) {
        return (Some(sources.locate(class)), String::new());
    }
    match sources.resolve_module(class) {
        Some((file, group)) => (Some(file.to_owned()), group.to_owned()),
        None => (sources.find_dotnet_class(class).map(str::to_owned), class.to_owned()),
    }
}

fn get_attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let raw = tag.try_get_attribute(name).ok()??.value;
    Some(quick_xml::escape::unescape(&raw).map_or_else(|_| raw.to_string(), Into::into))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{describe_tests, with_sources};

    fn parse_report(xml: &str) -> Result<ParsedTestResults, String> {
        let files = [("tests/test_cart.py", ""), ("src/test/java/shop/CartTest.java", "")];
        with_sources(&files, |sources| parse_junit_report(xml, sources))
    }

    #[test]
    fn dialects_yield_files_names_outcomes_and_messages() {
        let results = parse_report(
            r#"<?xml version="1.0"?><testsuites><testsuite name="a">
            <testcase classname="tests.test_cart.TestCart" name="test_adds"/>
            <testcase classname="shop.CartTest" name="merges"><failure message="1 &lt; 2"/></testcase>
            <testcase classname="cart.test.ts" name="badge"><error>a &amp; <![CDATA[<b>]]></error>
            </testcase><testcase classname="Cart" name="later"><skipped/></testcase>
            <testsuite file="spec/cart.rb"><testcase name="nested"/></testsuite>
            </testsuite></testsuites>"#,
        );

        assert_eq!(
            describe_tests(&results.unwrap()),
            [
                "tests/test_cart.py TestCart.test_adds passes",
                "src/test/java/shop/CartTest.java merges fails: 1 < 2",
                "cart.test.ts badge fails: a & <b>",
                "? Cart.later is skipped",
                "spec/cart.rb nested passes",
            ]
        );
    }

    #[test]
    fn truncated_or_invalid_report_is_an_error() {
        for (xml, expected_error) in [
            (r#"<testsuite><testcase name="a"/>"#, "is cut off"),
            (r#"<testsuite><testcase name="a"/><testc"#, "is cut off"),
            ("", "is not XML"),
            (r#"{"passed": 3}"#, "is not XML"),
            ("<html><testcase/></html>", "not JUnit's"),
        ] {
            assert!(parse_report(xml).unwrap_err().contains(expected_error), "{xml}");
        }
    }

    #[test]
    fn a_failure_outside_any_case_counts() {
        let results =
            parse_report(r#"<testsuite errors="1"><testcase name="a"/></testsuite>"#).unwrap();
        assert_eq!(results.counts.to_string(), "1 failed, 1 passed");
    }

    #[test]
    fn flaky_and_risky_tests_are_not_failures() {
        let surefire =
            r#"<testsuite failures="1"><testcase name="a"><flakyFailure/></testcase></testsuite>"#;
        let phpunit = r#"<testsuite errors="1"><testcase name="a"/>
            <testcase name="b"><error type="PHPUnit\Framework\RiskyTestError"/></testcase></testsuite>"#;

        assert_eq!(parse_report(surefire).unwrap().counts.to_string(), "1 passed");
        assert_eq!(parse_report(phpunit).unwrap().counts.to_string(), "1 passed, 1 skipped");
    }

    #[test]
    fn failed_class_hook_fails_only_the_tests_of_its_class() {
        let xml = r#"<testsuite><testcase classname="shop.CartTest" name="adds"/>
            <testcase classname="shop.CartTest" name="executionError"><failure/></testcase>
            <testcase classname="shop.TaxTest" name="rounds"/></testsuite>"#;

        assert_eq!(parse_report(xml).unwrap().counts.to_string(), "2 failed, 1 passed");
    }

    #[test]
    fn dotnet_class_is_found_in_its_test_project() {
        let xml =
            r#"<testsuite><testcase classname="Shop.Tests.CartTests" name="Adds"/></testsuite>"#;
        let files = [("Shop.Tests/CartTests.cs", ""), ("Admin.Tests/CartTests.cs", "")];

        let results = with_sources(&files, |sources| parse_junit_report(xml, sources)).unwrap();

        assert_eq!(
            describe_tests(&results),
            ["Shop.Tests/CartTests.cs Shop.Tests.CartTests.Adds passes"]
        );
        assert!(
            paths::is_test_file("Shop.Tests/Helpers.cs") && !paths::is_test_file("Shop/Cart.cs")
        );
    }
}
