//! Finds test cases and skip markers by line patterns, without a parser.

use crate::history::revision::ScannedTests;
use crate::test_runners::test_result::TestDeclaration;
use crate::util::paths;

struct LanguagePatterns {
    extensions: &'static [&'static str],
    /// A line that starts with one of these marks the next function as a test.
    test_attributes: &'static [&'static str],
    /// A line that starts with one of these is a test.
    test_prefixes: &'static [&'static str],
    /// A line that contains one of these disables tests.
    skip_markers: &'static [&'static str],
}

const LANGUAGE_PATTERNS: &[LanguagePatterns] = &[
    LanguagePatterns {
        extensions: &["rs"],
        test_attributes: &[
            "#[test]",
            "#[tokio::test",
            "#[async_std::test",
            "#[rstest",
            "#[sqlx::test",
            "#[actix_web::test",
            "#[wasm_bindgen_test",
        ],
        test_prefixes: &[],
        skip_markers: &["#[ignore", ", ignore)]", "#[cfg(any())]"],
    },
    LanguagePatterns {
        extensions: &["py"],
        test_attributes: &[],
        test_prefixes: &["def test", "async def test"],
        skip_markers: &[
            "mark.skip",
            "mark.xfail",
            "pytest.skip(",
            "pytest.xfail(",
            "@unittest.skip",
            "@skip",
            ".skipTest(",
            "SkipTest",
            "importorskip(",
            "__test__ = False",
            "@unittest.expectedFailure",
        ],
    },
    LanguagePatterns {
        extensions: &["js", "jsx", "ts", "tsx", "mjs", "cjs", "mts"],
        test_attributes: &[],
        test_prefixes: &[
            "it(",
            "test(",
            "xit(",
            "xtest(",
            "fit(",
            "it.skip",
            "test.skip",
            "it.only",
            "test.only",
            "it.each",
            "test.each",
            "it.todo",
            "test.todo",
            "test.fixme",
            "it.concurrent",
            "test.concurrent",
            "Deno.test(",
        ],
        skip_markers: &[
            "it.skip",
            "test.skip",
            "describe.skip",
            "xit(",
            "xtest(",
            "xdescribe(",
            "it.only",
            "test.only",
            "describe.only",
            "fdescribe(",
            "test.fixme",
            "it.todo",
            "test.todo",
            "this.skip(",
            "t.skip(",
            "{ skip: true",
        ],
    },
    LanguagePatterns {
        extensions: &["go"],
        test_attributes: &[],
        test_prefixes: &["func Test", "func Fuzz", "t.Run("],
        skip_markers: &["t.Skip(", "t.Skipf(", "t.SkipNow(", "//go:build ignore"],
    },
    LanguagePatterns {
        extensions: &["java", "kt", "cs"],
        test_attributes: &[
            "@Test",
            "@ParameterizedTest",
            "@RepeatedTest",
            "[Fact",
            "[Theory",
            "[Test]",
            "[TestMethod",
        ],
        test_prefixes: &[],
        skip_markers: &["@Disabled", "@Ignore", "(enabled = false", "(Skip =", "[Ignore"],
    },
    LanguagePatterns {
        extensions: &["rb"],
        test_attributes: &[],
        test_prefixes: &["it '", "it \"", "xit ", "test \"", "def test_"],
        skip_markers: &["xit ", "xdescribe ", "skip \"", "skip '"],
    },
];

fn find_test_file_patterns(path: &str) -> Option<&'static LanguagePatterns> {
    let lower = path.to_lowercase();
    let name = paths::file_name(&lower);
    let is_test_file = match paths::extension(name) {
        "rs" => true,
        "go" => name.ends_with("_test.go"),
        // A second dot makes it no module, so no runner collects it.
        "py" if name.matches('.').count() > 1 => false,
        "py" => {
            name.starts_with("test") || name.ends_with("_test.py") || name.ends_with("_tests.py")
        }
        _ => ["test", "spec", "e2e"].iter().any(|word| lower.contains(word)),
    };

    LANGUAGE_PATTERNS
        .iter()
        .find(|language| language.extensions.contains(&paths::extension(path)))
        .filter(|_| is_test_file)
}

