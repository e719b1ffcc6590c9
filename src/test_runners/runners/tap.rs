//! A line-based parser for the Test Anything Protocol that tolerates interleaved output.

use std::collections::BTreeMap;

use super::node::NODE_RUNNER_NAME;
use crate::test_runners::runner::{
    OutputParser, TestRunner, append_message_line, build_no_variables,
};
use crate::test_runners::sources::SourceLocator;
use crate::test_runners::test_result::{
    ParsedTestResults, ReportCompleteness, TestOutcome, TestResult,
};

/// The TAP integration.
pub const RUNNER: TestRunner = TestRunner {
    // Node prints TAP too, and its tests must not count twice.
    name: NODE_RUNNER_NAME,
    plugin_files: &[],
    variables: build_no_variables,
    create_parser: || Box::<TapParser>::default(),
};

#[derive(Default)]
struct TapParser {
    /// The results with their indentation. Subtests precede their parent.
    tests: Vec<(usize, TestResult)>,
    has_version: bool,
    /// The outermost stream.
    top_level: TapLevel,
    /// The open subtests, by indentation.
    subtest_levels: BTreeMap<usize, TapLevel>,
    problems: Vec<String>,
    is_in_diagnostics: bool,
    /// Whether the last result is a failure in `tests`, to which diagnostics are appended.
    expects_diagnostics: bool,
}

/// The sum of the plans at one indentation, and the number of results there.
#[derive(Default)]
struct TapLevel {
    planned_count: Option<usize>,
    result_count: usize,
}

impl TapLevel {
    fn describe_mismatch(&self) -> Option<String> {
        let planned = self.planned_count.filter(|planned| *planned != self.result_count)?;
        Some(format!("its TAP plans {planned} tests, and has {}", self.result_count))
    }
}

impl OutputParser for TapParser {
    fn parse_line(&mut self, line: &str) {
        let text = line.trim_start();
        let indent = line.len() - text.len();

        if self.is_in_diagnostics && indent > 0
            || text == "---" && indent > 0 && !self.tests.is_empty()
        {
            self.is_in_diagnostics = text != "...";
            self.append_diagnostic(text);
        } else if line.starts_with("TAP version ") {
            self.has_version = true;
        } else if let Some(planned) = parse_plan_line(text) {
            let level = self.get_level(indent);
            level.planned_count = Some(level.planned_count.unwrap_or(0).saturating_add(planned));
        } else if text.get(..9).is_some_and(|start| start.eq_ignore_ascii_case("Bail out!")) {
            self.tests.push((0, TestResult::new(None, text, TestOutcome::Fail)));
            self.problems.push("its TAP bails out".to_owned());
        } else if let Some(test) = parse_result_line(text, self.is_tap()) {
            self.is_in_diagnostics = false;
            self.add_result(indent, test);
        } else if let Some(comment) = text.strip_prefix("# ") {
            self.expects_diagnostics &=
                !comment.starts_with("Subtest") && !comment.starts_with("tests ");
            self.append_diagnostic(comment);
        } else if let Some(test) = self.find_result_after_output(text) {
            self.add_result(0, test);
        }
    }

    fn finish(mut self: Box<Self>, _: &SourceLocator) -> Option<ParsedTestResults> {
        let mut tests: Vec<TestResult> = self.tests.drain(..).map(|(_, test)| test).collect();
        remove_bats_timings(&mut tests);

        let mut results = ParsedTestResults {
            problems: std::mem::take(&mut self.problems),
            ..ParsedTestResults::from_tests(tests)
        };
        results.problems.extend(self.top_level.describe_mismatch());
        match self.top_level.planned_count {
            Some(_) => results.completeness = ReportCompleteness::Complete,
            None if self.has_version => results.problems.push("its TAP is cut off".to_owned()),
            // A stray `ok 1` is not evidence of TAP, but `not ok 1` always counts as a failure.
            None if results.counts.failed == 0 => return None,
            None => {}
        }
        Some(results)
    }
}

impl TapParser {
    fn is_tap(&self) -> bool {
        self.has_version || self.top_level.planned_count.is_some()
    }

    fn get_level(&mut self, indent: usize) -> &mut TapLevel {
        match indent {
            0 => &mut self.top_level,
            _ => self.subtest_levels.entry(indent).or_default(),
        }
    }

