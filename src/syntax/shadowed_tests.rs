//! Finds tests that never run because a later definition in the same scope has their name.
//!
//! Python, Ruby and the shell replace such a definition silently. Rust, Go and Java reject it, and
//! JavaScript's runners run both.

use std::collections::HashMap;

use super::line_scanner::may_contain_tests;
use crate::history::revision::ShadowedTest;
use crate::util::paths;
use crate::util::words::split_identifiers;

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Python,
    Ruby,
    Shell,
}

fn detect_language(path: &str) -> Option<Language> {
    match paths::extension(path) {
        "py" if may_contain_tests(path) => Some(Language::Python),
        "rb" if may_contain_tests(path) => Some(Language::Ruby),
        "sh" | "bash" | "bats" if paths::is_test_file(path) => Some(Language::Shell),
        _ => None,
    }
}

/// Returns whether `path` is a test file in a language that allows shadowing.
pub fn may_shadow_tests(path: &str) -> bool {
    detect_language(path).is_some()
}

/// Returns the shadowed tests in `source`, the text of the file `path`.
pub fn find_shadowed_tests(path: &str, source: &str) -> Vec<ShadowedTest> {
    let Some(language) = detect_language(path) else { return Vec::new() };
    let mut scanner = Scanner { language, scopes: vec![Scope::default()], shadowed: Vec::new() };

    let mut string_delimiter = None;
    let mut is_fixture = false;
    for (line_number, line) in (1..).zip(source.lines()) {
        let is_in_string = string_delimiter.is_some();
        string_delimiter = track_string(language, line, string_delimiter);
        let code = line.trim_start();
        if is_in_string || code.is_empty() || code.starts_with(['#', ')', ']']) {
            continue;
        }

        let binding = parse_binding(language, code);
        scanner.close_scopes(line.len() - code.len());
        if code.starts_with('@') && language == Language::Python {
            is_fixture |= code.contains("fixture") || code.contains("overload");
        }
        let is_helper = binding.as_ref().is_some_and(|binding| binding.kind != Kind::Variable)
            && std::mem::take(&mut is_fixture);
        scanner.open_scope(line.len() - code.len(), line_number, binding, is_helper);
    }
    scanner.shadowed
}

/// Returns the delimiter of the multi-line string that is open after `line`.
fn track_string<'a>(
    language: Language,
    line: &'a str,
    mut open: Option<&'a str>,
) -> Option<&'a str> {
    if language != Language::Python {
        // A here-document ends at its tag.
        return match open {
            Some(tag) => (line.trim() != tag).then_some(tag),
            None => {
                let rest = line.split_once("<<")?.1.trim_start_matches(['-', '~', '\'', '"']);
                let tag = take_identifier(rest);
                tag.starts_with(char::is_uppercase).then_some(tag)
            }
        };
    }

    let mut rest = line;
    loop {
        let candidates = open.map_or(["\"\"\"", "'''"], |delimiter| [delimiter; 2]);
        let positions = candidates.into_iter().filter_map(|quote| Some((rest.find(quote)?, quote)));
        let Some((offset, delimiter)) = positions.min() else { return open };
        if open.is_none() && rest.trim_start().starts_with('#') {
            return None;
        }
        open = open.xor(Some(delimiter));
        rest = &rest[offset + delimiter.len()..];
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Function,
    Class,
    Variable,
}

/// A statement that binds a name.
struct Binding<'a> {
    name: &'a str,
    kind: Kind,
    /// Whether it refers to the earlier value, as `class TestA(TestA)` and `a = wrap(a)` do.
    extends_earlier: bool,
}

fn take_identifier(text: &str) -> &str {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
        .next()
        .unwrap_or_default()
}

fn parse_binding(language: Language, code: &str) -> Option<Binding<'_>> {
    let after_keyword = |keyword: &str| code.strip_prefix(keyword).map(str::trim_start);
    let (definition, kind) = if language == Language::Shell {
        let is_definition = code[take_identifier(code).len()..].trim_start().starts_with("()");
        (after_keyword("function ").or(is_definition.then_some(code))?, Kind::Function)
    } else if let Some(rest) = after_keyword("def ").or(after_keyword("async def ")) {
        (rest, Kind::Function)
    } else if let Some(rest) = after_keyword("class ") {
        (rest, Kind::Class)
    } else if language == Language::Ruby {
        return None;
    } else if let Some(import) = after_keyword("from ") {
        (import.rsplit(' ').next()?, Kind::Variable)
    } else {
        let rest = code[take_identifier(code).len()..].trim_start();
        (Some(code).filter(|_| rest.starts_with('=') && !rest.starts_with("=="))?, Kind::Variable)
    };

    let name = take_identifier(definition);
    let remainder = definition[name.len()..].split('#').next().unwrap_or_default();
    let extends_earlier = match kind {
        Kind::Function => false,
        // Ruby reopens a class.
        Kind::Class if language == Language::Ruby => true,
        _ => split_identifiers(remainder).any(|word| word == name),
    };
    Some(Binding { name, kind, extends_earlier })
}

#[derive(Default)]
struct Definition<'a> {
    line: usize,
    /// The test that it is, or the tests that the class contains.
    tests: Vec<&'a str>,
}

/// An indented block. Each branch of a condition is its own, so alternatives do not collide.
#[derive(Default)]
struct Scope<'a> {
    indentation: usize,
    /// The function or class whose body it is.
    owner: Option<Binding<'a>>,
    definitions: HashMap<&'a str, Definition<'a>>,
}