/// Returns whether the language of `path` has line patterns.
pub fn is_scannable_language(path: &str) -> bool {
    LANGUAGE_PATTERNS.iter().any(|language| language.extensions.contains(&paths::extension(path)))
}

/// Returns whether a test runner could collect tests from `path`.
pub fn may_contain_tests(path: &str) -> bool {
    find_test_file_patterns(path).is_some()
}

/// Returns the names of the tests in `source`, and of those that are skipped.
pub fn scan_tests(path: &str, source: &str) -> ScannedTests {
    let Some(language) = find_test_file_patterns(path) else { return ScannedTests::default() };
    let mut scanner = LineScanner::new(language);

    for line in source.lines().map(str::trim) {
        if scanner.consume_comment(line) {
            continue;
        }
        scanner.record_skip(line);

        if let Some(name) = scanner.parse_test_name(line) {
            if std::mem::take(&mut scanner.should_skip_next) {
                scanner.tests.skipped.push(name.to_owned());
            }
            scanner.tests.names.push(name.to_owned());
        }
    }
    scanner.tests
}

/// Returns each test's line and full title, as a runner would report it.
pub fn scan_test_declarations(path: &str, source: &str) -> Vec<TestDeclaration> {
    let Some(language) = find_test_file_patterns(path) else { return Vec::new() };
    let mut scanner = LineScanner::new(language);

    let mut declarations = Vec::new();
    let mut offset = 0;
    for (index, raw_line) in source.split_inclusive('\n').enumerate() {
        let line = raw_line.trim();
        let rest = &source[offset..];
        offset += raw_line.len();
        if scanner.consume_comment(line) || line.starts_with("t.Run(") {
            continue;
        }
        let Some(name) = scanner.parse_test_name(line) else { continue };

        let is_call = language.extensions.contains(&"js");
        let title = if is_call { parse_call_title(rest) } else { Some(name.to_owned()) };
        declarations.extend(title.map(|title| TestDeclaration { title, line: index + 1 }));
    }
    declarations
}

/// Returns the titles of the tests and test groups in `source`.
pub fn scan_test_titles(path: &str, source: &str) -> Vec<String> {
    const GROUPS: &[&str] = &["describe", "test.describe", "suite(", "context("];

    let group = |line: &str| match line.strip_prefix("class ").or(line.strip_prefix("mod ")) {
        Some(rest) => rest.split(['(', ':', ' ', ';']).next().map(str::to_owned),
        None => {
            parse_call_title(line).filter(|_| GROUPS.iter().any(|prefix| line.starts_with(prefix)))
        }
    };
    let tests = scan_test_declarations(path, source).into_iter().map(|declared| declared.title);
    tests.chain(source.lines().map(str::trim).filter_map(group)).collect()
}

/// Returns the first string argument of `it(` or `it.each(…)(`, which may be on a later line.
fn parse_call_title(call: &str) -> Option<String> {
    const MAX_CALL_BYTES: usize = 8 << 10;

    let call = &call[..call.floor_char_boundary(MAX_CALL_BYTES)];
    let (callee, arguments) = call.split_once(['(', '`'])?;
    let is_curried = [".each", ".for", "If"].iter().any(|part| callee.contains(part));
    let after_table = || [")(", "`("].iter().filter_map(|end| arguments.find(end)).min();
    let arguments = if is_curried { &arguments[after_table()? + 2..] } else { arguments };

    let mut chars = arguments.trim_start().chars();
    let quote = chars.next().filter(|quote| "\"'`".contains(*quote))?;
    let mut title = String::new();
    loop {
        match chars.next()? {
            '\\' => title.push(chars.next()?),
            end if end == quote => return Some(title),
            other => title.push(other),
        }
    }
}

/// The state that is carried from one line to the next.
struct LineScanner {
    patterns: &'static LanguagePatterns,
    tests: ScannedTests,
    /// Whether an attribute marked the next function as a test.
    has_test_attribute: bool,
    is_in_comment: bool,
    /// Whether a marker disabled the next test or class.
    should_skip_next: bool,
}