    /// Finds the next result by its number, where it follows output that has no final newline.
    fn find_result_after_output(&self, line: &str) -> Option<TestResult> {
        let has_started = self.is_tap() || self.top_level.result_count > 0;
        if !has_started || self.top_level.planned_count == Some(self.top_level.result_count) {
            return None;
        }
        let start = line.find(&format!("ok {} ", self.top_level.result_count + 1))?;
        let start = line[..start].strip_suffix("not ").map_or(start, str::len);
        parse_result_line(&line[start..], true)
            .filter(|_| !line[..start].ends_with(' ') || line[start..].starts_with("not "))
    }

    /// Adds `test`. A parent only prefixes its subtests' names, unless it failed and they did not.
    fn add_result(&mut self, indent: usize, test: TestResult) {
        self.get_level(indent).result_count += 1;
        let closed_levels = self.subtest_levels.split_off(&(indent + 1));
        self.problems.extend(closed_levels.values().filter_map(TapLevel::describe_mismatch));

        let first = self
            .tests
            .iter()
            .rposition(|(test_indent, _)| *test_indent <= indent)
            .map_or(0, |index| index + 1);
        let subtests = &mut self.tests[first..];
        for (test_indent, subtest) in subtests.iter_mut() {
            (*test_indent, subtest.id.name) =
                (indent, format!("{} {}", test.id.name, subtest.id.name));
        }

        let has_failed = |test: &TestResult| test.outcome == TestOutcome::Fail;
        let fails_alone = has_failed(&test) && !subtests.iter().any(|(_, test)| has_failed(test));
        self.expects_diagnostics = fails_alone;
        if fails_alone {
            subtests.iter_mut().for_each(|(_, subtest)| subtest.fail_with_group(&test));
        }
        if subtests.is_empty() || fails_alone {
            self.tests.push((indent, test));
        }
    }

    fn append_diagnostic(&mut self, text: &str) {
        let is_noise = ["---", "...", "duration_ms"].iter().any(|prefix| text.starts_with(prefix));
        if let Some((_, test)) =
            self.tests.last_mut().filter(|_| self.expects_diagnostics && !is_noise)
        {
            append_message_line(&mut test.message, text);
        }
    }
}

/// Parses `1..3` or `1..0 # SKIP reason`.
fn parse_plan_line(line: &str) -> Option<usize> {
    line.strip_prefix("1..")?.split('#').next()?.trim().parse().ok()
}

/// Parses `not ok 2 - merges # TODO later`. The test number is optional if `is_tap`.
fn parse_result_line(line: &str, is_tap: bool) -> Option<TestResult> {
    let (is_ok, rest) = match line.strip_prefix("not ") {
        Some(rest) => (false, rest.strip_prefix("ok")?),
        None => (true, line.strip_prefix("ok")?),
    };
    let rest = rest.strip_prefix(' ').or(rest.is_empty().then_some(""))?;
    let description = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    if description.len() == rest.len() && !is_tap {
        return None;
    }

    // node-tap appends the duration as a comment.
    let description = description.rsplit_once(" # time=").map_or(description, |(before, _)| before);
    let mut comments = description.match_indices(" #").map(|(index, _)| index);
    let directive = comments.find(|&index| is_directive(&description[index + 2..], is_ok));
    let name = description[..directive.unwrap_or(description.len())].trim_start_matches([' ', '-']);
    let outcome = match (directive, is_ok) {
        (Some(_), _) => TestOutcome::Skip,
        (None, true) => TestOutcome::Pass,
        (None, false) => TestOutcome::Fail,
    };
    let fallback_name = rest.split(" # time=").next().unwrap_or(rest);
    Some(TestResult::new(
        None,
        if name.is_empty() { fallback_name } else { name }.replace("\\#", "#"),
        outcome,
    ))
}

/// Returns whether the `comment` after a `#` starts with SKIP or TODO. A description can contain a
/// selector such as `#skip-link` or `#todo`, which must not excuse a failure.
fn is_directive(comment: &str, is_ok: bool) -> bool {
    // `node --test` uses this directive for a test with `expectFailure`.
    if is_ok && comment.starts_with(" EXPECTED FAILURE") {
        return true;
    }

    let word = comment.split_whitespace().next().unwrap_or_default();
    let lowercase = word.trim_end_matches([':', '.', ',']).to_lowercase();
    let is_keyword = ["skip", "skipped", "skipping", "todo"].contains(&lowercase.as_str());
    let is_spaced = comment.starts_with(' ');

    match is_ok {
        true => {
            is_keyword || is_spaced && ["skip", "todo"].iter().any(|key| lowercase.starts_with(key))
        }
        false => is_keyword && (is_spaced || !word.contains(char::is_lowercase)),
    }
}