struct Scanner<'a> {
    language: Language,
    /// The file, then the blocks around the current line.
    scopes: Vec<Scope<'a>>,
    shadowed: Vec<ShadowedTest>,
}

impl<'a> Scanner<'a> {
    fn close_scopes(&mut self, indentation: usize) {
        let enclosing = self.scopes[1..].iter().take_while(|scope| scope.indentation < indentation);
        self.scopes.truncate(1 + enclosing.count());
    }

    fn open_scope(
        &mut self,
        indentation: usize,
        line: usize,
        binding: Option<Binding<'a>>,
        is_helper: bool,
    ) {
        let owners = self.scopes.iter().filter_map(|scope| scope.owner.as_ref());
        let is_local = owners.into_iter().any(|owner| owner.kind == Kind::Function);
        if let Some(binding) = binding.as_ref().filter(|_| !is_local) {
            self.define(binding, line, is_helper);
        }
        self.scopes.push(Scope { indentation, owner: binding, definitions: HashMap::new() });
    }

    fn define(&mut self, binding: &Binding<'a>, line: usize, is_helper: bool) {
        let prefix = if self.language == Language::Ruby { "test_" } else { "test" };
        let is_test =
            binding.kind == Kind::Function && binding.name.starts_with(prefix) && !is_helper;
        let tests = Vec::from_iter(is_test.then_some(binding.name));

        // The enclosing class gains the test, which it loses if it is replaced itself.
        if let [.., outer, Scope { owner: Some(class), .. }] = &mut self.scopes[..]
            && let Some(definition) = outer.definitions.get_mut(class.name)
        {
            definition.tests.extend(&tests);
        }

        let Some(scope) = self.scopes.last_mut() else { return };
        if binding.extends_earlier && scope.definitions.contains_key(binding.name) {
            return;
        }
        let replaced = scope.definitions.insert(binding.name, Definition { line, tests });
        if let Some(earlier) = replaced.filter(|earlier| !earlier.tests.is_empty()) {
            self.shadowed.push(ShadowedTest {
                group: scope.owner.as_ref().map_or("", |owner| owner.name).to_owned(),
                name: binding.name.to_owned(),
                line: earlier.line,
                redefinition_line: line,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_shadowed_tests(path: &str, source: &str) -> String {
        let format_test = |test: &ShadowedTest| {
            format!("{} {} {}", test.qualified_name(), test.line, test.redefinition_line)
        };
        find_shadowed_tests(path, source).iter().map(format_test).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_second_definition_shadows_the_first() {
        for (source, expected) in [
            ("def test_a():\n    x()\n\nasync def test_a(\n    db,\n):\n    y()\n", "test_a 1 4"),
            ("class A:\n  def test_a(s): x()\n  @mark\n  def test_a(s): y()\n", "A::test_a 2 4"),
            ("class A(T):\n  def test_a(s): x()\nclass A(T):\n  def test_b(s): y()\n", "A 1 3"),
            ("def test_a(): x()\ntest_a = None\n", "test_a 1 2"),
            ("def test_a(): x()\nfrom other import test_a\n", "test_a 1 2"),
            ("def test_a(): x()\n@pytest.fixture\ndef test_a(): y()\n", "test_a 1 3"),
            ("def test_a():\n    '''\ntext\n'''\ndef test_a(): y()\n", "test_a 1 5"),
        ] {
            assert_eq!(format_shadowed_tests("test_cart.py", source), expected, "{source}");
        }

        let ruby = "class CartTest\n  def test_a\n  end\n  def test_a\n  end\nend\n";
        assert_eq!(format_shadowed_tests("test/cart_test.rb", ruby), "CartTest::test_a 2 4");
        let shell = "test_a() {\n  x\n}\nfunction test_a {\n  y\n}\n";
        assert_eq!(format_shadowed_tests("tests/cart.sh", shell), "test_a 1 4");
    }

    #[test]
    fn other_scopes_helpers_and_strings_shadow_nothing() {
        for source in [
            "class A:\n  def test_a(s): x()\nclass B(A):\n  def test_a(s): y()\n",
            "if WINDOWS:\n  def test_a(): x()\nelse:\n  def test_a(): y()\n",
            "def test_a():\n  def test_view(): x()\n  def test_view(): y()\n",
            "def test_a(): x()\ntest_a = retry(test_a)\n",
            "class A:\n  def test_a(s): x()\nclass A(A):\n  pass\n",
            "class Fake:\n  pass\nclass Fake:\n  pass\n",
            "@pytest.fixture(\n  scope='module',\n)\ndef test_db(): x()\ndef test_db(): y()\n",
            "def test_a(): x()\nSOURCE = \"\"\"\ndef test_a(): y()\n\"\"\"\n# def test_a(): z()\n",
            "def test_a(): x()\nrun(\n    test_a=1,\n)\n",
        ] {
            assert_eq!(format_shadowed_tests("test_cart.py", source), "", "{source}");
        }

        let reopened = "class CartTest\n  def test_a\n  end\nend\nclass CartTest\nend\n";
        assert_eq!(format_shadowed_tests("test/cart_test.rb", reopened), "");
        let here_document = "test_a() { x; }\ncat <<'END'\ntest_a() { y; }\nEND\n";
        assert_eq!(format_shadowed_tests("tests/cart.sh", here_document), "");
    }
}