impl LineScanner {
    fn new(patterns: &'static LanguagePatterns) -> Self {
        let tests = ScannedTests::default();
        Self {
            patterns,
            tests,
            has_test_attribute: false,
            is_in_comment: false,
            should_skip_next: false,
        }
    }

    fn is_python(&self) -> bool {
        self.patterns.extensions == ["py"]
    }

    fn starts_test(&self, line: &str) -> bool {
        self.patterns.test_prefixes.iter().any(|prefix| line.starts_with(prefix))
    }

    /// Updates the comment state and returns whether `line` is a comment, which holds no test.
    fn consume_comment(&mut self, line: &str) -> bool {
        let was_in_comment = self.is_in_comment;
        if self.is_python() {
            self.is_in_comment ^= line.matches("\"\"\"").count() % 2 == 1;
        } else {
            self.is_in_comment = (was_in_comment || line.starts_with("/*")) && !line.contains("*/");
        }

        let is_directive = line.starts_with("//go:build") || line.starts_with("#[");
        was_in_comment
            || !is_directive && ["/*", "//", "#"].iter().any(|prefix| line.starts_with(prefix))
    }

    /// Records a skip marker in `line`. An empty name denotes a skipped group or file.
    fn record_skip(&mut self, line: &str) {
        if !self.patterns.skip_markers.iter().any(|marker| contains_marker(line, marker)) {
            if line.contains("class ") && std::mem::take(&mut self.should_skip_next) {
                self.tests.skipped.push(String::new());
            }
            return;
        }

        let is_group_skip = ["describe", ".only", "pytestmark", "go:build", "cfg(any"]
            .iter()
            .any(|word| line.contains(word));
        if is_group_skip {
            self.tests.skipped.push(String::new());
        } else if line.starts_with(['@', '#', '[']) || self.starts_test(line) {
            self.should_skip_next = true;
        } else {
            // A call inside the case that was opened last.
            self.tests.skipped.push(self.tests.names.last().cloned().unwrap_or_default());
        }
    }

    fn parse_test_name<'a>(&mut self, line: &'a str) -> Option<&'a str> {
        // Match `@Test` but not `@TestInstance`.
        let is_on_line = |attribute: &&str| {
            line.strip_prefix(*attribute).is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        };
        self.has_test_attribute |= self.patterns.test_attributes.iter().any(is_on_line);

        let declared =
            ["fn ", "void ", "fun ", "Task "].iter().find_map(|keyword| line.split_once(keyword));
        if let Some((_, rest)) = declared.filter(|_| self.has_test_attribute) {
            self.has_test_attribute = false;
            return rest.split('(').next().map(str::trim);
        }
        if !self.starts_test(line) || line.starts_with("func TestMain(") {
            return None;
        }

        // A call such as `it("adds")` is named by its string, and a function by itself.
        let is_function = self.is_python() && line.contains("def ") || line.starts_with("func ");
        let quoted = line.split(['"', '\'', '`']).nth(1).filter(|_| !is_function);
        quoted.or_else(|| line.split('(').next()?.rsplit(' ').next())
    }
}

/// Returns whether `marker` starts a word outside a string: `exit(` does not match `xit(`.
fn contains_marker(line: &str, marker: &str) -> bool {
    line.match_indices(marker).any(|(offset, _)| {
        let before = &line[..offset];
        let is_inside_word =
            marker.starts_with(char::is_alphabetic) && before.ends_with(char::is_alphanumeric);
        before.matches('"').count().is_multiple_of(2) && !is_inside_word
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declaration_has_full_title_and_line_number() {
        let source = "it(\"doesn't add\", () => {})\n// it('gone')\ntest(\n  'it\\'s late',\n)\n\
                      it.each([\n  ['a', 1],\n])('adds %s', () => {})\ntest(name, () => {})\n";

        let declarations = scan_test_declarations("cart.test.ts", source);

        let declarations: Vec<_> = declarations
            .iter()
            .map(|declaration| (declaration.title.as_str(), declaration.line))
            .collect();
        assert_eq!(declarations, [("doesn't add", 1), ("it's late", 3), ("adds %s", 6)]);
    }
}