/// `bats --timing` appends ` in 5ms` to every name. In only some names it is part of the title.
fn remove_bats_timings(tests: &mut [TestResult]) {
    let get_title_length = |test: &TestResult| {
        let (title, duration) = test.id.name.rsplit_once(" in ")?;
        let number = duration.strip_suffix("ms").or(duration.strip_suffix("sec"))?;
        number.parse::<u64>().ok().map(|_| title.len())
    };
    if tests
        .iter()
        .all(|test| test.outcome == TestOutcome::Skip || get_title_length(test).is_some())
    {
        for test in tests {
            test.id.name.truncate(get_title_length(test).unwrap_or(test.id.name.len()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_runners::runners::test_helpers::{
        describe_tests, format_parsed_counts, parse_runner_output,
    };

    #[test]
    fn subtests_directives_and_diagnostics_are_read() {
        let output = "TAP version 14
# Subtest: cart
    ok 1 - adds \\# twice
    not ok 2 - merges
      ---
      error: 1 is not 2
      ok 9 - inside the diagnostics
      ...
    1..2
not ok 1 - cart
ok 2 - later # SKIP no shop
not ok 3 # TODO
1..3";
        let results = parse_runner_output(&RUNNER, &[], output).unwrap();

        assert_eq!(results.problems, [""; 0]);
        assert_eq!(
            describe_tests(&results),
            [
                "? cart adds # twice passes",
                "? cart merges fails: error: 1 is not 2\nok 9 - inside the diagnostics",
                "? later is skipped",
                "? 3 # TODO is skipped",
            ]
        );
    }

    #[test]
    fn truncated_stream_is_reported_as_a_problem() {
        let get_problems = |output| parse_runner_output(&RUNNER, &[], output).unwrap().problems;

        assert_eq!(get_problems("1..3\nok 1\nok 2"), ["its TAP plans 3 tests, and has 2"]);
        assert_eq!(get_problems("TAP version 13\nok 1"), ["its TAP is cut off"]);
        assert_eq!(
            format_parsed_counts(&RUNNER, "1..1\nok 1\nBail out! no db").unwrap(),
            "1 failed, 1 passed"
        );
        assert_eq!(format_parsed_counts(&RUNNER, "ok\nok 200\nokay"), None);
    }

    #[test]
    fn directive_is_distinguished_from_description() {
        for (line, expected) in [
            ("ok 1 adds # skip see #12", "? adds is skipped"),
            ("ok 1 - adds # EXPECTED FAILURE", "? adds is skipped"),
            ("ok 1 fixes #3 # SKIP", "? fixes #3 is skipped"),
            ("not ok 1 adds # TODO see #12", "? adds is skipped"),
            ("not ok 1 focuses #skip-link", "? focuses #skip-link fails"),
            ("not ok 1 renders #todo", "? renders #todo fails"),
            ("ok 1 focuses #skip-link", "? focuses #skip-link passes"),
            ("ok 1 - adds # time=3.2ms", "? adds passes"),
            ("ok 1 adds in 5ms", "? adds passes"),
            ("total: 3ok 1 adds", "? adds passes"),
            ("total: 3not ok 1 adds", "? adds fails"),
        ] {
            let results = parse_runner_output(&RUNNER, &[], &format!("1..1\n{line}")).unwrap();
            assert_eq!(describe_tests(&results), [expected], "{line}");
        }
    }

    #[test]
    fn subtest_plan_and_lowercase_bail_out_are_enforced() {
        let get_problems = |output| parse_runner_output(&RUNNER, &[], output).unwrap().problems;

        let short_subtest = "1..1\n    1..3\n    ok 1 adds\nok 1 cart";
        assert_eq!(get_problems(short_subtest), ["its TAP plans 3 tests, and has 1"]);
        assert_eq!(get_problems("1..1\nok 1\n    bail out! no db"), ["its TAP bails out"]);
    }
}
